"""Write the steps of a plan as RASP formulas, for listings and drawings."""

from collections import Counter
from itertools import count

from ..graph.atoms import COMPARISONS, show
from ..graph.nodes import SELECTOR_OPS, TOKEN_OPS, Step

# The operators, from the loosest to the tightest. "tight" stands for names, calls and literals.
_LEVELS = [["in"], ["if"], ["and", "or"], [*COMPARISONS], ["+", "-"], ["%"], ["*", "/"], ["^"], ["not"], ["tight"]]
PRECEDENCE = {op: level for level, ops in enumerate(_LEVELS) for op in ops}
_MAX_CHARACTERS = 72
_INPUTS = {"indices": "indices", "tokens_str": "tokens"} | {op: op for op in TOKEN_OPS[1:]}


class Formulas:
    """The names and formulas with which a plan is listed.

    `definitions` maps a step's number to its name and formula. It holds each head's selector, each aggregate, each
    named or long value, and the output. Other steps are written out inside the formulas that use them.
    """

    def __init__(self, steps: list[Step]) -> None:
        self.definitions: dict[int, tuple[str, str]] = {}
        self._texts: list[tuple[str, int]] = []
        self._taken = {"tokens", "indices", *TOKEN_OPS}
        self._uses: Counter[str] = Counter()
        last = len(steps) - 1
        output = self._unique_name(steps[last].name or "out")
        heads = {step.operands[0] for step in steps if step.op == "aggregate"}
        for number, step in enumerate(steps):
            text, precedence = self._formula(step)
            # Selectors are written out wherever they are used, so that each head can be read alone.
            wanted = step.name and step.operands and step.op not in SELECTOR_OPS
            if number == last or wanted or number in heads or step.op == "aggregate" or self._is_long(step, text):
                stem = "sel" if step.op in SELECTOR_OPS else "agg" if step.op == "aggregate" else "val"
                name = (
                    output
                    if number == last
                    else self._unique_name(step.name)
                    if step.name
                    else self._numbered_name(stem)
                )
                self.definitions[number] = name, text
                if number not in heads or self._is_long(step, text):
                    text, precedence = name, PRECEDENCE["tight"]
            self._texts.append((text, precedence))

    def text(self, number: int) -> str:
        """Return a step's name if it has a definition, and otherwise its formula."""
        return self.definitions[number][0] if number in self.definitions else self._texts[number][0]

    def _is_long(self, step: Step, text: str) -> bool:
        return len(text) > _MAX_CHARACTERS * (4 if step.op in SELECTOR_OPS else 1)

    def _unique_name(self, name: str) -> str:
        """Reserve and return `name`, with a number after it if it is taken."""
        if name in self._taken:
            return self._numbered_name(name + "_", 2)
        self._taken.add(name)
        return name

    def _numbered_name(self, stem: str, first: int = 1) -> str:
        """Reserve and return `stem` followed by the next free number."""
        number = next(i for i in count(max(first, self._uses[stem])) if f"{stem}{i}" not in self._taken)
        self._uses[stem] = number
        return self._unique_name(f"{stem}{number}")

    def _operand(self, number: int, precedence: int = 0) -> str:
        """Return the text of an earlier step, in brackets if it binds more loosely than `precedence`."""
        text, own = self._texts[number]
        return text if own >= precedence else f"({text})"

    def _formula(self, step: Step) -> tuple[str, int]:
        """Return a step's formula, and the precedence of its outermost operator."""
        op, tight = step.op.removeprefix("selector "), PRECEDENCE["tight"]
        parts = [self._operand(number) for number in step.operands]
        match op:
            case "constant":
                return show(step.detail), tight
            case "aggregate":
                default = "" if repr(step.detail) == "0" else f", {show(step.detail)}"
                return f"aggregate({self.definitions[step.operands[0]][0]}, {parts[1]}{default})", tight
            case "select":
                return f"select({parts[0]}, {parts[1]}, {step.detail})", tight
            case "round" | "indicator":
                return f"{op}({parts[0]})", tight
            case "look up":
                return f"{_table(step.detail)}[{parts[0]}]", tight
            case "in":
                return f"{self._operand(step.operands[0], PRECEDENCE['or'])} in {_table(step.detail)}", PRECEDENCE[op]
            case "if":
                condition, chosen, otherwise = (self._operand(i, PRECEDENCE["or"]) for i in step.operands)
                return f"{chosen} if {condition} else {otherwise}", PRECEDENCE[op]
            case "not" | "unary -" | "unary +":
                return ("not " if op == "not" else op[-1]) + self._operand(step.operands[0], tight), PRECEDENCE["not"]
        if op in _INPUTS:
            return _INPUTS[op], tight
        # `and` and `or` share a level, which few readers expect, so their mixture gets brackets.
        left, right = step.operands
        precedence = PRECEDENCE[op]
        mixed = op in ("and", "or") and f" {'or' if op == 'and' else 'and'} " in parts[0]
        return f"{self._operand(left, precedence + mixed)} {op} {self._operand(right, precedence + 1)}", precedence


def _table(table: object) -> str:
    """Write a list, a string or a dict as a literal."""
    if isinstance(table, dict):
        return "{" + ", ".join(f"{show(key)}: {show(value)}" for key, value in table.items()) + "}"
    return f"[{', '.join(map(show, table))}]" if isinstance(table, list) else show(str(table))
