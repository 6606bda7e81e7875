"""What is fitted on validation data is judged on other rows, and nothing ships that gives up a class."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

from support import evaluated, make_images, run_here, tiny
from swacal_ray import extend
from swacal_ray.calibration.bias import ClassBias
from swacal_ray.calibration.fitted import fit_calibrator
from swacal_ray.metrics import Predictions

pytestmark = pytest.mark.usefixtures("no_page")


class LikeVal(extend.Calibrator):
    """Rules out what the validation split lacks, which its NLL rewards."""

    def fit(self, outputs, labels):
        return {"bias": -20.0 * (torch.bincount(labels, minlength=3) == 0)}

    def apply(self, state, outputs):
        return outputs.logits + state["bias"]


class ByHeart(extend.Scorer):
    """Remembers which validation examples are right, and knows nothing of any other."""

    def fit(self, seen, val, settings):
        return {"seen": val.outputs.logits, "right": 2.0 * (val.outputs.logits.argmax(1) == val.labels) - 1}

    def apply(self, state, outputs):
        return 9 * (outputs.logits[:, None] == state["seen"]).all(2).to(state["right"].dtype) @ state["right"]


@given(st.integers(0, 1000), st.integers(0, 9), st.integers(2, 5))
@pytest.mark.slow
def test_a_bias_takes_no_answer_from_a_class_that_validation_hardly_has(seed, rare, classes):
    generator, labels = np.random.default_rng(seed), np.arange(600) % classes
    logits = generator.normal(size=(600, classes)) + 1.5 * np.eye(classes)[labels] + generator.normal(size=classes)
    everything = Predictions([""] * 600, labels, log_softmax(logits, axis=1), np.arange(600))
    val = everything.take(np.r_[np.flatnonzero(labels), np.flatnonzero(labels == 0)[:rare]])
    after = evaluated(replace(everything)).predictions(fit_calibrator(ClassBias(), evaluated(val))[0])
    assert (after.log_probs.argmax(1) == 0)[logits.argmax(1) == 0].all()


@pytest.mark.slow
def test_a_class_that_validation_lacks_is_found_as_often_by_the_shipped_model(tmp_path):
    for seed, split in enumerate(("train", "val", "test")):
        make_images(tmp_path / "data" / split, count=60, seed=seed)
    shutil.rmtree(tmp_path / "data/val/cat")
    words = "eval.class_bias=true", f"eval.calibrators={__name__}:LikeVal", "train.epochs=4", "train.baseline=false"
    report = run_here(tiny(tmp_path / "data", tmp_path, *words))[1]
    assert report["methods"]["swa+like_val"]["cv_nll"] < report["methods"]["swa"]["cv_nll"]
    assert report["by_class"][2]["recall"] > 0.6
    assert "swa+like_val did not compete, as it could give up cat." in report["verdict"]


@pytest.mark.slow
def test_a_scorer_gains_nothing_by_learning_the_validation_split(tmp_path):
    data = make_images(tmp_path / "data", classes=("a", "b", "c", "d"), count=150)  # a and d look alike
    words = f"eval.scorers={__name__}:ByHeart", "data.val_fraction=0.5", "train.epochs=4", "train.baseline=false"
    report = run_here(tiny(data, tmp_path, *words))[1]
    assert report["methods"]["swa+by_heart"]["val"]["auroc"] == 1
    assert (report["methods"]["swa+by_heart"]["beats_softmax"], "by_heart" in report["selected"]) == (False, False)
