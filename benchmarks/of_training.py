"""The table's rows about training. As a program it runs a command, and notes where its time went."""

import json
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmarks.measuring import SWACAL, seconds

if TYPE_CHECKING:  # as a program, it imports no more than the command does
    from benchmarks.workshop import Row, Workshop

_SMALL_RUN = "cifar10-sgd", "data.exact_splits=false", "train.epochs=4", "swa.cycle_epochs=0.5"


def whole_run(shop: "Workshop") -> Iterator["Row"]:
    from benchmarks.workshop import Row

    shutil.rmtree(shop.folder / "runs", ignore_errors=True)
    whole, spent = _watched(*shop.training)
    yield Row("`train images`, 300 photos", whole, "s", "Its stages' own computing", spent["stages"], 1.15)
    yield Row("After its last step", spent["after"], "s", "The forward passes in that time", spent["passes"], 1.3)


def calibrating(shop: "Workshop") -> Iterator["Row"]:
    import torch
    from torchvision.models import resnet18

    from benchmarks.workshop import SMALL, Row

    for count in (200, 2000):
        with tempfile.TemporaryDirectory() as scratch:
            torch.save(resnet18(num_classes=4).state_dict(), checkpoint := f"{scratch}/model.pt")
            for split, size in (("val", count), ("test", count + 1)):
                shutil.copytree(shop.pictures(size, SMALL, distinct=size), f"{scratch}/data/{split}")
            words = f"model.checkpoint={checkpoint}", f"data.path={scratch}/data", f"storage={scratch}/runs"
            whole, spent = _watched("calibrate", "images", "model.name=resnet18", "data.size=112", *words)
        work = f"`calibrate` a ResNet-18, {2 * count:,} held-out photos"
        yield Row(work, whole, "s", "Its forward passes", spent["passes"])


def after_the_last_step(shop: "Workshop") -> Iterator["Row"]:
    from benchmarks.workshop import Row

    for classes in (10, 1000):
        with tempfile.TemporaryDirectory() as storage:
            data = shop.pictures(10_000, (32, 32), classes, distinct=10_000)
            spent = _watched("train", *_SMALL_RUN, f"data.path={data}", f"storage={storage}")[1]
        work = f"After the last step of `small_cnn`, {classes:,} classes"
        yield Row(work, spent["after"], "s", "The forward passes in that time", spent["passes"], 1.3)


def rate(shop: "Workshop") -> Iterator["Row"]:
    import torch

    from benchmarks import rate
    from benchmarks.references import limit
    from benchmarks.workshop import Row
    from swacal_ray.environment import keep_freed_memory
    from swacal_ray.training.state import Optimization

    data, options = shop.pictures(10_000, (32, 32), 10, distinct=10_000), Optimization(rate.BATCH, weight_decay=5e-4)
    resident = partial(limit, rate.ARCHITECTURE, options, rate.STEPS, torch.device("cpu"))
    for workers, name in ((1, "one worker"), (2, "two workers")):
        with tempfile.TemporaryDirectory() as storage:
            ours = rate.product(str(data), storage, f"cluster.workers={workers}", "tracking.uri=off")
        step = (1000 * rate.BATCH / one for one in (ours, rate.in_new_process(resident, keep_freed_memory)))
        yield Row(f"A training step on {name}", next(step), "ms", "On a resident batch", next(step), 1 / 0.95)


def clips(shop: "Workshop") -> Iterator["Row"]:
    import numpy as np
    import torch

    from benchmarks import video
    from benchmarks.workshop import Row
    from swacal_ray.data.dataset import Uncut
    from swacal_ray.swa.world import World
    from swacal_ray.training.loading import decode_here, load

    with tempfile.TemporaryDirectory() as scratch:
        video.write_clips(root := Path(scratch, "clips"), count := 500)
        examples = load(Uncut(video.settings_for(root)).cut({}), World(), decode_here, True, 1)["train"]
        loader = torch.utils.data.DataLoader(video.PillowClips(root), video.BATCH, sampler=range(count), num_workers=2)
        ours = video.rate(examples.read(np.random.default_rng(0).permutation(count), video.BATCH))
        yield Row("Decoding a clip", 1000 / ours, "ms", "A `DataLoader` and Pillow", 1000 / video.rate(loader), 1 / 3)


def study(shop: "Workshop") -> Iterator["Row"]:
    from benchmarks.workshop import Row

    with tempfile.TemporaryDirectory() as storage:
        yield Row("`study`, one seed", seconds(*SWACAL, "study", "study.seeds=1", f"storage={storage}"), most=120)


def _watched(*words: str) -> tuple[float, dict[str, float]]:
    with tempfile.NamedTemporaryFile() as file:
        whole = seconds(sys.executable, "-m", __name__, file.name, *words)
        return whole, json.load(file)


def _run_watched(file: str, *words: str) -> None:
    from swacal_ray import cli
    from swacal_ray.networks.classifier import Classifier
    from swacal_ray.run import executor
    from swacal_ray.training.state import TrainState

    spent = {"stages": 0.0, "passes": 0.0, "stepped": 0.0, "last": time.perf_counter()}

    def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            start, result = time.perf_counter(), function(*arguments)
            spent[name] += time.perf_counter() - start
            spent.update({"passes": 0, "last": time.perf_counter()} if name == "stepped" else {})
            return result

        return call

    executor.work = timed("stages", executor.work)
    Classifier.forward = timed("passes", Classifier.forward)  # type: ignore[method-assign]
    TrainState.update = timed("stepped", TrainState.update)  # type: ignore[method-assign]
    try:
        cli.main(words)
    finally:
        Path(file).write_text(json.dumps(spent | {"after": time.perf_counter() - spent["last"]}))


if __name__ == "__main__":
    _run_watched(*sys.argv[1:])
