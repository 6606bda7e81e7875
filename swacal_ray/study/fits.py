"""Fits the study's four models to one data set, and judges them by its nine criteria."""

import copy
import math
import time

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from swacal_ray.metrics.selective import selective_scores
from swacal_ray.networks.confidence import ConfidenceNetwork, confidence_loss, credit
from swacal_ray.store import Json
from swacal_ray.study.criteria import MODELS
from swacal_ray.study.problems import CLASSES, Problem, Sample

_WIDTH, _HEAD_WIDTH = 64, 90  # `head` gets about as many weights as the others' two networks
_BATCH, _LEAST_STEPS = 250, 8  # for each epoch
_RATE = 0.01
_PATIENCE, _DROPS = 6, 3  # epochs without progress before the rate drops, and drops before the fit has converged
_MOST_EPOCHS, _CAP = 200, 4


class Model(nn.Module):
    def __init__(self, kind: str, degree: int) -> None:
        super().__init__()
        self.kind, width = kind, _HEAD_WIDTH if kind == "head" else _WIDTH
        self.body = nn.Sequential(nn.Linear(degree, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU())
        self.classes = nn.Linear(width, CLASSES)
        seen = width if kind == "head" else degree
        self.confidence = None if kind == "none" else ConfidenceNetwork(kind, seen, CLASSES)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor | None]:
        """The logits, and the log-odds that their answer is right."""
        hidden = self.body(inputs)
        logits = self.classes(hidden)
        seen = hidden if self.kind == "head" else inputs
        return logits, self.confidence(seen, logits) if self.confidence else None

    def loss(self, inputs: Tensor, labels: Tensor, loss: str) -> Tensor:
        logits, log_odds = self(inputs)
        total = F.cross_entropy(logits, labels, reduction="sum")
        if log_odds is not None:
            total = total + confidence_loss(log_odds, credit(logits, labels), loss)
        return total / len(labels)


def fit_all(problem: Problem, loss: str) -> list[Json]:
    """A row for each model. The plain one goes first, since its epochs set the cap for the others."""
    train, val, test = problem.splits()
    rows: list[Json] = []
    torch.set_flush_denormal(True)  # a sure model's gradients are full of such numbers, and they are slow
    try:
        for kind in MODELS:
            torch.manual_seed(problem.seed)
            model = Model(kind, problem.degree)
            effort = fit(model, train, val, loss, problem.seed, _CAP * rows[0]["epochs"] if rows else _MOST_EPOCHS)
            rows.append(vars(problem) | {"model": kind} | judge(model, test, problem.kind == "c") | effort)
    finally:
        torch.set_flush_denormal(False)
    return rows


def fit(model: Model, train: Sample, val: Sample, loss: str, seed: int, most_epochs: int) -> Json:
    """Train until the classifier's validation loss stops falling, and keep the weights of its least."""
    (inputs, labels), (val_inputs, val_labels) = _tensors(train), _tensors(val)
    optimizer = torch.optim.AdamW(model.parameters(), _RATE, fused=True)
    order, size = torch.Generator().manual_seed(seed), min(_BATCH, len(labels) // _LEAST_STEPS)
    least, best = math.inf, copy.deepcopy(model.state_dict())
    epochs = stalled = drops = 0
    start = time.thread_time()  # a fit has one thread, whose own time does not depend on what else runs
    while epochs < most_epochs and drops < _DROPS:
        for rows in torch.randperm(len(labels), generator=order).split(size):
            optimizer.zero_grad()
            model.loss(inputs[rows], labels[rows], loss).backward()
            optimizer.step()
        with torch.no_grad():
            val_loss = F.cross_entropy(model(val_inputs)[0], val_labels).item()
        epochs, stalled = epochs + 1, 0 if val_loss < least - 1e-4 else stalled + 1
        if val_loss < least:
            least, best = val_loss, copy.deepcopy(model.state_dict())
        if stalled == _PATIENCE:
            optimizer.param_groups[0]["lr"] /= 4
            stalled, drops = 0, drops + 1
    model.load_state_dict(best)
    return {"seconds": time.thread_time() - start, "epochs": epochs, "converged": drops == _DROPS}


def judge(model: Model, test: Sample, is_noisy: bool) -> Json:
    with torch.no_grad():
        logits, log_odds = model(_tensors(test)[0])
    softmax = logits.double().softmax(1).amax(1).numpy()
    confidence = softmax if log_odds is None else log_odds.double().sigmoid().numpy()
    correct = logits.argmax(1).numpy() == test.labels
    scores = selective_scores(confidence, correct)
    del scores["risk_coverage"]
    return {
        "accuracy": float(correct.mean()),
        "confidence": float(confidence.mean()),
        **scores,
        "noisy_confidence": float(np.mean(confidence[test.clean == 2])) if is_noisy else None,
    }


def _tensors(sample: Sample) -> tuple[Tensor, Tensor]:
    return (torch.from_numpy(sample.inputs).float() - 5) / 2, torch.from_numpy(sample.labels)
