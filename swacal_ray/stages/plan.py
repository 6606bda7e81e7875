"""What every stage of a run is given: the settings, the data, and the schedules that follow from the two."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from swacal_ray.config import Flat, Settings, changed, differing, settings_of
from swacal_ray.data.dataset import Dataset, Split
from swacal_ray.errors import InputError
from swacal_ray.metrics import Ints
from swacal_ray.metrics.folds import folds_of
from swacal_ray.stages.run_folder import RunFolder, twins
from swacal_ray.store import Folder, Json
from swacal_ray.swa.schedule import Cycles, Decay, LinearDecay

FOLD = "fold"
"""The split that a plan for cross-fitting predicts."""
_FOLDS = 4


@dataclass(frozen=True)
class Plan:
    settings: Settings
    dataset: Dataset
    shift: Dataset | None
    contents: Flat
    """Hashes of the user's files and code that the trunk depends on. Only the driver may have these."""
    run: RunFolder
    seeds: tuple[int, ...]
    """Each has a trunk of its own. The first is the run's own."""
    began_in_format_1: bool = False
    fold: int | None = None
    """The part of `train` that it leaves out and predicts, if it only serves for cross-fitting."""

    def with_settings(self, changes: Flat) -> "Plan":
        return replace(self, settings=changed(self.settings, changes))

    def for_seed(self, seed: int) -> "Plan":
        return self if seed == self.settings.seed else self.with_settings({"seed": seed})

    @cached_property
    def identity(self) -> Flat:
        """What may never change under one name: the data and the trunk."""
        values = differing(settings_of(self.settings, "data", "trunk"))
        if self.settings.train.epoch_steps and not self.settings.train.minutes:  # else they were measured
            values["train.epoch_steps"] = self.settings.train.epoch_steps
        return values | {"data": self.dataset.fingerprint, "trunk epochs": self.settings.trunk_epochs} | self.contents

    @property
    def is_untimed(self) -> bool:
        return bool(self.settings.train.minutes) and not self.settings.train.epoch_steps

    @property
    def sources(self) -> Flat:
        """What training depends on besides the settings."""
        fold = {} if self.fold is None else {"fold": self.fold}
        return self.contents | {"data": self.dataset.fingerprint, "packing": self.dataset.pack.version} | fold

    @property
    def data_label(self) -> str:
        return f"{self.dataset.describe()} ({self.dataset.fingerprint})"

    def record(self, run: RunFolder, facts: Json) -> None:
        """Store what the run is."""
        first_format = {"first_format": 1} if self.began_in_format_1 else {}
        packs = [Folder.holding(data.pack.folder.url)[1] for data in (self.dataset, self.shift) if data]
        what = {"data": self.data_label, "identity": self.identity, "packs": packs}
        run.record(self.settings, what | first_format | facts)
        for name in twins(self.dataset.cut.file):
            run.root.write_table(name, self.dataset.cut.to_table())

    @property
    def held_out(self) -> dict[str, Split]:
        """The splits that every method predicts."""
        if self.fold is not None:
            return {FOLD: self.dataset.splits["train"].take(self.fold_rows(self.fold))}
        own = {name: split for name, split in self.dataset.splits.items() if name not in ("train", "holdout")}
        return own | (self.shift.splits if self.shift else {})

    @property
    def splits(self) -> dict[str, Split]:
        return self.dataset.splits | self.held_out

    def fold_rows(self, fold: int) -> Ints:
        """Without the units of a class that would lie wholly in the fold, and so never be learned."""
        train = self.dataset.splits["train"]
        inside = folds_of(train.units, _FOLDS) == fold
        needed = train.units[~np.isin(train.labels, train.labels[~inside])]
        return np.flatnonzero(inside & ~np.isin(train.units, needed))

    @cached_property
    def train_rows(self) -> Ints:
        rows = np.arange(len(self.dataset.splits["train"]))
        return rows if self.fold is None else np.setdiff1d(rows, self.fold_rows(self.fold))

    @cached_property
    def folds(self) -> list["Plan"]:
        """As many as bring the examples that a method is chosen on up to `eval.choose_on`."""
        plans, judged = [], len(self.dataset.splits["val"])
        for fold in range(_FOLDS if self.fold is None and not self.settings.model.checkpoint else 0):
            if judged >= self.settings.eval.choose_on:
                break
            if len(rows := self.fold_rows(fold)) and len(self.train_rows) - len(rows) >= self.batch_size:
                plans.append(replace(self, fold=fold))
                judged += len(rows)
        return plans

    @property
    def batch_size(self) -> int:
        return min(self.settings.train.batch_size, len(self.dataset.splits["train"]) or self.settings.train.batch_size)

    @property
    def steps_per_epoch(self) -> int:
        """A fold's epoch is shorter, as far as the cycles allow."""
        whole = self.settings.train.epoch_steps or self.steps_per_pass
        return whole if self.fold is None else max(round(whole * (1 - 1 / _FOLDS)), self.fewest_epoch_steps)

    @property
    def fewest_epoch_steps(self) -> int:
        """With which each cycle still has two steps."""
        return math.ceil(2 * self.settings.cycles / self.settings.tail_epochs)

    @property
    def steps_per_pass(self) -> int:
        return len(self.train_rows) // self.batch_size

    @property
    def fork(self) -> int:
        """The step at which the trunk ends and the branches begin. A checkpoint stands in for the trunk."""
        return 0 if self.settings.model.checkpoint else self.settings.trunk_epochs * self.steps_per_epoch

    @property
    def total_steps(self) -> int:
        return self.fork + self.settings.tail_epochs * self.steps_per_epoch

    def decay(self, start: int, stop: int) -> Decay:
        """A stretch of the baseline's schedule."""
        train, total = self.settings.train, self.total_steps
        drop_every = train.decay_epochs * self.steps_per_epoch if train.decay == "step" else None
        kind = LinearDecay if train.decay == "linear" else Decay
        return kind(start, stop, total, self.settings.lr, int(train.warmup * total), drop_every)

    @cached_property
    def cycles(self) -> Cycles:
        """The tail's schedule."""
        settings, is_cyclic, steps = self.settings, self.settings.swa.shape == "cyclic", self.total_steps - self.fork
        if not steps:
            raise InputError("Without training data there are no snapshots to sweep, or for eval.extra_methods.")
        if steps < (1 + is_cyclic) * settings.cycles:
            raise InputError(
                f"The tail has {steps} step(s), too few for {settings.cycles} cycles of at least {1 + is_cyclic}. "
                "Raise cycle_epochs or train.epochs, or lower train.batch_size."
            )
        floor = settings.floor_lr if is_cyclic else settings.peak_lr
        return Cycles(self.fork, self.total_steps, settings.cycles, settings.peak_lr, floor)
