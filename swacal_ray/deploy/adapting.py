"""Fits a finished model to a new place, from a few labels. Its networks stay as they are."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from swacal_ray.calibration.adaptation import ADAPTATIONS
from swacal_ray.calibration.base import Labelled
from swacal_ray.calibration.decisions import Rules, certify
from swacal_ray.calibration.fitted import Evaluated, Fitted, fit_calibrator
from swacal_ray.calibration.guarantees import Evidence
from swacal_ray.calibration.novelty import unknown_threshold
from swacal_ray.config.sections import Decide
from swacal_ray.deploy.predictor import Predictor
from swacal_ray.errors import InputError
from swacal_ray.metrics import Predictions
from swacal_ray.metrics.classes import given_up
from swacal_ray.metrics.folds import folds_of, one_of_each
from swacal_ray.store import Json

UNCHANGED = "unchanged"
LEAST = 10  # independent examples
_EVIDENCE = math.log(20)  # how much likelier a correction must make the labels


@dataclass(frozen=True)
class Option:
    fitted: Fitted | None
    cross_fitted: Predictions


@dataclass(frozen=True)
class Adapted:
    model: Predictor
    options: dict[str, Option]
    selected: str
    unknown: Json
    """The new threshold on the novelty."""
    val: Evaluated
    """What it was fitted to."""
    calib: Evaluated | None

    def predictions(self, name: str, evaluated: Evaluated) -> Predictions:
        before, fitted = self.model.predictions(evaluated), self.options[name].fitted
        after = _calibrated(self.model, evaluated).predictions(fitted) if fitted else before
        return self.marked(replace(after, novelty=before.novelty))

    def marked(self, predictions: Predictions) -> Predictions:
        assert predictions.novelty is not None
        return replace(predictions, unknown=predictions.novelty > self.unknown["threshold"])

    @property
    def evidence(self) -> dict[str, Evidence]:
        calib = self.predictions(self.selected, self.calib) if self.calib else None
        return {"calib": Evidence.of(calib), "val": Evidence.of(self.marked(self.options[self.selected].cross_fitted))}

    def certified(self, wanted: Decide) -> tuple[Rules, list[str]]:
        evidence = self.evidence
        return certify(wanted, evidence["calib"], evidence["val"], self.model.classes, advise=False)


def adapt(
    model: Predictor, old: Labelled, new: Evaluated, is_calib: NDArray[np.bool_], wanted: Decide, share: float
) -> Adapted:
    """Decisions are certified on the rows that are `is_calib`, or else on a half, if that is enough for any of them."""
    if (count := len(np.unique(new.plain.units[~is_calib]))) < LEAST:
        raise InputError(
            f"Adapting takes at least {LEAST} independent examples of known classes, and there are {count}."
        )
    if wanted.needs_calib and not is_calib.any() and count >= 2 * LEAST:
        halved = _adapted(model, old, new, folds_of(new.plain.units, 2) == 1, share)
        if any("examples" in rule for rule in halved.certified(wanted)[0].values()):
            return halved
    return _adapted(model, old, new, is_calib, share)


def _adapted(model: Predictor, old: Labelled, new: Evaluated, is_calib: NDArray[np.bool_], share: float) -> Adapted:
    val, calib = new.take(np.flatnonzero(~is_calib)), new.take(np.flatnonzero(is_calib)) if is_calib.any() else None
    before, inputs = model.predictions(val), _calibrated(model, val)
    held = Labelled(old.outputs._replace(logits=model.module.calibrated(old.outputs).log_softmax(1)), old.labels)
    options = {UNCHANGED: Option(None, before)}
    for name, part in ADAPTATIONS.items():
        fitted, cross_fitted = fit_calibrator(part(), inputs, old=held)
        options[name] = Option(fitted, replace(cross_fitted, novelty=before.novelty))
    assert before.novelty is not None
    unknown = unknown_threshold(before.novelty[one_of_each(before.units)], share)
    return Adapted(model, options, _select(options), unknown, val, calib)


def _select(options: dict[str, Option]) -> str:
    """From the simplest on, one replaces another if it gains much, beyond a standard error, and loses no class."""
    best = UNCHANGED
    for name, option in options.items():
        ours, theirs = option.cross_fitted, options[best].cross_fitted
        gains = np.bincount(np.unique(ours.units, return_inverse=True)[1], theirs.nll - ours.nll)
        if gains.sum() > max(gains.std() * np.sqrt(len(gains)), _EVIDENCE) and not len(given_up(theirs, ours)):
            best = name
    return best


def _calibrated(model: Predictor, evaluated: Evaluated) -> Evaluated:
    logits = model.module.calibrated(evaluated.outputs).log_softmax(1)
    return Evaluated(evaluated.outputs._replace(logits=logits), replace(evaluated.plain, log_probs=logits.numpy()))
