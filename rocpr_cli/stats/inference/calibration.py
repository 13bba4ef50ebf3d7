"""Variances and confidence intervals for the measures of calibration.

A variance is the sum of the rows' squared influences on the estimate. For the slope and the
intercept that is White's (1980) sandwich, as in vcovHC of the R package sandwich with type HC0. `z`
is the quantile for the confidence level, normal or Student's.
"""

from typing import Any

import numpy as np

from rocpr_cli.stats.core.reducer import Reducer
from rocpr_cli.stats.core.rows import RowSet, RowValues, SlicedRows
from rocpr_cli.stats.core.segments import Array, Number, Segments
from rocpr_cli.stats.core.sorted_blocks import SortedBlock
from rocpr_cli.stats.core.sums import NEGATIVE, POSITIVE, SQUARED_WEIGHT_SUM, WEIGHT_SUM, Totals
from rocpr_cli.stats.inference.wilson import Interval, poisson_floor
from rocpr_cli.stats.measures.calibration import CalibrationMeasure, Fit, LogisticFit
from rocpr_cli.stats.measures.probability import Bins


class CalibrationVariance(Reducer[Array, Array]):
    """The variance of a measure of calibration when rows are independent."""

    def __init__(self, measure: CalibrationMeasure[Any], fit: Fit[Any]) -> None:
        self.measure = measure
        self.fit = fit

    def per_block(self, block: SortedBlock) -> Array:
        """Return segments × classes × (Σwe, Σw²e, Σw²e²), where e is a row's influence."""
        sums = []
        for class_index, rows in enumerate(block.classes):
            segments = block.class_segments[class_index]
            slices = segments.broadcast(block.slices)
            influences = self.measure.influences(self.fit, slices, rows.keys, class_index)
            columns = rows.column(WEIGHT_SUM), rows.column(SQUARED_WEIGHT_SUM)
            by_weight, by_squared_weight = (
                influences if column is None else influences * column for column in columns
            )
            terms = by_weight, by_squared_weight, by_squared_weight * influences
            sums.append([segments.sum(term) for term in terms])
        return np.array(sums).transpose(2, 0, 1)

    def finish(self, partials: Array, by_slice: Segments, totals: Totals) -> Array:
        by_class = []
        sums = by_slice.sum(partials).transpose(1, 2, 0)
        for class_index, (total, by_squared_weight, squares) in enumerate(sums):
            if totals.rescaled:  # the prevalence is fixed, so centre within each class
                class_totals = totals.of_class(class_index)
                mean = np.where(class_totals.rows > 0, total / class_totals.weight_sum, 0)
                centring = mean * (2 * by_squared_weight - mean * class_totals.squared_weight_sum)
                squares = np.maximum(squares - centring, 0)
            by_class.append(squares)
        variance = by_class[POSITIVE] + totals.factor**2 * by_class[NEGATIVE]
        return np.where(totals.rows > 1, variance, np.nan)


def row_influences(
    measure: CalibrationMeasure[Any], fit: Fit[Any], rows: RowSet, is_baseline: bool, totals: Totals
) -> RowValues:
    """Return the influence of a unit of each row's weight on its slice's estimate."""
    factor = totals.factor

    def influences(part: SlicedRows) -> Array:
        keys, slices = part.rows.keys_of(is_baseline), np.arange(part.count)
        by_row = np.empty(len(keys))
        for class_index, is_member in enumerate((part.rows.positive, ~part.rows.positive)):
            members = is_member.nonzero()[0]
            values = measure.influences(
                fit, part.per_row(slices, members), keys[members], class_index
            )
            by_row[members] = values if class_index == POSITIVE else values * factor
        return by_row

    if not totals.rescaled:
        return RowValues(influences)
    sums = rows.add_up(
        RowValues(lambda part: part.by_class_and_slice(part.times_weight(influences(part))))
    )
    # With the prevalence fixed, only the variation within each class counts.
    means = sums / (totals.pos.weight_sum, totals.neg.weight_sum)
    return RowValues(
        lambda part: influences(part) - np.where(part.rows.positive, *map(part.per_row, means))
    )


def oe_interval(fit: Fit[Array], variance: Array, z: Number, totals: Totals) -> Interval:
    """Return the interval of O/E: that of a Poisson count with the same relative error.

    The lower bound is Byar's, and the upper one is the score interval's.
    """
    ratio, expected = fit
    # The ratio is taken to be a Poisson count times this unit.
    unit = np.where(ratio > 0, variance / ratio, np.fmin(totals.unit_weights[1], 1) / expected)
    shift = z * z * unit / 2
    half_width = np.sqrt(z * z * unit * ratio + shift * shift)
    low = np.where(unit * ratio == 0, ratio, unit * poisson_floor(ratio / unit, z))
    return Interval(np.sqrt(variance), low, ratio + shift + half_width)


def coefficient_interval(
    fit: Fit[LogisticFit], variance: Array, z: Number, totals: Totals
) -> Interval:
    """Return Wald's interval for the slope or the intercept.

    The sandwich runs low in small samples, so unless the prevalence is fixed, the variance is at
    least that of glm.
    """
    if not totals.rescaled:
        variance = np.maximum(variance, np.minimum(*totals.unit_weights) / fit.detail.information)
    se = np.sqrt(variance)
    return Interval(se, fit.value - z * se, fit.value + z * se)


def loss_interval(mean: Array, variance: Array, z: Number) -> Interval:
    """Return the interval exp(ln mean ± z se / mean), since losses are positive and skewed."""
    se = np.sqrt(variance)
    factor = np.exp(z * np.where(se == 0, 0, se / mean))
    return Interval(se, mean / factor, mean * factor)


def ece_interval(
    fit: Fit[Bins], variance: Array, z: Number, totals: Totals, design_effect: Number
) -> Interval:
    """Return the interval of ECE, by a method of our own.

    Noise adds to every bin's gap, so even a calibrated model has an ECE above 0. The lower bound
    takes from each bin about what noise adds to a gap of its size.
    """
    weight_sum, observed, expected = fit.detail
    pos_unit, neg_unit = (
        np.reshape(np.nan_to_num(unit_weight), (-1, 1)) for unit_weight in totals.unit_weights
    )
    mean = np.where(weight_sum > 0, expected / weight_sum, 0)  # probability, in each bin
    unit = np.maximum((1 - mean) * pos_unit + mean * neg_unit, np.minimum(pos_unit, neg_unit))
    # The variance of a bin's positives if its probabilities were right.
    null_variance = expected * (1 - mean) * unit * np.reshape(design_effect, (-1, 1))
    bias_by_bin = np.maximum(np.sqrt(null_variance) - abs(observed - expected) / 3, 0)
    noise_bias = bias_by_bin.sum(1) / totals.weight_sum
    se = np.sqrt(variance)
    low = fit.value - noise_bias - z * se
    # Where few positives were expected the error is like a count, whose variance grows with it.
    unexpected = np.nan_to_num(np.maximum(1 - expected.sum(1) / totals.pos.weight_sum, 0))
    high = fit.value + z * se + z * z / 2 * unexpected * pos_unit[:, 0] / totals.weight_sum
    return Interval(se, np.maximum(low, 0), np.minimum(high, 1))
