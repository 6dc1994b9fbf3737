"""The stack on which the interpreter runs, so that no program can overflow Python's own."""

from collections.abc import Generator
from typing import Any

from ...runtime.errors import NgramkitError
from ..graph import limits
from ..graph.nodes import current_place, located

#: A generator that interprets one node of the syntax tree. It yields (place, task) for each child that it needs, is
#: sent that child's value, and returns its own. A task with no children starts with `yield from ()`.
Task = Generator[Any, Any, Any]


class TaskStack:
    """Runs nested tasks without recursion, and stops a program that takes too many steps."""

    def __init__(self) -> None:
        self._steps = 0

    def count_steps(self, steps: int) -> None:
        """Add to the count of steps taken, and raise if that passes the limit."""
        self._steps += steps
        limits.require(self._steps, limits.BUILD_STEPS, "building this program", "steps")

    def run(self, place: str | None, task: Task) -> Any:
        """Run `task` and all the tasks that it yields, and return its value. An error gets its place in the source."""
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
                    self.count_steps(1)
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
