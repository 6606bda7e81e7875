import sys

import pytest
import torch

from support import PROJECT, TESTS
from swacal_ray.networks.building import describe
from swacal_ray.networks.pretrained import initial_weights

pytestmark = pytest.mark.cluster


def test_a_wheel_trains_outside_the_checkout(commands):
    commands.run(
        sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", commands.folder, cwd=PROJECT
    )
    (wheel,) = commands.folder.glob("*.whl")
    commands.run("pip", "install", "--no-index", "--no-deps", "--target", "installed", wheel)
    commands.environment["PYTHONPATH"] = f"{TESTS}/guard:{commands.folder}/installed"
    assert "installed" in commands.run(sys.executable, "-c", "import swacal_ray; print(swacal_ray.__file__)")
    assert "Selected " in commands.run("installed/bin/swacal", "train", "digits")


def test_pretrained_weights_come_from_the_hub_with_a_new_head():
    import timm

    weights = initial_weights(describe("resnet18", classes=3, size=32, dropout=0.2), pretrained=True, seed=0)
    published = timm.create_model("resnet18", pretrained=True).state_dict()
    assert torch.equal(weights["layer4.1.conv2.weight"], published["layer4.1.conv2.weight"])
    assert weights["fc.weight"].shape == (3, 512)
    named = describe("hf-hub:timm/resnet18.a1_in1k", classes=3, size=32, dropout=0.2)
    assert torch.equal(initial_weights(named, pretrained=True, seed=0)["conv1.weight"], published["conv1.weight"])
