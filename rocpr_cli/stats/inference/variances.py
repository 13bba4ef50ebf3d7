"""Variances that need the unsorted rows: for paired tests, for clusters, and of weighted means.

A row's *influence* is how much a unit of its weight moves an estimate, and a variance is the sum of
the squared weighted influences (Efron 1982). A *design effect* is the factor by which clustering
inflates a variance.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from rocpr_cli.request.measures import MEASURES, Rate
from rocpr_cli.stats.core.rows import ClusterSums, RowSet, RowValues, SlicedRows
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.core.sums import Totals, WeightSums
from rocpr_cli.stats.inference.influence import Influence
from rocpr_cli.stats.inference.intervals import quantile
from rocpr_cli.stats.inference.wilson import DesignEffects, normal_quantile

# Gives a row mask of the hits, and one of the misses, for each rate hits / (hits + misses).
Outcomes = Callable[[SlicedRows], Sequence[tuple[Array, Array]]]

_WEIGHT_SUM_FIELDS = len(WeightSums._fields)


def pooled_variance(influences: RowValues, rows: RowSet) -> Array:
    """Return each slice's variance from its rows' influences, with no regard to class.

    Clustered influences are summed by cluster before squaring. With G clusters the result is scaled
    by G / (G - 1), as in ssc of the R package fixest.
    """
    if not rows.is_clustered:
        squares_by_slice = RowValues.of(
            lambda part, values: part.by_slice(part.times_squared_weight(values * values)),
            influences,
        )
        return rows.add_up(squares_by_slice)
    squares, cluster_count = rows.add_up_by_cluster(
        RowValues.of(lambda _, values: [values], influences),
        lambda clusters: (clusters.total(clusters.sums[0] ** 2), clusters.total()),
    )
    return np.where(cluster_count > 1, squares * cluster_count / (cluster_count - 1), np.nan)


def variance_by_class(
    influences: RowValues, rows: RowSet, influence: Influence, totals: Totals
) -> Array:
    """Return each slice's variance for independent rows, with each class's own correction.

    It is NaN unless both classes have two rows or more.
    """

    def squares(part: SlicedRows, values: Array) -> tuple[Array, Array]:
        return part.by_class_and_slice(part.times_squared_weight(values * values))

    pos, neg = rows.add_up(RowValues.of(squares, influences))
    variance = pos * influence.sample_correction(totals.pos.rows)
    variance += neg * influence.sample_correction(totals.neg.rows)
    return np.where(np.minimum(totals.pos.rows, totals.neg.rows) > 1, variance, np.nan)


class ClassClusters(NamedTuple):
    """How many clusters hold each class, and their effective number, as classes × slices."""

    counts: Array
    effective: Array


def class_clusters(rows: RowSet) -> ClassClusters:
    """Count each class's clusters. The effective number is Kish's (1965), of their weight sums."""

    def terms(clusters: ClusterSums) -> list[list[Array]]:
        powers = clusters.sums > 0, clusters.sums, clusters.sums**2
        return [list(map(clusters.total, by_class)) for by_class in powers]

    classes = RowValues(lambda part: (part.rows.positive, ~part.rows.positive))
    counts, weight_sum, squared_weight_sum = rows.add_up_by_cluster(classes, terms)
    return ClassClusters(counts, weight_sum**2 / np.maximum(squared_weight_sum, 1e-300))


def design_effects(
    rows: RowSet, keys: Array | None, is_baseline: bool, measure: str, confidence: float
) -> DesignEffects:
    """Return the design effects of TPR, FPR and `measure` at each slice's threshold.

    `keys` are the thresholds as sort keys: the scores negated, so the most positive is lowest.
    """
    rates = [Rate(("tp",), ("fn",)), Rate(("fp",), ("tn",))]
    if (rate := MEASURES[measure].rate) is not None:
        rates.append(rate)

    def outcomes(part: SlicedRows) -> list[tuple[Array, Array]]:
        cells = part.confusion(keys, is_baseline)

        def in_cells(names: tuple[str, ...]) -> Array:
            return reduce(np.logical_or, [cells[name] for name in names])

        return [(in_cells(rate.hits), in_cells(rate.misses)) for rate in rates]

    return DesignEffects(*rate_design_effects(rows, outcomes, confidence))


def rate_design_effects(rows: RowSet, outcomes: Outcomes, confidence: float | None) -> Array:
    """Return the design effect of each rate in `outcomes`, as rates × slices.

    It is the jackknife variance over clusters, divided by the variance for independent rows.
    Given a confidence level, it is multiplied by (Student's t / the normal quantile)², as in Korn
    and Graubard's (1998) effective sample size. It is at least 1, and at most what makes a cluster
    worth one row.
    """

    def masks(part: SlicedRows) -> list[Array]:
        return [mask for pair in outcomes(part) for mask in pair]

    def row_sums(part: SlicedRows) -> list[list[Array]]:
        outcome_masks = masks(part)
        return [
            [part.by_slice(weighted(mask)) for mask in outcome_masks]
            for weighted in (part.times_weight, part.times_squared_weight)
        ]

    # In these arrays, each rate has a row for its hits and then one for its misses.
    weight_sums, squares = rows.add_up(RowValues(row_sums))
    weight_sum = weight_sums[::2] + weight_sums[1::2]
    rate = weight_sums[::2] / weight_sum

    def cluster_sums(clusters: ClusterSums) -> list[list[Array]]:
        hits, misses = clusters.sums[::2], clusters.sums[1::2]
        weights = hits + misses
        remaining = weight_sum[:, clusters.slices] - weights
        # How far the rate falls when each cluster is left out.
        deviations = (hits - rate[:, clusters.slices] * weights) / remaining
        terms = deviations**2, weights > 0, weights**2, hits**2, misses**2
        return [list(map(clusters.total, by_rate)) for by_rate in terms]

    jackknife, cluster_count, cluster_squares, hit_squares, miss_squares = rows.add_up_by_cluster(
        RowValues(masks), cluster_sums
    )
    squared_deviations = (1 - rate) ** 2 * squares[::2] + rate**2 * squares[1::2]
    independent_variance = squared_deviations / weight_sum**2
    effect = np.maximum(jackknife * (cluster_count - 1) / cluster_count / independent_variance, 1)
    if confidence is not None:
        # The variance rests on the clusters that hold the rarer outcome.
        effective_clusters = np.minimum(
            weight_sums[::2] ** 2 / hit_squares, weight_sums[1::2] ** 2 / miss_squares
        )
        t = quantile(confidence, np.fmax(effective_clusters - 1, 1).ravel()).reshape(effect.shape)
        effect *= (t / normal_quantile(confidence)) ** 2
    # With one outcome or one cluster there is nothing to measure.
    is_measured = (squares[::2] > 0) & (squares[1::2] > 0) & (cluster_count > 1)
    upper_limit = cluster_squares / (squares[::2] + squares[1::2])
    capped: Array = np.fmax(np.where(is_measured, np.fmin(effect, upper_limit), upper_limit), 1)
    return capped


def mean_sums(values: Array, rows: SlicedRows) -> Array:
    """Return the sums that `Means.of` needs, as sums × slices, for `values` of series × rows.

    The results for several partitions can be added together.
    """
    unweighted = np.ones(values.shape[1])
    weight_sum = rows.times_weight(unweighted)
    squared_weight_sum = rows.times_squared_weight(unweighted)
    counts = unweighted if rows.rows.counts is None else rows.rows.counts
    with np.errstate(all="ignore"):
        terms = (
            counts,
            weight_sum,
            squared_weight_sum,
            *(weight_sum * values),
            *(squared_weight_sum * values),
            *(squared_weight_sum * values**2),
        )
        return np.stack([rows.by_slice(term) for term in terms])


class Means(NamedTuple):
    """The weighted means of several series of row values.

    `weight_sums` has the sums of each slice's weights, and the other fields are series × slices.
    """

    weight_sums: WeightSums
    total: Array  # of weight × value
    total_by_squared_weight: Array  # of weight² × value
    squares: Array  # of weight² × value²

    @classmethod
    def of(cls, sums: Array) -> "Means":
        """Unpack the result of `mean_sums`."""
        return cls(WeightSums(*sums[:_WEIGHT_SUM_FIELDS]), *np.split(sums[_WEIGHT_SUM_FIELDS:], 3))

    @property
    def mean(self) -> Array:
        mean: Array = self.total / self.weight_sums.weight_sum
        return mean

    @property
    def variance(self) -> Array:
        """The linearised variance of a ratio, n / (n - 1) × Σw²(value - mean)² / (Σw)²."""
        rows, weight_sum, squared_weight_sum = self.weight_sums
        mean = self.mean
        # Σw²(value - mean)², expanded
        deviations = self.squares - mean * (
            2 * self.total_by_squared_weight - mean * squared_weight_sum
        )
        variance = np.maximum(deviations, 0) / weight_sum**2 * rows / (rows - 1)
        return np.where(rows > 1, variance, np.nan)

    def effects(self, series: int) -> RowValues:
        """Return each row's influence on one mean, for rows that hold the series in `values`."""
        mean, weight_sum = self.mean[series], self.weight_sums.weight_sum

        def influences(part: SlicedRows) -> Array:
            assert part.rows.values is not None
            deviations = part.rows.values[:, series] - part.per_row(mean)
            shares: Array = deviations / part.per_row(weight_sum)
            return shares

        return RowValues(influences)

    def clustered_variance(self, rows: RowSet) -> Array:
        """Return the variance of each mean when `rows`, which hold the series, are clustered."""
        by_series = map(self.effects, range(len(self.total)))
        return np.stack([pooled_variance(effects, rows) for effects in by_series])
