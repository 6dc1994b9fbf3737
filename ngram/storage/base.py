"""What every form of a back-off model's n-grams offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from ...corpora.vocabulary import Vocabulary
from ...runtime.arrays import Bools, Bytes, Float32s, Float64s, Int32s
from ..archive import Archive
from ..tables import Table

#: Takes a state, UTF-8 text, and the state to overwrite, which may be the same. Returns a log10 probability.
Step = Callable[[bytearray, bytes, bytearray], float]


class Matches(NamedTuple):
    """For each token of a stretch of text, what the longest n-gram that ends there gives."""

    log_probs: Float64s
    #: The length of that n-gram.
    orders: Bytes
    #: How many words up to the token can still matter. Empty unless states were asked for.
    kept: Bytes


class Steps(NamedTuple):
    """Built-in functions that score text after a decoder's state. `stepper.py` describes the state."""

    #: Takes all its text as one word.
    word: Step
    #: Splits its text at white space.
    words: Step


class Storage(ABC):
    """A model's n-grams, laid out for queries. Word ids are those of the model's vocabulary."""

    #: The name of this form.
    form: ClassVar[str]
    #: Whether `sizes` are those of `tables`. A KenLM binary's header leaves out some of the n-grams that it holds.
    has_exact_sizes: ClassVar[bool] = True
    #: A form that is a whole file of another toolkit has that file's words and, unless it was piped, its path.
    vocabulary: Vocabulary | None = None
    path: str | None = None

    @property
    @abstractmethod
    def sizes(self) -> list[int]:
        """How many n-grams each order holds."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Return the model's `kind`, `order`, `vocabulary` size and `ngrams` of each order, and what form it has."""

    @abstractmethod
    def byte_size(self) -> int:
        """Return the size of the arrays."""

    @abstractmethod
    def tables(self) -> list[Table]:
        """Copy the n-grams out into plain tables."""

    @abstractmethod
    def match(self, ids: Int32s, starts: Bools, for_states: bool) -> Matches:
        """Score a stretch of tokens, in this thread.

        `starts` marks each sentence's first token, and has a spare place at the end. `<s>` scores 0.
        """

    @abstractmethod
    def match_as_kenlm(self, ids: Int32s, starts: Bools) -> tuple[Float32s, Bytes]:
        """Return the log10 probabilities and orders of `match`, but rounded as KenLM does, and with `<s>` as a word."""

    @abstractmethod
    def distribution(self, context: Int32s) -> Float64s:
        """Return the log10 probability of every word after these, in a new array."""

    @abstractmethod
    def steps(self, vocabulary: Vocabulary) -> Steps | None:
        """Return the functions that score one word or one sentence per call. None if a state cannot hold the order."""

    def summands(self, ids: Int32s, offsets: Int32s) -> Float64s | None:
        """Return `Scorer.summands` for these sentences, or None if the form has no quicker way than `match`."""
        return None

    def verify(self, archive: Archive) -> None:
        """Raise if the arrays, which are mapped from `archive`, are unsafe for code that does not clamp its reads."""
        archive.verify()
