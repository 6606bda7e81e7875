"""A folder on a disk or in S3, in which a file is either whole or absent."""

import json
import os
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import tenacity

from swacal_ray.errors import InputError, StorageError

FORMAT = 2
"""The version stamped on every stored file. Files of every earlier one are read too."""

Json = dict[str, Any]
T = TypeVar("T")


def check_format(found: object, where: str) -> None:
    if str(found) not in map(str, range(1, FORMAT + 1)):
        raise InputError(f"{where} has format {found}, and this swacal reads up to {FORMAT}. Upgrade swacal-ray.")


@dataclass(frozen=True)
class Folder:
    url: str
    """An absolute path, or `s3://bucket/prefix`."""
    patience: float = 300
    """Seconds for which a request to S3 is tried again, so that a short outage costs nothing."""

    @classmethod
    def at(cls, location: "str | Path | Folder") -> "Folder":
        text = str(location)
        if text.startswith("s3://"):
            return cls(text.rstrip("/"))
        return cls(os.path.abspath(os.path.expanduser(text.removeprefix("file://"))))  # noqa: PTH100, PTH111

    @classmethod
    def holding(cls, file: str) -> tuple["Folder", str]:
        """The folder that `file` lies in, and its name there."""
        parent, _, name = cls.at(file).url.rpartition("/")
        return cls(parent or "/"), name

    def __truediv__(self, name: str) -> "Folder":
        return replace(self, url=f"{self.url.rstrip('/')}/{name}")

    def __str__(self) -> str:
        return self.url

    @property
    def is_local(self) -> bool:
        return not self.url.startswith("s3://")

    @property
    def fs(self) -> fsspec.AbstractFileSystem:
        # Other processes write here too, so a cached listing would be stale.
        return fsspec.filesystem("file") if self.is_local else fsspec.filesystem("s3", use_listings_cache=False)

    def impatient(self) -> "Folder":
        """The same folder for a first contact, where a failure means a wrong address and not an outage."""
        return replace(self, patience=0)

    def has(self, name: str) -> bool:
        try:  # not `fs.exists`, which says no when it merely could not look
            self.request(lambda: self.fs.info((self / name).url))
        except FileNotFoundError:
            return False
        return True

    def names(self) -> list[str]:
        """What lies directly in this folder, without hidden files. A missing folder is an empty one."""
        try:
            paths = self.request(lambda: self.fs.ls(self.url, detail=False))
        except FileNotFoundError:
            return []
        return sorted(name for path in paths if (name := path.rpartition("/")[2]) and not name.startswith("."))

    def read(self, name: str) -> bytes:
        path = (self / name).url
        return self.request(lambda: self.fs.cat_file(path))

    def read_all(self, names: list[str]) -> dict[str, bytes]:
        return dict(zip(names, self.read_ranges(names, [0] * len(names), [None] * len(names)), strict=True))

    def read_ranges(self, names: list[str], starts: Sequence[int], ends: Sequence[int | None]) -> list[bytes]:
        """A stretch of each file. S3 is asked for all of them at once."""
        paths = [(self / name).url for name in names]

        def read() -> list[bytes]:
            parts = self.fs.cat_ranges(paths, starts, ends, on_error="return")
            if error := next((part for part in parts if isinstance(part, Exception)), None):
                raise error
            return parts

        return self.request(read)

    def write(self, name: str, data: bytes) -> None:
        """Create or replace a file. A reader sees the old content or the new, never a part."""
        if self.is_local:
            self.request(lambda: self._write_local(name, data))
        else:
            self.request(lambda: self.fs.pipe_file((self / name).url, data))

    def create(self, name: str, data: bytes) -> None:
        """Write a file that must be new. Of several writers one succeeds, and the others get `FileExistsError`."""

        def exclusively() -> None:  # fsspec's local "create" first looks and then writes, so two can both win
            self._local(name).parent.mkdir(parents=True, exist_ok=True)
            with self._local(name).open("xb") as file:
                file.write(data)

        self.request(
            exclusively if self.is_local else lambda: self.fs.pipe_file((self / name).url, data, mode="create")
        )

    def remove(self, name: str) -> None:
        """Delete a file, or a folder with all that it holds, if it is there."""
        path = (self / name).url

        def delete() -> None:  # not `fs.rm`, which would take a `*` or `[` in the path for a pattern
            if self.is_local:
                self.fs.rm(path, recursive=True)
            else:
                for file in self.fs.find(path):
                    self.fs.rm_file(file)

        with suppress(FileNotFoundError):
            self.request(delete)

    def probe(self) -> None:
        """Raise unless a file can be written here."""
        name = f".probe-{uuid.uuid4().hex}"
        try:
            self.write(name, b"")
        except FileNotFoundError as error:  # the bucket
            raise StorageError(f"Cannot use {self}: {error}") from error
        self.remove(name)

    def read_json(self, name: str) -> Json:
        document: Json = json.loads(self.read(name))
        check_format(document.get("format"), str(self / name))
        return document

    def write_json(self, name: str, document: Json) -> None:
        self.write(name, json.dumps({"format": FORMAT} | document, ensure_ascii=False, allow_nan=False).encode())

    def read_table(self, name: str) -> pa.Table:
        table = parse_parquet(self.read(name))
        check_format(table.schema.metadata[b"format"].decode(), str(self / name))
        return table

    def write_table(self, name: str, table: pa.Table) -> None:
        self.write(name, encode_parquet(table.replace_schema_metadata({"format": str(FORMAT)}), use_dictionary=False))

    def request(self, call: Callable[[], T]) -> T:
        """Run one request. A missing or existing file is an answer; any other failure is a `StorageError`."""
        try:
            if self.is_local:
                return call()
            return tenacity.Retrying(
                retry=tenacity.retry_if_exception(lambda e: isinstance(e, Exception) and not _is_final(e)),
                stop=tenacity.stop_after_delay(self.patience),
                wait=tenacity.wait_exponential(multiplier=0.5, max=5),
                reraise=True,
            )(call)
        except (FileNotFoundError, FileExistsError):
            raise
        except Exception as error:
            raise StorageError(f"Cannot use {self}: {error}") from error

    def _local(self, name: str) -> Path:
        return Path((self / name).url)

    def _write_local(self, name: str, data: bytes) -> None:
        target = self._local(name)
        with suppress(FileExistsError):  # a file is in the way, which opening will say
            target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def encode_parquet(table: pa.Table, use_dictionary: bool = True) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, use_dictionary=use_dictionary)
    return sink.getvalue().to_pybytes()


def parse_parquet(data: bytes) -> pa.Table:
    # In this thread: one of Arrow's that still holds `data` when Python exits would abort the process.
    return pq.ParquetFile(pa.BufferReader(data), pre_buffer=False).read(use_threads=False)


def read_input(file: str) -> bytes:
    """A file that the user named."""
    folder, name = Folder.holding(file)
    try:
        return folder.impatient().read(name)
    except (StorageError, OSError) as error:
        raise InputError(f"{file} cannot be read: {error.__cause__ or error}") from None


def check_writable(folder: Folder, setting: str) -> None:
    try:
        folder.impatient().probe()
    except (StorageError, OSError) as error:
        remedy = "Choose a folder that you can write to."
        if not folder.is_local:
            remedy = "Check that the bucket exists, that your AWS credentials may write to it, and AWS_ENDPOINT_URL."
        raise InputError(f"{setting}={folder} cannot be written: {error.__cause__ or error}. {remedy}") from None


def _is_final(error: Exception) -> bool:
    return isinstance(error, FileNotFoundError | FileExistsError | PermissionError)
