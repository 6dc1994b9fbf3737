"""Count a partition's windows into rows, and complete the rows that it shares with its neighbours.

A partition is a range of windows. All its rows are whole, but for those of its first and last window, which
may go on in other partitions: the empty context's always does, and a frequent word's may span many. Each such
row is summed once, and every partition that holds a part of it then gets the whole.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..ngram.row_arithmetic import by_entry
from ..ngram.tables import MAX_TOTAL, check_total
from ..ngram.trie_index import Index
from ..runtime.arrays import Array, Bools, Int32s, Int64s, offsets_of
from ..runtime.kernels import kernel
from ..runtime.primitives import i64, prefetch
from ..runtime.radix_sort import PAYLOAD
from ..smoothing.evidence import adjusted, spectrum_of, tally_extensions
from .exchange import ColumnSort, payload_of, sampled
from .runners import Stored
from .windows import PAD, TOTAL

#: A context's words, from the last backwards.
Context = tuple[int, ...]
#: The two rows of an order's spectra: that of its raw counts, and that of its adjusted counts.
RAW, ADJUSTED = 0, 1


class Rows(NamedTuple):
    """A partition's n-grams of one order, from 2 up, as CSR.

    Rows are sorted by their contexts, read from the last word backwards, and each row by its words.
    """

    offsets: Int32s
    words: Int32s
    counts: Int64s
    #: For each row: its context's first word, and the row of the rest of that context in the order below.
    firsts: Int32s
    parents: Int32s
    #: For each row, its context's own count. Empty unless totals are trusted.
    totals: Int64s


class Row(NamedTuple):
    """A shared row, or one partition's part of it, sorted by word."""

    words: Int32s
    counts: Int64s
    #: Each n-gram's `tally_extensions`. Once the row is summed, these are its adjusted counts.
    extensions: Int64s
    #: Its context's own count, where totals are trusted.
    total: int = 0


class Summary(NamedTuple):
    """What the driver learns of a partition."""

    #: The contexts of its first and last window. Their suffixes are its shared rows.
    edges: tuple[Context, Context]
    #: For each order from 2, of the rows that are not shared: the spectra of the raw and the adjusted counts.
    spectra: Int64s
    #: For each order from 2: its size, and a sample of its n-grams.
    sizes: list[int]
    samples: list[Int32s]
    #: How many windows it was given.
    windows: int


class CountedPartition(NamedTuple):
    """The outputs of `count_partition`."""

    summary: Summary
    #: Its `Rows` for each order.
    rows: Stored
    #: Its part of the unigrams' `Row`, and of the `Row` of each of its `shared_contexts`, in their order.
    unigram_part: Stored
    shared_parts: dict[Context, Stored]

    @classmethod
    def outputs(cls, order: int) -> int:
        """Return how many values `count_partition` yields."""
        return len(cls._fields) - 1 + _most_shared_rows(order)

    @classmethod
    def of(cls, outputs: Sequence[Stored]) -> "CountedPartition":
        """Name the task's outputs."""
        stored_summary, rows, unigram_part, *parts = outputs
        summary = stored_summary.load()
        return cls(summary, rows, unigram_part, dict(zip(shared_contexts(summary.edges), parts, strict=False)))


def _most_shared_rows(order: int) -> int:
    return 2 * (order - 1)


def shared_contexts(edges: tuple[Context, Context]) -> list[Context]:
    """Return the contexts whose rows may go on in other partitions: every suffix of the two edges, sorted."""
    return sorted({edge[:length] for edge in edges for length in range(1, len(edge) + 1)})


def shared_rows(edges: tuple[Context, Context], rows: Rows, length: int) -> dict[int, Context]:
    """Return the contexts of the shared ones among `rows`, by row number. `length` is that of their contexts."""
    ends = zip((0, len(rows.firsts) - 1), edges, strict=True)
    return {row: edge[:length] for row, edge in ends if len(edge) >= length}


def count_partition(
    pieces: Iterable[Int32s], order: int, trusts_totals: bool, every: float, seed: int
) -> Iterator[object]:
    """Task: count a partition's windows, which come in any order, and yield the fields of a `CountedPartition`.

    These are its `Summary`; its `Rows` for each order, sorted as `Rows` says; its part of the unigrams' `Row`; and its
    part of the `Row` of each of `shared_contexts`, padded with None. It samples one n-gram in `every`.
    """
    orders, edges, windows = _rows_of(np.concatenate(list(pieces)), order, trusts_totals)

    def extensions_from(rows: Rows, length: int, suffixes: Int32s, size: int) -> Int64s:
        inside = _unshared(edges, rows, length)
        return tally_extensions(suffixes[inside], rows.counts[inside], size, trusts_totals)

    parts: dict[Context, Row] = {}
    spectra = []
    for length, (rows, above) in enumerate(zip(orders, [*orders[1:], None], strict=True), 1):
        extensions = np.zeros(len(rows.words), np.int64)
        if above is not None:
            extensions = extensions_from(above, length + 1, suffixes_in(rows, above), len(rows.words))
        for row, context in shared_rows(edges, rows, length).items():
            own = slice(*rows.offsets[row : row + 2])
            total = int(rows.totals[row]) if trusts_totals else 0
            parts[context] = Row(rows.words[own], rows.counts[own], extensions[own].copy(), total)
        inside = _unshared(edges, rows, length)
        spectra.append(_spectra_of(Row(rows.words[inside], rows.counts[inside], extensions[inside]), trusts_totals))
    samples = [ngrams_at(orders[:n], sampled(len(rows.words), every, seed)) for n, rows in enumerate(orders, 1)]
    yield Summary(edges, np.array(spectra), [len(rows.words) for rows in orders], samples, windows)
    yield orders
    bigrams = orders[0]
    extensions = extensions_from(bigrams, 1, bigrams.words, int(bigrams.words.max(initial=0)) + 1)
    words = np.flatnonzero(extensions).astype(np.int32)
    yield Row(words, np.zeros(len(words), np.int64), extensions[words])
    contexts = shared_contexts(edges)
    yield from (parts[context] for context in contexts)
    yield from [None] * (_most_shared_rows(order) - len(contexts))


def sum_row(
    parts: Iterable[Row], longer: Iterable[Row], words: int, unigrams: Int64s | None, trusts_totals: bool
) -> Iterator[object]:
    """Task: sum the parts of a shared row, in any order, and yield the `Row`, sorted by word, and then its spectra.

    `longer` has the summed rows whose contexts are one word longer. `words` is the vocabulary's size.
    `unigrams` has the words' counts if this is the empty context's row, whose parts bring only extensions.
    """
    present, total = np.full(words, unigrams is not None), 0
    for part in parts:
        present[part.words] = True
        total += part.total
    listed = np.flatnonzero(present).astype(np.int32)
    counts = np.zeros(len(listed), np.int64) if unigrams is None else unigrams
    row = Row(listed, counts, np.zeros(len(listed), np.int64), min(total, MAX_TOTAL))

    def places_of(other: Row) -> Array:
        return other.words if unigrams is not None else np.searchsorted(listed, other.words)

    for part in parts:
        places = places_of(part)
        if unigrams is None:
            check_total([row.counts[places], part.counts])
            row.counts[places] += part.counts
        row.extensions[places] += part.extensions
    for each in longer:
        own = np.arange(len(each.words), dtype=np.int32)
        row.extensions[places_of(each)] += tally_extensions(own, each.counts, len(own), trusts_totals)
    spectra = _spectra_of(row, trusts_totals)
    yield row
    yield spectra


def _spectra_of(row: Row, trusts_totals: bool) -> Int64s:
    """Return the spectra of the raw and the adjusted counts. This turns the row's extensions into the latter."""
    return np.array([spectrum_of(row.counts), spectrum_of(adjusted(row.counts, row.extensions, trusts_totals))])


def completed(rows: Rows, whole: dict[int, Row]) -> Rows:
    """Return the rows, with these `whole` ones, the first or the last, in place of the partition's parts of them."""
    sizes, totals = np.diff(rows.offsets), rows.totals.copy()
    start = rows.offsets[1] if 0 in whole else 0
    end = rows.offsets[-2] if max(whole, default=0) else rows.offsets[-1]
    first, last = [whole[0]] if 0 in whole else [], [row for number, row in whole.items() if number]
    for number, row in whole.items():
        sizes[number] = len(row.words)
        totals[number : number + 1] = row.total
    words = np.concatenate([*(row.words for row in first), rows.words[start:end], *(row.words for row in last)])
    counts = np.concatenate([*(row.counts for row in first), rows.counts[start:end], *(row.counts for row in last)])
    return rows._replace(offsets=offsets_of(sizes).astype(np.int32), words=words, counts=counts, totals=totals)


def suffixes_in(lower: Rows, rows: Rows) -> Int32s:
    """Return the place in `lower` of each n-gram of `rows` without its first word."""
    return Index(lower.offsets, lower.words).find(by_entry(rows, rows.parents), rows.words)


def fill_contexts(orders: Sequence[Rows], rows: Int32s, out: Int32s) -> None:
    """Write the contexts of these rows of the last order into the first columns of `out`, first word first."""
    for column, each in enumerate(reversed(orders)):
        out[:, column] = each.firsts.take(rows)
        if column + 1 < len(orders):
            rows = each.parents.take(rows)


def ngrams_at(orders: Sequence[Rows], places: Int64s) -> Int32s:
    """Return the words of the last order's n-grams at these places, with one n-gram on each line of the array."""
    ngrams = np.empty((len(places), len(orders) + 1), np.int32)
    fill_contexts(orders, (np.searchsorted(orders[-1].offsets, places, "right") - 1).astype(np.int32), ngrams)
    ngrams[:, -1] = orders[-1].words[places]
    return ngrams


def _unshared(edges: tuple[Context, Context], rows: Rows, length: int) -> slice:
    """Return the range of the n-grams whose rows are not shared. `length` is that of their contexts."""
    first, last = (int(len(edge) >= length) for edge in edges)
    return slice(rows.offsets[first], rows.offsets[-1 - last])


def _rows_of(records: Int32s, order: int, with_totals: bool) -> tuple[list[Rows], tuple[Context, Context], int]:
    """Sort and count windows. Returns each order's `Rows`, the first and last context, and the number of windows."""
    # Sorting by the last word first leaves every row in that order.
    records = records.take(ColumnSort(records).refine(order - 1).items & PAYLOAD, axis=0)
    if records.shape[1] > order:
        payloads = np.ascontiguousarray(records[:, order:]).view(np.int64)[:, 0]
        lengths = (records[:, : order - 1] != PAD).sum(axis=1) * (records[:, order - 1] != TOTAL)
        for length in range(1, order):
            check_total([abs(payloads[lengths == length])])
    sorting, size, orders = ColumnSort(records), len(records), []
    row_at, sizes = np.zeros(size, np.int32), np.zeros(2, np.int64)
    offsets, words, firsts, parents = np.empty((4, size + 1), np.int32)
    buffers = Rows(offsets, words, np.empty(size, np.int64), firsts, parents, np.empty(size * with_totals, np.int64))
    for column in range(order - 1):
        _emit_rows(records, order, column, sorting.refine(column).items, sorting.starts, row_at, buffers, sizes)
        rows, ngrams = sizes.tolist()
        used = (rows + 1, ngrams, ngrams, rows, rows, rows)
        orders.append(Rows(*(np.asarray(each)[:length].copy() for each, length in zip(buffers, used, strict=True))))
    ends = records[sorting.items[[0, -1]] & PAYLOAD, : order - 1].tolist() if size else [[], []]
    first, last = (tuple(word for word in context if word != PAD) for context in ends)
    return orders, (first, last), size


@kernel
def _emit_rows(
    records: Int32s, order: int, column: int, items: Int64s, starts: Bools, row_at: Int32s, out: Rows, sizes: Int64s
) -> None:
    """Write a row to `out` for each run of `items`, which are sorted by the columns up to `column`, then by last word.

    `row_at` has each item's row in the order below, and is updated to this order's. `sizes` gets the numbers of rows
    and of n-grams.
    """
    rows = ngrams = 0
    previous = -1
    for i in range(len(items)):
        if i + 32 < len(items):
            prefetch(records, (items[i + 32] & PAYLOAD) * records.shape[1] + order - 1)
        if items[i] >> 32 != PAD:
            place = items[i] & PAYLOAD
            word = i64(records[place, order - 1])
            if starts[i]:
                out.offsets[rows], out.firsts[rows], out.parents[rows] = ngrams, items[i] >> 32, row_at[i]
                if len(out.totals):
                    out.totals[rows] = 0
                rows, previous = rows + 1, -1
            row_at[i] = rows - 1
            count = i64(1)
            if records.shape[1] > order:
                count = payload_of(records, place)
                if count < 0:
                    count = -count * (column + 2 == order or records[place, column + 1] == PAD)
                if word == TOTAL and len(out.totals):
                    out.totals[rows - 1] += count
                    continue
            if word != previous:
                out.words[ngrams], out.counts[ngrams] = word, 0
                ngrams, previous = ngrams + 1, word
            out.counts[ngrams - 1] += count
    out.offsets[rows] = ngrams
    sizes[0], sizes[1] = rows, ngrams
