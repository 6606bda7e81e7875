"""Dropout before a last layer."""

import torch.nn.functional as F
from torch import Tensor, nn


class DropoutLinear(nn.Linear):
    """A last layer with dropout before it, and the same keys as one without."""

    def __init__(self, in_features: int, out_features: int, dropout: float, bias: bool = True) -> None:
        super().__init__(in_features, out_features, bias)
        self.dropout = nn.Dropout(dropout)
        self.others = 0, 0
        """The rows of a training batch before and after this worker's, if masks are drawn for the whole batch."""

    def forward(self, input: Tensor) -> Tensor:
        if self.training and any(self.others):
            return super().forward(self.dropout(F.pad(input, (0, 0, *self.others)))[self.others[0] :][: len(input)])
        return super().forward(self.dropout(input))
