"""A stage that makes networks from those of another, without training."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from swacal_ray.errors import InputError
from swacal_ray.events import Status
from swacal_ray.stages import format1
from swacal_ray.stages.stage import Stage
from swacal_ray.stages.train import Train
from swacal_ray.store import Json
from swacal_ray.store.steps import check_snapshots
from swacal_ray.user_code import code_digests

if TYPE_CHECKING:
    from swacal_ray.networks.classifier import Classifier
    from swacal_ray.stages.worker import Worker
    from swacal_ray.swa.weights import Weights

    Make = Callable[[Iterator[Weights], Classifier], Iterable[Weights]]


class Derive(Stage):
    batchnorm_examples = 20_000
    """Enough to know each channel's mean to under a hundredth of its spread."""

    def __init__(self, kind: str, parent: Stage | list[Stage], make: Make, names: Sequence[str] = ()) -> None:
        """`make` gets the weights of the parents' networks one by one, and a classifier of their shape. It yields the
        weights of a network for each of `names`, or of one. BatchNorm is then measured anew for each."""
        parents = parent if isinstance(parent, list) else [parent]
        super().__init__(parents[0].plan, kind, parents)
        self._make, self._names, self.has_own_folder = make, names or [kind], len(parents) > 1
        self.code |= code_digests(f"{getattr(make, 'func', make).__module__}:")  # it may be a `partial`

    def values(self) -> Json:
        return {"names": list(self._names)}

    @property
    def networks(self) -> list[str]:
        return [f"{self.path}/{name}.safetensors" for name in self._names]

    def format_1_record(self) -> Json | None:
        return format1.evaluation(self.plan, self.home)

    def run(self, worker: Worker) -> Json:
        from swacal_ray.swa.batchnorm import refresh_batchnorm

        worker.emit(Status(f"Making {self.kind}"))
        classifier = worker.classifier(self.plan)
        made = self._made(classifier)  # only the first worker draws from it
        for file in self.networks:
            classifier.load(worker.on_first(lambda: next(made)))
            refresh_batchnorm(classifier, worker.batches(self.plan).sample(self.batchnorm_examples), worker.world)
            worker.write(file, lambda: (classifier.weights(), {}))
        return {}

    def _made(self, classifier: Classifier) -> Iterator[Weights]:
        from swacal_ray.store.tensors import read_tensors

        root = self.plan.run.root
        for parent in (parent for parent in self.parents if isinstance(parent, Train)):
            check_snapshots(root / "snapshots" / parent.branch, parent.schedule.snapshot_steps)
        yield from self._make(
            (read_tensors(root, file)[0] for one in self.parents for file in one.networks), classifier
        )
        raise InputError(f"The stage {self.kind} has made fewer networks than it has names.")
