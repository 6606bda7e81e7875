"""A worker's whole job: train and evaluate the stages that the run folder still lacks."""

from collections.abc import Sequence

from swacal_ray.pipeline.checkpoints import NoRecorder, StageRecorder, last_checkpoint
from swacal_ray.pipeline.evaluation import Evaluator
from swacal_ray.pipeline.events import Emit, Status, Stepped
from swacal_ray.pipeline.loading import Stream, decode_here, load
from swacal_ray.pipeline.plan import Plan, Stage
from swacal_ray.store.stage import INITIAL, STATE
from swacal_ray.store.tensors import read_tensors
from swacal_ray.training.augment import Augmentation
from swacal_ray.training.batches import Batches
from swacal_ray.training.classifier import Architecture
from swacal_ray.training.examples import Examples
from swacal_ray.training.loop import train
from swacal_ray.training.models import build
from swacal_ray.training.state import Optimization, TrainState
from swacal_ray.training.world import World


def work(
    plan: Plan, stages: Sequence[Stage], world: World, emit: Emit, stream: Stream = decode_here, neighbours: int = 1
) -> None:
    """`neighbours` is the number of workers on this machine. Only the first worker's `emit` is called."""
    if not world.is_first:
        emit = _ignore
    settings = plan.settings
    emit(Status("Loading the data"))
    splits = load(plan.dataset, world, stream, settings.data.stream, neighbours)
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


def _ignore(event: object) -> None:
    pass
