"""Collecting the decoded blocks of a data set, ready to be measured.

A *task* is one score column against one class, and a *slice* is the rows that share their --by
values. Usually each task's rows are split by class and sorted (`sort_buffers.py`). For statistics
that need whole rows they are *retained* instead: kept unsorted until later (`retained.py`).
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from rocpr_cli.engines.extremes import Extremes
from rocpr_cli.engines.retained import RetainedRows, RowRetention, Tally, WithFeatures, sum_by_class
from rocpr_cli.engines.sort_buffers import SortBuffers, split_by_class
from rocpr_cli.engines.store import ModelStores, pool_stores
from rocpr_cli.engines.whole_model import ScoredRows, WholeModelSums, score_rows
from rocpr_cli.inputs.decoding.decoder import DecodedBlock, Decoder
from rocpr_cli.inputs.decoding.findings import ScanStats
from rocpr_cli.inputs.decoding.row_checks import makes_mistakes
from rocpr_cli.inputs.detect.read_plan import ReadPlan
from rocpr_cli.inputs.detect.tasks import ClassSet
from rocpr_cli.inputs.rows.joined_block import JoinedBlock
from rocpr_cli.inputs.rows.slices import SliceNumbering, Slices
from rocpr_cli.request.measures import MICRO
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.rows import Rows
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.core.sums import ClassSums
from rocpr_cli.stats.measures.whole_model import highest_class
from rocpr_cli.support.budget import Budget
from rocpr_cli.support.partitions import Getter, LocalPartitions, SpillCache

_SLICE_RESULT_BYTES = 2500  # a slice's values, and its line in a report
_UNLIMITED_ROWS = 1 << 60
_MANY_TASKS = 64  # more are retained, as their buffers would each grow by a few rows at a time
# This few retained rows are quicker as one partition, with no shuffle, if memory allows.
_SINGLE_PARTITION_ROWS = 1 << 21
_SINGLE_PARTITION_ROW_BYTES = 250
_NAME_BYTES = 100  # the costs of a row allow for a cluster's name of this length
_NAME_GROWTH = 6  # the copies of a name that numbering the clusters takes
# Numbering new slices hashes the known ones again, so blocks wait until they have enough rows.
_ROWS_PER_KNOWN_SLICE = 4


class CollectedRows(NamedTuple):
    """All the rows of a data set: either sorted, in `stores`, or unsorted, in `retained`."""

    scan_stats: ScanStats
    slices: Slices
    dropped: list[Array]  # for each task, the number of rows left out of each slice
    whole_models: dict[ClassSet, WholeModelSums]
    stores: list[list[ModelStores]]  # for each task: the model's, then any baseline's
    micro_stores: dict[ClassSet, list[ModelStores]]  # all classes pooled, for the micro average
    retained: RetainedRows | None = None
    extremes: Sequence[Extremes] = ()  # for each task, if mistakes are to be listed
    # For each task, the distinct rows of all runs or folds, as classes × slices.
    sizes: Sequence[Array] = ()

    def class_sums(self, task: int) -> ClassSums:
        """Return the totals of the positives and of the negatives of the task at this position."""
        return self.retained.sums(task) if self.retained else self.stores[task][0].overall.sums


class PreparedBlock(NamedTuple):
    """A block and what its thread computed from it. Slices are still numbered within the block."""

    decoded: DecodedBlock
    by_class: list[list[Rows]]  # `split_by_class` of each task; empty if rows are retained
    scored: dict[ClassSet, ScoredRows]


class Collector:
    """Gathers a data set's rows, block by block, and numbers their slices.

    Call `decode_block` and `prepare` on any thread, `add` in the order of the file, then `finish`.
    """

    def __init__(
        self,
        title: str,
        read_plan: ReadPlan,
        settings: Settings,
        budget: Budget,
        cache: SpillCache,
        retention: RowRetention | None,
        always_retain: bool = False,
    ) -> None:
        """`always_retain` is for rows that are to be sorted with others: a batch's, or Dask's."""
        tasks = read_plan.tasks
        if retention and retention.only_if_multiclass and not any(task.class_set for task in tasks):
            retention = None
        self.title = title
        self.read_plan = read_plan
        self.settings = settings
        self.budget = budget
        self.cache = cache

        self.retention = retention
        is_regrouped = read_plan.runs or settings.find_slices
        self.is_retaining = bool(
            always_retain or retention or is_regrouped or len(tasks) > _MANY_TASKS
        )
        self.is_clustered = bool(read_plan.cluster and retention)
        self.retained_blocks: dict[Hashable, list[Getter]] = defaultdict(list)
        self.tally = Tally()
        self.bootstrap_bytes = 0

        # Sorting takes several times the memory of what is sorted, unless that is only keys.
        has_only_keys = not (read_plan.by or read_plan.numeric_columns)
        self.buffers = SortBuffers(
            task_count=len(tasks),
            model_count=2 if settings.is_paired else 1,
            is_sliced=bool(read_plan.by),
            max_bytes=budget.for_rows // (4 if has_only_keys else 10),
            threads=budget.threads,
        )

        self.scan_stats = ScanStats()
        self.slices = SliceNumbering(read_plan.by)
        self.dropped = [np.zeros(len(self.slices)) for _ in tasks]
        self.class_sets = read_plan.class_sets
        self.whole_models = {
            class_set: WholeModelSums() for class_set in self.class_sets if class_set.is_exclusive
        }
        self.extremes = [Extremes() for _ in tasks if read_plan.keeps_extremes]
        self.rows_read = 0
        self.long_name_bytes = 0  # the sum of `_long_name_bytes` over the retained rows
        self.pending: list[PreparedBlock] = []  # blocks whose slices are yet to be numbered
        self.pending_rows = 0

    def decode_block(self, block: JoinedBlock) -> DecodedBlock:
        """Validate a block's cells, and return its rows for each task."""
        return Decoder(block, self.read_plan, self.settings).decode()

    def prepare(self, decoded: DecodedBlock) -> PreparedBlock:
        """Do the work on a block that needs no other block, and so suits any thread."""
        if self.read_plan.cluster and not self.is_clustered:
            without_clusters = [rows._replace(cluster_names=None) for rows in decoded.rows]
            decoded = decoded._replace(rows=without_clusters)
        scored = {}
        for class_set in self.whole_models:
            tasks = self.class_sets[class_set]
            rows = decoded.class_scores(tasks)
            scored[class_set] = score_rows(rows, self.settings.logits)
            if self.retention and self.retention.marks_highest:
                _mark_highest(decoded, tasks)
            lacks_scores = any(len(decoded.rows[task].keys) > rows.keys.shape[1] for task in tasks)
            if lacks_scores or makes_mistakes(rows):
                decoded.scan_stats.imperfect_models.add(class_set.name)
        by_class = [] if self.is_retaining else list(map(split_by_class, decoded.rows))
        return PreparedBlock(decoded, by_class, scored)

    def add(self, prepared: PreparedBlock) -> None:
        """Take the next block of the data set."""
        decoded = prepared.decoded
        self.scan_stats.add(decoded.scan_stats)
        self._update_extremes(decoded)
        self.pending.append(prepared)
        self.pending_rows += sum(len(rows.keys) for rows in decoded.rows)
        if self.pending_rows >= _ROWS_PER_KNOWN_SLICE * self.slices.hashed or not decoded.rows:
            self._flush_pending()

    def finish(self) -> CollectedRows:
        """Sort the rows, unless they are retained, and return all that was collected."""
        self._flush_pending()
        self.budget.reserve(self.title, "the bootstrap", self.bootstrap_bytes)
        slices = self.slices.finish()
        collected = CollectedRows(
            self.scan_stats,
            slices,
            [_zero_padded(counts, len(slices)) for counts in self.dropped],
            self.whole_models,
            stores=[],
            micro_stores={},
            extremes=self.extremes,
        )
        if self.retained_blocks:
            return collected._replace(retained=self._retained_rows())
        stores = self.buffers.finish(max(len(slices), 1))
        micro_stores = {}
        if MICRO in self.settings.average:
            for class_set, tasks in self.class_sets.items():
                by_model = zip(*(stores[task] for task in tasks), strict=True)
                micro_stores[class_set] = list(map(pool_stores, by_model))
        return collected._replace(stores=stores, micro_stores=micro_stores)

    def _update_extremes(self, decoded: DecodedBlock) -> None:
        for extremes, rows, kept in zip(self.extremes, decoded.rows, decoded.taken, strict=False):
            offsets = np.arange(decoded.input_rows) if decoded.places is None else decoded.places
            extremes.add(rows, self.rows_read + (offsets if kept is None else offsets[kept]))
        self.rows_read += decoded.input_rows

    def _flush_pending(self) -> None:
        """Number the slices of the pending blocks, and buffer or retain their rows."""
        pending, self.pending, self.pending_rows = self.pending, [], 0
        numbers_by_block = self.slices.number([prepared.decoded.slices for prepared in pending])
        if self.read_plan.by:
            size = len(self.slices) * len(self.read_plan.tasks) * _SLICE_RESULT_BYTES
            self.budget.reserve(self.title, "a report on this many slices", size, is_partial=True)
        for prepared, slice_numbers in zip(pending, numbers_by_block, strict=True):
            self._count_dropped(prepared.decoded, slice_numbers)
            for class_set, scored in prepared.scored.items():
                self.whole_models[class_set].add(scored, slice_numbers)
            if self.is_retaining:
                self._retain(prepared, slice_numbers)
            for task, pieces in enumerate(prepared.by_class):
                self.buffers.add(task, [renumber_slices(rows, slice_numbers) for rows in pieces])

    def _count_dropped(self, decoded: DecodedBlock, slice_numbers: Array) -> None:
        for task, counts in enumerate(decoded.dropped):
            if counts is not None:
                self.dropped[task] = _zero_padded(self.dropped[task], len(self.slices))
                np.add.at(self.dropped[task], slice_numbers, counts)

    def _retain(self, prepared: PreparedBlock, slice_numbers: Array) -> None:
        """Put a block's rows in the cache, unsorted."""
        decoded = prepared.decoded
        name_bytes = sum(map(_long_name_bytes, decoded.rows))
        self.long_name_bytes += name_bytes
        if self.retention and self.retention.bootstrap_row_bytes:
            row_count = sum(len(rows.keys) for rows in decoded.rows)
            self.bootstrap_bytes += row_count * self.retention.bootstrap_row_bytes + name_bytes
        if not self.budget.allows(self.bootstrap_bytes):
            # `finish` will refuse. Only go on counting, so that it can say how much is needed.
            self.retained_blocks.clear()
            return
        rows_by_key: dict[Hashable, Rows] = dict(enumerate(decoded.rows))
        if self.read_plan.features:
            for task, rows in enumerate(decoded.rows):
                rows_by_key[WithFeatures(task)] = rows
                rows_by_key[task] = rows._replace(features=None)
        if self.is_clustered or (self.retention and self.settings.runs_share_rows):
            rows_by_key |= {class_set: scored.rows for class_set, scored in prepared.scored.items()}
        for key, rows in rows_by_key.items():
            self.tally.add(key, len(rows.keys), sum_by_class(rows))
            entry = self.cache.put(renumber_slices(rows, slice_numbers))
            self.retained_blocks[key].append(entry.get)
        self.tally.tasks_have_same_rows &= all(
            _same_rows(kept, decoded.taken[0]) for kept in decoded.taken
        )

    def _retained_rows(self) -> RetainedRows:
        row_count = sum(map(sum, self.tally.block_sizes.values()))
        # A row whose cluster has a long name counts as several.
        row_cost = 1 + self.long_name_bytes // max(row_count * _NAME_BYTES, 1)
        partition_rows = max(self.budget.partition_rows // row_cost, 1)
        if not self.retention:  # sorting alone takes far less memory
            partition_rows *= 4
        is_small = (
            row_count <= _SINGLE_PARTITION_ROWS
            and row_count * _SINGLE_PARTITION_ROW_BYTES + self.long_name_bytes
            <= self.budget.for_rows
        )
        is_unsplit = is_small or self.bootstrap_bytes > 0
        return RetainedRows(
            get_blocks=partial(_get_blocks, self.cache, self.retained_blocks),
            tally=self.tally,
            partition_rows=_UNLIMITED_ROWS if is_unsplit else partition_rows,
            is_clustered=self.is_clustered,
            tracks_rows=bool(self.retention),
        )


def _mark_highest(decoded: DecodedBlock, tasks: Sequence[int]) -> None:
    """Fill in `is_highest` for the rows of one model's classes, whose `tasks` are adjacent."""
    models = (
        keys for keys in (decoded.all_rows.keys, decoded.all_rows.baseline) if keys is not None
    )
    highest = np.stack([highest_class(keys[tasks[0] : tasks[-1] + 1]) for keys in models], axis=1)
    for position, task in enumerate(tasks):
        taken = decoded.taken[task]
        is_highest = (highest if taken is None else highest[taken]) == position
        decoded.rows[task] = decoded.rows[task]._replace(is_highest=is_highest)


def _long_name_bytes(rows: Rows) -> int:
    """Return the extra memory that these rows need if their clusters have long names."""
    if rows.cluster_names is None:
        return 0
    return _NAME_GROWTH * max(int(rows.cluster_names.nbytes) - _NAME_BYTES * len(rows.keys), 0)


def renumber_slices(rows: Rows, slice_numbers: Array) -> Rows:
    """Return the rows with each slice number `i` replaced by `slice_numbers[i]`."""
    return rows if rows.slices is None else rows._replace(slices=slice_numbers.take(rows.slices))


def _get_blocks(
    cache: SpillCache, getters: dict[Hashable, list[Getter]], key: Hashable, is_last_read: bool
) -> LocalPartitions[Rows]:
    return LocalPartitions(cache, getters.pop(key) if is_last_read else getters[key], is_last_read)


def _same_rows(left: Array | None, right: Array | None) -> bool:
    """Return whether two arrays of row positions are equal. None stands for all rows."""
    return left is right or (left is not None and right is not None and np.array_equal(left, right))


def _zero_padded(values: Array, length: int) -> Array:
    return values if len(values) == length else np.pad(values, (0, length - len(values)))
