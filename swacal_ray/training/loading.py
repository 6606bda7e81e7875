"""Gives a worker its examples: images in memory where they fit, and everything else streamed."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from swacal_ray.data.dataset import Dataset
from swacal_ray.data.pack import Pack, Spans
from swacal_ray.environment import memory_limit
from swacal_ray.swa.world import World
from swacal_ray.training.examples import Examples, InMemory, Phases, Rows, Streamed

Stream = Callable[[Pack, Spans, int, Phases], Iterator[NDArray[np.uint8]]]
"""Decodes records in order, in batches of a size."""

_DEVICE_SHARE = 0.25  # of a GPU's memory that the data may take; the rest is the model's
_HOST_SHARE = 0.5
_FEW_CLIPS = 2**29  # bytes, once decoded


def decode_here(pack: Pack, spans: Spans, size: int, phases: Phases) -> Iterator[NDArray[np.uint8]]:
    """The `Stream` of a plain process: each batch is decoded when it is asked for."""
    for start in range(0, len(spans), size):
        rows = slice(start, start + size)
        yield pack.read(spans[rows], None if phases is None else phases[rows], torch.get_num_threads())


def load(
    dataset: Dataset, world: World, stream: Stream, always_stream: bool, neighbours: int, beside: Dataset | None = None
) -> dict[str, Examples]:
    """`neighbours` is the number of workers that share this machine's memory, in all trials together.

    `beside` is data that the worker holds as well.
    """
    pack = dataset.pack
    needed = (pack.count + (beside.pack.count if beside else 0)) * pack.example_bytes
    labels = {name: torch.tensor(split.labels, device=world.device) for name, split in dataset.splits.items()}

    if pack.codec.frames and world.device.type == "cpu" and pack.folder.is_local and needed < _FEW_CLIPS:
        stream = stream if always_stream else decode_here  # starting the tasks of each pass would take longer

    if always_stream or pack.codec.frames or needed * neighbours > _HOST_SHARE * memory_limit():

        def fetch(spans: Spans, rows: Rows, size: int, phases: Phases) -> Iterator[NDArray[np.uint8]]:
            return stream(pack, spans[rows], size, phases)

        return {name: Streamed(partial(fetch, split.spans), labels[name]) for name, split in dataset.splits.items()}

    on_gpu = world.device.type == "cuda" and needed < _DEVICE_SHARE * torch.cuda.mem_get_info(world.device)[0]
    return {
        name: InMemory(torch.from_numpy(pixels).to(world.device if on_gpu else "cpu"), labels[name])
        for name, pixels in dataset.load_images().items()
    }
