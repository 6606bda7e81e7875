"""Whole runs in one process."""

import pickle
import shutil
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from safetensors.torch import load_file

from runs import at_step, files, killed_at
from support import (
    CLASSES,
    assert_same_predictions,
    evaluated,
    load_settings,
    make_images,
    plan_here,
    predictions,
    results,
    run_here,
    tiny,
)
from swacal_ray.calibration.fitted import fit_calibrator
from swacal_ray.calibration.temperature import Temperature
from swacal_ray.deploy.predictor import Predictor
from swacal_ray.errors import DivergedError, InputError, SwacalError
from swacal_ray.events import Notice, Status
from swacal_ray.methods.spec import candidates_of
from swacal_ray.networks.building import build
from swacal_ray.networks.classifier import Classifier
from swacal_ray.reporting.conclusion import Report
from swacal_ray.run.graph import Graph
from swacal_ray.run.selection import select
from swacal_ray.stages.train import Trunk, baseline, tail
from swacal_ray.swa.world import World
from swacal_ray.training.augmentations.basic import Augmentation
from swacal_ray.training.batches import Batches
from swacal_ray.training.examples import InMemory

METHODS = ["sgd", "mc_dropout", "swa", "ensemble_probs", "ensemble_logits"]


pytestmark = pytest.mark.usefixtures("no_page")


def test_the_report_has_every_method_and_the_model_has_learned(finished):
    _, report = finished
    assert list(report["methods"]) == [method + suffix for method in METHODS for suffix in ("", "+temperature")]
    assert [report["methods"][method]["forward_passes"] for method in METHODS] == [1, 5, 1, 4, 4]
    assert (report["format"], report["classes"], report["cost"]["train_steps"]) == (2, list(CLASSES), 50)
    assert report["cost"]["seconds"] > 0
    assert all(method["test"]["accuracy"] > 0.6 for method in report["methods"].values())
    assert len({method["test"]["nll"] for method in report["methods"].values()}) == 10


def test_the_figures_can_be_recomputed_from_the_stored_predictions(finished):
    plan, report = finished
    for name, method in report["methods"].items():
        table = pq.read_table(f"{plan.run.root}/predictions/{name}.test.parquet").to_pydict()
        log_probs, labels = np.array(table["log_probs"]), np.array(table["label"])
        assert [path.split("/")[0] for path in table["id"]] == [CLASSES[label] for label in labels]
        assert len(set(table["id"])) == method["test"]["n"] == 30
        assert method["test"]["nll"] == pytest.approx(-log_probs[np.arange(30), labels].mean())
        assert method["test"]["accuracy"] == np.mean(log_probs.argmax(1) == labels)
        np.testing.assert_allclose(table["confidence"], np.exp(log_probs.max(1)))


def test_the_selection_follows_from_validation_predictions_alone(finished):
    plan, report = finished
    nll = {}
    for name in ("sgd", "swa"):
        val = predictions(plan.run.root, f"{name}.val")
        nll |= {
            name: val.nll.mean(),
            f"{name}+temperature": fit_calibrator(Temperature(), evaluated(val))[1].nll.mean(),
        }
    assert report["selected"] == min(nll, key=nll.get)


def test_the_budget_rules_out_costlier_methods(finished):
    nll, everyone = {"sgd": 0.5, "swa": 0.4, "ensemble_probs": 0.3}, candidates_of(*Graph(finished[0]).calibrations)
    among = [
        candidate.model_copy(update={"cv_nll": nll[candidate.name]}) for candidate in everyone if candidate.name in nll
    ]
    assert [select(among, budget).name for budget in (1, 3, 4)] == ["swa", "swa", "ensemble_probs"]


def test_swa_is_the_plain_mean_of_the_snapshots_with_fresh_statistics(finished):
    plan, _ = finished
    snapshots = [load_file(file) for file in files(plan, "snapshots/**/*.safetensors")]
    averaged = load_file(*files(plan, "branches/*/averaged.safetensors"))
    assert len(snapshots) == 4
    for key in [key for key in averaged if "num_batches" not in key]:
        mean = torch.stack([snapshot[key] for snapshot in snapshots]).mean(0)
        assert torch.allclose(averaged[key], mean, atol=1e-6) == ("running" not in key), key


def test_a_snapshot_has_the_statistics_of_its_own_weights(finished):
    plan, _ = finished
    classifier = build(Trunk(plan).architecture())
    classifier.load(snapshot := load_file(files(plan, "snapshots/*/*")[0]))
    examples = InMemory(
        torch.from_numpy(plan.dataset.load_images()["train"]), torch.zeros(len(plan.dataset.splits["train"]))
    )
    seen = []
    classifier.network[4][0].register_forward_hook(lambda layer, inputs, output: seen.append(output.detach()))
    for pixels, _ in Batches(examples, 16, Augmentation(1, True), 0, World()).between(0, 5):
        classifier(pixels)
    torch.testing.assert_close(snapshot["4.2.running_mean"], torch.cat(seen).mean((0, 2, 3)))


@pytest.mark.parametrize("method", ["sgd", "mc_dropout+temperature", "swa+temperature", "ensemble_logits"])
@pytest.mark.slow
def test_a_moved_model_gives_the_stored_predictions(finished, images, tmp_path, monkeypatch, method):
    shutil.copytree(finished[0].run.root.url, tmp_path / finished[0].run.name)
    monkeypatch.setattr("swacal_ray.run.results.select", lambda among, _: {c.name: c for c in among}[method])
    plan, _ = run_here(tiny(images, tmp_path))
    stored = predictions(plan.run.root, f"{method}.test")
    model = shutil.move(plan.run.model.url, tmp_path / "moved")
    shutil.rmtree(plan.run.root.url)
    predictor = Predictor.load(model)
    probabilities = predictor.probabilities(predictor.preprocess([images / name for name in stored.ids]))
    np.testing.assert_allclose(probabilities, np.exp(stored.log_probs), atol=1e-5)


@pytest.mark.parametrize(
    ("moment", "first_step", "left"),
    [
        (at_step(Trunk, 15), 15, 35),
        (at_step(baseline, 30), 30, 20),
        (at_step(tail, 30), 30, 10),
        (at_step(tail, 37), 35, 5),
        (lambda plan, event: event == Status("Evaluating member 2 of 4 of ensemble_probs"), None, 0),
    ],
    ids=["in the trunk", "after the trunk", "between branches", "inside a cycle", "during evaluation"],
)
@pytest.mark.slow
def test_a_resumed_run_equals_an_unbroken_one(finished, images, tmp_path, updates, moment, first_step, left):
    killed_at(tiny(images, tmp_path), moment)
    updates.clear()
    plan, report = run_here(tiny(images, tmp_path))
    assert len(updates) <= left + 5  # an epoch's checkpoint is skipped while the one before is on its way
    assert first_step is None or updates[0] in (first_step, first_step - 5)
    assert results(report) == results(finished[1])
    assert_same_predictions(plan.run.root, finished[0].run.root)
    snapshots = [[load_file(file) for file in files(run, "snapshots/*/*")] for run in (plan, finished[0])]
    torch.testing.assert_close(*snapshots, rtol=0, atol=0)
    assert files(plan, "checkpoints/*/*") == []


@pytest.mark.slow
def test_a_timer_checkpoints_inside_an_epoch(finished, images, tmp_path, updates):
    settings = tiny(images, tmp_path, "train.checkpoint_minutes=1e-9")
    killed_at(settings, at_step(tail, 32))
    updates.clear()
    assert results(run_here(settings)[1]) == results(finished[1])
    assert updates == list(range(32, 40))


@pytest.mark.slow
def test_a_truncated_checkpoint_falls_back_on_the_one_before(finished, images, tmp_path, updates):
    killed_at(tiny(images, tmp_path), at_step(Trunk, 5))
    plan = killed_at(tiny(images, tmp_path), at_step(Trunk, 10))
    newest = files(plan, "checkpoints/*/*")[-1]
    newest.write_bytes(newest.read_bytes()[:-100])
    updates.clear()
    events = []
    assert results(run_here(tiny(images, tmp_path), events.append)[1]) == results(finished[1])
    assert updates[0] == 5
    assert any(isinstance(event, Notice) and "step 10 is damaged" in event.text for event in events)


@pytest.mark.slow
def test_a_lost_snapshot_is_trained_again_and_a_stray_one_is_refused(finished, images, tmp_path):
    plan = killed_at(tiny(images, tmp_path), at_step(tail, 35))
    files(plan, "snapshots/*/*")[0].unlink()
    assert results(run_here(tiny(images, tmp_path))[1]) == results(finished[1])
    first = files(plan, "snapshots/*/*")[0]
    first.rename(first.with_name("step-000000031.safetensors"))
    with pytest.raises(SwacalError, match=r"steps \[31, 32, 35, 37, 40\]"):
        run_here(tiny(images, tmp_path))


def test_deleted_results_of_a_stage_are_trained_again(finished, images, tmp_path):
    shutil.copytree(finished[0].run.root.url, tmp_path / finished[0].run.name)
    for name in ("initial", "state", "final"):
        next(tmp_path.rglob(f"{name}.safetensors")).unlink()
    assert results(run_here(tiny(images, tmp_path))[1]) == results(finished[1])


def test_an_edited_network_is_another_trunk(images, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    names = set()
    for width in (4, 8):
        (tmp_path / "my_net.py").write_text(f"WIDTH = {width}")
        settings = tiny(images, tmp_path, "model.name=my_net:make")
        names.add(plan_here(settings).run.name)
    assert len(names) == 2


@pytest.mark.slow
def test_other_cycle_settings_train_only_their_branch_and_other_bins_nothing(finished, images, tmp_path, updates):
    shutil.copytree(finished[0].run.root.url, tmp_path / finished[0].run.name)
    plan, report = run_here(tiny(images, tmp_path, "swa.cycle_epochs=1", "swa.shape=constant"))
    assert (updates, len(files(plan, "snapshots/*/*"))) == (list(range(30, 40)), 4 + 2)
    assert report["methods"]["sgd"] == finished[1]["methods"]["sgd"]
    plan, report = run_here(tiny(images, tmp_path, "eval.bins=3", "eval.dropout_samples=7"))
    assert (len(updates), report["methods"]["mc_dropout"]["forward_passes"]) == (10, 7)
    first = plan_here(tiny(images, tmp_path))
    assert [Report(one, Graph(one).calibrations).record() for one in (plan, first)] == [report, None]


def test_one_name_with_another_trunk_or_other_data_is_refused_with_the_difference(images, tmp_path):
    killed_at(tiny(images, tmp_path, "name=mine"), at_step(Trunk, 0))
    with pytest.raises(InputError, match=r"another trunk:\n  train.lr: was 0.03, now 0.5\nChoose"):
        plan_here(tiny(images, tmp_path, "name=mine", "train.lr=0.5"))
    with pytest.raises(InputError, match="  data: was 3 classes"):
        plan_here(tiny(make_images(tmp_path / "other", seed=1), tmp_path, "name=mine"))


def test_config_yaml_repeats_the_run_and_holds_no_password(images, tmp_path):
    plan = plan_here(settings := tiny(images, tmp_path, "tracking.uri=http://me:hunter2@localhost:1"))
    replace(plan, settings=settings).record(plan.run, {})
    assert b"hunter2" not in pickle.dumps(plan)  # which the workers get
    assert b"hunter2" not in plan.run.root.read("config.yaml")
    assert plan.run.config()["versions"]["torch"] == torch.__version__.partition("+")[0]
    again = plan_here(load_settings(f"{plan.run.root}/config.yaml"))
    assert again.run == plan.run
    assert len({Report(one, Graph(one).calibrations).key for one in (plan, again)}) == 1


@pytest.mark.slow
def test_without_the_baseline_only_the_tail_is_trained(finished, images, tmp_path):
    _, report = run_here(tiny(images, tmp_path, "train.baseline=false"))
    assert (report["cost"]["train_steps"], "sgd" in report["methods"]) == (40, False)
    assert report["methods"]["swa"]["test"] == finished[1]["methods"]["swa"]["test"]
    assert "no SGD baseline" in report["verdict"]


def test_a_network_without_dropout_gets_no_mc_dropout_row_but_a_reason(images, tmp_path):
    _, report = run_here(tiny(images, tmp_path, "model.name=own_networks:plain"))
    assert "mc_dropout" not in report["methods"]
    assert "no dropout layer" in report["notes"][0]


@pytest.mark.parametrize("setting", ["train.lr", "swa.peak_lr"])
def test_a_loss_that_turns_nan_stops_the_run(images, tmp_path, setting):
    with pytest.raises(DivergedError, match=f"NaN.*Lower {setting}"):
        run_here(tiny(images, tmp_path, f"{setting}=1e30"))
    assert list(tmp_path.glob("*/report.json")) == []


def test_each_member_sees_each_split_once_and_dropout_samples_only_the_head(finished, images, tmp_path, monkeypatch):
    unevaluated = shutil.ignore_patterns("evaluation-*.json", "swa.json")
    shutil.copytree(finished[0].run.root.url, tmp_path / finished[0].run.name, ignore=unevaluated)
    seen, forward = [], Classifier.forward
    monkeypatch.setattr(Classifier, "forward", lambda self, pixels: seen.append(len(pixels)) or forward(self, pixels))
    plan, report = run_here(tiny(images, tmp_path))
    sizes = {name: len(split) for name, split in plan.dataset.splits.items()}
    members = 1 + 1 + 4  # the baseline, the average and the snapshots
    of_train = 1 + 3  # for the average's BatchNorm, and the features of the last network of each group
    assert sum(seen) == members * (sizes["val"] + sizes["calib"] + sizes["test"]) + of_train * sizes["train"]
    assert report["methods"]["mc_dropout"]["forward_passes"] == 5


def test_starts_that_round_to_one_epoch_are_one_run(images, tmp_path):
    first, second = (plan_here(tiny(images, tmp_path, f"swa.start={start}")) for start in (0.75, 0.77))
    assert first.run == second.run
