"""The REPL without its terminal: lines go in, and text comes out."""

from collections.abc import Callable
from textwrap import indent
from typing import Any

from ..runtime.errors import NgramkitError
from . import display
from .calculator import Grid
from .evaluation import as_tokens
from .expressions import Expression, Selector
from .interpreter import Interpreter
from .parsing import UnfinishedError, parse
from .predefined import Function
from .scopes import Scope


class Session:
    """`pending` holds the lines of a statement that is not complete yet."""

    def __init__(self, write: Callable[[str], object]) -> None:
        self.pending: list[str] = []
        self._write = write
        self._interpreter = Interpreter(self._hear)
        self._scope = Scope("input")
        self._lines = 0

    def load(self, file: str) -> None:
        names = self._interpreter.run_file(file).public()
        self._scope.names.update(names)
        self._hear("loaded", file, names)

    def enter(self, line: str) -> bool:
        """False after `exit`. A mistake raises, and the session can go on."""
        self._lines += 1
        lines, self.pending = [*self.pending, line], []
        try:
            tree = self._parse(lines)
        except UnfinishedError:
            self.pending = lines
            return True
        return self._interpreter.run_tree(tree, self._scope)

    def finish(self) -> None:
        """Raise if the input ended inside a statement."""
        self._parse(self.pending)

    def _parse(self, lines: list[str]) -> Any:
        """Lines count from the session's start, so a function's mistake can be told from its caller's."""
        return parse("\n" * (self._lines - len(lines)) + "\n".join(lines), self._scope.file)

    def _hear(self, event: str, name: str, value: Any) -> None:
        if event == "loaded":
            self._write(f"loaded {', '.join(value) or 'no names'}")
        elif event == "example":
            self._write(f"{name} example: {display.constant(value)}")
        elif isinstance(value, Expression):
            self._show_expression(name, value)
        elif isinstance(value, Function):
            self._write(f"function: {value!r}")
        elif isinstance(value, Grid):
            self._write(indent(display.grid(value.tokens, value), "  "))
        else:
            self._write(display.constant(value) if name == "out" else f"{name} = {display.constant(value)}")

    def _show_expression(self, name: str, expression: Expression) -> None:
        kind, settings = "selector" if isinstance(expression, Selector) else "s-op", self._interpreter.display
        self._write(f"{kind}: {name}")
        if not settings.shown[kind]:
            return
        example = settings.examples[kind]
        try:
            values = expression(example)
        except NgramkitError as error:  # It may be meant for other inputs, so it stays defined.
            self._write(f"  fails on {display.constant(example)}: {error}")
            return
        if kind == "selector":
            self._write(indent(display.grid(as_tokens(example), values), "  "))
        else:
            self._write(f"  {name}({display.constant(example)}) = {display.sequence(values, settings.in_full)}")
