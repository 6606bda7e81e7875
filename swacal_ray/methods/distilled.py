"""Distillation: one network starts from `swa`, and learns to give the best ensemble's calibrated probabilities.

On its own training examples an ensemble is sure and right, and so says no more than the labels do. It is therefore
asked about blends of two examples, where it has doubts to pass on (Beyer et al. 2022).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from swacal_ray.calibration import CALIBRATORS
from swacal_ray.calibration.base import Outputs
from swacal_ray.config import Settings, changed
from swacal_ray.events import Notice
from swacal_ray.methods.base import Method
from swacal_ray.methods.spec import ModelSpec, candidates_of
from swacal_ray.methods.swa import Swa
from swacal_ray.stages.plan import Plan
from swacal_ray.stages.stage import Stage, steps_of
from swacal_ray.stages.train import Train
from swacal_ray.store import Json
from swacal_ray.swa.schedule import Decay

if TYPE_CHECKING:
    from torch import Tensor

    from swacal_ray.stages.worker import Worker
    from swacal_ray.training.batches import Batches
    from swacal_ray.training.state import TrainState

_MOST_MEMBERS = 10  # they all run on every step


class Distilled(Method):
    def complete(self, settings: Settings) -> Settings:
        epochs, lr = settings.distill.epochs or settings.tail_epochs, settings.distill.lr or settings.lr / 2
        return changed(settings, {"distill.epochs": epochs, "distill.lr": lr})

    def stages(self, plan: Plan, earlier: Sequence[Stage]) -> list[Stage]:
        return [Student(plan, [stage for stage in earlier if len(stage.networks) > 1])]

    def facts(self, stages: Sequence[Stage]) -> Json:
        """Of the ensembles that a student could have had, only its own counts towards its cost."""
        (student,) = stages
        assert isinstance(student, Student)
        teacher, stage = student.teacher()
        steps = student.steps + steps_of(student.parents[0], stage)
        return {"train_steps": steps, "teacher": teacher.method, "teacher_passes": len(teacher.members) * student.steps}

    def notes(self, report: Json) -> list[str]:
        row, steps = report["methods"][self.name], report["stages"][self.name]["steps"]
        passes = f"{row['teacher_passes']:,} batches through the teacher's members"
        return [f"distilled was taught by {row['teacher']} for {steps:,} steps, with {passes}."]


class Student(Train):
    reads, follows_trunk, rate_setting = ("distill.softness", "distill.mixup"), False, "distill.lr"

    def __init__(self, plan: Plan, ensembles: Sequence[Stage]) -> None:
        """It depends on the ensembles' networks, and on no setting of how they are evaluated."""
        options, (start,) = plan.settings.distill, Swa().stages(plan, [])
        steps, members = (
            (options.epochs or 0) * plan.steps_per_epoch,
            [m for e in ensembles for m in e.parents[0].parents],
        )
        super().__init__(plan, Distilled.name, Decay(0, steps, steps, options.lr or 0), "Distilling", [start, *members])
        self.after, self._ensembles, self.softness = list(ensembles), ensembles, options.softness

    def teacher(self) -> tuple[ModelSpec, Stage]:
        """The best by validation NLL, thinned evenly if it is large. It has the first calibrator, or none."""
        offers = [(candidate, stage) for stage in self._ensembles for candidate in candidates_of(stage)]
        usable = [offer for offer in offers if offer[0].suffix in ("", next(iter(CALIBRATORS)))]
        best, stage = min(usable, key=lambda offer: offer[0].cv_nll)
        members = best.spec.members
        places = np.linspace(len(members) - 1, 0, min(len(members), _MOST_MEMBERS)).round().astype(int)
        return best.spec.but(members=[members[place] for place in sorted(places)]), stage

    def begin_state(self, state: TrainState, worker: Worker) -> None:
        state.classifier.load(worker.read(self.parents[0].networks[0])[0])

    def steps_from(self, start: int, batches: Batches, worker: Worker) -> Iterator[tuple[Tensor, Tensor]]:
        import torch

        from swacal_ray.methods.model import build_model
        from swacal_ray.training.acceleration import autocast_type

        spec, world = worker.on_first(lambda: self.teacher()[0]), worker.world
        worker.emit(Notice(f"The teacher is {spec.method}, with {len(spec.members)} members."))
        teacher = build_model(spec, worker.read).in_float32().to(world.device)
        autocast = autocast_type(self.plan.settings.train.precision, world)
        # Two orders of the examples that no training seed gives.
        firsts, seconds = (replace(batches, seed=n * 2**64 + batches.seed).between(start, self.steps) for n in (1, 2))
        for step, (pixels, _) in enumerate(firsts, start):
            if self.plan.settings.distill.mixup:
                shares = np.random.default_rng([batches.seed, step, 1]).random(batches.size, np.float32)
                weight = torch.from_numpy(shares[world.share(batches.size)]).to(world.device, non_blocking=True)
                pixels = pixels.float().lerp(next(seconds)[0].float(), weight.reshape(-1, *[1] * (pixels.ndim - 1)))
            with torch.no_grad(), torch.autocast(world.device.type, autocast, enabled=autocast is not None):
                logits = teacher.ensemble(pixels).logits(spec.combine)  # a temperature needs them not normalised
            yield pixels, teacher.calibrated(Outputs(logits))
