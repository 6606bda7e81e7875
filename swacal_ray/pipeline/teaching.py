"""Finds a student its teacher among the ensembles that the run has."""

from dataclasses import replace
from functools import partial

import numpy as np

from swacal_ray.methods.calibrated import Calibrated
from swacal_ray.methods.distillation import Lessons
from swacal_ray.methods.selection import Candidate
from swacal_ray.pipeline.events import Emit, Notice
from swacal_ray.pipeline.plan import Plan
from swacal_ray.pipeline.stage import Stage
from swacal_ray.pipeline.stored import candidates_of
from swacal_ray.store.tensors import read_tensors
from swacal_ray.training.acceleration import autocast_type
from swacal_ray.training.batches import Batches
from swacal_ray.training.classifier import Architecture

_MOST_MEMBERS = 10  # they all run on every step


def teacher_of(student: Stage) -> Candidate:
    """The best ensemble by validation NLL, thinned evenly if it is large.

    Biases stay out, so that an evaluation setting cannot change what was trained.
    """
    ensembles = [c for c in candidates_of(*student.parents) if c.forward_passes > 1 and not c.calibration.bias]
    best = min(ensembles, key=lambda candidate: candidate.cv_nll)
    members = best.blueprint["members"]
    places = np.linspace(len(members) - 1, 0, min(len(members), _MOST_MEMBERS)).round().astype(int)
    return replace(best, blueprint=best.blueprint | {"members": [members[place] for place in sorted(places)]})


def lessons(plan: Plan, student: Stage, architecture: Architecture, batches: Batches, emit: Emit) -> Lessons:
    world, settings = batches.world, plan.settings
    chosen = world.on_first(lambda: teacher_of(student))
    files = chosen.blueprint["members"]
    emit(Notice(f"The teacher is {chosen.name}, with {len(files)} members."))
    members = (world.on_first(partial(read_tensors, plan.run.root, file))[0] for file in files)
    teacher = Calibrated(chosen.blueprint, architecture, members).to(world.device)
    autocast = autocast_type(settings.train.precision, world)
    return Lessons(**vars(batches), teacher=teacher, mixup=settings.distill.mixup, autocast=autocast)
