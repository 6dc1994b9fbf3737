"""Run a tree-walking interpreter within limits, on a stack of its own so that no program overflows Python's."""

from collections.abc import Generator
from typing import Any

from ..runtime.errors import NgramkitError
from . import limits
from .nodes import current_place, located

#: The work on one piece of syntax. It yields (place, task) for each part, and is sent that part's value.
Task = Generator[Any, Any, Any]


class Machine:
    def __init__(self) -> None:
        self._steps = 0

    def spend(self, steps: int) -> None:
        self._steps += steps
        limits.require(self._steps, limits.BUILD_STEPS, "building this program", "steps")

    def run(self, place: str | None, task: Task) -> Any:
        self._steps = 0
        stack, value = [(place, task)], None
        before = current_place.get()
        try:
            while stack:
                place, task = stack[-1]
                current_place.set(place)
                try:
                    stack.append(task.send(value))
                    value = None
                    self.spend(1)
                except StopIteration as stop:
                    stack.pop()
                    value = stop.value
            return value
        except NgramkitError as error:
            raise located(error, place) from None
        finally:
            for _, unfinished in reversed(stack):
                unfinished.close()
            current_place.set(before)
