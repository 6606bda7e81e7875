"""A model as one module, from pixels to calibrated probabilities."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from swacal_ray.calibration import CALIBRATORS, SCORERS, Calibrator, Scorer
from swacal_ray.calibration.adaptation import ADAPTATIONS
from swacal_ray.calibration.base import Fittable, Outputs
from swacal_ray.calibration.fitted import Fitted
from swacal_ray.calibration.novelty import Novelty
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


class Judged(NamedTuple):
    """What a model makes of n examples."""

    logits: Tensor
    """(n, classes), calibrated."""
    confidences: dict[str, Tensor]
    """Each scorer's."""
    novelty: Tensor | None
    unknown: Tensor | None


class Model(nn.Module):
    """Its networks run in float32, and all that follows them in `dtype`."""

    def __init__(self, spec: ModelSpec, members: list[Classifier], read: Read, dtype: torch.dtype) -> None:
        super().__init__()
        self.spec, self.dtype, self.classifiers, self.members = spec, dtype, members, nn.ModuleList(members)
        self._stored = {stored.file: read(stored.file) for stored in spec.fitted if stored.file}
        load = partial(load_part, spec, self._stored.__getitem__, dtype)
        self.calibrator, self.scorers = load_fitted(spec, self._stored.__getitem__, dtype)
        self.adaptations = [load(ADAPTATIONS[stored.part], stored) for stored in spec.adaptations]
        self.novelty = spec.novelty and load(Novelty, spec.novelty)
        parts = (self.calibrator, *self.scorers.values(), *self.adaptations, self.novelty)
        self.needs_features = any(fitted.part.needs_features for fitted in parts if fitted)

    def forward(self, pixels: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        """(n, [frames,] size, size, 3) bytes to (n, classes); where a scorer gives the confidence also that, (n,)."""
        answers = self.answers(pixels)
        return (answers["probabilities"], answers["confidence"]) if self.spec.confidence else answers["probabilities"]

    def answers(self, pixels: Tensor) -> dict[str, Tensor]:
        """The same by name, with `novelty` and `unknown` if it has those."""
        logits, confidences, novelty, unknown = self.judge(self.outputs(pixels))
        answers = {"probabilities": logits.softmax(-1).float()}
        if self.spec.confidence:
            answers["confidence"] = confidences[self.spec.confidence].float()
        if novelty is not None and unknown is not None:
            answers |= {"novelty": novelty.float(), "unknown": unknown}
        return answers

    def outputs(self, pixels: Tensor) -> Outputs:
        return combined(self.spec, self.ensemble(pixels))

    def judge(self, outputs: Outputs) -> Judged:
        confidences = {column: scorer(outputs).sigmoid() for column, scorer in self.scorers.items()}
        novelty = self.novelty(outputs) if self.novelty else None
        unknown = None if novelty is None else novelty > self.spec.unknown["threshold"]
        return Judged(self.calibrated(outputs), confidences, novelty, unknown)

    def passes(self, pixels: Tensor) -> list[Pass]:
        return [
            forward_pass(member, pixels, self.spec.dropout_samples, self.needs_features) for member in self.classifiers
        ]

    def ensemble(self, pixels: Tensor) -> Ensemble:
        return Ensemble(self.dtype).add(*self.passes(pixels))

    def calibrated(self, outputs: Outputs) -> Tensor:
        logits = self.calibrator(outputs) if self.calibrator else outputs.logits
        for adaptation in self.adaptations:
            logits = adaptation(outputs._replace(logits=logits.log_softmax(-1)))
        return logits

    def in_float32(self) -> "Model":
        """For runtimes that have no float64, and where speed counts for more than the last digits."""
        return Model(self.spec, self.classifiers, self._stored.__getitem__, torch.float32).eval()


def build_model(spec: ModelSpec, read: Read, with_frozen: Callable[[], Classifier] | None = None) -> Model:
    """`with_frozen` gives a network that has its frozen weights already, and so saves building and reading it."""
    return Model(spec, build_members(spec, read, with_frozen), read, torch.float64).eval()


def build_members(spec: ModelSpec, read: Read, with_frozen: Callable[[], Classifier] | None = None) -> list[Classifier]:
    with torch.random.fork_rng(devices=[]):  # building draws numbers, which are the caller's
        members = [with_frozen() if with_frozen else build(spec.architecture) for _ in spec.members]
    frozen = read(spec.frozen)[0] if spec.frozen and not with_frozen else {}
    for member, file in zip(members, spec.members, strict=True):
        weights = frozen | read(file)[0]
        try:
            member.load(weights)
        except RuntimeError as error:
            raise changed_code(spec.architecture.name) from error
    return members


def combined(spec: ModelSpec, ensemble: Ensemble) -> Outputs:
    """From the passes of all its members. The features are those of the last, and only a lone pass has log-odds."""
    logits = ensemble.logits(spec.combine, sampled=bool(spec.dropout_samples)).log_softmax(-1)
    further = ensemble.last.get("features"), ensemble.last.get("log_odds") if spec.forward_passes == 1 else None
    return Outputs(logits, *(None if values is None else values.to(logits.dtype) for values in further))


def load_fitted(spec: ModelSpec, read: Read, dtype: torch.dtype = torch.float64) -> Parts:
    load = partial(load_part, spec, read, dtype)
    calibrator = load(find(spec.calibrator.part, CALIBRATORS, Calibrator), spec.calibrator) if spec.calibrator else None
    return calibrator, {column: load(find(one.part, SCORERS, Scorer), one) for column, one in spec.scorers.items()}


def load_part(spec: ModelSpec, read: Read, dtype: torch.dtype, part: type[Fittable], stored: Stored) -> Fitted:
    fitted = Fitted.of(part(), stored.numbers | (read(stored.file)[0] if stored.file else {}))
    if stored.witness:
        check_witness(part_witness(fitted, len(spec.classes), stored.witness[0]), stored.witness[1], stored.part)
    return Fitted.of(fitted.part, fitted.state, dtype)
