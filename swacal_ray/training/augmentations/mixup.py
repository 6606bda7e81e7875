"""Mixup (Zhang et al. 2018): each example is blended with another of its batch, and so are their labels."""

import numpy as np
from torch import Tensor

from swacal_ray.training.augmentations.basic import Augmentation

_ALPHA = 0.2  # of the beta distribution; most blends are mostly one example


class Mixup(Augmentation):
    def mix(self, pixels: Tensor, targets: Tensor, step: int, generator: np.random.Generator) -> tuple[Tensor, Tensor]:
        share, pixels = generator.beta(_ALPHA, _ALPHA), pixels.float()
        return pixels.lerp(pixels.roll(1, 0), share), targets.lerp(targets.roll(1, 0), share)
