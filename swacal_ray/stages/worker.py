"""What a stage has at hand while it runs: the data, the other workers, and the run folder."""

import copy
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import cached_property
from typing import Protocol

import torch

from swacal_ray.config import settings_of
from swacal_ray.data.corruptions import CORRUPTED
from swacal_ray.events import Emit, Status
from swacal_ray.networks.architecture import Architecture
from swacal_ray.networks.building import build
from swacal_ray.networks.classifier import Classifier
from swacal_ray.parts import find
from swacal_ray.stages.plan import FOLD, Plan
from swacal_ray.store import Json
from swacal_ray.store.tensors import read_tensors, write_tensors
from swacal_ray.swa.world import World
from swacal_ray.training.acceleration import autocast_type, repays_compiling
from swacal_ray.training.augmentations import Augmentation, augmentation_of
from swacal_ray.training.batches import Batches
from swacal_ray.training.corrupted import Corrupted
from swacal_ray.training.examples import Examples, Subset, thinned
from swacal_ray.training.loading import Stream, decode_here, load
from swacal_ray.training.optimizers import OPTIMIZERS, Optimizer
from swacal_ray.training.state import Captured, Optimization, TrainState
from swacal_ray.training.tokens import TokenCache

_LEAST_WATCHED, _WATCHED_SHARE = 1000, 0.05


class Start(Protocol):
    """What a worker needs of a plan's trunk, which is a stage and so needs a worker in turn."""

    @property
    def initial(self) -> str: ...

    def architecture(self) -> Architecture: ...


class Worker:
    def __init__(
        self,
        plan: Plan,
        trunk_of: Callable[[Plan], Start],
        world: World,
        emit: Emit,
        stream: Stream = decode_here,
        neighbours: int = 1,
    ) -> None:
        """`neighbours` is the number of workers on this machine. Only the first worker's `emit` is called."""
        self.world, self.on_first, self.began = world, world.on_first, time.monotonic()
        self.emit: Emit = emit if world.is_first else lambda event: None
        self.report: Callable[[Json], None] = lambda figures: None
        """Every worker calls it at the end of an epoch."""
        self._initial: dict[str, Classifier] = {}
        self._plan, self._trunk_of, self._stream, self._neighbours = plan, trunk_of, stream, neighbours

    @cached_property
    def splits(self) -> dict[str, Examples]:
        plan, settings = self._plan, self._plan.settings
        self.emit(Status("Loading the data"))
        splits = load(plan.dataset, self.world, self._stream, settings.data.stream, self._neighbours)
        if plan.shift:
            splits |= load(plan.shift, self.world, self._stream, settings.data.stream, self._neighbours, plan.dataset)
        pixels, splits = splits, dict(self._as_tokens(splits))
        if settings.eval.corruptions:
            test = plan.dataset.splits["test"]
            splits[CORRUPTED] = Corrupted(pixels["test"], test, settings.eval.corrupted_size, settings.data.split_seed)
        return splits

    def take_over(self, other: "Worker") -> None:
        """What an earlier worker of this process has loaded, if it is the same."""
        if "splits" in vars(other) and _loads(other._plan) == _loads(self._plan):
            self.splits, self._initial = other.splits, other._initial
        vars(other).pop("splits", None)  # else memory would hold both

    @cached_property
    def is_quick(self) -> bool:
        """Whether passes over training data use bfloat16."""
        return autocast_type(self._plan.settings.train.precision, self.world) == torch.bfloat16

    def examples(self, plan: Plan, split: str) -> Examples:
        if plan.fold is None or split not in ("train", FOLD):
            return self.splits[split]
        return Subset(self.splits["train"], plan.train_rows if split == "train" else plan.fold_rows(plan.fold))

    def initial(self, plan: Plan) -> Classifier:
        """With the trunk's first weights. Frozen ones are read once, and shared."""
        trunk = self._trunk_of(plan)
        if not (classifier := self._initial.get(trunk.initial)):
            classifier = build(trunk.architecture())
            classifier.load(self.read(trunk.initial)[0])
            if not classifier.to(self.world.device).has_tokens:
                return classifier
            self._initial = {trunk.initial: classifier}
        return copy.deepcopy(classifier, {id(one): one for one in classifier.parameters() if not one.requires_grad})

    def classifier(self, plan: Plan) -> Classifier:
        """Ready for any of the run's weights, which leave out the frozen ones."""
        if plan.settings.model.freeze:
            return self.initial(plan)
        return build(self._trunk_of(plan).architecture()).to(self.world.device)

    def _as_tokens(self, splits: dict[str, Examples]) -> Mapping[str, Examples]:
        """Where the frozen blocks get the same pixels in every epoch, and have the same weights under every seed."""
        plan, settings = self._plan, self._plan.settings
        is_fixed = augmentation_of(settings) == Augmentation() and (settings.pretrained or settings.model.checkpoint)
        if not (settings.model.freeze and is_fixed and (classifier := self.initial(plan)).has_tokens):
            return splits
        shown = replace(classifier.architecture, dropout=0, patches=1)
        inputs = (
            settings_of(settings, "data"),
            replace(plan, fold=None).sources,
            plan.shift and plan.shift.fingerprint,
            plan.dataset.leaked,
        )
        cache = TokenCache(
            classifier,
            plan.dataset.pack.folder,
            (inputs, asdict(shown)),
            self.world,
            self.is_quick,
        )
        return cache.replace(splits, self._neighbours, self.emit)

    def watched(self, plan: Plan) -> Examples:
        """The validation examples that the curves follow. All of them might add a third to the time."""
        if plan.fold is not None:  # nobody sees its curves
            return thinned(self.splits["val"], 1)
        count, share = len(self.splits["train"].labels), plan.settings.augment.patches
        least = _LEAST_WATCHED if share == 1 else min(max(round(share * count / 2), 64), _LEAST_WATCHED)
        return thinned(self.splits["val"], max(least, round(_WATCHED_SHARE * count)))

    def batches(self, plan: Plan) -> Batches:
        examples, augmentation = self.examples(plan, "train"), augmentation_of(plan.settings)
        return Batches(examples, plan.batch_size, augmentation, plan.settings.seed, self.world, plan.steps_per_epoch)

    def new_state(self, plan: Plan, softness: float = 1) -> TrainState:
        settings, train, classifier = plan.settings, plan.settings.train, self.classifier(plan)
        steps = train.epochs * plan.steps_per_epoch
        repays = repays_compiling(classifier.architecture, plan.batch_size, steps, self.world)
        options = Optimization(
            plan.batch_size,
            settings.seed,
            train.momentum,
            train.weight_decay,
            train.precision,
            settings.confidence.loss,
            softness,
            repays if train.compile is None else train.compile,
            find(train.optimizer, OPTIMIZERS, Optimizer),
            train.layer_decay,
            train.label_smoothing,
        )
        return TrainState(classifier, options, self.world)

    def read(self, path: str) -> Captured:
        """The tensors and the notes of a file of the run."""
        return self.on_first(lambda: read_tensors(self._plan.run.root, path))

    def write(self, path: str, content: Callable[[], Captured]) -> None:
        self.on_first(lambda: write_tensors(self._plan.run.root, path, *content()))


def _loads(plan: Plan) -> object:
    settings, sources = plan.settings, replace(plan, fold=None).sources
    return settings.data, settings.model, settings.augment, settings.eval, settings.train.precision, sources
