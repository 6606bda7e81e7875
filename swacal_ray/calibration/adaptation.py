"""Small corrections of a calibrated model for a new place, from few labels. Each is pulled towards no change."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from swacal_ray.calibration.base import Calibrator, Labelled, Outputs

if TYPE_CHECKING:
    from torch import Tensor

# Of the priors on the temperature's logarithm. A few answers that all happen to be right must not make it bold.
_SOFTER, _SHARPER = 0.6, 0.1
_FOLDS = 3
_OLD_WEIGHT = 0.5  # of all old examples together, as a share of the new ones


class NewTemperature(Calibrator):
    """The others add to it. `outputs` are those of the model with its own calibration."""

    keeps_answers = True
    bias_spread: ClassVar[float] = 0
    feature_spread: ClassVar[float] = 0
    """Of the change in a logit that the features make."""

    def fit(self, outputs: Outputs, labels: Tensor, old: Labelled | None = None) -> dict[str, Tensor]:
        """The temperature is set last, so that on examples left out of the rest the confidence is what it says."""
        import torch

        state, rows = self._fit(outputs, labels, old), torch.arange(len(labels))
        logits = outputs.logits.clone()
        for left_out in (rows % _FOLDS == fold for fold in range(_FOLDS if self.bias_spread else 0)):
            rest = self._fit(outputs.take(~left_out), labels[~left_out], old)
            logits[left_out] = self.apply(rest, outputs.take(left_out)) * rest["temperature"]
        temperature = _temperature(logits, labels)
        rescaled = {key: value * state["temperature"] / temperature for key, value in state.items()}
        return rescaled | {"temperature": temperature}

    def _fit(self, outputs: Outputs, labels: Tensor, old: Labelled | None) -> dict[str, Tensor]:
        """A head is held back by the `old` examples too."""
        import torch.nn.functional as F

        from swacal_ray.training.linear_head import minimise

        logits, classes = outputs.logits, outputs.logits.shape[1]
        features = outputs.features if self.feature_spread and outputs.features is not None else logits[:, :0]
        centre = features.mean(0)
        reach = self.feature_spread / (features - centre).square().sum(1).mean().sqrt().clamp(min=1e-9)
        values = logits.new_zeros(1 + classes + features.shape[1] * classes)

        def state_at(values: Tensor) -> dict[str, Tensor]:
            weight = values[1 + classes :].reshape(-1, classes) * reach
            state = {
                "temperature": values[0].exp(),
                "bias": values[1 : 1 + classes] * self.bias_spread - centre @ weight,
            }
            return state | ({"weight": weight} if self.feature_spread else {})

        def cost(values: Tensor) -> Tensor:
            state = state_at(values)
            total = F.cross_entropy(self.apply(state, outputs), labels, reduction="sum")
            if old and old.outputs.features is not None and self.feature_spread:
                moved = old.outputs.logits + (old.outputs.features - old.outputs.features.mean(0)) @ state["weight"]
                total = total + _OLD_WEIGHT * len(labels) * F.cross_entropy(moved, old.labels)
            return (total + _prior(values[0]) + values[1:].square().sum() / 2) / max(len(labels), 1)

        return state_at(minimise(cost, values))

    def apply(self, state: Mapping[str, Tensor], outputs: Outputs) -> Tensor:
        logits = outputs.logits / state["temperature"] + state["bias"]
        return (
            logits + outputs.features @ state["weight"]
            if "weight" in state and outputs.features is not None
            else logits
        )


def _temperature(logits: Tensor, labels: Tensor) -> Tensor:
    """By the loss of the confidence besides that of the labels, which alone leaves a shifted model too sure."""
    import torch
    import torch.nn.functional as F

    from swacal_ray.training.linear_head import minimise

    right = (logits.argmax(1) == labels).to(logits.dtype)

    def cost(logarithm: Tensor) -> Tensor:
        ranked = (scaled := logits / logarithm.exp()).sort(1, descending=True).values
        of_confidence = F.binary_cross_entropy_with_logits(ranked[:, 0] - ranked[:, 1:].logsumexp(1), right)
        return 0.25 * F.cross_entropy(scaled, labels) + 0.75 * of_confidence + _prior(logarithm) / len(labels)

    return minimise(cost, torch.zeros((), dtype=logits.dtype)).exp()


def _prior(logarithm: Tensor) -> Tensor:
    return (logarithm / (_SOFTER if logarithm > 0 else _SHARPER)) ** 2 / 2


class NewPriors(NewTemperature):
    keeps_answers, bias_spread = False, 0.4


class NewHead(NewPriors):
    needs_features, feature_spread = True, 1.0


ADAPTATIONS: dict[str, type[NewTemperature]] = {part.name: part for part in (NewTemperature, NewPriors, NewHead)}
