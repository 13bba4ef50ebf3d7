"""What the formats with a record on each line share."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Self

import numpy as np

from rocpr_cli.inputs.cells.arrays import Array
from rocpr_cli.inputs.files.revisions import FileFacts
from rocpr_cli.inputs.files.text import Text, count_lines, last_line_end, splits_line_end
from rocpr_cli.inputs.tables.block import Block, Chunk, ColumnRequest
from rocpr_cli.inputs.tables.table import Picker, Table
from rocpr_cli.support.threads import ordered_map


class LinedTable(Table):
    """The records of a text between the offsets `start` and `stop`, read a chunk at a time."""

    def __init__(self, text: Text, decimal: str | None) -> None:
        super().__init__(text.source.name, text.title, decimal)
        self.text = text
        self.is_picklable = text.source.is_picklable
        self.size = text.source.size if text.is_raw else None
        self.start = 0
        self.stop: int | None = None
        self.is_divisible = True

    @property
    def guessed_encoding(self) -> str | None:
        return self.text.guess

    def with_facts(self, facts_by_title: Mapping[str, FileFacts]) -> Self:
        table = super().with_facts(facts_by_title)
        table.text = self.text.with_facts(table.facts)
        table.is_divisible = self.is_divisible and table.facts.is_divisible
        return table

    def parse(self, data: bytes, offset: int, request: ColumnRequest) -> Block:
        raise NotImplementedError

    def end_of_records(self, data: bytes, offset: int, is_last: bool) -> int:
        return last_line_end(data)

    def read_chunks(self, request: ColumnRequest) -> Iterator[Chunk]:
        offset = 0
        data = b""
        for offset, data in self.text.chunks(self.start, self.stop, self.end_of_records):
            yield Chunk(partial(self.parse, data, offset, request), len(data), data)
        if self.stop in (None, self.text.source.size):
            self.check_ending(data, offset)

    def row_lines(self, data: bytes, offset: int) -> list[int]:
        """The line of each row in a chunk, counting from 0."""
        raise NotImplementedError

    def place(self, offset: int, size: int, row: int) -> str:
        line = self.row_lines(self.text.read(offset, size), offset)[row]
        return f"line {self.text.line_at(offset) + line}"

    def pickers(self, request: ColumnRequest, threads: int) -> Iterator[tuple[int, Picker]]:
        """Lines are counted along the way, and looked for only in a chunk that skips some."""

        def load(chunk: Chunk) -> tuple[Block, bytes, int]:
            return chunk.load(), chunk.lines, count_lines(chunk.lines)

        def pick(
            block: Block, data: bytes, offset: int, first: int, rows: Array
        ) -> tuple[Block, Array]:
            is_plain = count_lines(data.rstrip()) + 1 == block.rows
            lines = rows if is_plain else np.array(self.row_lines(data, offset))[rows]
            return block.pick(rows), first + lines

        offset, line = self.start, self.text.line_at(self.start)
        previous = b""
        for block, data, lines in ordered_map(load, self.chunks(request), threads):
            if splits_line_end(previous, data):
                line -= 1
            yield block.rows, partial(pick, block, data, offset, line)
            previous = data[-1:]
            offset += len(data)
            line += lines

    def check_ending(self, data: bytes, offset: int) -> None:
        """Refuse a footer in the file's last chunk."""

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
