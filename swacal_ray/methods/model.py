"""A model as one module, from pixels to calibrated probabilities."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from swacal_ray.calibration import CALIBRATORS, SCORERS, Calibrator, Scorer
from swacal_ray.calibration.base import Outputs
from swacal_ray.calibration.fitted import Fitted
from swacal_ray.methods.code_check import changed_code, check_witness, part_witness
from swacal_ray.methods.spec import ModelSpec, Stored
from swacal_ray.networks.building import build
from swacal_ray.networks.classifier import Classifier
from swacal_ray.networks.passes import Ensemble, Pass, forward_pass
from swacal_ray.parts import find
from swacal_ray.store import Json
from swacal_ray.swa.weights import Weights

Read = Callable[[str], tuple[Weights, Json]]
"""Gives the tensors and the notes of a file that a spec names."""
Parts = tuple[Fitted | None, dict[str, Fitted]]
"""A calibrator, and scorers by their columns."""


class Model(nn.Module):
    """Its networks run in float32, and all that follows them in `dtype`."""

    def __init__(self, spec: ModelSpec, members: list[Classifier], fitted: Parts, dtype: torch.dtype) -> None:
        super().__init__()
        self.spec, self.dtype, self.classifiers, self.members = spec, dtype, members, nn.ModuleList(members)
        self.calibrator = fitted[0] and Fitted.of(fitted[0].part, fitted[0].state, dtype)
        self.scorers = {column: Fitted.of(one.part, one.state, dtype) for column, one in fitted[1].items()}
        parts = (fitted.part for fitted in (self.calibrator, *self.scorers.values()) if fitted)
        self.needs_features = any(part.needs_features for part in parts)

    def forward(self, pixels: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        """(n, [frames,] size, size, 3) bytes to (n, classes); where a scorer gives the confidence also that, (n,)."""
        probs, confidences = self.judge(pixels)
        return (probs.float(), confidences[self.spec.confidence].float()) if self.spec.confidence else probs.float()

    def judge(self, pixels: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The probabilities, and each scorer's confidence."""
        outputs = combined(self.spec, self.ensemble(pixels))
        confidences = {column: scorer(outputs).sigmoid() for column, scorer in self.scorers.items()}
        return self.calibrated(outputs).softmax(-1), confidences

    def passes(self, pixels: Tensor) -> list[Pass]:
        return [
            forward_pass(member, pixels, self.spec.dropout_samples, self.needs_features) for member in self.classifiers
        ]

    def ensemble(self, pixels: Tensor) -> Ensemble:
        return Ensemble(self.dtype).add(*self.passes(pixels))

    def calibrated(self, outputs: Outputs) -> Tensor:
        return self.calibrator(outputs) if self.calibrator else outputs.logits

    def in_float32(self) -> "Model":
        """For runtimes that have no float64, and where speed counts for more than the last digits."""
        return Model(self.spec, self.classifiers, (self.calibrator, self.scorers), torch.float32).eval()


def build_model(spec: ModelSpec, read: Read) -> Model:
    return Model(spec, build_members(spec, read), load_fitted(spec, read), torch.float64).eval()


def build_members(spec: ModelSpec, read: Read) -> list[Classifier]:
    with torch.random.fork_rng(devices=[]):  # building draws numbers, which are the caller's
        members = [build(spec.architecture) for _ in spec.members]
    frozen = read(spec.frozen)[0] if spec.frozen else {}
    for member, file in zip(members, spec.members, strict=True):
        weights = frozen | read(file)[0]
        try:
            member.load(weights)
        except RuntimeError as error:
            raise changed_code(spec.architecture.name) from error
    return members


def combined(spec: ModelSpec, ensemble: Ensemble) -> Outputs:
    """From the passes of all its members. Only a model of one pass has more than logits."""
    logits = ensemble.logits(spec.combine, sampled=bool(spec.dropout_samples)).log_softmax(-1)
    further = (ensemble.last.get(name) if spec.forward_passes == 1 else None for name in ("features", "log_odds"))
    return Outputs(logits, *(None if values is None else values.to(logits.dtype) for values in further))


def load_fitted(spec: ModelSpec, read: Read) -> Parts:
    def load(part: type[Calibrator | Scorer], stored: Stored) -> Fitted:
        fitted = Fitted.of(part(), stored.numbers | (read(stored.file)[0] if stored.file else {}))
        if stored.witness:
            check_witness(part_witness(fitted, len(spec.classes), stored.witness[0]), stored.witness[1], stored.part)
        return fitted

    calibrator = load(find(spec.calibrator.part, CALIBRATORS, Calibrator), spec.calibrator) if spec.calibrator else None
    return calibrator, {column: load(find(one.part, SCORERS, Scorer), one) for column, one in spec.scorers.items()}
