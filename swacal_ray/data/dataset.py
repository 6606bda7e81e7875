"""A manifest that has been packed and split: all that training and evaluation know of the data."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from swacal_ray.config import Settings, fingerprint
from swacal_ray.data.cuts import Cut, Cutter
from swacal_ray.data.duplicates import VERSION, Sketches, near_copies
from swacal_ray.data.leaks import Leaks
from swacal_ray.data.manifest import OPEN, SPLITS, Example, further_columns
from swacal_ray.data.pack import Pack, Spans
from swacal_ray.data.packing import Packer, pack_here, packed
from swacal_ray.data.sources import read_manifest
from swacal_ray.data.splits import find_units
from swacal_ray.data.subsets import thin
from swacal_ray.errors import DamagedFileError, InputError, StorageError, some

UNKNOWN = -1
"""The label of an example of the open set."""
_QUICKLY_COMPARED = 500


@dataclass(frozen=True)
class Split:
    ids: list[str]
    labels: NDArray[np.int64]
    units: NDArray[np.int64]
    spans: Spans
    digests: list[str]
    extra: dict[str, list[str]]
    """The manifest's further columns."""

    @classmethod
    def of(
        cls, examples: Sequence[Example], classes: list[str], units: NDArray[np.int64], spans: Spans, digests: list[str]
    ) -> "Split":
        index = {name: number for number, name in enumerate(classes)}
        labels = np.array([index.get(example.label, UNKNOWN) for example in examples], np.int64)
        return cls([example.id for example in examples], labels, units, spans, digests, further_columns(examples))

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: NDArray[np.int64]) -> "Split":
        """Without the further columns."""
        ids, digests = ([column[row] for row in rows] for column in (self.ids, self.digests))
        return Split(ids, self.labels[rows], self.units[rows], self.spans[rows], digests, {})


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
    cut: Cut
    leaked: str | None = None
    """A fingerprint of the held-out examples that are left out, as they have copies or group mates elsewhere."""
    copies: Sequence[list[str]] = ()
    """The ids in each set of copies."""

    def describe(self) -> str:
        sizes = ", ".join(f"{len(split):,} {name}" for name, split in self.splits.items())
        return f"{len(self.classes):,} classes; {sizes}"

    def load_images(self) -> dict[str, NDArray[np.uint8]]:
        """Each split's pixels as (n, size, size, 3), reading every shard once."""
        return self.pack.read_images({name: split.spans for name, split in self.splits.items()})


class Uncut:
    """The data, listed and packed."""

    def __init__(self, settings: Settings, write_shards: Packer = pack_here) -> None:
        self._manifest, self._pack, self._digests, self._spans, sketches = packed(
            read_manifest(settings), settings, write_shards
        )
        examples, digests = self._manifest.examples, self._digests
        pairs = _copies_in(self._pack, digests, sketches) if settings.data.find_copies else []
        self._settings, self._units = settings, find_units(examples, digests, pairs)
        self._copies = _sets_of(examples, find_units([e._replace(group="") for e in examples], digests, pairs))
        self.cutter = Cutter(self._manifest, digests, self._units, settings)

    def as_in_format_1(self) -> Dataset:
        """That cut exactly, and knew no copies but identical files."""
        units = find_units(self._manifest.examples, self._digests)
        return self.split(Cutter(self._manifest, self._digests, units, self._settings).exactly())

    def cut(self, earlier: Mapping[str, str]) -> Dataset:
        """`earlier` has the splits that examples were in before, by their digests."""
        if self.cutter.knows_any(earlier):
            return self.split(self.cutter.as_before(earlier))
        return self.split(self.cutter.exactly() if self._settings.exact_splits else self.cutter.by_hash({}))

    def split(self, cut: Cut) -> Dataset:
        manifest, data, noun = self._manifest, self._settings.data, self._pack.codec.noun
        examples, classes = manifest.examples, manifest.classes
        sizes = {"train": data.train_size, "val": data.val_size, "test": data.test_size}
        splits, content, leaks = {}, [], Leaks(examples, self._units, data.find_copies)
        for name in (*SPLITS, OPEN):
            rows = [row for row, split in enumerate(cut.splits) if split == name]
            rows = [rows[kept] for kept in thin([examples[row] for row in rows], sizes.get(name), data.split_seed)]
            if rows or (name == "train" and self._settings.model.checkpoint):
                content += [(name, (e := examples[row]).id, e.label, e.group, self._digests[row]) for row in rows]
                if (rows := leaks.without(name, rows)) or name == "train":
                    own, digests = [examples[row] for row in rows], [self._digests[row] for row in rows]
                    splits[name] = Split.of(own, classes, self._units[rows], self._spans[rows], digests)
            elif name in ("train", "val", "test"):
                raise InputError(f"No {noun} of the chosen classes is left for the {name} split.")

        notes = [*manifest.notes, *cut.notes, *self._copy_notes, *leaks.notes]
        for name in ("train", "val", "test"):
            absent = [classes[label] for label in np.setdiff1d(range(len(classes)), splits[name].labels)]
            if absent and len(splits[name]):
                notes.append(f"The {name} split has no {noun}s of {some(absent)}.")
        whole = fingerprint(classes, content)
        return Dataset(
            self._pack, classes, splits, whole, notes, len(manifest.faults), cut, leaks.fingerprint, self._copies
        )

    @property
    def _copy_notes(self) -> list[str]:
        count, sets = sum(map(len, self._copies)), [" = ".join(ids[:3]) for ids in self._copies[:2]]
        note = f"{count:,} examples are copies of one another, in {len(self._copies):,} set(s) that each count once"
        return [f"{note}: {some(sets)}."] * bool(count)


def _copies_in(pack: Pack, digests: list[str], sketches: Sketches) -> list[list[int]]:
    """Among many examples they are looked for once. A cache that cannot be written still serves."""
    name = f"copies-{fingerprint(VERSION, digests)}.json"
    with suppress(FileNotFoundError, DamagedFileError):
        return pack.folder.read_json(name)["pairs"]
    pairs = near_copies(sketches, bool(pack.codec.frames)).tolist()
    if len(digests) > _QUICKLY_COMPARED:
        with suppress(StorageError):
            pack.folder.write_json(name, {"pairs": pairs})
    return pairs


def _sets_of(examples: Sequence[Example], units: NDArray[np.int64]) -> list[list[str]]:
    sets = defaultdict(list)
    for row in np.flatnonzero(np.bincount(units)[units] > 1).tolist():
        sets[units[row]].append(examples[row].id)
    return list(sets.values())
