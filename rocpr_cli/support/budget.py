"""How much memory and how many cores an evaluation may use, and how the memory is divided."""

import os
from collections.abc import Sequence
from contextlib import suppress
from math import ceil
from pathlib import Path
from typing import NamedTuple, Protocol

from rocpr_cli.support.errors import InputError
from rocpr_cli.support.scratch import ScratchFile

MB = 1 << 20
PROCESS_BYTES = 170 * MB  # Python, the libraries, and the chunks being parsed on two threads
IN_FLIGHT_BYTES = 70 * MB  # the chunks' share of that, which is free before and after a scan
MIN_BUDGET = 256 * MB  # work that fits in this is never refused
_THREAD_BYTES = 24 * MB
_MIN_PARTITION_BYTES = MB // 8
_MAX_PARTITION_BYTES = 24 * MB
_ROW_BYTES = 32  # of a typical row in a partition
_WARNING_BYTES = 700
_ESTIMATE_MARGIN = 1.25  # later files may give more results, and a larger budget spills later


class Budget(NamedTuple):
    """The memory and the cores that an evaluation may use.

    The properties divide the memory among its uses. Rows beyond their share spill to disk, and
    work that cannot spill calls `reserve` first.

    Attributes
    ----------
    memory : int
        Bytes for the whole process, Python and the libraries included.
    cores : int
        The most threads, or worker processes, to use at once.
    """

    memory: int
    cores: int

    @classmethod
    def of(cls, memory: int | None, cores: int | None) -> "Budget":
        """Return a budget that defaults to half of the machine's memory and all of its cores."""
        return cls(memory or machine_memory() // 2, cores or machine_cores())

    @property
    def threads(self) -> int:
        """The number of threads to use: one for each core, or fewer if memory is short."""
        return min(self.cores, max(2, self.memory // (8 * _THREAD_BYTES)))

    @property
    def for_rows(self) -> int:
        """The bytes left for rows. It shrinks even in a budget too small for the process itself."""
        spare = self.memory - PROCESS_BYTES - (self.threads - 2) * _THREAD_BYTES
        return max(spare, self.memory // 4)

    @property
    def partition_bytes(self) -> int:
        """The size to aim for in a partition. Working on one takes several times as much."""
        size = self.for_rows // (10 * self.threads)
        return min(max(size, _MIN_PARTITION_BYTES), _MAX_PARTITION_BYTES)

    @property
    def partition_rows(self) -> int:
        """The number of decoded rows to aim for in a partition."""
        return self.partition_bytes // _ROW_BYTES

    @property
    def for_cache(self) -> int:
        """The bytes for partitions that no thread is working on."""
        return max(self.for_rows // 8, self.for_rows // 2 - 8 * _MAX_PARTITION_BYTES)

    @property
    def for_file_details(self) -> int:
        """The bytes that the files of a pool or a batch may keep in memory, before they spill."""
        return (max(self.memory, MIN_BUDGET) - PROCESS_BYTES) // 8

    @property
    def is_ample(self) -> bool:
        """Whether a couple of hundred MB may go on speed alone."""
        return self.memory >= 4 * MIN_BUDGET

    def allows(self, size: float) -> bool:
        """Return whether `size` bytes fit beside the process itself."""
        return size <= max(self.memory, MIN_BUDGET) - PROCESS_BYTES

    def reserve(self, title: str, purpose: str, size: float, is_partial: bool = False) -> None:
        """Check that work which cannot spill will fit. Nothing is set aside.

        Parameters
        ----------
        title : str
            The file to name in the error.
        purpose : str
            The work, as the subject of a sentence: "reading a workbook".
        size : float
            The bytes that it needs.
        is_partial : bool, default False
            Whether `size` counts only what has been read so far.

        Raises
        ------
        OverBudget
            If it does not fit. The message says how much memory would do.
        """
        if self.allows(size):
            return
        needed_mb = ceil((size + PROCESS_BYTES) / (64 * MB)) * 64
        error = OverBudget(
            title,
            f"{purpose} cannot spill to disk, and needs {'more than' if is_partial else 'about'}"
            f" {needed_mb}M of memory where the budget is {max(self.memory // MB, 1)}M; raise"
            " --memory",
        )
        error.size = size
        raise error


class OverBudget(InputError):
    """Some work needs more memory than the budget has."""

    size = 0.0  # the bytes that it asked for


class SizedResults(Protocol):
    """What `BatchMemory` needs of a table of results."""

    @property
    def kept_bytes(self) -> int:
        """The size of what must stay in memory."""

    @property
    def detail_bytes(self) -> int:
        """The size of what `spill_details` can move to disk."""

    def spill_details(self, scratch: ScratchFile) -> None:
        """Move to disk what is seldom read."""


class BatchMemory:
    """Keeps the results of a batch within the budget, by spilling their details to disk."""

    def __init__(self, file_count: int, budget: Budget) -> None:
        self.file_count = file_count
        self.budget = budget
        self.files_done = 0
        self.details_size = 0
        self.kept_size = 0
        self.scratch: ScratchFile | None = None

    def add(self, file_name: str, tables: Sequence[SizedResults], warning_count: int) -> None:
        """Count one file's results. Raise `OverBudget` once what cannot spill no longer fits."""
        if self.file_count == 1:
            return
        self.files_done += 1
        self.kept_size += _WARNING_BYTES * warning_count
        for table in tables:
            self.kept_size += table.kept_bytes
            self.details_size += table.detail_bytes
            if self.details_size > self.budget.for_file_details:
                self.scratch = self.scratch or ScratchFile()
                table.spill_details(self.scratch)
        if not self.budget.allows(self.kept_size - IN_FLIGHT_BYTES):
            purpose = f"a report on {self.file_count:,} files like this one"
            final_size = _ESTIMATE_MARGIN * self.kept_size * self.file_count / self.files_done
            self.budget.reserve(file_name, purpose, final_size)


def machine_memory(root: Path = Path("/")) -> int:
    """Return the bytes of physical memory, or a container's limit if that is lower."""
    try:
        limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    except (AttributeError, ValueError, OSError):
        import psutil

        limits = [psutil.virtual_memory().total]
    for folder in _cgroup_folders("memory", root):
        for file in ("memory.max", "memory.limit_in_bytes"):
            limits += _read_limits(folder / file)
    return min(limits)


def machine_cores(root: Path = Path("/")) -> int:
    """Return the number of cores that this process may use, within any container's CPU quota."""
    affinity = getattr(os, "sched_getaffinity", None)
    limits = [len(affinity(0)) if affinity else os.cpu_count() or 1]
    for folder in _cgroup_folders("cpu", root):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            numbers = _read_limits(*(folder / file for file in files))
            if len(numbers) == 2:
                quota, period = numbers
                limits.append(ceil(quota / period))
    return min(limits)


def _cgroup_folders(controller: str, root: Path) -> set[Path]:
    """Return the folders of this process's Linux cgroup and its ancestors, under v2 and v1."""
    mounts = root / "sys/fs/cgroup"
    folders = {mounts, mounts / controller}
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                folders |= {mounts / controllers / level for level in (group, *group.parents)}
    return folders


def _read_limits(*files: Path) -> list[int]:
    """Return the numbers in cgroup files, or none if a file is absent or sets no limit."""
    try:
        numbers = [int(word) for file in files for word in file.read_text().split()]
    except (OSError, ValueError):
        return []
    return numbers if all(number > 0 for number in numbers) else []
