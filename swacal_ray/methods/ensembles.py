"""Combines the outputs of several networks, visiting one at a time."""

import math
from typing import Literal

import torch
from torch import Tensor

Combine = Literal["probs", "logits"]


class Ensemble:
    """Running means of the members' probabilities and of their logits, in float64."""

    def __init__(self) -> None:
        self.members = 0
        self._log_sum = torch.tensor(-math.inf, dtype=torch.float64)
        self._logit_sum = torch.tensor(0, dtype=torch.float64)

    def add(self, logits: Tensor) -> None:
        """One member's (n, classes) logits."""
        logits = logits.double()
        self._log_sum = torch.logaddexp(self._log_sum.to(logits.device), logits.log_softmax(-1))
        self._logit_sum = self._logit_sum + logits
        self.members += 1

    def log_probs(self, combine: Combine) -> Tensor:
        return (self._log_sum if combine == "probs" else self._logit_sum / self.members).log_softmax(-1)
