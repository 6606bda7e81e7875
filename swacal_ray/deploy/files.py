"""What `swacal predict` reads, and what it writes. Neither is ever held whole."""

import os
import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from swacal_ray.data.codec import Codec, suffix
from swacal_ray.data.images import SUFFIXES
from swacal_ray.data.listing import find_clips, list_files, walk
from swacal_ray.data.manifest import locate
from swacal_ray.data.sources.columns import PATHS, title_of
from swacal_ray.data.sources.label_table import files_named
from swacal_ray.data.tables import TABLES, read_rows, text_lines
from swacal_ray.errors import InputError, StorageError, some
from swacal_ray.redact import redact_uri
from swacal_ray.store import Folder, read_input
from swacal_ray.store.spreadsheet import CsvWriter

Listing = Callable[[], Iterator[tuple[str, str]]]
"""Gives the id of each example, and where it lies."""
Part = tuple[list[str], list[str]]
"""The same for some of them."""
_ROW_GROUP_BYTES = 2**22


@dataclass(frozen=True)
class Inputs:
    listings: list[Listing]

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return chain.from_iterable(listing() for listing in self.listings)

    @cached_property
    def count(self) -> int:
        return sum(1 for _ in self)

    def parts(self, size: int) -> Iterator[Part]:
        rest = iter(self)
        while part := list(islice(rest, size)):
            yield [name for name, _ in part], [place for _, place in part]


def find_inputs(locations: Sequence[str], codec: Codec, out: str | None) -> Inputs:
    """An id is a path below its folder, as a list has it, or a lone file's name. Of several places it is all of it."""
    listings = []
    for location in locations:
        try:
            listings.append(_listing(location, codec, out, len(locations) > 1))
        except (StorageError, OSError) as error:
            why = getattr(cause := error.__cause__ or error, "strerror", None) or str(cause).replace(location, "it")
            shown = redact_uri(location) if listings else location  # a further word may be a stray setting
            raise InputError(f"{shown} cannot be read: {why}") from None
    try:
        if not (inputs := Inputs(listings)).count:
            raise InputError(f"{some(locations)} holds no {codec.noun}s.")
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}") from None
    return inputs


def _listing(location: str, codec: Codec, out: str | None, is_one_of_several: bool) -> Listing:
    root, (home, name) = Folder.at(location).impatient(), Folder.holding(location)
    if root.request(lambda: root.fs.info(root.url))["type"] == "file":
        if suffix(name) not in (*TABLES, ".txt", ".lst") or (is_one_of_several and suffix(name) == ".txt"):
            return partial(iter, [(location if is_one_of_several else name, root.url)])
        if out and Folder.at(out).url == root.url:
            raise InputError(f"{location} is both the input and --out.")
        return partial(iter, _listed(location, home))
    own = out and Folder.at(out).url.removeprefix(f"{root.url.rstrip('/')}/")  # a file, or a folder of results
    paths = None if root.is_local and not codec.frames else _examples(root, codec)

    def listing() -> Iterator[tuple[str, str]]:
        for path in walk(root) if paths is None else paths:
            if not path.endswith("/") and not (own and f"{path}/".startswith(f"{own}/")):
                shown = posixpath.join(location, path) if is_one_of_several else path or name
                yield os.fsencode(shown).decode(errors="backslashreplace"), f"{root.url}/{path}"

    return listing


def _examples(root: Folder, codec: Codec) -> list[str]:
    """Every file is tried, whatever its name, and if it is no example it gets a row that says so."""
    files = list_files(root)
    clips = find_clips(files) if codec.frames else {}
    others = (path for path in files if not (posixpath.dirname(path) in clips and suffix(path) in SUFFIXES))
    return sorted({*clips, *others})


def _listed(location: str, home: Folder) -> list[tuple[str, str]]:
    """Relative paths start at the list's folder. If none is there, as after `find … > list.txt`, at the working one."""
    if location.lower().endswith(TABLES):
        rows = read_rows(location, [], one_of=PATHS, keep_others=True)
        column = title_of(list(rows[0][1]), PATHS) or ""
        names = [row[column] for _, row in rows]
    else:
        try:
            names = [line.strip().strip('"') for line in text_lines(read_input(location)) if line.strip()]
        except InputError as error:
            raise InputError(f"{location}: {error}") from None

    def places(root: Folder, names: list[str]) -> list[tuple[Folder, str]]:
        return [locate(root, name.replace("\\", "/")) for name in names]

    is_beside = not home.is_local or any(folder.has(name) for folder, name in places(home, names[:20]))
    root, files = home if is_beside else Folder.at("."), names
    if location.lower().endswith(TABLES) and not any(map(suffix, names)):  # ids, which are found as in training
        found = files_named(root := home, names)
        files = [file if stamp else name for name, (file, stamp) in zip(names, found, strict=True)]
    return [(name, (folder / file).url) for name, (folder, file) in zip(names, places(root, files), strict=True)]


class _ParquetWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._waiting = file, list[pa.Table]()
        self._writer: pq.ParquetWriter | None = None

    def write(self, table: pa.Table) -> None:
        self._writer = self._writer or pq.ParquetWriter(self._file, table.schema)
        self._waiting.append(table)
        if sum(one.nbytes for one in self._waiting) > _ROW_GROUP_BYTES:
            self._flush()

    def close(self) -> None:
        self._flush()
        if self._writer:
            self._writer.close()

    def _flush(self) -> None:
        if self._writer and self._waiting:
            self._writer.write_table(pa.concat_tables(self._waiting))
        self._waiting = []


@contextmanager
def output(file: str) -> Iterator[Callable[[pa.Table], None]]:
    """Takes rows as they come. The file gets its name when it is whole."""
    folder, name = Folder.holding(file)
    with folder.writing(name) as opened:
        writer = CsvWriter(opened) if suffix(file) == ".csv" else _ParquetWriter(opened)
        try:
            yield writer.write
        finally:
            writer.close()
