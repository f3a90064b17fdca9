"""CSV and TSV as spreadsheets save them: any common delimiter, titles above the header, blank rows."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from flowodds import limits
from flowodds.errors import InputError, LimitError
from flowodds.readers.files.blocks import BLOCK
from flowodds.readers.files.fields import FieldNames

Row = tuple[int, list[str]]

SUMMARY = re.compile(r"(?:grand |sub)?total|sum|mean|average|avg|median|overall", re.IGNORECASE)
# Around a table that was copied from a chat.
FENCE = re.compile(r"```\w*")

_DELIMITERS = ",;\t|"
_MAX_TITLE_ROWS = 10
_SNIFFED_CHARACTERS = 20_000
_MAX_CELL_CHARACTERS = 1 << 30


@dataclass(frozen=True)
class Table:
    """`rows` gives each row's first line number and one cell per column."""

    columns: list[str]
    rows: Iterator[Row]
    delimiter: str

    def records(self) -> Iterator[tuple[int, dict[str, str]]]:
        for line, cells in self.rows:
            yield line, {name: cell for name, cell in zip(self.columns, cells, strict=True) if name}


def find_table(
    text: str, name: str, fields: FieldNames, is_header: Callable[[Sequence[str]], bool]
) -> Table | None:
    """The table under the first row that `is_header` accepts, or None when there is no such row."""
    headers = []
    for delimiter in _DELIMITERS:
        for line, columns in _leading_rows(text, delimiter, fields):
            if is_header(columns):
                headers.append((line, columns, delimiter))
    if not headers:
        return None
    # A title may be a lone word such as "Question", so a header that names more known columns wins.
    line, columns, delimiter = max(headers, key=lambda header: _header_merit(header, fields))
    for column in columns:
        if column and columns.count(column) > 1:
            raise InputError(f"{name}, line {line}: two columns are named {column!r}; rename one")
    rows = (row for row in split_rows(text, name, delimiter) if row[0] > line)
    return Table(columns, _fit_rows(rows, columns, name, delimiter, fields), delimiter)


def _header_merit(header: tuple[int, list[str], str], fields: FieldNames) -> tuple[int, int, int]:
    line, columns, _ = header
    return sum(column in fields for column in columns), -line, len(columns)


def split_rows(text: str, name: str, delimiter: str) -> Iterator[Row]:
    """Every row that is not blank, or a Markdown fence."""
    # The limit belongs to the whole process, so it is only ever raised.
    if len(text) > csv.field_size_limit():
        csv.field_size_limit(_MAX_CELL_CHARACTERS)
    quoted = delimiter != "\t" or _quotes_are_well_formed(text, name)
    lines = _Lines(text, name, delimiter)
    reader = csv.reader(
        lines,
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)) and not (len(cells) == 1 and FENCE.fullmatch(cells[0])):
                yield line, cells
            line = lines.start_row(reader.line_num + 1)
    except csv.Error as error:
        cause = "a quoted cell never ends; is the file cut short?" if "end of data" in str(error) else error
        raise InputError(f"{name}, line {line}: {cause}") from None


class _Lines:
    """The lines of a text, without a second copy of it, refusing a row before it has taken the memory."""

    def __init__(self, text: str, name: str, delimiter: str) -> None:
        self._text, self._name, self._delimiter = text, name, delimiter
        self.start_row(1)

    def start_row(self, line: int) -> int:
        self._line, self._characters, self._cells = line, 0, 0
        return line

    def __iter__(self) -> Iterator[str]:
        start = 0
        while start < len(self._text):
            end = self._text.find("\n", start + BLOCK) + 1 or len(self._text)
            block, start = self._text[start:end], end
            self._characters += len(block)
            self._cells += block.count(self._delimiter)
            if self._characters > limits.MAX_RECORD_BYTES or self._cells > limits.MAX_RECORD_VALUES:
                is_long = self._characters > limits.MAX_RECORD_BYTES
                cause = limits.RECORD_TOO_LARGE if is_long else limits.TOO_MANY_VALUES
                raise LimitError(f"{self._name}, from line {self._line}: {cause}")
            yield from io.StringIO(block)


def _quotes_are_well_formed(text: str, name: str) -> bool:
    """Spreadsheets quote TSV cells; scripts usually write quotation marks as ordinary text."""
    lines = _Lines(text, name, "\t")
    reader = csv.reader(lines, delimiter="\t", strict=True)
    try:
        for _ in reader if '"' in text else ():
            lines.start_row(reader.line_num + 1)
    except csv.Error:
        return False
    return True


def _leading_rows(text: str, delimiter: str, fields: FieldNames) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text[:_SNIFFED_CHARACTERS]), delimiter=delimiter, skipinitialspace=True)
    for cells in islice((cells for cells in reader if any(map(str.strip, cells))), _MAX_TITLE_ROWS):
        names = [cell.strip().lstrip("\ufeff") for cell in cells]
        first_line = reader.line_num - sum(cell.count("\n") for cell in cells)
        yield first_line, [name if fields.spell(name) in names else fields.spell(name) for name in names]


def _fit_rows(
    rows: Iterator[Row], columns: list[str], name: str, delimiter: str, fields: FieldNames
) -> Iterator[Row]:
    width = len(columns)
    for line, cells in rows:
        if len(cells) > width == 1:
            cells = [(delimiter + " ").join(cells)]
        elif any(map(str.strip, cells[width:])):
            raise InputError(
                f"{name}, line {line}: {len(cells)} cells under {width} columns; "
                f"put quotes around cells that contain {delimiter!r}"
            )
        elif len(cells) != width:
            cells = (cells + [""] * width)[:width]
        # Files joined end to end repeat their header.
        if not all(_names(cell, column, fields) for cell, column in zip(cells, columns, strict=True)):
            yield line, cells


def _names(cell: str, column: str, fields: FieldNames) -> bool:
    return len(cell) < 64 and fields.spell(cell.strip()) == column
