"""The first look at a user's checkpoint: wrong preprocessing or class order must show before anything is trained."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import bdtr

from swacal_ray.errors import InputError
from swacal_ray.events import Emit, Notice
from swacal_ray.metrics import Predictions
from swacal_ray.metrics.intervals import accuracy_interval
from swacal_ray.metrics.scores import shared
from swacal_ray.run.evaluation import Evaluate
from swacal_ray.run.outputs import outputs_file
from swacal_ray.stages.plan import Plan
from swacal_ray.stages.stage import Stage
from swacal_ray.store import Json

if TYPE_CHECKING:
    from swacal_ray.stages.worker import Worker

_CHANCE = 0.01


class CheckOwnModel(Stage):
    needs_workers = False

    def __init__(self, baseline: Evaluate) -> None:
        super().__init__(baseline.plan, "check", [baseline])

    def run(self, worker: "Worker") -> Json:
        root, file = self.plan.run.root, outputs_file(self.branch, self.parents[0].kind, "val")
        worker.on_first(lambda: check_own_model(self.plan, Predictions.from_table(root.read_table(file)), worker.emit))
        return {}


def check_own_model(plan: Plan, val: Predictions, emit: Emit) -> None:
    classes = plan.dataset.classes
    answers, (low, high) = val.log_probs.argmax(axis=1), accuracy_interval(val.correct, shared(val.units))
    emit(
        Notice(
            f"The checkpoint's validation accuracy is {val.correct.mean():.2%} (95% interval {low:.1%} to {high:.1%}), "
            f"on the {len(answers):,} examples that are left after any cuts. If you know it to be far from that, check "
            "data.size, data.resize, data.fit, data.mean, data.std and data.classes."
        )
    )
    if plan.settings.data.classes:
        return
    confusion = np.zeros((len(classes), len(classes)), np.int64)
    np.add.at(confusion, (answers, val.labels), 1)
    # Within each class, so that rare ones count, and always giving the commonest answer is not taken for a wrong order.
    rates = confusion / confusion.sum(axis=0).clip(min=1)
    order = linear_sum_assignment(rates, maximize=True)[1]
    reordered, moved = order[answers] == val.labels, np.flatnonzero(order != np.arange(len(order)))
    gained, lost = int((reordered & ~val.correct).sum()), int((val.correct & ~reordered).sum())
    if bdtr(lost, gained + lost, 0.5) < _CHANCE and rates[moved, order[moved]].mean() > 0.5:
        raise InputError(
            f"The checkpoint's outputs seem to be in another order than the sorted class names: it would be right "
            f"{reordered.mean():.1%} of the time with data.classes={','.join(classes[label] for label in order)}. "
            "Give its order as data.classes."
        )
