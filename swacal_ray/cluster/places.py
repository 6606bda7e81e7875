"""Refuses places where results would be lost: a job's scratch folder, or one node's disk in a cluster of several."""

from pathlib import Path

import psutil

from swacal_ray.config.schema import Settings
from swacal_ray.errors import InputError
from swacal_ray.reporting.tracking_uri import SQLITE, sqlite_file, tracking_uri
from swacal_ray.store.folder import Folder

_OWN_DISKS = {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "overlay", "tmpfs", "apfs", "hfs", "ntfs"}
_SHARED = "s3://bucket/prefix, or a folder on a network file system that every node mounts"
_SERVER = f"tracking.uri=http://… (an MLflow server), an absolute {SQLITE}/… on a single node, or off"


def check_outlives_job(settings: Settings) -> None:
    for place in _written_places(settings):
        check_not_in_job_folder(*place)


def check_not_in_job_folder(what: str, path: Path, remedy: str) -> None:
    """A submitted job works in a copy of its folder, under `runtime_resources`, which Ray deletes."""
    if "runtime_resources" in path.parts:
        raise InputError(f"{what} would lie in the job's working folder, which Ray deletes ({path}). Use {remedy}.")


def check_shared(settings: Settings) -> None:
    """For a cluster that has, or can have, several nodes."""
    for what, path, remedy in _written_places(settings):
        if is_on_own_disk(path):
            raise InputError(
                f"{what} would lie on one node's own disk ({path}), in a cluster of several. Use {remedy}."
            )


def is_on_own_disk(path: Path) -> bool:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.resolve().is_relative_to(mount.mountpoint)]
    return not mounts or max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype in _OWN_DISKS


def _written_places(settings: Settings) -> list[tuple[str, Path, str]]:
    folders = {"storage": Folder.at(settings.storage), "data.cache": Folder.at(settings.cache)}
    places = [(key, Path(folder.url), f"{key}={_SHARED}") for key, folder in folders.items() if folder.is_local]
    if database := sqlite_file(tracking_uri(settings)):
        places.append(("MLflow's database", database, _SERVER))
    return places
