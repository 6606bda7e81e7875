"""Runs that the release of format 1 stored. `record.py` made them."""

import hashlib
import io
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from record import COMMON, RUNS, arithmetic

import swacal_ray
from support import predictions
from swacal_ray.commands.compare import pool
from swacal_ray.deploy.export import export
from swacal_ray.reporting.page import render_page
from swacal_ray.reporting.terminal import print_report
from swacal_ray.run.evaluation import Evaluate
from swacal_ray.store import Folder

pytestmark = pytest.mark.usefixtures("no_page")
FINISHED = [storage for storage, (*_, fails) in RUNS.items() if not fails]


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """The run in a storage folder. They were trained with two threads."""
    with tarfile.open(Path(__file__).with_name("runs.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    torch.set_num_threads(2)
    yield lambda storage: next((tmp_path / storage).glob("[!.]*"))
    torch.set_num_threads(1)


def repeat(storage, /, **changes):
    command, own, _ = RUNS[storage]
    return getattr(swacal_ray, command)(
        "images", COMMON | own | {"storage": storage, "cluster.executor": "local"} | changes
    )


def contents(run):
    return {file: hashlib.sha256(file.read_bytes()).digest() for file in run.rglob("*") if file.is_file()}


def assert_same(run, other, names):
    """To the bit, where PyTorch itself computes as it did for the recording."""
    tolerance = 0 if arithmetic() == Path("arithmetic.txt").read_text() else 1e-4
    assert names
    for name in names:
        ours, theirs = predictions(run, name), predictions(other, name)
        np.testing.assert_allclose(ours.log_probs, theirs.log_probs, rtol=0, atol=tolerance, err_msg=name)


def predicted(run):
    return [file.stem for file in run.glob("predictions/*") if "corrupted" not in file.name]


@pytest.mark.parametrize("storage", [pytest.param(s, marks=[pytest.mark.slow] * (s == "costly")) for s in FINISHED])
def test_a_finished_run_loads_predicts_compares_and_is_left_as_it_is(stored, storage, capsys, updates):
    run, then = stored(storage), pq.read_table(f"{storage}.parquet")
    before, report = contents(run), json.loads((run / "report.json").read_text())
    now = swacal_ray.load(shutil.copytree(run / "model", "moved")).predict([f"new/{i}" for i in then["id"].to_pylist()])
    assert now.drop_columns("model_id").schema == then.schema
    for column in then.column_names[1:]:
        expected = then[column].to_pylist()
        assert now[column].to_pylist() == (expected if column == "set" else pytest.approx(expected, abs=1e-5)), column
    assert pool([str(run)])[0]["methods"].keys() == {*report["methods"], "selected"}

    again = repeat(storage)
    assert (again.path, again.report["selected"], updates) == (run, report["selected"], [])
    assert report["verdict"].partition("): ")[2][1:] in again.report["verdict"].replace("As to the method, ", "")
    if storage in ("calibrate", "costly", "joint"):  # a bias and a learned confidence are fitted and judged anew
        before = {file: content for file, content in before.items() if file.suffix == ".safetensors"}
        assert set(before.values()) - set(contents(run).values()) <= {before[f] for f in before if f.match("model/*")}
        assert len(list(run.glob("model/weights*"))) == 1
    else:
        assert contents(run) == before
        assert set(now["model_id"].to_pylist()) == {again.report["model_id"]}
    print_report(again.report, {})
    assert f"▸ {report['selected']}" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("storage", FINISHED)
def test_every_method_of_it_predicts_as_it_did_and_exports(stored, storage):
    run = stored(storage)
    report = repeat(storage).report
    for name in report["methods"]:
        model, then = swacal_ray.load(run, name), predictions(run, f"{name}.test")
        sources = [f"{COMMON['data.path'] if storage != 'calibrate' else 'held-out'}/{path}" for path in then.ids]
        pixels = model.preprocess(sources)
        np.testing.assert_allclose(model.probabilities(pixels), then.probs, atol=1e-5, err_msg=name)
        np.testing.assert_allclose(model.predict(sources)["confidence"], then.confidence, atol=1e-5, err_msg=name)
        if name in (report["selected"], "swa+confidence"):
            exported = torch.export.load(io.BytesIO(export(model, ".pt2"))).module()(torch.from_numpy(pixels))
            confidence = exported.amax(1) if then.learned is None else exported[1]
            np.testing.assert_allclose(confidence.detach(), then.confidence, atol=1e-5)
    assert report["verdict"] in render_page(report)


@pytest.mark.parametrize(
    ("storage", "steps"), [("in-trunk", [*range(15, 40), *range(30, 40)]), ("in-tail", [*range(35, 40)])]
)
@pytest.mark.slow
def test_an_interrupted_run_resumes_to_the_same_bits_without_redoing_finished_work(stored, updates, storage, steps):
    run = stored(storage)
    kept = {file: file.stat().st_mtime_ns for file in contents(run) if not file.match("checkpoints/*/*")}
    del kept[run / "config.yaml"]
    assert (repeat(storage).path, updates) == (run, steps)
    assert {file: file.stat().st_mtime_ns for file in kept} == kept
    assert_same(run, stored("finished"), predicted(stored("finished")))


@pytest.mark.slow
def test_a_named_run_resumes_from_its_name_alone_and_pools_with_a_new_seed(stored):
    run = swacal_ray.train("images", {"name": "mine", "storage": "in-tail", "cluster.executor": "local"})
    assert_same(run.path, stored("finished"), ["swa.test"])
    former, new = stored("finished"), repeat("finished", seed=1)
    assert [group["seeds"] for group in pool([str(former), str(new.path)])] == [[0, 1]]


@pytest.mark.slow
@pytest.mark.parametrize("storage", FINISHED)
def test_another_report_of_it_trains_nothing_and_a_new_run_gives_the_same_bits(stored, updates, monkeypatch, storage):
    original, evaluated, run = shutil.copytree(stored(storage), Path("original").absolute()), [], Evaluate.run
    monkeypatch.setattr(Evaluate, "run", lambda self, worker: evaluated.append(self.kind) or run(self, worker))
    again = repeat(storage, **{"eval.bins": 5})
    assert (again.path, again.report["format"], updates) == (stored(storage), 2, [])
    assert bool(evaluated) == (storage == "costly")  # format 1 kept neither features nor corrupted outputs
    assert_same(again.path, original, predicted(original))

    assert_same(repeat(storage, storage="fresh", **{"data.exact_splits": True}).path, original, predicted(original))


@pytest.mark.slow
def test_it_is_evaluated_as_it_is_and_obeying_the_message_adds_what_it_lacks(stored, updates):
    run = stored("finished")
    figures = swacal_ray.evaluate(run, COMMON["data.path"])
    assert (figures["unknown_share"], "name=NAME eval.unknown_share=0.05" in figures["notes"][-1]) == (None, True)
    with pytest.raises(swacal_ray.InputError, match="stored in format 1"):
        swacal_ray.monitor(run, "new")
    again = repeat("finished", name=run.name, **{"eval.unknown_share": 0.05})
    assert (again.path, updates, swacal_ray.monitor(run, "new")["n"] > 0) == (run, [], True)
    assert swacal_ray.evaluate(run, COMMON["data.path"])["nll"] == pytest.approx(figures["nll"])


@pytest.mark.slow
def test_its_folds_are_trained_apart_from_it(stored, updates):
    original = shutil.copytree(stored("finished"), Path("original").absolute())
    assert repeat("finished", **{"eval.choose_on": 1000}).report["cross_fitted"]
    assert len(updates) > 100
    assert_same(stored("finished"), original, ["sgd.test", "swa.test"])


@pytest.mark.slow
def test_no_work_is_lost_whichever_write_of_its_first_resume_fails(stored, monkeypatch, updates):
    write, room = Folder.write, [0]

    def failing(self, name, data):
        room[0] -= (counts := "in-tail/mine" in self.url and ".lease" not in self.url)
        if counts and room[0] < 0:
            raise swacal_ray.StorageError("The disk is full.")
        write(self, name, data)

    monkeypatch.setattr(Folder, "write", failing)
    for room[0] in range(12):
        with pytest.raises(swacal_ray.StorageError):
            repeat("in-tail")
    room[0] = 1000
    assert_same(repeat("in-tail").path, stored("finished"), predicted(stored("finished")))
    assert min(updates) == 35


def test_its_runs_are_listed_compared_and_pruned_and_get_a_model_id(stored):
    for storage in FINISHED:
        shutil.copytree(stored(storage), f"all/{storage}")
    listed = swacal_ray.runs("all")
    assert ({one["state"] for one in listed}, len({one["model_id"] for one in listed} - {None})) == (
        {"finished"},
        len(FINISHED),
    )
    for one in listed:
        assert swacal_ray.prune(f"all/{one['name']}")
        assert swacal_ray.load(f"all/{one['name']}").model_id == one["model_id"]
    assert {one["model_id"] for group in swacal_ray.compare("all") for one in group["shipped"]} == {
        one["model_id"] for one in listed
    }
