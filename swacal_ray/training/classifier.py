"""A network together with its normalisation: from pixels to logits."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Architecture:
    """All that it takes to build a classifier again, except its weights."""

    name: str
    classes: int
    size: int
    dropout: float = 0
    frames: int | None = None
    """None for images."""
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD

    def blank(self, count: int) -> Tensor:
        """A batch of black examples."""
        frames = [self.frames] if self.frames else []
        return torch.zeros(count, *frames, self.size, self.size, 3, dtype=torch.uint8)


class Classifier(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module, architecture: Architecture) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("mean", 255 * torch.tensor(architecture.mean), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(architecture.std), persistent=False)
        for module in network.modules():
            if isinstance(module, nn.Conv2d | nn.Conv3d):
                module.to(memory_format=torch.channels_last if module.weight.ndim == 4 else torch.channels_last_3d)

    def forward(self, pixels: Tensor) -> Tensor:
        """(n, [frames,] height, width, 3) bytes to (n, classes). Moving the last axis gives channels-last for free."""
        return self.network(((pixels - self.mean) / self.std).movedim(-1, 1))

    def weights(self) -> dict[str, Tensor]:
        """A copy on the CPU, under the plain network's own keys."""
        return cpu_copy(self.network.state_dict())

    def load(self, weights: Mapping[str, Tensor]) -> None:
        self.network.load_state_dict(weights, strict=True)


class DropoutLinear(nn.Linear):
    """A last layer with dropout before it, and the same keys as one without."""

    def __init__(self, in_features: int, out_features: int, dropout: float, bias: bool = True) -> None:
        super().__init__(in_features, out_features, bias)
        self.dropout = nn.Dropout(dropout)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(self.dropout(input))


def cpu_copy(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    layout = torch.contiguous_format
    return {key: value.detach().to("cpu", copy=True, memory_format=layout) for key, value in tensors.items()}
