"""Applies a function to many items with Ray Data, a task for each: to pack shards, to predict, or to fit a study."""

import os
import pickle
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa
import ray.data

from swacal_ray.cluster.connect import Parcel, silenced
from swacal_ray.cluster.session import Session
from swacal_ray.environment import keep_freed_memory
from swacal_ray.errors import SwacalError
from swacal_ray.events import Counted
from swacal_ray.store import Folder

T = TypeVar("T")
R = TypeVar("R")


def map_items(
    session: Session,
    function: Callable[[T], R],
    items: Sequence[T],
    on_result: Callable[[T, R], Counted],
    reading: Folder | None = None,
    gpus: bool = False,
) -> None:
    """`on_result` is called here as each task ends, and says how far the work is. Tasks that are `reading` from this
    node's own disk stay here. With `gpus`, each gets one if there are any."""
    nodes, pinned = session.possible_nodes(), session.only_here(reading) if reading else {}
    count = sum(kind.gpus * kind.count for kind in nodes) if gpus and not pinned and session.has_usable_gpus else 0
    most = (os.cpu_count() or 1) if pinned else count or sum(kind.cpus * kind.count for kind in nodes)
    # Not `from_arrow`, which needs a free CPU to look at each block.
    blocks = ray.data.from_blocks(
        [pa.table({"number": [n], "item": [pickle.dumps(one)]}) for n, one in enumerate(items)]
    )
    blocks.context.enable_progress_bars = blocks.context.enable_rich_progress_bars = False
    results = blocks.map(
        partial(_apply, Parcel(function)),
        compute=ray.data.TaskPoolStrategy(size=max(most, 1)),
        max_calls=0,  # else Ray starts a new process for every task that uses a GPU
        **({"num_cpus": 1, "num_gpus": min(count, 1)} | pinned),
    )

    def run() -> None:
        for row in results.iter_rows():
            session.post(on_result(items[row["number"]], pickle.loads(row["result"])))

    try:
        with silenced("ray.data"):
            session.watch(
                run, "a CPU or GPU", lambda: results._current_executor and results._current_executor.shutdown(True)
            )
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise SwacalError(f"A task on Ray failed. What was stored is kept for the same command. {cause}") from None


def _apply(function: Parcel, row: dict[str, Any]) -> dict[str, Any]:
    keep_freed_memory()
    return {"number": row["number"], "result": pickle.dumps(function.opened(pickle.loads(row["item"])))}
