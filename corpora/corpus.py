"""Sentences as one flat array of word ids."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ..runtime.arrays import MAX_INDEX, Int32s, Int64s, gather, offsets_of
from ..runtime.errors import NgramkitError
from ..runtime.kernels import kernel
from ..runtime.primitives import i64
from ..runtime.threads import ordered_map, run_all
from .readers import Block, Text, name_of, read_text
from .spans import Spans, split
from .tokenizers import Tokenizer
from .vocabulary import Vocabulary, room_to_sort, sorted_vocabulary
from .wordtable import BOS, EOS, MARKERS, MAX_WORD_BYTES, WordCollector


@dataclass(frozen=True, eq=False)
class Corpus:
    """Sentence i is `ids[offsets[i] : offsets[i + 1]]`, with its `<s>` and `</s>`."""

    ids: Int32s
    offsets: Int32s
    vocabulary: Vocabulary

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def in_vocabulary(self, vocabulary: Vocabulary) -> "Corpus":
        """The same sentences, with `<unk>` for the words that `vocabulary` lacks."""
        if vocabulary is self.vocabulary:
            return self
        return Corpus(gather(self.vocabulary.ids_in(vocabulary), self.ids), self.offsets, vocabulary)


@dataclass(frozen=True)
class Framing:
    """How lines become sentences. A marker that a line already has at its end is kept, never doubled."""

    keep_blank_lines: bool = False
    skip_symbols: bool = False
    bos: bool = True
    eos: bool = True

    def apply(self, block: Block, ids: Int32s, lines: Int32s, values: Int32s) -> tuple[Int32s, Int32s]:
        """One of `values` for each of the block's word `ids`, with the markers, and sentence offsets."""
        framed = np.empty(len(ids) + 2 * len(lines), np.int32)
        offsets = np.zeros(len(lines), np.int32)
        rules = (self.keep_blank_lines, self.skip_symbols, self.bos, self.eos)
        sentences = _frame(ids, lines, values, *rules, framed, offsets)
        if sentences < 0:
            cause = f"{MARKERS[ids[~sentences]]} stands inside the line: remove it, or use --skip-symbols"
            raise block.error(line_of(lines, ~sentences), cause)
        return framed[: offsets[sentences]], offsets[: sentences + 1]

    def corpus(self, block: Block, ids: Int32s, lines: Int32s, vocabulary: Vocabulary) -> Corpus:
        return Corpus(*self.apply(block, ids, lines, ids), vocabulary)


def misplaced_markers(ids: Int32s, lines: Int32s) -> Int64s:
    """The line of each marker that `Framing` would refuse."""
    places = np.flatnonzero((ids == BOS) | (ids == EOS))
    found = np.searchsorted(lines, places, side="right") - 1
    misplaced: Int64s = found[places != np.where(ids[places] == BOS, lines[found], lines[found + 1] - 1)]
    return misplaced


def line_of(lines: Int32s, token: int) -> int:
    return int(np.searchsorted(lines, token, side="right")) - 1


def spell(block: Block, tokenizer: Tokenizer, vocabulary: Vocabulary, framing: Framing) -> Spans:
    """The text of each id of the block's `Corpus`, with unknown words as they were written."""
    spans, lines = split(" ".join([*MARKERS, ""]).encode() + tokenizer.prepare(block.text))
    lines[0] = len(MARKERS)
    ids = vocabulary.table.look_up(spans)
    return spans.take(framing.apply(block, ids, lines, np.arange(len(ids), dtype=np.int32))[0])


def refuse_long_words(block: Block, spans: Spans, lines: Int32s) -> None:
    if len(spans.text) > MAX_WORD_BYTES and len(spans.bounds):
        too_long = spans.bounds[1::2] - spans.bounds[::2] > MAX_WORD_BYTES
        if too_long.any():
            cause = f"a token is over the limit of {MAX_WORD_BYTES:,} bytes: is a --tokenizer needed?"
            raise block.error(line_of(lines, int(too_long.argmax())), cause)


def collect_corpus(
    blocks: Iterable[Block | None], tokenizer: Tokenizer, framing: Framing, room: float = math.inf
) -> Corpus:
    """Read a text, making a vocabulary of its words. Blocks beyond what about `room` bytes hold are left unread."""

    def while_fitting() -> Iterator[Block | None]:
        for block in blocks:
            yield block
            if block and 12 * total + room_to_sort(collector.count, len(collector.table().text)) > room:
                return

    def read(block: Block) -> tuple[Spans, Int32s, Int32s]:
        spans, lines = split(tokenizer.prepare(block.text))
        refuse_long_words(block, spans, lines)
        room = min(len(spans.bounds) // 2 + len(MARKERS), 1 << 16)
        words = WordCollector(room, 16 * room)
        ids = words.add(spans)
        return (words.table().spans(), *framing.apply(block, ids, lines, ids))

    # Each block numbers its own words, so that threads share nothing.
    collector = WordCollector()
    parts: list[tuple[Int32s, Int32s]] = []
    ends: list[Int32s] = [np.zeros(1, np.int32)]
    total = 0
    for words, local_ids, offsets in ordered_map(read, while_fitting()):
        if total + len(local_ids) > MAX_INDEX:
            raise NgramkitError(
                f"the text is over the limit of {MAX_INDEX:,} tokens that can be held at once: split it"
            )
        parts.append((collector.add(words), local_ids))
        ends.append(offsets[1:] + total)
        total += len(local_ids)
    vocabulary, new_ids = sorted_vocabulary(collector)
    ids = np.empty(total, np.int32)
    starts: Int64s = offsets_of([len(local_ids) for _, local_ids in parts])

    def renumber(i: int) -> None:
        collected_ids, local_ids = parts[i]
        np.take(new_ids[collected_ids], local_ids, out=ids[starts[i] : starts[i + 1]], mode="clip")

    run_all(renumber, range(len(parts)))
    return Corpus(ids, np.concatenate(ends), vocabulary)


def collect_sentences(blocks: Iterable[Block | None], name: str, tokenizer: Tokenizer, framing: Framing) -> Corpus:
    """`collect_corpus`, for a text that must not be empty."""
    corpus = collect_corpus(blocks, tokenizer, framing)
    if not len(corpus):
        raise NgramkitError(f"{name} is empty: it has no sentences")
    return corpus


def read_sentences(text: Text, tokenizer: Tokenizer, framing: Framing, encoding: str) -> Corpus:
    return collect_sentences(read_text(text, encoding, "reading"), name_of(text), tokenizer, framing)


@kernel
def _frame(
    ids: Int32s,
    lines: Int32s,
    values: Int32s,
    keep_blank_lines: bool,
    skip_symbols: bool,
    bos: bool,
    eos: bool,
    framed: Int32s,
    offsets: Int32s,
) -> int:
    """Returns the number of sentences, or `~i` where `ids[i]` is a marker inside a line."""
    sentences = size = 0
    for line in range(len(lines) - 1):
        start, end = i64(lines[line]), i64(lines[line + 1])
        opened = start < end and ids[start] == BOS
        closed = start < end and ids[end - 1] == EOS
        framed[size] = BOS
        first_word = cursor = size + (bos != 0 or opened)
        for i in range(start + opened, end - closed):
            if ids[i] != BOS and ids[i] != EOS:
                framed[cursor] = values[i]
                cursor += 1
            elif not skip_symbols:
                return ~i
        if cursor > first_word or keep_blank_lines:
            framed[cursor] = EOS
            size = cursor + (eos != 0 or closed)
            sentences += 1
            offsets[sentences] = size
    return sentences
