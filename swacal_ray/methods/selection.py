"""Chooses the method to ship. Only validation predictions ever reach this file."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from swacal_ray.methods.temperature import fit_temperature, with_temperature
from swacal_ray.metrics.predictions import Predictions

FOLDS = 5
TEMPERATURE = "+temperature"


@dataclass(frozen=True)
class Candidate:
    method: str
    """The stored predictions that it starts from, such as `swa`."""
    branch: str
    forward_passes: int
    cv_nll: float
    temperature: float | None = None

    @property
    def name(self) -> str:
        return self.method if self.temperature is None else self.method + TEMPERATURE

    def apply(self, predictions: Predictions) -> Predictions:
        return predictions.with_log_probs(with_temperature(predictions.log_probs, self.temperature or 1))


def candidates(method: str, branch: str, forward_passes: int, val: Predictions) -> list[Candidate]:
    """A method as it is, and with a temperature fitted after any averaging."""
    temperature = fit_temperature(val.log_probs, val.labels)
    return [
        Candidate(method, branch, forward_passes, float(val.nll.mean())),
        Candidate(method, branch, forward_passes, cross_validated_nll(val), temperature),
    ]


def cross_validated_nll(val: Predictions) -> float:
    """NLL where each example gets a temperature that was fitted without it or its unit.

    On the examples that it was fitted to, a temperature could never lose against none.
    """
    units = np.unique(val.units, return_inverse=True)[1]
    folds = np.random.default_rng(0).permutation(units.max() + 1)[units] % FOLDS
    held_out = np.empty_like(val.log_probs)
    for fold in np.unique(folds):
        inside = folds == fold
        temperature = fit_temperature(val.log_probs[~inside], val.labels[~inside])
        held_out[inside] = with_temperature(val.log_probs[inside], temperature)
    return float(val.with_log_probs(held_out).nll.mean())


def select(among: Sequence[Candidate], max_forward_passes: int) -> Candidate:
    """The least cross-validated NLL within the budget, if any is. A tie goes to the earlier, simpler candidate."""
    return min(among, key=lambda candidate: merit(candidate.forward_passes, candidate.cv_nll, max_forward_passes))


def merit(forward_passes: int, cv_nll: float, max_forward_passes: int) -> tuple[bool, float]:
    """Sorts the best first."""
    return forward_passes > max_forward_passes, cv_nll
