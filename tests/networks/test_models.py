import os

import pytest
import safetensors.torch
import torch
import torchvision

from swacal_ray.errors import InputError
from swacal_ray.networks.building import active_dropouts, build, describe
from swacal_ray.networks.pretrained import initial_weights
from swacal_ray.networks.weight_files import read_weights


@pytest.mark.parametrize("name", ["small_cnn", "resnet10t", "test_vit", "torchvision/shufflenet_v2_x0_5"])
def test_every_source_gives_a_network_with_dropout_to_sample(name):
    architecture = describe(name, classes=3, size=32, dropout=0.2)
    classifier = build(architecture)
    classifier.load(initial_weights(architecture, pretrained=False, seed=0))
    assert classifier(torch.zeros(2, 32, 32, 3, dtype=torch.uint8)).shape == (2, 3)
    assert active_dropouts(classifier)


def test_a_timm_model_brings_its_own_normalisation():
    assert describe("vit_tiny_patch16_224", 3, 32, 0).mean == (0.5, 0.5, 0.5)


def test_the_seed_decides_the_first_weights():
    first, again, other = (initial_weights(describe("small_cnn", 3, 8, 0), False, s)["7.weight"] for s in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.parametrize(("prefix", "file"), [("", "w.safetensors"), ("module._orig_mod.", "w.pt")])
def test_a_file_of_weights_gets_a_new_head_and_goes_back_into_the_plain_network(tmp_path, prefix, file):
    source = torchvision.models.shufflenet_v2_x0_5().state_dict()
    save = torch.save if file.endswith(".pt") else safetensors.torch.save_file
    save({prefix + key: value for key, value in source.items()}, tmp_path / file)
    weights = initial_weights(describe("shufflenet_v2_x0_5", 3, 32, 0.2), str(tmp_path / file), seed=0)
    assert torch.equal(weights["conv5.0.weight"], source["conv5.0.weight"])
    torchvision.models.shufflenet_v2_x0_5(num_classes=3).load_state_dict(weights, strict=True)


def test_weights_of_another_network_are_refused(tmp_path):
    torch.save({"body.weight": torch.ones(1)}, tmp_path / "w.pt")
    with pytest.raises(InputError, match=r"does not fit small_cnn. Keys missing: .*unexpected: body.weight"):
        initial_weights(describe("small_cnn", 3, 8, 0), str(tmp_path / "w.pt"), seed=0)


def test_code_in_a_file_of_weights_is_never_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"weight": MakesAFolder()}, tmp_path / "w.pt")
    with pytest.raises(InputError, match="not a file of weights"):
        read_weights(str(tmp_path / "w.pt"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet19", r"Did you mean resnet1\d"),
        ("resnet18.no_such_tag", "no_such_tag"),
        ("nowhere:net", "No module named 'nowhere'"),
        ("own_networks:missing", "no attribute 'missing'"),
        ("own_networks:one_output", r"shape \(2, 3\), not \(2, 1\)"),
        ("torchvision/squeezenet1_0", "fails on images of data.size=8"),
    ],
)
def test_a_model_that_cannot_work_is_refused_before_training(name, message):
    with pytest.raises(InputError, match=message):
        initial_weights(describe(name, 3, 8, 0.2), pretrained=False, seed=0)


@pytest.mark.parametrize("name", ["mobilenetv3_small_050", "mobilenetv4_conv_small", "ghostnet_050"])
def test_a_head_of_timms_own_linear_class_gets_dropout_too(name):
    assert active_dropouts(build(describe(name, classes=3, size=32, dropout=0.2)))


@pytest.mark.parametrize(
    ("name", "mean"), [("efficientnet_v2_l", 0.5), ("googlenet", 0.5), ("inception_v3", 0.5), ("resnet18", 0.485)]
)
def test_a_torchvision_model_is_normalised_as_its_weights_expect(name, mean):
    architecture = describe(f"torchvision/{name}", 3, 32, 0)
    assert (architecture.mean[0], architecture.std[0] == 0.5) == (mean, mean == 0.5)
