"""Has a manifest's files packed, and deals with those that cannot be used."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from swacal_ray.config import Settings
from swacal_ray.data.codec import Codec
from swacal_ray.data.manifest import Manifest
from swacal_ray.data.pack import Pack, Shard, Spans
from swacal_ray.errors import InputError, some
from swacal_ray.store import Folder

_LISTED = 1000

Packer = Callable[[Manifest, Pack], None]
"""Writes a pack's missing shards."""


def shard_tasks(manifest: Manifest, pack: Pack) -> tuple[Callable[[Shard], None], list[Shard]]:
    """What writes a shard, and those that are missing. The others are kept, so an interrupted pack resumes."""
    assert manifest.read is not None
    shards = [(rows.start, [manifest.examples[row].source for row in rows]) for rows in pack.missing_shards()]
    return partial(pack.write_shard, read=manifest.read, threads=1 if manifest.root.is_local else 16), shards


def pack_here(manifest: Manifest, pack: Pack) -> None:
    """The `Packer` of a plain process."""
    write, shards = shard_tasks(manifest, pack)
    for shard in shards:
        write(shard)


def packed(manifest: Manifest, settings: Settings, write_shards: Packer) -> tuple[Manifest, Pack, list[str], Spans]:
    """The manifest of the examples that can be read, and for each a hash of its content and where its record lies."""
    pack = Pack.of(manifest, Codec.of(settings), Folder.at(settings.cache))
    if len(manifest.faults) > len(manifest.examples) / 10 and not settings.data.skip_bad:
        raise _refusal(manifest.faults, manifest.advice)  # not worth packing the rest to look for more
    if pack.missing_shards():
        write_shards(manifest, pack)

    digests, reasons, spans = pack.index()
    unread = np.array(list(map(bool, reasons)))
    faults = [f"{e.origin}{e.source}: {why}" for e, why in zip(manifest.examples, reasons, strict=True) if why]
    faults = [*manifest.faults, *faults]
    if faults and not settings.data.skip_bad:
        pack.forget(spans[unread])  # a repair does not always change a stamp
        raise _refusal(faults, manifest.advice)
    if unread.all():
        raise InputError(f"No {pack.codec.noun} can be read: {some(faults, 3)}.")
    skipped = [f"Skipped {len(faults):,} bad {pack.codec.noun}(s): {some(faults, 3)}."] if faults else []
    examples = list(compress(manifest.examples, ~unread))
    manifest = replace(manifest, examples=examples, faults=faults, notes=[*manifest.notes, *skipped])
    return manifest, pack, list(compress(digests, ~unread)), spans[~unread]


def _refusal(faults: Sequence[str], advice: str) -> InputError:
    rest = [f"and {len(faults) - _LISTED:,} more"] if len(faults) > _LISTED else []
    listing = "\n  ".join([f"{len(faults):,} example(s) cannot be used:", *faults[:_LISTED], *rest])
    return InputError(f"{listing}\n{advice}Repair or remove them, or leave them out with data.skip_bad=true.")
