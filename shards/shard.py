"""Cut the input into shards, each with a vocabulary of its own, and merge those vocabularies."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..corpora.corpus import Corpus
from ..corpora.selection import Selection
from ..corpora.vocabulary import Vocabulary, room_to_sort, sorted_vocabulary
from ..corpora.wordtable import BOS, WordCollector, WordTable
from ..ngram.counter import frequencies
from ..ngram.tables import check_total
from ..ngram.trie import MAX_ORDER
from ..runtime.arrays import Int64s
from ..runtime.memory import TooLittleMemory
from ..runtime.threads import pieces
from ..smoothing.thresholds import listed_in
from .recipe import CountsInfo
from .runners import Stored
from .windows import Tokens


class Words(NamedTuple):
    """A shard's vocabulary, and how often each word occurs in it."""

    table: WordTable
    counts: Int64s


def words_of(table: WordTable, counts: Int64s) -> Words:
    return Words(table._replace(slots=table.slots[:0]), counts)


class Shard(NamedTuple):
    #: `Tokens` or `Listed`, with this many windows at most.
    content: Stored
    size: int
    #: Its vocabulary's place in `Shards.words`.
    words: int
    #: Whether its n-grams are to be counted as the totals of their own rows.
    as_totals: bool = False


@dataclass
class Shards:
    words: list[Stored] = field(default_factory=list)
    shards: list[Shard] = field(default_factory=list)
    counts: list[CountsInfo] = field(default_factory=list)

    def add(self, words: Stored, contents: Iterable[tuple[Stored, int]]) -> None:
        self.shards += [Shard(content, size, len(self.words)) for content, size in contents]
        self.words.append(words)


def words_in(corpus: Corpus) -> Words:
    return words_of(corpus.vocabulary.table, frequencies(corpus.ids, len(corpus.vocabulary)))


def stretches(corpus: Corpus, size: int) -> Sequence[Tokens]:
    """A sentence may be cut anywhere, since each stretch carries the context of its start."""
    cuts = ((piece, min(piece.start, MAX_ORDER)) for piece in pieces(len(corpus.ids), size))
    return [Tokens(corpus.ids[piece.start - context : piece.stop], context) for piece, context in cuts]


class VocabularyTotals(NamedTuple):
    words: int
    word_bytes: int
    #: Without `</s>`.
    tokens: int
    is_empty: bool


def merge_words(
    parts: Iterable[Words], selection: Selection, allowed: Vocabulary | None, room: int
) -> Iterator[object]:
    """Merge the shards' vocabularies into one.

    Yields `VocabularyTotals`, the vocabulary, its counts, which of its words are allowed, and
    each part's words' new ids.
    """
    collector, counts, unread = WordCollector(), np.zeros(0, np.int64), (0, 0)
    for table, part_counts in parts:
        if unread != (0, 0) or room_to_sort(collector.count, len(collector.table().text)) > room:
            unread = (unread[0] + len(part_counts), unread[1] + len(table.text))
            continue
        ids = collector.add(table.spans())
        if collector.count > len(counts):
            counts = np.concatenate([counts, np.zeros(collector.count, np.int64)])
        check_total([counts[ids], part_counts])
        np.add.at(counts, ids, part_counts)  # A respelled marker is in its table twice.
    needed = room_to_sort(collector.count + unread[0], len(collector.table().text) + unread[1])
    if needed > room:
        raise TooLittleMemory(needed, f"a vocabulary of {collector.count:,} words" + " or more" * bool(unread[0]))
    whole, new_ids = sorted_vocabulary(collector)
    del collector
    counts[new_ids] = counts[: len(new_ids)].copy()
    counts = counts[: len(new_ids)].copy()
    counts[BOS] = 0
    check_total([counts])
    vocabulary = selection.choose(whole, counts) if selection else whole
    if vocabulary is not whole:
        counts, unselected = np.zeros(len(vocabulary), np.int64), counts
        np.add.at(counts, whole.ids_in(vocabulary), unselected)
    del whole, new_ids
    yield VocabularyTotals(
        len(vocabulary), len(vocabulary.table.text), int(counts.sum() - counts[vocabulary.eos]), not counts.any()
    )
    yield vocabulary
    yield counts
    yield None if allowed is None else listed_in(vocabulary, allowed)
    for table, _ in parts:
        yield vocabulary.table.look_up(table.spans())
