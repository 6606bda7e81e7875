"""Two models on the examples that both have held out."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from swacal_ray.config import fingerprint
from swacal_ray.metrics import Floats, Ints, Predictions
from swacal_ray.metrics.intervals import mean_interval
from swacal_ray.metrics.scores import shared
from swacal_ray.stages.run_folder import RunFolder
from swacal_ray.store import Json


def record_of(predictions: Predictions, classes: list[str], digests: list[str] | None = None) -> pa.Table:
    """How a model did on each example. It names no file, so that it can lie in MLflow."""
    columns = {"name": [fingerprint(name) for name in predictions.ids], "unit": predictions.units}
    columns |= {"label": [classes[label] for label in predictions.labels], "nll": predictions.nll}
    return pa.table(columns | {"correct": predictions.correct} | ({"digest": digests} if digests else {}))


def stored_record(run: RunFolder, report: Json, split: str) -> pa.Table:
    """That of the shipped method. Empty if the run has no such split, or was copied without its predictions."""
    if (path := f"predictions/{report['selected']}.{split}.parquet") not in report["files"] or not run.root.has(path):
        return record_of(Predictions.none(), [])
    table = run.root.read_table(path)
    digests = table["digest"].to_pylist() if "digest" in table.column_names else None
    return record_of(Predictions.from_table(table), report["classes"], digests)


@dataclass(frozen=True)
class Pairs:
    units: Ints
    nll: Floats
    """(n, 2): ours and theirs."""
    right: NDArray[np.bool_]

    @classmethod
    def of(cls, ours: pa.Table, theirs: pa.Table) -> "Pairs":
        """Examples are the same if their content and their label are, or their names where a digest is lacking."""
        key = "digest" if "digest" in ours.column_names and "digest" in theirs.column_names else "name"
        mine, others = (
            list(zip(one[key].to_pylist(), one["label"].to_pylist(), strict=True)) for one in (ours, theirs)
        )
        places = {example: row for row, example in enumerate(others)}
        rows = np.array([(row, places[one]) for row, one in enumerate(mine) if one in places], np.int64).reshape(-1, 2)
        nll, right = (
            np.column_stack([table[name].to_numpy()[own] for table, own in zip((ours, theirs), rows.T, strict=True)])
            for name in ("nll", "correct")
        )
        return cls(ours["unit"].to_numpy()[rows[:, 0]], nll, right)

    def differences(self, comparisons: int = 1) -> Json:
        """Ours less theirs. The intervals of that many `comparisons` hold together."""
        gaps = {"nll": self.nll[:, 0] - self.nll[:, 1], "accuracy": 1.0 * self.right[:, 0] - self.right[:, 1]}
        return {
            name: {"mean": float(gap.mean()), "interval": mean_interval(gap, shared(self.units), comparisons)}
            for name, gap in gaps.items()
        }
