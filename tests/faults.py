"""Failed writes and damaged files, each in turn. The same checks run on a disk and on S3."""

from contextlib import contextmanager, suppress
from unittest import mock

import numpy as np
import pytest

import swacal_ray
from support import HERE, TINY
from swacal_ray.config.load import parse_overrides
from swacal_ray.store import Folder

SMALL = [*TINY, *HERE, "model.name=own_networks:small", "train.epochs=4", "eval.dropout_samples=2", "name=run"]
SMALL += ["data.exact_splits=false", "data.calib_fraction=0.15", "decide.coverage=0.8"]
COMMANDS = [
    (swacal_ray.train, []),
    (swacal_ray.train, ["train.baseline=false", "swa.peak_lr=0.1", "eval.bins=5", "eval.class_bias=true"]),
    (swacal_ray.sweep, ["sweep.peak_lr=0.1,0.05", "eval.class_bias=false"]),
]
PIXELS = np.random.default_rng(0).integers(256, size=(4, 8, 8, 3), dtype=np.uint8)


def command(number, images, storage):
    function, words = COMMANDS[number]
    return function("images", parse_overrides([*SMALL, *words, f"data.path={images}", f"storage={storage}"]))


def answers(run, method=None):
    model = swacal_ray.load(str(run), method)
    return model.method, model.probabilities(PIXELS).tolist(), model.decisions


def bits(run):
    """Every file that holds numbers. The other files hold times and paths."""
    paths = sorted(path[path.index("/run/") + 5 :] for path in run.fs.find(run.url))
    return {path: run.read(path) for path in paths if path.endswith((".safetensors", ".parquet", "model.json"))}


@contextmanager
def failing_once(failed):
    """The first write fails that is not yet in the set `failed`, and joins it."""
    write, counts = Folder.write, {}

    def unreliable(self, name, data):
        path = (self / name).url
        if "/.lease/" not in path and "/.probe" not in path:
            counts[path] = counts.get(path, 0) + 1
            if None not in counts and (path, counts[path]) not in failed:
                counts[None] = failed.add((path, counts[path]))
                raise swacal_ray.StorageError("The disk is full.")
        write(self, name, data)

    with mock.patch.object(Folder, "write", unreliable):
        yield


def check_each_write_may_fail(images, reference, storage):
    """Returns the names of the files whose writes were failed."""
    run, previous, names = storage / "run", None, set()
    for number in range(len(COMMANDS)):
        command(number, images, reference)
        expected, failed = answers(reference / "run"), set()
        assert expected != previous
        while True:
            with suppress(swacal_ray.SwacalError), failing_once(failed):
                before = len(failed)
                command(number, images, storage)
                break
            assert len(failed) == before + 1, "it failed by itself"
            if previous:
                assert answers(run) in (previous, expected)
                assert run.has("report.json")
            else:
                with suppress(swacal_ray.InputError):
                    assert answers(run) == expected
        assert bits(run) == bits(reference / "run")
        previous, names = expected, names | {path.rpartition("/")[2] for path, _ in failed}
    with pytest.raises(swacal_ray.InputError, match="holds a sweep's report"):
        command(0, images, storage)
    return names
