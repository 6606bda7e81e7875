"""A temperature and a bias for each class (Alexandari et al. 2020). Unlike a temperature, this can change answers."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import Bounds, minimize

from swacal_ray.calibration.base import Calibrator, Outputs
from swacal_ray.calibration.temperature import fit_temperature
from swacal_ray.config import Settings
from swacal_ray.data.dataset import Dataset
from swacal_ray.metrics import Floats, Ints
from swacal_ray.metrics.classes import is_imbalanced, too_rare

if TYPE_CHECKING:
    from torch import Tensor

BIAS_SPREAD = 3  # of the prior: wide enough for a class that is a hundred times rarer than in training
_MOST_BIAS = 100  # so that no step of the search overflows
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
    """Under normal priors, like a temperature's. Each value is searched in units of about its standard error."""
    gaps = log_probs - log_probs.max(axis=1, keepdims=True)
    true_gaps, counts = gaps[np.arange(len(labels)), labels].sum(), np.bincount(labels, minlength=gaps.shape[1])
    units = (np.r_[len(labels), counts] + BIAS_SPREAD**-2) ** -0.5

    def cost(steps: Floats) -> tuple[float, Floats]:
        values = steps * units
        scale, bias, prior = math.exp(-values[0]), values[1:], np.r_[values[0], values[1:] / BIAS_SPREAD**2]
        odds, weights = np.exp(gaps * scale), np.exp(bias)
        totals = np.einsum("nk,k->n", odds, weights)
        expected_gaps = np.einsum("nk,nk,k->n", odds, gaps, weights) @ (1 / totals)
        expected_counts = np.einsum("nk,n->k", odds, 1 / totals) * weights
        nll = np.log(totals).sum() - scale * true_gaps - counts @ bias
        gradient = np.r_[scale * (true_gaps - expected_gaps), expected_counts - counts]
        return nll + prior @ values / 2, (gradient + prior) * units

    most = np.r_[7, np.full(len(counts), _MOST_BIAS)] / units
    best = units * minimize(cost, np.zeros(len(units)), jac=True, bounds=Bounds(-most, most), tol=1e-11).x
    return math.exp(best[0]), best[1:]
