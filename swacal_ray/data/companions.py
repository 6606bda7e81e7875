"""Pictures that only go with others: masks, and optical flow."""

import posixpath
import re
from collections.abc import Collection

_PLURALS = r"masks|segs|segmentations|gt|ground[ _-]?truths?|labels|annotations|outlines|flows"
_KINDS = rf"{_PLURALS}|mask|seg|segmentation|segmented|label|anno|annotation|outline|superpixels|depth|roi"
_KINDS += r"|(?:optical[ _-]?)?flow"
_SHOWN = r"images?|imgs?|pictures|photos|frames|rgb|originals?|raw|scans"
_NUMBER = r"(?:[ _-]?(?:\d+|[xyuv]))?"
_OF_PICTURE = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(.+?)[ _.-]*(?:{_KINDS}){_NUMBER}",
        rf"(.+)[ _.-]+[a-z]+[ _.-]+(?:{_KINDS}){_NUMBER}",
        rf"(?:{_KINDS})[ _.-]*(.+)",
    )
]
_PICTURE_WORD = re.compile(rf"^(?:{_SHOWN})[ _.-]*|[ _.-]*(?:{_SHOWN})$", re.IGNORECASE)
_BESIDE_FOLDER = re.compile(rf"(.+?)[ _.-]+(?:{_PLURALS})", re.IGNORECASE)
_IN_FOLDER = re.compile(rf"(.+)/(?:{_KINDS})", re.IGNORECASE)
_FLOW = re.compile(r"(?:optical[ _-]?)?flow[ _-]?[xyuv]?[ _-]?\d+", re.IGNORECASE)
_FOLDER = re.compile(rf"(?:.*[ _-])?(?:{_KINDS})(?:[ _-]?[xyuv])?", re.IGNORECASE)
_PICTURES = re.compile(rf"(?:.*[ _-])?(?:{_SHOWN})", re.IGNORECASE)


def companions(paths: Collection[str]) -> set[str]:
    """Each needs what it goes with beside it, as a class may well be called `mask`."""
    if not re.search(rf"(?:{_KINDS})[xyuv]?(?![a-z])", "\n".join(paths).lower()):
        return set()
    stems = {path: posixpath.split(posixpath.splitext(path)[0]) for path in paths}
    known = {(folder, bare) for folder, name in stems.values() for bare in (name, _PICTURE_WORD.sub("", name))}
    with_frames = {folder for folder, name in stems.values() if not _FLOW.fullmatch(name)}
    homes = _homes(with_frames)
    found = set()
    for path, (folder, name) in stems.items():
        names = [match[1] for pattern in _OF_PICTURE if (match := pattern.fullmatch(name))]
        twins = {(folder, one) for one in names} | {(homes.get(folder), one) for one in (name, *names)}
        if twins & known or (_FLOW.fullmatch(name) and folder in with_frames):
            found.add(path)

    above = {folder: _with_parents(folder) for folder in set(map(posixpath.dirname, paths))}
    folders = [posixpath.split(folder) for folder in set().union(*above.values())]
    # Not so `no_mask_images/`, which is a class like the `mask/` beside it.
    with_pictures = {parent for parent, name in folders if _PICTURES.fullmatch(name) and "mask" not in name.lower()}
    beside = {
        posixpath.join(parent, name) for parent, name in folders if parent in with_pictures and _FOLDER.fullmatch(name)
    }
    return found | {path for path in paths if beside & above[posixpath.dirname(path)]} if beside else found


def _homes(folders: set[str]) -> dict[str, str]:
    """For each folder of masks, that of their pictures. A lone `Mustang GT/` beside `Mustang/` is a class."""
    inside, beside = (
        {folder: match[1] for folder in folders if (match := pattern.fullmatch(folder)) and match[1] in folders}
        for pattern in (_IN_FOLDER, _BESIDE_FOLDER)
    )
    return inside | beside if len(beside) >= max(2, len(folders) / 3) else inside


def _with_parents(folder: str) -> set[str]:
    names = folder.split("/")
    return {"/".join(names[:count]) for count in range(1, len(names) + 1)}
