"""A separate confidence network, fitted to a classifier that no longer changes, on examples that it never saw."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from swacal_ray.calibration.base import Labelled, Outputs, Scorer
from swacal_ray.config import Settings
from swacal_ray.data.dataset import Dataset

if TYPE_CHECKING:
    from torch import Tensor

_BATCH, _MOST_EPOCHS, _PATIENCE = 64, 200, 15


class Separate(Scorer):
    needs_features, learns_from, suffix, column = True, "holdout", "confidence", "learned_confidence"

    def is_wanted(self, settings: Settings, dataset: Dataset) -> bool:
        return settings.confidence.kind == self.name

    def fit(self, seen: Labelled, val: Labelled, settings: Settings) -> dict[str, Tensor]:
        """Train until `val` stops gaining."""
        import torch

        from swacal_ray.networks.confidence import ConfidenceNetwork, confidence_loss, credit

        holdout, judge = ((*_inputs(split.outputs), split.labels) for split in (seen, val))
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed)
            network = ConfidenceNetwork(self.name, holdout[0].shape[1], holdout[1].shape[1])

        def cost(features: Tensor, logits: Tensor, labels: Tensor) -> Tensor:
            right = credit(logits, labels)
            return confidence_loss(network(features, logits), right, settings.confidence.loss) / len(labels)

        # The two numbers that merely rescale the softmax settle first, before the rest can learn the holdout by heart.
        rescaling = {"params": [network.slope, network.output.bias], "lr": 0.02, "weight_decay": 0}
        rest = {"params": [*network.hidden.parameters(), network.output.weight], "lr": 3e-4}
        optimizer = torch.optim.AdamW([rescaling, rest], fused=True)
        least, best, best_epoch, order = math.inf, network.state_dict(), 0, torch.Generator().manual_seed(settings.seed)
        for epoch in range(_MOST_EPOCHS):
            with torch.no_grad():
                if (val_cost := cost(*judge).item()) < least:
                    least, best, best_epoch = val_cost, copy.deepcopy(network.state_dict()), epoch
            if epoch - best_epoch >= _PATIENCE:
                break
            for rows in torch.randperm(len(seen.labels), generator=order).split(_BATCH):
                optimizer.zero_grad()
                cost(*(values[rows] for values in holdout)).backward()
                optimizer.step()
        return best

    def apply(self, state: Mapping[str, Tensor], outputs: Outputs) -> Tensor:
        from swacal_ray.networks.confidence import second_opinion

        assert outputs.features is not None
        return second_opinion(state, outputs.features, outputs.logits)


def _inputs(outputs: Outputs) -> tuple[Tensor, Tensor]:
    assert outputs.features is not None
    return outputs.features.float(), outputs.logits.float()
