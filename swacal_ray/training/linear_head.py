"""Logistic regression on fixed features, with the strength of its penalty chosen by cross-validation."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from swacal_ray.metrics.folds import folds_of

_PENALTIES = (1000, 300, 100, 30, 10, 3, 1, 0.3)  # precisions of a normal prior, for features of unit variance
_FOLDS = 4
_ENOUGH = 2000  # examples to judge by, after which no further fold is fitted


def fit_head(features: Tensor, labels: Tensor, units: NDArray[np.int64], classes: int) -> tuple[Tensor, Tensor, float]:
    """The weight and the bias of a last layer, and the penalty. Examples of one unit share a fold."""
    mean, scale = features.mean(0), features.std(0, correction=0).square().mean().sqrt().clamp(min=1e-12)
    inputs, folds = (features - mean) / scale, torch.from_numpy(folds_of(units, _FOLDS))

    losses, judged = torch.zeros(len(_PENALTIES)), 0
    for held_out in (folds.to(labels.device) == fold for fold in folds.unique()):
        head = inputs.new_zeros(classes, inputs.shape[1] + 1)
        for number, penalty in enumerate(_PENALTIES):  # each starts from the last, which is near
            head = _fitted(head, inputs[~held_out], labels[~held_out], penalty)
            losses[number] += _summed_nll(head, inputs[held_out], labels[held_out]).item()
        if (judged := judged + int(held_out.sum())) >= _ENOUGH:
            break

    penalty = _PENALTIES[int(losses.argmin())]
    head = _fitted(torch.zeros_like(head), inputs, labels, penalty)
    weight = head[:, :-1] / scale
    return weight, head[:, -1] - weight @ mean, penalty


def _fitted(start: Tensor, inputs: Tensor, labels: Tensor, penalty: float) -> Tensor:
    """The last column is the bias. Its weak prior keeps a class finite that a fold lacks."""
    head = start.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([head], max_iter=100, history_size=10, line_search_fn="strong_wolfe")

    def cost() -> Tensor:
        optimizer.zero_grad()
        prior = (penalty * head[:, :-1].square().sum() + 0.1 * head[:, -1].square().sum()) / 2
        (value := (_summed_nll(head, inputs, labels) + prior) / max(len(labels), 1)).backward()
        return value.detach()

    optimizer.step(cost)
    return head.detach()


def _summed_nll(head: Tensor, inputs: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(F.linear(inputs, head[:, :-1], head[:, -1]), labels, reduction="sum")
