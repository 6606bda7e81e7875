"""The stage that fits calibrators and scorers to stored outputs. Its record lists the candidates that result."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from swacal_ray.calibration import Calibrator, Scorer
from swacal_ray.methods import Method
from swacal_ray.methods.spec import Candidate, Stored
from swacal_ray.metrics.classes import given_up, too_rare
from swacal_ray.run.evaluation import Evaluate
from swacal_ray.run.outputs import read_outputs
from swacal_ray.stages.plan import FOLD
from swacal_ray.stages.stage import Stage, steps_of
from swacal_ray.stages.train import Train
from swacal_ray.store import Json
from swacal_ray.user_code import code_digests

if TYPE_CHECKING:
    from swacal_ray.calibration.fitted import Evaluated, Fitted
    from swacal_ray.stages.worker import Worker


class Calibrate(Stage):
    reads, needs_workers = ("calibration",), False

    def __init__(
        self, evaluation: Evaluate, calibrators: list[Calibrator], scorers: list[Scorer], folds: Sequence[Evaluate] = ()
    ) -> None:
        """`folds` evaluate the same methods, trained anew, on training examples that they left out."""
        super().__init__(evaluation.plan, evaluation.kind, [evaluation, *folds])
        self.folds = folds
        self.evaluation, self._calibrators, self._scorers = evaluation, calibrators, scorers
        self.code |= code_digests(*(part.reference() for part in (*calibrators, *scorers)))
        self.code |= {part.name: str(part.version) for part in (*calibrators, *scorers) if part.version > 1}

    def values(self) -> Json:
        return {"parts": [part.reference() for part in (*self._calibrators, *self._scorers)]}

    @property
    def record_file(self) -> str:
        return f"calibration-{self.kind}.json"

    @property
    def networks(self) -> list[str]:
        return self.evaluation.networks

    @property
    def averages(self) -> bool:
        """Whether its methods use the snapshots."""
        return any(isinstance(stage, Train) and stage.schedule.snapshot_steps for stage in self.lineage)

    def outputs(self, record: Json) -> list[str]:
        return [one.file for values in record["candidates"] for one in Candidate(**values).spec.fitted if one.file]

    def run(self, worker: Worker) -> Json:
        def record() -> Json:
            made = (self.evaluation.record() or {})["methods"]
            methods = [method for method in self.evaluation.methods if method.name in made]
            return {"candidates": [c.model_dump(mode="json") for method in methods for c in self._candidates(method)]}

        return worker.on_first(record)

    def _candidates(self, method: Method) -> Iterator[Candidate]:
        """The method as it is, with each calibrator, and with each scorer in place of the softmax's confidence."""
        from swacal_ray.calibration.fitted import beats_softmax, fit_calibrator, fit_scorer

        spec, val = self.evaluation.spec(method), self._read(method, "val")
        pooled = val.pooled_with([self._read(method, FOLD, fold) for fold in self.folds])
        facts = {"train_steps": steps_of(self.evaluation), "averages": self.averages} | method.facts(
            self.evaluation.parents
        )
        scorers = {
            part.column or f"{part.name}_confidence": fit_scorer(
                part, self._read(method, part.learns_from), val, self.plan.settings
            )
            for part in (self._scorers if spec.forward_passes == 1 else ())
        }
        # Scorers go along wherever they fit the answers, whether or not one of them gives the confidence.
        spec = spec.but(scorers={column: self._store(method, fitted, val) for column, (fitted, _) in scorers.items()})
        yield Candidate(spec=spec, branch=self.branch, cv_nll=pooled.plain.nll.mean(), facts=facts)

        partners = []
        for part in (part for part in self._calibrators if spec.forward_passes == 1 or not part.needs_features):
            calibrator, held_out = fit_calibrator(part, pooled)
            own = spec.but(method=f"{method.name}+{part.name}", calibrator=self._store(method, calibrator, val))
            own = own if part.keeps_answers else own.but(scorers={})
            lost = {"gives_up": classes} if (classes := self._given_up(part, calibrator, pooled)) else {}
            yield (candidate := Candidate(spec=own, branch=self.branch, cv_nll=held_out.nll.mean(), facts=facts | lost))
            partners += [(candidate, held_out.take(np.arange(len(val.plain.labels))))] if part.keeps_answers else []

        partner, softmax = min(partners, key=lambda pair: pair[0].cv_nll)
        for scorer, (column, (_, confidence)) in zip(self._scorers, scorers.items(), strict=False):
            learned = replace(softmax, learned=confidence)
            own = partner.spec.but(method=f"{method.name}+{scorer.suffix or scorer.name}", confidence=column)
            judged = {"softmax": partner.name, "beats_softmax": beats_softmax(learned, softmax)}
            judged["confidence_loss"] = float(learned.confidence_loss.mean())
            yield partner.model_copy(update={"spec": own, "facts": facts | judged})

    def _given_up(self, part: Calibrator, fitted: Fitted, val: Evaluated) -> list[str]:
        """The classes that it does give up, and those where the validation split is too small to show that."""
        classes = self.plan.dataset.classes
        at_risk = too_rare(val.plain.labels, len(classes)) & (not part.keeps_answers and not part.spares_rare_classes)
        at_risk[given_up(val.plain, val.predictions(fitted))] = True
        return list(compress(classes, at_risk))

    def _read(self, method: Method, split: str, of: Evaluate | None = None) -> Evaluated:
        of = of or self.evaluation
        return read_outputs(self.plan.run.root, of.branch, of.spec(method), split, of.needs_features)

    def _store(self, method: Method, fitted: Fitted, val: Evaluated) -> Stored:
        """Single numbers stand in the spec, where they can be read."""
        from swacal_ray.methods.code_check import part_witness
        from swacal_ray.store.tensors import write_tensors
        from swacal_ray.swa.weights import cpu_copy

        numbers = {key: value.item() for key, value in fitted.state.items() if not value.ndim}
        file = f"{self.path}/fitted/{method.name}+{fitted.part.name}.safetensors"
        if tensors := {key: value for key, value in fitted.state.items() if value.ndim}:
            write_tensors(self.plan.run.root, file, cpu_copy(tensors))
        stored = Stored(part=fitted.part.reference(), numbers=numbers, file=file if tensors else None)
        if ":" in stored.part:
            width = 0 if val.outputs.features is None else val.outputs.features.shape[1]
            stored.witness = width, part_witness(fitted, len(self.plan.dataset.classes), width)
        return stored
