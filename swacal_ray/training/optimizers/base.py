"""What an optimizer has to say for itself. Its whole state is stored and restored, whatever that holds."""

from typing import Any

import torch
from torch import Tensor

from swacal_ray.parts import Part


class Optimizer(Part):
    def groups(self, parameters: dict[str, Tensor]) -> list[dict[str, Any]]:
        """PyTorch's parameter groups, from the parameters by name. A group's `lr` multiplies the scheduled rate."""
        return [{"params": list(parameters.values())}]

    def build(self, groups: list[dict[str, Any]], momentum: float, weight_decay: float) -> torch.optim.Optimizer:
        raise NotImplementedError
