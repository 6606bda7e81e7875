"""`runs`, `prune` and `certify`."""

import io
import json
import shutil
from pathlib import Path
from unittest import mock

import pytest
from PIL import Image, ImageOps

import swacal_ray
from runs import at_step, killed_at
from support import copy_of, make_images, run_here, swacal, tiny
from swacal_ray.commands.train import train
from swacal_ray.stages.train import Trunk
from swacal_ray.store import Folder
from swacal_ray.store.lease import Lease

pytestmark = pytest.mark.usefixtures("no_page")


def size(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def test_runs_are_listed_with_their_state_and_all_else_is_passed_over(finished, images, tmp_path):
    run = copy_of(finished, tmp_path)
    killed_at(tiny(images, tmp_path, "name=cut"), at_step(Trunk, 5))
    shutil.copytree(run, tmp_path / "busy")
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/config.yaml").write_text("a: 1")
    (tmp_path / "mlflow.db").touch()
    with Lease(Folder.at(tmp_path / "busy"), print):
        listed = {one["name"]: one for one in json.loads(swacal("runs", tmp_path, "--json")[1])}
        assert "is in use" in swacal("prune", tmp_path / "busy", "--yes")[1]
    assert {name: one["state"] for name, one in listed.items()} == {
        run.name: "finished",
        "cut": "unfinished",
        "busy": "running",
    }
    ours = listed[run.name]
    assert (ours["selected"], ours["model_id"], ours["bytes"]) == (
        finished[1]["selected"],
        finished[1]["model_id"],
        size(run),
    )
    assert finished[1]["model_id"] in swacal("runs", tmp_path)[1]
    assert swacal("prune", tmp_path / "cut", "--yes")[0] == swacal("runs", tmp_path / "nowhere")[0] == 2
    assert swacal("--version") == (0, f"swacal-ray {swacal_ray.__version__}\n")


def test_prune_shows_first_keeps_the_results_and_says_what_is_gone(finished, images, tmp_path, monkeypatch, updates):
    run = copy_of(finished, tmp_path)
    (run / "trunk/mine.txt").write_text("keep")
    before = size(run)
    monkeypatch.setattr("sys.stdin", io.StringIO())
    output = swacal("prune", run)[1]
    assert (f"{run}/snapshots" in output, "Nothing was removed" in output, size(run)) == (True, True, before)
    assert swacal("prune", run, "--yes")[0] == 0
    assert [path.name for name in ("trunk", "branches", "snapshots") for path in (run / name).rglob("*")] == [
        "mine.txt"
    ]
    assert swacal("predict", run, images / "ant", "--out", tmp_path / "p.csv")[0] == swacal("compare", run)[0] == 0
    assert swacal_ray.evaluate(run, images)["model_id"] == finished[1]["model_id"]
    assert (train(tiny(images, tmp_path))[0].report(), updates) == (finished[1], [])
    with pytest.raises(swacal_ray.InputError, match="was pruned"):
        swacal_ray.load(run, "ensemble_probs")
    with pytest.raises(swacal_ray.InputError, match=r"was pruned.*replace=true"):
        train(tiny(images, tmp_path, "eval.bins=5"))


def test_killing_prune_at_any_point_leaves_the_results_and_a_second_one_finishes(finished, tmp_path):
    run, remove, removed = copy_of(finished, tmp_path), Folder.remove, []

    def one_at_a_time(folder, name):
        if ".lease" not in folder.url and len(removed) >= turn:
            raise KeyboardInterrupt
        removed.extend([name] * (".lease" not in folder.url))
        remove(folder, name)

    for turn in range(0, 100, 7):  # noqa: B007
        with mock.patch.object(Folder, "remove", one_at_a_time):
            code = swacal("prune", run, "--yes")[0]
        assert swacal_ray.load(run).model_id == swacal_ray.runs(tmp_path)[0]["model_id"]
        assert run.joinpath("pruned.json").exists()
    assert (code, len(removed) > 21, (run / "branches").exists()) == (0, True, False)


def test_a_run_whose_model_is_damaged_is_not_pruned(finished, tmp_path):
    next((run := copy_of(finished, tmp_path)).glob("model/weights*")).write_bytes(b"")
    assert ("not whole" in swacal("prune", run, "--yes")[1], (run / "trunk").exists()) == (True, True)


@pytest.mark.slow
def test_what_another_run_uses_stays_until_that_is_pruned_too(images, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    quick = "train.epochs=4", "model.name=own_networks:small"
    first = Path(run_here(tiny(images, tmp_path, *quick, "name=a"))[0].run.root.url)
    (weights,) = first.glob("branches/sgd*/final.safetensors")
    run_here(tiny(images, tmp_path, *quick, "name=b", f"model.pretrained={weights.relative_to(tmp_path)}"))
    monkeypatch.chdir(first)
    swacal_ray.prepare("cifar10", {"data.path": images, "storage": tmp_path, "cluster.executor": "local"})
    swacal_ray.prune(first)
    assert (weights.exists(), len(list(tmp_path.glob(".cache/*")))) == (True, 2)
    assert len(swacal_ray.prune(tmp_path / ".cache")) == len(list(tmp_path.glob(".cache/*"))) == 1
    swacal_ray.prune(tmp_path / "b")
    assert list(tmp_path.glob(".cache/*")) == []
    assert train(tiny(images, tmp_path, *quick, "name=a", "replace=true"))[0].is_pruned is False


@pytest.mark.slow
def test_more_labelled_data_certifies_a_pruned_model_and_no_example_counts_twice(finished, images, tmp_path, updates):
    swacal_ray.prune(run := copy_of(finished, tmp_path))
    with pytest.raises(swacal_ray.InputError, match="has used every example"):
        swacal_ray.certify(run, images, {"decide.max_error": 0.2})
    more = make_images(tmp_path / "more", count=100, seed=1)
    certified = swacal_ray.certify(run, more, {"decide.max_error": 0.2})
    rule = certified.model.decisions["answer"]
    assert (rule["examples"], certified.model.model_id, updates) == (305, finished[1]["model_id"], [])
    assert (certified.path.name, certified.report["decisions"]["answer"]) == (f"{run.name}-certified", rule)
    assert swacal_ray.monitor(certified, more)["n"] == 300
    assert len(swacal_ray.compare(tmp_path)) == 2
    with pytest.raises(swacal_ray.InputError, match="has used every example"):
        swacal_ray.certify(certified, more, {"name": "again"})


@pytest.mark.slow
def test_neither_what_adapted_a_model_nor_a_copy_of_it_certifies_that_model(finished, tmp_path):
    run, site = copy_of(finished, tmp_path), make_images(tmp_path / "site", count=20, seed=1)
    adapted = swacal_ray.adapt(run, site, {"name": "site-b"})
    assert "digest" in adapted.predictions().column_names
    for file in list(site.glob("*/*.png")):
        ImageOps.mirror(Image.open(file)).save(file.with_name(f"mirrored{file.name}"))
    with pytest.raises(swacal_ray.InputError, match="has used every example"):
        swacal_ray.certify(adapted, site, {"decide.max_error": 0.5})


def test_compare_passes_over_a_foreign_report_unless_it_is_named(finished, tmp_path):
    copy_of(finished, tmp_path)
    (tmp_path / "other").mkdir()
    (tmp_path / "other/report.json").write_text('{"passed": 3}')
    assert (len(swacal_ray.compare(tmp_path)), swacal("compare", tmp_path / "other")[0]) == (1, 1)


def test_prune_says_what_a_sweep_with_trials_left_gives_up(finished, tmp_path):
    run = Folder.at(copy_of(finished, tmp_path))
    run.write_json("report.json", {k: v for k, v in finished[1].items() if k != "checksum"} | {"fingerprint": None})
    assert "has trials left" in swacal("prune", run.url, "--yes")[1]


def test_a_run_without_its_predictions_is_still_compared_and_an_unfinished_one_says_so(finished, images, tmp_path):
    shutil.rmtree((run := copy_of(finished, tmp_path)) / "predictions")
    assert swacal_ray.compare(tmp_path)[0]["runs"] == [run.name]
    (run / "report.json").unlink()
    assert "is not finished" in swacal("predict", run, images / "ant/000.png", "--out", tmp_path / "p.csv")[1]
