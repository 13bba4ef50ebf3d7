"""Confidence intervals for rates, and their ratios, at a threshold not chosen on these rows.

A rate is hits / (hits + misses), such as recall or precision. `z` is the quantile for the
confidence level, and `pos` and `neg` are the sums of the flagged rows of each class.
"""

from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from rocpr_cli.request.measures import MEASURES
from rocpr_cli.stats.core.segments import Number
from rocpr_cli.stats.core.sums import Totals, WeightSums
from rocpr_cli.stats.measures.formulas import measure_at_threshold


class Interval(NamedTuple):
    """A standard error and the two confidence bounds, for each slice."""

    se: Number
    low: Number
    high: Number


class DesignEffects(NamedTuple):
    """The factors by which clustering inflates the variances of TPR, FPR and the rate measured."""

    pos: Number = 1.0
    neg: Number = 1.0
    rate: Number = 1.0


INDEPENDENT = DesignEffects()


@cache
def normal_quantile(confidence: float) -> float:
    """Return the two-sided normal quantile z, which is 1.96 for a confidence of 0.95."""
    from statistics import NormalDist

    return -NormalDist().inv_cdf((1 - confidence) / 2)


def wilson(hits: WeightSums, among: WeightSums, z: Number, design_effect: Number) -> Interval:
    """Return Wilson's (1927) score interval for `hits` out of `among`, as in SciPy's binomtest.

    The bounds are the roots t of (rate - t)² = z² t (1 - t) / size. Under sample weights the size
    is our own choice: the lesser of Kish's (1965) and the one that the weighted variance implies.
    """
    rate = np.clip(hits.weight_sum / among.weight_sum, 0, 1)
    row_variance = rate * (1 - rate)
    miss_squares = among.squared_weight_sum - hits.squared_weight_sum
    squares = (1 - rate) ** 2 * hits.squared_weight_sum + rate**2 * miss_squares
    # Kish's size alone is too hopeful when the heavy rows are the rare outcome.
    size_by_variance = np.where(squares > 0, row_variance * among.weight_sum**2 / squares, np.inf)
    size = np.minimum(among.effective_rows, size_by_variance) / design_effect
    centre = rate + z * z / (2 * size)
    half_width = z * np.sqrt(row_variance / size + (z / size) ** 2 / 4)
    low = np.where(rate == 0, 0, (centre - half_width) / (1 + z * z / size))
    high = np.where(rate == 1, 1, (centre + half_width) / (1 + z * z / size))
    # With few hits, or misses (three at 95%), Wilson's bound stays too far from 0, or from 1.
    # Poisson's takes its place, as Brown, Cai and DasGupta (2001) advise.
    if np.any(is_few := (rate > 0) & (rate * size < z * z)):
        low = np.where(is_few, np.minimum(low, poisson_floor(rate * size, z) / size), low)
    if np.any(is_few := (rate < 1) & ((1 - rate) * size < z * z)):
        least = poisson_floor((1 - rate) * size, z) / size
        high = np.where(is_few, np.maximum(high, 1 - least), high)
    return Interval(np.sqrt(row_variance / size), low, high)


def poisson_floor(events: Number, z: Number) -> Number:
    """Return the lower limit of a Poisson mean, in Byar's approximation (Breslow and Day 1987)."""
    return events * np.maximum(1 - 1 / (9 * events) - z / (3 * np.sqrt(events)), 0) ** 3


def rate_interval(
    measure: str,
    pos: WeightSums,
    neg: WeightSums,
    totals: Totals,
    z: Number,
    design_effects: DesignEffects,
) -> Interval:
    """Return the interval of a rate, or of a ratio of rates, from each class's flagged rows."""
    rate = MEASURES[measure].rate
    if rate is None:
        return Corners(measure, pos, neg, totals, z, design_effects).ratio_interval()
    if rate.mixes_classes and (totals.weighted or totals.rescaled):
        corners = Corners(measure, pos, neg, totals, z, design_effects)
        return corners.interval() if totals.rescaled else corners.with_unknown_prevalence()
    cells = {"tp": pos, "fp": neg, "fn": totals.pos.minus(pos), "tn": totals.neg.minus(neg)}
    hits = reduce(WeightSums.plus, [cells[cell] for cell in rate.hits])
    misses = reduce(WeightSums.plus, [cells[cell] for cell in rate.misses])
    return wilson(hits, hits.plus(misses), z, design_effects.rate)


class Corners:
    """Intervals for a measure of both classes, from the box that TPR's and FPR's intervals span.

    Taking the measure at the corners of the box is a cautious method of our own. `odds` is the
    threshold as p / (1 - p), which only net benefit uses.
    """

    def __init__(
        self,
        measure: str,
        pos: WeightSums,
        neg: WeightSums,
        totals: Totals,
        z: Number,
        design_effects: DesignEffects,
        odds: Number = np.nan,
    ) -> None:
        self.measure = measure
        self.totals = totals
        self.z = z
        self.design_effects = design_effects
        self.odds = odds
        self.tpr_interval = wilson(pos, totals.pos, z, design_effects.pos)
        self.fpr_interval = wilson(neg, totals.neg, z, design_effects.neg)
        self.tpr = pos.weight_sum / totals.pos.weight_sum
        self.fpr = neg.weight_sum / totals.neg.weight_sum

    def value_at(self, tpr: Number, fpr: Number, totals: Totals | None = None) -> Number:
        """Compute the measure at a TPR and an FPR. `totals` may give another prevalence."""
        tp = np.nan_to_num(tpr) * self.totals.pos.weight_sum
        fp = np.nan_to_num(fpr) * self.totals.neg.weight_sum
        return measure_at_threshold(self.measure, tp, fp, totals or self.totals, np.nan, self.odds)

    def interval(self) -> Interval:
        """Return the interval from the worst corner to the best, for a known prevalence."""
        tpr, fpr, value_at = self.tpr_interval, self.fpr_interval, self.value_at
        worst, best = value_at(tpr.low, fpr.high), value_at(tpr.high, fpr.low)
        by_tpr = value_at(tpr.high, self.fpr) - value_at(tpr.low, self.fpr)
        by_fpr = value_at(self.tpr, fpr.high) - value_at(self.tpr, fpr.low)
        se = np.hypot(by_tpr, by_fpr) / (2 * self.z)
        return Interval(se, np.minimum(worst, best), np.maximum(worst, best))

    def with_unknown_prevalence(self) -> Interval:
        """Return a rate's `interval`, with the error of the prevalence added in quadrature."""
        totals, rates = self.totals, (self.tpr, self.fpr)
        variance = (  # of the log-odds of the prevalence
            self.design_effects.pos / totals.pos.effective_rows
            + self.design_effects.neg / totals.neg.effective_rows
        )
        factor = np.exp(self.z * np.sqrt(np.nan_to_num(variance)))
        moved = [
            self.value_at(*rates, totals._replace(rescaled=True, scale=scale))
            for scale in (factor, 1 / factor)
        ]
        value = self.value_at(*rates)
        se, low, high = self.interval()
        below, above = value - np.minimum(*moved), np.maximum(*moved) - value
        return Interval(
            np.hypot(se, (below + above) / (2 * self.z)),
            np.maximum(value - np.hypot(value - low, below), 0),
            np.minimum(value + np.hypot(high - value, above), 1),
        )

    def ratio_interval(self) -> Interval:
        """Return Donner and Zou's (2012) MOVER-R interval, as in R's contingencytables."""
        corners = [
            (self.tpr_interval.low, self.fpr_interval.high),
            (self.tpr_interval.high, self.fpr_interval.low),
        ]
        if MEASURES[self.measure].better < 0:
            corners.reverse()
        low = self.value_at(*corners[0]) * self._corner_to_bound(*corners[0])
        high = self.value_at(*corners[1]) / self._corner_to_bound(*corners[1])
        value = self.value_at(self.tpr, self.fpr)
        se = np.where(value == 0, 0, value * np.log(high / low) / (2 * self.z))
        return Interval(np.where(np.isfinite(value), se, np.nan), low, high)

    def _corner_to_bound(self, tpr: Number, fpr: Number) -> Number:
        """Return the factor by which the ratio at a corner lies beyond the MOVER-R bound.

        Either class may be taken as the numerator, and only one of the two ways holds when a cell
        is empty, so the more cautious is used.
        """
        corner = self.value_at(tpr, fpr)
        edges = self.value_at(self.tpr, fpr), self.value_at(tpr, self.fpr)
        first, second = (np.exp(-abs(np.log(edge / corner))) for edge in edges)
        factor = np.fmin(_fieller_factor(first, second), _fieller_factor(second, first))
        return np.where(np.isfinite(factor), factor, 1)


def _fieller_factor(numerator: Number, denominator: Number) -> Number:
    """Return a ratio's MOVER-R lower bound, divided by its value at the corner.

    `numerator` is the numerator's lower bound over its estimate, and `denominator` is the
    denominator's estimate over its upper bound.
    """
    root = np.sqrt(denominator**2 - numerator * (2 - numerator) * (2 * denominator - 1))
    return (2 - numerator) / (denominator + root)
