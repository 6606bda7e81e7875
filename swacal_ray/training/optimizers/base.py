"""What an optimizer has to say for itself. Its whole state is stored and restored, whatever that holds."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from swacal_ray.parts import Part


class Optimizer(Part):
    autocasts: ClassVar[bool] = False
    """Whether its own products of matrices may be in bfloat16, where the network's are."""

    def groups(self, parameters: dict[str, Tensor]) -> list[dict[str, Any]]:
        """PyTorch's parameter groups, from the parameters by name. A group's `lr` multiplies the scheduled rate."""
        return [{"params": list(parameters.values())}]

    def build(self, groups: list[dict[str, Any]], momentum: float, weight_decay: float) -> torch.optim.Optimizer:
        raise NotImplementedError
