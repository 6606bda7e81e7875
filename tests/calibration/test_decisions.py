from dataclasses import replace

import numpy as np
import pytest
from scipy.special import log_expit

from swacal_ray.calibration.decisions import certify, with_outcomes
from swacal_ray.calibration.guarantees import (
    Evidence,
    UnsupportedError,
    answer_threshold,
    class_thresholds,
    prediction_sets,
    sensitivity_threshold,
    set_threshold,
)
from swacal_ray.config.sections import Decide
from swacal_ray.metrics import Predictions
from swacal_ray.reporting.notes import describe_decisions


def evidence(confidence, correct, true_prob):
    return Evidence(
        confidence,
        correct,
        true_prob,
        np.zeros(len(correct), int),
        np.arange(len(correct)),
        np.zeros(len(correct), bool),
    )


def drawn(population, count, generator):
    rows = generator.integers(len(population.correct), size=count)
    return replace(population.take(rows), units=np.arange(count))


def population(error_rate):
    generator = np.random.default_rng(0)
    confidence = generator.beta(8, 0.4, 100_000)
    correct = generator.random(len(confidence)) > error_rate(confidence)
    return evidence(confidence, correct, np.where(correct, confidence, 1 - confidence))


def thresholds(everyone, count):
    generator = np.random.default_rng(1)
    for _ in range(400):
        try:
            yield answer_threshold(drawn(everyone, count, generator), drawn(everyone, count, generator), 0.02)[
                "threshold"
            ]
        except UnsupportedError:
            continue


@pytest.mark.parametrize(
    "error_rate",
    [lambda c: 1.5 * (1 - c), lambda c: 0 * c + 0.0205, lambda c: np.where(c > 0.999, 0.05, 0.004)],
    ids=["overconfident", "just over the limit everywhere", "worst where it is surest"],
)
@pytest.mark.slow
def test_a_threshold_fails_at_most_one_time_in_twenty(error_rate):
    everyone = population(error_rate)
    failures = sum(1 - everyone.correct[everyone.confidence >= t].mean() > 0.02 for t in thresholds(everyone, 2000))
    assert failures <= 30  # 20 are expected at worst, with a standard deviation of 4.4


def test_a_threshold_answers_nearly_as_much_as_the_best_possible_one():
    everyone = population(lambda c: 1.5 * (1 - c))
    order = np.argsort(-everyone.confidence)
    possible = np.mean(np.cumsum(~everyone.correct[order]) / np.arange(1, len(order) + 1) <= 0.02)
    answered = [np.mean(everyone.confidence >= threshold) for threshold in thresholds(everyone, 5000)]
    assert len(answered) > 390
    assert possible - 0.06 < np.mean(answered) < possible


def test_two_percent_needs_149_answers():
    def flawless(count):
        return evidence(np.linspace(0.9, 1, count), np.ones(count, bool), np.ones(count))

    assert answer_threshold(flawless(149), flawless(50), 0.02)["answered"] == 1
    with pytest.raises(UnsupportedError, match="at least 149 answers, and calib has 148"):
        answer_threshold(flawless(148), flawless(50), 0.02)


@pytest.mark.parametrize("count", [9, 50, 999])
def test_sets_cover_as_often_as_promised_and_hardly_more(count):
    everyone, generator = population(lambda c: 0.3 + 0 * c), np.random.default_rng(0)
    cuts = [set_threshold(drawn(everyone, count, generator), 0.9)["threshold"] for _ in range(2000)]
    coverage = 1 - np.sort(everyone.true_prob).searchsorted(cuts).mean() / len(everyone.true_prob)
    assert 0.9 - 0.005 <= coverage <= 0.9 + 1 / (count + 1) + 0.005


def test_too_few_examples_certify_no_set():
    with pytest.raises(UnsupportedError, match="at least 9 independent examples"):
        set_threshold(evidence(*[np.ones(8)] * 3), 0.9)


def test_a_set_is_never_empty():
    sets = prediction_sets(np.array([[0.5, 0.45, 0.05], [0.3, 0.38, 0.32]]), threshold=0.4)
    assert sets.tolist() == [[True, True, False], [False, True, False]]


def test_a_group_counts_as_one_example():
    many = Predictions([], np.zeros(50, int), np.log(np.tile([0.9, 0.1], (50, 1))), np.arange(50) // 5)
    grouped = Evidence.from_table(Evidence.of(many).to_table())
    assert len(grouped.independent().correct) == 10
    assert "counts each group once" in describe_decisions({"set": set_threshold(grouped, 0.9)})[-1]


@pytest.mark.parametrize("count", [29, 100, 1000])
def test_a_sensitivity_threshold_fails_at_most_one_time_in_twenty_and_is_not_needlessly_low(count):
    generator = np.random.default_rng(0)
    draws = (evidence(*[generator.random(count)] * 3) for _ in range(2000))
    # The probabilities of the positives are uniform, so a threshold t truly finds 1 - t of them.
    found = 1 - np.array([sensitivity_threshold(calib, 0.9, ["sick"], 0)["threshold"] for calib in draws])
    assert 0.015 < np.mean(found < 0.9) < 0.06


def test_a_sensitivity_counts_positive_groups_and_not_images():
    calib = Evidence(
        *[np.ones(500)] * 3,
        labels=(np.arange(500) < 140).astype(int),
        units=np.arange(500) // 5,
        unknown=np.zeros(500, bool),
    )
    with pytest.raises(UnsupportedError, match="at least 29 independent examples of sick in calib, and it has 28"):
        sensitivity_threshold(calib, 0.9, ["healthy", "sick"], 1)


def test_sets_by_class_cover_a_rare_class_that_overall_sets_miss():
    generator = np.random.default_rng(0)

    def predictions(count):
        sick = generator.random(count) < 0.02
        log_odds = 1.5 * (generator.normal(size=count) + 1.5 * sick) - 5
        return Predictions([], sick.astype(int), log_expit(np.outer(log_odds, [-1, 1])), np.arange(count))

    calib, test, classes = Evidence.of(predictions(40_000)), predictions(100_000), ["healthy", "sick"]
    overall, by_class = (
        with_outcomes(certify(Decide(coverage=0.9, by_class=by_class), calib, calib, classes)[0], test, classes)["set"][
            "test"
        ]
        for by_class in (False, True)
    )
    assert (overall["coverage"] > 0.9, overall["least_coverage"] < 0.5) == (True, True)
    assert by_class["least_coverage"] == pytest.approx(0.9, abs=0.03)


def test_a_class_with_too_few_examples_is_in_every_set():
    calib = Evidence(
        *[np.linspace(0.5, 1, 23)] * 3,
        labels=(np.arange(23) < 3).astype(int),
        units=np.arange(23),
        unknown=np.zeros(23, bool),
    )
    rule = class_thresholds(calib, 0.9, ["healthy", "sick"])
    assert prediction_sets(np.array([[1.0, 0.0]]), rule["threshold"]).all()
    assert "sick had too few examples" in describe_decisions({"set": rule})[0]
