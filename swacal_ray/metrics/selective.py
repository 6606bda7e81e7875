"""Selective prediction: how much better are the answers if the least confident ones are held back?

Examples of equal confidence are always kept or dropped together, so the order of the rows changes nothing.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from swacal_ray.metrics.predictions import Floats
from swacal_ray.metrics.ranking import Ranking

QUANTILES = {"accuracy_q80": 0.8, "accuracy_q50": 0.5, "accuracy_q20": 0.2}
_SUBSETS = 10
_CURVE_POINTS = 50


def selective_scores(confidence: Floats, correct: NDArray[np.bool_]) -> dict[str, Any]:
    """The article's criteria 2 to 7, AURC, AUROC and the risk–coverage curve. What is undefined is None."""
    ranking, count = Ranking.of(confidence, correct), len(correct)
    kept = ranking.positives + ranking.negatives
    # The first threshold that keeps this share. It is one of the confidences, so no subset is empty.
    above = {name: kept.searchsorted(round((1 - quantile) * count, 6)) for name, quantile in QUANTILES.items()}
    shown = np.unique(kept.searchsorted(np.linspace(0, count, _CURVE_POINTS + 1)[1:]))
    # Within a tie, errors are taken to be spread evenly: the mean over every order of its examples.
    answers = np.arange(1, count + 1)
    risks = np.interp(answers, np.r_[0, kept], np.r_[0, ranking.negatives]) / answers
    return {
        **{name: float(ranking.positives[at] / kept[at]) for name, at in above.items()},
        "ratio_in_subsets": _least_ratio(ranking),
        "ratio": _quotient(correct.sum(), confidence.sum()),
        "weighted_score": _quotient(2 * confidence[correct].sum() - confidence.sum(), confidence.sum()),
        "aurc": float(risks.mean()),
        "auroc": ranking.auroc,
        "risk_coverage": {
            "coverage": (kept[shown] / count).tolist(),
            "risk": (ranking.negatives[shown] / kept[shown]).tolist(),
        },
    }


def _least_ratio(ranking: Ranking) -> float | None:
    """Accuracy over mean confidence in the most overconfident of ten random subsets."""
    counts = np.r_[np.diff(ranking.positives, prepend=0), np.diff(ranking.negatives, prepend=0)]
    confidence = np.repeat(np.tile(ranking.thresholds, 2), counts)  # the right answers come first
    subset = np.random.default_rng(0).integers(_SUBSETS, size=len(confidence))
    right = np.bincount(subset[: ranking.positives[-1]], minlength=_SUBSETS)
    expected = np.bincount(subset, confidence, _SUBSETS)
    ratios = right[expected > 1e-100] / expected[expected > 1e-100]
    return float(ratios.min()) if len(ratios) else None


def _quotient(part: float, whole: float) -> float | None:
    return float(part / whole) if whole > 1e-100 else None
