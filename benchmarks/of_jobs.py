"""The table's rows about jobs, on a cluster of this one machine. The tests' guard keeps it from calling other hosts."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from benchmarks.workshop import SMALL, Row, Workshop

PROJECT = Path(__file__).parents[1]
_EMPTY = (
    "import sys; from ray.train import RunConfig, ScalingConfig; from ray.train.torch import TorchTrainer; "
    "TorchTrainer(lambda: None, scaling_config=ScalingConfig(num_workers=2), "
    "run_config=RunConfig(storage_path=sys.argv[1])).fit()"
)


def submitted(shop: Workshop) -> Iterator[Row]:
    sys.path.append(str(PROJECT / "tests"))
    support, services = import_module("support"), import_module("services")
    run, out = shop.run, shop.folder / "out.parquet"
    with tempfile.TemporaryDirectory() as scratch, support.Commands(Path(scratch)) as commands:
        services.keep_stock_ray_offline(commands)
        port, dashboard = support.free_port(), support.free_port()
        head = commands.start("ray", "start", "--head", "--block", f"--port={port}", f"--dashboard-port={dashboard}")
        support.wait_for(lambda: "--block" in head.output())
        submit = "ray", "job", "submit", f"--address=http://127.0.0.1:{dashboard}", "--working-dir", ".", "--", "python"

        def took(*command: str | os.PathLike[str]) -> float:
            start = time.perf_counter()
            commands.run(*command, cwd=PROJECT)
            return time.perf_counter() - start

        took(*submit, "-c", "")  # the first job uploads the folder
        ours = took(*submit, "jobs/train.py", "digits", f"storage={scratch}/runs", "tracking.uri=off")
        yield Row(
            "`train digits` as a job", ours, "s", "An empty `TorchTrainer` job", took(*submit, "-c", _EMPTY, scratch)
        )
        for count in (100, 1000):
            words = str(run), str(shop.pictures(count, SMALL)), "--out", str(out)
            ours, here = took(*submit, "jobs/predict.py", *words), took("swacal", "predict", *words)
            yield Row(f"`predict` as a job, {count:,} small JPEGs", ours, "s", "The command", here)
