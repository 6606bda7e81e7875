"""What a Python program holds, as the files that everything else reads: a picture, or a table of examples."""

import hashlib
import io
import os
import posixpath
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image, ImageOps

from swacal_ray.config import fingerprint
from swacal_ray.config.sections import Data
from swacal_ray.data.images import FORMATS
from swacal_ray.data.sources.columns import PATHS, title_of
from swacal_ray.data.tables import column_name
from swacal_ray.errors import InputError, some
from swacal_ray.store import Folder

_PICTURES = ("image", "img", "bytes", "picture", "video")
_OF_PNG = ("1", "L", "P", "RGB", "RGBA", "I;16")
_NAMES = [name for name in PATHS if not name.endswith("id") and name != "video"]  # those may be groups


def as_file(picture: Any, kind: str, upright: bool = True) -> bytes:
    """A PIL image or an array as a TIFF or PNG file. An image that is still unread is its own file."""
    if isinstance(picture, Image.Image):
        is_whole_file = picture.format in FORMATS and not getattr(picture, "is_animated", False)
        if is_whole_file and getattr(picture, "tile", None) and (file := getattr(picture, "fp", None)):
            file.seek(0)
            return file.read()
        image = ImageOps.exif_transpose(picture) if upright else picture.copy()
        image = image.convert("RGBA") if image.has_transparency_data else image
    else:
        image = Image.fromarray(_checked(np.asarray(picture)))
    image.info = {}
    image.save(file := io.BytesIO(), kind if image.mode in _OF_PNG else "TIFF", compress_level=1)
    return file.getvalue()


def _checked(pixels: Any) -> Any:
    grey = pixels[..., 0] if pixels.ndim == 3 and pixels.shape[2] == 1 else pixels
    is_colour = pixels.ndim == 3 and pixels.shape[2] in (3, 4) and pixels.dtype == np.uint8
    if not pixels.size or not (is_colour or (grey.ndim == 2 and grey.dtype in (np.uint8, np.uint16))):
        raise InputError(
            "A picture as an array is uint8 RGB of shape (height, width, 3), or uint8 or uint16 grey of shape "
            f"(height, width), and not {pixels.dtype} of shape {pixels.shape}."
        )
    return grey


def stored_table(table: Any, data: Data, folder: Folder) -> dict[str, str]:
    """Writes a manifest, and any pictures that the table holds. Returns the settings by which they are read."""
    rows: list[dict[str, str]] = []
    pictures, seen, given, root = (
        folder / "pictures",
        Counter[tuple[str, str]](),
        _rows_of(table),
        data.path or str(Folder.at(".")),
    )

    def keep(name: str, content: bytes) -> None:
        if not pictures.has(name):
            pictures.write(name, content)

    with ThreadPoolExecutor(16) as threads:
        while batch := list(islice(given, 256)):
            files = {}
            for row in batch:
                rows.append(texts := {str(title): _text(cell) for title, cell in row.items() if _is_plain(cell)})
                if found := _picture_in(row, data):
                    title = title_of(list(texts), [column_name(data.path_column), *_NAMES])
                    *folders, last = (texts.pop(title) if title else found[1]).replace("\\", "/").split("/")
                    (stem, suffix), digest = posixpath.splitext(last), hashlib.sha256(found[0]).hexdigest()
                    name = "/".join([*(part for part in folders if part.strip(".") and ":" not in part), stem])
                    seen[name, digest] += 1
                    name = f"{name}~{_as_letters(digest)}{'~' * (seen[name, digest] - 1)}{suffix}"
                    files[name], texts[data.path_column], root = found[0], name, pictures.url
            list(threads.map(keep, files, files.values()))
    if not rows:
        raise InputError("The table has no rows.")
    titles = dict.fromkeys(title for row in rows for title in row)
    columns = {title: [row.get(title, "") for row in rows] for title in titles}
    folder.write_table(name := f"table-{fingerprint(columns)}.parquet", pa.table(columns))
    return {"data.manifest": (folder / name).url, "data.path": root}


def _as_letters(digest: str) -> str:
    """Digits in a file's name might be taken for the number of a frame or of a patient."""
    return digest[:16].translate(str.maketrans("0123456789", "ghijklmnop"))


def _rows_of(table: Any) -> Iterator[Mapping[Any, Any]]:
    if hasattr(table, "itertuples"):  # pandas, whose cells may be pictures that Arrow cannot hold
        return iter(table.to_dict("records"))
    if type(table).__module__.startswith("ray."):
        if not sys.modules["ray"].is_initialized():
            raise InputError("A Ray Dataset needs the Ray on which it was made, and that has been shut down.")
        return iter(table.iter_rows())
    if hasattr(table, "__arrow_c_stream__"):
        return (row for batch in pa.table(table).to_batches(256) for row in batch.to_pylist())
    if isinstance(table, list) and all(isinstance(row, Mapping) for row in table):
        return iter(table)
    raise InputError(f"Data is a path, a Ray Dataset, a data frame or a list of dicts, and not {type(table).__name__}.")


def _picture_in(row: Mapping[Any, Any], data: Data) -> tuple[bytes, str] | None:
    """Its content, and a name for it."""
    cells = {str(t): cell for t, cell in row.items() if not _is_plain(cell)}
    title = title_of(list(cells), [column_name(data.image_column)] if data.image_column else _PICTURES)
    if data.image_column and not title:
        raise InputError(f"data.image_column={data.image_column} is none of the columns {some(list(cells))}.")
    if not title:
        return None
    cell, name = cells[title], "picture.png"
    if isinstance(cell, Mapping):
        name, cell = cell.get("path") or name, cell.get("bytes") or b""
    return cell if isinstance(cell, bytes) else as_file(cell, "PNG"), name


def _is_plain(cell: object) -> bool:
    return isinstance(cell, str | os.PathLike) or not isinstance(cell, Iterable | Image.Image)


def _text(cell: object) -> str:
    is_missing = cell is None or (not isinstance(cell, str) and str(cell) in ("nan", "NaT", "<NA>"))
    return "" if is_missing else str(cell)
