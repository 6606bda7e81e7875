"""A search of 24 trials against the same as separate runs under Tune: `python -m benchmarks.search DATA [WORD]…`.

Both start with the data packed and the frozen blocks run. Without DATA, it times the logging of a sweep of 100 trials.
"""

import json
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import swacal_ray
from swacal_ray.api import load_settings
from swacal_ray.cluster.connect import connect
from swacal_ray.commands.driver import Driver
from swacal_ray.config.load import parse_overrides
from swacal_ray.environment import cores
from swacal_ray.metrics import Predictions, nll_difference
from swacal_ray.reporting.records import sweep_records
from swacal_ray.reporting.tracking import Tracker

SPACE = {"train.lr": "1e-5..1e-3", "train.weight_decay": "1e-3..0.5", "swa.cycle_epochs": "1,2"}


def search(data: str, words: list[str], scratch: Path) -> None:
    from ray import tune

    common = {"data.path": data, "data.cache": f"{scratch}/cache", "tracking.uri": "off", "train.optimizer": "adamw"}
    common |= parse_overrides(words)
    swacal_ray.train("images", common | {"storage": f"{scratch}/first", "train.epochs": 4, "train.soup": ""})
    start, over = time.perf_counter(), {f"sweep.over.{key}": values for key, values in SPACE.items()}
    ours = swacal_ray.sweep("images", common | over | {"sweep.trials": 24, "storage": f"{scratch}/sweep"})
    print(f"The sweep: {time.perf_counter() - start:.0f} s, {ours.report['cost']['train_steps']:,} steps", flush=True)
    points = json.loads(next(Path(ours.path).glob("sweep/*.json")).read_text())["points"]

    def trial(config: dict[str, Any]) -> dict[str, Any]:
        own = {"storage": f"{scratch}/{config['number']}", "name": "run", "cluster.executor": "local"}
        report = swacal_ray.train("images", common | points[config["number"]] | own).report
        return {"nll": report["methods"][report["selected"]]["cv_nll"], "steps": report["cost"]["train_steps"]}

    with ExitStack() as undo:
        start = time.perf_counter()
        connect(None, 1, undo)
        tuner = tune.Tuner(
            tune.with_resources(trial, {"cpu": cores()}),
            param_space={"number": tune.grid_search(list(range(len(points))))},
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(storage_path=f"{scratch}/tune", verbose=0),
        )
        results = sorted((one.metrics for one in tuner.fit()), key=lambda metrics: metrics["nll"])
    print(f"Separate runs: {time.perf_counter() - start:.0f} s, {sum(one['steps'] for one in results):,} steps")
    folder = scratch / str(results[0]["config"]["number"]) / "run"
    best = swacal_ray.Run.open(folder)
    val = [Predictions.from_table(run.predictions(split="val")) for run in (ours, best)]
    gap = nll_difference(val[0], val[1])
    print(f"Validation NLL {val[0].nll.mean():.4f} against their best, {val[1].nll.mean():.4f}: {gap}")
    print(f"The separate runs have from {results[0]['nll']:.4f} to {results[-1]['nll']:.4f}")


def logging(scratch: Path) -> None:
    words = {"storage": scratch, "cluster.workers": 1, "train.epochs": 4, "sweep.cycle_epochs": "0.5"}
    report = swacal_ray.sweep("digits", words | {"tracking.uri": "off"}).report
    with Driver(settings := load_settings("digits", words)) as driver:
        plan = driver.plan()
    others = [{"peak_lr": number / 1000, "branch": f"cycles-{number}"} for number in range(1, 100)]
    trials = [row | other for other in ({}, *others) for row in report["trials"]]
    with Tracker(settings, print) as tracker:
        assert tracker.experiment.id  # importing MLflow and making its database are not what is measured
        start, (parent, children) = time.perf_counter(), sweep_records(plan, report | {"trials": trials})
        tracker.finish(parent, children)
        print(f"100 trials as {len(children)} runs: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        search(sys.argv[1], sys.argv[2:], Path(folder)) if sys.argv[1:] else logging(Path(folder))
