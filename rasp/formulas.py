"""Write a plan's steps as RASP again, with names for the values that deserve one."""

from collections import Counter
from itertools import count

from .atoms import COMPARISONS, show
from .nodes import SELECTOR_OPS, TOKEN_OPS, Step

_LEVELS = [["in"], ["if"], ["and", "or"], [*COMPARISONS], ["+", "-"], ["%"], ["*", "/"], ["^"], ["not"], ["tight"]]
_BINDING = {op: level for level, ops in enumerate(_LEVELS) for op in ops}
_LONGEST = 72
_INPUTS = {"indices": "indices", "tokens_str": "tokens"} | {op: op for op in TOKEN_OPS[1:]}


class Formulas:
    """`definitions` has a name and a formula for each head, aggregate, named or long value, and for the output."""

    def __init__(self, steps: list[Step]) -> None:
        self.definitions: dict[int, tuple[str, str]] = {}
        self._texts: list[tuple[str, int]] = []
        self._taken = {"tokens", "indices", *TOKEN_OPS}
        self._uses: Counter[str] = Counter()
        last = len(steps) - 1
        output = self._fresh(steps[last].name or "out")
        heads = {step.operands[0] for step in steps if step.op == "aggregate"}
        for number, step in enumerate(steps):
            text, binding = self._write(step)
            # Selectors are written out wherever they are used, so that each head can be read alone.
            wanted = step.name and step.operands and step.op not in SELECTOR_OPS
            if number == last or wanted or number in heads or step.op == "aggregate" or self._is_long(step, text):
                stem = "sel" if step.op in SELECTOR_OPS else "agg" if step.op == "aggregate" else "val"
                name = output if number == last else self._fresh(step.name) if step.name else self._numbered(stem)
                self.definitions[number] = name, text
                if number not in heads or self._is_long(step, text):
                    text, binding = name, _BINDING["tight"]
            self._texts.append((text, binding))

    def _is_long(self, step: Step, text: str) -> bool:
        return len(text) > _LONGEST * (4 if step.op in SELECTOR_OPS else 1)

    def _fresh(self, name: str) -> str:
        if name in self._taken:
            return self._numbered(name + "_", 2)
        self._taken.add(name)
        return name

    def _numbered(self, stem: str, first: int = 1) -> str:
        number = next(i for i in count(max(first, self._uses[stem])) if f"{stem}{i}" not in self._taken)
        self._uses[stem] = number
        return self._fresh(f"{stem}{number}")

    def _operand(self, number: int, binding: int = 0) -> str:
        text, own = self._texts[number]
        return text if own >= binding else f"({text})"

    def _write(self, step: Step) -> tuple[str, int]:
        op, tight = step.op.removeprefix("selector "), _BINDING["tight"]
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
                return f"{self._operand(step.operands[0], _BINDING['or'])} in {_table(step.detail)}", _BINDING[op]
            case "if":
                condition, chosen, otherwise = (self._operand(i, _BINDING["or"]) for i in step.operands)
                return f"{chosen} if {condition} else {otherwise}", _BINDING[op]
            case "not" | "unary -" | "unary +":
                return ("not " if op == "not" else op[-1]) + self._operand(step.operands[0], tight), _BINDING["not"]
        if op in _INPUTS:
            return _INPUTS[op], tight
        # `and` and `or` share a level, which few readers expect, so their mixture gets brackets.
        left, right = step.operands
        binding = _BINDING[op]
        mixed = op in ("and", "or") and f" {'or' if op == 'and' else 'and'} " in parts[0]
        return f"{self._operand(left, binding + mixed)} {op} {self._operand(right, binding + 1)}", binding


def _table(table: object) -> str:
    if isinstance(table, dict):
        return "{" + ", ".join(f"{show(key)}: {show(value)}" for key, value in table.items()) + "}"
    return f"[{', '.join(map(show, table))}]" if isinstance(table, list) else show(str(table))
