"""Calibrators and scorers with their state: fitting them, judging them on validation data, and applying them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_softmax, logit
from torch import Tensor

from swacal_ray.calibration.base import Calibrator, Fittable, Labelled, Outputs, Scorer
from swacal_ray.calibration.bias import BIAS_SPREAD
from swacal_ray.config import Settings
from swacal_ray.errors import InputError
from swacal_ray.metrics import Floats, Ints, Predictions
from swacal_ray.metrics.folds import folds_of
from swacal_ray.metrics.intervals import mean_interval
from swacal_ray.metrics.ranking import Ranking

FOLDS = 5
_LEAST_ERRORS = 20
_MOST_LOG_ODDS = 30.0  # keeps a confidence so far from 0 and 1 that its log-odds can be recovered from float64


@dataclass(frozen=True)
class Fitted:
    part: Fittable
    state: dict[str, Tensor]

    @classmethod
    def of(cls, part: Fittable, state: Mapping[str, Any], dtype: torch.dtype = torch.float64) -> "Fitted":
        tensors = {
            key: v.detach() if isinstance(v, Tensor) else torch.tensor(np.asarray(v)) for key, v in state.items()
        }
        if broken := [key for key, tensor in tensors.items() if not tensor.isfinite().all()]:
            raise InputError(f"{part.reference()} has fitted a {broken[0]} that is not finite.")
        return cls(
            part, {key: value.to(dtype) if value.is_floating_point() else value for key, value in tensors.items()}
        )

    def __call__(self, outputs: Outputs) -> Tensor:
        """A calibrator's logits, or a scorer's log-odds that each answer is right."""
        state = {key: value.to(outputs.logits.device) for key, value in self.state.items()}
        platt = [state.pop(key) for key in ("platt_slope", "platt_offset") if key in state]
        result = self.part.apply(state, outputs).to(outputs.logits.dtype)
        return platt[0] * result.clamp(-_MOST_LOG_ODDS, _MOST_LOG_ODDS) + platt[1] if platt else result


@dataclass(frozen=True)
class Evaluated:
    """A method's outputs for one split, as they are stored."""

    outputs: Outputs
    plain: Predictions

    @classmethod
    def from_table(cls, table: pa.Table) -> "Evaluated":
        stored = Predictions.from_table(table)
        log_odds = None if stored.learned is None else torch.tensor(logit(stored.learned))
        return cls(Outputs(torch.tensor(stored.log_probs), None, log_odds), replace(stored, learned=None))

    def pooled_with(self, others: Sequence["Evaluated"]) -> "Evaluated":
        """With the examples of other networks, whose logits compare with these as their features do not."""
        parts = [one.plain for one in (self, *others)]
        arrays = (np.concatenate([getattr(one, name) for one in parts]) for name in ("labels", "log_probs", "units"))
        plain = Predictions([name for one in parts for name in one.ids], *arrays)
        return Evaluated(Outputs(torch.tensor(plain.log_probs)), plain) if others else self

    def take(self, rows: Ints) -> "Evaluated":
        return Evaluated(self.outputs.take(rows), self.plain.take(rows))

    def to_table(self) -> pa.Table:
        """Without the features."""
        log_odds = self.outputs.log_odds
        learned = None if log_odds is None else log_odds.clamp(-_MOST_LOG_ODDS, _MOST_LOG_ODDS).sigmoid().numpy()
        return replace(self.plain, learned=learned).to_table(np.float32 if self.plain.is_bulky else np.float64)

    @property
    def labelled(self) -> Labelled:
        return Labelled(self.outputs, torch.tensor(self.plain.labels))

    def predictions(self, calibrator: Fitted | None = None, scorer: Fitted | None = None) -> Predictions:
        log_probs = _log_probs(calibrator, self.outputs) if calibrator else self.plain.log_probs
        return replace(self.plain, log_probs=log_probs, learned=expit(scorer(self.outputs).numpy()) if scorer else None)


def fit_calibrator(part: Calibrator, val: Evaluated, **options: Any) -> tuple[Fitted, Predictions]:
    """Also its predictions where each example gets a calibration that was fitted without it or its unit.

    On the examples that it was fitted to, a calibration could never lose against none.
    """
    held_out = np.empty_like(val.plain.log_probs)
    for rows, inside, rest in _folds(val):
        held_out[rows] = _log_probs(Fitted.of(part, part.fit(*rest, **options)), inside)
    return Fitted.of(part, part.fit(*val.labelled, **options)), replace(val.plain, log_probs=held_out)


def fit_scorer(part: Scorer, seen: Evaluated, val: Evaluated, settings: Settings) -> tuple[Fitted, Floats]:
    """Likewise with its confidences, as it too may learn from `val`, or stop by it."""

    def fit(rows: Labelled) -> Fitted:
        learned_from = rows if part.learns_from == "val" else seen.labelled
        return _with_platt(Fitted.of(part, part.fit(learned_from, rows, settings)), rows)

    whole, held_out = fit(val.labelled), np.empty(len(val.plain.labels))
    for rows, inside, rest in _folds(val):
        held_out[rows] = expit(fit(rest)(inside).numpy())
    return whole, held_out


def _folds(val: Evaluated) -> Iterator[tuple[NDArray[np.bool_], Outputs, Labelled]]:
    """Each fold's rows and their outputs, and all the other rows."""
    (outputs, labels), folds = val.labelled, folds_of(val.plain.units, FOLDS)
    for rows in (folds == fold for fold in np.unique(folds)):
        yield rows, outputs.take(rows), Labelled(outputs.take(~rows), labels[~rows])


def _with_platt(fitted: Fitted, val: Labelled) -> Fitted:
    """Platt scaling does for a score what a temperature does for a softmax.

    A network that trained where its classifier is always right says 1 everywhere. This brings it down to the accuracy.
    """
    part = fitted.part
    scores, signs = fitted(val.outputs).numpy(), np.where(val.outputs.logits.argmax(1) == val.labels, 1, -1)
    if scores.shape != signs.shape or np.isnan(scores).any():
        raise InputError(f"{part.reference()} must give one number for each example, and no NaN.")
    scores = scores.clip(-_MOST_LOG_ODDS, _MOST_LOG_ODDS)

    def cost(values: Floats) -> float:
        margins = signs * (math.exp(values[0]) * scores + values[1])
        return (values[0] ** 2 + (values[1] / BIAS_SPREAD) ** 2) / 2 - log_expit(margins).sum()

    best = minimize(cost, np.zeros(2), method="L-BFGS-B", bounds=[(-7, 7), (None, None)]).x
    return Fitted.of(part, fitted.state | {"platt_slope": math.exp(best[0]), "platt_offset": best[1]})


def beats_softmax(learned: Predictions, softmax: Predictions) -> bool:
    """Beyond noise. Where there are hardly any errors, saying 1 everywhere would win, so a verdict needs some."""
    if len(np.unique(learned.units[~learned.correct])) < _LEAST_ERRORS:
        return False
    ours, theirs = (Ranking.of(one.confidence, one.correct).auroc or 0 for one in (learned, softmax))
    interval = mean_interval(learned.confidence_loss - softmax.confidence_loss, learned.units)
    return ours >= theirs and interval is not None and interval[1] < 0


def _log_probs(calibrator: Fitted, outputs: Outputs) -> Floats:
    logits = calibrator(outputs)
    if logits.shape != outputs.logits.shape or not logits.isfinite().all():
        raise InputError(f"{calibrator.part.reference()} must give a finite logit for each example and class.")
    return log_softmax(logits.numpy(), axis=1)
