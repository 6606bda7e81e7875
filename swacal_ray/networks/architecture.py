"""All that it takes to build a classifier again, except its weights."""

from dataclasses import dataclass
from typing import Any

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Architecture:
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
    freeze: float = 0
    """The share of its blocks that do not train, from the first on."""
    patches: float = 1
    """The share of an image that a transformer's other blocks see in training."""
    enlarged: int | None = None
    """The size to which it scales its input, if it does."""
    hub: str | None = None
    """The repository on Hugging Face that has its weights, if timm does not know that by itself."""
    options: dict[str, Any] | None = None
    """What that repository builds it with."""

    @property
    def is_users(self) -> bool:
        return ":" in self.name

    @property
    def is_framewise(self) -> bool:
        """Whether it is a network for images that is given clips."""
        return bool(self.frames) and self.name.startswith("timm/")
