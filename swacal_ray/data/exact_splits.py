"""Cuts splits of exact, stratified sizes, for data that will not grow: one more file may move others."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import compress, islice

import numpy as np
from numpy.typing import NDArray

from swacal_ray.data.manifest import Example
from swacal_ray.data.splits import lot, members_of, too_few

Units = Mapping[int, Counter[str]]
"""The class counts of each unit, in a seeded order."""


def cut_exactly(
    examples: Sequence[Example],
    units: NDArray[np.int64],
    fractions: Mapping[str, float],
    seed: int,
    source: str = "train",
) -> list[Example]:
    """The examples, after every split in `fractions` that had none has taken its share of `source`."""
    splits = [example.split for example in examples]
    pool = sorted(members_of(examples, units, source), key=lambda rows: lot(seed, examples[rows[0]].id))
    members = {rows[0]: rows for rows in pool}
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
            raise too_few(split, source)
        for first in taken:
            del free[first]
            for row in members[first]:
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
