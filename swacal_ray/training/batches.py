"""Which examples a step sees and how they are augmented: a function of seed and step, whatever the workers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from swacal_ray.swa.world import World
from swacal_ray.training.augmentations.basic import Augmentation
from swacal_ray.training.examples import Examples, Rows


@dataclass(frozen=True)
class Batches:
    examples: Examples
    size: int
    """The global batch. An epoch's last few examples, too few for a batch, wait for the next shuffle."""
    augmentation: Augmentation
    seed: int
    world: World
    epoch_steps: int | None = None
    """If an epoch of the schedule is longer or shorter than one pass."""

    @property
    def steps_per_pass(self) -> int:
        return len(self.examples.labels) // self.size

    @property
    def steps_per_epoch(self) -> int:
        return self.epoch_steps or self.steps_per_pass

    def mixed(self, start: int, stop: int, classes: int) -> Iterator[tuple[Tensor, Tensor]]:
        """What each step trains on. If the augmentation mixes examples, the targets are logits, and every worker reads
        the whole batch, so that a step does not depend on their number."""
        if type(self.augmentation).mix is Augmentation.mix:
            yield from self.between(start, stop)
            return
        share, whole = self.world.share(self.size), replace(self, world=World(device=self.world.device))
        for step, (pixels, labels) in enumerate(whole.between(start, stop), start):
            generator = np.random.default_rng([self.seed, step, 2])
            self.world.seed(int(generator.integers(2**63)))
            targets = torch.zeros(self.size, classes, device=labels.device).scatter_(1, labels[:, None], 1)
            pixels, targets = self.augmentation.mix(pixels, targets, step, generator)
            yield pixels[share], targets[share].log()

    def between(self, start: int, stop: int) -> Iterator[tuple[Tensor, Tensor]]:
        """This worker's share of the pixels and labels of each step."""
        if start == stop:
            return
        steps = self.steps_per_pass
        places = np.arange(steps * self.size).reshape(steps, self.size)[:, self.world.share(self.size)]
        for epoch in range(start // steps, -(-stop // steps)):
            first = epoch * steps
            yield from self._read(epoch, places[max(start - first, 0) : stop - first].ravel(), places.shape[1])

    def sample(self, most: int) -> Iterator[Tensor]:
        """This worker's part of up to `most` training examples, in whole batches, shuffled as training's are."""
        size = self.world.pass_size(self.size)
        places = self.world.take_turns(min(most, len(self.examples.labels)), size)
        return (pixels for pixels, _ in self._read(0, places, size))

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
