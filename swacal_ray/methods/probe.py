"""The pretrained network as it is, with only its last layer fitted."""

from collections.abc import Sequence

from swacal_ray.methods.base import Method
from swacal_ray.stages.plan import Plan
from swacal_ray.stages.probe import FitProbe
from swacal_ray.stages.stage import Stage
from swacal_ray.store import Json


class Probe(Method):
    def is_wanted(self, plan: Plan) -> bool:
        return plan.settings.train.probe

    def stages(self, plan: Plan, earlier: Sequence[Stage]) -> list[Stage]:
        return [FitProbe(plan)]

    def facts(self, stages: Sequence[Stage]) -> Json:
        return {"penalty": (stages[0].record() or {})["penalty"]}

    def notes(self, report: Json) -> list[str]:
        note = "probe is not fitted, and only guesses: the network's logits do not come from one linear layer."
        return [] if report["methods"][self.name]["penalty"] else [note]
