"""What swacal adds to Ray's own start, and how soon it answers: `python -m benchmarks.startup`."""

import sys
import tempfile
from functools import partial

from benchmarks.measuring import SWACAL, seconds, side_by_side

# On the same private Ray, which starts faster than a stock one and calls no other host.
EMPTY_JOB = """
import sys
from contextlib import ExitStack
import ray.train
from ray.train.torch import TorchTrainer
from swacal_ray.cluster.connect import connect

connect(None, 2, undo := ExitStack())
run = ray.train.RunConfig(storage_path=sys.argv[1])
TorchTrainer(lambda: None, scaling_config=ray.train.ScalingConfig(num_workers=2), run_config=run).fit()
"""


def digits() -> float:
    """From nothing: no packed data, and no MLflow database."""
    with tempfile.TemporaryDirectory() as storage:
        return seconds(*SWACAL, "train", "digits", f"storage={storage}")


def empty_job() -> float:
    with tempfile.TemporaryDirectory() as storage:
        return seconds(sys.executable, "-c", EMPTY_JOB, storage)


if __name__ == "__main__":
    side_by_side({"swacal train digits": digits, "empty job": empty_job}, "s")
    side_by_side({"swacal --help": partial(seconds, *SWACAL, "--help")}, "s", rounds=5)
    side_by_side({"a settings error": partial(seconds, *SWACAL, "train", "digits", "epoch=3", code=2)}, "s", rounds=5)
