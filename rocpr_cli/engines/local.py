"""Scanning on this machine: as a stream, or in sections when files must be joined."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import pyarrow as pa

from rocpr_cli.engines.collect import Collected, Collector, Prepared
from rocpr_cli.engines.retained import RowRetention
from rocpr_cli.inputs.cells.refs import BASELINE, DATA, TRUTH
from rocpr_cli.inputs.decoding.decoder import Decoder
from rocpr_cli.inputs.detect.read_plan import ReadPlan
from rocpr_cli.inputs.join.partitioned import (
    JoinedFile,
    Origin,
    PartitionedFile,
    into_partitions,
    measure,
)
from rocpr_cli.inputs.rows.view import JoinedBlock
from rocpr_cli.inputs.tables.block import BLOCK_ROWS, Block, Chunk, ColumnRequest
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.budget import Budget
from rocpr_cli.support.diagnostics import Diagnostic
from rocpr_cli.support.partitions import LocalPartitions, SpillCache
from rocpr_cli.support.progress import Progress
from rocpr_cli.support.threads import ordered_map

if TYPE_CHECKING:
    from rocpr_cli.inputs.join.base import Join, JoinedPartitions

Output = TypeVar("Output")


class Scan(NamedTuple):
    """The rows that one pass over a data set collected, and what any join has to tell."""

    collected: Collected
    notes: tuple[str, ...] = ()
    warnings: tuple[Diagnostic, ...] = ()


class Engine:
    """Where the passes over a table run, and within what budget: here, on threads."""

    streams_labels = True  # those that are paired by position need no sections

    def __init__(self, settings: Settings, budget: Budget, progress: Progress) -> None:
        self.settings = settings
        self.budget = budget
        self.progress = progress
        self.cache = SpillCache(budget.for_cache, budget.threads)

    @property
    def match_bytes(self) -> int:
        """The most that a part of a join may take."""
        return 2 * self.budget.partition_bytes

    def with_settings(self, settings: Settings) -> Self:
        engine = copy(self)
        engine.settings = settings
        return engine

    def run(self, work: Callable[..., Output], *arguments: Any) -> Output:
        """Some work that streams through a table, where the tables are read."""
        return work(*arguments)

    def scan(
        self,
        table: Table,
        joined_files: Mapping[str, JoinedFile],
        read_plan: ReadPlan,
        retention: RowRetention | None,
    ) -> Scan:
        """Decode and collect every row. A row that belies the plan raises `RevisionNeeded`."""
        if not joined_files:
            return Scan(self._scan_alone(table, read_plan, retention))
        from rocpr_cli.inputs.join.by_position import PositionJoin

        tables = {DATA: table} | {role: file.table for role, file in joined_files.items()}
        join: Join
        if self.settings.id:
            from rocpr_cli.inputs.join.by_id import IdJoin

            join = IdJoin(tables, read_plan, self.settings)
        else:
            join = PositionJoin(tables, read_plan, self.settings)
        if isinstance(join, PositionJoin) and self.streams_labels and BASELINE not in tables:
            views = ((partial(_as_it_is, v), size) for v, size in join.stream(self.budget.threads))
            collected = self._collect(table, views, read_plan, retention)
        else:
            collected = self._scan_joined(join, joined_files, retention)
        if self.settings.pairs_truth_by_position and TRUTH in tables:
            tables[TRUTH].verify()
        collected.scan_stats.add(join.scan_stats)
        return Scan(collected, tuple(join.notes), tuple(join.warnings))

    def _scan_alone(
        self, table: Table, read_plan: ReadPlan, retention: RowRetention | None
    ) -> Collected:
        chunks = table.chunks(read_plan.request())
        views = ((partial(_view_of, chunk), chunk.size) for chunk in chunks)
        return self._collect(table, views, read_plan, retention)

    def _collector(
        self, table: Table, read_plan: ReadPlan, retention: RowRetention | None
    ) -> Collector:
        return Collector(table.title, read_plan, self.settings, self.budget, self.cache, retention)

    def _collect(
        self,
        table: Table,
        views: Iterable[tuple[Callable[[], JoinedBlock], int]],
        read_plan: ReadPlan,
        retention: RowRetention | None,
    ) -> Collected:
        """Each view is made, on some thread, by a function that comes with its size."""
        collector = self._collector(table, read_plan, retention)
        threads = self.budget.threads
        is_wide = table.block_rows(read_plan.request().columns) < BLOCK_ROWS
        ahead = threads if is_wide else 2 * threads  # wide blocks are large

        def prepare(item: tuple[Callable[[], JoinedBlock], int]) -> tuple[Prepared, int]:
            load, size = item
            return collector.prepare(Decoder(load(), read_plan, self.settings).batch()), size

        with self.progress.task(f"Reading {table.title}", table.size) as advance:
            for prepared, size in ordered_map(prepare, views, threads, ahead):
                collector.add(prepared)
                advance(size)
            return collector.finish()

    def _scan_joined(
        self, join: "Join", joined_files: Mapping[str, JoinedFile], retention: RowRetention | None
    ) -> Collected:
        files = {}
        for role, joined_file in joined_files.items():
            if role == TRUTH and self.settings.pairs_truth_by_position:
                files[role] = self.read_partitions(join.tables[role], join.request(role), 0)
            else:
                self.hold(joined_file)
                files[role] = joined_file.lend()
        more_row_bytes = sum(file.size / max(file.rows, 1) for file in files.values())
        files[DATA] = self.read_partitions(join.tables[DATA], join.request(DATA), more_row_bytes)
        with self.progress.task("Matching rows", None):
            views = join.views(files, self.match_bytes)
            del files
            pa.default_memory_pool().release_unused()  # so that numpy can have the room
            return self._collect_joined(join.tables, views, join.read_plan, retention)

    def _collect_joined(
        self,
        tables: Mapping[str, Table],
        views: Sequence["JoinedPartitions"],
        read_plan: ReadPlan,
        retention: RowRetention | None,
    ) -> Collected:
        collector = self._collector(tables[DATA], read_plan, retention)

        def prepare(make: Callable[..., JoinedBlock], *part: Any) -> Prepared:
            return collector.prepare(Decoder(make(*part), read_plan, self.settings).batch())

        for make, parts, others in views:
            for prepared in parts.results(partial(prepare, make), *others):
                collector.add(prepared)
        return collector.finish()

    def refuse_repeated_ids(self, table: Table, read_plan: ReadPlan, ids: Sequence[str]) -> None:
        """With nothing to join, a pass of its own checks that each slice has an id only once."""
        from rocpr_cli.inputs.join.by_id import refuse_repeated_ids

        request = ReadPlan((), (), read_plan.where, read_plan.by).request()
        file = self.read_partitions(table, request._replace(text=(*request.text, *ids)), 0)
        refuse_repeated_ids(file, ids, read_plan, self.match_bytes)

    def hold(self, joined_file: JoinedFile) -> None:
        """Reads a truth or baseline file's rows, unless it has them already."""
        if joined_file.rows is None:
            table = joined_file.table
            request = table.at_least_one(joined_file.request(self.settings))
            try:
                joined_file.rows = self.read_partitions(table, request, 0)
            finally:
                table.verify()

    def read_partitions(
        self, table: Table, request: ColumnRequest, more_row_bytes: float
    ) -> PartitionedFile:
        def blocks() -> Iterator[Block]:
            for block, size in ordered_map(_load, table.chunks(request), self.budget.threads):
                advance(size)
                yield block

        kept, sizes = [], []
        with self.progress.task(f"Reading {table.title}", table.size) as advance:
            for section in into_partitions(blocks(), self.budget.partition_bytes, more_row_bytes):
                kept.append(self.cache.keep(section).get)
                sizes.append(measure(section))
        return PartitionedFile.of(Origin(table, request), LocalPartitions(self.cache, kept), sizes)


def _view_of(chunk: Chunk) -> JoinedBlock:
    return JoinedBlock.of(chunk.load())


def _as_it_is(view: JoinedBlock) -> JoinedBlock:
    return view


def _load(chunk: Chunk) -> tuple[Block, int]:
    return chunk.load(), chunk.size
