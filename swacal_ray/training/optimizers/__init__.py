"""The optimizers that `train.optimizer` names."""

from swacal_ray.training.optimizers.adamw import AdamW
from swacal_ray.training.optimizers.base import Optimizer
from swacal_ray.training.optimizers.muon import Muon
from swacal_ray.training.optimizers.sgd import Sgd

__all__ = ["OPTIMIZERS", "Optimizer", "Sgd"]

OPTIMIZERS: dict[str, type[Optimizer]] = {part.name: part for part in (Sgd, AdamW, Muon)}
