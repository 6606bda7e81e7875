"""Figures for single classes. At 2% prevalence, "always healthy" has 98% accuracy and almost no ECE."""

import numpy as np
from numpy.typing import NDArray

from swacal_ray.metrics.calibration import equal_width
from swacal_ray.metrics.intervals import accuracy_interval
from swacal_ray.metrics.predictions import Ints, Predictions
from swacal_ray.metrics.ranking import Ranking
from swacal_ray.metrics.scores import Scores, reliability, score, shared

IMBALANCED = 3
_ENOUGH = 10  # examples, to tell how common a class is


def is_imbalanced(labels: Ints) -> bool:
    """Whether the commonest class is at least three times the rarest."""
    counts = np.unique(labels, return_counts=True)[1]
    return bool(len(counts) and counts.max() >= IMBALANCED * counts.min())


def too_rare(labels: Ints, classes: int) -> NDArray[np.bool_]:
    """Whether each class is both far rarer than the commonest, and too rare to say by how much."""
    counts = np.bincount(labels, minlength=classes)
    return (counts < _ENOUGH) & (IMBALANCED * counts <= counts.max())


def given_up(before: Predictions, after: Predictions) -> Ints:
    """The classes of which `before` finds several examples, and `after` less than a quarter as many."""
    was, now = (np.bincount(p.labels[p.correct], minlength=p.log_probs.shape[1]) for p in (before, after))
    return np.flatnonzero((was > 1) & (4 * now < was))


def by_class(predictions: Predictions, classes: list[str], bins: int) -> list[Scores]:
    """Each class against the rest. A model that knew only the prevalence would have that as its AUPRC."""
    units, answers, rows = shared(predictions.units), predictions.log_probs.argmax(axis=1), []
    for label, name in enumerate(classes):
        members, probs = predictions.labels == label, predictions.probs[:, label].copy()
        found, ranking = predictions.correct[members], Ranking.of(probs, members)
        binned = equal_width(probs, members, bins, units)
        rows.append(
            {
                "class": name,
                "count": len(found),
                "prevalence": float(members.mean()),
                "found": int(found.sum()),
                "recall": float(found.mean()) if len(found) else None,
                "recall_interval": accuracy_interval(found, shared(predictions.units[members])) if len(found) else None,
                "precision": float(members[answers == label].mean()) if label in answers else None,
                "auroc": ranking.auroc,
                "auprc": ranking.auprc,
                "ece": float(binned.ece),
                "reliability": reliability(binned, bins),
            }
        )
    return rows


def confusion(predictions: Predictions) -> list[list[int]]:
    """The label, the answer and the count of each pair that occurs."""
    pairs = np.column_stack([predictions.labels, predictions.log_probs.argmax(axis=1)])
    return np.column_stack(np.unique(pairs, axis=0, return_counts=True)).tolist()


def prevalence_only(test: Predictions, val_labels: Ints, bins: int) -> Scores:
    """The scores of a model that looks at nothing, and always gives each class's share of the validation split."""
    counts = np.bincount(val_labels, minlength=test.log_probs.shape[1]) + 0.5  # so that no class is impossible
    log_probs = np.broadcast_to(np.log(counts / counts.sum()), test.log_probs.shape)
    return score(Predictions(test.ids, test.labels, log_probs, test.units), bins)
