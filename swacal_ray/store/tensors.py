"""Tensors in storage: safetensors files, so that loading one never runs code."""

import json
from collections.abc import Mapping

import safetensors
import safetensors.torch
import torch

from swacal_ray.errors import SwacalError
from swacal_ray.store.folder import FORMAT, Folder, Json, check_format


def write_tensors(folder: Folder, name: str, tensors: Mapping[str, torch.Tensor], notes: Json | None = None) -> None:
    metadata = {"swacal_format": str(FORMAT), "notes": json.dumps(notes or {})}
    folder.write(name, safetensors.torch.save(dict(tensors), metadata))


def read_tensors(folder: Folder, name: str) -> tuple[dict[str, torch.Tensor], Json]:
    """The tensors of a file, and the notes that were written with them."""
    data = folder.read(name)
    try:
        tensors = safetensors.torch.load(data)
    except safetensors.SafetensorError as error:
        raise DamagedFileError(f"{folder / name} is damaged ({error}). Delete it and run the command again.") from None
    metadata = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")]).get("__metadata__", {})
    check_format(metadata.get("swacal_format"), str(folder / name))
    return tensors, json.loads(metadata["notes"])


class DamagedFileError(SwacalError):
    """A stored file is not what was written."""
