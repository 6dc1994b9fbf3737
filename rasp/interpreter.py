"""Run the language's statements and commands."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..runtime.errors import NgramkitError, describe, notices, printable, quoted
from . import limits, operators, sources
from .atoms import Atom, kind_of
from .calculator import Calculator, Defined
from .drawing import draw
from .evaluation import as_tokens
from .expressions import Selector, SOp
from .machine import Task
from .parsing import parse
from .predefined import NAMES
from .scopes import Scope

KINDS = ("s-op", "selector")
DRAWINGS = Path("comp_flows")


@dataclass
class Display:
    """What the REPL's commands set. The first two have an entry for each of `KINDS`."""

    examples: dict[str, str | list[Atom]] = field(default_factory=lambda: dict.fromkeys(KINDS, "hello"))
    shown: dict[str, bool] = field(default_factory=lambda: dict.fromkeys(KINDS, True))
    in_full: bool = False


class Interpreter(Calculator):
    """`listener` hears what happens outside functions and loaded files: an event, a name and a value."""

    def __init__(self, listener: Callable[[str, str, Any], None] = lambda *_: None) -> None:
        super().__init__()
        self.display = Display()
        self._listener = listener
        self._calls = self._loops = 0
        self._files: list[Path] = []

    def run_file(self, name: str) -> Scope:
        scope: Scope = self.run(None, self._read(sources.find(name)))
        return scope

    def run_tree(self, tree: Any, scope: Scope) -> bool:
        """False if it met `exit`."""
        return bool(self.run(None, self._block(scope, *tree.children)))

    def _tell(self, event: str, name: str, value: Any) -> None:
        if not (self._calls or self._files or (self._loops and event != "shown")):
            self._listener(event, name, value)

    def _block(self, scope: Scope, *statements: Any) -> Task:
        for statement in statements:
            if statement.data == "command" and statement.children[0].type == "EXIT":
                return False
            yield self.task(statement, scope)
        return True

    def _values(self, scope: Scope, *values: Any) -> Task:
        results = []
        for value in values:
            results.append((yield self.task(value, scope)))
        scope.names["out"] = results[-1]
        return results if len(results) > 1 else results[0]

    def _show(self, scope: Scope, expression: Any) -> Task:
        value = yield from self._values(scope, expression)
        self._tell("shown", str(expression.children[0]) if expression.data == "variable" else "out", value)

    def _assign(self, scope: Scope, names: Any, values: Any) -> Task:
        value = yield from self._values(scope, *values.children)
        for name, part in zip(map(str, names.children), operators.unpack(value, len(names.children)), strict=True):
            scope.set(name, part)
            self._tell("assigned", name, scope.names[name])

    def _define(self, scope: Scope, name: str, names: Any, body: Any, returned: Any) -> Task:
        yield from ()
        parameters = [str(each) for each in names.children] if names else []
        if len(set(parameters)) < len(parameters):
            raise NgramkitError(f"two parameters of {name} have the same name")

        def start(*arguments: Any) -> Task:
            inner = scope.inner()
            inner.names.update(zip(parameters, arguments, strict=True))
            self._calls += 1
            try:
                if self._calls > limits.CALL_DEPTH:
                    raise NgramkitError(
                        f"the recursion of {name} is past the limit of {limits.CALL_DEPTH} calls: "
                        "only a condition that is not an s-op can end one"
                    )
                yield from self._block(inner, *body.children)
                return (yield from self._values(inner, *returned.children))
            finally:
                self._calls -= 1

        scope.set(str(name), Defined(str(name), parameters, start, self))
        self._tell("assigned", str(name), scope.names[name])

    def _loop(self, scope: Scope, names: Any, source: Any, body: Any) -> Task:
        self._loops += 1
        try:
            for item in operators.items((yield self.task(source, scope))):
                self.spend(1)
                self._bind(scope, names, item)
                yield from self._block(scope, *body.children)
        finally:
            self._loops -= 1

    def _load(self, scope: Scope, name: str) -> Task:
        path = sources.find(name[1:-1], self._files[-1].parent if self._files else Path())
        if any(os.path.realpath(path) == os.path.realpath(other) for other in self._files):
            raise NgramkitError(f"{sources.title(path)} loads itself, directly or through another file")
        names = (yield from self._read(path)).public()
        scope.names.update(names)
        self._tell("loaded", sources.title(path), names)

    def _read(self, path: Path) -> Task:
        source, scope = sources.read(path), Scope(sources.title(path))
        self.spend(100 + len(source))
        self._files.append(path)
        try:
            yield from self._block(scope, *parse(source, scope.file).children)
        finally:
            self._files.pop()
        return scope

    def _draw(self, scope: Scope, drawn: Any, given: Any) -> Task:
        s_op = yield self.task(drawn, scope)
        tokens = as_tokens((yield self.task(given, scope)) if given else self.display.examples["s-op"])
        if not isinstance(s_op, SOp):
            raise NgramkitError(f"draw takes an s-op, not {kind_of(s_op)}")
        self.spend(limits.BUILD_STEPS // 100)
        self._spend_on_running(s_op, tokens)
        picture = draw(s_op, tokens)
        path = DRAWINGS / f"{s_op._node.name or 'out'}.svg"
        try:
            DRAWINGS.mkdir(exist_ok=True)
            picture.save(path)
        except OSError as error:
            raise NgramkitError(describe(error)) from None
        notices.info("drew %s", printable(str(path)))

    def _set_example(self, scope: Scope, words: str, example: Any) -> Task:
        value = yield self.task(example, scope)
        tokens = as_tokens(value)
        self.display.examples |= dict.fromkeys(_kinds(words), value if isinstance(value, str) else tokens)

    def _command(self, scope: Scope, token: Any) -> Task:
        yield from ()
        if token.type == "SHOW_EXAMPLE":
            for kind in _kinds(token):
                self._tell("example", kind, self.display.examples[kind])
        elif token.startswith("full"):
            self.display.in_full = token.endswith("on")
        else:
            self.display.shown |= dict.fromkeys(_kinds(token), token.endswith("on"))


def _kinds(words: str) -> list[str]:
    return [kind for kind in KINDS if kind in words] or list(KINDS)


def load(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Run a file, or a shipped program, and give the names that it defines."""
    return Interpreter().run_file(os.fspath(path)).names


def execute(source: str) -> dict[str, Any]:
    """Run RASP source, and give the names that it defines. `out` is the last expression's value."""
    scope = Scope("the program")
    Interpreter().run_tree(parse(source.removeprefix("\ufeff"), scope.file), scope)
    return scope.names


def find_program(file: str, name: str) -> tuple[SOp | Selector, str | list[Atom]]:
    """For a command's FILE and NAME: the s-op or selector, and the file's example."""
    interpreter = Interpreter()
    scope = interpreter.run_file(file)
    value = scope.names.get(name, NAMES.get(name))
    if isinstance(value, SOp | Selector):
        return value.named(name), interpreter.display.examples["s-op"]
    defined = [each for each, value in scope.public().items() if isinstance(value, SOp)]
    known = f"its s-ops are {', '.join(defined[-20:])}" if defined else "it has no s-ops"
    if value is None:
        raise NgramkitError(f"{scope.file} does not define {quoted(name)}: {known}")
    raise NgramkitError(f"{quoted(name)} in {scope.file} is {kind_of(value)}, not an s-op: {known}")
