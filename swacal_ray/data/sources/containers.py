"""What sources share whose examples lie inside larger files."""

import json
import posixpath
import threading
from functools import cached_property, lru_cache
from typing import Any, ClassVar

from swacal_ray.data.codec import suffix
from swacal_ray.data.images import SUFFIXES
from swacal_ray.data.listing import Stamps, list_folders, stamp_all
from swacal_ray.data.manifest import INSIDE
from swacal_ray.data.sources.base import Source
from swacal_ray.data.split_names import split_in
from swacal_ray.store import Folder

MOST_BYTES = 2**30
"""Of one example."""
_BLOCK = 2**24
_READING = threading.Lock()  # so that a block is fetched once, and not by every thread


class Container(Source):
    suffixes: ClassVar[tuple[str, ...]]

    @cached_property
    def _place(self) -> tuple[Folder, str | None]:
        """The folder, and the one file in it if that is named."""
        given = self.data.manifest or self.data.path or "."
        return Folder.holding(given) if given.lower().endswith(self.suffixes) else (Folder.at(given), None)

    @cached_property
    def root(self) -> Folder:
        return self._place[0]

    @cached_property
    def files(self) -> Stamps:
        """Those in the folder, in `data/` or in folders for splits. None if they only lie beside other data."""
        root, name = self._place[0].impatient(), self._place[1]
        names = [name] if name else [] if self.data.manifest or self._is_file else self._below(root, "")
        if name and not root.has(name):
            raise FileNotFoundError(f"{name} is not there")
        return {name: stamp or "" for name, stamp in zip(names or [], stamp_all(root, names or []), strict=True)}

    @property
    def _is_file(self) -> bool:
        folder, name = Folder.holding(self.root.url)
        return bool(suffix(name)) and folder.impatient().size(name) is not None

    def _below(self, root: Folder, folder: str) -> list[str] | None:
        here, found = root / folder if folder else root, list[str]()
        folders, own = list_folders(here), {self.storage.url, self.cache.url}
        for name in (name for name in here.names() if (here / name).url not in own):
            path = posixpath.join(folder, name)
            if name.lower().endswith(self.suffixes):
                found.append(path)
            elif suffix(name) in SUFFIXES and folder:
                return None
            elif name in folders and here.size(name) is None:
                if not (name == "data" or split_in(name)) or (inner := self._below(root, path)) is None:
                    return None
                found += inner
        return found


def located(name: str, file: str, stamp: str, position: int, *more: Any) -> str:
    """An example's `source`. Those of one file sort by their position in it, which is the order to read them in."""
    return f"{name}{INSIDE}{json.dumps([file, stamp, f'{position:016d}', *more])}"


def location_of(source: str) -> list[Any]:
    file, stamp, position, *more = json.loads(source.rpartition(INSIDE)[2])
    return [file, stamp, int(position), *more]


def read_stretch(file: str, stamp: str, start: int, size: int) -> bytes:
    """From object storage in large blocks, as the next example will mostly lie in the same."""
    folder, name = Folder.holding(file)
    if folder.is_local or not size:
        return folder.read_ranges([name], [start], [start + size])[0] if size else b""
    with _READING:
        blocks = [_block(file, stamp, number) for number in range(start // _BLOCK, (start + size - 1) // _BLOCK + 1)]
    return b"".join(blocks)[start % _BLOCK : start % _BLOCK + size]


@lru_cache(4)
def _block(file: str, stamp: str, number: int) -> bytes:
    folder, name = Folder.holding(file)
    return folder.read_ranges([name], [number * _BLOCK], [(number + 1) * _BLOCK])[0]
