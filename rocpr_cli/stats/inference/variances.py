"""Variances from a value on each row: for paired rows, for clusters, and of weighted means.

With G clusters the sum of squares is scaled by G / (G - 1), as in ssc of the R package fixest.

The variance is the usual linearised one of a ratio: each row's weighted deviation, squared.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from rocpr_cli.request.measures import MEASURES, Rate
from rocpr_cli.stats.core.rows import ClusterSums, RowSet, RowValues, SlicedRows
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.core.sums import Totals, WeightSums
from rocpr_cli.stats.inference.influence import Influence
from rocpr_cli.stats.inference.intervals import quantile
from rocpr_cli.stats.inference.wilson import DesignEffects, normal_quantile

# For each of some rates, which of a part's rows are its hits and which its misses.
Outcomes = Callable[[SlicedRows], Sequence[tuple[Array, Array]]]

_OF_WEIGHTS = len(WeightSums._fields)


def pooled_variance(effects: RowValues, rows: RowSet) -> Array:
    """The variance that these effects imply, with no regard to class."""
    if not rows.is_clustered:
        return rows.add_up(
            RowValues.of(
                lambda part, own: part.by_slice(part.times_squared_weight(own * own)), effects
            )
        )
    squares, count = rows.over_clusters(
        RowValues.of(lambda _, own: [own], effects),
        lambda clusters: (clusters.total(clusters.sums[0] ** 2), clusters.total()),
    )
    return np.where(count > 1, squares * count / (count - 1), np.nan)


def variance_by_class(
    effects: RowValues, rows: RowSet, influence: Influence, totals: Totals
) -> Array:
    """Likewise for independent rows of one class against another."""
    pos, neg = rows.add_up(
        RowValues.of(
            lambda part, own: part.by_class_and_slice(part.times_squared_weight(own * own)), effects
        )
    )
    variance = pos * influence.correction(totals.pos.rows)
    variance += neg * influence.correction(totals.neg.rows)
    return np.where(np.minimum(totals.pos.rows, totals.neg.rows) > 1, variance, np.nan)


class ClassClusters(NamedTuple):
    """By class, how many clusters hold its rows, and how many equal ones they are worth."""

    counts: Array
    effective: Array


def class_clusters(rows: RowSet) -> ClassClusters:
    def terms(clusters: ClusterSums) -> list[list[Array]]:
        powers = clusters.sums > 0, clusters.sums, clusters.sums**2
        return [list(map(clusters.total, by_class)) for by_class in powers]

    classes = RowValues(lambda part: (part.rows.positive, ~part.rows.positive))
    counts, weight_sum, squared_weight_sum = rows.over_clusters(classes, terms)
    return ClassClusters(
        counts, weight_sum**2 / np.maximum(squared_weight_sum, 1e-300)
    )  # Kish's formula


def design_effects(
    rows: RowSet, keys: Array, is_baseline: bool, measure: str, confidence: float
) -> DesignEffects:
    """How much clusters inflate the variance of the rates at each slice's threshold."""
    rates = [Rate(("tp",), ("fn",)), Rate(("fp",), ("tn",))]
    if (rate := MEASURES[measure].rate) is not None:
        rates.append(rate)

    def outcomes(part: SlicedRows) -> list[tuple[Array, Array]]:
        cells = part.confusion(keys, is_baseline)

        def among(names: tuple[str, ...]) -> Array:
            return reduce(np.logical_or, [cells[name] for name in names])

        return [(among(rate.hits), among(rate.misses)) for rate in rates]

    return DesignEffects(*rate_design_effects(rows, outcomes, confidence))


def rate_design_effects(rows: RowSet, outcomes: Outcomes, confidence: float | None) -> Array:
    """The variance of each rate by the jackknife over clusters, against that of independent rows.

    Given a level, it also holds the square of Student's t over the normal quantile, as in Korn and
    Graubard's (1998) effective sample size. At the worst, a cluster is worth one row.
    """

    def masks(part: SlicedRows) -> list[Array]:
        return [mask for pair in outcomes(part) for mask in pair]

    def row_sums(part: SlicedRows) -> list[list[Array]]:
        own = masks(part)
        return [
            [part.by_slice(t(one)) for one in own]
            for t in (part.times_weight, part.times_squared_weight)
        ]

    masses, squares = rows.add_up(RowValues(row_sums))
    weight_sum = masses[::2] + masses[1::2]
    rate = masses[::2] / weight_sum

    def cluster_sums(clusters: ClusterSums) -> list[list[Array]]:
        hits, misses = clusters.sums[::2], clusters.sums[1::2]
        own = hits + misses
        without = (hits - rate[:, clusters.slices] * own) / (weight_sum[:, clusters.slices] - own)
        return [
            list(map(clusters.total, by_rate))
            for by_rate in (without**2, own > 0, own**2, hits**2, misses**2)
        ]

    jackknife, count, cluster_square, *by_outcome = rows.over_clusters(
        RowValues(masks), cluster_sums
    )
    independent = ((1 - rate) ** 2 * squares[::2] + rate**2 * squares[1::2]) / weight_sum**2
    effect = np.maximum(jackknife * (count - 1) / count / independent, 1)
    if confidence is not None:
        # The variance rests on the clusters that hold the rarer outcome.
        spread_over = np.minimum(
            masses[::2] ** 2 / by_outcome[0], masses[1::2] ** 2 / by_outcome[1]
        )
        t = quantile(confidence, np.fmax(spread_over - 1, 1).ravel()).reshape(effect.shape)
        effect *= (t / normal_quantile(confidence)) ** 2
    # With one outcome or one cluster there is nothing to measure.
    is_measured = (squares[::2] > 0) & (squares[1::2] > 0) & (count > 1)
    worst = cluster_square / (squares[::2] + squares[1::2])
    capped: Array = np.fmax(np.where(is_measured, np.fmin(effect, worst), worst), 1)
    return capped


def mean_sums(values: Array, rows: SlicedRows) -> Array:
    """Sums × slices, for `values` that are series × rows. Those of more rows can be added."""
    ones = np.ones(values.shape[1])
    weight_sum, squared_weight_sum = rows.times_weight(ones), rows.times_squared_weight(ones)
    counts = ones if rows.rows.counts is None else rows.rows.counts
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
    """Each field but `among` is series × slices."""

    among: WeightSums
    total: Array  # of weight × value
    by_square: Array  # of weight² × value
    squares: Array  # of weight² × value²

    @classmethod
    def of(cls, sums: Array) -> "Means":
        return cls(WeightSums(*sums[:_OF_WEIGHTS]), *np.split(sums[_OF_WEIGHTS:], 3))

    @property
    def mean(self) -> Array:
        mean: Array = self.total / self.among.weight_sum
        return mean

    @property
    def variance(self) -> Array:
        rows, weight_sum, squared_weight_sum = self.among
        deviations = self.squares - self.mean * (
            2 * self.by_square - self.mean * squared_weight_sum
        )
        return np.where(
            rows > 1, np.maximum(deviations, 0) / weight_sum**2 * rows / (rows - 1), np.nan
        )

    def clustered_variance(self, rows: RowSet) -> Array:
        """The rows hold their values."""
        mean, weight_sum = self.mean, self.among.weight_sum

        def effects(series: int, part: SlicedRows) -> Array:
            assert part.rows.values is not None
            deviations = part.rows.values[:, series] - part.per_row(mean[series])
            shares: Array = deviations / part.per_row(weight_sum)
            return shares

        by_series = (RowValues(partial(effects, series)) for series in range(len(mean)))
        return np.stack([pooled_variance(own, rows) for own in by_series])
