"""Packs examples with Ray Data, a task for each shard. Shards that exist are kept, so an interrupted pack resumes."""

import os
from functools import partial
from itertools import accumulate
from typing import Any

import ray.data

from swacal_ray.cluster.connect import silence_data
from swacal_ray.cluster.session import Session
from swacal_ray.data.manifest import Manifest
from swacal_ray.data.pack import Pack
from swacal_ray.errors import SwacalError
from swacal_ray.pipeline.events import Counted, Emit
from swacal_ray.store.folder import Folder


def pack_examples(session: Session, manifest: Manifest, pack: Pack, emit: Emit) -> None:
    silence_data()
    missing = pack.missing_shards()
    shards = [{"start": rows.start, "sources": [manifest.examples[row].source for row in rows]} for rows in missing]
    placement: dict[str, Any] = {}
    if pinned := session.only_here(manifest.root):
        placement = pinned | {"compute": ray.data.TaskPoolStrategy(size=os.cpu_count())}
    post = session.post

    done = pack.count - sum(map(len, missing))

    def run() -> None:
        tasks = ray.data.from_items(shards, override_num_blocks=len(shards))
        counts = tasks.map(partial(_pack_shard, pack, manifest.root), **placement).iter_rows()
        for count in accumulate(row["count"] for row in counts):
            post(Counted("Packing", done + count, pack.count))

    emit(Counted("Packing", done, pack.count))
    try:
        session.watch(run, "a CPU to pack the data", emit)
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise SwacalError(f"Packing stopped, and the same command goes on with it. {cause}") from None


def _pack_shard(pack: Pack, root: Folder, shard: dict[str, Any]) -> dict[str, int]:
    pack.write_shard(int(shard["start"]), root, list(shard["sources"]))
    return {"count": len(shard["sources"])}
