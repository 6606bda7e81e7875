"""A network for small images that learns much in few epochs of Muon."""

from torch import Tensor, nn

from swacal_ray.networks.dropout import DropoutLinear
from swacal_ray.networks.small_cnn import block


def quick_cnn(classes: int, dropout: float) -> nn.Sequential:
    """A wider `small_cnn`, whose layers begin by passing their input on (Jordan 2024)."""
    shapes = (3, 32, True), (32, 96, True), (96, 96, False), (96, 192, True), (192, 192, False)
    blocks = [block(inputs, outputs, pool, nn.GELU()) for inputs, outputs, pool in shapes]
    for layers, (inputs, *_) in zip(blocks[1:], shapes[1:], strict=True):
        nn.init.dirac_(layers.get_parameter("0.weight")[:inputs])
    return nn.Sequential(*blocks, _Mean(), DropoutLinear(192, classes, dropout))


def mirror_cnn(classes: int, dropout: float) -> nn.Module:
    """`quick_cnn`, which predicts from the mean features of an image and its mirror image."""
    *body, head = quick_cnn(classes, dropout)
    return nn.Sequential(_BothWays(*body), head)


class _Mean(nn.Module):
    """Unlike that of adaptive pooling, its gradient keeps the channels last."""

    def forward(self, images: Tensor) -> Tensor:
        return nn.functional.avg_pool2d(images, images.shape[2:]).flatten(1)


class _BothWays(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        features = super().forward(input)
        return features if self.training else (features + super().forward(input.flip(3))) / 2
