"""The transformer that a program describes: its layers, their heads, and what each computes."""

from dataclasses import dataclass, field
from typing import Any

from ...runtime.errors import NgramkitError
from ..graph.atoms import kind_of
from ..graph.expressions import Expression
from ..graph.nodes import SELECTOR_OPS, heads_of, plan
from .formulas import Formulas


@dataclass(frozen=True)
class Definition:
    """A named value in a listing: its step in the plan, its name, and its formula in RASP."""

    step: int
    name: str
    formula: str

    def __str__(self) -> str:
        return f"{self.name} = {self.formula}"

    def fields(self) -> dict[str, str]:
        """Return the definition as the JSON listing holds it."""
        return {"name": self.name, "formula": self.formula}


@dataclass(frozen=True)
class Head:
    """An attention head: one selector, and the aggregates of its layer that use it."""

    selector: Definition
    aggregates: list[Definition] = field(default_factory=list)


@dataclass(frozen=True)
class Layer:
    """A layer's heads, and the elementwise values computed after them. Layer 0 is the embedding, with no heads."""

    heads: list[Head]
    elementwise: list[Definition] = field(default_factory=list)


class Architecture:
    """The transformer that a program describes, as `compile` returns it. `str` lists what each layer computes.

    Args:
        program: An s-op or a selector.

    Attributes:
        layers: The number of layers.
        heads: The number of heads in each layer.

    Example:
        >>> from ngramkit import rasp
        >>> print(rasp.compile(rasp.length))
        length: 1 layer, with 1 head
        layer 1
          head 1        full_s = select(1, 1, ==)
                        one_over_length = aggregate(full_s, indicator(indices == 0))
          feed-forward  length = round(1 / one_over_length)
    """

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
        """Return one line with the program's name, its layers and their heads."""
        return f"{self._output.name}: {describe_layers(self.heads)}"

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
        """Return `layers`, `heads`, `embedding` and `flow`, which are what the JSON listing holds."""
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


def describe_layers(heads: list[int]) -> str:
    """Return a phrase such as "2 layers, with 2, 1 heads", given the number of heads in each layer."""
    if not heads:
        return "no layers"
    return f"{len(heads)} layer{'s' * (len(heads) > 1)}, with {', '.join(map(str, heads))} head{'s' * (heads != [1])}"


def _labelled(label: str, definitions: list[Definition]) -> list[str]:
    """Return a line of the listing for each definition, with `label` beside the first."""
    return [f"  {'' if i else label:<14}{definition}" for i, definition in enumerate(definitions)]
