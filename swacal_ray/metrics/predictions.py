"""A table of predictions, in memory and as it is stored."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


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

    @cached_property
    def probs(self) -> Floats:
        return np.exp(self.log_probs) if self.given_probs is None else self.given_probs

    @cached_property
    def confidence(self) -> Floats:
        return self.probs.max(axis=1)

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

    def with_log_probs(self, log_probs: Floats) -> "Predictions":
        return replace(self, log_probs=log_probs, given_probs=None)

    def to_table(self) -> pa.Table:
        count, classes = self.log_probs.shape
        log_probs = pa.ListArray.from_arrays(np.arange(count + 1) * classes, self.log_probs.ravel())
        columns = {"id": self.ids, "label": self.labels, "log_probs": log_probs, "confidence": self.confidence}
        return pa.table(columns | {"unit": self.units})

    @classmethod
    def from_table(cls, table: pa.Table) -> "Predictions":
        log_probs = table["log_probs"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
        return cls(table["id"].to_pylist(), table["label"].to_numpy(), log_probs, table["unit"].to_numpy())
