"""Read Parquet files, in bounded memory even if they have thousands of columns."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from itertools import chain
from math import ceil
from typing import Any, TypeVar

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from rocpr_cli.inputs.cells.arrays import Arrow
from rocpr_cli.inputs.files.sources import Source
from rocpr_cli.inputs.tables.block import BLOCK_ROWS, rows_for_text
from rocpr_cli.inputs.tables.columnar import ArrowFileTable
from rocpr_cli.inputs.tables.table import SAMPLE_ROWS, Table
from rocpr_cli.support.budget import MB, Budget
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.partitions import CacheEntry, SpillCache
from rocpr_cli.support.prose import listing
from rocpr_cli.support.threads import ordered_map

# For each open column, Arrow holds a page both compressed and uncompressed. So a wide file is read
# a subset of columns at a time, unless its row groups are long and all those pages fit in memory.
_OPEN_COLUMN_BYTES = 2 * MB
SUBSET_COLUMNS = 32
_SHORT_GROUP_ROWS = 2 * BLOCK_ROWS
_PAGE_ROWS = 1024  # writers put about this many cells in a page however long, and it is read whole
ROW_BYTES = 16  # a label and a score; converts the size of `Table.parts` to rows

Result = TypeVar("Result")


class ParquetTable(ArrowFileTable):
    """A Parquet file, or some of its row groups."""

    row_groups: list[int] | None = None  # None means all

    def __init__(self, source: Source, decimal: str | None, budget: Budget) -> None:
        self.budget = budget
        super().__init__(source, decimal)
        types = zip(self.columns, self.schema.types, strict=True)
        self._narrow_columns = {name for name, dtype in types if pa.types.is_float32(dtype)}

    def width_of(self, column: str) -> float:
        # Longer blocks mean fewer calls for each column, which is most of decoding a wide file.
        is_halved = self.budget.is_ample and column in self._narrow_columns
        return 0.5 if is_halved else super().width_of(column)

    def read_schema(self, stream: Any) -> Any:
        reader = parquet_reader(stream)
        metadata = reader.metadata
        self.size = metadata.num_rows
        self._group_rows = [metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)]
        self._field_names = [str(name) for name in reader.schema_arrow.names]
        if len(set(self._field_names)) < len(self._field_names):
            raise InputError(self.title, f"column names repeat: {listing(self._field_names)}")
        return reader.schema_arrow

    def read_sample(self, stream: Any) -> list[list[str]]:
        def sample(reader: Any, names: list[str]) -> list[list[str]]:
            return self.sample_batches(
                self._read(reader, names, self.sample_rows, None), len(names)
            )

        return [
            cells
            for subset in self._map_column_subsets(sample, self._field_names, None)
            for cells in subset
        ]

    def batches(self, stream: Any, positions: list[int], rows: int) -> Iterator[list[Arrow]]:
        reader = parquet_reader(stream)
        names = [self._field_names[position] for position in positions]
        is_wide = rows < BLOCK_ROWS
        rows = rows_for_text(rows, text_cell_bytes(stream, reader, names, self.row_groups))
        longest = max(self._group_rows, default=0)
        can_stream = (
            longest > _SHORT_GROUP_ROWS
            and 2 * _OPEN_COLUMN_BYTES * len(names) < self.budget.for_rows
        )
        if is_wide and len(names) > SUBSET_COLUMNS and rows < longest and not can_stream:
            for group in self.row_groups or range(len(self._group_rows)):
                yield from self._read_in_subsets(reader, names, rows, group)
        else:
            yield from self._read(reader, names, rows, self.row_groups)

    def _read(
        self, reader: Any, names: list[str], rows: int, groups: list[int] | None
    ) -> Iterator[list[Arrow]]:
        """Yield batches of the named columns from these row groups, or from all if None."""
        fields = None
        if self.size:
            for batch in reader.iter_batches(rows, groups, names, use_threads=False):
                batch.validate(full=True)
                if fields is None:
                    positions = list(map(batch.schema.get_field_index, names))
                    fields = list(map(batch.field, positions))
                yield list(map(self.decode_array, map(batch.column, positions), fields))

    def _read_in_subsets(
        self, reader: Any, names: list[str], rows: int, group: int
    ) -> Iterator[list[Arrow]]:
        """Read one row group a subset of columns at a time, then yield and free each batch."""

        cache = SpillCache(self.budget.for_cache, 1)

        def read(subset_reader: Any, subset: list[str]) -> deque[tuple[int, CacheEntry]]:
            batches = self._read(subset_reader, subset, rows, [group])
            return deque((len(batch[0]), cache.put(batch)) for batch in batches)

        subsets = self._map_column_subsets(read, names, reader.metadata)
        lengths = {tuple(length for length, _ in subset) for subset in subsets}
        if len(lengths) == 1:
            while subsets[0]:
                yield [array for subset in subsets for array in subset.popleft()[1].get(True)]
                pa.default_memory_pool().release_unused()  # so that NumPy can reuse the memory
        else:  # Arrow ended some batch early, so the subsets' rows do not line up
            subsets.clear()
            yield from self._read(reader, names, rows, [group])

    def _map_column_subsets(
        self, work: Callable[[Any, list[str]], Result], names: list[str], metadata: Any
    ) -> list[Result]:
        """Return `work(reader, subset)` for each subset of columns, with a reader per thread."""

        def run_thread(thread_subsets: list[list[str]]) -> list[Result]:
            with self.open() as stream:
                return list(map(partial(work, parquet_reader(stream, metadata)), thread_subsets))

        subsets = _split(names, SUBSET_COLUMNS)
        subsets_by_thread = _split(subsets, max(ceil(len(subsets) / self.budget.threads), 1))
        return list(
            chain.from_iterable(ordered_map(run_thread, subsets_by_thread, self.budget.threads))
        )

    def parts(self, size: int) -> Sequence[Table]:
        parts: list[ParquetTable] = []
        row = 0
        for group, rows in enumerate(self._group_rows):
            if not parts or (row - parts[-1].first_row) * ROW_BYTES >= size:
                part = copy(self)
                part.first_row = row
                part.row_groups = []
                part.size = 0
                part.budget = self.budget._replace(cores=1)  # Dask manages a worker's threads
                parts.append(part)
            parts[-1].row_groups = [*(parts[-1].row_groups or ()), group]
            parts[-1].size = row + rows - parts[-1].first_row
            row += rows
        return parts


def parquet_reader(stream: Any, metadata: Any = None, **options: Any) -> Any:
    """Return a `ParquetFile` that streams. Passing `metadata` saves parsing the footer again."""
    return ParquetFile(
        stream,
        metadata=metadata,
        pre_buffer=False,
        buffer_size=1 << 20,
        coerce_int96_timestamp_unit="us",  # Spark's year 9999 overflows in nanoseconds
        **options,
    )


def text_cell_bytes(stream: Any, reader: Any, names: list[str], groups: list[int] | None) -> int:
    """Estimate the bytes of a text cell, in the column and row group where they are longest.

    Only the named columns count, in these row groups or in all if None.
    """
    metadata = reader.metadata
    if metadata.num_rows <= _PAGE_ROWS:
        return 0
    longest = 0
    requested = set(names)
    for leaf, path in enumerate(reader.reader.column_paths):
        if path[0] in requested and metadata.schema.column(leaf).physical_type == "BYTE_ARRAY":
            stored_bytes, group = max(
                (_stored_cell_bytes(metadata.row_group(group), leaf), group)
                for group in groups or range(metadata.num_row_groups)
            )
            longest = max(
                longest, stored_bytes, _dictionary_cell_bytes(stream, metadata, leaf, group)
            )
    return longest


def _stored_cell_bytes(group: Any, leaf: int) -> int:
    """Return a column's uncompressed bytes for each row of a row group."""
    return int(group.column(leaf).total_uncompressed_size // max(group.num_rows, _PAGE_ROWS))


def _dictionary_cell_bytes(stream: Any, metadata: Any, leaf: int, group: int) -> int:
    """Return the median length in a column's dictionary, or 0 if it has none.

    A text that repeats is stored once, so the column's stored size says nothing of its length.
    """
    column = metadata.row_group(group).column(leaf)
    if not any("DICTIONARY" in encoding for encoding in column.encodings):
        return 0
    paths = [column.path_in_schema]
    with suppress(pa.ArrowException, OSError, UnicodeError, StopIteration):  # left to the scan
        reader = parquet_reader(stream, metadata, read_dictionary=paths)
        array = next(reader.iter_batches(1, [group], paths, use_threads=False))[0]
        while pa.types.is_struct(array.type):
            array = array.field(0)
        if pa.types.is_dictionary(array.type):
            lengths = sorted(map(len, array.dictionary[:SAMPLE_ROWS].to_pylist())) or [0]
            return lengths[len(lengths) // 2]
    return 0


def _split(items: list[Result], size: int) -> list[list[Result]]:
    """Split a list into consecutive pieces of at most `size` items."""
    return [items[start : start + size] for start in range(0, len(items), size)]
