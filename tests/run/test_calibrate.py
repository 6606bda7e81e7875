"""A model that its owner trained."""

import argparse
import csv
import json
import re
import shlex
import shutil
from collections import defaultdict
from contextlib import nullcontext

import numpy as np
import pyarrow.parquet as pq
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
import torchvision
from PIL import Image
from torch import nn
from torchvision import transforms

import swacal_ray
from support import CLASSES, PROJECT, make_images, plan_here, predictions, prepare, run_here, tiny
from swacal_ray.errors import InputError
from swacal_ray.events import Stepped
from swacal_ray.metrics import Predictions
from swacal_ray.networks.architecture import Architecture
from swacal_ray.networks.building import build
from swacal_ray.networks.pretrained import initial_weights
from swacal_ray.networks.small_cnn import small_cnn
from swacal_ray.run.own_model import check_own_model
from swacal_ray.stages.train import baseline

ARCHITECTURE = Architecture("small_cnn", 3, 8)
WEIGHTS = small_cnn(3, 0).state_dict()


class AttributeDict(dict):
    pass


def under(prefix, weights=WEIGHTS):
    return {prefix + key: value for key, value in weights.items()}


def loaded(tmp_path, content, architecture=ARCHITECTURE, name="model.pt"):
    (safetensors.torch.save_file if name.endswith("safetensors") else torch.save)(content, tmp_path / name)
    return initial_weights(architecture, str(tmp_path / name), seed=0, keep_head=True)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("model.safetensors", under("module.")),
        ("model.pt", under("_orig_mod.module.")),
        (
            "model.pth",
            {"model": under("module."), "optimizer": {"state": {0: {"momentum": torch.ones(2)}}}, "epoch": 3},
        ),
        (
            "lightning.ckpt",
            {
                "state_dict": under("net._orig_mod.") | {"criterion.weight": torch.ones(3)},
                "hyper_parameters": {"args": argparse.Namespace(lr=0.1), "root": PROJECT},
                "callbacks": {"ModelCheckpoint": {"best_model_score": torch.tensor(0.5)}},
            },
        ),
        ("history.pt", {"model": WEIGHTS, "losses": defaultdict(list, val=[1.0]), "hparams": AttributeDict(lr=1)}),
        ("averaged.pt", under("module.") | {"n_averaged": torch.tensor(3)}),
        ("head.pt", {key.replace("7.", "7.1."): value for key, value in WEIGHTS.items()}),
    ],
)
def test_weights_go_in_however_they_were_saved(tmp_path, name, content):
    torch.testing.assert_close(loaded(tmp_path, content, name=name), dict(WEIGHTS), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (under("model.") | under("ema."), r"several networks, under ema\., model\."),
        (small_cnn(5, 0).state_dict(), "has 5 outputs, and the data 3 classes"),
        (WEIGHTS | {"8.weight": torch.ones(3, 3)}, "unexpected: 8.weight"),
        (WEIGHTS | {"7.bias": torch.full((3,), torch.nan)}, "holds NaN, in 7.bias"),
        (small_cnn(3, 0), r"model.state_dict\(\)"),
    ],
)
def test_weights_that_would_not_be_kept_whole_are_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, content)


def test_a_grey_network_with_one_sigmoid_output_gives_the_same_probabilities(tmp_path):
    theirs, grey = small_cnn(1, 0).eval(), torch.randint(256, (5, 8, 8, 1), dtype=torch.uint8)
    theirs[0][0] = nn.Conv2d(1, 32, 3, padding=1, bias=False)
    architecture = Architecture("small_cnn", 2, 8, mean=(0.4,) * 3, std=(0.01,) * 3)
    ours = build(architecture).eval()
    ours.load(loaded(tmp_path, theirs.state_dict(), architecture))
    expected = theirs((grey.movedim(-1, 1) / 255 - 0.4) / 0.01).sigmoid()[:, 0]
    torch.testing.assert_close(ours(grey.expand(-1, -1, -1, 3)).softmax(1)[:, 1], expected)


@pytest.fixture
def own(finished, tmp_path):
    """Settings for the finished run's baseline, as if it were a user's, and for new data in the named splits."""

    def settings(*splits, words=()):
        for seed, split in enumerate(splits, start=1):
            make_images(tmp_path / "data" / split, count=24, seed=seed)
        checkpoint = f"model.checkpoint={baseline(finished[0]).home}/final.safetensors"
        return tiny(tmp_path / "data", tmp_path, checkpoint, *words)

    return settings


def test_held_out_data_must_be_named_and_nothing_is_cut_from_what_the_checkpoint_saw(own):
    with pytest.raises(InputError, match="Name validation data that the checkpoint was not trained on"):
        prepare(own("train"))
    splits = prepare(own("train", "val", words=["decide.coverage=0.9", "confidence.kind=separate"])).splits
    assert {name: len(split) for name, split in splits.items()} == {
        "train": 72,
        "holdout": 9,
        "val": 9,
        "calib": 18,
        "test": 36,
    }
    assert all(path.startswith("val/") == (name != "train") for name, split in splits.items() for path in split.ids)


@pytest.mark.parametrize(("epochs", "tail_epochs"), [(1, 1), (4, 1), (6, 1), (7, 1), (8, 2), (10, 2), (20, 5)])
def test_the_tail_is_a_quarter_of_the_training_or_less(images, epochs, tail_epochs):
    assert tiny(images, "runs", "model.checkpoint=x.pt", f"train.epochs={epochs}").tail_epochs == tail_epochs


@pytest.mark.slow
def test_the_accuracy_comes_first_and_then_only_the_tail_is_trained(own, finished, updates):
    events = []
    plan, report = run_here(own("train", "val", "test"), events.append)
    first = next(event for event in events if isinstance(event, Stepped) or "accuracy is" in str(event))
    assert f"validation accuracy is {report['methods']['sgd']['val']['accuracy']:.2%}" in first.text
    assert (updates, report["cost"]["train_steps"]) == (list(range(2 * 4)), 8)
    theirs, stored = swacal_ray.load(finished[0].run.root.url, "sgd"), predictions(plan.run.root, "sgd.test")
    pixels = theirs.preprocess([f"{plan.settings.data.path}/{path}" for path in stored.ids])
    np.testing.assert_allclose(stored.probs, theirs.probabilities(pixels), atol=1e-6)
    assert {"swa+bias", "ensemble_probs"} <= report["methods"].keys()


@pytest.mark.slow
def test_without_training_data_only_the_methods_that_need_none_run(own, updates):
    plan, report = run_here(own("val"))
    assert (updates, {name.partition("+")[0] for name in report["methods"]}) == ([], {"sgd", "mc_dropout"})
    assert "Without training data" in report["verdict"]
    assert swacal_ray.load(plan.run.model.url).classes == list(CLASSES)
    with pytest.raises(InputError, match="Without training data there are no snapshots"):
        run_here(own(words=["eval.extra_methods=swag"]))


@pytest.mark.slow
def test_another_class_order_is_noticed_and_named(own, tmp_path, updates):
    settings = own("train", "val", "test")
    for split in ("train", "val", "test"):
        (tmp_path / "data" / split / "ant").rename(tmp_path / "data" / split / "zebra")
    with pytest.raises(InputError, match=r"data\.classes=zebra,bee,cat\. Give its order"):
        run_here(settings)
    assert updates == []
    assert run_here(own(words=["data.classes=zebra,bee,cat"]))[1]["methods"]["sgd"]["test"]["accuracy"] > 0.6


@pytest.mark.parametrize(("answers", "is_refused"), [([1, 0, 2], True), ([0, 1, 2], False), ([2, 2, 2], False)])
def test_two_rare_classes_that_are_swapped_are_noticed_too(own, answers, is_refused):
    plan, labels = plan_here(own("val")), np.repeat([0, 1, 2], [10, 10, 230])
    val = Predictions([], labels, np.log(np.eye(3)[answers][labels] * 0.7 + 0.1), np.arange(250))
    with pytest.raises(InputError, match="classes=bee,ant,cat") if is_refused else nullcontext():
        check_own_model(plan, val, lambda event: None)


def test_a_mistyped_label_is_not_taken_for_an_unknown_class(own, tmp_path):
    make_images(tmp_path / "data/val", classes=["beee"], count=2)
    with pytest.raises(InputError, match=r"label 'beee', and data\.classes only 'bee'"):
        prepare(own("val", words=["data.classes=ant,bee,cat"]))


def clinic(folder):
    """Two scans a patient, as a spreadsheet lists them. A lesion is a faint patch."""
    generator, rows = np.random.default_rng(0), []
    (folder / "scans").mkdir()
    for patient, split in enumerate(["train"] * 128 + ["val"] * 400 + ["test"] * 100):
        for _ in range(2):
            pixels, sick = generator.normal(110, 25, (50, 61)), patient % 5 == 0
            pixels[15:35, 20:40] += sick * generator.uniform(0, 60)
            file = f"scans/{len(rows):04d}.png"
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / file)
            rows.append(
                [file, "lesion" if sick else "normal", f"P{patient}", ["North", "<b>South"][patient % 2], split]
            )
    with (folder / "labels.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows([["File", "Diagnosis", "Patient", "Site", "Set"], *rows])
    return rows


def plain_script(folder, rows):
    """Trains with torchvision alone, and returns its own probabilities for the test rows."""
    steps = [transforms.Resize(40), transforms.CenterCrop(32), transforms.ToTensor(), transforms.Normalize(0.5, 0.25)]

    def tensors(split):
        chosen = [row for row in rows if row[4] == split]
        pixels = [transforms.Compose(steps)(Image.open(folder / row[0]).convert("RGB")) for row in chosen]
        return torch.stack(pixels), torch.tensor([int(row[1] == "lesion") for row in chosen])

    torch.manual_seed(0)
    model, (pixels, labels) = torchvision.models.resnet18(num_classes=2), tensors("train")
    optimizer = torch.optim.Adam(model.parameters(), 3e-4)
    for batch in torch.cat([torch.randperm(len(labels)) for _ in range(4)]).split(32):
        optimizer.zero_grad()
        F.cross_entropy(model(pixels[batch]), labels[batch]).backward()
        optimizer.step()
    torch.save(model.state_dict(), folder / "model.pt")
    return model.eval()(tensors("test")[0]).softmax(1).detach().numpy()


@pytest.mark.ray
def test_the_commands_of_the_walk_through(commands):
    folder, page = commands.folder, (PROJECT / "docs/calibrate.md").read_text()
    rows = clinic(folder)
    theirs = plain_script(folder, rows)
    (folder / "new").mkdir()
    for row in rows[-200:]:
        shutil.copy(folder / row[0], folder / "new")
    (folder / "clinic.yaml").write_text(re.search("```yaml\n(.*?)```", page, re.DOTALL)[1])
    calibrated, _ = (commands.run(*shlex.split(line)) for line in re.findall("```sh\n(.*?)\n```", page))

    run = folder / "runs/clinic"
    report = json.loads((run / "report.json").read_text())
    np.testing.assert_allclose(predictions(run, "sgd.test").probs, theirs, atol=1e-4)
    assert calibrated.index("validation accuracy") < calibrated.index("Averaging branch")
    assert (report["classes"], report["cost"]["train_steps"]) == (["normal", "lesion"], 8 * (256 // 64) / 4)
    assert {site: scores["n"] for site, scores in report["slices"]["Site"].items()} == {"North": 100, "<b>South": 100}
    assert "<b>South" not in (run / "report.html").read_text()
    assert pq.read_table(run / "predictions/swa.test.parquet")["Patient"].to_pylist() == [row[2] for row in rows[-200:]]

    flagged = [
        row["flagged"] == "True" for row in csv.DictReader((folder / "predictions.csv").read_text().splitlines())
    ]
    found = np.mean([flag for flag, row in zip(flagged, rows[-200:], strict=True) if row[1] == "lesion"])
    assert found == report["decisions"]["flag"]["test"]["sensitivity"] >= 0.85
