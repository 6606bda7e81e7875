"""Learned confidence after training: a separate network, fitted to a classifier that no longer changes."""

import copy
import math
from typing import NamedTuple

import torch
from torch import Tensor

from swacal_ray.training.confidence import ConfidenceNetwork, confidence_loss, credit

_BATCH, _MOST_EPOCHS, _PATIENCE = 64, 200, 15


class Answers(NamedTuple):
    """What a finished classifier makes of some examples."""

    features: Tensor
    logits: Tensor
    labels: Tensor


def fit_separate(holdout: Answers, val: Answers, loss: str, seed: int) -> dict[str, Tensor]:
    """The weights of a network that learns from examples that the classifier never saw, until `val` stops gaining."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = ConfidenceNetwork("separate", holdout.features.shape[1], holdout.logits.shape[1])

    def cost(features: Tensor, logits: Tensor, labels: Tensor) -> Tensor:
        return confidence_loss(network(features, logits), credit(logits, labels), loss) / len(labels)

    # The two numbers that merely rescale the softmax settle first, before the rest can learn the holdout by heart.
    rescaling = {"params": [network.slope, network.output.bias], "lr": 0.02, "weight_decay": 0}
    rest = {"params": [*network.hidden.parameters(), network.output.weight], "lr": 3e-4}
    optimizer, order = torch.optim.AdamW([rescaling, rest], fused=True), torch.Generator().manual_seed(seed)
    least, best, best_epoch = math.inf, network.state_dict(), 0
    for epoch in range(_MOST_EPOCHS):
        with torch.no_grad():
            if (val_cost := cost(*val).item()) < least:
                least, best, best_epoch = val_cost, copy.deepcopy(network.state_dict()), epoch
        if epoch - best_epoch >= _PATIENCE:
            break
        for rows in torch.randperm(len(holdout.labels), generator=order).split(_BATCH):
            optimizer.zero_grad()
            cost(*(values[rows] for values in holdout)).backward()
            optimizer.step()
    return best
