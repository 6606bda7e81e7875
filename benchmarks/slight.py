"""A network that takes almost no time, for benchmarks of all the rest."""

from torch import nn


def network(classes: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(3, 8, 1, stride=8), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, classes))
