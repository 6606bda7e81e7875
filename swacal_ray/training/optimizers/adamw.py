"""AdamW, for fine-tuning. `train.momentum` is its first beta."""

from typing import Any

import torch
from torch import Tensor

from swacal_ray.training.optimizers.base import Optimizer


class AdamW(Optimizer):
    name = "adamw"

    def groups(self, parameters: dict[str, Tensor]) -> list[dict[str, Any]]:
        """Biases and scales do not decay."""
        matrices, others = ([one for one in parameters.values() if (one.ndim > 1) == flag] for flag in (True, False))
        return [{"params": matrices}, {"params": others, "weight_decay": 0}]

    def build(self, groups: list[dict[str, Any]], momentum: float, weight_decay: float) -> torch.optim.Optimizer:
        return torch.optim.AdamW(groups, betas=(momentum, 0.999), weight_decay=weight_decay, fused=True)
