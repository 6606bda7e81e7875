"""Lists files, each with a stamp that changes when the file does."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from swacal_ray.data.manifest import locate
from swacal_ray.errors import InputError
from swacal_ray.store.folder import Folder, StorageError


def list_files(root: Folder) -> dict[str, str]:
    """Stamps by path below `root`. Links are followed, and what operating systems hide is left out."""
    try:
        if root.is_local:
            return dict(_walk(root.url, "", frozenset()))
        found = root.impatient().request(lambda: root.fs.find(root.url, detail=True))
    except (StorageError, OSError) as error:
        raise InputError(f"data.path={root} cannot be listed: {error.__cause__ or error}") from None
    prefix = root.url.removeprefix("s3://") + "/"
    paths = {path.removeprefix(prefix): info for path, info in found.items() if not path.endswith("/")}
    return {path: _s3_stamp(info) for path, info in paths.items() if not any(map(_is_hidden, path.split("/")))}


def stamp_files(root: Folder, ids: Sequence[str]) -> list[str | None]:
    """The stamp of each named file, or None where there is no such file."""

    def stamp(example_id: str) -> str | None:
        folder, name = locate(root, example_id)
        url = (folder / name).url
        try:
            if folder.is_local:
                return _local_stamp(Path(url).stat())
            return _s3_stamp(folder.impatient().request(lambda: folder.fs.info(url)))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (StorageError, OSError, ValueError) as error:
            raise InputError(f"{url} cannot be read: {error.__cause__ or error}") from None

    if root.is_local:
        return list(map(stamp, ids))
    with ThreadPoolExecutor(32) as threads:
        return list(threads.map(stamp, ids))


def _walk(folder: str, prefix: str, above: frozenset[str]) -> Iterator[tuple[str, str]]:
    real = os.path.realpath(folder)
    if real in above:  # a link back to a parent
        return
    for entry in os.scandir(folder):
        if _is_hidden(entry.name):
            continue
        if entry.is_dir():
            yield from _walk(entry.path, f"{prefix}{entry.name}/", above | {real})
        else:  # a broken link is listed too, and is then reported as unreadable
            yield prefix + entry.name, _local_stamp(entry.stat(follow_symlinks=entry.is_file()))


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini")


def _local_stamp(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}"


def _s3_stamp(info: dict[str, Any]) -> str:
    return f"{info['size']}:{info.get('ETag')}"
