import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax, softmax

from swacal_ray.methods.selection import Candidate, candidates, select
from swacal_ray.methods.temperature import fit_temperature, with_temperature
from swacal_ray.metrics.predictions import Predictions


def overconfident(count, by, seed=0):
    generator = np.random.default_rng(seed)
    logits = 2 * generator.normal(size=(count, 5))
    labels = generator.multinomial(1, softmax(logits, axis=1)).argmax(1)
    return Predictions([""] * count, labels, log_softmax(by * logits, axis=1), np.arange(count))


@pytest.mark.parametrize("truth", [0.4, 1, 3])
def test_the_true_temperature_is_found(truth):
    val = overconfident(10_000, truth)
    assert fit_temperature(val.log_probs, val.labels) == pytest.approx(truth, rel=0.04)


@given(st.integers(1, 60), st.floats(0.01, 200), st.integers(0, 1000))
def test_a_temperature_is_positive_keeps_every_answer_and_never_raises_its_own_nll(count, by, seed):
    val = overconfident(count, by, seed)
    temperature = fit_temperature(val.log_probs, val.labels)
    scaled = val.with_log_probs(with_temperature(val.log_probs, temperature))
    assert temperature > 0
    assert scaled.nll.mean() <= val.nll.mean() + 1e-12
    assert (scaled.log_probs.argmax(1) == val.log_probs.argmax(1)).all()


def test_twenty_right_answers_do_not_make_a_model_certain():
    log_probs = np.log(np.tile([0.9, 0.1], (20, 1)))
    confidence = np.exp(with_temperature(log_probs, fit_temperature(log_probs, np.zeros(20, int)))).max()
    assert 0.9 < confidence < 0.995


def test_cross_validation_lets_a_needless_temperature_lose_and_a_needed_one_win():
    def share_with_temperature(by):
        winners = [select(candidates("swa", "", 1, overconfident(200, by, seed)), 1) for seed in range(30)]
        return np.mean([winner.name == "swa+temperature" for winner in winners])

    assert share_with_temperature(1) < 0.35
    assert share_with_temperature(2.5) == 1


def test_the_budget_rules_out_costlier_methods():
    among = [Candidate("sgd", "", 1, 0.5), Candidate("swa", "", 1, 0.4), Candidate("ensemble_probs", "", 4, 0.3)]
    assert [select(among, budget).name for budget in (1, 3, 4)] == ["swa", "swa", "ensemble_probs"]
