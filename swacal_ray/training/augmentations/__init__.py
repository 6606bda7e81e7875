"""The augmentations that `augment.policy` names."""

from typing import TYPE_CHECKING

from swacal_ray.parts import find
from swacal_ray.training.augmentations.basic import Augmentation
from swacal_ray.training.augmentations.mixup import Mixup
from swacal_ray.training.augmentations.policies import AugMix, Rand, Trivial
from swacal_ray.training.augmentations.zoom import Zoom

if TYPE_CHECKING:
    from swacal_ray.config import Settings

__all__ = ["AUGMENTATIONS", "Augmentation", "augmentation_of"]

AUGMENTATIONS: dict[str, type[Augmentation]] = {
    part.name: part for part in (Augmentation, Mixup, Zoom, Trivial, Rand, AugMix)
}


def augmentation_of(settings: "Settings") -> Augmentation:
    options, policy = settings.augment, find(settings.augment.policy, AUGMENTATIONS, Augmentation)
    return policy(round(options.shift * settings.data.size), options.flip, options.flip_vertical)
