"""Decide which records are dropped, and why. A `RecordJudge` pickles, and keeps no state."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ...corpora.framing import Framing
from ...corpora.readers.base import BLANK, GOOD, MARKED, TAKEN, Documents, RecordBatch
from ...corpora.readers.bundles import map_joined
from ...runtime.arrays import Bools, Bytes
from ...runtime.errors import NgramkitError
from .scores import RecordScorer, RecordScores
from .verdicts import (
    BAD,
    FIRST_CHECK,
    KEPT,
    MAX_DIFFERENCE,
    MAX_OOV_RATE,
    MAX_PERPLEXITY,
    MIN_PERPLEXITY,
    NO_RECORD,
    SETTINGS_BY_REASON,
    VERDICT,
    Verdicts,
)


class Check(Protocol):
    """A reason for dropping records that needs no model. It must pickle, and be safe for threads."""

    @property
    def reason(self) -> str:
        """What the summary counts its records under: the name of the setting that asks for it."""

    def drops(self, documents: Documents) -> Bools:
        """Return whether each record is to be dropped. The documents may come from several files."""

    def fingerprint(self) -> str:
        """Return a text that changes whenever the results could, so that a resumed run notices."""


@dataclass(frozen=True)
class Limits:
    """The bounds within which a record is kept. None stands for no bound."""

    max_oov_rate: float | None = None
    min_perplexity: float | None = None
    max_perplexity: float | None = None
    max_difference: float | None = None

    def broken(self, scores: RecordScores) -> list[tuple[int, Bools]]:
        """Return the reason that goes with each bound, and which records are beyond it."""
        bounds = (
            (MAX_OOV_RATE, np.greater, scores.oov_rates, self.max_oov_rate),
            (MIN_PERPLEXITY, np.less, scores.perplexities, self.min_perplexity),
            (MAX_PERPLEXITY, np.greater, scores.perplexities, self.max_perplexity),
            (MAX_DIFFERENCE, np.greater, scores.scores, self.max_difference),
        )
        return [(reason, beyond(values, bound)) for reason, beyond, values, bound in bounds if bound is not None]


class Judged(NamedTuple):
    """What was found of one batch of records."""

    verdicts: Verdicts
    #: The error of the first bad record that was skipped, and that of the first that may not be.
    first_bad: NgramkitError | None = None
    fatal: NgramkitError | None = None
    #: The number of words, and of those that the model does not know.
    words: int = 0
    oovs: int = 0


@dataclass(frozen=True)
class RecordJudge:
    """Gives each record a verdict. Of several reasons to drop it, the first counts: the checks, and then the limits."""

    #: Without a scorer every score is NaN, and only the checks drop records.
    scorer: RecordScorer | None
    limits: Limits = Limits()
    checks: tuple[Check, ...] = ()
    skip_bad: bool = False

    def reasons(self) -> dict[int, str]:
        """Return the name of each reason for dropping a good record, by its code."""
        return {code: check.reason for code, check in enumerate(self.checks, FIRST_CHECK)} | SETTINGS_BY_REASON

    def __call__(self, batches: Sequence[RecordBatch]) -> list[Judged]:
        """Judge some batches together, which saves time if they are small, and return the result for each."""
        parts = [
            part for part, _ in map_joined(lambda each: self._judge(each.documents(), each.options.framing), batches)
        ]
        verdicts = np.concatenate([part.verdicts for part in parts])
        statuses = np.concatenate([part.statuses for part in parts])
        words, oovs = sum(part.words for part in parts), sum(part.oovs for part in parts)
        has_bad, end, judged = (verdicts["reason"] == BAD).any(), 0, []
        for batch in batches:
            own = slice(end, end := (end + batch.count if len(batches) > 1 else len(verdicts)))
            errors = self._errors(batch, verdicts[own], statuses[own]) if has_bad else (None, None)
            judged.append(Judged(verdicts[own], *errors, words, oovs))
            words = oovs = 0  # The first batch reports them for all.
        return judged

    def _judge(self, documents: Documents, framing: Framing) -> "_JudgedBlock":
        """Return the verdicts of one block's documents."""
        statuses, verdicts = documents.statuses, np.zeros(len(documents.statuses), VERDICT)
        drops = [(code, check.drops(documents)) for code, check in enumerate(self.checks, FIRST_CHECK)]
        if self.scorer is None:
            verdicts["score"], verdicts["has_words"], words, oovs = np.nan, statuses == GOOD, 0, 0
        else:
            scores = self.scorer(documents.block, framing)
            statuses[scores.marked] = MARKED
            verdicts["score"], verdicts["has_words"] = scores.scores, scores.has_words & (statuses == GOOD)
            drops += self.limits.broken(scores)
            words, oovs = scores.words, scores.oovs
        reasons = verdicts["reason"]
        reasons[:] = KEPT
        for reason, dropped in reversed([(NO_RECORD, statuses == BLANK), (BAD, statuses != GOOD), *drops]):
            reasons[dropped] = reason
        return _JudgedBlock(verdicts, statuses, words, oovs)

    def _errors(
        self, batch: RecordBatch, verdicts: Verdicts, statuses: Bytes
    ) -> tuple[NgramkitError | None, NgramkitError | None]:
        """Return the `first_bad` and the `fatal` of a batch."""
        bad = np.flatnonzero(verdicts["reason"] == BAD)
        fatal = bad[statuses[bad] == TAKEN] if self.skip_bad else bad
        if len(fatal):
            return None, batch.error(int(fatal[0]), statuses[fatal[0]])
        return (batch.error(int(bad[0]), statuses[bad[0]]) if len(bad) else None), None


class _JudgedBlock(NamedTuple):
    verdicts: Verdicts
    statuses: Bytes
    words: int
    oovs: int
