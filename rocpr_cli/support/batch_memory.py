"""Keeping the results of a batch within the memory budget as they arrive."""

from collections.abc import Sequence
from typing import Protocol

from rocpr_cli.support.budget import IN_FLIGHT, Budget
from rocpr_cli.support.scratch import Scratch

_WARNING_BYTES = 700
_MARGIN = 1.25  # the files to come may give more, and a larger budget shelves later


class Kept(Protocol):
    """A table of results."""

    @property
    def kept_bytes(self) -> int: ...

    @property
    def detail_bytes(self) -> int: ...

    def shelve_details(self, scratch: Scratch) -> None: ...


class BatchMemory:
    """Shelves what only a few results are asked for, and refuses a batch if the rest won't fit."""

    def __init__(self, files: int, budget: Budget) -> None:
        self.files = files
        self.budget = budget
        self.done = 0
        self.details = 0
        self.kept = 0
        self.scratch: Scratch | None = None

    def admit(self, name: str, tables: Sequence[Kept], warnings: int) -> None:
        if self.files == 1:
            return
        self.done += 1
        self.kept += _WARNING_BYTES * warnings
        for table in tables:
            self.kept += table.kept_bytes
            self.details += table.detail_bytes
            if self.details > self.budget.for_small_things:
                self.scratch = self.scratch or Scratch()
                table.shelve_details(self.scratch)
        if not self.budget.allows(self.kept - IN_FLIGHT):
            purpose = f"a report on {self.files:,} files like this one"
            self.budget.reserve(name, purpose, _MARGIN * self.kept * self.files / self.done)
