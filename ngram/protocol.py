"""What every kind of language model offers."""

import math
import os
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ..corpora.corpus import Corpus, Framing
from ..corpora.readers import Block, sentence_block
from ..corpora.spans import Spans, split
from ..corpora.tokenizers import Tokenizer
from ..corpora.vocabulary import Vocabulary
from ..runtime.arrays import Array, Bytes, Float64s, Int32s
from ..runtime.errors import NgramkitError
from ..runtime.outputs import PathName
from .archive import Contents

Base = str | int | float
State = tuple[Any, ...]


class TokenScores(NamedTuple):
    """One value for each of a corpus's ids. `<s>` is never predicted, and has 0."""

    log10_probs: Float64s
    #: The length of the n-gram that gave the probability.
    orders: Bytes


class Scorer(Protocol):
    """All that evaluation needs, and all that a KenLM binary can do."""

    tokenizer: Tokenizer
    #: Whether the scores after any context sum to 1, without which perplexity means nothing.
    is_distribution: bool

    @abstractmethod
    def token_scores(self, corpus: Corpus) -> TokenScores:
        """Score every token, each sentence on its own."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Its `kind`, `order`, `vocabulary` size and `ngrams` of each order, and how it was made."""

    @abstractmethod
    def vocabulary_for(self, tokens: Spans) -> Vocabulary:
        """Words that the model knows, with all that it knows of `tokens`."""

    @abstractmethod
    def fixed_vocabulary(self) -> Vocabulary | None:
        """What `vocabulary_for` gives, if that is always the same."""

    @abstractmethod
    def byte_size(self) -> int:
        """Of its arrays."""

    def corpus_of(self, block: Block, framing: Framing) -> Corpus:
        spans, lines = split(self.tokenizer.prepare(block.text))
        vocabulary = self.vocabulary_for(spans)
        return framing.corpus(block, vocabulary.table.look_up(spans), lines, vocabulary)

    def sentence_scores(self, corpus: Corpus) -> Float64s:
        """The log10 probability of each sentence, where all have both markers."""
        return np.add.reduceat(self.token_scores(corpus).log10_probs, corpus.offsets[:-1])

    def nll(self, sentence: str, *, bos: bool = True, eos: bool = True, base: Base = "e") -> float:
        """The negative log-likelihood of one sentence."""
        corpus = self.corpus_of(sentence_block([sentence]), Framing(keep_blank_lines=True, bos=bos, eos=eos))
        return nll_factor(base) * sum(self.token_scores(corpus).log10_probs.tolist(), 0.0) + 0.0


class LanguageModel(Scorer, Protocol):
    """A state is a tuple of numbers, and equal states have equal futures. A batch of states is a 2-D array."""

    vocabulary: Vocabulary

    @abstractmethod
    def start(self, bos: bool = True, words: Sequence[int] | Array = ()) -> State:
        """The state at the start of a sentence, or with no context at all; and then after `words`."""

    @abstractmethod
    def step_batch(self, states: ArrayLike, words: ArrayLike) -> tuple[Float64s, Array]:
        """The log10 probability of each word in its state, and the states after them."""

    @abstractmethod
    def distribution(self, state: State) -> Float64s:
        """The log10 probability of every word, by id, in a new array."""

    @abstractmethod
    def contents(self, compact: bool | None = None) -> Contents:
        """What a `.ngk` file holds of the model. None keeps its present form."""

    @abstractmethod
    def verify(self) -> None:
        """Raise if the file that the model is mapped from is damaged."""

    @abstractmethod
    def save(self, path: PathName, *, compact: bool = False) -> None:
        """Write ARPA if the name ends in `.arpa`, compressed or not, and otherwise a `.ngk` file."""

    def step(self, state: State, word: int) -> tuple[float, State]:
        """The log10 probability of the word with this id, and the state after it."""
        log_probs, states = self.step_batch([state], [word])
        return float(log_probs[0]), tuple(states[0].tolist())

    def vocabulary_for(self, tokens: Spans) -> Vocabulary:
        return self.vocabulary

    def fixed_vocabulary(self) -> Vocabulary | None:
        return self.vocabulary

    def byte_size(self) -> int:
        return sum(array.nbytes for array in self.contents().arrays.values())


def require_scorer(model: object) -> None:
    if isinstance(model, str | os.PathLike):
        raise NgramkitError(f"this takes a model, not a path: call ngramkit.load({model!r}) first")


def require_model(model: object) -> None:
    """For work that needs more than a `Scorer`."""
    require_scorer(model)
    if refusal := getattr(model, "refusal", None):
        raise refusal()


def checked_ids(words: ArrayLike, vocabulary: Vocabulary, lowest: int = 0) -> Int32s:
    """A caller's word ids, made safe for kernels."""
    ids = np.asarray(words)
    if ids.size and not (ids.dtype.kind in "iu" and lowest <= ids.min() <= ids.max() < len(vocabulary)):
        raise NgramkitError(f"word ids run from 0 to {len(vocabulary) - 1}")
    return np.ascontiguousarray(ids, np.int32)


def check_batch(states: Array, words: Array, width: int) -> None:
    if words.ndim != 1 or states.shape != (len(words), width):
        raise NgramkitError(f"each word needs a state of this model: got the shapes {states.shape} and {words.shape}")


def nll_factor(base: Base) -> float:
    """What turns a log10 probability into a negative log-likelihood in `base`."""
    if base in ("e", math.e):
        return -math.log(10)
    if base in (2, 10, "2", "10"):
        return -1 / math.log10(int(base))
    raise NgramkitError(f"the base must be 'e', 2 or 10, not {base!r}")
