"""Smooth a completed partition, with the very smoothers that work in memory."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..corpora.wordtable import BOS, UNK
from ..ngram.formats.srilm_syntax import ALL_ORDERS
from ..ngram.tables import CountedOrder, Table
from ..ngram.trie import parents_of
from ..ngram.trie_index import Index
from ..runtime.arrays import Array, Bools, Float32s, Int32s, Int64s, offsets_of
from ..runtime.errors import NgramkitError
from ..smoothing.base import Smoother
from ..smoothing.evidence import Evidence
from ..smoothing.thresholds import Pruning
from .exchange import routed, with_payload
from .partitions import Context, Row, Rows, completed, fill_contexts, shared_contexts, shared_rows, suffixes_in

INCOMPLETE = f"an n-gram has no count for its first or its last n - 1 words, or a higher one: {ALL_ORDERS}"


@dataclass(frozen=True)
class Method:
    #: None asks for the counts themselves.
    smoother: Smoother | None
    thresholds: Sequence[int]
    #: The whole corpus's, for each order: of the raw counts, and of the adjusted counts.
    spectra: Int64s
    trust_totals: bool


class Place(NamedTuple):
    """Where a partition stands among the others."""

    edges: tuple[Context, Context]
    #: The length up to which the rows of its first edge began in an earlier partition, which lists them.
    borrowed: int


class Partition(Evidence):
    """The rows of a range of contexts, with the rows that they back off to. The unigrams are all there."""

    def __init__(self, own: list[Rows], unigrams: Row, shared: Iterable[Row], place: Place, method: Method) -> None:
        self.rows, self.place, self.warnings, self._spectra = own, place, list[str](), method.spectra
        whole = dict(zip(shared_contexts(place.edges), shared, strict=True))
        self._shared = [{0: unigrams}]
        every = unigrams.words
        orders = [
            CountedOrder(np.array([0, len(every)], np.int32), every, np.zeros(len(every), np.int32), unigrams.counts)
        ]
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
            return self._shared[0][0].extensions
        counts = super().adjusted_counts(n)
        for number, row in self._shared[n - 1].items():
            counts[slice(*self.orders[n - 1].offsets[number : number + 2])] = row.extensions
        return counts

    def spectrum(self, n: int, adjusted_counts: Int64s | None = None) -> list[int]:
        return [int(each) for each in self._spectra[n - 1, int(adjusted_counts is not None)]]

    def first_words(self, n: int) -> Int32s:
        return self.rows[n - 2].firsts

    def context_counts(self, n: int) -> Int64s:
        rows = self.rows[n - 2]
        return super().context_counts(n)[rows.firsts] if n == 2 else rows.totals

    def kept_contexts(self, kept: Sequence[Bools]) -> Bools:
        """A context is as frequent as any n-gram that it starts, and its other words are in that one's suffix."""
        return kept[0][self.rows[len(kept) - 1].firsts]

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    def tables(self, method: Method, allowed: Bools | None) -> Sequence[Table | CountedOrder]:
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
    """Route the records of the second exchange, an order at a time: the n-grams, and the rows that they start.

    An n-gram's payload is its count, or the bits of its log probability. A row's is negative: the complement of its
    size, above the bits of its weight.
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
    """Route the unigrams. Then yield the smoother's warnings, and which words are kept if not all are."""
    partition = _bare(unigrams, method)
    table = partition.tables(method, allowed)[0]
    records = with_payload(1, _payloads(table))
    records[:, 0] = table.words
    yield from routed(records, splitters, spread=False)
    kept = Pruning(method.thresholds, allowed).kept_words(unigrams.counts)
    yield partition.warnings, None if kept.all() else kept


def score_partition(
    own: list[Rows] | None,
    unigrams: Row,
    shared: Iterable[Row],
    allowed: Bools | None,
    place: Place,
    method: Method,
    windows: Int32s,
) -> Iterator[Float32s]:
    """For each order and window, its n-gram's log probability and its context's weight; NaN for what is elsewhere."""
    partition = _bare(unigrams, method) if own is None else Partition(own, unigrams, shared, place, method)
    kept = Pruning(method.thresholds, allowed).kept_words(unigrams.counts)
    windows = np.where(kept[windows], windows, UNK).astype(np.int32)
    found = np.full((2, partition.order, len(windows)), np.nan, np.float32)
    rows, words = np.zeros(len(windows), np.int32), np.ascontiguousarray(windows[:, -1])
    tables = [table for table in partition.tables(method, allowed) if isinstance(table, Table)]
    for n, table in enumerate(tables):
        if n:
            longer, lower = partition.rows[n - 1], len(tables[n - 1].offsets) - 1
            by_parent = offsets_of(np.bincount(longer.parents, minlength=lower)).astype(np.int32)
            rows = Index(by_parent, longer.firsts).find(rows, np.ascontiguousarray(windows[:, n - 1]))
            found[1, n, rows >= 0] = tables[n - 1].backoffs[rows[rows >= 0]]
        ngrams = Index(table.offsets, table.words).find(rows, words)
        found[0, n, ngrams >= 0] = table.log_probs[ngrams[ngrams >= 0]]
    yield found


def combined_scores(parts: Iterable[Float32s]) -> Array:
    """Each window's log10 probability, from what `score_partition` found everywhere."""
    found = None
    for part in parts:
        found = part if found is None else np.fmax(found, part)
    assert found is not None
    scores = np.zeros(found.shape[2])
    for log_probs, weights in zip(*found, strict=True):
        scores = np.where(np.isnan(log_probs), scores + np.nan_to_num(weights, neginf=-np.inf), log_probs)
    return scores


def _bare(unigrams: Row, method: Method) -> Partition:
    nothing = np.empty(0, np.int32)
    rows = Rows(np.zeros(1, np.int32), nothing, np.empty(0, np.int64), nothing, nothing, np.empty(0, np.int64))
    return Partition([rows] * (len(method.spectra) - 1), unigrams, [], Place(((), ()), 0), method)


def _payloads(table: Table | CountedOrder) -> Int64s:
    return _bits(table.log_probs) if isinstance(table, Table) else table.counts


def _bits(values: Float32s) -> Int64s:
    return values.view(np.uint32).astype(np.int64)
