"""The video pipeline against a DataLoader, its memory at ten times the clips, and the check of Jester's labels.

The clips are made here in Jester's layout and size, by panning over the two photographs that scikit-learn ships.
"""

import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_sample_images

from benchmarks.measuring import memory, side_by_side
from swacal_ray.api import load_settings
from swacal_ray.cluster.stream import RayStream
from swacal_ray.commands.driver import Driver
from swacal_ray.config import Settings
from swacal_ray.data.clips import spread
from swacal_ray.data.dataset import Dataset
from swacal_ray.data.sources import read_manifest
from swacal_ray.data.sources.jester import FRAMES
from swacal_ray.swa.world import World
from swacal_ray.training.loading import load

CLIPS, DISTINCT, LENGTH = 3000, 100, 37
SIZE, SAMPLED, BATCH = 112, 16, 16
JESTER = {"train": 118_562, "validation": 14_787, "test": 14_743}


def write_labels(root: Path, sizes: dict[str, int]) -> list[Path]:
    """Returns the clip folders that the labels name."""
    (root / FRAMES).mkdir(parents=True)
    first = 0
    for split, size in sizes.items():
        lines = [f"{clip};Gesture {clip % 5}\n" for clip in range(first, first + size)]
        (root / f"jester-v1-{split}.csv").write_text("".join(lines))
        first += size
    return [root / FRAMES / str(clip) for clip in range(first)]


def write_clips(root: Path, count: int) -> None:
    photos, generator = load_sample_images().images, np.random.default_rng(0)
    folders = write_labels(root, {"train": count, "validation": 10, "test": 10})
    for number, folder in enumerate(folders):
        folder.mkdir()
        top, left = generator.integers(200, size=2)
        for frame in range(LENGTH):
            file = folder / f"{frame + 1:05d}.jpg"
            if number < DISTINCT:
                window = photos[number % 2][top : top + 200, left + 2 * frame : left + 2 * frame + 352]
                Image.fromarray(window).resize((176, 100)).save(file)
            else:
                file.hardlink_to(folders[number % DISTINCT] / file.name)


class PillowClips(torch.utils.data.Dataset[torch.Tensor]):
    """As people write it by hand, but already decoding only the sampled frames."""

    def __init__(self, root: Path) -> None:
        self.folders = [root / FRAMES / str(clip) for clip in range(CLIPS)]

    def __len__(self) -> int:
        return len(self.folders)

    def __getitem__(self, clip: int) -> torch.Tensor:
        files = sorted(self.folders[clip].iterdir())
        frames = (Image.open(files[k]).convert("RGB") for k in spread(len(files), SAMPLED))
        return torch.from_numpy(np.array([frame.resize((SIZE, SIZE), Image.Resampling.BILINEAR) for frame in frames]))


def settings_for(root: Path) -> Settings:
    return load_settings(
        "videos", {"data.path": root, "storage": f"{root}-runs", "data.calib_fraction": 0, "data.find_copies": False}
    )


@contextmanager
def packed(root: Path) -> Iterator[Dataset]:
    with Driver(settings_for(root)) as driver:
        driver.session  # noqa: B018 - starts Ray
        yield driver.datasets()[0]


def streamed(dataset: Dataset) -> Iterator[torch.Tensor]:
    examples = load(dataset, World(), RayStream(tasks=2, cpus=1), always_stream=True, neighbours=1)["train"]
    return examples.read(np.random.default_rng().permutation(len(examples.labels)), BATCH)


def rate(batches: Iterable[torch.Tensor]) -> float:
    start = time.perf_counter()
    return sum(len(batch) for batch in batches) / (time.perf_counter() - start)


def compare_rates(root: Path) -> None:
    # Forked, as is usual. In this spawned process its workers would be spawned too, and import PyTorch in every round.
    loader = torch.utils.data.DataLoader(PillowClips(root), BATCH, True, num_workers=2, multiprocessing_context="fork")
    start = time.perf_counter()
    with packed(root) as dataset:
        print(f"Starting Ray and packing {CLIPS:,} clips, once: {time.perf_counter() - start:.0f} s")
        starts, ends = dataset.splits["train"].spans.T[2:4]
        print(f"A packed clip takes {np.mean(ends - starts) / 1000:.0f} kB")
        side_by_side({"swacal": lambda: rate(streamed(dataset)), "DataLoader": lambda: rate(loader)}, "clips a second")


def peak_memory(root: Path) -> float:
    """In GB, over this process and all of Ray, while a consumer slower than the decoders reads one epoch."""
    with packed(root) as dataset:
        return max(memory() for _ in streamed(dataset))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        few, many, full = (Path(scratch, name) for name in ("few", "many", "full"))
        write_clips(few, CLIPS // 10)
        write_clips(many, CLIPS)
        # A fresh process for each measurement, and both sets packed before memory is measured.
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
            fresh.submit(compare_rates, many).result()
            _, small, large = fresh.map(peak_memory, (few, few, many))
        print(f"Peak memory: {small:.2f} GB for {CLIPS // 10:,} clips, {large:.2f} GB for {CLIPS:,}")

        for folder in write_labels(full, JESTER):
            folder.mkdir()
        start = time.perf_counter()
        count = len(read_manifest(settings_for(full)).examples)
        print(f"Labels and folders of {count:,} clips checked in {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
