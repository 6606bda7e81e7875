"""A user's own manifest: a table of files and labels, and optionally splits, groups and whatever else they know."""

import posixpath
import unicodedata
from functools import cached_property

from swacal_ray.config.sections import Data
from swacal_ray.data.listing import stamp_all
from swacal_ray.data.manifest import SPLIT_NAMES, Example, Manifest, build_manifest
from swacal_ray.data.sources.base import Source
from swacal_ray.data.tables import MissingColumnError, Row, column_name, plain_spelling, read_rows
from swacal_ray.errors import InputError, some
from swacal_ray.store import Folder

_NO_GROUPS = "none"
_NO_VALUE = ("", "#N/A", "#REF!", "#VALUE!", "#NAME?", "<NA>")  # what a failed lookup leaves
_PERHAPS_NO_VALUE = ("na", "n/a", "nan", "null")
_USUAL_GROUPS = ("group", "patient", "patient_id", "patientid", "subject", "subject_id", "subjectid")


class LabelTable(Source):
    name = "table"

    @cached_property
    def root(self) -> Folder:
        """Where relative paths start."""
        return Folder.at(self.data.path) if self.data.path else Folder.holding(self.data.manifest or "")[0]

    def fits(self) -> bool:
        return bool(self.data.manifest)

    def manifest(self) -> Manifest:
        if not self.data.manifest:
            raise InputError("data.source=table needs the table, as data.manifest.")
        return read_labels(self.data.manifest, self.data, self.root)


def read_labels(table: str, data: Data, root: Folder) -> Manifest:
    rows, extras, notes = _read(table, data)
    _check_filled(table, rows, "path", "label", "split")
    if any(row.get("group") for _, row in rows):  # merged cells are saved as one value and then blanks
        _check_filled(table, rows, "group", remedy="Give every row its group, or set data.group_column=none.")
    if odd := [f"{place} ({row['split']})" for place, row in rows if not _split(row)]:
        raise InputError(f"{table} has a split other than train, val, calib or test in {some(odd)}.")
    for column in ("label", "group"):
        _check_spelling(table, rows, column)
        if doubtful := [row[column] for _, row in rows if row.get(column, "").lower() in _PERHAPS_NO_VALUE]:
            notes.append(f"{len(doubtful):,} row(s) have the {column} {doubtful[0]}, which counts like any other.")

    places: dict[str, str] = {}
    for place, row in rows:
        example_id = _example_id(root, row["path"])
        if places.setdefault(example_id, place) != place:
            raise InputError(f"{table} names {example_id} twice, in {places[example_id]} and {place}. Keep one.")
    name = Folder.holding(table)[1]
    examples, missing = [], []
    for source, stamp, (place, row), extra in zip(places, stamp_all(root, list(places)), rows, extras, strict=True):
        origin = f"{name} {place}: "
        if stamp:
            group = unicodedata.normalize("NFC", row.get("group", ""))
            examples.append(Example(source, source, stamp, row["label"], _split(row), group, origin, extra))
        else:
            missing.append(f"{origin}{source}: no such file")
    advice = f"Relative paths start at {root}; data.path sets another folder. "
    return build_manifest(root, examples, notes, missing, advice)


def _read(table: str, data: Data) -> tuple[list[Row], list[tuple[tuple[str, str], ...]], list[str]]:
    """The rows under our own column names, each row's further cells, and a note on where groups were found."""
    given = {"path": data.path_column, "label": data.label_column, "split": data.split_column}
    names = {ours: column_name(theirs) for ours, theirs in given.items() if theirs}
    if len(set(names.values())) < len(names):
        raise InputError("Two of the data.…_column settings name the same column.")
    try:
        rows = read_rows(table, list(names.values()), [] if "split" in names else ["split"], keep_others=True)
    except MissingColumnError as error:
        raise InputError(f"{error}\nName your own columns with data.path_column and data.label_column.") from None
    if "split" in rows[0][1] and "split" not in names.values():
        names.setdefault("split", "split")
    others, notes = [title for title in rows[0][1] if title not in names.values()], []
    if group := _group_column(table, data.group_column, others):
        names["group"] = group
        if not data.group_column and column_name(group) != "group":
            notes.append(f"Examples with the same {group} count as one group; data.group_column changes that.")
    ours = [(place, {name: row[title] for name, title in names.items()}) for place, row in rows]
    return ours, [tuple((title, row[title]) for title in others) for _, row in rows], notes


def _group_column(table: str, wanted: str | None, titles: list[str]) -> str | None:
    """Unasked, a column of patients is taken too: left unused, it would put one person's images in two splits."""
    if wanted == _NO_GROUPS:
        return None
    names = [column_name(wanted)] if wanted else _USUAL_GROUPS
    found = [title for name in names for title in titles if column_name(title) == name]
    if wanted and not found:
        raise InputError(
            f"{table} has no column {wanted} for data.group_column. Its further columns: {some(titles, 10)}."
        )
    return found[0] if found else None


def _split(row: dict[str, str]) -> str:
    return SPLIT_NAMES.get(row.get("split", "train").lower(), "")


def _example_id(root: Folder, path: str) -> str:
    if not path.startswith("s3://"):
        path = posixpath.normpath(path.replace("\\", "/"))
    return path.removeprefix(root.url + "/")


def _check_filled(table: str, rows: list[Row], *columns: str, remedy: str = "Fill it in, or remove the row.") -> None:
    for column in columns:
        if blank := [place for place, row in rows if row.get(column) in _NO_VALUE]:
            raise InputError(f"{table} has no {column} in {some(blank)}. {remedy}")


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
