import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss, log_loss

from swacal_ray.metrics import Predictions, nll_difference, score
from swacal_ray.metrics.calibration import equal_mass, equal_width
from swacal_ray.metrics.scores import score_top_label

answers = st.lists(st.tuples(st.floats(0, 1), st.booleans()), min_size=1, max_size=80)


def from_logits(logits, labels):
    count = len(labels)
    return Predictions([*map(str, range(count))], np.array(labels), log_softmax(logits, axis=1), np.arange(count))


def test_full_confidence_falls_in_the_last_bin():
    assert equal_width([0.95, 1.0], [True, False], bins=10).ece == pytest.approx(0.475)


def test_zero_falls_in_the_first_bin_and_an_edge_in_the_bin_below():
    assert equal_width([0, 0.1, 0.3, 0.7, 1], [True] * 5, bins=10).number.tolist() == [0, 2, 6, 9]


def test_the_three_errors_by_hand():
    bins = equal_width([0.55, 0.95, 0.95, 0.95], [True, True, True, False], bins=10)
    low, high = 0.45, 0.95 - 2 / 3
    assert bins.ece == pytest.approx(low / 4 + 3 * high / 4)
    assert bins.rmsce == pytest.approx((low**2 / 4 + 3 * high**2 / 4) ** 0.5)
    assert bins.mce == pytest.approx(low)


@given(answers, st.integers(1, 30))
def test_ece_is_at_most_rmsce_is_at_most_mce(rows, count):
    bins = equal_width(*zip(*rows, strict=True), count)
    assert 0 <= bins.ece <= bins.rmsce + 1e-12 <= bins.mce + 2e-12 <= 1 + 2e-12
    assert bins.count.dtype.kind == "i"
    assert bins.count.sum() == len(rows)


@given(answers, st.randoms())
def test_the_order_of_rows_changes_nothing(rows, random):
    shuffled = random.sample(rows, len(rows))
    for binning in (equal_width, equal_mass):
        before, after = (binning(*zip(*some, strict=True), 5).ece for some in (rows, shuffled))
        assert before == pytest.approx(after)


def test_equal_mass_bins_hold_equal_counts():
    bins = equal_mass([0.6, 0.7, 0.97, 0.99], [True, False, True, True], bins=2)
    assert bins.count.tolist() == [2, 2]
    assert bins.ece == pytest.approx((0.15 + 0.02) / 2)


def test_scores_agree_with_scikit_learn():
    generator = np.random.default_rng(0)
    some = from_logits(2 * generator.normal(size=(500, 4)), generator.integers(4, size=500))
    scores, probs = score(some, bins=10), np.exp(some.log_probs)
    assert scores["nll"] == pytest.approx(log_loss(some.labels, probs))
    assert scores["brier"] == pytest.approx(brier_score_loss(some.labels, probs))
    accuracy, confidence = calibration_curve(some.correct, some.confidence, n_bins=10)
    assert scores["reliability"]["accuracy"] == pytest.approx(accuracy)
    assert scores["mce"] == pytest.approx(np.abs(accuracy - confidence).max())


def test_two_classes_are_scored_by_the_top_label_and_class_wise_by_each():
    scores = score(from_logits(np.log([[0.8, 0.2], [0.2, 0.8]]), [0, 0]), bins=10)
    assert scores["ece"] == pytest.approx(0.3)  # one bin: confidence 0.8, accuracy 0.5
    assert scores["ece_class_wise"] == pytest.approx(0.5)  # each class: gaps of 0.2 and 0.8


def test_confidences_that_float32_would_round_to_one_stay_apart_in_storage():
    stored = Predictions.from_table(from_logits(np.array([[18.0, 0], [25, 0]]), [0, 0]).to_table())
    assert stored.confidence[0] < stored.confidence[1] < 1


def test_sums_over_millions_of_float32_values_do_not_drift():
    confidence = np.full(4_000_000, 0.9, np.float32)
    assert equal_width(confidence, np.ones(len(confidence), bool), 15).ece == pytest.approx(0.1, abs=1e-7)


def test_the_floor_is_what_calibrated_models_really_score():
    generator = np.random.default_rng(0)
    confidence = generator.beta(5, 1, 2000)
    real = [equal_width(confidence, generator.random(2000) < confidence, 15) for _ in range(300)]
    floors = score_top_label(confidence, np.ones(2000, bool), 15)["floors"]
    assert floors["ece"]["mean"] == pytest.approx(np.mean([bins.ece for bins in real]), rel=0.06)
    assert floors["mce"]["mean"] == pytest.approx(np.mean([bins.mce for bins in real]), rel=0.1)


def test_a_paired_difference_finds_what_separate_intervals_miss():
    generator = np.random.default_rng(0)
    logits, labels = generator.normal(size=(400, 3)), generator.integers(3, size=400)
    worse, better = from_logits(logits, labels), from_logits(logits + 0.02 * np.eye(3)[labels], labels)
    assert score(better, 15)["intervals"]["nll"][1] > score(worse, 15)["intervals"]["nll"][0]
    assert nll_difference(better, worse)["interval"][1] < 0


@pytest.mark.parametrize(("count", "classes"), [(7, 3), (700, 400), (140_000, 2)])
def test_class_wise_ece_is_the_mean_over_classes_however_many_are_binned_together(count, classes):
    generator = np.random.default_rng(count)
    some = from_logits(4 * generator.normal(size=(count, classes)), generator.integers(classes, size=count))
    each = [equal_width(probs, some.labels == label, 15).ece for label, probs in enumerate(some.probs.T)]
    assert score(some, bins=15)["ece_class_wise"] == pytest.approx(np.mean(each))
