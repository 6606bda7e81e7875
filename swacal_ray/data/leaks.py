"""Held-out examples that a split before theirs has given away, by a copy or by another of their group."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from swacal_ray.config import fingerprint
from swacal_ray.data.manifest import OPEN, Example
from swacal_ray.errors import InputError, some


class Leaks:
    """Give it the splits in their order, from `train` on."""

    def __init__(self, examples: Sequence[Example], units: NDArray[np.int64], leaves_out: bool) -> None:
        self._examples, self._units, self._leaves_out = examples, units.tolist(), leaves_out
        self._first: dict[int, int] = {}
        self._left_out: list[str] = []
        self.notes: list[str] = []

    def without(self, split: str, rows: list[int]) -> list[int]:
        leaked = {row: self._first[self._units[row]] for row in rows if self._units[row] in self._first}
        self._first = {self._units[row]: row for row in rows} | self._first
        if not leaked or split == OPEN:
            return rows
        pairs = some([f"{self._examples[row].id} = {self._examples[other].id}" for row, other in leaked.items()], 3)
        what = f"{len(leaked):,} of the {len(rows):,} examples of {split} have a copy or a group in another split"
        if not self._leaves_out:
            self.notes.append(f"{what}, which flatters results: {pairs}.")
            return rows
        if len(leaked) == len(rows) and split in ("val", "test"):
            raise InputError(f"All {what}: {pairs}. Remove that split to have one cut, or give data.find_copies=false.")
        self.notes.append(f"{what}, and are left out of its figures: {pairs}.")
        self._left_out += [self._examples[row].id for row in leaked]
        return [row for row in rows if row not in leaked]

    @property
    def fingerprint(self) -> str | None:
        return fingerprint(self._left_out) if self._left_out else None
