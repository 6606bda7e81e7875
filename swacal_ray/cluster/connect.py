"""Joins a Ray cluster, or starts a private one that stays on this machine."""

import logging
import os
import sys
from unittest import mock

import ray
from ray._private import auto_init_hook, node, ray_constants, services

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


def join(address: str) -> None:
    _configure(_ENVIRONMENT)
    if address.startswith("ray://"):
        raise InputError("Ray Client (ray://) is not supported. Submit the command with `ray job submit` instead.")
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ray.exceptions.RayError) as error:
        raise InputError(f"No Ray cluster could be joined at {address}: {error}") from None


def start_private(workers: int) -> None:
    """Start Ray on loopback, sized to this machine, without telemetry or cloud probes."""
    _configure(_ENVIRONMENT | _PRIVATE)
    ray_constants.ENABLE_RAY_CLUSTER = False  # this process read the variable when it imported Ray
    least = min(workers, _OVERSUBSCRIBED_WORKERS)
    # Even with the dashboard and usage statistics off, Ray starts an API server whose one remaining act is to ask
    # the clouds' metadata addresses where it runs. There is no switch for that, so the server is never started.
    no_server = mock.patch.object(services, "start_api_server", return_value=(None, None))
    with no_server, mock.patch.object(node.Node, "start_log_monitor"):  # which would poll logs that nobody is sent
        ray.init(
            "local",
            num_cpus=least if least > (os.cpu_count() or 1) else None,
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
        )


def _configure(environment: dict[str, str]) -> None:
    os.environ.update(environment)
    # Else a thread that is still calling Ray after the driver has left would start a stock Ray of its own.
    auto_init_hook.enable_auto_connect = False


def silence(*loggers: str) -> None:
    """Ray's libraries set up their own loud loggers when they are imported. Their files under /tmp/ray remain."""
    for name in loggers:
        logging.getLogger(name).setLevel(logging.CRITICAL)


def silence_data() -> None:
    from ray.data import DataContext

    silence("ray.data")
    context = DataContext.get_current()
    context.enable_progress_bars = context.enable_operator_progress_bars = context.enable_rich_progress_bars = False
