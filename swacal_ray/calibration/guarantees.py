"""Thresholds with a guarantee. Each is certified on `calib`, and holds for new data that is drawn as that was."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import bdtr

from swacal_ray.metrics import Floats, Ints, Predictions

RISK = 0.05
"""The chance that a certified threshold does not hold."""

_THRESHOLDS = 200
_FALSE_ALARMS = 0.01


@dataclass(frozen=True)
class Evidence:
    """What decisions need to know of a split."""

    confidence: Floats
    correct: NDArray[np.bool_]
    true_prob: Floats
    labels: Ints
    units: Ints
    unknown: NDArray[np.bool_]

    @classmethod
    def of(cls, predictions: Predictions | None) -> "Evidence":
        if predictions is None:
            predictions = Predictions([], np.empty(0, np.int64), np.empty((0, 2)), np.empty(0, np.int64))
        unknown = np.zeros(len(predictions.labels), bool) if predictions.unknown is None else predictions.unknown
        right, true_prob = predictions.correct, np.exp(-predictions.nll)
        return cls(predictions.confidence, right, true_prob, predictions.labels, predictions.units, unknown)

    @classmethod
    def from_table(cls, table: pa.Table) -> "Evidence":
        """Format 1 called nothing unknown."""
        return cls(
            **{"unknown": np.zeros(len(table), bool)} | {name: table[name].to_numpy() for name in table.column_names}
        )

    def to_table(self) -> pa.Table:
        return pa.table(vars(self))

    @property
    def grouped(self) -> bool:
        return len(np.unique(self.units)) < len(self.units)

    def take(self, rows: Ints) -> "Evidence":
        return Evidence(*(values[rows] for values in vars(self).values()))

    def independent(self, label: int | None = None) -> "Evidence":
        """One example from each unit, as the guarantees count on independent ones; of one class, if it is given."""
        order = np.random.default_rng(0).permutation(len(self.units))
        order = order if label is None else order[self.labels[order] == label]
        return self.take(order[np.unique(self.units[order], return_index=True)[1]])


class UnsupportedError(ValueError):
    """The calibration data cannot support the request. The message says why."""


def answer_threshold(calib: Evidence, val: Evidence, max_error: float) -> dict[str, Any]:
    """The lowest confidence at which answers are wrong at most `max_error` of the time, with 95% confidence.

    Thresholds are tested from strict to lenient with an exact binomial test, up to the first that fails. Tests in an
    order that was fixed beforehand need no correction for their number (Angelopoulos et al. 2021, Learn then Test).
    `val` fixes that order, and starts it where success is likeliest.
    """
    grouped, calib, val = calib.grouped, calib.independent(), val.independent()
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
    # It must hold for `predict`, which answers nothing unknown, and for a program that looks only at the confidence.
    known, known_wrong = _answers(calib.take(np.flatnonzero(~calib.unknown)), thresholds)
    chances = np.maximum(bdtr(wrong, answers, max_error), bdtr(known_wrong, known, max_error))
    passed = int(np.cumprod(chances <= RISK).sum())
    if not passed:
        raise UnsupportedError(
            f"An error rate under {_percent(max_error)} cannot be certified: at the most promising threshold, "
            f"{wrong[0]:,} of {answers[0]:,} answers on calib are wrong. "
            "Raise data.calib_fraction, or allow more errors."
        )
    threshold, answered = float(thresholds[passed - 1]), float(known[passed - 1] / count)
    return {"max_error": max_error, "threshold": threshold, "answered": answered, "grouped": grouped}


def set_threshold(calib: Evidence, coverage: float) -> dict[str, Any]:
    """The probability from which a class joins the set, so that sets hold the truth `coverage` of the time.

    This is split conformal prediction (Sadinle et al. 2019). The promise is on average over draws of `calib`.
    """
    true_prob = calib.independent().true_prob
    if (threshold := _conformal(true_prob, coverage)) is None:
        raise UnsupportedError(
            f"A coverage of {_percent(coverage)} cannot be certified: that needs at least {_fewest(coverage):,} "
            f"independent examples in calib, and it has {len(true_prob):,}. Raise data.calib_fraction."
        )
    return {"coverage": coverage, "threshold": threshold, "grouped": calib.grouped}


def class_thresholds(calib: Evidence, coverage: float, classes: list[str]) -> dict[str, Any]:
    """The same promise for each class by itself. One with too few examples keeps it by being in every set."""
    thresholds = [_conformal(calib.independent(label).true_prob, coverage) for label in range(len(classes))]
    always = [name for name, threshold in zip(classes, thresholds, strict=True) if threshold is None]
    if always == classes:
        raise UnsupportedError(
            f"A coverage of {_percent(coverage)} cannot be certified for any class: each needs {_fewest(coverage):,} "
            "independent examples in calib. Raise data.calib_fraction."
        )
    threshold = [threshold or 0 for threshold in thresholds]
    return {"coverage": coverage, "threshold": threshold, "always": always, "grouped": calib.grouped}


def sensitivity_threshold(calib: Evidence, sensitivity: float, classes: list[str], label: int) -> dict[str, Any]:
    """The highest probability of a class that, with 95% confidence, this share of its examples reach.

    The k-th lowest of n examples is too high only if fewer than k fell among the share that may be missed, and that
    is a binomial event whatever the model (Tong et al. 2018).
    """
    probs = np.sort(calib.independent(label).true_prob)
    if not (safe := most_missed(len(probs), 1 - sensitivity)):
        raise UnsupportedError(
            f"A sensitivity of {_percent(sensitivity)} cannot be certified: that needs at least "
            f"{math.ceil(math.log(RISK) / math.log(sensitivity)):,} independent examples of {classes[label]} in calib, "
            f"and it has {len(probs):,}. Raise data.calib_fraction, or ask for less."
        )
    threshold = float(probs[safe - 1])
    return {"sensitivity": sensitivity, "class": classes[label], "threshold": threshold, "grouped": calib.grouped}


def most_missed(count: int, share: float) -> int:
    """The highest rank among that many at which, with 95% confidence, at most that share of all lie beyond. Or 0."""
    return int((bdtr(np.arange(count), count, share) <= RISK).sum())


def seem_to_differ(confidence: Floats, *held_out: Evidence) -> bool:
    """Whether a Kolmogorov-Smirnov test tells these confidences from held-out ones. If not, they may still differ."""
    from scipy.stats import ks_2samp  # slow to import

    known = np.concatenate([evidence.independent().confidence for evidence in held_out])
    return bool(len(confidence) and ks_2samp(confidence.round(6), known.round(6)).pvalue < _FALSE_ALARMS)


def prediction_sets(probs: Floats, threshold: float | list[float]) -> NDArray[np.bool_]:
    """(n, classes). The top class is always in, which can only add to the coverage."""
    return probs >= np.minimum(threshold, probs.max(axis=1, keepdims=True))


def _conformal(true_prob: Floats, coverage: float) -> float | None:
    missed = math.floor((len(true_prob) + 1) * (1 - coverage) + 1e-9)
    return float(np.sort(true_prob)[missed - 1]) if missed else None


def _fewest(coverage: float) -> int:
    return math.ceil(coverage / (1 - coverage) - 1e-9)


def _answers(evidence: Evidence, thresholds: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """At each threshold, how many examples are answered, and how many of those wrongly."""
    everything, errors = np.sort(evidence.confidence), np.sort(evidence.confidence[~evidence.correct])
    return len(everything) - everything.searchsorted(thresholds), len(errors) - errors.searchsorted(thresholds)


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
