"""What a job is to make, and the memory that its steps take. The figures are measured peaks, rounded up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..corpora.corpus import Corpus
from ..corpora.selection import Selection
from ..corpora.tokenizers import Tokenizer
from ..corpora.vocabulary import Vocabulary
from ..corpora.wordtable import BOS
from ..runtime.arrays import Int32s, Int64s
from ..runtime.kernels import kernel
from ..runtime.primitives import i64, mix
from ..runtime.threads import pieces, run_all
from ..smoothing.base import Smoother

_SAMPLED_NGRAMS = 100_000
_MOST_TEXT_ROOM = 16 << 30  # Positions are 32-bit.


@dataclass(frozen=True)
class Recipe:
    order: int
    tokenizer: Tokenizer
    selection: Selection
    #: None asks for counts.
    smoother: Smoother | None = None
    thresholds: Sequence[int] = ()
    #: N-grams with other words than these are pruned.
    allowed: Vocabulary | None = None
    #: Held-out text on which to choose the smoother's k.
    dev: Corpus | None = None

    @property
    def bytes_an_ngram(self) -> int:
        """What smoothing takes at its peak, with the counts. Pruning and backing off make more temporaries."""
        is_interpolated = self.smoother is None or self.smoother.redistributes
        if any(self.thresholds) or self.allowed:
            return 70 if is_interpolated else 100
        return 56 if is_interpolated else 70

    @property
    def dev_room(self) -> int:
        """For one task to score the held-out text."""
        return len(self.dev.ids) * (24 * self.order + 40) if self.dev else 0


def text_room(room: int) -> int:
    """For the text that is read at once. The rest is for blocks on their way."""
    return min(room // 2, _MOST_TEXT_ROOM)


def room_a_window(order: int) -> int:
    """To route or sort one window, with its payload."""
    return 12 * order + 80


def fits_in_memory(corpus: Corpus, recipe: Recipe, room: float) -> bool:
    """Whether it can be counted, smoothed and saved at once."""
    words, tokens = len(corpus.vocabulary) + len(recipe.selection.listed or ()), len(corpus.ids)
    room -= 16 * tokens + 2 * len(corpus.vocabulary.table.text) + (60 + recipe.bytes_an_ngram) * words + recipe.dev_room
    most = (recipe.order - 1) * tokens
    return room > 0 and (
        recipe.bytes_an_ngram * most < room or recipe.bytes_an_ngram * _distinct(corpus.ids, recipe.order) < room
    )


def _distinct(ids: Int32s, order: int) -> float:
    """About how many n-grams there are above the unigrams, from those whose hashes are smallest."""
    shift = (len(ids) * order // _SAMPLED_NGRAMS).bit_length()

    def sample(piece: slice) -> Int64s:
        hashes = np.empty((piece.stop - piece.start) * order, np.int64)
        return np.unique(hashes[: _small_hashes(ids, piece.start, piece.stop, order, shift, hashes)])

    return 1.03 * (len(np.unique(np.concatenate(run_all(sample, pieces(len(ids)))))) << shift)


@kernel
def _small_hashes(ids: Int32s, start: int, stop: int, order: int, shift: int, out: Int64s) -> int:
    found = 0
    for end in range(start, stop):
        hashed, first = mix(i64(ids[end]) + 1), end
        while ids[first] != BOS and end - first + 1 < order:
            first -= 1
            hashed = mix(hashed ^ (hashed >> 29) ^ ids[first])
            out[found] = hashed
            found += (hashed >> 32 & 0xFFFFFFFF) >> (32 - shift) == 0
    return found
