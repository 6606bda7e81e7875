"""Folds for cross-validation, and independent examples."""

import numpy as np

from swacal_ray.metrics.predictions import Ints


def folds_of(units: Ints, count: int) -> Ints:
    """The fold of each example. Those of one unit share it."""
    distinct, numbers = np.unique(units, return_inverse=True)
    return np.random.default_rng(0).permutation(len(distinct))[numbers] % count


def one_of_each(units: Ints) -> Ints:
    """The row of a random example from each unit. Those are independent."""
    order = np.random.default_rng(0).permutation(len(units))
    return order[np.unique(units[order], return_index=True)[1]]
