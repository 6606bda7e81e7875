"""The two things to compare training with: the loop that people write by hand, and the limit of the device."""

import itertools
import os
import time
from collections.abc import Iterable
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision import datasets, transforms

from swacal_ray.networks.architecture import IMAGENET_MEAN, IMAGENET_STD, Architecture
from swacal_ray.networks.building import build
from swacal_ray.networks.classifier import blank
from swacal_ray.swa.world import World
from swacal_ray.training.state import Optimization, TrainState

LOADERS = min(os.cpu_count() or 1, 8)
WARM_UP = 20  # steps that do not count


def plain_loop(folder: Path, architecture: Architecture, batch_size: int, steps: int, device: torch.device) -> float:
    """Samples a second of `ImageFolder`, Pillow transforms, a `DataLoader`, float32 and `swa_utils`. No validation."""
    size, normalised = architecture.size, [transforms.ToTensor(), transforms.Normalize(IMAGENET_MEAN, IMAGENET_STD)]
    examples: Dataset[tuple[Tensor, int]]
    if architecture.frames:
        examples = _Clips(
            folder, architecture.frames, transforms.Compose([transforms.Resize((size, size)), *normalised])
        )
    else:
        moved = [transforms.RandomCrop(size, padding=size // 8), transforms.RandomHorizontalFlip()]
        examples = datasets.ImageFolder(folder, transforms.Compose([*moved, *normalised]))
    order = torch.utils.data.RandomSampler(examples, True, (WARM_UP + steps) * batch_size)  # type: ignore[arg-type]
    loader = DataLoader(examples, batch_size, sampler=order, num_workers=LOADERS, pin_memory=device.type == "cuda")
    model = build(architecture).network.to(device)
    for parameter in model.parameters():  # as a model comes from torchvision
        parameter.data = parameter.data.clone(memory_format=torch.contiguous_format)
    averaged = torch.optim.swa_utils.AveragedModel(model)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, weight_decay=5e-4)

    def take(batches: Iterable[tuple[Tensor, Tensor]]) -> None:
        for inputs, labels in batches:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(inputs.to(device)), labels.to(device))
            loss.backward()
            optimizer.step()
            loss.item()  # for the running loss
        averaged.update_parameters(model)

    batches = iter(loader)
    take(itertools.islice(batches, WARM_UP))
    start = time.perf_counter()
    take(batches)
    return steps * batch_size / (time.perf_counter() - start)


def limit(architecture: Architecture, options: Optimization, steps: int, device: torch.device) -> float:
    """Samples a second of swacal's own step in one process, on one batch that is already on the device."""
    state = TrainState(build(architecture), options, World(device=device))
    pixels = torch.randint_like(blank(architecture, options.batch_size), 256).to(device)
    labels = torch.randint(architecture.classes, (options.batch_size,), device=device)
    state.optimizer.param_groups[0]["lr"] = 0.001
    for count in (WARM_UP, steps):
        start = time.perf_counter()
        for _ in range(count):
            state.update(pixels, labels)
        state.settle()
    return steps * options.batch_size / (time.perf_counter() - start)


class _Clips(Dataset[tuple[Tensor, int]]):
    def __init__(self, folder: Path, frames: int, transform: transforms.Compose) -> None:
        self.clips, self.frames, self.transform = sorted(folder.glob("*/*")), frames, transform

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        files = sorted(self.clips[index].iterdir())
        chosen = (files[number * len(files) // self.frames] for number in range(self.frames))
        frames = [self.transform(Image.open(file).convert("RGB")) for file in chosen]
        return torch.stack(frames, dim=1), int(self.clips[index].parent.name)
