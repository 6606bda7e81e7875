"""A challenger against a champion, on examples that both have held out."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.special import bdtr

from swacal_ray.config import fingerprint
from swacal_ray.errors import some
from swacal_ray.metrics import Predictions
from swacal_ray.metrics.folds import one_of_each
from swacal_ray.metrics.intervals import mean_interval
from swacal_ray.metrics.scores import shared

LEAST = 20
_RISK = 0.025  # for each of two tests


@dataclass(frozen=True)
class Outcome:
    passes: bool
    reason: str


def record_of(predictions: Predictions, classes: list[str], digests: list[str] | None = None) -> pa.Table:
    """How a model did on each example. It names no file, so that it can lie in MLflow."""
    columns = {"name": [fingerprint(name) for name in predictions.ids], "unit": predictions.units}
    columns |= {"label": [classes[label] for label in predictions.labels], "nll": predictions.nll}
    return pa.table(columns | {"correct": predictions.correct} | ({"digest": digests} if digests else {}))


def contest(ours: pa.Table, theirs: pa.Table, lacking: set[str]) -> Outcome:
    """It passes unless its NLL or its accuracy is worse beyond noise. `lacking` are classes of the champion."""
    if lacking:
        return Outcome(False, f"it does not know the champion's classes {some(sorted(lacking))}")
    key = "digest" if "digest" in ours.column_names and "digest" in theirs.column_names else "name"
    rows = {(row[key], row["label"]): row for row in theirs.to_pylist()}
    pairs = [(row, rows[row[key], row["label"]]) for row in ours.to_pylist() if (row[key], row["label"]) in rows]
    units = np.array([row["unit"] for row, _ in pairs], np.int64)
    if len(np.unique(units)) < LEAST:
        reason = f"the two share {len(np.unique(units)):,} independent held-out examples, and a test takes {LEAST}"
        return Outcome(False, f"{reason}. Give labelled data that is new to both, as data.path")

    nll, right = (np.array([[row[name] for row in pair] for pair in pairs]) for name in ("nll", "correct"))
    low, high = mean_interval(nll[:, 0] - nll[:, 1], shared(units)) or (0, 0)
    alone = right[one_of_each(units)]
    won, differing = int((alone[:, 0] & ~alone[:, 1]).sum()), int((alone[:, 0] != alone[:, 1]).sum())
    worse = ["NLL"] * (low > 1e-6) + ["accuracy"] * bool(bdtr(won, differing, 0.5) < _RISK)
    figures = (
        f"on {len(pairs):,} examples its NLL is {nll[:, 0].mean():.3f} against the champion's {nll[:, 1].mean():.3f} "
        f"(95% interval of the difference {low:+.3f} to {high:+.3f}), and its accuracy {right[:, 0].mean():.1%} "
        f"against {right[:, 1].mean():.1%}"
    )
    return Outcome(not worse, f"it is {f'worse in {some(worse)}' if worse else 'not worse'} beyond noise: {figures}")
