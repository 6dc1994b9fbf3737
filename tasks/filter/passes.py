"""Stream records past a scorer, and write those that it keeps."""

import codecs
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import IO

import numpy as np

from ...corpora.blocks import count_lines
from ...corpora.readers.base import RecordBatch
from ...corpora.text_source import TextSource
from ...runtime.arrays import Bools, Float64s
from ...runtime.errors import NgramkitError, describe, setting
from ...runtime.outputs import PathName, is_standard_output, writing
from ...runtime.threads import ordered_map
from ..score.sentences import warn_of_oovs
from .output import RecordWriter, best
from .scores import RecordCounts, RecordScorer, ScoredRecords


@dataclass(frozen=True)
class Filtered:
    """What `ngramkit.filter` read and kept. It prints as the command's summary.

    Attributes:
        records: The number of good records that were read.
        kept: The number of records that were written.
        bad: The number of records that `skip_bad` skipped.
        first_bad: The place and the fault of the first of those, or None.
        cutoff: With `keep_best`, the worst score of a kept record that has words. Otherwise None.

    Example:
        >>> model = ngramkit.train(["light rain", "light snow"], smoothing="witten-bell")
        >>> print(ngramkit.filter(model, ["light rain", "rain light"], "kept.txt", max_perplexity=3))
        kept 1 of 2 records (50.0%)
    """

    records: int
    kept: int
    bad: int
    first_bad: str | None
    cutoff: float | None
    #: `first_bad`, with flags in place of keywords.
    _first_bad_with_flags: str | None = field(default=None, repr=False, compare=False)

    def for_command_line(self) -> str:
        """Return the summary that the command prints."""
        return str(replace(self, first_bad=self._first_bad_with_flags))

    def __str__(self) -> str:
        text = f"kept {self.kept:,} of {self.records:,} records ({self.kept / max(self.records, 1):.1%})"
        if self.cutoff is not None:
            text += f", with scores up to {self.cutoff:.6g}"
        return text + (f"; skipped {self.bad:,} bad, the first at {self.first_bad}" if self.bad else "")


class FilterRun:
    """One run of the filter over a text, with the counts so far."""

    def __init__(self, scorer: RecordScorer, writer: RecordWriter) -> None:
        self.scorer, self.writer, self.counts, self.kept = scorer, writer, RecordCounts(), 0
        self.cutoff: float | None = None

    def write(self, text: TextSource, output: PathName, keep_best: float | None) -> Filtered:
        """Filter the text into `output`, and return the counts."""

        def chunks() -> Iterator[memoryview]:
            yield from self.stream(text) if keep_best is None else self.rank(text, keep_best)
            # This is raised before the output is replaced. In plain text, blank lines do not count as good records.
            if self.counts.bad and not (self.counts.with_words if text.options.field is None else self.counts.records):
                raise NgramkitError(
                    f"every record is bad ({self.counts.bad:,} in all), the first at {self.counts.first_bad}"
                )

        _deliver(chunks(), output, text.options.encoding)
        warn_of_oovs(self.counts.words, self.counts.oovs)
        fault = NgramkitError(self.counts.first_bad or "")
        figures = (self.counts.records, self.kept, self.counts.bad)
        return Filtered(*figures, str(fault) or None, self.cutoff, fault.for_command_line() or None)

    def stream(self, text: TextSource) -> Iterator[memoryview]:
        """Yield the records that are within the limits, in one pass."""

        def keep(records: RecordBatch) -> tuple[memoryview, int, RecordCounts]:
            scores, passed, _, counts = self.scorer(records)
            return self.writer(records.block.text, scores, passed), int(passed.sum()), counts

        for chunk, kept, counts in ordered_map(keep, text.records("filtering")):
            self.kept, self.counts = self.kept + kept, self.counts.plus(counts)
            yield chunk

    def rank(self, text: TextSource, fraction: float) -> Iterator[memoryview]:
        """Yield the best `fraction` of the records, scoring them in one pass and copying them in another.

        Input that cannot be read twice waits in a temporary file.
        """
        with ExitStack() as stack:
            batches = text.records("filtering")
            if text.can_be_read_twice:
                again = replace(text, warns=False).records("writing")
            else:
                spool = stack.enter_context(tempfile.TemporaryFile())
                batches, again = _saved(batches, spool), _restored(spool)
            scores, kept = self.choose(ordered_map(self.scorer, batches), fraction)
            yield from rewritten(again, text.name, self.writer, scores, kept)

    def choose(self, batches: Iterable[ScoredRecords], fraction: float) -> tuple[Float64s, Bools]:
        """Return each line's score, and whether it is among the best."""
        scores, passed, has_words = [np.empty(0)], [np.empty(0, np.bool_)], [np.empty(0, np.bool_)]
        for batch in batches:
            scores.append(batch.scores)
            passed.append(batch.passed)
            has_words.append(batch.has_words)
            self.counts = self.counts.plus(batch.counts)
        joined = np.concatenate(scores)
        del scores
        kept, self.cutoff = best(joined, np.concatenate(passed), np.concatenate(has_words), fraction)
        self.kept = int(kept.sum())
        return joined, kept


def rewritten(
    batches: Iterable[RecordBatch | None], name: str, writer: RecordWriter, scores: Float64s, kept: Bools
) -> Iterator[memoryview]:
    """Yield the kept lines of a text that is being read for the second time."""
    done = 0
    for block in (records.block for records in batches if records):
        lines = slice(done, done := done + count_lines(block.text))
        if done > len(kept):
            break
        yield writer(block.text, scores[lines], kept[lines])
    if done != len(kept):
        raise NgramkitError(f"{name} changed while it was being read")


def _saved(batches: Iterable[RecordBatch | None], spool: IO[bytes]) -> Iterator[RecordBatch | None]:
    """Yield the batches, and write each to `spool` too."""
    for block in batches:
        try:
            pickle.dump(block, spool)
            spool.flush()
        except OSError as error:
            with suppress(OSError):
                spool.close()
            cause = f"{describe(error)}. Set TMPDIR to another folder, or give a file"
            raise NgramkitError(
                f"{setting('keep_best')} cannot hold its input in {tempfile.gettempdir()}: {cause}"
            ) from None
        yield block


def _restored(spool: IO[bytes]) -> Iterator[RecordBatch | None]:
    """Yield the batches that `_saved` wrote."""
    size = spool.tell()
    spool.seek(0)
    while spool.tell() < size:
        yield pickle.load(spool)


def _deliver(chunks: Iterator[memoryview], output: PathName, encoding: str) -> None:
    """Write the chunks to `output`, in the encoding that the records came in."""
    head = list(islice(chunks, 1))  # By now the inputs have been found, and the encoding is known to be one.
    encoder = None if codecs.lookup(encoding).name == "utf-8" else codecs.getincrementalencoder(encoding)()
    with writing(output) as file:
        for chunk in chain(head, _blaming_input(chunks)):
            file.write(encoder.encode(str(chunk, "utf-8")) if encoder else chunk)
            if is_standard_output(output):
                file.flush()


def _blaming_input(chunks: Iterator[memoryview]) -> Iterator[memoryview]:
    """Yield the chunks, but reword an `OSError`, which `writing` would take for a failure to write."""
    try:
        yield from chunks
    except OSError as error:
        raise NgramkitError(describe(error)) from None
