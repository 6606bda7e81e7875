"""Rungs: the moments at which a trial's trunk pauses, so that a scheduler can stop it if it is far behind."""

from typing import TYPE_CHECKING

from swacal_ray.run.graph import Graph
from swacal_ray.stages.stage import Stage
from swacal_ray.stages.train import Trunk
from swacal_ray.store import Json

if TYPE_CHECKING:
    from swacal_ray.stages.worker import Worker
    from swacal_ray.training.state import TrainState

REDUCTION = 3
"""One trunk in so many passes a rung."""
_OF_THE_WAY = 0.25


class Rung(Stage):
    """It leaves a checkpoint, from which the trunk goes on just as if it had never paused."""

    has_own_folder = True

    def __init__(self, trunk: Trunk, number: int, epoch: int) -> None:
        super().__init__(trunk.plan, "rung", trunk.parents)
        self.trunk, self.number, self.epoch, self.steps = trunk, number, epoch, epoch * trunk.plan.steps_per_epoch

    def values(self) -> Json:
        return {"trunk": self.trunk.key, "epoch": self.epoch}

    def record(self) -> Json | None:
        """A trunk that is done has passed all its rungs."""
        return super().record() or ((whole := self.trunk.record()) and self._of(whole.get("history", [])))

    def run(self, worker: "Worker") -> Json:
        record = self._of((state := self.trunk.pause_at(self.steps, worker)).history)
        return {"nll": min(record["nll"], self._near_probe(state, worker))} if self.trunk.parents else record

    def _near_probe(self, state: "TrainState", worker: "Worker") -> float:
        """While the rate is high, the weights lie far beyond the best point on their way from the probe. Decay and
        averaging will bring them back, so as they stand they would make the lowest rate look best."""
        from swacal_ray.training.loop import validate

        probe, own = worker.read(self.trunk.parents[0].networks[0])[0], state.classifier.weights()
        state.classifier.load(
            {k: probe[k].lerp(v, _OF_THE_WAY) if v.is_floating_point() else v for k, v in own.items()}
        )
        return validate(state, worker.watched(self.plan))["val_nll"]

    def _of(self, history: list[Json]) -> Json:
        return next(({"nll": one.get("val_nll", one["val_loss"])} for one in history if one["epoch"] == self.epoch), {})


def rungs_of(graph: Graph) -> list[Rung]:
    """After a ninth and a third of the epochs, and at the trunk's end. All of the graph's training waits for them."""
    settings = graph.plan.settings
    early, last = (max(round(settings.train.epochs / REDUCTION**power), 1) for power in (1, 2)), settings.trunk_epochs
    within = [epoch for epoch in sorted({*early, last}) if graph.plan.fork and epoch <= last]
    rungs = [Rung(graph.trunk, number, epoch) for number, epoch in enumerate(within)]
    for number, rung in enumerate(rungs):
        rung.after += rungs[:number]
    for stage in graph.stages:
        stage.after += rungs if stage.steps else []
    return rungs
