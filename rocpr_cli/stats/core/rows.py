"""Unsorted rows, and sums over them by slice and by cluster.

Paired tests, clustered variances and the bootstrap need each row's columns side by side, which
sorting by class loses. A *slice* is one group of `--by`, and a *cluster* is a set of rows that are
not independent, such as one patient's. A *key* is the score negated (unless lower is positive), so
that the most positive row sorts first. Large data comes in *partitions*, each a `Rows` of its own.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from rocpr_cli.stats.core.columns import take
from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.core.sorted_blocks import SortedBlock, SortedRows
from rocpr_cli.stats.core.sorting import slice_starts, sort_keys
from rocpr_cli.stats.core.sums import ClassRows, Prices, Totals, WeightSums


class Rows(NamedTuple):
    """Validated rows, as columns of equal length: the one record from the decoder to the sort.

    A column that the run does not use is None. A new numpy column need only be declared here and
    filled by the decoder. It then travels as far as `for_sorting`, which picks those to sort.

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
    ids : Arrow array, optional
        What identifies the row in every run or fold.
    features : array of float, optional
        Rows × the columns that `--find-slices` searches.
    prices : array of float, optional
        Rows × the columns from which `cost=` points take a price.
    is_highest : array of bool, optional
        Whether the task's class has the row's highest score: in the model, then in any baseline.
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
    ids: Any = None
    features: Array | None = None
    prices: Array | None = None
    is_highest: Array | None = None
    clusters: Array | None = None
    values: Array | None = None

    def keys_of(self, is_baseline: bool) -> Array:
        """Return the keys of the baseline, or of the model itself."""
        keys = self.baseline if is_baseline else self.keys
        assert keys is not None
        return keys

    def with_wide_keys(self) -> "Rows":
        """Return the rows with 64-bit keys, which statistics need. A decoder's may be 32-bit."""
        baseline = None if self.baseline is None else self.baseline.astype(float, copy=False)
        return self._replace(keys=self.keys.astype(float, copy=False), baseline=baseline)

    def price_of_error(self, prices: Prices) -> Array:
        """Return what each row costs if it is misclassified."""
        columns: Any = self.prices
        false_positive, false_negative = (
            columns[:, price] if isinstance(price, int) else price for price in prices
        )
        return np.where(self.positive, false_negative, false_positive)

    def weighted_by(self, prices: Prices) -> "Rows":
        """Return the rows with each weight multiplied by the price of misclassifying the row."""
        price = self.price_of_error(prices)
        return self._replace(weights=price if self.weights is None else price * self.weights)

    def for_sorting(self, index: Array | slice, is_baseline: bool = False) -> ClassRows:
        """Return the rows at `index`, all of one class, with the columns that a sweep adds up."""
        return ClassRows.of(*take((self.keys_of(is_baseline), self.counts, self.weights), index))


class SortedWithOrder(NamedTuple):
    """One model's sorted rows, and the order that sorted them."""

    rows: SortedRows
    orders: Sequence[Array]  # by class: the index of each sorted entry among the unsorted rows

    def as_block(self, totals: Totals) -> SortedBlock:
        """Return all the rows as a single block."""
        zeros = WeightSums.zeros(len(totals.pos.rows))
        return self.rows.as_block((zeros, zeros), totals)


def sort_as_one_slice(rows: Rows, is_baseline: bool) -> SortedWithOrder:
    """Sort each class by the model's keys or the baseline's, ignoring any slices."""
    classes, starts, orders = [], [], []
    for is_member in (rows.positive, ~rows.positive):
        order, keys = sort_keys(rows.keys_of(is_baseline)[is_member])
        orders.append(is_member.nonzero()[0][order])
        classes.append(rows.for_sorting(orders[-1], is_baseline))
        starts.append(np.array([0, len(keys)]))
    return SortedWithOrder(SortedRows((classes[0], classes[1]), (starts[0], starts[1])), orders)


class SliceClusters(NamedTuple):
    """A numbering of the (slice, cluster) pairs. A cluster that spans slices has one in each."""

    codes: Array  # for each row, the number of its pair
    slices: Array  # for each pair
    clusters: Array  # for each pair

    @classmethod
    def of(cls, slices: Array | None, clusters: Array) -> "SliceClusters":
        """Number the pairs, given each row's slice and cluster."""
        cluster_count = int(clusters.max(initial=-1)) + 1
        if slices is None:
            return cls(clusters, np.zeros(cluster_count, np.intp), np.arange(cluster_count))
        pairs, codes = np.unique(
            slices.astype(np.int64) * cluster_count + clusters, return_inverse=True
        )
        return cls(codes.astype(np.int32), *np.divmod(pairs, max(cluster_count, 1)))


class ClusterSums(NamedTuple):
    """The sums of some columns over each (slice, cluster) pair."""

    sums: Array  # columns × pairs
    slices: Array
    clusters: Array
    size: int  # the number of slices

    def total(self, values: Array | None = None) -> Array:
        """Sum a value for each pair over each slice. With no values, count the slice's clusters."""
        if self.size == 1:
            return np.full(1, len(self.slices) if values is None else values.sum(), np.float64)
        return np.bincount(self.slices, values, self.size).astype(np.float64, copy=False)

    def plus(self, other: "ClusterSums") -> "ClusterSums":
        """Merge with the sums of other rows, adding up the pairs that occur in both."""
        slices = np.append(self.slices, other.slices)
        clusters = np.append(self.clusters, other.clusters)

        pairs = SliceClusters.of(slices, clusters)
        columns = np.concatenate((self.sums, other.sums), axis=1)
        sums = np.array([np.bincount(pairs.codes, column) for column in columns])
        return ClusterSums(sums, pairs.slices, pairs.clusters, self.size)


class SlicedRows:
    """One partition's rows, in `count` slices, with group-by operations over slices and clusters.

    `pairs` is the numbering of (slice, cluster) pairs, if it is already known.
    """

    def __init__(self, rows: Rows, count: int, pairs: SliceClusters | None = None) -> None:
        self.rows = rows
        self.count = count
        self._pairs = pairs

    def by_slice(self, values: Array) -> Array:
        """Sum a value for each row over each slice, without weighting it."""
        if self.rows.slices is None:
            total: Array = values.sum(keepdims=True, dtype=np.float64)
            return total
        sums = np.zeros(self.count)
        np.add.at(sums, self.rows.slices, values.astype(np.float64, copy=False))
        return sums

    def by_class_and_slice(self, values: Array) -> tuple[Array, Array]:
        """Sum a value for each row over each slice's positives, and over its negatives."""
        codes = self.rows.positive.astype(np.intp)
        if self.rows.slices is not None:
            codes += 2 * self.rows.slices
        sums = np.bincount(codes, values, 2 * self.count)
        return sums[1::2], sums[::2]

    def confusion(self, keys: Array | None, is_baseline: bool = False) -> dict[str, Array]:
        """Return a row mask for each cell of the confusion matrix, at each slice's threshold.

        With no `keys`, a row is flagged for its highest-scoring class.
        """
        positive = self.rows.positive
        if keys is None:
            assert self.rows.is_highest is not None
            flagged = self.rows.is_highest[:, int(is_baseline)]
        else:
            flagged = self.rows.keys_of(is_baseline) <= self.per_row(keys)
        return {
            "tp": positive & flagged,
            "fp": ~positive & flagged,
            "fn": positive & ~flagged,
            "tn": ~positive & ~flagged,
        }

    def per_row(self, by_slice: Array, rows: Array | slice = slice(None)) -> Number:
        """Give each of `rows` its slice's value. With one slice, that is left to broadcasting."""
        return by_slice if self.rows.slices is None else by_slice.take(self.rows.slices[rows])

    def times_weight(self, values: Array) -> Array:
        """Multiply a value for each row by the row's sample weight and its count."""
        for column in (self.rows.weights, self.rows.counts):
            if column is not None:
                values = values * column
        return values

    def times_squared_weight(self, values: Array) -> Array:
        """Multiply a value for each row by the row's squared sample weight and its count."""
        values = self.times_weight(values)
        return values if self.rows.weights is None else values * self.rows.weights

    @property
    def pairs(self) -> SliceClusters:
        assert self.rows.clusters is not None
        return self._pairs or SliceClusters.of(self.rows.slices, self.rows.clusters)

    def by_cluster(self, columns: Sequence[Array]) -> ClusterSums:
        """Return the weighted sum of each column over each cluster within each slice."""
        codes, slices, clusters = self.pairs
        codes = codes.astype(np.intp)
        sums = [np.bincount(codes, self.times_weight(column), len(slices)) for column in columns]
        return ClusterSums(np.array(sums, np.float64), slices, clusters, self.count)

    @cached_property
    def _slice_order(self) -> tuple[Array, Array]:
        """The order that groups the rows by slice, and where each slice starts in it."""
        assert self.rows.slices is not None
        return self.rows.slices.argsort(kind="stable"), slice_starts(self.rows.slices, self.count)

    def one_slice(self, index: int) -> Rows:
        """Return the rows of one slice, with its clusters renumbered from 0."""
        if self.rows.slices is None:
            return self.rows
        order, starts = self._slice_order
        rows = take(self.rows._replace(slices=None), order[starts[index] : starts[index + 1]])
        if rows.clusters is None:
            return rows
        return rows._replace(clusters=np.unique(rows.clusters, return_inverse=True)[1])


class RowValues(NamedTuple):
    """A deferred computation on the rows, which a `RowSet` runs on one partition at a time.

    It is called as `compute(sliced_rows, *values)`. Each of `inputs` is partitioned like the rows,
    and supplies its value for that partition.
    """

    compute: Callable[..., Any]
    inputs: tuple[Any, ...] = ()

    @classmethod
    def stored(cls, partitions: Any) -> "RowValues":
        """Wrap values that are already computed, and are partitioned like the rows."""
        return cls(_return_stored, (partitions,))

    @classmethod
    def of(cls, combine: Callable[..., Any], *sources: "RowValues") -> "RowValues":
        """Defer `combine(sliced_rows, *results)`, where each source supplies one result."""
        steps = [(source.compute, len(source.inputs)) for source in sources]
        inputs = tuple(partitions for source in sources for partitions in source.inputs)
        return cls(partial(_combine_sources, combine, steps), inputs)


def _return_stored(rows: SlicedRows, values: Any) -> Any:
    return values


def _combine_sources(
    combine: Callable[..., Any], steps: list[tuple[Any, int]], rows: SlicedRows, *inputs: Any
) -> Any:
    """Run each source on its share of `inputs`, and pass the results to `combine`."""
    values = []
    for compute, input_count in steps:
        values.append(compute(rows, *inputs[:input_count]))
        inputs = inputs[input_count:]
    return combine(rows, *values)


class RowSet:
    """The interface to all the unsorted rows of one task, in `count` slices.

    The engines implement it over partitions, so the functions given to it may run on another
    machine.
    """

    count: int
    is_clustered: bool

    def add_up(self, terms: RowValues) -> Array:
        """Compute `terms` on each partition, and return the sum of the resulting arrays."""
        raise NotImplementedError

    def add_up_by_cluster(self, columns: RowValues, terms: Callable[[ClusterSums], Any]) -> Array:
        """Sum the weighted `columns` by cluster, apply `terms`, and add up the resulting arrays.

        `terms` may be called several times, but sees each cluster once, with all its rows summed.
        """
        raise NotImplementedError

    def store(self, values: RowValues) -> RowValues:
        """Compute the values now and keep them, so that their inputs can be freed."""
        raise NotImplementedError

    def resliced(self, change: Callable[[Rows], Rows], count: int) -> "RowSet":
        """Return a view in `count` slices, where `change` filters and reslices each partition."""
        raise NotImplementedError

    def one_slice(self, index: int) -> Rows:
        """Return one slice's rows. They must be in one partition, as they are for the bootstrap."""
        raise NotImplementedError
