"""What is fitted on the validation split after training: a temperature, class biases, or a confidence's scale."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_softmax, logit

from swacal_ray.metrics.predictions import Floats, Ints, Predictions

MOST_LOG_ODDS = 30.0
"""A learned confidence is kept this far from 0 and 1, so that its log-odds can be recovered from float64."""
_BIAS_SPREAD = 3  # of the prior: wide enough for a class that is a hundred times rarer than in training


@dataclass(frozen=True)
class Calibration:
    temperature: float | None = None
    bias: tuple[float, ...] | None = None
    """Added to each class's logit. Unlike a temperature, this can change answers."""
    platt: tuple[float, float] | None = None
    """Slope and offset for the log-odds of a confidence network. Only with these is that network used."""

    @property
    def suffix(self) -> str:
        return "+confidence" if self.platt else "+bias" if self.bias else "+temperature" if self.temperature else ""

    def log_probs(self, log_probs: Floats) -> Floats:
        if not self.temperature:
            return log_probs
        return log_softmax(log_probs / self.temperature + np.array(self.bias or 0), axis=1)

    def apply(self, predictions: Predictions) -> Predictions:
        learned = None
        if self.platt and predictions.learned is not None:
            learned = expit(self.platt[0] * logit(predictions.learned) + self.platt[1])
        return replace(predictions, log_probs=self.log_probs(predictions.log_probs), given_probs=None, learned=learned)


def fit_bias(log_probs: Floats, labels: Ints) -> Calibration:
    """A temperature and a bias for each class (Alexandari et al. 2020), under normal priors like a temperature's."""
    gaps, rows = log_probs - log_probs.max(axis=1, keepdims=True), np.arange(len(labels))

    def cost(values: Floats) -> tuple[float, Floats]:
        scaled, bias = gaps * math.exp(-values[0]), values[1:]
        fitted = log_softmax(scaled + bias, axis=1)
        errors = np.exp(fitted)
        errors[rows, labels] -= 1
        prior = np.r_[values[0], bias / _BIAS_SPREAD**2]
        return prior @ values / 2 - fitted[rows, labels].sum(), prior + np.r_[-np.vdot(errors, scaled), errors.sum(0)]

    bounds = [(-7, 7), *[(None, None)] * gaps.shape[1]]
    best = minimize(cost, np.zeros(1 + gaps.shape[1]), jac=True, method="L-BFGS-B", bounds=bounds).x
    return Calibration(math.exp(best[0]), tuple(best[1:].tolist()))


def fit_platt(learned: Floats, correct: NDArray[np.bool_]) -> tuple[float, float]:
    """Platt scaling, which does for a confidence network what a temperature does for a softmax.

    A network that trained where its classifier is always right says 1 everywhere. This brings it down to the accuracy.
    """
    log_odds, signs = logit(learned), np.where(correct, 1, -1)

    def cost(values: Floats) -> float:
        margins = signs * (math.exp(values[0]) * log_odds + values[1])
        return (values[0] ** 2 + (values[1] / _BIAS_SPREAD) ** 2) / 2 - log_expit(margins).sum()

    best = minimize(cost, np.zeros(2), method="L-BFGS-B", bounds=[(-7, 7), (None, None)]).x
    return math.exp(best[0]), float(best[1])
