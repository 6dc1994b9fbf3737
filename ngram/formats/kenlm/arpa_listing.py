"""An ARPA file as `build_binary` sees it: in its own order, with its words as bytes, and with nothing mended."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from ....corpora.blocks import Block
from ....corpora.spans import Spans, split
from ....corpora.wordtable import BOS, EOS, MARKERS, UNK, WordCollector
from ....runtime.arrays import Int32s
from ....runtime.errors import NgramkitError, error_at, quoted, warn
from ....runtime.threads import ordered_map
from ...records import MISSING
from .. import arpa_syntax
from .layout import HashTable, word_hashes
from .listing import Entries, Listing, with_bigrams
from .probing_tables import add_words, find_words

R = TypeVar("R")


class ArpaListing(Listing):
    """Reads the unigrams at once, and each higher order when it is asked for."""

    def __init__(
        self, file: arpa_syntax.ArpaFile, unknown_log_prob: float, needs_markers: bool, allows_positive: bool
    ) -> None:
        """The last three arguments are `build_binary`'s -u, the opposite of its -s, and its -i."""
        self._file, self._allows_positive, self.name = file, allows_positive, file.name
        self.counts = with_bigrams([count for count, _ in file.promised])
        parts = list(ordered_map(lambda block: self._parsed(block, 1), file.section(1)))
        file.check_count(1, sum(len(part.lines) for part in parts))
        self._number_words(parts)
        for marker in (MARKERS[BOS], MARKERS[EOS]):
            if needs_markers and self._ids_of(split(marker.encode() + b"\n")[0])[0] == MISSING:
                raise NgramkitError(f"{self.name} has no {marker}: give -s to build it all the same")
        if not self._lists_unknown:
            self.unlisted_unknown = unknown_log_prob
            warn(f"{self.name} has no <unk>, so an unknown word scores {unknown_log_prob:g} (log10)")

    def map(self, n: int, function: Callable[[Entries], R]) -> Iterator[R]:
        def apply(block: Block) -> tuple[int, R]:
            entries = self._entries(block, n)
            return len(entries.log_probs), function(entries)

        if n <= len(self._file.promised):
            found = 0
            for size, result in ordered_map(apply, self._file.section(n)):
                found += size
                if found <= self.counts[n - 1]:  # The writers have no space for more, and `check_count` will raise.
                    yield result
            self._file.check_count(n, found)
        if n == len(self.counts):
            self._file.finish()

    def _number_words(self, parts: list[arpa_syntax.Entries]) -> None:
        """Give each unigram the next id, except that `<unk>` and `<UNK>` both get 0."""
        collector = WordCollector(self.counts[0] + len(MARKERS) + 1)
        capital = collector.add(split(b"<UNK>\n")[0])[0]
        collected = np.concatenate([collector.add(part.words) for part in parts])
        is_unknown = (collected == UNK) | (collected == capital)
        self._lists_unknown = bool(is_unknown.any())
        by_id, spans = np.append(UNK, collected[~is_unknown]), collector.table().spans()
        self.words = spans.take(by_id)
        if len(repeats := np.flatnonzero(np.bincount(by_id) > 1)):
            warn(f"{self.name} lists the unigram {quoted(spans.token(repeats[0]))} twice: the first entry counts")

        # As in KenLM, words are then found by their hashes alone. That reads less memory than comparing their bytes.
        self._buckets = 1 << (3 * len(by_id)).bit_length()
        table = HashTable(0, self._buckets, 12)
        self._vocabulary = np.zeros(table.section.size, np.uint8)
        hashes = word_hashes(spans.take(np.append(capital, by_id)))
        add_words(self._vocabulary, table, hashes, np.append(UNK, np.arange(len(by_id))))

        # Of several entries for `<unk>`, the last counts.
        places = np.append(np.flatnonzero(is_unknown)[-1] if self._lists_unknown else 0, np.flatnonzero(~is_unknown))
        log_probs = np.concatenate([part.log_probs for part in parts])[places]
        backoffs = np.concatenate([part.backoffs for part in parts])[places] * (len(self._file.promised) > 1)
        self.unigrams = Entries.of(np.arange(len(by_id), dtype=np.int32)[None], log_probs, backoffs)
        if not self._lists_unknown:
            self.unigrams.log_probs[UNK] = self.unigrams.backoffs[UNK] = 0

    def _ids_of(self, words: Spans) -> Int32s:
        """Return each word's id, or MISSING."""
        ids = np.empty(len(words.bounds) // 2, np.int32)
        find_words(self._vocabulary, self._buckets, word_hashes(words), ids)
        return ids

    def _entries(self, block: Block, n: int) -> Entries:
        """Parse a block of the order `n`, and look its words up."""
        words, log_probs, backoffs, lines = self._parsed(block, n)
        ngrams = self._ids_of(words).reshape(n, -1)
        if ngrams.min(initial=0) == MISSING:
            raise arpa_syntax.unlisted_word_error(self.name, ngrams, words, lines)
        return Entries.of(ngrams, log_probs, backoffs)

    def _parsed(self, block: Block, n: int) -> arpa_syntax.Entries:
        """Parse a block of the order `n`, and refuse the values that KenLM does."""
        entries = arpa_syntax.parse_entries(block, n, np.inf)
        if not self._allows_positive and entries.log_probs.max(initial=0) > 0:
            cause = "the log probability is positive, as IRSTLM's sometimes are: give -i to read it as 0"
            raise error_at(self.name, entries.lines[int((entries.log_probs > 0).argmax())], cause)
        if entries.backoffs.min(initial=0) == -np.inf:
            cause = "KenLM cannot hold an infinite back-off weight: 'ngramkit convert --to kenlm' writes -99 for it"
            raise error_at(self.name, entries.lines[int(entries.backoffs.argmin())], cause)
        return entries
