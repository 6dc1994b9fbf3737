"""A back-off n-gram model, whatever smoother or file it came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..corpora.corpus import Corpus, Framing, encode_block
from ..corpora.readers import sentence_block
from ..corpora.tokenizers import Tokenizer
from ..corpora.vocabulary import Vocabulary
from ..corpora.wordtable import BOS
from ..runtime.arrays import Float64s, Int32s
from ..runtime.errors import NgramkitError
from ..runtime.outputs import PathName
from ..runtime.threads import pieces, run_all
from .archive import Archive
from .levels import Compact, Level
from .lookup import score_window
from .packing import decode
from .protocol import Base, TokenScores, nll_factor
from .records import MISSING
from .search import locate

#: How ARPA files spell the log10 of zero, and what `<s>` holds as its probability.
LOG_ZERO = -99.0
_SCORED_AT_ONCE = 1 << 15

State = tuple[int, ...]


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
        return [level.size for level in self.levels]

    @property
    def is_compact(self) -> bool:
        return isinstance(self.levels[0], Compact)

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
            log_probs, orders = score_window(self.levels, ids[first : piece.stop], starts[first:])
            scores.log10_probs[piece], scores.orders[piece] = (
                log_probs[piece.start - first :],
                orders[piece.start - first :],
            )

        run_all(score, pieces(len(ids), _SCORED_AT_ONCE))
        return scores

    def start(self, bos: bool = True) -> State:
        return (BOS,) if bos and self.order > 1 else ()

    def step(self, state: State, word: int) -> tuple[float, State]:
        ids = self._checked_ids((*state, word))
        scores = score_window(self.levels, ids, np.zeros(len(ids) + 1, np.bool_))
        kept = min(int(scores.orders[-1]), self.order - 1)
        log_prob = -np.inf if word == BOS else float(scores.log10_probs[-1])
        return log_prob, tuple(ids[len(ids) - kept :].tolist())

    def distribution(self, state: State) -> Float64s:
        ids = self._checked_ids(state)
        log_probs: Float64s = decode(self.levels[0].columns()[1], 0, len(self.vocabulary)).astype(np.float64)
        for n in range(1, min(len(ids), self.order - 1) + 1):
            context = int(locate(self.levels, ids[-n:, None])[0])
            if context == MISSING:
                break
            (_, _, backoffs, offsets), (words, values, _, _) = (self.levels[n - 1].columns(), self.levels[n].columns())
            log_probs += decode(backoffs, context, context + 1)
            start, end = decode(offsets, context, context + 2).clip(0, self.levels[n].size).tolist()
            log_probs.put(decode(words, start, end), decode(values, start, end), mode="clip")
        log_probs[BOS] = -np.inf
        return log_probs

    def _checked_ids(self, words: State) -> Int32s:
        if not all(0 <= word < len(self.vocabulary) for word in words):
            raise NgramkitError(f"word ids run from 0 to {len(self.vocabulary) - 1}")
        return np.array(words, np.int32)
