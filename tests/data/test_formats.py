"""The same pictures as folders, Parquet, WebDataset and archives."""

import shutil

import numpy as np
import pytest

import swacal_ray
from formats import KINDS, content, write_as, write_tar, write_zip
from support import make_images, prepare, tiny
from swacal_ray.data.sources import members
from swacal_ray.errors import InputError


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("splits", [["train"], ["train", "validation", "test"]])
@pytest.mark.slow
def test_every_format_gives_the_classes_splits_and_pixels_of_folders(tmp_path, kind, splits):
    parts = {split: make_images(tmp_path / "folders" / split, count=12, seed=n) for n, split in enumerate(splits)}
    expected = content(prepare(tiny(tmp_path / "folders", tmp_path, "data.exact_splits=false")))
    place = write_as(kind, parts, tmp_path / "packed")
    places = [place] if len(splits) > 1 or kind == "webdataset" else [place, next(place.rglob("train*"))]
    for one in (*places, place):
        assert content(prepare(tiny(one, tmp_path, "data.exact_splits=false"))) == expected


@pytest.mark.parametrize("kind", KINDS[:3])
def test_a_finished_model_is_evaluated_on_each(finished, tmp_path, kind):
    new, run = make_images(tmp_path / "new", count=5, seed=1), finished[0].run.root.url
    figures = swacal_ray.evaluate(run, write_as(kind, {"all": new}, tmp_path / "packed"))
    assert figures["nll"] == pytest.approx(swacal_ray.evaluate(run, new)["nll"], abs=1e-5)


def test_an_archive_beside_the_class_folders_is_not_the_data(tmp_path):
    write_zip(make_images(tmp_path / "data", ["1.ant", "2.bee"], count=6) / "backup.zip", {"x/1.png": b""})
    assert prepare(tiny(tmp_path / "data", tmp_path)).classes == ["1.ant", "2.bee"]


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda f: write_zip(f / "a.zip", {"a/1.png": bytes(2**22)}), "would grow over 100 times"),
        (lambda f: write_tar(f / "a.tgz", {"a/1.png": bytes(2**22)}, "w:gz"), "would grow over 100 times"),
        (lambda f: write_zip(f / "a.zip", {"../../a/1.png": b"1"}), "leads out of it"),
        (lambda f: write_tar(f / "a.tar", {"/a/1.png": b"1"}), "leads out of it"),
        (lambda f: write_tar(f / "a.tar", {"a/" * 40 + "1.png": b"1"}), "over 32 folders"),
        (lambda f: write_zip(f / "a.zip", {"inner.zip": b"1"}), "holds another archive"),
        (lambda f: write_zip(f / "a.zip", {f"a/{n}.png": b"1" for n in range(21)}), "over 20 files"),
        (lambda f: shutil.copy(__file__, f / "a.zip"), "cannot be read as an archive"),
    ],
)
def test_an_archive_past_a_limit_is_refused_and_leaves_nothing(tmp_path, monkeypatch, write, message):
    monkeypatch.setattr(members, "_ANY_GROWTH", 2**20)
    monkeypatch.setattr(members, "MOST_EXAMPLES", 20)
    file = write(tmp_path)
    with pytest.raises(InputError, match=message):
        prepare(tiny(file, tmp_path))
    assert [one for one in tmp_path.rglob("*") if one.is_file()] == [file]


def test_a_cut_tar_and_a_damaged_member_do_not_go_unnoticed(tmp_path):
    parts = {"all": make_images(tmp_path / "folders", count=6)}
    (tar,), (zipped,) = (write_as(kind, parts, tmp_path / kind).iterdir() for kind in ("tar", "zip"))
    tar.write_bytes(tar.read_bytes()[: 10 * 1024])
    with pytest.raises(InputError, match="cut off"):
        prepare(tiny(tar, tmp_path))
    data = np.frombuffer(zipped.read_bytes(), np.uint8).copy()
    data[100] ^= 1
    zipped.write_bytes(data)
    with pytest.raises(InputError, match=r"set/cat/005\.png: it does not match its checksum"):
        prepare(tiny(zipped, tmp_path))
