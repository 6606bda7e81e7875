"""What a calibrator and a scorer have to say for themselves. Neither keeps anything: `fit` returns its whole state,
which is stored, and `apply` gets it back as tensors. `apply` is traced for export, so it uses only PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from swacal_ray.parts import Part

if TYPE_CHECKING:  # a run is planned without waiting for PyTorch
    from torch import Tensor

    from swacal_ray.config import Settings
    from swacal_ray.data.dataset import Dataset


class Outputs(NamedTuple):
    """What a method makes of n examples, before any calibration."""

    logits: Tensor
    """(n, classes), normalised: they are log-probabilities."""
    features: Tensor | None = None
    """(n, width): what goes into the last layer. Count on them only in a part that `needs_features`."""
    log_odds: Tensor | None = None
    """(n,): what a confidence network that is part of the classifier says."""

    def map(self, change: Callable[[Tensor], Tensor]) -> Outputs:
        return Outputs(change(self.logits), *(None if values is None else change(values) for values in self[1:]))

    def take(self, rows: Any) -> Outputs:
        return self.map(lambda values: values[rows])

    @classmethod
    def joined(cls, parts: Sequence[Outputs]) -> Outputs:
        import torch

        return cls(*(None if column[0] is None else torch.cat(column) for column in zip(*parts, strict=True)))  # type: ignore[arg-type]


class Labelled(NamedTuple):
    outputs: Outputs
    labels: Tensor


class Fittable(Part):
    needs_features: ClassVar[bool] = False
    """Only a method of one forward pass has features."""
    version: ClassVar[int] = 1
    """Of one of ours, as a stage has one."""

    def is_wanted(self, settings: Settings, dataset: Dataset) -> bool:
        """Whether one of ours is fitted without being named."""
        return False

    def apply(self, state: Mapping[str, Tensor], outputs: Outputs) -> Tensor:
        raise NotImplementedError


class Calibrator(Fittable):
    """`apply` gives new logits, (n, classes)."""

    keeps_answers: ClassVar[bool] = False
    """Whether the likeliest class always stays so. Only then can a scorer be shipped with it."""
    spares_rare_classes: ClassVar[bool] = False
    """Whether a class that validation data hardly has keeps its answers. If not, it is not shipped for such data."""

    def fit(self, outputs: Outputs, labels: Tensor) -> Mapping[str, Any]:
        """From validation examples. The values are numbers, arrays or tensors."""
        raise NotImplementedError


class Scorer(Fittable):
    """`apply` gives (n,) scores, on about the scale of log-odds, that are higher where the answer is more likely right.

    Platt scaling on the validation split makes a confidence of them, which competes with the softmax's own.
    """

    version = 2
    learns_from: ClassVar[str] = "train"
    """The split that `fit` gets."""
    suffix: ClassVar[str | None] = None
    column: ClassVar[str | None] = None
    """Of its rows in a report, and in `predict`'s table. Unless told, its name and NAME_confidence."""

    def fit(self, seen: Labelled, val: Labelled, settings: Settings) -> Mapping[str, Any]:
        return {}
