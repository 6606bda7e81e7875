"""The file that `--out` or `--plot` names. It is checked first, and a user's own is never replaced unasked."""

import csv
import io
import re
from contextlib import suppress
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from swacal_ray.cluster.places import check_not_in_job_folder
from swacal_ray.data.codec import suffix
from swacal_ray.errors import InputError, StorageError
from swacal_ray.store import Folder, Json, check_writable
from swacal_ray.store.documents import encode_page
from swacal_ray.store.seal import is_broken, seal_of

_MARKS = {".onnx": b"swacal.json", ".pt2": b"swacal.json", ".png": b"Drawn by swacal", ".svg": b"Drawn by swacal"}
"""What shows that an earlier command wrote the file."""
_COLUMN = re.compile(
    r"id|prediction|(\w+_)?confidence|answered|set|flagged|novelty|unknown|prob_.*|error|model_id", re.DOTALL
)
_MOST_HEADER = 2**22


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
        with folder.request(lambda: folder.fs.open((folder / name).url)) as opened:
            is_free = force or not folder.size(name) or _is_ours(opened, suffix(file))
    except StorageError as error:
        raise InputError(f"{option} {file} cannot be used: {error.__cause__ or error}") from None
    if not is_free:
        raise InputError(
            f"{file} exists, and is not what this command writes. Choose another {option}, or add --force."
        )


class OutputFolder:
    """The folder that `--out` names, for a command's figures, its page and perhaps its predictions."""

    def __init__(self, place: str, stem: str) -> None:
        self._folder, self._stem = Folder.at(place), stem
        if self._folder.is_local:
            check_not_in_job_folder("--out", place, "s3://bucket/prefix, or an absolute path")
        check_writable(self._folder, "--out")
        for name in (f"{stem}.{kind}" for kind in ("json", "html", "parquet")):
            if self._folder.has(name) and not (seal_of(data := self._folder.read(name)) and not is_broken(data)):
                raise InputError(
                    f"{self._folder / name} exists, and is not what this command wrote. Choose another --out."
                )

    def write(self, figures: Json, html: str, predictions: pa.Table | None = None) -> None:
        if predictions:
            self._folder.write_table(f"{self._stem}.parquet", predictions)
        self._folder.write(f"{self._stem}.html", encode_page(html))
        self._folder.write_json(f"{self._stem}.json", figures)


def _is_ours(file: IO[bytes], kind: str) -> bool:
    """A table with a column that someone has added is no longer."""
    if kind in _MARKS:
        return _MARKS[kind] in file.read()
    with suppress(pa.ArrowException, OSError, ValueError, csv.Error):
        lines = io.TextIOWrapper(io.BytesIO(file.read(_MOST_HEADER)), "utf-8-sig", newline="")
        names = (
            next(csv.reader(lines), []) if kind == ".csv" else pq.ParquetFile(file, pre_buffer=False).schema_arrow.names
        )
        return {"prediction", "error"} < set(names) and all(map(_COLUMN.fullmatch, names))
    return False
