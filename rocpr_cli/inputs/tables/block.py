"""Some rows of a table, and what is asked of a table to get them."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from rocpr_cli.inputs.cells import arrays, dates
from rocpr_cli.inputs.cells.arrays import Array, Arrow, Coded
from rocpr_cli.inputs.cells.numbers import Numbers, Style, to_matrix, to_numbers
from rocpr_cli.support.errors import InputError

if TYPE_CHECKING:
    from rocpr_cli.inputs.tables.table import Table

BLOCK_ROWS = 1 << 16
BLOCK_CELLS = 1 << 22
_FEWEST_ROWS = 1 << 10  # with fewer, the work for each column outweighs that for its cells


def block_rows(columns: int) -> int:
    """The rows in a block of so many columns, for the formats that are not cut by bytes."""
    return min(BLOCK_ROWS, max(BLOCK_CELLS // max(columns, 1), _FEWEST_ROWS))


class ColumnRequest(NamedTuple):
    """The columns to read. One requested as text comes as text, whatever else it is needed for."""

    numbers: tuple[str, ...] = ()
    coded: tuple[str, ...] = ()
    text: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.numbers, *self.coded, *self.text)))

    @property
    def only_numbers(self) -> list[str]:
        others = {*self.coded, *self.text}
        return [name for name in self.numbers if name not in others]


class UnsettledNumbers(Exception):
    """A cell has a mark or a percent sign on which the top of its column was silent."""

    def __init__(self, title: str, column: str) -> None:
        super().__init__(title, column)
        self.title = title
        self.column = column


class Block:
    """Some rows of a table. `place` finds a row's line in the file, for an error."""

    def __init__(
        self, table: "Table", rows: int, cells: Mapping[str, Arrow], place: Callable[[int], str]
    ) -> None:
        self.table = table
        self.rows = rows
        self.cells = cells
        self.place = place
        self._matrices: dict[str, Numbers] = {}

    def part(self, start: int, rows: int) -> "Block":
        cells = {name: array.slice(start, rows) for name, array in self.cells.items()}
        place = self.place
        return Block(self.table, rows, cells, lambda row: place(start + row))

    def pick(self, rows: Array) -> "Block":
        index = arrays.from_numpy(rows)
        cells = {name: array.take(index) for name, array in self.cells.items()}
        place = self.place  # not `self`, which would keep every other row alive
        return Block(self.table, len(rows), cells, lambda row: place(rows.item(row)))

    def coded(self, column: str) -> Coded:
        return arrays.coded(self.cells[column])

    def numbers(self, column: str, element: int | None = None) -> Numbers:
        if element is not None:
            values, unreadable, rounded = self.matrix(column, self.table.style(column).width or 1)
            if element >= len(values):  # another shard's lists are longer
                return Numbers(np.full(self.rows, np.nan), np.ones(self.rows, bool))
            unreadable = None if unreadable is None else unreadable[element]
            return Numbers(values[element], unreadable, rounded)
        array = self.cells[column]
        style = self.table.style(column)
        if (signs := self._unsettled_signs(style)) and arrays.is_text(array.type):
            _, letters = arrays.text_bytes(array)
            if any((letters == sign).any() for sign in signs):
                raise UnsettledNumbers(self.table.title, column)
        return to_numbers(array, style)

    def matrix(self, column: str, width: int) -> Numbers:
        """A column of lists, as items × rows."""
        if column not in self._matrices:
            self._matrices[column] = to_matrix(self.cells[column], width)
        return self._matrices[column]

    def _unsettled_signs(self, style: Style) -> bytes:
        """The characters whose meaning a style leaves open."""
        signs = b""
        if style.percent is None:
            signs += b"%"
        if style.mark is None:
            signs += b",." if self.table.doubts_dots else b","
        return signs

    def float_type(self, column: str) -> type:
        """In which the column holds its numbers, or the items of its lists."""
        kind = self.cells[column].type
        kind = getattr(kind, "value_type", kind)
        return (
            {pa.float32(): np.float32, pa.float16(): np.float16}.get(kind, float)
            if pa.types.is_floating(kind)
            else float
        )

    def is_boolean(self, column: str) -> bool:
        return bool(pa.types.is_boolean(self.cells[column].type))

    def text(self, column: str, as_days: bool = False) -> Arrow:
        """`as_days` drops any time of day."""
        import pyarrow.compute as pc

        array = self.cells[column]
        if as_days and not pa.types.is_timestamp(array.type):
            return dates.without_times(self.text(column))
        if as_days:
            array = (pc.local_timestamp(array) if array.type.tz else array).cast(
                pa.date32(), safe=False
            )
            return pc.fill_null(array.cast(pa.large_string()), arrays.from_texts([""])[0])
        if not array.null_count and (arrays.is_text(array.type) or pa.types.is_integer(array.type)):
            array = array.cast(pa.large_string())
            _, letters = arrays.text_bytes(array)
            lowest = letters.view(np.int8).min(initial=127)  # what is not ASCII is negative
            return array if lowest > ord(" ") else pc.utf8_trim_whitespace(array)
        values, codes = self.coded(column)
        return arrays.from_texts(values).take(arrays.from_numpy(codes))

    def cell(self, column: str, row: int) -> str:
        return arrays.texts_of(self.cells[column].slice(row, 1))[0].strip()

    def error(self, row: int, cause: str) -> InputError:
        return InputError(self.table.title, cause, self.place(row))


class Chunk(NamedTuple):
    """Bytes that have been read and await parsing, perhaps on another thread."""

    load: Callable[[], Block]
    size: int
    lines: bytes = b""  # the bytes, if the format has a record on each line


class Numbering(NamedTuple):
    """Names rows by counting them, or by a list where some were skipped."""

    noun: str
    start: int = 0
    listed: Sequence[int] | None = None

    def place(self, row: int) -> str:
        row += self.start
        return f"{self.noun} {row + 1 if self.listed is None else self.listed[row]}"
