"""Copies, many classes, many files and streaming: `python -m benchmarks.size PART [PLACE]`."""

import random
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
from PIL import Image

import swacal_ray
from benchmarks.measuring import SWACAL
from benchmarks.workshop import Workshop
from swacal_ray.api import load_settings
from swacal_ray.data import dataset, duplicates, shard_copies

QUICK = {"model.name": "benchmarks.slight:network", "train.epochs": 4, "swa.cycle_epochs": 0.5, "tracking.uri": "off"}


def copies(scratch: Path, photos: str) -> None:
    """Five copies of each of 300 photos, all with one random label of ten. Only a leak could beat chance."""
    chooser = random.Random(0)
    for number, file in enumerate(chooser.sample(sorted(Path(photos).rglob("*.jpg")), 300)):
        (folder := scratch / "data" / str(chooser.randrange(10))).mkdir(parents=True, exist_ok=True)
        for copy, (scale, quality) in enumerate([(1, 95), (1, 50), (0.8, 80), (0.5, 80), (0.9, 70)]):
            image = (whole := Image.open(file).convert("RGB")).resize([round(scale * side) for side in whole.size])
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if copy == 4 else image
            image.save(folder / f"{chooser.getrandbits(64):x}{number:03}.jpg", quality=quality)
    for data in (Path(photos), scratch / "data"):
        start, finding = time.perf_counter(), partial(_timed, "Finding copies", duplicates.near_copies)
        with mock.patch.object(dataset, "near_copies", finding):
            cut = dataset.Uncut(load_settings("images", {"data.path": data, "storage": scratch / "packed"})).cut({})
        print(f"Packing {data.name} with that: {time.perf_counter() - start:.2f} s")
    places = {(Path(name).stem[-3:], split) for split, own in cut.splits.items() for name in own.ids}
    print(f"300 photos lie in {len(places)} places, if each split of each counts as one")
    for finds in (True, False):
        words: dict[str, object] = {"data.path": scratch / "data", "storage": scratch / str(finds)}
        words["data.find_copies"] = finds
        words |= {"train.epochs": 12, "train.batch_size": 32, "data.test_fraction": 0.3, "tracking.uri": "off"}
        test = swacal_ray.train("cifar10", words).report["methods"]["sgd"]["test"]
        print(f"data.find_copies={finds}: {test['accuracy']:.1%} of {test['n']} test images, where chance is 10%")


def hashes(scratch: Path) -> None:
    sketches = np.random.default_rng(0).integers(-127, 128, (1_000_000, *duplicates.SHAPE), np.int8)
    _timed("A million random sketches", duplicates.near_copies, sketches)


def classes(scratch: Path) -> None:
    data = Workshop(scratch, 0).pictures(27_000, (16, 16), 1000, distinct=27_000)
    run = swacal_ray.train(
        "cifar10-sgd", QUICK | {"data.path": data, "storage": scratch, "model.name": "small_cnn", "data.size": 8}
    )
    rows = sum(count for split, count in run.report["splits"].items() if split != "train")
    print(
        f"{rows:,} held-out examples; {len(run.report['methods']) * rows * 8 / 1000:.0f} MB in float64 for every method"
    )
    for pattern in ("predictions/*", "branches/*/predictions/*"):
        print(f"{pattern}: {sum(file.stat().st_size for file in Path(run.path).glob(pattern)) / 1e6:.0f} MB")


def files(scratch: Path) -> None:
    shop = Workshop(scratch, 0)
    run = swacal_ray.train(
        "cifar10-sgd", QUICK | {"data.path": shop.pictures(2000, (16, 16), 10, 2000), "storage": scratch}
    )
    for count in (50_000, 500_000):
        words = (
            "predict",
            str(run.path),
            str(shop.pictures(count, (16, 16), 100)),
            "--out",
            f"{scratch}/{count}.parquet",
        )
        start, most, process = time.perf_counter(), 0, psutil.Popen([*SWACAL, *words], stderr=subprocess.DEVNULL)
        while process.poll() is None:
            most = max(most, process.memory_info().rss)
            time.sleep(0.1)
        print(f"{count:,} files: exit {process.returncode}, {time.perf_counter() - start:.0f} s, {most / 1e6:.0f} MB")


def requests(scratch: Path, s3: str) -> None:
    """For one epoch, as the S3 client counts them."""
    from s3fs import S3FileSystem

    words = {"data.path": Workshop(scratch, 0).pictures(5000, (32, 32), 10, 5000), "storage": scratch, "data.cache": s3}
    data = dataset.Uncut(load_settings("cifar10", words)).cut({})
    spans = np.random.default_rng(0).permutation(data.splits["train"].spans)
    for way, share in (("A request for each record", 0), ("With shards on the disk", 0.5)):
        spy = mock.patch.object(S3FileSystem, "_call_s3", side_effect=S3FileSystem._call_s3, autospec=True)
        with spy as calls, mock.patch.object(shard_copies, "_SHARE", share):
            for batch in np.array_split(spans, len(spans) // 64):
                data.pack.read(batch)
        print(f"{way}: {calls.call_count:,} requests for {len(spans):,} examples")
        data.pack.copies.remove()


def _timed(what: str, function: object, *arguments: object) -> object:
    assert callable(function)
    start, result = time.perf_counter(), function(*arguments)
    print(f"{what}: {time.perf_counter() - start:.2f} s")
    return result


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        globals()[sys.argv[1]](Path(folder), *sys.argv[2:])
