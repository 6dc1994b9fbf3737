"""A model in one of KenLM's binary formats, which the `kenlm` package scores for us."""

import mmap
import os
import struct
from typing import Any

import numpy as np

from ..corpora.corpus import Corpus
from ..corpora.spans import Spans, split
from ..corpora.tokenizers import Tokenizer
from ..corpora.vocabulary import Vocabulary, vocabulary_of
from ..corpora.wordtable import BOS, EOS
from ..runtime.arrays import Float64s
from ..runtime.errors import NgramkitError
from ..runtime.inputs import KENLM, InputFile
from .kenlm_package import kenlm_scores, open_kenlm, sentence_texts
from .protocol import Scorer, TokenScores

# After 88 bytes of magic and test values: the order, a multiplier, the structure, whether the words
# end the file, and a version. Each order's size follows.
_HEADER = struct.Struct("=88xB3x4xI?3x4x")
_STRUCTURES = ("probing", "probing", "trie", "quantised trie", "trie", "quantised trie")
_FIRST_WORD = b"<unk>\0"
_MOST_BYTES_A_WORD = 1 << 10  # On average. This bounds the search of a damaged file.


class KenlmBinary(Scorer):
    is_distribution = True

    def __init__(self, path: str, name: str, tokenizer: Tokenizer) -> None:
        self.tokenizer, self.path, self._name = tokenizer, path, name
        self._peer = open_kenlm(path, name)
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            order, structure, has_words = _HEADER.unpack_from(content)
            self._structure, self._bytes = _STRUCTURES[structure], len(content)
            self._sizes = list(struct.unpack_from(f"={order}Q", content, _HEADER.size))
            self._words = _trailing_words(content, self._sizes[0]) if has_words else None

    def __reduce__(self) -> tuple[Any, ...]:
        return KenlmBinary, (self.path, self._name, self.tokenizer)

    def as_loaded(self, path: str | None, tokenizer: Tokenizer) -> "KenlmBinary":
        return self if tokenizer == self.tokenizer else KenlmBinary(str(self.path), self._name, tokenizer)

    def __repr__(self) -> str:
        return f"<KenLM binary {self._name}>"

    def require_words(self) -> None:
        raise NgramkitError(
            f"{self._name} is {KENLM}, and the kenlm package can score text with it but cannot list its words or "
            "n-grams, as this needs: use the ARPA file that it was built from"
        )

    def describe(self) -> dict[str, Any]:
        shape = {"order": len(self._sizes), "vocabulary": self._sizes[0], "ngrams": self._sizes}
        return {"kind": "kenlm", "structure": self._structure, **shape}

    def byte_size(self) -> int:
        return self._bytes

    def fixed_vocabulary(self) -> Vocabulary | None:
        return self._words

    def vocabulary_for(self, tokens: Spans) -> Vocabulary:
        if self._words:
            return self._words
        # KenLM would cut a word short at a NUL.
        distinct = vocabulary_of([tokens]).table.text.tobytes().split(b"\n")
        return vocabulary_of([split(b"\n".join([w for w in distinct if 0 not in w and w in self._peer]) + b"\n")[0]])

    def token_scores(self, corpus: Corpus) -> TokenScores:
        return kenlm_scores(self._peer, _tokens(corpus), corpus.offsets, corpus.ids != BOS)

    def sentence_scores(self, corpus: Corpus) -> Float64s:
        """Far faster than token by token, though KenLM sums in float32."""
        is_word = (corpus.ids != BOS) & (corpus.ids != EOS)
        lines = sentence_texts(_tokens(corpus), corpus.offsets, is_word)
        return np.fromiter(map(self._peer.score, lines), np.float64, len(lines))


def open_binary(source: InputFile) -> KenlmBinary:
    if source.size is None or source.name == "standard input":
        raise NgramkitError(f"{source.name} is {KENLM}, which KenLM can only read from an uncompressed file, by name")
    return KenlmBinary(os.path.abspath(source.name), source.name, Tokenizer())


def _tokens(corpus: Corpus) -> Spans:
    offsets = corpus.vocabulary.table.offsets
    bounds = np.column_stack([offsets[corpus.ids], offsets[corpus.ids + 1] - 1])
    return Spans(corpus.vocabulary.table.text, bounds.ravel())


def _trailing_words(content: mmap.mmap, unigrams: int) -> Vocabulary | None:
    """The words that end the file, each followed by NUL. They make signatures equal to those of our own models."""
    start, lowest, found = len(content), max(len(content) - _MOST_BYTES_A_WORD * unigrams, 0), 0
    while found < unigrams:  # Another word may end as the first does.
        start, end = content.rfind(_FIRST_WORD, lowest, start), start
        if start < 0:
            return None
        found += content[start:end].count(0)
    return vocabulary_of([split(content[start:].replace(b"\0", b"\n") + b"\n")[0]])
