"""Which recipe a command gets."""

import pytest

from support import load_settings

FORMER = {"images": "images-resnet18", "videos": "videos-r3d18", "cifar10": "cifar10-sgd", "gestures": "gestures-sgd"}
FOR_SGD = "train.lr=0.01 train.momentum=0.8 swa.peak_lr=0.001 sweep.peak_lr=0.01,0.1 train.optimizer=sgd"
FOR_SGD += " model.checkpoint=model.pt model.pretrained=weights.pt model.name=small_cnn model.name=mine:net"


@pytest.mark.parametrize(
    ("recipe", "given"),
    [(recipe, given) for recipe in FORMER for given in FOR_SGD.split()]
    + [("images", "model.pretrained=false"), ("images", "swa.cycle_epochs=3"), ("images", "data.frames=4")]
    + [("videos", "model.name=mc3_18"), ("videos", "cluster.device=gpu"), ("cifar10", "model.name=resnet18")],
)
def test_a_command_that_was_written_for_sgd_gets_what_it_always_got(recipe, given):
    assert load_settings(recipe, [given]) == load_settings(FORMER[recipe], [given, f"recipe={recipe}"])


@pytest.mark.parametrize("given", ["seed=1", "model.name=resnet50", "train.optimizer=adamw train.lr=3e-5"])
def test_any_other_starts_from_a_probe(given):
    train = load_settings("images", given.split()).train
    assert (train.probe, train.optimizer, train.soup) == (True, "adamw", (0, 0.3, 1, 3))


@pytest.mark.parametrize("recipe", ["cifar10", "gestures"])
@pytest.mark.parametrize("given", ["train.epochs=3", "train.optimizer=muon train.lr=0.2 model.name=mine:net"])
def test_small_networks_from_scratch_get_muon(recipe, given):
    assert load_settings(recipe, given.split()).train.optimizer == "muon"


def test_a_sweep_over_long_cycles_gets_a_tail_that_holds_them():
    settings = load_settings("cifar10", ["sweep.cycle_epochs=0.25,0.5,1,2"])
    assert (settings.train.optimizer, settings.tail_epochs) == ("muon", 4)


def test_a_gpu_trains_the_whole_network_unless_the_command_is_for_sgd(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: images\ncluster: {device: gpu}")
    for recipe, words in (("images", ["cluster.device=gpu"]), (tmp_path / "mine.yaml", [])):
        settings = load_settings(recipe, words)
        assert (settings.model.freeze, settings.train.probe, settings.augment.policy) == (0, True, "trivial")
        assert load_settings(recipe, [*words, "train.lr=0.01"]).model.name == "resnet18"
