"""The paper's three ways to average the snapshots: their probabilities, their logits, or their weights."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from swacal_ray.methods.base import Method
from swacal_ray.stages.derive import Derive
from swacal_ray.stages.plan import Plan
from swacal_ray.stages.stage import Stage
from swacal_ray.stages.train import tail

if TYPE_CHECKING:
    from swacal_ray.swa.weights import Weights


class EnsembleProbs(Method):
    def is_wanted(self, plan: Plan) -> bool:
        return plan.steps_per_epoch > 0

    def stages(self, plan: Plan, earlier: Sequence[Stage]) -> list[Stage]:
        return [tail(plan)]


class EnsembleLogits(EnsembleProbs):
    combine = "logits"


class Swa(EnsembleProbs):
    def stages(self, plan: Plan, earlier: Sequence[Stage]) -> list[Stage]:
        return [Derive(self.name, tail(plan), mean_of, ["averaged"])]


def mean_of(snapshots: Iterator[Weights], classifier: object) -> Iterator[Weights]:
    from swacal_ray.swa.weights import mean_weights

    yield mean_weights(snapshots)
