"""The scoreboard: what `swacal train` ships and how long that takes, beside an earlier release and fastai.

`python -m benchmarks.quality RECIPE DATA [KEY=VALUE]…`. Each seed starts from nothing but the downloaded weights, so
its time includes packing, Ray, the report and MLflow. For peers, DATA needs `train/`, `validation/` and `test/`.
"""

import argparse
import json
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import swacal_ray
from benchmarks.measuring import ROUNDS, SWACAL, seconds

SHOWN = ("probe", "sgd", "swa", "soup")
FASTAI = {"resnet18": ("resnet18.tv_in1k", 5), "dinov2": ("vit_small_patch14_dinov2.lvd142m", 3)}
"""Each network, with its epochs after the frozen one."""
Rows = dict[str, dict[str, float]]


def swacal(checkout: str, recipe: str, data: str, words: list[str], seed: int, storage: Path) -> Rows:
    command = "env", "-C", checkout, *SWACAL, "train", recipe
    places = f"data.path={Path(data).resolve()}", f"storage={storage.resolve()}", "name=run"
    took = seconds(*command, *places, f"seed={seed}", *words)
    report = json.loads((storage / "run/report.json").read_text())
    training = (
        report["cost"]["train_steps"] * report["settings"]["train.batch_size"] / report["speed"]["samples_per_second"]
    )
    print(f"  seed {seed}: {report['splits']}, selected {report['selected']}, {training:.0f} s of training", flush=True)
    methods = report["methods"]
    rows = {name: methods[f"{name}+temperature"] for name in SHOWN if name in methods}
    shipped = {"shipped": methods[report["selected"]]["test"] | {"seconds": took}}
    return shipped | {name: row["test"] | {"val NLL": row["cv_nll"]} for name, row in rows.items()}


def fastai(python: str, network: str, data: str, seed: int, scratch: Path) -> Rows:
    name, epochs = FASTAI[network]
    script, file = Path(__file__).with_name("fastai_peer.py"), scratch / "logits.npz"
    took = seconds(python, str(script), data, name, str(epochs), str(seed), str(file))
    saved = np.load(file)
    temperature = swacal_ray.fit_temperature(saved["validation_labels"], logits=saved["validation"])
    return {"shipped": swacal_ray.score(saved["test_labels"], logits=saved["test"] / temperature) | {"seconds": took}}


def show(title: str, run: Callable[[int, Path], Rows], seeds: range, keep: str | None) -> None:
    print(title, flush=True)
    results = []
    for seed in seeds:
        with tempfile.TemporaryDirectory() as scratch:
            results.append(run(seed, Path(keep, str(seed)) if keep else Path(scratch)))
    for name, first in results[0].items():
        figures = {
            f: [one[name][f] for one in results] for f in ("accuracy", "nll", "ece", "val NLL", "seconds") if f in first
        }
        cells = (f"{f} {statistics.mean(v):.3f} ({min(v):.3f} to {max(v):.3f})" for f, v in figures.items())
        print(f"  {name:8}", *cells, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe")
    parser.add_argument("data")
    parser.add_argument("words", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--seeds", type=int, default=ROUNDS)
    parser.add_argument("--keep", help="a new folder, in which this checkout's runs are kept")
    parser.add_argument("--release", help="a checkout of another release, which gets the same command")
    parser.add_argument("--fastai", metavar="PYTHON", help="that of an environment with fastai and timm")
    parser.add_argument("--networks", nargs="+", choices=FASTAI, default=list(FASTAI), help="for fastai")
    parser.add_argument("--peer-seeds", type=int, default=1)
    given = parser.parse_args()
    command, peer_seeds = (given.recipe, given.data, given.words), range(given.peer_seeds)
    if given.seeds:
        show("swacal", partial(swacal, str(Path(__file__).parents[1]), *command), range(given.seeds), given.keep)
    if given.release:
        show("the other release", partial(swacal, given.release, *command), peer_seeds, None)
    for network in given.networks if given.fastai else ():
        show(f"fastai, {network}", partial(fastai, given.fastai, network, given.data), peer_seeds, None)


if __name__ == "__main__":
    main()
