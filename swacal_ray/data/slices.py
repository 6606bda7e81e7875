"""A split's rows by the values of one column of the manifest, such as a site or a scanner."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from swacal_ray.data.tables import column_name, plain_spelling
from swacal_ray.errors import InputError, some

MOST_SLICES = 100


def slices(columns: Mapping[str, list[str]], wanted: str) -> dict[str, NDArray[np.int64]]:
    """The rows of each value. `Site A` and `site a` are one, under the spelling that comes first."""
    matches = [cells for name, cells in columns.items() if column_name(name) == column_name(wanted)]
    if len(matches) != 1:
        have = (
            f"The manifest's further columns: {some(list(columns), 10)}."
            if columns
            else "It takes a column of data.manifest."
        )
        raise InputError(f"eval.slice_by={wanted} names {'several columns' if matches else 'no column'}. {have}")
    spellings: dict[str, str] = {}
    rows = defaultdict(list)
    for row, cell in enumerate(matches[0]):
        rows[spellings.setdefault(plain_spelling(cell), cell or "(blank)")].append(row)
    if len(rows) > MOST_SLICES:
        raise InputError(f"eval.slice_by={wanted} has {len(rows):,} values, and a report takes up to {MOST_SLICES}.")
    return {value: np.array(rows[value]) for value in sorted(rows)}
