"""All figures for one split's predictions, as they stand in `report.json`."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swacal_ray.metrics.calibration import Bins, class_wise, equal_mass, equal_width
from swacal_ray.metrics.intervals import Interval, accuracy_interval, debiased_rmsce, mean_interval, wilson
from swacal_ray.metrics.predictions import Floats, Ints, Predictions
from swacal_ray.metrics.selective import selective_scores

Scores = dict[str, Any]


def score(predictions: Predictions, bins: int) -> Scores:
    units = shared(predictions.units)
    scores = score_top_label(predictions.confidence, predictions.correct, bins, units)
    for name, values, most in (("nll", predictions.nll, np.inf), ("brier", predictions.brier, 2)):
        if np.isfinite(values).all():  # NLL is not where a file gives a true class the probability 0
            scores[name] = float(values.mean())
            scores["intervals"][name] = _within(mean_interval(values, units), most)

    counts = np.bincount(predictions.labels)
    found = np.bincount(predictions.labels, predictions.correct)
    scores["balanced_accuracy"] = float(np.mean(found[counts > 0] / counts[counts > 0]))
    generator = np.random.default_rng(0)
    parts = list(class_wise(predictions.probs, predictions.labels, bins, units))
    mean = partial(np.average, axis=0, weights=[part.count.sum() for part in parts])
    scores["ece_class_wise"] = float(mean([part.ece for part in parts]))
    scores["floors"]["ece_class_wise"] = _floor(mean([part.if_calibrated(generator).ece for part in parts]))
    return scores


def score_top_label(confidence: Floats, correct: NDArray[np.bool_], bins: int, units: Ints | None = None) -> Scores:
    """The figures that need only each answer's confidence, and whether it was right."""
    by_width, by_mass = equal_width(confidence, correct, bins, units), equal_mass(confidence, correct, bins, units)
    generator = np.random.default_rng(0)
    errors = _errors(by_width, by_mass)
    if_calibrated = _errors(by_width.if_calibrated(generator), by_mass.if_calibrated(generator))
    debiased, debiased_interval = debiased_rmsce(by_width)
    return {
        "n": len(correct),
        "accuracy": float(correct.mean()),
        "confidence": float(confidence.mean()),
        **{name: float(value) for name, value in errors.items()},
        "rmsce_debiased": debiased,
        **selective_scores(confidence, correct),
        "intervals": {
            "accuracy": accuracy_interval(correct, units),
            "confidence": _within(mean_interval(confidence, units), 1),
            "rmsce_debiased": debiased_interval,
        },
        "floors": {name: _floor(values) for name, values in if_calibrated.items()},
        "reliability": reliability(by_width, bins),
    }


def nll_difference(predictions: Predictions, reference: Predictions, comparisons: int = 1) -> Scores:
    """Paired by example, which is far sharper than comparing two intervals. Below 0, `predictions` is the better."""
    if predictions.ids != reference.ids:
        raise ValueError("A paired difference needs predictions for the same examples in the same order.")
    difference = predictions.nll - reference.nll
    return {
        "mean": float(difference.mean()),
        "interval": mean_interval(difference, shared(predictions.units), comparisons),
    }


def shared(units: Ints) -> Ints | None:
    """None where every example is its own unit."""
    return units if len(np.unique(units)) < len(units) else None


def _errors(by_width: Bins, by_mass: Bins) -> dict[str, Floats]:
    return {"ece": by_width.ece, "rmsce": by_width.rmsce, "mce": by_width.mce, "ece_equal_mass": by_mass.ece}


def _floor(simulated: Floats) -> dict[str, float]:
    """What a perfectly calibrated model would score on this many examples: on average, and at most 19 times in 20."""
    return {"mean": float(simulated.mean()), "p95": float(np.quantile(simulated, 0.95))}


def _within(interval: Interval | None, most: float) -> Interval | None:
    return interval and (max(interval[0], 0), min(interval[1], most))


def reliability(bins: Bins, length: int) -> dict[str, list[float]]:
    low, high = wilson(bins.accuracy, bins.independent)
    columns = {"from": bins.number / length, "to": (bins.number + 1) / length, "count": bins.count}
    columns |= {"confidence": bins.confidence, "accuracy": bins.accuracy, "accuracy_low": low, "accuracy_high": high}
    return {name: values.tolist() for name, values in columns.items()}
