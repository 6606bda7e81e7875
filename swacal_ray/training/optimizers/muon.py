"""Muon (Jordan et al. 2024) for the hidden weights, and Adam for the rest. PyTorch's own refuses convolutions."""

from typing import Any

import torch
from torch import Tensor

from swacal_ray.networks.classifier import CONFIDENCE
from swacal_ray.training.optimizers.base import Optimizer

_ADAM_SHARE = 0.3  # of the rate
_POLYNOMIAL, _ITERATIONS = (3.4445, -4.7750, 2.0315), 3


class Muon(Optimizer):
    autocasts = True

    def groups(self, parameters: dict[str, Tensor]) -> list[dict[str, Any]]:
        weights = {name: one for name, one in parameters.items() if one.ndim > 1 and name.endswith("weight")}
        hidden = [one for name, one in weights.items() if not name.startswith(CONFIDENCE)][:-1]
        others = [one for one in parameters.values() if not any(one is weight for weight in hidden)]
        return [{"params": hidden, "hidden": True}, {"params": others, "lr": _ADAM_SHARE, "weight_decay": 0}]

    def build(self, groups: list[dict[str, Any]], momentum: float, weight_decay: float) -> torch.optim.Optimizer:
        return _Muon(groups, {"lr": 1.0, "momentum": momentum, "weight_decay": weight_decay, "hidden": False})


class _Muon(torch.optim.Optimizer):
    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in (one for one in group["params"] if one.grad is not None):
                state, gradient = self.state[parameter], parameter.grad
                update = _muon(state, gradient, group["momentum"]) if group["hidden"] else _adam(state, gradient)
                parameter.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=group["lr"])


def _muon(state: dict[str, Any], gradient: Tensor, momentum: float) -> Tensor:
    state["velocity"] = gradient.add(state.get("velocity", 0), alpha=momentum)
    ahead = gradient.add(state["velocity"], alpha=momentum).movedim(1, -1)  # as it lies in memory
    return orthogonalised(ahead.flatten(1)).reshape(ahead.shape).movedim(-1, 1)


def _adam(state: dict[str, Any], gradient: Tensor) -> Tensor:
    state["count"] = count = state.get("count", 0) + 1
    state["mean"] = mean = 0.9 * state.get("mean", 0) + 0.1 * gradient
    state["square"] = square = 0.99 * state.get("square", 0) + 0.01 * gradient**2
    return mean / (1 - 0.9**count) / ((square / (1 - 0.99**count)).sqrt() + 1e-8)


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with the larger singular values all near 1. This is the Newton–Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    (a, b, c), matrix = _POLYNOMIAL, matrix / (matrix.norm() + 1e-7)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
