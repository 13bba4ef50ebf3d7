"""Retained rows: kept whole and unsorted, for paired tests, clusters and the bootstrap.

Sorting each class's scores forgets which row a score came from, and these statistics need to know.
A scan leaves `RetainedRows`, in the blocks that were read. When a task is measured its blocks
become `PartitionedRows`, shuffled if need be so that the rows of each cluster lie together.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial, reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rocpr_cli.inputs.cells.arrays import Arrow, to_numpy
from rocpr_cli.inputs.cells.keys import (
    BUCKETS,
    as_texts,
    buckets_of,
    in_same_form,
    rows_by_partition,
)
from rocpr_cli.inputs.decoding.decoder import concatenate_rows, take_rows
from rocpr_cli.stats.core.columns import concatenate
from rocpr_cli.stats.core.rows import ClusterSums, Rows, RowSet, RowValues, SlicedRows
from rocpr_cli.stats.core.segments import Array, Segments
from rocpr_cli.stats.core.sorted_blocks import group_slices
from rocpr_cli.stats.core.sums import WeightSums
from rocpr_cli.support.partitions import LocalPartitions, Partitions, ShuffleOutput


class RowRetention(NamedTuple):
    """A request that a scan retain its rows."""

    only_if_multiclass: bool = False  # retain them only if a model has a score for each class
    bootstrap_row_bytes: int = 0  # the cost of a row if all must be in memory, as for the bootstrap
    marks_highest: bool = False  # note each row's highest-scoring class, for the point `argmax`


class WithFeatures(NamedTuple):
    """The key of a task's rows with the columns that `--find-slices` searches."""

    task: int


class Tally:
    """The sizes and sums of retained rows, which are then known without reading them again.

    A key is a task's position, a `WithFeatures`, or a `ClassSet` for the rows of a whole model.
    """

    def __init__(self) -> None:
        self.block_sizes: dict[Hashable, list[int]] = {}
        self.sums: dict[Hashable, Array] = {}  # as `sum_by_class` returns them
        self.tasks_have_same_rows = True  # no task has left out a row that another has

    def add(self, key: Hashable, row_count: int, sums: Array) -> None:
        """Count one more block."""
        self.block_sizes.setdefault(key, []).append(row_count)
        self.sums[key] = self.sums.get(key, 0) + sums

    def add_as_one_block(self, other: "Tally") -> None:
        """Count all the blocks of `other` as one, since a worker has concatenated them."""
        for key, sizes in other.block_sizes.items():
            self.add(key, sum(sizes), other.sums[key])
        self.tasks_have_same_rows &= other.tasks_have_same_rows


def sum_by_class(rows: Rows) -> Array:
    """Return the fields of `WeightSums` for the positives and the negatives, as a 2 × 3 array."""
    if rows.counts is None and rows.weights is None:
        positives = np.count_nonzero(rows.positive)
        return np.array([[positives] * 3, [len(rows.keys) - positives] * 3], np.float64)
    sums = []
    for is_in_class in (rows.positive, ~rows.positive):
        positions = is_in_class.nonzero()[0]
        sums.append(rows.for_sorting(positions).sums(Segments.equal(1, len(positions))))
    return np.array(sums)[..., 0]


class RetainedRows(NamedTuple):
    """The unsorted rows of every task, in the blocks in which they were read."""

    # Takes a key of the tally, and whether this is the last read of its blocks.
    get_blocks: Callable[[Hashable, bool], Partitions[Rows]]
    tally: Tally
    partition_rows: int  # the number of rows to aim for in a partition
    is_clustered: bool
    tracks_rows: bool  # the statistics need whole rows; if not, they are here only to be sorted

    @property
    def fits_one_partition(self) -> bool:
        """Whether a task fits in one partition, so that threads are best spent on several tasks."""
        return sum(self.tally.block_sizes[0]) <= self.partition_rows

    def sums(self, task: int) -> tuple[WeightSums, WeightSums]:
        """Return the totals of the positives and of the negatives of the task at this position."""
        pos, neg = self.tally.sums[task][..., None]
        return WeightSums._make(pos), WeightSums._make(neg)

    def pop(self, key: Hashable) -> "PartitionedRows":
        """Return the rows of one key of the tally. They are no longer kept here."""
        return self._repartition(self.get_blocks(key, True), self.tally.block_sizes[key])

    def pooled(self, tasks: Sequence[int]) -> "PartitionedRows":
        """Return the rows of several tasks as if they were one task's, for the micro average.

        An input row then has a copy for each task. The copies are not independent, so they form a
        cluster, provided that the rows have no clusters yet and that all tasks have the same rows.
        """
        block_sizes = np.sum([self.tally.block_sizes[task] for task in tasks], axis=0)
        # Cut each block into pieces that fit in a partition, keeping a row's copies together.
        piece_counts = np.maximum(-(-block_sizes // self.partition_rows), 1)
        piece_sizes = (block_sizes // piece_counts + 1).repeat(piece_counts)
        first_pieces = piece_counts.cumsum() - piece_counts
        first_task, *later_tasks = (self.get_blocks(task, False) for task in tasks)
        cut = partial(_cut_block, len(piece_sizes))
        outputs = first_task.map(cut, first_pieces.tolist(), piece_counts.tolist(), *later_tasks)
        pieces = outputs.shuffle(len(piece_sizes))
        if self.is_clustered or not (self.tally.tasks_have_same_rows and self.tracks_rows):
            blocks = pieces.map(lambda received: concatenate_rows(_only_piece(received)))
            return self._repartition(blocks.consume(), piece_sizes)
        spans = group_slices(piece_sizes, self.partition_rows)
        groups = pieces.grouped([range(*span) for span in spans])
        return PartitionedRows(groups.map(_with_copies_as_clusters), is_clustered=True)

    def _repartition(self, blocks: Partitions[Rows], sizes: Sequence[int]) -> "PartitionedRows":
        """Combine blocks with these numbers of rows into partitions of about `partition_rows`."""
        spans = group_slices(np.array(sizes), self.partition_rows) or [(0, len(sizes))]
        groups = blocks.grouped([range(*span) for span in spans])
        del blocks
        if self.is_clustered:
            return _shuffle_by_cluster(groups, self.partition_rows)
        return PartitionedRows(groups.map(concatenate_rows), is_clustered=False)


def stack_rows(by_task: Sequence[Partitions[Rows]], tracks_rows: bool) -> "PartitionedRows":
    """Return the blocks of several small tasks as one partition, with each task as a slice."""
    blocks_by_task = [blocks.values() for blocks in by_task]
    sizes = [sum(len(rows.keys) for rows in blocks) for blocks in blocks_by_task]
    # Keys that are only to be sorted stay 32-bit, as those sort twice as fast.
    rows = (concatenate_rows if tracks_rows else concatenate)(list(chain(*blocks_by_task)))
    if len(sizes) > 1:
        rows = rows._replace(slices=np.arange(len(sizes), dtype=np.int32).repeat(sizes))
    return PartitionedRows(LocalPartitions.of(rows), is_clustered=False).in_slices(len(sizes))


def _cut_block(
    total_pieces: int, first_task: Rows, first_piece: int, piece_count: int, *later_tasks: Rows
) -> ShuffleOutput:
    """Cut one block into pieces that each list every `piece_count`-th row of every task."""
    output = ShuffleOutput([None] * total_pieces)
    for offset in range(piece_count):
        output[first_piece + offset] = [
            take_rows(rows, np.arange(offset, len(rows.keys), piece_count))
            for rows in (first_task, *later_tasks)
        ]
    return output


def _only_piece(received: list[list[Rows] | None]) -> list[Rows]:
    """Return the piece that `_cut_block` sent to a partition. All other blocks sent None."""
    return next(filter(None, received))


def _with_copies_as_clusters(group: list[list[list[Rows] | None]]) -> Rows:
    """Concatenate a group of pieces, giving all the copies of a row the same cluster number."""
    pieces = map(_only_piece, group)
    by_task = [concatenate_rows(task_pieces) for task_pieces in zip(*pieces, strict=True)]
    row_numbers = np.arange(len(by_task[0].keys), dtype=np.int32)
    return concatenate_rows(by_task)._replace(clusters=np.tile(row_numbers, len(by_task)))


class PartitionedRows(RowSet):
    """One task's rows in partitions, with the sums over them that `RowSet` describes.

    Each partition numbers its own clusters from 0. A cluster lies within one partition, unless it
    is too large. For each partition that may hold such a split cluster, `global_clusters` maps its
    cluster numbers to those that all partitions agree on; for the rest it has None.
    """

    def __init__(
        self,
        partitions: Partitions[Rows],
        is_clustered: bool,
        global_clusters: list[Array | None] | None = None,
    ) -> None:
        self.partitions = partitions
        self.is_clustered = is_clustered
        self.global_clusters = global_clusters or [None] * len(partitions)
        self.count = 1
        self._reslice: Callable[[Rows], Rows] = _without_slices  # applied as a partition is read
        self._cluster_codes: Any = [None] * len(partitions)  # as `in_slices` stores them

    def in_slices(self, count: int) -> "PartitionedRows":
        """Return the same rows in their `count` slices. At first they are taken as one slice."""
        sliced = self.resliced(_identity, count)
        if (
            self.is_clustered
        ):  # numbering the clusters within each slice takes a sort, so do it once
            sliced._cluster_codes = self.partitions.map(lambda rows: SlicedRows(rows, count).pairs)
        return sliced

    def resliced(self, change: Callable[[Rows], Rows], count: int) -> "PartitionedRows":
        row_set = PartitionedRows(self.partitions, self.is_clustered, self.global_clusters)
        row_set.count, row_set._reslice = count, change
        return row_set

    def add_up(self, terms: RowValues) -> Array:
        work = self._on_sliced_rows(terms.compute)
        subtotals = self.partitions.results(work, self._cluster_codes, *terms.inputs)
        total: Array = reduce(np.add, map(np.asarray, subtotals))
        return total

    def store(self, values: RowValues) -> RowValues:
        work = self._on_sliced_rows(values.compute)
        return RowValues.stored(self.partitions.map(work, self._cluster_codes, *values.inputs))

    def add_up_by_cluster(self, columns: RowValues, terms: Callable[[ClusterSums], Any]) -> Array:
        work = self._on_sliced_rows(partial(_sum_by_cluster, columns.compute, terms))
        is_split = [numbers is not None for numbers in self.global_clusters]
        results = self.partitions.results(work, self._cluster_codes, is_split, *columns.inputs)
        total: Any = 0.0
        split_sums: ClusterSums | None = None
        for result, numbers in zip(results, self.global_clusters, strict=True):
            if numbers is None:
                total = total + result
            else:
                sums = result._replace(clusters=numbers[result.clusters])
                split_sums = sums if split_sums is None else split_sums.plus(sums)
        return np.asarray(total if split_sums is None else total + np.asarray(terms(split_sums)))

    def one_slice(self, index: int) -> Rows:
        return self._only_partition.one_slice(index)

    @cached_property
    def _only_partition(self) -> SlicedRows:
        (rows,) = self.partitions.values()
        return SlicedRows(self._reslice(rows), self.count)

    def _on_sliced_rows(self, compute: Callable[..., Any]) -> Callable[..., Any]:
        """Adapt a function of `SlicedRows` to take a partition and its `_cluster_codes`."""
        return partial(_call_on_sliced_rows, compute, self._reslice, self.count)


def _without_slices(rows: Rows) -> Rows:
    return rows._replace(slices=None)


def _identity(rows: Rows) -> Rows:
    return rows


def _call_on_sliced_rows(
    compute: Callable[..., Any],
    reslice: Callable[[Rows], Rows],
    slice_total: int,
    rows: Rows,
    cluster_codes: Any,
    *inputs: Any,
) -> Any:
    return compute(SlicedRows(reslice(rows), slice_total, cluster_codes), *inputs)


def _sum_by_cluster(
    compute: Callable[..., Sequence[Array]],
    terms: Callable[[ClusterSums], Any],
    rows: SlicedRows,
    is_split: bool,
    *inputs: Any,
) -> Any:
    """Return a partition's `terms`, or its sums by cluster if those are still incomplete."""
    sums = rows.by_cluster(compute(rows, *inputs))
    return sums if is_split else np.asarray(terms(sums))


def _shuffle_by_cluster(groups: Partitions[list[Rows]], partition_rows: int) -> PartitionedRows:
    """Bring each cluster's rows together, by a hash of its name, and number the clusters.

    Tasks that have the same rows end up with them in the same order.
    """
    if len(groups) == 1:
        return PartitionedRows(groups.map(_number_clusters_by_name), is_clustered=True)
    hashed, bucket_sizes = groups.split(2, _hash_clusters)
    del groups
    routes, is_split = _route_buckets(np.array(bucket_sizes.values()), partition_rows)
    outputs = hashed.consume().map(partial(_split_by_route, len(is_split)), routes)
    del hashed
    partitions, names = outputs.shuffle(len(is_split)).split(2, _number_clusters, is_split)
    return PartitionedRows(partitions, True, _global_cluster_numbers(names.values()))


def _number_clusters_by_name(blocks: list[Rows]) -> Rows:
    """Number the clusters in sorted order, so that the order of the rows cannot move a resample."""
    import pyarrow.compute as pc

    rows = concatenate_rows(blocks)
    encoded = rows.cluster_names.dictionary_encode()
    order = to_numpy(pc.sort_indices(as_texts(encoded.dictionary)), np.uint64)
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    return rows._replace(cluster_names=None, clusters=ranks[to_numpy(encoded.indices, np.int32)])


def _hash_clusters(blocks: list[Rows]) -> tuple[tuple[Rows, Array], Array]:
    """Return the rows with the hash bucket of each one's cluster, and the size of each bucket."""
    rows = concatenate_rows(blocks)
    buckets = buckets_of(rows.cluster_names)
    return (rows, buckets), np.bincount(buckets, minlength=BUCKETS).astype(np.int32)


def _route_buckets(sizes: Array, partition_rows: int) -> tuple[list[Array], list[bool]]:
    """Assign hash buckets to new partitions, given their `sizes` as old partitions × buckets.

    Return, for each old partition, where each bucket goes; and, for each new one, whether it holds
    only some of a bucket's rows. Small buckets are packed together. A large one gets partitions of
    its own, each filled from a few of the old ones.
    """
    totals = sizes.sum(0, np.int64)
    is_large = totals > partition_rows // 2
    is_small = (totals > 0) & ~is_large
    routes = np.zeros(sizes.shape, np.int32)
    count, destinations = _pack(totals[is_small], partition_rows)
    routes[:, is_small] = destinations
    is_split = [False] * count
    for bucket in is_large.nonzero()[0]:
        has_rows = sizes[:, bucket] > 0
        count, destinations = _pack(sizes[has_rows, bucket].astype(np.int64), partition_rows)
        routes[has_rows, bucket] = len(is_split) + destinations
        is_split += [count > 1] * count
    return list(routes), is_split


def _pack(sizes: Array, capacity: int) -> tuple[int, Array]:
    """Pack items in order into bins of about `capacity`. Return how many, and each item's bin."""
    offsets = sizes.cumsum() - sizes
    used_bins, bins = np.unique(offsets // capacity, return_inverse=True)
    return len(used_bins), bins


def _split_by_route(count: int, hashed: tuple[Rows, Array], route: Array) -> ShuffleOutput:
    """Split rows among `count` new partitions. `route` has the destination of each bucket."""
    rows, buckets = hashed
    by_destination = rows_by_partition(route.take(buckets), count)
    return ShuffleOutput(
        take_rows(rows, positions) if len(positions) else None for positions in by_destination
    )


def _number_clusters(received: list[Rows | None], is_split: bool) -> tuple[Rows, Arrow | None]:
    """Number a partition's clusters. Also return their names, if other partitions share any."""
    rows = concatenate_rows(received)
    encoded = rows.cluster_names.dictionary_encode()
    rows = rows._replace(cluster_names=None, clusters=to_numpy(encoded.indices, np.int32))
    return rows, encoded.dictionary if is_split else None


def _global_cluster_numbers(names_by_partition: list[Arrow | None]) -> list[Array | None]:
    """Replace each partition's cluster names, if any, by numbers that all partitions agree on."""
    present = [names for names in names_by_partition if names is not None]
    encoded = pa.concat_arrays(in_same_form(present)).dictionary_encode()
    ends = np.cumsum([len(names) for names in present], dtype=int)
    numbers = iter(np.split(to_numpy(encoded.indices, np.int32), ends))
    return [None if names is None else next(numbers) for names in names_by_partition]
