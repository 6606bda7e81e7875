"""A user's own manifest: a table of files and labels, and optionally splits, groups and whatever else they know."""

import posixpath
import unicodedata
from collections import defaultdict
from functools import cached_property

from swacal_ray.config.sections import Data
from swacal_ray.data.clips import VIDEO_SUFFIXES
from swacal_ray.data.codec import suffix
from swacal_ray.data.groups import BY_FOLDER, NO_GROUPS
from swacal_ray.data.images import SUFFIXES
from swacal_ray.data.listing import list_files, stamp_all
from swacal_ray.data.manifest import Example, Manifest, build_manifest
from swacal_ray.data.sources.base import Source
from swacal_ray.data.sources.columns import LABELS, NO_SPLITS, PATHS, one_hot_labels, splits_of, title_of
from swacal_ray.data.tables import MissingColumnError, Row, column_name, plain_spelling, read_rows
from swacal_ray.errors import InputError, some
from swacal_ray.store import Folder

_OWN_COLUMNS = "Name your own columns with data.path_column and data.label_column."
_SUFFIXES = SUFFIXES | VIDEO_SUFFIXES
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
    paths = [column_name(data.path_column), *(PATHS if data.path_column == Data().path_column else ())]
    try:
        rows = read_rows(table, [], one_of=paths, keep_others=True)
    except MissingColumnError as error:
        raise MissingColumnError(f"{error}\n{_OWN_COLUMNS}") from None
    labelled, notes = labelled_rows(table, rows, data, title_of(list(rows[0][1]), paths) or "")

    places: dict[str, str] = {}
    for example in labelled:
        example_id = _example_id(root, example.id)
        if places.setdefault(example_id, example.origin) != example.origin:
            raise InputError(
                f"{table} names {example_id} twice, in {places[example_id]} and {example.origin}. Keep one."
            )

    name, examples, missing = Folder.holding(table)[1], [], []
    for (source, stamp), example in zip(files_named(root, list(places)), labelled, strict=True):
        origin = f"{name} {example.origin}: "
        if stamp:
            examples.append(example._replace(id=source, source=source, stamp=stamp, origin=origin))
        else:
            missing.append(f"{origin}{source}")
    advice = f"Relative paths start at {root}; data.path sets another folder. "
    return build_manifest(root, examples, notes, missing, advice)


def labelled_rows(table: str, rows: list[Row], data: Data, path: str) -> tuple[list[Example], list[str]]:
    """The examples, with the cell of the column `path` as their id and the row's place as their origin, and notes."""
    titles, notes = list(rows[0][1]), []
    wanted = [column_name(name) for name in (data.path_column, data.label_column, data.split_column) if name]
    if len(set(wanted)) < len(wanted):
        raise InputError("Two of the data.…_column settings name the same column.")
    if twice := [title for title in titles if column_name(title.rpartition(" (")[0]) in (*wanted, "split")]:
        raise InputError(f"{table} has two columns named {twice[0].rpartition(' (')[0]}. Keep one.")
    is_usual, others = data.label_column == Data().label_column, [title for title in titles if title != path]
    if label := title_of(others, LABELS if is_usual else wanted[1:2]):
        labels, used = [row[label] for _, row in rows], [label]
    elif one_hot := is_usual and one_hot_labels(table, rows, others):
        labels, used = one_hot
    else:
        raise MissingColumnError(f"{table} has no column {wanted[1]}. Its columns: {some(titles, 20)}.\n{_OWN_COLUMNS}")

    others = [title for title in others if title not in used]
    candidates = [] if data.split_column == NO_SPLITS else others
    named = title_of(candidates, wanted[2:] or ["split"])
    if data.split_column not in (None, NO_SPLITS) and not named:
        raise InputError(f"{table} has no column {wanted[2]} for data.split_column. Its columns: {some(titles, 20)}.")
    _check_filled(table, rows, {"path": path, "label": label, "split": named})
    splits, used = splits_of(table, rows, candidates, named)
    notes += [f"The splits are those of the column {some(used)}."] * bool(used and not named)

    others = [title for title in others if title not in used]
    group = _group_column(table, data.group_column, others)
    if group and any(row[group] for _, row in rows):  # merged cells are saved as one value and then blanks
        _check_filled(table, rows, {"group": group}, "Give every row its group, or set data.group_column=none.")
    if group and not data.group_column and column_name(group) != "group":
        notes.append(f"Examples with the same {group} count as one group; data.group_column changes that.")
    groups = [unicodedata.normalize("NFC", row[group]) if group else "" for _, row in rows]
    for what, cells in (("label", labels), ("group", groups)):
        _check_spelling(table, rows, what, cells)
        if doubtful := [cell for cell in cells if cell.lower() in _PERHAPS_NO_VALUE]:
            notes.append(f"{len(doubtful):,} row(s) have the {what} {doubtful[0]}, which counts like any other.")
    return [
        Example(row[path], "", "", name, split, own, place, tuple((title, row[title]) for title in others))
        for (place, row), name, split, own in zip(rows, labels, splits, groups, strict=True)
    ], notes


def with_class_names(examples: list[Example], names: list[str], notes: list[str]) -> list[Example]:
    """Where labels count from 0 into those names. −1 then stands for no label."""
    numbered = {str(number): name for number, name in enumerate(names) if name}
    if not numbered or not {example.label for example in examples} <= {*numbered, "-1"}:
        return examples
    named = [example._replace(label=numbered[example.label]) for example in examples if example.label != "-1"]
    notes += [f"Left out {len(examples) - len(named):,} example(s) without a label."] * (len(named) < len(examples))
    return named


def files_named(root: Folder, names: list[str]) -> list[tuple[str, str | None]]:
    """The file and stamp of each, or why there is none. A name may lack its suffix, and then also its folder."""
    stamps, fitting, files = stamp_all(root, names), defaultdict(set), {}
    if any(not stamp and suffix(name) not in _SUFFIXES for name, stamp in zip(names, stamps, strict=True)) and root.has(
        ""
    ):
        files = {path: stamp for path, stamp in list_files(root).items() if suffix(path) in _SUFFIXES}
    for path in files:
        stem = posixpath.splitext(path)[0]
        fitting[stem].add(path)
        fitting[f"/{posixpath.basename(stem)}"].add(path)

    def found(name: str) -> tuple[str, str | None]:
        first, *others = sorted(fitting.get(name) or fitting.get(f"/{name}") or [""])
        if others:
            return f"{name}: it fits both {first} and {others[0]}", None
        return (first, files[first]) if first else (f"{name}: no such file", None)

    return [(name, stamp) if stamp else found(name) for name, stamp in zip(names, stamps, strict=True)]


def _group_column(table: str, wanted: str | None, titles: list[str]) -> str | None:
    """Unasked, a column of patients is taken too: left unused, it would put one person's images in two splits."""
    if wanted == NO_GROUPS or (wanted == BY_FOLDER and not title_of(titles, [BY_FOLDER])):
        return None
    found = title_of(titles, [column_name(wanted)] if wanted else _USUAL_GROUPS)
    if wanted and not found:
        raise InputError(
            f"{table} has no column {wanted} for data.group_column. Its further columns: {some(titles, 10)}."
        )
    return found


def _example_id(root: Folder, path: str) -> str:
    if "://" not in path:
        path = posixpath.normpath(path.replace("\\", "/"))
    return path.removeprefix(root.url + "/")


def _check_filled(
    table: str, rows: list[Row], columns: dict[str, str | None], remedy: str = "Fill it in, or remove the row."
) -> None:
    for what, title in columns.items():
        if blank := [place for place, row in rows if title and row[title] in _NO_VALUE]:
            raise InputError(f"{table} has no {what} in {some(blank)}. {remedy}")


def _check_spelling(table: str, rows: list[Row], column: str, cells: list[str]) -> None:
    """Refuse `Cat` beside `cat`, or `1` beside `1.0`: only the user knows whether those are one thing or two."""
    first: dict[str, tuple[str, str]] = {}
    for (place, _), cell in zip(rows, cells, strict=True):
        text = unicodedata.normalize("NFC", cell)
        other_place, other = first.setdefault(plain_spelling(text), (place, text))
        if other != text:
            raise InputError(
                f"{table} has the {column} {other!r} in {other_place} and {text!r} in {place}. "
                "Spell them alike if they are the same, or clearly apart if they are not."
            )
