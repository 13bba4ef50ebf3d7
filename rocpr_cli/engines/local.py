"""The engine that reads tables on this machine's threads.

A *scan* is one pass over a table. Each chunk is parsed and decoded on some thread, and its rows go
in order to a `Collector`. Files that must be joined are first read into partitions, and matched.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import pyarrow as pa

from rocpr_cli.engines.collect import CollectedRows, Collector, PreparedBlock
from rocpr_cli.engines.retained import RowRetention
from rocpr_cli.inputs.cells.refs import BASELINE, DATA, TRUTH
from rocpr_cli.inputs.decoding.decoder import DecodedBlock
from rocpr_cli.inputs.detect.read_plan import ReadPlan
from rocpr_cli.inputs.join.partitioned import (
    JoinedFile,
    Origin,
    PartitionedFile,
    into_partitions,
    partition_size,
)
from rocpr_cli.inputs.rows.joined_block import JoinedBlock
from rocpr_cli.inputs.tables.block import BLOCK_ROWS, Block, Chunk, ColumnRequest
from rocpr_cli.inputs.tables.lined import LineBasedTable
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.budget import Budget
from rocpr_cli.support.diagnostics import Diagnostic
from rocpr_cli.support.partitions import LocalPartitions, Output, SpillCache
from rocpr_cli.support.progress import Progress
from rocpr_cli.support.threads import ordered_map

if TYPE_CHECKING:
    from rocpr_cli.inputs.join.base import Join, JoinedPartitions

_CACHED_PARTITION_BYTES = 12 << 20  # a join gathers rows at random, which is slow beyond the cache

# A function that loads a block, and how far that block advances the progress bar.
_LazyBlock = tuple[Callable[[], JoinedBlock], int]


class Scan(NamedTuple):
    """The rows that one pass over a data set collected, and the notes and warnings of any join."""

    collected: CollectedRows
    notes: tuple[str, ...] = ()
    warnings: tuple[Diagnostic, ...] = ()


class Engine:
    """Makes the passes over tables, on this machine's threads and within a memory budget.

    `DaskEngine` overrides some of the methods to do the same on a cluster.

    Parameters
    ----------
    settings : Settings
        The user's options.
    budget : Budget
        The memory and the cores to use.
    progress : Progress
        Receives updates on each pass.

    Attributes
    ----------
    cache : SpillCache
        Holds partitions between passes, in memory or on disk.
    can_stream_labels : bool
        Whether a truth file that is paired by position can be read in step with the input, with
        no need for partitions.
    always_retains : bool
        Whether scans leave the rows unsorted even if no statistic needs them whole.
    """

    can_stream_labels = True
    always_retains = False

    def __init__(self, settings: Settings, budget: Budget, progress: Progress) -> None:
        self.settings = settings
        self.budget = budget
        self.progress = progress
        self.cache = SpillCache(budget.for_cache, budget.threads)

    @property
    def match_bytes(self) -> int:
        """The size limit for a partition in which a join matches rows."""
        return 2 * self.budget.partition_bytes

    def with_settings(self, settings: Settings) -> Self:
        """Return a copy with other settings, which shares this engine's cache."""
        engine = copy(self)
        engine.settings = settings
        return engine

    def retaining_rows(self) -> Self:
        """Return a copy that leaves rows unsorted, to be sorted with those of other data sets."""
        engine = copy(self)
        engine.always_retains = True
        return engine

    def call_on_worker(self, work: Callable[..., Output], *arguments: Any) -> Output:
        """Return `work(*arguments)`, called where tables are read: here, in this process."""
        return work(*arguments)

    def scan(
        self,
        table: Table,
        joined_files: Mapping[str, JoinedFile],
        read_plan: ReadPlan,
        retention: RowRetention | None,
    ) -> Scan:
        """Decode and collect every row of a data set.

        Parameters
        ----------
        table : Table
            The input.
        joined_files : mapping of str to JoinedFile
            Any truth and baseline files to pair with its rows, by file role.
        read_plan : ReadPlan
            The columns to read, and what each means.
        retention : RowRetention or None
            Whether to keep the rows unsorted, for statistics that need whole rows.

        Returns
        -------
        Scan

        Raises
        ------
        RevisionNeeded
            If a row contradicts what was assumed from the sample, so that the scan must restart.
        """
        if not joined_files:
            return Scan(self._scan_table(table, read_plan, retention))
        from rocpr_cli.inputs.join.by_position import PositionJoin

        tables = {DATA: table} | {role: file.table for role, file in joined_files.items()}
        join: Join
        if self.settings.id:
            from rocpr_cli.inputs.join.by_id import IdJoin

            join = IdJoin(tables, read_plan, self.settings)
        else:
            join = PositionJoin(tables, read_plan, self.settings)
        if isinstance(join, PositionJoin) and self.can_stream_labels and BASELINE not in tables:
            stream = join.stream(self.budget.threads)
            lazy_blocks = ((partial(_identity, block), size) for block, size in stream)
            collected = self._collect_stream(table, lazy_blocks, read_plan, retention)
        else:
            collected = self._scan_joined(join, joined_files, retention)
        if self.settings.pairs_truth_by_position and TRUTH in tables:
            tables[TRUTH].verify()
        collected.scan_stats.add(join.scan_stats)
        return Scan(collected, tuple(join.notes), tuple(join.warnings))

    def read_partitions(
        self, table: Table, request: ColumnRequest, extra_row_bytes: float
    ) -> PartitionedFile:
        """Read some columns of a table into partitions, for a join.

        Parameters
        ----------
        table : Table
        request : ColumnRequest
            The columns to read.
        extra_row_bytes : float
            What each row will gain from the other files, for which partitions leave room.

        Returns
        -------
        PartitionedFile
        """

        def load_blocks() -> Iterator[Block]:
            chunks = table.chunks(request)
            for block, size in ordered_map(_load_with_size, chunks, self.budget.threads):
                advance(size)
                yield block

        getters, sizes = [], []
        max_bytes = min(self.budget.partition_bytes, _CACHED_PARTITION_BYTES)
        with self.progress.task(f"Reading {table.title}", table.size) as advance:
            for partition in into_partitions(load_blocks(), max_bytes, extra_row_bytes):
                getters.append(self.cache.put(partition).get)
                sizes.append(partition_size(partition))
        partitions: LocalPartitions[Any] = LocalPartitions(self.cache, getters)
        return PartitionedFile.of(Origin(table, request), partitions, sizes)

    def read_joined_file(self, joined_file: JoinedFile) -> None:
        """Read a truth or baseline file into `joined_file.rows`, unless that is already done."""
        if joined_file.rows is None:
            table = joined_file.table
            request = table.nonempty_request(joined_file.request(self.settings))
            try:
                joined_file.rows = self.read_partitions(table, request, 0)
            finally:
                table.verify()

    def refuse_duplicate_ids(self, table: Table, read_plan: ReadPlan, ids: Sequence[str]) -> None:
        """Raise `InputError` if an id occurs twice in one slice. `ids` are the id columns.

        This takes a pass of its own, so it is only for a table that no join has checked.
        """
        from rocpr_cli.inputs.join.by_id import refuse_duplicate_ids

        request = ReadPlan((), (), read_plan.where, read_plan.by).request()
        file = self.read_partitions(table, request._replace(text=(*request.text, *ids)), 0)
        refuse_duplicate_ids(file, ids, read_plan, self.match_bytes)

    def _scan_table(
        self, table: Table, read_plan: ReadPlan, retention: RowRetention | None
    ) -> CollectedRows:
        """Scan a table that has no other file joined to it."""
        chunks = table.chunks(read_plan.request())
        lazy_blocks = ((partial(_load_unjoined, chunk), chunk.size) for chunk in chunks)
        return self._collect_stream(table, lazy_blocks, read_plan, retention)

    def _collect_stream(
        self,
        table: Table,
        lazy_blocks: Iterable[_LazyBlock],
        read_plan: ReadPlan,
        retention: RowRetention | None,
    ) -> CollectedRows:
        """Load and decode the blocks on several threads, and collect them in order."""
        collector = self._new_collector(table, read_plan, retention)
        threads = self.budget.threads
        is_wide = table.block_rows(read_plan.request().columns) < BLOCK_ROWS
        ahead = threads if is_wide else 2 * threads  # wide blocks are large
        decoders = ((partial(_decode, collector, load), size) for load, size in lazy_blocks)
        if is_wide and not (isinstance(table.files[0], LineBasedTable) or read_plan.softmax):
            # Decoding is a short call for each column, for which threads would only queue.
            decoders = ((partial(_identity, decode()), size) for decode, size in decoders)
            # With memory to spare, one decoded block is prepared while the next is decoded.
            threads = threads if self.budget.is_ample else 1
            ahead = 1

        def prepare(decoder: tuple[Callable[[], DecodedBlock], int]) -> tuple[PreparedBlock, int]:
            decode, size = decoder
            return collector.prepare(decode()), size

        with self.progress.task(f"Reading {table.title}", table.size) as advance:
            for prepared, size in ordered_map(prepare, decoders, threads, ahead):
                collector.add(prepared)
                advance(size)
            if is_wide:
                pa.default_memory_pool().release_unused()  # so that numpy can use that memory
            return collector.finish()

    def _scan_joined(
        self, join: "Join", joined_files: Mapping[str, JoinedFile], retention: RowRetention | None
    ) -> CollectedRows:
        """Read every file of a join into partitions, match their rows, and collect the result."""
        files = {}
        for role, joined_file in joined_files.items():
            if role == TRUTH and self.settings.pairs_truth_by_position:
                files[role] = self.read_partitions(join.tables[role], join.request(role), 0)
            else:
                self.read_joined_file(joined_file)
                files[role] = joined_file.borrow_rows()
        extra_row_bytes = sum(file.size / max(file.rows, 1) for file in files.values())
        files[DATA] = self.read_partitions(join.tables[DATA], join.request(DATA), extra_row_bytes)
        with self.progress.task("Matching rows", None):
            join_outputs = join.joined_partitions(files, self.match_bytes)
            del files
            pa.default_memory_pool().release_unused()  # so that numpy can use that memory
            return self._collect_joined(join.tables[DATA], join_outputs, join.read_plan, retention)

    def _collect_joined(
        self,
        table: Table,
        join_outputs: Sequence["JoinedPartitions"],
        read_plan: ReadPlan,
        retention: RowRetention | None,
    ) -> CollectedRows:
        """Build and decode a block from each matched partition, and collect them in order."""
        collector = self._new_collector(table, read_plan, retention)

        def prepare(build_block: Callable[..., JoinedBlock], *arguments: Any) -> PreparedBlock:
            return collector.prepare(collector.decode_block(build_block(*arguments)))

        for build_block, partitions, aligned in join_outputs:
            for prepared in partitions.results(partial(prepare, build_block), *aligned):
                collector.add(prepared)
        return collector.finish()

    def _new_collector(
        self, table: Table, read_plan: ReadPlan, retention: RowRetention | None
    ) -> Collector:
        return Collector(
            table.title,
            read_plan,
            self.settings,
            self.budget,
            self.cache,
            retention,
            self.always_retains,
        )


def _load_unjoined(chunk: Chunk) -> JoinedBlock:
    return JoinedBlock.of(chunk.load())


def _load_with_size(chunk: Chunk) -> tuple[Block, int]:
    return chunk.load(), chunk.size


def _decode(collector: Collector, load_block: Callable[[], JoinedBlock]) -> DecodedBlock:
    return collector.decode_block(load_block())


def _identity(block: Output) -> Output:
    return block
