"""A user's own manifest: a table with `path` and `label`, and optionally `split` and `group`."""

import posixpath
import unicodedata

from swacal_ray.data.listing import stamp_all
from swacal_ray.data.manifest import SPLIT_NAMES, Example, Manifest, build_manifest
from swacal_ray.data.tables import Row, plain_spelling, read_rows
from swacal_ray.errors import InputError, some
from swacal_ray.store.folder import Folder


def read_labels(table: str, root: Folder | None = None) -> Manifest:
    """Relative paths start at `root`, or else at the folder of the table."""
    root = root or Folder.holding(table)[0]
    rows = read_rows(table, required=["path", "label"], optional=["split", "group"])
    _check_filled(table, rows, "path", "label", "split")
    if odd := [f"{place} ({row['split']})" for place, row in rows if not _split(row)]:
        raise InputError(f"{table} has a split other than train, val, calib or test in {some(odd)}.")
    for column in ("label", "group"):
        _check_spelling(table, rows, column)

    places: dict[str, str] = {}
    for place, row in rows:
        example_id = _example_id(root, row["path"])
        if places.setdefault(example_id, place) != place:
            raise InputError(f"{table} names {example_id} twice, in {places[example_id]} and {place}. Keep one.")
    name = Folder.holding(table)[1]
    examples, missing = [], []
    for source, stamp, (place, row) in zip(places, stamp_all(root, list(places)), rows, strict=True):
        origin = f"{name} {place}: "
        if stamp:
            examples.append(Example(source, source, stamp, row["label"], _split(row), row.get("group", ""), origin))
        else:
            missing.append(f"{origin}{source}: no such file")
    advice = f"Relative paths start at {root}; data.path sets another folder. "
    return build_manifest(root, examples, [], missing, advice)


def _split(row: dict[str, str]) -> str:
    return SPLIT_NAMES.get(row.get("split", "train").lower(), "")


def _example_id(root: Folder, path: str) -> str:
    if not path.startswith("s3://"):
        path = posixpath.normpath(path.replace("\\", "/"))
    return path.removeprefix(root.url + "/")


def _check_filled(table: str, rows: list[Row], *columns: str) -> None:
    for column in columns:
        if blank := [place for place, row in rows if row.get(column) == ""]:
            raise InputError(f"{table} has no {column} in {some(blank)}. Fill it in, or remove the row.")


def _check_spelling(table: str, rows: list[Row], column: str) -> None:
    """Refuse `Cat` beside `cat`, or `1` beside `1.0`: only the user knows whether those are one thing or two."""
    first: dict[str, tuple[str, str]] = {}
    for place, row in rows:
        text = unicodedata.normalize("NFC", row.get(column, ""))
        other_place, other = first.setdefault(plain_spelling(text), (place, text))
        if other != text:
            raise InputError(
                f"{table} has the {column} {other!r} in {other_place} and {text!r} in {place}. "
                "Spell them alike if they are the same, or clearly apart if they are not."
            )
