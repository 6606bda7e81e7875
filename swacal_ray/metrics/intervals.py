"""95% intervals for the sampling error of a finite test set.

`units` numbers the independent things, such as patients; None means that every example is one.
"""

import math
import statistics
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from swacal_ray.metrics.calibration import Bins
from swacal_ray.metrics.predictions import Floats, Ints

Interval = tuple[float, float]
Z = float(ndtri(0.975))


def mean_interval(values: Floats, units: Ints | None = None, comparisons: int = 1) -> Interval | None:
    """Student's interval, widened on the side of the skew by Hall's transformation (1992).

    NLL is near 0 for most examples and large for a few, and there Student's alone falls short. Of several
    `comparisons`, all intervals hold together, by Bonferroni's rule.
    """
    mean = float(values.mean())
    deviations = _unit_deviations(values, units)
    count = len(deviations)
    if count < 2:
        return None
    spread = float(deviations.std(ddof=1))
    if spread < 1e-100:
        return mean, mean
    skew = float(np.mean((deviations / spread) ** 3))
    reach = float(stdtrit(count - 1, 1 - 0.025 / comparisons)) / math.sqrt(count)

    def unskewed(x: float) -> float:
        return 3 / skew * (math.cbrt(1 + skew * (x - skew / (6 * count))) - 1) if abs(skew) > 1e-6 else x

    return mean - spread * max(reach, unskewed(reach)), mean - spread * min(-reach, unskewed(-reach))


def accuracy_interval(correct: NDArray[np.bool_], units: Ints | None = None) -> Interval:
    """Wilson's interval, on as many independent examples as the units are worth."""
    share, count = float(correct.mean()), float(len(correct))
    if units is not None:
        deviations = _unit_deviations(correct.astype(np.float64), units)
        variance = float(np.mean(deviations**2)) / len(deviations)
        count = min(count, share * (1 - share) / variance) if variance > 1e-18 else len(deviations)
    low, high = wilson(np.float64(share), np.float64(count))
    return float(low), float(high)


def wilson(share: Floats | np.float64, count: Floats | np.float64) -> tuple[Floats, Floats]:
    centre = (share + Z**2 / (2 * count)) / (1 + Z**2 / count)
    reach = Z * np.sqrt(share * (1 - share) / count + Z**2 / (4 * count**2)) / (1 + Z**2 / count)
    return np.clip(centre - reach, 0, share), np.clip(centre + reach, share, 1)


def debiased_rmsce(bins: Bins) -> tuple[float, Interval]:
    """RMSCE without the part that is only sampling noise, and its interval, which can reach 0.

    The interval holds each true value whose own sampling spread reaches the estimate. A bootstrap would not do:
    every resample of a perfect model has an error above 0.
    """
    squared = float(bins.weight @ bins.pair_product)
    # The variance of each bin's accuracy, cautiously: a bin without errors so far is not thereby certain.
    seen = (bins.accuracy * bins.independent + 1) / (bins.independent + 2)
    noise = bins.weight * np.maximum(seen * (1 - seen), bins.confidence * (1 - bins.confidence)) / bins.independent
    # Where the truth is t, the estimate has a variance of at most base + slope · t.
    of_weights = (bins.weight @ bins.pair_product**2 - squared**2) / bins.independent.sum()
    base, slope = 2 * float(np.sum(noise**2)) + max(float(of_weights), 0), 4 * float(noise.max())

    estimate = max(squared, 0)
    centre = estimate + Z**2 * slope / 2
    reach = Z * math.sqrt(base + slope * estimate + (Z * slope) ** 2 / 4)
    return math.sqrt(estimate), (math.sqrt(max(centre - reach, 0)), min(math.sqrt(centre + reach), 1))


def spread(values: Sequence[float]) -> dict[str, float | None]:
    """What other training seeds do: the mean and standard deviation of a value from each."""
    return {"mean": statistics.fmean(values), "sd": statistics.stdev(values) if len(values) > 1 else None}


def _unit_deviations(values: Floats, units: Ints | None) -> Floats:
    """One value for each unit, such that the error of their mean is that of the mean over examples."""
    deviations = values - values.mean()
    if units is None:
        return deviations
    sums = np.bincount(np.unique(units, return_inverse=True)[1], deviations)
    return sums.astype(np.float64) * (len(sums) / len(values))
