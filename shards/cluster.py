"""Run tasks on Dask, which schedules them, moves their results, and redoes what a lost worker held."""

import asyncio
import operator
import os
import pickle
import stat
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from itertools import accumulate, islice
from typing import Any

from distributed import Future, as_completed

from ..corpora.text_source import TextSource
from ..runtime.errors import NgramkitError
from ..runtime.memory import LEAST_ROOM, Budget
from ..runtime.progress import progress
from ..runtime.threads import using_threads
from ..runtime.version import VERSION
from .runners import Each, Runner, Stored, Task

WORKER_SECONDS = 15
PART_BYTES = 32 << 20
#: What a file is taken to cost, where small ones share a task: so many times its size, and so much more to open it.
_EXPANSION, _BYTES_PER_FILE = 4, 1 << 15
#: A task's own arrays get this part of its share of a worker's memory. Dask holds its inputs and outputs.
_SHARE = 3
_UNLIMITED_WORKER = 8 << 30
_IDLE_WORKER = 300 << 20
#: The memory that a worker with one thread needs to do any work.
SMALLEST_WORKER = _IDLE_WORKER + _SHARE * LEAST_ROOM


@dataclass(frozen=True)
class _Remote(Stored):
    """A value that a worker holds.

    Values travel as pickles, so that Dask knows their size, and the arrays in them come out aligned.
    """

    future: Any

    def load(self) -> Any:
        return pickle.loads(self.future.result())


class _Pickled(Stored):
    """A value that has reached a task, and is unpickled only when the task needs it."""

    def __init__(self, content: bytes) -> None:
        self.content = content

    def load(self) -> Any:
        return pickle.loads(self.content)


def _run(call: bytes, *inputs: Any) -> list[bytes]:
    """Run a pickled task on a worker, with `inputs` in the places of its stored arguments."""
    task, arguments, places = pickle.loads(call)
    for place, each in zip(places, inputs, strict=True):
        arguments[place] = Each(list(map(_Pickled, each))) if isinstance(each, list) else pickle.loads(each)
    with using_threads(1):
        return [pickle.dumps(value, 5) for value in task(*arguments)]


class Cluster(Runner):
    """A runner whose tasks go to a Dask client's workers."""

    def __init__(self, client: Any, memory_setting: str = "a worker's --memory-limit") -> None:
        """Check the workers. `memory_setting` is what a message calls the setting that limits their memory."""
        self._client, self.slots = client, 1
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except (TimeoutError, asyncio.TimeoutError):
            raise NgramkitError("the scheduler has no workers: start some with 'dask worker'") from None
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        capacities = (
            ((each["memory_limit"] or _UNLIMITED_WORKER) - _IDLE_WORKER, each["nthreads"]) for each in workers
        )
        free, threads = min(capacities, key=lambda pair: pair[0] / pair[1])
        scale = _SHARE * threads
        # To Dask, M is a million.
        self.budget = Budget(free // scale, _IDLE_WORKER, memory_setting, scale, unit="MiB")
        self.budget.require(LEAST_ROOM, "any work")
        self._ahead = 2 * sum(each["nthreads"] for each in workers)
        for worker, found in client.run(metadata.version, "ngramkit", on_error="return").items():
            if found != VERSION and not _is_lost(found):
                raise NgramkitError(f"the worker {worker} needs ngramkit {VERSION} installed")

    def map(
        self, action: str | None, task: Task, jobs: Sequence[tuple[Any, ...]], outputs: int, room: int = 0
    ) -> Sequence[Sequence[Stored]]:
        results = []
        for job in jobs:
            whole = self._submit(task, job)
            results.append(list(map(_Remote, self._client.map(operator.getitem, [whole] * outputs, range(outputs)))))
        with progress(action, len(jobs), " parts") as advance:
            for future in as_completed([each[0].future for each in results], loop=self._client.loop):
                if future.status != "finished":
                    future.result()
                advance(1)
        return results

    def stream(self, action: str | None, task: Task, jobs: Sequence[tuple[Any, ...]]) -> Iterator[Any]:
        """Yield all that the task yields for each job, in order. Only a few jobs run ahead of the reader."""
        pending: deque[Any] = deque()
        with progress(action, len(jobs), " parts") as advance:
            for job in (*jobs, *[None] * self._ahead):
                pending.append(None if job is None else self._submit(task, job))
                if len(pending) > self._ahead and (future := pending.popleft()):
                    yield from map(pickle.loads, future.result())
                    advance(1)

    def put(self, value: Any) -> Stored:
        """Send a value to the cluster. The scheduler keeps a copy, so that no lost worker takes it away."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return _Remote(self._client.submit(bytes, pickle.dumps(value, 5), pure=False))

    def split(self, text: TextSource, join: bool = False, whole_files: bool = False) -> list[TextSource]:
        """Cut a text's files into parts that workers can read, each of which knows the number of its first record.

        A part is one file or a range of it, unless `join` lets small files share one. `whole_files` cuts none.
        """
        seen = self._seen_by_all(text.paths)
        files = [part._replace(path=path) for part, (path, _) in zip(text.files, seen, strict=True)]
        groups = [replace(text, files=tuple(files[each])) for each in _groups([size for _, size in seen])]
        by_file: list[list[TextSource]] = []
        longest = 1 << 62 if whole_files else PART_BYTES
        for start, found in self.stream("opening", _split, [(group, longest) for group in groups]):
            if start:
                text.warn_of_mistakes(start)
            by_file.append(found)
        # A range's records are counted so that the next range can number its own.
        counts = self.stream("finding lines", _count_records, [(part,) for found in by_file for part in found[:-1]])
        parts, sizes = [], []
        for found, (_, size) in zip(by_file, seen, strict=True):
            firsts = accumulate(islice(counts, len(found) - 1), initial=1)
            parts += [replace(part, files=(part.files[0]._replace(first_line=next(firsts)),)) for part in found]
            sizes += [PART_BYTES if found[1:] else size] * len(found)
        if not join:
            return parts
        return [replace(parts[each.start], files=tuple(p.files[0] for p in parts[each])) for each in _groups(sizes)]

    def seen_by_all(self, name: str) -> str:
        """Return a file's absolute path, once every worker has found it there."""
        return self._seen_by_all([name])[0][0]

    def _seen_by_all(self, names: list[str]) -> list[tuple[str, int]]:
        """Return each file's absolute path and its size, once every worker has found them all."""
        paths = list(map(os.path.abspath, names))
        answers = self._client.run(_statuses, paths, on_error="return")
        answers = {worker: each for worker, each in answers.items() if not _is_lost(each)}
        sizes = [0] * len(paths)
        for i, (name, path) in enumerate(zip(names, paths, strict=True)):
            for worker, answer in answers.items():
                if isinstance(answer[i], str):
                    raise NgramkitError(f"the worker {worker} cannot see {path}: {answer[i]}")
                is_plain, sizes[i] = answer[i]
                if not is_plain:
                    raise NgramkitError(f"workers read their own input, so {name} must be a plain file")
            if any(answer[i][1] != sizes[i] for answer in answers.values()):
                raise NgramkitError(f"the workers see files of different sizes at {path}")
        return list(zip(paths, sizes, strict=True))

    def _submit(self, task: Task, job: tuple[Any, ...]) -> Future:
        """Start a task, and tell Dask which stored values it waits for."""
        places = [i for i, each in enumerate(job) if isinstance(each, Stored | Each)]
        inputs = [[item.future for item in job[i].items] if isinstance(job[i], Each) else job[i].future for i in places]
        call = pickle.dumps((task, [None if i in places else each for i, each in enumerate(job)], places), 5)
        key = f"{task.__name__.strip('_')}-{os.urandom(16).hex()}"
        return self._client.submit(_run, call, *inputs, key=key)


def _statuses(paths: list[str]) -> list[tuple[bool, int] | str]:
    """Return whether each file is a plain one, and its size; or why it cannot be seen. This runs on a worker."""
    found: list[tuple[bool, int] | str] = []
    for path in paths:
        try:
            status = os.stat(path)
            found.append((stat.S_ISREG(status.st_mode), status.st_size))
        except OSError as error:
            found.append(str(error.strerror))
    return found


def _groups(sizes: list[int]) -> Iterator[slice]:
    """Cut a list of files into runs that are worth a task each, given their sizes on disk."""
    start = total = 0
    for i, size in enumerate(sizes):
        cost = _EXPANSION * size + _BYTES_PER_FILE
        if total and total + cost > PART_BYTES:
            yield slice(start, i)
            start, total = i, 0
        total += cost
    if total:
        yield slice(start, len(sizes))


def _split(group: TextSource, size: int) -> Iterator[object]:
    for part in group.files:
        yield replace(group, files=(part,)).split(size)


def _count_records(part: TextSource) -> Iterator[int]:
    yield part.count_records()


def _is_lost(answer: object) -> bool:
    """Return whether this is the failure to reach a worker, rather than its answer."""
    return isinstance(answer, OSError) and answer.filename is None
