"""A worker's whole job: train and evaluate the stages that the run folder still lacks."""

from collections.abc import Sequence

import psutil
import torch

from swacal_ray.errors import InputError
from swacal_ray.pipeline.checkpoints import NoRecorder, StageRecorder, last_checkpoint
from swacal_ray.pipeline.evaluation import Evaluator
from swacal_ray.pipeline.events import Emit, Status, Stepped
from swacal_ray.pipeline.plan import Plan, Stage
from swacal_ray.store.stage import INITIAL, STATE
from swacal_ray.store.tensors import read_tensors
from swacal_ray.training.augment import Augmentation
from swacal_ray.training.batches import Batches, Examples
from swacal_ray.training.classifier import Architecture
from swacal_ray.training.loop import train
from swacal_ray.training.models import build
from swacal_ray.training.state import Optimization, TrainState
from swacal_ray.training.world import World

_DEVICE_SHARE = 0.25  # of a GPU's memory that the data may take; the rest is the model's
_HOST_SHARE = 0.7


def work(plan: Plan, stages: Sequence[Stage], world: World, emit: Emit, neighbours: int = 1) -> None:
    """`neighbours` is the number of workers on this machine. Only the first worker's `emit` is called."""
    if not world.is_first:
        emit = _ignore
    settings = plan.settings
    emit(Status("Loading the images"))
    splits = _load(plan, world, neighbours)
    augmentation = Augmentation(round(settings.augment.shift * settings.data.size), settings.augment.flip)
    batches = Batches(splits.pop("train"), plan.batch_size, augmentation, settings.seed, world)
    architecture = Architecture(**world.on_first(plan.trunk.files.architecture))

    for stage in stages:
        if not world.on_first(stage.is_trained):
            _train_stage(plan, stage, architecture, batches, splits["val"], emit)
        if not world.on_first(stage.is_done):
            Evaluator(plan, build(architecture).to(world.device), batches, splits, emit).evaluate(stage)


def _train_stage(plan: Plan, stage: Stage, model: Architecture, batches: Batches, val: Examples, emit: Emit) -> None:
    world, options, trunk = batches.world, plan.settings.train, plan.trunk.files.home
    optimization = Optimization(batches.size, batches.seed, options.momentum, options.weight_decay, options.precision)
    state = TrainState(build(model), optimization, world)
    if checkpoint := world.on_first(lambda: last_checkpoint(stage, emit)):
        state.restore(*checkpoint)
    elif stage.kind == "trunk":
        state.classifier.load(world.on_first(lambda: read_tensors(trunk, INITIAL))[0])
    else:
        state.restore(*world.on_first(lambda: read_tensors(trunk, STATE)))
        state.begin_stage()

    emit(Stepped(stage.key, state.step))
    recorder = StageRecorder(stage, 60 * options.checkpoint_minutes, emit) if world.is_first else NoRecorder()
    try:
        train(state, batches, stage.schedule, val, recorder)
    finally:  # a checkpoint on its way is worth keeping, above all when training has just failed
        recorder.drain()
    world.on_first(lambda: recorder.finish(state))


def _load(plan: Plan, world: World, neighbours: int) -> dict[str, Examples]:
    pack = plan.dataset.pack
    needed, memory = pack.count * pack.image_bytes, psutil.virtual_memory().total
    too_big = torch.tensor(float(needed * neighbours > _HOST_SHARE * memory), device=world.device)
    if world.sum(too_big):
        raise InputError(
            f"The decoded images take {needed / 1e9:.1f} GB for each of the {neighbours} worker(s) on a machine, "
            f"more than its memory can hold. Lower data.size, or use fewer workers for each machine."
        )
    on_gpu = world.device.type == "cuda" and needed < _DEVICE_SHARE * torch.cuda.mem_get_info(world.device)[0]
    return {
        name: Examples(
            torch.from_numpy(pixels).to(world.device if on_gpu else "cpu"),
            torch.tensor(plan.dataset.splits[name].labels, device=world.device),
        )
        for name, pixels in plan.dataset.load_pixels().items()
    }


def _ignore(event: object) -> None:
    pass
