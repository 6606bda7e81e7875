"""Packs examples with Ray Data, a task for each shard. Shards that exist are kept, so an interrupted pack resumes."""

import os
from functools import partial
from typing import Any

import ray.data

from swacal_ray.cluster.connect import silence
from swacal_ray.cluster.session import Session
from swacal_ray.data.manifest import Manifest
from swacal_ray.data.pack import Pack
from swacal_ray.errors import InputError
from swacal_ray.pipeline.events import Counted, Emit
from swacal_ray.store.folder import Folder


def pack_examples(session: Session, manifest: Manifest, pack: Pack, emit: Emit) -> None:
    silence("ray.data")
    missing = pack.missing_shards()
    shards = [{"start": rows.start, "sources": [manifest.examples[row].source for row in rows]} for rows in missing]
    placement: dict[str, Any] = {}
    if pinned := session.only_here(manifest.root):
        placement = pinned | {"compute": ray.data.TaskPoolStrategy(size=os.cpu_count())}
    post = session.post

    def run() -> list[str]:
        done, problems = pack.count - sum(map(len, missing)), []
        post(Counted("Packing", done, pack.count))
        tasks = ray.data.from_items(shards, override_num_blocks=len(shards))
        for result in tasks.map(partial(_pack_shard, pack, manifest.root), **placement).iter_rows():
            done += result["count"]
            problems += result["problems"].splitlines()
            post(Counted("Packing", done, pack.count))
        return problems

    if problems := session.watch(run, "a CPU to pack the data", emit):
        heading = f"{len(problems):,} {pack.codec.noun}(s) in {manifest.root} cannot be read. Repair or remove them:"
        raise InputError("\n  ".join([heading, *sorted(problems)]))


def _pack_shard(pack: Pack, root: Folder, shard: dict[str, Any]) -> dict[str, Any]:
    problems = pack.write_shard(int(shard["start"]), root, list(shard["sources"]))
    return {
        "count": len(shard["sources"]),
        "problems": "\n".join(" ".join(problem.splitlines()) for problem in problems),
    }
