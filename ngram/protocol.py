"""What every kind of language model offers."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple, Protocol

from ..corpora.corpus import Corpus
from ..corpora.tokenizers import Tokenizer
from ..corpora.vocabulary import Vocabulary
from ..runtime.arrays import Bytes, Float64s
from ..runtime.errors import NgramkitError

Base = str | int | float


class TokenScores(NamedTuple):
    """One value for each of a corpus's ids. `<s>` is never predicted, and has 0."""

    log10_probs: Float64s
    #: The length of the n-gram that gave the probability.
    orders: Bytes


class LanguageModel(Protocol):
    @property
    def vocabulary(self) -> Vocabulary: ...

    @property
    def tokenizer(self) -> Tokenizer: ...

    @property
    def is_distribution(self) -> bool:
        """Whether the scores after any context sum to 1, without which perplexity means nothing."""

    def token_scores(self, corpus: Corpus) -> TokenScores:
        """Score every token, each sentence on its own."""

    def start(self, bos: bool = True) -> Hashable:
        """The state at the start of a sentence, or with no context at all."""

    def step(self, state: Any, word: int) -> tuple[float, Hashable]:
        """The log10 probability of the word with this id, and the state after it."""

    def distribution(self, state: Any) -> Float64s:
        """The log10 probability of every word, by id."""


def nll_factor(base: Base) -> float:
    """What turns a log10 probability into a negative log-likelihood in `base`."""
    if base in ("e", math.e):
        return -math.log(10)
    if base in (2, 10, "2", "10"):
        return -1 / math.log10(int(base))
    raise NgramkitError(f"the base must be 'e', 2 or 10, not {base!r}")
