"""One sweep over four cycle lengths against four separate runs: `python -m benchmarks.sweep CIFAR10 STORAGE`.

The data is packed beforehand. Each command has its own empty storage, so that none finds a trunk to reuse.
"""

import sys

from benchmarks.measuring import SWACAL, seconds

LENGTHS = ("1", "0.25", "0.5", "2")


def main(data: str, storage: str) -> None:
    def timed(command: str, folder: str, *words: str) -> float:
        places = f"data.path={data}", f"data.cache={storage}/cache", f"storage={storage}/{folder}"
        taken = seconds(*SWACAL, command, "cifar10-sgd", *places, "cluster.workers=2", *words)
        print(f"{folder}: {taken:.0f} s", flush=True)
        return taken

    timed("prepare", "prepare")
    sweep = timed("sweep", "sweep", f"sweep.cycle_epochs={','.join(LENGTHS)}")
    separate = sum(timed("train", f"train-{length}", f"swa.cycle_epochs={length}") for length in LENGTHS)
    print(f"The sweep took {sweep:.0f} s and the four runs {separate:.0f} s: a ratio of {sweep / separate:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
