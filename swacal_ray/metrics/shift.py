"""Figures away from the training data: on classes that the model never saw, and on corrupted copies."""

import numpy as np
import pyarrow as pa

from swacal_ray.metrics.calibration import equal_width
from swacal_ray.metrics.predictions import Floats, Predictions
from swacal_ray.metrics.ranking import Ranking
from swacal_ray.metrics.scores import Scores


def open_set(known: Predictions, unknown: Predictions) -> Scores:
    """How well confidence tells them apart."""
    figures = {"n": len(unknown.labels), "confidence": float(unknown.confidence.mean())}
    return figures | separation(known.confidence, unknown.confidence)


def separation(known: Floats, unknown: Floats) -> Scores:
    """Of a score that is higher for the known. `fpr_at_95` is the share of others that pass if 95% of those do."""
    ranking = Ranking.of(np.r_[known, unknown], np.arange(len(known) + len(unknown)) < len(known))
    return {"auroc": ranking.auroc, "fpr_at_95": ranking.false_positive_rate(recall=0.95)}


def corruption_table(predictions: Predictions, variants: list[tuple[str, int]]) -> pa.Table:
    """What the metrics need of predictions for the same examples in each variant, one after the other."""
    kinds, strengths = (
        np.repeat(column, len(predictions.labels) // len(variants)) for column in zip(*variants, strict=True)
    )
    columns = {"id": predictions.ids, "corruption": kinds, "strength": strengths, "label": predictions.labels}
    answers = {"prediction": predictions.log_probs.argmax(axis=1), "confidence": predictions.confidence}
    return pa.table(columns | answers | {"nll": predictions.nll})


def under_corruption(table: pa.Table, bins: int) -> Scores:
    """Each kind and strength by itself, and the mean over all but the clean copy."""
    kinds, strengths, labels, answers, confidence, nll = (column.to_numpy() for column in table.columns[1:7])
    correct, variants = answers == labels, []
    for kind, strength in dict.fromkeys(zip(kinds.tolist(), strengths.tolist(), strict=True)):
        rows = (kinds == kind) & (strengths == strength)
        figures = {"accuracy": correct[rows].mean(), "confidence": confidence[rows].mean(), "nll": nll[rows].mean()}
        figures["ece"] = equal_width(confidence[rows], correct[rows], bins).ece
        variants.append({"corruption": kind, "strength": strength} | {k: float(v) for k, v in figures.items()})
    means = {name: float(np.mean([one[name] for one in variants if one["strength"]])) for name in figures}
    return {"n": int(rows.sum()), **means, "variants": variants}
