"""Calibration errors: how far accuracy lies from confidence, within bins of confidence."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from swacal_ray.metrics.predictions import Floats, Ints

SIMULATIONS = 400
_AT_ONCE = 2**17  # probabilities


@dataclass(frozen=True)
class Bins:
    """The bins that are not empty. Empty ones count for nothing."""

    number: Ints
    count: Ints
    confidence: Floats
    accuracy: Floats
    """(bins,), or (simulations, bins), in which case every error has one value for each simulation."""
    independent: Floats
    """How many independent examples each bin is worth: its count, unless examples share a unit."""
    pair_product: Floats
    """The mean product of (correct − confidence) over pairs from different units: the squared gap, without bias."""

    @property
    def weight(self) -> Floats:
        return self.count / self.count.sum()

    @property
    def gap(self) -> Floats:
        return np.abs(self.accuracy - self.confidence)

    @property
    def ece(self) -> Floats:
        return self.gap @ self.weight

    @property
    def rmsce(self) -> Floats:
        return np.sqrt(self.gap**2 @ self.weight)

    @property
    def mce(self) -> Floats:
        return self.gap.max(axis=-1)

    def if_calibrated(self, generator: np.random.Generator) -> "Bins":
        """The same bins, with accuracies drawn as a perfectly calibrated model's would be."""
        trials = np.rint(self.independent).astype(np.int64)
        right = generator.binomial(trials, self.confidence.clip(0, 1), size=(SIMULATIONS, len(trials)))
        return Bins(self.number, self.count, self.confidence, right / trials, self.independent, self.pair_product)


def equal_width(confidence: ArrayLike, correct: ArrayLike, bins: int, units: Ints | None = None) -> Bins:
    """Bins are (low, high], so a confidence of 1 lies in the last. A confidence of 0 lies in the first."""
    values = np.asarray(confidence, np.float64)
    return _binned(values, np.asarray(correct), _by_width(values, bins), bins, units)


def equal_mass(confidence: ArrayLike, correct: ArrayLike, bins: int, units: Ints | None = None) -> Bins:
    """Bins of about equal counts. Equal confidences share a bin, so the order of the rows does not matter."""
    values = np.asarray(confidence, np.float64)
    edges = np.quantile(values, np.arange(1, bins) / bins, method="inverted_cdf")
    return _binned(values, np.asarray(correct), edges.searchsorted(values), bins, units)


def class_wise(probs: Floats, labels: Ints, bins: int, units: Ints | None = None) -> Iterator[Bins]:
    """Each class's probability against how often it is the label, in bins of its own.

    Several classes come together, and the ECE of their bins is the mean of their ECEs.
    """
    for start in range(0, probs.shape[1], step := max(_AT_ONCE // len(labels), 1)):
        values = np.ascontiguousarray(probs[:, start : start + step], np.float64)
        columns = np.arange(values.shape[1])
        index, correct = _by_width(values, bins) + bins * columns, labels[:, None] == start + columns
        own_units = None if units is None else units.repeat(len(columns))
        yield _binned(values.ravel(), correct.ravel(), index.ravel(), bins * len(columns), own_units)


def _by_width(values: Floats, bins: int) -> NDArray[np.intp]:
    """With many classes nearly all probabilities lie in the first bin, so only the others are looked up."""
    index, is_above = np.zeros(values.shape, np.intp), values > 1 / bins
    index[is_above] = (np.arange(1, bins) / bins).searchsorted(values[is_above])
    return index


def _binned(
    confidence: Floats, correct: NDArray[np.bool_], index: NDArray[np.intp], length: int, units: Ints | None
) -> Bins:
    """`index` is each example's bin, of `length` bins."""
    count = np.bincount(index, minlength=length)
    number = np.flatnonzero(count)
    count = count[number]

    def total(values: ArrayLike, bins: NDArray[np.intp] = index) -> Floats:
        return np.bincount(bins, values, minlength=length)[number].astype(np.float64)

    residual = correct - confidence
    if units is None:
        own_pairs, own_products = count.astype(np.float64), total(residual**2)
    else:  # a cell is the part of one unit that lies in one bin
        cells, cell = np.unique(units * length + index, return_inverse=True)
        own_pairs = total(np.bincount(cell) ** 2, cells % length)
        own_products = total(np.bincount(cell, residual) ** 2, cells % length)
    all_pairs = count.astype(np.float64) ** 2
    pair_product = (total(residual) ** 2 - own_products) / np.maximum(all_pairs - own_pairs, 1)
    return Bins(number, count, total(confidence) / count, total(correct) / count, all_pairs / own_pairs, pair_product)
