"""Logistic regression of the label on the score's log-odds, in every slice at once.

Each step of Newton's method is one sweep, so the fit is exact wherever the rows are.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rocpr_cli.stats.core.band import Band
from rocpr_cli.stats.core.columns import blank, choose
from rocpr_cli.stats.core.reduce import Reducer
from rocpr_cli.stats.core.segments import Array, Segments
from rocpr_cli.stats.core.sums import MASS, NEGATIVE, POSITIVE, Totals
from rocpr_cli.stats.measures.extent import Extent
from rocpr_cli.stats.measures.probability import Probabilities

_MOST_STEPS = 100
_TOLERANCE = 1e-8  # on a step; the error that is left after it is about its square
_ROUNDING = 1e-12  # of the loss


class Line(NamedTuple):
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

    line: Line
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

    def __init__(self, are_logits: bool, line: Line) -> None:
        super().__init__(are_logits)
        self.line = line

    def of(self, band: Band) -> Array:
        negatives = np.reshape(band.totals.factor, (-1, 1)) * self._of_class(band, NEGATIVE)
        sums: Array = self._of_class(band, POSITIVE) + negatives
        return sums

    def _of_class(self, band: Band, side: int) -> Array:
        if np.isnan(self.line.level[band.slices]).all():
            return np.full((band.count, len(_Sums._fields)), np.nan)
        rows, span = band.classes[side], band.spans[side]
        log_odds = self.log_odds(rows.keys)
        offsets, margins = self.line.margins(span.spread(band.slices), log_odds, side)
        odds = np.exp(-abs(margins))  # of the less likely class, which cannot overflow
        likelier = 1 / (1 + odds)
        missed = np.where(margins > 0, odds * likelier, likelier)
        loss = np.log1p(odds) - np.minimum(margins, 0)
        terms = [loss, missed if side == POSITIVE else -missed, odds * likelier * likelier]
        if (mass := rows.column(MASS)) is not None:
            terms = [term * mass for term in terms]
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
    level = np.log(totals.pos.mass / (totals.factor * totals.neg.mass))
    trial = best = Line(level, np.full(len(level), 0.0 if fits_slope else 1.0), centre)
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
        trial = Line(best.level + step[0], best.slope + step[1], best.centre)
        spread = np.sqrt(information / sums.curvature)
        size = (abs(step[0]) + abs(step[1]) * spread) / (1 + abs(best.slope) * spread)
        is_done = is_open & is_better & (size < _TOLERANCE)
        found = choose(is_done, Solution(trial, information), found)
        is_open &= ~is_done & ~np.isnan(step[0] + step[1])
    return found


def _newton(line: Line, sums: _Sums, width: Array, fits_slope: bool) -> tuple[Line, Array, Array]:
    """The same line about the centre that makes its two steps independent; the steps; and the
    information on the coefficient that is wanted."""
    if not fits_slope:
        # The answer lies within the scores' range, and the curvature may be all but zero.
        step = np.clip(np.nan_to_num(sums.residual / sums.curvature), -width - 1, width + 1)
        return line, np.stack((step, np.zeros(len(step)))), sums.curvature
    shift = sums.curvature_x / sums.curvature
    information = sums.curvature_xx - shift * sums.curvature_x
    steps = sums.residual / sums.curvature, (sums.residual_x - shift * sums.residual) / information
    centred = Line(line.level + line.slope * shift, line.slope, line.centre + shift)
    return centred, np.stack(steps), information
