"""How strange an input is. Its features' distance from every class finds other kinds of picture (Müller and Hein
2025), and the softmax's doubt finds near classes. Each fails where the other serves, so the score has both."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from swacal_ray.calibration.base import Labelled, Outputs, Scorer
from swacal_ray.calibration.guarantees import most_missed
from swacal_ray.calibration.temperature import fit_temperature
from swacal_ray.metrics import Floats

if TYPE_CHECKING:
    from torch import Tensor

UNKNOWN_SHARE = 0.05
SIGNS = ("distance", "softmax", "logit")
"""Of strangeness: far from every class, a small lead over the other classes, and a low top logit."""
_WEIGHTS, _FAR = (0.25, 1, 0.25), 1.5


class Novelty(Scorer):
    """Unlike any other scorer's, its scores are higher for stranger inputs. They count standard deviations of `val`."""

    needs_features = True

    def fit(self, seen: Labelled, val: Labelled, settings: object = None) -> dict[str, Tensor]:
        from swacal_ray.calibration.gaussians import fit_gaussians

        assert seen.outputs.features is not None
        state = fit_gaussians(seen.outputs.features, seen.labels, val.outputs.logits.shape[1])
        state["temperature"] = state["rest"].new_tensor(fit_temperature(val.outputs.logits.numpy(), val.labels.numpy()))
        usual = signs(state, val.outputs)
        state |= {"usual": usual.mean(0), "spread": usual.std(0, correction=0).clamp(min=1e-3)}
        weights = usual.new_tensor(_WEIGHTS)
        together = (usual - state["usual"]) / state["spread"] @ weights
        return state | {"weights": weights / together.std(correction=0).clamp(min=1)}

    def apply(self, state: Mapping[str, Tensor], outputs: Outputs) -> Tensor:
        """A great distance counts by itself, as a network can be surer of a stranger than of its own data."""
        each = (signs(state, outputs) - state["usual"]) / state["spread"]
        return (each @ state["weights"]).maximum(each[:, 0] - _FAR)


def signs(state: Mapping[str, Tensor], outputs: Outputs) -> Tensor:
    """(n, 3), in the order of `SIGNS`."""
    import torch

    from swacal_ray.calibration.gaussians import distances

    assert outputs.features is not None
    ranked = (outputs.logits.clamp(min=-100) / state["temperature"]).sort(dim=1, descending=True).values
    distance = distances(state, outputs.features).amin(1).clamp(min=1e-3).log()
    return torch.stack([distance, ranked[:, 1:].logsumexp(1) - ranked[:, 0], ranked.mean(1) - ranked[:, 0]], 1)


def unknown_threshold(scores: Floats, share: float) -> dict[str, float]:
    """With 95% confidence at most that share of ordinary inputs lie above it. If the independent `scores` are too few
    to certify that, it is their highest, and `share` is what they do certify."""
    spared = most_missed(len(scores), share)
    certified = share if spared else 1 - 0.05 ** (1 / len(scores))
    threshold = float(np.sort(scores)[-max(spared, 1)]) + 1e-4  # so that rounding cannot flag that very example
    return {"threshold": threshold, "share": certified, "examples": len(scores)}
