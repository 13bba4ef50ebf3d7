"""Unpaired tests: compare estimates made from different rows, such as two files or many slices."""

from typing import NamedTuple

import numpy as np

from rocpr_cli.stats.core.rows import ClusterSums, RowSet, RowValues
from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.inference.intervals import Difference, holm, normal_difference, two_sided_p
from rocpr_cli.stats.inference.wilson import normal_quantile


class Estimate(NamedTuple):
    """A value for each slice, with its standard error and the two arms of its interval."""

    value: Array
    se: Array
    below: Array  # value - lower bound
    above: Array  # upper bound - value
    degrees_of_freedom: Array

    def widened(self, factor: Number) -> "Estimate":
        """Return a copy with the standard error and both arms multiplied by `factor`."""
        return self._replace(
            se=self.se * factor, below=self.below * factor, above=self.above * factor
        )


class Dependence(NamedTuple):
    """How clusters that span slices affect the comparison of each slice with its baseline."""

    correlation: Number = 0.0  # of each slice's error with that of its baseline
    inflation: Number = 1.0  # of the baseline's variance, if that is a mean of other slices


def welch(new: Estimate, old: Estimate, correlation: Number, confidence: float) -> Difference:
    """Test new - old by Welch's (1947) t test, as in delong.unpaired.test of pROC."""
    new_variance, old_variance = new.se**2, old.se**2
    degrees_of_freedom = (new_variance + old_variance) ** 2 / (
        new_variance**2 / new.degrees_of_freedom + old_variance**2 / old.degrees_of_freedom
    )
    se = _add_in_quadrature(new.se, old.se, correlation)
    delta = new.value - old.value
    return normal_difference(delta, se, confidence, np.maximum(degrees_of_freedom, 1))


def square_and_add(
    new: Estimate, old: Estimate, correlation: Number, confidence: float
) -> Difference:
    """Return the interval of new - old, by adding the arms of their intervals in quadrature.

    From Wilson's intervals this is Newcombe's (1998), as in statsmodels'
    confint_proportions_2indep. The p is our own: the level at which it would just reach 0.
    """
    delta = np.where(new.value == old.value, 0, new.value - old.value)
    below = _add_in_quadrature(new.below, old.above, correlation)
    above = _add_in_quadrature(new.above, old.below, correlation)
    arm_towards_zero = np.where(delta > 0, below, above)
    z = np.where(
        (delta == 0) & ~np.isnan(arm_towards_zero),
        0,
        normal_quantile(confidence) * delta / arm_towards_zero,
    )
    se = _add_in_quadrature(new.se, old.se, correlation)
    return Difference(se, delta - below, delta + above, two_sided_p(z, None))


def _add_in_quadrature(first: Array, second: Array, correlation: Number) -> Array:
    """Return the standard error of a difference, from those of its two correlated terms."""
    squares = first**2 + second**2 - np.where(correlation == 0, 0, 2 * correlation * first * second)
    total: Array = np.sqrt(np.maximum(squares, 0))
    return total


def sum_of_others(terms: Array) -> Array:
    """Return, for each element, the sum of all the others."""
    # From both ends, as taking a slice off the total would lose the small to the large.
    total: Array = np.append(0, terms[:-1].cumsum()) + np.append(terms[:0:-1].cumsum()[::-1], 0)
    return total


def mean_of_others(slices: Estimate, weights: Array, smaller_class: Array) -> Estimate:
    """Return, for each slice, the weighted mean of the other slices that have a value.

    `smaller_class` is the size of each slice's rarer class. A slice too small to have a variance is
    given the largest that any slice has, scaled to its size.
    """
    root_size = np.sqrt(np.maximum(smaller_class, 1))
    weights = np.where(np.isnan(slices.value), 0, weights)
    others_weight = sum_of_others(weights)

    def over_others(terms: Array) -> Array:
        return sum_of_others(np.where(weights > 0, terms, 0))

    def weighted_squares(errors: Array) -> Array:
        guess = np.fmax.reduce(errors * root_size) / root_size
        filled: Array = weights * np.where(np.isnan(errors), guess, errors)
        return filled**2

    variance = over_others(weighted_squares(slices.se))
    # The degrees of freedom are Welch's (1947).
    welch_terms = weighted_squares(slices.se) ** 2 / np.fmax(slices.degrees_of_freedom, 1)
    return Estimate(
        value=over_others(weights * slices.value) / others_weight,
        se=np.sqrt(variance) / others_weight,
        below=np.sqrt(over_others(weighted_squares(slices.below))) / others_weight,
        above=np.sqrt(over_others(weighted_squares(slices.above))) / others_weight,
        degrees_of_freedom=np.fmax(variance**2 / over_others(welch_terms), 1),
    )


def dependence(influences: RowValues, rows: RowSet, weights: Array, is_rest: bool) -> Dependence:
    """Estimate how each slice's error correlates with its baseline's, through shared clusters.

    `influences` has each row's influence on its own slice's estimate. The baseline is the sum of
    the slices' estimates by `weights`: one slice, or if `is_rest`, all but the one compared.
    """

    def terms(clusters: ClusterSums) -> tuple[Array, Array, Array]:
        on_slice = np.nan_to_num(clusters.sums[0])  # for each cluster within a slice
        on_baseline = np.bincount(clusters.clusters, on_slice * weights[clusters.slices])
        variance = np.full(clusters.size, on_baseline @ on_baseline)
        return (
            clusters.total(on_slice**2),
            clusters.total(on_slice * on_baseline[clusters.clusters]),
            variance,
        )

    columns = RowValues.of(lambda _, values: [values], influences)
    squares, covariance, variance = rows.add_up_by_cluster(columns, terms)
    inflation: Number = 1.0
    if is_rest:  # take each slice out of its own baseline
        variance = variance - 2 * weights * covariance + weights**2 * squares
        covariance = covariance - weights * squares
        independent_variance = weights**2 @ squares - weights**2 * squares
        inflation = np.where(
            independent_variance > 0, np.maximum(variance, 0) / independent_variance, 1
        )
    correlation = np.clip(np.nan_to_num(covariance / np.sqrt(squares * variance)), -1, 1)
    return Dependence(correlation, inflation)


class Heterogeneity(NamedTuple):
    """The result of testing whether AUC differs among slices."""

    p: float  # for the hypothesis that all slices have the same AUC
    tested: int  # the number of slices that took part
    is_lower: Array  # whether each slice's AUC is below the mean
    p_holm: Array  # for each slice against the others taken together, Holm-adjusted


def heterogeneity(
    auc: Array, se: Array, positives: Array, negatives: Array
) -> Heterogeneity | None:
    """Test whether AUC differs among slices. Return None unless two of them have a variance.

    A small slice's own variance is too noisy to weight it by, and is 0 if its classes are
    separated. So each slice is weighted by its size, mn / (m + n) for m positives and n negatives,
    and the variances are pooled, as in the F test of a one-way analysis of variance.
    """
    from scipy.special import fdtrc

    is_tested = ~np.isnan(auc + se)
    if (slice_count := int(np.count_nonzero(is_tested))) < 2:
        return None
    sizes = np.where(is_tested, positives * negatives / (positives + negatives), np.nan)
    degrees_of_freedom = np.minimum(positives, negatives)[is_tested] - 1
    # The pooled variance of an AUC whose size is 1.
    unit_variance = np.average(
        (sizes * se**2)[is_tested], weights=np.maximum(degrees_of_freedom, 1)
    )
    total_size = np.nansum(sizes)
    deviations = auc - np.nansum(sizes * auc) / total_size
    f_ratio = np.nansum(sizes * deviations**2) / (slice_count - 1) / unit_variance
    p = (
        float(fdtrc(slice_count - 1, max(degrees_of_freedom.sum(), 1), f_ratio))
        if f_ratio > 1e-9
        else 1.0
    )
    # AUC is skewed, so a low slice varies more than the pooled variance allows.
    variance = np.maximum(se**2, unit_variance / sizes) + unit_variance / (total_size - sizes)
    t = deviations * total_size / (total_size - sizes) / np.sqrt(variance)
    p_each = two_sided_p(t, np.full(len(t), max(degrees_of_freedom.sum(), 1)))
    return Heterogeneity(p, slice_count, deviations < 0, holm(p_each))
