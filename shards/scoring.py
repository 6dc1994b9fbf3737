"""Perplexity and filtering on a cluster. Workers read the text, and open the model's file too if it has one."""

import os
import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..corpora.corpus import Framing
from ..corpora.readers import Text
from ..corpora.tokenizers import Tokenizer
from ..ngram.protocol import Scorer
from ..runtime.arrays import Bools, Float64s
from ..runtime.errors import NgramkitError
from ..tasks.evaluation import Totals, totals_of
from ..tasks.filtering import Filtering, rewritten, warn_of_json
from ..tasks.judging import Judge, Tally, Verdicts
from ..tasks.keeping import Writer
from ..tasks.scoring import score_block
from .cluster import Cluster
from .parts import Part
from .runners import Each, Stored

Loader = Callable[[str], Any]

_MODELS_KEPT = 2
_opened: dict[bytes, Scorer] = {}


def sent(cluster: Cluster, model: Scorer, load: Loader) -> tuple[bytes, Each]:
    """What `_received` takes. An `Each` is not loaded until it is asked for, which is once for each worker."""
    archive = getattr(model, "archive", None)
    stored: Stored
    if archive and archive.path and os.path.isfile(archive.path):
        stored = cluster.put(_File(load, cluster.seen_by_all(archive.path), archive.checksum, model.tokenizer))
    else:
        stored = cluster.put(model)
    return os.urandom(16), Each([stored])


@dataclass(frozen=True)
class _File:
    load: Loader
    path: str
    checksum: int
    tokenizer: Tokenizer

    def open(self) -> Any:
        model: object = self.load(self.path)
        if getattr(getattr(model, "archive", None), "checksum", None) != self.checksum:
            raise NgramkitError(f"a worker sees another model at {self.path}")
        vars(model)["tokenizer"] = self.tokenizer
        return model


def _received(key: bytes | None, stored: Each) -> Any:
    if key is None:
        return None
    if (model := _opened.get(key)) is None:
        (content,) = stored
        model = _opened[key] = content.open() if isinstance(content, _File) else content
        for old in list(_opened)[:-_MODELS_KEPT]:
            _opened.pop(old, None)
    return model


def totals_on(
    cluster: Cluster, model: Scorer, load: Loader, text: Text, framing: Framing, factor: float, encoding: str
) -> Totals:
    parts, ticket = cluster.parts(text, encoding), sent(cluster, model, load)
    found = cluster.stream("scoring", _totals, [(*ticket, part, framing, factor, encoding) for part in parts])
    return Totals(*map(sum, zip(*found, strict=True)))


def _totals(key: bytes, stored: Each, part: Part, framing: Framing, factor: float, encoding: str) -> Iterator[Totals]:
    model = _received(key, stored)
    yield totals_of(score_block(model, block, framing, factor).sums for block in part.blocks(encoding))


class FilteringOn(Filtering):
    """The same run, with workers to judge the records and to write out those that are kept."""

    def __init__(self, judge: Judge, writer: Writer, cluster: Cluster, load: Loader) -> None:
        super().__init__(judge, writer)
        self.cluster, self.load = cluster, load

    def stream(self, text: Text, encoding: str) -> Iterator[memoryview]:
        for chunk, kept, tally in self.cluster.stream("filtering", _kept, self._jobs(text, encoding, self.writer)):
            self.kept, self.tally = self.kept + kept, self.tally.plus(tally)
            yield memoryview(chunk)

    def rank(self, text: Text, encoding: str, fraction: float) -> Iterator[memoryview]:
        jobs = self._jobs(text, encoding)
        by_part: list[list[Verdicts]] = list(self.cluster.stream("scoring", _verdicts, jobs))
        ends = np.cumsum([sum(len(each.scores) for each in verdicts) for verdicts in by_part])[:-1]
        scores, kept = self.choose((each for verdicts in by_part for each in verdicts), fraction)
        shares = zip(jobs, np.split(scores, ends), np.split(kept, ends), strict=True)
        again = [(job[0], encoding, self.writer, *share) for job, *share in shares]
        for chunk in self.cluster.stream("writing", _written, again):
            yield memoryview(chunk)

    def _jobs(self, text: Text, encoding: str, *more: Any) -> list[tuple[Any, ...]]:
        parts, judge = self.cluster.parts(text, encoding), self.judge
        tickets: tuple[Any, ...] = (*sent(self.cluster, judge.model, self.load), None, None)
        if judge.against is not None:
            tickets = (*tickets[:2], *sent(self.cluster, judge.against, self.load))
        if judge.format.field is None:
            for head in self.cluster.stream(None, _head, [(part, encoding) for part in parts if not part.start]):
                warn_of_json(head)
        bare = pickle.dumps(replace(judge, model=None, against=None))  # type: ignore[arg-type]
        return [(part, encoding, bare, *tickets, *more) for part in parts]


def _head(part: Part, encoding: str) -> Iterator[object]:
    for block in part.blocks(encoding, validate=False):
        yield block._replace(text=block.text[:1024])
        return


def _judge(bare: bytes, *tickets: Any) -> Judge:
    judge: Judge = replace(pickle.loads(bare), model=_received(*tickets[:2]), against=_received(*tickets[2:]))
    return judge


def _kept(part: Part, encoding: str, *rest: Any) -> Iterator[tuple[bytes, int, Tally]]:
    judge, writer = _judge(*rest[:-1]), rest[-1]
    for block in part.blocks(encoding, validate=False):
        scores, passed, tally = judge(block)
        yield bytes(writer(block.text, scores, passed)), int(passed.sum()), tally


def _verdicts(part: Part, encoding: str, *rest: Any) -> Iterator[list[Verdicts]]:
    yield list(map(_judge(*rest), part.blocks(encoding, validate=False)))


def _written(part: Part, encoding: str, writer: Writer, scores: Float64s, kept: Bools) -> Iterator[bytes]:
    yield from map(bytes, rewritten(part.blocks(encoding, validate=False), part.name, writer, scores, kept))
