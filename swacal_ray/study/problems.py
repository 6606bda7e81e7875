"""The study's data sets: integers from 1 to 9, classed by the value of a polynomial."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from swacal_ray.metrics import Ints

CLASSES = 3
NOISE = 1 / 3
"""The share of class 2 that kind `c` relabels as 0."""
_MOST_EXAMPLES = 10_000


class Sample(NamedTuple):
    inputs: Ints
    """(n, degree)"""
    labels: Ints
    clean: Ints
    """The labels before any noise."""


@dataclass(frozen=True)
class Problem:
    kind: str
    """`a`: three classes by terciles. `b`: two by the median, and a third where x₁ = 5. `c`: `a` with noise."""
    function: str
    degree: int
    seed: int

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.function}-{self.degree}-{self.seed}"

    def splits(self) -> tuple[Sample, Sample, Sample]:
        """Train, validation and test. They share no input, and one set of class limits."""
        inputs = np.indices((9,) * self.degree).reshape(self.degree, -1).T + 1
        values = self._values(inputs)
        limits = np.quantile(values, [1 / 2] if self.kind == "b" else [1 / 3, 2 / 3], method="inverted_cdf")
        labels = clean = limits.searchsorted(values)
        generator = np.random.default_rng([self.seed, self.degree])
        rows = generator.choice(len(inputs), (3, min(len(inputs) // 3, _MOST_EXAMPLES)), replace=False)
        if self.kind == "b":
            labels = clean = np.where(inputs[:, 0] == 5, 2, clean)
        elif self.kind == "c":
            labels = np.where((clean == 2) & (generator.random(len(clean)) < NOISE), 0, clean)
        train, val, test = (Sample(inputs[part], labels[part], clean[part]) for part in rows)
        return train, val, test

    def _values(self, inputs: Ints) -> Ints:
        k = np.arange(1, self.degree + 1)
        if self.function == "linear":
            return inputs @ k
        return inputs**k @ (k[::-1] if self.function == "coefficients" else np.ones_like(k))
