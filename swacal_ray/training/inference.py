"""Forward passes for evaluation: float32, in evaluation mode, and every example exactly once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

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
    parts = [forward(pixels) for pixels in examples.read(rows, batch_size)]
    shape, dtype = world.on_first(lambda: (parts[0].shape[1:], parts[0].dtype))  # others may have no rows
    result = torch.zeros(count, *shape, dtype=dtype, device=world.device)
    if parts:
        result[torch.from_numpy(rows)] = torch.cat(parts)
    return world.sum(result)
