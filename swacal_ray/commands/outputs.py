"""The file that `--out` or `--plot` names. It is checked first, and a user's own is never replaced unasked."""

import re
from contextlib import suppress

import pyarrow as pa

from swacal_ray.cluster.places import check_not_in_job_folder
from swacal_ray.data.codec import suffix
from swacal_ray.errors import InputError, StorageError
from swacal_ray.store import Folder, check_writable
from swacal_ray.store.documents import open_parquet

_MARKS = {
    ".csv": rb"\A(\xef\xbb\xbf)?id,prediction,confidence,[^\n]*,error\r\n",
    ".onnx": rb"swacal\.json",
    ".pt2": rb"swacal\.json",
    ".png": rb"Drawn by swacal",
    ".svg": rb"Drawn by swacal",
}
"""What shows that an earlier command wrote the file."""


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
    if kind != ".parquet":
        return bool(re.search(_MARKS[kind], data))
    with suppress(pa.ArrowException, OSError):
        return _is_ours(f"{','.join(open_parquet(data).schema_arrow.names)}\r\n".encode(), ".csv")
    return False
