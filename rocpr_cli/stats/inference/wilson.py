"""Intervals for the rates, and their ratios, at a threshold that was not chosen on these rows.

The interval is Wilson's (1927), as in SciPy's binomtest. Its size under weights, and taking a
measure of both classes at the corners of their two intervals, are our own cautious devices.
"""

from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from rocpr_cli.request.measures import MEASURES
from rocpr_cli.stats.core.segments import Number
from rocpr_cli.stats.core.sums import Totals, WeightSums
from rocpr_cli.stats.measures.formulas import at_point


class Interval(NamedTuple):
    """A standard error and two bounds, for each slice."""

    se: Number
    low: Number
    high: Number


class DesignEffects(NamedTuple):
    """How many times clustering inflates the variance of TPR, of FPR and of the rate in hand."""

    pos: Number = 1.0
    neg: Number = 1.0
    own: Number = 1.0


INDEPENDENT = DesignEffects()


@cache
def normal_quantile(confidence: float) -> float:
    from statistics import NormalDist

    return -NormalDist().inv_cdf((1 - confidence) / 2)


def wilson(hits: WeightSums, among: WeightSums, z: Number, design_effect: Number) -> Interval:
    rate = np.clip(hits.weight_sum / among.weight_sum, 0, 1)
    spread = rate * (1 - rate)
    squares = (1 - rate) ** 2 * hits.squared_weight_sum + rate**2 * (
        among.squared_weight_sum - hits.squared_weight_sum
    )
    # Kish's size alone is too hopeful when the heavy rows are the rare outcome.
    by_variance = np.where(squares > 0, spread * among.weight_sum**2 / squares, np.inf)
    size = np.minimum(among.effective_rows, by_variance) / design_effect
    centre = rate + z * z / (2 * size)
    half = z * np.sqrt(spread / size + (z / size) ** 2 / 4)
    low = np.where(rate == 0, 0, (centre - half) / (1 + z * z / size))
    high = np.where(rate == 1, 1, (centre + half) / (1 + z * z / size))
    # With few hits, or misses (three at 95%), Wilson's bound stays too far from 0, or from 1.
    # Poisson's takes its place, as Brown, Cai and DasGupta (2001) advise.
    if np.any(is_few := (rate > 0) & (rate * size < z * z)):
        low = np.where(is_few, np.minimum(low, poisson_floor(rate * size, z) / size), low)
    if np.any(is_few := (rate < 1) & ((1 - rate) * size < z * z)):
        least = poisson_floor((1 - rate) * size, z) / size
        high = np.where(is_few, np.maximum(high, 1 - least), high)
    return Interval(np.sqrt(spread / size), low, high)


def poisson_floor(events: Number, z: Number) -> Number:
    """The exact lower limit for the mean of a count, in Byar's approximation."""
    return events * np.maximum(1 - 1 / (9 * events) - z / (3 * np.sqrt(events)), 0) ** 3


def rate_interval(
    measure: str,
    pos: WeightSums,
    neg: WeightSums,
    totals: Totals,
    z: Number,
    effects: DesignEffects,
) -> Interval:
    """The interval of a rate or of a ratio of rates, given what is flagged in each class."""
    rate = MEASURES[measure].rate
    if rate is None:
        return Corners(measure, pos, neg, totals, z, effects).ratio_interval()
    if rate.mixes_classes and (totals.weighted or totals.rescaled):
        corners = Corners(measure, pos, neg, totals, z, effects)
        return corners.interval() if totals.rescaled else corners.with_unknown_prevalence()
    cells = {"tp": pos, "fp": neg, "fn": totals.pos.minus(pos), "tn": totals.neg.minus(neg)}
    hits = reduce(WeightSums.plus, [cells[cell] for cell in rate.hits])
    misses = reduce(WeightSums.plus, [cells[cell] for cell in rate.misses])
    return wilson(hits, hits.plus(misses), z, effects.own)


class Corners:
    """A measure across the box that the intervals of TPR and FPR make."""

    def __init__(
        self,
        measure: str,
        pos: WeightSums,
        neg: WeightSums,
        totals: Totals,
        z: Number,
        effects: DesignEffects,
        odds: Number = np.nan,
    ) -> None:
        self.measure = measure
        self.totals = totals
        self.z = z
        self.effects = effects
        self.odds = odds
        self.tpr = wilson(pos, totals.pos, z, effects.pos)
        self.fpr = wilson(neg, totals.neg, z, effects.neg)
        self.recall = pos.weight_sum / totals.pos.weight_sum
        self.fall_out = neg.weight_sum / totals.neg.weight_sum

    def at(self, recall: Number, fall_out: Number, totals: Totals | None = None) -> Number:
        tp = np.nan_to_num(recall) * self.totals.pos.weight_sum
        fp = np.nan_to_num(fall_out) * self.totals.neg.weight_sum
        return at_point(self.measure, tp, fp, totals or self.totals, np.nan, self.odds)

    def interval(self) -> Interval:
        """From the worst corner to the best."""
        tpr, fpr, at = self.tpr, self.fpr, self.at
        worst, best = at(tpr.low, fpr.high), at(tpr.high, fpr.low)
        by_tpr = at(tpr.high, self.fall_out) - at(tpr.low, self.fall_out)
        by_fpr = at(self.recall, fpr.high) - at(self.recall, fpr.low)
        se = np.hypot(by_tpr, by_fpr) / (2 * self.z)
        return Interval(se, np.minimum(worst, best), np.maximum(worst, best))

    def with_unknown_prevalence(self) -> Interval:
        """For a rate: that, with the effect of the prevalence's own error squared and added."""
        totals, effects, rates = self.totals, self.effects, (self.recall, self.fall_out)
        variance = effects.pos / totals.pos.effective_rows + effects.neg / totals.neg.effective_rows
        factor = np.exp(self.z * np.sqrt(np.nan_to_num(variance)))
        moved = [
            self.at(*rates, totals._replace(rescaled=True, scale=f)) for f in (factor, 1 / factor)
        ]
        value, (se, low, high) = self.at(*rates), self.interval()
        below, above = value - np.minimum(*moved), np.maximum(*moved) - value
        return Interval(
            np.hypot(se, (below + above) / (2 * self.z)),
            np.maximum(value - np.hypot(value - low, below), 0),
            np.minimum(value + np.hypot(high - value, above), 1),
        )

    def ratio_interval(self) -> Interval:
        """Donner and Zou's (2012) MOVER-R, as in the R package contingencytables."""
        ends = [(self.tpr.low, self.fpr.high), (self.tpr.high, self.fpr.low)]
        if MEASURES[self.measure].better < 0:
            ends.reverse()
        low = self.at(*ends[0]) * self._overreach(*ends[0])
        high = self.at(*ends[1]) / self._overreach(*ends[1])
        value = self.at(self.recall, self.fall_out)
        se = np.where(value == 0, 0, value * np.log(high / low) / (2 * self.z))
        return Interval(np.where(np.isfinite(value), se, np.nan), low, high)

    def _overreach(self, recall: Number, fall_out: Number) -> Number:
        """The factor by which a corner lies beyond the bound.

        Either class may be taken as the numerator, and only one of the two ways holds when a cell
        is empty, so the more cautious is used.
        """
        corner = self.at(recall, fall_out)
        sides = self.at(self.recall, fall_out), self.at(recall, self.fall_out)
        one, other = (np.exp(-abs(np.log(side / corner))) for side in sides)
        factor = np.fmin(_fieller(one, other), _fieller(other, one))
        return np.where(np.isfinite(factor), factor, 1)


def _fieller(above: Number, below: Number) -> Number:
    """A ratio's lower bound over its corner, given the numerator's lower bound over its estimate,
    and the denominator's estimate over its upper bound."""
    return (2 - above) / (below + np.sqrt(below**2 - above * (2 - above) * (2 * below - 1)))
