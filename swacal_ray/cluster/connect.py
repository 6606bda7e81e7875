"""Uses the caller's Ray, joins a cluster, or starts a private one that stays on this machine."""

import logging
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil
import ray
from ray._private import auto_init_hook, node, ray_constants, services

from swacal_ray.environment import environment
from swacal_ray.errors import InputError

_OVERSUBSCRIBED_WORKERS = 4  # a small machine may still try out this many

_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "1",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_TRAIN_METRICS_ENABLED": "0",
}
_LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
_PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps every listener on loopback
    "GLOO_SOCKET_IFNAME": _LOOPBACK,
    "NCCL_SOCKET_IFNAME": _LOOPBACK,
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_prestart_worker_first_driver": "0",  # one would stay idle, and wake 100 times a second
    "REPORTER_UPDATE_INTERVAL_MS": "600000",  # statistics for a dashboard, and there is none
    # While training holds every CPU, Ray would end an idle decoding process after a second, and restart it each epoch.
    "RAY_idle_worker_killing_time_threshold_ms": "120000",
}


def connect(address: str | None, workers: int, undo: ExitStack) -> None:
    """Use the caller's Ray, or join the one at `address`, or start one. `undo` then ends only what was begun here."""
    undo.enter_context(environment(_ENVIRONMENT if address else _ENVIRONMENT | _PRIVATE))
    if ray.is_initialized():
        if address not in ("auto", own := ray.get_runtime_context().gcs_address):
            raise InputError(f"This process is already connected to Ray at {own}. Leave cluster.address out.")
        return
    if address and address.startswith("ray://"):
        raise InputError("Ray Client (ray://) is not supported. Submit the command with `ray job submit` instead.")
    # Else a thread of Ray's that outlives the connection would start a stock Ray of its own.
    auto_init_hook.enable_auto_connect = False
    on_terminate = signal.getsignal(signal.SIGTERM)
    undo.callback(ray.shutdown)
    try:
        if address:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        else:
            _start_private(workers, undo)
    except (ConnectionError, ray.exceptions.RayError) as error:
        raise InputError(f"Ray could not be reached at {address or 'this machine'}: {error}") from None
    if signal.getsignal(signal.SIGTERM) is not on_terminate:  # Ray's own handler prints a native stack trace
        signal.signal(signal.SIGTERM, on_terminate)


def _start_private(workers: int, undo: ExitStack) -> None:
    """On loopback, sized to this machine, without telemetry or cloud probes."""
    undo.enter_context(_replaced(ray_constants, "ENABLE_RAY_CLUSTER", False))  # read when Ray was imported
    least = min(workers, _OVERSUBSCRIBED_WORKERS)
    cpus = least if least > (os.cpu_count() or 1) else None
    # Even with the dashboard and usage statistics off, Ray starts an API server whose one remaining act is to ask
    # the clouds' metadata addresses where it runs. There is no switch for that, so the server is never started.
    no_server = _replaced(services, "start_api_server", lambda *arguments, **options: (None, None))
    with no_server, _replaced(node.Node, "start_log_monitor", lambda node: None):  # nobody is sent the logs
        ray.init("local", num_cpus=cpus, include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False)
    (raylet,) = ray._private.worker.global_worker.node.all_processes[ray_constants.PROCESS_TYPE_RAYLET]
    undo.enter_context(_ending_with_us(psutil.Process(raylet.process.pid).children()))


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """A Ray without that name might call other hosts, so it is not started at all."""
    if not hasattr(owner, name):
        raise InputError(
            f"swacal cannot keep Ray {ray.__version__} on this machine, as that has no {name}. Install the Ray that "
            "swacal-ray asks for, or give cluster.executor=local."
        )
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextmanager
def _ending_with_us(agents: list[psutil.Process]) -> Iterator[None]:
    """If this process is killed, Ray's agents would spend a minute on telling a server that has already gone.

    So a shell waits for a line from us, and ends them if the pipe closes without one.
    """
    command = ["sh", "-c", 'read -r _ || kill -9 "$@"', "sh", *(str(agent.pid) for agent in agents)]
    watcher = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True)
    try:
        yield
    finally:
        watcher.communicate(b"\n")


@contextmanager
def silenced(*names: str) -> Iterator[None]:
    """Ray's libraries set up their own loud loggers when they are imported. Their files under /tmp/ray remain."""
    with ExitStack() as undo:
        for logger in map(logging.getLogger, names):
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield


class Parcel:
    """Something that may use a user's module. Where it is opened, the driver's import path is searched too."""

    def __init__(self, content: object) -> None:
        self._path, self._content = (
            [str(Path(folder).absolute()) for folder in sys.path],
            ray.cloudpickle.dumps(content),
        )

    @cached_property
    def opened(self) -> Any:
        sys.path += [folder for folder in self._path if folder not in sys.path]
        return ray.cloudpickle.loads(self._content)
