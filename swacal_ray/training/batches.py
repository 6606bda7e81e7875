"""Which examples a step sees and how they are augmented: a function of seed and step, whatever the workers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from swacal_ray.training.augment import Augmentation
from swacal_ray.training.examples import Examples, Rows
from swacal_ray.training.world import World


@dataclass(frozen=True)
class Batches:
    examples: Examples
    size: int
    """The global batch. An epoch's last few examples, too few for a batch, wait for the next shuffle."""
    augmentation: Augmentation
    seed: int
    world: World

    @property
    def steps_per_epoch(self) -> int:
        return len(self.examples.labels) // self.size

    def between(self, start: int, stop: int) -> Iterator[tuple[Tensor, Tensor]]:
        """This worker's share of the pixels and labels of each step."""
        if start == stop:
            return
        steps = self.steps_per_epoch
        places = np.arange(steps * self.size).reshape(steps, self.size)[:, self.world.share(self.size)]
        for epoch in range(start // steps, -(-stop // steps)):
            first = epoch * steps
            yield from self._read(epoch, places[max(start - first, 0) : stop - first].ravel(), places.shape[1])

    def sample(self, most: int) -> Iterator[Tensor]:
        """This worker's part of up to `most` training examples, in whole batches that are mixed as training's are."""
        count = min(most, len(self.examples.labels))
        places = self.world.take_turns(count - (count % self.size == 1), self.size)  # never a batch of one
        return (pixels for pixels, _ in self._read(0, places, self.size))

    def _read(self, epoch: int, places: Rows, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        """The examples at these places in an epoch's order."""
        labels = self.examples.labels
        generator = np.random.default_rng([self.seed, epoch])
        rows = generator.permutation(len(labels))[places]
        draws = torch.from_numpy(self.augmentation.draw(generator, len(labels))[places]).to(labels.device)
        phases = generator.random(len(labels))[places]
        labels = labels[torch.from_numpy(rows).to(labels.device)]
        for number, pixels in enumerate(self.examples.read(rows, size, phases)):
            part = slice(number * size, (number + 1) * size)
            yield self.augmentation.apply(pixels, draws[part]), labels[part]
