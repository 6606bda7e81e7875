"""Has a manifest's files packed, and deals with those that cannot be used."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from swacal_ray.config import Settings
from swacal_ray.data.codec import Codec
from swacal_ray.data.duplicates import SHAPE, Sketches
from swacal_ray.data.images import deep_range
from swacal_ray.data.listing import stamp_all
from swacal_ray.data.manifest import INSIDE, Manifest
from swacal_ray.data.pack import Pack, Shard, Spans, spans_of
from swacal_ray.environment import cores
from swacal_ray.errors import DamagedFileError, InputError, some
from swacal_ray.store import Folder

_LISTED = 1000
_NARROW = 64  # of the 256 values that a packed pixel can have

Write = Callable[..., None]
"""Takes a shard, and the `threads` that may decode it."""
Packer = Callable[[Write, list[Shard], Manifest], None]
"""Calls a function that writes a shard, for each of those shards of a manifest."""


def pack_here(write: Write, shards: list[Shard], manifest: Manifest) -> None:
    """The `Packer` of a plain process."""
    for shard in shards:
        write(shard, threads=cores())


class Packed(NamedTuple):
    """The examples that can be read, and for each a hash of its content, where its record lies, and its sketch."""

    manifest: Manifest
    pack: Pack
    digests: list[str]
    spans: Spans
    sketches: Sketches


def packed(manifest: Manifest, settings: Settings, write_shards: Packer) -> Packed:
    if len(manifest.faults) > len(manifest.examples) / 10 and not settings.data.skip_bad:
        raise refusal(manifest.faults, manifest.advice)  # not worth packing the rest to look for more
    pack = Pack.of(manifest, Codec.of(settings), Folder.at(settings.cache))
    index = _completed(pack, _stamped(manifest), write_shards)

    unread, reasons = np.array(index["fault"].is_valid()), index["fault"].to_pylist()
    faults = [e.fault(why) for e, why in compress(zip(manifest.examples, reasons, strict=True), unread)]
    faults = [*manifest.faults, *faults]
    if faults and not settings.data.skip_bad:
        raise refusal(faults, manifest.advice)
    if unread.all():
        raise InputError(f"No {pack.codec.noun} can be read: {some(faults, 3)}.")
    skipped = [f"Skipped {len(faults):,} bad {pack.codec.noun}(s): {some(faults, 3)}."] if faults else []
    examples = list(compress(manifest.examples, ~unread))
    manifest = replace(manifest, examples=examples, faults=faults, notes=[*manifest.notes, *skipped])
    index = index.filter(~unread)
    if not settings.data.window and index["brightest"].to_numpy().max() - index["darkest"].to_numpy().min() < _NARROW:
        _check_depth(manifest)
    sketches = np.frombuffer(b"".join(index["sketch"].to_pylist()), np.int8).reshape(-1, *SHAPE)
    return Packed(manifest, pack, index["digest"].to_pylist(), spans_of(index), sketches)


def _check_depth(manifest: Manifest) -> None:
    """Only its owner knows which band of a thermal camera's or a scanner's values matters."""
    assert manifest.read is not None
    contents = map(manifest.read, (e.source for e in manifest.examples[:: max(len(manifest.examples) // 200, 1)]))
    files = (file for content in contents for file in (content.values() if isinstance(content, dict) else [content]))
    if ranges := list(filter(None, map(deep_range, files))):
        low, high, white = min(one[0] for one in ranges), max(one[1] for one in ranges), ranges[0][2]
        raise InputError(
            f"The pictures have values from about {low:g} to {high:g}, on a scale up to {white:g}, and would all be "
            f"nearly one grey. Say which become black and white, as in data.window={low:g},{high:g}."
        )


def _stamped(manifest: Manifest) -> Manifest:
    if manifest.is_stamped:
        return manifest
    stamps = stamp_all(manifest.root, [example.source for example in manifest.examples])
    examples = [example._replace(stamp=stamp or "") for example, stamp in zip(manifest.examples, stamps, strict=True)]
    return replace(manifest, examples=examples)


def _completed(pack: Pack, manifest: Manifest, write_shards: Packer) -> pa.Table:
    """A row of the index for each example. What is stored is kept, so only new and changed files are packed."""
    read, files = manifest.read, [(example.source, example.stamp) for example in manifest.examples]
    assert read is not None
    index, rows = _stored(pack)
    failed = index["fault"].is_valid().to_pylist() if index else []
    # A repair does not always change a stamp.
    wanted = [f for f in files if f not in rows or (failed[rows[f]] and pack.record(f[0], read).fault is None)]
    if wanted:
        write = partial(pack.write_shard, read=read, is_remote=not manifest.root.is_local)
        write_shards(write, pack.in_shards(sorted(wanted, key=lambda file: file[0].partition(INSIDE)[2])), manifest)
        index, rows = _stored(pack)
        if not rows.keys() >= set(files):  # it was pruned meanwhile
            raise DamagedFileError(str(pack.folder / "records"))
    if not index:
        raise InputError(f"No {pack.codec.noun} can be read: {some(manifest.faults, 3)}.")
    return index.take([rows[file] for file in files])


def _stored(pack: Pack) -> tuple[pa.Table | None, dict[tuple[str, str], int]]:
    """The index, and the row of each file in it. One that could be read comes before one that could not."""
    if not (index := pack.index()):
        return None, {}
    files = list(zip(index["source"].to_pylist(), index["stamp"].to_pylist(), strict=True))
    return index, {files[row]: row for row in np.argsort(index["fault"].is_null().to_numpy(), kind="stable").tolist()}


def refusal(faults: Sequence[str], advice: str) -> InputError:
    rest = [f"and {len(faults) - _LISTED:,} more"] if len(faults) > _LISTED else []
    listing = "\n  ".join([f"{len(faults):,} example(s) cannot be used:", *faults[:_LISTED], *rest])
    return InputError(f"{listing}\n{advice}Repair or remove them, or leave them out with data.skip_bad=true.")
