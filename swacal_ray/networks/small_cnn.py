"""Small networks for images and for clips, which train in minutes on a laptop."""

from torch import nn

from swacal_ray.networks.dropout import DropoutLinear

Triple = tuple[int, int, int]


def small_cnn(classes: int, dropout: float) -> nn.Module:
    return nn.Sequential(
        block(3, 32, pool=True),
        block(32, 64, pool=True),
        block(64, 64),
        block(64, 128, pool=True),
        block(128, 128),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        DropoutLinear(128, classes, dropout),
    )


def small_cnn3d(classes: int, dropout: float) -> nn.Module:
    return nn.Sequential(
        block3d(3, 16, kernel=(1, 4, 4), stride=(1, 2, 2)),
        block3d(16, 32, stride=(1, 2, 2)),
        block3d(32, 64, stride=(2, 2, 2)),
        block3d(64, 64),
        block3d(64, 128, stride=(2, 2, 2)),
        nn.AdaptiveAvgPool3d(1),
        nn.Flatten(),
        DropoutLinear(128, classes, dropout),
    )


def block3d(inputs: int, outputs: int, kernel: Triple = (3, 3, 3), stride: Triple = (1, 1, 1)) -> nn.Module:
    padding = (kernel[0] // 2, 1, 1)
    return nn.Sequential(
        nn.Conv3d(inputs, outputs, kernel, stride, padding, bias=False), nn.BatchNorm3d(outputs), nn.ReLU(inplace=True)
    )


def block(inputs: int, outputs: int, pool: bool = False, activation: nn.Module | None = None) -> nn.Module:
    # Pooling first leaves BatchNorm and ReLU a quarter of the work.
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        nn.MaxPool2d(2, ceil_mode=True) if pool else nn.Identity(),
        nn.BatchNorm2d(outputs),
        activation or nn.ReLU(inplace=True),
    )
