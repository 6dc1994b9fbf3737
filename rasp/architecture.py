"""The transformer that a program describes: its layers, their heads, and what each computes."""

from dataclasses import dataclass, field
from typing import Any

from ..runtime.errors import NgramkitError
from .atoms import kind_of
from .expressions import Expression
from .formulas import Formulas
from .nodes import SELECTOR_OPS, heads_of, plan


@dataclass(frozen=True)
class Definition:
    step: int
    name: str
    formula: str

    def __str__(self) -> str:
        return f"{self.name} = {self.formula}"

    def fields(self) -> dict[str, str]:
        return {"name": self.name, "formula": self.formula}


@dataclass(frozen=True)
class Head:
    selector: Definition
    aggregates: list[Definition] = field(default_factory=list)


@dataclass(frozen=True)
class Layer:
    """Attention, and then what is computed at each position. Layer 0 is the embedding, and has no heads."""

    heads: list[Head]
    elementwise: list[Definition] = field(default_factory=list)


class Architecture:
    """`layers` is a number and `heads` has a number for each layer. `str` lists what each computes."""

    def __init__(self, program: Expression) -> None:
        if not isinstance(program, Expression):
            raise NgramkitError(f"the program must be an s-op or a selector, not {kind_of(program)}")
        self._steps = steps = plan(program._node)
        selectors = heads_of(steps)
        self.layers = len(selectors)
        self.heads = [len(layer) for layer in selectors]
        formulas = Formulas(steps)
        definitions = {step: Definition(step, *named) for step, named in formulas.definitions.items()}
        self._definitions = list(definitions.values())
        self._output = definitions[len(steps) - 1]
        self._stages = [Layer([Head(definitions[step]) for step in layer]) for layer in [[], *selectors]]
        by_selector = {(i, head.selector.step): head for i, stage in enumerate(self._stages) for head in stage.heads}
        in_heads = {step for _, step in by_selector}
        for number, definition in definitions.items():
            step = steps[number]
            if step.op == "aggregate":
                by_selector[step.depth, step.operands[0]].aggregates.append(definition)
            elif number not in in_heads:
                self._stages[step.depth].elementwise.append(definition)

    def summary(self) -> str:
        if not self.layers:
            return f"{self._output.name}: no layers"
        heads = f"{', '.join(map(str, self.heads))} head{'s' * (self.heads != [1])}"
        return f"{self._output.name}: {self.layers} layer{'s' * (self.layers > 1)}, with {heads}"

    def __str__(self) -> str:
        lines = [self.summary()]
        for number, stage in enumerate(self._stages):
            if stage.heads or stage.elementwise:
                lines.append(f"layer {number}" if number else "embedding")
            for place, head in enumerate(stage.heads, 1):
                lines += _labelled(f"head {place}", [head.selector, *head.aggregates])
            lines += _labelled("feed-forward" if number else "", stage.elementwise)
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        """What `rasp compile --format json` prints."""
        stages = [
            {
                "heads": [
                    {"selector": head.selector.fields(), "aggregates": [each.fields() for each in head.aggregates]}
                    for head in stage.heads
                ],
                "elementwise": [each.fields() for each in stage.elementwise],
            }
            for stage in self._stages
        ]
        return {"layers": self.layers, "heads": self.heads, "embedding": stages[0]["elementwise"], "flow": stages[1:]}

    def _is_selector(self, definition: Definition) -> bool:
        return self._steps[definition.step].op in SELECTOR_OPS


def _labelled(label: str, definitions: list[Definition]) -> list[str]:
    return [f"  {'' if i else label:<14}{definition}" for i, definition in enumerate(definitions)]
