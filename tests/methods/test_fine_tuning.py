"""The probe, fine-tuning from it on kept tokens, and the soup."""

import io
import shutil

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from sklearn.linear_model import LogisticRegression

import swacal_ray
from runs import at_step, files, killed_at
from support import HERE, assert_same_predictions, load_settings, make_images, plan_here, predictions, run_here
from swacal_ray.commands.sweep import sweep
from swacal_ray.config import changed
from swacal_ray.deploy.export import export
from swacal_ray.methods.soup import Ingredient
from swacal_ray.networks.architecture import Architecture
from swacal_ray.networks.building import build, describe, with_whole_patches
from swacal_ray.networks.classifier import Classifier
from swacal_ray.networks.layers import depths
from swacal_ray.run.executor import work_here
from swacal_ray.run.graph import Graph
from swacal_ray.stages.initial import store_initial
from swacal_ray.swa.world import World
from swacal_ray.sweeps.rungs import rungs_of
from swacal_ray.training import tokens
from swacal_ray.training.linear_head import cross_fitted, fit_head
from swacal_ray.training.optimizers import OPTIMIZERS
from swacal_ray.training.state import Optimization, TrainState

pytestmark = pytest.mark.usefixtures("no_page")
PIXELS = torch.randint(256, (3, 32, 32, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module")
def words(images, tmp_path_factory):
    """For the `images` recipe with a small transformer, whose random weights stand in for pretrained ones."""
    torch.manual_seed(0)
    weights = tmp_path_factory.mktemp("pretrained") / "vit.safetensors"
    safetensors.torch.save_file(timm.create_model("test_vit", img_size=32, num_classes=3).state_dict(), weights)
    own = "model.name=test_vit", f"model.pretrained={weights}", "data.size=32", "train.precision=float32"
    own += ("eval.choose_on=0",)
    return *own, *HERE, f"data.path={images}", "data.test_fraction=0.3", "train.epochs=4", "train.batch_size=16"


def tuning(words, storage, *more):
    return load_settings("images", [*words, f"storage={storage}", *more])


@pytest.fixture(scope="module")
def tuned(words, tmp_path_factory):
    return run_here(tuning(words, tmp_path_factory.mktemp("tuned")))


def test_the_head_is_that_of_a_logistic_regression_and_noise_gets_a_strong_penalty():
    generator, labels = torch.Generator().manual_seed(0), torch.arange(300) % 3
    noise = 5 * torch.randn(300, 20, generator=generator) + 7
    features = noise + 8 * torch.eye(3, 20)[labels]
    weight, bias, penalty = fit_head(features, labels, np.arange(300), 3)
    peer = LogisticRegression(C=1 / (penalty * features.var(0, correction=0).mean().item()), max_iter=5000, tol=1e-8)
    expected = peer.fit(features.double(), labels).predict_proba(features.double())
    np.testing.assert_allclose((features @ weight.T + bias).softmax(1), expected, atol=5e-3)
    assert penalty < 100 < fit_head(noise, labels, np.arange(300), 3)[2]


def test_cross_fitted_heads_dispute_the_wrong_labels_even_where_one_head_could_learn_them_by_heart():
    generator, truth = torch.Generator().manual_seed(0), torch.arange(150) % 3
    features = torch.randn(150, 300, generator=generator) + 6 * torch.eye(3, 300)[truth]
    labels = torch.where(torch.arange(150) < 15, (truth + 1) % 3, truth)
    own = cross_fitted(features, labels, np.arange(150), 3).softmax(1)[torch.arange(150), labels]
    assert (own.argsort()[:15] < 15).sum() >= 14


def test_parameters_are_ordered_by_their_blocks():
    names = ["cls_token", "stem.weight", "layer1.0.conv.weight", "layer1.0.bn.bias", "layer1.1.down.0.weight"]
    assert list(depths([*names, "layer2.0.weight", "norm.bias", "fc.weight"]).values()) == [0, 0, 1, 1, 2, 3, 4, 4]


def test_frozen_blocks_do_not_train_and_each_block_has_its_share_of_the_rate():
    classifier = build(Architecture("timm/test_vit", 3, 32, freeze=0.5))  # of six blocks
    options = Optimization(3, optimizer=OPTIMIZERS["adamw"], layer_decay=0.5)
    rates = {p: g["lr"] for g in TrainState(classifier, options, World()).optimizer.param_groups for p in g["params"]}
    named = dict(classifier.network.named_parameters())
    keys = "pos_embed", "blocks.2.attn.qkv.weight", "blocks.3.attn.qkv.bias", "blocks.5.mlp.fc1.weight", "head.weight"
    assert [rates.get(named[key]) for key in keys] == [None, None, 0.125, 0.5, 1]


@pytest.mark.parametrize("name", ["small_cnn", "own_networks:small", "resnet10t", "torchvision/squeezenet1_1"])
def test_the_last_layer_trains_however_much_is_frozen(name):
    classifier = build(Architecture(describe(name, 3, 32, 0).name, 3, 32, freeze=1))
    first, *_, last = classifier.parameters()
    assert (first.requires_grad, last.requires_grad) == (False, True)


@pytest.mark.parametrize(
    ("name", "freeze"), [("test_vit", 0.5), ("test_vit", 1), ("test_vit2", 0.5), ("test_vit3", 0.5)]
)
def test_a_transformer_in_two_parts_gives_what_the_whole_gives(name, freeze):
    whole, split = (build(Architecture(f"timm/{name}", 3, 32, freeze=one, patches=0.5)).eval() for one in (0, freeze))
    split.load(whole.weights())
    for inputs in (PIXELS, split.tokens(PIXELS)):
        torch.testing.assert_close(split(inputs), whole(PIXELS))


@pytest.mark.parametrize(("size", "enlarged"), [(8, 112), (100, 112), (224, None), (256, 266)])
def test_a_transformer_takes_any_size(size, enlarged):
    architecture = with_whole_patches(Architecture("timm/vit_small_patch14_dinov2.lvd142m", 3, size))
    assert architecture.enlarged == enlarged


@pytest.mark.slow
class TestWholeRuns:
    def test_the_probe_learns_the_trunk_starts_from_it_and_the_soup_is_their_mean_with_three_tails(self, tuned):
        plan, report = tuned
        assert report["methods"]["probe"]["test"]["accuracy"] > 0.7
        assert report["stages"]["trunk"]["history"][0]["train_accuracy"] > 0.6
        assert report["methods"][report["selected"]]["cv_nll"] <= report["methods"]["probe+temperature"]["cv_nll"]
        (soup,), (probe,) = (files(plan, f"branches/*/{name}.safetensors") for name in ("soup", "probe"))
        soup, probe, *ingredients = map(safetensors.torch.load_file, (soup, probe, *files(plan, "branches/*/final*")))
        (initial,), (shipped,) = (
            map(safetensors.torch.load_file, files(plan, f)) for f in ("trunk/*/init*", "model/w*")
        )
        assert shipped.keys() == initial.keys()
        for key, value in initial.items():
            if key.startswith(("blocks.5", "norm", "head")):
                torch.testing.assert_close(soup[key], sum(one[key] for one in (probe, *ingredients)) / 4)
                assert not soup[key].equal(probe[key]), key
            else:  # what is frozen is stored once, and shipped
                assert (key in soup, shipped[key].equal(value)) == (False, True), key

    @pytest.mark.parametrize("method", ["probe", "soup+temperature", "mc_dropout"])
    def test_what_was_measured_on_tokens_is_what_pixels_give_also_when_exported(self, tuned, images, method):
        model, stored = swacal_ray.load(tuned[0].run.root.url, method), predictions(tuned[0].run.root, f"{method}.test")
        pixels = model.preprocess([images / name for name in stored.ids])
        np.testing.assert_allclose(model.probabilities(pixels), stored.probs, atol=1e-5)
        exported = torch.export.load(io.BytesIO(export(model, ".pt2"))).module()(torch.from_numpy(pixels))
        np.testing.assert_allclose(exported.detach(), stored.probs, atol=1e-5)

    def test_it_resumes_exactly_and_the_frozen_blocks_see_each_example_once(self, tuned, words, tmp_path, monkeypatch):
        seen, front = [], Classifier.tokens
        monkeypatch.setattr(
            Classifier, "tokens", lambda self, pixels: (seen.append(len(pixels)), front(self, pixels))[1]
        )
        killed_at(tuning(words, tmp_path), at_step(lambda plan: Ingredient(plan, 3), 10))
        assert_same_predictions(run_here(tuning(words, tmp_path))[0].run.root, tuned[0].run.root)
        assert 150 <= sum(seen) < 160  # and a few that only show a shape

    @pytest.mark.parametrize("room", [0, 40])
    def test_without_the_memory_for_tokens_the_results_are_the_same(self, tuned, words, tmp_path, monkeypatch, room):
        monkeypatch.setattr(tokens.TokenCache, "_memory", lambda *_: room * 5 * 64 * 4)  # five tokens of 64 floats
        monkeypatch.setattr(tokens, "_PER_FILE", 16)
        ours, theirs = (
            predictions(plan.run.root, "soup.test") for plan, _ in (run_here(tuning(words, tmp_path)), tuned)
        )
        np.testing.assert_allclose(ours.probs, theirs.probs, atol=1e-3)
        assert len(list(tmp_path.glob(".cache/*/tokens*/*"))) == {0: 0, 40: 3}[room]  # 32 of train, and all of calib

    def test_a_sweep_lets_the_probe_and_the_soup_compete(self, tuned, words, tmp_path, updates):
        shutil.copytree(tuned[0].run.root.url, tmp_path / tuned[0].run.name)
        report = sweep(tuning(words, tmp_path, "sweep.shape=cyclic"))[0].report()
        assert (report["selected"], updates) == (tuned[1]["selected"], [])
        assert {"sgd", "probe", "soup"} < {row["method"] for row in report["sweep"]["baselines"]}

    @pytest.mark.parametrize(
        "more", ["augment.flip=true eval.corruptions=true", "eval.corruptions=true eval.extra_methods=swag,distilled"]
    )
    def test_other_methods_and_augmentations_work_with_it(self, words, tmp_path, more):
        report = run_here(tuning(words, tmp_path, *more.split(), "eval.corrupted_size=5"))[1]
        assert min(row["test"]["accuracy"] for row in report["methods"].values()) > 0.6

    def test_a_handful_of_photos_is_enough(self, words, tmp_path):
        settings = tuning(words, tmp_path, f"data.path={make_images(tmp_path / 'few', count=6)}", "train.batch_size=32")
        assert plan_here(settings).steps_per_epoch >= 4
        assert "soup" in run_here(settings)[1]["methods"]

    def test_a_network_without_a_linear_head_is_still_tuned_and_the_report_says_so(self, words, tmp_path):
        safetensors.torch.save_file(
            timm.create_model("dla46_c", num_classes=3).state_dict(), tmp_path / "w.safetensors"
        )
        more = "model.name=dla46_c", f"model.pretrained={tmp_path}/w.safetensors", "train.soup=", "train.epochs=4"
        report = run_here(tuning(words, tmp_path, *more))[1]
        assert any(note.startswith("probe is not fitted") for note in report["notes"])


@pytest.mark.ray
def test_two_workers_give_the_results_of_one_and_their_soup_exports_to_onnx(tuned, words, commands, images):
    import onnxruntime

    commands.run("swacal", "train", "images", *words, "cluster.executor=ray", "cluster.workers=2", "name=two")
    run = commands.folder / "runs/two"
    for name in ("probe.test", "soup.test", "swa.test"):
        np.testing.assert_allclose(*(predictions(one, name).probs for one in (run, tuned[0].run.root)), atol=1e-4)
    model, stored = swacal_ray.load(run, "soup"), predictions(run, "soup.test")
    pixels = model.preprocess([images / name for name in stored.ids])
    (exported,) = onnxruntime.InferenceSession(export(model, ".onnx")).run(["probabilities"], {"pixels": pixels})
    np.testing.assert_allclose(exported, stored.probs, atol=1e-5)


@pytest.mark.slow
def test_a_rung_judges_a_trunk_that_has_overshot_by_a_point_nearer_its_probe_and_changes_no_result(words, tmp_path):
    settings = tuning(words, tmp_path / "paused", "train.optimizer=adamw", "train.lr=0.05", "train.soup=")
    rungs = rungs_of(graph := Graph(plan_here(settings)))
    store_initial(graph.trunk, None)
    work_here([*graph.trunk.parents, *rungs, graph.trunk], settings.cluster, lambda event: None)
    history = graph.trunk.record()["history"]
    assert [rung.epoch for rung in rungs] == [1, 2]
    assert all(rung.record()["nll"] < history[rung.epoch - 1]["val_nll"] for rung in rungs)
    unbroken = Graph(plan_here(changed(settings, {"storage": str(tmp_path / "unbroken")}))).trunk
    store_initial(unbroken, None)
    work_here([*unbroken.parents, unbroken], settings.cluster, lambda event: None)
    assert unbroken.record()["history"] == history
