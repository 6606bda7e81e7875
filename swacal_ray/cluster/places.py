"""Where a command runs, and places where its results would be lost: a job's folder, or one node's disk of several."""

import os
import sys
from pathlib import Path

import psutil

from swacal_ray.config import Settings
from swacal_ray.config.sections import Cluster
from swacal_ray.environment import MOST_THREADS, cores
from swacal_ray.errors import InputError
from swacal_ray.reporting.tracking_uri import SQLITE, given_uri
from swacal_ray.store import Folder

_IN_JOB = "RAY_JOB_CONFIG_JSON_ENV_VAR"  # set for the driver of a submitted job
_OWN_DISKS = {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "overlay", "tmpfs", "apfs", "hfs", "ntfs"}
_SHARED = "s3://bucket/prefix, or a folder on a network file system that every node mounts"
_SERVER = f"tracking.uri=http://… (an MLflow server), an absolute {SQLITE}/… on a single node, or off"


def cluster_address(settings: Cluster) -> str | None:
    """None for a private Ray. Ray's word `local` means one too, and would otherwise start a stock one."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():  # the caller's
        return settings.address or "auto"
    address = settings.address or os.environ.get("RAY_ADDRESS")
    return address if address and address != "local" else None


def needs_ray(settings: Cluster) -> bool:
    """Unless told, not where Ray would only place one worker on this machine's CPUs, some seconds later."""
    if settings.executor != "auto":
        return settings.executor == "ray"
    if cluster_address(settings) or settings.workers not in (None, 1) or cores() > MOST_THREADS:
        return True
    import torch

    return settings.device == "gpu" or (settings.device == "auto" and torch.cuda.is_available())


def check_outlives_job(settings: Settings) -> None:
    for place in _written_places(settings):
        check_not_in_job_folder(*place)


def check_not_in_job_folder(what: str, given: str, remedy: str) -> None:
    if _IN_JOB in os.environ and not given.startswith(("/", "~", "file:///")):
        raise InputError(f"{what} would lie in the job's working folder, which Ray deletes ({given}). Use {remedy}.")


def check_shared(settings: Settings) -> None:
    """For a cluster that has, or can have, several nodes."""
    for what, given, remedy in _written_places(settings):
        if is_on_own_disk(Path(Folder.at(given).url)):
            raise InputError(
                f"{what} would lie on one node's own disk ({given}), in a cluster of several. Use {remedy}."
            )


def is_on_own_disk(path: Path) -> bool:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.resolve().is_relative_to(mount.mountpoint)]
    return not mounts or max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype in _OWN_DISKS


def _written_places(settings: Settings) -> list[tuple[str, str, str]]:
    """Each local place that a run writes to: what it is, its path as the user gave it, and what to use instead."""
    folders = {"storage": settings.storage, "data.cache": settings.cache}
    places = [(key, given, f"{key}={_SHARED}") for key, given in folders.items() if Folder.at(given).is_local]
    if (uri := given_uri(settings)).startswith(SQLITE):
        places.append(("MLflow's database", uri.removeprefix(SQLITE), _SERVER))
    return places
