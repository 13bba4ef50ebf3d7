"""Collecting a data set's batches: into sorted runs, or side by side if the plan needs that."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from rocpr_cli.engines.extremes import Extremes
from rocpr_cli.engines.retained import RetainedRows, RowRetention, Tally, class_sums
from rocpr_cli.engines.sort_buffers import SortBuffers, split_by_class
from rocpr_cli.engines.store import ModelStores, pooled
from rocpr_cli.engines.whole_model import ScoredRows, WholeModelSums, score_rows
from rocpr_cli.inputs.decoding.decoder import DecodedBlock
from rocpr_cli.inputs.decoding.findings import ScanStats
from rocpr_cli.inputs.detect.read_plan import ReadPlan
from rocpr_cli.inputs.detect.tasks import ClassSet
from rocpr_cli.inputs.rows.slices import SliceNumbering, Slices
from rocpr_cli.request.measures import MICRO
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.rows import Rows
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.core.sums import ClassSums
from rocpr_cli.support.budget import Budget
from rocpr_cli.support.partitions import Getter, LocalPartitions, SpillCache

RESULT_BYTES = 2500  # a slice's columns, and its line in a report
_ALL_ROWS = 1 << 60
_ONE_PART_ROWS, _ONE_PART_ROW_BYTES = 1 << 21, 250  # so few are quicker with no exchange
_ROWS_PER_KNOWN_SLICE = 4  # wait for this many before numbering slices, which rehashes the known


class Collected(NamedTuple):
    """All the rows of a data set: in `stores`, or else in `retained`."""

    scan_stats: ScanStats
    slices: Slices
    dropped: list[Array]  # by task, then slice
    stores: list[list[ModelStores]]  # by task: the model's, then any baseline's
    whole_models: dict[ClassSet, WholeModelSums]
    micro_stores: dict[ClassSet, list[ModelStores]]  # all its classes' rows together, if wanted
    retained: RetainedRows | None = None
    extremes: Sequence[Extremes] = ()  # by task

    def class_sums(self, task: int) -> ClassSums:
        return self.retained.sums(task) if self.retained else self.stores[task][0].overall.sums


class Prepared(NamedTuple):
    """A batch, and what its thread has worked out from it. Slices have the batch's own numbers."""

    batch: DecodedBlock
    by_class: list[list[Rows]]  # for each task, unless the rows are to be retained
    scored: dict[ClassSet, ScoredRows]


class Collector:
    """Takes a data set's batches in order, numbers their slices, and keeps their rows."""

    def __init__(
        self,
        title: str,
        read_plan: ReadPlan,
        settings: Settings,
        budget: Budget,
        cache: SpillCache,
        retention: RowRetention | None,
        keeps_rows: bool = False,
    ) -> None:
        """`keeps_rows` leaves them unsorted in any case, for an exchange with other collectors'."""
        tasks = read_plan.tasks
        if retention and retention.is_for_classes and not any(task.class_set for task in tasks):
            retention = None
        self.title = title
        self.read_plan = read_plan
        self.budget = budget
        self.cache = cache
        self.retention = retention
        self.keeps_rows = keeps_rows or retention is not None
        self.is_clustered = bool(read_plan.cluster and retention)
        self.kept: dict[Hashable, list[Getter]] = defaultdict(list)
        self.tally = Tally()
        self.whole_bytes = 0
        # Sorting takes several times the room of what is sorted, unless that is bare keys.
        is_bare = not (read_plan.by or read_plan.weight or read_plan.counts)
        most_bytes = budget.for_rows // (4 if is_bare else 10)
        models = 2 if settings.is_paired else 1
        self.buffers = SortBuffers(
            len(tasks), models, bool(read_plan.by), most_bytes, budget.threads
        )
        self.scan_stats = ScanStats()
        self.slices = SliceNumbering(read_plan.by)
        self.dropped = [np.zeros(len(self.slices)) for _ in tasks]
        self.settings = settings
        self.class_sets = read_plan.class_sets
        self.whole_models = {one: WholeModelSums() for one in self.class_sets if one.is_exclusive}
        self.extremes = [Extremes() for _ in tasks if read_plan.keeps_extremes]
        self.input_rows = 0
        self.waiting: list[Prepared] = []
        self.waiting_rows = 0

    def prepare(self, batch: DecodedBlock) -> Prepared:
        """The part of the work that can run on the thread that parsed the rows."""
        if self.read_plan.cluster and not self.is_clustered:
            batch = batch._replace(rows=[rows._replace(cluster_names=None) for rows in batch.rows])
        scored = {}
        for class_set in self.whole_models:
            span = slice(self.class_sets[class_set][0], self.class_sets[class_set][-1] + 1)
            scored[class_set] = score_rows(
                batch.rows[span], batch.taken[span], self.settings.logits
            )
        by_class = [] if self.keeps_rows else list(map(split_by_class, batch.rows))
        return Prepared(batch, by_class, scored)

    def add(self, prepared: Prepared) -> None:
        batch = prepared.batch
        self.scan_stats.add(batch.scan_stats)
        self._note_extremes(batch)
        self.waiting.append(prepared)
        self.waiting_rows += sum(len(rows.keys) for rows in batch.rows)
        if self.waiting_rows >= _ROWS_PER_KNOWN_SLICE * self.slices.hashed or not batch.rows:
            self._admit_waiting()

    def _note_extremes(self, batch: DecodedBlock) -> None:
        for extremes, rows, taken in zip(self.extremes, batch.rows, batch.taken, strict=False):
            places = np.arange(batch.input_rows) if batch.places is None else batch.places
            extremes.add(rows, self.input_rows + (places if taken is None else places[taken]))
        self.input_rows += batch.input_rows

    def _admit_waiting(self) -> None:
        waiting, self.waiting, self.waiting_rows = self.waiting, [], 0
        numbers = self.slices.number([prepared.batch.slices for prepared in waiting])
        if self.read_plan.by:
            size = len(self.slices) * len(self.read_plan.tasks) * RESULT_BYTES
            self.budget.reserve(self.title, "a report on this many slices", size, is_partial=True)
        for prepared, own in zip(waiting, numbers, strict=True):
            self._count_dropped(prepared.batch, own)
            for class_set, scored in prepared.scored.items():
                self.whole_models[class_set].add(scored, own)
            if self.keeps_rows:
                self._retain(prepared, own)
            for task, pieces in enumerate(prepared.by_class):
                self.buffers.add(task, [renumbered(piece, own) for piece in pieces])

    def _count_dropped(self, batch: DecodedBlock, numbers: Array) -> None:
        for task, dropped in enumerate(batch.dropped):
            if dropped is not None:
                self.dropped[task] = _padded(self.dropped[task], len(self.slices))
                np.add.at(self.dropped[task], numbers, dropped)

    def _retain(self, prepared: Prepared, numbers: Array) -> None:
        """Past the budget, rows that must all be in memory are only counted, to say their need."""
        batch = prepared.batch
        if self.retention:
            row_count = sum(len(rows.keys) for rows in batch.rows)
            self.whole_bytes += row_count * self.retention.whole_row_bytes
        if not self.budget.allows(self.whole_bytes):
            self.kept.clear()
            return
        rows_by_key: dict[Hashable, Rows] = dict(enumerate(batch.rows))
        if self.is_clustered:
            rows_by_key |= {class_set: scored.rows for class_set, scored in prepared.scored.items()}
        for key, rows in rows_by_key.items():
            self.tally.add(key, len(rows.keys), class_sums(rows))
            self.kept[key].append(self.cache.keep(renumbered(rows, numbers)).get)
        self.tally.are_shared &= all(_are_same(taken, batch.taken[0]) for taken in batch.taken)

    def finish(self) -> Collected:
        self._admit_waiting()
        self.budget.reserve(self.title, "the bootstrap", self.whole_bytes)
        slices = self.slices.finish()
        dropped = [_padded(counts, len(slices)) for counts in self.dropped]
        collected = Collected(
            self.scan_stats, slices, dropped, [], self.whole_models, {}, None, self.extremes
        )
        if self.kept:
            batches = partial(_batches, self.cache, self.kept)
            rows = sum(map(sum, self.tally.sizes.values()))
            is_small = rows <= _ONE_PART_ROWS and rows * _ONE_PART_ROW_BYTES <= self.budget.for_rows
            partition_rows = (
                _ALL_ROWS if self.whole_bytes or is_small else self.budget.partition_rows
            )
            retained = RetainedRows(
                batches, self.tally, partition_rows, self.is_clustered, bool(self.retention)
            )
            return collected._replace(retained=retained)
        stores = self.buffers.finish(max(len(slices), 1))
        micro = {
            class_set: list(map(pooled, zip(*(stores[task] for task in tasks), strict=True)))
            for class_set, tasks in self.class_sets.items()
            if MICRO in self.settings.average
        }
        return collected._replace(stores=stores, micro_stores=micro)


def renumbered(rows: Rows, numbers: Array) -> Rows:
    return rows if rows.slices is None else rows._replace(slices=numbers.take(rows.slices))


def _batches(
    cache: SpillCache, kept: dict[Hashable, list[Getter]], key: Hashable, is_last: bool
) -> LocalPartitions[Rows]:
    return LocalPartitions(cache, kept.pop(key) if is_last else kept[key], is_last)


def _are_same(taken: Array | None, other: Array | None) -> bool:
    return taken is other or (
        taken is not None and other is not None and np.array_equal(taken, other)
    )


def _padded(values: Array, length: int) -> Array:
    return values if len(values) == length else np.pad(values, (0, length - len(values)))
