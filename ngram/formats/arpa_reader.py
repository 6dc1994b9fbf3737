"""Turn the entries of an ARPA file into a model, mending what other toolkits leave out."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...corpora.blocks import Block
from ...corpora.short_words import ShortWords
from ...corpora.spans import Spans, split
from ...corpora.tokenizers import Tokenizer
from ...corpora.vocabulary import sorted_vocabulary
from ...corpora.wordtable import BOS, EOS, MARKERS, UNK, WordCollector
from ...runtime.arrays import Array, Bools, Float32s, Int32s, gather
from ...runtime.errors import NgramkitError, error_at, quoted, warn
from ...runtime.inputs import InputFile
from ...runtime.threads import ordered_map, run_all
from ..records import MISSING
from ..stream import Description, NgramStream, TableStream
from ..tables import LOG_ZERO, Table
from ..trie import ngram_words, parents_of
from ..trie_builder import TrieBuilder
from .arpa_syntax import ROUNDING, UNKNOWN_WORD, ArpaFile, Entries, parse_entries

_ABSENT_WORD = -100.0


class _Part(NamedTuple):
    """Some n-grams of one order, as the ids of their contexts, last words and suffixes."""

    contexts: Int32s
    words: Int32s
    suffixes: Int32s
    log_probs: Float32s
    backoffs: Float32s
    lines: Sequence[int]
    #: The words, a column each, of the n-grams whose context or suffix is MISSING.
    unplaced: Int32s

    def is_unplaced(self) -> Bools:
        return np.minimum(self.contexts, self.suffixes) < 0


def read_arpa(source: InputFile, encoding: str | None) -> NgramStream:
    """Read a whole file into tables. With no `encoding`, words are taken as bytes."""
    return _Reader(ArpaFile(source, encoding)).read()


def _column(parts: Sequence[Any], field: str, dtype: type) -> Array:
    """Join one field of all the parts."""
    return np.concatenate([np.empty(0, dtype), *(getattr(part, field) for part in parts)])


class _Reader:
    """Builds a trie from the file's sections, one order at a time."""

    def __init__(self, file: ArpaFile) -> None:
        self._file = file
        self._log_probs: list[Float32s] = []
        self._backoffs: list[Float32s] = []
        self._notes: dict[str, str] = {}
        self._read_unigrams()
        self._words = ShortWords(self._vocabulary.table, self._unigram_order)

    def read(self) -> NgramStream:
        for n in range(2, len(self._file.promised) + 1):
            parts = list(ordered_map(self._read_part, self._file.section(n)))
            self._file.check_count(n, sum(len(part.lines) for part in parts))
            self._add_order(parts)
            del parts
        self._file.finish()
        if rounded := sum(np.count_nonzero(values > 0) for values in self._log_probs):
            warn(f"{self._file.name}: log probabilities just above 0 were read as 0 ({rounded:,} of them)")
            self._log_probs = [np.minimum(values, 0) for values in self._log_probs]
        backoffs = [*self._backoffs[: len(self._log_probs) - 1], np.empty(0, np.float32)]
        columns = zip(self._trie.orders, self._log_probs, backoffs, strict=True)
        tables = [Table(order.offsets, order.words, *values) for order, *values in columns]
        del self._trie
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
            raise self._duplicate(distinct, parts)
        if len(repeats):
            warn(f"{self._file.name} lists </s> more than once: the first entry counts, as in KenLM")
        return counted

    def _read_part(self, block: Block) -> _Part:
        """Parse a block of the next order, and find its n-grams' contexts and suffixes in the order below."""
        n = len(self._trie.orders) + 1
        words, log_probs, backoffs, lines = parse_entries(block, n)
        ids = self._words.look_up(words, MISSING)
        ngrams = ids.reshape(n, -1)
        if ids.min(initial=0) == MISSING:
            unknown = np.flatnonzero(ids == MISSING)
            ids[unknown] = np.take(self._alias_ids, self._aliases.table().look_up(words.take(unknown)))
            if ids.min() == MISSING:
                raise self._unlisted(ngrams, words, lines)
        return self._placed(ngrams, log_probs, backoffs, lines)

    def _placed(self, ngrams: Int32s, log_probs: Float32s, backoffs: Float32s, lines: Sequence[int]) -> _Part:
        contexts, suffixes = self._trie.place(ngrams)
        part = _Part(contexts, ngrams[-1].copy(), suffixes, log_probs, backoffs, lines, ngrams)
        return part._replace(unplaced=ngrams[:, np.flatnonzero(part.is_unplaced())])

    def _add_order(self, parts: list[_Part]) -> Int32s:
        """Add the next order, and return its n-grams' places among those of `parts`."""
        if any(part.unplaced.size for part in parts):
            self._fill_gaps(parts)
        is_last = len(self._trie.orders) + 1 == len(self._file.promised)
        columns = [(parts, "contexts"), (parts, "words"), ([] if is_last else parts, "suffixes")]
        contexts, words, suffixes = run_all(lambda column: _column(*column, np.int32), columns)
        arranged = self._trie.add(contexts, words, suffixes, is_last)
        listed = sum(len(part.lines) for part in parts)
        if len(arranged.sources) < listed:
            raise self._duplicate(arranged.ids_of(contexts, words), parts)
        del contexts, words, suffixes
        log_probs = gather(_column(parts, "log_probs", np.float32), arranged.sources)
        if len(log_probs) > listed:
            log_probs = np.where(np.isnan(log_probs), self._backed_off(), log_probs)
            if log_probs[worst := int(log_probs.argmax())] > np.float32(ROUNDING):
                cause = f"the back-off weights give {self._spelt(worst)} a probability above 1"
                raise NgramkitError(f"{self._file.name}: {cause}")
        self._log_probs.append(log_probs)
        if not is_last:
            self._backoffs.append(gather(_column(parts, "backoffs", np.float32), arranged.sources))
        return arranged.sources

    def _fill_gaps(self, parts: list[_Part]) -> None:
        """Rebuild the order below with the contexts and suffixes that it lacks, as pruned models often do."""
        unplaced = np.concatenate([part.unplaced for part in parts], axis=1)
        implied = np.ascontiguousarray(np.concatenate([unplaced[:-1], unplaced[1:]], axis=1))
        size = len(self._log_probs[-1])
        present = _Part(*self._trie.pop(), self._log_probs.pop(), self._backoffs.pop(), range(size), implied[:, :0])
        unknown = np.full(implied.shape[1], np.nan, np.float32)
        sources = self._add_order([present, self._placed(implied, unknown, np.zeros_like(unknown), [])])
        new_ids = np.append(np.flatnonzero(sources < size), MISSING).astype(np.int32)
        for i, part in enumerate(parts):
            contexts, suffixes, gaps = new_ids[part.contexts], new_ids[part.suffixes], part.is_unplaced()
            contexts[gaps], suffixes[gaps] = self._trie.place(np.ascontiguousarray(part.unplaced))
            parts[i] = part._replace(contexts=contexts, suffixes=suffixes)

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

    def _duplicate(self, ids: Int32s, parts: Sequence[_Part | Entries]) -> NgramkitError:
        """Return the error for the first entry whose id an earlier entry has."""
        is_first = np.zeros(len(ids), np.bool_)
        is_first[np.unique(ids, return_index=True)[1]] = True
        ngram = int(ids[is_first.argmin()])
        first, repeat = np.concatenate([np.asarray(part.lines, np.int64) for part in parts])[ids == ngram][:2]
        return error_at(self._file.name, repeat, f"{self._spelt(ngram)} is a duplicate of the n-gram on line {first}")

    def _unlisted(self, ngrams: Int32s, words: Spans, lines: Sequence[int]) -> NgramkitError:
        """Return the error for the first word that is no unigram."""
        entry, place = np.argwhere(ngrams.T == MISSING)[0].tolist()
        word = quoted(words.token(place * len(lines) + entry))
        return error_at(self._file.name, int(lines[entry]), f"the word {word} is not among the unigrams")
