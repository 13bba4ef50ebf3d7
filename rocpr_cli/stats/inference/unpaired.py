"""Comparing estimates from different rows: two at a time, or all slices at once.

A small slice's own variance is too noisy to weigh it by, and is 0 if it is separated. So each is
weighted by its size, and the variances are pooled, as in a one-way analysis of variance.
"""

from typing import NamedTuple

import numpy as np

from rocpr_cli.stats.core.rows import ClusterSums, RowSet, RowValues
from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.inference.intervals import Difference, holm, normal_difference, two_sided_p
from rocpr_cli.stats.inference.wilson import normal_quantile


class Estimate(NamedTuple):
    """A value for each slice, with its standard error, and how far its interval reaches."""

    value: Array
    se: Array
    below: Array
    above: Array
    degrees_of_freedom: Array

    def widened(self, factor: Number) -> "Estimate":
        return self._replace(
            se=self.se * factor, below=self.below * factor, above=self.above * factor
        )


class Dependence(NamedTuple):
    """What clusters that span slices do to a comparison."""

    correlation: Number = 0.0  # of each slice's error with that of its baseline
    inflation: Number = 1.0  # of the baseline's variance, if that is a mean of other slices


def welch(new: Estimate, old: Estimate, correlation: Number, confidence: float) -> Difference:
    """Student's t with Welch's degrees of freedom, as in delong.unpaired.test of pROC."""
    ours, theirs = new.se**2, old.se**2
    degrees_of_freedom = (ours + theirs) ** 2 / (
        ours**2 / new.degrees_of_freedom + theirs**2 / old.degrees_of_freedom
    )
    se = _added(new.se, old.se, correlation)
    return normal_difference(
        new.value - old.value, se, confidence, np.maximum(degrees_of_freedom, 1)
    )


def square_and_add(
    new: Estimate, old: Estimate, correlation: Number, confidence: float
) -> Difference:
    """From Wilson's intervals this is Newcombe's (1998), as in statsmodels'
    confint_proportions_2indep. Our own p is the level at which it would just reach 0."""
    delta = np.where(new.value == old.value, 0, new.value - old.value)
    below = _added(new.below, old.above, correlation)
    above = _added(new.above, old.below, correlation)
    reach = np.where(delta > 0, below, above)
    z = np.where((delta == 0) & ~np.isnan(reach), 0, normal_quantile(confidence) * delta / reach)
    se = _added(new.se, old.se, correlation)
    return Difference(se, delta - below, delta + above, two_sided_p(z, None))


def _added(one: Array, other: Array, correlation: Number) -> Array:
    squares = one**2 + other**2 - np.where(correlation == 0, 0, 2 * correlation * one * other)
    total: Array = np.sqrt(np.maximum(squares, 0))
    return total


def sum_of_others(terms: Array) -> Array:
    # From both ends, as taking a slice off the total would lose the small to the large.
    total: Array = np.append(0, terms[:-1].cumsum()) + np.append(terms[:0:-1].cumsum()[::-1], 0)
    return total


def mean_of_others(slices: Estimate, weights: Array, smaller_class: Array) -> Estimate:
    """For each slice, the weighted mean of the others that have a value.

    One too small to have a variance is given the largest that any has for a class of its size.
    """
    root_size = np.sqrt(np.maximum(smaller_class, 1))
    weights = np.where(np.isnan(slices.value), 0, weights)
    others = sum_of_others(weights)

    def over_others(terms: Array) -> Array:
        return sum_of_others(np.where(weights > 0, terms, 0))

    def squares(spread: Array) -> Array:
        guess = np.fmax.reduce(spread * root_size) / root_size
        filled: Array = weights * np.where(np.isnan(spread), guess, spread)
        return filled**2

    variance = over_others(squares(slices.se))
    return Estimate(
        over_others(weights * slices.value) / others,
        np.sqrt(variance) / others,
        np.sqrt(over_others(squares(slices.below))) / others,
        np.sqrt(over_others(squares(slices.above))) / others,
        np.fmax(
            variance**2
            / over_others(squares(slices.se) ** 2 / np.fmax(slices.degrees_of_freedom, 1)),
            1,
        ),
    )


def dependence(effects: RowValues, rows: RowSet, weights: Array, is_rest: bool) -> Dependence:
    """From each row's effect on its own slice's estimate, added up by cluster.

    The baseline is the sum of slices by these `weights`: one slice, or all but the one compared.
    """

    def terms(clusters: ClusterSums) -> tuple[Array, Array, Array]:
        own = np.nan_to_num(clusters.sums[0])  # for each cluster within a slice
        on_all = np.bincount(clusters.clusters, own * weights[clusters.slices])
        variance = np.full(clusters.size, on_all @ on_all)
        return clusters.total(own**2), clusters.total(own * on_all[clusters.clusters]), variance

    columns = RowValues.of(lambda _, own: [own], effects)
    squares, covariance, variance = rows.over_clusters(columns, terms)
    inflation: Number = 1.0
    if is_rest:
        variance = variance - 2 * weights * covariance + weights**2 * squares
        covariance = covariance - weights * squares
        apart = weights**2 @ squares - weights**2 * squares
        inflation = np.where(apart > 0, np.maximum(variance, 0) / apart, 1)
    correlation = np.clip(np.nan_to_num(covariance / np.sqrt(squares * variance)), -1, 1)
    return Dependence(correlation, inflation)


class Heterogeneity(NamedTuple):
    """The p that all slices are alike, and for each, that it is like the others taken together."""

    p: float
    tested: int  # slices
    is_lower: Array
    p_holm: Array


def heterogeneity(
    auc: Array, se: Array, positives: Array, negatives: Array
) -> Heterogeneity | None:
    """None unless two slices have a variance."""
    from scipy.special import fdtrc

    is_tested = ~np.isnan(auc + se)
    if (count := int(np.count_nonzero(is_tested))) < 2:
        return None
    sizes = np.where(is_tested, positives * negatives / (positives + negatives), np.nan)
    degrees_of_freedom = np.minimum(positives, negatives)[is_tested] - 1
    unit = np.average((sizes * se**2)[is_tested], weights=np.maximum(degrees_of_freedom, 1))
    total = np.nansum(sizes)
    deviations = auc - np.nansum(sizes * auc) / total
    ratio = np.nansum(sizes * deviations**2) / (count - 1) / unit
    p = float(fdtrc(count - 1, max(degrees_of_freedom.sum(), 1), ratio)) if ratio > 1e-9 else 1.0
    # AUC is skewed, so a low slice varies more than the pooled variance allows.
    variance = np.maximum(se**2, unit / sizes) + unit / (total - sizes)
    t = deviations * total / (total - sizes) / np.sqrt(variance)
    p_each = two_sided_p(t, np.full(len(t), max(degrees_of_freedom.sum(), 1)))
    return Heterogeneity(p, count, deviations < 0, holm(p_each))
