"""The training loop on this machine's GPU, or else its CPUs: `python -m benchmarks.loop [MODEL...] [--steps N]`.

It needs only PyTorch and torchvision, and makes its own data. Ray's part in feeding clips is played by a `DataLoader`
that decodes frames of the final size, as a pack holds them.
"""

import argparse
import io
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from benchmarks.measuring import side_by_side
from benchmarks.references import LOADERS, WARM_UP, limit, plain_loop
from swacal_ray.networks.architecture import Architecture
from swacal_ray.networks.building import build
from swacal_ray.networks.classifier import blank
from swacal_ray.swa import Scheduler
from swacal_ray.swa.schedule import Decay
from swacal_ray.swa.world import World
from swacal_ray.training.augmentations.basic import Augmentation
from swacal_ray.training.batches import Batches
from swacal_ray.training.examples import Examples, InMemory, Phases, Rows, Streamed
from swacal_ray.training.loop import train
from swacal_ray.training.state import Optimization, TrainState

CASES = {
    "resnet50": (Architecture("torchvision/resnet50", 10, 32), 64),
    "r3d_18": (Architecture("torchvision/r3d_18", 10, 112, frames=16), 16),
    "small_cnn": (Architecture("small_cnn", 10, 32), 128),
}
_FILES, _CLIP_LENGTH = 200, 37


def picture(seed: int, width: int, height: int) -> Image.Image:
    """Smooth enough to decode at about a photograph's cost."""
    coarse = np.random.default_rng(seed).integers(256, size=(height // 4, width // 4, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def write_files(folder: Path, architecture: Architecture) -> None:
    for number in range(_FILES):
        home = folder / str(number % architecture.classes) / (str(number) if architecture.frames else "")
        home.mkdir(parents=True, exist_ok=True)
        for frame in range(_CLIP_LENGTH if architecture.frames else 1):
            shape = (176, 100) if architecture.frames else (architecture.size, architecture.size)
            picture(number, *shape).save(home / f"{number}-{frame:05d}.jpg")


class PackedClips(torch.utils.data.Dataset[NDArray[np.uint8]]):
    def __init__(self, architecture: Architecture) -> None:
        self.frames, file = architecture.frames or 1, io.BytesIO()
        picture(0, architecture.size, architecture.size).save(file, "JPEG", quality=95, subsampling=0)
        self.jpeg = file.getvalue()

    def __getitem__(self, row: int) -> NDArray[np.uint8]:
        return np.stack([np.asarray(Image.open(io.BytesIO(self.jpeg))) for _ in range(self.frames)])

    def fetch(self, rows: Rows, size: int, phases: Phases) -> Iterator[NDArray[np.uint8]]:
        return (batch.numpy() for batch in torch.utils.data.DataLoader(self, size, sampler=rows, num_workers=LOADERS))


def our_loop(architecture: Architecture, options: Optimization, steps: int, device: torch.device) -> float:
    """Samples a second of `train`, within an epoch."""
    world, count = World(device=device), (WARM_UP + steps + 1) * options.batch_size
    labels = torch.randint(architecture.classes, (count,), device=device)
    examples: Examples
    if architecture.frames:
        examples = Streamed(PackedClips(architecture).fetch, labels)
    else:
        examples = InMemory(torch.randint_like(blank(architecture, count), 256).to(device), labels)
    batches = Batches(examples, options.batch_size, Augmentation(architecture.size // 8, flip=True), 0, world)
    state = TrainState(build(architecture), options, world)
    for stop in (WARM_UP, WARM_UP + steps):  # both end on a look at the loss, which waits for the device
        scheduler = Scheduler(state.optimizer, stop, schedule=Decay(0, stop, stop, 0.001), last_epoch=state.step - 1)
        measured = train(state, batches.between(state.step, stop), scheduler, None, batches, examples)
    return measured.steps * options.batch_size / measured.seconds


def main() -> None:
    has_gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet50", "r3d_18"] if has_gpu else ["small_cnn"])
    parser.add_argument("--steps", type=int, default=200, help="a multiple of 20")
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, default=has_gpu)
    arguments = parser.parse_args()
    device = torch.device("cuda:0" if has_gpu else "cpu")
    torch.backends.cudnn.benchmark = True
    print(f"{torch.cuda.get_device_name() if has_gpu else 'CPU'}, {LOADERS} loaders, PyTorch {torch.__version__}")
    for model in arguments.models:
        (architecture, batch_size), steps = CASES[model], arguments.steps
        options = Optimization(batch_size, weight_decay=5e-4, compile=arguments.compile)
        with tempfile.TemporaryDirectory() as scratch:
            write_files(Path(scratch), architecture)
            print(f"{model}, batch {batch_size}")
            rivals = {
                "swacal's loop": partial(our_loop, architecture, options, steps, device),
                "limit": partial(limit, architecture, options, steps, device),
                "plain loop": partial(plain_loop, Path(scratch), architecture, batch_size, steps, device),
            }
            side_by_side(rivals, "samples a second")


if __name__ == "__main__":
    main()
