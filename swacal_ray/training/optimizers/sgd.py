"""Stochastic gradient descent with momentum, as in the paper."""

from typing import Any

import torch

from swacal_ray.training.optimizers.base import Optimizer


class Sgd(Optimizer):
    def build(self, groups: list[dict[str, Any]], momentum: float, weight_decay: float) -> torch.optim.Optimizer:
        optimizer = torch.optim.SGD(groups, momentum=momentum, weight_decay=weight_decay, fused=True)
        # The fused step fails on a parameter that gets its first gradient later than the others.
        for parameter in (parameter for group in groups for parameter in group["params"]):
            optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        return optimizer
