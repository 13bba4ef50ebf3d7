"""Where a table starts among titles and comments, and what its columns are called."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from rocpr_cli.inputs.cells.numbers import is_missing, looks_numeric
from rocpr_cli.inputs.detect import vocabulary
from rocpr_cli.inputs.tables.header import find_header
from rocpr_cli.inputs.tables.records import Record, is_comment, is_ruler, trimmed_cells
from rocpr_cli.inputs.tables.survey import BODY_RECORDS, LEAD_RECORDS, Survey
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.diagnostics import diagnose, raise_stops
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import plural, quote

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


class EmptyFile(InputError):
    """An error alone, but no more than an empty shard among others."""


class Layout(NamedTuple):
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
) -> Layout:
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
    return Layout(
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
