"""No failed write loses a model, and no damaged file gives another answer."""

import json
import re
import shutil

import numpy as np
import pytest
from faults import answers, bits, check_each_write_may_fail, command

import swacal_ray
from support import copy_of, flip, plan_here, results, run_here, swacal, tiny
from swacal_ray.commands.compare import pool
from swacal_ray.commands.train import train
from swacal_ray.store import Folder

pytestmark = pytest.mark.usefixtures("no_page")


@pytest.mark.cluster
def test_whichever_write_fails_the_last_model_predicts_and_the_same_command_ends_with_the_same_bits(images, tmp_path):
    failed = check_each_write_may_fail(images, Folder.at(tmp_path / "unbroken"), Folder.at(tmp_path / "broken"))
    assert {"config.yaml", "model.json", "report.json", "swa.test.parquet", "state.safetensors"} < failed


def bits_of(file):
    return file.exists() and file.read_bytes()


def all_answers(run):
    """Of every command that reads a run."""
    methods = (None, "sgd", "swa+temperature", "ensemble_probs+bias")
    yield from (lambda method=method: answers(run, method) for method in methods)
    yield lambda: swacal_ray.load(run, "swa").deciding(coverage=0.7).decisions
    yield lambda: pool([str(run)])
    yield lambda: json.loads(swacal("score", run / "predictions/swa.test.parquet", "--json")[1])


@pytest.mark.cluster
@pytest.mark.parametrize("harm", ["flip", "cut", "delete"])
def test_no_damaged_or_lost_file_gives_another_answer_and_obeying_the_message_repairs_the_run(images, tmp_path, harm):
    storage, generator = tmp_path / "runs", np.random.default_rng(0)
    settings = {"name": "run", "storage": storage, "eval.class_bias": True}
    command(0, images, storage)
    run = swacal_ray.train("images", settings).path
    expected, whole = [ask() for ask in all_answers(run)], shutil.copytree(storage, tmp_path / "whole")
    report = results(swacal_ray.train("images", settings).report)

    files = sorted(file for file in storage.rglob("*") if file.is_file() and file.parent.name != ".lease")
    kinds = {re.sub(r"[\w+]+\.(val|calib|test)\.|-\d{9}", "", str(file)): file for file in files}  # one of those alike
    for file in [*kinds.values(), run / "predictions/swa.test.parquet", run / "predictions/swa.calib.parquet"]:
        if harm == "flip":
            flip(file, generator.random())
        else:
            file.unlink() if harm == "delete" else file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])

        for ask, answer in zip(all_answers(run), expected, strict=True):
            try:
                assert ask() == answer, file
            except (swacal_ray.SwacalError, json.JSONDecodeError) as error:
                message = getattr(error, "doc", str(error))
                assert file.name in message, file
                if "Delete it" in message:
                    file.unlink()
                assert results(swacal_ray.train("images", settings).report) == report, file
                assert ask() == answer, file

        # Now with work that needs every earlier stage.
        shutil.rmtree(run / "predictions")
        for record in run.glob("branches/*/evaluation-*.json"):
            record.unlink()
        assert results(swacal_ray.train("images", settings).report) == report, file
        wrong = [path for path, data in bits(Folder.at(whole / "run")).items() if bits_of(run / path) != data]
        assert [path for path in wrong if not path.startswith("trunk/")] == [], file  # no stage is left to need those
        assert [ask() for ask in all_answers(run)] == expected, file
        shutil.rmtree(storage)
        shutil.copytree(whole, storage)


@pytest.mark.parametrize("pattern", ["model/weights-*", "model/model.json", "model/evidence-calib*"])
def test_one_flipped_bit_in_a_model_is_refused_by_name(finished, tmp_path, pattern):
    file = next(copy_of(finished, tmp_path).glob(pattern))
    file.write_bytes(file.read_bytes().replace(b"bee", b"bed")) if file.suffix == ".json" else flip(file, 0.1)
    with pytest.raises(swacal_ray.SwacalError, match=f"{file.name} is damaged"):
        swacal_ray.load(file.parent)


@pytest.mark.parametrize("stream", ["true", "false"])
@pytest.mark.slow
def test_a_damaged_shard_is_packed_again(finished, images, tmp_path, stream):
    settings = tiny(images, tmp_path, f"data.stream={stream}")
    plan_here(settings)
    (shard,) = tmp_path.glob(".cache/*/records-*")
    shard.write_bytes(shard.read_bytes()[::-1])
    assert run_here(settings)[1]["methods"] == finished[1]["methods"]


def test_a_deleted_model_is_made_again_without_training(finished, images, tmp_path, updates):
    shutil.rmtree((run := copy_of(finished, tmp_path)) / "model")
    train(tiny(images, tmp_path))
    assert (answers(run), updates) == (answers(finished[0].run.root), [])


def test_deleting_a_damaged_average_as_advised_brings_it_back(finished, images, tmp_path):
    (file,) = (run := copy_of(finished, tmp_path)).glob("branches/*/averaged.safetensors")
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(swacal_ray.SwacalError, match=r"averaged\.safetensors is damaged.*Delete it"):
        swacal_ray.load(run, "swa")
    file.unlink()
    train(tiny(images, tmp_path))
    assert answers(run, "swa") == answers(finished[0].run.root, "swa")


@pytest.mark.slow
def test_a_lost_picture_of_the_demo_is_written_again(tmp_path):
    settings = tiny("builtin:digits", tmp_path)
    name = plan_here(settings).run.name
    next(tmp_path.glob(".cache/digits/3/*")).unlink()
    assert plan_here(settings).run.name == name
