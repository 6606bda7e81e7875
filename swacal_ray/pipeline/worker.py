"""A worker's whole job: train and evaluate the stages that the run folder still lacks."""

from collections.abc import Sequence

from swacal_ray.data.corruptions import CORRUPTED
from swacal_ray.errors import DivergedError
from swacal_ray.pipeline.branches import evaluate
from swacal_ray.pipeline.corrupted import Corrupted
from swacal_ray.pipeline.evaluation import Evaluator
from swacal_ray.pipeline.events import Emit, Status, Stepped
from swacal_ray.pipeline.loading import Stream, decode_here, load
from swacal_ray.pipeline.plan import Plan
from swacal_ray.pipeline.resuming import StageRecorder, last_checkpoint, store_result
from swacal_ray.pipeline.stage import Stage
from swacal_ray.pipeline.teaching import lessons
from swacal_ray.store.stage import AVERAGED, INITIAL, STATE
from swacal_ray.store.tensors import read_tensors
from swacal_ray.training.acceleration import repays_compiling
from swacal_ray.training.augment import Augmentation
from swacal_ray.training.batches import Batches
from swacal_ray.training.classifier import Architecture
from swacal_ray.training.examples import Examples, Streamed, thinned
from swacal_ray.training.loop import Recorder, train
from swacal_ray.training.models import build
from swacal_ray.training.state import Optimization, TrainState
from swacal_ray.training.world import World

_LEAST_WATCHED, _WATCHED_SHARE = 1000, 0.05
"""The curves follow this many validation examples, or this share of an epoch's. All might add a third to the time."""
_RATE_SETTINGS = {"cycles": "swa.peak_lr", "distilled": "distill.lr"}


def work(
    plan: Plan, stages: Sequence[Stage], world: World, emit: Emit, stream: Stream = decode_here, neighbours: int = 1
) -> None:
    """`neighbours` is the number of workers on this machine. Only the first worker's `emit` is called."""
    if not world.is_first:
        emit = _ignore
    settings = plan.settings
    emit(Status("Loading the data"))
    splits = load(plan.dataset, world, stream, settings.data.stream, neighbours)
    if plan.shift:
        splits |= load(plan.shift, world, stream, settings.data.stream, neighbours, beside=plan.dataset)
    if settings.eval.corruptions:
        test = plan.dataset.splits["test"]
        splits[CORRUPTED] = Corrupted(splits["test"], test, settings.eval.corrupted_size, settings.data.split_seed)
    examples, augmentation = splits.pop("train"), Augmentation.of(settings.augment, settings.data.size)
    watched = thinned(splits["val"], max(_LEAST_WATCHED, round(_WATCHED_SHARE * len(examples.labels))))
    architecture = Architecture(**world.on_first(plan.trunk.files.architecture))

    for stage in stages:
        own, batches = plan.for_seed(stage.seed), Batches(examples, plan.batch_size, augmentation, stage.seed, world)
        if not world.on_first(stage.is_trained):
            _train_stage(own, stage, architecture, batches, watched, emit)
        if not world.on_first(stage.is_done):
            evaluate(Evaluator(own, stage, architecture, batches, splits, emit))


def _train_stage(plan: Plan, stage: Stage, model: Architecture, batches: Batches, val: Examples, emit: Emit) -> None:
    world, state = batches.world, _starting_state(plan, stage, model, batches, emit)
    if stage.kind == "distilled":
        batches = lessons(plan, stage, model, batches, emit)
    if stage.steps:
        emit(Stepped(stage.key, state.step))
    interval = 60 * plan.settings.train.checkpoint_minutes
    recorder = StageRecorder(stage, interval, emit) if world.is_first else Recorder()  # the others hold the same state
    try:
        pace = train(state, batches, stage.schedule, val, recorder)
    except DivergedError as error:
        raise DivergedError(f"{error} Lower {_RATE_SETTINGS.get(stage.kind, 'train.lr')}.") from None
    finally:  # a checkpoint on its way is worth keeping, above all when training has just failed
        recorder.drain()
    world.on_first(lambda: store_result(stage, state, pace, isinstance(batches.examples, Streamed)))


def _starting_state(plan: Plan, stage: Stage, model: Architecture, batches: Batches, emit: Emit) -> TrainState:
    world, settings, options = batches.world, plan.settings, plan.settings.train
    steps = settings.train.epochs * plan.steps_per_epoch
    optimization = Optimization(
        batches.size,
        batches.seed,
        options.momentum,
        options.weight_decay,
        options.precision,
        settings.confidence.loss,
        settings.distill.softness,
        repays_compiling(model, batches.size, steps, world) if options.compile is None else options.compile,
    )
    state = TrainState(build(model), optimization, world)
    if checkpoint := world.on_first(lambda: last_checkpoint(stage, emit)):
        state.restore(*checkpoint)
    elif stage.kind in ("trunk", "distilled"):
        home, name = (stage.files.home, INITIAL) if stage.kind == "trunk" else (plan.cycles.files.home, AVERAGED)
        state.classifier.load(world.on_first(lambda: read_tensors(home, name))[0])
    else:
        state.restore(*world.on_first(lambda: read_tensors(plan.trunk.files.home, STATE)))
        state.begin_stage()
    return state


def _ignore(event: object) -> None:
    pass
