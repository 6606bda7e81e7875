"""A stage: one piece of a run's work, named by a hash of exactly what it depends on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from swacal_ray.config import Flat, differing, fingerprint, settings_of
from swacal_ray.errors import DamagedFileError
from swacal_ray.stages import format1
from swacal_ray.stages.plan import Plan
from swacal_ray.store import Folder, Json
from swacal_ray.user_code import code_digests

if TYPE_CHECKING:  # a run is planned without waiting for PyTorch
    from swacal_ray.stages.worker import Worker


class Stage:
    version: ClassVar[int] = 1
    """Of its code. Raise it when a change gives other results: that redoes this stage and those after it."""
    reads: tuple[str, ...] = ()
    """The settings that it depends on, by their scope or their key."""
    needs_workers: ClassVar[bool] = True
    """Whether it runs a network. If no stage that is left does, Ray is not started."""
    has_own_folder = False
    """Else it keeps its files with its parent's, and a run under another key replaces them."""
    steps = 0
    """Optimizer steps."""

    def __init__(self, plan: Plan, kind: str, parents: Sequence[Stage] = (), after: Sequence[Stage] = ()) -> None:
        """It waits for its `parents`, which are part of its key, and for the stages in `after`, which are not."""
        self.plan, self.kind, self.parents, self.after = plan, kind, list(parents), list(after)
        self.code = code_digests(f"{type(self).__module__}:")
        """Hashes of the user's code that it runs."""

    def values(self) -> Json:
        """What else it depends on, as plain values."""
        return {}

    @property
    def networks(self) -> list[str]:
        """The files of the networks that it gives to a method, as paths below the run folder."""
        return []

    def outputs(self, record: Json) -> list[str]:
        """The files without which it is not done, likewise."""
        return self.networks

    def run(self, worker: Worker) -> Json:
        """Store the outputs. Every worker calls this, and what it returns goes into the stage's record."""
        raise NotImplementedError

    @cached_property
    def settings(self) -> Flat:
        return differing(settings_of(self.plan.settings, *self.reads))

    @cached_property
    def key(self) -> str:
        parents = [parent.key for parent in self.parents]
        return fingerprint(self.kind, self.version, parents, self.settings, self.values(), self.code)

    @cached_property
    def lineage(self) -> list[Stage]:
        """All that it cannot do without, and last itself."""
        return [*distinct(stage for parent in self.parents for stage in parent.lineage), self]

    @cached_property
    def branch(self) -> str:
        """The name of its folder."""
        if not self.has_own_folder:
            return self.parents[0].branch
        return (self.is_as_in_format_1 and format1.branch_key(self.plan, self.kind)) or f"{self.kind}-{self.key}"

    @property
    def path(self) -> str:
        return f"branches/{self.branch}"

    @property
    def home(self) -> Folder:
        return self.plan.run.root / self.path

    @property
    def record_file(self) -> str:
        return f"{self.kind}.json"

    @property
    def is_as_in_format_1(self) -> bool:
        unchanged = (s.version == 1 and not s.code and s.settings.keys() <= format1.SETTINGS for s in self.lineage)
        plan = self.plan
        return plan.began_in_format_1 and plan.fold is None and plan.dataset.pack.version == 1 and all(unchanged)

    def record(self) -> Json | None:
        """What it noted when it last ran, which is written after its outputs."""
        try:
            return self.home.read_json(self.record_file)
        except DamagedFileError:
            return None
        except FileNotFoundError:
            return self.format_1_record() if self.is_as_in_format_1 else None

    def format_1_record(self) -> Json | None:
        return None

    def is_done(self) -> bool:
        record = self.record()
        if not record or record.get("key", self.key) != self.key or record.get("inputs", {}) != self._inputs():
            return False
        return self.plan.run.has_all(self.outputs(record))

    def begin(self) -> None:
        """From now on it is not done, whatever is left of an earlier time."""
        if self.record():
            self.home.write_json(self.record_file, {"key": None})

    def finish(self, record: Json) -> None:
        self.home.write_json(self.record_file, {"key": self.key, "inputs": self._inputs()} | record)

    def _inputs(self) -> Json:
        """Training on a GPU never gives quite the same weights twice, so what is made from them is made again whenever
        they are. Training itself costs too much for that. Records of format 1 had no such note of one another."""
        records = {} if self.steps else {parent.key: parent.record() or {} for parent in self.parents}
        return {key: fingerprint(record) for key, record in records.items() if record.get("format") != 1}


def distinct(stages: Iterable[Stage]) -> list[Stage]:
    """The first of each key."""
    first: dict[str, Stage] = {}
    for stage in stages:
        first.setdefault(stage.key, stage)
    return list(first.values())


def steps_of(*stages: Stage) -> int:
    """The optimizer steps that it takes to get these from nothing."""
    return sum(one.steps for one in distinct(one for stage in stages for one in stage.lineage))
