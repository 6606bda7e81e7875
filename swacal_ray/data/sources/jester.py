"""The Jester gesture data set, as each of its three releases unpacks.

Only the label files and the list of clip folders are read here. Of the five million frames, only those of the
clips that are used are ever looked at.
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

from swacal_ray.data.listing import list_folders
from swacal_ray.data.manifest import Example, Manifest, build_manifest
from swacal_ray.data.sources.base import Source
from swacal_ray.data.tables import Row, plain_spelling, read_rows
from swacal_ray.errors import InputError
from swacal_ray.store import Folder

FRAMES = "20bn-jester-v1"
_UNPACK = f"Unpack all parts together: cat {FRAMES}-?? | tar xz\n"


@dataclass(frozen=True)
class Release:
    train: str
    val: str
    tests: tuple[str, ...]
    """The first that exists is used."""
    classes: str | None
    frames: tuple[str, str, str] = (FRAMES, FRAMES, FRAMES)


_RELEASES = (
    Release(
        "jester-v1-train.csv",
        "jester-v1-validation.csv",
        ("jester-v1-test-answers.csv", "jester-v1-test.csv"),
        "jester-v1-labels.csv",
    ),
    Release("train.csv", "validation.csv", ("test-answers.csv", "test.csv"), "labels.csv"),  # Qualcomm
    Release("Train.csv", "Validation.csv", ("Test.csv",), None, ("Train", "Validation", "Test")),  # Kaggle
)


class Jester(Source):
    @cached_property
    def root(self) -> Folder:
        given = super().root
        is_frames = given.url.endswith(f"/{FRAMES}") and not _find_release(given)
        return Folder.holding(given.url)[0] if is_frames else given  # the labels lie beside the frames

    def fits(self) -> bool:
        return bool(
            self.data.frames and (_find_release(self.root) or any(n.startswith(FRAMES) for n in self.root.names()))
        )

    def manifest(self) -> Manifest:
        return read_jester(self.root)


def read_jester(root: Folder) -> Manifest:
    if not (found := _find_release(root)):
        raise InputError(
            f"{root} has Jester's frames but not its labels. Put jester-v1-train.csv and jester-v1-validation.csv, "
            f"or the labels/ folder, beside {FRAMES}/. {_UNPACK * (FRAMES not in root.names())}"
        )
    release, labels = found
    test = next((name for name in release.tests if labels.has(name)), None)
    tables = {split: (file, _rows(labels / file)) for split, file in (("train", release.train), ("val", release.val))}
    rows = _rows(labels / test) if test else []
    if test and any(row.get("label") for _, row in rows):
        tables["test"] = test, rows
    classes = _classes(labels, release, tables["train"][1])
    clips = {folder: list_folders(root / folder) for folder in set(release.frames)}

    examples, faults, advice = [], [], ""
    seen: dict[str, str] = {}
    for (split, (file, rows)), frames in zip(tables.items(), release.frames, strict=False):
        for place, row in rows:
            clip, label, origin = row["id"], row.get("label", ""), f"{file} {place}: "
            if clip not in clips[frames]:
                faults.append(f"{origin}clip {clip} has no folder under {frames}/")
                advice = _UNPACK if frames == FRAMES else ""
            elif not (name := classes.get(plain_spelling(label))):
                faults.append(f"{origin}clip {clip} has " + (f"the unknown label {label!r}" if label else "no label"))
            elif seen.setdefault(clip, origin) != origin:
                faults.append(f"{origin}clip {clip} is already listed in {seen[clip].removesuffix(': ')}")
            else:
                examples.append(Example(clip, f"{frames}/{clip}", "", name, split, origin=origin))

    note = "The official test clips have no labels, so half of the official validation clips are the test split."
    manifest = build_manifest(root, examples, [] if "test" in tables else [note], faults, advice)
    return replace(manifest, test_from_val="test" not in tables, is_stamped=False)


def _classes(labels: Folder, release: Release, train: list[Row]) -> dict[str, str]:
    """Each class's name by its plain spelling: from the list of classes, or else as most training rows spell it."""
    if release.classes and labels.has(release.classes):
        names = [row["label"] for _, row in read_rows(str(labels / release.classes), ["label"], if_no_header=["label"])]
    else:
        names = [name for name, _ in Counter(row.get("label", "") for _, row in train).most_common()]
    return {plain_spelling(name): name for name in reversed(names) if name}


def _find_release(root: Folder) -> tuple[Release, Folder] | None:
    top = set(root.impatient().names())
    for labels in [root, *(root / name for name in ("labels", "annotations") if name in top)]:
        names = set(labels.names())
        for release in _RELEASES:
            # `train.csv` is a common name, so it counts only beside Jester's frames or their archive.
            has_frames = release.train.startswith("jester") or any(
                name.startswith(release.frames[0]) and "." not in name for name in top
            )
            if {release.train, release.val} <= names and has_frames:
                return release, labels
    return None


def _rows(file: Folder) -> list[Row]:
    return read_rows(file.url, ["id"], ["label"], aliases={"video_id": "id"}, if_no_header=["id", "label"])
