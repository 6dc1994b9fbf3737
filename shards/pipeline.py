"""The algorithm over partitions, as stages of tasks for any `Runner`. docs/large-corpora.md describes it."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from ..corpora.corpus import Corpus
from ..ngram.stream import Description, NgramStream
from ..ngram.table_edits import kept_vocabulary
from ..runtime.arrays import Float64s, Int32s, Int64s
from ..runtime.errors import NgramkitError, notices, warn
from ..runtime.memory import TooLittleMemory
from ..runtime.scratch import Scratch
from ..smoothing.base import Smoother
from ..smoothing.evidence import HIGHEST_TALLIED
from ..smoothing.k_search import search_k
from ..smoothing.methods import smoother_named
from .estimation import Method, Place, combined_scores, list_partition, list_unigrams, score_partition
from .exchange import splitters_of
from .partitions import Context, Summary, count_partition, shared_contexts, sum_row
from .recipe import Recipe, room_a_window
from .runners import Each, Nth, Runner, Stored, Task
from .shard import Shards, VocabularyTotals, merge_words
from .sorted_runs import RunStream, sort_run
from .windows import Tokens, route_windows, sample_windows

#: The windows in a partition, where memory allows. Larger ones fall out of the processor's caches.
USUAL_PARTITION = 3_000_000
#: Beyond this many, partitions grow as far as memory allows, since an exchange has a piece for each pair of them.
MANY_PARTITIONS = 500
_SMALLEST_PARTITION = 20_000
_SAMPLES_A_PARTITION = 400
#: How far chance may take a partition beyond its intended size.
_UNEVEN = 1.25
_NO_SPECTRA = np.zeros((2, HIGHEST_TALLIED + 2), np.int64)


def shard_size(runner: Runner, order: int) -> int:
    """How many windows one task may route."""
    return min(int(runner.budget.room / runner.slots / _UNEVEN / room_a_window(order)), 2 * USUAL_PARTITION)


class Pipeline:
    """Making one merges the vocabularies and counts the n-grams. `ngram_stream` then smooths and sorts them."""

    def __init__(self, runner: Runner, source: Shards, recipe: Recipe) -> None:
        """This uses up `source`, so that its space is freed as soon as may be."""
        self._runner, self.recipe = runner, recipe
        merged = self._merge_words(source)
        self.totals: VocabularyTotals = merged[0].load()
        if self.totals.is_empty:
            raise NgramkitError("there is nothing to train on: every count is zero")
        self._vocabulary, counts, self._allowed = merged[1], merged[2], merged[3]
        # Every partition has the unigrams, so only the counts of longer contexts need to travel.
        if recipe.trust_totals and recipe.order > 2:
            source.shards += [shard._replace(as_totals=True) for shard in source.shards]
        self._size = self._partition_size(sum(shard.size for shard in source.shards))
        self._counted = (
            self._count(source, [merged[4 + i] for i in range(len(source.words))]) if recipe.order > 1 else []
        )
        self._summaries: list[Summary] = [each[0].load() for each in self._counted]
        self._rows: dict[Context, Stored] = {}
        self._row_sizes: dict[Context, int] = {}
        self._spectra: Int64s = self._sum_shared_rows(counts)
        if self._summaries:
            largest = max(summary.windows for summary in self._summaries)
            notices.info("partitions: %d; tokens in the largest: %s", len(self._summaries), f"{largest:,}")

    def ngram_stream(self, whole: bool, scratch: Scratch) -> NgramStream:
        """Smooth and sort the n-grams. Unless `whole`, only their last words are kept, which serves `tables`."""
        runner, recipe, smoother = self._runner, self.recipe, self.recipe.smoother
        if smoother and recipe.dev:
            windows = self._windows_of(recipe.dev)
            smoother = smoother_named(smoother.name, search_k(smoother.name, partial(self._held_out_scores, windows)))
        method, splitters = (
            Method(smoother, recipe.thresholds, self._spectra, self.recipe.trust_totals),
            self._final_splitters(),
        )
        firsts = np.cumsum([0, *(len(each) + 1 for each in splitters)]).tolist()
        root = runner.run(list_unigrams, self._rows[()], self._allowed, method, splitters[0], outputs=firsts[1] + 1)
        warnings, kept_words = root[firsts[1]].load()
        for message in warnings:
            warn(message)
        listed = self._on_partitions("smoothing", list_partition, firsts[-1], method, splitters)
        self._counted, self._rows = [], {}
        jobs = [
            (Each(Nth([*listed, root] if n == 1 else listed, i)), n, n == recipe.order, smoother is None, whole)
            for n in range(1, recipe.order + 1)
            for i in range(firsts[n - 1], firsts[n])
        ]
        runs = runner.map("sorting", sort_run, jobs, 2, self._room(2 * self._size))
        del jobs, listed
        by_order = [runs[start:end] for start, end in pairwise(firsts)]
        sizes = [sum(run[1].load() for run in each) for each in by_order]
        training = (
            smoother.notes(recipe.thresholds, recipe.trust_totals) | recipe.selection.settings() if smoother else {}
        )
        stored: list[Sequence[Stored]] = [Nth(each, 0) for each in by_order]
        vocabulary, new_ids = self._vocabulary.load(), None
        if kept_words is not None:
            vocabulary, new_ids = kept_vocabulary(vocabulary, kept_words)
        about = Description(vocabulary, recipe.tokenizer, training, smoother is None or smoother.is_distribution)
        return RunStream(about, stored, sizes, smoother is None, new_ids, scratch)

    def _merge_words(self, source: Shards) -> Sequence[Stored]:
        budget, arguments = self._runner.budget, (Each(source.words), self.recipe.selection, self.recipe.allowed)
        while True:
            try:
                merged = self._runner.run(merge_words, *arguments, budget.room, outputs=4 + len(source.words))
                merged[0].load()
                return merged
            except TooLittleMemory as need:
                budget.require(need.room, need.purpose)

    def _partition_size(self, windows: int) -> int:
        """In windows. Smoothing takes the most memory: for all the unigrams, and for each order of a window."""
        budget, recipe = self._runner.budget, self.recipe
        # The rows that a partition shares may add as many n-grams as there are words, though seldom half that.
        fixed = self.totals.words * recipe.bytes_an_ngram * 3 // 2 + recipe.dev_room
        each = _UNEVEN * (recipe.order * self.recipe.bytes_an_ngram + self._room(1))
        purpose = f"a vocabulary of {self.totals.words:,} words" + " and the held-out text" * bool(recipe.dev)
        budget.require(fixed + int(each * _SMALLEST_PARTITION), purpose)
        slots = min(self._runner.slots, max(budget.room // max(2 * fixed, int(each * _SMALLEST_PARTITION)), 1))
        return min(int((budget.room / slots - fixed) / each), max(USUAL_PARTITION, windows // MANY_PARTITIONS))

    def _room(self, windows: int) -> int:
        return int(windows * _UNEVEN * room_a_window(self.recipe.order))

    def _count(self, source: Shards, word_ids: list[Stored]) -> Sequence[Sequence[Stored]]:
        runner, order, shards = self._runner, self.recipe.order, source.shards
        source.shards, source.words = [], []
        every = max(self._size / _SAMPLES_A_PARTITION, 1)
        room = self._room(max((shard.size for shard in shards), default=0))
        jobs: list[tuple[Any, ...]] = [
            (each.content, word_ids[each.words], each.as_totals, order, every, i) for i, each in enumerate(shards)
        ]
        samples = [each[0].load() for each in runner.map("sampling", sample_windows, jobs, 1, room)]
        splitters = splitters_of(samples, order, math.ceil(sum(map(len, samples)) * every / self._size))
        jobs = [(each.content, word_ids[each.words], each.as_totals, splitters, bool(source.counts)) for each in shards]
        routed = runner.map("partitioning", route_windows, jobs, len(splitters) + 1, room)
        del shards
        jobs = [(Each(Nth(routed, i)), order, self.recipe.trust_totals, every, i) for i in range(len(splitters) + 1)]
        room = self._room(self._size) + int(_UNEVEN * self._size * order * 32)
        return runner.map("counting", count_partition, jobs if routed else [], 2 * order + 1, room)

    def _sum_shared_rows(self, unigram_counts: Stored) -> Int64s:
        """From the longest contexts down, since a row's extensions depend on the longer rows. Returns the spectra."""
        parts: dict[Context, list[Stored]] = {(): [each[2] for each in self._counted]}
        self._places, earlier = [], set[Context]()
        for outputs, summary in zip(self._counted, self._summaries, strict=True):
            contexts = shared_contexts(summary.edges)
            self._places.append(Place(summary.edges, max(map(len, earlier.intersection(contexts)), default=0)))
            earlier.update(contexts)
            for i, context in enumerate(contexts):
                parts.setdefault(context, []).append(outputs[3 + i])
        spectra, longer = [], dict[Context, list[Stored]]()
        for length in reversed(range(self.recipe.order)):
            contexts, counts = [each for each in parts if len(each) == length], None if length else unigram_counts
            jobs = [
                (Each(parts[each]), Each(longer.get(each, [])), self.totals.words, counts, self.recipe.trust_totals)
                for each in contexts
            ]
            summed = self._runner.map(None, sum_row, jobs, 2, 64 * self.totals.words)
            spectra.append(sum((each.spectra[length - 1] for each in self._summaries if length), _NO_SPECTRA))
            for context, outputs in zip(contexts, summed, strict=True):
                own = outputs[1].load()
                spectra[-1] = spectra[-1] + own
                self._rows[context], self._row_sizes[context] = outputs[0], int(own[0].sum())
                longer.setdefault(context[:-1], []).append(outputs[0])
        return np.array(spectra[::-1])

    def _final_splitters(self) -> list[Int32s]:
        """A run has an n-gram and perhaps a row for each of its keys."""
        splitters = [np.arange(self._size, self.totals.words, self._size, dtype=np.int32)[:, None]]
        for n in range(2, self.recipe.order + 1):
            runs = math.ceil(sum(summary.sizes[n - 2] for summary in self._summaries) / self._size)
            splitters.append(splitters_of((summary.samples[n - 2] for summary in self._summaries), n, runs))
        return splitters

    def _on_partitions(self, action: str, task: Task, outputs: int, *more: Any) -> Sequence[Sequence[Stored]]:
        jobs, room = [], 0
        for counted, summary, place in zip(self._counted, self._summaries, self._places, strict=True):
            contexts = shared_contexts(place.edges)
            shared = Each([self._rows[context] for context in contexts])
            jobs.append((counted[1], self._rows[()], shared, self._allowed, place, *more))
            ngrams = self.totals.words + sum(summary.sizes) + sum(self._row_sizes[context] for context in contexts)
            room = max(room, ngrams * self.recipe.bytes_an_ngram + self._room(max(summary.sizes)) // 2)
        room += self.recipe.dev_room
        self._runner.budget.require(room, "the words that follow the most frequent ones")
        return self._runner.map(action, task, jobs, outputs, room)

    def _windows_of(self, text: Corpus) -> Int32s:
        word_ids = text.vocabulary.ids_in(self._vocabulary.load())
        return Tokens(text.ids, 0).windows(word_ids, self.recipe.order, False, None)

    def _held_out_scores(self, windows: Int32s, smoother: Smoother) -> Float64s:
        method = Method(smoother, self.recipe.thresholds, self._spectra, self.recipe.trust_totals)
        root = self._runner.run(score_partition, None, self._rows[()], [], self._allowed, None, method, windows)
        found = [root, *self._on_partitions("choosing k", score_partition, 1, method, windows)]
        return combined_scores(Each(Nth(found, 0)))
