"""Variances and intervals for the measures of calibration.

A variance is the sum of the rows' squared effects. For the slope and the intercept that is White's
sandwich, as in vcovHC of the R package sandwich with type HC0.
"""

from typing import Any

import numpy as np

from rocpr_cli.stats.core.reducer import Reducer
from rocpr_cli.stats.core.rows import RowSet, RowValues, SlicedRows
from rocpr_cli.stats.core.segments import Array, Number, Segments
from rocpr_cli.stats.core.sorted_blocks import SortedBlock
from rocpr_cli.stats.core.sums import NEGATIVE, POSITIVE, SQUARED_WEIGHT_SUM, WEIGHT_SUM, Totals
from rocpr_cli.stats.inference.wilson import Interval, poisson_floor
from rocpr_cli.stats.measures.calibration import CalibrationMeasure, Fit, Solution
from rocpr_cli.stats.measures.probability import Bins


class EffectVariance(Reducer[Array, Array]):
    """The variance of a fit when rows are independent."""

    def __init__(self, measure: CalibrationMeasure[Any], fit: Fit[Any]) -> None:
        self.measure = measure
        self.fit = fit

    def of(self, block: SortedBlock) -> Array:
        """Segments × classes × the sums of w·e, w²·e and w²·e²."""
        sums = []
        for side, (rows, span) in enumerate(zip(block.classes, block.spans, strict=True)):
            effects = self.measure.effects(self.fit, span.spread(block.slices), rows.keys, side)
            columns = rows.column(WEIGHT_SUM), rows.column(SQUARED_WEIGHT_SUM)
            by_mass, by_square = (effects if one is None else effects * one for one in columns)
            sums.append([span.sum(terms) for terms in (by_mass, by_square, by_square * effects)])
        return np.array(sums).transpose(2, 0, 1)

    def finish(self, parts: Array, by_slice: Segments, totals: Totals) -> Array:
        by_class = []
        for side, (total, by_square, squares) in enumerate(by_slice.sum(parts).transpose(1, 2, 0)):
            if totals.rescaled:  # a class's share is then given, and only its scores vary
                own = totals.of_class(side)
                mean = np.where(own.rows > 0, total / own.weight_sum, 0)
                squares = np.maximum(
                    squares - mean * (2 * by_square - mean * own.squared_weight_sum), 0
                )
            by_class.append(squares)
        variance = by_class[POSITIVE] + totals.factor**2 * by_class[NEGATIVE]
        return np.where(totals.rows > 1, variance, np.nan)


def row_effects(
    measure: CalibrationMeasure[Any], fit: Fit[Any], rows: RowSet, is_baseline: bool, totals: Totals
) -> RowValues:
    """The influence of a unit of each row's weight on its slice's estimate."""
    factor = totals.factor

    def effects(part: SlicedRows) -> Array:
        keys, slices = part.rows.keys_of(is_baseline), np.arange(part.count)
        found = np.empty(len(keys))
        for side, is_member in enumerate((part.rows.positive, ~part.rows.positive)):
            members = is_member.nonzero()[0]
            own = measure.effects(fit, part.per_row(slices, members), keys[members], side)
            found[members] = own if side == POSITIVE else own * factor
        return found

    if not totals.rescaled:
        return RowValues(effects)
    sums = rows.add_up(
        RowValues(lambda part: part.by_class_and_slice(part.times_weight(effects(part))))
    )
    means = sums / (totals.pos.weight_sum, totals.neg.weight_sum)
    return RowValues(
        lambda part: effects(part) - np.where(part.rows.positive, *map(part.per_row, means))
    )


def ratio_interval(fit: Fit[Array], variance: Array, z: Number, totals: Totals) -> Interval:
    """For O/E: the score interval of a Poisson count with the same relative error."""
    ratio, expected = fit
    unit = np.where(ratio > 0, variance / ratio, np.fmin(totals.unit_weights[1], 1) / expected)
    lean = z * z * unit / 2
    half = np.sqrt(z * z * unit * ratio + lean * lean)
    low = np.where(unit * ratio == 0, ratio, unit * poisson_floor(ratio / unit, z))
    return Interval(np.sqrt(variance), low, ratio + lean + half)


def coefficient_interval(
    fit: Fit[Solution], variance: Array, z: Number, totals: Totals
) -> Interval:
    """Wald's. The sandwich runs low in small samples, so it is at least the variance of glm."""
    if not totals.rescaled:
        variance = np.maximum(variance, np.minimum(*totals.unit_weights) / fit.detail.information)
    se = np.sqrt(variance)
    return Interval(se, fit.value - z * se, fit.value + z * se)


def loss_interval(mean: Array, variance: Array, z: Number) -> Interval:
    """On the log scale, since losses are positive and skewed."""
    se = np.sqrt(variance)
    factor = np.exp(z * np.where(se == 0, 0, se / mean))
    return Interval(se, mean / factor, mean * factor)


def error_interval(
    fit: Fit[Bins], variance: Array, z: Number, totals: Totals, design_effect: Number
) -> Interval:
    """For ECE, by our own device. Noise adds to every gap, so that even a calibrated model has an
    error. The lower bound takes from each bin about what noise adds to a gap of its size."""
    weight_sum, observed, expected = fit.detail
    pos, neg = (np.reshape(np.nan_to_num(one), (-1, 1)) for one in totals.unit_weights)
    mean = np.where(weight_sum > 0, expected / weight_sum, 0)
    # The variance of a bin's positives if its probabilities were right.
    noise = expected * (1 - mean) * np.maximum((1 - mean) * pos + mean * neg, np.minimum(pos, neg))
    noise = noise * np.reshape(design_effect, (-1, 1))
    added = np.maximum(np.sqrt(noise) - abs(observed - expected) / 3, 0).sum(1) / totals.weight_sum
    se = np.sqrt(variance)
    low = fit.value - added - z * se
    # Where few positives were expected the error is like a count, whose variance grows with it.
    unexpected = np.nan_to_num(np.maximum(1 - expected.sum(1) / totals.pos.weight_sum, 0))
    high = fit.value + z * se + z * z / 2 * unexpected * pos[:, 0] / totals.weight_sum
    return Interval(se, np.maximum(low, 0), np.minimum(high, 1))
