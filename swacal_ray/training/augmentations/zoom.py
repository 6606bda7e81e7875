"""A slight zoom and turn of each example, for a whole batch at once. A clip's frames all change alike."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from swacal_ray.training.augmentations.basic import Augmentation

_ZOOM, _TURN = 200, 120  # at most, in thousandths: of the logarithm of the scale, and of a radian


class Zoom(Augmentation):
    def draw(self, generator: np.random.Generator, count: int) -> NDArray[np.int64]:
        own = generator.integers([-_ZOOM, -_TURN], [_ZOOM, _TURN], (count, 2), endpoint=True)
        return np.column_stack([super().draw(generator, count), own])

    def apply(self, pixels: Tensor, draws: Tensor) -> Tensor:
        scale, angle = (draws[:, 3] / 1000).exp(), draws[:, 4] / 1000
        cos, sin, zero = scale * angle.cos(), scale * angle.sin(), torch.zeros_like(scale)
        planes = pixels.movedim(-1, -3)
        images = planes.flatten(1, -3).float()
        with torch.autocast(pixels.device.type, enabled=False):
            matrices = torch.stack([cos, -sin, zero, sin, cos, zero], 1).unflatten(1, (2, 3))
            grid = F.affine_grid(matrices, list(images.shape), align_corners=False)
            turned = F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
        return super().apply(turned.round_().byte().reshape(planes.shape).movedim(-3, -1).contiguous(), draws[:, :3])
