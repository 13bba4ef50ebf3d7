"""The types through which a table is read: `ColumnRequest`, `Chunk` and `Block`.

A table answers a request with a stream of chunks. Loading a chunk, often on a worker thread, parses
it into a block: a run of rows as Arrow columns, not yet validated.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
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
_BLOCK_TEXT_BYTES = 1 << 22  # of one column; decoding it takes several times as much
MIN_BLOCK_ROWS = 1 << 10  # below this, the overhead per column outweighs the work on its cells
_NARROW_FLOATS: dict[int, type] = {pa.float32().id: np.float32, pa.float16().id: np.float16}


class ColumnRequest(NamedTuple):
    """The columns to read, grouped by use so that a parser can choose the cheapest type.

    The groups are hints, and may overlap. `Block` converts a column of any type on demand.

    Attributes
    ----------
    numbers : tuple of str
        Columns to be read as numbers, such as scores and weights.
    coded : tuple of str
        Columns of few distinct values, such as labels, which may be dictionary-encoded.
    text : tuple of str
        Columns wanted as the file has them, such as ids. A text format never converts these,
        even if they are also in another group.
    """

    numbers: tuple[str, ...] = ()
    coded: tuple[str, ...] = ()
    text: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        """Every requested column, once each."""
        return tuple(dict.fromkeys((*self.numbers, *self.coded, *self.text)))

    @property
    def only_numbers(self) -> list[str]:
        """The columns that are needed only as numbers, so that their text can be discarded."""
        needs_text = {*self.coded, *self.text}
        return [name for name in self.numbers if name not in needs_text]

    def without(self, columns: Collection[str]) -> "ColumnRequest":
        """Return this request with `columns` removed from every group."""
        groups = (tuple(name for name in group if name not in columns) for group in self)
        return ColumnRequest(*groups)


class Block:
    """A run of rows from one table, as Arrow columns that are converted on demand.

    Parameters
    ----------
    table : Table
        The table that the rows come from. It supplies each column's number style.
    rows : int
        The number of rows.
    cells : mapping of str to pyarrow.Array
        The requested columns, in whatever type the format's parser gave them.
    place : callable
        Maps a row's index in the block to its location in the file, such as "line 7".
        It may read the file again, so it is too slow to call for every row.

    Examples
    --------
    >>> from rocpr_cli.inputs.tables.columnar import table_from_columns
    >>> columns = {"label": ["yes", "no"], "score": ["90%", "25%"]}
    >>> table = table_from_columns("demo", columns, decimal=None)
    >>> block = next(table.chunks(ColumnRequest(numbers=("score",), coded=("label",)))).load()
    >>> block.numbers("score").values.tolist()
    [0.9, 0.25]
    >>> values, codes = block.coded("label")
    >>> values, codes.tolist()
    (['yes', 'no'], [0, 1])
    >>> block.cell("score", 1), block.place(1)
    ('25%', 'row 2')
    """

    def __init__(
        self, table: "Table", rows: int, cells: Mapping[str, Arrow], place: Callable[[int], str]
    ) -> None:
        self.table = table
        self.rows = rows
        self.cells = cells
        self.place = place
        self._matrices: dict[str, Numbers] = {}

    def part(self, start: int, rows: int) -> "Block":
        """Return `rows` consecutive rows from index `start`, without copying."""
        cells = {name: array.slice(start, rows) for name, array in self.cells.items()}
        place = self.place
        return Block(self.table, rows, cells, lambda row: place(start + row))

    def pick(self, rows: Array) -> "Block":
        """Return a copy of the rows at these indexes."""
        index = arrays.from_numpy(rows)
        cells = {name: array.take(index) for name, array in self.cells.items()}
        place = self.place  # not `self`, which would keep every other row alive
        return Block(self.table, len(rows), cells, lambda row: place(rows.item(row)))

    def coded(self, column: str) -> Coded:
        """Return a column as its distinct texts and each row's index into them."""
        return arrays.coded(self.cells[column])

    def numbers(self, column: str, element: int | None = None) -> Numbers:
        """Parse a column as numbers, or only the item at index `element` if it holds lists.

        Raises `NumberStyleNeeded` if a cell has a character that the column's style cannot yet
        interpret.
        """
        if element is not None:
            values, unreadable, rounded = self.matrix(column, self.table.style(column).width or 1)
            if element >= len(values):  # another shard's lists are longer
                return Numbers(np.full(self.rows, np.nan), np.ones(self.rows, bool))
            unreadable = None if unreadable is None else unreadable[element]
            return Numbers(values[element], unreadable, rounded)
        array = self.cells[column]
        style = self.table.style(column)
        if arrays.is_text(array.type) and (signs := self._unsettled_signs(style)):
            _, cell_bytes = arrays.text_bytes(array)
            if any((cell_bytes == sign).any() for sign in signs):
                raise NumberStyleNeeded(self.table.title, column)
        return to_numbers(array, style)

    def matrix(self, column: str, width: int) -> Numbers:
        """Parse a column of lists of `width` numbers into an array of shape (width, rows)."""
        if column not in self._matrices:
            self._matrices[column] = to_matrix(self.cells[column], width)
        return self._matrices[column]

    def _unsettled_signs(self, style: Style) -> bytes:
        """Return the characters whose meaning in a number the style has not yet decided."""
        signs = b""
        if style.percent is None:
            signs += b"%"
        if style.mark is None:
            signs += b",." if self.table.dot_may_mean_thousands else b","
        return signs

    def float_type(self, column: str) -> type:
        """Return the precision in which a column, or its list items, are stored.

        That is `np.float16`, `np.float32`, or `float` for every other type.
        """
        arrow_type = self.cells[column].type
        return _NARROW_FLOATS.get(getattr(arrow_type, "value_type", arrow_type).id, float)

    def is_boolean(self, column: str) -> bool:
        return bool(pa.types.is_boolean(self.cells[column].type))

    def text(self, column: str, as_days: bool = False) -> Arrow:
        """Return a column as trimmed strings, with "" for null. `as_days` drops any time of day."""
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
            _, cell_bytes = arrays.text_bytes(array)
            # Skip the trim if no byte can be whitespace. As int8, non-ASCII bytes are negative.
            lowest = cell_bytes.view(np.int8).min(initial=127)
            return array if lowest > ord(" ") else pc.utf8_trim_whitespace(array)
        values, codes = self.coded(column)
        return arrays.from_texts(values).take(arrays.from_numpy(codes))

    def words(self, column: str) -> Arrow:
        """Do as `text`, for the cells that hold no number. The text of the others may be blank."""
        import pyarrow.compute as pc

        if not pa.types.is_floating((array := self.cells[column]).type):
            return self.text(column)
        return pc.if_else(pc.is_nan(array).fill_null(False), *arrays.from_texts(["nan", ""]))

    def cell(self, column: str, row: int) -> str:
        """Return the trimmed text of one cell."""
        return arrays.texts_of(self.cells[column].slice(row, 1))[0].strip()

    def error(self, row: int, cause: str) -> InputError:
        """Return an `InputError` that points to this row's location in the file."""
        return InputError(self.table.title, cause, self.place(row))


class Chunk(NamedTuple):
    """A piece of a table that has been read but not yet parsed.

    Reading is sequential. Deferring the parse lets several threads share that work.

    Attributes
    ----------
    load : callable
        Parses the piece and returns its `Block`.
    size : int
        The piece's share of `Table.size`, in bytes or rows, for reporting progress.
    lines : bytes
        The raw text in a line-based format, and otherwise empty.
    """

    load: Callable[[], Block]
    size: int
    lines: bytes = b""


class RowNumbering(NamedTuple):
    """Gives the location of a block's rows in a format that has no lines."""

    noun: str  # "row" or "record"
    start: int = 0  # the index in the table of the block's first row
    row_numbers: Sequence[int] | None = None  # of every row in the table, if the file has gaps

    def place(self, row: int) -> str:
        """Return the location, such as "row 7", of the block's row at this index."""
        row += self.start
        return f"{self.noun} {row + 1 if self.row_numbers is None else self.row_numbers[row]}"


class NumberStyleNeeded(Exception):
    """A cell has a comma, dot or percent sign whose meaning the sample did not establish.

    The loader catches this, scans the column with `scan_number_style`, and reads the table again.
    """

    def __init__(self, title: str, column: str) -> None:
        super().__init__(title, column)
        self.title = title
        self.column = column


def block_rows(columns: float) -> int:
    """Return the rows per block for this many columns, in formats that are not split by bytes."""
    rows = int(BLOCK_CELLS / max(columns, 1))
    # Arrow would round an odd size up, and waste the rest.
    return min(BLOCK_ROWS, max(rows - rows % MIN_BLOCK_ROWS, MIN_BLOCK_ROWS))


def rows_for_text(rows: int, cell_bytes: int) -> int:
    """Return `rows`, or fewer if that many text cells of this size would overfill a block."""
    return min(rows, max(_BLOCK_TEXT_BYTES // max(cell_bytes, 1), 1))
