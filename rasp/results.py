"""What an experiment found, as text, JSON and a page."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ..runtime.errors import NgramkitError
from ..runtime.jsontext import strict_json
from ..runtime.outputs import PathName, suffixes, writing
from .atoms import Atom
from .settings import Settings

FORMAT_VERSION = 1
DASH = "-"


@dataclass(frozen=True)
class Run:
    """One encoder, and its accuracy on the test inputs."""

    heads: list[int]
    token_accuracy: float
    sequence_accuracy: float
    epochs: int
    parameters: int
    processor_seconds: float


@dataclass(frozen=True)
class HeadResult:
    """A selector and its learned head. Layers and heads count from 1. The matrices are for the example."""

    layer: int
    head: int
    selector: str
    agreement: float
    uniform_agreement: float
    marks: list[list[int]]
    weights: list[list[float]]


@dataclass(frozen=True)
class Example:
    """A test input. The answers leave out the start token."""

    tokens: list[Atom]
    expected: list[Atom]
    predicted: list[Atom]


@dataclass(frozen=True)
class Result:
    """`layer_fewer` and `head_fewer` are None where they were not asked for, or where none would remain."""

    name: str
    settings: Settings
    ablated: bool
    test_inputs: int
    baseline_accuracy: float
    compiled: Run
    layer_fewer: Run | None
    head_fewer: Run | None
    agreement: float
    uniform_agreement: float
    attention: list[HeadResult]
    example: Example

    def __str__(self) -> str:
        return "\n\n".join([align(self.accuracy_rows()), align(self.agreement_rows()), self.method()])

    def accuracy_rows(self) -> list[list[str]]:
        rows = [[self.name, "heads", "token accuracy", "sequence accuracy", "epochs"]]
        smaller = {"a layer fewer": self.layer_fewer, "a head fewer": self.head_fewer} if self.ablated else {}
        for title, run in {"compiled size": self.compiled, **smaller}.items():
            if run is None:
                rows.append([title, *[DASH] * 4])
            else:
                shares = map(percent, (run.token_accuracy, run.sequence_accuracy))
                rows.append([title, ",".join(map(str, run.heads)), *shares, str(run.epochs)])
        return [*rows, ["commonest answer", "", percent(self.baseline_accuracy), "", ""]]

    def agreement_rows(self) -> list[list[str]]:
        named: dict[str, HeadResult | Result] = {f"layer {h.layer}, head {h.head}": h for h in self.attention}
        return [["attention", "agreement", "if uniform"]] + [
            [title, f"{each.agreement:.2f}", f"{each.uniform_agreement:.2f}"]
            for title, each in (named | {"mean": self}).items()
        ]

    def method(self) -> str:
        s = self.settings
        pull = f"attention loss {s.attention_loss:g}" if s.attention_loss else "no attention loss"
        return (
            f"Width {s.width}, {s.examples:,} examples of up to {s.max_length} tokens over {len(s.alphabet())} symbols,"
            f" {pull}, seed {s.seed}. Tested on {self.test_inputs:,} inputs that training never saw."
        )

    def to_dict(self) -> dict[str, Any]:
        return {"version": FORMAT_VERSION, **asdict(self)}

    def save(self, path: PathName) -> None:
        """As a page (.html) or as .json."""
        from .report_page import render_report

        text = render_report(self) if format_of(path, ".html", ".json") == ".html" else strict_json(self.to_dict())
        with writing(path) as file:
            file.write(text.encode() + b"\n")


def format_of(path: PathName, *choices: str) -> str:
    if suffixes(path)[0] not in choices:
        raise NgramkitError(f"the name of the output must end in {' or '.join(choices)}")
    return suffixes(path)[0]


def percent(share: float) -> str:
    """Rounded down, so that 100% means no mistakes."""
    return f"{int(share * 10_000 + 1e-6) / 100:.2f}%"


def align(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip() for first, *rest in rows
    )
