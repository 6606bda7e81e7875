"""What a tree of folders says of each example: its class, and perhaps its split."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection

from swacal_ray.data.name_groups import GROUP_FOLDER, NAMED
from swacal_ray.data.split_names import SPLIT_NAMES, among, split_in
from swacal_ray.errors import InputError, some

Tree = dict[str, list[str]]
"""By each example's path, the names of those of its folders that are still to be read."""
_BATCH = re.compile(r"(?:fold|batch)[ _-]?\d+", re.IGNORECASE)


def placed(root: str, paths: Collection[str]) -> tuple[dict[str, tuple[str, str]], list[str]]:
    """The class and the split of each path that has both, and notes on the others."""
    notes: list[str] = []
    tree = _without_copies(_unwrapped({path: path.split("/")[:-1] for path in sorted(paths)}), notes)
    tree = _split_first(tree)
    if splits := _split_folders(root, tree):
        parts = {top: _without_copies(_below(tree, top), notes) for top in splits}
        classes = {name for top in splits if splits[top] == "train" for name in _tops(_unwrapped(parts[top]))}
        if not _has_classes_inside_groups(parts.values()):  # else a split's only patient would pass for a wrapper
            parts = {top: _unwrapped(part, classes) for top, part in parts.items()}
    else:
        _check_no_set_inside(root, tree)
        parts, splits = {"": tree}, {"": "train"}
    if level := _has_classes_inside_groups(parts.values()):
        notes.append("The classes are the folders inside those of the patients or the like.")
    result = {
        path: (names[level], splits[top])
        for top, part in parts.items()
        for path, names in part.items()
        if names[level:]
    }
    if strays := sorted({*paths} - result.keys()):
        notes.append(f"Left out {len(strays):,} example(s) in no class folder of a split: {some(strays, 3)}.")
    return result, notes


def _tops(tree: Tree) -> set[str]:
    return {names[0] for names in tree.values() if names}


def _below(tree: Tree, top: str) -> Tree:
    return {path: names[1:] for path, names in tree.items() if names[:1] == [top]}


def _unwrapped(tree: Tree, classes: Collection[str] = ()) -> Tree:
    """Without folders that only hold another, as unpacking makes them. One called `train` says something."""
    while len(tops := _tops(tree)) == 1 and (top := min(tops)) not in classes and _tops(inner := _below(tree, top)):
        if top.lower() in SPLIT_NAMES and not classes and SPLIT_NAMES[top.lower()] != "train":
            break
        tree = inner
    return tree


def _without_copies(tree: Tree, notes: list[str]) -> Tree:
    """A folder that holds the folders which lie beside it is the whole set once more."""
    inside = defaultdict(set)
    for names in tree.values():
        inside[names[0] if names else ""].update(names[1:2])
    tops = _tops(tree)
    copies = {top for top in tops if len(others := tops - {top}) > 1 and others <= inside[top]}
    notes += [f"{top}/ is a copy of the set inside itself." for top in sorted(copies)]
    return {path: names for path, names in tree.items() if not copies.intersection(names[:1])}


def _split_first(tree: Tree) -> Tree:
    """`cat/train/1.png` is read as `train/cat/1.png`."""
    nested = [names for names in tree.values() if names]
    is_swapped = all(len(names) == 2 and names[1].lower() in SPLIT_NAMES for names in nested)
    if (
        not is_swapped
        or len({names[-1] for names in nested}) < 2
        or any(top.lower() in SPLIT_NAMES for top in _tops(tree))
    ):
        return tree
    return {path: names[::-1] for path, names in tree.items()}


def _has_classes_inside_groups(parts: Collection[Tree]) -> bool:
    """As `patient_1/benign/` beside `patient_2/benign/`. Were the patients classes, each split would have them all."""
    paths = [names for part in parts for names in part.values()]
    pairs, tops = {tuple(names[:2]) for names in paths if names[1:]}, [top for part in parts for top in _tops(part)]
    inner, are_nested = {name for _, name in pairs}, 2 * sum(len(names) > 1 for names in paths) > len(paths)
    if not are_nested or len(set(tops)) < max(len(tops), 3) or not 2 <= len(inner) < len(pairs):
        return False
    are_groups = all(NAMED.search(top) or _BATCH.fullmatch(top) for top in tops)
    return are_groups and not any(map(GROUP_FOLDER.fullmatch, inner))


def _check_no_set_inside(root: str, tree: Tree) -> None:
    """Else the folder that holds it would become a class."""
    splits = defaultdict(set)
    for path, names in tree.items():
        for depth, name in enumerate(names[:-1]):
            if name.lower() in SPLIT_NAMES and depth:
                splits[path.rsplit("/", len(names) - depth + 1)[0]].add(SPLIT_NAMES[name.lower()])
    if sets := sorted(folder for folder, found in splits.items() if "train" in found):
        places = some([f"{root}/{one}" for one in sets], 3)
        raise InputError(f"{root} holds a data set with splits beside other folders. Give {places} as data.path.")


def _split_folders(root: str, tree: Tree) -> dict[str, str]:
    """The split of each top folder, or nothing if the top folders are classes, as `bus/` and `train/` are."""
    tops, nested = _tops(tree), {names[0] for names in tree.values() if len(names) > 1}
    splits = among({top: SPLIT_NAMES[top.lower()] for top in sorted(tops) if top.lower() in SPLIT_NAMES})
    by_word = _splits_by_word(tree, nested)
    if by_word.keys() >= splits.keys() and not _twins(by_word):
        splits = by_word
    if not nested & splits.keys() and (len(splits) < 2 or len(splits) < len(tops)):
        splits = by_word
        if not splits:
            return {}
    if not nested & splits.keys():
        raise InputError(
            f"{root} has split folders ({', '.join(splits)}) but no folder for each class in them. "
            "If the labels are in a table, give it as data.manifest."
        )
    if twins := _twins(splits):
        raise InputError(f"{root} has both {' and '.join(twins)}. Keep one, or merge them.")
    return splits


def _twins(splits: dict[str, str]) -> list[str]:
    """The folders that claim one split. Several test sets count as one."""
    counts = Counter(splits.values())
    return [top for top, split in splits.items() if counts[split] > 1 and split != "test"]


def _splits_by_word(tree: Tree, tops: set[str]) -> dict[str, str]:
    """`seg_train/cat` beside `test_set/cat` are splits too, and must not become the classes."""
    splits = among({top: split for top in sorted(tops) if (split := split_in(top))})
    classes = [_tops(_unwrapped(_below(tree, top), ["."])) | _tops(_below(tree, top)) for top in splits]
    return splits if len(set(splits.values())) > 1 and set.intersection(*classes) else {}
