"""Tensors in storage: safetensors files, so that loading one never runs code."""

import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import safetensors
import safetensors.torch
import torch

from swacal_ray.errors import DamagedFileError
from swacal_ray.store.documents import Json
from swacal_ray.store.folder import Folder
from swacal_ray.store.seal import BLANK, FORMAT, check, sealed


def write_tensors(folder: Folder, name: str, tensors: Mapping[str, torch.Tensor], notes: Json | None = None) -> None:
    folder.write(name, encode_tensors(tensors, notes))


def encode_tensors(tensors: Mapping[str, torch.Tensor], notes: Json | None = None) -> bytes:
    # Under one key, as several are written in a random order, and equal weights should be equal files.
    metadata = {"swacal": json.dumps({"checksum": BLANK, "format": FORMAT, "notes": notes or {}})}
    return sealed(safetensors.torch.save(dict(tensors), metadata))


def read_tensors(folder: Folder, name: str) -> tuple[dict[str, torch.Tensor], Json]:
    """The tensors of a file, and the notes that were written with them."""
    return decode_tensors(folder.read(name), str(folder / name))


def decode_tensors(data: bytes, file: str) -> tuple[dict[str, torch.Tensor], Json]:
    with ThreadPoolExecutor(1) as thread:  # the checksum is computed while the tensors are copied
        notes = thread.submit(notes_of, data, file)
        try:
            return safetensors.torch.load(data), notes.result()
        except (safetensors.SafetensorError, KeyError, ValueError, RuntimeError):
            notes.result()
            raise DamagedFileError(file) from None


def notes_of(data: bytes, file: str) -> Json:
    """Also checks the file."""
    try:
        stored = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
        if "swacal" in stored:
            own = json.loads(stored["swacal"])
        else:
            own = {"format": stored["swacal_format"], "notes": json.loads(stored["notes"])}  # format 1
        check(data, own["format"], file)
        return own["notes"]
    except (ValueError, KeyError, TypeError):
        raise DamagedFileError(file) from None
