"""How well a score ranks positives above negatives: right above wrong, known above unknown, a class above the rest."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from swacal_ray.metrics.predictions import Floats, Ints


@dataclass(frozen=True)
class Ranking:
    thresholds: Floats
    """Each distinct score, from the highest down."""
    positives: Ints
    """How many score at least each threshold."""
    negatives: Ints

    @classmethod
    def of(cls, scores: Floats, is_positive: NDArray[np.bool_]) -> "Ranking":
        thresholds, counts = (values[::-1] for values in np.unique(scores, return_counts=True))
        positive_scores = np.sort(scores[is_positive])
        positives = len(positive_scores) - positive_scores.searchsorted(thresholds)
        return cls(thresholds.astype(np.float64), positives, counts.cumsum(dtype=np.int64) - positives)

    @property
    def auroc(self) -> float | None:
        """The chance that a positive outranks a negative; a tie counts half. None without one of each."""
        pairs = float(self.positives[-1]) * float(self.negatives[-1])
        return float(np.trapezoid(np.r_[0.0, self.positives], np.r_[0, self.negatives])) / pairs if pairs else None

    @property
    def auprc(self) -> float | None:
        """Average precision, which does not flatter as a curve drawn between the points would."""
        precision = self.positives / (self.positives + self.negatives)
        total = self.positives[-1]
        return float(np.diff(self.positives, prepend=0) @ precision / total) if total else None

    def false_positive_rate(self, recall: float) -> float:
        """At the strictest threshold that keeps this share of the positives."""
        at = self.positives.searchsorted(round(recall * self.positives[-1], 6))
        return float(self.negatives[at] / self.negatives[-1])
