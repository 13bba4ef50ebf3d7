"""Tables that are in memory as a whole."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Self

from rocpr_cli.inputs.cells import arrays
from rocpr_cli.inputs.cells.arrays import Arrow
from rocpr_cli.inputs.tables.block import Block, Chunk, ColumnRequest, Numbering
from rocpr_cli.inputs.tables.table import SAMPLE_ROWS, Table
from rocpr_cli.support.scratch import Scratch
from rocpr_cli.support.shelved import Shelved


class HeldTable(Table):
    """A workbook's sheet, a JSON document, or columns that a caller of the library holds."""

    def hold(self, names: Sequence[str], columns: Sequence[Arrow], numbering: Numbering) -> None:
        self.name_columns(names)
        self._cells: Mapping[int, Arrow] = dict(enumerate(map(arrays.one_array, columns)))
        self._numbering = numbering
        self.size = len(columns[0]) if columns else 0
        self.complete = self.size <= SAMPLE_ROWS
        self.sample = {
            name: arrays.texts_of(array[:SAMPLE_ROWS])
            for name, array in zip(self.columns, self._cells.values(), strict=True)
        }

    @property
    def held_bytes(self) -> int:
        cells: int = sum(array.get_total_buffer_size() for array in self._cells.values())
        return super().held_bytes + cells

    def shelved(self, scratch: Scratch) -> Self:
        table = super().shelved(scratch)
        table._cells = Shelved(scratch, self._cells)
        return table

    def read_chunks(self, request: ColumnRequest) -> Iterator[Chunk]:
        columns = {name: self._cells[self.positions[name]] for name in request.columns}
        size = self.size or 0
        step = self.block_rows(request.columns)
        for start in range(0, size, step):
            rows = min(step, size - start)
            cells = {name: array.slice(start, rows) for name, array in columns.items()}
            place = self._numbering._replace(start=start).place
            yield Chunk(partial(Block, self, rows, cells, place), rows)
