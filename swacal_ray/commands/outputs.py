"""The file that `--out` or `--plot` names. It is checked first, and a user's own is never replaced unasked."""

import csv
import io
import re
from contextlib import suppress

import pyarrow as pa

from swacal_ray.cluster.places import check_not_in_job_folder
from swacal_ray.data.codec import suffix
from swacal_ray.errors import InputError, StorageError
from swacal_ray.store import Folder, check_writable
from swacal_ray.store.documents import open_parquet

_MARKS = {".onnx": b"swacal.json", ".pt2": b"swacal.json", ".png": b"Drawn by swacal", ".svg": b"Drawn by swacal"}
"""What shows that an earlier command wrote the file."""
_COLUMN = re.compile(r"id|prediction|(\w+_)?confidence|answered|set|flagged|prob_.*|error", re.DOTALL)


def check_output(option: str, file: str, force: bool) -> None:
    folder, name = Folder.holding(file)
    if folder.is_local:
        check_not_in_job_folder(option, file, "s3://bucket/file, or an absolute path")
    check_writable(folder, f"the folder of {option}")
    try:
        if not folder.has(name):
            return
        if folder.size(name) is None:
            raise InputError(f"{option} {file} is a folder. Give the name of a file.")
        is_free = force or not (data := folder.read(name)) or _is_ours(data, suffix(file))
    except StorageError as error:
        raise InputError(f"{option} {file} cannot be used: {error.__cause__ or error}") from None
    if not is_free:
        raise InputError(
            f"{file} exists, and is not what this command writes. Choose another {option}, or add --force."
        )


def _is_ours(data: bytes, kind: str) -> bool:
    """A table with a column that someone has added is no longer."""
    if kind in _MARKS:
        return _MARKS[kind] in data
    with suppress(pa.ArrowException, OSError, ValueError, csv.Error):
        lines = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", newline="")
        names = next(csv.reader(lines), []) if kind == ".csv" else open_parquet(data).schema_arrow.names
        return {"prediction", "error"} < set(names) and all(map(_COLUMN.fullmatch, names))
    return False
