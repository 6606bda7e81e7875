"""The baseline's last weights, as they are and under Monte Carlo dropout."""

from collections.abc import Sequence

from swacal_ray.methods.base import Method
from swacal_ray.stages.plan import Plan
from swacal_ray.stages.stage import Stage
from swacal_ray.stages.train import baseline
from swacal_ray.store import Json


class Sgd(Method):
    def is_wanted(self, plan: Plan) -> bool:
        return plan.settings.train.baseline

    def stages(self, plan: Plan, earlier: Sequence[Stage]) -> list[Stage]:
        return [baseline(plan)]


class McDropout(Sgd):
    samples_dropout = True

    def notes(self, report: Json) -> list[str]:
        note = "mc_dropout is left out: the network has no dropout layer to sample, so it would only repeat sgd."
        return [] if self.name in report["methods"] else [note]
