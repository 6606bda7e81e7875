"""Temperature scaling (Guo et al. 2017): one number that softens or sharpens every prediction and changes none."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from scipy.optimize import minimize_scalar

from swacal_ray.calibration.base import Calibrator, Outputs
from swacal_ray.metrics import Floats, Ints

if TYPE_CHECKING:
    from torch import Tensor

_WIDEST = math.log(1000)


class Temperature(Calibrator):
    keeps_answers = True

    def is_wanted(self, settings: object, dataset: object) -> bool:
        return True

    def fit(self, outputs: Outputs, labels: Tensor) -> dict[str, float]:
        return {"temperature": fit_temperature(outputs.logits.numpy(), labels.numpy())}

    def apply(self, state: Mapping[str, Tensor], outputs: Outputs) -> Tensor:
        return outputs.logits / state["temperature"]


def fit_temperature(log_probs: Floats, labels: Ints) -> float:
    """The temperature of least NLL, under a standard normal prior on its logarithm.

    The prior weighs as little as a few examples, but it keeps a small split without errors from driving the
    temperature to zero. It is least at 1, so the result never raises the NLL of the split that it was fitted on.
    """
    gaps = log_probs - log_probs.max(axis=1, keepdims=True)
    true_gaps = gaps[np.arange(len(labels)), labels].sum()

    def cost(log_temperature: float) -> float:
        scale = math.exp(-log_temperature)
        return np.log(np.exp(gaps * scale).sum(axis=1)).sum() - true_gaps * scale + log_temperature**2 / 2

    best = minimize_scalar(cost, bounds=(-_WIDEST, _WIDEST), method="bounded")
    return math.exp(best.x) if best.fun < cost(0) else 1.0
