"""SRILM's text counts: on each line an n-gram's words, a tab and its count."""

from functools import partial
from typing import Any

import numpy as np

from ..corpora.corpus import refuse_long_words
from ..corpora.readers import ARPA, Block, read_lines, text_format
from ..corpora.spans import Spans, split
from ..corpora.tokenizers import Tokenizer
from ..corpora.vocabulary import Vocabulary, sorted_vocabulary
from ..corpora.wordtable import BOS, EOS, WordCollector, WordTable
from ..runtime.arrays import Bools, Bytes, Int32s, Int64s
from ..runtime.errors import NgramkitError, error_at, quoted, warn
from ..runtime.inputs import Input
from ..runtime.kernels import kernel
from ..runtime.outputs import PathName, writing
from ..runtime.primitives import i64
from ..runtime.progress import progress
from ..runtime.threads import ordered_map
from .building import TrieBuilder
from .counts import CountedOrder, NgramCounts, check_total, counted_unigrams
from .decimals import parse_count, put_integer
from .listing import Section, in_lines, put_words, room_for_lines
from .records import MISSING
from .trie import MAX_ORDER, ngram_words

MISPLACED = "<s> may only start an n-gram, and </s> only end one"


def write_srilm(counts: NgramCounts, path: PathName) -> None:
    def lines(n: int, piece: slice) -> memoryview:
        return format_lines(counts.vocabulary, ngram_words(counts.orders[:n], piece), columns[n - 1][piece])

    columns = [counts.orders[0].counts.copy(), *(order.counts for order in counts.orders[1:])]
    columns[0][BOS] = columns[0][EOS]  # SRILM counts <s> once a sentence.
    parts = (part for n, values in enumerate(columns, 1) for part in in_lines(len(values), partial(lines, n)))
    write_sections(path, counts.tokenizer, sum(map(len, columns)), parts)


def write_sections(path: PathName, tokenizer: Tokenizer, size: int, parts: Section) -> None:
    if tokenizer != Tokenizer():
        warn(f"text counts cannot hold the tokenizer's settings: train from them with {tokenizer.flags()}")
    with writing(path) as file, progress("writing", size, " n-grams") as advance:
        for lines, text in parts:
            file.write(text)
            advance(lines)


def format_lines(vocabulary: Vocabulary, ngrams: Int32s, counts: Int64s) -> memoryview:
    out = room_for_lines(vocabulary, ngrams)
    return out[: _format(vocabulary.table, ngrams, counts, out)].data


def read_srilm(source: Input, tokenizer: Tokenizer, encoding: str) -> NgramCounts:
    """Lines may come in any order, and repeated n-grams add up, as in SRILM."""

    collector = WordCollector()
    parts: list[tuple[Any, ...]] = [
        (collector.add(words), *rest)
        for words, *rest in ordered_map(parse_block, read_lines(source, encoding, "reading"))
    ]
    if not any(len(part[0]) for part in parts):
        raise source.refuse("counts", "empty")
    collected_ids, lengths, values, lines = (np.concatenate(column) for column in zip(*parts, strict=True))
    vocabulary, new_ids = sorted_vocabulary(collector)
    ids, starts = new_ids[collected_ids], np.cumsum(lengths) - lengths

    def refuse(entries: Int64s, bad: Bools, cause: str) -> None:
        if bad.any():
            raise error_at(source.name, int(lines[entries[bad.argmax()]]), cause)

    trie = TrieBuilder(len(vocabulary))
    orders: list[CountedOrder] = []
    for n in range(1, int(lengths.max()) + 1):
        entries = np.flatnonzero((lengths == n) & ((values > 0) | (n == 1)))
        ngrams = ids[starts[entries] + np.arange(n)[:, None]]
        misplaced = (ngrams[1:] == BOS).any(axis=0) | (ngrams[:-1] == EOS).any(axis=0)
        refuse(entries, misplaced, MISPLACED)
        if n == 1:
            places = ngrams[0]
        else:
            contexts, suffixes = trie.place(ngrams)
            counted = np.append(orders[-1].counts > 0, False)
            counted[BOS if n == 2 else MISSING] = n == 2
            cause = f"the two {n - 1}-grams within this {n}-gram need counts too: write all the orders"
            refuse(entries, ~(counted[contexts] & counted[suffixes]), cause)
            places = trie.add(contexts, ngrams[-1], suffixes).ids_of(contexts, ngrams[-1])
        check_total([values[entries]])
        rows = trie.orders[-1]
        totals = np.zeros(len(rows.words), np.int64)
        np.add.at(totals, places, values[entries])
        orders.append(
            CountedOrder(rows.offsets, rows.words, trie.suffixes[-1], totals) if n > 1 else counted_unigrams(totals)
        )
    orders[0].counts[BOS] = 0
    return NgramCounts(vocabulary, tokenizer, orders)


def parse_block(block: Block) -> tuple[Spans, Int32s, Int64s, Int64s]:
    """The block's words, and the length, the count and the line of each of its n-grams."""
    if text_format(block) == ARPA:
        raise NgramkitError(f"{block.source} is {ARPA}, not counts")
    spans, offsets = split(block.text)
    refuse_long_words(block, spans, offsets)
    lines = np.flatnonzero(np.diff(offsets))
    last_fields = offsets[lines + 1] - 1
    lengths = last_fields - offsets[lines]
    values = np.empty(len(lines), np.int64)
    _parse_counts(spans.take(last_fields), values)
    if (bad := (values < 0) | (lengths == 0)).any():
        field = quoted(spans.token(last_fields[bad.argmax()]))
        cause = f"expected words and then a whole count of up to 18 digits, not {field}: is this a corpus, not counts?"
        raise block.error(int(lines[bad.argmax()]), cause)
    if (bad := lengths > MAX_ORDER).any():
        raise block.error(int(lines[bad.argmax()]), f"the order is over the limit of {MAX_ORDER}")
    words = np.delete(np.arange(offsets[-1], dtype=np.int32), last_fields)
    return spans.take(words), lengths, values, lines + block.first_line


@kernel
def _parse_counts(fields: Spans, values: Int64s) -> None:
    for i in range(len(values)):
        values[i] = parse_count(fields.text, i64(fields.bounds[2 * i]), i64(fields.bounds[2 * i + 1]))


@kernel
def _format(table: WordTable, ngrams: Int32s, counts: Int64s, out: Bytes) -> int:
    cursor = 0
    for line in range(len(counts)):
        if counts[line] or ngrams[0, line] > EOS:
            cursor = put_integer(out, put_words(table, ngrams, line, out, cursor), counts[line]) + 1
            out[cursor - 1] = 10
    return cursor
