"""Records in shards, cached under a fingerprint of the listing.

A shard is its records end to end, with a Parquet index. Any record can thus be read by itself, from a disk or with a
ranged request to S3, so streamed data is shuffled exactly as data in memory is. A file of records is named by its
checksum and never changes, so packing a shard again disturbs no job that is reading it.
"""

import math
import zlib
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import astuple, dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from swacal_ray.config import fingerprint
from swacal_ray.data.codec import Codec, Content
from swacal_ray.data.images import UnreadableError, reason
from swacal_ray.data.manifest import Manifest
from swacal_ray.errors import DamagedFileError, StorageError
from swacal_ray.store import Folder

_SHARD_BYTES = 64 * 2**20  # of decoded examples
_SHARD_EXAMPLES = 4096

SPAN_COLUMNS = ("shard", "shard_checksum", "start", "end", "checksum")
Spans = NDArray[np.int64]
"""A row for each record: its shard's first row and checksum, the bytes where it starts and ends, and its checksum."""
Shard = tuple[int, list[str]]
"""Its first row, and the source of each of its examples."""


class Record(NamedTuple):
    digest: str
    data: bytes
    fault: str | None
    """Why the example cannot be read, if it cannot."""


@dataclass(frozen=True)
class Pack:
    """The examples of a manifest, in its order. Labels and splits are no part of it, so new ones repack nothing."""

    folder: Folder
    count: int
    codec: Codec

    version: ClassVar[int] = 1
    """Of decoding, as a stage has one. Raising it packs anew, and redoes all that follows."""

    @classmethod
    def of(cls, manifest: Manifest, codec: Codec, cache: Folder) -> "Pack":
        listing = [(example.source, example.stamp) for example in manifest.examples]
        key = fingerprint(cls.version, manifest.root.url, listing, astuple(codec), *manifest.code.items())
        return cls(cache / key, len(listing), codec)

    @property
    def example_bytes(self) -> int:
        """Once decoded."""
        return math.prod(self.codec.shape)

    @property
    def shards(self) -> list[range]:
        """The rows of each shard."""
        length = max(1, min(_SHARD_EXAMPLES, _SHARD_BYTES // self.example_bytes))
        return [range(start, min(start + length, self.count)) for start in range(0, self.count, length)]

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

    def write_shard(self, shard: Shard, read: Callable[[str], Content], threads: int) -> None:
        first_row, sources = shard
        with ThreadPoolExecutor(threads) as pool:
            digests, records, faults = zip(*pool.map(lambda source: self.record(source, read), sources), strict=True)
        data, ends = b"".join(records), np.cumsum(list(map(len, records)))
        whole = zlib.crc32(data)
        spans = [first_row] * len(ends), [whole] * len(ends), np.r_[0, ends[:-1]], ends, list(map(zlib.crc32, records))
        index = {"digest": digests, "fault": pa.array(faults, pa.string())} | dict(
            zip(SPAN_COLUMNS, spans, strict=True)
        )
        self.folder.write(_records_file(first_row, whole), data)
        self.folder.write_table(_index_file(first_row), pa.table(index))

    def indexes(self) -> dict[range, pa.Table]:
        """Those of the shards that are stored, in order. Each has a `digest`, any `fault`, and the span of each row."""
        stored = set(self.folder.names())

        def read(rows: range) -> pa.Table | None:
            with suppress(DamagedFileError):
                index = self.folder.read_table(_index_file(rows.start))
                return index if _records_file(rows.start, index["shard_checksum"][0].as_py()) in stored else None
            return None

        shards = [rows for rows in self.shards if _index_file(rows.start) in stored]
        with ThreadPoolExecutor(16) as threads:
            return {rows: index for rows, index in zip(shards, threads.map(read, shards), strict=True) if index}

    def read(self, spans: Spans, phases: NDArray[np.float64] | None = None) -> NDArray[np.uint8]:
        """Those examples, decoded."""
        shards, wholes, starts, ends, checksums = spans.T.tolist()
        names = list(map(_records_file, shards, wholes))
        records = self.folder.read_ranges(names, starts, ends)
        for name, record, checksum in zip(names, records, checksums, strict=True):
            self._check(name, record, checksum)
        return self.codec.decode(records, phases)

    def read_images(self, spans: Mapping[str, Spans]) -> dict[str, NDArray[np.uint8]]:
        """The same for a pack of images and several ascending lists, reading every shard once."""
        pixels = {name: np.empty((len(rows), *self.codec.shape), np.uint8) for name, rows in spans.items()}
        for first_row, shard in self._shards_of(np.concatenate(list(spans.values()))):
            for name, rows in spans.items():
                start, stop = np.searchsorted(rows[:, 0], [first_row, first_row + 1])
                pixels[name][start:stop] = shard[rows[start:stop, 2] // self.example_bytes]
        return pixels

    def _shards_of(self, spans: Spans) -> Iterator[tuple[int, NDArray[np.uint8]]]:
        for first_row, checksum in spans[np.unique(spans[:, 0], return_index=True)[1], :2].tolist():
            name = _records_file(first_row, checksum)
            self._check(name, data := self.folder.read(name), checksum)
            yield first_row, np.frombuffer(data, np.uint8).reshape(-1, *self.codec.shape)

    def _check(self, name: str, data: bytes, checksum: int) -> None:
        if zlib.crc32(data) != checksum:
            raise DamagedFileError(str(self.folder / name))


def spans_of(table: pa.Table) -> Spans:
    return np.column_stack([table[name] for name in SPAN_COLUMNS])


def _records_file(first_row: int, checksum: int) -> str:
    return f"records-{first_row:09d}-{checksum:08x}.bin"


def _index_file(first_row: int) -> str:
    return f"index-{first_row:09d}.parquet"
