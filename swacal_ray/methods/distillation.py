"""Distillation: one network learns to give an ensemble's calibrated probabilities.

On its own training examples an ensemble is sure and right, and so says no more than the labels do. It is therefore
asked about blends of two examples, where it has doubts to pass on (Beyer et al. 2022).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from swacal_ray.methods.calibrated import Calibrated
from swacal_ray.training.batches import Batches


@dataclass(frozen=True)
class Lessons(Batches):
    """Batches whose targets are a teacher's logits. Like any, they depend on seed and step, and not on the workers."""

    teacher: Calibrated
    mixup: bool
    autocast: torch.dtype | None

    def between(self, start: int, stop: int) -> Iterator[tuple[Tensor, Tensor]]:
        for pixels in self._blends(start, stop) if self.mixup else (p for p, _ in self._order(0).between(start, stop)):
            with torch.no_grad(), torch.autocast(pixels.device.type, self.autocast, enabled=self.autocast is not None):
                logits = self.teacher.logits(pixels)
            yield pixels, logits.float()

    def _blends(self, start: int, stop: int) -> Iterator[Tensor]:
        firsts, seconds = self._order(0).between(start, stop), self._order(1).between(start, stop)
        for step, (first, _), (second, _) in zip(range(start, stop), firsts, seconds, strict=True):
            shares = np.random.default_rng([self.seed, step, 1]).random(self.size, np.float32)
            weight = torch.from_numpy(shares[self.world.share(self.size)]).to(first.device, non_blocking=True)
            yield torch.lerp(first.float(), second.float(), weight.reshape(-1, *[1] * (first.ndim - 1)))

    def _order(self, number: int) -> Batches:
        """An order of the examples that no training seed gives."""
        return Batches(self.examples, self.size, self.augmentation, (number + 1) * 2**64 + self.seed, self.world)
