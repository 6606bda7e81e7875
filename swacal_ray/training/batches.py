"""Which examples a step sees and how they are augmented: a function of seed and step, whatever the workers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from swacal_ray.training.augment import Augmentation
from swacal_ray.training.world import World


@dataclass(frozen=True)
class Examples:
    pixels: Tensor
    """(n, height, width, 3) bytes: on the training device where they fit, else in host memory."""
    labels: Tensor
    """(n,), on the training device."""

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Tensor | slice) -> Tensor:
        """Those rows' pixels on the training device. A copy from the host overlaps with the steps before it."""
        pixels = self.pixels[rows]
        if pixels.device == self.labels.device:
            return pixels
        return pixels.pin_memory().to(self.labels.device, non_blocking=True)

    def in_order(self, size: int, world: World) -> Iterator[tuple[slice, Tensor]]:
        """This worker's batches and their rows. The batches are the same at any number of workers."""
        for start in range(0, len(self), size)[world.rank :: world.size]:
            rows = slice(start, start + size)
            yield rows, self.take(rows)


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
        return len(self.examples) // self.size

    def between(self, start: int, stop: int) -> Iterator[tuple[Tensor, Tensor]]:
        """This worker's share of the pixels and labels of each step."""
        share = self.world.share(self.size)
        for epoch in range(start // self.steps_per_epoch, -(-stop // self.steps_per_epoch)):
            order, draws, labels = self._epoch(epoch)
            first = epoch * self.steps_per_epoch
            for step in range(max(start, first), min(stop, first + self.steps_per_epoch)):
                offset = (step - first) * self.size
                rows = slice(offset + share.start, offset + share.stop)
                yield self.augmentation.apply(self.examples.take(order[rows]), draws[rows]), labels[rows]

    def sample(self, most: int) -> Iterator[Tensor]:
        """This worker's part of up to `most` training images, in whole batches that are mixed as training's are."""
        order, draws, _ = self._epoch(0)
        count = min(most, len(order))
        for start in range(0, count - 1, self.size)[self.world.rank :: self.world.size]:  # never a batch of one
            rows = slice(start, min(start + self.size, count))
            yield self.augmentation.apply(self.examples.take(order[rows]), draws[rows])

    def _epoch(self, epoch: int) -> tuple[Tensor, Tensor, Tensor]:
        generator = np.random.default_rng([self.seed, epoch])
        order = torch.from_numpy(generator.permutation(len(self.examples)))
        draws = torch.from_numpy(self.augmentation.draw(generator, len(self.examples)))
        labels = self.examples.labels
        return order.to(self.examples.pixels.device), draws.to(labels.device), labels[order.to(labels.device)]
