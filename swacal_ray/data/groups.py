"""Groups that the data shows without naming them: in its folders, its file names, or a column of ids."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from swacal_ray.data.manifest import Example, Manifest
from swacal_ray.data.tables import column_name
from swacal_ray.errors import InputError, some

NO_GROUPS, BY_FOLDER = "none", "folder"

_WHO = r"patient|pat|pt|subject|subj|sub|participant|person|user|speaker|signer|actor|case|study|series|exam|scan|slide"
_WHO += r"|wsi|lesion|specimen|animal|mouse|session|recording|rec|video|vid|sequence|seq|track|run|take|camera|cam|site"
_NAMED = re.compile(rf"(?:^|[^a-z])(?:{_WHO})[ _-]?(?:id|no|nr)?[ _#-]?\d+", re.IGNORECASE)
_FOLDER = re.compile(rf".*{_NAMED.pattern}.*|[ps][_-]?\d+", re.IGNORECASE)
_PIECE = r"clip|part|seg|segment|chunk|scene|shot|frame|slice|tile|patch|crop|aug|augmented|view|copy"
_IN_NAMES = (
    re.compile(r"(.+)\.rf\.[0-9a-f]+$"),  # copies that Roboflow exports
    re.compile(r"(.+[_-]g\d+)[_-]c\d+$", re.IGNORECASE),  # as in UCF101
    re.compile(rf"(.*?{_NAMED.pattern})\D.*\d", re.IGNORECASE),
    re.compile(rf"(.+?)[ _.-]+(?:{_PIECE})[ _-]?\d+", re.IGNORECASE),
)
_ID_COLUMN = re.compile(rf"(?:.*[_-])?(?:{_WHO})s?[_-]?(?:id|uid|no|nr|number|name|code)?", re.IGNORECASE)
_LEAST = 3  # groups for each class: with fewer, the names are rather those of the classes
_BEYOND_CHANCE = 10  # repeats of a value, all with its one label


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
    for number, (title, _) in enumerate(examples[0].extra):
        cells = [example.extra[number][1] for example in examples]
        pairs = {(cell, example.label) for cell, example in zip(cells, examples, strict=True) if cell}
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
    named = [next(filter(_FOLDER.fullmatch, names), "") for names in folders]
    if len(set(named) - {""}) >= _LEAST and _repeats(named):
        return _checked(named, examples), "folder"
    inside = [f"/{example.id}".partition(f"/{example.label}/")[2].rpartition("/")[0] for example in examples]
    paths = [f"{example.label}/{name}" if name else "" for example, name in zip(examples, inside, strict=True)]
    if 2 * paths.count("") < len(paths) and _could_be_groups(paths, examples, least=2) and _is_cut(examples):
        raise _unclear("The classes have folders inside them", paths, BY_FOLDER)
    return None


def _by_name(examples: Sequence[Example]) -> tuple[list[str], str] | None:
    """The same beginning in another class is another recording, unless it names a person or the like."""
    stems = [posixpath.splitext(posixpath.basename(example.id))[0] for example in examples]
    for pattern in _IN_NAMES:
        starts = [found[1] if (found := pattern.match(stem)) else "" for stem in stems]
        groups = [s if not s or _NAMED.search(s) else f"{e.label}/{s}" for s, e in zip(starts, examples, strict=True)]
        if _could_be_groups(groups, examples):
            return (groups if pattern is _IN_NAMES[0] else _checked(groups, examples)), "start of their names"
    return None


def _checked(groups: list[str], examples: Sequence[Example]) -> list[str]:
    """Where nearly every group of a supplied split is in `train` too, the numbering may just have begun again."""
    splits = defaultdict(set)
    for group, example in zip(groups, examples, strict=True):
        splits[example.split].add(group)
    anew = [s for s, own in splits.items() if s != "train" and len(own - splits["train"]) <= 0.1 * len(own)]
    if anew:
        raise InputError(
            f"{anew[0]} has the same names as train, such as {some(sorted(splits[anew[0]] - {''}), 3)}. If those are "
            f"the same patients or recordings, split the data by them. If not, give data.group_column={NO_GROUPS}."
        )
    return groups


def _could_be_groups(groups: list[str], examples: Sequence[Example], least: int = _LEAST) -> bool:
    labels = {example.label for group, example in zip(groups, examples, strict=True) if group}
    return bool(labels) and len(set(groups) - {""}) >= least * len(labels) and _repeats(groups)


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
