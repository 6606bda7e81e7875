"""Which split each example is in. A run stores that, so that what it held out is never trained on later."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from swacal_ray.config import Settings, fingerprint
from swacal_ray.data.exact_splits import cut_exactly
from swacal_ray.data.manifest import Example, Manifest
from swacal_ray.data.splits import cut_by_hash


@dataclass(frozen=True)
class Cut:
    file: str
    """Its name in a run folder."""
    digests: Sequence[str]
    splits: Sequence[str]
    drawn: Sequence[bool]
    """Whether each example's split was left to the cut, and not supplied."""
    notes: Sequence[str] = ()

    def to_table(self) -> pa.Table:
        return pa.table({"digest": self.digests, "split": self.splits, "drawn": self.drawn})


class Cutter:
    def __init__(self, manifest: Manifest, digests: list[str], units: NDArray[np.int64], settings: Settings) -> None:
        """A checkpoint has seen the training data, so with one all that is cut comes from the validation data."""
        self._examples, self._digests, self._units, data = manifest.examples, digests, units, settings.data
        fractions = {"test": data.test_fraction, "val": data.val_fraction, "calib": settings.calib_fraction}
        fractions["holdout"] = settings.holdout_fraction
        self._passes = [("val", {"test": 0.5})] if manifest.test_from_val else []
        self._passes += [("val" if settings.model.checkpoint else "train", fractions)]
        self._seed = data.split_seed
        supplied = sorted({example.split for example in self._examples} & fractions.keys())
        self.prefix = f"splits-{fingerprint(self._seed, self._passes, supplied, settings.exact_splits)}-"
        """Of the files of all cuts that draw the same splits in the same way."""
        listing = [(example.id, example.label, example.split, example.group) for example in self._examples]
        self.file = f"{self.prefix}{fingerprint(listing, digests)}.parquet"

    def given(self, splits: Sequence[str]) -> Cut:
        sources = {source for source, _ in self._passes}
        return Cut(self.file, self._digests, splits, [example.split in sources for example in self._examples])

    def exactly(self) -> Cut:
        examples = self._examples
        for source, fractions in self._passes:
            examples = cut_exactly(examples, self._units, fractions, self._seed, source)
        return self._of(examples)

    def as_before(self, earlier: Mapping[str, str]) -> Cut:
        """`earlier` has the splits that examples were in before, by their digests."""
        kept, fresh = self.by_hash(earlier), self.by_hash({})
        ours, usual = Counter(kept.splits), Counter(fresh.splits)
        # Growth never does this. New groups that join held-out examples to others do, and so does a part of the data.
        if starved := [split for split in ("train", "val", "test") if ours[split] + 3 < usual[split] / 2]:
            note = f"The splits are cut anew: keeping those of earlier runs would leave too little for {starved[0]}."
            return replace(fresh, notes=[note])
        return kept

    def by_hash(self, earlier: Mapping[str, str]) -> Cut:
        examples, kept = self._examples, [earlier.get(digest) for digest in self._digests]
        for number, (source, fractions) in enumerate(self._passes):
            examples = cut_by_hash(
                examples, self._digests, self._units, fractions, self._seed, source, kept, f"{source}{number}"
            )
        return self._of(examples)

    def knows_any(self, earlier: Mapping[str, str]) -> bool:
        return any(digest in earlier for digest in self._digests)

    def _of(self, examples: Sequence[Example]) -> Cut:
        return self.given([example.split for example in examples])
