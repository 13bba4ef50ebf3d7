"""Where a table starts among titles and comments, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from rocpr_cli.inputs.cells import vocabulary
from rocpr_cli.inputs.cells.classes import class_key, polarity
from rocpr_cli.inputs.cells.numbers import is_missing, looks_numeric
from rocpr_cli.inputs.tables.dialect import Record, is_comment, is_ruler, trimmed_cells
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.diagnostics import diagnose, raise_stops
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import plural, quote

BODY_RECORDS = 24
LEAD_RECORDS = 200

_SPOILT_NUMBER = re.compile(r"[<>~≈] ?[\d.,e-]+|[+-]?\d*[.,]\d+\S{1,4}|\d+e-\d+\S{1,2}")

TOTALS = (
    "total",
    "totals",
    "grand total",
    "sum",
    "mean",
    "average",
    "summe",
    "合計",
    "合计",
    "总计",
)


class Survey:
    """What the rows well below the top say about each column."""

    def __init__(self, rows: list[list[str]]) -> None:
        late = rows[min(len(rows) // 2, LEAD_RECORDS) :][:BODY_RECORDS]
        body = [cells for cells in late if any(map(looks_numeric, cells))] or late
        widths = Counter(map(len, body))
        overall = Counter(map(len, rows))
        self.width = max(widths, key=lambda width: (widths[width], overall[width]))
        body = [cells for cells in body if len(cells) == self.width]
        self.rows = rows[:LEAD_RECORDS]
        self.has_hash_ids = 2 * sum(is_comment(cells[0]) for cells in body) > len(body)
        self._columns: dict[int, list[str | None]] = {}
        self.numeric = [
            index for index, cells in enumerate(zip(*body, strict=True)) if _mostly_numbers(cells)
        ]
        self._wordy = set(range(self.width)).difference(self.numeric)

    def recurs(self, cells: list[str], index: int) -> bool:
        """Whether a cell's text is also a value of its column in some other kind of row."""
        if index not in self._columns:
            self._columns[index] = [
                row[index].strip().casefold() if len(row) == self.width else None
                for row in self.rows
            ]
        text = cells[index].strip().casefold()
        column = self._columns[index]
        if column.count(text) < 2:
            return False
        alike = (
            row
            for row, other in zip(self.rows, column, strict=True)
            if other == text and row != cells
        )
        return any(
            not self.numeric or any(looks_numeric(row[position]) for position in self.numeric)
            for row in alike
        )

    def is_row_behind_mark(self, cells: list[str]) -> bool:
        """Whether a line that starts like a comment is a row, with its mark or without."""
        return self.is_data(cells) or self.is_data([cells[0].lstrip("#/\ufeff "), *cells[1:]])

    def is_data(self, cells: list[str]) -> bool:
        return (
            len(cells) == self.width
            and all(looks_numeric(cells[i]) or is_missing(cells[i]) for i in self.numeric)
            and any(looks_numeric(cells[i]) for i in self.numeric)
            and not self.known_names(cells)
        )

    def known_names(self, cells: list[str]) -> int:
        """How many cells name a label or a score, and are not just values such as `target`."""
        fits = len(cells) == self.width
        if fits and any("." in cells[i] and looks_numeric(cells[i]) for i in self.numeric):
            return 0
        has_numbers = fits and self.numeric and all(looks_numeric(cells[i]) for i in self.numeric)

        def is_value(index: int, cell: str) -> bool:
            is_plain = vocabulary.label_rank(cell) > 1 and cell.lower() not in ("true", "y", "real")
            if has_numbers and not is_plain:
                return True
            return fits and index in self._wordy and self.recurs(cells, index)

        return sum(
            len(cell) < 60 and vocabulary.is_known(cell) and not is_value(index, cell)
            for index, cell in enumerate(cells)
        )

    def is_header(self, cells: list[str]) -> bool:
        if len(cells) != self.width:
            return len(trimmed_cells(cells)) > 1 and self._is_all_text(cells)
        if self.known_names(cells):
            return True
        named = [
            i for i in self.numeric if not looks_numeric(cells[i]) and not is_missing(cells[i])
        ]
        numbers = [i for i in self.numeric if looks_numeric(cells[i])]
        others = (i for i in set(range(self.width)).difference(named) if cells[i].strip())
        return len(named) > len(numbers) // 2 and not any(self.recurs(cells, i) for i in others)

    @staticmethod
    def _is_all_text(cells: list[str]) -> bool:
        return not any(map(looks_numeric, cells))


def _mostly_numbers(cells: Sequence[str]) -> bool:
    numbers = sum(map(looks_numeric, cells))
    return numbers == len(cells) or 0 < 2 * numbers >= sum(not is_missing(cell) for cell in cells)


def find_header(
    records: Sequence[Record],
    comments: list[int],
    rest: list[int],
    survey: Survey,
    settings: Settings,
) -> int | None:
    """The header's index, given those of the leading comments and of the other filled records."""
    lead = rest[:LEAD_RECORDS]
    requested = settings.header
    typed = {name.strip("# ").casefold() for name in settings.column_names if not name.isdecimal()}

    def is_typed(cells: list[str]) -> bool:
        return any(cell.strip("# ").casefold() in typed for cell in cells)

    def commented_header(is_expected: bool) -> int | None:
        """numpy.savetxt, among others, writes its header as a comment."""
        for index in comments[-1:]:
            cells = records[index].cells
            if cells[0].strip() == "#" and len(cells) == survey.width + 1:
                del cells[0]
            is_named = is_expected or survey.known_names(cells) or is_typed(cells)
            if len(cells) == survey.width and is_named:
                return index
        return None

    if survey.width == 1 and not requested and _SPOILT_NUMBER.fullmatch(records[rest[0]].cells[0]):
        return None  # a bad first score, to be refused with its line
    if not survey.numeric:
        index = next((i for i in lead if survey.known_names(records[i].cells) > 1), rest[0])
        cells = records[index].cells
        is_row = len(cells) == survey.width and any(
            survey.recurs(cells, column) for column in range(survey.width)
        )
        if survey.width == 1 and any(records[i].cells == cells for i in rest if i != index):
            # In a bare list of labels, a word that comes again is one, unless `cat` repeats it.
            is_row = (
                vocabulary.label_rank(cells[0]) < 2 or polarity(class_key(cells[0])) is not None
            )
        if is_typed(cells) or (vocabulary.is_id(cells[0]) and not (is_row and survey.width == 1)):
            return index
        commented = commented_header(is_row)
        if commented is not None and (is_row or not survey.known_names(cells)):
            return commented
        return None if is_row and not requested else index
    candidates: list[int] = []
    for index in lead:
        cells = records[index].cells
        if survey.is_data(cells) and (candidates or not _is_detail(cells, survey)):
            break
        if survey.is_header(cells):
            candidates.append(index)

    def merit(index: int) -> tuple[bool, int, bool, int, int]:
        cells = records[index].cells
        known = survey.known_names(cells)
        fits = len(cells) == survey.width
        filled = sum(bool(cell.strip()) for cell in cells)
        return known > 1, known if fits else 0, fits, filled, index

    if candidates:
        best = max(candidates, key=merit)
        known = survey.known_names(records[best].cells)
        width = len(records[best].cells)
        if known or width in (survey.width, survey.width - 1):
            return best
    if (commented := commented_header(bool(requested))) is not None:
        return commented
    first = next((i for i in rest if len(records[i].cells) == survey.width), rest[0])
    cells = records[first].cells
    is_numbered = not cells[0].strip() and cells[1:] == [str(i) for i in range(len(cells) - 1)]
    return first if requested or (is_numbered and len(cells) > 2) else None


def _is_detail(cells: list[str], survey: Survey) -> bool:
    """A line such as `seed,3` above the header of a table whose first column is words."""
    if looks_numeric(cells[0]) or len(trimmed_cells(cells)) != 2 or survey.recurs(cells, 0):
        return False
    return any(survey.known_names(other) > 1 for other in survey.rows[:20])


class EmptyFile(InputError):
    """An error alone, but no more than an empty shard among others."""


class TableLayout(NamedTuple):
    """Where a table's rows start, what its columns are called, and which records are no rows."""

    names: list[str]
    has_header: bool
    first_row: int  # the index of the first record that is data
    skipped: frozenset[tuple[str, ...]]  # the header and all above it, which `cat` may repeat
    notes: list[str]
    numeric: list[int]  # the columns that hold numbers
    has_hash_ids: bool  # rows start with #, so that is no sign of a comment

    def row(self, cells: list[str]) -> list[str] | None:
        """The record's cells, one a column; None if it is not data. ValueError if it cannot fit."""
        filled = trimmed_cells(cells)
        width = len(self.names)
        if not filled or filled in self.skipped or is_ruler(filled):
            return None
        has_numbers = any(map(looks_numeric, filled[1:]))
        if len(filled) <= width <= len(cells):
            if filled[0].startswith("# ") and has_numbers and not self.has_hash_ids:
                raise ValueError("this may be a row or a comment; remove the line, or its #")
            return cells[:width]
        is_botched = has_numbers if self.has_hash_ids else looks_numeric(filled[-1])
        if is_comment(filled[0]) and not (
            is_botched and (self.has_hash_ids or len(filled) > width)
        ):
            return None
        if len(cells) < width and not any(self.names[len(cells) :]) and self.has_header:
            return cells + [""] * (width - len(cells))
        raise ValueError(_misfit(cells, width, self.has_header))

    def fits(self, cells: Sequence[str]) -> bool:
        """Whether these cells would pass for a row."""
        return (
            len(cells) == len(self.names)
            and bool(self.numeric)
            and all(
                looks_numeric(cells[index]) or is_missing(cells[index]) for index in self.numeric
            )
        )


def footer_fault(last: Sequence[str], others: Sequence[Sequence[str]]) -> str | None:
    """The complaint, if a table's last row looks like its totals."""
    for index, cell in enumerate(last):
        if cell.strip(" :").casefold() in TOTALS and not any(
            cell in row[index : index + 1] for row in others
        ):
            return f"{quote(cell.strip())} marks a row of totals; remove it"
    return None


def _misfit(cells: Sequence[str], width: int, has_header: bool) -> str:
    expected = f"{'the header has' if has_header else 'others have'} {width}"
    remedy = "mend or remove the line (a footer, or a file cut short?)"
    if len(cells) > width:
        remedy = "quote any cell that holds the separator (a decimal comma?), or set --delimiter"
    return f"{plural(len(cells), 'field')} where {expected}; {remedy}"


def find_layout(
    records: Sequence[Record],
    settings: Settings,
    title: str,
    noun: str = "line",
    commas: bool = False,
) -> TableLayout:
    """`commas` says that cells are separated by commas, and so may be halves of one number."""
    filled = [i for i, (_, cells) in enumerate(records) if "".join(cells).strip(" \t\ufeff\x1a")]
    if not filled:
        raise EmptyFile(title, "the file is empty")
    header = settings.header
    marked = list(takewhile(lambda i: is_comment(records[i].cells[0]), filled))
    survey = Survey([records[i].cells for i in filled[len(marked) :] or filled])
    # A `#` may also start a header or an id, so only the content of a line makes it a comment.
    rows = [i for i in marked if survey.is_row_behind_mark(records[i].cells)]
    details = {i for i in rows if _is_commented_detail(records[i].cells, survey)}
    rows = [i for i in rows if i not in details]
    comments = [i for i in marked if not rows or i < rows[0]]
    rest = filled[len(marked) :] or rows or filled[-1:]
    rest = [i for i in rest if not is_ruler(records[i].cells)] or rest

    def fail(index: int, cause: str) -> InputError:
        return InputError(title, cause, f"{noun} {records[index].line + 1}")

    at = None if header is False else find_header(records, comments, rest, survey, settings)
    if at is None:
        rest = sorted({*rows, *rest})
        for i in sorted(details)[:1]:
            raise_stops(
                [diagnose("skipped_rows.comment").at(title, f"{noun} {records[i].line + 1}")]
            )
        first = next((i for i in rest if len(records[i].cells) == survey.width), rest[0])
        first = next(
            (i for i in rest if i < first and _is_botched(records[i].cells, survey)), first
        )
        if header is None and _counts_from_zero(records[first].cells, survey):
            raise fail(
                first, "this may be a row or pandas' column numbers; add --header or --no-header"
            )
        names = [""] * survey.width
        above = [i for i in filled if i < first]
        notes = ["no header"]
    elif at == filled[-1] and at in marked and not survey.known_names(records[at].cells):
        raise EmptyFile(title, "the file holds only comments")
    else:
        names = list(records[at].cells)
        first = at + 1
        above = [i for i in filled if i < at]
        names[0] = names[0].lstrip("#\ufeff ")
        notes = []
        below = [records[i].cells for i in rest if i > at]
        if len(names) == survey.width - 1 and _has_row_names(names, below, commas):
            names.insert(0, "row name")
            notes.append("row names")
        elif not names[0].strip() and len(names) > 2:
            names[0] = "index"
    if above:
        notes.append(f"{plural(len(above), noun)} above the table skipped")
    repeatable = [*above[-LEAD_RECORDS:], *([] if at is None else [at])]
    skipped = {trimmed_cells(records[i].cells) for i in repeatable}
    if at is not None and survey.is_data(records[at].cells):
        skipped.discard(trimmed_cells(records[at].cells))  # a row of data may look just like it
    has_header = at is not None
    return TableLayout(
        names, has_header, first, frozenset(skipped), notes, survey.numeric, survey.has_hash_ids
    )


def _is_botched(cells: list[str], survey: Survey) -> bool:
    """A row of the wrong width, and not a title."""
    return looks_numeric(cells[0]) or sum(map(looks_numeric, cells)) >= max(len(survey.numeric), 2)


def _is_commented_detail(cells: list[str], survey: Survey) -> bool:
    """A line such as `# seed,3`, which is like a row only where rows are a word and a number."""
    is_pair = len(cells) == 2 and not looks_numeric(cells[0].lstrip("#/ "))
    return is_pair and cells[0].startswith("# ") and not survey.has_hash_ids


def _counts_from_zero(cells: list[str], survey: Survey) -> bool:
    if cells != [str(index) for index in range(len(cells))]:
        return False
    others = [row for row in survey.rows[:BODY_RECORDS] if row is not cells]
    is_whole = [cell.strip().lstrip("-").isdigit() for row in others for cell in row]
    if len(cells) == 1:  # a list of scores may well start with 0, if it is sorted or has more
        return not any(is_whole) and others != sorted(others)
    return not all(is_whole)


def _has_row_names(names: list[str], rows: list[list[str]], commas: bool) -> bool:
    """R leaves its row names out of the header. Unquoted decimal commas add a field too."""
    if not rows or not any(cells[-1].strip() for cells in rows):
        return False
    # Under a first name such as `id`, the shifted column must be as unique as the row names.
    for index in (0, 1) if vocabulary.is_id(names[0]) else (0,):
        if len({tuple(cells[index : index + 1]) for cells in rows}) < len(rows):
            return False
    has_point = any("." in cell and looks_numeric(cell) for cells in rows for cell in cells)
    return not commas or has_point
