"""A five-layer network for small images that trains in minutes on a laptop."""

from torch import nn

from swacal_ray.training.classifier import DropoutLinear


def small_cnn(classes: int, dropout: float) -> nn.Module:
    return nn.Sequential(
        _block(3, 32, pool=True),
        _block(32, 64, pool=True),
        _block(64, 64),
        _block(64, 128, pool=True),
        _block(128, 128),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        DropoutLinear(128, classes, dropout),
    )


def _block(inputs: int, outputs: int, pool: bool = False) -> nn.Module:
    # Pooling first leaves BatchNorm and ReLU a quarter of the work.
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        nn.MaxPool2d(2, ceil_mode=True) if pool else nn.Identity(),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )
