"""Clips: a frozen network for images on each frame, and glimpses of a subject."""

import numpy as np
import onnxruntime
import pytest

import swacal_ray
from runs import at_step, clip_probe_words, killed_at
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
    words = clip_probe_words(tmp_path, name)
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


@pytest.mark.slow
def test_the_gestures_recipe_learns_a_direction_and_resumes_to_the_same_bits(tmp_path):
    words = [*HERE, f"data.path={make_clips(tmp_path / 'clips')}", "data.size=16", "data.frames=4"]
    words += ["train.epochs=8", "train.batch_size=5", "data.test_fraction=0.3"]
    plan, report = run_here(load_settings("gestures", [*words, f"storage={tmp_path}/a"]))
    assert (plan.settings.model.name, report["methods"]["swa"]["test"]["accuracy"]) == ("glimpse_cnn", 1)
    settings = load_settings("gestures", [*words, f"storage={tmp_path}/b"])
    killed_at(settings, at_step(Trunk, 2 * plan.steps_per_epoch))
    assert_same_predictions(run_here(settings)[0].run.root, plan.run.root)
