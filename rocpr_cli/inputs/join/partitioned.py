"""A file's rows in partitions, which a join can spill to disk or send to Dask workers.

A row number counts from 0 through a whole table, across all its files. It is all that a row keeps
of its place: an error message finds the line by reading the table again.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rocpr_cli.inputs.cells import vocabulary
from rocpr_cli.inputs.cells.arrays import Array, Arrow, from_numpy
from rocpr_cli.inputs.cells.refs import BASELINE
from rocpr_cli.inputs.files.revisions import Assumptions
from rocpr_cli.inputs.rows.groupings import SliceColumn
from rocpr_cli.inputs.rows.joined_block import ConcatenatedBlocks, JoinedBlock
from rocpr_cli.inputs.rows.where import Filter, FilterMatches, passing_rows
from rocpr_cli.inputs.tables.block import Block, ColumnRequest
from rocpr_cli.inputs.tables.sample import Sample, match_column, matches_pattern
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.partitions import Partitions, size_of


class RowBatch(NamedTuple):
    """Some rows of one file, as Arrow arrays."""

    title: str  # of the file
    columns: dict[str, Arrow]
    rows: int
    row_numbers: Array | None = None  # None in a stored partition, whose rows are consecutive

    @property
    def schema(self) -> tuple[object, ...]:
        """The file and the column types. Only batches that share these can be concatenated."""
        return self.title, *(column.type for column in self.columns.values())

    @classmethod
    def concat(cls, batches: Sequence["RowBatch"]) -> "RowBatch":
        """Concatenate one or more batches that have the same `schema`."""
        first = batches[0]
        columns = {
            name: pa.concat_arrays([batch.columns[name] for batch in batches])
            for name in first.columns
        }
        row_numbers = None
        if first.row_numbers is not None:
            row_numbers = np.concatenate([batch.row_numbers for batch in batches])
        return cls(first.title, columns, sum(batch.rows for batch in batches), row_numbers)

    def take(self, positions: Array) -> "RowBatch":
        """Return the rows at these positions in the batch."""
        import pyarrow.compute as pc

        index = from_numpy(positions)
        columns = {
            name: pc.call_function("array_take", [column, index])
            for name, column in self.columns.items()
        }
        row_numbers = None if self.row_numbers is None else self.row_numbers.take(positions)
        return RowBatch(self.title, columns, len(positions), row_numbers)

    def select(self, names: Iterable[str]) -> "RowBatch":
        """Return only these columns."""
        return self._replace(columns={name: self.columns[name] for name in names})


Partition = list[RowBatch]  # consecutive rows; a new batch starts wherever the schema changes


def into_partitions(
    blocks: Iterable[Block], target_bytes: float, extra_row_bytes: float
) -> Iterator[Partition]:
    """Group blocks into partitions of about `target_bytes`. Yields at least one, even if empty.

    `extra_row_bytes` is what each row will later gain from other files.
    """
    groups: list[list[RowBatch]] = []
    size, is_first = 0.0, True
    for block in blocks:
        batch = RowBatch(block.table.title, dict(block.cells), block.rows)
        if not block.rows:
            continue
        if groups and groups[-1][0].schema == batch.schema:
            groups[-1].append(batch)
        else:
            groups.append([batch])
        size += sum(array.nbytes for array in batch.columns.values()) + extra_row_bytes * block.rows
        if size >= target_bytes:
            partition = list(map(RowBatch.concat, groups))
            groups, size, is_first = [], 0, False
            yield partition
    if groups or is_first:
        yield list(map(RowBatch.concat, groups))


def partition_size(partition: Partition) -> tuple[int, int]:
    """Return a partition's number of rows, and its size in bytes."""
    return sum(batch.rows for batch in partition), size_of(partition)


def group_by_schema(batches: Sequence[RowBatch], keep_order: bool = False) -> list[list[int]]:
    """Return the indices of the batches, in groups that can be concatenated.

    With `keep_order`, only neighbours are grouped, so that no row moves past another.
    """
    if keep_order:
        runs = groupby(range(len(batches)), lambda index: batches[index].schema)
        return [list(run) for _, run in runs]
    groups: dict[tuple[object, ...], list[int]] = {}
    for index, batch in enumerate(batches):
        groups.setdefault(batch.schema, []).append(index)
    return list(groups.values())


class Origin(NamedTuple):
    """The table that some rows came from and the columns read, enough to find a row's line."""

    table: Table
    request: ColumnRequest

    def as_blocks(self, batches: Sequence[RowBatch]) -> ConcatenatedBlocks:
        """Wrap batches as blocks that can be decoded. The batches must have row numbers."""
        files = {file.title: file for file in self.table.files}
        return ConcatenatedBlocks(
            [
                Block(files[title], rows, columns, partial(self._place, row_numbers))
                for title, columns, rows, row_numbers in batches
            ]
        )

    def error(self, row_number: int, cause: str) -> InputError:
        """Return an error that names the file and line of a row."""
        block, row = self._find_row(row_number)
        return block.error(row, cause)

    def _place(self, row_numbers: Array | None, row: int) -> str:
        assert row_numbers is not None
        block, row = self._find_row(row_numbers.item(row))
        return block.place(row)

    def _find_row(self, row_number: int) -> tuple[Block, int]:
        """Read the table again, and return the block that has a row and its position there."""
        for chunk in self.table.chunks(self.request):
            if row_number < (block := chunk.load()).rows:
                return block, row_number
            row_number -= block.rows
        raise InputError(self.table.title, "the file changed while it was read")


class PartitionedFile(NamedTuple):
    """All the rows of a table, read into partitions."""

    origin: Origin
    partitions: Partitions[Partition]
    edges: list[int]  # the number of each partition's first row, and then the number of rows
    size: int  # in bytes
    is_shared: bool = False  # another join needs the partitions too, so they must not be freed

    @classmethod
    def of(
        cls, origin: Origin, partitions: Partitions[Partition], sizes: Sequence[tuple[int, int]]
    ) -> "PartitionedFile":
        """Build one, given the rows and bytes of each partition from `partition_size`."""
        row_counts, byte_counts = np.transpose(sizes)
        return cls(origin, partitions, [0, *row_counts.cumsum().tolist()], int(byte_counts.sum()))

    @property
    def rows(self) -> int:
        return self.edges[-1]

    @property
    def first_rows(self) -> list[int]:
        """The number of each partition's first row."""
        return self.edges[:-1]


class JoinInput(NamedTuple):
    """How one file takes part in a join. It holds no rows, so it can be sent to workers."""

    file_role: str
    origin: Origin
    rows: int
    id_columns: Sequence[str]
    columns: Sequence[str]  # those that are needed once the rows are paired
    filters: Sequence[Filter]  # the --where conditions on this file
    slice_columns: Sequence[SliceColumn] = ()  # an id may occur once in each slice

    @property
    def title(self) -> str:
        return self.origin.table.title

    def as_blocks(self, partition: Partition, first_row: int) -> ConcatenatedBlocks:
        """Wrap a partition as blocks that can be decoded, given the number of its first row."""
        return self.origin.as_blocks(self.with_row_numbers(partition, first_row))

    def with_row_numbers(self, partition: Partition, first_row: int) -> Partition:
        dtype = np.int32 if self.rows < 2**31 else np.int64
        numbered = []
        for batch in partition:
            row_numbers = np.arange(first_row, first_row + batch.rows, dtype=dtype)
            numbered.append(batch._replace(row_numbers=row_numbers))
            first_row += batch.rows
        return numbered

    def kept_mask(self, numbered: Partition, matches: FilterMatches) -> Array:
        """Return which rows --where keeps, and add the values that it matched to `matches`."""
        block = JoinedBlock.of(self.origin.as_blocks(numbered), self.file_role)
        kept = passing_rows(block, self.filters, matches)
        return np.ones(block.rows, bool) if kept is None else kept


class JoinedFile:
    """A truth or baseline file, whose rows are read once and kept for every input of a batch."""

    def __init__(self, opened: Table, file_role: str) -> None:
        self._opened = opened
        self.file_role = file_role
        self.assumptions = Assumptions()
        self.table = opened
        self.rows: PartitionedFile | None = None
        self.is_shared = True  # by several data sets

    def __getstate__(self) -> dict[str, object]:
        """Pickle without the rows, which may be in a scratch file. The receiver reads its own."""
        return vars(self) | {"rows": None}

    def borrow_rows(self) -> PartitionedFile:
        """Return the rows, which must have been read. Keep them only if they are shared."""
        rows = self.rows
        assert rows is not None
        if not self.is_shared:
            self.rows = None
        return rows._replace(is_shared=self.is_shared)

    def assume(self, assumptions: Assumptions) -> None:
        """Adopt new assumptions, and drop the rows if those about this file have changed."""
        relevant = assumptions.about(self.file_role, [file.title for file in self._opened.files])
        if relevant != self.assumptions:
            self.assumptions = relevant
            self.table = self._opened.with_assumptions(relevant, self.file_role)
            self.rows = None

    def request(self, settings: Settings) -> ColumnRequest:
        """Return every column that any input of the batch could need from this file."""
        table = self.table
        sample = Sample(table)
        named = {match_column(table, name) for name in settings.non_score_columns}
        is_baseline, searched = self.file_role == BASELINE, settings.searched_columns
        numbers = [column for column in table.columns if is_baseline and sample.is_numeric(column)]
        text = [
            column
            for column in table.columns
            if column in named
            or vocabulary.label_rank(column)
            or sample.is_classlike(column)
            or matches_pattern(column, settings.label or "")
            or (not is_baseline and any(map(partial(matches_pattern, column), searched)))
            or (
                is_baseline
                and column not in numbers
                and (not settings.id or sample.has_numbers(column))
            )
            or (is_baseline and (vocabulary.is_id(column) or not table.has_header))
        ]
        return ColumnRequest(numbers=tuple(numbers), text=tuple(text))
