"""torchvision's policies of random changes to shape and colour. They take one example at a time."""

from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from swacal_ray.training.augmentations.basic import Augmentation


class Trivial(Augmentation):
    transform_name: ClassVar[str] = "TrivialAugmentWide"

    def draw(self, generator: np.random.Generator, count: int) -> NDArray[np.int64]:
        """With a seed for each example, so that its fate does not depend on its worker."""
        return np.column_stack([super().draw(generator, count), generator.integers(2**63, size=count)])

    def apply(self, pixels: Tensor, draws: Tensor) -> Tensor:
        from torchvision.tv_tensors import Image, Video

        changed, kind = [], Image if pixels.ndim == 4 else Video  # a video's frames all change alike
        with torch.random.fork_rng(devices=[]):
            for example, seed in zip(super().apply(pixels, draws[:, :3]), draws[:, 3].tolist(), strict=True):
                torch.default_generator.manual_seed(seed)
                changed.append(self._transform(kind(example.movedim(-1, -3))).movedim(-3, -1))
        return torch.stack(changed)

    @cached_property
    def _transform(self) -> nn.Module:
        from torchvision.transforms import InterpolationMode, v2

        return getattr(v2, self.transform_name)(interpolation=InterpolationMode.BILINEAR)


class Rand(Trivial):
    transform_name = "RandAugment"


class AugMix(Trivial):
    name, transform_name = "augmix", "AugMix"
