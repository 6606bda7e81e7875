"""Groups that the data shows without naming them: in its folders, its file names, or a column of ids."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from swacal_ray.data.clips import VIDEO_SUFFIXES
from swacal_ray.data.codec import suffix
from swacal_ray.data.manifest import Example, Manifest, further_columns
from swacal_ray.data.name_groups import GROUP_FOLDER, NAMED, WHO, WHO_OR_WHAT, of_counted, of_parts, originals
from swacal_ray.data.tables import column_name
from swacal_ray.errors import InputError, some

NO_GROUPS, BY_FOLDER = "none", "folder"

_AN_ID = r"[_-]?(?:instance[_-]?)?(?:id|uid|no|nr|number|name|code)?"
_ID_COLUMN = re.compile(rf"(?:.*[_-])?(?:{WHO_OR_WHAT})s?{_AN_ID}")
_WHO_COLUMN = re.compile(rf"(?!(?:series|scan)_?n)(?:{WHO}){_AN_ID}|.*[_-](?:{WHO})[_-]?u?id|source_video|pid|mrn")
_LEAST = 3  # groups for each class: with fewer, the names are rather those of the classes
_MANY = 10  # groups in all, where less speaks for them
_BEYOND_CHANCE = 10  # repeats of a value, all with its one label
_INNER_CLASSES = "If the inner folders are the classes, list the files and their labels in a data.manifest."


def with_groups(manifest: Manifest, setting: str | None) -> Manifest:
    """`setting` is `data.group_column`."""
    examples = manifest.examples
    if setting == BY_FOLDER and not any(example.group for example in examples):
        return _grouped(manifest, [posixpath.dirname(example.id) for example in examples], "folder")
    if setting or not examples or any(example.group for example in examples):
        return manifest
    for find in (_by_column, _by_folder, _by_name):
        if found := find(examples):
            return _grouped(manifest, *found)
    return manifest


def _grouped(manifest: Manifest, groups: list[str], what: str) -> Manifest:
    note = (
        f"Examples with the same {what} count as one group, such as {some(sorted(set(groups) - {''}), 3)}. "
        f"data.group_column={NO_GROUPS} turns that off."
    )
    examples = [example._replace(group=group) for example, group in zip(manifest.examples, groups, strict=True)]
    return replace(manifest, examples=examples, notes=[*manifest.notes, note])


def _by_column(examples: Sequence[Example]) -> tuple[list[str], str] | None:
    """Of several, the coarsest: a participant's studies must stay together too."""
    first, classes = dict(examples[0].extra), len({example.label for example in examples})
    columns = {title: cells for title, cells in further_columns(examples).items() if title in first}
    named = sorted((t for t in columns if _WHO_COLUMN.fullmatch(column_name(t))), key=lambda t: len(set(columns[t])))
    for title in dict.fromkeys([*named, *columns]):
        cells = columns[title]
        pairs = {(cell, example.label) for cell, example in zip(cells, examples, strict=True) if cell}
        are_many = len(set(cells)) >= _MANY and len(pairs) > classes
        if title in named and are_many and _repeats(cells):
            return _checked(cells, examples), title
        if len(pairs) > len({cell for cell, _ in pairs}) or not _could_be_groups(cells, examples):
            continue
        if _ID_COLUMN.fullmatch(column_name(title)):
            return cells, title
        if len(list(filter(None, cells))) - len(pairs) >= _BEYOND_CHANCE and _is_cut(examples):
            raise _unclear(f"The column {title} has repeated values that each have one label", cells, title)
    return None


def _by_folder(examples: Sequence[Example]) -> tuple[list[str], str] | None:
    """A folder that is named for a patient or the like, anywhere. Any other counts if it lies inside a class's."""
    folders = [[name for name in example.id.split("/")[:-1] if name != example.label] for example in examples]
    named = [next(filter(GROUP_FOLDER.fullmatch, names), "") for names in folders]
    if len(set(named) - {""}) >= _LEAST and _repeats(named):
        return _checked(named, examples), "folder"
    inside = [f"/{example.id}".partition(f"/{example.label}/")[2].rpartition("/")[0] for example in examples]
    paths = [f"{example.label}/{name}" if name else "" for example, name in zip(examples, inside, strict=True)]
    if 2 * paths.count("") < len(paths) and _could_be_groups(paths, examples, least=2) and _is_cut(examples):
        raise InputError(f"{_unclear('The classes have folders inside them', paths, BY_FOLDER)} {_INNER_CLASSES}")
    return None


def _by_name(examples: Sequence[Example]) -> tuple[list[str], str] | None:
    """A copy goes wherever its original does."""
    stems = [posixpath.splitext(posixpath.basename(example.id))[0] for example in examples]
    copied = originals(stems)
    stems, copies = [one or stem for one, stem in zip(copied, stems, strict=True)], _in_classes(copied, examples)
    if groups := _by_part(stems, examples) or _by_count(stems, examples):
        return [group or original for group, original in zip(groups, copies, strict=True)], "start of their names"
    return (copies, "original") if _could_be_groups(copies, examples) else None


def _by_part(stems: list[str], examples: Sequence[Example]) -> list[str] | None:
    each = (_in_classes(starts, examples) for starts in of_parts(stems))
    return next((_checked(groups, examples) for groups in each if _could_be_groups(groups, examples)), None)


def _by_count(stems: list[str], examples: Sequence[Example]) -> list[str] | None:
    """No word speaks for these, so most examples must share their id, and the user's own splits must not belie it."""
    if not _is_cut(examples):
        return None
    in_classes = {(stem, example.label) for stem, example in zip(stems, examples, strict=True)}
    begin_anew = len(set(stems)) < 0.9 * len(in_classes)
    for starts in of_counted(stems, any_start=suffix(examples[0].id) in VIDEO_SUFFIXES):
        groups = _in_classes(starts, examples) if begin_anew else starts
        count, files = len(set(groups) - {""}), {pair for pair in zip(groups, stems, strict=True) if pair[0]}
        are_many = _MANY <= count <= 2 * len(files) / 3 and 2 * groups.count("") < len(groups)
        is_respected = all(share < 0.5 for share in _shares_in_train(groups, examples).values())
        if are_many and _could_be_groups(groups, examples) and is_respected:
            return groups
    return None


def _in_classes(starts: list[str], examples: Sequence[Example]) -> list[str]:
    """The same beginning in another class is another recording, unless it names a person or the like."""
    return [s if not s or NAMED.search(s) else f"{e.label}/{s}" for s, e in zip(starts, examples, strict=True)]


def _checked(groups: list[str], examples: Sequence[Example]) -> list[str]:
    """Where nearly every group of a supplied split is in `train` too, the numbering may just have begun again."""
    if split := next((split for split, share in _shares_in_train(groups, examples).items() if share >= 0.9), None):
        names = sorted({group for group, e in zip(groups, examples, strict=True) if e.split == split and group})
        raise InputError(
            f"{split} has the same names as train, such as {some(names, 3)}. If those are "
            f"the same patients or recordings, split the data by them. If not, give data.group_column={NO_GROUPS}."
        )
    return groups


def _shares_in_train(groups: list[str], examples: Sequence[Example]) -> dict[str, float]:
    """For each held-out split, the share of its groups that `train` has too."""
    splits = defaultdict(set)
    for group, example in zip(groups, examples, strict=True):
        splits[example.split].update([group] if group else [])
    train = splits.pop("train", set())
    return {split: len(own & train) / len(own) for split, own in splits.items() if own}


def _could_be_groups(groups: list[str], examples: Sequence[Example], least: int = _LEAST) -> bool:
    """Counted within one split, as names may begin with that."""
    found = {(example.split, group, example.label) for group, example in zip(groups, examples, strict=True) if group}
    most = max(Counter(split for split, _ in {one[:2] for one in found}).values(), default=0)
    return bool(found) and most >= least * len({label for *_, label in found}) and _repeats(groups)


def _repeats(groups: list[str]) -> bool:
    return max(Counter(filter(None, groups)).values(), default=0) > 1


def _is_cut(examples: Sequence[Example]) -> bool:
    """Whether a split that counts is left to be cut."""
    return not {"val", "test"} <= {example.split for example in examples}


def _unclear(what: str, groups: list[str], setting: str) -> InputError:
    return InputError(
        f"{what}, such as {some(sorted(set(groups) - {''}), 4)}. If each is one patient, recording or the like, it "
        f"must stay in one split: give data.group_column={setting}. If not, give data.group_column={NO_GROUPS}."
    )
