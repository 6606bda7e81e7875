import os
import shutil
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from support import make_images, prepare, tiny
from swacal_ray.data import pack as packing
from swacal_ray.data.exact_splits import cut_exactly
from swacal_ray.data.manifest import Example
from swacal_ray.data.splits import find_units
from swacal_ray.errors import InputError

FRACTIONS = {"test": 0.2, "val": 0.1, "calib": 0.05}


def cut(labels, groups=None, digests=None, seed=0):
    groups = groups or [""] * len(labels)
    examples = [Example(str(row), "", "", label, group=groups[row]) for row, label in enumerate(labels)]
    units = find_units(examples, digests or [example.id for example in examples])
    return [example.split for example in cut_exactly(examples, units, FRACTIONS, seed)]


def test_every_class_gives_its_share_and_a_rare_one_reaches_val_and_test():
    labels = ["common"] * 200 + ["rare"] * 3
    counts = Counter(zip(labels, cut(labels), strict=True))
    assert [counts["common", split] for split in ("train", "val", "calib", "test")] == [130, 20, 10, 40]
    assert [counts["rare", split] for split in ("train", "val", "calib", "test")] == [1, 1, 0, 1]


@given(st.integers(0, 10_000))
def test_groups_and_identical_files_never_cross_a_split(seed):
    generator = np.random.default_rng(seed)
    labels, groups, digests = (generator.integers(most, size=120).astype(str).tolist() for most in (3, 60, 600))
    splits = cut(labels, groups, digests, seed)
    assert {"train", "val", "test"} <= set(splits)
    for keys in (groups, digests):
        assert len(set(zip(keys, splits, strict=True))) == len(set(keys))
    assert {label for label, split in zip(labels, splits, strict=True) if split == "train"} == set(labels)


def test_a_few_large_groups_still_give_every_split_one():
    assert Counter(cut(["a", "b"] * 150, [str(row // 100) for row in range(300)])) == dict.fromkeys(
        ("train", "val", "test"), 100
    )


def test_too_few_images_are_refused():
    with pytest.raises(InputError, match="too few examples or groups to cut a test split"):
        cut(["a", "b"])


def test_splits_depend_on_the_split_seed_and_not_on_the_seed(images, tmp_path):
    def val_ids(*words):
        return prepare(tiny(images, tmp_path, *words)).splits["val"].ids

    assert val_ids() == val_ids("seed=5") == val_ids("data.size=12") != val_ids("data.split_seed=5")


def test_supplied_splits_are_kept_and_a_missing_class_shifts_no_label(tmp_path):
    make_images(tmp_path / "data/train", count=10)
    make_images(tmp_path / "data/test", classes=["cat"], count=2, seed=1)
    shutil.copy(tmp_path / "data/train/cat/000.png", tmp_path / "data/test/cat/copy.png")
    dataset = prepare(tiny(tmp_path / "data", tmp_path))
    assert dataset.splits["test"].labels.tolist() == [2, 2]
    assert all(name.startswith("train/") for name in dataset.splits["val"].ids)
    assert "test/cat/copy.png = train/cat/000.png" in dataset.notes[1]
    assert dataset.notes[2] == "The test split has no images of ant, bee."


def test_every_id_gets_its_own_pixels_across_shards(images, tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "_SHARD_EXAMPLES", 32)
    dataset = prepare(tiny(images, tmp_path))
    assert len(list(tmp_path.glob(".cache/*/records-*"))) == 5
    for name, pixels in dataset.load_images().items():
        np.testing.assert_array_equal(pixels, [Image.open(images / file) for file in dataset.splits[name].ids])


def test_a_touched_file_repacks_but_only_changed_content_is_other_data(tmp_path):
    data = make_images(tmp_path / "data", count=6)
    settings = tiny(data, tmp_path)
    first = prepare(settings)
    assert prepare(settings).pack == first.pack
    os.utime(data / "ant/000.png", (0, 0))
    touched = prepare(settings)
    assert (len(list(tmp_path.glob(".cache/*/records-*"))), touched.fingerprint) == (2, first.fingerprint)
    Image.new("RGB", (8, 8)).save(data / "ant/000.png")
    assert prepare(settings).fingerprint != first.fingerprint


def test_calib_gives_rare_classes_and_large_groups_their_chance():
    labels = ["common"] * 1000 + [str(row // 8) for row in range(1000)]
    assert cut(labels)[1000:].count("calib") > 40
    groups = ["large"] * 100 + [""] * 100
    assert "calib" in {cut(["a", "b"] * 100, groups, seed=seed)[0] for seed in range(60)}
