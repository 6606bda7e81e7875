"""A deep ensemble: the mean probabilities of the baselines of several seeds."""

from collections.abc import Sequence

from swacal_ray.config import Settings
from swacal_ray.errors import InputError
from swacal_ray.methods.base import Method
from swacal_ray.stages.plan import Plan
from swacal_ray.stages.stage import Stage
from swacal_ray.stages.train import baseline


class DeepEnsemble(Method):
    def stages(self, plan: Plan, earlier: Sequence[Stage]) -> list[Stage]:
        return [baseline(plan.for_seed(seed)) for seed in plan.seeds]

    def seeds(self, settings: Settings) -> int:
        return settings.eval.seeds

    def complete(self, settings: Settings) -> Settings:
        if not settings.train.baseline:
            raise InputError("deep_ensemble is made of each seed's SGD baseline, so it needs train.baseline=true.")
        if settings.seed + settings.eval.seeds > 2**32:
            raise InputError("deep_ensemble counts eval.seeds up from `seed`, so choose a smaller seed.")
        if settings.model.freeze and not (settings.pretrained or settings.model.checkpoint):
            raise InputError(
                "deep_ensemble's members share their frozen layers, so model.freeze needs pretrained weights."
            )
        if settings.model.checkpoint:
            raise InputError("deep_ensemble needs networks that were trained apart, and a checkpoint is only one.")
        return settings
