"""The algorithm over partitions, as stages of tasks for any `Runner`. docs/large-corpora.md describes it."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from itertools import accumulate, pairwise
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
from ..smoothing.methods import NAMES_WITH_K, smoother_named
from ..smoothing.weight_fitting import fit_weights
from .estimation import (
    Method,
    Outcome,
    Place,
    combined_scores,
    list_partition,
    list_unigrams,
    score_partition,
    terms_in_partition,
)
from .exchange import splitters_of
from .partitions import RAW, Context, CountedPartition, count_partition, sum_row
from .recipe import Recipe, bytes_per_window
from .runners import Each, Nth, Runner, Stored, Task
from .shard import MergedWords, Shards, merge_words
from .sorted_runs import RunStream, sort_run
from .windows import Tokens, route_windows, sample_windows

#: The windows in a partition, where memory allows. Larger ones fall out of the processor's caches.
USUAL_PARTITION = 3_000_000
#: Beyond this many, partitions grow as far as memory allows, since an exchange has a piece for each pair of them.
MANY_PARTITIONS = 500
_SMALLEST_PARTITION = 20_000
_SAMPLES_PER_PARTITION = 400
#: How far chance may take a partition beyond its intended size.
_UNEVEN = 1.25
#: The memory that counting takes per n-gram, and that summing a shared row takes per word of the vocabulary.
_BYTES_PER_COUNTED_NGRAM = 32
_BYTES_PER_SUMMED_WORD = 64
_NO_SPECTRA = np.zeros((2, HIGHEST_TALLIED + 2), np.int64)


def shard_size(runner: Runner, order: int) -> int:
    """Return how many windows one task may route."""
    return min(int(runner.budget.room / runner.slots / _UNEVEN / bytes_per_window(order)), 2 * USUAL_PARTITION)


class Pipeline:
    """Runs the stages, and holds their stored results.

    Making one merges the vocabularies and counts the n-grams. `ngram_stream` then smooths and sorts them.
    """

    def __init__(self, runner: Runner, source: Shards, recipe: Recipe) -> None:
        """Count the shards. This empties `source`, so that its space is freed as soon as possible."""
        self._runner, self.recipe = runner, recipe
        merged = self._merge_words(source)
        self.totals, self._vocabulary, self._allowed = merged.totals, merged.vocabulary, merged.allowed
        if self.totals.is_empty:
            raise NgramkitError("there is nothing to train on: every count is zero")
        # Every partition has the unigrams, so only the counts of longer contexts need to travel.
        if recipe.trust_totals and recipe.order > 2:
            source.shards += [shard._replace(as_totals=True) for shard in source.shards]
        self._partition_size = self._choose_partition_size(sum(shard.size for shard in source.shards))
        self._partitions = self._count(source, merged.word_ids) if recipe.order > 1 else []
        #: Each shared row, once it is summed, and its number of n-grams. The empty context's holds the unigrams.
        self._shared_rows: dict[Context, Stored] = {}
        self._row_sizes: dict[Context, int] = {}
        self._spectra = self._sum_shared_rows(merged.counts)
        if self._partitions:
            largest = max(each.summary.windows for each in self._partitions)
            notices.info("partitions: %d; tokens in the largest: %s", len(self._partitions), f"{largest:,}")

    def ngram_stream(self, whole: bool, scratch: Scratch) -> NgramStream:
        """Smooth the partitions, and return their n-grams in trie order. Call it once.

        Unless `whole`, only the n-grams' last words are kept, which is all that `NgramStream.tables` needs.
        """
        recipe, smoother = self.recipe, self.recipe.smoother
        if smoother and recipe.dev:
            smoother = self._tuned(smoother.name, self._windows_of(recipe.dev))
        pieces, outcome = self._smooth(self._method(smoother))
        self._partitions, self._shared_rows = [], {}
        runs, sizes = self._sort(pieces, smoother is None, whole)
        vocabulary, new_ids = self._vocabulary.load(), None
        if outcome.kept_words is not None:
            vocabulary, new_ids = kept_vocabulary(vocabulary, outcome.kept_words)
        training = {}
        if smoother:
            training = smoother.notes(recipe.thresholds, recipe.trust_totals) | recipe.selection.settings()
        about = Description(vocabulary, recipe.tokenizer, training, smoother is None or smoother.is_distribution)
        return RunStream(about, runs, sizes, smoother is None, new_ids, scratch)

    def _merge_words(self, source: Shards) -> MergedWords:
        """Stage 1: merge the shards' vocabularies into one that is sorted by bytes. A soft memory cap may grow."""
        budget, arguments = self._runner.budget, (Each(source.words), self.recipe.selection, self.recipe.allowed)
        outputs = MergedWords.outputs(len(source.words))
        while True:
            try:
                return MergedWords.of(self._runner.run(merge_words, *arguments, budget.room, outputs=outputs))
            except TooLittleMemory as need:
                budget.require(need.room, need.purpose)

    def _choose_partition_size(self, windows: int) -> int:
        """Return how many of the windows a partition should hold, or raise if the memory is too small for any.

        Smoothing takes the most memory: for all the unigrams, and for each order of each window.
        """
        budget, recipe = self._runner.budget, self.recipe
        # The rows that a partition shares may add as many n-grams as there are words, though seldom half that.
        fixed = self.totals.words * recipe.bytes_per_ngram * 3 // 2 + recipe.dev_bytes
        per_window = _UNEVEN * (recipe.order * recipe.bytes_per_ngram + self._bytes_to_sort(1))
        smallest = int(per_window * _SMALLEST_PARTITION)
        purpose = f"a vocabulary of {self.totals.words:,} words" + " and the held-out text" * bool(recipe.dev)
        budget.require(fixed + smallest, purpose)
        slots = min(self._runner.slots, max(budget.room // max(2 * fixed, smallest), 1))
        return min(int((budget.room / slots - fixed) / per_window), max(USUAL_PARTITION, windows // MANY_PARTITIONS))

    def _bytes_to_sort(self, windows: int) -> int:
        """Return the memory that it takes to route or sort about this many windows."""
        return int(windows * _UNEVEN * bytes_per_window(self.recipe.order))

    def _count(self, source: Shards, word_ids: Sequence[Stored]) -> list[CountedPartition]:
        """Stages 2 and 3: route the shards' windows to partitions, and count each.

        The shards may come in any order. The partitions are in the order of their contexts, read backwards.
        """
        runner, order, size = self._runner, self.recipe.order, self._partition_size
        every = max(size / _SAMPLES_PER_PARTITION, 1)
        task_bytes = self._bytes_to_sort(max((shard.size for shard in source.shards), default=0))
        inputs = [(shard.content, word_ids[shard.words], shard.as_totals) for shard in source.shards]
        source.shards, source.words = [], []
        jobs: list[tuple[Any, ...]] = [(*each, order, every, seed) for seed, each in enumerate(inputs)]
        samples = [sample.load() for (sample,) in runner.map("sampling", sample_windows, jobs, 1, task_bytes)]
        splitters = splitters_of(samples, order, math.ceil(sum(map(len, samples)) * every / size))
        jobs, partitions = [(*each, splitters, bool(source.counts)) for each in inputs], len(splitters) + 1
        routed = runner.map("partitioning", route_windows, jobs, partitions, task_bytes)
        del inputs
        jobs = [(Each(Nth(routed, i)), order, self.recipe.trust_totals, every, i) for i in range(partitions) if routed]
        task_bytes = self._bytes_to_sort(size) + int(_UNEVEN * size * order * _BYTES_PER_COUNTED_NGRAM)
        counted = runner.map("counting", count_partition, jobs, CountedPartition.outputs(order), task_bytes)
        return [CountedPartition.of(outputs) for outputs in counted]

    def _sum_shared_rows(self, unigram_counts: Stored) -> Int64s:
        """End of stage 3: sum each row that partitions share, and return the whole corpus's spectra, by order.

        The longest contexts go first, since a row's adjusted counts depend on the longer rows.
        """
        parts: dict[Context, list[Stored]] = {(): [each.unigram_part for each in self._partitions]}
        for partition in self._partitions:
            for context, part in partition.shared_parts.items():
                parts.setdefault(context, []).append(part)
        spectra, longer = [], dict[Context, list[Stored]]()
        for length in reversed(range(self.recipe.order)):
            contexts = [context for context in parts if len(context) == length]
            settings = (self.totals.words, None if length else unigram_counts, self.recipe.trust_totals)
            jobs = [(Each(parts[context]), Each(longer.get(context, [])), *settings) for context in contexts]
            summed = self._runner.map(None, sum_row, jobs, 2, _BYTES_PER_SUMMED_WORD * self.totals.words)
            total = sum((each.summary.spectra[length - 1] for each in self._partitions if length), _NO_SPECTRA)
            for context, (row, stored_spectra) in zip(contexts, summed, strict=True):
                own = stored_spectra.load()
                total = total + own
                self._shared_rows[context], self._row_sizes[context] = row, int(own[RAW].sum())
                longer.setdefault(context[:-1], []).append(row)
            spectra.append(total)
        return np.array(spectra[::-1])

    def _method(self, smoother: Smoother | None) -> Method:
        return Method(smoother, self.recipe.thresholds, self._spectra, self.recipe.trust_totals)

    def _smooth(self, method: Method) -> tuple[list[list[Each]], Outcome]:
        """Stage 4: smooth each partition, and route its n-grams and weights to ranges in trie order.

        Returns the unsorted pieces of each range of each order, and the smoother's `Outcome`, whose warnings it issues.
        """
        splitters = self._final_splitters()
        # A task has one output per range, and those of order n start at `starts[n - 1]`.
        starts = np.cumsum([0, *(len(each) + 1 for each in splitters)]).tolist()
        arguments = (self._shared_rows[()], self._allowed, method, splitters[0])
        *unigrams, stored_outcome = self._runner.run(list_unigrams, *arguments, outputs=len(splitters[0]) + 2)
        outcome: Outcome = stored_outcome.load()
        for message in outcome.warnings:
            warn(message)
        listed = self._on_partitions("smoothing", list_partition, starts[-1], method, splitters)
        pieces = [
            [Each(Nth([*listed, unigrams] if n == 1 else listed, i)) for i in range(start, end)]
            for n, (start, end) in enumerate(pairwise(starts), 1)
        ]
        return pieces, outcome

    def _final_splitters(self) -> list[Int32s]:
        """Return, for each order, the n-grams that cut it into ranges of about a partition's size, in trie order."""
        size, summaries = self._partition_size, [each.summary for each in self._partitions]
        splitters = [np.arange(size, self.totals.words, size, dtype=np.int32)[:, None]]
        for n in range(2, self.recipe.order + 1):
            ranges = math.ceil(sum(summary.sizes[n - 2] for summary in summaries) / size)
            splitters.append(splitters_of((summary.samples[n - 2] for summary in summaries), n, ranges))
        return splitters

    def _sort(self, pieces: list[list[Each]], as_counts: bool, whole: bool) -> tuple[list[Sequence[Stored]], list[int]]:
        """Stage 5: sort each range into a run. Returns each order's runs, in trie order, and its number of n-grams."""
        order = self.recipe.order
        jobs = [(each, n, n == order, as_counts, whole) for n, ranges in enumerate(pieces, 1) for each in ranges]
        # A range has a record for each of its n-grams, and perhaps one for the row that it starts.
        results = self._runner.map("sorting", sort_run, jobs, 2, self._bytes_to_sort(2 * self._partition_size))
        by_order = [results[start:end] for start, end in pairwise(accumulate(map(len, pieces), initial=0))]
        del jobs, pieces[:]  # This frees the unsorted pieces before the runs are read.
        return [[run for run, _ in each] for each in by_order], [sum(n.load() for _, n in each) for each in by_order]

    def _on_partitions(self, action: str, task: Task, outputs: int, *more: Any) -> Sequence[Sequence[Stored]]:
        """Run a task of `estimation.py` on each partition in turn, with the unigrams and the rows that it shares."""
        jobs, task_bytes, earlier = [], 0, set[Context]()
        for partition in self._partitions:
            summary, contexts = partition.summary, list(partition.shared_parts)
            place = Place(summary.edges, borrowed=max(map(len, earlier.intersection(contexts)), default=0))
            earlier.update(contexts)
            shared = Each([self._shared_rows[context] for context in contexts])
            jobs.append((partition.rows, self._shared_rows[()], shared, self._allowed, place, *more))
            ngrams = self.totals.words + sum(summary.sizes) + sum(self._row_sizes[context] for context in contexts)
            needed = ngrams * self.recipe.bytes_per_ngram + self._bytes_to_sort(max(summary.sizes)) // 2
            task_bytes = max(task_bytes, needed)
        task_bytes += self.recipe.dev_bytes
        self._runner.budget.require(task_bytes, "the words that follow the most frequent ones")
        return self._runner.map(action, task, jobs, outputs, task_bytes)

    def _windows_of(self, text: Corpus) -> Int32s:
        """Return a window for each token of a held-out text, in the text's order."""
        word_ids = text.vocabulary.ids_in(self._vocabulary.load())
        return Tokens(text.ids, 0).windows(word_ids, self.recipe.order, False, None)

    def _tuned(self, name: str, windows: Int32s) -> Smoother:
        """Return the named smoother, with the k or the weights that suit these held-out windows best."""
        if name in NAMES_WITH_K:
            return smoother_named(name, search_k(name, partial(self._held_out_scores, windows)))
        return fit_weights(reduce(np.maximum, self._look_up("reading counts", terms_in_partition, None, windows)))

    def _held_out_scores(self, windows: Int32s, smoother: Smoother) -> Float64s:
        """Return each window's log10 probability under the model that this smoother would give."""
        return combined_scores(self._look_up("choosing k", score_partition, smoother, windows))

    def _look_up(self, action: str, task: Task, smoother: Smoother | None, windows: Int32s) -> Each:
        """Return what a task finds of some held-out windows: in the unigrams, and then in each partition."""
        method, unigrams = self._method(smoother), self._shared_rows[()]
        of_unigrams = self._runner.run(task, None, unigrams, [], self._allowed, None, method, windows)
        return Each([found for (found,) in [of_unigrams, *self._on_partitions(action, task, 1, method, windows)]])
