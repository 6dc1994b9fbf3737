"""What a job is to make, and the memory that its steps take. The figures are measured peaks, rounded up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..corpora.corpus import Corpus
from ..corpora.selection import Selection
from ..corpora.tokenizers import Tokenizer
from ..corpora.vocabulary import Vocabulary
from ..ngram.count_sums import CountSums, sums_of
from ..ngram.counts import NgramCounts
from ..smoothing.base import Smoother

_MOST_TEXT_ROOM = 16 << 30  # Positions are 32-bit.


@dataclass(frozen=True)
class Recipe:
    """The settings that decide a job's result, wherever it runs."""

    order: int
    tokenizer: Tokenizer
    selection: Selection
    #: None asks for counts.
    smoother: Smoother | None = None
    #: For each order, the count up to which n-grams are dropped.
    thresholds: Sequence[int] = ()
    #: N-grams with other words than these are pruned.
    allowed: Vocabulary | None = None
    #: Held-out text on which to choose the smoother's k or weights.
    dev: Corpus | None = None
    #: Whether a context's total is its own count, rather than the sum of its row.
    trust_totals: bool = False

    @property
    def prunes(self) -> bool:
        """Whether pruning may drop anything."""
        return any(self.thresholds) or self.allowed is not None

    @property
    def bytes_per_ngram(self) -> int:
        """The peak memory of smoothing, with the counts. Pruning and backing off make more temporary arrays."""
        is_interpolated = self.smoother is None or self.smoother.redistributes
        for_totals = 24 * self.trust_totals
        if self.prunes:
            return for_totals + (70 if is_interpolated else 100)
        return for_totals + (56 if is_interpolated else 70)

    @property
    def dev_bytes(self) -> int:
        """The memory that one task takes to score the held-out text."""
        return len(self.dev.ids) * (24 * self.order + 40) if self.dev else 0


def bytes_for_text(free_bytes: int) -> int:
    """Return the memory for the text that is read at once. The rest is for the blocks that are on their way."""
    return min(free_bytes // 2, _MOST_TEXT_ROOM)


def bytes_per_window(order: int) -> int:
    """Return the memory that it takes to route or sort one window, with its payload."""
    return 12 * order + 80


class CountsInfo(NamedTuple):
    """What is known of some saved counts before they are summed."""

    name: str
    order: int
    #: None for text counts, which do not say.
    tokenizer: Tokenizer | None
    sums: CountSums

    @classmethod
    def of(cls, name: str, counts: NgramCounts) -> "CountsInfo":
        """Describe counts that are in memory."""
        return cls(name, counts.order, counts.tokenizer, sums_of(counts.orders))
