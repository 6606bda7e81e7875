"""Records in shards, cached under a fingerprint of the listing.

A shard is its records end to end, with a Parquet index. Any record can thus be read by itself, from a disk or with a
ranged request to S3, so streamed data is shuffled exactly as data in memory is.
"""

import hashlib
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from swacal_ray.config import fingerprint
from swacal_ray.data.codec import Codec, Content
from swacal_ray.data.images import UnreadableError
from swacal_ray.data.manifest import Manifest
from swacal_ray.errors import StorageError
from swacal_ray.store import Folder

_SHARD_BYTES = 64 * 2**20  # of decoded examples
_SHARD_EXAMPLES = 4096

Spans = NDArray[np.int64]
"""(n, 3): for each record its shard's first row, and the byte where it starts and ends there."""
Shard = tuple[int, list[str]]
"""Its first row, and the source of each of its examples."""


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

    def missing_shards(self) -> list[range]:
        stored = set(self.folder.names())
        return [rows for rows in self.shards if not {_records_file(rows.start), _index_file(rows.start)} <= stored]

    def write_shard(self, shard: Shard, read: Callable[[str], Content], threads: int) -> None:
        """Decode and store one shard. An example that cannot be read gets an empty record, and its reason."""
        first_row, sources = shard

        def load(source: str) -> tuple[str, bytes, str]:
            try:
                content = read(source)
                whole = b"".join(content.values()) if isinstance(content, dict) else content
                return hashlib.sha256(whole).hexdigest()[:32], self.codec.pack(content), ""
            except (UnreadableError, FileNotFoundError) as error:
                return "", b"", str(error)
            except StorageError as error:
                if not isinstance(error.__cause__, PermissionError | IsADirectoryError | NotADirectoryError):
                    raise  # an outage is no fault of this example's
                return "", b"", str(error.__cause__)

        with ThreadPoolExecutor(threads) as pool:
            digests, records, faults = zip(*pool.map(load, sources), strict=True)
        ends = np.cumsum(list(map(len, records)))
        places = {"shard": [first_row] * len(ends), "start": np.r_[0, ends[:-1]], "end": ends}
        self.folder.write(_records_file(first_row), b"".join(records))
        self.folder.write_table(_index_file(first_row), pa.table({"digest": digests, "fault": faults} | places))

    def index(self) -> tuple[list[str], list[str], Spans]:
        """For each example a hash of its content, why it cannot be read if so, and where its record lies."""
        with ThreadPoolExecutor(16) as threads:
            table = pa.concat_tables(threads.map(lambda r: self.folder.read_table(_index_file(r.start)), self.shards))
        spans = np.column_stack([table[name] for name in ("shard", "start", "end")])
        return table["digest"].to_pylist(), table["fault"].to_pylist(), spans

    def forget(self, spans: Spans) -> None:
        """Have the shards of these records packed again next time."""
        for shard in np.unique(spans[:, 0]):
            self.folder.remove(_index_file(shard))

    def read(self, spans: Spans, phases: NDArray[np.float64] | None = None) -> NDArray[np.uint8]:
        """Those examples, decoded."""
        names = [_records_file(shard) for shard in spans[:, 0]]
        return self.codec.decode(self.folder.read_ranges(names, spans[:, 1].tolist(), spans[:, 2].tolist()), phases)

    def read_images(self) -> Iterator[tuple[int, NDArray[np.uint8]]]:
        """For a pack of images, each shard's first row and all its pixels."""
        for rows in self.shards:
            data = self.folder.read(_records_file(rows.start))
            yield rows.start, np.frombuffer(data, np.uint8).reshape(-1, *self.codec.shape)


def _records_file(first_row: int) -> str:
    return f"records-{first_row:09d}.bin"


def _index_file(first_row: int) -> str:
    return f"index-{first_row:09d}.parquet"
