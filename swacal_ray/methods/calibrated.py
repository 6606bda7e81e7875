"""A method as one module, from pixels to calibrated probabilities. Prediction, export and teaching all run this."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from swacal_ray.methods.calibration import MOST_LOG_ODDS
from swacal_ray.methods.dropout import sample_dropout
from swacal_ray.training.classifier import Architecture, Classifier
from swacal_ray.training.models import build


class Calibrated(nn.Module):
    bias: Tensor

    def __init__(
        self, blueprint: Mapping[str, Any], architecture: Architecture, members: Iterable[Mapping[str, Tensor]]
    ) -> None:
        """`blueprint` is a method's, as in `report.json`, and `members` are the weights in its files."""
        super().__init__()
        self.blueprint = blueprint
        self._members: list[Classifier] = []
        for weights in members:
            with torch.random.fork_rng(devices=[]):  # building draws numbers, which are the caller's
                self._members.append(build(replace(architecture, confidence=blueprint["confidence"])))
            self._members[-1].load(weights)
        self.members = nn.ModuleList(self._members)
        self.register_buffer("bias", torch.tensor(blueprint["bias"] or [0.0]))
        self.eval()

    def forward(self, pixels: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        """(n, [frames,] size, size, 3) bytes to (n, classes) in float32; with a learned confidence also that, (n,)."""
        logits, log_odds = self.judged(pixels)
        probs = logits.float().softmax(-1)
        return (probs, log_odds.sigmoid()) if self.blueprint["learned"] and log_odds is not None else probs

    def judged(self, pixels: Tensor) -> tuple[Tensor, Tensor | None]:
        """The logits, and the log-odds that their answer is right if there is a network for that."""
        if not self.blueprint["platt"]:
            return self.logits(pixels), None
        (logits, log_odds), (slope, offset) = self._members[0].judged(pixels), self.blueprint["platt"]
        assert log_odds is not None
        return self._scaled(logits), slope * log_odds.clamp(-MOST_LOG_ODDS, MOST_LOG_ODDS) + offset

    def logits(self, pixels: Tensor) -> Tensor:
        if samples := self.blueprint["dropout_samples"]:
            return self._scaled(sample_dropout(self._members[0], pixels, samples)[1])
        each = torch.stack([member(pixels).float() for member in self._members])
        by_probs = self.blueprint["combine"] == "probs" and len(each) > 1
        return self._scaled(each.log_softmax(-1).logsumexp(0) if by_probs else each.mean(0))

    def _scaled(self, logits: Tensor) -> Tensor:
        return logits / (self.blueprint["temperature"] or 1) + self.bias
