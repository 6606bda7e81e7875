"""A frozen network for images on each frame of a clip."""

import numpy as np
import onnxruntime
import pytest
import safetensors.torch
import timm
import torch

import swacal_ray
from runs import at_step, killed_at
from support import HERE, assert_same_predictions, load_settings, make_clips, predictions, run_here
from swacal_ray.deploy.export import export
from swacal_ray.errors import InputError
from swacal_ray.networks.architecture import Architecture
from swacal_ray.networks.building import build
from swacal_ray.stages.train import Trunk

pytestmark = pytest.mark.usefixtures("no_page")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["test_vit", "test_resnet"])
def test_the_direction_of_motion_survives_resuming_and_export(tmp_path, name):
    torch.manual_seed(0)
    network = timm.create_model(name, num_classes=2, **({"img_size": 32} if "vit" in name else {}))
    safetensors.torch.save_file(network.state_dict(), tmp_path / "w.safetensors")
    words = [f"model.name={name}", f"model.pretrained={tmp_path}/w.safetensors", "train.probe=true", "data.size=32"]
    words += ["data.frames=4", "train.epochs=4", "train.batch_size=5", "eval.choose_on=0", "data.test_fraction=0.3"]
    words += [*HERE, f"data.path={make_clips(tmp_path / 'clips')}"]
    plan, report = run_here(load_settings("videos", [*words, f"storage={tmp_path}/a"]))
    assert min(report["methods"][method]["test"]["accuracy"] for method in ("probe", "soup")) > 0.9

    killed_at(
        settings := load_settings("videos", [*words, f"storage={tmp_path}/b"]), at_step(Trunk, plan.steps_per_epoch)
    )
    assert_same_predictions(run_here(settings)[0].run.root, plan.run.root)
    model, stored = swacal_ray.load(plan.run.root.url, "soup"), predictions(plan.run.root, "soup.test")
    pixels = model.preprocess([tmp_path / "clips" / clip for clip in stored.ids])
    assert (model.probabilities(pixels[:, ::-1]).argmax(1) != stored.labels).mean() > 0.9
    if "vit" in name:
        (exported,) = onnxruntime.InferenceSession(export(model, ".onnx")).run(["probabilities"], {"pixels": pixels})
        np.testing.assert_allclose(exported, stored.probs, atol=1e-5)


def test_a_network_for_images_takes_clips_only_if_it_is_frozen():
    with pytest.raises(InputError, match=r"model\.freeze=1"):
        build(Architecture("timm/test_resnet", 2, 32, frames=4))
