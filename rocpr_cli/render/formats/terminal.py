"""The report as tables for a terminal. No name or number is ever split across lines.

`render/document/` decides what the tables say, and this module fits them to the width. The first
columns of a `Grid`, its keys, name each row; the others hold values.
"""

import re
from collections.abc import Iterable, Iterator
from io import StringIO
from math import ceil

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.render.document.model import Cell, Grid
from rocpr_cli.render.document.sections import (
    check_section,
    error_section,
    explanation,
    result_sections,
    title_section,
)

_MAX_ROWS = 24
_STYLES = {"": "", "dim": "dim", "strong": "bold", "good": "green", "bad": "bold red"}
_GAP = 2  # spaces between columns
# Where a long name may be broken: between a model and its slice, or between two --by columns.
_NAME_BREAK = re.compile(r": |,(?=[^,=]+=)")
_MAX_KEYS_SHARE = 0.6  # of the width; in a table that does not fit, longer ones get their own line


def print_report(
    evaluation: Evaluation, console: Console, digits: int, max_errors: int = 0
) -> None:
    """Print the report, listing up to `max_errors` of the files that could not be scored.

    The default lists none, because the command prints them on stderr.
    """
    errors = error_section(evaluation, max_errors)
    sections = [
        *title_section(evaluation),
        *result_sections(evaluation, digits, _MAX_ROWS),
        *explanation(evaluation, digits),
        *check_section(evaluation, digits, _MAX_ROWS),
        *(section if max_errors else section._replace(footer="") for section in errors),
    ]
    rule = "-" if console.options.ascii_only else "─"
    for index, section in enumerate(sections):
        is_note = not (section.title or section.lines or section.grids)
        follows_note = sections[index - 1].footer and not sections[index - 1].commands
        if index and not (is_note and follows_note):
            console.line()
        if section.title:
            console.print(Text(section.title, "bold cyan"))
        for line in section.lines:
            console.print(Text(line))
        tables = (table for grid in section.grids for table in _tables(grid, console.width, rule))
        for position, table in enumerate(tables):
            if position or section.lines:
                console.line()
            console.print(table, soft_wrap=True)
        if section.footer:
            console.print(Text(section.footer, "dim"))
        for command in section.commands:
            console.print(Text(f"  {command}"), soft_wrap=True)


def as_text(evaluation: Evaluation, digits: int) -> str:
    """Return the report as plain text, 80 columns wide."""
    buffer = StringIO()
    print_report(
        evaluation,
        Console(file=buffer, width=80, color_system=None, force_jupyter=False),
        digits,
        _MAX_ROWS,
    )
    return "".join(line.rstrip() + "\n" for line in buffer.getvalue().splitlines())


def _total_width(widths: Iterable[int]) -> int:
    """Return the width of columns side by side, with a gap after each."""
    return sum(width + _GAP for width in widths)


def _column_widths(grid: Grid) -> list[int]:
    return [
        max(cell_len(title), *(cell_len(row[column].text) for row in grid.rows))
        for column, title in enumerate(grid.header)
    ]


def _tables(grid: Grid, width: int, rule: str) -> Iterator[Text]:
    """Yield a grid as tables that fit in `width`, with a line of `rule` under each header.

    A grid that is too wide is first shortened, and then split into tables that repeat its keys.
    """
    if grid.keys == len(grid.header):
        return
    room = width + _GAP
    if _total_width(_column_widths(grid)) > room:
        grid = _shortened(grid, room)
    widths = _column_widths(grid)
    keys_width = _total_width(widths[: grid.keys])
    groups: list[list[int]] = []  # value columns that must stay in the same table
    for column in range(grid.keys, len(widths)):
        if (
            column in grid.attached
            and _total_width(widths[index] for index in (*groups[-1], column)) <= room
        ):
            groups[-1].append(column)
        else:
            groups.append([column])
    widest = max(_total_width(widths[column] for column in group) for group in groups)
    if _total_width(widths) > room:
        keys_width = _keys_width(grid, widths, min(room - widest, int(width * _MAX_KEYS_SHARE)))
    # Spread the columns evenly, so that the last table is not left with just one.
    values_width, values_room = _total_width(widths[grid.keys :]), max(room - keys_width, 1)
    target_width = min(values_room, values_width // ceil(values_width / values_room) + widest)
    while groups:
        columns = groups.pop(0)
        while (
            groups
            and _total_width(widths[column] for column in (*columns, *groups[0])) <= target_width
        ):
            columns += groups.pop(0)
        yield _draw_table(grid, widths, keys_width, columns, width, rule)
        target_width = values_room


def _shortened(grid: Grid, room: int) -> Grid:
    """Return the grid with its cells' short texts, and perhaps without its explanations.

    They are dropped if that makes it fit in `room`, or if they leave no room for a value.
    """
    rows = [[cell._replace(text=cell.short or cell.text) for cell in row] for row in grid.rows]
    grid = grid._replace(rows=rows)
    # Only a grid with two untitled key columns has explanations, in the second.
    if grid.keys != 2 or any(grid.header[:2]):
        return grid
    # A row with no name of its own keeps its explanation as its name.
    rows = [[row[0] if row[0].text else row[1], *row[2:]] for row in rows]
    bare, widths = Grid(grid.header[1:], rows), _column_widths(grid)
    is_cramped = _total_width((*widths[:2], max(widths[2:]))) > room
    return bare if is_cramped or _total_width(_column_widths(bare)) <= room else grid


def _keys_width(grid: Grid, widths: list[int], max_width: int) -> int:
    """Return the width of the key columns, ignoring names that would exceed `max_width`."""
    earlier_keys_width = _total_width(widths[: grid.keys - 1])
    names = (grid.header[grid.keys - 1], *(row[grid.keys - 1].text for row in grid.rows))
    candidates = (earlier_keys_width + cell_len(name) + _GAP for name in names)
    return max((candidate for candidate in candidates if candidate <= max_width), default=_GAP)


def _draw_table(
    grid: Grid, widths: list[int], keys_width: int, value_columns: list[int], width: int, rule: str
) -> Text:
    """Draw the key columns and `value_columns`. A key wider than `keys_width` gets its own line."""

    def padded(cell: Cell, column: int) -> Text:
        text = Text(cell.text, _STYLES[cell.tone])
        padding = " " * (widths[column] - cell_len(cell.text))
        parts = (text, padding) if grid.is_words(column) else (padding, text)
        return Text.assemble(*parts, " " * _GAP)

    def lines_of(row: list[Cell]) -> Iterator[Text]:
        line = Text()
        for column in range(grid.keys):
            if line and line.cell_len + cell_len(row[column].text) > width:
                yield line
                line = Text(" " * _GAP)
            line += padded(row[column], column)
        line.rstrip()
        while line.cell_len > width and (name_break := _NAME_BREAK.search(line.plain)):
            yield line[: name_break.end()]
            line = Text(" " * _GAP) + line[name_break.end() :]
        if line.cell_len + _GAP > keys_width:
            yield line
            line = Text()
        line.pad_right(keys_width - line.cell_len)
        yield Text.assemble(line, *(padded(row[column], column) for column in value_columns))

    length = min(
        keys_width + _total_width(widths[column] for column in value_columns) - _GAP, width
    )
    lines = [*lines_of([Cell(title, "strong") for title in grid.header]), Text(rule * length)]
    for row in grid.rows:
        if any(row[column].text for column in value_columns) or row[0].text == "...":
            lines += lines_of(row)
    for line in lines:
        line.rstrip()
    return Text("\n").join(filter(None, lines))
