"""How much memory and how many cores a run may take."""

import os
from collections.abc import Sequence
from contextlib import suppress
from math import ceil
from pathlib import Path
from typing import NamedTuple, Protocol

from rocpr_cli.support.errors import InputError
from rocpr_cli.support.scratch import ScratchFile

MB = 1 << 20
PROCESS = 170 * MB  # Python, the libraries, and the chunks in flight on two threads
IN_FLIGHT = 70 * MB  # the chunks' part of that, which is free before and after a scan
SMALLEST = 256 * MB
_PER_THREAD = 24 * MB
_SMALLEST_PART, _LARGEST_PART = MB // 8, 24 * MB
_PART_ROW_BYTES = 32

_WARNING_BYTES = 700
_MARGIN = 1.25  # the files to come may give more, and a larger budget shelves later


def _control_groups(controller: str, root: Path) -> set[Path]:
    """The folders of this process's group and all above it, under cgroup v2 and v1."""
    mounts = root / "sys/fs/cgroup"
    folders = {mounts, mounts / controller}
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                folders |= {mounts / controllers / above for above in (group, *group.parents)}
    return folders


def _numbers_in(*files: Path) -> list[int]:
    """Nothing, if a file is absent or says that there is no limit."""
    try:
        numbers = [int(word) for file in files for word in file.read_text().split()]
    except (OSError, ValueError):
        return []
    return numbers if all(number > 0 for number in numbers) else []


def machine_memory(root: Path = Path("/")) -> int:
    try:
        limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    except (AttributeError, ValueError, OSError):
        import psutil

        limits = [psutil.virtual_memory().total]
    for group in _control_groups("memory", root):
        limits += _numbers_in(group / "memory.max") + _numbers_in(group / "memory.limit_in_bytes")
    return min(limits)


def machine_cores(root: Path = Path("/")) -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    limits = [len(affinity(0)) if affinity else os.cpu_count() or 1]
    for group in _control_groups("cpu", root):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            if len(quota := _numbers_in(*(group / file for file in files))) == 2:
                limits.append(ceil(quota[0] / quota[1]))
    return min(limits)


class Budget(NamedTuple):
    """The bytes of memory, and the cores, that a run may use."""

    memory: int
    cores: int

    @classmethod
    def of(cls, memory: int | None, cores: int | None) -> "Budget":
        return cls(memory or machine_memory() // 2, cores or machine_cores())

    @property
    def threads(self) -> int:
        return min(self.cores, max(2, self.memory // (8 * _PER_THREAD)))

    @property
    def for_rows(self) -> int:
        """A budget too small for the process itself still shrinks the rows' share."""
        return max(self.memory - PROCESS - (self.threads - 2) * _PER_THREAD, self.memory // 4)

    @property
    def partition_bytes(self) -> int:
        """Of the data that a thread takes at once. Working on it takes several times as much."""
        return min(max(self.for_rows // (10 * self.threads), _SMALLEST_PART), _LARGEST_PART)

    @property
    def partition_rows(self) -> int:
        return self.partition_bytes // _PART_ROW_BYTES

    @property
    def for_cache(self) -> int:
        """What the parts that no thread is working on may take."""
        return max(self.for_rows // 8, self.for_rows // 2 - 8 * _LARGEST_PART)

    @property
    def for_small_things(self) -> int:
        """What the files of a pool or a batch may keep in memory before it goes to disk."""
        return (max(self.memory, SMALLEST) - PROCESS) // 8

    def allows(self, size: float) -> bool:
        return size <= max(self.memory, SMALLEST) - PROCESS

    def reserve(self, title: str, purpose: str, size: float, is_partial: bool = False) -> None:
        """Refuse work that cannot spill and would not fit."""
        if not self.allows(size):
            needed = f"{ceil((size + PROCESS) / (64 * MB)) * 64}M"
            refusal = OverBudget(
                title,
                f"{purpose} cannot spill to disk, and needs"
                f" {'more than' if is_partial else 'about'}"
                f" {needed} of memory where the budget is {max(self.memory // MB, 1)}M; raise"
                " --memory",
            )
            refusal.size = size
            raise refusal


class OverBudget(InputError):
    """Work that needs more memory than the budget has."""

    size = 0.0  # the bytes that it asked for


class SizedResults(Protocol):
    """A table of results."""

    @property
    def kept_bytes(self) -> int: ...

    @property
    def detail_bytes(self) -> int: ...

    def spill_details(self, scratch: ScratchFile) -> None: ...


class BatchMemory:
    """Shelves what only a few results are asked for, and refuses a batch if the rest won't fit."""

    def __init__(self, files: int, budget: Budget) -> None:
        self.files = files
        self.budget = budget
        self.done = 0
        self.details = 0
        self.kept = 0
        self.scratch: ScratchFile | None = None

    def admit(self, name: str, tables: Sequence[SizedResults], warnings: int) -> None:
        if self.files == 1:
            return
        self.done += 1
        self.kept += _WARNING_BYTES * warnings
        for table in tables:
            self.kept += table.kept_bytes
            self.details += table.detail_bytes
            if self.details > self.budget.for_small_things:
                self.scratch = self.scratch or ScratchFile()
                table.spill_details(self.scratch)
        if not self.budget.allows(self.kept - IN_FLIGHT):
            purpose = f"a report on {self.files:,} files like this one"
            self.budget.reserve(name, purpose, _MARGIN * self.kept * self.files / self.done)
