"""The REPL's logic, apart from any terminal: it takes lines and writes text."""

from collections.abc import Callable
from textwrap import indent
from typing import Any

from ...runtime.errors import NgramkitError
from ..analysis import terminal_text
from ..graph.evaluator import as_tokens
from ..graph.expressions import Selector, SOp
from .expression_interpreter import Grid
from .interpreter import Interpreter
from .parser import UnfinishedError, parse
from .predefined_names import Function
from .scopes import Scope


class Repl:
    """A read-evaluate-print session, which passes its output to `write`.

    `pending` holds the lines of a statement that is not complete yet.
    """

    def __init__(self, write: Callable[[str], object]) -> None:
        self.pending: list[str] = []
        self._write = write
        self._interpreter = Interpreter(self._report)
        self._scope = Scope("input")
        self._lines = 0

    def load(self, file: str) -> None:
        """Run a file, and take its public names into the session."""
        names = self._interpreter.run_file(file).public()
        self._scope.names.update(names)
        self._report("loaded", file, names)

    def enter(self, line: str) -> bool:
        """Take a line, and run any statements that it completes. Return False after `exit`.

        A mistake raises an error, after which the session can go on.
        """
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
        """Parse the latest lines, numbered from the session's start so that errors point at the right statement."""
        return parse("\n" * (self._lines - len(lines)) + "\n".join(lines), self._scope.file)

    def _report(self, event: str, name: str, value: Any) -> None:
        """Write what the interpreter has just shown, assigned or loaded."""
        if event == "loaded":
            self._write(f"loaded {', '.join(value) or 'no names'}")
        elif event == "example":
            self._write(f"{name} example: {terminal_text.constant(value)}")
        elif isinstance(value, SOp | Selector):
            self._show_expression(name, value)
        elif isinstance(value, Function):
            self._write(f"function: {value!r}")
        elif isinstance(value, Grid):
            self._write(indent(terminal_text.grid(value.tokens, value), "  "))
        else:
            self._write(terminal_text.constant(value) if name == "out" else f"{name} = {terminal_text.constant(value)}")

    def _show_expression(self, name: str, expression: SOp | Selector) -> None:
        """Write the name of an s-op or a selector, and its value on the running example."""
        kind, settings = "selector" if isinstance(expression, Selector) else "s-op", self._interpreter.display
        self._write(f"{kind}: {name}")
        if not settings.shown[kind]:
            return
        example = settings.examples[kind]
        try:
            if isinstance(expression, Selector):
                text = terminal_text.grid(as_tokens(example), expression(example))
            else:
                values = terminal_text.sequence(expression(example), settings.in_full)
                text = f"{name}({terminal_text.constant(example)}) = {values}"
        except NgramkitError as error:  # It may be meant for other inputs, so it stays defined.
            text = f"fails on {terminal_text.constant(example)}: {error}"
        self._write(indent(text, "  "))
