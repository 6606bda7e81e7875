"""Inputs of another kind than the model was trained on, and labels that are wrong."""

import csv
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from sklearn.covariance import LedoitWolf
from sklearn.metrics import roc_auc_score

import swacal_ray
from runs import files
from support import CLASSES, make_images, predictions, run_here, swacal, tiny
from swacal_ray.calibration.gaussians import fit_whitening, whitened
from swacal_ray.calibration.guarantees import Evidence, UnsupportedError, answer_threshold
from swacal_ray.calibration.novelty import unknown_threshold
from swacal_ray.commands.train import train
from swacal_ray.deploy.export import export
from swacal_ray.reporting.page import render_page


def stripes(folder, count=20):
    folder.mkdir(parents=True)
    for number, colours in enumerate(np.random.default_rng(0).choice(np.uint8([0, 255]), (count, 8, 1, 3))):
        Image.fromarray(colours.repeat(8, 1)).save(folder / f"{number}.png")
    return sorted(folder.iterdir())


@pytest.mark.parametrize("shape", [(200, 12), (10, 30)])
def test_distances_are_those_of_ledoit_and_wolf(shape):
    generator = np.random.default_rng(0)
    seen, new = generator.normal(size=shape) * np.arange(1, shape[1] + 1), generator.normal(size=(5, shape[1]))
    ours = whitened(fit_whitening(torch.tensor(seen)), torch.tensor(new)).square().sum(1)
    np.testing.assert_allclose(ours, LedoitWolf(assume_centered=True).fit(seen).mahalanobis(new))


@pytest.mark.parametrize("count", [20, 59, 400])
def test_the_stated_share_of_ordinary_inputs_is_passed_at_most_once_in_twenty(count):
    rules = [unknown_threshold(scores, 0.05) for scores in np.random.default_rng(0).random((2000, count))]
    assert rules[0]["share"] == (0.05 if count >= 59 else pytest.approx(0.139, abs=1e-3))
    assert 0.02 < np.mean([1 - rule["threshold"] > rule["share"] for rule in rules]) < 0.06


def test_an_error_rate_is_certified_both_with_and_without_the_unknown_examples():
    def certified(wrong, unknown):
        evidence = Evidence(np.ones(1000), ~wrong, np.ones(1000), rows * 0, rows, unknown)
        return answer_threshold(evidence, evidence, 0.02)["answered"]

    rows = np.arange(1000)
    assert certified(rows < 5, rows >= 900) == 0.9
    for wrong, unknown in [(rows < 100, rows < 100), (rows < 5, rows >= 200)]:
        with pytest.raises(UnsupportedError):
            certified(wrong, unknown)


@pytest.mark.slow
def test_strangers_are_unknown_and_never_answered_through_python_and_onnx(tmp_path, no_page):
    images = make_images(tmp_path / "images", count=150)
    plan, report = run_here(tiny(images, tmp_path / "runs", "data.calib_fraction=0.2", "decide.max_error=0.4"))
    model, stored = swacal_ray.load(plan.run.root.url), predictions(plan.run.root, f"{report['selected']}.test")
    sources = [*(images / name for name in stored.ids), *stripes(tmp_path / "stripes")]
    table, count = model.predict(sources).to_pandas(), len(stored.ids)
    assert table["unknown"][:count].mean() == report["unknown"]["flagged"]["test"]
    assert roc_auc_score(table.index >= count, table["novelty"]) > 0.8
    assert (table["unknown"] & (table["confidence"] > 0.99)).any()
    assert table["answered"].equals((table["confidence"] >= model.decisions["answer"]["threshold"]) & ~table["unknown"])
    assert table["answered"][:count].mean() == report["decisions"]["answer"]["test"]["answered"]

    session = onnxruntime.InferenceSession(export(model, ".onnx"))
    novelty, unknown = session.run(["novelty", "unknown"], {"pixels": model.preprocess(sources)})
    np.testing.assert_allclose(novelty, table["novelty"], atol=1e-3)
    assert unknown.tolist() == table["unknown"].tolist()


@pytest.mark.slow
@pytest.mark.parametrize("more", ["eval.max_forward_passes=1", "model.name=torchvision/squeezenet1_1 data.size=32"])
def test_the_report_judges_each_score_on_an_open_set_and_finds_wrong_labels(tmp_path, more):
    images = make_images(tmp_path / "images")
    stripes(images / "stripes")
    for label, name in enumerate(CLASSES):  # each unmistakable, and in another class
        pixels = np.random.default_rng(label).normal(100 + 60 * np.eye(3)[label], 30, (8, 8, 3)).clip(0, 255)
        Image.fromarray(pixels.astype(np.uint8)).save(images / CLASSES[label - 1] / f"=<{name}>.png")
    words = f"data.classes={','.join(CLASSES)}", "model.pretrained=false", *more.split()
    plan, report = run_here(tiny(images, tmp_path / "runs", *words))
    assert list(report["unknown"]["open"]) == ["novelty", "distance", "softmax", "logit"]
    assert sum(count for *_, count in report["confusion"]) == report["splits"]["test"]
    assert all(f'id="{table}"' in render_page(report) for table in ("novelty", "confusion", "suspects"))
    if "squeezenet" not in more:  # which has no linear layer, and learns little here
        assert report["unknown"]["open"]["novelty"]["auroc"] > max(report["unknown"]["open"]["softmax"]["auroc"], 0.75)
        rows = list(csv.DictReader(files(plan, "label_issues.csv")[0].read_text().splitlines()))
        assert list(rows[0]) == ["id", "split", "label", "suggested", "score"]
        assert [float(row["score"]) for row in rows] == sorted((float(row["score"]) for row in rows), reverse=True)
        assert sum(f"<{row['suggested']}>" in row["id"] for row in rows[:8]) >= 2  # the third is learned by heart
        assert "<ant>" not in render_page(report)


def test_notes_in_the_list_of_suspects_survive_the_same_command_and_a_new_report(finished, images, tmp_path, no_page):
    run = shutil.copytree(finished[0].run.root.url, tmp_path / finished[0].run.name)
    (run / "label_issues.csv").write_text("checked")
    train(tiny(images, tmp_path))
    assert (run / "label_issues.csv").read_text() == "checked"
    for bins in (5, 6):
        train(tiny(images, tmp_path, f"eval.bins={bins}"))
    assert [file.read_text() for file in run.glob("label_issues-*.csv")] == ["checked"]


def test_predict_counts_the_unknown_and_replaces_its_own_file(finished, tmp_path):
    make_images(tmp_path / "new", count=150, seed=1)
    for _ in range(2):
        code, said = swacal("predict", finished[0].run.root, tmp_path / "new", "--out", tmp_path / "p.csv")
    count = [row["unknown"] for row in csv.DictReader((tmp_path / "p.csv").read_text().splitlines())].count("True")
    assert (code, f"{count} are unlike what the model was trained on" in said) == (0, True)
