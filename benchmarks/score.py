"""Time and memory of `swacal score`, from a small file to the largest that it is meant for."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.measuring import SWACAL

FILES = [(10_000, 0), (1_000_000, 0), (10_000_000, 0), (5_000, 1000), (50_000, 1000)]


def write(folder: str, rows: int, classes: int) -> Path:
    """A matrix of logits, or with no `classes` a table of top labels."""
    generator = np.random.default_rng(0)
    file = Path(folder, f"{rows}x{classes}.npz" if classes else f"{rows}.csv")
    if classes:
        logits = 3 * generator.standard_normal((rows, classes), np.float32)
        np.savez(file, labels=generator.integers(classes, size=rows), logits=logits)
    else:
        truth, answers = generator.integers(10, size=(2, rows))
        pyarrow.csv.write_csv(
            pa.table({"true_label": truth, "pred_label": answers, "confidence": generator.random(rows)}), file
        )
    return file


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as elsewhere:  # keeps this process small
        for rows, classes in FILES:
            file = elsewhere.submit(write, folder, rows, classes).result()
            start = time.perf_counter()
            process = subprocess.Popen([*SWACAL, "score", file], stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit(f"swacal score failed on {file.name}")
            size, seconds = file.stat().st_size / 1e6, time.perf_counter() - start
            print(f"{file.name} ({size:.1f} MB): {seconds:.1f} s, {usage.ru_maxrss / 1e6:.2f} GB at most")


if __name__ == "__main__":
    main()
