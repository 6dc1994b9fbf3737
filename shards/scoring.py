"""Perplexity and filtering on a cluster. Workers read the text, and open the model's file too if it has one."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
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

_opened: dict[bytes, list[Any]] = {}


def _sent(cluster: Cluster, load: Loader, *models: Scorer | None) -> tuple[bytes, Each]:
    """What `_received` takes: a key to remember the models by, and the models or the files that hold them."""

    def stored(model: Scorer) -> Stored:
        archive = getattr(model, "archive", None)
        if archive and archive.path and os.path.isfile(archive.path):
            return cluster.put(_File(load, cluster.seen_by_all(archive.path), archive.checksum, model.tokenizer))
        return cluster.put(model)

    return os.urandom(16), Each([stored(model) for model in models if model is not None])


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


def _received(key: bytes, stored: Each) -> list[Any]:
    """A worker opens a job's models once, and keeps those of its latest job."""
    if (models := _opened.get(key)) is None:
        _opened.clear()
        models = _opened[key] = [each.open() if isinstance(each, _File) else each for each in stored]
    return models


def totals_on(
    cluster: Cluster, model: Scorer, load: Loader, text: Text, framing: Framing, factor: float, encoding: str
) -> Totals:
    parts, ticket = cluster.parts(text, encoding), _sent(cluster, load, model)
    found = cluster.stream("scoring", _totals, [(*ticket, part, framing, factor, encoding) for part in parts])
    return Totals(*map(sum, zip(*found, strict=True)))


def _totals(key: bytes, stored: Each, part: Part, framing: Framing, factor: float, encoding: str) -> Iterator[Totals]:
    (model,) = _received(key, stored)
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
        if judge.format.field is None:
            for head in self.cluster.stream(None, _head, [(part, encoding) for part in parts if not part.start]):
                warn_of_json(head)
        rules = (judge.format, judge.framing, judge.limits, judge.factor, judge.skip_bad)
        models = _sent(self.cluster, self.load, judge.model, judge.against)
        return [(part, encoding, *models, rules, *more) for part in parts]


def _head(part: Part, encoding: str) -> Iterator[object]:
    for block in part.blocks(encoding, validate=False):
        yield block._replace(text=block.text[:1024])
        return


def _judge(key: bytes, stored: Each, rules: tuple[Any, ...]) -> Judge:
    model, *against = _received(key, stored)
    return Judge(model, against[0] if against else None, *rules)


def _kept(
    part: Part, encoding: str, key: bytes, stored: Each, rules: tuple[Any, ...], writer: Writer
) -> Iterator[tuple[bytes, int, Tally]]:
    judge = _judge(key, stored, rules)
    for block in part.blocks(encoding, validate=False):
        scores, passed, tally = judge(block)
        yield bytes(writer(block.text, scores, passed)), int(passed.sum()), tally


def _verdicts(part: Part, encoding: str, key: bytes, stored: Each, rules: tuple[Any, ...]) -> Iterator[list[Verdicts]]:
    yield list(map(_judge(key, stored, rules), part.blocks(encoding, validate=False)))


def _written(part: Part, encoding: str, writer: Writer, scores: Float64s, kept: Bools) -> Iterator[bytes]:
    yield from map(bytes, rewritten(part.blocks(encoding, validate=False), part.name, writer, scores, kept))
