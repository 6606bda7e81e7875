"""Which of several shipped models is the best, by the paired difference in NLL on the test examples that they share."""

from collections import Counter
from collections.abc import Sequence
from itertools import product

import numpy as np
import pyarrow as pa

from swacal_ray.deploy.pairing import Pairs
from swacal_ray.store import Json

LEAST = 20
"""Independent examples, with fewer of which no model is called better."""
_ROUNDING = 1e-6


def rank(records: Sequence[pa.Table], classes: Sequence[list[str]]) -> tuple[int, list[Json]]:
    """The leader, and how each model stands against it: `leads`, `worse`, `better`, `unclear` or `incomparable`."""
    comparisons = max(len(records) * (len(records) - 1) // 2, 1)

    def against(number: int, other: int) -> Json:
        pairs = Pairs.of(records[number], records[other])
        counts = {
            "shared": len(pairs.units),
            "same_examples": len(pairs.units) == len(records[number]) == len(records[other]),
        }
        if set(classes[number]) != set(classes[other]) or len(np.unique(pairs.units)) < LEAST:
            return counts | {"standing": "incomparable"}
        low, high = (differences := pairs.differences(comparisons))["nll"]["interval"]
        standing = "worse" if low > _ROUNDING else "better" if high < -_ROUNDING else "unclear"
        return counts | differences | {"standing": standing}

    key = "digest" if all("digest" in one.column_names for one in records) else "name"
    examples = [
        list(product([frozenset(own)], one[key].to_pylist())) for one, own in zip(records, classes, strict=True)
    ]
    holders = Counter(example for own in examples for example in own)
    # It starts from one that most others can be compared with.
    leader = max(range(len(records)), key=lambda one: np.mean([holders[example] for example in examples[one]] or 0))
    for number in range(len(records)):
        leader = number if against(number, leader).get("nll", {"mean": 0})["mean"] < 0 else leader
    return leader, [{"standing": "leads"} if n == leader else against(n, leader) for n in range(len(records))]
