"""The methods of each kind of branch."""

from collections.abc import Callable, Iterator
from dataclasses import asdict

import torch

from swacal_ray.methods.averaging import BATCHNORM_IMAGES, average
from swacal_ray.methods.selection import Candidate
from swacal_ray.methods.swag import Posterior
from swacal_ray.pipeline.checkpoint_check import check_checkpoint
from swacal_ray.pipeline.evaluation import Evaluator
from swacal_ray.pipeline.events import Status
from swacal_ray.pipeline.stage import Stage
from swacal_ray.pipeline.teaching import teacher_of
from swacal_ray.store.stage import AVERAGED, EVALUATION, FINAL, step_file
from swacal_ray.store.tensors import Weights, read_tensors
from swacal_ray.training.batchnorm import refresh_batchnorm

_SWAG_BATCHNORM_IMAGES = 4096  # for each sample; the ensemble averages out what noise is left


def evaluate(evaluator: Evaluator) -> None:
    """Store the predictions, and then how each method is made, which marks the branch as evaluated."""
    stage, world = evaluator.stage, evaluator.world
    world.on_first(lambda: stage.files.home.remove(EVALUATION))
    record = {"fingerprint": stage.evaluation, "candidates": list(map(asdict, _METHODS[stage.kind](evaluator)))}
    world.on_first(lambda: stage.files.home.write_json(EVALUATION, record))


def _baseline(evaluator: Evaluator) -> list[Candidate]:
    plan, stage = evaluator.plan, evaluator.stage
    found = evaluator.network("sgd", stage.files.home / FINAL, plan.settings.eval.dropout_samples)
    if plan.settings.model.checkpoint:
        evaluator.world.on_first(lambda: check_checkpoint(plan, stage, evaluator.emit))
    return found


def _cycles(evaluator: Evaluator) -> list[Candidate]:
    evaluator.emit(Status("Averaging the snapshots"))
    stage, world = evaluator.stage, evaluator.world
    classifier = evaluator.classifier(world.on_first(lambda: average(_snapshots(stage))))
    refresh_batchnorm(classifier, evaluator.batches.sample(BATCHNORM_IMAGES), world)
    averaged = evaluator.network("swa", evaluator.write(AVERAGED, classifier))
    members = [stage.files.snapshots / step_file(step) for step in stage.schedule.snapshot_steps]
    return averaged + evaluator.ensemble({"ensemble_probs": "probs", "ensemble_logits": "logits"}, members)


def _swag(evaluator: Evaluator) -> list[Candidate]:
    """The samples are stored like snapshots, since each needs BatchNorm statistics that take training data."""
    evaluator.emit(Status("Sampling SWAG"))
    settings, world, classifier = evaluator.plan.settings, evaluator.world, evaluator.classifier()
    parameters = [key for key, tensor in classifier.tensors().items() if tensor.requires_grad]
    fitted: list[Posterior] = []  # on the first worker alone
    world.on_first(lambda: fitted.append(Posterior(_snapshots(evaluator.stage.parents[0]), parameters)))
    generator, members = torch.Generator().manual_seed(settings.seed), []
    for number in range(settings.eval.swag_samples):
        classifier.load(world.on_first(lambda: fitted[0].sample(generator)))
        refresh_batchnorm(classifier, evaluator.batches.sample(_SWAG_BATCHNORM_IMAGES), world)
        members.append(evaluator.write(f"sample-{number}.safetensors", classifier))
    return evaluator.ensemble({"swag": "probs"}, members, rank=world.on_first(lambda: fitted[0].rank))


def _deep_ensemble(evaluator: Evaluator) -> list[Candidate]:
    return evaluator.ensemble({"deep_ensemble": "probs"}, [seed.files.home / FINAL for seed in evaluator.stage.parents])


def _distilled(evaluator: Evaluator) -> list[Candidate]:
    stage = evaluator.stage
    teacher = evaluator.world.on_first(lambda: teacher_of(stage))
    passes = len(teacher.blueprint["members"]) * stage.steps
    return evaluator.network("distilled", stage.files.home / FINAL, teacher=teacher.name, teacher_passes=passes)


def _snapshots(cycles: Stage) -> Iterator[Weights]:
    cycles.files.check_snapshots(cycles.schedule.snapshot_steps)
    return (read_tensors(cycles.files.snapshots, step_file(step))[0] for step in cycles.schedule.snapshot_steps)


_METHODS: dict[str, Callable[[Evaluator], list[Candidate]]] = {
    "sgd": _baseline,
    "cycles": _cycles,
    "swag": _swag,
    "deep_ensemble": _deep_ensemble,
    "distilled": _distilled,
}
