"""What is packed is what the files hold now, and one bad example costs no other."""

import os
import shutil

import numpy as np
import pytest
from PIL import Image

from support import copy_of, make_images, plan_here, prepare, tiny
from swacal_ray.data import listing
from swacal_ray.data.framing import Framing
from swacal_ray.errors import InputError


def test_a_decoder_that_fails_without_a_message_has_still_failed(tmp_path, monkeypatch):
    data, square = make_images(tmp_path / "data", count=10), Framing.square
    Image.new("RGB", (9, 9)).save(data / "ant/003.png")

    def short_of_memory(self, image, size):
        if image.width == 9:
            raise MemoryError
        return square(self, image, size)

    monkeypatch.setattr(Framing, "square", short_of_memory)
    with pytest.raises(InputError, match=r"ant/003\.png: MemoryError"):
        prepare(tiny(data, tmp_path))
    dataset = prepare(tiny(data, tmp_path, "data.skip_bad=true"))
    for name, pixels in dataset.load_images().items():
        np.testing.assert_array_equal(pixels, [Image.open(data / file) for file in dataset.splits[name].ids])


@pytest.fixture
def broken(tmp_path, monkeypatch):
    """Data with a bad file, and what repairs that file without changing its stamp."""
    monkeypatch.setattr(listing, "_local_stamp", lambda status: "never changes")
    file = make_images(tmp_path / "data", count=10) / "ant/000.png"
    good = file.read_bytes()
    file.write_bytes(b"bad")
    return tiny(tmp_path / "data", tmp_path, "data.skip_bad=true"), lambda: file.write_bytes(good)


def test_a_skipped_file_is_tried_again_by_every_command(broken):
    settings, repair = broken
    assert prepare(settings).skipped == prepare(settings).skipped == 1
    repair()
    assert prepare(settings).skipped == 0


def test_a_job_that_refuses_or_repairs_a_shard_disturbs_none_that_reads_it(broken, tmp_path):
    settings, repair = broken
    reading = prepare(settings)
    pixels, stored = reading.load_images()["train"], set(tmp_path.glob(".cache/*/*"))
    with pytest.raises(InputError, match="cannot be used"):
        prepare(tiny(tmp_path / "data", tmp_path))
    assert set(tmp_path.glob(".cache/*/*")) == stored
    repair()
    prepare(settings)
    np.testing.assert_array_equal(reading.pack.read(reading.splits["train"].spans), pixels)


def test_a_file_that_is_replaced_with_its_size_and_time_kept_is_other_data(tmp_path):
    file = make_images(tmp_path / "data", count=10) / "ant/own.bmp"
    Image.new("RGB", (8, 8), "red").save(file)
    before, status = prepare(tiny(tmp_path / "data", tmp_path)), file.stat()
    Image.new("RGB", (8, 8), "blue").save(file)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert prepare(tiny(tmp_path / "data", tmp_path)).fingerprint != before.fingerprint


@pytest.mark.parametrize("storage", ["runs", "ant/out/runs", ".", "../elsewhere"])
def test_runs_and_the_cache_are_never_taken_for_data(finished, images, tmp_path, storage):
    data = shutil.copytree(images, tmp_path / "data")
    copy_of(finished, data / "runs" if "elsewhere" in storage else data / storage)
    shutil.copytree(images / "ant", data / "cache/digits")
    plan = plan_here(tiny(data, data / storage, f"data.cache={data}/cache"))
    assert plan.run.name == finished[0].run.name
