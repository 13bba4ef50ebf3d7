"""Unsorted rows, and sums over them by slice and by cluster."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from rocpr_cli.stats.core.columns import take
from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.core.sorted_blocks import SortedBlock, SortedRows
from rocpr_cli.stats.core.sorting import slice_starts, sort_keys
from rocpr_cli.stats.core.sums import ClassRows, ClassSums, Totals, WeightSums


class Rows(NamedTuple):
    """Validated rows, as columns of equal length: the one record from the decoder to the sort.

    A column that the run does not use is None. Splitting, spilling and shuffling treat all columns
    alike, so a new one need only be declared here and filled by the decoder.

    Attributes
    ----------
    positive : array of bool
        Whether the row's label is the positive class.
    keys : array of float
        The scores as sort keys, lowest for the most positive. See `sorting.to_keys`.
    baseline : array of float, optional
        The keys of a paired baseline.
    weights, counts : array of float, optional
        The sample weight of each row, and how many equal rows it stands for.
    slices : array of int, optional
        The number of the row's slice.
    cluster_names : Arrow array, optional
        The row's cluster as it was read. `clusters` replaces it after the shuffle by cluster.
    clusters : array of int, optional
        The number of the row's cluster, from 0.
    values : array of float, optional
        Rows × measures, for the measures of a whole multi-class model.

    Examples
    --------
    >>> rows = Rows(positive=np.array([True, False, True]), keys=-np.array([0.9, 0.4, 0.2]))
    >>> rows.for_sorting(rows.positive).keys.tolist()
    [-0.9, -0.2]
    """

    positive: Array
    keys: Array
    baseline: Array | None = None
    weights: Array | None = None
    counts: Array | None = None
    slices: Array | None = None
    cluster_names: Any = None
    clusters: Array | None = None
    values: Array | None = None

    def keys_of(self, is_baseline: bool) -> Array:
        keys = self.baseline if is_baseline else self.keys
        assert keys is not None
        return keys

    def for_sorting(self, index: Array | slice, is_baseline: bool = False) -> ClassRows:
        """Return the rows at `index`, all of one class, with the columns that a sweep adds up."""
        return ClassRows.of(*take((self.keys_of(is_baseline), self.counts, self.weights), index))


class Ranked(NamedTuple):
    """One model's rows in sorted order, and which row each entry is, by class."""

    rows: SortedRows
    orders: Sequence[Array]

    def as_block(self, totals: Totals) -> SortedBlock:
        return self.rows.as_block(_nothing_above(totals), totals)


def _nothing_above(totals: Totals) -> ClassSums:
    nothing = WeightSums.zeros(len(totals.pos.rows))
    return nothing, nothing


def rank(rows: Rows, is_baseline: bool) -> Ranked:
    """As one slice."""
    classes, starts, orders = [], [], []
    for is_member in (rows.positive, ~rows.positive):
        order, keys = sort_keys(rows.keys_of(is_baseline)[is_member])
        orders.append(is_member.nonzero()[0][order])
        classes.append(rows.for_sorting(orders[-1], is_baseline))
        starts.append(np.array([0, len(keys)]))
    return Ranked(SortedRows((classes[0], classes[1]), (starts[0], starts[1])), orders)


class Pairs(NamedTuple):
    """A number for each row's cluster, counted apart in each slice; and what each stands for."""

    codes: Array
    slices: Array
    clusters: Array

    @classmethod
    def of(cls, slices: Array | None, clusters: Array) -> "Pairs":
        count = int(clusters.max(initial=-1)) + 1
        if slices is None:
            return cls(clusters, np.zeros(count, np.intp), np.arange(count))
        pairs, codes = np.unique(slices.astype(np.int64) * count + clusters, return_inverse=True)
        return cls(codes.astype(np.int32), *np.divmod(pairs, max(count, 1)))


class ClusterSums(NamedTuple):
    """Columns summed over each cluster within each of `size` slices."""

    sums: Array  # columns × entries
    slices: Array
    clusters: Array
    size: int

    def total(self, values: Array | None = None) -> Array:
        """Each slice's sum of a value for each entry; by default, its number of clusters."""
        if self.size == 1:
            return np.full(1, len(self.slices) if values is None else values.sum(), np.float64)
        return np.bincount(self.slices, values, self.size).astype(np.float64, copy=False)

    def plus(self, other: "ClusterSums") -> "ClusterSums":
        slices, clusters = (
            np.append(self.slices, other.slices),
            np.append(self.clusters, other.clusters),
        )
        pairs = Pairs.of(slices, clusters)
        columns = np.concatenate((self.sums, other.sums), axis=1)
        sums = np.array([np.bincount(pairs.codes, column) for column in columns])
        return ClusterSums(sums, pairs.slices, pairs.clusters, self.size)


class SlicedRows:
    """Rows with sums over each slice, and over each cluster within a slice."""

    def __init__(self, rows: Rows, count: int, pairs: Pairs | None = None) -> None:
        self.rows = rows
        self.count = count
        self._pairs = pairs

    def by_slice(self, values: Array) -> Array:
        if self.rows.slices is None:
            total: Array = values.sum(keepdims=True, dtype=np.float64)
            return total
        sums = np.zeros(self.count)
        np.add.at(sums, self.rows.slices, values.astype(np.float64, copy=False))
        return sums

    def by_class_and_slice(self, values: Array) -> tuple[Array, Array]:
        codes = self.rows.positive.astype(np.intp)
        if self.rows.slices is not None:
            codes += 2 * self.rows.slices
        sums = np.bincount(codes, values, 2 * self.count)
        return sums[1::2], sums[::2]

    def confusion(self, keys: Array, is_baseline: bool = False) -> dict[str, Array]:
        """Which rows are in each cell of the matrix, given each slice's threshold."""
        positive, flagged = self.rows.positive, self.rows.keys_of(is_baseline) <= self.per_row(keys)
        return {
            "tp": positive & flagged,
            "fp": ~positive & flagged,
            "fn": positive & ~flagged,
            "tn": ~positive & ~flagged,
        }

    def per_row(self, by_slice: Array, rows: Array | slice = slice(None)) -> Number:
        return by_slice if self.rows.slices is None else by_slice.take(self.rows.slices[rows])

    def times_weight(self, values: Array) -> Array:
        for column in (self.rows.weights, self.rows.counts):
            if column is not None:
                values = values * column
        return values

    def times_squared_weight(self, values: Array) -> Array:
        values = self.times_weight(values)
        return values if self.rows.weights is None else values * self.rows.weights

    @property
    def pairs(self) -> Pairs:
        assert self.rows.clusters is not None
        return self._pairs or Pairs.of(self.rows.slices, self.rows.clusters)

    def by_cluster(self, columns: Sequence[Array]) -> ClusterSums:
        codes, slices, clusters = self.pairs
        codes = codes.astype(np.intp)
        sums = [np.bincount(codes, self.times_weight(column), len(slices)) for column in columns]
        return ClusterSums(np.array(sums, np.float64), slices, clusters, self.count)

    @cached_property
    def _by_slice(self) -> tuple[Array, Array]:
        assert self.rows.slices is not None
        return self.rows.slices.argsort(kind="stable"), slice_starts(self.rows.slices, self.count)

    def one_slice(self, index: int) -> Rows:
        if self.rows.slices is None:
            return self.rows
        order, starts = self._by_slice
        rows = take(self.rows._replace(slices=None), order[starts[index] : starts[index + 1]])
        if rows.clusters is None:
            return rows
        return rows._replace(clusters=np.unique(rows.clusters, return_inverse=True)[1])


class RowValues(NamedTuple):
    """Something of each row, worked out a part at a time from its rows and from stored parts."""

    compute: Callable[..., Any]
    inputs: tuple[Any, ...] = ()

    @classmethod
    def stored(cls, parts: Any) -> "RowValues":
        return cls(_stored, (parts,))

    @classmethod
    def of(cls, combine: Callable[..., Any], *sources: "RowValues") -> "RowValues":
        """`combine` takes a part's rows, and then what each source gives for it."""
        steps = [(source.compute, len(source.inputs)) for source in sources]
        inputs = tuple(one for source in sources for one in source.inputs)
        return cls(partial(_combined, combine, steps), inputs)


def _stored(rows: SlicedRows, values: Any) -> Any:
    return values


def _combined(
    combine: Callable[..., Any], steps: list[tuple[Any, int]], rows: SlicedRows, *inputs: Any
) -> Any:
    values = []
    for compute, count in steps:
        values.append(compute(rows, *inputs[:count]))
        inputs = inputs[count:]
    return combine(rows, *values)


class RowSet:
    """One task's rows, in `count` slices. The functions given to it may run on another machine."""

    count: int
    is_clustered: bool

    def add_up(self, terms: RowValues) -> Array:
        """The sum over the parts of an array that each gives."""
        raise NotImplementedError

    def over_clusters(self, columns: RowValues, terms: Callable[[ClusterSums], Any]) -> Array:
        """Sums each of some columns by cluster, and adds up the `terms` of whole clusters."""
        raise NotImplementedError

    def store(self, values: RowValues) -> RowValues:
        """Works them out once, so that what they came from can be let go of."""
        raise NotImplementedError

    def resliced(self, change: Callable[[Rows], Rows], count: int) -> "RowSet":
        """Some of the rows, in other slices."""
        raise NotImplementedError

    def one_slice(self, index: int) -> Rows:
        """Only if the rows were kept in one part, as they are for the bootstrap."""
        raise NotImplementedError
