"""Random shifts and flips for a whole batch at once, on the device that trains."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


@dataclass(frozen=True)
class Augmentation:
    shift: int = 0
    """The most pixels by which an image moves along each axis. The edge that comes into view is mirrored."""
    flip: bool = False

    def draw(self, generator: np.random.Generator, count: int) -> NDArray[np.int64]:
        """(count, 3): for each example its move down, its move right, and whether it is flipped."""
        moves = generator.integers(-self.shift, self.shift + 1, size=(count, 2))
        return np.column_stack([moves, generator.integers(0, 1 + self.flip, size=count)])

    def apply(self, pixels: Tensor, draws: Tensor) -> Tensor:
        """Move images (n, height, width, 3) or clips (n, frames, height, width, 3). A clip's frames all move alike."""
        if not self.shift and not self.flip:
            return pixels
        count, (height, width) = len(pixels), pixels.shape[-3:-1]
        down, right, flipped = draws[:, :, None].unbind(1)
        rows = _mirror(torch.arange(height, device=pixels.device) - down, height)
        columns = _mirror(torch.arange(width, device=pixels.device) - right, width)
        columns = torch.where(flipped.bool(), width - 1 - columns, columns)
        frames = pixels.reshape(count, -1, height * width, 3)
        sources = (rows[:, :, None] * width + columns[:, None, :]).reshape(count, 1, -1, 1)
        return frames.gather(2, sources.expand_as(frames)).reshape(pixels.shape)


def _mirror(index: Tensor, length: int) -> Tensor:
    return length - 1 - (length - 1 - index.abs()).abs()
