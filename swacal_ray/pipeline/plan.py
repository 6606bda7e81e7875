"""What a run consists of: a trunk and its branches, each named by a fingerprint of all that it depends on."""

import hashlib
import importlib.util
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from swacal_ray.config.load import Flat, changed
from swacal_ray.config.schema import Settings
from swacal_ray.config.stages import fingerprint, settings_of
from swacal_ray.data.dataset import Dataset
from swacal_ray.errors import InputError
from swacal_ray.store.folder import Folder
from swacal_ray.store.run import RunFolder
from swacal_ray.store.stage import EVALUATION, FINAL, STATE, TRAINING, StageFiles, steps_in
from swacal_ray.training.schedule import Cycles, Decay, Schedule


@dataclass(frozen=True)
class Stage:
    kind: Literal["trunk", "sgd", "cycles"]
    key: str
    schedule: Schedule
    files: StageFiles
    evaluation: str | None = None
    """A fingerprint of the settings that a branch's predictions depend on. The trunk has none."""

    @property
    def steps(self) -> int:
        return self.schedule.stop - self.schedule.start

    def is_trained(self) -> bool:
        has_snapshots = set(self.schedule.snapshot_steps) <= set(steps_in(self.files.snapshots))
        results = {"trunk": [STATE], "sgd": [FINAL], "cycles": []}[self.kind]
        return has_snapshots and {TRAINING, *results} <= set(self.files.home.names())

    def is_done(self) -> bool:
        if self.evaluation is None or not self.files.home.has(EVALUATION):
            return self.evaluation is None and self.is_trained()
        return self.files.evaluation()["fingerprint"] == self.evaluation and self.is_trained()


@dataclass(frozen=True)
class Plan:
    settings: Settings
    dataset: Dataset
    contents: Flat
    """For the settings that name a file, which only the driver may have: what is in it."""
    storage: Folder
    name: str

    @classmethod
    def of(cls, settings: Settings, dataset: Dataset) -> "Plan":
        unnamed = cls(settings, dataset, _contents(settings), Folder.at(settings.storage), "")
        fitting = unnamed.steps_per_epoch * settings.tail_epochs // 2
        if settings.swa.cycle_epochs is None and 2 <= fitting < settings.cycles:  # a small data set gets fewer cycles
            unnamed = replace(unnamed, settings=changed(settings, {"swa.cycle_epochs": settings.tail_epochs / fitting}))
        return replace(unnamed, name=settings.name or f"{settings.recipe}-{unnamed.trunk.key[:8]}")

    @property
    def run(self) -> RunFolder:
        return RunFolder(self.storage / self.name)

    @cached_property
    def identity(self) -> Flat:
        """What may never change under one name: the data and the trunk."""
        data = {"data": f"{self.dataset.describe()} ({self.dataset.fingerprint})"}
        return data | settings_of(self.settings, "data", "trunk") | self.contents

    @property
    def batch_size(self) -> int:
        return min(self.settings.train.batch_size, len(self.dataset.splits["train"]))

    @property
    def steps_per_epoch(self) -> int:
        return len(self.dataset.splits["train"]) // self.batch_size

    @cached_property
    def trunk(self) -> Stage:
        key = fingerprint(self.identity | {"swa.start": self.settings.trunk_epochs})
        return Stage("trunk", key, self._decay(0, self._fork), self.run.stage("trunk", key))

    @cached_property
    def baseline(self) -> Stage | None:
        if not self.settings.train.baseline:
            return None
        key, evaluation = f"sgd-{self.trunk.key}", fingerprint(self.settings.eval.dropout_samples)
        return Stage("sgd", key, self._decay(self._fork, self._total), self.run.stage("sgd", key), evaluation)

    @cached_property
    def cycles(self) -> Stage:
        settings, shape = self.settings, self.settings.swa.shape
        floor = settings.floor_lr if shape == "cyclic" else settings.peak_lr
        schedule = Cycles(self._fork, self._total, settings.cycles, settings.peak_lr, floor)
        tail, least = self._total - self._fork, 2 if shape == "cyclic" else 1
        if tail < least * schedule.count:
            raise InputError(
                f"The tail has {tail} step(s), too few for {schedule.count} cycles of at least {least}. "
                "Raise swa.cycle_epochs or train.epochs, or lower train.batch_size."
            )
        # Keyed by the schedule, so that settings which come to the same one share a branch.
        key = f"{shape}-{schedule.count}x-{fingerprint(self.trunk.key, astuple(schedule))}"
        return Stage("cycles", key, schedule, self.run.stage("cycles", key), fingerprint())

    @property
    def branches(self) -> list[Stage]:
        return [self.baseline, self.cycles] if self.baseline else [self.cycles]

    @property
    def stages(self) -> list[Stage]:
        return [self.trunk, *self.branches]

    @property
    def fingerprint(self) -> str:
        """Of everything that the report depends on."""
        return fingerprint([branch.key for branch in self.branches], settings_of(self.settings, "evaluation"))

    @property
    def _fork(self) -> int:
        return self.settings.trunk_epochs * self.steps_per_epoch

    @property
    def _total(self) -> int:
        return self.settings.train.epochs * self.steps_per_epoch

    def _decay(self, start: int, stop: int) -> Decay:
        train = self.settings.train
        drop_every = train.decay_epochs * self.steps_per_epoch if train.decay == "step" else None
        return Decay(start, stop, self._total, self.settings.lr, int(train.warmup * self._total), drop_every)


def _contents(settings: Settings) -> Flat:
    contents = {}
    if isinstance(file := settings.pretrained, str):
        try:
            contents["model.pretrained"] = f"a file ({_digest(Folder.at(file).url)})"
        except OSError as error:
            raise InputError(f"model.pretrained={file} is not true, false or a file: {error.strerror}.") from None
    module, colon, _ = settings.model.name.partition(":")
    with suppress(ImportError, ValueError, OSError):  # building the network explains a module that is not there
        if colon and (found := importlib.util.find_spec(module)) and found.origin:
            contents["model.name"] = f"{settings.model.name} ({_digest(found.origin)})"
    return contents


def _digest(path: str) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]
