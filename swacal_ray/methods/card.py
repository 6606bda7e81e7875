"""`model/model.json`: a model's spec, and the files that belong to it.

Each file has its checksum in its name. A new model is thus written beside the old one, the card switches from one to
the other, and no reader can join a card to the weights of another.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from swacal_ray.errors import DamagedFileError
from swacal_ray.methods.spec import ModelSpec
from swacal_ray.stages import upgrade
from swacal_ray.store import Folder, Json
from swacal_ray.store.seal import checksum, seal_of

CARD = "model.json"


class Card(ModelSpec):
    evidence: dict[str, str]
    """The files of its confidences on `val` and `calib`, from which any decision can be certified later."""
    reference: str | None = None
    """The file of what it made of held-out examples."""
    witness: list[float] | None = None
    """What the first member gives for fixed inputs, if the network is a user's."""

    @property
    def files(self) -> list[str]:
        """All that predicting needs."""
        return [*self.members, *(stored.file for stored in self.fitted if stored.file), *self.evidence.values()]


def read_card(folder: Folder) -> Card:
    return Card(**upgrade.spec(folder.read_json(CARD)))


def name_for(data: bytes, name: str) -> str:
    stem, _, suffix = name.rpartition(".")
    return f"{stem}-{_checksum(data)}.{suffix}"


def read_named(folder: Folder, name: str) -> bytes:
    """One of a card's files. Decoding it then checks it against its seal."""
    data, named = folder.read(name), re.search(r"-([0-9a-f]{8})\.\w+$", name)  # format 1 had plain names
    if named and named[1] != _checksum(data):
        raise DamagedFileError(str(folder / name))
    return data


def tensors_of(folder: Folder) -> Callable[[str], tuple[dict[str, Any], Json]]:
    """Reads a card's files of tensors, each once."""
    from swacal_ray.store.tensors import decode_tensors

    return cache(lambda name: decode_tensors(read_named(folder, name), str(folder / name)))


def _checksum(data: bytes) -> str:
    return seal_of(data) or checksum(data)
