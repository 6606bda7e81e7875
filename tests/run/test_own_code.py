"""A user's code is part of a run's identity, and a model refuses code that is not what it was trained with."""

import importlib
import shutil
import sys

import pytest
import torch
from faults import answers

import swacal_ray
from support import plan_here, run_here, tiny
from swacal_ray.commands.compare import pool
from swacal_ray.networks.building import build, describe

pytestmark = pytest.mark.usefixtures("no_page")
FILES = {
    "mynet.py": """
from pathlib import Path
from torch import nn
def net(classes):
    from myblocks.outer import block
    last = nn.Linear(4, classes)
    return nn.Sequential(block(), nn.Hardtanh(-9, float(Path("top.txt").read_text())), nn.Flatten(), last)
""",
    "top.txt": "9",
    "myblocks/__init__.py": "",
    "myblocks/outer.py": "from .inner import block",
    "myblocks/inner.py": """
from torch import nn
def block():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh(), nn.AdaptiveAvgPool2d(1))
""",
    "myparts.py": """
from swacal_ray import extend
class Halved(extend.Calibrator):
    def fit(self, outputs, labels):
        return {}
    def apply(self, state, outputs):
        return outputs.logits / 2
""",
}
WORDS = "model.name=mynet:net", "train.epochs=4"


@pytest.fixture
def edit(tmp_path, monkeypatch):
    def forget():
        for name in [name for name in sys.modules if name.startswith(("mynet", "myblocks", "myparts"))]:
            del sys.modules[name]
        importlib.invalidate_caches()

    def edit(name, old, new):
        (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
        forget()

    (tmp_path / "myblocks").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield edit
    forget()


@pytest.mark.parametrize(("old", "new"), [("Tanh", "Sigmoid"), ("(3, 4, 3)", "(3, 4, 5)")])
@pytest.mark.slow
def test_a_model_refuses_a_network_that_computes_otherwise_but_not_a_new_comment(edit, images, tmp_path, old, new):
    run = run_here(tiny(images, tmp_path, *WORDS))[0].run
    moved, before = shutil.copytree(run.model.url, tmp_path / "moved"), answers(run.root)
    edit("myblocks/inner.py", "def block", "# The body.\ndef block")
    assert answers(moved) == before
    edit("myblocks/inner.py", old, new)
    for place, method in ((moved, None), (run.root.url, "ensemble_probs")):
        with pytest.raises(swacal_ray.InputError, match="mynet:net no longer computes what it did"):
            swacal_ray.load(place, method)


def test_a_model_refuses_a_calibrator_that_computes_otherwise(edit, images, tmp_path):
    run = run_here(tiny(images, tmp_path, *WORDS, "eval.calibrators=myparts:Halved"))[0].run
    answers(run.root, "swa+halved")
    edit("myparts.py", "/ 2", "/ 3")
    with pytest.raises(swacal_ray.InputError, match="myparts:Halved no longer computes"):
        answers(run.root, "swa+halved")


def test_an_edit_to_a_module_that_the_network_imports_makes_another_run(edit, images, tmp_path):
    name = plan_here(tiny(images, tmp_path, *WORDS)).run.name
    edit("myparts.py", "/ 2", "/ 3")
    assert plan_here(tiny(images, tmp_path, *WORDS)).run.name == name
    edit("myblocks/inner.py", "Tanh", "Sigmoid")
    assert plan_here(tiny(images, tmp_path, *WORDS)).run.name != name


def test_a_change_that_no_code_shows_is_not_answered_with_the_old_run(edit, images, tmp_path):
    run_here(tiny(images, tmp_path, *WORDS))
    edit("top.txt", "9", "0")
    with pytest.raises(swacal_ray.InputError, match="no longer computes"):
        plan_here(tiny(images, tmp_path, *WORDS))


@pytest.mark.slow
def test_seeds_are_not_pooled_across_an_edit_to_the_network(edit, images, tmp_path):
    runs = [run_here(tiny(images, tmp_path, *WORDS, f"seed={seed}"))[0].run.root.url for seed in (0, 1)]
    edit("mynet.py", "-9", "0")
    runs += [run_here(tiny(images, tmp_path, *WORDS, "seed=2"))[0].run.root.url]
    assert [group["seeds"] for group in pool(runs)] == [[0, 1], [2]]


def test_a_module_that_is_found_by_extending_the_path_counts_too(edit, images, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/myparts_rate.py").write_text("RATE = 0.1")
    edit("mynet.py", "def net", "import sys\nsys.path.insert(0, 'lib')\nimport myparts_rate\ndef net")
    name = plan_here(tiny(images, tmp_path, *WORDS)).run.name
    edit("lib/myparts_rate.py", "0.1", "0.5")
    assert plan_here(tiny(images, tmp_path, *WORDS)).run.name != name


def test_the_witness_sees_every_class_and_is_the_same_for_a_network_that_draws_numbers():
    from swacal_ray.methods.code_check import check_witness, network_witness

    architecture = describe("own_networks:plain", 300, 8, 0)
    classifier = build(architecture)
    classifier.network.register_forward_hook(lambda _, inputs, output: torch.nn.functional.dropout(output, 0.01))
    before = network_witness(classifier, architecture)
    check_witness(network_witness(classifier, architecture), before, "mine")
    for label in range(0, 300, 7):
        classifier.network[-1].bias.data[label] += 1
        with pytest.raises(swacal_ray.InputError, match="no longer computes"):
            check_witness(network_witness(classifier, architecture), before, "mine")
        classifier.network[-1].bias.data[label] -= 1
