"""A table as CSV that is safe to open in a spreadsheet."""

import codecs
import csv
import io
import json
import re
import shutil
import tempfile
from typing import IO

import pyarrow as pa

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


class CsvWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._is_ascii = file, True

    def write(self, table: pa.Table) -> None:
        writer = csv.writer(text := io.StringIO())
        writer.writerows([] if self._file.tell() else [table.column_names])
        writer.writerows(zip(*map(_cells, table.columns), strict=True))
        self._is_ascii &= text.getvalue().isascii()
        self._file.write(text.getvalue().encode())

    def close(self) -> None:
        """Without a byte-order mark, Excel takes the file for a legacy encoding and garbles every accent."""
        if self._is_ascii:
            return
        with tempfile.TemporaryFile() as copy:
            self._file.seek(0)
            shutil.copyfileobj(self._file, copy)
            self._file.seek(copy.seek(0))
            self._file.write(codecs.BOM_UTF8)
            shutil.copyfileobj(copy, self._file)


def encode_csv(table: pa.Table) -> bytes:
    writer = CsvWriter(file := io.BytesIO())
    writer.write(table)
    writer.close()
    return file.getvalue()


def _cells(column: pa.ChunkedArray) -> list[object]:
    return column.to_pylist() if pa.types.is_primitive(column.type) else list(map(_cell, column.to_pylist()))


def _cell(value: object) -> object:
    """A spreadsheet would run a name such as `=cmd|…` as a formula, but not after an apostrophe."""
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value
