"""Columns of one or more files, lined up row by row.

A block is a run of consecutive rows of one table. A `JoinedBlock` puts the matching rows of the
truth and baseline files beside them, so the decoder need not know whether there was a join.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rocpr_cli.inputs.cells.arrays import Array, Arrow, Coded, from_numpy, from_texts
from rocpr_cli.inputs.cells.numbers import Numbers, rounded_to
from rocpr_cli.inputs.cells.refs import DATA, ColumnRef
from rocpr_cli.inputs.tables.block import Block
from rocpr_cli.request.conditions import COMPARE, Comparison
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import quote

ABSENT = "\0"  # the text of a cell whose row has no match in that file


def intersect_masks(mask: Array, kept: Array | None) -> Array:
    """Return the rows that are in both masks. A `kept` of None stands for every row."""
    return mask if kept is None else mask & kept


class ConcatenatedBlocks:
    """Several blocks of one table, read as if they were one `Block`.

    Converted columns are cached, since several tasks may read them.
    """

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = blocks
        self._starts = [0, *accumulate(block.rows for block in blocks)]
        self.rows = self._starts[-1]
        self._coded: dict[str, Coded] = {}
        self._numbers: dict[tuple[str, int | None], Numbers] = {}

    def coded(self, column: str) -> Coded:
        """Return a column's distinct texts and each row's code, renumbered across the blocks."""
        if column not in self._coded:
            code_by_value: dict[str, int] = {}
            codes: list[Array] = [np.empty(0, np.int8)]
            for block in self.blocks:
                values, block_codes = block.coded(column)
                renumbered = [
                    code_by_value.setdefault(value, len(code_by_value)) for value in values
                ]
                codes.append(
                    np.array(renumbered, np.int8 if len(code_by_value) < 127 else np.int32).take(
                        block_codes
                    )
                )
            self._coded[column] = Coded(list(code_by_value), np.concatenate(codes))
        return self._coded[column]

    def numbers(self, column: str, element: int | None = None) -> Numbers:
        """Return a column, or one item of each of its lists, as floats."""
        if (column, element) not in self._numbers:
            parts = [block.numbers(column, element).widened() for block in self.blocks]
            unreadable = None
            if any(part.unreadable is not None for part in parts):
                unreadable = np.concatenate(
                    [
                        np.zeros(len(values), bool) if is_unreadable is None else is_unreadable
                        for values, is_unreadable, _ in parts
                    ]
                )
            values = np.concatenate([np.empty(0), *(part.values for part in parts)])
            rounded = next((part.rounded for part in parts if part.rounded), None)
            self._numbers[column, element] = Numbers(values, unreadable, rounded)
        return self._numbers[column, element]

    def float_type(self, column: str) -> type:
        """Return the first narrow float type that any block stores the column in, or `float`."""
        types = (block.float_type(column) for block in self.blocks)
        return next((dtype for dtype in types if dtype is not float), float)

    def is_boolean(self, column: str) -> bool:
        return all(block.is_boolean(column) for block in self.blocks)

    def text(self, column: str, as_days: bool = False) -> Arrow:
        parts = (block.text(column, as_days) for block in self.blocks)
        return pa.concat_arrays([from_texts([]), *parts])

    def words(self, column: str) -> Arrow:
        return pa.concat_arrays([from_texts([]), *(block.words(column) for block in self.blocks)])

    def _find(self, row: int) -> tuple[Block, int]:
        """Return the block that holds a row, and the position of the row in it."""
        index = bisect_right(self._starts, row) - 1
        return self.blocks[index], row - self._starts[index]

    def cell(self, column: str, row: int) -> str:
        block, row = self._find(row)
        return block.cell(column, row)

    def error(self, row: int, cause: str) -> InputError:
        block, row = self._find(row)
        return block.error(row, cause)


class AlignedCells(NamedTuple):
    """One file's cells, and where each row of a `JoinedBlock` is among them."""

    cells: Block | ConcatenatedBlocks
    rows: Array | None = None  # positions in `cells`, or -1 for no match. None: the same order


class JoinedBlock:
    """Rows to decode: one block of the input, with the matching rows of any joined files.

    Each method reads a column from whichever file its `ColumnRef` points to, in this block's row
    order. Cells are converted only when they are asked for.

    Parameters
    ----------
    rows : int
        The number of rows.
    sources : mapping of str to Aligned
        For each file role, the file's cells and the position of each row among them.
    is_filtered : bool, default False
        Whether the join has already applied `--where`, so that the decoder need not.
    """

    def __init__(
        self, rows: int, sources: Mapping[str, AlignedCells], is_filtered: bool = False
    ) -> None:
        self.rows = rows
        self.sources = sources
        self.is_filtered = is_filtered

    @classmethod
    def of(cls, block: Block | ConcatenatedBlocks, file_role: str = DATA) -> "JoinedBlock":
        """Wrap the rows of a single file."""
        return cls(block.rows, {file_role: AlignedCells(block)})

    def select(self, rows: Array) -> "JoinedBlock":
        """Return only the rows at these positions."""
        sources = {
            file_role: AlignedCells(cells, rows if index is None else index[rows])
            for file_role, (cells, index) in self.sources.items()
        }
        return JoinedBlock(len(rows), sources, self.is_filtered)

    def coded(self, ref: ColumnRef) -> Coded:
        """Return a column's distinct texts and each row's code. An unmatched row has `ABSENT`."""
        cells, index = self.sources[ref.file_role]
        values, codes = cells.coded(ref.column)
        if index is None:
            return Coded(values, codes)
        return Coded([*values, ABSENT], np.append(codes, codes.dtype.type(len(values))).take(index))

    def numbers(self, ref: ColumnRef) -> Numbers:
        """Return a column as 64-bit floats. An unmatched row is NaN, but not marked unreadable."""
        return self.stored_numbers(ref).widened()

    def stored_numbers(self, ref: ColumnRef) -> Numbers:
        """Do as `numbers`, but leave 32-bit floats as they are if that saves a copy."""
        cells, index = self.sources[ref.file_role]
        values, unreadable, rounded = cells.numbers(ref.column, ref.element)
        if index is not None:
            values = np.append(values, np.nan)[index]
            unreadable = None if unreadable is None else np.append(unreadable, False)[index]
        return Numbers(values, unreadable, rounded)

    def compare(self, ref: ColumnRef, values: Array, comparison: Comparison) -> Array:
        """Return a mask of the `values`, from column `ref`, that meet a numeric comparison.

        NaN never does. A float32 column holds 0.7 as 0.69999999, which counts as equal to a typed
        0.7.
        """
        bound = comparison.number
        assert bound is not None
        if (stored := self.as_stored(ref, bound)) != bound:
            values = np.where(values == stored, bound, values)
        meets: Array = COMPARE[comparison.operator](values, bound) & ~np.isnan(values)
        return meets

    def float_type(self, ref: ColumnRef) -> type:
        """Return the type that the file stores a column in, such as `np.float32`, or `float`."""
        return self.sources[ref.file_role].cells.float_type(ref.column)

    def as_stored(self, ref: ColumnRef, number: float) -> float:
        """Return a number rounded to the column's precision."""
        return rounded_to(self.float_type(ref), number)

    def is_boolean(self, ref: ColumnRef) -> bool:
        return self.sources[ref.file_role].cells.is_boolean(ref.column)

    def absent(self, ref: ColumnRef) -> Array | None:
        """Return a mask of the rows with no match in the column's file, or None if all match."""
        index = self.sources[ref.file_role].rows
        return None if index is None else index < 0

    def text(self, ref: ColumnRef, as_days: bool = False) -> Arrow:
        """Return a column as text, empty for an unmatched row. `as_days` drops times of day."""
        cells, index = self.sources[ref.file_role]
        return _aligned_text(cells.text(ref.column, as_days), index)

    def words(self, ref: ColumnRef) -> Arrow:
        """Do as `text`, for the cells that hold no number. The text of the others may be blank."""
        cells, index = self.sources[ref.file_role]
        return _aligned_text(cells.words(ref.column), index)

    def cell(self, ref: ColumnRef, row: int) -> str:
        """Return the text of one cell, for a message."""
        cells, index = self.sources[ref.file_role]
        return cells.cell(ref.column, row if index is None else int(index[row]))

    def error(self, ref: ColumnRef, row: int, cause: str) -> InputError:
        """Return an error that points to this row's line in the column's file."""
        cells, index = self.sources[ref.file_role]
        return cells.error(row if index is None else int(index[row]), cause)

    def refuse(self, ref: ColumnRef, wrong: Array, cause: str) -> None:
        """Raise at the first row that is `wrong`, if any. `{}` in `cause` stands for its cell."""
        if wrong.any():
            row = int(wrong.argmax())
            raise self.error(ref, row, cause.replace("{}", quote(self.cell(ref, row)), 1))


def _aligned_text(text: Arrow, index: Array | None) -> Arrow:
    if index is None:
        return text
    return pa.concat_arrays([from_texts([""]), text]).take(from_numpy(index + 1))
