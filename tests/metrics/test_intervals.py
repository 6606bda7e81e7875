"""Coverage by simulation. With 400 trials, a true 95% falls below 92% once in three hundred seeds."""

import numpy as np
import pytest

from swacal_ray.metrics.calibration import equal_width
from swacal_ray.metrics.intervals import accuracy_interval, debiased_rmsce, mean_interval

TRIALS = 400


def coverage(intervals, truth):
    return np.mean([low <= truth <= high for low, high in intervals])


@pytest.mark.parametrize("count", [200, 2000, 10_000])
@pytest.mark.parametrize("overconfidence", [0, 0.01, 0.05, 0.3])
@pytest.mark.slow
def test_the_rmsce_interval_covers_the_truth_zero_included(count, overconfidence):
    generator = np.random.default_rng(count)

    def trial():
        confidence = 0.35 + 0.65 * generator.beta(3, 0.6, count)
        return debiased_rmsce(equal_width(confidence, generator.random(count) < confidence - overconfidence, 15))[1]

    intervals = [trial() for _ in range(TRIALS)]
    assert coverage(intervals, overconfidence) >= 0.92
    assert np.median([high - low for low, high in intervals]) < 3 / count**0.5  # and says something


@pytest.mark.parametrize("count", [200, 2000])
def test_the_interval_of_a_mean_covers_for_a_loss_as_skewed_as_nll(count):
    generator = np.random.default_rng(0)
    losses = generator.exponential(2, (TRIALS, count)) * (generator.random((TRIALS, count)) < 0.05)
    assert 0.92 <= coverage(map(mean_interval, losses), 0.1) <= 0.99


def test_accuracy_has_wilsons_interval():
    assert accuracy_interval(np.arange(263) < 81) == pytest.approx((0.2553, 0.3662), abs=1e-4)  # Newcombe 1998
    assert accuracy_interval(np.ones(20, bool)) == pytest.approx((0.8389, 1), abs=1e-4)


def test_copies_of_an_example_narrow_no_interval():
    generator = np.random.default_rng(0)
    confidence = generator.uniform(0.5, 1, 300)
    correct, units = generator.random(300) < confidence - 0.1, np.arange(300).repeat(5)
    assert mean_interval(confidence[units], units) == pytest.approx(mean_interval(confidence))
    assert accuracy_interval(correct[units], units) == pytest.approx(accuracy_interval(correct))
    copied = debiased_rmsce(equal_width(confidence[units], correct[units], 15, units))
    assert copied[1] == pytest.approx(debiased_rmsce(equal_width(confidence, correct, 15))[1])


def test_one_unit_gives_no_interval():
    assert mean_interval(np.array([1.0, 2.0]), np.array([7, 7])) is None
