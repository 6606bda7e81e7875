"""Results replace only what swacal wrote, and only when the new ones are whole."""

import base64
import json
import shutil

import pytest
from faults import answers, command

import swacal_ray
from support import copy_of, tiny
from swacal_ray.commands.sweep import sweep
from swacal_ray.commands.train import train
from swacal_ray.store import Folder

OTHER = "train.baseline=false", "swa.peak_lr=0.1"


@pytest.mark.usefixtures("no_page")
def test_a_users_files_among_the_results_stay_and_outdated_results_go(finished, images, tmp_path):
    run = copy_of(finished, tmp_path)
    own = [run / "model/model.onnx", run / "model/notes/a.txt", run / "predictions/old-swa.test.parquet"]
    for file in own:
        file.parent.mkdir(exist_ok=True)
        shutil.copy(run / "predictions/swa.test.parquet", file)
    train(tiny(images, tmp_path, *OTHER, "eval.shown_inputs=0"))
    assert all(file.exists() for file in own)
    assert [len(list(run.glob(files))) for files in ("model/weights*", "predictions/sgd*", "inputs.png")] == [1, 0, 0]


@pytest.mark.usefixtures("no_page")
def test_a_model_that_cannot_be_written_costs_neither_the_last_one_nor_its_report(
    finished, images, tmp_path, monkeypatch
):
    run, write = copy_of(finished, tmp_path), Folder.write
    monkeypatch.setattr(Folder, "write", lambda f, name, data: 1 / 0 if "weights-" in name else write(f, name, data))
    with pytest.raises(ZeroDivisionError):
        train(tiny(images, tmp_path, *OTHER))
    assert answers(run) == answers(finished[0].run.root)
    assert json.loads((run / "report.json").read_text())["verdict"] == finished[1]["verdict"]


@pytest.mark.usefixtures("no_page")
def test_a_model_that_is_replaced_while_it_loads_is_one_or_the_other(finished, images, tmp_path, monkeypatch):
    run, read, replacements = copy_of(finished, tmp_path), Folder.read, [tiny(images, tmp_path, *OTHER)]

    def slow(folder, name):
        if "weights-" in name and replacements:
            train(replacements.pop())
        return read(folder, name)

    monkeypatch.setattr(Folder, "read", slow)
    assert answers(run) == answers(run) != answers(finished[0].run.root)


@pytest.mark.usefixtures("no_page")
def test_a_job_that_was_taken_over_writes_no_further_result(finished, images, tmp_path, monkeypatch):
    run, write, written = copy_of(finished, tmp_path), Folder.write, []

    def overtaken(folder, name, data):
        write(folder, name, data)
        if f"{run}/predictions/" in (folder / name).url:
            written.append(name)
            (run / ".lease/000000099").write_text("{}")

    monkeypatch.setattr(Folder, "write", overtaken)
    with pytest.raises(swacal_ray.SwacalError, match="taken over"):
        train(tiny(images, tmp_path, "eval.bins=5"))
    assert len(written) == 1


@pytest.mark.slow
@pytest.mark.usefixtures("no_page")
def test_training_after_a_sweep_leaves_its_results_and_takes_over_its_work(finished, images, tmp_path, updates):
    swept = sweep(tiny(images, tmp_path, "sweep.cycle_epochs=0.5,1"))[0]
    before = swept.report(), answers(swept.root)
    updates.clear()
    for _ in range(2):
        trained = train(tiny(images, tmp_path))[0]
        assert (swept.report(), answers(swept.root), updates) == (*before, [])
        assert (trained.name, answers(trained.root)) == (f"{swept.name}-train", answers(finished[0].run.root))

    with pytest.raises(swacal_ray.InputError, match=r"holds a sweep's report.*replace=true"):
        train(tiny(images, tmp_path, f"name={swept.name}"))
    assert "sweep" not in train(tiny(images, tmp_path, f"name={swept.name}", "replace=true"))[0].report()


@pytest.mark.slow
@pytest.mark.usefixtures("no_page")
def test_a_named_run_keeps_its_decisions_and_its_shifted_data_until_told_otherwise(images, tmp_path):
    shifted = {"name": "run", "storage": tmp_path, "eval.shift_path": images}
    command(0, images, tmp_path)
    swacal_ray.train("images", shifted)
    run = swacal_ray.train("images", {"name": "run", "storage": tmp_path, "eval.bins": 7})
    assert (list(run.model.decisions), (run.path / "predictions/swa.shift.parquet").exists()) == (["set"], True)


@pytest.mark.usefixtures("no_page")
def test_a_config_that_was_edited_in_place_works_as_a_recipe(finished, tmp_path):
    config = copy_of(finished, tmp_path) / "config.yaml"
    config.write_text(config.read_text().replace("bins: 15", "bins: 7"))
    assert swacal_ray.train(config, {"storage": tmp_path}).report["settings"]["eval.bins"] == 7


def test_the_page_holds_none_of_the_users_pictures(finished):
    root = finished[0].run.root
    assert base64.b64encode(root.read("inputs.png"))[:200] not in root.read("report.html")
    assert b"data:image/png" not in root.read("report.html")
