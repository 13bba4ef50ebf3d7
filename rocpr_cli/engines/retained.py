"""Rows kept unsorted and side by side, for paired tests, clusters and the bootstrap."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rocpr_cli.inputs.cells.arrays import Arrow, to_numpy
from rocpr_cli.inputs.cells.keys import BUCKETS, alike, as_texts, buckets_of, rows_for_each
from rocpr_cli.inputs.decoding.decoder import concatenate_rows, take_rows
from rocpr_cli.stats.core.rows import ClusterSums, Rows, RowSet, RowValues, SlicedRows
from rocpr_cli.stats.core.segments import Array, Segments
from rocpr_cli.stats.core.sorted_blocks import group_slices
from rocpr_cli.stats.core.sums import WeightSums
from rocpr_cli.support.partitions import Partitions, ShuffleOutput


class PartitionedRows(RowSet):
    """A cluster too large for one part is *shared* among several, and is added up by the caller.

    `shared` has, for each such part, a number for each of its clusters that the others agree on.
    """

    def __init__(
        self, parts: Partitions[Rows], is_clustered: bool, shared: list[Array | None] | None = None
    ) -> None:
        self.parts = parts
        self.is_clustered = is_clustered
        self.shared = shared or [None] * len(parts)
        self.count = 1
        self._change: Callable[[Rows], Rows] = _as_one_slice
        self._pairs: Any = [None] * len(parts)

    def in_slices(self, count: int) -> "PartitionedRows":
        sliced = self.resliced(_as_they_are, count)
        if self.is_clustered:  # numbering each cluster within each slice takes a sort
            sliced._pairs = self.parts.map(lambda rows: SlicedRows(rows, count).pairs)
        return sliced

    def resliced(self, change: Callable[[Rows], Rows], count: int) -> "PartitionedRows":
        other = PartitionedRows(self.parts, self.is_clustered, self.shared)
        other.count, other._change = count, change
        return other

    def _work(self, compute: Callable[..., Any]) -> Callable[..., Any]:
        return partial(_on_part, compute, self._change, self.count)

    def add_up(self, terms: RowValues) -> Array:
        found = self.parts.results(self._work(terms.compute), self._pairs, *terms.inputs)
        total: Array = reduce(np.add, map(np.asarray, found))
        return total

    def store(self, values: RowValues) -> RowValues:
        stored = self.parts.map(self._work(values.compute), self._pairs, *values.inputs)
        return RowValues.stored(stored)

    def over_clusters(self, columns: RowValues, terms: Callable[[ClusterSums], Any]) -> Array:
        work = self._work(partial(_by_cluster, columns.compute, terms))
        flags = [numbers is not None for numbers in self.shared]
        found = self.parts.results(work, self._pairs, flags, *columns.inputs)
        total: Any = 0.0
        waiting: ClusterSums | None = None
        for one, numbers in zip(found, self.shared, strict=True):
            if numbers is None:
                total = total + one
            else:
                one = one._replace(clusters=numbers[one.clusters])
                waiting = one if waiting is None else waiting.plus(one)
        return np.asarray(total if waiting is None else total + np.asarray(terms(waiting)))

    @cached_property
    def _whole(self) -> SlicedRows:
        (rows,) = self.parts.values()
        return SlicedRows(self._change(rows), self.count)

    def one_slice(self, index: int) -> Rows:
        return self._whole.one_slice(index)


def _as_one_slice(rows: Rows) -> Rows:
    return rows._replace(slices=None)


def _as_they_are(rows: Rows) -> Rows:
    return rows


def _on_part(
    compute: Callable[..., Any],
    change: Callable[[Rows], Rows],
    count: int,
    rows: Rows,
    pairs: Any,
    *inputs: Any,
) -> Any:
    return compute(SlicedRows(change(rows), count, pairs), *inputs)


def _by_cluster(
    compute: Callable[..., Sequence[Array]],
    terms: Callable[[ClusterSums], Any],
    part: SlicedRows,
    is_shared: bool,
    *inputs: Any,
) -> Any:
    sums = part.by_cluster(compute(part, *inputs))
    return sums if is_shared else np.asarray(terms(sums))


def unclustered(groups: Partitions[list[Rows]]) -> PartitionedRows:
    return PartitionedRows(groups.map(concatenate_rows), is_clustered=False)


def clustered(groups: Partitions[list[Rows]], partition_rows: int) -> PartitionedRows:
    """An exchange by the clusters' names. Tasks with the same rows get them in the same order."""
    if len(groups) == 1:
        return PartitionedRows(groups.map(_numbered_by_name), is_clustered=True)
    hashed, sizes = groups.split(2, _hash)
    del groups
    routes, is_shared = _routes(np.array(sizes.values()), partition_rows)
    dealt = hashed.consume().map(partial(_deal, len(is_shared)), routes)
    del hashed
    parts, names = dealt.shuffle(len(is_shared)).split(2, _number, is_shared)
    return PartitionedRows(parts, True, _shared_numbers(names.values()))


def _numbered_by_name(pieces: list[Rows]) -> Rows:
    """In the order of the names, so that the order of the rows cannot show in a resample."""
    import pyarrow.compute as pc

    rows = concatenate_rows(pieces)
    encoded = rows.cluster_names.dictionary_encode()
    order = to_numpy(pc.sort_indices(as_texts(encoded.dictionary)), np.uint64)
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    return rows._replace(cluster_names=None, clusters=ranks[to_numpy(encoded.indices, np.int32)])


def _hash(pieces: list[Rows]) -> tuple[tuple[Rows, Array], Array]:
    whole = concatenate_rows(pieces)
    buckets = buckets_of(whole.cluster_names)
    return (whole, buckets), np.bincount(buckets, minlength=BUCKETS).astype(np.int32)


def _routes(sizes: Array, partition_rows: int) -> tuple[list[Array], list[bool]]:
    """For each source, the part that each bucket goes to; and whether each part is shared.

    `sizes` are sources × buckets. A bucket with too many rows gets parts of its own, by source.
    """
    totals = sizes.sum(0, np.int64)
    is_large = totals > partition_rows // 2
    small = np.where(is_large, 0, totals)
    first = np.unique((small.cumsum() - small)[small > 0] // partition_rows, return_inverse=True)
    routes = np.zeros(sizes.shape, np.int32)
    routes[:, small > 0] = first[1]
    is_shared = [False] * len(first[0])
    for bucket in is_large.nonzero()[0]:
        own = sizes[:, bucket].astype(np.int64)
        used, places = np.unique(
            (own.cumsum() - own)[own > 0] // partition_rows, return_inverse=True
        )
        routes[own > 0, bucket] = len(is_shared) + places
        is_shared += [len(used) > 1] * len(used)
    return list(routes), is_shared


def _deal(count: int, hashed: tuple[Rows, Array], route: Array) -> ShuffleOutput:
    whole, buckets = hashed
    by_part = rows_for_each(route.take(buckets), count)
    return ShuffleOutput(take_rows(whole, rows) if len(rows) else None for rows in by_part)


def _number(pieces: list[Rows | None], is_shared: bool) -> tuple[Rows, Arrow | None]:
    rows = concatenate_rows(pieces)
    encoded = rows.cluster_names.dictionary_encode()
    numbered = rows._replace(cluster_names=None, clusters=to_numpy(encoded.indices, np.int32))
    return numbered, encoded.dictionary if is_shared else None


def _shared_numbers(names: list[Arrow | None]) -> list[Array | None]:
    present = [own for own in names if own is not None]
    encoded = pa.concat_arrays(alike(present)).dictionary_encode()
    ends = np.cumsum([len(own) for own in present], dtype=int)
    numbers = iter(np.split(to_numpy(encoded.indices, np.int32), ends))
    return [None if own is None else next(numbers) for own in names]


class RowRetention(NamedTuple):
    """That rows must be kept side by side."""

    is_for_classes: bool = False  # wanted only if a model has several
    whole_row_bytes: int = 0  # if they must all be in memory at once, what each then costs


def class_sums(rows: Rows) -> Array:
    """Classes × the fields of `WeightSums`."""
    if rows.counts is None and rows.weights is None:
        pos = np.count_nonzero(rows.positive)
        return np.array([[pos] * 3, [len(rows.keys) - pos] * 3], np.float64)
    sums = []
    for is_member in (rows.positive, ~rows.positive):
        members = is_member.nonzero()[0]
        sums.append(rows.for_sorting(members).sums(Segments.equal(1, len(members))))
    return np.array(sums)[..., 0]


class Tally:
    """What is known of the retained rows without reading them. A key is a task's position, or a
    class set for its whole model."""

    def __init__(self) -> None:
        self.sizes: dict[Hashable, list[int]] = {}  # of each batch
        self.sums: dict[Hashable, Array] = {}
        self.are_shared = True  # every task has the same rows

    def add(self, key: Hashable, rows: int, sums: Array) -> None:
        self.sizes.setdefault(key, []).append(rows)
        self.sums[key] = self.sums.get(key, 0) + sums

    def add_as_one_batch(self, other: "Tally") -> None:
        for key, sizes in other.sizes.items():
            self.add(key, sum(sizes), other.sums[key])
        self.are_shared &= other.are_shared


class RetainedRows(NamedTuple):
    """The rows of every task, in the batches that they were read in."""

    batches: Callable[[Hashable, bool], Partitions[Rows]]  # of a key, and whether for the last time
    tally: Tally
    partition_rows: int
    is_clustered: bool
    is_traced: bool  # they are kept for their own sake, and not only to be sorted

    @property
    def are_few(self) -> bool:
        """Whether a task's rows are one part, so that only several tasks can share out threads."""
        return sum(self.tally.sizes[0]) <= self.partition_rows

    def sums(self, task: int) -> tuple[WeightSums, WeightSums]:
        pos, neg = self.tally.sums[task][..., None]
        return WeightSums._make(pos), WeightSums._make(neg)

    def pop(self, key: Hashable) -> PartitionedRows:
        """Gives up one task's rows."""
        return self._in_parts(self.batches(key, True), self.tally.sizes[key])

    def _in_parts(self, batches: Partitions[Rows], sizes: Sequence[int]) -> PartitionedRows:
        spans = group_slices(np.array(sizes), self.partition_rows) or [(0, len(sizes))]
        groups = batches.grouped([range(*span) for span in spans])
        del batches
        return clustered(groups, self.partition_rows) if self.is_clustered else unclustered(groups)

    def pooled(self, tasks: Sequence[int]) -> PartitionedRows:
        """Several tasks' rows as one's. Unless they have clusters, the copies of a row are one."""
        sizes = np.sum([self.tally.sizes[task] for task in tasks], axis=0)
        # Each batch is cut into as many shares as it needs, with all the copies of a row in one.
        shares = np.maximum(-(-sizes // self.partition_rows), 1)
        firsts, count = (shares.cumsum() - shares).tolist(), int(shares.sum())
        first, *others = (self.batches(task, False) for task in tasks)
        dealt = first.map(partial(_deal_shares, count), firsts, shares.tolist(), *others)
        pieces = dealt.shuffle(count)
        if self.is_clustered or not (self.tally.are_shared and self.is_traced):
            batches = pieces.map(lambda own: concatenate_rows(next(filter(None, own))))
            return self._in_parts(batches.consume(), (sizes // shares + 1).repeat(shares))
        spans = group_slices((sizes // shares + 1).repeat(shares), self.partition_rows)
        groups = pieces.grouped([range(*span) for span in spans])
        return PartitionedRows(groups.map(_with_copies_as_clusters), is_clustered=True)


def _deal_shares(count: int, batch: Rows, first: int, shares: int, *others: Rows) -> ShuffleOutput:
    dealt = ShuffleOutput([None] * count)
    for share in range(shares):
        rows = (np.arange(share, len(one.keys), shares) for one in (batch, *others))
        dealt[first + share] = list(map(take_rows, (batch, *others), rows))
    return dealt


def _with_copies_as_clusters(group: list[list[list[Rows] | None]]) -> Rows:
    shares = [next(filter(None, dealt)) for dealt in group]
    by_task = [concatenate_rows(own) for own in zip(*shares, strict=True)]
    numbers = np.arange(len(by_task[0].keys), dtype=np.int32)
    return concatenate_rows(by_task)._replace(clusters=np.tile(numbers, len(by_task)))
