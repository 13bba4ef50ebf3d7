"""The engine that reads tables on a Dask cluster.

Each worker reads and decodes some spans of a table. The rows stay on the workers, as
`RetainedRows`, and only their sums come back to the client.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from math import ceil, inf
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rocpr_cli.engines.collect import CollectedRows, Collector, renumber_slices
from rocpr_cli.engines.dask_cluster import DaskPartitions, worker_memory, worker_threads
from rocpr_cli.engines.local import Engine
from rocpr_cli.engines.retained import RetainedRows, RowRetention, Tally
from rocpr_cli.engines.whole_model import WholeModelSums
from rocpr_cli.inputs.decoding.decoder import concatenate_rows
from rocpr_cli.inputs.decoding.findings import ScanStats
from rocpr_cli.inputs.detect.read_plan import ReadPlan
from rocpr_cli.inputs.join.partitioned import (
    Origin,
    Partition,
    PartitionedFile,
    into_partitions,
    partition_size,
)
from rocpr_cli.inputs.rows.joined_block import JoinedBlock
from rocpr_cli.inputs.rows.slices import BlockSlices, SliceNumbering
from rocpr_cli.inputs.tables.block import Block, Chunk, ColumnRequest
from rocpr_cli.inputs.tables.lined import LineBasedTable
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.rows import Rows
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.support.budget import MB, Budget
from rocpr_cli.support.partitions import Output, Partitions, SpillCache
from rocpr_cli.support.progress import Progress

if TYPE_CHECKING:
    from rocpr_cli.inputs.join.base import JoinedPartitions

SMALLEST_PARTITION = 1 * MB
_COMPRESSION_RATIO = 5  # a typical one
_CELL_BYTES = 8
_MAX_SPANS = 64  # of one table: each skips all before it, so the cost grows with their square
_UNLIMITED_BUDGET = Budget(1 << 60, 1)  # Dask manages a worker's memory and threads
_WORKER_MEMORY_DIVISOR = 3  # Dask, its buffers and the partitions that it holds take the rest


class _TableSpan(NamedTuple):
    """What one Dask task reads: the chunks of a table that start within a span of its bytes."""

    table: Table
    start: float = 0
    stop: float = inf

    def load_blocks(self, request: ColumnRequest) -> Iterator[Block]:
        self.table.check(request)
        offset = 0
        for chunk in self.table.chunks(request):
            if offset >= self.start:
                yield chunk.load()
            offset += _chunk_bytes(chunk, request)
            if offset >= self.stop:
                break


class _Summary(NamedTuple):
    """What the client learns of a partition, whose slices have numbers of their own."""

    scan_stats: ScanStats
    slices: BlockSlices
    dropped: list[Array]
    whole_models: dict[Any, WholeModelSums]
    tally: Tally


class _ScannedPartition(NamedTuple):
    """What a worker holds after scanning one span, or one partition of a join."""

    rows_by_key: dict[Hashable, Rows]  # with the keys of `Tally`
    summary: _Summary


class DaskEngine(Engine):
    """An engine whose passes over a table are made by Dask's workers."""

    can_stream_labels = False

    def __init__(self, client: Any, settings: Settings, budget: Budget, progress: Progress) -> None:
        super().__init__(settings, budget, progress)
        self.client = client
        self.worker_threads = worker_threads(client)
        self.worker_budget = Budget.of(None, 1)
        if memory := worker_memory(client):
            self.worker_budget = Budget(max(memory // _WORKER_MEMORY_DIVISOR, 1), 1)

    @property
    def match_bytes(self) -> int:
        return 2 * self.worker_budget.partition_bytes

    def call_on_worker(self, work: Callable[..., Output], *arguments: Any) -> Output:
        call = DaskPartitions.of(self.client, "run", lambda packed: work(*packed), [arguments])
        return call.values()[0]

    def read_partitions(
        self, table: Table, request: ColumnRequest, extra_row_bytes: float
    ) -> PartitionedFile:
        spans = self._split_table(table, request, self.worker_budget.partition_bytes)
        with self.progress.task(f"Reading {table.title}", None):
            partitions = DaskPartitions.of(self.client, "read", partial(_read_span, request), spans)
            sizes = list(partitions.results(partition_size))
            return PartitionedFile.of(Origin(table, request), partitions, sizes)

    def _scan_table(
        self, table: Table, read_plan: ReadPlan, retention: RowRetention | None
    ) -> CollectedRows:
        request = read_plan.request()
        new_collector = partial(_worker_collector, table.title, read_plan, self.settings, retention)
        spans = self._split_table(table, request, 3 * self.worker_budget.partition_bytes)
        with self.progress.task(f"Reading {table.title}", None):
            scan_span = partial(_scan_span, new_collector, request)
            scanned = DaskPartitions.of(self.client, "read", scan_span, spans)
            return self._combine(scanned, new_collector())

    def _collect_joined(
        self,
        table: Table,
        join_outputs: Sequence["JoinedPartitions"],
        read_plan: ReadPlan,
        retention: RowRetention | None,
    ) -> CollectedRows:
        new_collector = partial(_worker_collector, "", read_plan, self.settings, retention)
        futures = []
        for build_block, partitions, aligned in join_outputs:
            scanned = partitions.map(partial(_scan_matched, new_collector, build_block), *aligned)
            assert isinstance(scanned, DaskPartitions)
            futures += scanned.futures
        return self._combine(DaskPartitions(self.client, futures), new_collector())

    def _split_table(
        self, table: Table, request: ColumnRequest, max_bytes: int
    ) -> list[_TableSpan]:
        """Divide a table into spans of up to about `max_bytes`, one for each Dask task."""
        table.check(request)
        size = max_bytes
        if isinstance(table.files[0], LineBasedTable):
            size = (table.size or 0) // (4 * self.worker_threads)
        size = min(max(size, SMALLEST_PARTITION), max_bytes)
        subtables = list(table.parts(size))
        # Some, such as a compressed file, cannot be entered midway. Workers measure and cut those.
        oversized = [subtable for subtable in subtables if _may_exceed(subtable, request, size)]
        cut = partial(_cut_into_spans, request, size)
        measured = iter(DaskPartitions.of(self.client, "weigh", cut, oversized).values())
        spans: list[_TableSpan] = []
        for subtable in subtables:
            is_oversized = _may_exceed(subtable, request, size)
            spans += next(measured) if is_oversized else [_TableSpan(subtable)]
        return spans or [_TableSpan(table)]

    def _combine(
        self, scanned: Partitions[_ScannedPartition], collector: Collector
    ) -> CollectedRows:
        """Add up the workers' summaries. `collector` is an empty one, set up as theirs were."""
        summaries = list(scanned.results(lambda partition: partition.summary))
        scan_stats, slices, tally = ScanStats(), SliceNumbering(collector.read_plan.by), Tally()
        numbers_by_partition = slices.number([summary.slices for summary in summaries])
        dropped = [np.zeros(len(slices)) for _ in collector.read_plan.tasks]
        for summary, slice_numbers in zip(summaries, numbers_by_partition, strict=True):
            scan_stats.add(summary.scan_stats)
            tally.add_as_one_block(summary.tally)
            for class_set, sums in summary.whole_models.items():
                collector.whole_models[class_set].merge(sums, slice_numbers)
            for total, counts in zip(dropped, summary.dropped, strict=True):
                total[slice_numbers] += counts

        nonempty = [index for index, summary in enumerate(summaries) if summary.tally.block_sizes]
        # One reference for each key, so that Dask frees the rows once the last key has been read.
        references = [scanned.select(nonempty)] * len(tally.block_sizes)

        def get_blocks(key: Hashable, is_last_read: bool) -> Partitions[Rows]:
            partitions = references.pop() if is_last_read else references[0]
            return partitions.map(
                lambda partition, numbers: renumber_slices(partition.rows_by_key[key], numbers),
                [numbers_by_partition[index] for index in nonempty],
            )

        retained = RetainedRows(
            get_blocks,
            tally,
            partition_rows=self.worker_budget.partition_rows * (1 if collector.retention else 4),
            is_clustered=collector.is_clustered,
            tracks_rows=bool(collector.retention),
        )
        return CollectedRows(
            scan_stats,
            slices.finish(),
            dropped,
            collector.whole_models,
            stores=[],
            micro_stores={},
            retained=retained,
        )


def _chunk_bytes(chunk: Chunk, request: ColumnRequest) -> int:
    """Return the length of a chunk's text, or an estimate from its cells if it is not text."""
    return len(chunk.lines) or chunk.size * _CELL_BYTES * len(request.columns)


def _may_exceed(table: Table, request: ColumnRequest, size: int) -> bool:
    """Return whether a piece of a table may hold far more than the `size` bytes asked for."""
    if isinstance(table, LineBasedTable):
        ratio = 1 if table.text.is_raw else _COMPRESSION_RATIO
        return table.stop is None and ratio * table.text.source.size > 2 * size
    if table.size is None:
        return table.stamp is not None and _COMPRESSION_RATIO * table.stamp.size > 2 * size
    return table.size * _CELL_BYTES * len(request.columns) > 2 * size


# The rest is called on the workers.


def _cut_into_spans(request: ColumnRequest, size: int, table: Table) -> list[_TableSpan]:
    """Read through a table to measure it, and divide it into spans of `size` bytes or more."""
    total = sum(_chunk_bytes(chunk, request) for chunk in table.chunks(request))
    step = max(size, ceil(total / _MAX_SPANS))
    starts = range(0, max(total, 1), step)
    return [
        _TableSpan(table, start, inf if start == starts[-1] else start + step) for start in starts
    ]


def _read_span(request: ColumnRequest, span: _TableSpan) -> Partition:
    """Read a span, without decoding it, as one partition for a join."""
    return next(into_partitions(span.load_blocks(request), inf, 0))


def _scan_span(
    new_collector: Callable[[], Collector], request: ColumnRequest, span: _TableSpan
) -> _ScannedPartition:
    return _scan_blocks(new_collector(), map(JoinedBlock.of, span.load_blocks(request)))


def _scan_matched(
    new_collector: Callable[[], Collector], build_block: Callable[..., JoinedBlock], *arguments: Any
) -> _ScannedPartition:
    return _scan_blocks(new_collector(), [build_block(*arguments)])


def _scan_blocks(collector: Collector, blocks: Iterable[JoinedBlock]) -> _ScannedPartition:
    """Decode some blocks, and concatenate their rows into one partition."""
    for block in blocks:
        collector.add(collector.prepare(collector.decode_block(block)))
    collected = collector.finish()
    rows_by_key = {}
    if collected.retained:
        for key in collector.tally.block_sizes:
            rows_by_key[key] = concatenate_rows(collected.retained.get_blocks(key, True).values())
    summary = _Summary(
        collected.scan_stats,
        collected.slices.keys,
        collected.dropped,
        collected.whole_models,
        collector.tally,
    )
    return _ScannedPartition(rows_by_key, summary)


def _worker_collector(
    title: str, read_plan: ReadPlan, settings: Settings, retention: RowRetention | None
) -> Collector:
    cache = SpillCache(_UNLIMITED_BUDGET.memory, 1)
    return Collector(
        title, read_plan, settings, _UNLIMITED_BUDGET, cache, retention, always_retain=True
    )
