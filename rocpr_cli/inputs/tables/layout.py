"""Find the header and the first row of a text table or sheet, below any titles and comments.

`find_layout` first profiles rows well below the top, which are surely data, to learn the table's
width and its numeric columns. It then judges each record at the top against that profile. A "known
name" is one that the vocabulary recognizes as a label's, a score's or a prediction's.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from rocpr_cli.inputs.cells import vocabulary
from rocpr_cli.inputs.cells.classes import class_key, polarity
from rocpr_cli.inputs.cells.numbers import is_missing, looks_numeric
from rocpr_cli.inputs.tables.dialect import PADDING, Record, is_comment, is_ruler, trimmed_cells
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.diagnostics import diagnose, raise_stops
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import plural, quote

_PROFILED_ROWS = 24
_MAX_HEADER_DEPTH = 200  # in records

# A damaged number, such as `<0.001` or `0.93*`.
_DAMAGED_NUMBER = re.compile(r"[<>~≈] ?[\d.,e-]+|[+-]?\d*[.,]\d+\S{1,4}|\d+e-\d+\S{1,2}")

# Words that mark a footer row.
TOTALS_WORDS = (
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
    """The file has no content. That is an error for one file, but a pool skips such a shard."""


class TableLayout(NamedTuple):
    """Where a table's rows start, what its columns are called, and which records to skip."""

    names: list[str]
    has_header: bool
    first_row: int  # the index of the first record that is data
    skipped: frozenset[tuple[str, ...]]  # the header and all above it, which `cat` may repeat
    notes: list[str]
    numeric: list[int]  # the columns that hold numbers
    has_hash_ids: bool  # rows start with #, so that is no sign of a comment

    def row(self, cells: list[str]) -> list[str] | None:
        """Return a record's cells, one per column, or None if the record is not data.

        Raises `ValueError`, with a message for the user, if it is a malformed row.
        """
        filled = trimmed_cells(cells)
        width = len(self.names)
        if not filled or filled in self.skipped or is_ruler(filled):
            return None
        has_numbers = any(map(looks_numeric, filled[1:]))
        if len(filled) <= width <= len(cells):
            if filled[0].startswith("# ") and has_numbers and not self.has_hash_ids:
                raise ValueError("this may be a row or a comment; remove the line, or its #")
            return cells[:width]
        if self.has_hash_ids:
            may_be_row = has_numbers
        else:
            may_be_row = looks_numeric(filled[-1]) and len(filled) > width
        if is_comment(filled[0]) and not may_be_row:
            return None
        if len(cells) < width and not any(self.names[len(cells) :]) and self.has_header:
            return cells + [""] * (width - len(cells))
        raise ValueError(_wrong_width_message(cells, width, self.has_header))

    def fits(self, cells: Sequence[str]) -> bool:
        """Return whether these cells have the width and the numbers of a data row."""
        return (
            len(cells) == len(self.names)
            and bool(self.numeric)
            and all(
                looks_numeric(cells[index]) or is_missing(cells[index]) for index in self.numeric
            )
        )


def find_layout(
    records: Sequence[Record],
    settings: Settings,
    title: str,
    noun: str = "line",
    commas: bool = False,
) -> TableLayout:
    """Detect a table's layout from its first records, or raise `EmptyFile`.

    `title` and `noun` ("line" or "row") are for messages. `commas` says that the delimiter is a
    comma, so that two cells may be the halves of one number.
    """
    # Records are referred to by their index, `i`.
    nonblank = [i for i, record in enumerate(records) if "".join(record.cells).strip(PADDING)]
    if not nonblank:
        raise EmptyFile(title, "the file is empty")
    comment_like = list(takewhile(lambda i: is_comment(records[i].cells[0]), nonblank))
    profile = BodyProfile([records[i].cells for i in nonblank[len(comment_like) :] or nonblank])
    # A `#` may also start a header or an id, so only the content of a line makes it a comment.
    hash_rows = [i for i in comment_like if profile.is_data_despite_comment_mark(records[i].cells)]
    metadata = {i for i in hash_rows if _is_commented_metadata(records[i].cells, profile)}
    hash_rows = [i for i in hash_rows if i not in metadata]
    comments = [i for i in comment_like if not hash_rows or i < hash_rows[0]]
    content = nonblank[len(comment_like) :] or hash_rows or nonblank[-1:]
    content = [i for i in content if not is_ruler(records[i].cells)] or content

    def place(index: int) -> str:
        return f"{noun} {records[index].line + 1}"

    header = (
        None
        if settings.header is False
        else _find_header(records, comments, content, profile, settings)
    )
    if header is None:
        content = sorted({*hash_rows, *content})
        if metadata:  # with no header below it, `# seed,3` may as well be a row
            raise_stops([diagnose("skipped_rows").at(title, place(min(metadata)))])
        first_row = next((i for i in content if len(records[i].cells) == profile.width), content[0])
        # Start at any malformed row above that, so that it is reported and not skipped.
        first_row = next(
            (i for i in content if i < first_row and _is_malformed_row(records[i].cells, profile)),
            first_row,
        )
        if settings.header is None and _may_be_column_numbers(records[first_row].cells, profile):
            cause = "this may be a row or pandas' column numbers; add --header or --no-header"
            raise InputError(title, cause, place(first_row))
        names = [""] * profile.width
        above = [i for i in nonblank if i < first_row]
        notes = ["no header"]
    elif (
        header == nonblank[-1]
        and header in comment_like
        and not profile.count_known_names(records[header].cells)
    ):
        raise EmptyFile(title, "the file holds only comments")
    else:
        names = list(records[header].cells)
        first_row = header + 1
        above = [i for i in nonblank if i < header]
        names[0] = names[0].lstrip("#\ufeff ")
        notes = []
        below = (records[i].cells for i in content if i > header)
        if len(names) == profile.width - 1 and _has_row_names(names, list(below), commas):
            names.insert(0, "row name")
            notes.append("row names")
        elif not names[0].strip() and len(names) > 2:
            names[0] = "index"
    if above:
        notes.append(f"{plural(len(above), noun)} above the table skipped")
    repeatable = [*above[-_MAX_HEADER_DEPTH:], *([] if header is None else [header])]
    skipped = {trimmed_cells(records[i].cells) for i in repeatable}
    if header is not None and profile.is_data(records[header].cells):
        skipped.discard(trimmed_cells(records[header].cells))  # a row of data may look just like it
    has_header = header is not None
    return TableLayout(
        names,
        has_header,
        first_row,
        frozenset(skipped),
        notes,
        profile.numeric,
        profile.has_hash_ids,
    )


def _find_header(
    records: Sequence[Record],
    comments: list[int],
    content: list[int],
    profile: "BodyProfile",
    settings: Settings,
) -> int | None:
    """Return the index of the header in `records`, or None if there is none.

    `comments` holds the indexes of the leading comments, and `content` those of the non-blank
    records after them.
    """
    top = content[:_MAX_HEADER_DEPTH]
    is_header_forced = settings.header
    requested_names = {
        name.strip("# ").casefold() for name in settings.column_names if not name.isdecimal()
    }

    def has_requested_name(cells: list[str]) -> bool:
        return any(cell.strip("# ").casefold() in requested_names for cell in cells)

    def commented_header(is_expected: bool) -> int | None:
        """Return the last leading comment's index if it is a header, as `numpy.savetxt` writes."""
        for index in comments[-1:]:
            cells = records[index].cells
            if cells[0].strip() == "#" and len(cells) == profile.width + 1:
                del cells[0]
            is_named = is_expected or profile.count_known_names(cells) or has_requested_name(cells)
            if len(cells) == profile.width and is_named:
                return index
        return None

    if (
        profile.width == 1
        and not is_header_forced
        and _DAMAGED_NUMBER.fullmatch(records[content[0]].cells[0])
    ):
        return None  # a bad first score, to be refused with its line
    if not profile.numeric:  # all words, so only names and repeats tell a header from a row
        index = next(
            (i for i in top if profile.count_known_names(records[i].cells) > 1), content[0]
        )
        cells = records[index].cells
        is_row = len(cells) == profile.width and any(
            profile.recurs(cells, column) for column in range(profile.width)
        )
        if profile.width == 1 and any(records[i].cells == cells for i in content if i != index):
            # In a bare list, a word that recurs is a label, unless it is a header `cat` repeated.
            is_row = (
                vocabulary.label_rank(cells[0]) < 2 or polarity(class_key(cells[0])) is not None
            )
        if has_requested_name(cells) or (
            vocabulary.is_id(cells[0]) and not (is_row and profile.width == 1)
        ):
            return index
        commented = commented_header(is_row)
        if commented is not None and (is_row or not profile.count_known_names(cells)):
            return commented
        return None if is_row and not is_header_forced else index

    # Otherwise the header is the best candidate above the first row of data.
    candidates: list[int] = []
    for index in top:
        cells = records[index].cells
        if profile.is_data(cells) and (candidates or not _is_metadata(cells, profile)):
            break
        if profile.is_header(cells):
            candidates.append(index)

    def rank(index: int) -> tuple[bool, int, bool, int, int]:
        """Rank a candidate by known names, then width, then filled cells, then the lowest down."""
        cells = records[index].cells
        known = profile.count_known_names(cells)
        has_usual_width = len(cells) == profile.width
        filled = sum(bool(cell.strip()) for cell in cells)
        return known > 1, known if has_usual_width else 0, has_usual_width, filled, index

    if candidates:
        best = max(candidates, key=rank)
        known = profile.count_known_names(records[best].cells)
        width = len(records[best].cells)
        if known or width in (profile.width, profile.width - 1):
            return best
    if (commented := commented_header(bool(is_header_forced))) is not None:
        return commented
    first = next((i for i in content if len(records[i].cells) == profile.width), content[0])
    cells = records[first].cells
    # pandas writes unnamed columns as `,0,1,2`.
    is_numbered = not cells[0].strip() and cells[1:] == [str(i) for i in range(len(cells) - 1)]
    return first if is_header_forced or (is_numbered and len(cells) > 2) else None


class BodyProfile:
    """The width and numeric columns of a table's data rows, and tests of a record against them."""

    def __init__(self, rows: list[list[str]]) -> None:
        lower_rows = rows[min(len(rows) // 2, _MAX_HEADER_DEPTH) :][:_PROFILED_ROWS]
        body = [cells for cells in lower_rows if any(map(looks_numeric, cells))] or lower_rows
        widths = Counter(map(len, body))
        all_widths = Counter(map(len, rows))
        self.width = max(widths, key=lambda width: (widths[width], all_widths[width]))
        body = [cells for cells in body if len(cells) == self.width]
        self.rows = rows[:_MAX_HEADER_DEPTH]
        self.has_hash_ids = 2 * sum(is_comment(cells[0]) for cells in body) > len(body)
        self._columns: dict[int, list[str | None]] = {}  # a cache for `recurs`
        self.numeric = [
            index for index, cells in enumerate(zip(*body, strict=True)) if _mostly_numbers(cells)
        ]
        self._text_columns = set(range(self.width)).difference(self.numeric)

    def recurs(self, cells: list[str], index: int) -> bool:
        """Return whether `cells[index]` also occurs in that column of a different data row.

        If so, it is a value and not a column name.
        """
        if index not in self._columns:
            self._columns[index] = [
                row[index].strip().casefold() if len(row) == self.width else None
                for row in self.rows
            ]
        text = cells[index].strip().casefold()
        column = self._columns[index]
        if column.count(text) < 2:
            return False
        matching_rows = (
            row
            for row, cell in zip(self.rows, column, strict=True)
            if cell == text and row != cells
        )
        return any(
            not self.numeric or any(looks_numeric(row[position]) for position in self.numeric)
            for row in matching_rows
        )

    def is_data_despite_comment_mark(self, cells: list[str]) -> bool:
        """Return whether a record that starts like a comment would be data, with or without `#`."""
        return self.is_data(cells) or self.is_data([cells[0].lstrip("#/\ufeff "), *cells[1:]])

    def is_data(self, cells: list[str]) -> bool:
        """Return whether a record has the usual width, the expected numbers and no known name."""
        return (
            len(cells) == self.width
            and all(
                looks_numeric(cells[index]) or is_missing(cells[index]) for index in self.numeric
            )
            and any(looks_numeric(cells[index]) for index in self.numeric)
            and not self.count_known_names(cells)
        )

    def count_known_names(self, cells: list[str]) -> int:
        """Count the cells that are known column names, and not values spelt like one (`target`)."""
        has_usual_width = len(cells) == self.width
        if has_usual_width and any(
            "." in cells[column] and looks_numeric(cells[column]) for column in self.numeric
        ):
            return 0
        has_numbers = (
            has_usual_width
            and self.numeric
            and all(looks_numeric(cells[column]) for column in self.numeric)
        )

        def is_value(index: int, cell: str) -> bool:
            is_clearly_label_name = vocabulary.label_rank(cell) > 1 and cell.lower() not in (
                "true",
                "y",
                "real",
            )
            if has_numbers and not is_clearly_label_name:
                return True
            return has_usual_width and index in self._text_columns and self.recurs(cells, index)

        return sum(
            len(cell) < 60 and vocabulary.is_known_name(cell) and not is_value(index, cell)
            for index, cell in enumerate(cells)
        )

    def is_header(self, cells: list[str]) -> bool:
        """Return whether a record could be the header: known names, or words above numbers."""
        if len(cells) != self.width:
            return len(trimmed_cells(cells)) > 1 and not any(map(looks_numeric, cells))
        if self.count_known_names(cells):
            return True
        with_words = [
            index
            for index in self.numeric
            if not looks_numeric(cells[index]) and not is_missing(cells[index])
        ]
        with_numbers = [index for index in self.numeric if looks_numeric(cells[index])]
        remaining = (
            index for index in set(range(self.width)).difference(with_words) if cells[index].strip()
        )
        return len(with_words) > len(with_numbers) // 2 and not any(
            self.recurs(cells, index) for index in remaining
        )


def totals_row_message(
    last_row: Sequence[str], earlier_rows: Sequence[Sequence[str]]
) -> str | None:
    """Return an error message if the last row has a word like `total` that earlier rows lack."""
    for index, cell in enumerate(last_row):
        if cell.strip(" :").casefold() in TOTALS_WORDS and not any(
            cell in row[index : index + 1] for row in earlier_rows
        ):
            return f"{quote(cell.strip())} marks a row of totals; remove it"
    return None


def _wrong_width_message(cells: Sequence[str], width: int, has_header: bool) -> str:
    """Return the error message for a row with the wrong number of cells."""
    expected = f"{'the header has' if has_header else 'others have'} {width}"
    remedy = "mend or remove the line (a footer, or a file cut short?)"
    if len(cells) > width:
        remedy = "quote any cell that holds the separator (a decimal comma?), or set --delimiter"
    return f"{plural(len(cells), 'field')} where {expected}; {remedy}"


def _mostly_numbers(cells: Sequence[str]) -> bool:
    """Return whether at least half of the cells that are not missing are numbers."""
    number_count = sum(map(looks_numeric, cells))
    if number_count == len(cells):
        return True
    return number_count > 0 and 2 * number_count >= sum(not is_missing(cell) for cell in cells)


def _is_metadata(cells: list[str], profile: BodyProfile) -> bool:
    """Return whether a record is a setting such as `seed,3`, above a header with known names."""
    if looks_numeric(cells[0]) or len(trimmed_cells(cells)) != 2 or profile.recurs(cells, 0):
        return False
    return any(profile.count_known_names(row) > 1 for row in profile.rows[:20])


def _is_commented_metadata(cells: list[str], profile: BodyProfile) -> bool:
    """Return whether a record is a comment like `# seed,3`, which can resemble a two-cell row."""
    is_pair = len(cells) == 2 and not looks_numeric(cells[0].lstrip("#/ "))
    return is_pair and cells[0].startswith("# ") and not profile.has_hash_ids


def _is_malformed_row(cells: list[str], profile: BodyProfile) -> bool:
    """Return whether a record of the wrong width has enough numbers to be a row and not a title."""
    return looks_numeric(cells[0]) or sum(map(looks_numeric, cells)) >= max(len(profile.numeric), 2)


def _may_be_column_numbers(cells: list[str], profile: BodyProfile) -> bool:
    """Return whether a record is `0,1,2...` and unlike the other rows, as pandas' header is."""
    if cells != [str(index) for index in range(len(cells))]:
        return False
    other_rows = [row for row in profile.rows[:_PROFILED_ROWS] if row is not cells]
    is_integer = [cell.strip().lstrip("-").isdigit() for row in other_rows for cell in row]
    if len(cells) == 1:  # a list of scores may well start with 0, if it is sorted or has more
        return not any(is_integer) and other_rows != sorted(other_rows)
    return not all(is_integer)


def _has_row_names(names: list[str], rows: list[list[str]], commas: bool) -> bool:
    """Return whether rows are one cell wider than the header because they start with row names.

    R leaves its row names out of the header. Unquoted decimal commas also add a cell, so a
    comma-separated file must show a decimal point.
    """
    if not rows or not any(cells[-1].strip() for cells in rows):
        return False
    # Under a first name such as `id`, the shifted column must be as unique as the row names.
    for index in (0, 1) if vocabulary.is_id(names[0]) else (0,):
        if len({tuple(cells[index : index + 1]) for cells in rows}) < len(rows):
            return False
    has_point = any("." in cell and looks_numeric(cell) for cells in rows for cell in cells)
    return not commas or has_point
