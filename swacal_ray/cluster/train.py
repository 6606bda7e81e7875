"""Runs the workers' job under Ray Train, which places them, joins them for DDP, and restarts them after a failure.

Ray Train stores nothing of the run. A restarted worker reads the run folder, just as a repeated command does.
"""

import tempfile
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

import ray.train
import torch
import torch.distributed as dist
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.train.torch.config import _TorchBackend
from ray.train.v2._internal.callbacks.datasets import DatasetsCallback
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback

from swacal_ray.cluster.capacity import Team
from swacal_ray.cluster.connect import silence
from swacal_ray.cluster.stream import RayStream
from swacal_ray.config.sections import Tracking
from swacal_ray.errors import SwacalError
from swacal_ray.pipeline.events import Emit, Notice
from swacal_ray.pipeline.plan import Plan
from swacal_ray.pipeline.stage import Stage, in_waves
from swacal_ray.pipeline.worker import work
from swacal_ray.redact import redact
from swacal_ray.store.folder import StorageError
from swacal_ray.training.world import World

# glibc would hand a step's activations back to the kernel, and fault them in again page by page in the next.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
KEEP_FREED_MEMORY["MALLOC_TOP_PAD_"] = str(2**27)  # Ray trains in a thread, whose heaps heed only this
_PATIENCE = timedelta(minutes=30)  # as Ray's own: the others wait while the first worker deals with slow storage


def fit_side_by_side(plan: Plan, stages: list[Stage], width: int, team: Team, one_machine: bool, post: Emit) -> None:
    """Up to `width` seeds at once. With room for one, the same workers do it all, and start only once."""
    if min(width, len({stage.seed for stage in stages})) == 1:
        return fit(plan, stages, team, one_machine, post)
    for wave in in_waves(stages):
        with ThreadPool(width) as pool:  # unlike an executor's, its threads do not hold up Ctrl-C or a failure
            list(pool.imap_unordered(lambda lane: fit(plan, lane, team, one_machine, post), wave))
    return None


def fit(plan: Plan, stages: Sequence[Stage], team: Team, one_machine: bool, post: Emit) -> None:
    silence("ray.train")
    retries = plan.settings.cluster.retries
    plan = without_secrets(plan)
    with tempfile.TemporaryDirectory(prefix="swacal-") as scratch:
        trainer = _Trainer(
            lambda: _worker(plan, stages, team, post),
            torch_config=_OneMachine(folder=scratch) if one_machine else TorchConfig(),
            scaling_config=ray.train.ScalingConfig(
                num_workers=team.workers,
                use_gpu=team.gpu,
                resources_per_worker={"CPU": team.cpus, "GPU": int(team.gpu)},
            ),
            run_config=ray.train.RunConfig(
                name=f"swacal-{uuid.uuid4().hex[:8]}",
                storage_path=scratch,
                failure_config=ray.train.FailureConfig(max_failures=retries),
                callbacks=[_TellFailures(post)],
                worker_runtime_env={"env_vars": KEEP_FREED_MEMORY},
            ),
        )
        try:
            error = trainer.fit().return_value
        except ray.train.TrainingFailedError as failure:
            raise SwacalError(f"Training failed, also after {retries} restart(s).\n{failure}") from None
    if error:
        raise error


def without_secrets(plan: Plan) -> Plan:
    """The cluster has no use for the tracker's address, which may hold a password."""
    return replace(plan, settings=plan.settings.model_copy(update={"tracking": Tracking()}))


def _worker(plan: Plan, stages: Sequence[Stage], team: Team, post: Emit) -> SwacalError | None:
    context = ray.train.get_context()
    torch.set_num_threads(team.cpus)
    torch.backends.cudnn.benchmark = True
    device = get_device() if team.gpu else torch.device("cpu")
    world = World(context.get_world_rank(), context.get_world_size(), device)
    stream = RayStream(team.decoders or team.cpus, cpus=min(team.decoders, 1))
    try:
        work(plan, stages, world, post, stream, _neighbours(team))
    except StorageError:
        raise  # may pass, and may have struck one worker alone
    except SwacalError as error:  # struck all workers alike, and would again: a restart is no use
        return error
    return None


def _neighbours(team: Team) -> int:
    """How many workers this node may hold, those of other trials included."""
    (node,) = (node["Resources"] for node in ray.nodes() if node["NodeID"] == ray.get_runtime_context().get_node_id())
    return int(node["GPU"] if team.gpu else node["CPU"] // team.cpus)


class _TellFailures(ray.train.UserCallback):  # type: ignore[misc]
    def __init__(self, post: Emit) -> None:
        self._post = post

    def after_exception(self, run_context: object, worker_exceptions: dict[int, Exception]) -> None:
        rank, error = min(worker_exceptions.items())
        lines = [line for line in redact(str(error)).splitlines() if line.strip()] or [type(error).__name__]
        self._post(Notice(f"Worker {rank} failed: {lines[-1].strip()[:200]}"))


class _Trainer(TorchTrainer):  # type: ignore[misc]
    """Without two of Ray's helpers, each of which is a process that takes seconds to start.

    The placement group cleaner needs the API server, which a private Ray lacks, and outlives a killed driver for good;
    `cluster/groups.py` does its job. The manager of data sets has none to manage, as each worker streams its own.
    """

    def _create_default_callbacks(self) -> list[object]:
        unwanted = PlacementGroupCleanerCallback, DatasetsCallback
        return [callback for callback in super()._create_default_callbacks() if not isinstance(callback, unwanted)]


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
