"""Cuts the splits that the data does not bring: stratified, by whole units, and from `data.split_seed` alone."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress, islice

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from swacal_ray.data.manifest import Example
from swacal_ray.errors import InputError

Units = Mapping[int, Counter[str]]
"""The class counts of each unit, in a seeded order."""


def lot(seed: int, name: str) -> bytes:
    """A seeded place in line. Unlike a shuffle, it leaves the others' order alone when a few files are added."""
    return hashlib.sha256(f"{seed}:{name}".encode()).digest()


def find_units(examples: Sequence[Example], digests: Sequence[str]) -> NDArray[np.int64]:
    """A number for each example, shared by those that are not independent: one group, or identical files."""
    first: dict[tuple[str, str], int] = {}
    links = [
        (row, first.setdefault(key, row))
        for row, (example, digest) in enumerate(zip(examples, digests, strict=True))
        for key in (("file", digest), ("group", example.group))
        if key[1]
    ]
    graph = coo_array((np.ones(len(links)), tuple(np.transpose(links))), shape=(len(examples), len(examples)))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def cut_splits(
    examples: Sequence[Example],
    units: NDArray[np.int64],
    fractions: Mapping[str, float],
    seed: int,
    source: str = "train",
) -> list[Example]:
    """The examples, after every split in `fractions` that had none has taken its share of `source`."""
    splits = [example.split for example in examples]
    members = defaultdict(list)
    for row, example in enumerate(examples):
        if example.split == source:
            members[units[row]].append(row)
    pool = sorted(members.values(), key=lambda rows: lot(seed, examples[rows[0]].id))
    free = {rows[0]: Counter(examples[row].label for row in rows) for rows in pool}
    total = Counter(example.label for example in examples if example.split == source)
    left = total.copy()

    for split, fraction in fractions.items():
        if not fraction or split in splits:
            continue
        if split == "calib":
            taken = _every_nth(free, left, fraction * total.total() / left.total(), seed)
        elif not (
            taken := _take(free, {label: max(round(fraction * n), 1) for label, n in total.items()}, left, total)
        ):
            raise InputError(
                f"There are too few examples or groups to cut a {split} split and still keep every class in {source}. "
                f"Add more{f', or supply a {split} split' * (split != 'holdout')}."
            )
        for first in taken:
            del free[first]
            for row in members[units[first]]:
                splits[row] = split
    return [example._replace(split=split) for example, split in zip(examples, splits, strict=True)]


def _take(free: Units, wanted: dict[str, int], left: Counter[str], total: Counter[str]) -> list[int]:
    """The units that bring a split's class counts nearer to `wanted`."""
    taken = []
    for unit, counts in free.items():
        # How much the squared distance to `wanted` shrinks, weighted so that a rare class counts as much as any.
        gain = sum(count * (2 * wanted[label] - count) / total[label] for label, count in counts.items())
        if gain > 0 and _spare(counts, left):
            taken.append(unit)
            wanted.update({label: wanted[label] - count for label, count in counts.items()})
    if taken:
        return taken
    # Every group is far larger than the split, so the smallest will have to do.
    by_size = sorted(free, key=lambda unit: free[unit].total())
    return list(islice((unit for unit in by_size if _spare(free[unit], left)), 1))


def _every_nth(free: Units, left: Counter[str], share: float, seed: int) -> list[int]:
    """A stratified sample in which every unit has the same chance, whatever its size or class, as guarantees need."""
    units = sorted(free, key=lambda unit: free[unit].most_common(1)[0][0])
    turns = np.floor(np.arange(len(units) + 1) * share + np.random.default_rng(seed).random())
    return [unit for unit in compress(units, np.diff(turns)) if _spare(free[unit], left)]


def _spare(counts: Counter[str], left: Counter[str]) -> bool:
    """Take `counts` out of `left`, unless that would take the last of a class."""
    if can := all(count < left[label] for label, count in counts.items()):
        left.subtract(counts)
    return can
