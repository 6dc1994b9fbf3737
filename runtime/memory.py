"""How much memory a job may take."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from ..runtime.errors import NgramkitError, warn
from ..runtime.threads import thread_count
from .errors import setting

Size = int | str
MEMORY_SETTING = setting("memory")

_MEGABYTE = 1 << 20
#: Kept for what is loaded later: modules, and the compiler's process when a kernel has to be compiled.
_RESERVE = 190 * _MEGABYTE
LEAST_ROOM = 64 * _MEGABYTE
_ROOM_A_THREAD = 64 * _MEGABYTE
_UNITS = "bkmgtpezy"
_PROC, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


class TooLittleMemory(Exception):
    """A task's report of the room that it needs, and what for."""

    def __init__(self, room: int, purpose: str) -> None:
        super().__init__(room, purpose)
        self.room, self.purpose = room, purpose


@dataclass
class Budget:
    #: The bytes that our own arrays may take at once.
    room: int
    #: What the rest of the process takes. The cap is the sum of the two.
    overhead: int = 0
    #: What a message calls the setting that made the cap. None stands for all the available memory.
    source: str | None = None
    #: How much of the cap each byte of room takes.
    scale: int = 1
    #: Whether the cap grows, with a warning, when it is too small. That of `lmplz -S` does.
    is_soft: bool = False
    most_threads: int = field(default_factory=thread_count)

    @classmethod
    def within(cls, cap: int | None, source: str = MEMORY_SETTING, is_soft: bool = False) -> "Budget":
        """For a cap on the whole process's resident memory, in bytes. One above what is available is no cap."""
        resident, available = psutil.Process().memory_info().rss, available_memory()
        room = available * 9 // 10 - _RESERVE
        if cap is None or cap - resident - _RESERVE > max(room, LEAST_ROOM):
            return cls(max(room, LEAST_ROOM), resident + _RESERVE)
        budget = cls(cap - resident - _RESERVE, resident + _RESERVE, source, is_soft=is_soft)
        budget.require(LEAST_ROOM, "any work")
        return budget

    def require(self, room: int, purpose: str) -> None:
        if room <= self.room:
            return
        # The margin allows for a next run that starts a little larger.
        workable = f"{math.ceil((self.overhead + self.scale * room) / _MEGABYTE / 10 + 1) * 10}M"
        if self.is_soft:
            warn(f"{self.source} is too small for {purpose}: using {workable}")
            self.room = room
        elif self.source:
            raise NgramkitError(f"{self.source} is too small for {purpose}: give it at least {workable}")
        else:
            raise NgramkitError(f"the available memory is too small for {purpose}: this needs {workable}")

    def hold(self, size: int) -> None:
        """Set room aside for something that stays to the end."""
        self.room, self.overhead = self.room - size, self.overhead + size

    @property
    def threads(self) -> int:
        return min(self.most_threads, max(self.room // _ROOM_A_THREAD, 1))


def parse_size(size: Size, default_unit: str = "b") -> int:
    """Bytes, from such as 500M, 1.5GiB or 80%. Units are powers of 1024."""
    match = re.fullmatch(rf"(\d+\.?\d*|\.\d+) ?(?:(%)|([{_UNITS}])(?:i?b)?)?", str(size).lower().strip())
    if not match or len(match[1]) > 20:
        raise NgramkitError(f"cannot read the size {size!r}: write one such as 500M, 2G or 80%")
    if match[2]:
        return int(float(match[1]) / 100 * min([psutil.virtual_memory().total, *(cap for cap, _ in _containers())]))
    return int(float(match[1]) * 1024 ** _UNITS.index(match[3] or default_unit))


def available_memory() -> int:
    """What can be taken without swapping, or being killed by a container's limit."""
    return int(min([psutil.virtual_memory().available, *(cap - used for cap, used in _containers())]))


def _containers() -> list[tuple[int, int]]:
    """The limit of each control group that we are in, of either version, and its use less its cached files."""
    found = []
    with suppress(OSError):
        for line in _PROC.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers:
                root, names, cached = _CGROUPS, ("memory.max", "memory.current"), "(?:in)?active_file"
            elif "memory" in controllers.split(","):
                root, names = _CGROUPS / "memory", ("memory.limit_in_bytes", "memory.usage_in_bytes")
                cached = "total_(?:in)?active_file"
            else:
                continue
            group = Path(path.lstrip("/"))
            for folder in (root / each for each in (group, *group.parents)):
                with suppress(OSError, ValueError):  # No such group is mounted, or its limit is "max".
                    cap, used = (int((folder / name).read_text()) for name in names)
                    files = re.findall(rf"(?m)^{cached} (\d+)", (folder / "memory.stat").read_text())
                    found.append((cap, used - sum(map(int, files))))
    return found
