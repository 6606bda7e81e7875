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


class ClassBias(Calibrator):
    name, version, spares_rare_classes = "bias", 2, True

    def is_wanted(self, settings: Settings, dataset: Dataset) -> bool:
        """Unless told, wherever a model may have learned other shares of the classes than it will meet."""
        if settings.eval.class_bias is not None:
            return settings.eval.class_bias
        return bool(settings.model.checkpoint) or any(is_imbalanced(dataset.splits[n].labels) for n in ("train", "val"))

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
    """Under normal priors, like a temperature's."""
    truth = np.arange(len(labels)), labels
    gaps = log_probs - log_probs.max(axis=1, keepdims=True)

    def cost(values: Floats) -> tuple[float, Floats]:
        scaled, bias = gaps * math.exp(-values[0]), values[1:]
        fitted = log_softmax(scaled + bias, axis=1)
        errors = np.exp(fitted)
        errors[truth] -= 1
        prior = np.r_[values[0], bias / BIAS_SPREAD**2]
        return prior @ values / 2 - fitted[truth].sum(), prior + np.r_[-np.vdot(errors, scaled), errors.sum(0)]

    bounds = [(-7, 7), *[(None, None)] * gaps.shape[1]]
    best = minimize(cost, np.zeros(1 + gaps.shape[1]), jac=True, method="L-BFGS-B", bounds=bounds).x
    return math.exp(best[0]), best[1:]
