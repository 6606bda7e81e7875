"""A sample of the test split under every corruption, made as it is read."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from swacal_ray.data.corruptions import VARIANTS, corrupt
from swacal_ray.data.dataset import Split
from swacal_ray.training.examples import Examples, Phases, Rows, Subset


class Corrupted:
    """All of the sample in the first variant, then all in the second, and so on. Every method gets the same pixels."""

    def __init__(self, test: Examples, split: Split, most: int, seed: int) -> None:
        sample = np.sort(np.random.default_rng(seed).permutation(len(split))[:most])
        sources = np.tile(sample, len(VARIANTS))
        self.split = split.take(sources)
        self._clean, self._count = Subset(test, sources), len(sample)
        self.labels = self._clean.labels

    def read(self, rows: Rows, size: int, phases: Phases = None) -> Iterator[Tensor]:
        for start, clean in zip(range(0, len(rows), size), self._clean.read(rows, size), strict=True):
            variants, pixels = rows[start : start + size] // self._count, clean.cpu().numpy()
            generator = np.random.default_rng(rows[start])  # batches are the same at any number of workers
            parts = [corrupt(pixels[variants == v], VARIANTS[v], generator) for v in np.unique(variants)]
            yield torch.from_numpy(np.concatenate(parts)).to(clean.device)
