"""Extra passes over a table, for what the sample and the main read do not provide.

They widen the sample of a sorted file, determine a column's number style, and fetch selected rows
in full for the list of mistakes.
"""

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
    """Return whether some column is constant in the sample, as in a file sorted by it."""
    return any(len(set(cells)) < 2 for cells in table.sample.values())


def read_wide_sample(table: Table) -> SampleCells:
    """Read the whole table, and return its sample followed by rows from throughout it."""
    kept_rows: list[tuple[str, ...]] = []
    stride = 1
    skip = 0
    for chunk in table.chunks(ColumnRequest(text=tuple(table.columns))):
        block = chunk.load()
        while len(kept_rows) + block.rows // stride > _WIDE_SAMPLE_ROWS:
            kept_rows = kept_rows[::2]
            stride = stride * 2 + 1  # odd, so as not to lock on to a cycle
        strided_rows = np.arange(skip, block.rows, stride)
        skip = (skip - block.rows) % stride
        last_row = np.arange(block.rows)[-1:]
        index = arrays.from_numpy(np.append(strided_rows, last_row))
        cells = (arrays.texts_of(block.cells[name].take(index)) for name in table.columns)
        kept_rows += zip(*cells, strict=True)
    return {
        name: table.sample[name] + [row[position] for row in kept_rows]
        for position, name in enumerate(table.columns)
    }


def scan_number_style(file: Table, column: str) -> NumberStyle:
    """Scan a column for what its sample left open: the decimal mark and percent signs."""
    style = file.style(column)
    if style.percent is None:
        nonzero = (cell for _, _, cell in _cells_of(file, column) if cell.strip(" 0.,"))
        style = numbers.style_of(islice(filter(numbers.looks_numeric, nonzero), 20), style.mark)
    mark = style.mark or _find_decimal_mark(file, column)
    style = style._replace(mark=mark or ".", percent=bool(style.percent))
    return NumberStyle(file.title, column, style, is_mark_proven=mark is not None)


def _cells_of(file: Table, column: str) -> Iterator[tuple[Block, int, str]]:
    """Yield each cell of a column as (block, row index, text)."""
    for chunk in file.chunks(ColumnRequest(text=(column,))):
        block = chunk.load()
        for row, cell in enumerate(arrays.texts_of(block.cells[column])):
            yield block, row, cell


def _find_decimal_mark(file: Table, column: str) -> str | None:
    """Return the decimal mark of the first unambiguous cell, or None if a dot is safe to assume.

    Raises `InputError` if no cell proves the mark and a wrong guess is plausible.
    """
    ambiguity: InputError | None = None
    has_commas = False
    has_whole_numbers = False
    for block, row, cell in _cells_of(file, column):
        if mark := numbers.decimal_mark_of(cell):
            return mark
        is_comma = numbers.is_ambiguous(cell, ",")
        has_whole_numbers |= numbers.is_integer_text(cell)
        if (is_comma and not has_commas) or (not ambiguity and numbers.is_ambiguous(cell, ".")):
            has_commas |= is_comma
            ambiguity = block.error(row, numbers.ambiguous_mark_message(cell, column))
    if ambiguity and (
        has_commas
        or (file.dot_may_mean_thousands and (has_whole_numbers or _uses_decimal_commas(file)))
    ):
        raise ambiguity
    return None


def _uses_decimal_commas(file: Table) -> bool:
    """Return whether some columns show a decimal mark, and all of those show a comma."""
    return {file.style(column).mark for column in file.columns} - {None} == {","}


class FetchedRows(NamedTuple):
    """Selected rows of a table, with every column."""

    lines: Array  # line numbers, or row or record numbers in a format that has no lines
    cells: dict[str, Arrow]  # as the file holds them
    numbers: dict[str, Array]  # the score columns, parsed


def fetch_rows(
    table: Table, row_indexes: Array, scores: Sequence[str], threads: int
) -> FetchedRows:
    """Read the rows at `row_indexes`, which count from 0 and ascend, parsing the `scores` columns.

    A pool's rows get an extra `shard` column that names their file.
    """
    children = {name for names in table.children.values() for name in names}
    columns = [name for name in table.columns if name not in children]
    lines = [np.empty(0, np.int64)]
    shards: list[str] = []
    cell_parts: dict[str, list[Arrow]] = {name: [] for name in columns}
    number_parts = {name: [np.empty(0)] for name in scores if name in cell_parts}
    for file, block, block_lines in _pick_rows(table, row_indexes, columns, threads):
        lines.append(block_lines)
        shards += [file.name] * block.rows
        for name, parts in cell_parts.items():
            parts.append(_column_or_blanks(block, name))
        for name, values in number_parts.items():
            values.append(block.numbers(name).widened().values)
    cells = {name: _joined(parts) for name, parts in cell_parts.items()}
    if len(table.files) > 1:
        cells["shard" if "shard" not in cells else "shard (file)"] = from_texts(shards)
    parsed_scores = {name: np.concatenate(values) for name, values in number_parts.items()}
    return FetchedRows(np.concatenate(lines), cells, parsed_scores)


def _pick_rows(
    table: Table, row_indexes: Array, columns: list[str], threads: int
) -> Iterator[tuple[Table, Block, Array]]:
    """Yield (file, selected rows, their line numbers) for each block that has any of the rows."""
    start = 0
    for file in filter(lambda file: file.has_rows, table.files):
        request = ColumnRequest(text=tuple(name for name in columns if name in file.sample))
        for row_count, pick in file.row_pickers(request, threads):
            first, stop = row_indexes.searchsorted((start, start + row_count))
            if first < stop:
                yield file, *pick(row_indexes[first:stop] - start)
            start += row_count
            if stop == len(row_indexes):
                return


def _column_or_blanks(block: Block, name: str) -> Arrow:
    """Return a block's column, or blanks if its shard lacks that column."""
    if name not in block.cells:
        return from_texts([""] * block.rows)
    cells = block.cells[name]
    # A few coded cells would keep their block's whole dictionary in memory.
    return from_texts(texts_of(cells)) if pa.types.is_dictionary(cells.type) else cells


def _joined(parts: list[Arrow]) -> Arrow:
    """Concatenate arrays, as text if the shards or blocks disagree on their type."""
    if len({part.type for part in parts}) == 1:
        return pa.concat_arrays(parts)
    return from_texts([text for part in parts for text in texts_of(part)])
