"""Count where the job fits: in memory, in partitions on disk, or on a cluster."""

import math
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from .clusters import cluster_at
from .corpora.corpus import Framing, collect_corpus
from .corpora.readers import BLOCK_BYTES, Block, LongLineError, Text, name_of, read_text
from .corpora.selection import Selection
from .corpora.tokenizers import Tokenizer
from .corpora.vocabulary import room_to_sort
from .ngram.counting import count_ngrams, selected
from .ngram.counts import NgramCounts, sum_counts
from .runtime.errors import NgramkitError
from .runtime.outputs import PathName, suffixes
from .runtime.threads import using_threads
from .shards.budget import Budget, Size, parse_size
from .shards.recipe import Recipe, fits_in_memory, text_room

if TYPE_CHECKING:
    from .shards.cluster import Cluster
    from .shards.pipeline import Pipeline

Counted = NgramCounts | PathName
#: The name and the order of some counts, and their tokenizer if they know it.
Facts = tuple[str, int, Tokenizer | None]

_ROOM_A_LINE_BYTE = 16
_ROOM_A_COUNTED_NGRAM = 200


@contextmanager
def site_for(
    memory: Size | Budget | None, temp_dir: PathName | None, scheduler: Any = None, inputs: Iterable[Any] = ()
) -> Iterator["Site"]:
    if memory is not None and scheduler is not None:
        raise NgramkitError("--memory cannot cap a cluster: give each worker its own --memory-limit")
    if temp_dir is not None and not (os.path.isdir(temp_dir) and os.access(temp_dir, os.W_OK | os.X_OK)):
        raise NgramkitError(f"{os.fspath(temp_dir)} is not a folder in which temporary files can be written")
    budget = memory if isinstance(memory, Budget) else Budget.within(None if memory is None else parse_size(memory))
    if scheduler is None:
        with using_threads(budget.threads):
            yield Site(budget, temp_dir, None)
    else:
        with cluster_at(scheduler, inputs, temp_dir) as cluster:
            yield Site(budget, temp_dir, cluster)


@dataclass
class Reading:
    """How to read a job's input."""

    framing: Framing
    encoding: str
    #: What text counts are taken to have been made with.
    tokenizer: Tokenizer = field(default_factory=Tokenizer)
    #: Changes each block of text. The text need not then be valid UTF-8.
    edit: Callable[[Block], Block] | None = None


@dataclass
class Site:
    budget: Budget
    temp_dir: PathName | None
    cluster: "Cluster | None"

    def count(
        self,
        text: Text | None,
        counts: Sequence[Counted],
        reading: Reading,
        recipe_for: Callable[[list[Facts]], Recipe],
    ) -> tuple[Recipe, "NgramCounts | Pipeline"]:
        """The summed counts of the text and the saved counts. The recipe may depend on what the latter hold."""
        recipe_for, counts_room = partial(self._paid_for, recipe_for), sum(map(self._room_for, counts))
        if self.cluster or counts_room > self.budget.room / 2:
            from .spreading import count_in_parts

            return count_in_parts(self, text, counts, reading, recipe_for)
        parts = [each if isinstance(each, NgramCounts) else _loaded(each, reading) for each in counts]
        recipe = recipe_for(
            [(name, part.order, part.tokenizer) for name, part in zip(names_of(counts), parts, strict=True)]
        )
        if text is not None:
            blocks, room = Lookahead(self.blocks(text, reading)), self.budget.room - counts_room
            first = [collect_corpus(blocks, recipe.tokenizer, reading.framing, text_room(int(room)))]
            if blocks.has_more() or not fits_in_memory(first[0], recipe, room / (3 if parts else 1)):
                from .spreading import go_on_in_parts

                return recipe, go_on_in_parts(self, first, blocks, parts, name_of(text), reading, recipe)
            if not len(first[0]):
                raise empty_text(name_of(text))
            corpus = selected(first.pop(), Selection() if parts else recipe.selection)
            parts.append(count_ngrams(corpus, recipe.tokenizer, recipe.order))
            if not counts:
                return recipe, parts[0]
        if not recipe.selection:
            return recipe, sum_counts(parts, recipe.order)
        unigrams = sum_counts(parts, 1)
        return recipe, sum_counts(
            parts, recipe.order, recipe.selection.choose(unigrams.vocabulary, unigrams.orders[0].counts)
        )

    def blocks(self, text: Text, reading: Reading) -> Iterator[Block | None]:
        """A line is read whole, so a very long one needs room of its own."""
        cost = _ROOM_A_LINE_BYTE * self.budget.threads
        longest = self.budget.room // cost if self.budget.flag == "--memory" else None
        try:
            for block in read_text(text, reading.encoding, "reading", reading.edit is None, longest):
                if block and len(block.text) > 2 * BLOCK_BYTES and self.budget.flag == "-S":
                    self.budget.require(len(block.text) * cost, f"a line near {block.source}, line {block.first_line}")
                yield reading.edit(block) if block and reading.edit else block
        except LongLineError as error:
            self.budget.require(
                error.size * _ROOM_A_LINE_BYTE * self.budget.most_threads,
                f"lines of up to {error.size:,} bytes, from {error.place}",
            )
            raise

    def write(self, pipeline: "Pipeline", output: PathName | None, compact: bool, open_: Callable[[str], Any]) -> Any:
        """With no `output`, the result is opened from a temporary file, which is gone with it."""
        from .shards.writing import is_text, write_listing

        if output is not None:
            listing = pipeline.listing(is_text(output, pipeline.recipe.smoother is None, compact))
            return write_listing(listing, output, compact, self.temp_dir, self.budget.room)
        with tempfile.TemporaryDirectory(prefix="ngramkit-", dir=self.temp_dir, ignore_cleanup_errors=True) as folder:
            self.write(pipeline, os.path.join(folder, "result"), False, open_)
            return open_(os.path.join(folder, "result"))

    def _paid_for(self, recipe_for: Callable[[list[Facts]], Recipe], facts: list[Facts]) -> Recipe:
        """A recipe's word list and held-out text are read whole, and kept."""
        recipe = recipe_for(facts)
        dev = recipe.dev.vocabulary if recipe.dev else None
        for name, words in (("word list", recipe.selection.listed), ("held-out text", dev)):
            if words:
                self.budget.require(room_to_sort(len(words), len(words.table.text)), f"the {name}'s words")
                self.budget.hold(sum(each.nbytes for each in words.table))
        return recipe

    def _room_for(self, counts: Counted) -> float:
        """To sum and smooth counts in memory. An n-gram takes at least 12 bytes of a file, unless compressed."""
        if isinstance(counts, NgramCounts):
            return _ROOM_A_COUNTED_NGRAM * sum(len(order.words) for order in counts.orders)
        if self.cluster or suffixes(counts)[1] or not os.path.isfile(counts):
            if self.cluster or self.budget.flag:
                return math.inf
            return _ROOM_A_COUNTED_NGRAM * os.path.getsize(counts) / 3 if os.path.isfile(counts) else 0
        return _ROOM_A_COUNTED_NGRAM * os.path.getsize(counts) / 12


class Lookahead(Iterator[Block | None]):
    def __init__(self, blocks: Iterator[Block | None]) -> None:
        self._blocks, self._waiting = blocks, list[Block]()

    def __next__(self) -> Block | None:
        return self._waiting.pop() if self._waiting else next(self._blocks)

    def has_more(self) -> bool:
        if not self._waiting and (block := next(filter(None, self._blocks), None)):
            self._waiting.append(block)
        return bool(self._waiting)


def _loaded(path: PathName, reading: Reading) -> NgramCounts:
    from .ngram.countsfile import read_counts

    return read_counts(path, reading.tokenizer, reading.encoding)


def names_of(counts: Iterable[Counted]) -> list[str]:
    return [f"counts {i}" if isinstance(each, NgramCounts) else os.fspath(each) for i, each in enumerate(counts, 1)]


def empty_text(name: str) -> NgramkitError:
    return NgramkitError(f"{name} is empty: it has no sentences")
