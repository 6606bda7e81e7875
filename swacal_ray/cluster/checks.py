"""What a job needs of a machine, tried out there. Each failure names its fix."""

import platform
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import NamedTuple

from swacal_ray.config import Settings
from swacal_ray.errors import InputError, StorageError, SwacalError
from swacal_ray.store import Folder, check_writable
from swacal_ray.store.lease import Lease

VERSIONS, GPUS = "versions", "GPUs"
_LIBRARIES = ("ray", "torch", "torchvision", "timm", "numpy", "pillow", "pyarrow", "pydantic", "safetensors", "av")
_CREDENTIALS = "Check the credentials of this node: AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or its role."


class Finding(NamedTuple):
    check: str
    is_ok: bool
    text: str
    node: str = ""


def tried(check: str, attempt: Callable[[], str]) -> Finding:
    try:
        return Finding(check, True, attempt())
    except SwacalError as error:
        return Finding(check, False, str(error))


def versions() -> dict[str, str]:
    """A build for the CPU and one for CUDA count as the same."""
    found = {"python": ".".join(platform.python_version_tuple()[:2])}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            found[name] = version(name).partition("+")[0]
    return found


def look_at_node(settings: Settings, expected: dict[str, str], gpus: int, is_thorough: bool) -> Iterator[Finding]:
    """`expected` are the driver's versions, and `gpus` those that Ray counts here."""
    yield tried(VERSIONS, lambda: _same_versions(expected))
    if (gpus or is_thorough) and settings.cluster.device != "cpu":
        yield tried(GPUS, lambda: usable_gpus(gpus))
    yield tried("storage", lambda: _writes(settings, is_thorough))
    data = settings.data.manifest or settings.data.path
    if is_thorough and data and not data.startswith("builtin:") and not Folder.at(data).is_local:
        yield tried("data", lambda: reads(data))


def usable_gpus(counted: int) -> str:
    import torch

    if (usable := torch.cuda.device_count() if torch.cuda.is_available() else 0) < counted:
        why = f"needs a driver for CUDA {torch.version.cuda}" if torch.version.cuda else "is built without CUDA"
        raise InputError(
            f"Ray counts {counted} GPU(s), and PyTorch can use {usable}: it {why}. Install a build of PyTorch that "
            "suits NVIDIA's driver, or give cluster.device=cpu."
        )
    return f"PyTorch can use {usable or 'none'}"


def reads(place: str) -> str:
    """A little of the first file that it finds."""
    try:
        folder, name = Folder.holding(place)
        folder = folder.impatient()
        while folder.size(name) is None:
            if not (names := (folder := folder / name).names()):
                raise InputError(f"{folder} is empty. Give the data as data.path or data.manifest.")
            name = names[0]
        folder.read_ranges([name], [0], [1]) if folder.size(name) else None
    except FileNotFoundError:
        raise InputError(f"{place} is not there. Check data.path or data.manifest.") from None
    except StorageError as error:
        remedy = _CREDENTIALS if isinstance(error.__cause__, PermissionError) else "Check its address."
        raise InputError(f"{place} cannot be read: {error.__cause__}. {remedy}") from None
    return f"read {folder / name}"


def _same_versions(expected: dict[str, str]) -> str:
    found = versions()
    if others := [name for name in expected if found.get(name) != expected[name]]:
        listed = ", ".join(f"{name} {found.get(name, 'missing')}" for name in others)
        pins = " ".join(f"{name}=={expected[name]}" for name in others)
        raise InputError(f"It has {listed}, unlike the driver. Give every node the same: pip install {pins}")
    return ", ".join(f"{name} {found[name]}" for name in ("python", "ray", "torch", "timm"))


def _writes(settings: Settings, is_thorough: bool) -> str:
    storage = Folder.at(settings.storage).impatient()
    if not storage.is_local:
        try:
            storage.names()
        except StorageError as error:
            if isinstance(error.__cause__, PermissionError):
                raise InputError(f"{storage} refuses the credentials: {error.__cause__}. {_CREDENTIALS}") from None
            raise InputError(f"{storage} cannot be reached: {error.__cause__}. Check AWS_ENDPOINT_URL.") from None
        try:
            storage.probe()
        except StorageError as error:
            if isinstance(error.__cause__, PermissionError):
                raise InputError(f"{storage} is read-only here. Allow this node to write and delete in it.") from None
    check_writable(storage, "storage", exclusively=is_thorough)
    if not is_thorough:
        return "written"
    with Lease(storage / (name := f".doctor-{uuid.uuid4().hex}"), lambda text: None):
        pass
    storage.remove(name)
    return f"wrote and leased in {storage}"
