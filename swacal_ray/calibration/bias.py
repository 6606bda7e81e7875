"""A temperature and a bias for each class (Alexandari et al. 2020). Unlike a temperature, this can change answers."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from swacal_ray.calibration.base import Calibrator, Outputs
from swacal_ray.calibration.temperature import fit_temperature
from swacal_ray.config import Settings
from swacal_ray.data.dataset import Dataset
from swacal_ray.metrics import Floats, Ints
from swacal_ray.metrics.classes import is_imbalanced, too_rare

if TYPE_CHECKING:
    from torch import Tensor

BIAS_SPREAD = 3  # of the prior: wide enough for a class that is a hundred times rarer than in training
_MANY_CLASSES = 100
_LEAST_FOR_EACH = 3  # examples in `val` for the average class. With fewer, the biases are mostly noise.


class ClassBias(Calibrator):
    name, version, spares_rare_classes = "bias", 2, True

    def is_wanted(self, settings: Settings, dataset: Dataset) -> bool:
        """Unless told, wherever a model may have learned other shares of the classes than it will meet."""
        if settings.eval.class_bias is not None:
            return settings.eval.class_bias
        train, val = (dataset.splits[name].labels for name in ("train", "val"))
        is_telling = len(val) >= _LEAST_FOR_EACH * len(dataset.classes)
        return bool(settings.model.checkpoint) or (is_telling and (is_imbalanced(train) or is_imbalanced(val)))

    def fit(self, outputs: Outputs, labels: Tensor) -> dict[str, Any]:
        """Among the classes with enough examples. Any other gets the highest bias, and so loses no answer."""
        log_probs, truth = outputs.logits.numpy(), labels.numpy()
        known = ~too_rare(truth, log_probs.shape[1])
        if known.sum() < 2:
            return {"temperature": fit_temperature(log_probs, truth), "bias": np.zeros(len(known))}
        temperature, fitted = _fit(log_probs[np.ix_(known[truth], known)], (known.cumsum() - 1)[truth[known[truth]]])
        bias = np.full(len(known), fitted.max())
        bias[known] = fitted
        return {"temperature": temperature, "bias": bias}

    def apply(self, state: Mapping[str, Tensor], outputs: Outputs) -> Tensor:
        return outputs.logits / state["temperature"] + state["bias"]


def _fit(log_probs: Floats, labels: Ints) -> tuple[float, Floats]:
    """Under normal priors, like a temperature's.

    With many classes the temperature is far better known than any bias, which would make the search crawl. Each value
    is then searched in units of about its standard error.
    """
    truth = np.arange(len(labels)), labels
    gaps = log_probs - log_probs.max(axis=1, keepdims=True)
    counts = np.r_[len(labels), np.bincount(labels, minlength=gaps.shape[1])]
    units = (counts + BIAS_SPREAD**-2) ** -0.5 if gaps.shape[1] > _MANY_CLASSES else np.ones(len(counts))

    def cost(steps: Floats) -> tuple[float, Floats]:
        values = steps * units
        scaled, bias = gaps * math.exp(-values[0]), values[1:]
        fitted = log_softmax(scaled + bias, axis=1)
        errors = np.exp(fitted)
        errors[truth] -= 1
        prior = np.r_[values[0], bias / BIAS_SPREAD**2]
        gradient = prior + np.r_[-np.vdot(errors, scaled), errors.sum(0)]
        return prior @ values / 2 - fitted[truth].sum(), gradient * units

    bounds = [(-7 / units[0], 7 / units[0]), *[(None, None)] * gaps.shape[1]]
    best = units * minimize(cost, np.zeros(len(units)), jac=True, method="L-BFGS-B", bounds=bounds).x
    return math.exp(best[0]), best[1:]
