"""Measures of calibration, and the logistic regression behind the slope and the intercept.

Those two have no closed form, so a measure here is given a `sweep` function, and passes over the
sorted rows as often as it needs. The rows hold *keys*: the scores negated, so that the most
positive row sorts first.
"""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from rocpr_cli.stats.core.columns import choose, nan_where
from rocpr_cli.stats.core.reducer import Reducer
from rocpr_cli.stats.core.segments import Array, Number, Segments
from rocpr_cli.stats.core.sorted_blocks import SortedBlock
from rocpr_cli.stats.core.sums import NEGATIVE, POSITIVE, WEIGHT_SUM, Totals
from rocpr_cli.stats.measures.distribution import KeyRangeReducer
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

Sweep = Callable[[Reducer[Any, Any]], Any]  # runs a reducer over all the rows
Detail = TypeVar("Detail")


class CalibrationLine(NamedTuple):
    """Each slice's logistic model: fitted log-odds are `level + slope * (x - centre)`.

    x is the log-odds of the score. The centre keeps the sums small.
    """

    level: Array
    slope: Array
    centre: Array

    def margins(self, slices: Array, log_odds: Array, class_index: int) -> tuple[Array, Array]:
        """Return each row's x - centre, and the fitted log-odds of its own class."""
        offsets = log_odds - self.centre[slices]
        fitted = self.level[slices] + self.slope[slices] * offsets
        return offsets, fitted if class_index == POSITIVE else -fitted

    def residuals(self, slices: Array, log_odds: Array, class_index: int) -> tuple[Array, Array]:
        """Return each row's x - centre, and its residual: the label less the fitted probability."""
        offsets, margins = self.margins(slices, log_odds, class_index)
        return offsets, (1 if class_index == POSITIVE else -1) / (1 + np.exp(margins))


class LogisticFit(NamedTuple):
    """The fitted line, and the information (1 / glm's variance) on the wanted coefficient."""

    line: CalibrationLine
    information: Array


class _LikelihoodSums(NamedTuple):
    """The negative log-likelihood, its gradient (`residual`) and its Hessian (`curvature`).

    Each `x` in a name means that the terms are multiplied by x - centre.
    """

    loss: Array
    residual: Array
    residual_x: Array
    curvature: Array
    curvature_x: Array
    curvature_xx: Array


class _Likelihood(Probabilities, Reducer[Array, _LikelihoodSums]):
    """The sums that a Newton step needs, at one line for each slice. A NaN line is skipped."""

    def __init__(self, are_logits: bool, line: CalibrationLine) -> None:
        super().__init__(are_logits)
        self.line = line

    def per_block(self, block: SortedBlock) -> Array:
        negatives = np.reshape(block.totals.factor, (-1, 1)) * self._of_class(block, NEGATIVE)
        sums: Array = self._of_class(block, POSITIVE) + negatives
        return sums

    def _of_class(self, block: SortedBlock, class_index: int) -> Array:
        if np.isnan(self.line.level[block.slices]).all():
            return np.full((block.count, len(_LikelihoodSums._fields)), np.nan)
        rows, segments = block.classes[class_index], block.class_segments[class_index]
        log_odds = self.log_odds(rows.keys)
        slices = segments.broadcast(block.slices)
        offsets, margins = self.line.margins(slices, log_odds, class_index)
        odds = np.exp(-abs(margins))  # of the less likely class, which cannot overflow
        likelier = 1 / (1 + odds)
        wrong_probability = np.where(margins > 0, odds * likelier, likelier)
        loss = np.log1p(odds) - np.minimum(margins, 0)
        residual = wrong_probability if class_index == POSITIVE else -wrong_probability
        terms = [loss, residual, odds * likelier * likelier]
        if (weight_sum := rows.column(WEIGHT_SUM)) is not None:
            terms = [term * weight_sum for term in terms]
        loss, residual, curvature = terms
        curvature_x = curvature * offsets
        terms = [loss, residual, residual * offsets, curvature, curvature_x, curvature_x * offsets]
        return np.column_stack([segments.sum(term) for term in terms])

    def finish(self, partials: Array, by_slice: Segments, totals: Totals) -> _LikelihoodSums:
        return _LikelihoodSums._make(by_slice.sum(partials).T)


def fit_logistic(sweep: Sweep, totals: Totals, are_logits: bool, fits_slope: bool) -> LogisticFit:
    """Fit each slice's logistic regression of the label on the log-odds, by Newton's method.

    Each iteration is one sweep, so the fit is exact wherever the rows are kept. A step that raises
    the loss is halved. Unless `fits_slope`, the slope is held at 1. The result is NaN where no
    finite line is best.
    """
    ranges = sweep(KeyRangeReducer())
    highest, lowest = map(Probabilities(are_logits).log_odds, (ranges.first, ranges.last))
    width = highest - lowest  # of the range of log-odds
    is_active = np.isfinite(width) & totals.has_both_classes
    if fits_slope:
        is_active &= ~ranges.are_separated
    # The classes' extremes straddle the stretch that decides the fit, whatever lies beyond it.
    inner = np.fmax(ranges.pos_first, ranges.neg_first), np.fmin(ranges.pos_last, ranges.neg_last)
    centre = np.mean([Probabilities(are_logits).log_odds(key) for key in inner], axis=0)
    level = np.log(totals.pos.weight_sum / (totals.factor * totals.neg.weight_sum))
    trial = best = CalibrationLine(level, np.full(len(level), 0.0 if fits_slope else 1.0), centre)
    if not fits_slope:  # start from the scores as they are, if the answer can lie there
        trial = best = best._replace(level=np.clip(centre, level - width, level + width))
    least_loss, step = np.full(len(level), np.inf), np.zeros((2, len(level)))
    solution = nan_where(LogisticFit(best, level), np.ones(len(level), bool))
    for _ in range(_MOST_STEPS):
        if not is_active.any():
            break
        sums = sweep(_Likelihood(are_logits, nan_where(trial, ~is_active)))
        is_better = sums.loss <= least_loss * (1 + _ROUNDING)
        centred, newton_step, information = _newton_step(trial, sums, width, fits_slope)
        best, step = choose(is_better, (centred, newton_step), (best, step / 2))
        least_loss = np.where(is_better, sums.loss, least_loss)
        trial = CalibrationLine(best.level + step[0], best.slope + step[1], best.centre)
        # The step's size is relative to the line's, with the slope in units of the scores' spread.
        spread = np.sqrt(information / sums.curvature)
        step_size = (abs(step[0]) + abs(step[1]) * spread) / (1 + abs(best.slope) * spread)
        is_done = is_active & is_better & (step_size < _TOLERANCE)
        solution = choose(is_done, LogisticFit(trial, information), solution)
        is_active &= ~is_done & ~np.isnan(step[0] + step[1])
    return solution


def _newton_step(
    line: CalibrationLine, sums: _LikelihoodSums, width: Array, fits_slope: bool
) -> tuple[CalibrationLine, Array, Array]:
    """Return the recentred line, the steps in level and slope, and the coefficient's information.

    The new centre makes the Hessian diagonal, so that the two steps are independent.
    """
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
    """Each slice's estimate, and the intermediate results that its influence function needs."""

    value: Array
    detail: Detail


class CalibrationMeasure(Probabilities, Generic[Detail]):
    """A measure on which a row's influence depends only on that row's score and class."""

    def fit(self, sweep: Sweep, totals: Totals) -> Fit[Detail]:
        """Estimate the measure in every slice."""
        raise NotImplementedError

    def influences(self, fit: Fit[Detail], slices: Array, keys: Array, class_index: int) -> Array:
        """Evaluate the influence function, per unit of rescaled weight, at rows of one class.

        `slices` and `keys` give each row's slice and key.
        """
        raise NotImplementedError

    def on_whole_slices(self, block: SortedBlock) -> Array:
        """Compute the measure from one block in which every segment is a complete slice."""
        with np.errstate(all="ignore"):
            return self.fit(lambda reducer: reducer.on_whole_slices(block), block.totals).value


class ObservedOverExpected(CalibrationMeasure[Array]):
    """O/E: the weight of the positives over the expected Σwp, which is the fit's `detail`."""

    def fit(self, sweep: Sweep, totals: Totals) -> Fit[Array]:
        expected = sweep(MeanProbability(self.are_logits)) * totals.weight_sum
        return Fit(np.where(expected > 0, totals.pos.weight_sum / expected, np.nan), expected)

    def influences(self, fit: Fit[Array], slices: Array, keys: Array, class_index: int) -> Array:
        residuals = (class_index == POSITIVE) - fit.value[slices] * self.probability(keys)
        influences: Array = residuals / fit.detail[slices]
        return influences


class _ConstantLoss(NamedTuple):
    """The log loss of always predicting the prevalence."""

    by_class: tuple[Array, Array]  # of one positive, and of one negative
    total: Array  # the weighted sum over all rows


class NormalisedEntropy(CalibrationMeasure[_ConstantLoss]):
    """Log loss over that of always predicting the prevalence: 1 - sklearn's d2_log_loss_score."""

    def fit(self, sweep: Sweep, totals: Totals) -> Fit[_ConstantLoss]:
        pos, neg = totals.pos.weight_sum, totals.factor * totals.neg.weight_sum
        by_class = np.log1p(neg / pos), np.log1p(pos / neg)
        constant = _ConstantLoss(by_class, pos * by_class[0] + neg * by_class[1])
        return Fit(sweep(LogLoss(self.are_logits)) * totals.weight_sum / constant.total, constant)

    def influences(
        self, fit: Fit[_ConstantLoss], slices: Array, keys: Array, class_index: int
    ) -> Array:
        expected_losses = (fit.value * fit.detail.by_class[class_index])[slices]
        losses = LogLoss(self.are_logits).loss(keys, class_index)
        influences: Array = (losses - expected_losses) / fit.detail.total[slices]
        return influences


class Slope(CalibrationMeasure[LogisticFit]):
    """The slope of a logistic regression of the label on the score's log-odds (Cox 1958).

    It equals the coefficient of R's glm.
    """

    def fit(self, sweep: Sweep, totals: Totals) -> Fit[LogisticFit]:
        solution = fit_logistic(sweep, totals, self.are_logits, fits_slope=True)
        return Fit(solution.line.slope, solution)

    def influences(
        self, fit: Fit[LogisticFit], slices: Array, keys: Array, class_index: int
    ) -> Array:
        offsets, residuals = fit.detail.line.residuals(slices, self.log_odds(keys), class_index)
        influences: Array = residuals * offsets / fit.detail.information[slices]
        return influences


class Intercept(CalibrationMeasure[LogisticFit]):
    """The intercept of the regression in `Slope`, with the slope held at 1 (Cox 1958).

    It is also called calibration in the large.
    """

    def fit(self, sweep: Sweep, totals: Totals) -> Fit[LogisticFit]:
        solution = fit_logistic(sweep, totals, self.are_logits, fits_slope=False)
        return Fit(solution.line.level - solution.line.centre, solution)

    def influences(
        self, fit: Fit[LogisticFit], slices: Array, keys: Array, class_index: int
    ) -> Array:
        _, residuals = fit.detail.line.residuals(slices, self.log_odds(keys), class_index)
        influences: Array = residuals / fit.detail.information[slices]
        return influences


class CalibrationError(CalibrationMeasure[Bins]):
    """The expected calibration error (ECE): Σ |observed - expected positives| / Σw, over ten bins.

    The bins are of equal width, as in get_ECE_equal_width of the R package CalibratR.
    """

    def fit(self, sweep: Sweep, totals: Totals) -> Fit[Bins]:
        bins = sweep(TenBins(self.are_logits))
        return Fit(np.abs(bins.observed - bins.expected).sum(1) / bins.weight_sum.sum(1), bins)

    def influences(self, fit: Fit[Bins], slices: Array, keys: Array, class_index: int) -> Array:
        weight_sum, observed, expected = fit.detail
        signs: Number = np.where(observed >= expected, 1, -1)
        signs = signs[slices, TenBins(self.are_logits).bin_of(keys)]
        residuals = (class_index == POSITIVE) - self.probability(keys)
        influences: Array = (signs * residuals - fit.value[slices]) / weight_sum.sum(1)[slices]
        return influences
