"""Random shifts and flips for a whole batch at once, on the device that trains. Every other policy builds on it."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from swacal_ray.parts import Part


@dataclass(frozen=True)
class Augmentation(Part):
    name = "basic"

    shift: int = 0
    """The most pixels by which an image moves along each axis. The edge that comes into view is mirrored."""
    flip: bool = False
    flip_vertical: bool = False

    def draw(self, generator: np.random.Generator, count: int) -> NDArray[np.int64]:
        """(count, 3): each example's move down, its move right, and its flips: 1 across, 2 upside down, 3 both."""
        moves = generator.integers(-self.shift, self.shift + 1, size=(count, 2))
        flips = generator.choice([0, 1] if self.flip else [0], count)
        if self.flip_vertical:
            flips += generator.choice([0, 2], count)
        return np.column_stack([moves, flips])

    def apply(self, pixels: Tensor, draws: Tensor) -> Tensor:
        """Move images (n, height, width, 3) or clips (n, frames, height, width, 3). A clip's frames all move alike."""
        if not (self.shift or self.flip or self.flip_vertical):
            return pixels
        count, (height, width) = len(pixels), pixels.shape[-3:-1]
        down, right, flips = draws.unbind(1)
        rows = _sources(height, self.shift, pixels.device)[flips // 2, down]
        columns = _sources(width, self.shift, pixels.device)[flips % 2, right]
        frames = pixels.reshape(count, -1, height * width, 3)
        sources = (rows[:, :, None] * width + columns[:, None, :]).reshape(count, 1, 1, -1)
        moved = torch.empty_like(frames)
        torch.gather(frames.mT, 3, sources.expand_as(frames.mT), out=moved.mT)  # fastest along the last axis
        return moved.reshape(pixels.shape)

    def mix(self, pixels: Tensor, targets: Tensor, step: int, generator: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Change a step's whole batch, after `apply`: its pixels from 0 to 255, and its (n, classes) probabilities.

        `generator` and PyTorch's own are seeded by the seed and the step, alike on every worker.
        """
        return pixels, targets


@cache
def _sources(length: int, shift: int, device: torch.device) -> Tensor:
    """At [flip, move], where along one axis each pixel comes from. Negative moves count from the end, as in Python."""
    moves = torch.arange(-shift, shift + 1).roll(-shift)
    mirrored = length - 1 - (length - 1 - (torch.arange(length) - moves[:, None]).abs()).abs()
    return torch.stack([mirrored, length - 1 - mirrored]).to(device)
