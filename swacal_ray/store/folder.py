"""A folder on a disk or in object storage, in which a file is either whole or absent."""

import os
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, TypeVar

import fsspec
import pyarrow as pa
import tenacity

from swacal_ray.addresses import scheme_of
from swacal_ray.errors import DamagedFileError, InputError, StorageError
from swacal_ray.store.documents import Json, decode_json, decode_table, encode_json, encode_table
from swacal_ray.store.seal import is_broken

T = TypeVar("T")
# A connection for each of our threads. With parts in parallel, every read would first ask for the file's size.
_S3 = {"config_kwargs": {"max_pool_connections": 64}, "max_concurrency": 1}


@dataclass(frozen=True)
class Folder:
    url: str
    """An absolute path, or an address such as `s3://bucket/prefix`."""
    patience: float = 300
    """Seconds for which a request to object storage is tried again, so that a short outage costs nothing."""
    guard: Callable[[], None] | None = None
    """Called before a file is written or removed, which it may prevent by raising."""

    @classmethod
    def at(cls, location: "str | Path | Folder") -> "Folder":
        if scheme_of(text := str(location).removeprefix("file://")):
            return cls(text.rstrip("/"))
        return cls(os.path.abspath(os.path.expanduser(text)))  # noqa: PTH100, PTH111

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
        return self.url.startswith("/")

    @property
    def fs(self) -> fsspec.AbstractFileSystem:
        if self.is_local:
            return fsspec.filesystem("file")
        driver = fsspec.get_filesystem_class(scheme := self.url.partition(":")[0])
        options = _S3 if scheme == "s3" else driver._get_kwargs_from_urls(self.url)
        return driver(use_listings_cache=False, **options)  # other processes write here too

    def impatient(self) -> "Folder":
        """The same folder for a first contact, where a failure means a wrong address and not an outage."""
        return replace(self, patience=0)

    def has(self, name: str) -> bool:
        try:  # not `fs.exists`, which says no when it merely could not look
            self.request(lambda: self.fs.info((self / name).url))
        except FileNotFoundError:
            return False
        return True

    def size(self, name: str) -> int | None:
        """None for a folder."""
        info = self.request(lambda: self.fs.info((self / name).url))
        return None if info["type"] == "directory" else info["size"]

    def names(self) -> list[str]:
        """What lies directly in this folder, without hidden files. A missing folder is an empty one."""
        try:
            paths = self.request(lambda: self.fs.ls(self.url, detail=False))
        except FileNotFoundError:
            return []
        return sorted(
            name for path in paths if (name := path.rstrip("/").rpartition("/")[2]) and not name.startswith(".")
        )

    def read(self, name: str) -> bytes:
        path = (self / name).url
        return self.request(lambda: self.fs.cat_file(path))

    def read_all(self, names: list[str]) -> dict[str, bytes]:
        return dict(zip(names, self.read_ranges(names, (whole := [None] * len(names)), whole), strict=True))

    def read_ranges(self, names: list[str], starts: Sequence[int | None], ends: Sequence[int | None]) -> list[bytes]:
        """A stretch of each file. Object storage is asked for all of them at once."""
        paths = [(self / name).url for name in names]

        def read() -> list[bytes]:
            parts = self.fs.cat_ranges(paths, starts, ends, on_error="return")
            if error := next((part for part in parts if isinstance(part, Exception)), None):
                raise error
            return parts

        return self.request(read)

    def write(self, name: str, data: bytes) -> None:
        """Create or replace a file. A reader sees the old content or the new, never a part."""
        if self.guard:
            self.guard()
        if self.is_local:
            self.request(lambda: self._write_local(name, data))
        else:
            self.request(lambda: self.fs.pipe_file((self / name).url, data))

    @contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        """The same for a file that is too large for memory."""
        try:
            with self._replacing(name) if self.is_local else tempfile.NamedTemporaryFile() as file:
                yield file
                if not self.is_local:
                    file.flush()
                    self.request(lambda: self.fs.put_file(file.name, (self / name).url))
        except OSError as error:
            raise StorageError(f"Cannot write {self / name}: {error}") from error

    def create(self, name: str, data: bytes) -> None:
        """Write a file that must be new. Of several writers one succeeds, and the others get `FileExistsError`."""

        def exclusively() -> None:  # fsspec's local "create" first looks and then writes, so two can both win
            self._local(name).parent.mkdir(parents=True, exist_ok=True)
            with self._local(name).open("xb") as file:
                file.write(data)

        def remotely() -> None:
            try:
                self.fs.pipe_file((self / name).url, data, mode="create")
            except OSError as error:  # s3fs knows this answer only in AWS's own words, and MinIO has others
                if "PreconditionFailed" in str(error.__cause__):
                    raise FileExistsError(name) from None
                raise

        self.request(exclusively if self.is_local else remotely)

    def remove(self, name: str) -> None:
        """Delete a file, or a folder with all that it holds, if it is there."""
        path = (self / name).url

        def delete() -> None:  # not `fs.rm`, which would take a `*` or `[` in the path for a pattern
            if self.is_local:
                self.fs.rm(path, recursive=True)
            else:
                for file in self.fs.find(path):
                    self.fs.rm_file(file)

        if self.guard:
            self.guard()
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
        return decode_json(self.read(name), str(self / name))

    def write_json(self, name: str, document: Json) -> None:
        self.write(name, encode_json(document))

    def read_table(self, name: str) -> pa.Table:
        return decode_table(self.read(name), str(self / name))

    def write_table(self, name: str, table: pa.Table) -> None:
        self.write(name, encode_table(table))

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
        with self._replacing(name) as file:
            file.write(data)

    @contextmanager
    def _replacing(self, name: str) -> Iterator[IO[bytes]]:
        target = self._local(name)
        with suppress(FileExistsError):  # a file is in the way, which opening will say
            target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            with partial.open("w+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def read_input(file: str, most_bytes: int | None = None) -> bytes:
    """A file that the user named, which may be one that swacal stored."""
    folder, name = Folder.holding(file)
    try:
        if most_bytes and (folder.impatient().size(name) or 0) > most_bytes:
            raise InputError(f"{file} is over the limit of {most_bytes >> 20:,} MB.")
        data = folder.impatient().read(name)
    except (StorageError, OSError) as error:
        raise InputError(f"{file} cannot be read: {error.__cause__ or error}") from None
    if is_broken(data):
        raise InputError(str(DamagedFileError(file)))
    return data


def check_writable(folder: Folder, setting: str, exclusively: bool = False) -> None:
    """A place for runs must also be able to create a file `exclusively`, or two jobs could hold one run."""
    if folder.url.startswith("http"):
        raise InputError(f"{setting}={folder} cannot be written: it is a web address.")
    try:
        folder.impatient().probe()
        if exclusively and not folder.is_local and not _creates_exclusively(folder.impatient()):
            raise InputError(f"{setting}={folder} cannot create a file exclusively, so it can hold data but no runs.")
    except (StorageError, OSError) as error:
        remedy = "Choose a folder that you can write to."
        if not folder.is_local:
            own = "AWS credentials may write to it, and AWS_ENDPOINT_URL"
            own = own if folder.url.startswith("s3:") else "credentials may write to it"
            remedy = f"Check that the bucket exists, that your {own}."
        raise InputError(f"{setting}={folder} cannot be written: {error.__cause__ or error}. {remedy}") from None


def _creates_exclusively(folder: Folder) -> bool:
    """fsspec's own way, which a driver may inherit, first looks and then writes."""
    folder.create(name := f".probe-{uuid.uuid4().hex}", b"")
    try:
        folder.create(name, b"")
    except FileExistsError:
        return folder.fs.pipe_file.__code__ is not fsspec.AbstractFileSystem.pipe_file.__code__
    finally:
        folder.remove(name)
    return False


def _is_final(error: Exception) -> bool:
    return isinstance(error, FileNotFoundError | FileExistsError | PermissionError)
