"""`train.minutes`: a short measurement, and the length of an epoch that then fills the time which is left."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from itertools import count, islice
from typing import TYPE_CHECKING

from swacal_ray.data.corruptions import CORRUPTED, VARIANTS
from swacal_ray.run.evaluation import Evaluate
from swacal_ray.run.graph import Graph
from swacal_ray.stages.derive import Derive
from swacal_ray.stages.plan import Plan
from swacal_ray.stages.probe import FitProbe
from swacal_ray.stages.stage import Stage
from swacal_ray.stages.train import Train, Trunk
from swacal_ray.store import Json
from swacal_ray.swa.schedule import SNAPSHOT_EXAMPLES

if TYPE_CHECKING:
    from swacal_ray.stages.worker import Worker

_CHECK_SECONDS = 1e-5  # for each class of each example whose label is checked
_SAMPLE = 256  # examples
_REPORT_SECONDS, _ROW_SECONDS, _LOGIT_SECONDS = 8, 0.3, 1e-6  # for the page and MLflow, each method, each of its logits


class Timing(Stage):
    """Its record has the seconds that each kind of work takes on these workers."""

    reads, has_own_folder = Trunk.reads, True

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan, "timing", Trunk(plan).parents)

    def values(self) -> Json:
        return self.plan.sources

    def run(self, worker: Worker) -> Json:
        from torch.nn.modules.batchnorm import _BatchNorm

        from swacal_ray.swa.batchnorm import evaluating
        from swacal_ray.training.examples import thinned
        from swacal_ray.training.inference import outputs

        plan, sample, trunk = self.plan, thinned(worker.splits["val"], _SAMPLE), Trunk(self.plan)
        state, steps = worker.new_state(plan), worker.batches(plan).mixed(0, 10**9, len(plan.dataset.classes))

        def step() -> None:
            for batch in islice(steps, 2):
                state.update(*batch)
            state.settle()

        def forward() -> None:
            with evaluating(state.classifier):
                outputs(state.classifier.outputs, sample, plan.batch_size, worker.world)["logits"].cpu()

        def watch() -> None:
            with state.quick_precision():
                forward()

        trunk.begin_state(state, worker)
        for group in state.optimizer.param_groups:
            group["lr"] = 0
        return {
            "step": _seconds(step, worker, 2) / 2,
            "example": _seconds(forward, worker) / len(sample.labels),
            "watching": _seconds(watch, worker) / len(sample.labels) * len(worker.watched(plan).labels),
            "network": _seconds(lambda: worker.classifier(plan), worker),
            "batchnorm": any(isinstance(layer, _BatchNorm) for layer in state.classifier.modules()),
            "worked": time.monotonic() - worker.began,
        }


def _seconds(work: Callable[[], object], worker: Worker, least: float = 0.2) -> float:
    """The first time does not count: it allocates and compiles."""
    work()
    start = time.monotonic()
    times = next(n for n in count(1) if (work(), worker.on_first(lambda: time.monotonic() - start > least))[1])
    return (time.monotonic() - start) / times


def epoch_steps(plan: Plan, timing: Json, seconds: float) -> tuple[int, float]:
    """The steps of an epoch with which the rest of the run takes that long, and the time that it will really take."""
    least = plan.fewest_epoch_steps
    graphs = (Graph(plan.with_settings({"train.epoch_steps": steps})) for steps in (100 * least, 200 * least))
    short, long = (_cost(graph.stages, timing) for graph in graphs)
    each = (long - short) / (100 * least)
    fixed = short - 100 * least * each
    steps = max(round((seconds - fixed) / each), least)
    return steps, fixed + steps * each


def _cost(stages: Sequence[Stage], timing: Json) -> float:
    return _REPORT_SECONDS + sum(_stage_cost(stage, timing) for stage in stages)


def _stage_cost(stage: Stage, timing: Json) -> float:
    plan, refreshing = stage.plan, timing["batchnorm"] * timing["example"]
    if isinstance(stage, Train):
        snapshots = len(stage.schedule.snapshot_steps) * min(SNAPSHOT_EXAMPLES, len(plan.train_rows)) * refreshing
        return (
            stage.steps * (timing["step"] + (plan.fold is None) * timing["watching"] / plan.steps_per_epoch)
            + snapshots
            + timing["network"]
        )
    if isinstance(stage, Derive):
        return (
            len(stage.networks) * min(stage.batchnorm_examples, len(plan.train_rows)) * refreshing + timing["network"]
        )
    if isinstance(stage, Evaluate):
        corrupted = len(VARIANTS) * min(plan.settings.eval.corrupted_size, len(plan.dataset.splits["test"]))
        examples = sum(corrupted if name == CORRUPTED else len(plan.splits[name]) for name in stage.splits)
        scoring = _ROW_SECONDS + _LOGIT_SECONDS * examples * len(plan.dataset.classes)
        checking = stage.checks_labels * _CHECK_SECONDS * len(plan.dataset.classes)
        others = stage.seen * (timing["example"] + checking) + 2 * len(stage.methods) * scoring * (plan.fold is None)
        return len(stage.networks) * (examples * timing["example"] + timing["network"]) + others
    is_left = isinstance(stage, FitProbe) and plan.fold is not None  # the run's own came before the timing
    return is_left * (len(plan.train_rows) * timing["example"] + timing["network"])
