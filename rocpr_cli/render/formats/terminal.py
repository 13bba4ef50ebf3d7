"""The report as tables for a terminal. No name or number is ever split across lines."""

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

MOST_ROWS = 24
_STYLES = {"": "", "dim": "dim", "strong": "bold", "good": "green", "bad": "bold red"}
_GAP = 2
_JOINT = re.compile(r": |,(?=[^,=]+=)")
_LONGEST_KEYS = 0.6  # of the width; in a table that does not fit, longer ones get their own line


def print_report(
    evaluation: Evaluation, console: Console, digits: int, most_errors: int = 0
) -> None:
    """Print the tables. By default, the causes of any errors are left to stderr."""
    errors = error_section(evaluation, most_errors)
    sections = [
        *title_section(evaluation),
        *result_sections(evaluation, digits, MOST_ROWS),
        *explanation(evaluation, digits),
        *check_section(evaluation, digits, MOST_ROWS),
        *(section if most_errors else section._replace(footer="") for section in errors),
    ]
    rule = "-" if console.options.ascii_only else "─"
    for index, section in enumerate(sections):
        if index:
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


def as_text(evaluation: Evaluation, digits: int) -> str:
    page = StringIO()
    print_report(
        evaluation,
        Console(file=page, width=80, color_system=None, force_jupyter=False),
        digits,
        MOST_ROWS,
    )
    return "".join(line.rstrip() + "\n" for line in page.getvalue().splitlines())


def _span(widths: Iterable[int]) -> int:
    """The width of columns side by side, with a gap after each."""
    return sum(width + _GAP for width in widths)


def _widths(grid: Grid) -> list[int]:
    return [
        max(cell_len(title), *(cell_len(row[column].text) for row in grid.rows))
        for column, title in enumerate(grid.header)
    ]


def _tables(grid: Grid, width: int, rule: str) -> Iterator[Text]:
    """What does not fit is shortened if it can be, and then goes on to another table."""
    if grid.keys == len(grid.header):
        return
    room = width + _GAP
    if _span(_widths(grid)) > room:
        grid = _shortened(grid, room)
    widths = _widths(grid)
    keys_width = _span(widths[: grid.keys])
    groups: list[list[int]] = []
    for column in range(grid.keys, len(widths)):
        if column in grid.attached and _span(widths[c] for c in (*groups[-1], column)) <= room:
            groups[-1].append(column)
        else:
            groups.append([column])
    widest = max(_span(widths[column] for column in group) for group in groups)
    if _span(widths) > room:
        keys_width = _keys_width(grid, widths, min(room - widest, int(width * _LONGEST_KEYS)))
    # Share the columns out evenly, so that no table is left with a lone straggler.
    values_width, free = _span(widths[grid.keys :]), max(room - keys_width, 1)
    share = min(free, values_width // ceil(values_width / free) + widest)
    while groups:
        taken = groups.pop(0)
        while groups and _span(widths[column] for column in (*taken, *groups[0])) <= share:
            taken += groups.pop(0)
        yield _table(grid, widths, keys_width, taken, width, rule)
        share = free


def _shortened(grid: Grid, room: int) -> Grid:
    """With short names; and without explanations, if it then fits or no value fits beside them."""
    rows = [[cell._replace(text=cell.short or cell.text) for cell in row] for row in grid.rows]
    grid = grid._replace(rows=rows)
    if grid.keys != 2 or any(grid.header[:2]):
        return grid
    # With no room for explanations, an aside names itself.
    rows = [[row[0] if row[0].text else row[1], *row[2:]] for row in rows]
    bare, widths = Grid(grid.header[1:], rows), _widths(grid)
    is_cramped = _span((*widths[:2], max(widths[2:]))) > room
    return bare if is_cramped or _span(_widths(bare)) <= room else grid


def _keys_width(grid: Grid, widths: list[int], most: int) -> int:
    """What the columns that name the rows take, leaving aside names that would take more."""
    before = _span(widths[: grid.keys - 1])
    names = (grid.header[grid.keys - 1], *(row[grid.keys - 1].text for row in grid.rows))
    spans = (before + cell_len(name) + _GAP for name in names)
    return max((span for span in spans if span <= most), default=_GAP)


def _table(
    grid: Grid, widths: list[int], keys_width: int, values: list[int], width: int, rule: str
) -> Text:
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
        # What is too long for any line is broken between a model and its slice, or two columns.
        while line.cell_len > width and (joint := _JOINT.search(line.plain)):
            yield line[: joint.end()]
            line = Text(" " * _GAP) + line[joint.end() :]
        if line.cell_len + _GAP > keys_width:
            yield line
            line = Text()
        line.pad_right(keys_width - line.cell_len)
        yield Text.assemble(line, *(padded(row[column], column) for column in values))

    length = min(keys_width + _span(widths[column] for column in values) - _GAP, width)
    lines = [*lines_of([Cell(title, "strong") for title in grid.header]), Text(rule * length)]
    for row in grid.rows:
        if any(row[column].text for column in values) or row[0].text == "...":
            lines += lines_of(row)
    for line in lines:
        line.rstrip()
    return Text("\n").join(filter(None, lines))
