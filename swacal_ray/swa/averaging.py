"""One network from many snapshots."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor, nn

from swacal_ray.swa.batchnorm import refresh_batchnorm
from swacal_ray.swa.snapshots import Snapshots
from swacal_ray.swa.weights import mean_weights, unwrapped
from swacal_ray.swa.world import World


def average(model: nn.Module, snapshots: Snapshots, loader: Iterable[Any]) -> None:
    """Give `model` the mean weights of the snapshots, and measure its BatchNorm statistics anew on `loader`.

    A batch is the inputs, or a sequence that starts with them. Under DDP, call it on every rank with its own batches.
    """
    model = unwrapped(model)
    world = World.current(next(model.parameters()).device)
    extra_state = {key: value for key, value in model.state_dict().items() if not isinstance(value, Tensor)}
    model.load_state_dict(world.on_first(lambda: mean_weights(snapshots)) | extra_state)
    refresh_batchnorm(model, ((b if isinstance(b, Tensor) else b[0]).to(world.device) for b in loader), world)
