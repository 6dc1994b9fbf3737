"""The `Runner`, which runs the algorithm's tasks and holds their results, and the one that uses the local disk.

A task is a generator function. Each value that it yields is stored at once, and comes back as a `Stored`.
An argument that is a `Stored` is loaded for the task, and one that is an `Each` is loaded one item at a time.
"""

import ctypes
import pickle
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..runtime.memory import Budget
from ..runtime.outputs import PathName
from ..runtime.progress import progress
from ..runtime.scratch import SpillFile
from ..runtime.threads import ordered_map, stop_if_abandoned, thread_count, using_threads

Task = Callable[..., Iterator[Any]]


class Stored(ABC):
    """A value that lies on disk or on a worker. It is freed with its last reference."""

    @abstractmethod
    def load(self) -> Any: ...


@dataclass(frozen=True)
class Each:
    """A task's argument that loads its values one at a time, each time that it is iterated."""

    items: Sequence[Stored]

    def __iter__(self) -> Iterator[Any]:
        return (item.load() for item in self.items)


@dataclass(frozen=True)
class Nth(Sequence[Stored]):
    """The output with this number from each of a stage's tasks: one partition's pieces of an exchange."""

    stage: Sequence[Sequence[Stored]]
    number: int

    def __len__(self) -> int:
        return len(self.stage)

    def __getitem__(self, task: Any) -> Any:
        return self.stage[task][self.number]


class Runner(ABC):
    """Runs tasks, and stores what they yield."""

    #: The memory for the tasks that one machine runs at once.
    budget: Budget
    #: The most tasks that it runs at once.
    slots: int

    @abstractmethod
    def map(
        self, action: str | None, task: Task, jobs: Sequence[tuple[Any, ...]], outputs: int, task_bytes: int = 0, /
    ) -> Sequence[Sequence[Stored]]:
        """Run `task` on each job's arguments, and return each run's `outputs` values, in the order of the jobs.

        `action` labels the progress bar. `task_bytes` is the memory that one run takes.
        """

    def run(self, task: Task, *arguments: Any, outputs: int = 1) -> Sequence[Stored]:
        """Run a task once, and return its outputs."""
        return self.map(None, task, [arguments], outputs)[0]


class DiskRunner(Runner):
    """Runs tasks on this process's threads, as many at once as fit in memory, and stores each stage in a file."""

    def __init__(self, budget: Budget, folder: PathName | None) -> None:
        self.budget, self.slots, self._folder = budget, budget.threads, folder
        self._inputs: SpillFile | None = None

    def map(
        self, action: str | None, task: Task, jobs: Sequence[tuple[Any, ...]], outputs: int, task_bytes: int = 0, /
    ) -> Sequence[Sequence[Stored]]:
        spill, self._inputs = SpillFile(self._folder), None
        at_once = min(thread_count(), max(self.budget.room // max(task_bytes, 1), 1))
        inner = thread_count() if at_once == 1 or len(jobs) == 1 else 1

        def run(job: tuple[Any, ...]) -> _Outputs:
            places = array("q")
            with using_threads(inner):
                for value in task(*(each.load() if isinstance(each, Stored) else each for each in job)):
                    stop_if_abandoned()
                    places.append(_store(spill, value))
                    del value
            release_memory()
            return _Outputs(spill, places)

        results = []
        with using_threads(at_once), progress(action, len(jobs), " parts") as advance:
            for result in ordered_map(run, jobs):
                results.append(result)
                advance(1)
        return results

    def put(self, values: Iterable[Any]) -> list[Stored]:
        """Store values that this process has made."""
        spill = self._inputs = self._inputs or SpillFile(self._folder)
        return [_OnDisk(spill, _store(spill, value)) for value in values]


@dataclass(frozen=True)
class _Outputs(Sequence[Stored]):
    """One task's outputs. An exchange has one for each pair of partitions, so only their places are kept."""

    spill: SpillFile
    places: Sequence[int]

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, number: Any) -> Any:
        return _OnDisk(self.spill, self.places[number])


@dataclass(frozen=True)
class _OnDisk(Stored):
    """A value that `_store` wrote at this place of a file."""

    spill: SpillFile
    start: int

    def load(self) -> Any:
        (count,) = self.spill.read(self.start, 1, np.int64).tolist()
        place, buffers = self.start + 8 * (count + 1), []
        for size in self.spill.read(self.start + 8, count, np.int64).tolist():
            buffers.append(self.spill.read(place, size))
            place += size
        return pickle.loads(buffers[0].data, buffers=[each.data for each in buffers[1:]])


def _store(spill: SpillFile, value: Any) -> int:
    """Write a value, and return its place. It has the number of buffers, their sizes, a pickle, and its arrays."""
    arrays: list[pickle.PickleBuffer] = []
    buffers = [memoryview(pickle.dumps(value, 5, buffer_callback=arrays.append)), *(each.raw() for each in arrays)]
    return spill.write(np.array([len(buffers), *(each.nbytes for each in buffers)], np.int64), *buffers)


def release_memory() -> None:
    """Return freed memory to the system. glibc keeps some for each thread, which would count against the cap."""
    with suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
