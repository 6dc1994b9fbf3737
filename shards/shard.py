"""Cut the input into shards, each with a vocabulary of its own, and merge those vocabularies."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..corpora.corpus import Corpus
from ..corpora.selection import Selection
from ..corpora.vocabulary import Vocabulary, bytes_to_sort, sorted_vocabulary
from ..corpora.wordtable import BOS, WordCollector, WordTable
from ..ngram.tables import check_total
from ..ngram.trie import MAX_ORDER
from ..ngram.word_positions import frequencies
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
    """Return the `Words` of a table, without its hash slots, which no task needs."""
    return Words(table._replace(slots=table.slots[:0]), counts)


class Shard(NamedTuple):
    """A part of the input that one task can turn into windows."""

    #: Its `Tokens` or its `Listed`.
    content: Stored
    #: The most windows that it gives.
    size: int
    #: Its vocabulary's place in `Shards.words`.
    words: int
    #: Whether its n-grams are to be counted as the totals of their own rows.
    as_totals: bool = False


@dataclass
class Shards:
    """All of a job's input, stored: the shards, and their vocabularies, which several may share."""

    words: list[Stored] = field(default_factory=list)
    shards: list[Shard] = field(default_factory=list)
    #: The saved counts among them, if any.
    counts: list[CountsInfo] = field(default_factory=list)

    def add(self, words: Stored, contents: Iterable[tuple[Stored, int]]) -> None:
        """Add a vocabulary, and the content and size of each shard that uses it."""
        self.shards += [Shard(content, size, len(self.words)) for content, size in contents]
        self.words.append(words)


def words_in(corpus: Corpus) -> Words:
    """Return a corpus's vocabulary, with the count of each word."""
    return words_of(corpus.vocabulary.table, frequencies(corpus.ids, len(corpus.vocabulary)))


def cut_into_shards(corpus: Corpus, size: int) -> Sequence[Tokens]:
    """Cut a corpus into stretches of `size` tokens. Each carries its start's context, so sentences may be cut."""
    cuts = ((piece, min(piece.start, MAX_ORDER)) for piece in pieces(len(corpus.ids), size))
    return [Tokens(corpus.ids[piece.start - context : piece.stop], context) for piece, context in cuts]


class VocabularyTotals(NamedTuple):
    """What the driver learns of the merged vocabulary."""

    words: int
    #: The number of words in the text, without `</s>`.
    tokens: int
    is_empty: bool


class MergedWords(NamedTuple):
    """The outputs of `merge_words`."""

    totals: VocabularyTotals
    vocabulary: Stored
    #: Each word's count.
    counts: Stored
    #: For each word, whether pruning allows it; or None for all.
    allowed: Stored
    #: For each of `Shards.words`, the new id of each of its words.
    word_ids: Sequence[Stored]

    @classmethod
    def outputs(cls, parts: int) -> int:
        """Return how many values `merge_words` yields for this many vocabularies."""
        return len(cls._fields) - 1 + parts

    @classmethod
    def of(cls, outputs: Sequence[Stored]) -> "MergedWords":
        """Name the task's outputs. This raises the task's error, if it failed."""
        totals, vocabulary, counts, allowed, *word_ids = outputs
        return cls(totals.load(), vocabulary, counts, allowed, word_ids)


def merge_words(
    parts: Iterable[Words], selection: Selection, allowed: Vocabulary | None, free_bytes: int
) -> Iterator[object]:
    """Task: merge the shards' vocabularies into one, and yield the fields of `MergedWords`.

    The parts' words may be in any order. The merged ones are in the order of their bytes.
    Raises `TooLittleMemory` if this needs more than `free_bytes`.
    """
    collector, counts = WordCollector(), np.zeros(0, np.int64)
    unread_words = unread_bytes = 0  # Once the memory is full, the rest is only measured, for the error.
    for table, part_counts in parts:
        if unread_words or bytes_to_sort(collector.count, len(collector.table().text)) > free_bytes:
            unread_words, unread_bytes = unread_words + len(part_counts), unread_bytes + len(table.text)
            continue
        ids = collector.add(table.spans())
        if collector.count > len(counts):
            counts = np.concatenate([counts, np.zeros(collector.count, np.int64)])
        check_total([counts[ids], part_counts])
        np.add.at(counts, ids, part_counts)  # A respelled marker is in its table twice.
    needed = bytes_to_sort(collector.count + unread_words, len(collector.table().text) + unread_bytes)
    if needed > free_bytes:
        raise TooLittleMemory(needed, f"a vocabulary of {collector.count:,} words" + " or more" * bool(unread_words))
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
    yield VocabularyTotals(len(vocabulary), int(counts.sum() - counts[vocabulary.eos]), not counts.any())
    yield vocabulary
    yield counts
    yield None if allowed is None else listed_in(vocabulary, allowed)
    for table, _ in parts:
        yield vocabulary.table.look_up(table.spans())
