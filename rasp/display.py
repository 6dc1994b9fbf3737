"""Values as text for a terminal."""

from collections.abc import Iterator, Sequence
from typing import Any

from .atoms import Atom, label, show
from .svg import columns

_LONGEST = 2000


def sequence(values: Sequence[Atom], in_full: bool = True) -> str:
    """Unless `in_full`, floats are rounded, and a value that is the same everywhere is written once."""
    texts = [
        show(round(atom, 3) if isinstance(atom, float) and abs(atom) > 0.01 and not in_full else atom)
        for atom in values
    ]
    if not in_full and len(texts) > 1 and len(set(texts)) == 1:
        return f"[{texts[0]}] * {len(texts)}"
    return f"[{', '.join(texts)}]"


def grid(tokens: Sequence[Atom], rows: Sequence[Sequence[bool]]) -> str:
    """A selector: a row for each query, and a column for each key."""
    labels = [label(token) for token in tokens]
    width = max([1, *map(columns, labels)])
    padded = [" " * (width - columns(text)) + text for text in labels]
    marks = {True: "1".rjust(width), False: ".".rjust(width)}
    lines = [f"{name} | {' '.join(marks[mark] for mark in row)}" for name, row in zip(padded, rows, strict=True)]
    return "\n".join([" " * (width + 3) + " ".join(padded), *lines])


def constant(value: Any) -> str:
    """An atom, a list or a dict, cut short if it is long."""
    text = ""
    for piece in _pieces(value, 0):
        text += piece
        if len(text) > _LONGEST:
            return text[:_LONGEST] + " …"
    return text


def _pieces(value: Any, depth: int) -> Iterator[str]:
    if not isinstance(value, list | dict):
        yield show(value) if isinstance(value, Atom) else f"<{value._kind.split()[-1]}>"
    elif depth > 20:
        yield "…"
    else:
        keyed = isinstance(value, dict)
        yield "{" if keyed else "["
        for i, item in enumerate(value):
            yield ", " * (i > 0) + (f"{show(item)}: " if keyed else "")
            yield from _pieces(value[item] if keyed else item, depth + 1)
        yield "}" if keyed else "]"
