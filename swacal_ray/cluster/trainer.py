"""Ray Train's trainer, fitted to a program that must be able to stop it, and to a Ray that stays on one machine."""

import uuid
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from threading import Event
from typing import Any

import ray
import torch.distributed as dist
from ray.train.torch import TorchConfig, TorchTrainer
from ray.train.torch.config import _TorchBackend
from ray.train.v2._internal import constants
from ray.train.v2._internal.callbacks.datasets import DatasetsCallback
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.train.v2._internal.execution.controller import TrainController
from ray.train.v2._internal.execution.worker_group import worker_group
from ray.util import placement_group

_PATIENCE = timedelta(minutes=30)  # as Ray's own: the others wait while the first worker deals with slow storage


class Trainer(TorchTrainer):  # type: ignore[misc]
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
class OneMachine(TorchConfig):  # type: ignore[misc]
    """Workers meet through a file. PyTorch's usual TCP rendezvous listens on every network interface."""

    folder: str = ""

    @property
    def backend_cls(self) -> type:
        return _FileBackend


class _FileBackend(_TorchBackend):  # type: ignore[misc]
    def on_start(self, worker_group: Any, backend_config: OneMachine) -> None:
        backend = "nccl" if worker_group.get_resources_per_worker().get("GPU") else "gloo"
        meeting, size = Path(backend_config.folder, uuid.uuid4().hex).as_uri(), len(worker_group)
        ray.get([worker_group.execute_single_async(rank, _meet, backend, meeting, rank, size) for rank in range(size)])


def _meet(backend: str, meeting: str, rank: int, size: int) -> None:
    dist.init_process_group(backend, init_method=meeting, rank=rank, world_size=size, timeout=_PATIENCE)
