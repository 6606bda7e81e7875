"""This worker's place among the others. With one worker every collective is a no-op."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray

from swacal_ray.errors import SwacalError

T = TypeVar("T")


@dataclass(frozen=True)
class World:
    rank: int = 0
    size: int = 1
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))

    @classmethod
    def current(cls, device: torch.device | None = None) -> "World":
        """That of PyTorch's default process group, if there is one."""
        place = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
        return cls(*place, device or torch.device("cpu"))

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def share(self, count: int) -> slice:
        """This worker's part of `count` things. Parts differ by one at most, and nothing is dropped or padded."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def pass_size(self, batch_size: int) -> int:
        """For passes without training. A GPU may have room only for its share; CPUs keep the batches of one worker."""
        return max(batch_size // self.size, 2) if self.device.type == "cuda" else batch_size

    def take_turns(self, count: int, size: int) -> NDArray[np.int64]:
        """This worker's rows, if `count` are dealt out in batches of `size`: the same batches however many deal."""
        return np.flatnonzero(np.arange(count) // size % self.size == self.rank)

    def seed(self, seed: int) -> None:
        """Seed PyTorch's generators of the CPU and of this worker's device, and no other."""
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.default_generators[self.device.index].manual_seed(seed)

    def sum(self, tensor: torch.Tensor) -> torch.Tensor:
        """Add `tensor` up over the workers, in place."""
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor

    def copy_first(self, tensors: Iterable[torch.Tensor]) -> None:
        if self.size > 1:
            for tensor in tensors:
                dist.broadcast(tensor, src=0)

    def on_first(self, action: Callable[[], T]) -> T:
        """Run `action` on the first worker and give everyone its result, or its `SwacalError`.

        All access to the run folder goes through here, so the workers can never disagree about what is stored.
        """
        outcome: list[Any] = [None, None]
        if self.is_first:
            try:
                outcome[0] = action()
            except SwacalError as error:
                outcome[1] = error
        if self.size > 1:
            dist.broadcast_object_list(outcome, src=0)
        if outcome[1]:
            raise outcome[1]
        return outcome[0]
