"""The stages that train: the trunk, and the branches that go on from it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from swacal_ray.config import START, differing, fingerprint, settings_of
from swacal_ray.errors import DivergedError
from swacal_ray.events import Notice, Stepped
from swacal_ray.networks.architecture import Architecture
from swacal_ray.stages.plan import Plan
from swacal_ray.stages.probe import FitProbe
from swacal_ray.stages.stage import Stage
from swacal_ray.store import Json
from swacal_ray.store.steps import step_file, steps_in
from swacal_ray.swa.schedule import Decay, Schedule
from swacal_ray.training.throughput import Throughput

if TYPE_CHECKING:
    from torch import Tensor

    from swacal_ray.stages.worker import Worker
    from swacal_ray.training.batches import Batches
    from swacal_ray.training.checkpoints import Checkpoints
    from swacal_ray.training.state import TrainState

ARCHITECTURE = "architecture.json"  # written after the initial weights, so it marks both as stored
INITIAL, STATE, FINAL = "initial.safetensors", "state.safetensors", "final.safetensors"


class Train(Stage):
    has_own_folder, record_file = True, "training.json"
    follows_trunk = True
    """Whether its steps count on from the trunk's, and are plain ones."""
    rate_setting = "train.lr"
    softness = 1.0

    def __init__(self, plan: Plan, kind: str, schedule: Schedule, title: str, parents: Sequence[Stage] = ()) -> None:
        super().__init__(plan, kind, parents)
        self.schedule, self.steps = schedule, schedule.stop - schedule.start
        self.title = title if plan.fold is None else f"{title}, without fold {plan.fold + 1}"

    def values(self) -> Json:
        """Settings that come to the same schedule share a stage."""
        return asdict(self.schedule)

    @property
    def networks(self) -> list[str]:
        """The snapshots, or else the last weights."""
        snapshots = [f"snapshots/{self.branch}/{step_file(step)}" for step in self.schedule.snapshot_steps]
        return snapshots or [f"{self.path}/{FINAL}"]

    def begin_state(self, state: TrainState, worker: Worker) -> None:
        raise NotImplementedError

    def steps_from(self, start: int, batches: Batches, worker: Worker) -> Iterator[tuple[Tensor, Tensor]]:
        """The pixels and targets of each step from `start` on."""
        return batches.mixed(start, self.schedule.stop, len(self.plan.dataset.classes))

    def keep(self, state: TrainState, worker: Worker) -> None:
        if not self.schedule.snapshot_steps:
            worker.write(self.networks[0], lambda: (state.classifier.weights(), {}))

    def run(self, worker: Worker) -> Json:
        state, checkpoints = self._resumed(worker)
        throughput = self._train(state, checkpoints, worker, self.schedule.stop) if self.steps else Throughput()
        self.keep(state, worker)
        record = {"steps": state.updates, "workers": state.world.size, "device": state.world.device.type}
        return record | {"history": state.history, "pace": asdict(throughput)}

    def pause_at(self, step: int, worker: Worker) -> TrainState:
        """Train only so far, and leave a checkpoint."""
        state, checkpoints = self._resumed(worker)
        self._train(state, checkpoints, worker, step)
        worker.on_first(lambda: checkpoints.pause(state))
        return state

    def _resumed(self, worker: Worker) -> tuple[TrainState, Checkpoints]:
        from swacal_ray.training.checkpoints import Checkpoints

        folder = self.plan.run.root / f"checkpoints/{self.kind}-{self.branch}"
        checkpoints = Checkpoints(folder, 60 * self.plan.settings.train.checkpoint_minutes)
        state = worker.new_state(self.plan, self.softness)
        if not (checkpoint := worker.on_first(lambda: checkpoints.newest(self._first_lost_snapshot(), worker.emit))):
            self.begin_state(state, worker)
            return state, checkpoints
        state.restore(*checkpoint)
        if "paused" not in checkpoint[1]:
            worker.emit(Notice(f"Resuming {self.kind} at step {state.step:,}."))
        return state, checkpoints

    def finish(self, record: Json) -> None:
        super().finish(record)
        self.plan.run.root.remove(f"checkpoints/{self.kind}-{self.branch}")

    def _train(self, state: TrainState, checkpoints: Checkpoints, worker: Worker, stop: int) -> Throughput:
        from swacal_ray import swa
        from swacal_ray.training.loop import train

        scheduler = swa.Scheduler(
            state.optimizer, self.schedule.stop, schedule=self.schedule, last_epoch=state.step - 1
        )
        snapshots = swa.Snapshots(self.plan.run.root / "snapshots" / self.branch, scheduler, lambda c: c.weights())

        def settled(ends_epoch: bool) -> None:
            if worker.world.is_first and state.step < stop:  # the others hold the same state
                checkpoints.step(state, ends_epoch, snapshots.uploads)
            worker.emit(Stepped(self.key, state.step, state.history[-1] if ends_epoch else None))
            if ends_epoch:
                worker.report({"stage": self.kind} | state.history[-1])

        batches = worker.batches(self.plan)
        steps = islice(self.steps_from(state.step, batches, worker), max(stop - state.step, 0))
        worker.emit(Stepped(self.key, state.step))
        try:
            return train(state, steps, scheduler, snapshots, batches, worker.watched(self.plan), settled)
        except DivergedError as error:
            raise DivergedError(f"{error} Lower {self.rate_setting}.") from None
        finally:  # a checkpoint on its way is worth keeping, above all when training has just failed
            snapshots.wait()

    def _first_lost_snapshot(self) -> int:
        stored = steps_in(self.plan.run.root / "snapshots" / self.branch)
        return min(set(self.schedule.snapshot_steps) - set(stored), default=self.schedule.stop + 1)


class Trunk(Train):
    reads = ("data", "trunk")

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan, "trunk", plan.decay(0, plan.fork), "Trunk", [FitProbe(plan)] * plan.settings.train.probe)

    def values(self) -> Json:
        return super().values() | self.plan.sources

    @property
    def path(self) -> str:
        return f"trunk/{self.branch}"

    def outputs(self, record: Json) -> list[str]:
        frozen = [self.initial] if self.plan.settings.model.freeze else []
        return [f"{self.origin}/{ARCHITECTURE}", *frozen, f"{self.path}/{STATE}"]

    @cached_property
    def origin(self) -> str:
        """The folder of the first weights. They serve every fold, and every way of training them."""
        if self.plan.began_in_format_1 and (whole := Trunk(replace(self.plan, fold=None))).is_as_in_format_1:
            return whole.path
        sources = replace(self.plan, fold=None).sources
        return f"trunk/first-{fingerprint(differing(settings_of(self.plan.settings, *START)), sources)}"

    @property
    def initial(self) -> str:
        return f"{self.origin}/{INITIAL}"

    def architecture(self) -> Architecture:
        stored = (self.plan.run.root / self.origin).read_json(ARCHITECTURE)["architecture"]
        return Architecture(**stored | {name: tuple(stored[name]) for name in ("mean", "std")})

    def begin_state(self, state: TrainState, worker: Worker) -> None:
        state.classifier.load(worker.read(self.parents[0].networks[0] if self.parents else self.initial)[0])

    def keep(self, state: TrainState, worker: Worker) -> None:
        worker.write(f"{self.path}/{STATE}", state.capture)


class Branch(Train):
    """Goes on from the trunk's whole state, along a schedule that starts at `plan.fork`."""

    def __init__(self, plan: Plan, kind: str, schedule: Schedule, title: str = "") -> None:
        if schedule.start != plan.fork:
            raise ValueError(f"A branch starts where the trunk ends, at step plan.fork = {plan.fork}.")
        super().__init__(plan, kind, schedule, title or f"Branch {kind}", [Trunk(plan)])

    def begin_state(self, state: TrainState, worker: Worker) -> None:
        state.restore(*worker.read(f"{self.parents[0].path}/{STATE}"))
        state.updates, state.history = 0, []


def baseline(plan: Plan) -> Branch:
    """The decay goes on to its end. A checkpoint is its own baseline, and takes no step."""
    schedule = Decay(0, 0, 0, 0) if plan.settings.model.checkpoint else plan.decay(plan.fork, plan.total_steps)
    return Branch(plan, "sgd", schedule, "SGD branch")


def tail(plan: Plan) -> Branch:
    """The rate cycles, with a snapshot at each minimum."""
    branch = Branch(plan, "cycles", plan.cycles, "Averaging branch")
    branch.reads, branch.rate_setting = ("tail",), "swa.peak_lr"
    return branch
