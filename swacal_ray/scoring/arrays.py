"""Checks a user's arrays, and names the first row that is wrong."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_softmax, logsumexp

from swacal_ray.errors import InputError
from swacal_ray.metrics import Floats, Ints, Predictions

Kind = Literal["probs", "logits", "log_probs"]
Place = Callable[[int], str]
"""What to call a row, counted from 0, in a message."""

_ROUNDING = 1e-4  # real files hold probabilities of 1.00001
_SUM_TOLERANCE = 0.02  # and rows that were rounded to a few digits


@dataclass(frozen=True)
class TopLabel:
    """Predictions of which only the answer and its confidence are known."""

    confidence: Floats
    correct: NDArray[np.bool_]
    units: Ints | None = None


def by_index(row: int) -> str:
    return f"row {row} (counting from 0)"


def refuse(bad: NDArray[np.bool_], place: Place, problem: Callable[[int], str]) -> None:
    if bad.any():
        row, others = int(bad.argmax()), int(bad.sum()) - 1
        raise InputError(f"{place(row)}: {problem(row)}" + (f" So do {others:,} more row(s)." if others else ""))


def checked_confidence(values: Floats, place: Place) -> Floats:
    inside = (values >= 0) & (values <= 1 + _ROUNDING)
    refuse(~inside, place, lambda row: f"has the confidence {values[row]:g}, which is not a fraction from 0 to 1.")
    return np.minimum(values, 1)


def checked_matrix(labels: ArrayLike, matrix: ArrayLike, kind: Kind, place: Place = by_index) -> Predictions:
    try:
        values, numbers = np.asarray(matrix, np.float64), np.asarray(labels, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"labels and {kind} must be arrays of numbers: {error}") from None
    if numbers.ndim == 2 and numbers.shape[1] == 1:
        numbers = numbers[:, 0]
    if values.ndim != 2 or values.shape[1] < 2 or numbers.shape != values.shape[:1] or not len(values):
        raise InputError(
            f"{kind} must have a row for each label and a column for each of two or more classes, "
            f"but their shapes are {values.shape} and {numbers.shape}."
        )
    classes = values.shape[1]
    valid = np.isin(numbers, np.arange(classes))
    refuse(~valid, place, lambda row: f"has the label {numbers[row]:g}, which is not a class from 0 to {classes - 1}.")
    highest = values.max(axis=1)  # NaN if any is; a masked class's logit of minus infinity is fine
    refuse(~np.isfinite(highest), place, lambda row: f"has {highest[row]} among its {kind}.")

    count, indices = len(values), numbers.astype(np.int64)
    if kind == "log_probs":
        _check_sums(np.exp(logsumexp(values, axis=1)), place)
    if kind != "probs":
        return Predictions([], indices, log_softmax(values, axis=1), np.arange(count))
    hint = "If these are logits, call them so."
    outside = (values.min(axis=1) < 0) | (highest > 1 + _ROUNDING)
    refuse(outside, place, lambda _: f"has a probability outside 0 to 1. {hint}")
    _check_sums(values.sum(axis=1), place)
    probs = np.minimum(values, 1) if highest.max() > 1 else values
    with np.errstate(divide="ignore"):
        return Predictions([], indices, np.log(probs), np.arange(count), given_probs=probs)


def _check_sums(sums: Floats, place: Place) -> None:
    refuse(abs(sums - 1) > _SUM_TOLERANCE, place, lambda row: f"has probabilities that sum to {sums[row]:g}, not 1.")
