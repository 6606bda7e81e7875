"""What `swacal predict` reads, and what it writes."""

import csv
import io
import json
import os
import re

import pyarrow as pa

from swacal_ray.data.codec import Codec, suffix
from swacal_ray.data.images import FOREIGN_SUFFIXES
from swacal_ray.data.listing import find_clips, find_images, list_files
from swacal_ray.errors import InputError, StorageError
from swacal_ray.store import Folder
from swacal_ray.store.folder import encode_parquet

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def find_inputs(location: str, codec: Codec) -> dict[str, str]:
    """Where each example lies, by its id: its path below `location`, or its name if `location` is one example."""
    root = Folder.at(location).impatient()
    name = Folder.holding(location)[1]
    try:
        if root.request(lambda: root.fs.info(root.url))["type"] == "file":
            return {name: root.url}
        files = list_files(root)
    except (StorageError, OSError) as error:
        raise InputError(f"{location} cannot be read: {error.__cause__ or error}") from None
    found = [*find_clips(files)] if codec.frames else [*find_images(files)]
    found += [path for path in files if suffix(path) in FOREIGN_SUFFIXES]  # they get a row that says why not
    if not found:
        raise InputError(f"{location} holds no {codec.noun}s.")
    return {os.fsencode(path or name).decode(errors="backslashreplace"): (root / path).url for path in sorted(found)}


def write_output(table: pa.Table, file: str) -> None:
    folder, name = Folder.holding(file)
    folder.write(name, _csv(table) if suffix(file) == ".csv" else encode_parquet(table))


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
