"""A run without a model ships its probe at once, so that there is one to try while the fine-tuning goes on."""

from typing import TYPE_CHECKING

from swacal_ray.events import Notice
from swacal_ray.methods.card import CARD
from swacal_ray.methods.spec import candidates_of
from swacal_ray.run.graph import Graph
from swacal_ray.run.publication import Publication
from swacal_ray.run.selection import select
from swacal_ray.stages.stage import Stage
from swacal_ray.store import Json

if TYPE_CHECKING:
    from swacal_ray.stages.worker import Worker


class ShipProbe(Stage):
    needs_workers = False

    def is_done(self) -> bool:
        return self.plan.run.model.has(CARD)

    def run(self, worker: "Worker") -> Json:
        worker.emit(Notice(worker.on_first(self._ship)))
        return {}

    def _ship(self) -> str:
        from swacal_ray.run.scores import with_predictions
        from swacal_ray.run.shipping import ship
        from swacal_ray.run.unknowns import fit_unknowns

        plan, best = self.plan, select(candidates_of(*self.parents), 1)
        ((_, predicted),), unknowns = with_predictions(plan, [best], *plan.held_out), fit_unknowns(plan, best)
        assert unknowns is not None
        ship(plan, best.spec, unknowns.marked(predicted), unknowns, Publication(plan.run))
        accuracy = predicted["val"].correct.mean()
        return f"A first model is ready in {plan.run.model}: {best.name}, with {accuracy:.1%} validation accuracy."


def with_first_model(graph: Graph, stages: list[Stage]) -> list[Stage]:
    """The stages that are left, of which those that train now wait for that model."""
    training = [stage for stage in stages if stage.steps]
    if not (graph.probe and training):
        return stages
    shipping, place = ShipProbe(graph.plan, "first-model", [graph.probe]), stages.index(training[0])
    for stage in training:
        stage.after.append(shipping)
    return [*stages[:place], shipping, *stages[place:]]
