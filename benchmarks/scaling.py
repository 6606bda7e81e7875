"""Time and peak memory of `swacal train` at ten times the images, and the snapshots: `python -m benchmarks.scaling`."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measuring import SWACAL, memory, seconds, side_by_side, summary

# In memory the larger set would take 0.83 GB. Both have several shards, so Ray Data packs both.
STREAMED = "model.name=benchmarks.slight:network", "data.size=96", "data.stream=true", "train.epochs=2", "swa.start=0.5"
# Twenty snapshots take 1.3 GB.
HEAVY = "model.name=benchmarks.slight:heavy", "data.size=8", "train.lr=0.001", "train.epochs=2", "train.batch_size=4"


def write_images(folder: Path, count: int) -> Path:
    generator = np.random.default_rng(0)
    for number in range(count):
        (folder / str(number % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(generator.integers(256, size=(16, 16, 3), dtype=np.uint8)).save(
            folder / f"{number % 2}/{number}.png"
        )
    return folder


def run(data: Path, words: tuple[str, ...], peaks: list[float]) -> float:
    with tempfile.TemporaryDirectory() as storage, ThreadPoolExecutor(1) as thread:
        places = f"data.path={data}", f"storage={storage}", "tracking.uri=off"
        command, peak = (
            thread.submit(seconds, *SWACAL, "train", "images", *places, *words),
            0.0,
        )
        while not command.done():
            peak = max(peak, memory())
            time.sleep(1)
    peaks.append(peak)
    return command.result()


def compare(runs: dict[str, tuple[Path, tuple[str, ...]]]) -> None:
    peaks: dict[str, list[float]] = {name: [] for name in runs}
    side_by_side({name: partial(run, data, words, peaks[name]) for name, (data, words) in runs.items()}, "s")
    for name, values in peaks.items():
        print(f"  {name}: {summary(values)} GB at the peak")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        tiny, few, many = (write_images(Path(scratch, str(count)), count) for count in (220, 3000, 30_000))
        compare({"30,000 images": (many, STREAMED), "3,000 images": (few, STREAMED)})
        compare({f"{n} snapshots": (tiny, (*HEAVY, "swa.start=0.5", f"swa.cycle_epochs={1 / n}")) for n in (20, 2)})
