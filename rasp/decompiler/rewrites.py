"""Small changes to a program, by which the search improves it and shortens it."""

from collections.abc import Iterator
from itertools import combinations, permutations

from ..graph.atoms import COMPARISONS
from .grammar import Grammar
from .terms import (
    FIRST,
    FULL,
    HEADS,
    INDICES,
    LAST,
    LENGTH,
    ONE,
    ZERO,
    Features,
    Kind,
    Term,
    comparable,
    constant,
    parts_of,
    plus,
    symbol,
)

MOST_FEATURES = 4
_ARITHMETIC = ("+", "-", "*", "%", "min", "max")


def regroupings(features: Features, grammar: Grammar) -> Iterator[Features]:
    """Yield the features with one dropped, added, split or coarsened, or with several merged by a formula."""
    inner = [part for part in parts_of(features) if _is_s_op(part)]
    if len(features) < MOST_FEATURES:
        yield from ((*features, each) for each in dict.fromkeys(inner + grammar.leaves[:3] + grammar.tests))
    yield from splittings(features, 1)
    for feature in features:
        rest = _without(features, feature)
        yield rest
        yield from ((*rest, each) for each in inner + grammar.coarsenings(feature, 10))
        if feature.kind is Kind.NUMBER:
            limits = grammar.thresholds(feature, 5)
            yield from ((*rest, Term(op, feature, limit)) for limit in limits for op in ("min", "max"))
        for leaf in grammar.leaves:
            yield from ((*rest, each) for each in _merges(feature, leaf))
    for left, right in combinations(features, 2):
        rest = _without(features, left, right)
        yield from ((*rest, each) for each in _merges(left, right))
        for text, other in ((left, right), (right, left)):
            if text == grammar.leaves[0]:
                yield from ((*rest, each) for each in _merges(grammar.number, other))
    for test, chosen in permutations(features, 2):
        if test.kind is Kind.BOOLEAN:
            for other in (*_without(features, test, chosen), symbol(-1), constant(-1), ZERO):
                if comparable(chosen, other):
                    rest = _without(features, test, chosen, other)
                    yield (*rest, Term("if", test, chosen, other))
                    yield (*rest, Term("if", test, other, chosen))


def splittings(features: Features, depth: int = 2) -> Iterator[Features]:
    """Yield the features with an elementwise formula replaced by its operands, and so on to `depth` times."""
    for feature in features:
        if feature.operands and feature.op not in HEADS:
            split = tuple(dict.fromkeys([*_without(features, feature), *filter(_is_s_op, feature.operands)]))
            yield split
            if depth > 1:
                yield from splittings(split, depth - 1)


def edits(features: Features, grammar: Grammar, symbols: int) -> Iterator[Features]:
    """Yield the features with one part changed, wherever it occurs. There are `symbols` tokens."""
    parts = list(parts_of(features))
    s_ops = list(dict.fromkeys([*grammar.leaves, *filter(_is_s_op, parts)]))
    for part in reversed(parts):
        for new in dict.fromkeys(_variants(part, grammar, s_ops, symbols)):
            if new != part:
                yield tuple(feature.replace(part, new) for feature in features)


def _is_s_op(term: Term) -> bool:
    return term.kind is not Kind.SELECTOR and term.op not in ("constant", "symbol")


def _without(features: Features, *dropped: Term) -> Features:
    return tuple(each for each in features if each not in dropped)


def _merges(left: Term, right: Term) -> Iterator[Term]:
    """Yield the formulas of two s-ops."""
    if not comparable(left, right):
        return
    yield from (Term(op, left, right) for op in ("==", "<", ">"))
    if left.kind is right.kind is Kind.BOOLEAN:
        yield from (Term(op, left, right) for op in ("and", "or"))
    if left.kind is not Kind.TEXT:
        yield from (Term(op, left, right) for op in ("+", "-", "*", "min", "max"))
        yield from (Term(op, *pair) for op in "/%" for pair in ((left, right), (right, left)))
        yield from (Term("round", Term("*", left, plus(right, offset))) for offset in (0, 1))
        yield from (Term("%", Term(op, left, right), constant(modulus)) for op in "+-" for modulus in (2, 3))


def _variants(term: Term, grammar: Grammar, s_ops: list[Term], symbols: int) -> Iterator[Term]:
    """Yield terms that could stand in the place of `term`, and differ from it at the top or in one operand."""
    op, operands = term.op, term.operands
    yield from (each for each in operands if comparable(each, term) and each.op not in ("constant", "symbol"))
    if op == "select":
        for pair in (operands, operands[::-1]):
            yield from (Term(op, *pair, detail=each) for each in COMPARISONS)
        if operands[0] == operands[1]:
            others = _replacements(operands[0], operands[0], grammar, s_ops, symbols)
            yield from (Term(op, each, each, detail=term.detail) for each in others)
    elif op == "table":
        for rank, entry in enumerate(term.detail):
            for value in (entry - 1, entry + 1, 0, -entry):
                yield Term(op, *operands, detail=(*term.detail[:rank], value, *term.detail[rank + 1 :]))
    elif op == "in":
        yield from (Term(op, *operands, detail=tuple(sorted({*term.detail} ^ {rank}))) for rank in range(symbols))
    elif op in HEADS:
        yield from _head_variants(term, grammar)
    for family in (tuple(COMPARISONS), _ARITHMETIC, ("and", "or")):
        if op in family:
            yield from (Term(each, *operands) for each in family)
    for place, operand in enumerate(operands):
        if operand.kind is not Kind.SELECTOR and op != "table":
            others = _replacements(operand, operands[place - 1], grammar, s_ops, symbols)
            is_default = op == "aggregate" and place == 2
            for each in others:
                if term not in each.parts and not (is_default and _is_s_op(each)):
                    yield term.with_operand(place, each)


def _head_variants(head: Term, grammar: Grammar) -> Iterator[Term]:
    """Yield the head with a narrower or a wider selector, or with another use of its marks."""
    selector = head.operands[0]
    others = [FULL, *grammar.core, *(Term("best", selector, score) for score in (LAST, FIRST))]
    others += [Term(join, selector, each) for each in grammar.core for join in ("and", "or")]
    yield from (head.with_operand(0, each) for each in others)
    if head.kind is not Kind.TEXT:
        yield from (Term(op, selector) for op in ("selector_width", "has_focus"))
        values = head.operands[1] if head.operands[1:] else grammar.number
        yield from (Term("sum", selector, values), Term("aggregate", selector, values, ZERO))


def _replacements(term: Term, beside: Term, grammar: Grammar, s_ops: list[Term], symbols: int) -> Iterator[Term]:
    """Yield s-ops and constants to try in the place of an operand. `beside` is another operand of its operation."""
    yield from (each for each in s_ops if comparable(each, term))
    if term.kind is Kind.TEXT:
        yield from map(symbol, range(-1, symbols))
    elif term.op == "constant":
        yield from map(constant, (term.detail - 1, term.detail + 1, -1, 0, 1, 2, 3))
        if beside.kind is Kind.NUMBER:
            yield from grammar.thresholds(beside, 8)
    elif term.kind is Kind.BOOLEAN:
        yield from (Term("not", term), *grammar.tests)
        yield from (Term(op, term, test) for test in grammar.tests[:5] for op in ("and", "or", "-"))
    else:
        yield from (ONE, plus(term, 1), plus(term, -1), plus(term, 2), Term("*", term, constant(2)))
        yield from (Term(op, term, each) for each in (INDICES, grammar.number) for op in "+-*")
        yield from (Term("-", LENGTH, term), Term("%", term, LENGTH), *grammar.coarsenings(term, 2))
