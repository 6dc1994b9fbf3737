"""Smooth a partition, once its shared rows are whole, with the same smoothers that work in memory."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..corpora.wordtable import BOS, UNK
from ..ngram.formats.srilm_syntax import ALL_ORDERS
from ..ngram.tables import CountedOrder, Table, counted_unigrams
from ..ngram.trie import Order, parents_of
from ..ngram.trie_index import Index
from ..runtime.arrays import Array, Bools, Float32s, Int32s, Int64s, offsets_of
from ..runtime.errors import NgramkitError
from ..smoothing.base import Smoother
from ..smoothing.evidence import Evidence
from ..smoothing.thresholds import Pruning
from ..smoothing.weight_fitting import held_out_terms
from .exchange import routed, with_payload
from .partitions import (
    ADJUSTED,
    RAW,
    Context,
    Row,
    Rows,
    completed,
    fill_contexts,
    shared_contexts,
    shared_rows,
    suffixes_in,
)

INCOMPLETE = f"an n-gram has no count for its first or its last n - 1 words, or a higher one: {ALL_ORDERS}"


@dataclass(frozen=True)
class Method:
    """How every partition is to be smoothed."""

    #: None asks for the counts themselves.
    smoother: Smoother | None
    thresholds: Sequence[int]
    #: For each order, the whole corpus's spectra: `RAW` and `ADJUSTED`.
    spectra: Int64s
    trust_totals: bool


class Place(NamedTuple):
    """Where a partition stands among the others."""

    #: The contexts of its first and last window.
    edges: tuple[Context, Context]
    #: The length up to which the rows of its first edge began in an earlier partition, which lists them.
    borrowed: int


class Outcome(NamedTuple):
    """What smoothing the unigrams tells the driver."""

    warnings: list[str]
    #: For each word, whether pruning keeps it; or None if it keeps all.
    kept_words: Bools | None


class Partition(Evidence):
    """The `Evidence` of a range of contexts: their rows, the rows that they back off to, and all the unigrams."""

    def __init__(self, own: list[Rows], unigrams: Row, shared: Iterable[Row], place: Place, method: Method) -> None:
        """Complete the partition's `own` rows, in place, or raise if an n-gram's context or suffix has no count."""
        self.rows, self.place, self.warnings, self._spectra = own, place, list[str](), method.spectra
        whole = dict(zip(shared_contexts(place.edges), shared, strict=True))
        self._unigrams = unigrams
        #: For each order from 2, the shared rows by their numbers.
        self._shared: list[dict[int, Row]] = []
        orders = [counted_unigrams(unigrams.counts)]
        for i in range(len(own)):
            self._shared.append({row: whole[each] for row, each in shared_rows(place.edges, own[i], i + 1).items()})
            rows = own[i] = completed(own[i], self._shared[-1])
            orders.append(
                CountedOrder(rows.offsets, rows.words, suffixes_in(own[i - 1], rows) if i else rows.words, rows.counts)
            )
            if rows.counts.min(initial=1) < 1:
                raise NgramkitError(INCOMPLETE)
        if own and not unigrams.counts[np.append(own[0].words, own[0].firsts[own[0].firsts != BOS])].all():
            raise NgramkitError(INCOMPLETE)
        super().__init__(orders, method.trust_totals)

    def adjusted_counts(self, n: int) -> Int64s:
        if n == 1:
            return self._unigrams.extensions
        counts = super().adjusted_counts(n)
        for number, row in self._shared[n - 2].items():
            counts[slice(*self.orders[n - 1].offsets[number : number + 2])] = row.extensions
        return counts

    def spectrum(self, n: int, adjusted_counts: Int64s | None = None) -> list[int]:
        return [int(each) for each in self._spectra[n - 1, RAW if adjusted_counts is None else ADJUSTED]]

    def first_words(self, n: int) -> Int32s:
        return self.rows[n - 2].firsts

    def context_counts(self, n: int) -> Int64s:
        """Return the counts that were routed to the rows. Those of single words are among the unigrams."""
        rows = self.rows[n - 2]
        return super().context_counts(n)[rows.firsts] if n == 2 else rows.totals

    def kept_contexts(self, kept: Sequence[Bools]) -> Bools:
        """Return whether each context's first word is kept, which is all that remains to be asked.

        A context is as frequent as any n-gram that it starts, and its other words are in that n-gram's suffix.
        """
        return kept[0][self.rows[len(kept) - 1].firsts]

    def warn(self, message: str) -> None:
        """Keep the warning for the driver, since a worker's own would reach nobody."""
        self.warnings.append(message)

    def tables(self, method: Method, allowed: Bools | None) -> Sequence[Table | CountedOrder]:
        """Return each order's probabilities and weights, or with no smoother its counts, in the order of `Rows`."""
        if method.smoother is None:
            return self.orders
        return method.smoother.tables(self, Pruning(method.thresholds, allowed))[0]


def list_partition(
    own: list[Rows],
    unigrams: Row,
    shared: Iterable[Row],
    allowed: Bools | None,
    place: Place,
    method: Method,
    splitters: list[Int32s],
) -> Iterator[Int32s]:
    """Task: smooth a partition, and yield its records for each range of the second exchange, from order 1 up.

    The input is sorted as `Rows` says. The output's ranges are in trie order, and each range's records are unsorted.
    There is a record for each n-gram, and for each row, under the words of its context. An n-gram's payload is its
    count, or the bits of its log probability. A row's is negative: the complement of its size, above the bits of
    its weight.
    """
    partition = Partition(own, unigrams, shared, place, method)
    tables = partition.tables(method, allowed)
    for n, (table, each) in enumerate(zip(tables, splitters, strict=True), 1):
        row = int(n <= place.borrowed + 1)  # The unigrams' one row is listed apart.
        start, end = table.offsets[row], table.offsets[-1]
        payload = _payloads(table)[start:end]
        if n < len(tables):
            first = int(n <= place.borrowed)
            sizes = np.diff(tables[n].offsets[first:]).astype(np.int64)
            weights = _bits(table.backoffs[first:]) if isinstance(table, Table) else 0
            payload = np.concatenate([payload, ~sizes << 32 | weights])
        records = with_payload(n, payload)
        fill_contexts(partition.rows[: n - 1], parents_of(table.offsets, start, end), records[: end - start])
        records[: end - start, n - 1] = table.words[start:end]
        if n < len(tables):
            fill_contexts(
                partition.rows[:n], np.arange(first, first + len(sizes), dtype=np.int32), records[end - start :]
            )
        yield from routed(records, each, spread=False)


def list_unigrams(unigrams: Row, allowed: Bools | None, method: Method, splitters: Int32s) -> Iterator[object]:
    """Task: smooth the unigrams, yield their records for each range of word ids in turn, and then the `Outcome`."""
    partition = _unigrams_alone(unigrams, method)
    table = partition.tables(method, allowed)[0]
    records = with_payload(1, _payloads(table))
    records[:, 0] = table.words
    yield from routed(records, splitters, spread=False)
    kept = Pruning(method.thresholds, allowed).kept_words(unigrams.counts)
    yield Outcome(partition.warnings, None if kept.all() else kept)


def score_partition(
    own: list[Rows] | None,
    unigrams: Row,
    shared: Iterable[Row],
    allowed: Bools | None,
    place: Place,
    method: Method,
    windows: Int32s,
) -> Iterator[Float32s]:
    """Task: smooth a partition, or with no `own` rows the unigrams, and yield what it knows of some held-out windows.

    That is an array of shape (2, order, windows): each n-gram's log probability, and each context's log weight.
    It has NaN for what is in another partition or in none.
    """
    partition = _unigrams_alone(unigrams, method) if own is None else Partition(own, unigrams, shared, place, method)
    kept = Pruning(method.thresholds, allowed).kept_words(unigrams.counts)
    found = np.full((2, partition.order, len(windows)), np.nan, np.float32)
    log_probs, weights = found
    tables = [table for table in partition.tables(method, allowed) if isinstance(table, Table)]
    for n, (rows, ngrams) in enumerate(_places_of(windows, kept, partition.rows, tables)):
        if n:
            weights[n, rows >= 0] = tables[n - 1].backoffs[rows[rows >= 0]]
        log_probs[n, ngrams >= 0] = tables[n].log_probs[ngrams[ngrams >= 0]]
    yield found


def terms_in_partition(
    own: list[Rows] | None,
    unigrams: Row,
    shared: Iterable[Row],
    allowed: Bools | None,
    place: Place,
    method: Method,
    windows: Int32s,
) -> Iterator[Float32s]:
    """Task: yield the `held_out_terms` of some windows, in a partition or, with no `own` rows, in the unigrams.

    They are 0 for a context that is in another partition, so the whole corpus's are the maxima over all of them.
    """
    partition = _unigrams_alone(unigrams, method) if own is None else Partition(own, unigrams, shared, place, method)
    kept = Pruning(method.thresholds, allowed).kept(partition)
    yield held_out_terms(partition, kept, _places_of(windows, kept[0], partition.rows, partition.orders), len(windows))


def _places_of(
    windows: Int32s, kept_words: Bools, contexts: Sequence[Rows], orders: Sequence[Order]
) -> Iterator[tuple[Int32s, Int32s]]:
    """Yield, for each order of a partition, each window's row and n-gram, or MISSING. A pruned word is `<unk>`."""
    windows = np.where(kept_words[windows], windows, UNK).astype(np.int32)
    rows, words = np.zeros(len(windows), np.int32), np.ascontiguousarray(windows[:, -1])
    for n, order in enumerate(orders):
        if n:
            longer, lower = contexts[n - 1], len(orders[n - 1].offsets) - 1
            by_parent = offsets_of(np.bincount(longer.parents, minlength=lower)).astype(np.int32)
            rows = Index(by_parent, longer.firsts).find(rows, np.ascontiguousarray(windows[:, n - 1]))
        yield rows, Index(order.offsets, order.words).find(rows, words)


def combined_scores(parts: Iterable[Float32s]) -> Array:
    """Return each window's log10 probability by the back-off rule, from all the results of `score_partition`."""
    found = None
    for part in parts:
        found = part if found is None else np.fmax(found, part)
    assert found is not None
    scores = np.zeros(found.shape[2])
    for log_probs, weights in zip(*found, strict=True):
        scores = np.where(np.isnan(log_probs), scores + np.nan_to_num(weights, neginf=-np.inf), log_probs)
    return scores


def _unigrams_alone(unigrams: Row, method: Method) -> Partition:
    """Return a partition with no rows above the unigrams."""
    nothing = np.empty(0, np.int32)
    rows = Rows(np.zeros(1, np.int32), nothing, np.empty(0, np.int64), nothing, nothing, np.empty(0, np.int64))
    return Partition([rows] * (len(method.spectra) - 1), unigrams, [], Place(((), ()), 0), method)


def _payloads(table: Table | CountedOrder) -> Int64s:
    """Return each n-gram's count, or the bits of its log probability."""
    return _bits(table.log_probs) if isinstance(table, Table) else table.counts


def _bits(values: Float32s) -> Int64s:
    """Return the bits of each value, as an integer that is not negative."""
    return values.view(np.uint32).astype(np.int64)
