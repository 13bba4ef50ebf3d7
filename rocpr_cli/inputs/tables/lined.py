"""The base class of the text formats that are read in chunks of lines: CSV, JSON Lines and ARFF."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Self

import numpy as np

from rocpr_cli.inputs.cells.arrays import Array
from rocpr_cli.inputs.files.revisions import FileFacts
from rocpr_cli.inputs.files.text import Text, count_lines, last_line_end, splits_line_end
from rocpr_cli.inputs.tables.block import BLOCK_ROWS, MIN_BLOCK_ROWS, Block, Chunk, ColumnRequest
from rocpr_cli.inputs.tables.table import RowPicker, Table
from rocpr_cli.support.threads import ordered_map

_MAX_CHUNK_BYTES = 12 << 20


class LineBasedTable(Table):
    """The records of a text file between the byte offsets `start` and `stop`.

    A subclass sets `start` to the offset of the first row, and implements `parse` and `row_lines`.
    In their arguments, `data` is one chunk of whole records and `offset` is where it starts in the
    text.
    """

    def __init__(self, text: Text, decimal: str | None) -> None:
        super().__init__(text.source.name, text.title, decimal)
        self.text = text
        self.is_picklable = text.source.is_picklable
        self.size = text.source.size if text.is_raw else None
        self.start = 0
        self.stop: int | None = None  # set only in the tables that `parts` returns
        self.is_divisible = True  # the file can be split at any line end

    @property
    def guessed_encoding(self) -> str | None:
        return self.text.guess

    def with_facts(self, facts_by_title: Mapping[str, FileFacts]) -> Self:
        table = super().with_facts(facts_by_title)
        table.text = self.text.with_facts(table.facts)
        table.is_divisible = self.is_divisible and table.facts.is_divisible
        return table

    def parse(self, data: bytes, offset: int, request: ColumnRequest) -> Block:
        """Parse the requested columns of one chunk."""
        raise NotImplementedError

    def end_of_records(self, data: bytes, offset: int, is_last: bool) -> int:
        """Return the index in `data` just past its last whole record."""
        return last_line_end(data)

    def read_chunks(self, request: ColumnRequest) -> Iterator[Chunk]:
        offset = 0
        data = b""
        min_bytes = 0
        if self.block_rows(request.columns) < BLOCK_ROWS:  # the table is wide
            row_bytes = sum(len(cells[0]) + 1 for cells in self.sample.values() if cells)
            min_bytes = min(MIN_BLOCK_ROWS * row_bytes, _MAX_CHUNK_BYTES)
        for offset, data in self.text.chunks(self.start, self.stop, self.end_of_records, min_bytes):
            yield Chunk(partial(self.parse, data, offset, request), len(data), data)
        if self.stop in (None, self.text.source.size):
            self.check_ending(data, offset)

    def row_lines(self, data: bytes, offset: int) -> list[int]:
        """Return each row's line number within a chunk, counting from 0."""
        raise NotImplementedError

    def place(self, offset: int, size: int, row: int) -> str:
        """Return "line N" for a row of the chunk of `size` bytes at `offset`, by rereading it."""
        line = self.row_lines(self.text.read(offset, size), offset)[row]
        return f"line {self.text.line_at(offset) + line}"

    def row_pickers(self, request: ColumnRequest, threads: int) -> Iterator[tuple[int, RowPicker]]:
        """Like `Table.row_pickers`, but count lines along the way instead of rereading the file."""

        def load(chunk: Chunk) -> tuple[Block, bytes, int]:
            return chunk.load(), chunk.lines, count_lines(chunk.lines)

        def pick(
            block: Block, data: bytes, offset: int, first_line: int, rows: Array
        ) -> tuple[Block, Array]:
            # The slow `row_lines` is needed only if some lines are not rows.
            is_row_per_line = count_lines(data.rstrip()) + 1 == block.rows
            lines = rows if is_row_per_line else np.array(self.row_lines(data, offset))[rows]
            return block.pick(rows), first_line + lines

        offset, line = self.start, self.text.line_at(self.start)
        previous_byte = b""
        for block, data, line_count in ordered_map(load, self.chunks(request), threads):
            if splits_line_end(previous_byte, data):
                line -= 1
            yield block.rows, partial(pick, block, data, offset, line)
            previous_byte = data[-1:]
            offset += len(data)
            line += line_count

    def check_ending(self, data: bytes, offset: int) -> None:
        """Raise `InputError` if the file's last chunk ends in a footer. By default, do nothing."""

    def parts(self, size: int) -> Sequence[Table]:
        if not self.text.is_raw or not self.is_divisible or self.text.source.size < 2 * size:
            return [self]
        parts = []
        for start, stop in self.text.spans(self.start, size):
            part = copy(self)
            part.start = start
            part.stop = stop
            parts.append(part)
        return parts

    def reading_notes(self, columns: Sequence[str]) -> list[str]:
        return self.text.notes + super().reading_notes(columns)
