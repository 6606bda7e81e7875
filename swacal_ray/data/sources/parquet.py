"""Parquet files with the pictures in a column, as Hugging Face's hub has them."""

import json
import posixpath
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache

import pyarrow as pa
import pyarrow.parquet as pq

from swacal_ray.data.images import UnreadableError
from swacal_ray.data.manifest import Example, Manifest, build_manifest
from swacal_ray.data.sources.columns import LABELS, title_of
from swacal_ray.data.sources.containers import MOST_BYTES, Container, located, location_of
from swacal_ray.data.sources.label_table import labelled_rows, with_class_names
from swacal_ray.data.split_names import split_in
from swacal_ray.data.tables import MOST_EXAMPLES, PARQUET, column_name, is_plain, read_columns
from swacal_ray.errors import InputError, some
from swacal_ray.store import Folder

_READING = threading.Lock()
_ROW = "__row__"
_MOST_GROUP_BYTES = 2 * MOST_BYTES


class Parquet(Container):
    suffixes = PARQUET

    def fits(self) -> bool:
        """A table that names its files is a manifest, whatever else it holds."""
        if not self.files:
            return False
        with _opened((self.root / min(self.files)).url) as parquet:
            schema = parquet.schema_arrow
        names_files = self.data.manifest and title_of(schema.names, [column_name(self.data.path_column)])
        return bool(self.data.image_column or (_picture_columns(schema) and not names_files))

    def manifest(self) -> Manifest:
        examples, notes = list[Example](), list[str]()
        for file in self.files:
            with _opened((self.root / file).url) as parquet:
                if len(examples) + parquet.metadata.num_rows > MOST_EXAMPLES:
                    raise InputError(f"{self.root} has over {MOST_EXAMPLES:,} rows.")
                examples += self._examples(file, parquet, notes) if parquet.metadata.num_rows else []
        return build_manifest(self.root, examples, list(dict.fromkeys(notes)))

    def _examples(self, file: str, parquet: pq.ParquetFile, notes: list[str]) -> list[Example]:
        schema, url = parquet.schema_arrow, (self.root / file).url
        column, groups = self._column(url, schema), map(parquet.metadata.row_group, range(parquet.num_row_groups))
        sizes = [(group.num_rows, group.total_byte_size) for group in groups]
        if max(size for _, size in sizes) > _MOST_GROUP_BYTES:
            raise InputError(f"{url} has a row group of over {_MOST_GROUP_BYTES >> 30} GB. Write it with smaller ones.")
        places = [(group, row) for group, (count, _) in enumerate(sizes) for row in range(count)]

        has_names = pa.types.is_struct(kind := schema.field(column).type) and "path" in kind.names
        table = read_columns(
            url, parquet, [f.name for f in schema if is_plain(f.type)] + [f"{column}.path"] * has_names
        )
        split = split_in(posixpath.basename(file)) or split_in(file) if len(self.files) > 1 else None
        rows, sources = [], {}
        for number, (cells, (group, row)) in enumerate(zip(table.to_pylist(), places, strict=True)):
            name = f"{file}#{number}/{posixpath.basename((cells.pop(column, None) or {}).get('path') or '')}".rstrip(
                "/"
            )
            texts = {title: "" if cell is None else str(cell).strip() for title, cell in cells.items()}
            rows.append((f"row {number + 1}", {_ROW: name} | ({"split": split} if split else {}) | texts))
            sources[name] = located(name, url, self.files[file], number, column, group, row)

        labelled, own = labelled_rows(url, rows, self.data, _ROW)
        notes += own
        examples = [e._replace(source=sources[e.id], stamp=f"in {self.files[file]}", origin="") for e in labelled]
        return with_class_names(examples, self._class_names(schema), notes)

    def _column(self, url: str, schema: pa.Schema) -> str:
        columns, wanted = _picture_columns(schema), self.data.image_column
        if found := title_of(columns, [column_name(wanted)] if wanted else ["image"]):
            return found
        if wanted or len(columns) != 1:
            raise InputError(
                f"Give data.image_column, as one of the columns of {url} that hold files: {some(columns)}."
            )
        return columns[0]

    def _class_names(self, schema: pa.Schema) -> list[str]:
        with suppress(KeyError, TypeError, ValueError):
            label = title_of(schema.names, [column_name(self.data.label_column), *LABELS])
            return list(map(str, json.loads(schema.metadata[b"huggingface"])["info"]["features"][label]["names"]))
        return []

    def read(self, source: str) -> bytes:
        file, stamp, _, column, group, row = location_of(source)
        with _READING:
            cell = _row_group(file, stamp, column, group)[row].as_py()
        if not (content := cell["bytes"] if isinstance(cell, dict) else cell):
            raise UnreadableError("its cell is empty")
        return content


def _picture_columns(schema: pa.Schema) -> list[str]:
    def holds_files(kind: pa.DataType) -> bool:
        return "bytes" in kind.names if pa.types.is_struct(kind) else kind in (pa.binary(), pa.large_binary())

    return [field.name for field in schema if holds_files(field.type)]


@contextmanager
def _opened(file: str) -> Iterator[pq.ParquetFile]:
    try:
        with Folder.at(file).fs.open(file) as opened:
            yield pq.ParquetFile(opened, pre_buffer=False)
    except pa.ArrowException as error:
        raise InputError(f"{file} cannot be read as Parquet: {error}") from None


@lru_cache(2)
def _row_group(file: str, stamp: str, column: str, group: int) -> pa.ChunkedArray:
    with _opened(file) as parquet:
        return parquet.read_row_group(group, [column], use_threads=False)[column]
