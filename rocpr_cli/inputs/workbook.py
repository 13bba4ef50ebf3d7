"""Excel and OpenDocument workbooks."""

from typing import Any

from rocpr_cli.inputs import arrays, vocabulary
from rocpr_cli.inputs.layout import Layout, Record, find_layout, footer_fault
from rocpr_cli.inputs.numbers import looks_numeric
from rocpr_cli.inputs.sources import Source
from rocpr_cli.inputs.table import SAMPLE_ROWS, HeldTable, Numbering
from rocpr_cli.spec.errors import InputError, hint, listing, quote
from rocpr_cli.spec.settings import Settings


def _text(value: Any) -> str:
    # A workbook has only floats, so the id 7 comes as 7.0.
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e15 else repr(value)
    return arrays.text_of(value)


def _records(sheet: Any, rows: int | None = None) -> list[Record]:
    grid = sheet.to_python(skip_empty_area=False, nrows=rows)
    left = sheet.start[1] if sheet.start else 0
    return [
        Record(line, [_text(value) for value in cells[left:]]) for line, cells in enumerate(grid)
    ]


class WorkbookTable(HeldTable):
    def __init__(self, source: Source, settings: Settings) -> None:
        from python_calamine import CalamineError, CalamineWorkbook

        super().__init__(source.name, source.title, settings.decimal)
        source.make_seekable()
        try:
            with source.open() as stream:
                book = CalamineWorkbook.from_filelike(stream)
            name = self._choose_sheet(book, settings)
            records = _records(book.get_sheet_by_name(name))
        except CalamineError as error:
            raise source.damaged(error) from None
        layout = self._layout(records, settings)
        self.has_header = layout.has_header
        self.notes = [f"sheet {quote(name)}", *layout.notes]
        rows = [
            Record(line + 1, row)
            for line, cells in records[layout.first_row :]
            if (row := layout.row(cells)) is not None
        ]
        if rows and (fault := footer_fault(rows[-1].cells, [cells for _, cells in rows[:-1]])):
            raise InputError(self.title, fault, f"row {rows[-1].line}")
        columns = [
            arrays.from_texts([cells[index] for _, cells in rows])
            for index in range(len(layout.names))
        ]
        self.hold(layout.names, columns, Numbering("row", 0, [line for line, _ in rows]))

    def _layout(self, records: list[Record], settings: Settings) -> Layout:
        first = next((line for line, cells in records if any(cells)), 0)
        return find_layout(records[: first + SAMPLE_ROWS], settings.header, self.title, "row")

    def _choose_sheet(self, book: Any, settings: Settings) -> str:
        names: list[str] = book.sheet_names
        if (told := settings.sheet) is not None:
            matches = [name for name in names if name.casefold() == told.casefold()]
            if not matches and told.isdecimal() and 0 < int(told) <= len(names):
                return names[int(told) - 1]
            if not matches:
                cause = (
                    f"no sheet {quote(told)}.{hint(told, names)} The sheets are {listing(names)}"
                )
                raise InputError(self.title, cause)
            return matches[0]
        if len(names) == 1:
            return names[0]
        ranks = {name: self._promise(book.get_sheet_by_name(name), settings) for name in names}
        best = [name for name in names if ranks[name] == max(ranks.values())]
        if len(best) != 1:
            cause = f"several sheets could hold the data: {listing(best)}; choose with --sheet"
            raise InputError(self.title, cause)
        return best[0]

    def _promise(self, sheet: Any, settings: Settings) -> tuple[bool, bool]:
        """Whether the sheet holds a table of numbers, and whether they may be predictions."""
        records = _records(sheet, (sheet.start[0] if sheet.start else 0) + SAMPLE_ROWS)
        if sum(any(map(looks_numeric, cells)) for _, cells in records) < 2:
            return False, False
        try:
            names = self._layout(records, settings).names
        except InputError:
            return True, False
        told = {settings.label, *settings.score}
        columns = zip(*(cells for _, cells in records[-20:] if any(cells)), strict=True)
        has_labels = len(records) > 20 and any(len(set(cells) - {""}) == 2 for cells in columns)
        return True, has_labels or any(vocabulary.is_known(name) or name in told for name in names)
