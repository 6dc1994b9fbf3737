"""The values of the language's expressions. A method has the name of its rule in grammar.lark."""

from collections.abc import Callable
from typing import Any

from ..runtime.errors import NgramkitError
from . import limits, operators
from .atoms import COMPARISONS, Atom, as_atom, checked, kind_of
from .evaluation import as_tokens, work
from .expressions import Expression, Selector, SOp, select, where
from .machine import Machine, Task
from .nodes import plan
from .parsing import place
from .predefined import SYNTAX, Function
from .scopes import Scope

# Nodes whose second child is the operator, which is the place to point at.
_INFIX = ("binary", "conditional", "index")


class Defined(Function):
    """A program's own function. `start` gives the task that runs it."""

    def __init__(self, name: str, parameters: list[str], start: Callable[..., Task], machine: Machine) -> None:
        super().__init__(name, parameters, lambda *arguments: machine.run(None, start(*arguments)))
        self.start = start


class Grid(list[Any]):
    """A selector's rows on an input, which the REPL shows beside them."""

    tokens: list[Atom]


class Calculator(Machine):
    def task(self, tree: Any, scope: Scope) -> tuple[str, Task]:
        at = tree.children[1] if tree.data in _INFIX else tree.meta
        return place(scope.file, at.line, at.column), getattr(self, "_" + tree.data)(scope, *tree.children)

    def _literal(self, scope: Scope, token: Any) -> Task:
        yield from ()
        if token.type == "NUMBER":
            limits.require(len(token), limits.INTEGER_BITS, "this number", "digits")
            return checked(float(token) if "." in token else int(token))
        return checked(token[1:-1]) if token.type == "STRING" else token.type == "TRUE"

    def _variable(self, scope: Scope, name: str) -> Task:
        yield from ()
        return scope.get(str(name))

    def _unary(self, scope: Scope, op: str, operand: Any) -> Task:
        return operators.unary("not" if op == "not" else f"unary {op}", (yield self.task(operand, scope)))

    def _binary(self, scope: Scope, left: Any, op: str, right: Any) -> Task:
        sides = (yield self.task(left, scope)), (yield self.task(right, scope))
        for side in sides:
            if op in COMPARISONS and isinstance(side, list | dict):
                self.spend(operators.require_plain(side) // 4)
        self._spend_on(*(sides if op == "in" else ()))
        result = operators.binary(str(op), *sides)
        self.spend(len(result) // 200 if isinstance(result, list | str) else 0)
        return result

    def _conditional(self, scope: Scope, chosen: Any, _: str, condition: Any, otherwise: Any) -> Task:
        test = yield self.task(condition, scope)
        if isinstance(test, SOp):
            return where(test, (yield self.task(chosen, scope)), (yield self.task(otherwise, scope)))
        # Only one branch is built, which is how a recursion ends.
        return (yield self.task(chosen if operators.truth(test) else otherwise, scope))

    def _index(self, scope: Scope, indexed: Any, _: str, index: Any) -> Task:
        container, key = (yield self.task(indexed, scope)), (yield self.task(index, scope))
        if isinstance(key, SOp):
            self._spend_on(container)
        return operators.index(container, key)

    def _select(self, scope: Scope, keys: Any, queries: Any, op: str) -> Task:
        return select((yield self.task(keys, scope)), (yield self.task(queries, scope)), str(op))

    def _call(self, scope: Scope, callee: Any, given: Any) -> Task:
        function = yield self.task(callee, scope)
        if callee.data == "variable" and not isinstance(function, Function):
            function = SYNTAX.get(callee.children[0], function)
        arguments = yield from self._list(scope, given)
        if isinstance(function, Expression):
            return self._apply(function, arguments)
        if not isinstance(function, Function):
            raise NgramkitError(f"only a function, an s-op or a selector can be called, not {kind_of(function)}")
        if isinstance(function, Defined):
            function.check(len(arguments))
            return (yield from function.start(*arguments))
        result = function(*arguments)
        self.spend(len(result) // 10 if isinstance(result, list) else 20 * isinstance(result, Expression))
        return result

    def _list(self, scope: Scope, values: Any) -> Task:
        results = []
        for value in values.children if values else ():
            results.append((yield self.task(value, scope)))
        return results

    def _dict(self, scope: Scope, *parts: Any) -> Task:
        result = {}
        for key, value in zip(parts[::2], parts[1::2], strict=True):
            atom = as_atom((yield self.task(key, scope)), "a dict's key")
            result[atom] = yield self.task(value, scope)
        return result

    def _list_for(self, scope: Scope, value: Any, names: Any, source: Any) -> Task:
        return (yield from self._comprehend(scope, names, source, lambda inner: self.task(value, inner)))

    def _dict_for(self, scope: Scope, key: Any, value: Any, names: Any, source: Any) -> Task:
        here = self.task(key, scope)[0]
        entries = yield from self._comprehend(scope, names, source, lambda inner: (here, self._dict(inner, key, value)))
        return dict(entry.popitem() for entry in entries)

    def _comprehend(self, scope: Scope, names: Any, source: Any, part: Callable[[Scope], Any]) -> Task:
        inner, results = scope.inner(), []
        for item in operators.items((yield self.task(source, scope))):
            self._bind(inner, names, item)
            results.append((yield part(inner)))
        return results

    def _bind(self, scope: Scope, names: Any, value: Any) -> None:
        """For a loop. Its variable is a poor name for an s-op, so the s-op keeps its own."""
        scope.names.update(zip(map(str, names.children), operators.unpack(value, len(names.children)), strict=True))

    def _apply(self, expression: Expression, arguments: list[Any]) -> list[Any]:
        if len(arguments) != 1:
            raise NgramkitError(f"{kind_of(expression)} is called with one input, not {len(arguments)}")
        tokens = as_tokens(arguments[0])
        self._spend_on_running(expression, tokens)
        if not isinstance(expression, Selector):
            return expression(tokens)
        self.spend(len(tokens) ** 2 // 50)
        grid = Grid(expression(tokens))
        grid.tokens = tokens
        return grid

    def _spend_on_running(self, expression: Expression, tokens: list[Atom]) -> None:
        steps = plan(expression._node)
        positions, pairs = work(steps, len(tokens))
        self.spend(10 * len(steps) + positions // 50 + pairs // 1000)

    def _spend_on(self, *values: Any) -> None:
        self.spend(sum(len(value) // 4 for value in values if isinstance(value, list | dict | str)))
