"""The programs that the search handles, as terms: immutable trees that compare by their form and have a cost.

Unlike a `Node`, a term keeps a library call such as `selector_width` whole, so that it is changed and written as one.
"""

from collections.abc import Iterable
from enum import Enum
from functools import cached_property
from typing import Any

from ..graph.atoms import COMPARISONS

#: The operations that take a selector first, and give an s-op. "sum" is the total of the marked values.
HEADS = ("aggregate", "sum", "selector_width", "has_focus")
# What an operation adds to a program's cost, where that is not 1. "best" is the marks with the highest score.
_COSTS = {
    "tokens": 0.5,
    "tokens_int": 0.6,
    "indices": 0.5,
    "select": 1.5,
    "aggregate": 1.5,
    "selector_width": 2,
    "has_focus": 2,
}
_COSTS |= {"sum": 3, "best": 3, "length": 1.5, "/": 1.5, "%": 1.25, "min": 1.5, "max": 1.5, "or": 1.25}
_ON_NUMBERS = ("+", "-", "*", "/", "%", "min", "max", "<", "<=", ">", ">=")
_PLAIN = {"constant": (0, 1), "symbol": (-1,)}


class Kind(Enum):
    """What a term's values are. Text is a token, and is held as its rank among the tokens."""

    NUMBER = 0
    BOOLEAN = 1
    TEXT = 2
    SELECTOR = 3


class Term:
    """An operation on other terms.

    `detail` is a constant's number, a symbol's rank (-1 for empty text), a select's comparison, the ranks that "in"
    accepts, or a table's number for each rank.
    """

    def __init__(self, op: str, *operands: "Term", detail: Any = None) -> None:
        self.op, self.operands, self.detail = op, operands, detail
        self._form = (op, operands, detail)
        self._hash = hash(self._form)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Term) and self._hash == other._hash and self._form == other._form

    def __repr__(self) -> str:
        parts = [*map(repr, self.operands), *([] if self.detail is None else [str(self.detail)])]
        return f"{self.op}({', '.join(parts)})" if parts else self.op

    @cached_property
    def kind(self) -> Kind:
        match self.op:
            case "tokens" | "symbol":
                return Kind.TEXT
            case "select" | "best":
                return Kind.SELECTOR
            case "and" | "or" | "not":
                return Kind.SELECTOR if self.operands[0].kind is Kind.SELECTOR else Kind.BOOLEAN
            case "aggregate" | "if":
                return Kind.TEXT if self.operands[1].kind is Kind.TEXT else Kind.NUMBER
        return Kind.BOOLEAN if self.op in COMPARISONS or self.op in ("in", "has_focus") else Kind.NUMBER

    @cached_property
    def parts(self) -> dict["Term", float]:
        """Each distinct term within this one, operands first, with what it adds to the cost."""
        own = _COSTS.get(self.op, 1.0)
        if self.op in ("constant", "symbol"):
            own = 0.0
        elif self.op in ("table", "in"):
            own = 1 + (self.op == "table") + len(self.detail) / 4
        elif self.op in _ON_NUMBERS:  # A boolean there is hard to read.
            own += sum(each.kind is Kind.BOOLEAN for each in self.operands)
        # Constants are paid for at each use, since sharing one makes a program no shorter.
        own += sum(0.5 + (each.detail not in _PLAIN[each.op]) / 4 for each in self.operands if each.op in _PLAIN)
        return parts_of(self.operands) | {self: own}

    @cached_property
    def cost(self) -> float:
        """About how many operations the term has."""
        return sum(self.parts.values())

    @cached_property
    def layers(self) -> int:
        """How many heads lie on the longest path through the term. `length` counts as none."""
        return max((each.layers for each in self.operands), default=0) + (self.op in HEADS)

    def with_operand(self, place: int, operand: "Term") -> "Term":
        """Return the term with another operand at `place`."""
        return Term(self.op, *self.operands[:place], operand, *self.operands[place + 1 :], detail=self.detail)

    def replace(self, old: "Term", new: "Term") -> "Term":
        """Return the term with `new` wherever it has `old`."""
        if old not in self.parts:
            return self
        if self == old:
            return new
        return Term(self.op, *(each.replace(old, new) for each in self.operands), detail=self.detail)


#: The s-ops from whose values, at one position, the output is read.
Features = tuple[Term, ...]


def parts_of(terms: Iterable[Term]) -> dict[Term, float]:
    """Return the `parts` of several terms together."""
    parts: dict[Term, float] = {}
    for term in terms:
        parts.update(term.parts)
    return parts


def cost_of(terms: Iterable[Term]) -> float:
    """Return the cost of several terms, counting what they share once."""
    return sum(parts_of(terms).values())


def constant(number: float) -> Term:
    """Return the term for a number."""
    return Term("constant", detail=int(number) if number == int(number) else float(number))


def symbol(rank: float) -> Term:
    """Return the term for the token of this rank, or for empty text if it is -1."""
    return Term("symbol", detail=int(rank))


def literal_like(term: Term, value: float) -> Term:
    """Return a value of `term` as a symbol or a constant, whichever `term` can be compared with."""
    return symbol(value) if term.kind is Kind.TEXT else constant(value)


def plus(term: Term, offset: int) -> Term:
    """Return `term + offset`."""
    return Term("+" if offset > 0 else "-", term, constant(abs(offset))) if offset else term


def select(keys: Term, queries: Term, op: str) -> Term:
    """Return the selector that marks the keys for which `keys op queries` holds."""
    return Term("select", keys, queries, detail=op)


def comparable(left: Term, right: Term) -> bool:
    """Return whether two terms are both text, both selectors, or both numbers or booleans."""
    return left.kind is right.kind or {left.kind, right.kind} == {Kind.NUMBER, Kind.BOOLEAN}


TOKENS, INDICES, LENGTH = Term("tokens"), Term("indices"), Term("length")
ZERO, ONE = constant(0), constant(1)
FULL = select(ONE, ONE, "==")
#: The scores by which "best" picks a row's last mark, and its first.
LAST, FIRST = INDICES, Term("-", ZERO, INDICES)
