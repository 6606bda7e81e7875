"""Cuts the splits that the data does not bring: by whole units, each of which goes where a hash says: that of its
group's name, or of its content, which is the same in every layout.

So more data moves nothing. Chance is corrected only where it leaves a split without a class, or takes too much of one.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from swacal_ray.data.manifest import Example
from swacal_ray.errors import InputError

HELD_OUT = ("test", "val", "calib", "holdout")
"""From the one that must stay unseen most of all."""
_LEAST_LEFT = 0.6  # of the share that a class should keep in the split that is cut from


def lot(seed: int, name: str) -> bytes:
    """A seeded place in line. Unlike a shuffle, it leaves the others' order alone when a few files are added."""
    return hashlib.sha256(f"{seed}:{name}".encode()).digest()


def find_units(
    examples: Sequence[Example], digests: Sequence[str], copies: Iterable[Sequence[int]] = ()
) -> NDArray[np.int64]:
    """A number for each example, shared by those that are not independent: one group, identical files, or `copies`."""
    first: dict[tuple[str, str], int] = {}
    links = [
        (row, first.setdefault(key, row))
        for row, (example, digest) in enumerate(zip(examples, digests, strict=True))
        for key in (("file", digest), ("group", example.group))
        if key[1]
    ]
    links += [(one, other) for one, other in copies]
    graph = coo_array((np.ones(len(links)), tuple(np.transpose(links))), shape=(len(examples), len(examples)))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def members_of(examples: Sequence[Example], units: NDArray[np.int64], split: str) -> list[list[int]]:
    """The rows of each unit of a split."""
    members = defaultdict(list)
    for row, (example, unit) in enumerate(zip(examples, units.tolist(), strict=True)):
        if example.split == split:
            members[unit].append(row)
    return list(members.values())


def too_few(split: str, source: str) -> InputError:
    return InputError(
        f"There are too few examples or groups to cut a {split} split and still keep every class in {source}. "
        f"Add more{f', or supply a {split} split' * (split != 'holdout')}."
    )


@dataclass(slots=True)
class _Unit:
    rows: list[int]
    labels: Counter[str]
    position: float
    """From 0 to 1."""
    split: str
    is_kept: bool
    """Whether an earlier run had it in that split."""


def cut_by_hash(
    examples: Sequence[Example],
    digests: Sequence[str],
    units: NDArray[np.int64],
    fractions: Mapping[str, float],
    seed: int,
    source: str = "train",
    kept: Sequence[str | None] = (),
    salt: str = "",
) -> list[Example]:
    """The examples, after every split in `fractions` that had none has taken its share of `source`.

    `kept` has the split in which an earlier run had each example, if any did.
    """
    splits = [example.split for example in examples]
    shares = {split: share for split, share in fractions.items() if share and split not in splits}
    ends = dict(zip(shares, accumulate(shares.values()), strict=True))

    def placed(rows: list[int]) -> _Unit:
        name = min((not examples[row].group, examples[row].group or digests[row]) for row in rows)[1]
        position = int.from_bytes(lot(seed, f"{salt}:{name}")[:6]) / 2**48
        earlier = {kept[row] for row in rows} - {None} if kept else set()
        split = next((one for one, end in ends.items() if (one in earlier if earlier else position < end)), source)
        return _Unit(rows, Counter(examples[row].label for row in rows), position, split, bool(earlier))

    pool = _Pool([placed(rows) for rows in members_of(examples, units, source)] if shares else [], source)
    pool.keep_enough(_LEAST_LEFT * (1 - sum(shares.values())))
    for split in (split for split in shares if split != "calib"):  # whose guarantees need every unit's chance equal
        pool.give_every_class(split)
        if not pool.counts[split].total():
            raise too_few(split, source)
    for unit in pool.units:
        for row in unit.rows:
            splits[row] = unit.split
    return [example._replace(split=split) for example, split in zip(examples, splits, strict=True)]


class _Pool:
    def __init__(self, units: list[_Unit], source: str) -> None:
        self.units, self._source = units, source
        self.counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._of_class: dict[str, list[_Unit]] = defaultdict(list)
        for unit in units:
            for label, count in unit.labels.items():
                self.counts[unit.split][label] += count
                self._of_class[label].append(unit)

    def keep_enough(self, share: float) -> None:
        """Give units back to the source until each class has that share there. None that a run has held out."""
        for label, units in sorted(self._of_class.items()):
            least = share * sum(unit.labels[label] for unit in units)
            free = [unit for unit in units if unit.split != self._source and not unit.is_kept]
            for unit in sorted(free, key=lambda unit: -unit.position):
                if self.counts[self._source][label] < least:
                    self._move(unit, self._source)

    def give_every_class(self, split: str) -> None:
        """A split that lacks a class takes the smallest unit that can be spared, from the source if it can."""
        for label, units in sorted(self._of_class.items()):
            if not self.counts[split][label] and (spare := [unit for unit in units if self._can_go(unit, split)]):
                self._move(min(spare, key=lambda u: (u.split != self._source, len(u.rows), u.position)), split)

    def _can_go(self, unit: _Unit, split: str) -> bool:
        is_needed = unit.split in (self._source, *HELD_OUT[:2]) and any(
            self.counts[unit.split][label] == count for label, count in unit.labels.items()
        )
        return not is_needed and (unit.split == self._source or split != "holdout")  # which a network learns from

    def _move(self, unit: _Unit, split: str) -> None:
        self.counts[unit.split].subtract(unit.labels)
        self.counts[split].update(unit.labels)
        unit.split = split
