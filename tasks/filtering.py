"""Stream records past a judge, and write those that it keeps."""

import codecs
import os
import pickle
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO

import numpy as np

from ..corpora.readers import Block, Text, count_lines, name_of, paths_of, read_text
from ..runtime.arrays import Bools, Float64s
from ..runtime.errors import NgramkitError, describe, warn
from ..runtime.outputs import PathName, is_standard_output, writing
from ..runtime.threads import ordered_map
from .judging import Judge, Tally, Verdicts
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


class Filtering:
    """One run over a text."""

    def __init__(self, judge: Judge, writer: Writer) -> None:
        self.judge, self.writer, self.tally, self.kept = judge, writer, Tally(), 0
        self.cutoff: float | None = None

    def write(self, text: Text, output: PathName, encoding: str, keep_best: float | None) -> Filtered:
        _deliver(
            self.stream(text, encoding) if keep_best is None else self.rank(text, encoding, keep_best), output, encoding
        )
        warn_of_oovs(self.tally.words, self.tally.oovs)
        return Filtered(self.tally.records, self.kept, self.tally.bad, self.tally.first_bad, self.cutoff)

    def stream(self, text: Text, encoding: str) -> Iterator[memoryview]:
        def keep(block: Block) -> tuple[memoryview, int, Tally]:
            scores, passed, tally = self.judge(block)
            return self.writer(block.text, scores, passed), int(passed.sum()), tally

        for chunk, kept, tally in ordered_map(keep, self._read(text, encoding)):
            self.kept, self.tally = self.kept + kept, self.tally.plus(tally)
            yield chunk

    def rank(self, text: Text, encoding: str, fraction: float) -> Iterator[memoryview]:
        """Score in one pass and write in another. What cannot be read twice waits in a temporary file."""
        text, paths = paths_of(text)
        with ExitStack() as stack:
            blocks = self._read(text, encoding)
            if paths and all(os.fspath(path) != "-" and os.path.isfile(path) for path in paths):
                again = read_text(text, encoding, "writing", validate=False)
            else:
                spool = stack.enter_context(tempfile.TemporaryFile())
                blocks, again = _saved(blocks, spool), _restored(spool)
            scores, kept = self.choose(ordered_map(self.judge, blocks), fraction)
            yield from rewritten(again, name_of(text), self.writer, scores, kept)

    def choose(self, judged: Iterable[Verdicts], fraction: float) -> tuple[Float64s, Bools]:
        """Each line's score, and whether it is among the best."""
        scores, passed = [np.empty(0)], [np.empty(0, np.bool_)]
        for verdicts in judged:
            scores.append(verdicts.scores)
            passed.append(verdicts.passed)
            self.tally = self.tally.plus(verdicts.tally)
        joined = np.concatenate(scores)
        del scores
        kept, self.cutoff = best(joined, np.concatenate(passed), fraction)
        self.kept = int(kept.sum())
        return joined, kept

    def _read(self, text: Text, encoding: str) -> Iterator[Block | None]:
        for block in read_text(text, encoding, "filtering", validate=False):
            if block and self.judge.format.field is None:
                warn_of_json(block)
            yield block


def warn_of_json(block: Block) -> None:
    if block.first_line == 1 and re.match(rb'\s*\{\s*"[^"\n]*"\s*:', block.text):
        warn(f"{block.source} looks like JSON Lines, but is being scored as plain text: is --field missing?")


def rewritten(
    blocks: Iterable[Block | None], name: str, writer: Writer, scores: Float64s, kept: Bools
) -> Iterator[memoryview]:
    """The kept lines of a text that is read for the second time."""
    done = 0
    for block in filter(None, blocks):
        lines = slice(done, done := done + count_lines(block.text))
        if done > len(kept):
            break
        yield writer(block.text, scores[lines], kept[lines])
    if done != len(kept):
        raise NgramkitError(f"{name} changed while it was being read")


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
