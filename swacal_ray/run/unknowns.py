"""Gives the selected method a score of novelty, from the features that evaluation has stored."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch

from swacal_ray.calibration.base import Labelled, Outputs
from swacal_ray.calibration.fitted import Evaluated, Fitted
from swacal_ray.calibration.novelty import SIGNS, UNKNOWN_SHARE, Novelty, signs, unknown_threshold
from swacal_ray.data.manifest import OPEN
from swacal_ray.methods.reference import Reference
from swacal_ray.methods.spec import Candidate
from swacal_ray.metrics import Floats, Predictions
from swacal_ray.metrics.folds import folds_of, one_of_each
from swacal_ray.metrics.shift import separation
from swacal_ray.run.outputs import SEEN, features_file, read_features, read_outputs
from swacal_ray.stages.plan import Plan
from swacal_ray.store import Json


@dataclass(frozen=True)
class Unknowns:
    novelty: Fitted
    rule: Json
    """The threshold above which an input is unknown, and what that rests on."""
    reference: Reference
    splits: dict[str, Evaluated]

    def marked(self, predicted: Mapping[str, Predictions]) -> dict[str, Predictions]:
        return {split: self._marked(split, predictions) for split, predictions in predicted.items()}

    def _marked(self, split: str, predictions: Predictions) -> Predictions:
        if split not in self.splits:
            return predictions
        scores = self.novelty(self.splits[split].outputs).numpy()
        return replace(predictions, novelty=scores, unknown=scores > self.rule["threshold"])

    def summary(self, predicted: Mapping[str, Predictions]) -> Json:
        """The share of each split that is flagged, and how well each sign tells the open set from `test`."""
        flagged = {split: float(one.unknown.mean()) for split, one in predicted.items() if one.unknown is not None}
        if OPEN not in self.splits:
            return self.rule | {"flagged": flagged}
        known, strange = (self._scores(self.splits[split].outputs) for split in ("test", OPEN))
        return self.rule | {
            "flagged": flagged,
            OPEN: {name: separation(-known[name], -strange[name]) for name in known},
        }

    def _scores(self, outputs: Outputs) -> dict[str, Floats]:
        each = dict(zip(SIGNS, signs(self.novelty.state, outputs).T.numpy(), strict=True))
        return {"novelty": self.novelty(outputs).numpy()} | each


def fit_unknowns(plan: Plan, chosen: Candidate) -> Unknowns | None:
    """None for a method that format 1 evaluated, as that kept no features."""
    root, where = plan.run.root, (chosen.branch, chosen.spec)
    if plan.began_in_format_1 and not root.has(features_file(chosen.branch, chosen.spec.members, "val")):
        return None
    splits = {name: read_outputs(root, *where, name, features=True) for name in plan.held_out}
    val = splits["val"]
    if len(plan.train_rows):
        stored = read_features(root, *where, SEEN)
        features, labels = stored["features"].double(), plan.dataset.splits["train"].labels[stored["rows"].numpy()]
        seen = Labelled(Outputs(features[:, :0], features), torch.tensor(labels))
    else:  # a checkpoint alone: half of `val` stands in for what it was trained on
        halves = folds_of(val.plain.units, 2)
        seen, val = val.take(np.flatnonzero(halves == 0)).labelled, val.take(np.flatnonzero(halves == halves.max()))
    novelty = Fitted.of(Novelty(), Novelty().fit(seen, val.labelled))
    scores = novelty(val.outputs).numpy()[one_of_each(val.plain.units)]
    rule = unknown_threshold(scores, plan.settings.eval.unknown_share or UNKNOWN_SHARE)
    return Unknowns(novelty, rule, Reference.of(val, *([splits["calib"]] if "calib" in splits else [])), splits)
