"""Networks as a user would bring them, for `model.name=own_networks:…`."""

import itertools
import os
import time
from pathlib import Path

from torch import nn

from swacal_ray.networks.small_cnn import small_cnn, small_cnn3d


def plain(classes):
    """No BatchNorm and no dropout, and a layer that is never used."""
    network = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, classes))
    network[1].spare = nn.Linear(1, 1)
    return network


def small(classes):
    """With BatchNorm and dropout, and quick to export."""
    features = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*features, nn.Dropout(0.2), nn.Linear(8, classes))


def one_output(classes):
    return plain(1)


_steps = itertools.count()


def gated(classes):
    """`small_cnn`, which a test can hold still at an exact step. See `services.Gate`."""
    return _gated(small_cnn(classes, dropout=0.2))


def gated_3d(classes):
    return _gated(small_cnn3d(classes, dropout=0.2))


def _gated(network):
    network.register_forward_pre_hook(_wait_at_gate)
    return network


def _wait_at_gate(network, inputs):
    if not network.training:
        return
    import ray

    step, folder = next(_steps), Path(os.environ["TEST_GATE"])
    if (gate := folder / f"before-{step}").exists():
        (folder / f"waiting-{os.getpid()}-{ray.get_runtime_context().get_node_id()}").touch()
        while gate.exists():
            time.sleep(0.05)
