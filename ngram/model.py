"""A back-off n-gram model, whatever smoother or file it came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..corpora.corpus import Corpus
from ..corpora.tokenizers import Tokenizer
from ..corpora.vocabulary import Vocabulary
from ..corpora.wordtable import BOS
from ..runtime.arrays import Array, Float64s, Int32s, offsets_of
from ..runtime.errors import NgramkitError
from ..runtime.outputs import PathName
from ..runtime.threads import pieces, run_all
from .archive import Archive, Contents
from .levels import Compact, Level
from .lookup import climb, score_window
from .packing import decode
from .protocol import LanguageModel, Scorer, State, TokenScores, check_batch, checked_ids, require_model
from .records import MISSING

#: How ARPA files spell the log10 of zero, and what `<s>` holds as its probability.
LOG_ZERO = -99.0
_SCORED_AT_ONCE = 1 << 16


@dataclass(frozen=True, eq=False, repr=False)
class BackoffModel(LanguageModel):
    """p(w | h) is the value stored for hw or, if there is none, h's weight times p(w | h without its first word).

    The context and the suffix of every stored n-gram are stored too. Immutable.
    A state is the ids of the last words that can still matter, padded at the front to `order - 1`.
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
        return [level.size for level in self.levels]

    @property
    def is_compact(self) -> bool:
        return isinstance(self.levels[0], Compact)

    def __repr__(self) -> str:
        return f"<BackoffModel of order {self.order}: {sum(self.ngram_counts):,} n-grams>"

    def save(self, path: PathName, *, compact: bool = False) -> None:
        from .modelfile import save_model

        save_model(self, path, compact)

    def describe(self) -> dict[str, Any]:
        shape = {"order": self.order, "vocabulary": len(self.vocabulary), "ngrams": self.ngram_counts}
        return {"kind": "backoff", "compact": self.is_compact, **shape, **self.training}

    def contents(self, compact: bool | None = None) -> Contents:
        from .modelfile import contents_of

        return contents_of(self, self.is_compact if compact is None else compact)

    def verify(self) -> None:
        from .modelfile import verify_model

        verify_model(self)

    def token_scores(self, corpus: Corpus) -> TokenScores:
        ids = corpus.in_vocabulary(self.vocabulary).ids
        return TokenScores(*self._score(ids, corpus.offsets, for_states=False))

    def start(self, bos: bool = True, words: Sequence[int] | Array = ()) -> State:
        ids = checked_ids([BOS] * bos + list(words[-self.order :]), self.vocabulary)[-self.order :]
        kept = int(score_window(self.levels, ids, np.zeros(len(ids) + 1, np.bool_), True).kept[len(ids) - 1])
        return (MISSING,) * (self.order - 1 - kept) + tuple(ids[len(ids) - kept :].tolist())

    def step_batch(self, states: ArrayLike, words: ArrayLike) -> tuple[Float64s, Array]:
        contexts, ids = checked_ids(states, self.vocabulary, MISSING), checked_ids(words, self.vocabulary)
        check_batch(contexts, ids, self.order - 1)
        ngrams = np.column_stack([contexts, ids])
        offsets = offsets_of((ngrams != MISSING).sum(axis=1))
        log_probs, _, kept = (each[offsets[1:] - 1] for each in self._score(ngrams[ngrams != MISSING], offsets, True))
        log_probs[ids == BOS] = -np.inf
        return log_probs, np.where(np.arange(self.order - 1, 0, -1) <= kept[:, None], ngrams[:, 1:], MISSING)

    def distribution(self, state: State) -> Float64s:
        ids = checked_ids(state, self.vocabulary, MISSING)
        ids = ids[ids != MISSING]
        windows = climb(self.levels, ids, np.zeros(len(ids) + 1, np.bool_), min(len(ids), self.order - 1))
        contexts = [window.last.tolist() for window in windows if window.last[0] == len(ids) - 1]
        weights = [context[1] for context in contexts]
        log_probs: Float64s = self._unigrams + sum(weights)
        for n, (*_, start, size) in enumerate(contexts, 1):
            words, values = (decode(each, int(start), int(start + size)) for each in self.levels[n].columns()[:2])
            log_probs.put(words, values.astype(np.float64) + sum(weights[n:]), mode="clip")
        log_probs[BOS] = -np.inf
        return log_probs

    @cached_property
    def _unigrams(self) -> Float64s:
        return decode(self.levels[0].columns()[1], 0, len(self.vocabulary)).astype(np.float64)

    def _score(self, ids: Int32s, offsets: Array, for_states: bool) -> list[Array]:
        """Each token's log probability, its matched order and, for states, how many words still matter."""
        starts = np.zeros(len(ids) + 1, np.bool_)
        starts[offsets] = True
        results: list[Array] = [np.empty(len(ids)), *np.empty((1 + for_states, len(ids)), np.uint8)]

        def score(piece: slice) -> None:
            first = max(piece.start - self.order + 1, 0)
            window = score_window(self.levels, ids[first : piece.stop], starts[first:], for_states)
            parts: list[Array] = [window.log_probs, window.orders, window.kept]
            for whole, part in zip(results, parts, strict=False):
                whole[piece] = part[piece.start - first : -1]

        run_all(score, pieces(len(ids), _SCORED_AT_ONCE))
        return results


def require_backoff(model: Scorer, reason: str) -> BackoffModel:
    require_model(model)
    if isinstance(model, BackoffModel):
        return model
    if _is_ngram_model(model):
        raise NgramkitError(f"{reason}: convert this mixture to ARPA first")
    holds = "mixture holds" if hasattr(model, "members") else "model is"
    raise NgramkitError(f"{reason}, and this {holds} a network, which has no n-grams")


def _is_ngram_model(model: Any) -> bool:
    return all(map(_is_ngram_model, model.members)) if hasattr(model, "members") else isinstance(model, BackoffModel)
