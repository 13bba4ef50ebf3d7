"""Cutting up a table that cannot be entered midway: each share skips the chunks before its own."""

from collections.abc import Iterator
from math import ceil, inf
from typing import NamedTuple

from rocpr_cli.inputs.tables.block import Block, Chunk, ColumnRequest
from rocpr_cli.inputs.tables.lined import LinedTable
from rocpr_cli.inputs.tables.table import Table

_PACKING = 5  # about how many times compression shrinks a file
_CELL_BYTES = 8
_MOST_SHARES = 64  # as the skipping grows with their square


class Share(NamedTuple):
    """The chunks of a table that start within a span of its bytes."""

    table: Table
    start: float = 0
    stop: float = inf

    def blocks(self, request: ColumnRequest) -> Iterator[Block]:
        self.table.check(request)
        passed = 0
        for chunk in self.table.chunks(request):
            if passed >= self.start:
                yield chunk.load()
            if (passed := passed + _bytes_in(chunk, request)) >= self.stop:
                break


def _bytes_in(chunk: Chunk, request: ColumnRequest) -> int:
    return len(chunk.lines) or chunk.size * _CELL_BYTES * len(request.columns)


def may_outgrow(part: Table, request: ColumnRequest, size: int) -> bool:
    """Whether one of `Table.parts` may be far larger than was asked for."""
    if isinstance(part, LinedTable):
        packing = 1 if part.text.is_raw else _PACKING
        return part.stop is None and packing * part.text.source.size > 2 * size
    if part.size is None:
        return part.stamp is not None and _PACKING * part.stamp.size > 2 * size
    return part.size * _CELL_BYTES * len(request.columns) > 2 * size


def shares_of(request: ColumnRequest, size: int, part: Table) -> list[Share]:
    """It reads through the part, to weigh it."""
    total = sum(_bytes_in(chunk, request) for chunk in part.chunks(request))
    step = max(size, ceil(total / _MOST_SHARES))
    starts = range(0, max(total, 1), step)
    return [Share(part, start, inf if start == starts[-1] else start + step) for start in starts]
