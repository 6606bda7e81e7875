"""The steady training rate of the whole product on CPUs: `python -m benchmarks.rate CIFAR10`.

swacal's figure is the one in its own report, so it includes validation, snapshots and checkpoints.
"""

import json
import sys
import tempfile
import uuid
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import torch

from benchmarks.measuring import SWACAL, seconds, side_by_side
from benchmarks.references import limit, plain_loop
from swacal_ray.environment import keep_freed_memory
from swacal_ray.networks.architecture import Architecture
from swacal_ray.training.state import Optimization

ARCHITECTURE, BATCH, STEPS = Architecture("small_cnn", 10, 32, dropout=0.1), 128, 200
SHORT: tuple[str, ...] = "train.epochs=3", "swa.cycle_epochs=0.5", "train.baseline=false", "data.test_size=100"
SHORT += "data.train_size=22000", "data.val_size=2500"  # half of each, so validation keeps its share


def product(data: str, storage: str, *words: str) -> float:
    name, places = uuid.uuid4().hex, (f"data.path={data}", f"storage={storage}")
    seconds(*SWACAL, "train", "cifar10-sgd", f"name={name}", *places, *SHORT, *words)
    return json.loads(Path(storage, name, "report.json").read_text())["speed"]["samples_per_second"]


def in_new_process(measure: Callable[[], float], tuning: Callable[[], None] | None) -> float:
    with ProcessPoolExecutor(1, get_context("spawn"), tuning) as process:
        return process.submit(measure).result()


def main(data: str) -> None:
    cpu = torch.device("cpu")
    at_limit = partial(limit, ARCHITECTURE, Optimization(BATCH, weight_decay=5e-4), STEPS, cpu)
    plain = partial(plain_loop, Path(data, "train"), ARCHITECTURE, BATCH, STEPS, cpu)
    with tempfile.TemporaryDirectory() as storage:
        seconds(*SWACAL, "prepare", "cifar10-sgd", f"data.path={data}", f"storage={storage}", *SHORT)
        rivals = {
            "swacal train": partial(product, data, storage),
            "limit": partial(in_new_process, at_limit, keep_freed_memory),  # it gets every tuning that swacal has
            "with two workers": partial(product, data, storage, "cluster.workers=2"),
            "plain loop": partial(in_new_process, plain, None),
        }
        side_by_side(rivals, "samples a second", rounds=5)


if __name__ == "__main__":
    main(*sys.argv[1:])
