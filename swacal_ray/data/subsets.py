"""Seeded parts of a data set: a closed set of classes, and splits of a given size."""

import difflib
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from swacal_ray.config import Settings
from swacal_ray.data.manifest import OPEN, Example, Manifest
from swacal_ray.data.splits import lot
from swacal_ray.errors import InputError, some


def choose(manifest: Manifest, settings: Settings) -> Manifest:
    """The examples that are worth packing. Those of the other classes become the open set."""
    data, classes = settings.data, _closed_classes(manifest.classes, settings)
    closed = set(classes)
    inside = [example for example in manifest.examples if example.label in closed]
    outside = [example for example in manifest.examples if example.label not in closed]
    supplied = {example.split for example in inside}

    # The open set is there to be told from the test split, so it comes from the same place.
    source = next((split for split in ("test", "val") if any(e.split == split for e in outside)), "train")
    others = [example._replace(split=OPEN) for example in outside if example.split == source]
    chosen = [others[row] for row in thin(others, data.test_size, data.split_seed)]

    is_cut = settings.calib_fraction or settings.holdout_fraction
    if "val" in supplied and ("test" in supplied or manifest.test_from_val) and not is_cut:
        train = [example for example in inside if example.split == "train"]  # nothing will be cut from these
        inside = [example for example in inside if example.split != "train"]
        chosen += [train[row] for row in thin(train, data.train_size, data.split_seed)]
    notes = manifest.notes
    if outside:
        counts = [f"{name} ({count:,})" for name, count in sorted(Counter(e.label for e in outside).items())]
        notes = [*notes, f"{len(counts)} other classes are kept apart as the open set: {some(counts)}."]
    return replace(manifest, examples=sorted(chosen + inside), classes=classes, notes=notes)


def thin(examples: Sequence[Example], size: int | None, seed: int) -> list[int]:
    """The positions of `size` examples, or of all if there are no more, with each class in its proportion."""
    if size is None or size >= len(examples):
        return list(range(len(examples)))
    totals, seen = Counter(example.label for example in examples), Counter[str]()
    ranks = {}
    for row in sorted(range(len(examples)), key=lambda row: lot(seed, examples[row].id)):
        label = examples[row].label
        ranks[row] = seen[label] / totals[label]  # 0 for each class's first, so that no class is left out
        seen[label] += 1
    return sorted(sorted(ranks, key=ranks.__getitem__)[:size])


def _closed_classes(classes: list[str], settings: Settings) -> list[str]:
    """In the order of the network's outputs."""
    data = settings.data
    named = list(dict.fromkeys(unicodedata.normalize("NFC", name) for name in data.classes))
    # A checkpoint may know classes that this data lacks. Where the data has others too, that is rather a slip.
    for name in [] if settings.model.checkpoint and set(classes) <= set(named) else named:
        if name not in classes:
            nearest = difflib.get_close_matches(name, classes, n=1, cutoff=0)[0]
            raise InputError(f"data.classes names {name!r}, which the data does not have. Did you mean {nearest!r}?")
    for name in sorted(set(classes) - set(named)) if settings.model.checkpoint else []:
        if alike := difflib.get_close_matches(name, named, n=1, cutoff=0.75):
            raise InputError(
                f"The data has the label {name!r}, and data.classes only {alike[0]!r}. Spell them alike if they are "
                "the same, or clearly apart if they are not."
            )
    return named or sorted(sorted(classes, key=lambda name: lot(data.split_seed, name))[: data.class_count])
