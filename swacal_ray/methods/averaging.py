"""Stochastic weight averaging: one network from many snapshots."""

from collections.abc import Iterable, Mapping

from torch import Tensor

BATCHNORM_IMAGES = 20_000
"""Enough to know each channel's mean to under a hundredth of its spread."""


def average(snapshots: Iterable[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    """The plain mean of every floating-point tensor, summed in float64, one snapshot in memory at a time.

    Whole-number buffers, such as counters and index tables, are copied from the last snapshot.
    """
    sums: dict[str, Tensor] = {}
    last: Mapping[str, Tensor] = {}
    count = 0
    for snapshot in snapshots:
        if count and snapshot.keys() != last.keys():
            raise ValueError(f"Snapshots differ in their keys: {sorted(snapshot.keys() ^ last.keys())}")
        for key, value in snapshot.items():
            if value.is_floating_point():
                sums[key] = sums.get(key, 0) + value.double()
        last, count = snapshot, count + 1
    return {key: (sums[key] / count).to(value.dtype) if key in sums else value for key, value in last.items()}
