"""Read Weka's ARFF files, whose `@attribute` lines name the columns."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice

from rocpr_cli.inputs.cells.arrays import from_texts
from rocpr_cli.inputs.files.text import Text, last_line_end
from rocpr_cli.inputs.tables.block import Block, ColumnRequest
from rocpr_cli.inputs.tables.dialect import Record
from rocpr_cli.inputs.tables.lined import LineBasedTable
from rocpr_cli.inputs.tables.table import SAMPLE_ROWS
from rocpr_cli.support import limits
from rocpr_cli.support.errors import InputError

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(rf"(?im)^\s*@attribute\s+({_QUOTED}|[^\s{{]+)")
_CELL = re.compile(rf"(?:^|[,\t]) *({_QUOTED}|[^,\t]*) *")


class ArffTable(LineBasedTable):
    """The rows after an ARFF file's `@data` line. Sparse rows are not supported."""

    options = frozenset(("encoding",))

    def __init__(self, text: Text, decimal: str | None) -> None:
        super().__init__(text, decimal)
        head = text.read(0, limits.LINE_BYTES)
        if (marker := re.search(rb"(?im)^\s*@data\b.*", head)) is None:
            raise InputError(self.title, "this ARFF file has no @data line")
        self.start = marker.end()
        names = _ATTRIBUTE.findall(head[: self.start].decode(errors="replace"))
        self.name_columns(list(map(_unquoted, names)))

        is_whole_file = len(head) < limits.LINE_BYTES
        body = head[self.start : None if is_whole_file else last_line_end(head)]
        rows = [cells for _, cells in islice(self._records(body, self.start), SAMPLE_ROWS + 1)]
        self.is_fully_sampled = is_whole_file and len(rows) <= SAMPLE_ROWS
        self.sample = {
            name: [row[position] for row in rows] for name, position in self.positions.items()
        }

    def _records(self, data: bytes, offset: int) -> Iterator[Record]:
        """Yield a chunk's rows, skipping blank lines and `%` comments."""
        for line, raw in enumerate(data.splitlines()):
            try:
                row = raw.decode().strip()
            except UnicodeError:
                raise self.text.undecodable_error(data, offset) from None
            if not row or row.startswith("%"):
                continue
            cells = list(map(_unquoted, _CELL.findall(row)))
            if row.startswith("{") or len(cells) != len(self.positions):
                cause = f"not a row of {len(self.positions)} values; save sparse ARFF as CSV"
                raise InputError(self.title, cause, f"line {self.text.line_at(offset) + line}")
            yield Record(line, cells)

    def parse(self, data: bytes, offset: int, request: ColumnRequest) -> Block:
        rows = [cells for _, cells in self._records(data, offset)]
        cells = {
            name: from_texts([row[self.positions[name]] for row in rows])
            for name in request.columns
        }
        return Block(self, len(rows), cells, partial(self.place, offset, len(data)))

    def row_lines(self, data: bytes, offset: int) -> list[int]:
        return [line for line, _ in self._records(data, offset)]


def _unquoted(cell: str) -> str:
    """Return a cell without its padding, or without its quotes and backslash escapes."""
    return re.sub(r"\\(.)", r"\1", cell[1:-1]) if cell.startswith(("'", '"')) else cell.strip()
