"""The report as tables for a terminal."""

import re
from collections.abc import Iterable, Iterator
from io import StringIO
from math import ceil

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.render.document.model import Grid
from rocpr_cli.render.document.sections import check_section, error_section, result_sections

MOST_ROWS = 24
_STYLES = {"": "", "dim": "dim", "strong": "bold", "good": "green", "bad": "bold red"}
_GAP = 2
_NARROWEST_KEY = 14  # below this, another table is better than more wrapping
_NARROWEST_WRAPPED_KEY = 4
_UNBREAKABLE = re.compile(
    r"-?\d+(?:[.,]\d+)*(?:e[-+]?\d+)?|.", re.DOTALL
)  # a number or a character
_RULE = box.Box("    \n    \n ── \n    \n    \n    \n    \n    \n")
_ASCII_RULE = box.Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)


def print_report(evaluation: Evaluation, console: Console, digits: int) -> None:
    sections = [
        *result_sections(evaluation, digits, MOST_ROWS),
        *check_section(evaluation, digits, MOST_ROWS),
        *(section._replace(lines=[], footer="") for section in error_section(evaluation, 0)),
    ]
    rule = _ASCII_RULE if console.options.ascii_only else _RULE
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
            console.print(table)
        if section.footer:
            console.print(Text(section.footer, "dim"))


def as_text(evaluation: Evaluation, digits: int) -> str:
    page = StringIO()
    print_report(
        evaluation, Console(file=page, width=80, color_system=None, force_jupyter=False), digits
    )
    return "".join(line.rstrip() + "\n" for line in page.getvalue().splitlines())


def _tables(grid: Grid, width: int, rule: box.Box) -> Iterator[Table]:
    """Long names wrap, and columns that do not fit go on to another table. No number is cut."""
    widths = [
        max(cell_len(title), *(cell_len(row[column].text) for row in grid.rows))
        for column, title in enumerate(grid.header)
    ]
    values = list(range(grid.keys, len(widths)))
    if not values:
        return
    values_width = _span(widths[column] for column in values)
    keys, keys_width = _key_columns(grid, widths, width)
    groups: list[list[int]] = []
    for column in values:
        joined = [*groups[-1], column] if column in grid.attached else []
        if joined and keys_width + _span(widths[c] for c in joined) <= width:
            groups[-1] = joined
        else:
            groups.append([column])
    widest_value = max(_span(widths[column] for column in group) for group in groups)
    # Share the columns out evenly, so that no table is left with a lone straggler.
    count = ceil(values_width / max(width - keys_width, 1))
    room = width
    if count > 1:
        room = min(width, keys_width + values_width // count + widest_value)
    while groups:
        taken = groups.pop(0)
        while groups and keys_width + _span(widths[c] for c in (*taken, *groups[0])) <= room:
            taken += groups.pop(0)
        wanted = {column: widths[column] for column in (*keys, *taken)}
        yield _table(grid, _narrowed(grid, wanted, width), taken, rule)
        room = width


def _span(widths: Iterable[int]) -> int:
    """The width of columns side by side."""
    return sum(width + _GAP for width in widths) - _GAP


def _key_columns(grid: Grid, widths: list[int], width: int) -> tuple[list[int], int]:
    """The columns that name the rows, and the least width that they take with their gaps."""
    keys = list(range(grid.keys))
    has_explanations = grid.keys == 2 and not grid.header[1]
    if not has_explanations:
        narrowest = [max(_NARROWEST_KEY, _longest_number(grid, key)) for key in keys]
        return keys, sum(min(widths[key], narrowest[key]) + _GAP for key in keys)
    names_width = widths[0] + _GAP
    both_width = names_width + widths[1] + _GAP
    values_width = _span(widths[2:])
    # The explanations go if that keeps the table in one piece, or if no value fits beside them.
    avoids_split = names_width + values_width <= width < both_width + values_width
    if avoids_split or both_width + max(widths[2:]) > width:
        return [0], names_width
    return keys, both_width


def _longest_number(grid: Grid, column: int) -> int:
    pieces = (piece for row in grid.rows for piece in _UNBREAKABLE.findall(row[column].text))
    return max(map(len, pieces), default=0)


def _narrowed(grid: Grid, wanted: dict[int, int], width: int) -> dict[int, int]:
    """Column widths that fit, taken from the widest of the columns that can best spare it."""
    widths = dict(wanted)
    keys = [column for column in widths if column < grid.keys]
    floors_in_turn = (
        {key: max(_NARROWEST_WRAPPED_KEY, _longest_number(grid, key)) for key in keys},
        dict.fromkeys(keys, _NARROWEST_WRAPPED_KEY),
        dict.fromkeys(widths, 1),
    )
    for floors in floors_in_turn:
        while _span(widths.values()) > width:
            spare = [column for column, floor in floors.items() if widths[column] > floor]
            if not spare:
                break
            widest = max(spare, key=lambda column: widths[column])
            widths[widest] = min(widths[widest] - 1, width)
    return widths


def _folded(text: str, width: int) -> str:
    """Breaks each word that is wider than its column. Rich would do so even inside a number."""
    words = []
    for word in text.split(" "):
        lines = [""]
        for piece in _UNBREAKABLE.findall(word):
            if lines[-1] and cell_len(lines[-1] + piece) > width:
                lines.append("")
            lines[-1] += piece
        words.append("\n".join(lines))
    return " ".join(words)


def _table(grid: Grid, widths: dict[int, int], values: list[int], rule: box.Box) -> Table:
    table = Table(box=rule, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for column, width in widths.items():
        is_words = column < grid.keys or column in grid.worded
        table.add_column(
            Text(grid.header[column]),
            justify="left" if is_words else "right",
            width=width,
            overflow="fold",
        )
    for row in grid.rows:
        if any(row[column].text for column in values) or row[0].text == "...":
            if 1 not in widths and grid.keys == 2 and not row[0].text:
                row = [row[1], *row[1:]]  # with no room for explanations, an aside names itself
            cells = []
            for column, width in widths.items():
                text, tone = row[column]
                if column < grid.keys:
                    text = _folded(text, width)
                cells.append(Text(text, _STYLES[tone]))
            table.add_row(*cells)
    return table
