"""Columns of one or more files, lined up row by row."""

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


def both(mask: Array, other: Array | None) -> Array:
    """None stands for every row."""
    return mask if other is None else mask & other


class ConcatenatedBlocks:
    """Some blocks of a table, read as one. Conversions are kept, since tasks may share them."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = blocks
        self._starts = [0, *accumulate(block.rows for block in blocks)]
        self.rows = self._starts[-1]
        self._coded: dict[str, Coded] = {}
        self._numbers: dict[tuple[str, int | None], Numbers] = {}

    def coded(self, column: str) -> Coded:
        if column not in self._coded:
            known: dict[str, int] = {}
            codes: list[Array] = [np.empty(0, np.int8)]
            for block in self.blocks:
                values, local = block.coded(column)
                renumbered = [known.setdefault(value, len(known)) for value in values]
                codes.append(
                    np.array(renumbered, np.int8 if len(known) < 127 else np.int32).take(local)
                )
            self._coded[column] = Coded(list(known), np.concatenate(codes))
        return self._coded[column]

    def numbers(self, column: str, element: int | None = None) -> Numbers:
        if (column, element) not in self._numbers:
            parts = [block.numbers(column, element) for block in self.blocks]
            unreadable = None
            if any(part.unreadable is not None for part in parts):
                unreadable = np.concatenate(
                    [
                        np.zeros(len(values), bool) if bad is None else bad
                        for values, bad, _ in parts
                    ]
                )
            values = np.concatenate([np.empty(0), *(part.values for part in parts)])
            rounded = next((part.rounded for part in parts if part.rounded), None)
            self._numbers[column, element] = Numbers(values, unreadable, rounded)
        return self._numbers[column, element]

    def float_type(self, column: str) -> type:
        types = (block.float_type(column) for block in self.blocks)
        return next((one for one in types if one is not float), float)

    def is_boolean(self, column: str) -> bool:
        return all(block.is_boolean(column) for block in self.blocks)

    def text(self, column: str, as_days: bool = False) -> Arrow:
        parts = (block.text(column, as_days) for block in self.blocks)
        return pa.concat_arrays([from_texts([]), *parts])

    def _find(self, row: int) -> tuple[Block, int]:
        index = bisect_right(self._starts, row) - 1
        return self.blocks[index], row - self._starts[index]

    def cell(self, column: str, row: int) -> str:
        block, row = self._find(row)
        return block.cell(column, row)

    def error(self, row: int, cause: str) -> InputError:
        block, row = self._find(row)
        return block.error(row, cause)


class Aligned(NamedTuple):
    """One file's cells, and how the rows of a view map to them."""

    cells: Block | ConcatenatedBlocks
    rows: Array | None = None  # each row's position in `cells`; -1 where it has none


class JoinedBlock:
    """Rows to decode: one block, or the matched rows of several files."""

    def __init__(
        self, rows: int, sources: Mapping[str, Aligned], is_filtered: bool = False
    ) -> None:
        self.rows = rows
        self.sources = sources
        self.is_filtered = is_filtered

    @classmethod
    def of(cls, block: Block | ConcatenatedBlocks, file_role: str = DATA) -> "JoinedBlock":
        return cls(block.rows, {file_role: Aligned(block)})

    def select(self, rows: Array) -> "JoinedBlock":
        """Return only the rows at these positions."""
        sources = {
            file_role: Aligned(cells, rows if index is None else index[rows])
            for file_role, (cells, index) in self.sources.items()
        }
        return JoinedBlock(len(rows), sources, self.is_filtered)

    def coded(self, ref: ColumnRef) -> Coded:
        cells, index = self.sources[ref.file_role]
        values, codes = cells.coded(ref.column)
        if index is None:
            return Coded(values, codes)
        return Coded([*values, ABSENT], np.append(codes, codes.dtype.type(len(values))).take(index))

    def numbers(self, ref: ColumnRef) -> Numbers:
        cells, index = self.sources[ref.file_role]
        values, unreadable, rounded = cells.numbers(ref.column, ref.element)
        if index is not None:
            values = np.append(values, np.nan)[index]
            unreadable = None if unreadable is None else np.append(unreadable, False)[index]
        return Numbers(values, unreadable, rounded)

    def compare(self, ref: ColumnRef, values: Array, comparison: Comparison) -> Array:
        """Which of a column's values meet a comparison. In a float32 column, 0.7 is its 0.7."""
        bound = comparison.number
        assert bound is not None
        if (stored := self.as_stored(ref, bound)) != bound:
            values = np.where(values == stored, bound, values)
        meets: Array = COMPARE[comparison.operator](values, bound) & ~np.isnan(values)
        return meets

    def float_type(self, ref: ColumnRef) -> type:
        return self.sources[ref.file_role].cells.float_type(ref.column)

    def as_stored(self, ref: ColumnRef, number: float) -> float:
        return rounded_to(self.float_type(ref), number)

    def is_boolean(self, ref: ColumnRef) -> bool:
        return self.sources[ref.file_role].cells.is_boolean(ref.column)

    def absent(self, ref: ColumnRef) -> Array | None:
        """The rows that have no match in the column's file, if any could be such."""
        index = self.sources[ref.file_role].rows
        return None if index is None else index < 0

    def text(self, ref: ColumnRef, as_days: bool = False) -> Arrow:
        cells, index = self.sources[ref.file_role]
        text = cells.text(ref.column, as_days)
        if index is None:
            return text
        return pa.concat_arrays([from_texts([""]), text]).take(from_numpy(index + 1))

    def cell(self, ref: ColumnRef, row: int) -> str:
        cells, index = self.sources[ref.file_role]
        return cells.cell(ref.column, row if index is None else int(index[row]))

    def error(self, ref: ColumnRef, row: int, cause: str) -> InputError:
        cells, index = self.sources[ref.file_role]
        return cells.error(row if index is None else int(index[row]), cause)

    def refuse(self, ref: ColumnRef, wrong: Array, cause: str) -> None:
        """Stop at the first wrong row; `{}` in the cause stands for its cell."""
        if wrong.any():
            row = int(wrong.argmax())
            raise self.error(ref, row, cause.replace("{}", quote(self.cell(ref, row)), 1))
