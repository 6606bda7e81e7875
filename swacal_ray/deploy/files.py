"""What `swacal predict` reads, and what it writes."""

import os
import posixpath

import pyarrow as pa
import pyarrow.parquet as pq

from swacal_ray.data.codec import Codec, suffix
from swacal_ray.data.images import SUFFIXES
from swacal_ray.data.listing import find_clips, list_files
from swacal_ray.errors import InputError, StorageError
from swacal_ray.store import Folder
from swacal_ray.store.spreadsheet import encode_csv


def find_inputs(location: str, codec: Codec, out: str | None) -> dict[str, str]:
    """Where each example lies, by its id: its path below `location`, or its name if `location` is one example."""
    root = Folder.at(location).impatient()
    name = Folder.holding(location)[1]
    try:
        if root.request(lambda: root.fs.info(root.url))["type"] == "file":
            return {name: root.url}
        files = list_files(root)
    except (StorageError, OSError) as error:
        raise InputError(f"{location} cannot be read: {error.__cause__ or error}") from None
    own = out and Folder.at(out).url.removeprefix(f"{root.url.rstrip('/')}/")  # a file, or a folder of results
    files = {path: stamp for path, stamp in files.items() if not (own and f"{path}/".startswith(f"{own}/"))}
    clips = find_clips(files) if codec.frames else {}
    # Every other file is tried as well, whatever its name, and if it is none it gets a row that says so.
    is_frame = {path: posixpath.dirname(path) in clips and suffix(path) in SUFFIXES for path in files}
    found = clips.keys() | {path for path in files if not is_frame[path] and not path.endswith("/")}
    if not found:
        raise InputError(f"{location} holds no {codec.noun}s.")
    return {os.fsencode(path or name).decode(errors="backslashreplace"): (root / path).url for path in sorted(found)}


def write_output(table: pa.Table, file: str) -> None:
    folder, name = Folder.holding(file)
    folder.write(name, encode_csv(table) if suffix(file) == ".csv" else _parquet(table))


def _parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink)
    return sink.getvalue().to_pybytes()
