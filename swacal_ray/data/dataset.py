"""A manifest that has been packed and split: all that training and evaluation know of the data."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from swacal_ray.config.sections import Data
from swacal_ray.config.stages import fingerprint
from swacal_ray.data.manifest import OPEN, SPLITS, Manifest
from swacal_ray.data.pack import Pack, Spans
from swacal_ray.data.splits import cut_splits, find_units
from swacal_ray.data.subsets import thin
from swacal_ray.errors import InputError, some

_LISTED = 1000
UNKNOWN = -1
"""The label of an example of the open set."""


@dataclass(frozen=True)
class Split:
    ids: list[str]
    labels: NDArray[np.int64]
    units: NDArray[np.int64]
    spans: Spans

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True)
class Dataset:
    pack: Pack
    classes: list[str]
    splits: dict[str, Split]
    """`calib` and `open` are absent where they would be empty."""
    fingerprint: str
    """Of content, labels and splits: copying or touching the files leaves it as it is."""
    notes: list[str]
    skipped: int

    def describe(self) -> str:
        sizes = ", ".join(f"{len(split):,} {name}" for name, split in self.splits.items())
        return f"{len(self.classes):,} classes; {sizes}"

    def load_images(self) -> dict[str, NDArray[np.uint8]]:
        """Each split's pixels as (n, size, size, 3), reading every shard once."""
        pixels = {name: np.empty((len(split), *self.pack.codec.shape), np.uint8) for name, split in self.splits.items()}
        for first_row, shard in self.pack.read_images():
            for name, split in self.splits.items():
                start, stop = np.searchsorted(split.spans[:, 0], [first_row, first_row + 1])
                pixels[name][start:stop] = shard[split.spans[start:stop, 1] // self.pack.example_bytes]
        return pixels


def assemble(manifest: Manifest, pack: Pack, data: Data) -> Dataset:
    digests, reasons, spans = pack.index()
    unread = np.array(list(map(bool, reasons)))
    faults = [f"{e.origin}{e.source}: {why}" for e, why in zip(manifest.examples, reasons, strict=True) if why]
    faults = [*manifest.faults, *faults]
    if not data.skip_bad:
        pack.forget(spans[unread])  # a repair does not always change a stamp
    check_faults(faults, manifest.advice, data)
    if unread.all():
        raise InputError(f"No {pack.codec.noun} can be read: {some(faults, 3)}.")
    manifest = replace(manifest, examples=list(compress(manifest.examples, ~unread)))
    examples, digests, spans = manifest.examples, list(compress(digests, ~unread)), spans[~unread]

    units = find_units(examples, digests)
    if manifest.test_from_val:
        examples = cut_splits(examples, units, {"test": 0.5}, data.split_seed, source="val")
    fractions = {"test": data.test_fraction, "val": data.val_fraction, "calib": data.calib_fraction}
    examples = cut_splits(examples, units, fractions, data.split_seed)

    index = {name: number for number, name in enumerate(manifest.classes)}
    labels = np.array([index.get(example.label, UNKNOWN) for example in examples])
    sizes = {"train": data.train_size, "val": data.val_size, "test": data.test_size}
    splits, content = {}, []
    for name in (*SPLITS, OPEN):
        rows = [row for row, example in enumerate(examples) if example.split == name]
        if rows := [rows[kept] for kept in thin([examples[row] for row in rows], sizes.get(name), data.split_seed)]:
            splits[name] = Split([examples[row].id for row in rows], labels[rows], units[rows], spans[rows])
            content += [
                (name, examples[row].id, examples[row].label, examples[row].group, digests[row]) for row in rows
            ]

    notes = [*manifest.notes, *_copies_across_splits(manifest, digests)]
    if faults:
        notes.append(f"Skipped {len(faults):,} bad {pack.codec.noun}(s): {some(faults, 3)}.")
    for name in ("train", "val", "test"):
        if absent := np.setdiff1d(range(len(index)), splits[name].labels).tolist():
            notes.append(
                f"The {name} split has no {pack.codec.noun}s of {some([manifest.classes[i] for i in absent])}."
            )
    return Dataset(pack, manifest.classes, splits, fingerprint(manifest.classes, content), notes, len(faults))


def check_faults(faults: Sequence[str], advice: str, data: Data) -> None:
    if faults and not data.skip_bad:
        rest = [f"and {len(faults) - _LISTED:,} more"] if len(faults) > _LISTED else []
        listing = "\n  ".join([f"{len(faults):,} example(s) cannot be used:", *faults[:_LISTED], *rest])
        raise InputError(f"{listing}\n{advice}Repair or remove them, or leave them out with data.skip_bad=true.")


def _copies_across_splits(manifest: Manifest, digests: list[str]) -> list[str]:
    copies: dict[str, dict[str, str]] = defaultdict(dict)
    for example, digest in zip(manifest.examples, digests, strict=True):
        copies[digest].setdefault(example.split, example.id)
    shared = [" = ".join(ids.values()) for ids in copies.values() if len(ids) > 1]
    if not shared:
        return []
    return [f"{len(shared):,} identical file(s) lie in two supplied splits, which flatters results: {some(shared, 3)}."]
