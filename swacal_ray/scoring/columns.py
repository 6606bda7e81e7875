"""A table's columns as numbers and labels, at Arrow's speed: a file of predictions can have millions of rows."""

import csv
import io
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from swacal_ray.data.tables import column_name, find_header, plain_spelling, text_lines
from swacal_ray.errors import InputError
from swacal_ray.metrics import Floats, Ints
from swacal_ray.scoring.arrays import refuse
from swacal_ray.store.documents import open_parquet

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$|^-(?i)inf$"
_PADDING = ' \t"\u00a0'
_MISSING = ("", "nan", "NaN", "NA", "N/A", "#N/A", "NULL", "<NA>")
_HEAD_BYTES = 2**20


@dataclass(frozen=True)
class Columns:
    table: pa.Table
    """Without its blank rows."""
    rows: Ints
    """The number of each row, as a spreadsheet would show it."""

    @classmethod
    def from_parquet(cls, data: bytes) -> "Columns":
        table = open_parquet(data).read(use_threads=False)
        return cls(table.rename_columns([name.strip() for name in table.column_names]), np.arange(len(table)) + 1)

    @classmethod
    def from_csv(cls, data: bytes, one_of: set[str]) -> "Columns":
        """The header is the first line that has a column from `one_of`."""
        head = data[:_HEAD_BYTES]
        lines = text_lines(head if len(head) == len(data) else head[: max(head.rfind(b"\n"), head.rfind(b"\r"))])
        if not (found := find_header(lines, [one_of])):
            begins = f"It begins: {lines[0].strip()[:100]!r}" if lines else "It is empty."
            raise InputError(f"no header line has a column {' or '.join(sorted(one_of))}. {begins}")
        start, delimiter = found
        names = [name.strip(_PADDING) for name in next(csv.reader([lines[start]], delimiter=delimiter))]
        ragged: list[pyarrow.csv.InvalidRow] = []
        body = len("".join(lines[: start + 1]).encode()) + 3 * data.startswith(b"\xef\xbb\xbf")
        if not data[body:].strip():
            raise InputError("there are no rows below the header.")
        positions = [str(position) for position in range(len(names))]
        table = pyarrow.csv.read_csv(
            io.BytesIO(data[body:]),
            pyarrow.csv.ReadOptions(use_threads=False, column_names=positions, block_size=2**24),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                ignore_empty_lines=False,
                newlines_in_values=True,
                invalid_row_handler=lambda row: ragged.append(row) or "skip",  # type: ignore[func-returns-value]
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.string())),
        )
        for row in ragged:
            if row.text.strip(_PADDING + delimiter + "\r\n\x1a"):
                raise InputError(
                    f"row {start + 1 + row.number}: has {row.actual_columns} cells, but the header has {len(names)}. "
                    f"It reads: {row.text[:100]!r}"
                )
        rows = start + 2 + np.delete(np.arange(len(table) + len(ragged)), [row.number - 1 for row in ragged])
        table = pa.table([pc.utf8_trim(column, _PADDING) for column in table.columns], names)
        for column in table.columns if b'"' in data else ():
            broken = pc.match_substring_regex(column, "[\r\n]").to_numpy()
            refuse(broken, lambda row: f"row {rows[row]}", lambda _: "has a cell of several lines. Check its quotes.")
        filled = sum(pc.binary_length(column).to_numpy() for column in table.columns) > 0
        return cls(table, rows) if np.all(filled) else cls(table.filter(filled), rows[filled])

    def place(self, row: int) -> str:
        return f"row {self.rows[row]}"

    def find(self, *names: str) -> str | None:
        """The column with one of these names, in any case."""
        found = [column for column in self.table.column_names if column_name(column) in names]
        if len(found) > 1:
            raise InputError(f"it has both a column {found[0]} and a column {found[1]}. Keep one.")
        return found[0] if found else None

    def numbers(self, name: str) -> Floats:
        """Also as a spreadsheet shows them: `0,93` or `93%`."""
        column = self.table[name]
        try:
            return column.cast(pa.float64(), safe=False).to_numpy()
        except pa.ArrowInvalid:
            text = pc.replace_substring(pc.replace_substring(pc.utf8_rtrim(column, " \u00a0%"), ",", "."), "−", "-")
        readable = pc.match_substring_regex(text, _NUMBER).fill_null(False).to_numpy()
        refuse(~readable, self.place, lambda row: f"has {column[row].as_py()!r} as its {name}, which is not a number.")
        percent = pc.ends_with(column, "%")
        return pc.if_else(percent, pc.binary_join_element_wise(text, "e-2", ""), text).cast(pa.float64()).to_numpy()

    def lists(self, name: str) -> Floats:
        column = self.table[name].combine_chunks()
        if not hasattr(column, "flatten"):
            raise InputError(f"the column {name} must hold a list of numbers in each row, or be one column a class.")
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        refuse(lengths != lengths[0], self.place, lambda row: f"has {lengths[row]} {name}, but the first {lengths[0]}.")
        return column.flatten().to_numpy(zero_copy_only=False).reshape(len(column), lengths[0])

    def labels(self, names: Sequence[str]) -> tuple[list[str], list[Ints]]:
        """The distinct labels in these columns, and each column as positions among those. `3.0` and `03` are `3`."""
        spellings: dict[str, int] = {}
        positions = []
        for name in names:
            encoded = self.table[name].cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
            own = [spellings.setdefault(canonical(text), len(spellings)) for text in encoded.dictionary.to_pylist()]
            positions.append(np.array(own)[encoded.indices.to_numpy()])
        labels = list(spellings)
        problems = _problems(labels, positions[0])
        for name, codes in zip(names, positions, strict=True):
            self._refuse_labels(name, codes, labels, problems)
        return labels, positions

    def _refuse_labels(self, name: str, codes: Ints, labels: list[str], problems: list[str]) -> None:
        bad = np.array([bool(problem) for problem in problems])[codes]
        refuse(bad, self.place, lambda row: f"has the {name} {labels[codes[row]]!r}, which {problems[codes[row]]}.")


def _problems(labels: list[str], codes: Ints) -> list[str]:
    """What is wrong with each label, if anything. Left alone, a `Total` or an `NA` would count as a wrong answer."""
    numeric = np.array([label.isdecimal() for label in labels]) | (set(labels) == {"-1", "1"})
    mostly_numbers = numeric[codes].mean() > 0.5 and (~numeric).sum() <= max(numeric.sum(), 3)
    first: dict[str, str] = {}

    def problem(label: str, is_number: bool) -> str:
        if label in _MISSING:
            return "stands for no value"
        if mostly_numbers and not is_number:
            return "is not a class number like the others"
        twin = first.setdefault(plain_spelling(label), label)
        return "" if twin == label else f"is spelled {twin!r} elsewhere"

    return list(map(problem, labels, numeric))


def canonical(label: str) -> str:
    whole, _, decimals = label.strip().replace(",", ".").partition(".")
    is_whole = whole.isascii() and whole.isdecimal() and not decimals.strip("0")
    return (whole.lstrip("0") or "0") if is_whole else unicodedata.normalize("NFC", label.strip())
