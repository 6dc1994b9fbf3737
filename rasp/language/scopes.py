"""Scopes, which map a program's names to their values."""

import difflib
from collections import ChainMap
from dataclasses import replace
from typing import Any

from ...runtime.errors import NgramkitError, quoted
from ..graph import limits
from ..graph.expressions import Expression
from ..graph.nodes import current_place
from .predefined_names import NAMES

_MISSPELLINGS = {"true": "True", "false": "False"}


class Scope:
    """The names of a file, a call or a comprehension. A scope also sees the names of the scopes around it."""

    def __init__(self, file: str, outer: "Scope | None" = None) -> None:
        self.file = file
        self.names: dict[str, Any] = {}
        self._visible: ChainMap[str, Any] = (outer._visible if outer else ChainMap(NAMES)).new_child(self.names)

    def inner(self) -> "Scope":
        """Return a new scope inside this one."""
        limits.require(len(self._visible.maps) - 1, limits.NESTING, "the nesting here", "levels")
        return Scope(self.file, self)

    def get(self, name: str) -> Any:
        """Return the value of `name`. If it is not defined, the error suggests a similar name."""
        try:
            value = self._visible[name]
        except KeyError:
            close = (
                [_MISSPELLINGS[name]]
                if name in _MISSPELLINGS
                else difflib.get_close_matches(name, self._visible, 1, 0.7)
            )
            advice = f"; did you mean {quoted(close[0])}?" if close else ""
            raise NgramkitError(f"{quoted(name)} is not defined{advice}") from None
        if isinstance(value, Expression) and value._node.place is None:
            # If `tokens_int` fails on an input, the place to blame is where the program mentions it.
            return type(value)(replace(value._node, place=current_place.get()))
        return value

    def set(self, name: str, value: Any) -> None:
        """Bind `name` to `value`. An s-op or a selector takes the name, for listings."""
        self.names[name] = value.named(name) if isinstance(value, Expression) else value

    def public(self) -> dict[str, Any]:
        """Return the names that `load` takes from a file: all but `out` and those that start with `_`."""
        return {name: value for name, value in self.names.items() if not name.startswith("_") and name != "out"}
