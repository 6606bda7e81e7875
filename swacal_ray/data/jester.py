"""The Jester gesture data set, as each of its three releases unpacks.

Only the label files and the list of clip folders are read here. The five million frames are left to the packing tasks.
"""

from dataclasses import dataclass, replace

from swacal_ray.data.labels import check_filled, check_spelling
from swacal_ray.data.listing import list_folders
from swacal_ray.data.manifest import Example, Manifest, build_manifest
from swacal_ray.data.tables import Row, read_rows
from swacal_ray.errors import InputError, some
from swacal_ray.store.folder import Folder

FRAMES = "20bn-jester-v1"
_UNPACK = f"Unpack all parts together: cat {FRAMES}-?? | tar xz"


@dataclass(frozen=True)
class Release:
    train: str
    val: str
    tests: tuple[str, ...]
    """The first that exists is used."""
    frames: tuple[str, str, str] = (FRAMES, FRAMES, FRAMES)


_RELEASES = (
    Release("jester-v1-train.csv", "jester-v1-validation.csv", ("jester-v1-test-answers.csv", "jester-v1-test.csv")),
    Release("train.csv", "validation.csv", ("test-answers.csv", "test.csv")),  # Qualcomm
    Release("Train.csv", "Validation.csv", ("Test.csv",), ("Train", "Validation", "Test")),  # Kaggle
)


def read_jester(root: Folder) -> Manifest | None:
    """None if `root` is not laid out like Jester."""
    if root.url.endswith(f"/{FRAMES}") and not _find_release(root):
        root = Folder.holding(root.url)[0]  # the labels lie beside the frames
    if not (found := _find_release(root)):
        if any(name.startswith(FRAMES) for name in root.names()):
            raise InputError(
                f"{root} has Jester's frames but not its labels. Put jester-v1-train.csv and jester-v1-validation.csv, "
                f"or the labels/ folder, beside {FRAMES}/."
            )
        return None
    release, labels = found
    test = next((name for name in release.tests if labels.has(name)), None)
    files = {"train": release.train, "val": release.val, "test": test}
    clips = {folder: list_folders(root / folder) for folder in set(release.frames)}
    examples: list[Example] = []
    seen: dict[str, str] = {}
    spellings: list[Row] = []
    for (split, file), frames in zip(files.items(), release.frames, strict=True):
        rows = _rows(str(labels / file)) if file else []
        if split == "test" and not any(row.get("label") for _, row in rows):
            continue
        check_filled(str(labels / str(file)), [(place, {"label": ""} | row) for place, row in rows], "id", "label")
        if missing := [f"{place}: clip {row['id']}" for place, row in rows if row["id"] not in clips[frames]]:
            advice = _UNPACK if frames == FRAMES else "Check that the download is whole."
            raise InputError(f"{file} {some(missing, 3)} have no folder under {root / frames}/. {advice}")
        for place, row in rows:
            clip, here = row["id"], f"{file} {place}"
            if seen.setdefault(clip, here) != here:
                raise InputError(f"Clip {clip} is listed twice, in {seen[clip]} and {here}. Keep one.")
            examples.append(Example(clip, f"{frames}/{clip}", clips[frames][clip], row["label"], split))
            spellings.append((here, row))
    check_spelling(str(labels), spellings, "label")

    manifest = build_manifest(root, examples, notes=[])
    if any(example.split == "test" for example in examples):
        return manifest
    note = "The official test clips have no labels, so half of the official validation clips are the test split."
    return replace(manifest, notes=[note], test_from_val=True)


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


def _rows(file: str) -> list[Row]:
    return read_rows(file, ["id"], ["label"], aliases={"video_id": "id"}, if_no_header=["id", "label"])
