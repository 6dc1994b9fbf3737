"""CSV and TSV files with a header, which Python's `csv` module parses."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, ClassVar

import numpy as np

from ...runtime.arrays import Int64s
from ...runtime.errors import NgramkitError, error_at, quoted
from .. import lines
from ..blocks import utf8_fault
from .base import BLANK, BROKEN, GOOD, Documents, FilePart, Reader, RecordBatch, TextOptions, taken
from .fields import FieldValues, as_json, documents_of, lacks
from .plain_text import PlainText

# A TSV file that uses quotes has them only around whole cells, and doubled inside those.
_QUOTED_CELL = re.compile(r'(?<![^\t\n])"[^"]*(?:""[^"]*)*(?:"(?=\t|\r?\n)|\Z)')


@dataclass(frozen=True)
class CsvBatch(RecordBatch):
    """Rows of a CSV or TSV file. They are numbered from the one after the header."""

    source: str
    first: int
    options: TextOptions
    delimiter: str
    #: The header and each row as they are stored, in UTF-8 and with their line ends.
    header: bytes
    rows: list[bytes]
    columns: list[str]
    #: Each row's cells. A blank line has none, nor has a row that does not parse.
    cells: list[list[str]]
    #: What is wrong with the rows that do not parse, or do not have a cell for each column, by their places.
    faults: dict[int, str]

    @property
    def count(self) -> int:
        return len(self.rows)

    @property
    def size(self) -> int:
        return sum(map(len, self.rows))

    @property
    def form(self) -> object:
        return self.columns

    def followed_by(self, others: Sequence["CsvBatch"]) -> "CsvBatch | None":
        run = (self, *others)
        if any(each.faults for each in run):
            return None
        rows, cells = [row for each in run for row in each.rows], [row for each in run for row in each.cells]
        return replace(self, rows=rows, cells=cells)

    def as_dicts(self, rows: Int64s) -> list[dict[str, Any]]:
        if len(set(self.columns)) < len(self.columns):
            raise NgramkitError(f"the rows of {self.source} cannot be converted: two of its columns have one name")
        return [dict(zip(self.columns, self.cells[row], strict=False)) for row in rows.tolist()]

    def documents(self) -> Documents:
        statuses = np.array([GOOD if row else BLANK for row in self.cells], np.uint8)
        statuses[list(self.faults)] = BROKEN
        strings = ([_as_stored(cell) for cell in self._column(name)] for name in self.options.fields)
        return documents_of(self, [FieldValues.of_strings(each, statuses) for each in strings])

    def identifiers(self) -> list[bytes]:
        return list(map(as_json, self._column(self.options.id_field or "")))

    def fault(self, record: int, status: int) -> str:
        undecodable = utf8_fault(self.rows[record])
        return self.faults.get(record) or (undecodable[1] if undecodable else super().fault(record, status))

    def _column(self, name: str) -> list[str]:
        place = self.columns.index(name)
        return [row[place] if place < len(row) else "" for row in self.cells]


class Csv(Reader):
    """Reads cells that commas separate, or semicolons or tabs if the header has more of those."""

    has_fields = True
    delimiters: ClassVar[str] = ",;\t"

    def read(self, part: FilePart, action: str | None) -> Iterator[RecordBatch | None]:
        parser = _Parser(self._texts(part, action), self.delimiters, self.options, part.name)
        if (head := parser.header()) is None:
            return
        header, columns = head
        self._check_columns(part.name, columns)
        first = 1
        while True:
            batch, size = CsvBatch(part.name, first, self.options, parser.delimiter, header, [], columns, [], {}), 0
            for row, cells, fault in parser:
                if fault or (cells and len(cells) != len(columns)):
                    fault = fault or f"the header has {len(columns):,} cells, but this row has {len(cells):,}"
                    batch.faults[batch.count] = f"{fault} (line {parser.line:,} of the file)"
                batch.rows.append(row)
                batch.cells.append(cells)
                # Short cells take far more memory than their bytes.
                if (size := size + len(row) + 16 * len(cells)) >= lines.BLOCK_BYTES:
                    break
            if not batch.count:
                return
            yield batch
            first += batch.count

    def header(self, part: FilePart) -> bytes:
        """Return the file's header as it is stored, in UTF-8. An empty file has an empty one."""
        head = _Parser(self._texts(part, None), self.delimiters, self.options, part.name).header()
        return head[0] if head else b""

    def _texts(self, part: FilePart, action: str | None) -> Iterator[str]:
        """Yield the file in pieces of whole lines. Bytes that are not UTF-8 survive, and make only their row bad."""
        blocks = PlainText(self.options).whole(part, action)
        return (block.text.decode(errors="surrogateescape") for block in blocks if block)

    def _check_columns(self, name: str, columns: list[str]) -> None:
        for field in self.options.needed_fields:
            if field not in columns:
                raise NgramkitError(f"the header of {name} {lacks(field, dict.fromkeys(columns))}")
            if columns.count(field) > 1:
                raise NgramkitError(f"the header of {name} has {columns.count(field)} columns named {quoted(field)}")
        for field in self.options.new_fields:
            if field in columns:
                raise NgramkitError(f"{name}: {taken(field)}")


class Tsv(Csv):
    """Reads cells that tabs separate. Quotes are ordinary characters, unless the file uses them as CSV does."""

    delimiters = "\t"


class _Parser:
    """Iterates over a file's rows: each as it is stored, its cells, and why it does not parse, if it does not."""

    def __init__(self, texts: Iterator[str], delimiters: str, options: TextOptions, name: str) -> None:
        # The limit is the whole process's, and 128 KiB by default, which many documents exceed.
        csv.field_size_limit(max(csv.field_size_limit(), lines.MAX_LINE_BYTES))
        start = next(texts, "")
        names = re.split("[\r\n]", start.lstrip("\r\n"), maxsplit=1)[0]
        self.delimiter = max(delimiters, key=names.count)
        #: The line of the file on which the latest row starts.
        self.line = 0
        self._options, self._name, self._lines_read = options, name, 0
        self._held: list[str] = []
        #: Whether a quote is an ordinary character. TSV leaves that open until the first one is seen.
        self._is_literal: bool | None = None if self.delimiter == "\t" else False
        self._lines = self._each_line(chain([start], texts))
        self._next_line: list[str] = []
        settings: dict[str, Any] = {"delimiter": self.delimiter, "strict": True}
        settings["skipinitialspace"] = names.count(self.delimiter + " ") == names.count(self.delimiter) > 0
        self._quoting = csv.reader(self._fed(), **settings)
        self._literal = csv.reader(self._fed(), quoting=csv.QUOTE_NONE, **settings)

    def header(self) -> tuple[bytes, list[str]] | None:
        """Return the first row that is not blank, as it is stored and as cells; or None if there is none."""
        for row, cells, fault in self:
            if fault := fault or (utf8_fault(row) or (0, ""))[1]:
                raise error_at(self._name, self.line, fault)
            if cells:
                return row, [name.strip() for name in cells]
        return None

    def __iter__(self) -> Iterator[tuple[bytes, list[str], str]]:
        for line in self._lines:
            self._next_line.append(line)
            self.line = self._lines_read + 1
            try:
                cells, fault = next(self._literal if self._is_literal else self._quoting), ""
            except csv.Error as error:
                cells, fault = [], _reworded(str(error))
            cells = cells if line.strip(" \r\n") else []
            row = _as_stored("".join(self._held))
            self._lines_read += len(self._held)
            self._held.clear()
            yield row, cells, fault

    def _each_line(self, texts: Iterator[str]) -> Iterator[str]:
        for text in texts:
            if self._is_literal is None and '"' in text:
                self._is_literal = '"' in _QUOTED_CELL.sub("", text)
            if size := sum(map(len, self._held)):  # A quoted cell goes on from the text before.
                self._options.reserve(size, f"a row that starts at {self._name}, line {self.line}")
            yield from io.StringIO(text, newline="")

    def _fed(self) -> Iterator[str]:
        """Give the library the row's first line, and as many more as it asks for, and note them."""
        while line := (self._next_line.pop() if self._next_line else next(self._lines, "")):
            self._held.append(line)
            yield line


def _as_stored(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _reworded(cause: str) -> str:
    """Put the library's complaint in terms of the file."""
    if "end of data" in cause:
        return "a quote is opened and never closed"
    if "expected after" in cause:
        return "text follows a closing quote: a quote inside a quoted cell must be doubled"
    return cause
