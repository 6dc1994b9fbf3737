"""Turn the entries of an ARPA file into a model, mending what other toolkits leave out."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ...corpora.blocks import Block
from ...corpora.short_words import ShortWords
from ...corpora.spans import split
from ...corpora.tokenizers import Tokenizer
from ...corpora.vocabulary import sorted_vocabulary
from ...corpora.wordtable import BOS, EOS, MARKERS, UNK, WordCollector
from ...runtime.arrays import Array, Bools, Float32s, Int32s, offsets_of
from ...runtime.errors import NgramkitError, error_at, quoted, warn
from ...runtime.inputs import InputFile
from ...runtime.kernels import kernel
from ...runtime.primitives import i64, prefetch
from ...runtime.threads import ordered_map, pieces, run_all
from ..records import MISSING
from ..stream import Description, NgramStream, TableStream
from ..suffix_order import SuffixOrder
from ..tables import LOG_ZERO, Table
from ..trie import ngram_words, parents_of
from ..trie_builder import TrieBuilder
from .arpa_syntax import ROUNDING, UNKNOWN_WORD, ArpaFile, Entries, parse_entries, unlisted_word_error

_ABSENT_WORD = -100.0
_LOG_PROB, _BACKOFF, _SUFFIX = range(3)
#: The most n-grams that get space on the header's word alone. The columns grow if there really are more.
_MAX_RESERVED = 1 << 24


class _Part(NamedTuple):
    """Some n-grams of one order."""

    #: The id of each n-gram's context, or MISSING if the order below lacks its context or its suffix.
    contexts: Int32s
    #: Each n-gram's last word.
    words: Int32s
    #: A row for each n-gram, so that sorting moves it in one read: the bits of its log probability and, below the
    #: highest order, those of its back-off weight and the id of its suffix.
    values: Int32s
    #: The n-grams' line numbers, in runs. Those that no line lists come last, and have none.
    lines: list[Sequence[int]]
    #: The words, a column each, of the n-grams whose context is MISSING.
    unplaced: Int32s


class _Parsed(NamedTuple):
    """Some n-grams of one order, as word ids with a column for each n-gram."""

    ngrams: Int32s
    log_probs: Float32s
    backoffs: Float32s
    lines: Sequence[int]


class _Listed(NamedTuple):
    """Some n-grams of one order, as `SuffixOrder.add` takes them."""

    first_words: Int32s
    suffixes: Int32s
    rows: Int32s
    lines: Sequence[int]


def read_arpa(source: InputFile, encoding: str | None) -> NgramStream:
    """Read a whole file into tables. With no `encoding`, words are taken as bytes."""
    return _Reader(ArpaFile(source, encoding)).read()


class _Columns:
    """Columns that parts are appended to as they arrive, so that the parts' memory is used again."""

    def __init__(self, expected: int, *empty: Int32s) -> None:
        """Start with the `empty` columns, which should grow to the `expected` length."""
        self._columns, self._size, self._expected = list(empty), 0, expected

    def append(self, *parts: Int32s) -> None:
        end = self._size + len(parts[0])
        if end > len(self._columns[0]):
            capacity = max(end, min(self._expected, max(4 * end, _MAX_RESERVED))) if end <= self._expected else 2 * end
            larger = [np.empty((capacity, *column.shape[1:]), np.int32) for column in self._columns]
            for new, old in zip(larger, self.whole(), strict=True):
                new[: self._size] = old
            self._columns = larger
        for column, part in zip(self._columns, parts, strict=True):
            column[self._size : end] = part
        self._size = end

    def whole(self) -> list[Int32s]:
        return [column[: self._size] for column in self._columns]


def _joined(parts: Iterable[_Part], expected: int, empty: _Part) -> _Part:
    """Join the parts as they arrive. There should be `expected` n-grams."""
    columns, lines, unplaced = _Columns(expected, *empty[:3]), [], [empty.unplaced]
    for part in parts:
        columns.append(*part[:3])
        lines += part.lines
        unplaced.append(part.unplaced)
    contexts, words, values = columns.whole()
    return _Part(contexts, words, values, lines, np.concatenate(unplaced, axis=1))


def _rows_of(*columns: Array) -> Int32s:
    """Return the bits of 32-bit columns, side by side."""
    return np.stack([column.view(np.int32) for column in columns], axis=1)


def _sorted_columns(values: Int32s, sources: Int32s) -> list[Int32s]:
    """Return each column of `values[sources]`."""
    columns = [np.empty(len(sources), np.int32) for _ in range(values.shape[1])]
    first, second, third = (columns * 3)[:3]
    run_all(lambda own: _gather_rows(values, sources[own], first[own], second[own], third[own]), pieces(len(sources)))
    return columns


@kernel
def _gather_rows(values: Int32s, sources: Int32s, log_probs: Int32s, backoffs: Int32s, suffixes: Int32s) -> None:
    """Copy the rows at `sources` into the columns. If the rows have one value, only `log_probs` is written."""
    for i in range(len(sources)):
        if i + 32 < len(sources):
            prefetch(values, i64(sources[i + 32]) * values.shape[1])
        log_probs[i] = values[sources[i], _LOG_PROB]
        if values.shape[1] > 1:
            backoffs[i], suffixes[i] = values[sources[i], _BACKOFF], values[sources[i], _SUFFIX]


class _Reader:
    """Builds a trie from the file's sections, one order at a time."""

    def __init__(self, file: ArpaFile) -> None:
        self._file = file
        self._log_probs: list[Float32s] = []
        self._backoffs: list[Float32s] = []
        self._notes: dict[str, str] = {}
        self._read_unigrams()
        self._words = ShortWords(self._vocabulary.table, self._unigram_order)
        #: None once the file has turned out not to be in suffix order.
        self._suffix_order: SuffixOrder | None = SuffixOrder(self._unigram_order, len(self._vocabulary))

    def read(self) -> NgramStream:
        for n in range(2, len(self._file.promised) + 1):
            self._read_order(n)
        self._file.finish()
        if rounded := sum(np.count_nonzero(values > 0) for values in self._log_probs):
            warn(f"{self._file.name}: log probabilities just above 0 were read as 0 ({rounded:,} of them)")
            self._log_probs = [np.minimum(values, 0) for values in self._log_probs]
        backoffs = [*self._backoffs[: len(self._log_probs) - 1], np.empty(0, np.float32)]
        columns = zip(self._trie.orders, self._log_probs, backoffs, strict=True)
        tables = [Table(order.offsets, order.words, *values) for order, *values in columns]
        del self._trie, self._suffix_order
        ngrams = TableStream(Description(self._vocabulary, Tokenizer(), self._notes), tables)
        ngrams.unigram_order = self._unigram_order
        return ngrams

    def _read_unigrams(self) -> None:
        """Read the first section, and make the vocabulary from it."""
        parts = list(ordered_map(lambda block: parse_entries(block, 1), self._file.section(1)))
        self._file.check_count(1, sum(len(part.lines) for part in parts))
        listed = WordCollector()
        listed_ids = np.concatenate([listed.add(part.words) for part in parts])
        is_listed = np.bincount(listed_ids, minlength=listed.count) > 0

        # Some toolkits spell the markers in capitals.
        capitals = split(" ".join(MARKERS).upper().encode() + b"\n")[0]
        spellings = np.arange(listed.count, dtype=np.int32)
        self._aliases = WordCollector()
        self._alias_ids = [MISSING] * len(MARKERS)
        for marker, capital in enumerate(listed.table().look_up(capitals, MISSING).tolist()):
            if capital != MISSING and not is_listed[marker]:
                spellings[capital], is_listed[marker] = marker, True
                self._aliases.add(capitals.take(spellings[capital, None]))
                self._alias_ids.append(marker)
                if marker == UNK:
                    self._notes[UNKNOWN_WORD] = MARKERS[UNK].upper()
        words, collected_ids = listed, spellings
        if len(self._alias_ids) > len(MARKERS):
            words = WordCollector(listed.count, len(listed.table().text))
            collected_ids = words.add(listed.table().spans().take(spellings))
        self._vocabulary, new_ids = sorted_vocabulary(words)
        self._trie = TrieBuilder(len(self._vocabulary))

        ids = self._unigram_order = new_ids[collected_ids[listed_ids]]
        counted = self._without_second_end_marker(ids, parts)
        log_probs = np.full(len(self._vocabulary), _ABSENT_WORD, np.float32)
        backoffs = np.zeros_like(log_probs)
        log_probs[BOS] = LOG_ZERO
        log_probs[ids[counted]] = np.concatenate([part.log_probs for part in parts])[counted]
        backoffs[ids[counted]] = np.concatenate([part.backoffs for part in parts])[counted]
        self._log_probs.append(log_probs)
        self._backoffs.append(backoffs)
        for marker, meaning in ((UNK, "an unknown word"), (EOS, "the end of a sentence")):
            if not is_listed[marker]:
                warn(f"{self._file.name} has no {MARKERS[marker]}, so {meaning} scores {_ABSENT_WORD:.0f} (log10)")

    def _without_second_end_marker(self, ids: Int32s, parts: Sequence[Entries]) -> Bools:
        """Return which unigram entries count, or raise for a duplicate.

        A widely followed recipe adds a line for `</s>` to files that have one. KenLM takes the first.
        """
        repeats = np.flatnonzero(ids == EOS)[1:]
        counted, distinct = np.ones(len(ids), np.bool_), ids.copy()
        counted[repeats], distinct[repeats] = False, len(self._vocabulary) + np.arange(len(repeats))
        if len(ids) > np.count_nonzero(np.bincount(distinct)):
            raise self._duplicate(distinct, [part.lines for part in parts])
        if len(repeats):
            warn(f"{self._file.name} lists </s> more than once: the first entry counts, as in KenLM")
        return counted

    def _read_order(self, n: int) -> None:
        """Read the section of order `n`, which is above 1."""
        parts: Iterator[_Part | _Parsed | _Listed] = ordered_map(self._read_part, self._file.section(n))
        if listing := self._suffix_order:
            if (taken := self._add_listed(listing, parts)) is None:
                return
            self._trie.index_sorted()
            self._suffix_order, parts = None, chain(taken, parts)
            del taken

        def placed(part: _Part | _Parsed | _Listed) -> _Part:
            if isinstance(part, _Listed) and listing:
                values = part.rows.view(np.float32)
                part = _Parsed(listing.spelt(*part[:2]), values[:, 1], values[:, -1], part.lines)
            return part if isinstance(part, _Part) else self._placed(*part)

        # The whole is held in a list so that the step that takes it can also free it.
        whole = [_joined(map(placed, parts), self._file.promised[n - 1][0], self._no_ngrams())]
        self._file.check_count(n, len(whole[0].words))
        self._add_order(whole.pop())

    def _add_listed(
        self, listing: SuffixOrder, parts: Iterator[_Part | _Parsed | _Listed]
    ) -> list[_Part | _Parsed | _Listed] | None:
        """Add the next order if it is in suffix order and complete. If not, return the parts that were taken."""
        n, ids = len(self._trie.orders) + 1, np.empty(0, np.int32)
        columns = _Columns(self._file.promised[n - 1][0], ids, ids, ids.reshape(0, 3 - self._is_next_highest()))
        lines, stray = list[Sequence[int]](), []
        for part in parts:
            if not isinstance(part, _Listed):
                stray.append(part)
                break
            columns.append(*part[:3])
            lines.append(part.lines)
        first_words, suffixes, rows = columns.whole()
        if not stray:
            self._file.check_count(n, len(rows))
            if order := listing.add(first_words, suffixes, rows):
                self._trie.add_sorted(order.offsets, order.words, order.suffixes)
                self._log_probs.append(order.log_probs.view(np.float32))
                self._backoffs.append(order.backoffs.view(np.float32))
                return None
        bounds = offsets_of([len(each) for each in lines])
        owns = map(slice, bounds, bounds[1:])
        return [
            *(_Listed(first_words[own], suffixes[own], rows[own], each) for own, each in zip(owns, lines, strict=True)),
            *stray,
        ]

    def _read_part(self, block: Block) -> _Part | _Parsed | _Listed:
        """Parse a block of the next order, and find its n-grams' suffixes, and perhaps contexts, in the order below."""
        n = len(self._trie.orders) + 1
        words, log_probs, backoffs, lines = parse_entries(block, n)
        ids = self._words.look_up(words, MISSING)
        ngrams = ids.reshape(n, -1)
        if ids.min(initial=0) == MISSING:
            unknown = np.flatnonzero(ids == MISSING)
            ids[unknown] = np.take(self._alias_ids, self._aliases.table().look_up(words.take(unknown)))
            if ids.min() == MISSING:
                raise unlisted_word_error(self._file.name, ngrams, words, lines)
        if not (listing := self._suffix_order):
            return self._placed(ngrams, log_probs, backoffs, lines)
        if (suffixes := listing.suffixes_of(ngrams)) is None:
            return _Parsed(ngrams, log_probs, backoffs, lines)
        rows = _rows_of(ngrams[0], log_probs) if self._is_next_highest() else _rows_of(ngrams[0], log_probs, backoffs)
        return _Listed(ngrams[0], suffixes, rows, lines)

    def _is_next_highest(self) -> bool:
        return len(self._trie.orders) + 1 == len(self._file.promised)

    def _placed(self, ngrams: Int32s, log_probs: Float32s, backoffs: Float32s, lines: Sequence[int]) -> _Part:
        """Return n-grams of the next order, one per column, as a part."""
        contexts, suffixes = self._trie.place(ngrams)
        gaps = np.flatnonzero(np.minimum(contexts, suffixes) < 0)
        unplaced = ngrams[:, gaps]
        contexts[gaps] = MISSING
        values = _rows_of(log_probs) if self._is_next_highest() else _rows_of(log_probs, backoffs, suffixes)
        return _Part(contexts, ngrams[-1], values, [lines], unplaced)

    def _no_ngrams(self) -> _Part:
        """Return an empty part of the next order."""
        ids, values = np.empty(0, np.int32), np.empty((0, 1 if self._is_next_highest() else 3), np.int32)
        return _Part(ids, ids, values, [], np.empty((len(self._trie.orders) + 1, 0), np.int32))

    def _add_order(self, part: _Part) -> Int32s:
        """Add the next order, and return its n-grams' places in `part`."""
        if part.unplaced.size:
            self._fill_gaps(part)
        contexts, words, values, lines, _ = part
        arranged = self._trie.add(contexts, words, words[:0], is_last=True)
        listed = sum(map(len, lines))
        if len(arranged.sources) < listed:
            raise self._duplicate(arranged.ids_of(contexts, words), lines)
        del part, contexts, words
        columns = _sorted_columns(values, arranged.sources)
        del values
        if len(columns) > _SUFFIX:
            self._trie.index(columns[_SUFFIX])
        log_probs = columns[_LOG_PROB].view(np.float32)
        if len(log_probs) > listed:
            log_probs = np.where(np.isnan(log_probs), self._backed_off(), log_probs)
            if log_probs[worst := int(log_probs.argmax())] > np.float32(ROUNDING):
                cause = f"the back-off weights give {self._spelt(worst)} a probability above 1"
                raise NgramkitError(f"{self._file.name}: {cause}")
        self._log_probs.append(log_probs)
        if len(columns) > _BACKOFF:
            self._backoffs.append(columns[_BACKOFF].view(np.float32))
        return arranged.sources

    def _fill_gaps(self, part: _Part) -> None:
        """Rebuild the order below with the contexts and suffixes that it lacks, as pruned models often do.

        The ids in `part` are renumbered and completed, in place.
        """
        implied = np.ascontiguousarray(np.concatenate([part.unplaced[:-1], part.unplaced[1:]], axis=1))
        contexts, words, suffixes = self._trie.pop()
        size, values = len(words), _rows_of(self._log_probs.pop(), self._backoffs.pop(), suffixes)
        present = _Part(contexts, words, values, [range(size)], implied[:, :0])
        unknown = np.full(implied.shape[1], np.nan, np.float32)
        added = self._placed(implied, unknown, np.zeros_like(unknown), [])
        sources = self._add_order(_joined([present, added], size + len(unknown), self._no_ngrams()))
        new_ids = np.append(np.flatnonzero(sources < size), MISSING).astype(np.int32)
        gaps, (contexts, suffixes) = part.contexts == MISSING, self._trie.place(np.ascontiguousarray(part.unplaced))
        part.contexts[:] = new_ids[part.contexts]
        part.contexts[gaps] = contexts
        if not self._is_next_highest():
            part.values[:, _SUFFIX] = new_ids[part.values[:, _SUFFIX]]
            part.values[gaps, _SUFFIX] = suffixes

    def _backed_off(self) -> Float32s:
        """Return what the back-off rule gives each n-gram of the newest order. Storing that changes no score."""
        rows = self._trie.orders[-1]
        weights = self._backoffs[-1][parents_of(rows.offsets, 0, len(rows.words))]
        with np.errstate(over="ignore"):
            return weights + self._log_probs[-1][self._trie.suffixes[-1]]

    def _spelt(self, ngram: int) -> str:
        """Return the words of an n-gram of the newest order, for a message."""
        words = ngram_words(self._trie.orders, slice(ngram, ngram + 1))[:, 0]
        return quoted(" ".join(self._vocabulary[word] for word in words))

    def _duplicate(self, ids: Int32s, lines: Sequence[Sequence[int]]) -> NgramkitError:
        """Return the error for the first entry whose id an earlier entry has."""
        is_first = np.zeros(len(ids), np.bool_)
        is_first[np.unique(ids, return_index=True)[1]] = True
        ngram = int(ids[is_first.argmin()])
        first, repeat = np.concatenate([np.asarray(run, np.int64) for run in lines])[ids == ngram][:2]
        return error_at(self._file.name, repeat, f"{self._spelt(ngram)} is a duplicate of the n-gram on line {first}")
