"""Read text and saved counts into shards: in this process, or on a cluster's workers."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING

import numpy as np

from ..corpora.blocks import Block
from ..corpora.corpus import Corpus, collect_corpus
from ..corpora.framing import Framing
from ..corpora.lines import BLOCK_BYTES, read_valid_lines
from ..corpora.text_source import TextSource
from ..corpora.tokenizers import Tokenizer
from ..corpora.wordtable import BOS, EOS, WordCollector
from ..ngram.archive import Archive
from ..ngram.counts import NgramCounts
from ..ngram.formats.ngk_counts import checked_orders, saved_orders
from ..ngram.formats.srilm import MISPLACED, parse_block
from ..ngram.tables import CountTable, check_total
from ..ngram.trie import ngram_words
from ..runtime.errors import NgramkitError
from ..runtime.inputs import COUNTS, reading
from ..runtime.outputs import PathName
from ..runtime.threads import pieces
from .pipeline import shard_size
from .recipe import CountsInfo, text_room
from .runners import DiskRunner, Runner, release_memory
from .shard import Shards, Words, stretches, words_in, words_of
from .windows import Listed, Tokens

if TYPE_CHECKING:
    from .cluster import Cluster


def add_corpus(source: Shards, runner: DiskRunner, corpus: Corpus, order: int) -> None:
    contents = stretches(corpus, shard_size(runner, order))
    words, *stored = runner.put([words_in(corpus), *contents])
    source.add(words, zip(stored, (content.size for content in contents), strict=True))


def add_text(
    source: Shards,
    runner: DiskRunner,
    blocks: Iterator[Block | None],
    tokenizer: Tokenizer,
    framing: Framing,
    order: int,
) -> None:
    for first in blocks:
        release_memory()
        add_corpus(
            source,
            runner,
            collect_corpus(chain([first], blocks), tokenizer, framing, text_room(runner.budget.room)),
            order,
        )


def add_text_parts(source: Shards, runner: Runner, parts: list[TextSource], tokenizer: Tokenizer) -> None:
    """Have workers read the parts of a text, into a shard each."""
    for words, content, size in runner.map("reading", _read_text, [(each, tokenizer) for each in parts], 3):
        source.add(words, [(content, size.load())])


def _read_text(part: TextSource, tokenizer: Tokenizer) -> Iterator[object]:
    corpus = collect_corpus(part.blocks(None), tokenizer, part.framing)
    yield from (words_in(corpus), Tokens(corpus.ids, 0), len(corpus.ids))


def add_counts(source: Shards, runner: DiskRunner, name: str, counts: NgramCounts) -> None:
    orders = [CountTable(each.offsets, each.words, each.counts) for each in counts.orders]
    jobs = _pieces_of([len(each.words) for each in orders], runner)
    (words,) = runner.put([words_of(counts.vocabulary.table, orders[0].counts)])
    stored = runner.put(_listed(orders[:n], piece) for n, piece in jobs)
    source.add(words, zip(stored, (piece.stop - piece.start for _, piece in jobs), strict=True))
    source.counts.append(CountsInfo(name, counts.order, counts.tokenizer))


def add_counts_file(source: Shards, runner: DiskRunner, path: PathName, encoding: str) -> None:
    with reading(path) as file:
        if file.kind == COUNTS:
            if file.size is None or os.fspath(path) == "-":
                raise NgramkitError(
                    f"{file.name} may not fit in the memory, and cannot be read in parts: decompress it into a file"
                )
            add_saved_counts(source, runner, os.fspath(path), file.name)
            return
        if file.kind:
            raise file.refuse("counts")
        blocks, orders = read_valid_lines(file, encoding), []
        at_once = min(max(runner.budget.room // (40 * BLOCK_BYTES * runner.slots), 1), 32)
        while batch := list(islice(blocks, at_once)):
            words, listed = _parsed(batch)
            stored = runner.put([words, listed])
            source.add(stored[0], [(stored[1], listed.size)])
            orders.append(int(listed.lengths.max(initial=0)))
        _note_text_counts(source, file.name, orders)


def add_counts_on_cluster(source: Shards, cluster: "Cluster", file: TextSource) -> None:
    """Have workers read one file of counts, in either format."""
    path = cluster.seen_by_all(file.paths[0])
    if cluster.run(_holds_our_counts, path)[0].load():
        add_saved_counts(source, cluster, path, file.name)
        return
    orders = []
    for words, listed, facts in cluster.map("reading", _read_text_counts, [(each,) for each in cluster.split(file)], 3):
        size, order = facts.load()
        source.add(words, [(listed, size)])
        orders.append(order)
    _note_text_counts(source, file.name, orders)


def _holds_our_counts(path: str) -> Iterator[bool]:
    with reading(path) as file:
        yield file.kind == COUNTS


def add_saved_counts(source: Shards, runner: Runner, path: str, name: str) -> None:
    words, facts = runner.run(_open_counts, path, outputs=2)
    sizes, tokenizer = facts.load()
    jobs = _pieces_of(sizes, runner)
    read = runner.map("reading", _read_counts, [(path, *job) for job in jobs], 1, runner.budget.room // runner.slots)
    source.add(words, ((each[0], piece.stop - piece.start) for each, (_, piece) in zip(read, jobs, strict=True)))
    source.counts.append(CountsInfo(name, len(sizes), tokenizer))


def _pieces_of(sizes: list[int], runner: Runner) -> list[tuple[int, slice]]:
    at_once = shard_size(runner, len(sizes))
    return [(n, piece) for n, size in enumerate(sizes[1:], 2) for piece in pieces(size, at_once)]


def _open_counts(path: str) -> Iterator[object]:
    with reading(path) as file:
        archive = Archive(file, frugal=True)
    orders = checked_orders(archive)
    with archive.interpreting():
        words, tokenizer = words_of(archive.vocabulary().table, orders[0].counts), archive.tokenizer()
    yield words
    yield [len(each.words) for each in orders], tokenizer


def _read_counts(path: str, n: int, piece: slice) -> Iterator[Listed]:
    with reading(path) as file:
        yield _listed(saved_orders(Archive(file))[:n], piece)


def _listed(orders: list[CountTable], piece: slice) -> Listed:
    ngrams = ngram_words(orders, piece)
    return Listed(ngrams.T.ravel(), np.full(ngrams.shape[1], len(orders), np.int32), orders[-1].counts[piece])


def _read_text_counts(part: TextSource) -> Iterator[object]:
    words, listed = _parsed(filter(None, part.blocks(None)))
    yield from (words, listed, (listed.size, int(listed.lengths.max(initial=0))))


def _parsed(blocks: Iterable[Block]) -> tuple[Words, Listed]:
    collector, parts = WordCollector(), [(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.int64))]
    for block in blocks:
        spans, lengths, counts, lines = parse_block(block)
        ids, ends = collector.add(spans), np.cumsum(lengths)
        misplaced = (ids == BOS).astype(np.int8) + 2 * (ids == EOS)
        misplaced[ends - lengths] &= 2
        misplaced[ends - 1] &= 1
        if (bad := np.repeat(counts > 0, lengths) & (misplaced > 0)).any():
            raise block.error(int(lines[np.searchsorted(ends, bad.argmax(), "right")]) - block.first_line, MISPLACED)
        parts.append((ids, lengths, counts))
    listed = Listed(*map(np.concatenate, zip(*parts, strict=True)))
    unigrams, totals = listed.lengths == 1, np.zeros(collector.count, np.int64)
    check_total([listed.counts[unigrams]])
    np.add.at(totals, listed.ids[np.cumsum(listed.lengths)[unigrams] - 1], listed.counts[unigrams])
    return words_of(collector.table(), totals), listed


def _note_text_counts(source: Shards, name: str, orders: list[int]) -> None:
    if not any(orders):
        raise NgramkitError(f"{name} is empty, not counts")
    source.counts.append(CountsInfo(name, max(orders), None))
