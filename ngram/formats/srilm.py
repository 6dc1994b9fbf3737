"""SRILM's text counts: on each line an n-gram's words, a tab and its count."""

from typing import Any

import numpy as np

from ...corpora.blocks import Block
from ...corpora.corpus import refuse_long_words
from ...corpora.lines import ARPA_MODEL, read_valid_lines, text_format
from ...corpora.spans import Spans, split
from ...corpora.tokenizers import Tokenizer
from ...corpora.vocabulary import sorted_vocabulary
from ...corpora.wordtable import BOS, EOS, WordCollector, WordTable
from ...runtime.arrays import Bools, Bytes, Int32s, Int64s
from ...runtime.decimals import parse_count, put_integer
from ...runtime.errors import NgramkitError, error_at, quoted, warn
from ...runtime.inputs import InputFile
from ...runtime.kernels import kernel
from ...runtime.outputs import writing
from ...runtime.primitives import i64
from ...runtime.progress import progress
from ...runtime.threads import ordered_map
from ..records import MISSING
from ..stream import Batch, NgramStream
from ..tables import CountedOrder, CountsContent, check_total, counted_unigrams
from ..trie import MAX_ORDER
from ..trie_builder import TrieBuilder
from .table import Destination
from .text_lines import in_lines, put_words, room_for_lines, write_lines

MISPLACED = "<s> may only start an n-gram, and </s> only end one"


def write(ngrams: NgramStream, destination: Destination) -> None:
    vocabulary, tokenizer = ngrams.description.vocabulary, ngrams.description.tokenizer
    # We keep no count for <s>, which SRILM counts once per sentence.
    sentences = next(each.values[EOS - each.word_ids()[0, 0]] for each in ngrams.batches(1) if EOS in each.word_ids())

    def lines(batch: Batch) -> memoryview:
        word_ids = batch.word_ids()
        counts = np.where(word_ids[0] == BOS, sentences, batch.values) if len(word_ids) == 1 else batch.values
        out = room_for_lines(vocabulary, word_ids)
        return out[: _format(vocabulary.table, word_ids, counts, out)].data

    if tokenizer != Tokenizer():
        warn(f"text counts cannot hold the tokenizer's settings: train from them with {tokenizer.as_settings()}")
    with writing(destination.path) as file, progress("writing", sum(ngrams.sizes), " n-grams") as advance:
        for n in range(1, len(ngrams.sizes) + 1):
            write_lines(file, in_lines(ngrams.batches(n), lines), advance)


def read(source: InputFile, encoding: str) -> CountsContent:
    """Lines may come in any order, and repeated n-grams add up, as in SRILM."""

    collector = WordCollector()
    parts: list[tuple[Any, ...]] = [
        (collector.add(words), *rest) for words, *rest in ordered_map(parse_block, read_valid_lines(source, encoding))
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
    return CountsContent(vocabulary, Tokenizer(), orders)


def parse_block(block: Block) -> tuple[Spans, Int32s, Int64s, Int64s]:
    """The block's words, and the length, the count and the line of each of its n-grams."""
    if text_format(block) == ARPA_MODEL:
        raise NgramkitError(f"{block.source} is {ARPA_MODEL}, not counts")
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
