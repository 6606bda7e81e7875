"""A network's weights as plain tensors, and their mean."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

Weights = dict[str, Tensor]


def cpu_copy(tensors: Mapping[str, Tensor]) -> Weights:
    layout = torch.contiguous_format
    return {key: value.detach().to("cpu", copy=True, memory_format=layout) for key, value in tensors.items()}


def unwrapped(model: nn.Module) -> nn.Module:
    """What is inside DDP and `torch.compile`."""
    if isinstance(model, nn.parallel.DistributedDataParallel | nn.DataParallel):
        return unwrapped(model.module)
    return unwrapped(inner) if isinstance(inner := getattr(model, "_orig_mod", None), nn.Module) else model


def plain_weights(model: nn.Module) -> Weights:
    """A copy, under the keys of the model without its wrappers."""
    return cpu_copy({key: value for key, value in unwrapped(model).state_dict().items() if isinstance(value, Tensor)})


def mean_weights(snapshots: Iterable[Mapping[str, Tensor]]) -> Weights:
    """The plain mean of every floating-point tensor, summed in float64, one snapshot in memory at a time.

    Whole-number buffers, such as counters and index tables, are copied from the last snapshot.
    """
    sums: Weights = {}
    last: Mapping[str, Tensor] = {}
    count = 0
    for snapshot in snapshots:
        if count and snapshot.keys() != last.keys():
            raise ValueError(f"Snapshots differ in their keys: {sorted(snapshot.keys() ^ last.keys())}")
        for key, value in snapshot.items():
            if value.is_floating_point():
                sums[key] = sums.get(key, 0) + value.double()
        last, count = snapshot, count + 1
    return {key: (sums[key] / count).to(value.dtype) if key in sums else value for key, value in last.items()}
