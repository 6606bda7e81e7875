"""A network together with its normalisation: from pixels to logits."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from swacal_ray.errors import InputError
from swacal_ray.training.confidence import ConfidenceNetwork

_CONFIDENCE = "swacal_confidence."  # before the keys of a confidence network, beside the plain network's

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
    confidence: str | None = None
    """The kind of confidence network that is part of it."""

    def blank(self, count: int) -> Tensor:
        """A batch of black examples."""
        frames = [self.frames] if self.frames else []
        return torch.zeros(count, *frames, self.size, self.size, 3, dtype=torch.uint8)


class Classifier(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module, architecture: Architecture) -> None:
        super().__init__()
        self.network, self._classes = network, architecture.classes
        self.confidence: ConfidenceNetwork | None = None
        if architecture.confidence:
            self.confidence = ConfidenceNetwork(architecture.confidence, self._last_layer().in_features, self._classes)
        self.register_buffer("mean", 255 * torch.tensor(architecture.mean), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(architecture.std), persistent=False)
        for module in network.modules():
            if isinstance(module, nn.Conv2d | nn.Conv3d):
                module.to(memory_format=torch.channels_last if module.weight.ndim == 4 else torch.channels_last_3d)

    def forward(self, pixels: Tensor) -> Tensor:
        """(n, [frames,] height, width, 3) bytes to (n, classes). Moving the last axis gives channels-last for free."""
        return self.network(((pixels - self.mean) / self.std).movedim(-1, 1))

    def judged(self, pixels: Tensor) -> tuple[Tensor, Tensor | None]:
        """Float32 logits, and the confidence network's log-odds that their answer is right."""
        if self.confidence is None:
            return self(pixels).float(), None
        with self.tapped() as features:
            logits = self(pixels).float()
        with torch.autocast(pixels.device.type, enabled=False):
            return logits, self.confidence(features[0].float(), logits)

    @contextmanager
    def tapped(self) -> Iterator[list[Tensor]]:
        """Collects the features of each forward pass: what goes into the last layer."""
        features: list[Tensor] = []
        with self._last_layer().register_forward_pre_hook(lambda _, inputs: features.append(inputs[0].flatten(1))):
            yield features

    def tensors(self) -> dict[str, Tensor]:
        """The parameters and buffers themselves, under the plain network's own keys."""
        own = self.confidence.state_dict(prefix=_CONFIDENCE, keep_vars=True) if self.confidence else {}
        return self.network.state_dict(keep_vars=True) | own

    def weights(self) -> dict[str, Tensor]:
        return cpu_copy(self.tensors())

    def load(self, weights: Mapping[str, Tensor]) -> None:
        if self.confidence:
            own = {key.removeprefix(_CONFIDENCE): v for key, v in weights.items() if key.startswith(_CONFIDENCE)}
            self.confidence.load_state_dict(own, strict=True)
            weights = {key: value for key, value in weights.items() if not key.startswith(_CONFIDENCE)}
        self.network.load_state_dict(weights, strict=True)

    def _last_layer(self) -> nn.Linear:
        layers = [m for m in self.network.modules() if isinstance(m, nn.Linear) and m.out_features == self._classes]
        if not layers:
            raise InputError("confidence.kind needs the classifier's features, so its last layer must be a Linear.")
        return layers[-1]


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
