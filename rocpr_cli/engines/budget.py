"""How much memory and how many cores a run may take."""

import os
from math import ceil
from typing import NamedTuple

from rocpr_cli.spec.errors import InputError
from rocpr_cli.spec.settings import Settings

MB = 1 << 20
PROCESS = 170 * MB  # Python, the libraries, and the chunks in flight on two threads
SMALLEST = 256 * MB
_PER_THREAD = 24 * MB


def _cgroup_values(*names: str) -> list[str]:
    """These control files' contents, for this process's group and all above it."""
    folders = {"", "memory"}
    try:
        with open("/proc/self/cgroup") as groups:
            for line in groups:
                _, controller, path = line.strip().split(":", 2)
                while path.strip("/") and controller in ("", "memory"):
                    folders.add(controller + path)
                    path = os.path.dirname(path)
    except (OSError, ValueError):
        return []
    found = []
    for path in (f"/sys/fs/cgroup/{folder}/{name}" for folder in folders for name in names):
        try:
            with open(path) as file:
                found.append(file.read().strip())
        except OSError:
            continue
    return found


def machine_memory() -> int:
    try:
        installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError, OSError):
        import psutil

        installed = psutil.virtual_memory().total
    limits = _cgroup_values("memory.max", "memory.limit_in_bytes")
    return min([installed, *(int(limit) for limit in limits if limit.isdigit())])


def machine_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    quotas = [text.split() for text in _cgroup_values("cpu.max") if text[:1].isdigit()]
    return min([cores, *(ceil(int(quota) / int(period)) for quota, period in quotas)])


class Budget(NamedTuple):
    memory: int
    cores: int

    @classmethod
    def of(cls, settings: Settings) -> "Budget":
        return cls(settings.memory or machine_memory() // 2, settings.jobs or machine_cores())

    @property
    def threads(self) -> int:
        return min(self.cores, max(2, self.memory // (8 * _PER_THREAD)))

    @property
    def for_rows(self) -> int:
        """A budget too small for the process itself still shrinks the rows' share."""
        return max(self.memory - PROCESS - (self.threads - 2) * _PER_THREAD, self.memory // 4)

    def allows(self, size: float) -> bool:
        return size <= max(self.memory, SMALLEST) - PROCESS

    def reserve(self, title: str, purpose: str, size: float, is_partial: bool = False) -> None:
        """Refuse work that cannot spill and would not fit."""
        if not self.allows(size):
            needed = f"{ceil((size + PROCESS) / (64 * MB)) * 64}M"
            raise OverBudget(
                title,
                f"{purpose} cannot spill to disk, and needs"
                f" {'more than' if is_partial else 'about'}"
                f" {needed} of memory where the budget is {max(self.memory // MB, 1)}M; raise"
                " --memory",
            )


class OverBudget(InputError):
    pass
