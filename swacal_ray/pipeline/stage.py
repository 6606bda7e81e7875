"""A stage of a run: some training, some methods to evaluate, or both."""

from dataclasses import dataclass
from typing import Literal

from swacal_ray.store.stage import EVALUATION, FINAL, STATE, TRAINING, StageFiles, steps_in
from swacal_ray.training.schedule import Schedule

Kind = Literal["trunk", "sgd", "cycles", "swag", "deep_ensemble", "distilled"]

_RESULTS = {"trunk": {TRAINING, STATE}, "sgd": {TRAINING, FINAL}, "cycles": {TRAINING}, "distilled": {TRAINING, FINAL}}
"""What training leaves. The other kinds only evaluate what their parents left."""


@dataclass(frozen=True)
class Stage:
    kind: Kind
    key: str
    seed: int
    schedule: Schedule
    files: StageFiles
    parents: tuple["Stage", ...] = ()
    evaluation: str | None = None
    """A fingerprint of the settings that a branch's predictions depend on. The trunk has none."""

    @property
    def steps(self) -> int:
        return self.schedule.stop - self.schedule.start

    @property
    def trains(self) -> bool:
        return self.kind in _RESULTS

    @property
    def lineage(self) -> set["Stage"]:
        """This stage, and all that it cannot do without."""
        return {self}.union(*(parent.lineage for parent in self.parents))

    def is_trained(self) -> bool:
        has_snapshots = set(self.schedule.snapshot_steps) <= set(steps_in(self.files.snapshots))
        return has_snapshots and _RESULTS.get(self.kind, set()) <= set(self.files.home.names())

    def is_done(self) -> bool:
        if self.evaluation is None or not self.files.home.has(EVALUATION):
            return self.evaluation is None and self.is_trained()
        return self.files.evaluation()["fingerprint"] == self.evaluation and self.is_trained()


def in_waves(stages: list[Stage]) -> list[list[list[Stage]]]:
    """Waves that follow one another. A wave has a list of stages for each seed, and those can train side by side."""
    waves: dict[int, dict[int, list[Stage]]] = {}
    for stage in stages:
        is_taught_by_all = any(parent.kind == "deep_ensemble" for parent in stage.parents)
        wave = 1 if stage.kind == "deep_ensemble" else 2 if is_taught_by_all else 0
        waves.setdefault(wave, {}).setdefault(stage.seed, []).append(stage)
    return [list(waves[wave].values()) for wave in sorted(waves)]
