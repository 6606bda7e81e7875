"""Folds for cross-validation."""

import numpy as np

from swacal_ray.metrics.predictions import Ints


def folds_of(units: Ints, count: int) -> Ints:
    """The fold of each example. Those of one unit share it."""
    distinct, numbers = np.unique(units, return_inverse=True)
    return np.random.default_rng(0).permutation(len(distinct))[numbers] % count
