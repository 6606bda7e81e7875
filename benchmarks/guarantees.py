"""Do the guarantees hold on real predictions? `python -m benchmarks.guarantees FILE...`, as for `swacal score`.

Each file stands for the population, from which `val` and `calib` are drawn 200 times.
"""

import sys
from contextlib import suppress
from dataclasses import replace

import numpy as np

from swacal_ray.calibration.guarantees import (
    Evidence,
    UnsupportedError,
    answer_threshold,
    prediction_sets,
    sensitivity_threshold,
    set_threshold,
)
from swacal_ray.metrics import Predictions
from swacal_ray.scoring.files import read_predictions

DRAWS, MAX_ERROR, COVERAGE, SENSITIVITY = 200, 0.02, 0.9, 0.9


def measure(file: str, size: int) -> None:
    everyone, generator = read_predictions(file), np.random.default_rng(0)
    true_prob = np.exp(-everyone.nll) if isinstance(everyone, Predictions) else np.zeros(len(everyone.correct))

    def draw() -> Evidence:
        rows = generator.integers(len(true_prob), size=size)
        return Evidence(
            everyone.confidence[rows],
            everyone.correct[rows],
            true_prob[rows],
            np.zeros(size, np.int64),
            np.arange(size),
            np.zeros(size, bool),
        )

    shares, broken = [], 0
    for _ in range(DRAWS):
        try:
            answered = everyone.confidence >= answer_threshold(draw(), draw(), MAX_ERROR)["threshold"]
        except UnsupportedError:
            shares.append(0.0)
        else:
            shares.append(answered.mean())
            broken += 1 - everyone.correct[answered].mean() > MAX_ERROR
    print(
        f"{file}, {size:,} examples: broken in {broken}, refused in {shares.count(0)}, {np.mean(shares):.1%} answered"
    )

    if isinstance(everyone, Predictions):
        sets = [prediction_sets(everyone.probs, set_threshold(draw(), COVERAGE)["threshold"]) for _ in range(DRAWS)]
        covered = np.mean([kept[np.arange(len(kept)), everyone.labels].mean() for kept in sets])
        print(f"  sets cover {covered:.1%} with {np.mean([kept.sum(axis=1).mean() for kept in sets]):.2f} classes")
        if everyone.probs.shape[1] == 2:
            measure_sensitivity(everyone, size)


def measure_sensitivity(everyone: Predictions, size: int) -> None:
    """For the rarer of two classes."""
    rare, generator, found = int(np.bincount(everyone.labels).argmin()), np.random.default_rng(0), []
    for _ in range(DRAWS):
        calib = replace(
            Evidence.of(everyone).take(generator.integers(len(everyone.labels), size=size)), units=np.arange(size)
        )
        with suppress(UnsupportedError):
            threshold = sensitivity_threshold(calib, SENSITIVITY, ["0", "1"], rare)["threshold"]
            found.append(np.mean(everyone.probs[everyone.labels == rare, rare] >= threshold))
    broken, mean = sum(share < SENSITIVITY for share in found), np.mean(found or [0])
    print(f"  sensitivity: broken in {broken}, refused in {DRAWS - len(found)}, {mean:.1%} found")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        for examples in (1000, 5000):
            measure(name, examples)
