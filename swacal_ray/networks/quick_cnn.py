"""Networks for small images and clips that learn much in few epochs of Muon."""

from torch import Tensor, nn

from swacal_ray.networks.dropout import DropoutLinear
from swacal_ray.networks.small_cnn import block, block3d


def quick_cnn(classes: int, dropout: float) -> nn.Module:
    """A wider `small_cnn`, whose layers begin by passing their input on (Jordan 2024)."""
    shapes = (3, 32, True), (32, 96, True), (96, 96, False), (96, 192, True), (192, 192, False)
    blocks = [block(inputs, outputs, pool, nn.GELU()) for inputs, outputs, pool in shapes]
    for layers, (inputs, *_) in zip(blocks[1:], shapes[1:], strict=True):
        nn.init.dirac_(layers.get_parameter("0.weight")[:inputs])
    return nn.Sequential(*blocks, _Mean(), DropoutLinear(192, classes, dropout))


def quick_cnn3d(classes: int, dropout: float) -> nn.Module:
    """It keeps the strongest response anywhere in a frame, and then reads those in their order."""
    return nn.Sequential(
        block3d(3, 16, kernel=(1, 4, 4), stride=(1, 2, 2)),
        block3d(16, 32, kernel=(1, 3, 3), stride=(1, 2, 2)),
        block3d(32, 64, stride=(1, 2, 2)),
        block3d(64, 128, stride=(2, 2, 2)),
        _Strongest(),
        _block1d(128),
        _Residual(*_block1d(128)),
        nn.AdaptiveAvgPool1d(1),
        nn.Flatten(),
        DropoutLinear(128, classes, dropout),
    )


def _block1d(width: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv1d(width, width, 3, padding=1, bias=False), nn.BatchNorm1d(width), nn.ReLU())


class _Mean(nn.Module):
    """Unlike that of adaptive pooling, its gradient keeps the channels last."""

    def forward(self, images: Tensor) -> Tensor:
        return nn.functional.avg_pool2d(images, images.shape[2:]).flatten(1)


class _Strongest(nn.Module):
    def forward(self, clips: Tensor) -> Tensor:
        return clips.flatten(3).max(3).values


class _Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)
