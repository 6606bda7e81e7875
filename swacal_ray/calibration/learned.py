"""The confidence of a network that trained along with the classifier: `confidence.kind` is `joint` or `head`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from swacal_ray.calibration.base import Outputs, Scorer
from swacal_ray.config import Settings
from swacal_ray.data.dataset import Dataset
from swacal_ray.store import Json

if TYPE_CHECKING:
    from torch import Tensor


class Learned(Scorer):
    learns_from, suffix, column = "val", "confidence", "learned_confidence"

    def is_wanted(self, settings: Settings, dataset: Dataset) -> bool:
        return settings.confidence.in_network is not None

    def apply(self, state: Mapping[str, Tensor], outputs: Outputs) -> Tensor:
        assert outputs.log_odds is not None
        return outputs.log_odds

    def notes(self, report: Json) -> list[str]:
        last = report["stages"]["cycles"]["history"][-1]
        seen, real = 1 - last["train_accuracy"], 1 - last["val_accuracy"]
        note = (
            f"The {report['settings']['confidence.kind']} network had few errors to learn from: {seen:.1%} of the "
            f"training examples, against {real:.1%} of the validation split. confidence.kind=separate learns from "
            "held-out examples."
        )
        return [note] if seen < real / 2 else []
