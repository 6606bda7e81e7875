"""Has a manifest's files packed, and deals with those that cannot be used."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
import pyarrow as pa

from swacal_ray.config import Settings
from swacal_ray.data.codec import Codec
from swacal_ray.data.listing import stamp_all
from swacal_ray.data.manifest import Manifest
from swacal_ray.data.pack import Pack, Shard, Spans, spans_of
from swacal_ray.errors import InputError, some
from swacal_ray.store import Folder

_LISTED = 1000

Packer = Callable[[Callable[[Shard], None], list[Shard], Manifest], None]
"""Calls a function that writes a shard, for each of those shards of a manifest."""


def pack_here(write: Callable[[Shard], None], shards: list[Shard], manifest: Manifest) -> None:
    """The `Packer` of a plain process."""
    for shard in shards:
        write(shard)


def packed(manifest: Manifest, settings: Settings, write_shards: Packer) -> tuple[Manifest, Pack, list[str], Spans]:
    """The manifest of the examples that can be read, and for each a hash of its content and where its record lies."""
    if len(manifest.faults) > len(manifest.examples) / 10 and not settings.data.skip_bad:
        raise refusal(manifest.faults, manifest.advice)  # not worth packing the rest to look for more
    pack = Pack.of(_stamped(manifest), Codec.of(settings), Folder.at(settings.cache))
    index = _completed(pack, manifest, write_shards)

    unread, reasons = np.array(index["fault"].is_valid()), index["fault"].to_pylist()
    faults = [
        f"{e.origin}{e.source}: {why}" for e, why in compress(zip(manifest.examples, reasons, strict=True), unread)
    ]
    faults = [*manifest.faults, *faults]
    if faults and not settings.data.skip_bad:
        raise refusal(faults, manifest.advice)
    if unread.all():
        raise InputError(f"No {pack.codec.noun} can be read: {some(faults, 3)}.")
    skipped = [f"Skipped {len(faults):,} bad {pack.codec.noun}(s): {some(faults, 3)}."] if faults else []
    examples = list(compress(manifest.examples, ~unread))
    manifest = replace(manifest, examples=examples, faults=faults, notes=[*manifest.notes, *skipped])
    return manifest, pack, list(compress(index["digest"].to_pylist(), ~unread)), spans_of(index)[~unread]


def _stamped(manifest: Manifest) -> Manifest:
    if manifest.is_stamped:
        return manifest
    stamps = stamp_all(manifest.root, [example.source for example in manifest.examples])
    examples = [example._replace(stamp=stamp or "") for example, stamp in zip(manifest.examples, stamps, strict=True)]
    return replace(manifest, examples=examples)


def _completed(pack: Pack, manifest: Manifest, write_shards: Packer) -> pa.Table:
    """The whole index. Stored shards are kept, so an interrupted pack resumes."""
    read, indexes, sources = manifest.read, pack.indexes(), [example.source for example in manifest.examples]
    assert read is not None

    def was_repaired(rows: range) -> bool:  # which does not always change a stamp
        failed = compress(rows, np.array(indexes[rows]["fault"].is_valid()))
        return any(pack.record(sources[row], read).fault is None for row in failed)

    if wanted := [rows for rows in pack.shards if rows not in indexes or was_repaired(rows)]:
        write = partial(pack.write_shard, read=read, threads=1 if manifest.root.is_local else 16)
        write_shards(write, [(rows.start, sources[rows.start : rows.stop]) for rows in wanted], manifest)
        indexes = pack.indexes()
    return pa.concat_tables(indexes[rows] for rows in pack.shards)


def refusal(faults: Sequence[str], advice: str) -> InputError:
    rest = [f"and {len(faults) - _LISTED:,} more"] if len(faults) > _LISTED else []
    listing = "\n  ".join([f"{len(faults):,} example(s) cannot be used:", *faults[:_LISTED], *rest])
    return InputError(f"{listing}\n{advice}Repair or remove them, or leave them out with data.skip_bad=true.")
