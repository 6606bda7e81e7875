"""What a model made of some held-out examples. `monitor` compares new inputs with it, and `adapt` holds on to it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from swacal_ray.calibration.base import Labelled, Outputs
from swacal_ray.calibration.fitted import Evaluated
from swacal_ray.metrics.folds import one_of_each

MOST = 3000


@dataclass(frozen=True)
class Reference:
    tensors: dict[str, Tensor]

    @classmethod
    def of(cls, *splits: Evaluated) -> Self:
        """A random sample, with at most one example of each unit."""
        units = np.concatenate([split.plain.units for split in splits])
        rows = np.random.default_rng(0).permutation(one_of_each(units))[:MOST]
        joined = Outputs.joined([split.outputs for split in splits]).take(rows)
        outputs = {name: values.float() for name, values in joined._asdict().items() if values is not None}
        return cls(outputs | {"labels": torch.cat([split.labelled.labels for split in splits])[rows]})

    @property
    def labelled(self) -> Labelled:
        outputs = {name: values.double() for name, values in self.tensors.items() if name != "labels"}
        return Labelled(Outputs(**outputs), self.tensors["labels"])
