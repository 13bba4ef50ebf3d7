"""Searches through a whole table for what its top does not show."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from rocpr_cli.inputs.cells import arrays, numbers
from rocpr_cli.inputs.revisions import NumberStyle, SampleCells
from rocpr_cli.inputs.tables.block import Block, ColumnRequest
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.support.errors import InputError

_WIDE_SAMPLE_ROWS = 2000


def may_be_sorted(table: Table) -> bool:
    """A column with one value at the top, as in a sorted file, may have more further down."""
    return any(len(set(cells)) < 2 for cells in table.sample.values())


def wide_sample(table: Table) -> SampleCells:
    """The table's sample, followed by rows from all through it."""
    spread: list[tuple[str, ...]] = []
    stride = 1
    skip = 0
    for chunk in table.chunks(ColumnRequest(text=tuple(table.columns))):
        block = chunk.load()
        while len(spread) + block.rows // stride > _WIDE_SAMPLE_ROWS:
            spread = spread[::2]
            stride = stride * 2 + 1  # odd, so as not to lock on to a cycle
        taken = np.arange(skip, block.rows, stride)
        skip = (skip - block.rows) % stride
        index = arrays.from_numpy(np.append(taken, np.arange(block.rows)[-1:]))
        cells = (arrays.texts_of(block.cells[name].take(index)) for name in table.columns)
        spread += zip(*cells, strict=True)
    return {
        name: table.sample[name] + [row[position] for row in spread]
        for position, name in enumerate(table.columns)
    }


def number_style(file: Table, column: str) -> NumberStyle:
    """Settle what the top of a column left open: its decimal mark, and whether it has percents."""
    style = file.style(column)
    if style.percent is None:
        nonzero = (cell for _, _, cell in _cells_of(file, column) if cell.strip(" 0.,"))
        style = numbers.style_of(islice(filter(numbers.looks_numeric, nonzero), 20), style.mark)
    mark = style.mark or _find_mark(file, column)
    style = style._replace(mark=mark or ".", percent=bool(style.percent))
    return NumberStyle(file.title, column, style, is_mark_proven=mark is not None)


def _cells_of(file: Table, column: str) -> Iterator[tuple[Block, int, str]]:
    for chunk in file.chunks(ColumnRequest(text=(column,))):
        block = chunk.load()
        for row, cell in enumerate(arrays.texts_of(block.cells[column])):
            yield block, row, cell


def _find_mark(file: Table, column: str) -> str | None:
    """The mark of the first cell that reads only one way. None if a point is safe to assume."""
    doubt: InputError | None = None
    has_commas = False
    has_whole_numbers = False
    for block, row, cell in _cells_of(file, column):
        if mark := numbers.mark_of(cell):
            return mark
        is_comma = numbers.is_ambiguous(cell, ",")
        has_whole_numbers |= numbers.is_whole(cell)
        if (is_comma and not has_commas) or (not doubt and numbers.is_ambiguous(cell, ".")):
            has_commas |= is_comma
            doubt = block.error(row, numbers.ask_for_mark(cell, column))
    if doubt and (has_commas or (file.doubts_dots and (has_whole_numbers or _has_commas(file)))):
        raise doubt
    return None


def _has_commas(file: Table) -> bool:
    """Whether the columns that show a decimal mark all show a comma."""
    return {file.style(column).mark for column in file.columns} - {None} == {","}
