"""What `swacal predict` reads, and what it writes."""

import csv
import io
import json
import os
import posixpath
import re

import pyarrow as pa
import pyarrow.parquet as pq

from swacal_ray.data.codec import Codec, suffix
from swacal_ray.data.images import SUFFIXES
from swacal_ray.data.listing import find_clips, list_files
from swacal_ray.errors import InputError, StorageError
from swacal_ray.store import Folder

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def find_inputs(location: str, codec: Codec, out: str) -> dict[str, str]:
    """Where each example lies, by its id: its path below `location`, or its name if `location` is one example."""
    root = Folder.at(location).impatient()
    name = Folder.holding(location)[1]
    try:
        if root.request(lambda: root.fs.info(root.url))["type"] == "file":
            return {name: root.url}
        files = list_files(root)
    except (StorageError, OSError) as error:
        raise InputError(f"{location} cannot be read: {error.__cause__ or error}") from None
    files.pop(Folder.at(out).url.removeprefix(f"{root.url.rstrip('/')}/"), None)
    clips = find_clips(files) if codec.frames else {}
    # Every other file is tried as well, whatever its name, and if it is none it gets a row that says so.
    is_frame = {path: posixpath.dirname(path) in clips and suffix(path) in SUFFIXES for path in files}
    found = clips.keys() | {path for path in files if not is_frame[path] and not path.endswith("/")}
    if not found:
        raise InputError(f"{location} holds no {codec.noun}s.")
    return {os.fsencode(path or name).decode(errors="backslashreplace"): (root / path).url for path in sorted(found)}


def write_output(table: pa.Table, file: str) -> None:
    folder, name = Folder.holding(file)
    folder.write(name, _csv(table) if suffix(file) == ".csv" else _parquet(table))


def _parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink)
    return sink.getvalue().to_pybytes()


def _csv(table: pa.Table) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(table.column_names)
    for batch in table.to_batches(4096):
        writer.writerows(zip(*(map(_cell, column.to_pylist()) for column in batch.columns), strict=True))
    # Without the mark, Excel takes the file for a legacy encoding and garbles every accent.
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")


def _cell(value: object) -> object:
    """A spreadsheet would run a name such as `=cmd|…` as a formula, but not after an apostrophe."""
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value
