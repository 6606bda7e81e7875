"""Decisions with a guarantee: when to answer, and which classes to keep in play.

Both are certified on `calib`, which nothing else has touched, and hold for new data that is drawn as it was.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import bdtr

from swacal_ray.metrics.predictions import Floats, Predictions

RISK = 0.05
"""The chance that a certified threshold does not hold."""

_THRESHOLDS = 200


@dataclass(frozen=True)
class Evidence:
    """What decisions need to know of a split."""

    confidence: Floats
    correct: NDArray[np.bool_]
    true_prob: Floats
    grouped: bool = False
    """Whether some of these examples stand for several."""

    @classmethod
    def of(cls, predictions: Predictions) -> "Evidence":
        """With one example from each unit, as the guarantees count on independent ones."""
        order = np.random.default_rng(0).permutation(len(predictions.units))
        rows = order[np.unique(predictions.units[order], return_index=True)[1]]
        return cls(
            predictions.confidence[rows],
            predictions.correct[rows],
            np.exp(-predictions.nll[rows]),
            len(rows) < len(order),
        )

    @classmethod
    def from_table(cls, table: pa.Table) -> "Evidence":
        confidence, correct, true_prob, grouped = (column.to_numpy() for column in table.columns)
        return cls(confidence, correct, true_prob, bool(grouped.any()))

    def to_table(self) -> pa.Table:
        return pa.table(vars(self) | {"grouped": np.full(len(self.correct), self.grouped)})


NO_EVIDENCE = Evidence(np.empty(0), np.empty(0, bool), np.empty(0))


class UnsupportedError(ValueError):
    """The calibration data cannot support the request. The message says why."""


def answer_threshold(calib: Evidence, val: Evidence, max_error: float) -> dict[str, Any]:
    """The lowest confidence at which answers are wrong at most `max_error` of the time, with 95% confidence.

    Thresholds are tested from strict to lenient with an exact binomial test, up to the first that fails. Tests in an
    order that was fixed beforehand need no correction for their number (Angelopoulos et al. 2021, Learn then Test).
    `val` fixes that order, and starts it where success is likeliest.
    """
    count, least = len(calib.correct), math.ceil(math.log(RISK) / math.log1p(-max_error))
    if count < least:
        raise UnsupportedError(
            f"An error rate under {_percent(max_error)} cannot be certified: that needs at least {least:,} answers, "
            f"and calib has {count:,} independent examples. Raise data.calib_fraction, or allow more errors."
        )
    thresholds = np.unique(np.r_[0, np.quantile(val.confidence, np.arange(1, _THRESHOLDS) / _THRESHOLDS)])[::-1]
    seen, seen_wrong = _answers(val, thresholds)
    expected = count * seen / len(val.correct)
    # How far below the limit calib's errors should fall, in standard deviations; one more error is allowed for.
    margin = (max_error - (seen_wrong + 1) / (seen + 1)) * np.sqrt(expected)
    enough = (expected >= least + 2 * math.sqrt(least)) | (thresholds == 0)
    thresholds = thresholds[np.where(enough, margin, -np.inf).argmax() :]

    answers, wrong = _answers(calib, thresholds)
    passed = int(np.cumprod(bdtr(wrong, answers, max_error) <= RISK).sum())
    if not passed:
        raise UnsupportedError(
            f"An error rate under {_percent(max_error)} cannot be certified: at the most promising threshold, "
            f"{wrong[0]:,} of {answers[0]:,} answers on calib are wrong. "
            "Raise data.calib_fraction, or allow more errors."
        )
    threshold, answered = float(thresholds[passed - 1]), float(answers[passed - 1] / count)
    return {"max_error": max_error, "threshold": threshold, "answered": answered, "grouped": calib.grouped}


def set_threshold(calib: Evidence, coverage: float) -> dict[str, Any]:
    """The probability from which a class joins the set, so that sets hold the truth `coverage` of the time.

    This is split conformal prediction (Sadinle et al. 2019). The promise is on average over draws of `calib`.
    """
    count = len(calib.true_prob)
    missed = math.floor((count + 1) * (1 - coverage) + 1e-9)
    if not missed:
        raise UnsupportedError(
            f"A coverage of {_percent(coverage)} cannot be certified: that needs at least "
            f"{math.ceil(coverage / (1 - coverage) - 1e-9):,} independent examples in calib, and it has {count:,}. "
            "Raise data.calib_fraction."
        )
    return {"coverage": coverage, "threshold": float(np.sort(calib.true_prob)[missed - 1]), "grouped": calib.grouped}


def prediction_sets(probs: Floats, threshold: float) -> NDArray[np.bool_]:
    """(n, classes). The top class is always in, which can only add to the coverage."""
    return probs >= np.minimum(threshold, probs.max(axis=1, keepdims=True))


def _answers(evidence: Evidence, thresholds: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """At each threshold, how many examples are answered, and how many of those wrongly."""
    everything, errors = np.sort(evidence.confidence), np.sort(evidence.confidence[~evidence.correct])
    return len(everything) - everything.searchsorted(thresholds), len(errors) - errors.searchsorted(thresholds)


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
