import csv
import io
import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import swacal_ray
from support import CLASSES, make_images, predictions, run_here, tiny
from swacal_ray.commands.predict import predict
from swacal_ray.deploy.export import export
from swacal_ray.deploy.files import output
from swacal_ray.errors import InputError


@pytest.fixture(scope="module")
def moved(finished, tmp_path_factory):
    return shutil.copytree(finished[0].run.root.url, tmp_path_factory.mktemp("elsewhere") / "run")


@pytest.mark.parametrize("method", [None, "mc_dropout", "ensemble_probs+temperature", "ensemble_logits"])
def test_any_method_of_a_moved_run_gives_its_stored_probabilities(finished, moved, images, tmp_path, method):
    predict(swacal_ray.load(moved, method), [str(images)], str(tmp_path / "out.parquet"), use_ray=None)
    rows = {row["id"]: row for row in pq.read_table(tmp_path / "out.parquet").to_pylist()}
    stored = predictions(moved, f"{method or finished[1]['selected']}.test")
    ours = [rows[name] for name in stored.ids]
    np.testing.assert_allclose([[row[f"prob_{name}"] for name in CLASSES] for row in ours], stored.probs, atol=1e-5)
    assert [row["prediction"] for row in ours] == [CLASSES[k] for k in stored.probs.argmax(1)]
    assert [row["confidence"] for row in ours] == pytest.approx(stored.confidence, abs=1e-5)


def test_an_unreadable_file_gets_a_row_with_its_error_and_costs_no_other(moved, images, tmp_path, capsys):
    for name in ("a.png", "c.png"):
        shutil.copy(images / "ant/000.png", tmp_path / name)
    (tmp_path / "b.png").touch()
    predict(swacal_ray.load(moved), [str(tmp_path)], str(tmp_path / "out.csv"), use_ray=None)
    first, broken, last = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert (broken["id"], broken["prediction"], broken["prob_ant"], broken["error"]) == (
        "b.png",
        "",
        "",
        "the file is empty",
    )
    assert (first["error"], first["prediction"]) == ("", last["prediction"])
    assert "1 could not be read" in capsys.readouterr().out
    with pytest.raises(InputError, match=r"No image could be read. b.png: the file is empty"):
        predict(swacal_ray.load(moved), [str(tmp_path / "b.png")], str(tmp_path / "out.csv"), use_ray=None)


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    names = ["=1+1", "@SUM(A1)", "-2+3", " +x", "-1", '猫, "q"']
    with output(str(tmp_path / "out.csv")) as write:
        for name in names:
            write(pa.table({"id": [name], "confidence": [0.5]}))
    assert (tmp_path / "out.csv").read_bytes().startswith(b"\xef\xbb\xbfid,")
    rows = csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text("utf-8-sig")))
    assert [row["id"] for row in rows] == [f"'{name}" for name in names[:4]] + names[4:]


def test_what_is_not_there_is_named(moved, tmp_path):
    with pytest.raises(InputError, match=r"no method swag. It has sgd, "):
        swacal_ray.load(moved, "swag")
    with pytest.raises(InputError, match="neither a finished run"):
        swacal_ray.load(tmp_path)
    with pytest.raises(InputError, match="at least 149 answers, and calib has 5"):
        swacal_ray.load(moved).deciding(max_error=0.02)


@pytest.mark.slow
def test_decisions_are_certified_for_the_model_and_again_when_it_changes(tmp_path):
    data = make_images(tmp_path / "data", count=120)
    words = "name=mine", "data.calib_fraction=0.4", "train.epochs=4", "decide.max_error=0.15", "decide.coverage=0.97"
    plan, report = run_here(tiny(data, tmp_path, *words, "train.baseline=false"))
    model, test = swacal_ray.load(plan.run.model.url), predictions(plan.run.root, f"{report['selected']}.test")
    table = model.predict([data / name for name in test.ids]).to_pydict()
    assert 0 < np.mean(table["answered"]) == report["decisions"]["answer"]["test"]["answered"]
    covered = [CLASSES[label] in kept for label, kept in zip(test.labels, table["set"], strict=True)]
    assert np.mean(covered) == report["decisions"]["set"]["test"]["coverage"] > 0.85
    assert [kept[0] for kept in table["set"]] == table["prediction"]
    assert model.deciding(0.15, 0.97).decisions["set"]["threshold"] == model.decisions["set"]["threshold"]
    assert swacal_ray.load(plan.run.root.url, "ensemble_probs").decisions == {}

    _, changed = run_here(
        tiny(data, tmp_path, *words, "train.baseline=false", "swa.peak_lr=0.1", "decide.max_error=0.01")
    )
    model = swacal_ray.load(plan.run.model.url)
    assert (
        model.decisions["set"]["threshold"]
        == changed["decisions"]["set"]["threshold"]
        != report["decisions"]["set"]["threshold"]
    )
    assert (model.decisions.get("answer"), "at least 299 answers" in changed["notes"][0]) == (None, True)


@pytest.mark.ray
@pytest.mark.parametrize("method", ["swa+temperature", "mc_dropout", "ensemble_probs+temperature"])
def test_exports_match_the_stored_probabilities_at_any_batch_size(moved, images, method):
    import onnxruntime

    model, stored = swacal_ray.load(moved, method), predictions(moved, f"{method}.test")
    pixels = model.preprocess([images / name for name in stored.ids])
    session = onnxruntime.InferenceSession(export(model, ".onnx"))
    program = torch.export.load(io.BytesIO(export(model, ".pt2"))).module()
    for count in (1, 30):
        (onnx,) = session.run(["probabilities"], {"pixels": pixels[:count]})
        for probabilities in (onnx, program(torch.from_numpy(pixels[:count])).detach().numpy()):
            assert probabilities.dtype == np.float32
            np.testing.assert_allclose(probabilities, stored.probs[:count], atol=1e-5)
    assert json.loads(session.get_modelmeta().custom_metadata_map["swacal.json"])["classes"] == list(CLASSES)
