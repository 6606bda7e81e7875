from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, log_softmax, logit, softmax

from swacal_ray.methods.calibration import Calibration, fit_bias, fit_platt
from swacal_ray.methods.selection import Candidate, candidates, select, with_learned_confidence
from swacal_ray.methods.temperature import fit_temperature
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
    scaled = Calibration(temperature).apply(val)
    assert temperature > 0
    assert scaled.nll.mean() <= val.nll.mean() + 1e-12
    assert (scaled.log_probs.argmax(1) == val.log_probs.argmax(1)).all()


def test_twenty_right_answers_do_not_make_a_model_certain():
    log_probs = np.log(np.tile([0.9, 0.1], (20, 1)))
    confidence = np.exp(Calibration(fit_temperature(log_probs, np.zeros(20, int))).log_probs(log_probs)).max()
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


def test_a_bias_undoes_a_shift_in_prevalence_that_no_temperature_can():
    val = overconfident(10_000, 1)
    shifted = replace(val, log_probs=log_softmax(2 * (val.log_probs + np.array([3, 0, 0, 0, -1])), axis=1))
    fitted = fit_bias(shifted.log_probs, shifted.labels)
    assert fitted.temperature == pytest.approx(2, rel=0.05)
    assert np.subtract(fitted.bias, fitted.bias[1]) == pytest.approx([-3, 0, 0, 0, 1], abs=0.2)
    assert select(candidates("sgd", "", 1, shifted.take(np.arange(300)), with_bias=True), 1).name == "sgd+bias"


def test_a_class_that_validation_lacks_does_not_become_impossible():
    fitted = fit_bias(np.log(np.tile([0.5, 0.4, 0.1], (40, 1))), np.arange(40) % 2)
    assert np.exp(fitted.log_probs(np.log([[0.01, 0.01, 0.98]])))[0, 2] > 0.5


def test_a_confidence_of_always_1_is_brought_down_to_the_accuracy():
    learned = expit(np.full(1000, 12.0))
    slope, offset = fit_platt(learned, np.arange(1000) < 700)
    assert expit(slope * logit(learned[0]) + offset) == pytest.approx(0.7, abs=0.01)


def test_a_learned_confidence_is_used_only_if_it_beats_the_softmax_beyond_noise():
    val = overconfident(2000, 2)
    honest = softmax(val.log_probs / 2, axis=1).max(axis=1)

    def chosen(learned):
        among = candidates("swa", "", 1, replace(val, learned=learned))
        return with_learned_confidence(select(among, 1), among).name

    assert chosen(honest) == "swa+temperature"
    assert chosen(expit(logit(honest) + np.where(val.correct, 0.3, -0.3))) == "swa+confidence"


def test_saying_1_everywhere_does_not_win_where_validation_has_no_errors():
    val = overconfident(200, 1)
    flawless = replace(val, labels=val.log_probs.argmax(1), learned=np.full(200, 0.9999))
    assert not any(candidate.beats_softmax for candidate in candidates("swa", "", 1, flawless))
