import numpy as np
import pytest

from swacal_ray.methods.decisions import Evidence, UnsupportedError, answer_threshold, prediction_sets, set_threshold
from swacal_ray.metrics.predictions import Predictions
from swacal_ray.reporting.verdict import describe_decisions


def drawn(population, count, generator):
    rows = generator.integers(len(population.correct), size=count)
    return Evidence(population.confidence[rows], population.correct[rows], population.true_prob[rows])


def population(error_rate):
    generator = np.random.default_rng(0)
    confidence = generator.beta(8, 0.4, 100_000)
    correct = generator.random(len(confidence)) > error_rate(confidence)
    return Evidence(confidence, correct, np.where(correct, confidence, 1 - confidence))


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
        return Evidence(np.linspace(0.9, 1, count), np.ones(count, bool), np.ones(count))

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
        set_threshold(Evidence(*[np.ones(8)] * 3), 0.9)


def test_a_set_is_never_empty():
    sets = prediction_sets(np.array([[0.5, 0.45, 0.05], [0.3, 0.38, 0.32]]), threshold=0.4)
    assert sets.tolist() == [[True, True, False], [False, True, False]]


def test_a_group_counts_as_one_example():
    many = Predictions([], np.zeros(50, int), np.log(np.tile([0.9, 0.1], (50, 1))), np.arange(50) // 5)
    evidence = Evidence.from_table(Evidence.of(many).to_table())
    assert len(evidence.correct) == 10
    assert "counts each group once" in describe_decisions({"set": set_threshold(evidence, 0.9)})[-1]
