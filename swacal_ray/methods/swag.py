"""SWAG (Maddox et al. 2019): a normal distribution over weights, fitted to the snapshots."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from swacal_ray.methods.base import Method
from swacal_ray.stages.derive import Derive
from swacal_ray.stages.plan import Plan
from swacal_ray.stages.stage import Stage
from swacal_ray.stages.train import tail
from swacal_ray.store import Json

if TYPE_CHECKING:
    from swacal_ray.networks.classifier import Classifier
    from swacal_ray.swa.weights import Weights

MOST_RANK = 20
"""The low-rank part keeps this many of the last snapshots, which bounds the memory."""


class Swag(Method):
    def stages(self, plan: Plan, earlier: Sequence[Stage]) -> list[Stage]:
        """The samples are stored like snapshots, since each needs BatchNorm statistics that take training data."""
        names = [f"sample-{number}" for number in range(plan.settings.eval.swag_samples)]
        stage = Derive(self.name, tail(plan), partial(_of_parameters, seed=plan.settings.seed), names)
        stage.has_own_folder, stage.batchnorm_examples = True, 4096  # the ensemble averages out what noise is left
        return [stage]

    def facts(self, stages: Sequence[Stage]) -> Json:
        """Deviations from their own mean span one dimension less than there are of them."""
        return {"rank": min(len(stages[0].parents[0].networks) - 1, MOST_RANK)}

    def notes(self, report: Json) -> list[str]:
        row = report["methods"][self.name]
        return [f"swag has {row['forward_passes']} samples; its covariance is a diagonal plus rank {row['rank']}."]


def _of_parameters(snapshots: Iterator[Weights], classifier: Classifier, seed: int) -> Iterator[Weights]:
    return samples(snapshots, [key for key, tensor in classifier.tensors().items() if tensor.requires_grad], seed)


def samples(snapshots: Iterable[Weights], parameters: Collection[str], seed: int) -> Iterator[Weights]:
    """Without end. The covariance is half the snapshots' variances, plus half the sample covariance of the last ones.

    Only `parameters` vary. Buffers stay at their average.
    """
    import torch

    from swacal_ray.swa.weights import mean_weights

    last: deque[Weights] = deque(maxlen=MOST_RANK)
    # Welford's running mean and squares: a mean of squares less the squared mean would cancel to noise.
    means: Weights = {}
    squares: Weights = {}
    count = 0

    def absorbed(snapshot: Weights) -> Weights:
        nonlocal count
        count += 1
        last.append({key: snapshot[key] for key in parameters})
        for key, value in last[-1].items():
            before = means.get(key, value.double())
            means[key] = before + (value - before) / count
            squares[key] = squares.get(key, 0) + (value - before) * (value - means[key])
        return snapshot

    average, generator = mean_weights(map(absorbed, snapshots)), torch.Generator().manual_seed(seed)
    while True:
        shares, weights = torch.randn(len(last), generator=generator) / math.sqrt(2 * (len(last) - 1)), dict(average)
        for key, mean in means.items():
            diagonal = (squares[key] / (2 * count)).sqrt() * torch.randn(mean.shape, generator=generator)
            low_rank = sum(share * (snapshot[key] - mean) for share, snapshot in zip(shares, last, strict=True))
            weights[key] = (mean + diagonal + low_rank).to(average[key].dtype)
        yield weights
