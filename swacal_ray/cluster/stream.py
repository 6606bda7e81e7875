"""Streams a worker's batches through Ray Data, whose tasks read and decode them ahead of the step.

Every decoding process imports this file, so it must not import PyTorch.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import ray.data
from numpy.typing import NDArray

from swacal_ray.data.clips import MIDDLE
from swacal_ray.data.pack import SPAN_COLUMNS, Pack, Spans, spans_of
from swacal_ray.environment import keep_freed_memory
from swacal_ray.errors import DamagedFileError

_BLOCK_BYTES = 32 * 2**20  # of pixels for each task: enough that Ray's overhead for a task hardly counts


@dataclass(frozen=True)
class RayStream:
    tasks: int
    """How many CPUs decode for this worker. Two blocks may wait for each task, which bounds the memory."""
    cpus: int
    """1, or 0 where the workers hold every CPU, and a task that asked for one would wait for ever."""

    def __call__(
        self, pack: Pack, spans: Spans, size: int, phases: NDArray[np.float64] | None
    ) -> Iterator[NDArray[np.uint8]]:
        length = size * max(_BLOCK_BYTES // (size * pack.example_bytes), 1)
        phases = np.full(len(spans), MIDDLE) if phases is None else phases
        plan = pa.table(dict(zip(SPAN_COLUMNS, spans.T, strict=True)) | {"phase": phases})
        # Not `from_arrow`, which needs a free CPU to look at each block.
        blocks = ray.data.from_blocks(
            [plan.take(np.arange(i, min(i + length, len(plan)))) for i in range(0, len(plan), length)]
        )

        # A CPU of its own would idle while Ray hands over one task's block and starts the next, so two share it.
        context, tasks = blocks.context, self.tasks * (2 if self.cpus else 1)
        context.execution_options.preserve_order = True
        context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(
            object_store_memory=2 * tasks * length * pack.example_bytes
        )
        context.enable_progress_bars = False
        pool = ray.data.TaskPoolStrategy(size=tasks)
        decoded = blocks.map_batches(
            partial(_decode, pack, size), batch_size=None, batch_format="pyarrow", compute=pool, num_cpus=self.cpus / 2
        )
        for block in decoded.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=1):
            if "damaged" in block.column_names:
                raise DamagedFileError(block["damaged"][0].as_py())
            for chunk in block["pixels"]:
                yield np.frombuffer(chunk.as_buffer(), np.uint8).reshape(-1, *pack.codec.shape).copy()


def _decode(pack: Pack, size: int, plan: pa.Table) -> pa.Table:
    """A row of raw bytes for each batch."""
    keep_freed_memory()
    try:
        pixels = pack.read(spans_of(plan), plan["phase"].to_numpy())
    except DamagedFileError as error:  # Ray would raise an error of its own in its place
        return pa.table({"damaged": [error.file]})
    offsets = np.r_[0 : len(pixels) : size, len(pixels)] * pack.example_bytes
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(pixels.reshape(-1))]
    return pa.table({"pixels": pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)})
