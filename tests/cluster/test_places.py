"""Data and runs in Azure's storage, against Azurite; and what streaming asks of S3."""

import base64
import os
import tempfile
from pathlib import Path

import numpy as np
import pytest

import swacal_ray
from formats import content, write_as
from services import program
from support import PROJECT, assert_same_predictions, free_port, is_listening, prepare, run_here, swacal, tiny, wait_for
from swacal_ray.store import Folder

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("no_page")]


@pytest.fixture
def azure(commands, monkeypatch):
    monkeypatch.setenv("PATH", f"{PROJECT}/.tools/azurite/node_modules/.bin{os.pathsep}{os.environ['PATH']}")
    port, key = free_port(), base64.b64encode(b"not-a-real-key").decode()
    options = "--blobHost", "127.0.0.1", "--blobPort", port, "--inMemoryPersistence", "--disableTelemetry"
    commands.start(
        program("azurite-blob"), *options, "--skipApiVersionCheck", "--silent", AZURITE_ACCOUNTS=f"tester:{key}"
    )
    account = f"DefaultEndpointsProtocol=http;AccountName=tester;AccountKey={key}"
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", f"{account};BlobEndpoint=http://127.0.0.1:{port}/tester;")
    wait_for(lambda: is_listening(port))
    (container := Folder.at("az://box")).fs.mkdir("box")
    return container


def test_a_run_reads_its_data_from_azure_is_stored_there_and_predicts(azure, finished, images, tmp_path):
    for file in images.glob("*/*"):
        azure.write(f"images/{file.relative_to(images)}", file.read_bytes())
    plan, _ = run_here(tiny(azure / "images", azure / "runs"))
    assert_same_predictions(plan.run.root, finished[0].run.root)
    assert swacal("predict", plan.run.root, azure / "images/ant", "--out", azure / "p.csv")[0] == 0
    assert azure.read("p.csv").count(b"\n") == 51
    azure.write("all.zip", (write_as("zip", {"all": images}, tmp_path / "zip") / "all.zip").read_bytes())
    zipped, loose = (tiny(place, tmp_path, "data.exact_splits=false") for place in (azure / "all.zip", images))
    assert content(prepare(zipped)) == content(prepare(loose))
    assert swacal("prune", plan.run.root, "--yes")[0] == 0
    assert [(one["state"], one["pruned"]) for one in swacal_ray.runs(azure.url + "/runs")] == [("finished", True)]


def test_streaming_fetches_each_shard_once_and_leaves_no_copy(site, run, finished, images, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    asked, cat = [], type(run.fs)._cat_file
    monkeypatch.setattr(
        type(run.fs), "_cat_file", lambda fs, path, *a, **k: (asked.append(path), cat(fs, path, *a, **k))[1]
    )
    monkeypatch.setattr(run.fs, "cat_file", lambda path, read=run.fs.cat_file: (asked.append(path), read(path))[1])
    plan, _ = run_here(tiny(images, run, "data.stream=true"))
    assert sum("records-" in path for path in asked) == 1
    assert list(Path(tmp_path).glob("swacal-shards-*")) == []
    assert_same_predictions(plan.run.root, finished[0].run.root)
    monkeypatch.setattr("swacal_ray.data.shard_copies._SHARE", 0)  # as on a full disk
    spans = plan.dataset.splits["val"].spans
    np.testing.assert_array_equal(plan.dataset.pack.read(spans), finished[0].dataset.load_images()["val"])
    assert sum("records-" in path for path in asked) == 1 + len(spans)
    plan.dataset.pack.copies.remove()


def test_an_empty_frame_on_s3_is_at_once_a_bad_example(site, run):
    from support import TINY_CLIPS, make_clips

    with tempfile.TemporaryDirectory() as folder:
        next(make_clips(Path(folder), count=5).glob("left/0/*")).write_bytes(b"")
        run.fs.put(f"{folder}/", f"{run}-clips", recursive=True)
    with pytest.raises(swacal_ray.InputError, match=r"left/0: .*the file is empty"):
        prepare(tiny(f"{run}-clips", run, *TINY_CLIPS))
