"""Reading on Dask: each worker reads some parts of a table, and only sums reach the client."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from math import ceil, inf
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rocpr_cli.engines.collect import Collected, Collector, renumbered
from rocpr_cli.engines.dask_cluster import DaskPartitions, worker_count, worker_memory
from rocpr_cli.engines.local import Engine, Output
from rocpr_cli.engines.retained import RetainedRows, RowRetention, Tally
from rocpr_cli.engines.whole_model import WholeModelSums
from rocpr_cli.inputs.decoding.decoder import Decoder, concatenate_rows
from rocpr_cli.inputs.decoding.findings import ScanStats
from rocpr_cli.inputs.detect.read_plan import ReadPlan
from rocpr_cli.inputs.join.partitioned import (
    Origin,
    Partition,
    PartitionedFile,
    into_partitions,
    measure,
)
from rocpr_cli.inputs.rows.slices import BlockSlices, SliceNumbering
from rocpr_cli.inputs.rows.view import JoinedBlock
from rocpr_cli.inputs.tables.block import Block, Chunk, ColumnRequest
from rocpr_cli.inputs.tables.lined import LinedTable
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.rows import Rows
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.support.budget import MB, Budget
from rocpr_cli.support.partitions import Partitions, SpillCache
from rocpr_cli.support.progress import Progress

if TYPE_CHECKING:
    from rocpr_cli.inputs.join.base import JoinedPartitions


_PACKING = 5  # about how many times compression shrinks a file
_CELL_BYTES = 8
_MOST_SHARES = 64  # as the skipping grows with their square

SMALLEST_PARTITION = 1 * MB
_ON_A_WORKER = Budget(1 << 60, 1)  # Dask manages a worker's memory and threads
_SHARE_OF_A_WORKER = 3  # Dask, its buffers and the parts that it holds take the rest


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


class _Summary(NamedTuple):
    """What the client learns of a part."""

    scan_stats: ScanStats
    slices: BlockSlices
    dropped: list[Array]
    whole_models: dict[Any, WholeModelSums]
    tally: Tally


def _collect_views(
    collector: Callable[[], Collector], views: Iterable[JoinedBlock]
) -> tuple[dict[Hashable, Rows], _Summary]:
    one = collector()
    for view in views:
        one.add(one.prepare(Decoder(view, one.read_plan, one.settings).batch()))
    found = one.finish()
    rows = {}
    if found.retained:
        rows = {
            key: concatenate_rows(found.retained.batches(key, True).values())
            for key in one.tally.sizes
        }
    return rows, _Summary(
        found.scan_stats, found.slices.keys, found.dropped, found.whole_models, one.tally
    )


def _read(collector: Callable[[], Collector], request: ColumnRequest, share: Share) -> Any:
    return _collect_views(collector, map(JoinedBlock.of, share.blocks(request)))


def _decode(
    collector: Callable[[], Collector], make: Callable[..., JoinedBlock], *part: Any
) -> Any:
    return _collect_views(collector, [make(*part)])


def _section(request: ColumnRequest, share: Share) -> Partition:
    return next(into_partitions(share.blocks(request), inf, 0))


def _collector(
    title: str, read_plan: ReadPlan, settings: Settings, retention: RowRetention | None
) -> Collector:
    cache = SpillCache(_ON_A_WORKER.memory, 1)
    return Collector(title, read_plan, settings, _ON_A_WORKER, cache, retention, keeps_rows=True)


class DaskEngine(Engine):
    """An engine whose passes over a table run on Dask's workers."""

    streams_labels = False

    def __init__(self, client: Any, settings: Settings, budget: Budget, progress: Progress) -> None:
        super().__init__(settings, budget, progress)
        self.client = client
        self.workers = worker_count(client)
        self.worker_budget = Budget.of(None, 1)
        if memory := worker_memory(client):
            self.worker_budget = Budget(max(memory // _SHARE_OF_A_WORKER, 1), 1)

    @property
    def match_bytes(self) -> int:
        return 2 * self.worker_budget.partition_bytes

    def run(self, work: Callable[..., Output], *arguments: Any) -> Output:
        (found,) = DaskPartitions.of(
            self.client, "run", lambda own: work(*own), [arguments]
        ).values()
        return found

    def _shares(self, table: Table, request: ColumnRequest, most: int) -> list[Share]:
        table.check(request)
        size = (
            (table.size or 0) // (4 * self.workers)
            if isinstance(table.files[0], LinedTable)
            else most
        )
        size = min(max(size, SMALLEST_PARTITION), most)
        parts = list(table.parts(size))
        large = [part for part in parts if may_outgrow(part, request, size)]
        cut = iter(
            DaskPartitions.of(
                self.client, "weigh", partial(shares_of, request, size), large
            ).values()
        )
        by_part = (
            next(cut) if may_outgrow(part, request, size) else [Share(part)] for part in parts
        )
        return list(chain(*by_part)) or [Share(table)]

    def read_partitions(
        self, table: Table, request: ColumnRequest, more_row_bytes: float
    ) -> PartitionedFile:
        shares = self._shares(table, request, self.worker_budget.partition_bytes)
        with self.progress.task(f"Reading {table.title}", None):
            parts = DaskPartitions.of(self.client, "read", partial(_section, request), shares)
            return PartitionedFile.of(Origin(table, request), parts, list(parts.results(measure)))

    def _scan_alone(
        self, table: Table, read_plan: ReadPlan, retention: RowRetention | None
    ) -> Collected:
        request = read_plan.request()
        collector = partial(_collector, table.title, read_plan, self.settings, retention)
        shares = self._shares(table, request, 3 * self.worker_budget.partition_bytes)
        with self.progress.task(f"Reading {table.title}", None):
            parts = DaskPartitions.of(
                self.client, "read", partial(_read, collector, request), shares
            )
            return self._gather(parts, collector())

    def _collect_joined(
        self,
        tables: Mapping[str, Table],
        views: Sequence["JoinedPartitions"],
        read_plan: ReadPlan,
        retention: RowRetention | None,
    ) -> Collected:
        collector = partial(_collector, "", read_plan, self.settings, retention)
        by_kind: list[Any] = [
            one.parts.map(partial(_decode, collector, one.make), *one.others) for one in views
        ]
        return self._gather(
            DaskPartitions(self.client, list(chain(*(one.futures for one in by_kind)))), collector()
        )

    def _gather(self, parts: Partitions[Any], like: Collector) -> Collected:
        """`like` is a collector such as the workers had."""
        summaries: list[_Summary] = list(parts.results(lambda part: part[1]))
        scan_stats, slices, tally = ScanStats(), SliceNumbering(like.read_plan.by), Tally()
        numbers = slices.number([summary.slices for summary in summaries])
        dropped = [np.zeros(len(slices)) for _ in like.read_plan.tasks]
        for summary, own in zip(summaries, numbers, strict=True):
            scan_stats.add(summary.scan_stats)
            tally.add_as_one_batch(summary.tally)
            for class_set, sums in summary.whole_models.items():
                like.whole_models[class_set].merge(sums, own)
            for total, counts in zip(dropped, summary.dropped, strict=True):
                total[own] += counts
        filled = [at for at, summary in enumerate(summaries) if summary.tally.sizes]
        left = [parts.picked(filled)] * len(tally.sizes)  # the parts go with their last task

        def batches(key: Hashable, is_last: bool) -> Partitions[Rows]:
            source = left.pop() if is_last else left[0]
            return source.map(
                lambda part, own: renumbered(part[0][key], own), [numbers[at] for at in filled]
            )

        partition_rows = self.worker_budget.partition_rows * (1 if like.retention else 4)
        retained = RetainedRows(
            batches, tally, partition_rows, like.is_clustered, bool(like.retention)
        )
        return Collected(scan_stats, slices.finish(), dropped, [], like.whole_models, {}, retained)
