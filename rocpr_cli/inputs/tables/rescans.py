"""Reading a table again: for what its first rows do not show, or for a few whole rows."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rocpr_cli.inputs.cells import arrays, numbers
from rocpr_cli.inputs.cells.arrays import Array, Arrow, from_texts, texts_of
from rocpr_cli.inputs.files.revisions import NumberStyle, SampleCells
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
    warning: InputError | None = None
    has_commas = False
    has_whole_numbers = False
    for block, row, cell in _cells_of(file, column):
        if mark := numbers.mark_of(cell):
            return mark
        is_comma = numbers.is_ambiguous(cell, ",")
        has_whole_numbers |= numbers.is_whole(cell)
        if (is_comma and not has_commas) or (not warning and numbers.is_ambiguous(cell, ".")):
            has_commas |= is_comma
            warning = block.error(row, numbers.ask_for_mark(cell, column))
    if warning and (has_commas or (file.doubts_dots and (has_whole_numbers or _has_commas(file)))):
        raise warning
    return None


def _has_commas(file: Table) -> bool:
    """Whether the columns that show a decimal mark all show a comma."""
    return {file.style(column).mark for column in file.columns} - {None} == {","}


class FetchedRows(NamedTuple):
    """Cells as the file holds them. `numbers` has the columns of scores as they were read."""

    lines: Array  # or rows, or records, in a format that has no lines
    cells: dict[str, Arrow]
    numbers: dict[str, Array]


def fetch_rows(table: Table, places: Array, scores: Sequence[str], threads: int) -> FetchedRows:
    """`places` count the table's rows from 0, and rise. A pool's rows also get their `shard`."""
    nested = {name for names in table.children.values() for name in names}
    columns = [name for name in table.columns if name not in nested]
    lines = [np.empty(0, np.int64)]
    shards: list[str] = []
    cell_parts: dict[str, list[Arrow]] = {name: [] for name in columns}
    number_parts = {name: [np.empty(0)] for name in scores if name in cell_parts}
    for file, block, block_lines in _picked(table, places, columns, threads):
        lines.append(block_lines)
        shards += [file.name] * block.rows
        for name, parts in cell_parts.items():
            parts.append(_column(block, name))
        for name, values in number_parts.items():
            values.append(block.numbers(name).values)
    cells = {name: _joined(parts) for name, parts in cell_parts.items()}
    if len(table.files) > 1:
        cells["shard" if "shard" not in cells else "shard (file)"] = from_texts(shards)
    numbers = {name: np.concatenate(values) for name, values in number_parts.items()}
    return FetchedRows(np.concatenate(lines), cells, numbers)


def _picked(
    table: Table, places: Array, columns: list[str], threads: int
) -> Iterator[tuple[Table, Block, Array]]:
    start = 0
    for file in filter(lambda file: file.has_rows, table.files):
        request = ColumnRequest(text=tuple(name for name in columns if name in file.sample))
        for rows, pick in file.pickers(request, threads):
            first, stop = places.searchsorted((start, start + rows))
            if first < stop:
                yield file, *pick(places[first:stop] - start)
            start += rows
            if stop == len(places):
                return


def _column(block: Block, name: str) -> Arrow:
    if name not in block.cells:
        return from_texts([""] * block.rows)
    cells = block.cells[name]
    # A few coded cells would keep their block's whole dictionary in memory.
    return from_texts(texts_of(cells)) if pa.types.is_dictionary(cells.type) else cells


def _joined(parts: list[Arrow]) -> Arrow:
    """As text, if the shards or blocks disagree on a type."""
    if len({part.type for part in parts}) == 1:
        return pa.concat_arrays(parts)
    return from_texts([text for part in parts for text in texts_of(part)])
