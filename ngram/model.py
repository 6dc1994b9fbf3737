"""A back-off n-gram model, whatever smoother or file it came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..corpora.corpus import Corpus, Framing, encode_block
from ..corpora.readers import sentence_block
from ..corpora.tokenizers import Tokenizer
from ..corpora.vocabulary import Vocabulary
from ..corpora.wordtable import BOS
from ..runtime.arrays import Bools, Bytes, Float64s, Int32s
from ..runtime.errors import NgramkitError
from ..runtime.kernels import kernel
from ..runtime.outputs import PathName
from ..runtime.primitives import at, i64, prefetch_at
from ..runtime.threads import pieces, run_all
from .archive import Archive
from .packing import decode
from .protocol import Base, TokenScores, nll_factor
from .trie import MISSING, Rows, find, locate

#: How ARPA files spell the log10 of zero, and what `<s>` holds as its probability.
LOG_ZERO = -99.0
_SCORED_AT_ONCE = 1 << 15
_AHEAD = 64

State = tuple[int, ...]


class Level(NamedTuple):
    """One order of a model. The values are log10, as float32 arrays or `Quantized`."""

    rows: Rows
    log_probs: Any
    #: The weight of each n-gram as a context. The highest order has none.
    backoffs: Any


@dataclass(frozen=True, eq=False, repr=False)
class BackoffModel:
    """p(w | h) is the value stored for hw or, if there is none, h's weight times p(w | h without its first word).

    The context and the suffix of every stored n-gram are stored too. Immutable.
    """

    vocabulary: Vocabulary
    tokenizer: Tokenizer
    levels: Sequence[Level]
    #: How the model was trained, for `info`. Empty for a model that came from ARPA.
    training: Mapping[str, Any] = field(default_factory=dict)
    is_distribution: bool = True
    #: The file that the arrays are mapped from, if any.
    archive: Archive | None = None

    @property
    def order(self) -> int:
        return len(self.levels)

    @property
    def ngram_counts(self) -> list[int]:
        """How many n-grams each order holds."""
        return [level.rows.size for level in self.levels]

    @property
    def is_compact(self) -> bool:
        return not isinstance(self.levels[-1].log_probs, np.ndarray)

    def __repr__(self) -> str:
        return f"<BackoffModel of order {self.order}: {sum(self.ngram_counts):,} n-grams>"

    def save(self, path: PathName, *, compact: bool = False) -> None:
        """Write ARPA if the name ends in `.arpa`, compressed or not, and otherwise a `.ngk` file."""
        from .modelfile import save_model

        save_model(self, path, compact)

    def nll(self, sentence: str, *, bos: bool = True, eos: bool = True, base: Base = "e") -> float:
        """The negative log-likelihood of one sentence."""
        framing = Framing(keep_blank_lines=True, bos=bos, eos=eos)
        corpus = encode_block(sentence_block([sentence]), self.tokenizer, self.vocabulary, framing)
        return nll_factor(base) * sum(self.token_scores(corpus).log10_probs.tolist(), 0.0) + 0.0

    def token_scores(self, corpus: Corpus) -> TokenScores:
        ids = corpus.in_vocabulary(self.vocabulary).ids
        starts = np.zeros(len(ids) + 1, np.bool_)
        starts[corpus.offsets] = True
        scores = TokenScores(np.empty(len(ids)), np.empty(len(ids), np.uint8))

        def score(piece: slice) -> None:
            first = max(piece.start - self.order + 1, 0)
            parts = self._score_window(ids[first : piece.stop], starts[first : piece.stop])
            for whole, part in zip(scores, parts, strict=True):
                whole[piece] = part[piece.start - first :]

        run_all(score, pieces(len(ids), _SCORED_AT_ONCE))
        return scores

    def _score_window(self, ids: Int32s, starts: Bools) -> TokenScores:
        """Go up an order at a time for all the tokens, so that no look-up waits for another."""
        scores = TokenScores(np.zeros(len(ids)), np.ones(len(ids), np.uint8))
        ngrams = ids
        contexts = np.empty_like(ids)
        for lower, level in zip(self.levels, self.levels[1:], strict=False):
            _find_contexts(ngrams, starts, contexts)
            longer = find(level.rows, contexts, ids)
            _add_backoffs(lower.backoffs, ngrams, longer, starts, scores.log10_probs)
            _add_probabilities(lower.log_probs, ngrams, longer, *scores)
            ngrams = longer
            if not level.rows.size:
                break
        else:
            _add_probabilities(self.levels[-1].log_probs, ngrams, np.full_like(ids, MISSING), *scores)
        scores.log10_probs[ids == BOS] = 0.0
        return scores

    def start(self, bos: bool = True) -> State:
        return (BOS,) if bos and self.order > 1 else ()

    def step(self, state: State, word: int) -> tuple[float, State]:
        ids = self._checked_ids((*state, word))
        scores = self._score_window(ids, np.zeros(len(ids), np.bool_))
        kept = min(int(scores.orders[-1]), self.order - 1)
        log_prob = -np.inf if word == BOS else float(scores.log10_probs[-1])
        return log_prob, tuple(ids[len(ids) - kept :].tolist())

    def distribution(self, state: State) -> Float64s:
        ids = self._checked_ids(state)
        log_probs: Float64s = decode(self.levels[0].log_probs, 0, len(self.vocabulary)).astype(np.float64)
        for n in range(1, min(len(ids), self.order - 1) + 1):
            context = int(locate([level.rows for level in self.levels], ids[-n:, None])[0])
            if context == MISSING:
                break
            level = self.levels[n]
            log_probs += decode(self.levels[n - 1].backoffs, context, context + 1)
            start, end = decode(level.rows.offsets, context, context + 2).clip(0, level.rows.size).tolist()
            words = decode(level.rows.words, start, end)
            log_probs.put(words, decode(level.log_probs, start, end), mode="clip")
        log_probs[BOS] = -np.inf
        return log_probs

    def _checked_ids(self, words: State) -> Int32s:
        if not all(0 <= word < len(self.vocabulary) for word in words):
            raise NgramkitError(f"word ids run from 0 to {len(self.vocabulary) - 1}")
        return np.array(words, np.int32)


# In these kernels `ngrams` and `longer` hold, for each token, the id of the n-gram that ends there and
# of the one that is a word longer, or MISSING. `starts` marks the first token of each sentence.


@kernel
def _find_contexts(ngrams: Int32s, starts: Bools, contexts: Int32s) -> None:
    """The contexts worth searching: an n-gram is stored only if its suffix is."""
    contexts[0] = MISSING
    for i in range(1, len(ngrams)):
        contexts[i] = ngrams[i - 1] | -i64(starts[i] | (ngrams[i] < 0))


@kernel
def _add_backoffs(backoffs: Any, ngrams: Int32s, longer: Int32s, starts: Bools, scores: Float64s) -> None:
    for i in range(1, len(ngrams)):
        if i + _AHEAD < len(ngrams):
            prefetch_at(
                backoffs, ngrams[i + _AHEAD - 1] * ((longer[i + _AHEAD] < 0) & (ngrams[i + _AHEAD - 1] >= 0))
            )
        applies = (longer[i] < 0) & (ngrams[i - 1] >= 0) & (starts[i] == 0)
        weight = at(backoffs, ngrams[i - 1] * applies)
        scores[i] += weight if applies else 0.0


@kernel
def _add_probabilities(
    log_probs: Any, ngrams: Int32s, longer: Int32s, scores: Float64s, orders: Bytes
) -> None:
    for i in range(len(ngrams)):
        if i + _AHEAD < len(ngrams):
            prefetch_at(
                log_probs, ngrams[i + _AHEAD] * ((longer[i + _AHEAD] < 0) & (ngrams[i + _AHEAD] >= 0))
            )
        is_longest = (longer[i] < 0) & (ngrams[i] >= 0)
        log_prob = at(log_probs, ngrams[i] * is_longest)
        scores[i] += log_prob if is_longest else 0.0
        orders[i] += longer[i] >= 0
