"""BatchNorm's running statistics trail the weights, and describe neither a snapshot nor an average of snapshots."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from swacal_ray.training.inference import evaluating
from swacal_ray.training.world import World


def refresh_batchnorm(model: nn.Module, batches: Iterable[Tensor], world: World) -> None:
    """Measure the statistics anew, for the weights as they are.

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
