"""Runs the executor under Ray Train, which places them, joins them for DDP, and restarts them after a failure.

Ray Train stores nothing of the run. A restarted worker reads the run folder, just as a repeated command does.
"""

import tempfile
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import ray.train
import torch
import torch.distributed as dist
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.train.torch.config import _TorchBackend
from ray.train.v2._internal import constants
from ray.train.v2._internal.callbacks.datasets import DatasetsCallback
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.train.v2._internal.execution.controller import TrainController
from ray.train.v2._internal.execution.worker_group import worker_group
from ray.util import placement_group

from swacal_ray.cluster.capacity import Workers, size_workers
from swacal_ray.cluster.connect import Parcel, silenced
from swacal_ray.cluster.session import Session
from swacal_ray.cluster.stream import RayStream
from swacal_ray.environment import keep_freed_memory
from swacal_ray.errors import DamagedFileError, StorageError, SwacalError
from swacal_ray.events import Damaged, Emit, Notice, Status
from swacal_ray.redact import redact
from swacal_ray.run.executor import in_waves, work
from swacal_ray.stages.stage import Stage
from swacal_ray.stages.train import Trunk
from swacal_ray.stages.worker import Worker
from swacal_ray.swa.world import World

_PATIENCE = timedelta(minutes=30)  # as Ray's own: the others wait while the first worker deals with slow storage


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

    @classmethod
    def on(cls, session: Session, batch_size: int) -> "Training":
        settings, possible = session.settings, session.possible_nodes()
        workers = size_workers(settings, batch_size, session.alive_nodes(), possible)
        if session.is_callers and not workers.gpu:  # it is no use waiting for CPUs that the caller holds
            workers = replace(workers, cpus=min(workers.cpus, max(session.free_cpus() // workers.count, 1)))
        return cls(workers, workers.copies(possible), session.name, session.is_private, settings.retries, session.post)

    def run(self, session: Session, stages: Sequence[Stage]) -> None:
        """Seeds train side by side. With room for one, the same workers do it all, and start only once."""
        is_serial, stopped = min(self.copies, len({s.plan.settings.seed for s in stages})) == 1, Event()

        def work_off() -> None:
            for wave in [[list(stages)]] if is_serial else in_waves(stages):
                with ThreadPoolExecutor(self.copies) as threads:
                    list(threads.map(partial(self.fit, stopped=stopped), wave))

        session.emit(Status(f"Starting {self.workers}"))
        with silenced("ray.train"):
            session.watch(work_off, str(self.workers), stopped.set)

    def fit(self, stages: Sequence[Stage], stopped: Event | None = None) -> None:
        workers, parcel = self.workers, Parcel(stages)
        resources = {"CPU": workers.cpus, "GPU": int(workers.gpu)}
        with tempfile.TemporaryDirectory(prefix="swacal-") as scratch:
            trainer = _Trainer(
                lambda: self._work(parcel.opened),
                torch_config=_OneMachine(folder=scratch) if self.one_machine else TorchConfig(),
                scaling_config=ray.train.ScalingConfig(
                    num_workers=workers.count, use_gpu=workers.gpu, resources_per_worker=resources
                ),
                run_config=ray.train.RunConfig(
                    name=f"{self.name}-{uuid.uuid4().hex[:8]}",
                    storage_path=scratch,
                    failure_config=ray.train.FailureConfig(max_failures=self.retries),
                    callbacks=[_TellFailures(self.post)],
                ),
            )
            trainer.stopped = stopped or Event()
            try:
                error = trainer.fit().return_value
            except ray.train.TrainingFailedError as failure:
                raise SwacalError(f"Training failed, also after {self.retries} restart(s).\n{failure}") from None
        if error:
            raise error

    def _work(self, stages: Sequence[Stage]) -> SwacalError | None:
        workers, node_id = self.workers, ray.get_runtime_context().get_node_id()
        torch.set_num_threads(workers.cpus)
        keep_freed_memory()
        torch.backends.cudnn.benchmark = True
        world = World.current(get_device() if workers.gpu else None)
        stream = RayStream(workers.decoders or workers.cpus, cpus=min(workers.decoders, 1))
        (node,) = (node["Resources"] for node in ray.nodes() if node["NodeID"] == node_id)
        neighbours = int(node["GPU"] if workers.gpu else node["CPU"] // workers.cpus)  # other trials' included
        try:
            work(stages, Worker(stages[0].plan, Trunk, world, self.post, stream, neighbours))
        except DamagedFileError as error:  # may have struck one worker alone, so the driver stops them all
            self.post(Damaged(error.file))
            return error
        except StorageError:
            raise  # may pass, and may have struck one worker alone
        except SwacalError as error:  # struck all workers alike, and would again: a restart is no use
            return error
        return None


class _TellFailures(ray.train.UserCallback):  # type: ignore[misc]
    def __init__(self, post: Emit) -> None:
        self._post = post

    def after_exception(self, run_context: object, worker_exceptions: dict[int, Exception]) -> None:
        rank, error = min(worker_exceptions.items())
        lines = [line for line in redact(str(error)).splitlines() if line.strip()] or [type(error).__name__]
        self._post(Notice(f"Worker {rank} failed: {lines[-1].strip()[:200]}"))


class _Trainer(TorchTrainer):  # type: ignore[misc]
    """Can be stopped from another thread, and does without two of Ray's helpers, which take seconds to start.

    The placement group cleaner needs the API server, which a private Ray lacks, and outlives a killed driver for good;
    `cluster/groups.py` does its job. The manager of data sets has none to manage, as each worker streams its own.
    """

    stopped: Event

    def _create_default_callbacks(self) -> list[object]:
        unwanted = PlacementGroupCleanerCallback, DatasetsCallback
        return [callback for callback in super()._create_default_callbacks() if not isinstance(callback, unwanted)]

    def _initialize_and_run_controller(self, **options: Any) -> Any:
        variables = {constants.RAY_WARN_BLOCKING_GET_INSIDE_ASYNC_ENV_VAR: "0"} | constants.get_env_vars_to_propagate()
        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        actor = ray.remote(num_cpus=0, label_selector=here, runtime_env={"env_vars": variables})(_Controller)
        controller = actor.options(name=self.run_config.name).remote(self.run_config.name, **options)
        running = controller.run.remote()
        while not ray.wait([running], timeout=1)[0]:
            if self.stopped.is_set():
                ray.kill(controller)  # and with it the workers, which it owns
        ray.get(running)
        return ray.get(controller.get_result.remote())


class _Controller(TrainController):  # type: ignore[misc]
    """Names its placement groups, so that they can be told from those of whoever else uses this Ray."""

    def __init__(self, name: str, **options: Any) -> None:
        worker_group.placement_group = lambda **shape: placement_group(name=f"{name}-{uuid.uuid4().hex}", **shape)
        super().__init__(**options)


@dataclass
class _OneMachine(TorchConfig):  # type: ignore[misc]
    """Workers meet through a file. PyTorch's usual TCP rendezvous listens on every network interface."""

    folder: str = ""

    @property
    def backend_cls(self) -> type:
        return _FileBackend


class _FileBackend(_TorchBackend):  # type: ignore[misc]
    def on_start(self, worker_group: Any, backend_config: _OneMachine) -> None:
        backend = "nccl" if worker_group.get_resources_per_worker().get("GPU") else "gloo"
        meeting, size = Path(backend_config.folder, uuid.uuid4().hex).as_uri(), len(worker_group)
        ray.get([worker_group.execute_single_async(rank, _meet, backend, meeting, rank, size) for rank in range(size)])


def _meet(backend: str, meeting: str, rank: int, size: int) -> None:
    dist.init_process_group(backend, init_method=meeting, rank=rank, world_size=size, timeout=_PATIENCE)
