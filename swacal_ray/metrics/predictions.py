"""A table of predictions, in memory and as it is stored."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

SOFTMAX = "softmax_confidence"
"""The column that stands beside a learned `confidence`, and marks it as one."""
_MANY_CLASSES = 100


@dataclass(frozen=True)
class Predictions:
    ids: list[str]
    labels: Ints
    log_probs: Floats
    """(n, classes). In float32 a softmax rounds to 1 at a logit gap of 17, and the ties spoil every ranking."""
    units: Ints
    """Examples with the same number are not independent: one group, or copies of one file."""
    given_probs: Floats | None = None
    """Where a file gave probabilities. By way of its logarithm, a 0.8 could slip over the edge of its bin."""
    learned: Floats | None = None
    """A network's own estimate that each answer is right."""
    novelty: Floats | None = None
    unknown: NDArray[np.bool_] | None = None
    """Whether the novelty is over the model's threshold."""

    @classmethod
    def none(cls) -> "Predictions":
        return cls([], np.empty(0, np.int64), np.empty((0, 2)), np.empty(0, np.int64))

    @cached_property
    def probs(self) -> Floats:
        return np.exp(self.log_probs) if self.given_probs is None else self.given_probs

    @cached_property
    def confidence(self) -> Floats:
        return self.probs.max(axis=1) if self.learned is None else self.learned

    @cached_property
    def correct(self) -> NDArray[np.bool_]:
        return self.log_probs.argmax(axis=1) == self.labels

    @property
    def nll(self) -> Floats:
        return -self.log_probs[np.arange(len(self.labels)), self.labels]

    @property
    def brier(self) -> Floats:
        """Each example's squared distance from its one-hot label, from 0 to 2."""
        return np.einsum("nk,nk->n", self.probs, self.probs) - 2 * np.exp(-self.nll) + 1

    @property
    def confidence_loss(self) -> Floats:
        """The log loss of the confidence, as a forecast that the answer is right."""
        return -np.log(np.where(self.correct, self.confidence, 1 - self.confidence).clip(min=1e-15))

    def take(self, rows: Ints) -> "Predictions":
        arrays = {f.name: v[rows] for f in fields(self) if isinstance(v := getattr(self, f.name), np.ndarray)}
        return Predictions([self.ids[row] for row in rows] if self.ids else [], **arrays)

    @property
    def is_bulky(self) -> bool:
        return self.log_probs.shape[1] > _MANY_CLASSES

    def to_table(self, precision: type[np.floating] | None = np.float64) -> pa.Table:
        """Without a `precision`, only the answer and the NLL stand in for the `log_probs`."""
        if precision:
            answers = {"log_probs": list_column(self.log_probs.astype(precision, copy=False))}
        else:
            answers = {"prediction": self.log_probs.argmax(axis=1), "nll": self.nll}
        columns = {"id": self.ids, "label": self.labels} | answers | {"confidence": self.confidence}
        beside = {} if self.learned is None else {SOFTMAX: self.probs.max(axis=1)}
        strange = {} if self.novelty is None else {"novelty": self.novelty, "unknown": self.unknown}
        return pa.table(columns | beside | strange | {"unit": self.units})

    @classmethod
    def from_table(cls, table: pa.Table) -> "Predictions":
        learned = table["confidence"].to_numpy() if SOFTMAX in table.column_names else None
        strange = {name: table[name].to_numpy() for name in ("novelty", "unknown") if _is_marked(table)}
        ids, labels, units = table["id"].to_pylist(), table["label"].to_numpy(), table["unit"].to_numpy()
        return cls(
            ids, labels, matrix(table["log_probs"]).astype(np.float64, copy=False), units, learned=learned, **strange
        )


def with_model_id(table: pa.Table, model_id: str) -> pa.Table:
    return table.append_column("model_id", pa.repeat(model_id, len(table)))


def _is_marked(table: pa.Table) -> bool:
    """In format 1, columns of those names were a manifest's text."""
    return "unknown" in table.column_names and table.schema.field("unknown").type == pa.bool_()


def list_column(values: NDArray[np.floating]) -> pa.Array:
    return pa.ListArray.from_arrays(np.arange(len(values) + 1) * values.shape[1], values.ravel())


def matrix(column: pa.ChunkedArray) -> Floats:
    return column.combine_chunks().flatten().to_numpy().reshape(len(column), -1)
