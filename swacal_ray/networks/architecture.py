"""All that it takes to build a classifier again, except its weights."""

from dataclasses import dataclass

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

    @property
    def is_users(self) -> bool:
        return ":" in self.name
