"""Read one sheet of an Excel or OpenDocument workbook.

calamine reads the values. The much slower openpyxl is used only for what calamine cannot tell: a
sheet's size before it is loaded, and which cells are formulas.
"""

import re
import warnings
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from io import BytesIO
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import ParseError, iterparse
from zipfile import ZipFile, is_zipfile

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from rocpr_cli.inputs.cells import arrays, vocabulary
from rocpr_cli.inputs.cells.numbers import looks_numeric
from rocpr_cli.inputs.files.sources import Source
from rocpr_cli.inputs.tables.block import Chunk, ColumnRequest, RowNumbering
from rocpr_cli.inputs.tables.dialect import Record
from rocpr_cli.inputs.tables.layout import TableLayout, find_layout, totals_row_message
from rocpr_cli.inputs.tables.table import SAMPLE_ROWS, InMemoryTable
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.budget import IN_FLIGHT_BYTES, MB, Budget
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import hint, listing, quote

# Peak memory for each byte of the file, and for each cell and row of the sheet.
_FILE_GROWTH = 60
_CELL_BYTES = 64
_ROW_BYTES = 300

# In a sheet's XML: the column letters and row number of its last cell, the number of any row, the
# letters of any cell, and an uncalculated formula.
_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="[A-Z0-9]+:([A-Z]+)(\d+)"')
_ROW_NUMBER = re.compile(rb' r="(\d+)"')
_COLUMN_LETTERS = re.compile(rb' r="([A-Z]+)')
_NO_VALUE = re.compile(rb'<c (?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^<]*</f>)(?:<v ?/>|<v></v>|</c>)')
_ODS_ROW_SPAN = re.compile(rb'number-rows-spanned="(?!1")')
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

CellRange = tuple[tuple[int, int], tuple[int, int]]  # the first and the last (row, column)


class Sheet(NamedTuple):
    """A loaded sheet.

    Attributes
    ----------
    grid : CalamineSheet
        Its values.
    merged_ranges : list of CellRange
        Its merged cells.
    """

    grid: CalamineSheet
    merged_ranges: list[CellRange]

    @property
    def top_left(self) -> tuple[int, int]:
        """The index of the first row, and of the first column, that has a value."""
        return self.grid.start or (0, 0)

    def records(self, rows: int | None = None) -> list[Record]:
        """Return the first `rows` rows, or all, as text without the empty columns on the left."""
        values: Sequence[Sequence[object]] = self.grid.to_python(
            skip_empty_area=False, nrows=rows, preserve_errors=True
        )
        _, left = self.top_left
        return [Record(line, _row_text(cells[left:])) for line, cells in enumerate(values)]


class SheetLoader:
    """Loads sheets, refusing any that would exceed the memory budget.

    Only an .xlsx file tells its size in advance. Other formats are checked once calamine has built
    its grid, which is half of the memory that a sheet takes.
    """

    def __init__(self, source: Source, budget: Budget) -> None:
        self.source = source
        self.budget = budget
        budget.reserve(source.title, "reading a workbook", source.size * _FILE_GROWTH)

    def load(self, book: CalamineWorkbook, name: str) -> Sheet:
        """Return the named sheet of a workbook, or raise `OverBudget`."""
        if not all(self.budget.allows(self._memory_needed(*size)) for size in self._size_bounds):
            self._reserve(*self._true_size(name))
        try:
            grid = book.get_sheet_by_name(name, load_merged_cells=True)
            sheet = Sheet(grid, grid.merged_cell_ranges)
        except MergedCellsNotSupported:
            grid = book.get_sheet_by_name(name, load_merged_cells=False)
            sheet = Sheet(grid, list(_merged_down_in_ods(self.source, name)))
        if end := sheet.grid.end:
            self._reserve(end[0] + 1, end[1] + 1)
        return sheet

    def _memory_needed(self, rows: int, columns: int) -> int:
        """Estimate the memory needed to read a sheet of this size."""
        grid = rows * (_ROW_BYTES + columns * _CELL_BYTES)
        return grid + self.source.size * _FILE_GROWTH - IN_FLIGHT_BYTES

    def _reserve(self, rows: int, columns: int) -> None:
        purpose = f"reading a sheet of {rows:,} rows by {columns:,} columns"
        self.budget.reserve(self.source.title, purpose, self._memory_needed(rows, columns))

    @cached_property
    def _size_bounds(self) -> list[tuple[int, int]]:
        """An upper bound on (rows, columns) for each sheet of an .xlsx file.

        These are quick to find, but include cells that are only formatted.
        """
        with self.source.open() as stream, suppress(Exception):  # calamine reports any damage
            archive = ZipFile(stream)
            sheets = (name for name in archive.namelist() if name.startswith("xl/worksheets/"))
            return [_size_bound(archive.open(name)) for name in sheets]
        return []

    def _true_size(self, name: str) -> tuple[int, int]:
        """Return the (rows, columns) that a sheet's values span, by streaming through it."""
        rows = columns = 0
        # openpyxl is stricter than calamine about parts that hold no data.
        with (
            self.source.open() as stream,
            warnings.catch_warnings(action="ignore"),
            suppress(Exception),
        ):
            sheet = _streamed_sheet(stream, name, data_only=True)
            for row, values in enumerate(sheet.values, 1):
                if filled := [
                    column for column, value in enumerate(values, 1) if value is not None
                ]:
                    rows, columns = row, max(columns, filled[-1])
        return rows, columns


class WorkbookTable(InMemoryTable):
    """One sheet of a workbook, read whole into memory."""

    options = frozenset(("sheet", "header"))

    def __init__(self, source: Source, settings: Settings, budget: Budget) -> None:
        super().__init__(source.name, source.title, settings.decimal)
        source.make_seekable()
        loader = SheetLoader(source, budget)
        with _reporting_damage(source):
            with source.open() as stream:
                book = CalamineWorkbook.from_filelike(stream)
            name = self._choose_sheet(book, loader, settings)
            sheet = loader.load(book, name)
            records = sheet.records()
        layout = self._find_layout(records, settings)
        self.has_header = layout.has_header
        self.notes = [f"sheet {quote(name)}", *layout.notes]
        body = records[layout.first_row :]
        self._uncalculated = self._formulas_without_value(body, source, name, sheet.top_left[1])
        _fill_merged_cells(records, sheet, layout.first_row)
        rows = [
            Record(line + 1, row)
            for line, cells in records[layout.first_row :]
            if (row := layout.row(cells)) is not None
        ]
        if rows and (
            fault := totals_row_message(rows[-1].cells, [cells for _, cells in rows[:-1]])
        ):
            raise InputError(self.title, fault, f"row {rows[-1].line}")
        columns = [
            arrays.from_texts([cells[index] for _, cells in rows])
            for index in range(len(layout.names))
        ]
        self.set_columns(
            layout.names, columns, RowNumbering("row", 0, array("I", (line for line, _ in rows)))
        )

    def _formulas_without_value(
        self, body: list[Record], source: Source, sheet: str, left_edge: int
    ) -> dict[int, int]:
        """Return the first row number with an uncalculated formula, by column position.

        Libraries write such formulas. Their cells in `body` are set to `#N/A`.
        """
        if not _has_formula_without_value(source):
            return {}
        rows = dict(body)
        first_rows: dict[int, int] = {}
        for line, column in _formula_cells(source, sheet):
            cells, position = rows.get(line, []), column - left_edge
            is_listed = 0 <= position < len(cells)  # calamine ends a sheet at its last value
            if line >= min(rows, default=0) and not (is_listed and cells[position]):
                first_rows.setdefault(position, line + 1)
                if is_listed:
                    cells[position] = "#N/A"  # or a row of formulas would be skipped as empty
        return first_rows

    def read_chunks(self, request: ColumnRequest) -> Iterator[Chunk]:
        for name in request.columns:
            if row := self._uncalculated.get(self.positions[name]):
                cause = (
                    f"column {quote(name)} has a formula that was never calculated; open the file"
                    " in a spreadsheet and save it, or write values"
                )
                raise InputError(self.title, cause, f"row {row}")
        return super().read_chunks(request)

    def _find_layout(self, records: list[Record], settings: Settings) -> TableLayout:
        first = next((line for line, cells in records if any(cells)), 0)
        layout = find_layout(records[: first + SAMPLE_ROWS], settings, self.title, "row")
        return layout._replace(has_hash_ids=True)  # nobody comments out a row of a sheet

    def _choose_sheet(self, book: CalamineWorkbook, loader: SheetLoader, settings: Settings) -> str:
        """Return the name of the sheet given by --sheet, or the likeliest to hold predictions."""
        names = book.sheet_names
        if (requested := settings.sheet) is not None:
            matches = [name for name in names if name.casefold() == requested.casefold()]
            if not matches and requested.isdecimal() and 0 < int(requested) <= len(names):
                return names[int(requested) - 1]
            if not matches:
                cause = f"no sheet {quote(requested)}.{hint(requested, names)}"
                raise InputError(self.title, f"{cause} The sheets are {listing(names)}")
            return matches[0]
        if len(names) == 1:
            return names[0]
        ranks = {name: self._rank_sheet(loader.load(book, name), settings) for name in names}
        best = [name for name in names if ranks[name] == max(ranks.values())]
        visible = {
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible
        }
        best = [name for name in best if name in visible] or best
        if len(best) != 1:
            cause = f"several sheets could hold the data: {listing(best)}; choose with --sheet"
            raise InputError(self.title, cause)
        return best[0]

    def _rank_sheet(self, sheet: Sheet, settings: Settings) -> tuple[bool, bool]:
        """Return whether the sheet holds a table of numbers, and if they may be predictions."""
        records = sheet.records(sheet.top_left[0] + SAMPLE_ROWS)
        if sum(any(map(looks_numeric, cells)) for _, cells in records) < 2:
            return False, False
        try:
            names = self._find_layout(records, settings).names
        except InputError:
            return True, False
        requested = {settings.label, *settings.score}
        columns = zip(*(cells for _, cells in records[-20:] if any(cells)), strict=True)
        has_labels = len(records) > 20 and any(len(set(cells) - {""}) == 2 for cells in columns)
        return True, has_labels or any(
            vocabulary.is_known_name(name) or name in requested for name in names
        )


def _size_bound(xml: IO[bytes]) -> tuple[int, int]:
    """Return the (rows, columns) that a sheet's XML states, or else that its cells reach.

    Programs that stream a sheet out state no range, or only `A1`.
    """
    text = xml.read(2048)
    if corner := _DIMENSION.search(text):
        return int(corner[2]), _column_number(corner[1])
    rows = columns = 0
    while text:
        rows = max([rows, *map(int, _ROW_NUMBER.findall(text))])
        columns = max([columns, *map(_column_number, set(_COLUMN_LETTERS.findall(text)))])
        more = xml.read(MB)
        text = more and text[-16:] + more  # the last read may have cut a reference in two
    return rows, columns


def _column_number(letters: bytes) -> int:
    """Return 1 for `A`, 27 for `AA`, and so on."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number


@contextmanager
def _reporting_damage(source: Source) -> Iterator[None]:
    """Turn calamine's errors into an `InputError` that says the file is damaged."""
    try:
        yield
    except BaseException as error:
        # calamine panics on some damage, and a panic's class cannot be imported.
        if (
            isinstance(error, CalamineError | ParseError)
            or type(error).__name__ == "PanicException"
        ):
            raise source.damaged_error(error) from None
        raise


def _row_text(values: Sequence[object]) -> list[str]:
    """Return a row's cells as text. An error, such as `#DIV/0!`, is an empty cell."""
    cells = [_cell_text(value) for value in values]
    if not any(cells) and any(isinstance(value, CellError) for value in values):
        return ["#N/A"] * len(cells)  # or the row would be skipped as an empty one
    return cells


def _cell_text(value: object) -> str:
    # A workbook has only floats, so the id 7 comes as 7.0.
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e15 else repr(value)
    return "" if isinstance(value, CellError) else arrays.text_of(value)


def _fill_merged_cells(records: list[Record], sheet: Sheet, first_row: int) -> None:
    """Copy each merged cell's value into the non-empty rows that it spans, from `first_row` on."""
    for (top, column), (bottom, _) in sheet.merged_ranges:
        column -= sheet.top_left[1]
        if first_row <= top < len(records) and 0 <= column < len(records[top].cells):
            for _, cells in records[top + 1 : bottom + 1]:
                if any(cells):
                    cells[column] = records[top].cells[column]


def _merged_down_in_ods(source: Source, sheet: str) -> Iterator[CellRange]:
    """Yield the cells of an .ods sheet that span several rows, which calamine does not report."""
    with source.open() as stream:
        content = ZipFile(stream).read("content.xml")
    if not _ODS_ROW_SPAN.search(content):
        return
    row = column = 0
    is_in_sheet = False
    for event, element in iterparse(BytesIO(content), ("start", "end")):
        tag = element.tag.removeprefix(_ODS_TABLE)
        if event == "end" and tag == "table-row":
            row, column = row + int(element.get(f"{_ODS_TABLE}number-rows-repeated", 1)), 0
            element.clear()
        elif event == "start" and tag == "table":
            row, is_in_sheet = 0, element.get(f"{_ODS_TABLE}name") == sheet
        elif event == "start" and tag in ("table-cell", "covered-table-cell"):
            if (
                is_in_sheet
                and (span := int(element.get(f"{_ODS_TABLE}number-rows-spanned", 1))) > 1
            ):
                yield (row, column), (row + span - 1, column)
            column += int(element.get(f"{_ODS_TABLE}number-columns-repeated", 1))


def _has_formula_without_value(source: Source) -> bool:
    """Return whether any sheet's XML has a formula with no stored result. This is a quick test."""
    with source.open() as stream:
        if not is_zipfile(stream):
            return False
        archive = ZipFile(stream)
        sheets = (name for name in archive.namelist() if name.startswith("xl/worksheets/"))
        return any(_NO_VALUE.search(archive.read(name)) for name in sheets)


def _streamed_sheet(stream: IO[bytes], name: str, data_only: bool) -> Any:
    """Open a sheet with openpyxl, to be read to its true end whatever size it states."""
    from openpyxl import load_workbook

    sheet = load_workbook(stream, read_only=True, data_only=data_only)[name]
    sheet.reset_dimensions()
    return sheet


def _formula_cells(source: Source, sheet: str) -> list[tuple[int, int]]:
    """Return the (row, column) of each formula in a sheet of an .xlsx file, row by row."""
    # openpyxl is stricter than calamine about parts that hold no data.
    with source.open() as stream, warnings.catch_warnings(action="ignore"), suppress(Exception):
        worksheet = _streamed_sheet(stream, sheet, data_only=False)
        return [
            (line, column)
            for line, row in enumerate(worksheet.rows)
            for column, cell in enumerate(row)
            if cell.data_type == "f"
        ]
    return []
