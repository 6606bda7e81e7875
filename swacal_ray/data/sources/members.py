"""The files inside a zip or a tar: listed once, and then read where they lie. No member is ever written."""

import gzip
import lzma
import posixpath
import struct
import tarfile
import uuid
import zipfile
import zlib
from bz2 import BZ2File
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Any, NamedTuple

import pyarrow as pa

from swacal_ray.config import fingerprint
from swacal_ray.data.codec import suffix
from swacal_ray.data.images import UnreadableError
from swacal_ray.data.listing import is_hidden
from swacal_ray.data.sources.containers import MOST_BYTES, located, location_of, read_stretch
from swacal_ray.data.tables import MOST_EXAMPLES
from swacal_ray.errors import DamagedFileError, InputError
from swacal_ray.store import Folder

_UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".tgz": gzip.open,
    ".xz": lzma.open,
    ".bz2": BZ2File,
}
ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2")
LABEL_SUFFIXES = (".cls", ".cls2", ".class", ".label", ".json")
_MOST_GROWTH, _ANY_GROWTH = 100, 2**26  # times an archive's size, unless it stays under so many bytes
_MOST_DEPTH, _MOST_TEXT = 32, 2**16


class Member(NamedTuple):
    path: str
    source: str
    stamp: str
    text: str | None
    """The content of a file that may hold a label."""


def members_of(file: str, stamp: str, cache: Folder) -> list[Member]:
    """Listing a tar means reading all of it, so the list is kept in the cache."""
    folder, (home, name) = cache / "archives", Folder.holding(file)
    key, room = fingerprint(file, stamp, cache.url), max(_MOST_GROWTH * (home.size(name) or 0), _ANY_GROWTH)
    with suppress(FileNotFoundError, DamagedFileError):
        if suffix(file) not in _UNPACKERS or folder.has(f"{key}.tar"):
            return [Member(**row) for row in folder.read_table(f"{key}.parquet").to_pylist()]
    try:
        plain = _uncompressed(file, folder, f"{key}.tar", room) if suffix(file) in _UNPACKERS else file
        with Folder.at(plain).fs.open(plain) as opened:
            listed = _in_zip(opened, plain, stamp, room) if suffix(file) == ".zip" else _in_tar(opened, plain, stamp)
            members = list(filter(_is_shown, islice(listed, MOST_EXAMPLES)))
            _check_count(MOST_EXAMPLES + (next(listed, None) is not None))
    except (
        tarfile.TarError,
        zipfile.BadZipFile,
        lzma.LZMAError,
        zlib.error,
        gzip.BadGzipFile,
        EOFError,
        ValueError,
    ) as error:
        raise InputError(f"{file} cannot be read as an archive: {error}.") from None
    folder.write_table(f"{key}.parquet", pa.Table.from_pylist([member._asdict() for member in members]))
    return members


def read_member(source: str) -> bytes:
    file, stamp, start, size, *zipped = location_of(source)
    if not zipped:
        return read_stretch(file, stamp, start, size)
    (is_deflated, whole, checksum), lengths = zipped, struct.unpack("<HH", read_stretch(file, stamp, start + 26, 4))
    data = read_stretch(file, stamp, start + 30 + sum(lengths), size)
    with suppress(zlib.error):
        data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, whole + 1) if is_deflated else data
    if zlib.crc32(data) != checksum:
        raise UnreadableError("it does not match its checksum in the archive")
    return data


def _check_count(files: int) -> None:
    if files > MOST_EXAMPLES:
        raise ValueError(f"it has over {MOST_EXAMPLES:,} files")


def _is_shown(member: Member) -> bool:
    names = member.path.split("/")
    if ".." in names or member.path.startswith("/") or len(names) > _MOST_DEPTH:
        raise ValueError(f"the path {member.path[:200]!r} leads out of it, or through over {_MOST_DEPTH} folders")
    if member.path.lower().endswith(ARCHIVES):
        raise ValueError(f"it holds another archive, {member.path}. Unpack the outer one")
    return not any(map(is_hidden, names))


def _member(name: str, file: str, stamp: str, whole: int, place: tuple[Any, ...], text: str | None = None) -> Member:
    if whole > MOST_BYTES:
        raise ValueError(f"{name} has over {MOST_BYTES >> 20:,} MB")
    path = posixpath.normpath(name.replace("\\", "/"))
    return Member(path, located(path, file, stamp, *place), f"{whole}:{stamp}", text)


def _in_zip(opened: IO[bytes], file: str, stamp: str, room: int) -> Iterator[Member]:
    _check_count((zipfile._EndRecData(opened) or [0] * 5)[4])  # type: ignore[attr-defined]  # before all are listed
    entries = [entry for entry in zipfile.ZipFile(opened).infolist() if not entry.is_dir()]
    if sum(entry.file_size for entry in entries) > room:
        raise ValueError(f"it would grow over {_MOST_GROWTH} times")
    for entry in entries:
        if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("it has a password, or another compression than Deflate. Unpack it")
        name = entry.filename
        with suppress(UnicodeError):  # macOS writes UTF-8 without saying so
            name = name if entry.flag_bits & 0x800 else name.encode("cp437").decode()
        place = entry.header_offset, entry.compress_size, bool(entry.compress_type), entry.file_size, entry.CRC
        yield _member(name, file, stamp, entry.file_size, place)


def _in_tar(opened: IO[bytes], file: str, stamp: str) -> Iterator[Member]:
    places: dict[str, tuple[int, int]] = {}
    with tarfile.open(fileobj=opened, mode="r:", errors="strict") as archive:
        for entry in archive:
            if entry.issym() or entry.issparse() or (entry.islnk() and entry.linkname not in places):
                raise ValueError(f"{entry.name} is a link or a sparse file. Pack it again with `tar --dereference`")
            if entry.isfile() or entry.islnk():
                places[entry.name] = place = (
                    places[entry.linkname] if entry.islnk() else (entry.offset_data, entry.size)
                )
                is_text = suffix(entry.name) in LABEL_SUFFIXES and place[1] <= _MOST_TEXT
                content = archive.extractfile(entry) if is_text else None
                yield _member(
                    entry.name, file, stamp, place[1], place, content.read().decode("utf-8-sig") if content else None
                )
        opened.seek(archive.offset)
        if opened.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):  # where `tarfile` just stops
            raise ValueError("it is cut off or damaged")


def _uncompressed(file: str, folder: Folder, name: str, room: int) -> str:
    """A compressed tar can only be read from its start, so the cache gets a plain one."""
    partial = f".{uuid.uuid4().hex}.partial"
    folder.probe()
    try:
        with Folder.at(file).fs.open(file) as packed, folder.fs.open((folder / partial).url, "wb") as plain:
            unpacked = _UNPACKERS[suffix(file)](packed)
            while block := unpacked.read(2**24):
                if (room := room - len(block)) < 0:
                    raise ValueError(f"it would grow over {_MOST_GROWTH} times")
                plain.write(block)
        folder.fs.mv((folder / partial).url, (folder / name).url)
    finally:
        folder.remove(partial)
    return (folder / name).url
