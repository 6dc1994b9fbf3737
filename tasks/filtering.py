"""Stream records past a judge, and write those that it keeps."""

import codecs
import math
import os
import pickle
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, Any

import numpy as np

from ..corpora.corpus import Framing
from ..corpora.documents import RecordFormat
from ..corpora.readers import Block, Text, count_lines, name_of, paths_of, read_text
from ..ngram.protocol import Base, Scorer, nll_factor
from ..runtime.arrays import Bools, Float64s
from ..runtime.errors import NgramkitError, describe, warn
from ..runtime.outputs import PathName, check_output, is_standard_output, writing
from ..runtime.threads import ordered_map, using_threads
from .evaluation import require_distribution
from .judging import Judge, Limits, Tally
from .keeping import Writer, best
from .scoring import warn_of_oovs


@dataclass(frozen=True)
class Filtered:
    #: The good records that were read.
    records: int
    kept: int
    #: The records that `skip_bad` skipped, and the place and fault of the first.
    bad: int
    first_bad: str | None
    #: With `keep_best`, the worst score that was kept.
    cutoff: float | None

    def __str__(self) -> str:
        text = f"kept {self.kept:,} of {self.records:,} records ({self.kept / max(self.records, 1):.1%})"
        if self.cutoff is not None:
            text += f", with scores up to {self.cutoff:.6g}"
        return text + (f"; skipped {self.bad:,} bad, the first at {self.first_bad}" if self.bad else "")


def filter(
    model: Scorer,
    text: Text,
    output: PathName,
    *,
    field: str | None = None,
    max_perplexity: float | None = None,
    min_perplexity: float | None = None,
    keep_best: float | None = None,
    against: Scorer | None = None,
    max_difference: float | None = None,
    add_score: bool = False,
    score_field: str | None = None,
    join_lines: bool = False,
    skip_bad: bool = False,
    base: Base = "e",
    keep_blank_lines: bool = False,
    skip_symbols: bool = False,
    encoding: str = "utf-8",
    threads: int | None = None,
) -> Filtered:
    """Write to `output` the records that pass: lines of text or, with `field`, of JSON.

    A record's score is its perplexity or, with `against`, its cross-entropy less that under the general model.
    """
    check_settings(**locals())
    require_distribution(model)
    if against is not None:
        require_distribution(against, "the general model")
        if against.tokenizer != model.tokenizer:
            raise NgramkitError(
                f"the model has the tokenizer {model.tokenizer} and the general model has {against.tokenizer}, "
                "so their cross-entropies cannot be compared"
            )
        if max_difference is None and keep_best is None and not add_score:
            max_difference = 0
    if add_score and field is not None:
        score_field = score_field or ("perplexity" if against is None else "cross_entropy_difference")
    form, framing = RecordFormat(field, score_field, join_lines), Framing(keep_blank_lines, skip_symbols)
    limits = Limits(min_perplexity, max_perplexity, max_difference)
    run = _Run(Judge(model, against, form, framing, limits, nll_factor(base), skip_bad), Writer(add_score, score_field))
    text, paths = paths_of(text)
    check_destination(output, paths)
    with using_threads(threads):
        chunks = run.stream(text, encoding) if keep_best is None else run.rank(text, paths, encoding, keep_best)
        _deliver(chunks, output, encoding)
    warn_of_oovs(run.tally.words, run.tally.oovs)
    return Filtered(run.tally.records, run.kept, run.tally.bad, run.tally.first_bad, run.cutoff)


def check_settings(**settings: Any) -> None:
    """Raise if the keyword arguments of `filter` do not go together."""
    given = {name for name, value in settings.items() if value is not None and value is not False}
    if not given & {"max_perplexity", "min_perplexity", "keep_best", "against", "add_score"}:
        raise NgramkitError("give --max-perplexity, --min-perplexity, --keep-best, --against or --add-score")
    for name, needed in _NEEDS:
        if name in given and needed not in given:
            raise NgramkitError(f"--{name} needs --{needed}".replace("_", "-"))
    for name in given & {"max_perplexity", "min_perplexity", "max_difference"}:
        if math.isnan(settings[name]):
            raise NgramkitError(f"--{name} must be a number".replace("_", "-"))
    if "keep_best" in given and not 0 < settings["keep_best"] <= 1:
        raise NgramkitError(f"--keep-best takes a fraction above 0 and up to 1, not {settings['keep_best']}")
    if {"min_perplexity", "max_perplexity"} <= given and settings["min_perplexity"] > settings["max_perplexity"]:
        raise NgramkitError("--min-perplexity is above --max-perplexity, so no record could pass")
    if settings["score_field"] == "":
        raise NgramkitError("--score-field needs a name")


_NEEDS = [
    ("max_difference", "against"),
    ("score_field", "add_score"),
    ("score_field", "field"),
    ("join_lines", "field"),
]


def check_destination(output: PathName, inputs: Sequence[PathName | None]) -> None:
    """`check_output` without its guard for files of prose, which an earlier run's output is."""

    def is_output(path: PathName) -> bool:
        with suppress(OSError):
            return os.path.samestat(os.stat(output), os.stat(0 if os.fspath(path) == "-" else path))
        return False

    named = [os.fspath(path) for path in inputs if path is not None]
    check_output(output, [path for path in named if is_standard_output(output) or is_output(path)])


@dataclass
class _Run:
    judge: Judge
    writer: Writer
    tally: Tally = Tally()  # noqa: RUF009
    kept: int = 0
    cutoff: float | None = None

    def stream(self, text: Text, encoding: str) -> Iterator[memoryview]:
        def keep(block: Block) -> tuple[memoryview, int, Tally]:
            scores, passed, tally = self.judge(block)
            return self.writer(block.text, scores, passed), int(passed.sum()), tally

        for chunk, kept, tally in ordered_map(keep, self._read(text, encoding)):
            self.kept, self.tally = self.kept + kept, self.tally.plus(tally)
            yield chunk

    def rank(self, text: Text, paths: Sequence[PathName], encoding: str, fraction: float) -> Iterator[memoryview]:
        """Score in one pass and write in another. What cannot be read twice waits in a temporary file."""
        with ExitStack() as stack:
            blocks = self._read(text, encoding)
            if paths and all(os.fspath(path) != "-" and os.path.isfile(path) for path in paths):
                again = read_text(text, encoding, "writing", validate=False)
            else:
                spool = stack.enter_context(tempfile.TemporaryFile())
                blocks, again = _saved(blocks, spool), _restored(spool)
            scores, passed = self._judge_all(blocks)
            kept, self.cutoff = best(scores, passed, fraction)
            self.kept, done = int(kept.sum()), 0
            for block in (block for block in again if block):
                lines = slice(done, done := done + count_lines(block.text))
                if done > len(kept):
                    break
                yield self.writer(block.text, scores[lines], kept[lines])
            if done != len(kept):
                raise NgramkitError(f"{name_of(text)} changed while it was being read")

    def _judge_all(self, blocks: Iterable[Block | None]) -> tuple[Float64s, Bools]:
        scores, passed = [np.empty(0)], [np.empty(0, np.bool_)]
        for verdicts in ordered_map(self.judge, blocks):
            scores.append(verdicts.scores)
            passed.append(verdicts.passed)
            self.tally = self.tally.plus(verdicts.tally)
        return np.concatenate(scores), np.concatenate(passed)

    def _read(self, text: Text, encoding: str) -> Iterator[Block | None]:
        is_plain = self.judge.format.field is None
        for block in read_text(text, encoding, "filtering", validate=False):
            if is_plain and block and block.first_line == 1 and re.match(rb'\s*\{\s*"[^"\n]*"\s*:', block.text):
                warn(f"{block.source} looks like JSON Lines, but is being scored as plain text: is --field missing?")
            yield block


def _saved(blocks: Iterable[Block | None], spool: IO[bytes]) -> Iterator[Block | None]:
    for block in blocks:
        try:
            pickle.dump(block, spool)
            spool.flush()
        except OSError as error:
            with suppress(OSError):
                spool.close()
            cause = f"{describe(error)}. Set TMPDIR to another folder, or give a file"
            raise NgramkitError(f"--keep-best cannot hold its input in {tempfile.gettempdir()}: {cause}") from None
        yield block


def _restored(spool: IO[bytes]) -> Iterator[Block | None]:
    size = spool.tell()
    spool.seek(0)
    while spool.tell() < size:
        yield pickle.load(spool)


def _deliver(chunks: Iterator[memoryview], output: PathName, encoding: str) -> None:
    """Records go out in the encoding that they came in."""
    head = list(islice(chunks, 1))  # By now the inputs have been found, and the encoding is known to be one.
    encoder = None if codecs.lookup(encoding).name == "utf-8" else codecs.getincrementalencoder(encoding)()
    with writing(output) as file:
        for chunk in chain(head, _blaming_input(chunks)):
            file.write(encoder.encode(str(chunk, "utf-8")) if encoder else chunk)
            if is_standard_output(output):
                file.flush()


def _blaming_input(chunks: Iterator[memoryview]) -> Iterator[memoryview]:
    """`writing` would take any OSError for a failure to write."""
    try:
        yield from chunks
    except OSError as error:
        raise NgramkitError(describe(error)) from None
