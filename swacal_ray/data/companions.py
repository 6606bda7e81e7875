"""Pictures that only go with others: masks, and optical flow."""

import posixpath
import re
from collections.abc import Collection

_KINDS = (
    r"masks?|seg|segs|segmentations?|gt|ground[ _-]?truths?|labels?|annotations?|outlines?|(?:optical[ _-]?)?flows?"
)
_AFTER = re.compile(rf"(.+?)[ _.-]+(?:{_KINDS})(?:[ _-]?(?:\d+|[xyuv]))?", re.IGNORECASE)
_BEFORE = re.compile(rf"(?:{_KINDS})[ _.-]+(.+)", re.IGNORECASE)
_FLOW = re.compile(r"(?:optical[ _-]?)?flow[ _-]?[xyuv]?[ _-]?\d+", re.IGNORECASE)
_FOLDER = re.compile(rf"(?:.*[ _-])?(?:{_KINDS})(?:[ _-]?[xyuv])?", re.IGNORECASE)
_PICTURES = re.compile(r"(?:.*[ _-])?(?:images?|imgs?|pictures|photos|frames|rgb|originals?|scans)", re.IGNORECASE)


def companions(paths: Collection[str]) -> set[str]:
    """Each needs what it goes with beside it, as a class may well be called `mask`."""
    stems = {path: posixpath.splitext(path)[0] for path in paths}
    known, found = set(stems.values()), set()
    with_frames = {posixpath.dirname(stem) for stem in known if not _FLOW.fullmatch(posixpath.basename(stem))}
    for path, stem in stems.items():
        folder, name = posixpath.split(stem)
        match = _AFTER.fullmatch(name) or _BEFORE.fullmatch(name)
        if (match and posixpath.join(folder, match[1]) in known) or (_FLOW.fullmatch(name) and folder in with_frames):
            found.add(path)

    above = {folder: _with_parents(folder) for folder in set(map(posixpath.dirname, paths))}
    folders = [posixpath.split(folder) for folder in set().union(*above.values())]
    # Not so `no_mask_images/`, which is a class like the `mask/` beside it.
    with_pictures = {parent for parent, name in folders if _PICTURES.fullmatch(name) and "mask" not in name.lower()}
    beside = {
        posixpath.join(parent, name) for parent, name in folders if parent in with_pictures and _FOLDER.fullmatch(name)
    }
    return found | {path for path in paths if beside & above[posixpath.dirname(path)]} if beside else found


def _with_parents(folder: str) -> set[str]:
    names = folder.split("/")
    return {"/".join(names[:count]) for count in range(1, len(names) + 1)}
