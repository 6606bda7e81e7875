"""Lists files, each with a stamp that changes when the file does."""

import os
import posixpath
import stat
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from swacal_ray.config import fingerprint
from swacal_ray.data import images
from swacal_ray.data.clips import ANIMATED, FOREIGN_VIDEO_SUFFIXES, VIDEO_SUFFIXES
from swacal_ray.data.codec import suffix
from swacal_ray.data.manifest import locate
from swacal_ray.store import Folder

Stamps = dict[str, str]
_LEASE = ".lease"  # which every run folder has
_VERSIONS = ("ETag", "etag", "generation", "blob_id", "mtime", "modify", "last_modified", "modified", "created")
"""What drivers call that which changes with a file."""


def list_files(root: Folder) -> Stamps:
    """By path below `root`. Links are followed, and left out are run folders and what systems hide.

    An empty folder is listed with a slash at its end.
    """
    if root.is_local:
        return {path: "" if path.endswith("/") else _stamp_of(f"{root.url}/{path}") for path in walk(root)}
    found = root.impatient().request(lambda: root.fs.find(root.url, detail=True))
    prefix = root.fs._strip_protocol(root.url).rstrip("/") + "/"
    paths = {path.removeprefix(prefix): info for path, info in found.items() if not path.endswith("/")}
    runs = tuple(path.partition(f"/{_LEASE}/")[0] + "/" for path in paths if f"/{_LEASE}/" in path)
    shown = (path for path in paths if not path.startswith(runs) and not any(map(is_hidden, path.split("/"))))
    return {path: _remote_stamp(paths[path]) for path in shown}


def list_folders(root: Folder) -> set[str]:
    """The folders directly in `root`, without looking inside."""
    if not root.is_local or not root.has(""):
        return set(root.names())
    return {entry.name for entry in os.scandir(root.url) if entry.is_dir()}


def find_images(files: Stamps) -> Stamps:
    return {path: stamp for path, stamp in files.items() if suffix(path) in images.SUFFIXES}


def find_clips(files: Stamps) -> Stamps:
    """Video files, and folders of images. Pictures that lie beside videos are thumbnails, not frames.

    Empty folders and videos of other formats are included, so that they are reported and not passed over.
    """
    videos = {path: stamp for path, stamp in files.items() if suffix(path) in VIDEO_SUFFIXES | FOREIGN_VIDEO_SUFFIXES}
    pictures = find_images(files)
    # Frames are seldom kept as GIFs, so those are clips themselves, unless they are previews beside other videos.
    if not videos and pictures and all(suffix(path) == ANIMATED for path in pictures):
        return pictures
    frames = defaultdict(list)
    for path, stamp in sorted(pictures.items()):
        frames[posixpath.dirname(path)].append((path, stamp))
    beside_videos = {posixpath.dirname(path) for path in videos}
    children = Counter(posixpath.dirname(folder) for folder in frames if folder)
    # Of a folder's pictures and its folders, the more numerous are taken: not a cover, and not a clip's `thumbs/`.
    folders = {folder for folder in frames.keys() - beside_videos if len(frames[folder]) > children[folder]}
    folders |= {path[:-1] for path in files if path.endswith("/") and path.count("/") > 1}
    return videos | {f: fingerprint(frames[f]) for f in folders if not f or posixpath.dirname(f) not in folders}


def stamp_all(root: Folder, sources: Sequence[str]) -> list[str | None]:
    """The stamp of each named file or folder of frames, or None where there is none."""

    def stamp(source: str) -> str | None:
        folder, name = locate(root, source)
        target = folder / name
        try:
            if folder.is_local:
                status = Path(target.url).stat()
                file = None if stat.S_ISDIR(status.st_mode) else _local_stamp(status)
            else:
                info = folder.impatient().request(lambda: folder.fs.info(target.url))
                file = None if info["type"] == "directory" else _remote_stamp(info)
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None
        return file or fingerprint(list_files(target))

    if root.is_local:
        return list(map(stamp, sources))
    with ThreadPoolExecutor(32) as threads:
        return list(threads.map(stamp, sources))


def walk(root: Folder, prefix: str = "", above: frozenset[str] = frozenset()) -> Iterator[str]:
    """The paths that `list_files` gives for a local folder, sorted. Only the names of one folder are held at a time."""
    if (real := os.path.realpath(folder := (root / prefix).url)) in above:  # a link back to a parent
        return
    names = sorted(f"{entry.name}/" if entry.is_dir() else entry.name for entry in os.scandir(folder))
    if prefix and f"{_LEASE}/" in names:
        return
    names = [name for name in names if not is_hidden(name.removesuffix("/"))]
    if prefix and not names:
        yield prefix
    for name in names:
        yield from walk(root, prefix + name, above | {real}) if name.endswith("/") else [prefix + name]


def _stamp_of(file: str) -> str:
    try:
        return _local_stamp(os.stat(file))  # noqa: PTH116
    except OSError:  # a broken link is listed too, and is then reported as unreadable
        return _local_stamp(os.lstat(file))


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini")


def _local_stamp(status: os.stat_result) -> str:
    """Copying and unpacking can set the time of modification back, but not that of the change."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _remote_stamp(info: dict[str, Any]) -> str:
    return f"{info['size']}:{next((info[key] for key in _VERSIONS if info.get(key)), None)}"
