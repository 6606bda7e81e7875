"""Structured matrix scaling (Berta et al. 2025): logits are mixed, under a prior that favours a plain temperature."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from swacal_ray.calibration.base import Calibrator, Outputs
from swacal_ray.calibration.temperature import fit_temperature
from swacal_ray.config import Settings
from swacal_ray.data.dataset import Dataset
from swacal_ray.metrics import Floats

if TYPE_CHECKING:
    from torch import Tensor

# Of the normal priors, for logits of unit variance. That of the mixing narrows with the number of classes.
_BIAS_SPREAD, _SCALE_SPREAD, _MIXING_SPREAD = 0.3, 0.3, 0.5
_MOST_CLASSES = 50  # unless it is named: its cost grows with their square


class Matrix(Calibrator):
    def is_wanted(self, settings: Settings, dataset: Dataset) -> bool:
        return settings.train.probe and len(dataset.classes) <= _MOST_CLASSES

    def fit(self, outputs: Outputs, labels: Tensor) -> dict[str, Any]:
        log_probs, truth = outputs.logits.numpy(), (np.arange(len(labels)), labels.numpy())
        centred, classes = log_probs - log_probs.mean(axis=1, keepdims=True), log_probs.shape[1]
        temperature, scale = fit_temperature(log_probs, truth[1]), max(centred.std(), 1e-9)
        inputs = np.column_stack([centred / scale, np.ones(len(centred))])
        spreads = np.full((classes + 1, classes), _MIXING_SPREAD / classes**0.5)
        np.fill_diagonal(spreads, _SCALE_SPREAD)
        spreads[-1] = _BIAS_SPREAD

        def cost(values: Floats) -> tuple[float, Floats]:
            fitted = log_softmax(centred / temperature + inputs @ (spreads * values.reshape(spreads.shape)), axis=1)
            errors = np.exp(fitted)
            errors[truth] -= 1
            return values @ values / 2 - fitted[truth].sum(), values + (spreads * (inputs.T @ errors)).ravel()

        best = minimize(cost, np.zeros(spreads.size), jac=True, method="L-BFGS-B", options={"maxiter": 100}).x
        change = spreads * best.reshape(spreads.shape)
        return {"matrix": np.eye(classes) / temperature + change[:-1] / scale, "bias": change[-1]}

    def apply(self, state: Mapping[str, Tensor], outputs: Outputs) -> Tensor:
        return (outputs.logits - outputs.logits.mean(1, keepdim=True)) @ state["matrix"] + state["bias"]
