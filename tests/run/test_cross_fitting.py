"""Where `val` is small, training examples help to choose and to calibrate."""

import numpy as np
import pytest

from runs import at_step, killed_at
from support import assert_same_predictions, make_images, plan_here, predictions, run_here, tiny
from swacal_ray.calibration.temperature import fit_temperature
from swacal_ray.run.graph import Graph
from swacal_ray.run.outputs import read_outputs
from swacal_ray.stages.train import baseline

pytestmark = pytest.mark.usefixtures("no_page")


@pytest.mark.parametrize(("wanted", "folds"), [(0, 0), (30, 0), (31, 1), (60, 2), (1000, 4)])
def test_only_as_many_folds_are_trained_as_the_choice_needs(images, tmp_path, wanted, folds):
    plan = plan_here(tiny(images, tmp_path, f"eval.choose_on={wanted}"))
    assert (len(plan.dataset.splits["val"]), len(plan.folds)) == (30, folds)


def test_no_fold_holds_all_that_there_is_of_a_class(tmp_path):
    make_images(data := make_images(tmp_path / "data"), classes=("rare",), count=3, seed=1)
    plan = plan_here(tiny(data, tmp_path, "eval.choose_on=1000"))
    assert [len(set(plan.dataset.splits["train"].labels[fold.train_rows])) for fold in plan.folds] == [4] * 4


@pytest.mark.slow
def test_the_choice_and_the_temperature_rest_on_val_and_the_folds_and_the_networks_are_the_same(
    finished, images, tmp_path
):
    settings = tiny(images, tmp_path, "eval.choose_on=60")
    killed_at(settings, at_step(lambda plan: baseline(plan.folds[1]), 28))
    plan, report = run_here(settings)
    folds = Graph(plan).baseline.folds
    parts = [read_outputs(plan.run.root, one.branch, one.spec(one.methods[0]), "fold").plain for one in folds]
    assert report["cross_fitted"] == len({name for part in parts for name in part.ids}) > 30

    parts.append(predictions(plan.run.root, "sgd.val"))
    log_probs, labels, nll = (
        np.concatenate([getattr(p, name) for p in parts]) for name in ("log_probs", "labels", "nll")
    )
    assert report["methods"]["sgd"]["cv_nll"] == pytest.approx(nll.mean())
    assert report["methods"]["sgd+temperature"]["temperature"] == pytest.approx(fit_temperature(log_probs, labels))
    assert report["methods"]["swa"]["test"] == finished[1]["methods"]["swa"]["test"]
    assert_same_predictions(plan.run.root, run_here(tiny(images, tmp_path / "whole", "eval.choose_on=60"))[0].run.root)


@pytest.mark.slow
def test_no_fold_is_predicted_by_a_network_that_has_seen_it(tmp_path):
    """Random labels can be learned by heart, and not be guessed."""
    noise = make_images(tmp_path / "noise", classes=("a",), count=100)
    (noise / "b").mkdir()
    for file in sorted((noise / "a").iterdir())[::2]:
        file.rename(noise / "b" / file.name)
    words = "eval.choose_on=1000", "train.epochs=24", "augment.flip=false", "augment.shift=0", "swa.cycle_epochs=3"
    plan, report = run_here(tiny(noise, tmp_path / "runs", *words))
    folds = Graph(plan).baseline.folds
    right = [read_outputs(plan.run.root, f.branch, f.spec(f.methods[0]), "fold").plain.correct for f in folds]
    assert np.concatenate(right).mean() < 0.7 < 0.95 < report["stages"]["sgd"]["history"][-1]["train_accuracy"]
