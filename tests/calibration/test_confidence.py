import io
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import swacal_ray
from runs import at_step, files, killed_at
from support import TINY_CLIPS, make_clips, predictions, prepare, results, run_here, tiny
from swacal_ray.calibration.base import Labelled, Outputs
from swacal_ray.calibration.separate import Separate
from swacal_ray.config import Settings
from swacal_ray.deploy.export import export
from swacal_ray.errors import InputError
from swacal_ray.metrics import score
from swacal_ray.metrics.ranking import Ranking
from swacal_ray.networks.architecture import Architecture
from swacal_ray.networks.building import build
from swacal_ray.networks.confidence import confidence_loss, credit
from swacal_ray.networks.pretrained import initial_weights
from swacal_ray.scoring.files import read_predictions
from swacal_ray.stages.train import tail

KINDS = ["separate", "joint", "head"]
pytestmark = pytest.mark.usefixtures("no_page")


@pytest.mark.parametrize(
    ("kind", "to_body", "to_last_layer"), [("separate", False, False), ("joint", True, True), ("head", True, False)]
)
def test_where_the_confidence_loss_flows(kind, to_body, to_last_layer):
    torch.manual_seed(0)
    classifier = build(Architecture("small_cnn", 3, 8, confidence=kind))
    torch.nn.init.normal_(classifier.confidence.output.weight)  # as after some training
    logits, log_odds = classifier.outputs(torch.randint(256, (6, 8, 8, 3), dtype=torch.uint8)).values()
    confidence_loss(log_odds, credit(logits, torch.arange(6) % 3), "log").backward()
    reached = {name for name, p in classifier.named_parameters() if p.grad is not None and p.grad.any()}
    assert {name for name, _ in classifier.confidence.named_parameters("confidence")} <= reached
    assert ("network.0.0.weight" in reached, "network.7.weight" in reached) == (to_body, to_last_layer)
    assert any(name.startswith("network") for name in reached) == to_body


@pytest.mark.parametrize("loss", ["log", "squared"])
def test_both_losses_are_least_at_the_true_chance(loss):
    chances, right = torch.linspace(0.01, 0.99, 99), torch.tensor([1.0] * 7 + [0.0] * 3)
    losses = torch.stack([confidence_loss(chance.logit().expand(10), right, loss) for chance in chances])
    assert chances[losses.argmin()].item() == pytest.approx(0.7)


def test_a_separate_network_finds_errors_that_the_softmax_cannot_see():
    def answers(count):
        features, labels = torch.randn(count, 4), torch.zeros(count, dtype=torch.int64)
        labels[(features[:, 0] > 0.5) & (torch.rand(count) < 0.7)] = 1
        return Labelled(Outputs(torch.tensor([3.0, 0]) + torch.randn(count, 2) / 4, features), labels)

    torch.manual_seed(0)
    (test, labels), state = answers(2000), Separate().fit(answers(500), answers(300), Settings())
    learned, right = Separate().apply(state, test).sigmoid().numpy(), labels.numpy() == 0
    assert Ranking.of(learned, right).auroc > 0.9
    assert Ranking.of(test.logits.softmax(1)[:, 0].numpy(), right).auroc < 0.55
    assert learned.mean() == pytest.approx(right.mean(), abs=0.04)


def test_the_holdout_comes_out_of_the_training_data_alone(images, tmp_path):
    plain, cut = (prepare(tiny(images, tmp_path, f"confidence.kind={kind}")).splits for kind in ("joint", "separate"))
    assert (len(cut["holdout"]), "holdout" in plain) == (15, False)
    assert sorted(cut["train"].ids + cut["holdout"].ids) == plain["train"].ids
    assert all(cut[name].ids == plain[name].ids for name in ("val", "calib", "test"))


def test_a_network_without_a_linear_last_layer_is_refused():
    with pytest.raises(InputError, match="last layer must be a Linear"):
        initial_weights(Architecture("torchvision/squeezenet1_1", 3, 32, confidence="head"), False, 0)


@pytest.fixture(scope="module", params=KINDS)
def learned(request, images, tmp_path_factory):
    return request.param, *run_here(tiny(images, tmp_path_factory.mktemp("runs"), f"confidence.kind={request.param}"))


@pytest.mark.slow
def test_one_network_methods_get_a_row_with_the_softmax_beside_it(learned):
    _, plan, report = learned
    assert [name for name in report["methods"] if "confidence" in name] == ["sgd+confidence", "swa+confidence"]
    ours, softmax = (predictions(plan.run.root, f"swa+{name}.test") for name in ("confidence", "temperature"))
    np.testing.assert_array_equal(ours.log_probs, softmax.log_probs)
    assert np.abs(ours.confidence - softmax.confidence).max() > 0.01
    assert "the softmax on validation data" in report["verdict"]
    scored = score(read_predictions(f"{plan.run.predictions}/swa+confidence.test.parquet"), 15)
    assert scored["ece"] == pytest.approx(report["methods"]["swa+confidence"]["test"]["ece"])


@pytest.mark.slow
def test_the_model_gives_the_learned_confidence_whether_or_not_it_won(learned, images, tmp_path):
    _, plan, report = learned
    name = report["selected"].partition("+")[0] + "+confidence"
    stored = predictions(plan.run.root, f"{name}.test")
    sources = [images / path for path in stored.ids]
    shipped = swacal_ray.load(shutil.copytree(plan.run.model.url, tmp_path / "model")).predict(sources)
    np.testing.assert_allclose(shipped["learned_confidence"], stored.confidence, atol=1e-5)
    chosen = predictions(plan.run.root, f"{report['selected']}.test")
    np.testing.assert_allclose(shipped["confidence"], chosen.confidence, atol=1e-5)

    import onnxruntime

    model = swacal_ray.load(plan.run.root.url, name)
    np.testing.assert_allclose(model.predict(sources)["confidence"], stored.confidence, atol=1e-5)
    pixels = model.preprocess(sources)
    (onnx,) = onnxruntime.InferenceSession(export(model, ".onnx")).run(["confidence"], {"pixels": pixels})
    exported = torch.export.load(io.BytesIO(export(model, ".pt2"))).module()(torch.from_numpy(pixels))[1]
    np.testing.assert_allclose([onnx, exported.detach().numpy()], [stored.confidence] * 2, atol=1e-5)


@pytest.mark.slow
def test_it_resumes_exactly_and_is_averaged_with_the_weights(learned, images, tmp_path):
    kind, plan, report = learned
    settings = tiny(images, tmp_path, f"confidence.kind={kind}")
    killed_at(settings, at_step(tail, tail(plan).schedule.snapshot_steps[2]))
    assert results(run_here(settings)[1]) == results(report)
    key, snapshots = "swacal_confidence.output.weight", [load_file(file) for file in files(plan, "snapshots/*/*")]
    if kind == "separate":
        assert key not in snapshots[0]
    else:
        assert not torch.equal(snapshots[0][key], snapshots[1][key])
        mean = torch.stack([snapshot[key] for snapshot in snapshots]).mean(0)
        torch.testing.assert_close(load_file(*files(plan, "branches/*/averaged.*"))[key], mean)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_clips_get_a_learned_confidence_too(tmp_path, kind):
    words = *TINY_CLIPS, "swa.cycle_epochs=1", f"confidence.kind={kind}"
    plan, _ = run_here(tiny(make_clips(tmp_path / "clips"), tmp_path, *words))
    stored = predictions(plan.run.root, "swa+confidence.test")
    table = swacal_ray.load(plan.run.root.url, "swa+confidence").predict([tmp_path / "clips" / i for i in stored.ids])
    np.testing.assert_allclose(table["confidence"], stored.learned, atol=1e-5)
