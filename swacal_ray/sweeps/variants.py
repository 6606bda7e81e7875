"""The graph of each point of a sweep. All lie in one run folder, where equal stages have equal keys."""

from collections.abc import Callable
from dataclasses import replace

from swacal_ray.config import Flat, Settings, changed, fingerprint, settings_of
from swacal_ray.data.dataset import Dataset
from swacal_ray.errors import InputError
from swacal_ray.run.graph import Graph
from swacal_ray.run.planning import completed, contents_of
from swacal_ray.stages.plan import Plan
from swacal_ray.sweeps.space import Point, changes_at, label, space

Datasets = tuple[Dataset, Dataset | None]
_NAME_FILES = {"model.name", "model.pretrained", "train.optimizer", "augment.policy"}


class Variants:
    def __init__(self, base: Plan, datasets: Callable[[Settings], Datasets] | None = None) -> None:
        """`datasets` packs the data for other settings than the base's."""
        self.base, self._datasets = base, datasets
        self._packed = {_data_key(base.settings): (base.dataset, base.shift)}

    def graph_at(self, point: Point) -> Graph:
        """Refuses a point that is no valid setting, or whose cycles the data cannot fill."""
        try:
            graph = Graph(self._plan_at(point))
            _ = graph.plan.cycles
        except InputError as error:
            raise InputError(f"In the sweep, at {label(point)}: {error}") from None
        return graph

    def searched_contents(self) -> list[Flat]:
        """The digests of the weights and the code that the values of an axis name. One that is missing is refused."""
        settings, axes = self.base.settings, space(self.base.settings)
        points = ({key: value} for key in sorted(_NAME_FILES & axes.keys()) for value in axes[key])
        return [contents_of(completed(changed(settings, point))) for point in points]

    def _plan_at(self, point: Point) -> Plan:
        plan = self.base.with_settings(changes_at(point))
        if _NAME_FILES & point.keys():
            plan = replace(plan, contents=contents_of(completed(plan.settings)))
        if (key := _data_key(plan.settings)) not in self._packed:
            assert self._datasets is not None
            self._packed[key] = self._datasets(plan.settings)
        dataset, shift = self._packed[key]
        ours, theirs = ((one.classes, one.splits["val"].ids) for one in (dataset, self.base.dataset))
        if ours != theirs:
            raise InputError("It has other classes or validation examples than the rest, and cannot be compared.")
        return replace(plan, dataset=dataset, shift=shift)


def _data_key(settings: Settings) -> str:
    return fingerprint(settings_of(settings, "data", "confidence.holdout"))
