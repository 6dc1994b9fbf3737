"""S-ops and selectors, which Python's operators and the interpreter both build."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NoReturn, TypeVar

from ..runtime.errors import NgramkitError
from .atoms import COMPARISONS, Atom, Table, as_atom, calculate, kind_of
from .evaluation import Input, as_tokens, evaluate_one
from .nodes import Node, plan

E = TypeVar("E", bound="Expression")


class Expression:
    _kind: str
    __array_ufunc__ = None  # NumPy's scalars then leave `x + s_op` to us.

    def __init__(self, node: Node) -> None:
        self._node = node

    def named(self: E, name: str) -> E:
        """The same computation, under a name that `compile` and `draw` show."""
        if not (isinstance(name, str) and re.fullmatch(r"[^\W\d]\w*", name)):
            raise NgramkitError(f"a name is made of letters, digits and _, unlike {name!r}")
        return type(self)(replace(self._node, name=name))

    def __call__(self, tokens: Input) -> list[Any]:
        """Run on a string's characters or a list's atoms. A selector gives a list of rows."""
        steps = plan(self._node)
        (values,) = evaluate_one(steps, as_tokens(tokens), [len(steps) - 1]).values()
        return list(values.tolist())

    def __bool__(self) -> NoReturn:
        raise NgramkitError(f"{self._kind} is neither true nor false: use &, | and ~, or where(condition, a, b)")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._node.name or self._node.op}>"


def _operator(op: str, reflected: bool = False) -> Callable[["SOp", "SOp | Atom"], "SOp"]:
    return lambda self, other: elementwise(op, other, self) if reflected else elementwise(op, self, other)


class SOp(Expression):
    """A sequence operation: it maps an input of n tokens to n atoms."""

    _kind = "an s-op"

    __add__, __radd__ = _operator("+"), _operator("+", reflected=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", reflected=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", reflected=True)
    __mod__, __rmod__ = _operator("%"), _operator("%", reflected=True)
    __pow__, __rpow__ = _operator("^"), _operator("^", reflected=True)
    __and__, __rand__ = _operator("and"), _operator("and", reflected=True)
    __or__, __ror__ = _operator("or"), _operator("or", reflected=True)
    __lt__, __le__, __gt__, __ge__ = _operator("<"), _operator("<="), _operator(">"), _operator(">=")
    __hash__ = Expression.__hash__
    __iter__ = None  # Python would otherwise index it for ever.

    def __eq__(self, other: "SOp | Atom") -> "SOp":  # type: ignore[override]
        return elementwise("==", self, other)

    def __ne__(self, other: "SOp | Atom") -> "SOp":  # type: ignore[override]
        return elementwise("!=", self, other)

    def __neg__(self) -> "SOp":
        return elementwise("unary -", self)

    def __pos__(self) -> "SOp":
        return elementwise("unary +", self)

    def __invert__(self) -> "SOp":
        return elementwise("not", self)

    def __round__(self) -> "SOp":
        return elementwise("round", self)

    def __getitem__(self, position: "SOp | int") -> "SOp":
        """The value at a position, at every position. A negative integer counts from the end."""
        if not isinstance(position, SOp):
            index = as_atom(position, "an index")
            if not isinstance(index, int):
                raise NgramkitError(f"an s-op's index must be an integer, not {kind_of(index)}")
            position = index if index >= 0 else length - -index
        return aggregate(select(indices, position, "=="), self)

    def isin(self, atoms: Iterable[Atom]) -> "SOp":
        """At each position, whether the value is one of `atoms`."""
        return SOp(Node("in", (self._node,), [as_atom(atom, "each item after 'in'") for atom in atoms]))


class Selector(Expression):
    """It maps an input of n tokens to an n × n matrix of booleans: a row for each query, a column for each key."""

    _kind = "a selector"

    def __and__(self, other: "Selector") -> "Selector":
        return Selector(Node("selector and", (self._node, _selector_node(other, "each side of 'and'"))))

    def __or__(self, other: "Selector") -> "Selector":
        return Selector(Node("selector or", (self._node, _selector_node(other, "each side of 'or'"))))

    def __invert__(self) -> "Selector":
        return Selector(Node("selector not", (self._node,)))


def node_of(value: object, role: str) -> Node:
    """An s-op's node. An atom stands for the s-op that has it at every position."""
    if isinstance(value, SOp):
        return value._node
    if isinstance(value, Atom) or hasattr(value, "dtype"):
        return Node("constant", detail=as_atom(value, role))
    raise NgramkitError(f"{role} must be an s-op or an atom, not {kind_of(value)}")


def _selector_node(value: object, role: str) -> Node:
    if not isinstance(value, Selector):
        raise NgramkitError(f"{role} must be a selector, not {kind_of(value)}")
    return value._node


def elementwise(op: str, *operands: object) -> SOp:
    role = f"an operand of '{op.removeprefix('unary ')}'"
    return SOp(Node(op, tuple(node_of(operand, role) for operand in operands)))


def select(keys: SOp | Atom, queries: SOp | Atom, op: str) -> Selector:
    """Mark column j of row i where `keys[j] op queries[i]`. `op` is "==", "!=", "<", "<=", ">" or ">="."""
    if not (isinstance(op, str) and op in COMPARISONS):
        raise NgramkitError(f"select compares with one of {' '.join(COMPARISONS)}, not {op!r}")
    operands = node_of(keys, "select's keys"), node_of(queries, "select's queries")
    if all(node.op == "constant" for node in operands):  # Each way to mark everything is then the same head.
        op = "==" if calculate(op, *(node.detail for node in operands)) else "!="
        operands = Node("constant", detail=1), Node("constant", detail=1)
    return Selector(Node("select", operands, op))


def aggregate(selector: Selector, values: SOp | Atom, default: Atom = 0) -> SOp:
    """For each row: `default` if nothing is marked, the value if one position is, and otherwise the mean."""
    operands = _selector_node(selector, "aggregate's first argument"), node_of(values, "aggregate's values")
    return SOp(Node("aggregate", operands, as_atom(default, "aggregate's default")))


def where(condition: SOp | Atom, chosen: SOp | Atom, otherwise: SOp | Atom) -> SOp:
    """RASP's `chosen if condition else otherwise`."""
    return elementwise("if", condition, chosen, otherwise)


def indicator(values: SOp | Atom) -> SOp:
    """1 where the value is true, and 0 elsewhere."""
    return elementwise("indicator", values)


def lookup(table: Table, keys: SOp) -> SOp:
    """RASP's `table[keys]`: a list, string or dict, indexed at each position."""
    role = "each value of a table that an s-op indexes"
    if isinstance(table, Mapping):
        table = {as_atom(key, "a key"): as_atom(value, role) for key, value in table.items()}
    elif not isinstance(table, str):
        table = [as_atom(value, role) for value in table]
    return SOp(Node("look up", (node_of(keys, "an index"),), table))


indices = SOp(Node("indices"))
tokens = tokens_str = SOp(Node("tokens_str"))
tokens_int = SOp(Node("tokens_int"))
tokens_float = SOp(Node("tokens_float"))
tokens_bool = SOp(Node("tokens_bool"))
tokens_asis = SOp(Node("tokens_asis"))
full_s = select(1, 1, "==").named("full_s")
length = round(1 / aggregate(full_s, indicator(indices == 0)).named("one_over_length")).named("length")
