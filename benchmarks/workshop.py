"""The pictures and the model that the table's rows work on, and the rows themselves."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images

from benchmarks.measuring import SWACAL, seconds

PHONE, SMALL = (4032, 3024), (320, 240)
_DISTINCT = 400


@dataclass(frozen=True)
class Row:
    work: str
    ours: float
    unit: str = "s"
    beside: str = ""
    theirs: float = 0
    most: float | None = None
    """The aim for our time: as a ratio to theirs, or by itself if there is nothing beside it."""

    def __str__(self) -> str:
        value = self.ours / self.theirs if self.theirs else self.ours
        other = f"{self.beside}: {self.theirs:.3g} {self.unit} | {value:.2f}" if self.theirs else " | "
        aim = "" if self.most is None else f"{self.most:.3g}" + ("" if self.theirs else f" {self.unit}")
        outcome = "" if self.most is None else "Met" if value <= self.most else "**Missed**"
        return f"| {self.work} | {self.ours:.3g} {self.unit} | {other} | {aim} | {outcome} |"


@dataclass(frozen=True)
class Workshop:
    folder: Path
    photos: int

    def pictures(self, count: int, size: tuple[int, int], classes: int = 4, distinct: int = _DISTINCT) -> Path:
        """Class folders of crops from the two photographs that scikit-learn ships, with a tint and some grain."""
        root, sources = self.folder / f"{count}-{size[0]}-{classes}", load_sample_images().images
        generator, files = np.random.default_rng(count), list[Path]()
        grain = generator.integers(-4, 5, (size[1], size[0], 3), np.int16)
        for number in range(0 if root.exists() else count):
            (file := root / f"c{number % classes}" / f"{number}.jpg").parent.mkdir(parents=True, exist_ok=True)
            if number >= distinct:
                file.hardlink_to(files[number % distinct])
                continue
            top, left, side = generator.integers([0, 0, 60], [220, 380, 200])
            crop = Image.fromarray(sources[number % 2][top : top + side, left : left + side * 4 // 3]).resize(size)
            tint = (40 * np.cos(number % classes * np.array([1.0, 2.3, 3.7]))).astype(np.int16)
            Image.fromarray((np.asarray(crop) + grain + tint).clip(0, 255).astype(np.uint8)).save(file, quality=90)
            files.append(file)
        return root

    @property
    def training(self) -> tuple[str, ...]:
        return "train", "images", f"data.path={self.pictures(300, SMALL)}", f"storage={self.folder}/runs", "name=photos"

    @cached_property
    def run(self) -> Path:
        """Of the `images` recipe, with nothing else given."""
        seconds(*SWACAL, *self.training)
        return self.folder / "runs/photos"
