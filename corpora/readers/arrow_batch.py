"""Rows in Arrow's memory format, whether from a file or from Python. Their buffers are read where they lie."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...runtime.arrays import Array, Bytes, Int64s
from ...runtime.errors import NgramkitError, UsageError, import_extra, printable, quoted, setting
from .. import lines
from .base import BAD_ID, GOOD, NULL, Documents, RecordBatch, TextOptions, taken
from .fields import FieldValues, as_json, documents_of, field_names, find, lacks

pa: Any = import_extra("pyarrow", "parquet")


@dataclass(frozen=True)
class ArrowBatch(RecordBatch):
    """Rows of a table. Without a field in the options, its one column holds the documents."""

    source: str
    first: int
    options: TextOptions
    #: A `pyarrow.RecordBatch`.
    table: Any
    #: That of the Parquet file which the rows came from, as its metadata names it.
    codec: str | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only these rows. pyarrow's own pickle of a slice holds all that it was cut from."""
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, self.table.schema) as writer:
            writer.write_batch(self.table)
        return _unpickled, (self.source, self.first, self.options, sink.getvalue().to_pybytes(), self.codec)

    @property
    def count(self) -> int:
        return int(self.table.num_rows)

    @property
    def size(self) -> int:
        return int(self.table.get_total_buffer_size())

    @property
    def form(self) -> object:
        return self.table.schema

    def followed_by(self, others: Sequence["ArrowBatch"]) -> "ArrowBatch | None":
        try:
            return replace(self, table=pa.concat_batches([each.table for each in (self, *others)]))
        except pa.ArrowException:  # Such as dictionaries that together have too many values for their type.
            return None

    def as_dicts(self, rows: Int64s) -> list[dict[str, Any]]:
        table = self.taken(rows)
        if self.options.field is None and _holds_ids(table.schema[0].type):
            table = table.rename_columns(["input_ids"])
        try:
            return list(table.to_pylist())
        except (ValueError, OverflowError) as error:  # Such as a date that Python's types cannot hold.
            raise NgramkitError(
                f"the rows of {self.source} cannot be converted: {printable(str(error))[:200]}"
            ) from None

    def taken(self, rows: Int64s) -> Any:
        """Return a copy of the rows at some places, which rise."""
        try:
            return self.table.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)]))
        except pa.ArrowNotImplementedError:  # pyarrow cannot take from some types, such as string views.
            runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1) if len(rows) else []
            return pa.concat_batches([self.table.slice(0, 0), *(self.table.slice(run[0], len(run)) for run in runs)])

    def documents(self) -> Documents:
        columns = [self._column(name) for name in self.options.fields] or [self.table.column(0)]
        return documents_of(self, list(map(_values, columns)))

    def identifiers(self) -> list[bytes]:
        return list(map(as_json, self._column(self.options.id_field or "").to_pylist()))

    def _column(self, name: str) -> Any:
        top, *inner = find(self.table.schema, name, _members) or (name,)
        column = self.table.column(top)
        for key in inner:
            column = column.flatten()[column.type.get_field_index(key)]  # Unlike `field`, this keeps a parent's nulls.
        return column


def _unpickled(source: str, first: int, options: TextOptions, stream: bytes, codec: str | None) -> ArrowBatch:
    return ArrowBatch(source, first, options, pa.ipc.open_stream(stream).read_next_batch(), codec)


def arrow_batches(
    tables: Iterable[Any], source: str, first: int, options: TextOptions, codec: str | None = None
) -> Iterator[ArrowBatch]:
    """Cut `pyarrow.RecordBatch`es into batches of about a block each."""

    def cut(table: Any) -> Iterator[Any]:
        size = table.get_total_buffer_size()
        size = table.nbytes if size > lines.BLOCK_BYTES else size  # That is slower, but counts only a slice's own part.
        # A slice still counts all of a dictionary, or of the buffers that views point into.
        if size > 2 * lines.BLOCK_BYTES and table.slice(0, 0).nbytes < size // 2 and table.num_rows > 1:
            step = max(min(table.num_rows * lines.BLOCK_BYTES // size, table.num_rows // 2), 1)
            for start in range(0, table.num_rows, step):
                yield from cut(table.slice(start, step))
        elif table.num_rows:
            if table.num_rows == 1:
                options.reserve(size, f"{source}, row {first}")
            yield table

    for table in tables:
        for piece in cut(table):
            yield ArrowBatch(source, first, options, piece, codec)
            first += piece.num_rows


def check_schema(schema: Any, source: str, options: TextOptions) -> list[str]:
    """Raise unless a table has the fields to be read, and they can hold documents. Returns their top-level columns."""
    if options.field is None:
        raise UsageError(
            f"{source} is a table: name the column that holds the text with {setting('field')} "
            f"(it has {field_names(schema, _members)})"
        )
    for name in options.new_fields:
        if name in schema.names:
            raise NgramkitError(f"{source}: {taken(name)}")
    columns = []
    for i, name in enumerate(options.needed_fields):
        if (keys := find(schema, name, _members)) is None:
            raise NgramkitError(f"{source} {lacks(name, schema, _members)}")
        kind = schema
        for key in keys:
            if len(places := kind.get_all_field_indices(key)) > 1:
                raise NgramkitError(f"{source} has {len(places)} columns named {quoted(key)}")
            kind = kind.field(key).type
        if i < len(options.fields):
            check_type(kind, f"the field {quoted(name)} of {source}")
        columns.append(keys[0])
    return list(dict.fromkeys(columns))


def check_type(kind: Any, what: str) -> None:
    """Raise unless a column of this type holds strings or lists of token ids."""
    if not (_holds_strings(kind) or _holds_ids(kind)):
        advice = f": name one of its fields ({field_names(kind, _members)})" if _members(kind) else ""
        shown = "records" if advice else printable(str(kind))[:60]
        raise NgramkitError(f"{what} holds {shown}, not strings or lists of token ids{advice}")


def _members(kind: Any) -> Mapping[str, Any] | None:
    """The `Members` of schemas and of struct types."""
    return {each.name: each.type for each in kind} if isinstance(kind, pa.Schema | pa.StructType) else None


def _holds_strings(kind: Any) -> bool:
    if isinstance(kind, pa.DictionaryType):
        return _holds_strings(kind.value_type)
    return str(kind) in ("string", "large_string", "string_view", "binary", "large_binary", "binary_view", "null")


def _holds_ids(kind: Any) -> bool:
    is_list = isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return is_list and bool(pa.types.is_integer(kind.value_type) or pa.types.is_null(kind.value_type))


def _values(column: Any) -> FieldValues:
    """Return the values of a column that `check_type` accepts."""
    if _holds_ids(column.type):
        return _id_lists(column)
    if column.type not in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        column = column.dictionary_decode() if isinstance(column.type, pa.DictionaryType) else column
        column = column.cast(pa.large_binary())
    starts = _offsets(column, column.type in (pa.large_string(), pa.large_binary()))
    data = np.frombuffer(column.buffers()[2] or b"", np.uint8)
    return FieldValues(data[starts[0] : starts[-1]], starts - starts[0], _statuses(column))


def _id_lists(column: Any) -> FieldValues:
    if isinstance(column.type, pa.FixedSizeListType):
        starts = np.arange(column.offset, column.offset + len(column) + 1) * column.type.list_size
    else:
        starts = _offsets(column, isinstance(column.type, pa.LargeListType))
    values, statuses = column.values.slice(starts[0], starts[-1] - starts[0]), _statuses(column)
    starts = starts - starts[0]
    if values.null_count:
        holed = np.searchsorted(starts, np.flatnonzero(_statuses(values)), "right") - 1
        statuses[holed[statuses[holed] == GOOD]] = BAD_ID
    if values.null_count == len(values):
        return FieldValues(np.zeros(len(values), np.int32), starts, statuses)
    return FieldValues.of_ids(_numbers(values, str(values.type), len(values)), starts, statuses)


def _offsets(column: Any, is_large: bool) -> Int64s:
    return _numbers(column, "int64" if is_large else "int32", len(column) + 1).astype(np.int64)


def _numbers(column: Any, dtype: str, count: int) -> Array:
    """View the buffer that holds a column's values or offsets. pyarrow's own conversions would import pandas."""
    return np.frombuffer(column.buffers()[1], dtype, count, column.offset * np.dtype(dtype).itemsize)


def _statuses(column: Any) -> Bytes:
    if column.null_count in (0, len(column)):
        return np.full(len(column), NULL if column.null_count else GOOD, np.uint8)
    first, skipped = divmod(column.offset, 8)
    bits = np.frombuffer(column.buffers()[0], np.uint8)[first:]
    is_valid = np.unpackbits(bits, count=skipped + len(column), bitorder="little")[skipped:]
    return np.where(is_valid, GOOD, NULL).astype(np.uint8)
