"""Every feature through the door that users take, beside what they would otherwise run: `python -m benchmarks.table`.

It makes its own pictures. Each row is one measurement, on a small and on a ten times larger input where that applies.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks import of_jobs, of_training, of_using
from benchmarks.workshop import Workshop

PARTS = {
    "train": of_training.whole_run,
    "predict": of_using.predicting,
    "latency": of_using.latency,
    "commands": of_using.commands,
    "jobs": of_jobs.submitted,
    "score": of_using.scoring,
    "calibrate": of_training.calibrating,
    "conclude": of_training.after_the_last_step,
    "rate": of_training.rate,
    "clips": of_training.clips,
    "study": of_training.study,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"some of {', '.join(PARTS)}")
    parser.add_argument("--photos", type=int, default=5000, help="how many phone-sized JPEGs are predicted")
    parser.add_argument("--keep", help="a folder in which the pictures and the model are kept for the next time")
    given = parser.parse_args()
    print("| Work | swacal | Beside | Ratio | Aim | |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        workshop = Workshop(Path(given.keep or scratch).absolute(), given.photos)
        for part in given.parts:
            for row in PARTS[part](workshop):
                print(row, flush=True)


if __name__ == "__main__":
    main()
