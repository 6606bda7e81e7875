"""Forward passes over a split: every example exactly once, at any number of workers."""

from collections.abc import Callable
from itertools import chain, islice

import torch
from torch import Tensor

from swacal_ray.swa.world import World
from swacal_ray.training.examples import Examples


def outputs(
    forward: Callable[[Tensor], dict[str, Tensor]], examples: Examples, batch_size: int, world: World
) -> dict[str, Tensor]:
    """`forward` on all examples, each result as (n, ...) on every worker. Each computes its own rows and adds zeros."""
    count, batch_size = len(examples.labels), world.pass_size(batch_size)
    rows = world.take_turns(count, batch_size)
    parts = map(forward, examples.read(rows, batch_size))
    first = list(islice(parts, 1))  # other workers may have no rows
    kinds = world.on_first(lambda: {name: (value.shape[1:], value.dtype) for name, value in first[0].items()})
    results = {key: torch.zeros(count, *shape, dtype=kind, device=world.device) for key, (shape, kind) in kinds.items()}
    # Not gathered in a list: each small part would pin the hole that its batch leaves, and memory would keep growing.
    for start, part in zip(rows[::batch_size].tolist(), chain(first, parts), strict=True):
        for name, result in results.items():
            result[start : start + batch_size] = part[name]
    return {name: world.sum(result) for name, result in results.items()}
