"""Parquet files, which may be thousands of columns wide."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial
from itertools import chain
from math import ceil
from typing import Any, TypeVar

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from rocpr_cli.inputs.cells.arrays import Arrow
from rocpr_cli.inputs.files.sources import Source
from rocpr_cli.inputs.tables.block import BLOCK_ROWS
from rocpr_cli.inputs.tables.columnar import ArrowFileTable, first_texts
from rocpr_cli.inputs.tables.table import SAMPLE_ROWS, Table
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import listing
from rocpr_cli.support.threads import ordered_map

# Arrow holds a page of each open column, both packed and unpacked, which is up to 2 MB. So a wide
# file is read a lot of columns at a time, where its row groups are short enough to hold whole.
LOT_COLUMNS = 32
_SHORT_GROUP_ROWS = 2 * BLOCK_ROWS
ROW_BYTES = 16  # of a label and a score, for cutting a table into parts

Result = TypeVar("Result")


class ParquetTable(ArrowFileTable):
    """A Parquet file, or some of its row groups."""

    row_groups: list[int] | None = None

    def __init__(self, source: Source, decimal: str | None, threads: int) -> None:
        self.threads = threads
        super().__init__(source, decimal)

    def read_schema(self, stream: Any) -> Any:
        reader = parquet_reader(stream)
        metadata = reader.metadata
        self.size = metadata.num_rows
        self._group_rows = [metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)]
        self._fields = [str(name) for name in reader.schema_arrow.names]
        if len(set(self._fields)) < len(self._fields):
            raise InputError(self.title, f"column names repeat: {listing(self._fields)}")
        return reader.schema_arrow

    def first_cells(self, stream: Any) -> list[list[str]]:
        def sample(reader: Any, names: list[str]) -> list[list[str]]:
            return first_texts(self._read(reader, names, SAMPLE_ROWS, None), len(names))

        return [cells for lot in self._map_lots(sample, self._fields, None) for cells in lot]

    def batches(self, stream: Any, positions: list[int], rows: int) -> Iterator[list[Arrow]]:
        reader = parquet_reader(stream)
        names = [self._fields[position] for position in positions]
        is_wide = rows < BLOCK_ROWS
        if (
            is_wide
            and len(names) > LOT_COLUMNS
            and rows < max(self._group_rows, default=0) <= _SHORT_GROUP_ROWS
        ):
            for group in self.row_groups or range(len(self._group_rows)):
                yield from self._read_in_lots(reader, names, rows, group)
        else:
            yield from self._read(reader, names, rows, self.row_groups)

    def _read(
        self, reader: Any, names: list[str], rows: int, groups: list[int] | None
    ) -> Iterator[list[Arrow]]:
        if self.size:
            for batch in reader.iter_batches(rows, groups, names, use_threads=False):
                batch.validate(full=True)
                yield [self.values_of(batch.column(name), batch.field(name)) for name in names]

    def _read_in_lots(
        self, reader: Any, names: list[str], rows: int, group: int
    ) -> Iterator[list[Arrow]]:
        """The batches of one row group, each let go of as it is handed on."""

        def read(lot_reader: Any, lot: list[str]) -> deque[list[Arrow]]:
            return deque(self._read(lot_reader, lot, rows, [group]))

        lots = self._map_lots(read, names, reader.metadata)
        lengths = {tuple(len(batch[0]) for batch in lot) for lot in lots}
        if len(lengths) == 1:
            while lots[0]:
                yield [array for lot in lots for array in lot.popleft()]
                pa.default_memory_pool().release_unused()  # so that numpy can have the room
        else:  # Arrow ended some batch early, so the lots are out of step
            lots.clear()
            yield from self._read(reader, names, rows, [group])

    def _map_lots(
        self, work: Callable[[Any, list[str]], Result], names: list[str], metadata: Any
    ) -> list[Result]:
        """`work(reader, lot)` for each lot of these columns. Each thread has its own reader."""

        def work_through(share: list[list[str]]) -> list[Result]:
            with self.open() as stream:
                return list(map(partial(work, parquet_reader(stream, metadata)), share))

        lots = _cut(names, LOT_COLUMNS)
        shares = _cut(lots, max(ceil(len(lots) / self.threads), 1))
        return list(chain.from_iterable(ordered_map(work_through, shares, self.threads)))

    def parts(self, size: int) -> Sequence[Table]:
        parts: list[ParquetTable] = []
        row = 0
        for group, rows in enumerate(self._group_rows):
            if not parts or (row - parts[-1].first_row) * ROW_BYTES >= size:
                part = copy(self)
                part.first_row = row
                part.row_groups = []
                part.size = 0
                part.threads = 1  # Dask manages a worker's threads
                parts.append(part)
            parts[-1].row_groups = [*(parts[-1].row_groups or ()), group]
            parts[-1].size = row + rows - parts[-1].first_row
            row += rows
        return parts


def parquet_reader(stream: Any, metadata: Any = None) -> Any:
    return ParquetFile(
        stream,
        metadata=metadata,
        pre_buffer=False,
        buffer_size=1 << 20,
        coerce_int96_timestamp_unit="us",  # Spark's year 9999 overflows in nanoseconds
    )


def _cut(items: list[Result], size: int) -> list[list[Result]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
