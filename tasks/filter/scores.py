"""Score a block of documents under one model, or against a second one."""

import math
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from ...corpora.blocks import Block
from ...corpora.corpus import Corpus, framed_corpus
from ...corpora.framing import Framing, misplaced_markers
from ...corpora.tokens import Tokens, tokens_of
from ...corpora.wordtable import EOS, UNK
from ...models.protocol import Scorer
from ...runtime.arrays import Bools, Float64s, Int32s, Int64s
from ..score.documents import counted_lines

_EVERY_LINE = Framing(keep_blank_lines=True, skip_symbols=True)


class RecordScores(NamedTuple):
    """The scores of a block. The first four arrays have a value for each document."""

    #: The perplexity or, against a general model, the cross-entropy difference. Lower is better.
    scores: Float64s
    perplexities: Float64s
    #: The share of its words that the first model does not know, which is 0 if it has none.
    oov_rates: Float64s
    has_words: Bools
    #: The documents that have a sentence marker where none may stand.
    marked: Int64s
    #: The numbers of words and of unknown words in the whole block.
    words: int
    oovs: int


@dataclass(frozen=True)
class RecordScorer:
    """Scores documents by pooling their lines."""

    model: Scorer
    #: The general model, which has the same tokenizer.
    against: Scorer | None
    #: From `nll_factor`, for differences.
    factor: float

    @property
    def score_name(self) -> str:
        return "perplexity" if self.against is None else "cross_entropy_difference"

    def __call__(self, block: Block, framing: Framing) -> RecordScores:
        tokens = tokens_of(block, self.model.tokenizer)
        documents, ids = tokens.documents, tokens.ids_in(self.model.vocabulary.table)
        special = np.flatnonzero(ids <= EOS)
        unknown = special[ids[special] == UNK]
        may_be_marked = len(unknown) < len(special) and not framing.skip_symbols
        misplaced = misplaced_markers(ids, tokens.lines) if may_be_marked else special[:0]
        corpus = _corpus(self.model, tokens, ids)
        words_by_line = np.diff(corpus.offsets) - 2
        counted = counted_lines(words_by_line > 0, documents, framing.keep_blank_lines)
        words = np.add.reduceat(words_by_line, documents[:-1])
        predicted = words + np.add.reduceat(counted, documents[:-1], dtype=np.int64)

        def mean_log_probs(model: Scorer, corpus: Corpus) -> Float64s:
            totals = np.add.reduceat(np.where(counted, model.sentence_scores(corpus), 0), documents[:-1])
            return cast(Float64s, totals / predicted)

        means = mean_log_probs(self.model, corpus)
        with np.errstate(all="ignore"):
            scores = perplexities = np.power(10.0, -means)
        if general := self.against:
            general_means = mean_log_probs(general, _corpus(general, tokens, tokens.ids_in(general.vocabulary.table)))
            with np.errstate(all="ignore"):
                scores = self.factor * (means - general_means) + 0.0
            scores[np.isnan(scores)] = math.inf  # Both models find the record impossible.
        oovs = np.diff(np.searchsorted(unknown, tokens.lines[documents]))
        marked = np.searchsorted(documents, misplaced, "right") - 1
        return RecordScores(scores, perplexities, oovs / words.clip(1), words > 0, marked, len(ids), int(oovs.sum()))


def _corpus(model: Scorer, tokens: Tokens, ids: Int32s) -> Corpus:
    """Return a sentence for every line, given the tokens' ids in the model's vocabulary."""
    return framed_corpus(tokens.block, ids, tokens.lines, model.vocabulary, _EVERY_LINE, model.across_lines)
