"""Seeded random RASP programs, for testing exact weights and for measuring the decompiler."""

import itertools
import random
from collections import Counter
from typing import NamedTuple

from ngramkit import NgramkitError, rasp

_COMPARISONS = ("==", "==", "==", "!=", "<", "<=", ">", ">=")


class Variable(NamedTuple):
    """An s-op that later lines may use. Its kind is "token", "integer", "boolean" or "mean"."""

    text: str
    kind: str


def random_program(seed: int, layers: int, symbols: str = "abc", *, max_length: int = 10, rich: bool = False) -> str:
    """Return the source of a program whose s-op `out` has this many layers.

    On random inputs it does not fail, and it has 2 to 20 different outputs, none at more than 90% of the positions.
    They depend on more than a position's own token and index. A `rich` program has up to two aggregates in a layer,
    more deeply nested selectors, more arithmetic, and any number of outputs, which may be means.
    """
    draws = random.Random(f"{seed} {layers} {symbols} {rich}")
    inputs = ["".join(draws.choices(symbols, k=draws.randint(1, max_length))) for _ in range(40)]
    sources = (_Writer(draws, symbols, rich).program(layers) for _ in itertools.count())
    return next(source for source in sources if _is_interesting(source, layers, inputs, rich))


def _is_interesting(source: str, layers: int, inputs: list[str], rich: bool) -> bool:
    out = rasp.execute(source)["out"]
    if rasp.compile(out).layers != layers:
        return False
    try:
        cells = [
            (i, token, value) for text in inputs for i, (token, value) in enumerate(zip(text, out(text), strict=True))
        ]
    except NgramkitError:
        return False
    outputs = Counter(value for _, _, value in cells)
    is_varied = max(outputs.values()) <= 0.9 * len(cells) and (rich or len(outputs) <= 20)
    return is_varied and len(set(cells)) > len({cell[:2] for cell in cells})


class _Writer:
    """Writes one program, a line at a time."""

    def __init__(self, draws: random.Random, symbols: str, rich: bool) -> None:
        self._draws, self._symbols, self._rich = draws, symbols, rich
        self._lines: list[str] = []
        self._variables = [Variable("tokens", "token"), Variable("indices", "integer")]
        #: What the latest layer computed. The next one prefers these, so that it depends on them.
        self._latest: list[Variable] = []

    def program(self, layers: int) -> str:
        for layer in range(1, layers + 1):
            made = [self._aggregate() for _ in range(self._draws.randint(1, 1 + self._rich))]
            if len(made) == 2 and (layer == layers or self._chance(0.5)):
                made = [self._elementwise(*made)]
            elif self._chance(0.4) or (made[0].kind == "mean" and not self._rich):
                made[0] = self._elementwise(made[0], self._draws.choice(self._variables))
            self._latest = made
            self._variables += made
        return "\n".join([*self._lines, f"out = {self._latest[0].text};", ""])

    def _aggregate(self) -> Variable:
        selector = self._selector(2 if self._rich else 1)
        match self._draws.choice(("copy", "copy", "count", "count", "any", "mean")):
            case "copy":
                values = self._pick()
                default = {"token": '"-"', "boolean": "False"}.get(values.kind, self._draws.choice(("0", "-1")))
                return self._define(f"aggregate({self._pointer()}, {values.text}, {default})", values.kind)
            case "count":
                return self._define(f"selector_width({selector})", "integer")
            case "any":
                return self._define(f"has_focus({selector})", "boolean")
        values = self._pick()
        numbers = values.text if values.kind == "integer" and self._rich else f"indicator({self._test(values)})"
        return self._define(f"aggregate({selector}, {numbers}, {self._draws.choice((0, 0, 1, -1))})", "mean")

    def _pointer(self) -> str:
        """Return a selector that marks at most one position in a row."""
        places = [f"indices {self._draws.choice('+-')} {self._draws.randint(1, 2)}", str(self._draws.randint(0, 2))]
        places += [each.text for each in self._latest if each.kind == "integer"] * 2
        pointer = f"select(indices, {self._draws.choice(places)}, ==)"
        return f"{pointer} and {self._selector(0)}" if self._chance(0.4 if self._rich else 0.1) else pointer

    def _selector(self, depth: int) -> str:
        if depth and self._chance(0.5):
            both = (
                f"({self._selector(depth - 1)} {self._draws.choice(('and', 'and', 'or'))} {self._selector(depth - 1)})"
            )
            return f"not {both}" if self._chance(0.15) else both
        keys = self._pick()
        if keys.kind == "boolean":
            return f"select({keys.text}, {self._draws.choice(('True', 'False', keys.text))}, ==)"
        alike = [each.text for each in self._variables if each.kind == keys.kind]
        queries = self._constant(keys.kind) if self._chance(0.2) else self._draws.choice(alike)
        return f"select({keys.text}, {queries}, {self._draws.choice(_COMPARISONS)})"

    def _elementwise(self, a: Variable, b: Variable) -> Variable:
        choices = [
            (self._test(a), "boolean"),
            (f"{self._test(a)} {self._draws.choice(('and', 'or'))} {self._test(b)}", "boolean"),
        ]
        if b.kind != "mean":
            choices.append((f"{b.text} if {self._test(a)} else {self._constant(b.kind)}", b.kind))
        if a.kind == b.kind:
            choices.append((f"{a.text} {self._draws.choice(_COMPARISONS)} {b.text}", "boolean"))
        if a.kind == "integer":
            choices.append((f"{a.text} % {self._draws.randint(2, 3)}", "integer"))
        if a.kind == b.kind == "integer":
            choices += [(f"{a.text} {op} {b.text}", "integer") for op in ("+-*" if self._rich else "+-")]
        if self._rich and a.kind == "mean":
            choices.append((f"round({a.text} * {b.text if b.kind == 'integer' else 3})", "integer"))
        return self._define(*self._draws.choice(choices))

    def _test(self, variable: Variable) -> str:
        """Return a boolean formula of one variable."""
        if variable.kind == "boolean":
            return self._draws.choice((variable.text, f"(not {variable.text})"))
        op = "==" if variable.kind == "token" else self._draws.choice(_COMPARISONS)
        return f"{variable.text} {op} {self._constant(variable.kind)}"

    def _constant(self, kind: str) -> str:
        choices = {"token": [f'"{symbol}"' for symbol in self._symbols], "integer": "0123", "mean": ("0", "0.5", "1")}
        return self._draws.choice(choices.get(kind, ("True", "False")))

    def _pick(self) -> Variable:
        return self._draws.choice(self._latest if self._latest and self._chance(0.6) else self._variables)

    def _define(self, formula: str, kind: str) -> Variable:
        name = f"v{len(self._lines) + 1}"
        self._lines.append(f"{name} = {formula};")
        return Variable(name, kind)

    def _chance(self, probability: float) -> bool:
        return self._draws.random() < probability
