"""Forward passes for evaluation: float32, in evaluation mode, and every example exactly once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, islice

import torch
from torch import Tensor, nn

from swacal_ray.training.examples import Examples
from swacal_ray.training.world import World


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """No gradients, no dropout, fixed BatchNorm statistics, and none of the shortcuts that GPUs take in float32."""
    was_training = model.training
    tf32 = torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        model.train(was_training)
        torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32 = tf32


def outputs(forward: Callable[[Tensor], Tensor], examples: Examples, batch_size: int, world: World) -> Tensor:
    """`forward` on all examples, as (n, ...) on every worker. Each worker computes its own rows and adds zeros."""
    count = len(examples.labels)
    rows = world.take_turns(count, batch_size)
    parts = map(forward, examples.read(rows, batch_size))
    first = list(islice(parts, 1))
    shape, dtype = world.on_first(lambda: (first[0].shape[1:], first[0].dtype))  # others may have no rows
    result = torch.zeros(count, *shape, dtype=dtype, device=world.device)
    # Not gathered in a list: each small part would pin the hole that its batch leaves, and memory would keep growing.
    for start, part in zip(rows[::batch_size].tolist(), chain(first, parts), strict=True):
        result[start : start + batch_size] = part
    return world.sum(result)
