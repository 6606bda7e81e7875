"""What a run consists of: a trunk and its branches, each named by a fingerprint of all that it depends on."""

from dataclasses import astuple, dataclass, replace
from functools import cached_property

from swacal_ray.config.load import Flat, changed
from swacal_ray.config.schema import Settings
from swacal_ray.config.stages import fingerprint, settings_of
from swacal_ray.data.dataset import Dataset, Split
from swacal_ray.errors import InputError
from swacal_ray.methods.decisions import positive_class
from swacal_ray.metrics.classes import is_imbalanced
from swacal_ray.metrics.slices import slices
from swacal_ray.pipeline.contents import contents_of
from swacal_ray.pipeline.stage import Kind, Stage, in_waves
from swacal_ray.store.folder import Folder
from swacal_ray.store.run import RunFolder
from swacal_ray.training.schedule import Cycles, Decay, Schedule

_NO_STEPS = Decay(0, 0, 0, 0)


@dataclass(frozen=True)
class Plan:
    settings: Settings
    dataset: Dataset
    shift: Dataset | None
    contents: Flat
    storage: Folder
    name: str
    seeds: tuple[int, ...]
    """Those of a deep ensemble, each with a trunk of its own. Empty without one."""

    @classmethod
    def of(cls, settings: Settings, dataset: Dataset, shift: Dataset | None = None) -> "Plan":
        """Refuses now what the data cannot do, and not after training."""
        count = settings.eval.seeds if "deep_ensemble" in settings.eval.extra_methods else 0
        seeds = tuple(range(settings.seed, settings.seed + count))
        unnamed = cls(settings, dataset, shift, contents_of(settings), Folder.at(settings.storage), "", seeds)
        fitting = unnamed.steps_per_epoch * settings.tail_epochs // 2
        if settings.swa.cycle_epochs is None and 2 <= fitting < settings.cycles:  # a small data set gets fewer cycles
            unnamed = replace(unnamed, settings=changed(settings, {"swa.cycle_epochs": settings.tail_epochs / fitting}))
        if settings.decide.sensitivity:
            positive_class(settings.decide, dataset.classes, dataset.splits["val"].labels)
        for column in settings.eval.slice_by:
            slices(dataset.splits["test"].extra, column)
        return replace(unnamed, name=settings.name or f"{settings.recipe}-{unnamed.trunk.key[:8]}")

    def for_seed(self, seed: int) -> "Plan":
        return self if seed == self.settings.seed else replace(self, settings=changed(self.settings, {"seed": seed}))

    @property
    def run(self) -> RunFolder:
        return RunFolder(self.storage / self.name)

    @cached_property
    def identity(self) -> Flat:
        """What may never change under one name: the data and the trunk."""
        data = {"data": f"{self.dataset.describe()} ({self.dataset.fingerprint})"}
        fork = {"swa.start": f"after epoch {self.settings.trunk_epochs}"}  # shares that round alike are one trunk
        return data | settings_of(self.settings, "data", "trunk") | fork | self.contents

    @property
    def held_out(self) -> dict[str, Split]:
        """The splits that every method predicts."""
        own = {name: split for name, split in self.dataset.splits.items() if name not in ("train", "holdout")}
        return own | (self.shift.splits if self.shift else {})

    @property
    def batch_size(self) -> int:
        return min(self.settings.train.batch_size, len(self.dataset.splits["train"]) or self.settings.train.batch_size)

    @property
    def steps_per_epoch(self) -> int:
        return len(self.dataset.splits["train"]) // self.batch_size

    @cached_property
    def class_bias(self) -> bool:
        """Unless told, wherever a model may have learned other shares of the classes than it will meet."""
        if self.settings.eval.class_bias is not None:
            return self.settings.eval.class_bias
        labels = (self.dataset.splits[name].labels for name in ("train", "val"))
        return bool(self.settings.model.checkpoint) or any(map(is_imbalanced, labels))

    @cached_property
    def trunk(self) -> Stage:
        """With a checkpoint, this and the baseline take no step."""
        key = fingerprint(self.identity)
        return Stage("trunk", key, self.settings.seed, self._decay(0, self._fork), self.run.stage("trunk", key))

    @cached_property
    def baseline(self) -> Stage | None:
        if not self.settings.train.baseline:
            return None
        schedule = _NO_STEPS if self.settings.model.checkpoint else self._decay(self._fork, self._total)
        return self._branch("sgd", f"sgd-{self.trunk.key}", schedule, self.trunk)

    @cached_property
    def cycles(self) -> Stage:
        settings, shape = self.settings, self.settings.swa.shape
        floor = settings.floor_lr if shape == "cyclic" else settings.peak_lr
        schedule = Cycles(self._fork, self._total, settings.cycles, settings.peak_lr, floor)
        tail, least = self._total - self._fork, 2 if shape == "cyclic" else 1
        if not tail:
            raise InputError("Without training data there are no snapshots to sweep, or for eval.extra_methods.")
        if tail < least * schedule.count:
            raise InputError(
                f"The tail has {tail} step(s), too few for {schedule.count} cycles of at least {least}. "
                "Raise cycle_epochs or train.epochs, or lower train.batch_size."
            )
        # Keyed by the schedule, so that settings which come to the same one share a branch.
        key = f"{shape}-{schedule.count}x-{fingerprint(self.trunk.key, astuple(schedule))}"
        checked = [self.baseline] if settings.model.checkpoint and self.baseline else []  # by its evaluation
        return self._branch("cycles", key, schedule, self.trunk, *checked)

    @cached_property
    def branches(self) -> list[Stage]:
        """All whose methods compete in this run, each after those that it needs."""
        settings, wanted = self.settings, self.settings.eval.extra_methods
        ensembles = [self.cycles] if self.steps_per_epoch or wanted else []
        if "swag" in wanted:
            key = f"swag-{fingerprint(self.cycles.key, settings.eval.swag_samples)}"
            ensembles.append(self._branch("swag", key, _NO_STEPS, self.cycles))
        if members := [baseline for seed in self.seeds if (baseline := self.for_seed(seed).baseline)]:
            key = f"deep-{fingerprint([member.key for member in members])}"
            ensembles.append(replace(self._branch("deep_ensemble", key, _NO_STEPS, *members), seed=self.seeds[0]))
        branches = [self.baseline, *ensembles] if self.baseline else ensembles
        if "distilled" not in wanted:
            return branches
        steps, options = settings.distill_epochs * self.steps_per_epoch, settings.distill
        schedule = Decay(0, steps, steps, settings.distill_lr)
        key = fingerprint([stage.key for stage in ensembles], astuple(schedule), options.softness, options.mixup)
        return [*branches, self._branch("distilled", f"distilled-{key}", schedule, *ensembles)]

    @cached_property
    def stages(self) -> list[Stage]:
        """Of every seed, each after those that it needs."""
        plans = [self.for_seed(seed) for seed in self.seeds] or [self]
        stages = dict.fromkeys(stage for plan in plans for stage in (plan.trunk, *plan.branches))
        return [stage for wave in in_waves(list(stages)) for lane in wave for stage in lane]

    @property
    def fingerprint(self) -> str:
        """Of everything that the report depends on."""
        return fingerprint([branch.key for branch in self.branches], self.scoring)

    @cached_property
    def scoring(self) -> str:
        """A fingerprint of what the report depends on besides training."""
        extra = [split.extra for split in self.held_out.values()]
        return fingerprint(settings_of(self.settings, "evaluation"), self.shift and self.shift.fingerprint, extra)

    @property
    def _fork(self) -> int:
        return 0 if self.settings.model.checkpoint else self.settings.trunk_epochs * self.steps_per_epoch

    @property
    def _total(self) -> int:
        return self._fork + self.settings.tail_epochs * self.steps_per_epoch

    def _decay(self, start: int, stop: int) -> Decay:
        train = self.settings.train
        drop_every = train.decay_epochs * self.steps_per_epoch if train.decay == "step" else None
        return Decay(start, stop, self._total, self.settings.lr, int(train.warmup * self._total), drop_every)

    def _branch(self, kind: Kind, key: str, schedule: Schedule, *parents: Stage) -> Stage:
        options = self.settings.eval
        evaluation = fingerprint(
            kind == "sgd" and options.dropout_samples,
            self.class_bias,
            self.shift and self.shift.fingerprint,
            options.corruptions and options.corrupted_size,
        )
        return Stage(kind, key, self.settings.seed, schedule, self.run.stage(kind, key), parents, evaluation)
