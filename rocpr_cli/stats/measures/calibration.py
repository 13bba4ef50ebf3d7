"""Measures of calibration, and the logistic regression behind its slope and intercept.

Each step of Newton's method is one sweep, so the fit is exact wherever the rows are.

The slope and the intercept are Cox's (1958), and equal the coefficients of R's glm. They have no
closed form, so these measures are given the means to sweep the rows as often as they need.
"""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from rocpr_cli.stats.core.columns import blank, choose
from rocpr_cli.stats.core.reducer import Reducer
from rocpr_cli.stats.core.segments import Array, Number, Segments
from rocpr_cli.stats.core.sorted_blocks import SortedBlock
from rocpr_cli.stats.core.sums import NEGATIVE, POSITIVE, WEIGHT_SUM, Totals
from rocpr_cli.stats.measures.distribution import Extent
from rocpr_cli.stats.measures.probability import (
    Bins,
    LogLoss,
    MeanProbability,
    Probabilities,
    TenBins,
)

_MOST_STEPS = 100
_TOLERANCE = 1e-8  # on a step; the error that is left after it is about its square
_ROUNDING = 1e-12  # of the loss

Sweep = Callable[[Reducer[Any, Any]], Any]
Detail = TypeVar("Detail")


class CalibrationLine(NamedTuple):
    """The fitted log-odds are `level + slope * (x - centre)`. The centre keeps the sums small."""

    level: Array
    slope: Array
    centre: Array

    def margins(self, slices: Array, log_odds: Array, side: int) -> tuple[Array, Array]:
        """Each row's distance from the centre, and its fitted log-odds for its own class."""
        offsets = log_odds - self.centre[slices]
        fitted = self.level[slices] + self.slope[slices] * offsets
        return offsets, fitted if side == POSITIVE else -fitted

    def errors(self, slices: Array, log_odds: Array, side: int) -> tuple[Array, Array]:
        """That distance, and the label less the fitted probability."""
        offsets, margins = self.margins(slices, log_odds, side)
        return offsets, (1 if side == POSITIVE else -1) / (1 + np.exp(margins))


class Solution(NamedTuple):
    """The best line, and the reciprocal of the variance that glm gives its coefficient."""

    line: CalibrationLine
    information: Array


class _Sums(NamedTuple):
    """The loss, its gradient and its curvature. `_x` is for a factor of the offset."""

    loss: Array
    residual: Array
    residual_x: Array
    curvature: Array
    curvature_x: Array
    curvature_xx: Array


class _Likelihood(Probabilities, Reducer[Array, _Sums]):
    """The sums at one line."""

    def __init__(self, are_logits: bool, line: CalibrationLine) -> None:
        super().__init__(are_logits)
        self.line = line

    def of(self, block: SortedBlock) -> Array:
        negatives = np.reshape(block.totals.factor, (-1, 1)) * self._of_class(block, NEGATIVE)
        sums: Array = self._of_class(block, POSITIVE) + negatives
        return sums

    def _of_class(self, block: SortedBlock, side: int) -> Array:
        if np.isnan(self.line.level[block.slices]).all():
            return np.full((block.count, len(_Sums._fields)), np.nan)
        rows, span = block.classes[side], block.spans[side]
        log_odds = self.log_odds(rows.keys)
        offsets, margins = self.line.margins(span.spread(block.slices), log_odds, side)
        odds = np.exp(-abs(margins))  # of the less likely class, which cannot overflow
        likelier = 1 / (1 + odds)
        missed = np.where(margins > 0, odds * likelier, likelier)
        loss = np.log1p(odds) - np.minimum(margins, 0)
        terms = [loss, missed if side == POSITIVE else -missed, odds * likelier * likelier]
        if (weight_sum := rows.column(WEIGHT_SUM)) is not None:
            terms = [term * weight_sum for term in terms]
        loss, residual, curvature = terms
        tilted = curvature * offsets
        terms = [loss, residual, residual * offsets, curvature, tilted, tilted * offsets]
        return np.column_stack([span.sum(term) for term in terms])

    def finish(self, parts: Array, by_slice: Segments, totals: Totals) -> _Sums:
        return _Sums._make(by_slice.sum(parts).T)


def solve(
    sweep: Callable[[Reducer[Any, Any]], Any], totals: Totals, are_logits: bool, fits_slope: bool
) -> Solution:
    """Undefined where no finite line is best. A step that raises the loss is halved."""
    ranges = sweep(Extent())
    highest, lowest = map(Probabilities(are_logits).log_odds, (ranges.first, ranges.last))
    width = highest - lowest
    is_open = np.isfinite(width) & totals.has_both_classes
    if fits_slope:
        is_open &= ~ranges.are_separated
    # The classes' extremes straddle the stretch that decides the fit, whatever lies beyond it.
    inner = np.fmax(ranges.pos_first, ranges.neg_first), np.fmin(ranges.pos_last, ranges.neg_last)
    centre = np.mean([Probabilities(are_logits).log_odds(key) for key in inner], axis=0)
    level = np.log(totals.pos.weight_sum / (totals.factor * totals.neg.weight_sum))
    trial = best = CalibrationLine(level, np.full(len(level), 0.0 if fits_slope else 1.0), centre)
    if not fits_slope:  # start from the scores as they are, if the answer can lie there
        trial = best = best._replace(level=np.clip(centre, level - width, level + width))
    least_loss, step = np.full(len(level), np.inf), np.zeros((2, len(level)))
    found = blank(Solution(best, level), np.ones(len(level), bool))
    for _ in range(_MOST_STEPS):
        if not is_open.any():
            break
        sums = sweep(_Likelihood(are_logits, blank(trial, ~is_open)))
        is_better = sums.loss <= least_loss * (1 + _ROUNDING)
        centred, newton, information = _newton(trial, sums, width, fits_slope)
        best, step = choose(is_better, (centred, newton), (best, step / 2))
        least_loss = np.where(is_better, sums.loss, least_loss)
        trial = CalibrationLine(best.level + step[0], best.slope + step[1], best.centre)
        spread = np.sqrt(information / sums.curvature)
        size = (abs(step[0]) + abs(step[1]) * spread) / (1 + abs(best.slope) * spread)
        is_done = is_open & is_better & (size < _TOLERANCE)
        found = choose(is_done, Solution(trial, information), found)
        is_open &= ~is_done & ~np.isnan(step[0] + step[1])
    return found


def _newton(
    line: CalibrationLine, sums: _Sums, width: Array, fits_slope: bool
) -> tuple[CalibrationLine, Array, Array]:
    """The same line about the centre that makes its two steps independent; the steps; and the
    information on the coefficient that is wanted."""
    if not fits_slope:
        # The answer lies within the scores' range, and the curvature may be all but zero.
        step = np.clip(np.nan_to_num(sums.residual / sums.curvature), -width - 1, width + 1)
        return line, np.stack((step, np.zeros(len(step)))), sums.curvature
    shift = sums.curvature_x / sums.curvature
    information = sums.curvature_xx - shift * sums.curvature_x
    steps = sums.residual / sums.curvature, (sums.residual_x - shift * sums.residual) / information
    centred = CalibrationLine(line.level + line.slope * shift, line.slope, line.centre + shift)
    return centred, np.stack(steps), information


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

    def whole(self, block: SortedBlock) -> Array:
        """As for a reducer."""
        with np.errstate(all="ignore"):
            return self.fit(lambda reducer: reducer.whole(block), block.totals).value


class ObservedOverExpected(CalibrationMeasure[Array]):
    """The positives over the sum of the probabilities, which is its detail."""

    def fit(self, sweep: Sweep, totals: Totals) -> Fit[Array]:
        expected = sweep(MeanProbability(self.are_logits)) * totals.weight_sum
        return Fit(np.where(expected > 0, totals.pos.weight_sum / expected, np.nan), expected)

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
        pos, neg = totals.pos.weight_sum, totals.factor * totals.neg.weight_sum
        by_class = np.log1p(neg / pos), np.log1p(pos / neg)
        constant = _ConstantLoss(by_class, pos * by_class[0] + neg * by_class[1])
        return Fit(sweep(LogLoss(self.are_logits)) * totals.weight_sum / constant.total, constant)

    def effects(self, fit: Fit[_ConstantLoss], slices: Array, keys: Array, side: int) -> Array:
        allowed = (fit.value * fit.detail.by_class[side])[slices]
        losses = LogLoss(self.are_logits).loss(keys, side)
        effects: Array = (losses - allowed) / fit.detail.total[slices]
        return effects


class Slope(CalibrationMeasure[Solution]):
    """Of a logistic regression of the label on the score's log-odds."""

    def fit(self, sweep: Sweep, totals: Totals) -> Fit[Solution]:
        found = solve(sweep, totals, self.are_logits, fits_slope=True)
        return Fit(found.line.slope, found)

    def effects(self, fit: Fit[Solution], slices: Array, keys: Array, side: int) -> Array:
        offsets, residuals = fit.detail.line.errors(slices, self.log_odds(keys), side)
        effects: Array = residuals * offsets / fit.detail.information[slices]
        return effects


class Intercept(CalibrationMeasure[Solution]):
    """Of the same regression with its slope held at 1: calibration in the large."""

    def fit(self, sweep: Sweep, totals: Totals) -> Fit[Solution]:
        found = solve(sweep, totals, self.are_logits, fits_slope=False)
        return Fit(found.line.level - found.line.centre, found)

    def effects(self, fit: Fit[Solution], slices: Array, keys: Array, side: int) -> Array:
        _, residuals = fit.detail.line.errors(slices, self.log_odds(keys), side)
        effects: Array = residuals / fit.detail.information[slices]
        return effects


class CalibrationError(CalibrationMeasure[Bins]):
    """The weighted gap between each bin's mean score and its share of positives.

    The bins are of equal width, as in get_ECE_equal_width of the R package CalibratR.
    """

    def fit(self, sweep: Sweep, totals: Totals) -> Fit[Bins]:
        bins = sweep(TenBins(self.are_logits))
        return Fit(np.abs(bins.observed - bins.expected).sum(1) / bins.weight_sum.sum(1), bins)

    def effects(self, fit: Fit[Bins], slices: Array, keys: Array, side: int) -> Array:
        weight_sum, observed, expected = fit.detail
        signs: Number = np.where(observed >= expected, 1, -1)
        signs = signs[slices, TenBins(self.are_logits).bin_of(keys)]
        residuals = (side == POSITIVE) - self.probability(keys)
        effects: Array = (signs * residuals - fit.value[slices]) / weight_sum.sum(1)[slices]
        return effects
