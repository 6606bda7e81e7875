"""BatchNorm's running statistics trail the weights, and describe neither a snapshot nor an average of snapshots."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from operator import attrgetter

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from swacal_ray.errors import InputError
from swacal_ray.swa.world import World

_BACKENDS = attrgetter("cuda.matmul", "cudnn.conv", "cudnn.rnn", "mkldnn.matmul", "mkldnn.conv", "mkldnn.rnn")


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """No gradients, no dropout, fixed BatchNorm statistics, and none of the shortcuts that devices take in float32."""
    with ExitStack() as restore, torch.no_grad():
        for backend in _BACKENDS(torch.backends):
            if backend.fp32_precision != "none":
                restore.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
                backend.fp32_precision = "ieee"
        for module in model.modules():
            restore.callback(setattr, module, "training", module.training)
        model.eval()
        yield


def refresh_batchnorm(model: nn.Module, batches: Iterable[Tensor], world: World) -> None:
    """Measure the statistics anew, for the weights as they are. Layers that are frozen in a training model stay so.

    Each worker passes its own batches. They are pooled by their sizes, so all workers end with the same statistics.
    """
    norms = [m for m in model.modules() if isinstance(m, _BatchNorm) and m.training >= model.training]
    statistics = [tensor for norm in norms for tensor in (norm.running_mean, norm.running_var) if tensor is not None]
    if not statistics:
        return
    sizes = [len(tensor) for tensor in statistics]
    sums = torch.zeros(sum(sizes) + 1, dtype=torch.float64, device=world.device)  # the last counts images
    with evaluating(model), ExitStack() as restore:  # dropout stays off
        for norm in norms:
            restore.callback(setattr, norm, "momentum", norm.momentum)
            norm.training, norm.momentum = True, 1.0  # a forward pass now leaves its batch's own statistics
        for pixels in (pixels for pixels in batches if len(pixels) > 1):  # one example has no variance
            model(pixels)
            sums[:-1] += len(pixels) * torch.cat(statistics).double()
            sums[-1] += len(pixels)
        if not world.sum(sums)[-1]:
            raise InputError("BatchNorm cannot be measured: the loader gave no batch of two or more examples.")
        for tensor, pooled in zip(statistics, (sums[:-1] / sums[-1]).split(sizes), strict=True):
            tensor.copy_(pooled)
