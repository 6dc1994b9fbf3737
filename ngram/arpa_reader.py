"""Turn the entries of an ARPA file into a model, mending what other toolkits leave out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..corpora.readers import Block
from ..corpora.spans import Spans, split
from ..corpora.tokenizers import Tokenizer
from ..corpora.vocabulary import sorted_vocabulary
from ..corpora.wordtable import BOS, EOS, MARKERS, UNK, WordCollector
from ..runtime.arrays import Array, Float32s, Int32s, Int64s
from ..runtime.errors import NgramkitError, error_at, quoted, warn
from ..runtime.inputs import Input
from ..runtime.threads import ordered_map, run_all
from .arpa_syntax import ROUNDING, ArpaFile, parse_entries
from .building import TrieBuilder
from .model import LOG_ZERO, BackoffModel, Level
from .trie import MISSING, ngram_words, parents_of

_ABSENT_WORD = -100.0


class _Part(NamedTuple):
    """Some n-grams of one order, one a column, with the ids of their contexts and suffixes."""

    ngrams: Int32s
    log_probs: Float32s
    backoffs: Float32s
    lines: Int64s
    contexts: Int32s
    suffixes: Int32s


def read_arpa(source: Input, encoding: str) -> BackoffModel:
    return _Reader(ArpaFile(source, encoding)).read()


def _joined(parts: Sequence[Array], dtype: type) -> Array:
    return np.concatenate([np.empty(0, dtype), *parts])


def _first_repeat(ids: Int32s) -> tuple[int, int]:
    """The first place whose id came earlier too, and that earlier place."""
    is_first = np.zeros(len(ids), np.bool_)
    is_first[np.unique(ids, return_index=True)[1]] = True
    repeat = int(is_first.argmin())
    return repeat, int((ids == ids[repeat]).argmax())


class _Reader:
    def __init__(self, file: ArpaFile) -> None:
        self._file = file
        self._log_probs: list[Float32s] = []
        self._backoffs: list[Float32s] = []
        self._read_unigrams()
        self._trie = TrieBuilder(len(self._vocabulary))

    def read(self) -> BackoffModel:
        for n in range(2, len(self._file.promised) + 1):
            parts = list(ordered_map(self._read_part, self._file.section(n)))
            self._file.check_count(n, sum(len(part.lines) for part in parts))
            self._add_order(parts)
        self._file.finish()
        if rounded := sum(np.count_nonzero(values > 0) for values in self._log_probs):
            warn(f"{self._file.name}: log probabilities just above 0 were read as 0 ({rounded:,} of them)")
            self._log_probs = [np.minimum(values, 0) for values in self._log_probs]
        self._backoffs[-1] = np.empty(0, np.float32)
        levels = list(map(Level, self._trie.orders, self._log_probs, self._backoffs))
        return BackoffModel(self._vocabulary, Tokenizer(), levels)

    def _read_unigrams(self) -> None:
        parts = list(ordered_map(lambda block: parse_entries(block, 1), self._file.section(1)))
        self._file.check_count(1, sum(len(part.lines) for part in parts))
        listed = WordCollector()
        listed_ids = np.concatenate([listed.add(part.words) for part in parts])
        self._listed = listed.table()

        # Some toolkits spell the markers in capitals.
        is_listed = np.bincount(listed_ids, minlength=listed.count) > 0
        spellings = np.arange(listed.count, dtype=np.int32)
        capitals = self._listed.look_up(split(" ".join(MARKERS).upper().encode() + b"\n")[0], MISSING)
        for marker, capital in enumerate(capitals.tolist()):
            if capital != MISSING and not is_listed[marker]:
                spellings[capital], is_listed[marker] = marker, True
        words = WordCollector(listed.count, len(self._listed.text))
        collected_ids = words.add(self._listed.spans().take(spellings))
        self._vocabulary, new_ids = sorted_vocabulary(words)
        # One more place, for the MISSING that an unlisted word looks up as.
        self._word_ids = np.append(np.where(is_listed, new_ids[collected_ids], MISSING), MISSING).astype(
            np.int32
        )

        ids = self._word_ids[listed_ids]
        if len(ids) > np.count_nonzero(np.bincount(ids)):
            raise self._duplicate(ids, ids[None], np.concatenate([part.lines for part in parts]))
        log_probs = np.full(len(self._vocabulary), _ABSENT_WORD, np.float32)
        backoffs = np.zeros_like(log_probs)
        log_probs[ids] = np.concatenate([part.log_probs for part in parts])
        backoffs[ids] = np.concatenate([part.backoffs for part in parts])
        log_probs[BOS] = LOG_ZERO
        self._log_probs.append(log_probs)
        self._backoffs.append(backoffs)
        for marker, meaning in ((UNK, "an unknown word"), (EOS, "the end of a sentence")):
            if not is_listed[marker]:
                warn(
                    f"{self._file.name} has no {MARKERS[marker]}, so {meaning} scores {_ABSENT_WORD:.0f} (log10)"
                )

    def _read_part(self, block: Block) -> _Part:
        n = len(self._trie.orders) + 1
        words, log_probs, backoffs, lines = parse_entries(block, n)
        ngrams = self._word_ids.take(self._listed.look_up(words, MISSING)).reshape(n, -1)
        if ngrams.min(initial=0) == MISSING:
            raise self._unlisted(ngrams, words, lines)
        return _Part(ngrams, log_probs, backoffs, lines, *self._trie.place(ngrams))

    def _add_order(self, parts: list[_Part], implied: Int32s | None = None) -> None:
        """Add the next order: the n-grams of `parts`, and the `implied` ones, which have no values."""
        listed = sum(len(part.lines) for part in parts)
        if implied is not None:
            nothing = np.empty(0, np.float32)
            parts = [
                *parts,
                _Part(implied, nothing, nothing, np.empty(0, np.int64), *self._trie.place(implied)),
            ]
        parts = self._without_gaps(parts)
        ids = self._trie.add(
            _joined([part.contexts for part in parts], np.int32),
            _joined([part.ngrams[-1] for part in parts], np.int32),
            _joined([part.suffixes for part in parts], np.int32),
        )[:listed]
        size = self._trie.orders[-1].size
        if size < listed:
            ngrams = np.concatenate([part.ngrams for part in parts], axis=1)
            raise self._duplicate(ids, ngrams, np.concatenate([part.lines for part in parts]))
        log_probs = self._backed_off() if size > listed else np.empty(size, np.float32)
        backoffs = np.zeros(size, np.float32)
        columns = [
            (log_probs, [part.log_probs for part in parts]),
            (backoffs, [part.backoffs for part in parts]),
        ]
        run_all(lambda column: column[0].put(ids, _joined(column[1], np.float32)), columns)
        if size > listed and log_probs.max() > np.float32(ROUNDING):
            worst = int(log_probs.argmax())
            words = self._spelt(ngram_words(self._trie.orders, slice(worst, worst + 1))[:, 0])
            raise NgramkitError(f"{self._file.name}: the back-off weights give {words} a probability above 1")
        self._log_probs.append(log_probs)
        self._backoffs.append(backoffs)

    def _without_gaps(self, parts: list[_Part]) -> list[_Part]:
        """Add to the order below the contexts and suffixes that it lacks, as pruned models often do."""
        if all(min(part.contexts.min(initial=0), part.suffixes.min(initial=0)) >= 0 for part in parts):
            return parts
        absent = [part.ngrams[:-1, part.contexts == MISSING] for part in parts]
        absent += [part.ngrams[1:, part.suffixes == MISSING] for part in parts]
        size = self._trie.orders[-1].size
        ngrams = ngram_words(self._trie.orders, slice(0, size))
        self._trie.pop()
        values = (self._log_probs.pop(), self._backoffs.pop(), np.zeros(size, np.int64))
        implied = np.ascontiguousarray(np.concatenate(absent, axis=1))
        self._add_order([_Part(ngrams, *values, *self._trie.place(ngrams))], implied)
        return run_all(lambda part: _Part(*part[:4], *self._trie.place(part.ngrams)), parts)

    def _backed_off(self) -> Float32s:
        """What the back-off rule gives each n-gram of the newest order. Storing that changes no score."""
        rows = self._trie.orders[-1]
        weights = self._backoffs[-1][parents_of(rows.offsets, 0, rows.size)]
        with np.errstate(over="ignore"):
            return weights + self._log_probs[-1][self._trie.suffixes[-1]]

    def _spelt(self, ngram: Int32s) -> str:
        return quoted(" ".join(self._vocabulary[word] for word in ngram))

    def _duplicate(self, ids: Int32s, ngrams: Int32s, lines: Int64s) -> NgramkitError:
        repeat, first = _first_repeat(ids)
        cause = f"{self._spelt(ngrams[:, repeat])} is a duplicate of the {len(ngrams)}-gram on line {lines[first]}"
        return error_at(self._file.name, int(lines[repeat]), cause)

    def _unlisted(self, ngrams: Int32s, words: Spans, lines: Int64s) -> NgramkitError:
        entry, place = np.argwhere(ngrams.T == MISSING)[0].tolist()
        word = quoted(words.token(place * len(lines) + entry))
        return error_at(self._file.name, int(lines[entry]), f"the word {word} is not among the unigrams")
