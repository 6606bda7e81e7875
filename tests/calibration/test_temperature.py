from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, log_softmax, logit, softmax

from support import evaluated
from swacal_ray.calibration.base import Outputs
from swacal_ray.calibration.bias import ClassBias
from swacal_ray.calibration.fitted import Fitted, beats_softmax, fit_calibrator, fit_scorer
from swacal_ray.calibration.learned import Learned
from swacal_ray.calibration.temperature import Temperature, fit_temperature
from swacal_ray.config import Settings
from swacal_ray.metrics import Predictions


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
    scaled = evaluated(val).predictions(Fitted.of(Temperature(), {"temperature": temperature}))
    assert temperature > 0
    assert scaled.nll.mean() <= val.nll.mean() + 1e-12
    assert (scaled.log_probs.argmax(1) == val.log_probs.argmax(1)).all()


def test_twenty_right_answers_do_not_make_a_model_certain():
    log_probs = np.log(np.tile([0.9, 0.1], (20, 1)))
    confidence = softmax(log_probs / fit_temperature(log_probs, np.zeros(20, int)), axis=1).max()
    assert 0.9 < confidence < 0.995


def test_cross_validation_lets_a_needless_temperature_lose_and_a_needed_one_win():
    def share_with_temperature(by):
        draws = [overconfident(200, by, seed) for seed in range(30)]
        return np.mean([fit_calibrator(Temperature(), evaluated(val))[1].nll.mean() < val.nll.mean() for val in draws])

    assert share_with_temperature(1) < 0.35
    assert share_with_temperature(2.5) == 1


def test_a_bias_undoes_a_shift_in_prevalence_that_no_temperature_can():
    val = overconfident(10_000, 1)
    shifted = replace(val, log_probs=log_softmax(2 * (val.log_probs + np.array([3, 0, 0, 0, -1])), axis=1))
    (fitted, held_out), few = fit_calibrator(ClassBias(), evaluated(shifted)), evaluated(shifted.take(np.arange(300)))
    assert fitted.state["temperature"] == pytest.approx(2, rel=0.05)
    assert (fitted.state["bias"] - fitted.state["bias"][1]).tolist() == pytest.approx([-3, 0, 0, 0, 1], abs=0.2)
    assert held_out.nll.mean() == pytest.approx(val.nll.mean(), abs=0.01)
    bias, temperature = (fit_calibrator(part, few)[1].nll.mean() for part in (ClassBias(), Temperature()))
    assert bias < min(temperature, few.plain.nll.mean())


def test_a_class_that_validation_lacks_does_not_become_impossible():
    val = Predictions([], np.arange(40) % 2, np.log(np.tile([0.5, 0.4, 0.1], (40, 1))), np.arange(40))
    fitted = fit_calibrator(ClassBias(), evaluated(val))[0]
    assert fitted(Outputs(torch.tensor([[0.01, 0.01, 0.98]]).log())).softmax(1)[0, 2] > 0.5


def judged(val):
    """With the network's confidence after Platt scaling, and with the softmax's after a temperature."""
    val = evaluated(val)
    calibrator, scorer = fit_calibrator(Temperature(), val)[0], fit_scorer(Learned(), val, val, Settings())[0]
    return val.predictions(calibrator, scorer), val.predictions(calibrator)


def test_a_confidence_of_always_1_is_brought_down_to_the_accuracy():
    labels, log_probs = (np.arange(1000) >= 700).astype(int), np.log(np.tile([0.6, 0.4], (1000, 1)))
    val = Predictions([], labels, log_probs, np.arange(1000), learned=expit(np.full(1000, 12.0)))
    assert judged(val)[0].confidence == pytest.approx(0.7, abs=0.01)


def test_a_learned_confidence_is_used_only_if_it_beats_the_softmax_beyond_noise():
    val = overconfident(2000, 2)
    honest = softmax(val.log_probs / 2, axis=1).max(axis=1)
    assert not beats_softmax(*judged(replace(val, learned=honest)))
    assert beats_softmax(*judged(replace(val, learned=expit(logit(honest) + np.where(val.correct, 0.3, -0.3)))))


def test_saying_1_everywhere_does_not_win_where_validation_has_no_errors():
    val = overconfident(200, 1)
    assert not beats_softmax(*judged(replace(val, labels=val.log_probs.argmax(1), learned=np.full(200, 0.9999))))


@pytest.mark.parametrize(("val", "is_wanted"), [([0, 0, 0, 1, 2], False), ([0] * 7 + [1, 2], True)])
def test_no_bias_is_fitted_unasked_to_an_example_or_two_of_each_class(val, is_wanted):
    splits = {name: SimpleNamespace(labels=np.array(labels)) for name, labels in (("train", [0, 1, 2]), ("val", val))}
    assert ClassBias().is_wanted(Settings(), SimpleNamespace(splits=splits, classes="abc")) == is_wanted


def test_biases_for_many_classes_undo_a_shift_too():
    generator = np.random.default_rng(0)
    logits, shift = 2 * generator.normal(size=(4000, 120)), generator.normal(size=120)
    labels = generator.multinomial(1, softmax(logits, axis=1)).argmax(1)
    state = ClassBias().fit(Outputs(torch.tensor(2 * (logits + shift))), torch.tensor(labels))
    assert state["temperature"] == pytest.approx(2, rel=0.05)
    assert np.corrcoef(state["bias"], -shift)[0, 1] > 0.95
