"""Decoded images in Parquet shards, cached under a fingerprint of the listing."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from swacal_ray.config.stages import fingerprint
from swacal_ray.data.images import UnreadableImageError, decode
from swacal_ray.data.manifest import Manifest, locate
from swacal_ray.store.folder import FORMAT, Folder, StorageError

_SHARD_BYTES = 64 * 2**20
_SHARD_IMAGES = 4096


@dataclass(frozen=True)
class Pack:
    """The images of a manifest, in its order. Labels and splits are no part of it, so changing them repacks nothing."""

    folder: Folder
    count: int
    size: int

    @classmethod
    def of(cls, manifest: Manifest, size: int, cache: Folder) -> "Pack":
        listing = [(example.id, example.stamp) for example in manifest.examples]
        return cls(cache / fingerprint(FORMAT, manifest.root.url, listing, size), len(listing), size)

    @property
    def image_bytes(self) -> int:
        return self.size * self.size * 3

    @property
    def shards(self) -> list[range]:
        """The rows of each shard."""
        length = max(1, min(_SHARD_IMAGES, _SHARD_BYTES // self.image_bytes))
        return [range(start, min(start + length, self.count)) for start in range(0, self.count, length)]

    def missing_shards(self) -> list[range]:
        stored = set(self.folder.names())
        return [rows for rows in self.shards if not {_pixels_file(rows), _digests_file(rows)} <= stored]

    def write_shard(self, rows: range, root: Folder, ids: list[str]) -> list[str]:
        """Decode and store one shard. If any of its files cannot be read, store nothing and say why, for each."""

        def load(example_id: str) -> tuple[str, bytes] | str:
            folder, name = locate(root, example_id)
            try:
                data = folder.read(name)
                return hashlib.sha256(data).hexdigest()[:32], decode(data, self.size).tobytes()
            except (UnreadableImageError, OSError, StorageError) as error:
                return f"{example_id}: {error.__cause__ or error}"

        with ThreadPoolExecutor(1 if root.is_local else 16) as threads:
            results = list(threads.map(load, ids))
        if problems := [result for result in results if isinstance(result, str)]:
            return problems
        digests, pixels = zip(*results, strict=True)
        self.folder.write_table(_pixels_file(rows), pa.table({"pixels": pa.array(pixels, pa.large_binary())}))
        self.folder.write_table(_digests_file(rows), pa.table({"digest": digests}))
        return []

    def digests(self) -> list[str]:
        """A hash of each file's content."""
        with ThreadPoolExecutor(16) as threads:
            tables = threads.map(lambda rows: self.folder.read_table(_digests_file(rows)), self.shards)
            return pa.concat_tables(tables)["digest"].to_pylist()

    def read(self) -> Iterator[tuple[range, NDArray[np.uint8]]]:
        """Each shard's rows, and their pixels as (n, size, size, 3)."""
        for rows in self.shards:
            column = self.folder.read_table(_pixels_file(rows))["pixels"].combine_chunks()
            pixels = np.frombuffer(column.buffers()[2], np.uint8, len(rows) * self.image_bytes)
            yield rows, pixels.reshape(len(rows), self.size, self.size, 3)


def _pixels_file(rows: range) -> str:
    return f"pixels-{rows.start:09d}.parquet"


def _digests_file(rows: range) -> str:
    return f"digests-{rows.start:09d}.parquet"
