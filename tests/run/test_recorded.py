"""A named run supplies its own defaults."""

import pytest

from runs import at_step, killed_at
from support import load_settings, plan_here, tiny
from swacal_ray.config import load
from swacal_ray.errors import InputError
from swacal_ray.stages.train import Trunk


@pytest.fixture
def again(images, tmp_path):
    words = "decide.coverage=0.8", "sweep.cycle_epochs=0.5,1", "sweep.deadline_minutes=3", "cluster.address=head:1"
    killed_at(tiny(images, tmp_path, "name=mine", *words), at_step(Trunk, 0))
    return lambda *words, recipe="images": load_settings(recipe, ["name=mine", f"storage={tmp_path}", *words])


def test_its_name_is_enough_and_what_is_given_wins(again, images):
    settings = again("eval.bins=7")
    assert (settings.data.path, settings.train.epochs, settings.decide.coverage) == (str(images), 8, 0.8)
    assert (settings.eval.bins, again("decide.coverage=").decide.coverage) == (7, None)
    assert (settings.cluster.address, settings.sweep.deadline_minutes) == (None, None)


def test_a_better_recipe_changes_new_runs_and_never_refuses_an_old_one(again, tmp_path, monkeypatch):
    (tmp_path / "images.yaml").write_text("augment: {flip_vertical: true}\ntrain: {weight_decay: 0.1, epochs: 30}")
    monkeypatch.setattr(load, "RECIPES", tmp_path)
    assert again("name=new").train.weight_decay == 0.1
    settings = plan_here(again()).settings
    assert (settings.train.weight_decay, settings.train.epochs, settings.augment.flip_vertical) == (5e-4, 8, False)


def test_a_value_that_followed_from_another_goes_on_following(again):
    assert (again("swa.peak_lr=1e-4").floor_lr, again("train.lr=0.5").peak_lr) == (1e-6, 0.25)


def test_other_data_or_another_search_inherits_nothing_of_the_last(again):
    assert (again("data.manifest=labels.csv").data.path, again().sweep.cycle_epochs) == (None, (0.5, 1))
    assert again("sweep.peak_lr=0.1,0.2").sweep.cycle_epochs == ()


def test_another_recipe_asks_for_its_own_values(again):
    with pytest.raises(InputError, match=r"data\.size: was 8, now 32"):
        plan_here(again(recipe="cifar10"))


@pytest.mark.slow
def test_another_optimizer_keeps_its_rate_even_if_that_is_the_usual_one(images, tmp_path):
    killed_at(tiny(images, tmp_path, "name=mine", "train.optimizer=adamw", "train.lr=0.1"), at_step(Trunk, 0))
    assert load_settings("images", ["name=mine", f"storage={tmp_path}"]).train.lr == 0.1
