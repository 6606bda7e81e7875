"""Class folders, with or without split folders above them."""

import posixpath
import re
from collections import Counter

from swacal_ray.data.clips import VIDEO_SUFFIXES
from swacal_ray.data.codec import suffix
from swacal_ray.data.images import FOREIGN_SUFFIXES, FROM_DICOM, SUFFIXES
from swacal_ray.data.listing import Stamps, find_clips, find_images, list_files
from swacal_ray.data.manifest import SPLIT_NAMES, Example, Manifest, build_manifest
from swacal_ray.data.sources.base import Source
from swacal_ray.errors import InputError, some
from swacal_ray.store import Folder


class Folders(Source):
    def manifest(self) -> Manifest:
        return read_folders(self.root, bool(self.data.frames), self.storage, self.cache)


def read_folders(root: Folder, clips: bool = False, *own: Folder) -> Manifest:
    """`own` are the folders that swacal writes to, which are never data."""
    files = list_files(root)
    inside = tuple(f"{one}/".removeprefix(f"{root}/") for one in own if one.url.startswith(f"{root}/"))
    hidden = {path: files.pop(path) for path in list(files) if path.startswith(inside)}
    found = _examples(root, files, clips)
    splits = _split_folders(root, list(found))
    examples, unlabelled = [], []
    for path, stamp in sorted(found.items()):
        folders = path.split("/")[:-1]
        split = splits.get(folders.pop(0)) if splits and folders else "train"
        if split and folders:
            examples.append(Example(path, path, stamp, folders[0], split))
        else:
            unlabelled.append(path)

    notes = []
    if strays := sorted(find_clips(hidden) if clips else find_images(hidden)):
        notes.append(f"Left out {len(strays):,} example(s) that lie in `storage` or data.cache: {some(strays, 3)}.")
    if unlabelled:
        notes.append(f"Left out {len(unlabelled):,} example(s) in no class folder of a split: {some(unlabelled, 3)}.")
    # A README beside the class folders is no news, but files inside them that were not read are.
    depth = 2 if splits else 1
    unread = [
        path for path in files.keys() - found if not (posixpath.dirname(path) in found and suffix(path) in SUFFIXES)
    ]
    others = Counter(suffix(path) or "no suffix" for path in unread if path.count("/") >= depth and path[-1] != "/")
    if others:
        kinds = [f"{kind} ({count:,})" for kind, count in sorted(others.items())]
        notes.append(f"Left out files that are not {'clips' if clips else 'images'}: {some(kinds)}.")
    return build_manifest(root, examples, notes)


def _examples(root: Folder, files: Stamps, clips: bool) -> Stamps:
    if foreign := sorted(path for path in files if suffix(path) in FOREIGN_SUFFIXES):
        remedy = FROM_DICOM if suffix(foreign[0]) in (".dcm", ".dicom") else "Convert them to PNG."
        raise InputError(f"{root} holds images in a format that is not read: {some(foreign)}. {remedy}")
    found = find_clips(files) if clips else find_images(files)
    if not found:
        wanted = f"folders of frames or videos ({' '.join(sorted(VIDEO_SUFFIXES))})" if clips else "images"
        hint = " For its videos, use the `videos` recipe." if not clips and find_clips(files) else ""
        raise InputError(f"{root} holds no {wanted}.{hint}")
    if garbled := [ascii(path) for path in found if path != path.encode(errors="replace").decode()]:
        raise InputError(f"File names in {root} that are not UTF-8: {some(garbled)}. Rename them.")
    return found


def _split_folders(root: Folder, paths: list[str]) -> dict[str, str]:
    """The split of each top folder, or nothing if the top folders are classes, as `bus/` and `train/` are."""
    tops = {path.partition("/")[0] for path in paths if "/" in path}
    nested = {path.partition("/")[0] for path in paths if path.count("/") > 1}
    splits = {top: SPLIT_NAMES[top.lower()] for top in sorted(tops) if top.lower() in SPLIT_NAMES}
    if not nested & splits.keys() and (len(splits) < 2 or len(splits) < len(tops)):
        splits = _splits_by_word(paths, nested)
        if not splits:
            return {}
    if not nested & splits.keys():
        raise InputError(
            f"{root} has split folders ({', '.join(splits)}) but no folder for each class in them. "
            "If the labels are in a table, give it as data.manifest."
        )
    for split, count in Counter(splits.values()).items():
        if count > 1:
            twins = " and ".join(top for top in splits if splits[top] == split)
            raise InputError(f"{root} has both {twins}. Keep one, or merge them.")
    return splits


def _splits_by_word(paths: list[str], tops: set[str]) -> dict[str, str]:
    """`seg_train/cat` beside `test_set/cat` are splits too, and must not become the classes."""
    words = {
        top: [SPLIT_NAMES[word] for word in re.findall("[a-z]+", top.lower()) if word in SPLIT_NAMES] for top in tops
    }
    splits = {top: found[0] for top, found in sorted(words.items()) if len(found) == 1}
    classes = [{path.split("/")[1] for path in paths if path.startswith(f"{top}/")} for top in splits]
    return splits if len(set(splits.values())) > 1 and set.intersection(*classes) else {}
