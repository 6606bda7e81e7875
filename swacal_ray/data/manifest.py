"""The manifest: one row for each example, whatever the layout it came from."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from swacal_ray.data.codec import Content
from swacal_ray.errors import InputError, some
from swacal_ray.store import Folder

SPLITS = ("train", "holdout", "val", "calib", "test")
"""`holdout` is cut for a separate confidence network to learn from."""
OPEN = "open"
"""The split of examples whose classes the model never sees."""

INSIDE = "\0"
"""In the source of an example that lies inside a larger file, this stands between its name and its place."""


class Example(NamedTuple):
    id: str
    source: str
    """What it is read by: usually its file or its folder of frames, below the data folder."""
    stamp: str
    """Changes when the file does: its size with its time or ETag."""
    label: str
    split: str = "train"
    group: str = ""
    origin: str = ""
    """Where a label file names it, for messages."""
    extra: tuple[tuple[str, str], ...] = ()
    """The name and cell of each further column of a label file."""

    def fault(self, why: str) -> str:
        return f"{self.origin}{self.source.partition(INSIDE)[0]}: {why}"


@dataclass(frozen=True)
class Manifest:
    root: Folder
    examples: list[Example]
    """Sorted by id, so that the order of a listing or a table changes nothing."""
    classes: list[str]
    notes: list[str]
    """What the user should know about how the files were read."""
    test_from_val: bool = False
    """Whether the test split is to be cut from the validation data, not from the training data."""
    faults: Sequence[str] = ()
    """Rows of a label file that give no example, each with its line and the reason."""
    advice: str = ""
    """What usually mends those."""
    is_stamped: bool = True
    """Else the examples are stamped once it is known which of them are used."""
    read: Callable[[str], Content] | None = None
    """Gives an example's content, from its `source`."""
    code: dict[str, str] = field(default_factory=dict)
    """A hash of that function's code, if it is a user's."""


def further_columns(examples: Sequence[Example]) -> dict[str, list[str]]:
    """Each one's cells, which are empty for examples whose label file lacks it."""
    rows = [dict(example.extra) for example in examples]
    return {title: [row.get(title, "") for row in rows] for title in dict.fromkeys(chain.from_iterable(rows))}


def locate(root: Folder, source: str) -> tuple[Folder, str]:
    """The folder and name by which an example is read. A table may name files outside the data folder."""
    if source.startswith("/") or "://" in source:
        return Folder.holding(source)
    return root, source


def build_manifest(
    root: Folder, examples: Sequence[Example], notes: list[str], faults: Sequence[str] = (), advice: str = ""
) -> Manifest:
    # macOS writes an accent as two code points and other systems as one; it is the same class.
    examples = sorted(example._replace(label=unicodedata.normalize("NFC", example.label)) for example in examples)
    classes = sorted({example.label for example in examples})
    _check_groups(examples)
    return Manifest(root, examples, classes, notes, faults=faults, advice=advice if faults else "")


def check_trainable(manifest: Manifest) -> None:
    root, faults = manifest.root, manifest.faults
    classes = {example.label for example in manifest.examples if example.split == "train"}
    if len(classes) < 2 and faults:
        raise InputError(
            f"{len(faults):,} example(s) cannot be used, and too few remain: {some(faults, 3)}. {manifest.advice}"
        )
    if len(classes) < 2:
        found = f"only the class {min(classes)}" if classes else "no labelled examples"
        raise InputError(
            f"The training data in {root} has {found}; "
            "a classifier needs at least two classes. data.path is the folder that holds one folder for each "
            "class, or train/, val/ and test/ folders that do."
        )
    if strangers := sorted(
        {f"{e.origin}{e.label!r} in {e.split}" for e in manifest.examples if e.label not in classes}
    ):
        raise InputError(
            f"Classes with no training examples: {some(strangers)}. Training has {some(sorted(map(repr, classes)))}."
        )


def check_held_out(manifest: Manifest) -> None:
    """For a checkpoint, which may have been trained on any example that its owner does not vouch for."""
    if any(example.split == "val" for example in manifest.examples):
        return
    if manifest.faults:
        raise InputError(f"No validation example can be used: {some(manifest.faults, 3)}. {manifest.advice}")
    raise InputError(
        "Name validation data that the checkpoint was not trained on: a val/ folder beside train/, or `val` in the "
        "manifest's split column (data.split_column). Examples that it has seen would make any calibration look good."
    )


def _check_groups(examples: Sequence[Example]) -> None:
    splits = defaultdict(set)
    for example in examples:
        if example.group:
            splits[example.group].add(example.split)
    if shared := [f"{group} ({' and '.join(sorted(found))})" for group, found in splits.items() if len(found) > 1]:
        raise InputError(
            f"Groups in more than one split: {some(shared)}. That would flatter the results. "
            "Keep each group in one split, or drop the split column to have the splits cut by group."
        )
