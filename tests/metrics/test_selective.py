import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from swacal_ray.metrics.ranking import Ranking
from swacal_ray.metrics.selective import selective_scores

ANSWERS = st.lists(st.tuples(st.sampled_from([0, 0.3, 0.5, 0.9, 1]), st.booleans()), min_size=1, max_size=30)


def scores_of(answers):
    confidence, correct = zip(*answers, strict=True)
    return selective_scores(np.array(confidence, float), np.array(correct))


def test_the_criteria_equal_arithmetic_by_hand():
    scores = scores_of([(1, True), (0.9, False), (0.8, True), (0.7, True), (0.6, False)])
    assert [scores[f"accuracy_q{q}"] for q in (80, 50, 20)] == [1, 2 / 3, 3 / 4]
    assert (scores["ratio"], scores["weighted_score"]) == pytest.approx((3 / 4, (2.5 - 1.5) / 4))
    assert scores["risk_coverage"] == {"coverage": [0.2, 0.4, 0.6, 0.8, 1], "risk": [0, 1 / 2, 1 / 3, 1 / 4, 2 / 5]}
    assert (scores["aurc"], scores["auroc"]) == pytest.approx(((1 / 2 + 1 / 3 + 1 / 4 + 2 / 5) / 5, 4 / 6))


def test_a_constant_confidence_selects_everything_and_ranks_nothing():
    scores = scores_of([(1, True)] * 7 + [(1, False)] * 3)
    assert [scores[name] for name in ("accuracy_q80", "accuracy_q20", "aurc", "auroc")] == pytest.approx(
        [0.7, 0.7, 0.3, 0.5]
    )


def test_the_worst_subset_is_near_1_only_for_a_calibrated_model():
    generator = np.random.default_rng(0)
    confidence = generator.uniform(0.5, 1, 50_000)
    chance = generator.random(len(confidence))
    assert 0.97 < selective_scores(confidence, chance < confidence)["ratio_in_subsets"] < 0.998
    assert 0.77 < selective_scores(confidence, chance < 0.8 * confidence)["ratio_in_subsets"] < 0.8


@given(ANSWERS)
def test_the_order_of_rows_changes_nothing_and_nothing_is_nan(answers):
    scores, reverse = scores_of(answers), scores_of(answers[::-1])
    assert scores.pop("risk_coverage") == reverse.pop("risk_coverage")
    assert scores == pytest.approx(reverse)


@given(ANSWERS.map(lambda answers: answers[:5]))
def test_aurc_is_the_mean_over_every_way_to_break_ties(answers):
    orders = [sorted(order, key=lambda answer: -answer[0]) for order in itertools.permutations(answers)]
    risks = [np.cumsum([not right for _, right in order]) / np.arange(1, len(order) + 1) for order in orders]
    assert scores_of(answers)["aurc"] == pytest.approx(np.mean(risks))


@given(ANSWERS)
def test_auroc_and_auprc_equal_those_of_scikit_learn(answers):
    scores, positive = map(np.array, zip(*answers, (0.5, True), (0.9, False), strict=True))
    ranking = Ranking.of(scores, positive)
    assert ranking.auroc == pytest.approx(roc_auc_score(positive, scores))
    assert ranking.auprc == pytest.approx(average_precision_score(positive, scores))


def test_the_false_positive_rate_is_taken_where_the_recall_is_first_reached():
    scores = np.r_[np.arange(1.0, 21), 0.5, 1.5, 2, 30]  # 19 of the 20 positives score 2 or more
    assert Ranking.of(scores, np.arange(24) < 20).false_positive_rate(recall=0.95) == 2 / 4
