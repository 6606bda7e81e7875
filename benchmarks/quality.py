"""What `swacal train` ships, and how long that takes: `python -m benchmarks.quality RECIPE DATA [KEY=VALUE]…`.

Each seed starts from nothing but the downloaded weights, so its time includes packing, Ray, the report and MLflow.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import ROUNDS, SWACAL, seconds

SHOWN = ("probe", "sgd", "swa", "soup")


def main(recipe: str, data: str, *words: str) -> None:
    """Three seeds, unless one is given."""
    rows: dict[str, list[dict[str, float]]] = {}
    for seed in range(1 if any(word.startswith("seed=") for word in words) else ROUNDS):
        with tempfile.TemporaryDirectory() as storage:
            places = f"data.path={data}", f"storage={storage}", "name=run"
            took = seconds(*SWACAL, "train", recipe, *places, f"seed={seed}", *words)
            report = json.loads(Path(storage, "run/report.json").read_text())
        print(f"{took:.0f} s, {report['splits']}, selected {report['selected']}", flush=True)
        for title, name in {"shipped": report["selected"], **{name: f"{name}+temperature" for name in SHOWN}}.items():
            if row := report["methods"].get(name):
                rows.setdefault(title, []).append(row["test"] | {"val NLL": row["cv_nll"]})
    for title, seeds in rows.items():
        figures = {name: [seed[name] for seed in seeds] for name in ("accuracy", "nll", "ece", "val NLL")}
        print(
            f"{title:8}",
            *(f"{name} {statistics.mean(v):.3f} ({min(v):.3f} to {max(v):.3f})" for name, v in figures.items()),
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
