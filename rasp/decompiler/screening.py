"""Sift many thousands of candidate heads for the few that best predict the answers."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..graph.array_operations import Array
from . import kernels
from .kernels import ALL_MARKS, AND, ANY, COPY, FIRST_MARK, HIGHEST_MARK, LAST_MARK, LOWEST_MARK, MEAN, OR, SUM
from .sample import Sample, Undefined
from .terms import FIRST, LAST, ONE, TOKENS, ZERO, Features, Kind, Term, symbol

# Each round judges the survivors of the last on more positions.
_ROUNDS = (96, 320, 1000)
_SURVIVING_SHARE = 1 / 7
_FINALISTS = 8
_COST_OF_MODE = {MEAN: 2.0, COPY: 2.0, SUM: 3.0, ANY: 3.5}


class Pattern(NamedTuple):
    """A selector in the form that the kernel takes: two selectors, joined by `AND` or `OR`. They may be the same."""

    left: Term
    right: Term
    join: int = AND

    def term(self) -> Term:
        return self.left if self.left == self.right else Term("or" if self.join == OR else "and", *self[:2])


class Reading(NamedTuple):
    """What a head makes of a selector: the s-op that it reads, how, and from which of the marks."""

    values: Term
    mode: int = MEAN
    kept: int = ALL_MARKS

    def head(self, selector: Term, sample: Sample) -> Term:
        """Return the head as a term. Where a row marks nothing, it gives a value that it otherwise would not."""
        if self.values == ONE:
            return Term("selector_width" if self.mode == SUM else "has_focus", selector)
        if self.kept in (HIGHEST_MARK, LOWEST_MARK):
            score = sample.alphabet.number if self.mode == COPY else self.values
            selector = Term("best", selector, score if self.kept == HIGHEST_MARK else Term("-", ZERO, score))
        if self.kept in (LAST_MARK, FIRST_MARK) or (self.kept != ALL_MARKS and self.mode == COPY):
            selector = Term("best", selector, FIRST if self.kept == FIRST_MARK else LAST)
        if self.mode == SUM:
            return Term("sum", selector, self.values)
        if self.mode == COPY:
            return Term("aggregate", selector, self.values, symbol(-1))
        mean = Term("aggregate", selector, self.values, ZERO)
        if self.mode == ANY:
            return Term(">", mean, ZERO)
        with suppress(Undefined):
            if sample[selector].all():
                return mean
        return mean.with_operand(2, Term("constant", detail=int(min(sample.distinct(self.values)[0], 0)) - 1))


WIDTH, FOCUS = Reading(ONE, SUM), Reading(ONE, ANY)


def readings_of(values: Term, *, with_ends: bool = False) -> list[Reading]:
    """Return the ways to read an s-op. `with_ends` adds those that take only the last mark, or the first."""
    mode = COPY if values.kind is Kind.TEXT else MEAN
    ends = [Reading(values, mode, kept) for kept in (LAST_MARK, FIRST_MARK) if with_ends]
    others = {Kind.TEXT: (), Kind.NUMBER: (SUM,), Kind.BOOLEAN: (SUM, ANY)}[values.kind]
    return [Reading(values, mode), *(Reading(values, each) for each in others), *ends]


def extremes_of(values: Term) -> list[Reading]:
    """Return the readings of the highest and of the lowest marked value. Of text, only the tokens have those."""
    mode = COPY if values.kind is Kind.TEXT else MEAN
    has_order = values == TOKENS or values.kind is Kind.NUMBER
    return [Reading(values, mode, kept) for kept in (HIGHEST_MARK, LOWEST_MARK) if has_order]


class Candidates:
    """A set of heads. Each of `products` gives every pairing of its patterns with its readings."""

    def __init__(self, products: Iterable[tuple[Sequence[Pattern], Sequence[Reading]]]) -> None:
        selectors: dict[Term, int] = {}
        values: dict[Term, int] = {}
        blocks = []
        for patterns, readings in products:
            block = np.empty((len(patterns), len(readings), 6), np.int32)
            joined = [[*(selectors.setdefault(s, len(selectors)) for s in p[:2]), p.join] for p in patterns]
            read = [[r.kept, values.setdefault(r.values, len(values)), r.mode] for r in readings]
            block[..., :3], block[..., 3:] = np.reshape(joined, (-1, 1, 3)), np.reshape(read, (1, -1, 3))
            blocks.append(block.reshape(-1, 6))
        self.selectors, self.values, self.heads = list(selectors), list(values), np.concatenate(blocks)
        left, right, _, kept, source, mode = self.heads.T
        of_selector, of_values = (np.array([each.cost for each in terms]) for terms in (selectors, values))
        of_mode = np.array([_COST_OF_MODE[each] for each in sorted(_COST_OF_MODE)])
        self.costs = of_selector[left] + (left != right) * (1 + of_selector[right]) + of_values[source]
        self.costs += of_mode[mode] + 3 * (kept != ALL_MARKS)

    def term(self, number: int, sample: Sample) -> Term:
        """Return one of the heads as a term."""
        left, right, join, kept, source, mode = self.heads[number].tolist()
        selector = Pattern(self.selectors[left], self.selectors[right], join).term()
        return Reading(self.values[source], mode, kept).head(selector, sample)


class Screen:
    """Judges heads by what they add to the `context`, which is the features that are already chosen."""

    def __init__(self, sample: Sample, context: Features, random: np.random.Generator) -> None:
        self._sample = sample
        cells, rows = sample.cells(context), sample.rows
        priors = (cells.alike - 1 + rows.priors) / cells.sizes[cells.numbers]
        # A head can only gain in the cells whose answers are mixed, so those are drawn first.
        doubt = np.bincount(cells.numbers, -np.log2(priors))[cells.numbers] + 1e-3
        chosen = np.argsort(random.exponential(size=len(doubt)) / doubt)[: _ROUNDS[-1]]
        self._positions = sample.judged[chosen]
        self._rows = kernels.Rows(
            rows.firsts[chosen], sample.keys(context)[chosen], rows.answers[chosen], priors[chosen]
        )

    def best(self, candidates: Candidates) -> list[Term]:
        """Return the most promising heads. Of those that behave alike, only the cheapest is among them."""
        sample = self._sample
        marks = np.array([sample[each][self._positions] for each in candidates.selectors])
        values = np.array([sample[each] for each in candidates.values])
        alive = np.arange(len(candidates.heads))
        for count in _ROUNDS:
            gains = self._gains(candidates.heads[alive], marks, values, min(count, len(self._positions)))
            order = np.argsort(candidates.costs[alive] * count / 400 - gains, kind="stable")
            if count == _ROUNDS[-1]:
                order = order[np.sort(np.unique(gains[order], return_index=True)[1])]
            order = order[gains[order] > 0][: max(int(len(alive) * _SURVIVING_SHARE), 8 * _FINALISTS)]
            alive = alive[order]
        return [candidates.term(number, sample) for number in alive[:_FINALISTS]]

    def _gains(self, heads: Array, marks: Array, values: Array, count: int) -> Array:
        """Return how many bits each head saves on the first `count` positions."""
        gains, sample = np.empty((len(heads), 2)), self._sample
        kernels.screen_heads(heads, marks, values, self._rows, count, sample.tally, sample.epochs(len(heads)), gains)
        return np.asarray(np.log2(gains[:, 0] + 1e-300) + kernels.STEP_BITS * gains[:, 1])
