"""A split's pixels, held in memory or streamed. Both give the same batches, so where they come from changes nothing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Rows = NDArray[np.int64]
Phases = NDArray[np.float64] | None
"""For each row, from 0 to 1: where in each stretch of a clip its frame is taken. None for the middle."""


class Examples(Protocol):
    @property
    def labels(self) -> Tensor:
        """(n,), on the training device."""

    def read(self, rows: Rows, size: int, phases: Phases = None) -> Iterator[Tensor]:
        """Those rows' pixels on the training device, `size` at a time."""


@dataclass(frozen=True)
class InMemory:
    pixels: Tensor
    """(n, height, width, 3) bytes: on the training device where they fit, else in host memory."""
    labels: Tensor

    def read(self, rows: Rows, size: int, phases: Phases = None) -> Iterator[Tensor]:
        index = torch.from_numpy(rows).to(self.pixels.device)
        for start in range(0, len(rows), size):
            yield _onto(self.labels.device, self.pixels.index_select(0, index[start : start + size]))


@dataclass(frozen=True)
class Streamed:
    fetch: Callable[[Rows, int, Phases], Iterator[NDArray[np.uint8]]]
    """Like `read`, but gives arrays that are the caller's to keep."""
    labels: Tensor

    def read(self, rows: Rows, size: int, phases: Phases = None) -> Iterator[Tensor]:
        for pixels in self.fetch(rows, size, phases) if len(rows) else ():
            yield _onto(self.labels.device, torch.from_numpy(pixels))


@dataclass(frozen=True)
class Subset:
    whole: Examples
    rows: Rows

    @property
    def labels(self) -> Tensor:
        return self.whole.labels[torch.from_numpy(self.rows)]

    def read(self, rows: Rows, size: int, phases: Phases = None) -> Iterator[Tensor]:
        return self.whole.read(self.rows[rows], size, phases)


def thinned(examples: Examples, most: int) -> Subset:
    """At most that many, with each class in its proportion."""
    by_class = np.argsort(examples.labels.cpu().numpy(), kind="stable")
    count = min(most, len(by_class))
    return Subset(examples, np.sort(by_class[np.arange(count) * len(by_class) // count]))


def _onto(device: torch.device, pixels: Tensor) -> Tensor:
    """From pinned memory and on a stream of its own, a copy runs while the GPU still works on earlier steps."""
    if pixels.device == device:
        return pixels
    copying, computing = _copy_stream(device), torch.cuda.current_stream(device)
    with torch.cuda.stream(copying):
        moved = pixels.pin_memory().to(device, non_blocking=True)
    computing.wait_stream(copying)
    moved.record_stream(computing)  # else its memory could take the next copy while a step still reads it
    return moved


@cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
