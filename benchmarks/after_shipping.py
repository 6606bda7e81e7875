"""How well a shipped model notices drift, and how much a few labels repair.

`python -m benchmarks.after_shipping RUN SAME SHIFTED`. Both are class folders that the run has not been fitted to: one
like its data, and one from elsewhere. The networks see each image once, and every draw reuses their outputs.
"""

import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import swacal_ray
from swacal_ray.calibration.base import Outputs
from swacal_ray.calibration.fitted import Evaluated
from swacal_ray.config.sections import Decide
from swacal_ray.data.corruptions import VARIANTS, corrupt
from swacal_ray.deploy.adapting import adapt
from swacal_ray.deploy.drift import Monitor
from swacal_ray.deploy.loading import load_reference
from swacal_ray.deploy.predictor import Predictor
from swacal_ray.metrics import Ints, Predictions
from swacal_ray.metrics.calibration import equal_width
from swacal_ray.store import Folder

GENERATOR = np.random.default_rng(0)
SIZE, CORRUPTED = 200, 1500


def read(model: Predictor, folder: str) -> tuple[NDArray[np.uint8], Ints]:
    files = sorted(Path(folder).glob("*/*"))
    files = [files[row] for row in GENERATOR.permutation(len(files))]
    return model.preprocess(files), np.array([model.classes.index(file.parent.name) for file in files])


def evaluated(model: Predictor, pixels: NDArray[np.uint8], labels: Ints) -> Evaluated:
    outputs = Outputs.joined([model.outputs(part) for part in np.array_split(pixels, len(pixels) // 200 + 1)])
    return Evaluated(outputs, Predictions([], labels, outputs.logits.numpy(), np.arange(len(labels))))


def watch(monitor: Monitor, title: str, data: Evaluated, draws: int) -> None:
    count = len(data.plain.labels)
    samples = (GENERATOR.permutation(count)[:SIZE] for _ in range(draws))
    whole, *found = (
        monitor.findings(monitor.summary(data.outputs.take(rows), list(map(str, rows))))
        for rows in (np.arange(count), *samples)
    )
    truth, estimate = monitor.model.predictions(data).correct.mean(), whole["estimated_accuracy"]
    errors = [abs(one["estimated_accuracy"] - truth) for one in found if one["estimated_accuracy"] is not None]
    print(
        f"{title:16} accuracy {truth:.1%}, estimated {estimate and round(100 * estimate, 1)};",
        f"{sum(one['drifted'] for one in found)} of {draws} draws drifted;",
        f"{len(errors)} had an estimate, {sum(error > 0.05 for error in errors)} of them over 5 points off",
        flush=True,
    )


def repair(model: Predictor, run: str, data: Evaluated, labels: int, draws: int) -> None:
    old, rows, chosen = load_reference(Folder.at(run)).labelled, [], []
    for order in (GENERATOR.permutation(len(data.plain.labels)) for _ in range(draws)):
        adapted = adapt(model, old, data.take(order[:labels]), np.zeros(labels, bool), Decide(), 0.05)
        both = model.predictions(rest := data.take(order[labels:])), adapted.predictions(adapted.selected, rest)
        rows.append([(p.correct.mean(), p.nll.mean(), equal_width(p.confidence, p.correct, 15).ece) for p in both])
        chosen.append(adapted.selected)
    before, after = np.transpose(rows, (1, 2, 0))
    print(f"{labels} labels, {draws} draws:", {name: chosen.count(name) for name in sorted(set(chosen))})
    for name, was, now in zip(("accuracy", "NLL", "ECE"), before, after, strict=True):
        print(f"  {name} {was.mean():.3f} to {now.mean():.3f} ({now.min():.3f} to {now.max():.3f})")
    print(f"  At worst {(after[1] / before[1]).max():.3f} of the NLL, {(after[0] - before[0]).min():+.3f} in accuracy")


def main(run: str, same: str, shifted: str) -> None:
    model = swacal_ray.load(run)
    monitor, (pixels, labels) = Monitor(model, load_reference(Folder.at(run)).labelled), read(model, same)
    usual, far = evaluated(model, pixels, labels), evaluated(model, *read(model, shifted))
    watch(monitor, "the same", usual, 200)
    watch(monitor, "shifted", far, 100)
    for variant in VARIANTS[1:]:
        spoiled = evaluated(model, corrupt(pixels[:CORRUPTED], variant, GENERATOR), labels[:CORRUPTED])
        watch(monitor, "{} {}".format(*variant), spoiled, 100 if variant == ("blur", 1) else 10)
    repair(model, run, far, 200, 10)
    repair(model, run, far, 30, 50)
    print("Where nothing has shifted:")
    repair(model, run, usual.take(np.arange(min(2000, len(labels)))), 30, 50)


if __name__ == "__main__":
    main(*sys.argv[1:])
