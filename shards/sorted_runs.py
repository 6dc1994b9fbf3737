"""The second exchange's result: every order in the trie's own order, in runs that are read one at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..ngram import stream
from ..ngram.stream import Batch, Description, NgramStream
from ..ngram.tables import CountTable, Table
from ..runtime.arrays import MAX_INDEX, Bools, Int32s, Int64s
from ..runtime.errors import NgramkitError
from ..runtime.kernels import kernel
from ..runtime.primitives import prefetch
from ..runtime.progress import progress
from ..runtime.radix_sort import PAYLOAD
from ..runtime.scratch import Scratch
from .estimation import INCOMPLETE
from .exchange import ColumnSort, payload_of
from .runners import Stored


class SortedRun(NamedTuple):
    """A range of one order's n-grams."""

    #: A column for each n-gram: all its words, or only the last.
    ngrams: Int32s
    #: Counts, or log10 probabilities.
    values: Any
    #: The weight and the size of the row that each n-gram starts. Empty at the highest order.
    backoffs: Any
    row_sizes: Int32s


class RunStream(NgramStream):
    """A model or counts that need not fit in memory: each order is a list of runs, which are loaded one at a time."""

    def __init__(
        self,
        description: Description,
        runs: list[Sequence[Stored]],
        sizes: list[int],
        holds_counts: bool,
        new_ids: Int32s | None,
        scratch: Scratch,
    ) -> None:
        """Take each order's stored runs and size. If pruning dropped words, `new_ids` renumbers the others."""
        self.description, self.sizes, self.scratch = description, sizes, scratch
        self._runs, self._holds_counts, self._new_ids = runs, holds_counts, new_ids

    def batches(self, n: int) -> Iterator[Batch]:
        for run in self._loaded_runs(n):
            backoffs = np.empty(0, np.float32) if self._holds_counts else run.backoffs
            yield from Batch(run.values, backoffs, partial(self._word_ids, run.ngrams)).cut(stream.BATCH_NGRAMS)

    def tables(self) -> Sequence[Any]:
        """Gather the runs into columns on disk, and return them. Call it only once, since it frees the runs."""
        if max(self.sizes) > MAX_INDEX:
            raise NgramkitError(
                f"one order is over the limit of {MAX_INDEX:,} n-grams: prune, or write ARPA or text counts"
            )
        tables, offsets = [], np.array([0, self.sizes[0]], np.int32)
        with progress("gathering", sum(self.sizes), " n-grams") as advance:
            for n in range(1, len(self.sizes) + 1):
                words, values, backoffs, next_offsets = self._columns(n, advance)
                tables.append(
                    CountTable(offsets, words, values)
                    if self._holds_counts
                    else Table(offsets, words, values, backoffs)
                )
                offsets = next_offsets
        self._runs.clear()
        return tables

    def _columns(self, n: int, advance: Callable[[int], object]) -> tuple[Any, Any, Any, Any]:
        """Return an order's words, values and back-off weights, and the offsets of the order above."""
        size, has_rows = self.sizes[n - 1], n < len(self.sizes)
        words = self.scratch.column(np.int32, size)
        values = self.scratch.column(np.int64 if self._holds_counts else np.float32, size)
        backoffs = self.scratch.column(np.float32, size * has_rows)
        offsets = self.scratch.column(np.int32, (size + 1) * has_rows)
        start = entries = 0
        for run in self._loaded_runs(n):
            piece = slice(start, start := start + len(run.values))
            words[piece], values[piece] = self._word_ids(run.ngrams[-1:], slice(None))[0], run.values
            if has_rows:
                backoffs[piece], offsets[piece.start + 1 : piece.stop + 1] = (
                    run.backoffs,
                    entries + run.row_sizes.cumsum(),
                )
                entries += int(run.row_sizes.sum())
            advance(len(run.values))
        return words, values, backoffs, offsets

    def _loaded_runs(self, n: int) -> Iterator[SortedRun]:
        return (run.load() for run in self._runs[n - 1])

    def _word_ids(self, ngrams: Int32s, piece: slice) -> Int32s:
        """Return some columns of a run's n-grams, with the description's word ids."""
        return np.ascontiguousarray(ngrams[:, piece] if self._new_ids is None else self._new_ids[ngrams[:, piece]])


def sort_run(pieces: Iterable[Int32s], n: int, is_highest: bool, as_counts: bool, whole: bool) -> Iterator[object]:
    """Task: sort one range's records, which come in any order. Yield its `SortedRun`, in trie order, and its length.

    Unless `whole`, the run keeps only the last word of each n-gram.
    """
    records = np.concatenate(list(pieces))
    sorting = ColumnSort(records)
    for column in range(n):
        sorting.refine(column)
    size = int(np.count_nonzero(records[:, -1] >= 0))
    ngrams, values = np.empty((n if whole else 1, size), np.int32), np.empty(size, np.int64 if as_counts else np.uint32)
    run = SortedRun(ngrams, values, *np.zeros((2, 0 if is_highest else size), np.int32))
    if not _join_rows(records, n, sorting.items, sorting.starts, run):
        raise NgramkitError(INCOMPLETE)
    yield run if as_counts else run._replace(values=values.view(np.float32), backoffs=run.backoffs.view(np.float32))
    yield size


@kernel
def _join_rows(records: Int32s, n: int, items: Int64s, starts: Bools, out: SortedRun) -> bool:
    """Write each n-gram to `out`, with the weight and the size of the row that it starts, in the order of `items`.

    Returns False if a row that has entries has no such n-gram.
    """
    size, row, has_ngram = 0, -1 << 32, False
    for i in range(len(items)):
        if i + 32 < len(items):
            prefetch(records, (items[i + 32] & PAYLOAD) * records.shape[1])
        place = items[i] & PAYLOAD
        payload = payload_of(records, place)
        if payload < 0:
            row = payload
        else:
            has_ngram, out.values[size] = True, payload
            for word in range(len(out.ngrams)):
                out.ngrams[word, size] = records[place, n - len(out.ngrams) + word]
        if starts[i + 1]:
            if has_ngram and len(out.row_sizes):
                out.backoffs[size], out.row_sizes[size] = row, ~(row >> 32)
            elif ~(row >> 32):
                return False
            size, row, has_ngram = size + has_ngram, -1 << 32, False
    return True
