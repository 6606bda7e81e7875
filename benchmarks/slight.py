"""Networks that take almost no time, for benchmarks of all the rest."""

import torch
from torch import nn


def network(classes: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(3, 8, 1, stride=8), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, classes))


def heavy(classes: int) -> nn.Module:
    """With 64 MB that are stored and averaged, but never computed with."""
    light = network(classes)
    light.register_buffer("ballast", torch.zeros(16_000_000))
    return light
