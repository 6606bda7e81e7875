"""A manifest that has been packed and split: all that training and evaluation know of the data."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from swacal_ray.config.schema import Data
from swacal_ray.config.stages import fingerprint
from swacal_ray.data.digits import DIGITS, write_digits
from swacal_ray.data.folders import read_folders
from swacal_ray.data.labels import read_labels
from swacal_ray.data.manifest import SPLITS, Manifest
from swacal_ray.data.pack import Pack
from swacal_ray.data.splits import cut_splits, find_units
from swacal_ray.errors import InputError, some
from swacal_ray.store.folder import Folder


@dataclass(frozen=True)
class Split:
    rows: NDArray[np.int64]
    """Positions in the pack, ascending."""
    ids: list[str]
    labels: NDArray[np.int64]
    units: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True)
class Dataset:
    pack: Pack
    classes: list[str]
    splits: dict[str, Split]
    """`calib` is absent where it would be empty."""
    fingerprint: str
    """Of content, labels and splits: copying or touching the files leaves it as it is."""
    notes: list[str]

    def describe(self) -> str:
        sizes = ", ".join(f"{len(split):,} {name}" for name, split in self.splits.items())
        return f"{len(self.classes):,} classes; {sizes}"

    def load_pixels(self) -> dict[str, NDArray[np.uint8]]:
        """Each split's images as (n, size, size, 3)."""
        size = self.pack.size
        pixels = {name: np.empty((len(split), size, size, 3), np.uint8) for name, split in self.splits.items()}
        for rows, shard in self.pack.read():
            for name, split in self.splits.items():
                start, stop = np.searchsorted(split.rows, [rows.start, rows.stop])
                pixels[name][start:stop] = shard[split.rows[start:stop] - rows.start]
        return pixels


def read_manifest(data: Data, cache: Folder) -> Manifest:
    if data.path == DIGITS:
        return read_folders(write_digits(cache / "digits"))
    root = Folder.at(data.path) if data.path else None
    if data.manifest:
        return read_labels(data.manifest, root)
    if root is None:
        raise InputError("Say where the images are: data.path=FOLDER for class folders, or data.manifest=TABLE.")
    if root.url.lower().endswith((".csv", ".tsv", ".parquet")):
        raise InputError(f"data.path is a folder. Give a table as data.manifest={data.path}.")
    return read_folders(root)


def assemble(manifest: Manifest, pack: Pack, data: Data) -> Dataset:
    examples, digests = manifest.examples, pack.digests()
    units = find_units(examples, digests)
    fractions = {"test": data.test_fraction, "val": data.val_fraction, "calib": data.calib_fraction}
    assigned = cut_splits(examples, units, fractions, data.split_seed)

    index = {name: number for number, name in enumerate(manifest.classes)}
    labels = np.array([index[example.label] for example in examples])
    names = np.array(assigned)
    splits = {
        name: Split(rows, [examples[row].id for row in rows], labels[rows], units[rows])
        for name in SPLITS
        if len(rows := np.flatnonzero(names == name))
    }
    content = [example.id for example in examples], digests, labels.tolist(), units.tolist(), assigned
    notes = [*manifest.notes, *_copies_across_splits(manifest, digests)]
    for name in ("val", "test"):
        if absent := [manifest.classes[label] for label in np.setdiff1d(labels, splits[name].labels)]:
            notes.append(f"The {name} split has no images of {some(absent)}.")
    return Dataset(pack, manifest.classes, splits, fingerprint(manifest.classes, content), notes)


def _copies_across_splits(manifest: Manifest, digests: list[str]) -> list[str]:
    copies: dict[str, dict[str, str]] = defaultdict(dict)
    for example, digest in zip(manifest.examples, digests, strict=True):
        copies[digest].setdefault(example.split, example.id)
    shared = [" = ".join(ids.values()) for ids in copies.values() if len(ids) > 1]
    if not shared:
        return []
    return [f"{len(shared):,} identical file(s) lie in two supplied splits, which flatters results: {some(shared, 3)}."]
