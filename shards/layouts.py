"""A model file's arrays, made a piece at a time from tables on disk."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..ngram.levels import BACKOFF_BITS, PROBABILITY_BITS, interleaved
from ..ngram.packing import BLOCK, Quantizer, pack
from ..ngram.records import MISSING, WIDTH, fill_slots, long_row_entries, slot_count
from ..ngram.trie import row_pieces
from ..runtime.arrays import Array, Int64s
from ..runtime.outputs import PathName
from ..runtime.threads import pieces
from .spilling import Column


class DiskTable(NamedTuple):
    """As `Table`, or with counts as its values. The unigrams have no offsets."""

    offsets: Column
    words: Column
    values: Column
    backoffs: Column


def record_arrays(tables: Sequence[DiskTable], folder: PathName | None, room: int) -> dict[str, Any]:
    """`room` is for a part of a hash table."""
    arrays = {}
    for n, (table, above) in enumerate(zip(tables, [*tables[1:], None], strict=True), 1):
        ints = arrays[f"{n}.ints"] = Column(np.int32, folder)
        for piece in table.words.pieces():
            offsets = np.empty(0, np.int32) if above is None else above.offsets[piece]
            ints.append(
                interleaved(table.words[piece], table.values[piece], table.backoffs[piece], offsets, 0)[:-1].ravel()
            )
        ints.append([0, 0] if above is None else [0, 0, 0, len(above.words)])
        arrays[f"{n}.slots"] = Column(np.int32, folder)
        if n > 1:
            _fill(arrays[f"{n}.slots"], _entries(table, 1 if above is None else 2, folder), room // 4 // WIDTH * WIDTH)
    return arrays


def _entries(table: DiskTable, shift: int, folder: PathName | None) -> Column:
    entries = Column(np.int64, folder)
    for piece in table.offsets.pieces():
        offsets = table.offsets[piece.start : piece.stop + 1]
        for rows in row_pieces(offsets - offsets[0]):
            bounds = offsets[rows.start : rows.stop + 1]
            entries.append(long_row_entries(bounds, table.words[bounds[0] : bounds[-1]], shift, len(table.words)))
    return entries


def _fill(slots: Column, entries: Column, at_once: int) -> None:
    """Fill the table a part at a time. What overflows one part goes into the next, and from the last to the first."""
    size, carried = slot_count(len(entries)), np.empty(0, np.int64)
    parts = pieces(size, max(at_once, WIDTH))
    for part in parts:
        values = np.full(part.stop - part.start, MISSING, np.int32)
        overflow: list[Int64s] = [fill_slots(carried, values, part.start, size, True)]
        overflow += [fill_slots(entries[piece], values, part.start, size, False) for piece in entries.pieces()]
        carried = np.concatenate(overflow)
        slots.append(values)
    for part in parts:
        if len(carried):
            values = slots[part]
            carried = fill_slots(carried, values, part.start, size, True)
            slots.put(part.start, values)


def compact_arrays(tables: Sequence[DiskTable], folder: PathName | None) -> dict[str, Any]:
    def packed(name: str, column: Column, encode: Callable[[Array], Array] = np.asarray) -> Iterator[tuple[str, Any]]:
        blocks, bits = Column(np.int64, folder), Column(np.uint8, folder)
        for piece in column.pieces(BLOCK):
            part = pack(encode(column[piece]))
            blocks.append(part.blocks[:-1] + len(bits) // 8)
            bits.append(part.bits[:-8])
        blocks.append([len(bits) // 8])
        bits.append(np.zeros(8))
        yield from ((f"{name}.blocks", blocks), (f"{name}.bits", bits))

    arrays: dict[str, Any] = {}
    for n, table in enumerate(tables, 1):
        arrays |= packed(f"{n}.words", table.words)
        for name, column, bits in (
            ("log_probs", table.values, PROBABILITY_BITS),
            ("backoffs", table.backoffs, BACKOFF_BITS),
        ):
            if n == 1:
                arrays[f"1.{name}"] = column
            else:
                quantizer = Quantizer(column, bits)
                arrays |= packed(f"{n}.{name}.codes", column, quantizer.codes)
                arrays[f"{n}.{name}.table"] = quantizer.table
        arrays |= packed(f"{n}.next_offsets", tables[n].offsets if n < len(tables) else Column(np.int32, folder))
    return arrays
