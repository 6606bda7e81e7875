"""Cuts the splits that the data does not bring: stratified, by whole units, and from `data.split_seed` alone."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from swacal_ray.data.manifest import Example
from swacal_ray.errors import InputError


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
        required = split != "calib"
        wanted = {label: max(round(fraction * count), required) for label, count in total.items()}
        taken = _take(free, wanted, left, total, required)
        if required and not taken:
            raise InputError(
                f"There are too few examples or groups to cut a {split} split and still train on every class. "
                f"Add more, or supply a {split} split."
            )
        for first in taken:
            del free[first]
            for row in members[units[first]]:
                splits[row] = split
    return [example._replace(split=split) for example, split in zip(examples, splits, strict=True)]


def _take(
    free: Mapping[int, Counter[str]], wanted: dict[str, int], left: Counter[str], total: Counter[str], required: bool
) -> list[int]:
    """The units that bring a split's class counts nearer to `wanted`, never taking the last of a class from `left`."""

    def can_spare(counts: Counter[str]) -> bool:
        return all(count < left[label] for label, count in counts.items())

    taken = []
    for unit, counts in free.items():
        # How much the squared distance to `wanted` shrinks, weighted so that a rare class counts as much as any.
        gain = sum(count * (2 * wanted[label] - count) / total[label] for label, count in counts.items())
        if gain > 0 and can_spare(counts):
            taken.append(unit)
            left.subtract(counts)
            wanted.update({label: wanted[label] - count for label, count in counts.items()})
    if required and not taken:  # every group is far larger than the split: the smallest will have to do
        taken = sorted((unit for unit in free if can_spare(free[unit])), key=lambda unit: free[unit].total())[:1]
        for unit in taken:
            left.subtract(free[unit])
    return taken
