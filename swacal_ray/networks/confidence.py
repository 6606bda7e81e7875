"""Networks that predict whether a classifier is right. `swacal train` and `swacal study` both use these."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_WIDTH = 64


class ConfidenceNetwork(nn.Module):
    """One of three kinds, which differ in what they see and in where their loss flows.

    `head` is one more output on the classifier's last hidden layer. `separate` and `joint` are a second network on
    the classifier's features and output: `joint` sends its loss back through that output, and `separate` nothing.
    The second network corrects the softmax's own log-odds, so it starts from the confidence that it has to beat.
    """

    def __init__(self, kind: str, features: int, classes: int) -> None:
        super().__init__()
        self.kind = kind
        self.output = nn.Linear(features if kind == "head" else _WIDTH, 1)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)
        if kind != "head":
            self.slope = nn.Parameter(torch.ones(1))
            self.hidden = nn.Sequential(
                nn.Linear(features + classes, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU()
            )

    def forward(self, features: Tensor, logits: Tensor) -> Tensor:
        """(n, features) and (n, classes) to (n,): the log-odds that each answer is right."""
        if self.kind == "head":
            return self.output(features)[:, 0]
        return second_opinion(
            dict(self.named_parameters()), features, logits if self.kind == "joint" else logits.detach()
        )


def second_opinion(weights: Mapping[str, Tensor], features: Tensor, logits: Tensor) -> Tensor:
    """The second network, as a function of its weights."""
    ranked = logits.sort(dim=1, descending=True).values
    hidden = torch.cat([features.detach(), logits.softmax(1)], dim=1)
    for layer in ("hidden.0", "hidden.2"):
        hidden = F.linear(hidden, weights[f"{layer}.weight"], weights[f"{layer}.bias"]).relu()
    correction = F.linear(hidden, weights["output.weight"], weights["output.bias"])[:, 0]
    return weights["slope"] * (ranked[:, 0] - ranked[:, 1:].logsumexp(1)) + correction


def credit(logits: Tensor, targets: Tensor) -> Tensor:
    """(n,): 1 for a right answer and 0 for a wrong one. Against a teacher's logits, its chance of being right."""
    answers = logits.argmax(1)
    return (answers == targets).float() if targets.ndim == 1 else targets.softmax(1).gather(1, answers[:, None])[:, 0]


def confidence_loss(log_odds: Tensor, right: Tensor, loss: str) -> Tensor:
    """Summed `log` loss or `squared` error. Both are least at the true chance; absolute error would be at 0 or 1."""
    if loss == "squared":
        return F.mse_loss(log_odds.sigmoid(), right, reduction="sum")
    return F.binary_cross_entropy_with_logits(log_odds, right, reduction="sum")
