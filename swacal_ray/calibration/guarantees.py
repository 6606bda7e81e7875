"""Thresholds with a guarantee. Each is certified on `calib`, and holds for new data that is drawn as that was."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import bdtr

from swacal_ray.metrics import Floats, Ints, Predictions
from swacal_ray.metrics.predictions import list_column, matrix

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
    probs: Floats | None = None
    """Of every class, unless there are very many."""

    @classmethod
    def of(cls, predictions: Predictions | None) -> "Evidence":
        one = predictions or Predictions.none()
        unknown = np.zeros(len(one.labels), bool) if one.unknown is None else one.unknown
        probs = None if one.is_bulky or not len(one.labels) else one.probs
        return cls(one.confidence, one.correct, np.exp(-one.nll), one.labels, one.units, unknown, probs)

    @classmethod
    def from_table(cls, table: pa.Table) -> "Evidence":
        """Format 1 called nothing unknown."""
        columns: dict[str, Any] = {
            name: matrix(table[name]) if name == "probs" else table[name].to_numpy() for name in table.column_names
        }
        columns.setdefault("unknown", np.zeros(len(table), bool))
        return cls(**columns)

    def to_table(self) -> pa.Table:
        columns = {name: values for name, values in vars(self).items() if name != "probs"}
        return pa.table(columns | ({} if self.probs is None else {"probs": list_column(self.probs)}))

    @property
    def grouped(self) -> bool:
        return len(np.unique(self.units)) < len(self.units)

    def take(self, rows: Ints) -> "Evidence":
        return replace(self, **{name: values[rows] for name, values in vars(self).items() if values is not None})

    def joined(self, other: "Evidence") -> "Evidence":
        """With examples that share no unit with these."""
        if not len(self.units) or not len(other.units):
            return self if len(self.units) else other
        other = replace(other, units=other.units + self.units.max() + 1)
        both = {name: (values, vars(other)[name]) for name, values in vars(self).items()}
        return Evidence(**{name: np.concatenate(two) for name, two in both.items() if all(v is not None for v in two)})

    def independent(self, *labels: int) -> "Evidence":
        """One example from each unit, as the guarantees count on independent ones; of those classes, if any."""
        order = np.random.default_rng(0).permutation(len(self.units))
        order = order[np.isin(self.labels[order], labels)] if labels else order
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


def sensitivity_threshold(calib: Evidence, sensitivity: float, classes: list[str], *labels: int) -> dict[str, Any]:
    """The highest summed probability of some classes that this share of their examples reach, with 95% confidence.

    The k-th lowest of n examples is too high only if fewer than k fell among the share that may be missed, and that
    is a binomial event whatever the model (Tong et al. 2018).
    """
    own, names = calib.independent(*labels), [classes[label] for label in labels]
    # Where only the true class's was kept, that is a lower bound of the sum, and so gives a safe threshold.
    probs = np.sort(own.true_prob if own.probs is None else sum(own.probs[:, label] for label in labels))
    if not (safe := most_missed(len(probs), 1 - sensitivity)):
        raise UnsupportedError(
            f"A sensitivity of {_percent(sensitivity)} cannot be certified: that needs at least "
            f"{math.ceil(math.log(RISK) / math.log(sensitivity)):,} independent examples of {' or '.join(names)} "
            f"in calib, and it has {len(probs):,}. Raise data.calib_fraction, or ask for less."
        )
    rule = {"sensitivity": sensitivity, "class": " or ".join(names), "threshold": float(probs[safe - 1])}
    return rule | {"grouped": calib.grouped} | ({"classes": names} if len(names) > 1 else {})


def most_missed(count: int, share: float) -> int:
    """The highest rank among that many at which, with 95% confidence, at most that share of all lie beyond. Or 0."""
    return int((bdtr(np.arange(count), count, share) <= RISK).sum())


def seem_to_differ(confidence: Floats, *held_out: Evidence) -> bool:
    """Whether a Kolmogorov-Smirnov test tells these confidences from held-out ones. If not, they may still differ."""
    from scipy.stats import ks_2samp  # slow to import

    known = np.concatenate([evidence.independent().confidence for evidence in held_out])
    return bool(len(confidence) and ks_2samp(confidence.round(6), known.round(6)).pvalue < _FALSE_ALARMS)


def prediction_sets(probs: Any, threshold: float | list[float]) -> Any:
    """(n, classes). The top class is always in, which can only add to the coverage."""
    if isinstance(probs, np.ndarray):
        return probs >= np.minimum(threshold, probs.max(axis=1, keepdims=True))
    return probs >= probs.amax(1, keepdim=True).minimum(probs.new_tensor(threshold))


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
