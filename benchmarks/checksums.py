"""What checksums add to training and to loading a model: `python -m benchmarks.checksums CIFAR10`.

For training it is the time inside the functions that seal and check. Loading is timed with and without them.
"""

import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import swacal_ray
from benchmarks.measuring import side_by_side
from swacal_ray.store import seal, tensors

HERE = {"cluster.executor": "local", "tracking.uri": "off"}
RESNET_50 = {"model.name": "resnet50", "model.pretrained": False, "train.epochs": 4, "swa.cycle_epochs": 0.5}
RESNET_50 |= {
    "train.batch_size": 16,
    "train.lr": 1e-4,
    "data.train_size": 64,
    "data.val_size": 50,
    "data.test_size": 50,
}


def share_of_checksums(call: Callable[[], object]) -> float:
    """In percent. It errs on the high side, as a checksum inside `sealed` counts twice."""
    spent = []

    def timed(function: Callable[..., Any], *arguments: Any) -> Any:
        start, result = time.perf_counter(), function(*arguments)
        spent.append(time.perf_counter() - start)
        return result

    with (
        mock.patch.object(zlib, "crc32", partial(timed, zlib.crc32)),
        mock.patch.object(tensors, "sealed", partial(timed, seal.sealed)),
    ):
        timed(call)
    print(f"  {sum(spent[:-1]):.3f} s of {spent[-1]:.2f} s")
    return 100 * sum(spent[:-1]) / spent[-1]


def loading(settings: dict[str, Any]) -> None:
    run = swacal_ray.train("cifar10-sgd", settings | RESNET_50)

    def milliseconds(is_broken: Callable[[bytes], bool]) -> float:
        with mock.patch.object(seal, "is_broken", is_broken):
            start = time.perf_counter()
            swacal_ray.load(run)
            return 1000 * (time.perf_counter() - start)

    rivals = {"ResNet-50": partial(milliseconds, seal.is_broken), "unchecked": partial(milliseconds, lambda _: False)}
    side_by_side(rivals, "ms", rounds=21)


def main(data: str) -> None:
    with tempfile.TemporaryDirectory() as storage:
        settings = HERE | {"data.path": data, "storage": storage}
        print(f"Packing and training: {share_of_checksums(partial(swacal_ray.train, 'cifar10-sgd', settings)):.2f}%")
        loading(settings)


if __name__ == "__main__":
    main(*sys.argv[1:])
