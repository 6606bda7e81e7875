import numpy as np
import torch
from scipy.special import log_softmax, softmax

from support import evaluated
from swacal_ray.calibration.fitted import fit_calibrator
from swacal_ray.calibration.matrix import Matrix
from swacal_ray.calibration.temperature import Temperature
from swacal_ray.metrics import Predictions


def losses(count, distortion):
    """Of the true probabilities, and cross-validated of each calibrator on distorted ones."""
    generator = np.random.default_rng(0)
    logits = 2 * generator.normal(size=(count, 5))
    logits -= logits.mean(1, keepdims=True)
    labels = torch.multinomial(torch.tensor(softmax(logits, 1)), 1, generator=torch.Generator().manual_seed(0))[:, 0]
    true, seen = (
        Predictions([], labels.numpy(), log_softmax(one, 1), np.arange(count)) for one in (logits, logits @ distortion)
    )
    return true.nll.mean(), *(fit_calibrator(part, evaluated(seen))[1].nll.mean() for part in (Matrix(), Temperature()))


def test_it_undoes_a_mixing_of_classes_that_no_temperature_can():
    true, matrix, temperature = losses(4000, np.diag([3, 2, 2, 1, 2.0]) + np.eye(5, k=1))
    assert matrix < true + 0.015 < temperature - 0.05


def test_on_few_examples_it_stays_near_a_temperature():
    _, matrix, temperature = losses(60, 2 * np.eye(5))
    assert matrix < 1.08 * temperature
