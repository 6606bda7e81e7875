"""The columns of a label table, under the names that people give them."""

from collections.abc import Sequence

from swacal_ray.data.manifest import SPLIT_NAMES
from swacal_ray.data.sources.tree import split_in
from swacal_ray.data.tables import Row, column_name
from swacal_ray.errors import InputError, some

PATHS: tuple[str, ...] = (
    "path",
    "file_name",
    "filename",
    "filepath",
    "file_path",
    "image_path",
    "img_path",
    "file",
    "image",
)
PATHS += ("image_name", "image_id", "img", "video", "video_path", "video_id", "id")
LABELS = ("label", "labels", "class", "class_name", "category", "target")

_YES, _NO = {"true", "1", "1.0", "yes", "y", "t"}, {"false", "0", "0.0", "no", "n", "f"}


def title_of(titles: Sequence[str], names: Sequence[str]) -> str | None:
    """The column that has the first of those names."""
    return next((title for name in names for title in titles if column_name(title) == name), None)


def one_hot_labels(table: str, rows: Sequence[Row], titles: Sequence[str]) -> tuple[list[str], list[str]] | None:
    """Each row's label and the columns that gave it, if there is one of ones and zeros for each class."""
    flags = [t for t in titles if not split_in(t) and {row[t] for _, row in rows} <= {"0", "1", "0.0", "1.0"}]
    if len(flags) < 2:
        return None
    labels = [[title for title in flags if row[title] in _YES] for _, row in rows]
    if odd := [place for (place, _), own in zip(rows, labels, strict=True) if len(own) != 1]:
        raise InputError(
            f"{table} has no column of labels, and {some(flags)} do not give exactly one in {some(odd, 3)}. "
            "Each example has one label: name its column as data.label_column."
        )
    return [own[0] for own in labels], flags


def splits_of(table: str, rows: Sequence[Row], titles: Sequence[str], named: str | None) -> tuple[list[str], list[str]]:
    """Each row's split, and the columns that gave it: one of names, or flags such as `is_valid`."""
    cells = {title: [row[title].lower() for _, row in rows] for title in ([named] if named else titles)}
    names = {title: {cell: split_in(cell) for cell in set(own)} for title, own in cells.items()}
    flags = {t: split for t, own in names.items() if own.keys() <= _YES | _NO and (split := _flagged(t))}
    listed = [
        t for t, own in names.items() if "train" in own.values() and all(own.values()) and len({*own.values()}) > 1
    ]
    listed = [named] if named and not flags else listed
    if len(listed) > 1 and any(
        [names[t][c] for c in cells[t]] != [names[listed[0]][c] for c in cells[listed[0]]] for t in listed
    ):
        raise InputError(f"{table} has splits in the columns {some(listed)}. Name one as data.split_column.")
    if listed:
        splits = [names[listed[0]][cell] for cell in cells[listed[0]]]
        if odd := [
            f"{place} ({row[listed[0]]})" for (place, row), split in zip(rows, splits, strict=True) if not split
        ]:
            raise InputError(f"{table} has a split other than train, val, calib or test in {some(odd)}.")
        return [split or "" for split in splits], listed[:1]
    rest = "train" if "train" not in flags.values() else "val" if "test" in flags.values() else "test"
    by_rank = sorted(flags, key=lambda title: ("test", "val", "calib", "train").index(flags[title]))
    return [next((flags[t] for t in by_rank if cells[t][row] in _YES), rest) for row in range(len(rows))], by_rank


def _flagged(title: str) -> str | None:
    words = [word for word in column_name(title).replace("-", "_").split("_") if word not in ("is", "in", "for", "set")]
    return SPLIT_NAMES.get(words[0].removeprefix("is")) if len(words) == 1 else None
