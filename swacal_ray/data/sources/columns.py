"""The columns of a label table, under the names that people give them."""

from collections.abc import Sequence

from swacal_ray.data.manifest import SPLITS
from swacal_ray.data.split_names import SPLIT_NAMES, among, split_in, words_of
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
LABELS = ("label", "labels", "class", "class_name", "classname", "category", "target")

NO_SPLITS = "none"

_YES, _NO = {"true", "1", "1.0", "yes", "y", "t", "x"}, {"false", "0", "0.0", "no", "n", "f"}
_ONE_HOT = {"0", "1", "0.0", "1.0", "true", "false"}
_SHORT = {"tr": "train", "va": "val", "vl": "val", "te": "test", "ts": "test"}
_OF_SPLITS = {"split", "splits", "partition"}
_FILLERS = {"is", "in", "for", "set", "data", "split", "flag", "use", "used", "image", "img", "sample", "example"}


def title_of(titles: Sequence[str], names: Sequence[str]) -> str | None:
    """The column that has the first of those names."""
    return next((title for name in names for title in titles if column_name(title) == name), None)


def one_hot_labels(table: str, rows: Sequence[Row], titles: Sequence[str]) -> tuple[list[str], list[str]] | None:
    """Each row's label and the columns that gave it, if there is one of ones and zeros for each class."""
    flags = [t for t in titles if not split_in(t) and {row[t].lower() for _, row in rows} <= _ONE_HOT]
    if len(flags) < 2:
        return None
    labels = [[title for title in flags if row[title].lower() in _YES] for _, row in rows]
    if odd := [place for (place, _), own in zip(rows, labels, strict=True) if len(own) != 1]:
        raise InputError(
            f"{table} has no column of labels, and {some(flags)} do not give exactly one in {some(odd, 3)}. "
            "Each example has one label: name its column as data.label_column."
        )
    return [own[0] for own in labels], flags


def splits_of(table: str, rows: Sequence[Row], titles: Sequence[str], named: str | None) -> tuple[list[str], list[str]]:
    """Each row's split, and the columns that gave it: one of names, or flags such as `is_valid`."""
    cells = {title: [row[title] for _, row in rows] for title in ([named] if named else titles)}
    flags = {t: split for t, own in cells.items() if (split := _flagged(t)) and _are_flags(own)}
    listed = {title: splits for title, own in cells.items() if (splits := _listed(title, own, title == named))}
    if not flags or (listed and not named):
        return _from_names(table, rows, listed)
    for title in flags:
        allowed = _YES | _NO if {*map(str.lower, cells[title])} & _NO else _YES | {""}  # a tick, or nothing
        if odd := [place for place, row in rows if row[title].lower() not in allowed]:
            raise InputError(f"{table} has neither yes nor no as its {title} in {some(odd)}. Write 1 or 0 there.")
    rest = "train" if "train" not in flags.values() else "val" if "test" in flags.values() else "test"
    by_rank = sorted(flags, key=lambda title: ("test", "val", "calib", "train").index(flags[title]))
    return [next((flags[t] for t in by_rank if row[t].lower() in _YES), rest) for _, row in rows], by_rank


def _listed(title: str, cells: list[str], is_named: bool) -> list[str]:
    """Each cell's split, which may be empty, if the column is one of splits by its title or by most of its cells."""
    names = {cell: split_in(cell) or _SHORT.get(cell.lower(), "") for cell in set(cells)}
    names |= among(names)
    splits, is_titled = [names[cell] for cell in cells], not _OF_SPLITS.isdisjoint(words_of(title))
    is_filled = "train" in splits and len(set(splits) - {""}) > 1 and 2 * splits.count("") < len(splits)
    return splits if is_named or is_filled or (is_titled and 1 < len(names) <= len(SPLITS)) else []


def _from_names(table: str, rows: Sequence[Row], listed: dict[str, list[str]]) -> tuple[list[str], list[str]]:
    if not listed:
        return ["train"] * len(rows), []
    whole = {title: splits for title, splits in listed.items() if all(splits)} or listed
    (title, splits), *others = whole.items()
    if any(other != splits for _, other in others):
        raise InputError(f"{table} has splits in the columns {some(list(whole))}. Name one as data.split_column.")
    if odd := [f"{place} ({row[title]})" for (place, row), split in zip(rows, splits, strict=True) if not split]:
        raise InputError(
            f"{table} has a split other than train, val, calib or test in {some(odd)}. Correct the column {title}, "
            f"or give data.split_column={NO_SPLITS} to have the splits cut anew."
        )
    return splits, [title]


def _are_flags(cells: list[str]) -> bool:
    """Most, so that one odd cell cannot make the column pass unnoticed."""
    return 2 * sum(cell.lower() in _YES | _NO for cell in cells) > sum(map(bool, cells))


def _flagged(title: str) -> str | None:
    words = [word for word in words_of(title) if word not in _FILLERS]
    is_flag = len(words) == 1 and column_name(title) != "evaluation" and not any(map(str.isdecimal, title))
    return SPLIT_NAMES.get(words[0].removeprefix("is")) if is_flag else None
