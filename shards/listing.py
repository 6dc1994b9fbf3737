"""The second exchange's result: every order in the trie's own order, in runs that are read one at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..corpora.sorting import PAYLOAD
from ..corpora.tokenizers import Tokenizer
from ..corpora.vocabulary import Vocabulary
from ..runtime.arrays import Bools, Int32s, Int64s
from ..runtime.errors import NgramkitError
from ..runtime.kernels import kernel
from ..runtime.primitives import prefetch
from .estimating import INCOMPLETE
from .records import Sorting, payload_of
from .runners import Stored


class Run(NamedTuple):
    """A range of one order's n-grams."""

    #: A column for each n-gram: all its words, or only the last.
    ngrams: Int32s
    #: Counts, or log10 probabilities.
    values: Any
    #: The weight and the size of the row that each n-gram starts. Empty at the highest order.
    backoffs: Any
    row_sizes: Int32s


@dataclass(frozen=True)
class Listing:
    """A model or counts that need not fit in memory."""

    vocabulary: Vocabulary
    tokenizer: Tokenizer
    #: Where pruning drops words, which are left.
    kept_words: Bools | None
    sizes: list[int]
    runs: list[Sequence[Stored]]
    #: How the model was trained. None for counts.
    training: dict[str, Any] | None
    is_distribution: bool

    def order(self, n: int) -> Iterator[Run]:
        return (run.load() for run in self.runs[n - 1])


def sort_run(pieces: Iterable[Int32s], n: int, is_highest: bool, as_counts: bool, whole: bool) -> Iterator[object]:
    """Yields the `Run`, with `whole` n-grams or only their last words; and then its length."""
    records = np.concatenate(list(pieces))
    sorting = Sorting(records)
    for column in range(n):
        sorting.refine(column)
    size = int(np.count_nonzero(records[:, -1] >= 0))
    ngrams, values = np.empty((n if whole else 1, size), np.int32), np.empty(size, np.int64 if as_counts else np.uint32)
    run = Run(ngrams, values, *np.zeros((2, 0 if is_highest else size), np.int32))
    if not _pair(records, n, sorting.items, sorting.starts, run):
        raise NgramkitError(INCOMPLETE)
    yield run if as_counts else run._replace(values=values.view(np.float32), backoffs=run.backoffs.view(np.float32))
    yield size


@kernel
def _pair(records: Int32s, n: int, items: Int64s, starts: Bools, out: Run) -> bool:
    """Join each n-gram with the row of the same words, if any. Returns whether every row with entries has one."""
    size, row, has_ngram = 0, -1 << 32, False
    for i in range(len(items)):
        if i + 32 < len(items):
            prefetch(records, (items[i + 32] & PAYLOAD) * records.shape[1])
        place = items[i] & PAYLOAD
        payload = payload_of(records, place)
        if payload < 0:
            row = payload
        else:
            has_ngram, out.values[size] = True, payload
            for word in range(len(out.ngrams)):
                out.ngrams[word, size] = records[place, n - len(out.ngrams) + word]
        if starts[i + 1]:
            if has_ngram and len(out.row_sizes):
                out.backoffs[size], out.row_sizes[size] = row, ~(row >> 32)
            elif ~(row >> 32):
                return False
            size, row, has_ngram = size + has_ngram, -1 << 32, False
    return True
