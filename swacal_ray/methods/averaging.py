"""Stochastic weight averaging: one network from many snapshots."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from swacal_ray.training.inference import evaluating
from swacal_ray.training.world import World

BATCHNORM_IMAGES = 20_000
"""Enough to know each channel's mean to under a hundredth of its spread."""


def average(snapshots: Iterable[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    """The plain mean of every floating-point tensor, summed in float64, one snapshot in memory at a time.

    Whole-number buffers, such as counters and index tables, are copied from the last snapshot.
    """
    sums: dict[str, Tensor] = {}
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


def refresh_batchnorm(model: nn.Module, batches: Iterable[Tensor], world: World) -> None:
    """Measure BatchNorm's statistics anew: those of the snapshots do not describe their average.

    Each worker passes its own batches. They are pooled by their sizes, so all workers end with the same statistics.
    """
    norms = [module for module in model.modules() if isinstance(module, _BatchNorm) and module.track_running_stats]
    statistics = [tensor for norm in norms for tensor in (norm.running_mean, norm.running_var) if tensor is not None]
    if not statistics:
        return
    momenta = [norm.momentum for norm in norms]
    sizes = [len(tensor) for tensor in statistics]
    sums = torch.zeros(sum(sizes) + 1, dtype=torch.float64, device=world.device)  # the last counts images
    with evaluating(model):  # dropout stays off
        for norm in norms:
            norm.training, norm.momentum = True, 1.0  # a forward pass now leaves its batch's own statistics
        for pixels in batches:
            model(pixels)
            sums[:-1] += len(pixels) * torch.cat(statistics).double()
            sums[-1] += len(pixels)
        world.sum(sums)
        for tensor, pooled in zip(statistics, (sums[:-1] / sums[-1]).split(sizes), strict=True):
            tensor.copy_(pooled)
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.momentum = momentum
