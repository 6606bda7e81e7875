"""The learning rate as a pure function of the step. Steps count from 0, and `stop` is one past the last."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property

from swacal_ray.errors import InputError

SNAPSHOT_EXAMPLES = 1024
"""On which a run measures a snapshot's BatchNorm statistics."""


@dataclass(frozen=True)
class Decay:
    """The baseline's schedule, or a stretch of it: the trunk is its beginning, and the SGD branch the rest."""

    start: int
    stop: int
    total: int
    base_lr: float
    warmup: int = 0
    drop_every: int | None = None
    """Steps between drops to a tenth, or None for a cosine."""

    @property
    def snapshot_steps(self) -> tuple[int, ...]:
        return ()

    def lr(self, step: int) -> float:
        if step < self.warmup:
            return self.base_lr * (step + 1) / self.warmup
        if self.drop_every:
            return self.base_lr * 0.1 ** (step // self.drop_every)
        return self._falling(step - self.warmup, self.total - self.warmup)

    def _falling(self, done: int, steps: int) -> float:
        return self.base_lr * (1 + math.cos(math.pi * done / steps)) / 2


class LinearDecay(Decay):
    def _falling(self, done: int, steps: int) -> float:
        return self.base_lr * (1 - done / steps)


@dataclass(frozen=True)
class Cycles:
    """The tail: `count` cycles, each falling in a line from the peak to the floor. A constant rate has both equal."""

    start: int
    stop: int
    count: int
    peak_lr: float
    floor_lr: float

    @cached_property
    def snapshot_steps(self) -> tuple[int, ...]:
        """How many steps have been taken when each cycle ends. Cycles differ in length by one step at most."""
        return tuple(self.start + (self.stop - self.start) * cycle // self.count for cycle in range(1, self.count + 1))

    def lr(self, step: int) -> float:
        cycle = bisect_right(self.snapshot_steps, step)
        first = self.snapshot_steps[cycle - 1] if cycle else self.start
        last = self.snapshot_steps[cycle] - 1
        return self.floor_lr + (self.peak_lr - self.floor_lr) * (last - step) / max(last - first, 1)


@dataclass(frozen=True)
class DecayThenCycles(Cycles):
    """A whole training: a trunk, and then the tail."""

    trunk: Decay

    def lr(self, step: int) -> float:
        return self.trunk.lr(step) if step < self.start else super().lr(step)


Schedule = Decay | Cycles


def decay_then_cycles(total: int, start: float, count: int, warmup: float, peak: float, floor: float | None) -> Cycles:
    """As shares of the first rate. Unless told, the floor is a hundredth of the peak."""
    fork, floor = round(start * total), peak / 100 if floor is None else floor
    if not (0 <= warmup <= start < 1 and 0 <= floor <= peak):
        raise InputError("A schedule needs 0 <= warmup <= start < 1, and 0 <= floor <= peak.")
    if count < 2 or total - fork < count * (2 if floor < peak else 1):
        raise InputError(f"Averaging needs two or more cycles, and {total - fork} step(s) do not make {count}.")
    return DecayThenCycles(fork, total, count, peak, floor, Decay(0, fork, total, 1, int(warmup * total)))
