"""Reads a CSV, Parquet or JSON Lines file as rows of text, the way people and spreadsheets save them."""

import csv
import io
import json
from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from swacal_ray.errors import InputError
from swacal_ray.store import read_input
from swacal_ray.store.documents import open_parquet

PARQUET, _WORKBOOKS = (".parquet", ".pq"), (".xlsx", ".xls", ".ods", ".numbers")
_JSON_LINES = (".jsonl", ".ndjson")
TABLES = (".csv", ".tsv", *PARQUET, *_JSON_LINES, *_WORKBOOKS)
_DELIMITERS = ";\t|,"  # the comma last: it may also stand inside a cell or a number
MOST_EXAMPLES, MOST_TABLE_BYTES = 10_000_000, 2**31
_TITLE_LINES = 20  # how far down the header may stand

Row = tuple[str, dict[str, str]]
"""Where a row stands, such as `line 7`, and its cells by column name."""


class MissingColumnError(InputError):
    pass


def read_rows(
    location: str,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
    if_no_header: Sequence[str] = (),
    keep_others: bool = False,
    one_of: Sequence[str] = (),
) -> list[Row]:
    """The rows that are not blank, with the named columns. Case and padding of names do not matter.

    `if_no_header` names the columns of a CSV file that starts with its data. Others are kept under their own names.
    The header must also have `one_of` those columns.
    """
    aliases = aliases or {}
    if location.lower().endswith(_WORKBOOKS):
        raise InputError(f'{location} is a workbook. Save its sheet as "CSV UTF-8".')
    data = read_input(location, MOST_TABLE_BYTES)
    if not location.lower().endswith(PARQUET) and data.count(b"\n") > MOST_EXAMPLES + _TITLE_LINES:
        raise InputError(f"{location} has over {MOST_EXAMPLES:,} rows.")
    if location.lower().endswith(PARQUET):
        records = _parquet(location, data, [*required, *optional])
    elif location.lower().endswith(_JSON_LINES):
        records = _json_lines(location, data)
    else:
        spellings = [[name, *(alias for alias in aliases if aliases[alias] == name)] for name in required]
        records = _csv(location, data, [*spellings, *[list(one_of)] * bool(one_of)], if_no_header)

    titles = next(records)[1]
    header = [aliases.get(name, name) for name in _names(titles)]
    lacking = one_of[:1] if not set(one_of) & set(header) else []
    if missing := [column for column in (*required, *lacking) if column not in header]:
        raise MissingColumnError(f"{location} has no column {' or '.join(missing)}. Its columns: {', '.join(header)}.")
    columns = {column: header.index(column) for column in [*required, *optional] if column in header}
    if twice := [column for column in columns if header.count(column) > 1]:
        raise InputError(f"{location} has two columns named {twice[0]}. Keep one.")
    kept = columns | (_others(titles, set(columns.values())) if keep_others else {})

    rows = []
    for place, cells in records:
        cells = [cell.strip() for cell in cells]
        if any(cells[len(header) :]):
            raise InputError(f"{location} {place} has more cells than the header. Quote cells that hold a separator.")
        if any("\n" in cell for name, cell in zip(header, cells, strict=False) if name in (*columns, *one_of, "label")):
            raise InputError(f"{location} has a cell of several lines that ends in {place}. Check its quotes.")
        if any(cells):
            cells += [""] * (len(header) - len(cells))
            rows.append((place, {column: cells[index] for column, index in kept.items()}))
    if not rows:
        raise InputError(f"{location} has no rows below its header.")
    return rows


def _others(titles: list[str], taken: set[int]) -> dict[str, int]:
    others: dict[str, int] = {}
    for index, title in enumerate(title.strip() for title in titles):
        if title and index not in taken:
            others[f"{title} ({index + 1})" if title in others else title] = index
    return others


def text_lines(data: bytes) -> list[str]:
    try:
        return io.StringIO(data.decode("utf-8-sig"), newline="").readlines()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f'line {line} is not UTF-8 text. Save the file as "CSV UTF-8".') from None


def plain_spelling(label: str) -> str:
    """Equal for labels that a person may have meant as one."""
    return " ".join(label.casefold().split()).removesuffix(".0")


def column_name(cell: str) -> str:
    """`True Label` is `true_label`."""
    return "_".join(cell.strip().strip('"').lower().split())


def _names(cells: list[str]) -> list[str]:
    return list(map(column_name, cells))


def _csv(
    location: str, data: bytes, required: list[list[str]], if_no_header: Sequence[str]
) -> Iterator[tuple[str, list[str]]]:
    try:
        lines = text_lines(data)
    except InputError as error:
        raise InputError(f"{location} {error}") from None
    if found := find_header(lines, list(map(set, required))):
        start, delimiter = found
    elif if_no_header and (text := "".join(lines[:_TITLE_LINES]).strip()):
        start, delimiter = 0, next((delimiter for delimiter in _DELIMITERS if delimiter in text), ";")
        yield "header", list(if_no_header)
    else:
        begins = f"It begins: {lines[0].strip()[:100]!r}" if lines else "It is empty."
        raise MissingColumnError(
            f"{location} needs a header line with the columns {' and '.join(names[0] for names in required)}. {begins}"
        )
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield f"line {start + reader.line_num}", cells
    except csv.Error as error:
        raise InputError(f"{location} line {start + reader.line_num}: {error}. Check its quotes.") from None


def find_header(lines: Sequence[str], required: Sequence[set[str]]) -> tuple[int, str] | None:
    """The line that has one name from each set, and the separator that it uses."""
    for number, line in enumerate(lines[:_TITLE_LINES]):
        for delimiter in _DELIMITERS:
            names = set(_names(line.split(delimiter)))
            if all(names & choices for choices in required):
                return number, delimiter
    return None


def _json_lines(location: str, data: bytes) -> Iterator[tuple[str, list[str]]]:
    try:
        lines = {f"line {number}": line for number, line in enumerate(text_lines(data), 1) if line.strip()}
    except InputError as error:
        raise InputError(f"{location} {error}") from None
    objects = {}
    for place, line in lines.items():
        try:
            objects[place] = {**json.loads(line)}
        except (ValueError, TypeError, RecursionError):
            raise InputError(f"{location} {place} is not a JSON object.") from None
    nested = {key for row in objects.values() for key, value in row.items() if isinstance(value, list | dict)}
    titles = list({key: None for row in objects.values() for key in row if key not in nested})
    yield "header", titles
    for place, row in objects.items():
        yield place, ["" if row.get(title) is None else str(row[title]) for title in titles]


def _parquet(location: str, data: bytes, wanted: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    try:
        parquet = open_parquet(data)
        plain = [f.name for f in parquet.schema_arrow if column_name(f.name) in wanted or is_plain(f.type)]
        table = read_columns(location, parquet, plain)
        columns = [
            column.cast(pa.string()).fill_null("").to_pylist()
            if name in wanted
            else ["" if cell is None else str(cell) for cell in column.to_pylist()]
            for name, column in zip(_names(table.column_names), table.columns, strict=True)
        ]
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{location} cannot be read as Parquet with text or number columns: {error}") from None
    yield "header", table.column_names
    for number, cells in enumerate(zip(*columns, strict=True), start=1):
        yield f"row {number}", list(cells)


def read_columns(location: str, parquet: pq.ParquetFile, columns: list[str]) -> pa.Table:
    """Text is repeated so cheaply that a small file can hold any amount, so it is counted while it is read."""
    if parquet.metadata.num_rows > MOST_EXAMPLES:
        raise InputError(f"{location} has over {MOST_EXAMPLES:,} rows.")
    batches, room = [], MOST_TABLE_BYTES // 4
    for batch in parquet.iter_batches(256, columns=columns, use_threads=False):
        batches.append(batch)
        if (room := room - batch.nbytes) < 0:
            raise InputError(f"{location} holds over {MOST_TABLE_BYTES >> 22:,} MB of text.")
    return pa.Table.from_batches(batches) if batches else parquet.read(columns, use_threads=False)


def is_plain(kind: pa.DataType) -> bool:
    """Not so pictures, embeddings and the like, which are no cell of text."""
    if pa.types.is_dictionary(kind):
        return is_plain(kind.value_type)
    kind = getattr(kind, "storage_type", kind)
    return not pa.types.is_nested(kind) and "binary" not in str(kind)
