"""A model soup (Wortsman et al. 2022): the mean weights of trainings that leave one start at different rates."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from swacal_ray.methods.base import Method
from swacal_ray.methods.swa import mean_of
from swacal_ray.stages.derive import Derive
from swacal_ray.stages.plan import Plan
from swacal_ray.stages.probe import FitProbe
from swacal_ray.stages.stage import Stage
from swacal_ray.stages.train import Train, Trunk, baseline

if TYPE_CHECKING:
    from torch import Tensor

    from swacal_ray.stages.worker import Worker
    from swacal_ray.training.batches import Batches
    from swacal_ray.training.state import TrainState


class Soup(Method):
    def is_wanted(self, plan: Plan) -> bool:
        return bool(plan.settings.train.soup)

    def stages(self, plan: Plan, earlier: Sequence[Stage]) -> list[Stage]:
        """The probe is the training at the rate 0, and the baseline that at the plain rate: those cost nothing more."""
        given: dict[float, Stage] = {1: baseline(plan)} | ({0: FitProbe(plan)} if plan.settings.train.probe else {})
        factors = [one for one in plan.settings.train.soup or (0.3, 1, 3) if one or one in given]
        return [Derive(self.name, [given.get(one) or Ingredient(plan, one) for one in factors], mean_of)]


class Ingredient(Train):
    """The baseline's whole schedule at a multiple of its rate, and in another order of the examples."""

    reads, follows_trunk = Trunk.reads, False

    def __init__(self, plan: Plan, factor: float) -> None:
        self._trunk, self._order = Trunk(plan), round(1000 * factor)
        schedule = replace(plan.decay(0, plan.total_steps), base_lr=factor * plan.settings.lr)
        super().__init__(plan, f"soup_{factor:g}", schedule, f"Soup, at {factor:g} times the rate", self._trunk.parents)

    def values(self) -> dict[str, object]:
        return super().values() | self.plan.sources

    def begin_state(self, state: TrainState, worker: Worker) -> None:
        self._trunk.begin_state(state, worker)

    def steps_from(self, start: int, batches: Batches, worker: Worker) -> Iterator[tuple[Tensor, Tensor]]:
        return super().steps_from(start, replace(batches, seed=self._order * 2**64 + batches.seed), worker)
