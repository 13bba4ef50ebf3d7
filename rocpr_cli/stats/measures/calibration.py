"""Measures of calibration, each with the effect that a row has on it.

The slope and the intercept are Cox's (1958), and equal the coefficients of R's glm. They have no
closed form, so these measures are given the means to sweep the rows as often as they need.
"""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from rocpr_cli.stats.core.band import Band
from rocpr_cli.stats.core.reduce import Reducer
from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.core.sums import POSITIVE, Totals
from rocpr_cli.stats.measures import logistic
from rocpr_cli.stats.measures.probability import (
    Bins,
    LogLoss,
    MeanProbability,
    Probabilities,
    TenBins,
)

Sweep = Callable[[Reducer[Any, Any]], Any]
Detail = TypeVar("Detail")


class Fit(NamedTuple, Generic[Detail]):
    """Each slice's estimate, and what else the rows' effects are worked out from."""

    value: Array
    detail: Detail


class CalibrationMeasure(Probabilities, Generic[Detail]):
    """A measure whose effect on a row depends only on that row's score and class."""

    def fit(self, sweep: Sweep, totals: Totals) -> Fit[Detail]:
        raise NotImplementedError

    def effects(self, fit: Fit[Detail], slices: Array, keys: Array, side: int) -> Array:
        """Of a unit of weight on the reported scale, for some rows of one class."""
        raise NotImplementedError

    def whole(self, band: Band) -> Array:
        """As for a reducer."""
        with np.errstate(all="ignore"):
            return self.fit(lambda reducer: reducer.whole(band), band.totals).value


class ObservedOverExpected(CalibrationMeasure[Array]):
    """The positives over the sum of the probabilities, which is its detail."""

    def fit(self, sweep: Sweep, totals: Totals) -> Fit[Array]:
        expected = sweep(MeanProbability(self.are_logits)) * totals.mass
        return Fit(np.where(expected > 0, totals.pos.mass / expected, np.nan), expected)

    def effects(self, fit: Fit[Array], slices: Array, keys: Array, side: int) -> Array:
        residuals = (side == POSITIVE) - fit.value[slices] * self.probability(keys)
        effects: Array = residuals / fit.detail[slices]
        return effects


class _ConstantLoss(NamedTuple):
    """The log loss of always predicting the prevalence."""

    by_class: tuple[Array, Array]
    total: Array


class NormalisedEntropy(CalibrationMeasure[_ConstantLoss]):
    """Log loss over that of the prevalence: one less scikit-learn's d2_log_loss_score."""

    def fit(self, sweep: Sweep, totals: Totals) -> Fit[_ConstantLoss]:
        pos, neg = totals.pos.mass, totals.factor * totals.neg.mass
        by_class = np.log1p(neg / pos), np.log1p(pos / neg)
        constant = _ConstantLoss(by_class, pos * by_class[0] + neg * by_class[1])
        return Fit(sweep(LogLoss(self.are_logits)) * totals.mass / constant.total, constant)

    def effects(self, fit: Fit[_ConstantLoss], slices: Array, keys: Array, side: int) -> Array:
        allowed = (fit.value * fit.detail.by_class[side])[slices]
        losses = LogLoss(self.are_logits).loss(keys, side)
        effects: Array = (losses - allowed) / fit.detail.total[slices]
        return effects


class Slope(CalibrationMeasure[logistic.Solution]):
    """Of a logistic regression of the label on the score's log-odds."""

    def fit(self, sweep: Sweep, totals: Totals) -> Fit[logistic.Solution]:
        found = logistic.solve(sweep, totals, self.are_logits, fits_slope=True)
        return Fit(found.line.slope, found)

    def effects(self, fit: Fit[logistic.Solution], slices: Array, keys: Array, side: int) -> Array:
        offsets, residuals = fit.detail.line.errors(slices, self.log_odds(keys), side)
        effects: Array = residuals * offsets / fit.detail.information[slices]
        return effects


class Intercept(CalibrationMeasure[logistic.Solution]):
    """Of the same regression with its slope held at 1: calibration in the large."""

    def fit(self, sweep: Sweep, totals: Totals) -> Fit[logistic.Solution]:
        found = logistic.solve(sweep, totals, self.are_logits, fits_slope=False)
        return Fit(found.line.level - found.line.centre, found)

    def effects(self, fit: Fit[logistic.Solution], slices: Array, keys: Array, side: int) -> Array:
        _, residuals = fit.detail.line.errors(slices, self.log_odds(keys), side)
        effects: Array = residuals / fit.detail.information[slices]
        return effects


class CalibrationError(CalibrationMeasure[Bins]):
    """The weighted gap between each bin's mean score and its share of positives.

    The bins are of equal width, as in get_ECE_equal_width of the R package CalibratR.
    """

    def fit(self, sweep: Sweep, totals: Totals) -> Fit[Bins]:
        bins = sweep(TenBins(self.are_logits))
        return Fit(np.abs(bins.observed - bins.expected).sum(1) / bins.mass.sum(1), bins)

    def effects(self, fit: Fit[Bins], slices: Array, keys: Array, side: int) -> Array:
        mass, observed, expected = fit.detail
        signs: Number = np.where(observed >= expected, 1, -1)
        signs = signs[slices, TenBins(self.are_logits).bin_of(keys)]
        residuals = (side == POSITIVE) - self.probability(keys)
        effects: Array = (signs * residuals - fit.value[slices]) / mass.sum(1)[slices]
        return effects
