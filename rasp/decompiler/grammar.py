"""What the search builds programs from: simple s-ops and selectors, and the heads that can be made of them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import combinations, product

import numpy as np

from ..graph.atoms import COMPARISONS
from .kernels import AND, OR
from .sample import Sample, Undefined
from .screening import FOCUS, WIDTH, Candidates, Pattern, Reading, extremes_of, readings_of
from .terms import (
    FULL,
    HEADS,
    INDICES,
    LENGTH,
    ONE,
    TOKENS,
    ZERO,
    Features,
    Kind,
    Term,
    comparable,
    constant,
    literal_like,
    parts_of,
    plus,
    select,
    symbol,
)

_MOST_SYMBOLS = 12
_MOST_SYMBOLS_IN_PAIRS = 6


def singles(selectors: Iterable[Term]) -> list[Pattern]:
    """Return each selector as a pattern."""
    return [Pattern(each, each) for each in selectors]


def stable_orders(key: Term) -> list[Term]:
    """Return the selectors of the positions that come before each one, if sorted up or down by `key`."""
    tied = Term("and", select(key, key, "=="), select(INDICES, INDICES, "<"))
    return [Term("or", select(key, key, op), tied) for op in "<>"]


class Grammar:
    """The building blocks for one sample. Of the terms that behave alike on it, only the cheapest is kept.

    Attributes:
        number: The token as a number.
        leaves: The simplest s-ops.
        tests: Simple tests of the token and the index.
        core: The commonest selectors, with which others are combined.
        selectors: All single comparisons of simple s-ops.
        pairs: Two of those, joined.
        few, many: A small and a large set of heads that read only the input.
    """

    def __init__(self, sample: Sample) -> None:
        self._sample, alphabet = sample, sample.alphabet
        ranks = alphabet.symbols[:_MOST_SYMBOLS]
        pairs = list(combinations(ranks, 2)) if len(ranks) <= _MOST_SYMBOLS_IN_PAIRS else []
        self.number = number = alphabet.number
        self.leaves = [TOKENS, INDICES, LENGTH, number]
        is_symbol = [Term("==", TOKENS, symbol(rank)) for rank in ranks]
        self._sets = [Term("in", TOKENS, detail=pair) for pair in pairs]
        self._parities = [Term("%", each, constant(2)) for each in (INDICES, number)]
        self.tests = self.unique([*is_symbol, Term("==", INDICES, ZERO), *self._sets])
        self._balances = [Term("-", *(Term("==", TOKENS, symbol(rank)) for rank in pair)) for pair in pairs]

        self.core = [select(INDICES, INDICES, op) for op in ("<=", "<", ">=", ">", "!=")]
        self.core += [select(TOKENS, TOKENS, op) for op in ("==", "!=")]
        if len(alphabet.symbols) < len(alphabet.texts):
            self.core.append(select(INDICES, ZERO, ">"))
        self.selectors = self.unique([FULL, *self.core, *self._comparisons(ranks), *stable_orders(TOKENS)])
        self._neighbours = [select(INDICES, plus(INDICES, offset), "==") for offset in (-1, 1)]
        self._extremes = [
            Term("best", selector, score)
            for selector in (FULL, *self.core[:4])
            for score in (number, Term("-", ZERO, number))
        ]
        self.pairs = self._distinct_pairs()

        self._basic = [WIDTH, FOCUS, *readings_of(TOKENS, with_ends=True), Reading(number), Reading(INDICES)]
        self._readings = [
            *self._basic[:-2],
            *readings_of(INDICES, with_ends=True),
            *readings_of(number, with_ends=True),
        ]
        self._highest_and_lowest = extremes_of(number if number.op == "tokens_int" else TOKENS)
        self._readings += self._highest_and_lowest
        self._readings += [each for test in self.tests for each in readings_of(test)]
        rarer = [each for values in self._balances + self._parities for each in readings_of(values)]
        self._few = [
            (singles(self.selectors), self._readings + rarer),
            (singles(self._extremes), [Reading(number), *readings_of(TOKENS, with_ends=True), WIDTH]),
            ([each for each in self.pairs if each.left in self.core and each.join == AND], self._basic),
        ]
        self.few = Candidates(self._few)
        self.many = Candidates([(self.pairs, self._readings)])

    def unique(self, terms: Iterable[Term], seen: set[int] | None = None) -> list[Term]:
        """Return the terms in order of cost, without those that fail, or behave like a cheaper one or one in `seen`."""
        seen, kept = set() if seen is None else seen, []
        for term in sorted(terms, key=lambda each: each.cost):
            with suppress(Undefined):
                values = self._sample[term]
                is_useful = values.any() if term.kind is Kind.SELECTOR else values.min() < values.max()
                if is_useful and (mark := hash((term.kind is Kind.TEXT, values.tobytes()))) not in seen:
                    seen.add(mark)
                    kept.append(term)
        return kept

    def thresholds(self, term: Term, most: int) -> list[Term]:
        """Return up to `most` constants to compare an s-op with. Whole numbers near 0 come first."""
        values = self._sample.distinct(term)
        if term.kind is not Kind.TEXT:
            values = [each for each in values if each * 4 == int(each * 4)] or [round(float(np.median(values)), 1)]
            values.sort(key=lambda each: (each != int(each)) + (each * 2 != int(each * 2)) + abs(each))
        return [literal_like(term, each) for each in values[:most]]

    def coarsenings(self, term: Term, most: int) -> list[Term]:
        """Return elementwise functions of an s-op that have fewer values. They use up to `most` thresholds."""
        if term.kind is Kind.BOOLEAN:
            return []
        limits = self.thresholds(term, most)
        found = [Term(op, term, limit) for limit in limits for op in ("==", ">", "<")]
        if term.kind is Kind.NUMBER:
            found += [Term("%", term, constant(modulus)) for modulus in range(2, 2 + most // 2 + 1)]
            found += [Term("round", term), Term("-", Term(">", term, ZERO), Term("<", term, ZERO))]
        return found

    def ingredients(self, suggested: Sequence[Term]) -> list[Term]:
        """Return the s-ops from which deeper heads may be made: formulas of the input, and simple heads.

        `suggested` are more selectors for those heads.
        """
        number, two = self.number, constant(2)
        simple = [INDICES, number, LENGTH]
        unary = [Term("%", each, constant(modulus)) for each in simple for modulus in (2, 3, 4)]
        unary += [Term(op, each, two) for each in simple for op in "*/"]
        formulas = [*self.leaves, *self.tests, *self._balances, *unary]
        formulas += [Term("-", Term("-", LENGTH, ONE), INDICES)]
        for left, right in [*combinations(simple, 2), *product(simple[:2], unary[:2] + self.tests[:_MOST_SYMBOLS])]:
            formulas += [Term(op, left, right) for op in ("+", "-", "*", "<", "==")]
        formulas += [Term("%", Term("+", INDICES, number), constant(modulus)) for modulus in (2, 3)]
        common = [FULL, *self.core, *(select(TOKENS, TOKENS, op) for op in ("<", ">", "<=", ">=")), *suggested]
        products = [
            (singles(common), self._few[0][1]),
            (singles(self.selectors), self._basic),
            self._few[1],
            ([Pattern(*pair) for pair in product(self.core[:4], common[6:])], self._basic),
            ([Pattern(a, b) for a in self.core[:4] for b in self.selectors if b.operands[1].op == "symbol"], [FOCUS]),
        ]
        heads = [r.head(p.term(), self._sample) for patterns, readings in products for p in patterns for r in readings]
        return self.unique(formulas + heads)

    def heads_using(self, ingredient: Term, partners: Sequence[Term], readings: Sequence[Reading]) -> Candidates:
        """Return heads that have an s-op as their keys, queries or values.

        They may also use the selectors in `partners`, and `readings`, which are parts of a program found earlier.
        """
        is_text = ingredient.kind is Kind.TEXT
        others = [TOKENS] if is_text else [INDICES, self.number]
        sides = [(ingredient, ingredient), *product([ingredient], others), *product(others, [ingredient])]
        sides += [(ingredient, limit) for limit in self.thresholds(ingredient, 3)]
        own = [select(*pair, op) for pair in sides for op in COMPARISONS]
        values = [
            *self.coarsenings(ingredient, 3),
            *(Term(op, ingredient, x) for x in others for op in ("==", "<", ">")),
        ]
        alone: list[Term] = []
        if ingredient.kind is Kind.NUMBER:
            alone += [select(plus(ingredient, offset), INDICES, "==") for offset in (-1, 1)]
            alone += [select(INDICES, plus(ingredient, offset), "==") for offset in (-1, 1)]
            alone += [select(ingredient, plus(ingredient, offset), "==") for offset in (-1, 1)]
            alone += [
                Term("best", s, x) for s in (FULL, self.core[0]) for x in (ingredient, Term("-", ZERO, ingredient))
            ]
        own, alone = self.unique(own), self.unique(alone + stable_orders(ingredient))
        itself = readings_of(ingredient, with_ends=True)
        derived = [each for term in self.unique(values) for each in readings_of(term)]
        joined = [Pattern(a, b) for a in own for b in (*self.core[:2], self.core[3], self.core[5], *self.core[7:])]
        with_partners = [Pattern(a, b, join) for a in own for b in partners for join in (AND, OR)]
        common = [FULL, *self.core, *self._neighbours, *(select(TOKENS, TOKENS, op) for op in "<>"), *partners]
        return Candidates(
            [
                (
                    singles(own + alone),
                    [*self._basic, *self._highest_and_lowest, *itself, *readings, *map(Reading, self.tests[:4])],
                ),
                (joined, [*self._basic[:-1], *itself[:1], *itself[-2:-1], *readings]),
                (with_partners, readings or [WIDTH, Reading(self.number)]),
                (singles(self.selectors), itself[:2]),
                (singles(common), itself + derived + extremes_of(ingredient)),
            ]
        )

    def heads_near(self, partners: Sequence[Term], readings: Sequence[Reading]) -> Candidates:
        """Return heads that keep one of `partners` or of `readings`, and otherwise read only the input."""
        joined = [Pattern(a, b, join) for a in partners for b in self.selectors for join in (AND, OR)]
        return Candidates(
            [
                (singles(partners), self._few[0][1]),
                (joined, [*readings, *self._basic]),
                (singles(self.selectors) + self.pairs, readings),
            ]
        )

    def _comparisons(self, ranks: list[int]) -> Iterator[Term]:
        """Yield the selectors that compare two simple s-ops."""
        last = Term("-", LENGTH, ONE)
        sides = [(TOKENS, TOKENS), (INDICES, INDICES), (self.number, self.number), (INDICES, Term("-", last, INDICES))]
        sides += [(INDICES, self.number), (self.number, INDICES), *((TOKENS, symbol(rank)) for rank in ranks)]
        yield from (select(*pair, op) for pair in sides for op in COMPARISONS)
        places = [*(plus(INDICES, offset) for offset in (-1, 1, -2, 2, -3, 3)), *map(constant, range(4))]
        yield from (select(INDICES, place, op) for place in places for op in ("==", "<=", ">="))
        yield from (select(INDICES, place, op) for place in (last, plus(LENGTH, -2)) for op in ("==", "<"))
        yield select(INDICES, Term("-", LENGTH, INDICES), "==")
        yield from (select(each, other, op) for each in self._parities for other in (each, ZERO) for op in ("==", "!="))
        yield from (select(self.number, plus(self.number, offset), "==") for offset in (-1, 1))

    def _distinct_pairs(self) -> list[Pattern]:
        """Return the conjunctions and disjunctions of two selectors that behave unlike any simpler one."""
        ordered = sorted(self.selectors, key=lambda each: each not in self.core)
        rows = np.linspace(0, len(self._sample) - 1, 400).astype(np.int64)
        marks = [self._sample[each][rows] for each in ordered]
        seen, pairs = {each.tobytes() for each in [*marks, 0 * marks[0]]}, []
        places = sorted(combinations(range(len(ordered)), 2), key=lambda p: ordered[p[0]].cost + ordered[p[1]].cost)
        for (i, j), join in product(places, (AND, OR)):
            if (mark := (marks[i] & marks[j] if join == AND else marks[i] | marks[j]).tobytes()) not in seen:
                seen.add(mark)
                pairs.append(Pattern(ordered[i], ordered[j], join))
        return pairs


def outer_heads(features: Features) -> tuple[list[Term], list[Reading]]:
    """Return the selectors, with their parts, and the readings of the deepest heads in some features."""
    heads = [part for part in parts_of(features) if part.op in HEADS]
    selectors: dict[Term, None] = {}
    readings: dict[Reading, None] = {}
    for head in sorted(heads, key=lambda each: -each.layers)[:2]:
        selector = head.operands[0]
        parts = [selector, *(each for each in selector.operands if comparable(each, selector))]
        selectors |= dict.fromkeys(parts)
        ways = readings_of(head.operands[1], with_ends=selector.op == "best") if head.operands[1:] else [WIDTH, FOCUS]
        readings |= dict.fromkeys(ways)
    return list(selectors), list(readings)
