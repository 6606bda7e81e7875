"""Every input gets an answer or an error of its own, and no file of the user's is replaced."""

import csv
import shutil

import numpy as np
import pytest
from PIL import Image

import swacal_ray
from support import make_images, run_here, swacal, tiny
from swacal_ray.networks.classifier import Classifier


@pytest.fixture
def run(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return finished[0].run.root.url


def rows(file):
    return {row["id"]: row for row in csv.DictReader(file.read_text().splitlines())}


def test_a_row_whose_outputs_are_nan_has_an_error_and_no_answer_and_the_command_fails(
    run, images, tmp_path, monkeypatch
):
    folder, forward = shutil.copytree(images / "ant", tmp_path / "new"), Classifier.forward
    Image.new("RGB", (8, 8)).save(folder / "black.png")
    monkeypatch.setattr(Classifier, "forward", lambda c, x: forward(c, x) + 0 * x.flatten(1).amax(1, True).log())
    code, output = swacal("predict", run, folder, "--out", "p.csv", "--coverage", 0.5)
    black, other = (rows(tmp_path / "p.csv")[name] for name in ("black.png", "000.png"))
    assert (code, "not finite for 1 image" in output) == (1, True)
    assert (black["prediction"], black["confidence"], black["set"], other["error"]) == ("", "", "", "")
    assert "not finite" in black["error"]
    with pytest.raises(swacal_ray.SwacalError, match="not finite"):
        swacal_ray.load(run).probabilities(np.zeros((1, 8, 8, 3), np.uint8))


def test_files_are_read_by_their_content_and_each_gets_a_row(run, images, tmp_path):
    (folder := tmp_path / "new").mkdir()
    for name in ("a.jpg", "b.jpg_large", "c", "d.jpg.1"):
        Image.open(images / "ant/000.png").save(folder / name, "JPEG")
    (folder / "notes.txt").write_text("no image")
    with (folder / "huge.zip").open("wb") as file:
        file.truncate(2**40)
    for _ in range(2):
        assert swacal("predict", run, folder, "--out", folder / "p.csv")[0] == 0
    found = rows(folder / "p.csv")
    assert [name for name, row in found.items() if row["prediction"]] == ["a.jpg", "b.jpg_large", "c", "d.jpg.1"]
    assert [name for name, row in found.items() if row["error"]] == ["huge.zip", "notes.txt"]


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.predict(np.zeros((8, 8, 3), np.float32)),
        lambda model: model.predict(np.zeros((3, 8, 8), np.uint8)),
        lambda model: model.predict([np.zeros((8, 8, 3), np.int64)]),
        lambda model: model.predict([7]),
        lambda model: model.predict([b"", b""], ids=["one"]),
        lambda model: model.preprocess([np.zeros((8, 8, 2), np.uint8)]),
        lambda model: model.probabilities(np.zeros((2, 8, 8, 3), np.float32)),
        lambda model: model.probabilities(np.zeros((2, 16, 16, 3), np.uint8)),
        lambda model: model.probabilities(np.zeros((8, 8, 3), np.uint8)),
    ],
)
def test_pixels_in_a_form_that_would_be_misread_are_refused(run, call):
    with pytest.raises(swacal_ray.InputError):
        call(swacal_ray.load(run))


@pytest.mark.slow
@pytest.mark.usefixtures("no_page")
def test_a_guarantee_has_its_condition_and_its_count_and_is_withheld_from_other_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = "data.calib_fraction=0.3", "train.epochs=4", "decide.coverage=0.8", "train.baseline=false"
    run = run_here(tiny(make_images(tmp_path / "data", count=120), tmp_path, *words))[0].run.root
    alike = swacal("predict", run, make_images(tmp_path / "alike", seed=1), "--out", "p.csv")[1]
    assert "at least 80% of the time" in alike
    assert "rests on 108 examples in calib, and holds only for inputs that are drawn as those were" in alike

    for file in (tmp_path / "alike").glob("*/*"):
        Image.open(file).convert("L").save(file)
    other = swacal("predict", run, tmp_path / "alike", "--out", "p.csv")[1]
    assert ("80%" in other, "No guarantee is given" in other) == (False, True)


def writing(run, images):
    scored = f"{run}/predictions/swa.test.parquet"
    return {
        ".csv": ("predict", run, images / "ant", "--out"),
        ".parquet": ("predict", run, images / "ant", "--out"),
        ".pt2": ("export", run, "--out"),
        ".png": ("score", scored, "--plot"),
        ".svg": ("score", scored, "--plot"),
    }


@pytest.mark.parametrize("kind", [".csv", ".parquet", ".png", ".svg", pytest.param(".pt2", marks=pytest.mark.slow)])
def test_only_an_earlier_output_is_replaced_unless_forced(run, images, tmp_path, kind):
    words, file = writing(run, images)[kind], tmp_path / f"labels{kind}"
    file.write_text("path,label\n")
    code, output = swacal(*words, file)
    assert (code, "--force" in output, file.read_text()) == (2, True, "path,label\n")
    assert swacal(*words, file, "--force")[0] == swacal(*words, file)[0] == 0

    (folder := tmp_path / f"folder{kind}").mkdir()
    assert swacal(*words, folder, "--force") == (
        2,
        f"Error: {words[-1]} {folder} is a folder. Give the name of a file.\n",
    )


def test_an_output_to_which_someone_has_added_a_column_is_theirs(run, images, tmp_path):
    words, file = writing(run, images)[".csv"], tmp_path / "p.csv"
    swacal(*words, file)
    file.write_bytes(file.read_bytes().replace(b"confidence,", b"confidence,reviewed,"))
    assert swacal(*words, file)[0] == 2


@pytest.mark.parametrize("place", ["gcp://bucket/p", "blob://host/p", "s3:/bucket/p", "S3://bucket/p"])
def test_every_path_refuses_a_scheme_that_is_not_known(run, images, tmp_path, place):
    commands = [(*words, place + kind) for kind, words in writing(run, images).items()]
    commands += [("predict", place, images, "--out", "p.csv"), ("predict", run, place, "--out", "p.csv")]
    for words in [*commands, ("compare", place), ("score", f"{place}.csv")]:
        code, output = swacal(*words)
        assert (code, "neither a local path nor an address such as s3://" in output) == (2, True), words
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "secret", ["http://me:hunter2@host", "me:hunter2@host", "http://me:a hunter2 b@host/x", "http://me:hunter2==@host"]
)
@pytest.mark.parametrize(
    "words",
    [
        "predict RUN . --out p.csv tracking.uri=SECRET",
        "predict RUN SECRET --out p.csv",
        "predict SECRET . --out p.csv",
        "predict RUN . --out SECRET",
        "predict RUN . --out p.csv --coverage SECRET",
        "train digits tracking.uri=SECRET?x data.path=nowhere",
        "train digits SECRET",
        "train SECRET",
        "train digits seed=SECRET",
        "train digits --uri=SECRET",
        "score SECRET",
        "compare SECRET",
        "SECRET",
    ],
)
def test_no_message_shows_a_password_from_the_arguments(run, words, secret):
    code, output = swacal(*(word.replace("SECRET", secret).replace("RUN", run) for word in words.split()))
    assert (code, "hunter2" in output) == (2, False), output


@pytest.mark.parametrize("word", ["tracking.uri=http://host?auth=hunter2", "hunter2@host:5000"])
def test_a_usage_error_shows_no_token_either(run, word):
    assert "hunter2" not in swacal("predict", run, ".", "--out", "p.csv", word)[1]
