"""A manifest that has been packed and split: all that training and evaluation know of the data."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from swacal_ray.config import Settings, fingerprint
from swacal_ray.data.manifest import OPEN, SPLITS, Example, Manifest
from swacal_ray.data.pack import Pack, Spans
from swacal_ray.data.packing import Packer, pack_here, packed
from swacal_ray.data.sources import read_manifest
from swacal_ray.data.splits import cut_splits, find_units
from swacal_ray.data.subsets import thin
from swacal_ray.errors import InputError, some

UNKNOWN = -1
"""The label of an example of the open set."""


@dataclass(frozen=True)
class Split:
    ids: list[str]
    labels: NDArray[np.int64]
    units: NDArray[np.int64]
    spans: Spans
    extra: dict[str, list[str]]
    """The manifest's further columns."""

    @classmethod
    def of(cls, examples: Sequence[Example], classes: list[str], units: NDArray[np.int64], spans: Spans) -> "Split":
        index = {name: number for number, name in enumerate(classes)}
        labels = np.array([index.get(example.label, UNKNOWN) for example in examples], np.int64)
        extra = defaultdict(list)
        for example in examples:
            for name, cell in example.extra:
                extra[name].append(cell)
        return cls([example.id for example in examples], labels, units, spans, dict(extra))

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True)
class Dataset:
    pack: Pack
    classes: list[str]
    splits: dict[str, Split]
    """Those that would be empty are absent, except for `train`, which a checkpoint can do without."""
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


def prepare(settings: Settings, write_shards: Packer = pack_here) -> Dataset:
    manifest = read_manifest(settings)
    manifest, pack, digests, spans = packed(manifest, settings, write_shards)
    data, units = settings.data, find_units(manifest.examples, digests)
    examples = _with_splits(manifest, units, settings)
    sizes = {"train": data.train_size, "val": data.val_size, "test": data.test_size}
    splits, content = {}, []
    for name in (*SPLITS, OPEN):
        rows = [row for row, example in enumerate(examples) if example.split == name]
        rows = [rows[kept] for kept in thin([examples[row] for row in rows], sizes.get(name), data.split_seed)]
        if rows or name == "train":
            splits[name] = Split.of([examples[row] for row in rows], manifest.classes, units[rows], spans[rows])
            content += [
                (name, examples[row].id, examples[row].label, examples[row].group, digests[row]) for row in rows
            ]
        elif name in ("val", "test"):
            raise InputError(f"No {pack.codec.noun} of the chosen classes is left for the {name} split.")

    notes = [*manifest.notes, *_copies_across_splits(manifest, digests)]
    for name in ("train", "val", "test"):
        absent = [manifest.classes[label] for label in np.setdiff1d(range(len(manifest.classes)), splits[name].labels)]
        if absent and len(splits[name]):
            notes.append(f"The {name} split has no {pack.codec.noun}s of {some(absent)}.")
    return Dataset(pack, manifest.classes, splits, fingerprint(manifest.classes, content), notes, len(manifest.faults))


def _with_splits(manifest: Manifest, units: NDArray[np.int64], settings: Settings) -> list[Example]:
    """A checkpoint has seen the training data, so with one all that is cut comes from the validation data."""
    examples, data = manifest.examples, settings.data
    if manifest.test_from_val:
        examples = cut_splits(examples, units, {"test": 0.5}, data.split_seed, source="val")
    fractions = {"test": data.test_fraction, "val": data.val_fraction, "calib": settings.calib_fraction}
    fractions["holdout"] = settings.holdout_fraction
    return cut_splits(examples, units, fractions, data.split_seed, "val" if settings.model.checkpoint else "train")


def _copies_across_splits(manifest: Manifest, digests: list[str]) -> list[str]:
    copies: dict[str, dict[str, str]] = defaultdict(dict)
    for example, digest in zip(manifest.examples, digests, strict=True):
        copies[digest].setdefault(example.split, example.id)
    shared = [" = ".join(ids.values()) for ids in copies.values() if len(ids) > 1]
    if not shared:
        return []
    return [f"{len(shared):,} identical file(s) lie in two supplied splits, which flatters results: {some(shared, 3)}."]
