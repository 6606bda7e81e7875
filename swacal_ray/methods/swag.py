"""SWAG (Maddox et al. 2019): a normal distribution over weights, fitted to the snapshots."""

import math
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping

import torch
from torch import Tensor

from swacal_ray.methods.averaging import average

MOST_RANK = 20
"""The low-rank part keeps this many of the last snapshots, which bounds the memory."""


class Posterior:
    """Its covariance is half the snapshots' variances, plus half the sample covariance of the last ones."""

    def __init__(self, snapshots: Iterable[Mapping[str, Tensor]], parameters: Collection[str]) -> None:
        """Only `parameters` vary. Buffers stay at their average, and BatchNorm's are to be measured anew."""
        self._last: deque[dict[str, Tensor]] = deque(maxlen=MOST_RANK)
        self._count = 0
        # Welford's running mean and squares: a mean of squares less the squared mean would cancel to noise.
        self._means: dict[str, Tensor] = {}
        self._squares: dict[str, Tensor] = {}
        self.mean = average(self._absorbing(snapshots, parameters))

    @property
    def rank(self) -> int:
        """Deviations from their own mean span one dimension less than there are of them."""
        return min(self._count - 1, MOST_RANK)

    def sample(self, generator: torch.Generator) -> dict[str, Tensor]:
        shares = torch.randn(len(self._last), generator=generator) / math.sqrt(2 * (len(self._last) - 1))
        weights = dict(self.mean)
        for key, mean in self._means.items():
            diagonal = (self._squares[key] / (2 * self._count)).sqrt() * torch.randn(mean.shape, generator=generator)
            low_rank = sum(share * (snapshot[key] - mean) for share, snapshot in zip(shares, self._last, strict=True))
            weights[key] = (mean + diagonal + low_rank).to(self.mean[key].dtype)
        return weights

    def _absorbing(
        self, snapshots: Iterable[Mapping[str, Tensor]], parameters: Collection[str]
    ) -> Iterator[Mapping[str, Tensor]]:
        for snapshot in snapshots:
            self._count += 1
            self._last.append({key: snapshot[key] for key in parameters})
            for key, value in self._last[-1].items():
                before = self._means.get(key, value.double())
                self._means[key] = before + (value - before) / self._count
                self._squares[key] = self._squares.get(key, 0) + (value - before) * (value - self._means[key])
            yield snapshot
