"""Records in shards. Each file is packed once, and found again by its name and stamp.

A shard is its records end to end, with a Parquet index. Any record can thus be read by itself, so streamed data is
shuffled exactly as data in memory is. A file of records is named by its
checksum and never changes, so packing a shard again disturbs no job that is reading it.
"""

import math
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass, field, replace
from functools import partial
from itertools import compress
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from swacal_ray.config import fingerprint
from swacal_ray.data.codec import Codec, Content
from swacal_ray.data.duplicates import sketch
from swacal_ray.data.images import UnreadableError, reason
from swacal_ray.data.manifest import Manifest
from swacal_ray.data.shard_copies import ShardCopies
from swacal_ray.errors import DamagedFileError, StorageError
from swacal_ray.store import Folder

_SHARD_BYTES = 64 * 2**20  # of decoded examples
_SHARD_EXAMPLES = 4096
_BYTES_IN_FLIGHT = 2**28  # of the files that one task reads at once
_REQUESTS = 16
_SMALL_FILE = 2**13  # bytes. Such a file takes more Python than decoding, and threads would wait for one another.
_INDEX = "index-"

SPAN_COLUMNS = ("shard", "shard_checksum", "start", "end", "checksum")
Spans = NDArray[np.int64]
"""A row for each record: its shard's number and checksum, the bytes where it starts and ends, and its checksum."""
Shard = list[tuple[str, str]]
"""The source and the stamp of each of its examples."""


class Record(NamedTuple):
    digest: str
    data: bytes
    fault: str | None
    """Why the example cannot be read, if it cannot."""


@dataclass(frozen=True)
class Pack:
    """The files of one place. Labels and splits are no part of it, so new ones repack nothing."""

    folder: Folder
    count: int
    codec: Codec
    copies: ShardCopies = field(default_factory=ShardCopies, compare=False)

    version: ClassVar[int] = 1
    """Of decoding, as a stage has one. Raising it packs anew, and redoes all that follows."""

    @classmethod
    def of(cls, manifest: Manifest, codec: Codec, cache: Folder) -> "Pack":
        key = fingerprint(cls.version, manifest.root.url, astuple(codec), *manifest.code.items())
        return cls(cache / key, len(manifest.examples), codec)

    @property
    def example_bytes(self) -> int:
        """Once decoded."""
        return math.prod(self.codec.shape)

    def in_shards(self, files: Shard) -> list[Shard]:
        length = max(1, min(_SHARD_EXAMPLES, _SHARD_BYTES // self.example_bytes))
        return [files[start : start + length] for start in range(0, len(files), length)]

    def record(self, source: str, read: Callable[[str], Content]) -> Record:
        try:
            content = read(source)
            return Record(self.codec.digest(content), self.codec.pack(content), None)
        except (UnreadableError, FileNotFoundError) as error:
            return Record("", b"", reason(error))
        except StorageError as error:
            if not isinstance(error.__cause__, PermissionError | IsADirectoryError | NotADirectoryError):
                raise  # an outage is no fault of this example's
            return Record("", b"", reason(error))

    def write_shard(self, shard: Shard, read: Callable[[str], Content], threads: int, is_remote: bool) -> None:
        (sources, stamps), number = zip(*shard, strict=True), int(fingerprint(shard), 16)
        parts = (stamp.partition(":") for stamp in stamps)
        largest = max([1, *(int(size) for size, colon, _ in parts if colon and size.isdecimal())])
        threads = _REQUESTS if is_remote else threads if largest > _SMALL_FILE else 1
        with ThreadPoolExecutor(min(max(_BYTES_IN_FLIGHT // largest, 1), threads)) as pool:
            digests, records, faults = zip(*pool.map(lambda source: self.record(source, read), sources), strict=True)
        data, ends = b"".join(records), np.cumsum(list(map(len, records)))
        whole, looks = zlib.crc32(data), [self.look(record) for record in records]
        spans = [number] * len(ends), [whole] * len(ends), np.r_[0, ends[:-1]], ends, list(map(zlib.crc32, records))
        index = {"source": sources, "stamp": stamps, "digest": digests, "fault": pa.array(faults, pa.string())}
        index |= dict(zip(("sketch", "darkest", "brightest"), zip(*looks, strict=True), strict=True))
        self.folder.write(_records_file(number, whole), data)
        self.folder.write_table(
            f"{_INDEX}{number:012x}.parquet", pa.table(index | dict(zip(SPAN_COLUMNS, spans, strict=True)))
        )

    def look(self, record: bytes) -> tuple[bytes, int, int]:
        """Its sketch, and its darkest and brightest value."""
        if not record:
            return b"", 255, 0
        pixels = replace(self.codec, frames=self.codec.frames and 3).decode([record])[0]
        return sketch(pixels).tobytes(), int(pixels.min()), int(pixels.max())

    def index(self) -> pa.Table | None:
        """A row for each record that is stored, or that could not be made: then it has a `fault`."""
        stored = set(self.folder.names())

        def read(name: str) -> pa.Table | None:
            with suppress(DamagedFileError, FileNotFoundError):
                index = self.folder.read_table(name)
                return index if _records_file(*spans_of(index)[0, :2]) in stored else None
            return None

        with ThreadPoolExecutor(16) as threads:
            parts = list(filter(None, threads.map(read, sorted(name for name in stored if name.startswith(_INDEX)))))
        return pa.concat_tables(parts) if parts else None

    def read(self, spans: Spans, phases: NDArray[np.float64] | None = None, threads: int = 1) -> NDArray[np.uint8]:
        """Those examples, decoded."""
        shards, wholes, starts, ends, checksums = spans.T.tolist()
        names: list[Any] = list(map(_records_file, shards, wholes))
        records = [b""] * len(names)
        with self._noticing_loss():
            for folder, rows in self._places(names, wholes).items():
                files, firsts, lasts = ([column[row] for row in rows] for column in (names, starts, ends))
                found = folder.read_ranges(files, firsts, lasts)
                for row, record in zip(rows, found, strict=True):
                    records[row] = record
        for name, record, checksum in zip(names, records, checksums, strict=True):
            self._check(name, record, checksum)
        return self.codec.decode(records, phases, threads)

    def read_images(self, spans: Mapping[str, Spans]) -> dict[str, NDArray[np.uint8]]:
        """The same for a pack of images and several lists, reading every shard once."""
        pixels = {name: np.empty((len(rows), *self.codec.shape), np.uint8) for name, rows in spans.items()}
        for number, checksum in np.unique(np.concatenate(list(spans.values()))[:, :2], axis=0).tolist():
            with self._noticing_loss():
                self._check(file := _records_file(number, checksum), data := self.folder.read(file), checksum)
            shard = np.frombuffer(data, np.uint8).reshape(-1, *self.codec.shape)
            for name, rows in spans.items():
                own = rows[:, 0] == number
                pixels[name][own] = shard[rows[own, 2] // self.example_bytes]
        return pixels

    def _places(self, names: list[str], checksums: list[int]) -> dict[Folder, list[int]]:
        """The rows that are read from each folder. Remote shards are first fetched, as far as the disk has room."""
        if self.folder.is_local:
            return {self.folder: list(range(len(names)))}
        shards, here, places = (
            dict(zip(names, checksums, strict=True)),
            Folder(str(self.copies.path)),
            defaultdict(list),
        )
        with ThreadPoolExecutor(4) as threads:
            fetched = set(
                compress(shards, threads.map(partial(self.copies.fetch, self.folder), shards, shards.values()))
            )
        for row, name in enumerate(names):
            places[here if name in fetched else self.folder].append(row)
        return places

    @contextmanager
    def _noticing_loss(self) -> Iterator[None]:
        """A pack that was removed under a job is made again, like a damaged one."""
        try:
            yield
        except FileNotFoundError:
            raise DamagedFileError(str(self.folder / "records")) from None

    def _check(self, name: str, data: bytes, checksum: int) -> None:
        if zlib.crc32(data) != checksum:
            raise DamagedFileError(str(self.folder / name))


def spans_of(table: pa.Table) -> Spans:
    return np.column_stack([table[name] for name in SPAN_COLUMNS])


def _records_file(number: int, checksum: int) -> str:
    return f"records-{number:012x}-{checksum:08x}.bin"
