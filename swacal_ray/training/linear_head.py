"""Logistic regression on fixed features, with the strength of its penalty chosen by cross-validation."""

import math
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from swacal_ray.metrics import Ints
from swacal_ray.metrics.folds import folds_of

_PENALTIES = (1000, 300, 100, 30, 10, 3, 1, 0.3)  # precisions of a normal prior, for features of unit variance
_FOLDS = 4
_STEPS, _ROUGHLY = 100, 8  # of L-BFGS: for a head that ships, and for one that only ranks labels
_ENOUGH = 2000  # examples to judge by, after which no further fold is fitted


def fit_head(features: Tensor, labels: Tensor, units: Ints, classes: int) -> tuple[Tensor, Tensor, float]:
    """The weight and the bias of a last layer, and the penalty. Examples of one unit share a fold."""
    inputs, mean, scale = _standardised(features)
    penalty = _best_penalty(inputs, labels, units, classes)
    head = _fitted(inputs.new_zeros(classes, inputs.shape[1] + 1), inputs, labels, penalty)
    weight = head[:, :-1] / scale
    return weight, head[:, -1] - weight @ mean, penalty


def cross_fitted(features: Tensor, labels: Tensor, units: Ints, classes: int) -> Tensor:
    """(n, classes): each example's logits from a head that saw neither it nor its unit."""
    inputs, sample = _standardised(features)[0], np.random.default_rng(0).permutation(len(labels))[: 2 * _ENOUGH]
    penalty = _best_penalty(inputs[sample], labels[sample], units[sample], classes, _ROUGHLY)
    logits, start = inputs.new_zeros(len(labels), classes), inputs.new_zeros(classes, inputs.shape[1] + 1)
    for held_out in _folds(units, labels.device):
        logits[held_out] = _logits(
            _fitted(start, inputs[~held_out], labels[~held_out], penalty, 2 * _ROUGHLY), inputs[held_out]
        )
    return logits


def _standardised(features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    mean, scale = features.mean(0), features.std(0, correction=0).square().mean().sqrt().clamp(min=1e-12)
    return (features - mean) / scale, mean, scale


def _folds(units: Ints, device: torch.device) -> list[Tensor]:
    folds = torch.from_numpy(folds_of(units, _FOLDS)).to(device)
    return [folds == fold for fold in folds.unique()]


def _best_penalty(inputs: Tensor, labels: Tensor, units: Ints, classes: int, steps: int = _STEPS) -> float:
    """From the strongest on, each starting from the last, until two in a row have been worse."""
    folds = _folds(units, labels.device)[: math.ceil(_FOLDS * _ENOUGH / len(labels))]
    heads, losses = [inputs.new_zeros(classes, inputs.shape[1] + 1)] * len(folds), list[float]()
    for penalty in _PENALTIES:
        heads = [
            _fitted(head, inputs[~rows], labels[~rows], penalty, steps) for head, rows in zip(heads, folds, strict=True)
        ]
        losses.append(
            sum(_summed_nll(h, inputs[rows], labels[rows]).item() for h, rows in zip(heads, folds, strict=True))
        )
        if np.argmin(losses) < len(losses) - 2:
            break
    return _PENALTIES[np.argmin(losses)]


def _fitted(start: Tensor, inputs: Tensor, labels: Tensor, penalty: float, steps: int = _STEPS) -> Tensor:
    """The last column is the bias. Its weak prior keeps a class finite that a fold lacks."""

    def cost(head: Tensor) -> Tensor:
        prior = (penalty * head[:, :-1].square().sum() + 0.1 * head[:, -1].square().sum()) / 2
        return (_summed_nll(head, inputs, labels) + prior) / max(len(labels), 1)

    return minimise(cost, start, steps)


def minimise(cost: Callable[[Tensor], Tensor], start: Tensor, steps: int = _STEPS) -> Tensor:
    values = start.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([values], max_iter=steps, history_size=10, line_search_fn="strong_wolfe")

    def with_gradient() -> Tensor:
        optimizer.zero_grad()
        (value := cost(values)).backward()
        return value.detach()

    optimizer.step(with_gradient)
    return values.detach()


def _logits(head: Tensor, inputs: Tensor) -> Tensor:
    return F.linear(inputs, head[:, :-1], head[:, -1])


def _summed_nll(head: Tensor, inputs: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(_logits(head, inputs), labels, reduction="sum")
