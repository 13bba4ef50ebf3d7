"""What a workbook's sheets will take. Each is laid out as a full grid from A1 to its last value,
so one far-off cell can turn a tiny file into gigabytes."""

import re
import warnings
from contextlib import suppress
from typing import Any
from zipfile import ZipFile

from rocpr_cli.inputs.files.sources import Source
from rocpr_cli.support.budget import IN_FLIGHT, Budget

# At the peak: for each byte of the file, and for each cell and row of the grid.
_FILE_GROWTH, _CELL_BYTES, _ROW_BYTES = 60, 64, 300
_DECLARED = re.compile(rb'<(?:\w+:)?dimension ref="[A-Z0-9]*:?([A-Z]+)(\d+)"')


class SheetLoader:
    """Loads sheets, or refuses those that would not fit. Only an .xlsx tells its size in time to
    spare calamine's own grid, which is half of what a sheet takes."""

    def __init__(self, source: Source, budget: Budget) -> None:
        self.source = source
        self.budget = budget
        budget.reserve(source.title, "reading a workbook", source.size * _FILE_GROWTH)

    def load(self, book: Any, name: str) -> Any:
        if not all(self.budget.allows(self._bytes(*size)) for size in self._declared_sizes()):
            self._reserve(*self._true_size(name))
        sheet = book.get_sheet_by_name(name)
        if sheet.end:
            self._reserve(sheet.end[0] + 1, sheet.end[1] + 1)
        return sheet

    def _bytes(self, rows: int, columns: int) -> int:
        grid = rows * (_ROW_BYTES + columns * _CELL_BYTES)
        return grid + self.source.size * _FILE_GROWTH - IN_FLIGHT

    def _reserve(self, rows: int, columns: int) -> None:
        purpose = f"reading a sheet of {rows:,} rows by {columns:,} columns"
        self.budget.reserve(self.source.title, purpose, self._bytes(rows, columns))

    def _declared_sizes(self) -> list[tuple[int, int]]:
        """They are quick to find, but count cells that are only formatted."""
        corners = []
        with self.source.open() as stream, suppress(Exception):  # calamine will word any damage
            archive = ZipFile(stream)
            sheets = (name for name in archive.namelist() if name.startswith("xl/worksheets/"))
            corners = [_DECLARED.search(archive.open(name).read(2048)) for name in sheets]
        return [(int(one[2]), 26 ** len(one[1])) for one in corners if one]

    def _true_size(self, name: str) -> tuple[int, int]:
        from openpyxl import load_workbook

        rows = columns = 0
        # openpyxl is stricter than calamine about parts that hold no data.
        with (
            self.source.open() as stream,
            warnings.catch_warnings(action="ignore"),
            suppress(Exception),
        ):
            sheet = load_workbook(stream, read_only=True, data_only=True)[name]
            sheet.reset_dimensions()
            for row, values in enumerate(sheet.values, 1):
                if filled := [at for at, value in enumerate(values, 1) if value is not None]:
                    rows, columns = row, max(columns, filled[-1])
        return rows, columns
