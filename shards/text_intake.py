"""Read text into shards: in this process, or on a cluster's workers. Shards keep the order of the text."""

from collections.abc import Iterator
from itertools import chain

from ..corpora.blocks import Block
from ..corpora.corpus import Corpus, collect_corpus
from ..corpora.framing import Framing
from ..corpora.text_source import TextSource
from ..corpora.tokenizers import Tokenizer
from .pipeline import shard_size
from .recipe import bytes_for_text
from .runners import DiskRunner, Runner, release_memory
from .shard import Shards, cut_into_shards, words_in
from .windows import Tokens


def add_corpus(shards: Shards, runner: DiskRunner, corpus: Corpus, order: int) -> None:
    """Store a corpus that is in memory, as shards that share its vocabulary."""
    contents = cut_into_shards(corpus, shard_size(runner, order))
    words, *stored = runner.put([words_in(corpus), *contents])
    shards.add(words, zip(stored, (content.size for content in contents), strict=True))


def add_text(
    shards: Shards,
    runner: DiskRunner,
    blocks: Iterator[Block | None],
    tokenizer: Tokenizer,
    framing: Framing,
    order: int,
) -> None:
    """Read and store a text, as much of it at a time as fits in memory."""
    most_bytes = bytes_for_text(runner.budget.room)
    for first in blocks:
        release_memory()
        add_corpus(shards, runner, collect_corpus(chain([first], blocks), tokenizer, framing, most_bytes), order)


def add_text_parts(shards: Shards, runner: Runner, parts: list[TextSource], tokenizer: Tokenizer) -> None:
    """Have workers read the parts of a text, into a shard each."""
    for words, content, size in runner.map("reading", _read_text, [(each, tokenizer) for each in parts], 3):
        shards.add(words, [(content, size.load())])


def _read_text(part: TextSource, tokenizer: Tokenizer) -> Iterator[object]:
    """Task: yield a part's `Words`, its `Tokens`, and their number."""
    corpus = collect_corpus(part.blocks(None), tokenizer, part.framing)
    yield from (words_in(corpus), Tokens(corpus.ids, 0), len(corpus.ids))
