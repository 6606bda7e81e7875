"""A seeded cut of class folders into `train/`, `validation/` and `test/`, so that every peer gets the same pictures.

`python -m benchmarks.cut SOURCE OUT TRAIN VALIDATION TEST`, with the three sizes. A held-out split that SOURCE lacks is
taken from the end of its shuffled training pictures, so it is the same for every size of `train`.
"""

import random
import shutil
import sys
from pathlib import Path


def shuffled(folder: Path) -> list[Path]:
    files = sorted(folder.glob("*/*"))
    random.Random(0).shuffle(files)
    return files


def cut(source: Path, train: int, validation: int, test: int) -> dict[str, list[Path]]:
    pool, splits = shuffled(source / "train") or shuffled(source), {}
    for name, size in (("test", test), ("validation", validation)):
        if own := shuffled(source / name):
            splits[name] = own[:size]
        else:
            pool, splits[name] = pool[:-size], pool[-size:]
    return splits | {"train": pool[:train]}


def main(source: str, out: str, *sizes: str) -> None:
    Path(out).mkdir()
    for split, files in cut(Path(source), *map(int, sizes)).items():
        for file in files:
            (folder := Path(out, split, file.parent.name)).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, folder)
        print(f"{split}: {len(files)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
