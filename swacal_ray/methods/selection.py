"""Chooses the method to ship. Only validation predictions ever reach this file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from swacal_ray.methods.calibration import Calibration, fit_bias, fit_platt
from swacal_ray.methods.temperature import fit_temperature
from swacal_ray.metrics.intervals import mean_interval
from swacal_ray.metrics.predictions import Floats, Ints, Predictions
from swacal_ray.metrics.ranking import Ranking

FOLDS = 5
_LEAST_ERRORS = 20
REFERENCE = "sgd+temperature"
"""The rival to beat: it costs one forward pass, and no training beyond the usual."""


@dataclass(frozen=True)
class Candidate:
    method: str
    """The stored predictions that it starts from, such as `swa`."""
    branch: str
    forward_passes: int
    cv_nll: float
    calibration: Calibration = field(default_factory=Calibration)
    beats_softmax: bool = False
    """For a learned confidence: whether it foretells right and wrong better than the softmax, beyond noise."""
    blueprint: dict[str, Any] = field(default_factory=dict, compare=False)
    """How to make it again from the run's files."""

    @property
    def name(self) -> str:
        return self.method + self.calibration.suffix

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Candidate":
        fitted: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in values["calibration"].items()}
        return replace(cls(**values), calibration=Calibration(**fitted))


def candidates(method: str, branch: str, passes: int, val: Predictions, with_bias: bool = False) -> list[Candidate]:
    """A method as it is, and with each calibration, which is fitted after any averaging."""
    found = [Candidate(method, branch, passes, float(val.nll.mean()))]
    for fit in (_fit_temperature, fit_bias) if with_bias else (_fit_temperature,):
        found.append(Candidate(method, branch, passes, cross_validated_nll(val, fit), fit(val.log_probs, val.labels)))
    if val.learned is not None:
        scaled = found[1]
        learned = replace(scaled.calibration, platt=fit_platt(val.learned, val.correct))
        wins = _beats(learned.apply(val), scaled.calibration.apply(val))
        found.append(replace(scaled, calibration=learned, beats_softmax=wins))
    return found


def cross_validated_nll(val: Predictions, fit: Callable[[Floats, Ints], Calibration]) -> float:
    """NLL where each example gets a calibration that was fitted without it or its unit.

    On the examples that it was fitted to, a calibration could never lose against none.
    """
    units = np.unique(val.units, return_inverse=True)[1]
    folds = np.random.default_rng(0).permutation(units.max() + 1)[units] % FOLDS
    held_out = np.empty_like(val.log_probs)
    for fold in np.unique(folds):
        inside = folds == fold
        held_out[inside] = fit(val.log_probs[~inside], val.labels[~inside]).log_probs(val.log_probs[inside])
    return float(replace(val, log_probs=held_out).nll.mean())


def with_learned_confidence(chosen: Candidate, among: Sequence[Candidate]) -> Candidate:
    """`chosen`, or its answers with a confidence network that has earned its place. NLL is blind to that."""
    twins = [c for c in among if (c.branch, c.method) == (chosen.branch, chosen.method) and c.beats_softmax]
    return twins[0] if twins and not chosen.calibration.bias else chosen


def select(among: Sequence[Candidate], max_forward_passes: int) -> Candidate:
    """The least cross-validated NLL within the budget, if any is. A tie goes to the earlier, simpler candidate."""
    return min(among, key=lambda candidate: merit(candidate.forward_passes, candidate.cv_nll, max_forward_passes))


def merit(forward_passes: int, cv_nll: float, max_forward_passes: int) -> tuple[bool, float]:
    """Sorts the best first."""
    return forward_passes > max_forward_passes, cv_nll


def _beats(learned: Predictions, softmax: Predictions) -> bool:
    """Where there are hardly any errors, saying 1 everywhere would win, so a verdict needs some."""
    if len(np.unique(learned.units[~learned.correct])) < _LEAST_ERRORS:
        return False
    ours, theirs = (Ranking.of(one.confidence, one.correct).auroc or 0 for one in (learned, softmax))
    interval = mean_interval(learned.confidence_loss - softmax.confidence_loss, learned.units)
    return ours >= theirs and interval is not None and interval[1] < 0


def _fit_temperature(log_probs: Floats, labels: Ints) -> Calibration:
    return Calibration(fit_temperature(log_probs, labels))
