"""A stored file holds its format and its own checksum, so it can be checked wherever it is copied.

The writer leaves `BLANK` where the file's kind has room for a note. The seal is the CRC-32 of the file in that state.
"""

import zlib

from swacal_ray.errors import DamagedFileError, InputError

FORMAT = 2
"""The version stamped on every stored file. Files of every earlier one are read too."""

_MARK = b"swacal-crc32:"
BLANK = f"{_MARK.decode()}00000000"
_HEAD = 256  # bytes, within which all kinds of file have their seal, except Parquet


def checksum(*parts: bytes | memoryview) -> str:
    value = 0
    for part in parts:
        value = zlib.crc32(part, value)
    return f"{value:08x}"


def sealed(data: bytes) -> bytes:
    return b"".join(_with(data, checksum(data)))


def seal_of(data: bytes) -> str | None:
    """What the file says its checksum is. Those of format 1 do not say."""
    return data[at : at + 8].decode("latin-1") if (at := _place(data)) else None


def is_broken(data: bytes) -> bool:
    return (seal := seal_of(data)) is not None and seal != checksum(*_with(data, "0" * 8))


def check(data: bytes, stamp: object, file: str) -> None:
    """Refuse a file that was changed, or whose format `stamp` is that of a later release."""
    is_whole = not is_broken(data) and (seal_of(data) is not None or str(stamp) == "1")
    if str(stamp).isdecimal() and int(str(stamp)) > FORMAT:
        doubt = "" if is_whole else " If no later release wrote it, it is damaged: delete it, and train again."
        raise InputError(f"{file} has format {stamp}, and this swacal reads up to {FORMAT}. Upgrade swacal-ray.{doubt}")
    if not is_whole:
        raise DamagedFileError(file)


def _place(data: bytes) -> int | None:
    at = data.rfind(_MARK) if data.startswith(b"PAR1") else data.find(_MARK, 0, _HEAD)
    return at + len(_MARK) if at >= 0 else None


def _with(data: bytes, seal: str) -> tuple[memoryview, bytes, memoryview]:
    at = _place(data)
    assert at is not None
    return memoryview(data)[:at], seal.encode(), memoryview(data)[at + 8 :]
