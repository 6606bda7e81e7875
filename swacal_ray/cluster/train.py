"""Runs the executor under Ray Train, which places the workers, joins them for DDP, and restarts or resizes them.

Ray Train stores nothing of the run. A restarted worker reads the run folder, just as a repeated command does.
"""

import json
import tempfile
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import ray.train
import torch
from ray.train.torch import TorchConfig, get_device

from swacal_ray.cluster.capacity import Workers
from swacal_ray.cluster.connect import Parcel, silenced
from swacal_ray.cluster.session import Session
from swacal_ray.cluster.stream import RayStream
from swacal_ray.cluster.trainer import OneMachine, Trainer
from swacal_ray.environment import keep_freed_memory
from swacal_ray.errors import DamagedFileError, StorageError, SwacalError
from swacal_ray.events import Damaged, Emit, Notice, Status
from swacal_ray.redact import redact
from swacal_ray.run.executor import in_waves, work
from swacal_ray.stages.stage import Stage
from swacal_ray.stages.train import Trunk
from swacal_ray.stages.worker import Worker
from swacal_ray.store import Json
from swacal_ray.swa.world import World

_RESIZE_SECONDS = 20  # between looks for new nodes
_REPORT_SECONDS = 10  # a report makes all workers wait for one another, and for Ray


@dataclass(frozen=True)
class Training:
    """How one session trains. Any process of the cluster can `fit` with it."""

    workers: Workers
    copies: int
    """How many such groups of workers fit at once."""
    name: str
    one_machine: bool
    retries: int
    post: Emit
    callbacks: tuple[Any, ...] = ()

    @classmethod
    def on(cls, session: Session, batch_size: int, is_elastic: bool = True) -> "Training":
        session.wait_for_a_first_worker()
        workers = session.workers(batch_size)
        workers = workers if is_elastic else replace(workers, most=0)
        if session.is_callers and not workers.gpu:  # it is no use waiting for CPUs that the caller holds
            workers = replace(workers, cpus=min(workers.cpus, max(session.free_cpus() // workers.count, 1)))
        copies = 1 if workers.most else workers.copies(session.possible_nodes())
        return cls(workers, copies, session.name, session.is_private, session.settings.retries, session.post)

    def run(self, session: Session, stages: Sequence[Stage]) -> None:
        """Seeds train side by side. With room for one, the same workers do it all, and start only once."""
        is_serial, stopped = min(self.copies, len({s.plan.settings.seed for s in stages})) == 1, Event()

        def work_off() -> None:
            for wave in [[list(stages)]] if is_serial else in_waves(stages):
                with ThreadPoolExecutor(self.copies) as threads:
                    list(threads.map(partial(self.fit, stopped=stopped), wave))

        def lacks_nodes() -> bool:
            is_behind_others = bool(self.workers.most) and not session.has_reserved_room()
            return is_behind_others or not self.workers.copies(session.alive_nodes())

        session.emit(Status(f"Starting {self.workers}"))
        with silenced("ray.train"):
            session.watch(work_off, str(self.workers), stopped.set, lacks_nodes)

    def fit(self, stages: Sequence[Stage], stopped: Event | None = None) -> None:
        workers, parcel, name = self.workers, Parcel(stages), f"{self.name}-{uuid.uuid4().hex[:8]}"
        with tempfile.TemporaryDirectory(prefix="swacal-") as scratch:
            # Ray Train's checkpoint points to ours, which only the run folder can keep whole through any fault.
            (pointer := Path(scratch, name, "checkpoint")).mkdir(parents=True)
            (pointer / "pointer.json").write_text(json.dumps({"uri": f"{stages[0].plan.run.root}/checkpoints"}))
            own = replace(self, callbacks=())
            trainer = Trainer(
                lambda: own._work(parcel.opened, str(pointer)),
                torch_config=OneMachine(folder=scratch) if self.one_machine else TorchConfig(),
                scaling_config=ray.train.ScalingConfig(
                    num_workers=(workers.count, workers.most) if workers.most else workers.count,
                    use_gpu=workers.gpu,
                    resources_per_worker={"CPU": workers.cpus, "GPU": int(workers.gpu)},
                    elastic_resize_monitor_interval_s=_RESIZE_SECONDS,
                ),
                run_config=ray.train.RunConfig(
                    name=name,
                    storage_path=scratch,
                    failure_config=ray.train.FailureConfig(max_failures=self.retries),
                    callbacks=[_TellFailures(self.post), *self.callbacks],
                ),
            )
            trainer.stopped = stopped or Event()
            try:
                error = trainer.fit().return_value
            except ray.train.TrainingFailedError as failure:
                raise SwacalError(f"Training failed, also after {self.retries} restart(s).\n{failure}") from None
        if error:
            raise error

    def _work(self, stages: Sequence[Stage], pointer: str) -> SwacalError | None:
        workers, node_id = self.workers, ray.get_runtime_context().get_node_id()
        torch.set_num_threads(workers.cpus)
        keep_freed_memory()
        torch.backends.cudnn.benchmark = True
        world = World.current(get_device() if workers.gpu else None)
        stream = RayStream(workers.decoders or workers.cpus, cpus=min(workers.decoders, 1))
        (node,) = (node["Resources"] for node in ray.nodes() if node["NodeID"] == node_id)
        neighbours = int(node["GPU"] if workers.gpu else node["CPU"] // workers.cpus)  # other trials' included
        worker = Worker(stages[0].plan, Trunk, world, self.post, stream, neighbours)
        worker.report = _Reporter(world, pointer)
        if workers.most:
            worker.emit(Notice(f"Training on {world.size} worker(s)."))
        try:
            work(stages, worker)
        except DamagedFileError as error:  # may have struck one worker alone, so the driver stops them all
            self.post(Damaged(error.file))
            return error
        except StorageError:
            raise  # may pass, and may have struck one worker alone
        except SwacalError as error:  # struck all workers alike, and would again: a restart is no use
            return error
        return None


class _Reporter:
    """Tells Ray Train of an epoch's figures, for its callbacks and for Tune."""

    def __init__(self, world: World, pointer: str) -> None:
        self._world, self._pointer, self._due = world, pointer, 0.0

    def __call__(self, metrics: Json) -> None:
        if self._world.on_first(lambda: time.monotonic() >= self._due):
            self._due = time.monotonic() + _REPORT_SECONDS
            checkpoint = ray.train.Checkpoint.from_directory(self._pointer) if self._world.is_first else None
            ray.train.report(metrics, checkpoint, checkpoint_upload_mode=ray.train.CheckpointUploadMode.NO_UPLOAD)


class _TellFailures(ray.train.UserCallback):  # type: ignore[misc]
    def __init__(self, post: Emit) -> None:
        self._post = post

    def after_exception(self, run_context: object, worker_exceptions: dict[int, Exception]) -> None:
        rank, error = min(worker_exceptions.items())
        lines = [line for line in redact(str(error)).splitlines() if line.strip()] or [type(error).__name__]
        self._post(Notice(f"Worker {rank} failed: {lines[-1].strip()[:200]}"))
