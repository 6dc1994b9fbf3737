"""Score a block of records, and say which are within the limits. A `RecordScorer` pickles, and keeps no state."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...corpora.corpus import framed_corpus
from ...corpora.framing import Framing, misplaced_markers
from ...corpora.readers.base import BLANK, GOOD, MARKED, TAKEN, RecordBatch
from ...corpora.tokens import tokens_of
from ...corpora.wordtable import UNK
from ...models.protocol import Scorer
from ...runtime.arrays import Bools, Float64s, Int32s
from ...runtime.errors import NgramkitError


class RecordCounts(NamedTuple):
    """How many records and words some blocks had."""

    #: The good records, and those of them that have words.
    records: int = 0
    with_words: int = 0
    bad: int = 0
    #: The `template` of the first bad record's error.
    first_bad: str | None = None
    words: int = 0
    #: The words that the first model does not know.
    oovs: int = 0

    def plus(self, later: "RecordCounts") -> "RecordCounts":
        """Return the counts of these blocks and of later ones together."""
        counts = (self.records + later.records, self.with_words + later.with_words, self.bad + later.bad)
        return RecordCounts(
            *counts, self.first_bad or later.first_bad, self.words + later.words, self.oovs + later.oovs
        )


class ScoredRecords(NamedTuple):
    """The scores of one block. Each array has a value per line, and a line that is not a good record does not pass."""

    #: The perplexity or, against a general model, the cross-entropy difference. Lower is better.
    scores: Float64s
    passed: Bools
    has_words: Bools
    counts: RecordCounts


@dataclass(frozen=True)
class Limits:
    """The bounds within which a record is kept. None stands for no bound."""

    min_perplexity: float | None = None
    max_perplexity: float | None = None
    max_difference: float | None = None

    def admit(self, perplexities: Float64s, differences: Float64s) -> Bools:
        """Return whether each record is within the limits."""
        passed = np.ones(len(perplexities), np.bool_)
        if self.min_perplexity is not None:
            passed &= perplexities >= self.min_perplexity
        if self.max_perplexity is not None:
            passed &= perplexities <= self.max_perplexity
        if self.max_difference is not None:
            passed &= differences <= self.max_difference
        return passed


@dataclass(frozen=True)
class RecordScorer:
    """Scores blocks of records under one model, or against a second one."""

    model: Scorer
    #: The general model, which has the same tokenizer.
    against: Scorer | None
    limits: Limits
    #: From `nll_factor`, for differences.
    factor: float
    skip_bad: bool

    def __call__(self, records: RecordBatch) -> ScoredRecords:
        """Return the scores of a block's records, or raise at a bad record that may not be skipped."""
        if not hasattr(records, "block"):
            raise NgramkitError(f"filter copies lines of text or of JSON, which {records.source} does not have")
        framing, (block, statuses) = records.options.framing, records.documents()
        found = tokens_of(block, self.model.tokenizer)
        block, lines, offsets = found.block, found.lines, found.documents
        means, unknown = [], []
        for model in [self.model] if self.against is None else [self.model, self.against]:
            ids = found.ids_in((vocabulary := model.vocabulary).table)
            if not framing.skip_symbols:
                statuses[np.searchsorted(offsets, misplaced_markers(ids, lines), "right") - 1] = MARKED
            corpus = framed_corpus(block, ids, lines, vocabulary, Framing(keep_blank_lines=True, skip_symbols=True))
            tokens = np.diff(corpus.offsets) - 1
            means.append(self._pooled(model.sentence_scores(corpus), tokens, offsets, framing))
            unknown.append(int(np.count_nonzero(ids == UNK)))

        good = statuses == GOOD
        bad = np.flatnonzero(~good & (statuses != BLANK))
        fatal, first_bad = bad[statuses[bad] == TAKEN] if self.skip_bad else bad, None
        if len(bad):
            line = int((fatal if len(fatal) else bad)[0])
            error = records.error(line, statuses[line])
            if len(fatal):
                raise error
            first_bad = error.template
        with np.errstate(all="ignore"):
            perplexities, differences = np.power(10.0, -means[0]), self.factor * (means[0] - means[-1]) + 0.0
        differences[np.isnan(differences)] = math.inf  # Both models find the record impossible.
        has_words = good & np.logical_or.reduceat(tokens > 1, offsets[:-1])
        counts = RecordCounts(int(good.sum()), int(has_words.sum()), len(bad), first_bad, int(lines[-1]), unknown[0])
        passed = good & self.limits.admit(perplexities, differences)
        return ScoredRecords(perplexities if self.against is None else differences, passed, has_words, counts)

    def _pooled(self, log_probs: Float64s, tokens: Int32s, offsets: Int32s, framing: Framing) -> Float64s:
        """Return each document's log10 probability per token. One with no words counts as an empty sentence."""
        firsts = offsets[:-1]
        counted = (tokens > 1) | framing.keep_blank_lines
        counted[firsts[~np.logical_or.reduceat(counted, firsts)]] = True
        return np.add.reduceat(np.where(counted, log_probs, 0), firsts) / np.add.reduceat(tokens * counted, firsts)
