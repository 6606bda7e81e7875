"""Sealed JSON, YAML, HTML and Parquet files."""

import json
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from swacal_ray.errors import DamagedFileError
from swacal_ray.store.seal import BLANK, FORMAT, check, sealed

Json = dict[str, Any]


def encode_json(document: Json) -> bytes:
    stamped = {"checksum": BLANK, "format": FORMAT} | document
    return sealed(json.dumps(stamped, ensure_ascii=False, allow_nan=False).encode())


def decode_json(data: bytes, file: str) -> Json:
    try:
        document: Json = json.loads(data)
        check(data, document["format"], file)
    except (ValueError, KeyError, TypeError):
        raise DamagedFileError(file) from None
    return document


def encode_yaml(document: Json) -> bytes:
    text = yaml.safe_dump({"format": FORMAT} | document, sort_keys=False, allow_unicode=True)
    return sealed(f"# {BLANK}\n{text}".encode())


def decode_yaml(data: bytes, file: str) -> Json:
    try:
        document: Json = yaml.load(data, yaml.CSafeLoader)
        check(data, document["format"], file)
    except (yaml.YAMLError, ValueError, KeyError, TypeError):
        raise DamagedFileError(file) from None
    return document


def encode_page(html: str) -> bytes:
    doctype, end, rest = html.partition(">")
    return sealed(f"{doctype}{end}<!-- {BLANK} -->{rest}".encode())


def encode_table(table: pa.Table) -> bytes:
    sink, table = pa.BufferOutputStream(), table.replace_schema_metadata({"format": str(FORMAT)})
    numbers = ["log_probs.list.element"] if "log_probs" in table.column_names else False
    options = {"use_dictionary": False, "compression": "zstd", "use_byte_stream_split": numbers}
    with pq.ParquetWriter(sink, table.schema, **options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"checksum": BLANK})  # not in the schema, which a user's edited copy would keep
    return sealed(sink.getvalue().to_pybytes())


def decode_table(data: bytes, file: str) -> pa.Table:
    try:
        parquet = open_parquet(data)
        check(data, (parquet.metadata.metadata or {})[b"format"].decode(), file)
        return parquet.read(use_threads=False)
    except (pa.ArrowException, OSError, ValueError, KeyError):
        raise DamagedFileError(file) from None


def open_parquet(data: bytes) -> pq.ParquetFile:
    """Read it without threads: one of Arrow's that still holds `data` when Python exits would abort the process."""
    return pq.ParquetFile(pa.BufferReader(data), pre_buffer=False)
