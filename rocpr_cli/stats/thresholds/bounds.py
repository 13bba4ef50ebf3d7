"""Rules that choose the best threshold meeting a bound on a rate, and that threshold's interval.

Thresholds are *keys*: the scores negated, so that the most positive row sorts first. So a later
threshold flags more rows, and "the first" is the one that flags fewest.
"""

from fractions import Fraction
from math import lcm
from typing import NamedTuple

import numpy as np

from rocpr_cli.request.points import Point
from rocpr_cli.stats.core.columns import map_columns, row_of
from rocpr_cli.stats.core.reducer import Reducer
from rocpr_cli.stats.core.segments import NOWHERE, Array, Number, Segments
from rocpr_cli.stats.core.sorted_blocks import Cuts, SortedBlock
from rocpr_cli.stats.core.sums import NEGATIVE, POSITIVE, ROWS, Totals
from rocpr_cli.stats.inference.wilson import DesignEffects, rate_interval
from rocpr_cli.stats.measures.formulas import measure_at_threshold
from rocpr_cli.stats.thresholds.choice import (
    EXACT_FLOATS,
    ROUNDING,
    Candidate,
    ChosenThreshold,
    Rule,
    pick_candidates,
    threshold_at,
)

# A bound on these is met from some threshold onwards, and on the others up to some threshold.
_RISING_RATES = ("recall", "npv")


class BoundLine(NamedTuple):
    """A bound as a linear inequality, which unlike a rate can be checked in exact integers.

    The fields are coefficients, and the bound is met where

        tp × TP + fp × FP + pos × positives + neg × negatives + constant ≥ 0
    """

    tp: Number = 0
    fp: Number = 0
    pos: Number = 0
    neg: Number = 0
    constant: Number = 0


class Bound(Rule):
    """A rule that takes the highest recall among the thresholds that meet a bound on `measure`."""

    measure: str
    is_ceiling = False  # whether the measure is better when lower
    flags_fewest = False  # whether the first threshold that meets the bound wins instead

    def __init__(self, bound: Fraction) -> None:
        self.bound = bound

    def line(self, bound: Number, scale: Number) -> BoundLine:
        """Return the bound as an inequality. `scale` is the factor on the negatives' weight."""
        raise NotImplementedError

    def meets(self, tp: Array, fp: Array, segments: Segments, totals: Totals) -> Array:
        """Return whether each threshold meets the bound: exactly, or if weighted, to rounding."""
        pos = segments.broadcast(totals.pos.weight_sum)
        neg = segments.broadcast(totals.neg.weight_sum)
        if totals.is_exact:
            return self._meets_exactly(tp, fp, pos, neg, totals.scale)
        line = self.line(float(self.bound), segments.broadcast(totals.factor))
        offset = line.pos * pos + line.neg * neg + line.constant
        magnitude = abs(line.tp) * tp + abs(line.fp) * fp + abs(offset)
        is_met: Array = line.tp * tp + line.fp * fp + offset >= -ROUNDING * magnitude
        return is_met

    def _meets_exactly(self, tp: Array, fp: Array, pos: Array, neg: Array, scale: Number) -> Array:
        """Check the bound with integer coefficients, using Python's ints where floats may round."""
        terms = list(map(Fraction, self.line(self.bound, scale)))
        denominator = lcm(*(term.denominator for term in terms))
        integer_line = BoundLine._make(int(term * denominator) for term in terms)
        line = BoundLine._make(map(float, integer_line))
        offset = line.pos * pos + line.neg * neg + line.constant
        margin = line.tp * tp + line.fp * fp + offset
        is_met: Array = margin >= 0
        magnitude = abs(line.tp) * pos + abs(line.fp) * neg + abs(offset)
        if magnitude.max() >= EXACT_FLOATS:
            counts = np.broadcast_arrays(tp, fp, pos, neg, 1)
            for index in (abs(margin) <= ROUNDING * magnitude).nonzero()[0]:
                factors = zip(integer_line, counts, strict=True)
                is_met[index] = sum(factor * int(column[index]) for factor, column in factors) >= 0
        return is_met

    def steps_meeting_bound(self, block: SortedBlock) -> Array:
        """Return a mask of the block's steps that meet the bound."""
        return self.meets(block.steps.tp, block.steps.fp, block.cuts.segments, block.totals)

    def step_values(self, block: SortedBlock) -> Array:
        """Return the bounded measure at each of the block's steps."""
        totals = map_columns(block.cuts.segments.broadcast, block.totals)
        values: Array = measure_at_threshold(
            self.measure, block.steps.tp, block.steps.fp, totals, np.nan
        )
        return values

    def _best(self, values: Array, segments: Segments) -> Array:
        return segments.min(values) if self.is_ceiling else segments.max(values)

    def choose(self, block: SortedBlock) -> ChosenThreshold:
        meets_bound = self.steps_meeting_bound(block)
        if block.is_candidate is not None:
            meets_bound = meets_bound & block.is_candidate
        hits = block.cuts.segments.find(meets_bound)
        chosen = threshold_at(block, block.cuts, hits.first if self.flags_fewest else hits.last)
        if hits.counts.all():
            return chosen
        return chosen._replace(reach=self._best(self.step_values(block), block.cuts.segments))

    def best_candidates(self, candidates: ChosenThreshold, by_slice: Segments) -> Array:
        """Return the index of each slice's best candidate among those of its blocks."""
        if self.flags_fewest:
            return by_slice.find(candidates.exists).first
        tp = candidates.pos.rows
        return by_slice.find(tp == by_slice.broadcast(by_slice.max(tp))).first

    def finish(self, candidates: Candidate, by_slice: Segments, totals: Totals) -> ChosenThreshold:
        best = self.best_candidates(candidates.threshold, by_slice)
        chosen = pick_candidates(candidates, by_slice, best)
        best_attained = self._best(candidates.threshold.reach, by_slice)
        return chosen._replace(reach=np.where(chosen.exists, np.nan, best_attained))


class Precision(Bound):
    """The highest recall with a precision of at least the bound."""

    measure = "precision"

    def line(self, bound: Number, scale: Number) -> BoundLine:
        return BoundLine(tp=1 - bound, fp=-bound * scale)


class FalsePositiveRate(Bound):
    """The highest recall with an FPR of at most the bound."""

    measure = "fpr"
    is_ceiling = True

    def line(self, bound: Number, scale: Number) -> BoundLine:
        return BoundLine(fp=-1, neg=bound)


class Specificity(FalsePositiveRate):
    """The highest recall with a specificity of at least the bound."""

    measure = "specificity"
    is_ceiling = False

    def __init__(self, bound: Fraction) -> None:
        super().__init__(1 - bound)


class PrecisionFloor(Bound):
    """The highest recall with a lower confidence bound on precision of at least the bound."""

    def __init__(self, bound: Fraction, z: float, effects: DesignEffects) -> None:
        super().__init__(bound)
        self.z = z
        self.effects = effects

    def for_slice(self, index: int) -> "PrecisionFloor":
        return PrecisionFloor(self.bound, self.z, row_of(self.effects, index))

    def quantile(self, totals: Totals) -> Number:
        """Return z, enlarged to allow for trying every threshold.

        A running z-score passes z somewhere with a chance of about φ(z) (1 / z + z L / 2), where L
        is the log of the number of rows (after Miller and Siegmund 1982).
        """
        z = self.z
        rows = np.nan_to_num(totals.pos.effective_rows) + np.nan_to_num(totals.neg.effective_rows)
        log_rows = np.log(np.maximum(rows, 1))
        adjusted_z: Number = z
        for _ in range(8):  # fixed-point iteration
            density_ratio = np.maximum(z / adjusted_z + z * adjusted_z * log_rows / 2, 1)
            adjusted_z = np.sqrt(z * z + 2 * np.log(density_ratio))
        return adjusted_z

    def step_values(self, block: SortedBlock) -> Array:
        """Return the lower confidence bound on precision at each of the block's steps."""
        cuts, segments = block.cuts, block.cuts.segments
        pos = block.flagged_sums(POSITIVE, cuts.pos_end, segments)
        neg = block.flagged_sums(NEGATIVE, cuts.neg_end, segments)
        block_effects = map_columns(block.for_segments, self.effects)
        by_segment = block.totals, self.quantile(block.totals), block_effects
        totals, z, effects = map_columns(segments.broadcast, by_segment)
        lower_bounds: Array = rate_interval("precision", pos, neg, totals, z, effects).low
        return lower_bounds

    def steps_meeting_bound(self, block: SortedBlock) -> Array:
        return self.step_values(block) >= float(self.bound)


class Recall(Bound):
    """The first threshold at which recall is at least the bound."""

    flags_fewest = True

    def line(self, bound: Number, scale: Number) -> BoundLine:
        return BoundLine(tp=1, pos=-bound)

    def steps_meeting_bound(self, block: SortedBlock) -> Array:
        if self.bound < 1:
            return super().steps_meeting_bound(block)
        # Finding every positive is a matter of rows, however light the last of them is.
        cuts = block.cuts
        flagged_positives = block.cumulative(POSITIVE, cuts.pos_end, cuts.segments, ROWS)
        has_all: Array = flagged_positives == cuts.segments.broadcast(block.totals.pos.rows)
        return has_all

    def choose(self, block: SortedBlock) -> ChosenThreshold:
        hits = block.cuts.segments.find(self.steps_meeting_bound(block))
        return threshold_at(block, block.cuts, hits.first)


class NegativePredictiveValue(Bound):
    """The first threshold that leaves some rows unflagged, with an NPV of at least the bound."""

    measure = "npv"
    flags_fewest = True

    def line(self, bound: Number, scale: Number) -> BoundLine:
        return BoundLine(tp=bound, fp=(bound - 1) * scale, pos=-bound, neg=(1 - bound) * scale)

    def steps_meeting_bound(self, block: SortedBlock) -> Array:
        is_met: Array = super().steps_meeting_bound(block) & ~np.isnan(self.step_values(block))
        return is_met


class TopRows(Bound):
    """The last threshold that flags no more than a number, or a share, of the rows."""

    is_ceiling = True
    needs_both_classes = False

    def __init__(self, bound: Fraction, is_share: bool) -> None:
        super().__init__(bound)
        self.is_share = is_share

    def line(self, bound: Number, scale: Number) -> BoundLine:
        if self.is_share:
            return BoundLine(tp=-1, fp=-scale, pos=bound, neg=bound * scale)
        return BoundLine(tp=-1, fp=-scale, constant=bound)

    def _within_budget(self, block: SortedBlock, cuts: Cuts) -> tuple[Array, Array]:
        """Return whether each cut is within the bound, and the least that each segment flags."""
        tp = block.cumulative(POSITIVE, cuts.pos_end, cuts.segments)
        fp = block.cumulative(NEGATIVE, cuts.neg_end, cuts.segments)
        firsts = cuts.segments.firsts
        least_flagged = tp[firsts] + block.totals.factor * fp[firsts]
        return self.meets(tp, fp, cuts.segments, block.totals), least_flagged

    def choose(self, block: SortedBlock) -> ChosenThreshold:
        # In most blocks of a large slice every threshold fits or none does, as its ends show.
        end_keys = np.column_stack((block.first_keys, block.last_keys)).ravel()
        cuts = block.cuts_at(end_keys, Segments.equal(block.count, 2))
        fits, least_flagged = self._within_budget(block, cuts)
        if (fits[::2] & ~fits[1::2]).any():
            cuts = block.every_cut()
            fits, _ = self._within_budget(block, cuts)
        chosen = threshold_at(block, cuts, cuts.segments.find(fits).last)
        return chosen._replace(reach=least_flagged)

    def best_candidates(self, candidates: ChosenThreshold, by_slice: Segments) -> Array:
        return by_slice.find(candidates.exists).last


class _PlausibleKeys(NamedTuple):
    """The key of each segment's first (for a rising rate) or last threshold to meet a bound."""

    surely: Array  # where all of the rate's interval meets the bound
    possibly: Array  # where any of it does
    after_possibly: Array  # the next key in the segment
    first_key: Array  # of the segment


class ThresholdRange(Reducer[_PlausibleKeys, tuple[Array, Array]]):
    """The confidence interval of a threshold that meets a bound, as its first and last key.

    It runs between the threshold at which the rate's whole interval meets the bound and the one at
    which any of it does. For recall and FPR, that is Woodruff's (1952) interval for a quantile,
    with Wilson's bounds. An end that the rows cannot bound is infinite.
    """

    def __init__(self, point: Point, z: float, effects: DesignEffects) -> None:
        self.measure = point.kind
        self.bound = float(point.numbers[0])
        self.z = z
        self.effects = effects

    def per_block(self, block: SortedBlock) -> _PlausibleKeys:
        cuts = block.every_cut()
        segments = cuts.segments
        pos = block.flagged_sums(POSITIVE, cuts.pos_end, segments)
        neg = block.flagged_sums(NEGATIVE, cuts.neg_end, segments)
        by_segment = block.totals, map_columns(block.for_segments, self.effects)
        totals, effects = map_columns(segments.broadcast, by_segment)
        _, low, high = rate_interval(self.measure, pos, neg, totals, self.z, effects)
        masks = low >= self.bound, high >= self.bound
        if self.measure == "fpr":
            masks = high <= self.bound, low <= self.bound
        is_rising = self.measure in _RISING_RATES
        surely, possibly = (
            hits.first if is_rising else hits.last for hits in map(segments.find, masks)
        )
        following = np.where(possibly + 1 < segments.ends, possibly + 1, NOWHERE)

        def keys_at(positions: Array) -> Array:
            return np.where(positions == NOWHERE, np.nan, cuts.keys[positions])

        return _PlausibleKeys(
            keys_at(surely), keys_at(possibly), keys_at(following), block.first_keys
        )

    def finish(
        self, partials: _PlausibleKeys, by_slice: Segments, totals: Totals
    ) -> tuple[Array, Array]:
        if self.measure in _RISING_RATES:
            first, last = by_slice.min(partials.possibly), by_slice.min(partials.surely)
            first = np.where(first == partials.first_key[by_slice.firsts], np.nan, first)
        else:
            first = by_slice.max(partials.surely)
            # The range ends at the key after the last possible one, which may be in a later block.
            last_possible = by_slice.broadcast(by_slice.max(partials.possibly))
            beyond = np.where(
                partials.possibly == last_possible, partials.after_possibly, partials.first_key
            )
            last = by_slice.min(np.where(beyond > last_possible, beyond, np.nan))
        return np.where(np.isnan(first), -np.inf, first), np.where(np.isnan(last), np.inf, last)
