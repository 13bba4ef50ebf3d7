"""Thresholds that do their best while meeting a bound on a rate, and their intervals.

It runs from where the rate's interval surely meets the bound to where it possibly does. For recall
and FPR, that is Woodruff's (1952) interval for a quantile, with Wilson's bounds.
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
from rocpr_cli.stats.measures.formulas import at_point
from rocpr_cli.stats.thresholds.choice import (
    EXACT_FLOATS,
    ROUNDING,
    ChosenThreshold,
    Offer,
    Rule,
    accept,
    threshold_at,
)

# These pick the first threshold that meets the bound, and the others the last.
_RISING = ("recall", "npv")


class BoundLine(NamedTuple):
    """A bound is met where this weighted sum of counts is 0 or more."""

    tp: Number = 0
    fp: Number = 0
    pos: Number = 0
    neg: Number = 0
    constant: Number = 0


class Bound(Rule):
    """The highest recall among the thresholds that meet a bound on `measure`."""

    measure: str
    is_ceiling = False
    flags_fewest = False  # and not the highest recall

    def __init__(self, bound: Fraction) -> None:
        self.bound = bound

    def line(self, bound: Number, scale: Number) -> BoundLine:
        raise NotImplementedError

    def meets(self, tp: Array, fp: Array, segments: Segments, totals: Totals) -> Array:
        pos, neg = segments.spread(totals.pos.weight_sum), segments.spread(totals.neg.weight_sum)
        if totals.is_exact:
            return self._meets_exactly(tp, fp, pos, neg, totals.scale)
        line = self.line(float(self.bound), segments.spread(totals.factor))
        rest = line.pos * pos + line.neg * neg + line.constant
        size = abs(line.tp) * tp + abs(line.fp) * fp + abs(rest)
        is_met: Array = line.tp * tp + line.fp * fp + rest >= -ROUNDING * size
        return is_met

    def _meets_exactly(self, tp: Array, fp: Array, pos: Array, neg: Array, scale: Number) -> Array:
        terms = list(map(Fraction, self.line(self.bound, scale)))
        common = lcm(*(term.denominator for term in terms))
        whole = BoundLine._make(int(term * common) for term in terms)
        line = BoundLine._make(map(float, whole))
        rest = line.pos * pos + line.neg * neg + line.constant
        room = line.tp * tp + line.fp * fp + rest
        is_met: Array = room >= 0
        span = abs(line.tp) * pos + abs(line.fp) * neg + abs(rest)
        if span.max() >= EXACT_FLOATS:
            counts = np.broadcast_arrays(tp, fp, pos, neg, 1)
            for at in (abs(room) <= ROUNDING * span).nonzero()[0]:
                is_met[at] = sum(w * int(c[at]) for w, c in zip(whole, counts, strict=True)) >= 0
        return is_met

    def met(self, block: SortedBlock) -> Array:
        return self.meets(block.steps.tp, block.steps.fp, block.cuts.segments, block.totals)

    def values(self, block: SortedBlock) -> Array:
        """The bounded measure at each step."""
        totals = map_columns(block.cuts.segments.spread, block.totals)
        values: Array = at_point(self.measure, block.steps.tp, block.steps.fp, totals, np.nan)
        return values

    def _best(self, values: Array, segments: Segments) -> Array:
        return segments.min(values) if self.is_ceiling else segments.max(values)

    def choose(self, block: SortedBlock) -> ChosenThreshold:
        is_met = self.met(block) if block.candidates is None else self.met(block) & block.candidates
        met = block.cuts.segments.find(is_met)
        chosen = threshold_at(block, block.cuts, met.first if self.flags_fewest else met.last)
        if met.times.all():
            return chosen
        return chosen._replace(reach=self._best(self.values(block), block.cuts.segments))

    def best_offers(self, offered: ChosenThreshold, by_slice: Segments) -> Array:
        if self.flags_fewest:
            return by_slice.find(offered.exists).first
        found = offered.pos.rows
        return by_slice.find(found == by_slice.spread(by_slice.max(found))).first

    def finish(self, parts: Offer, by_slice: Segments, totals: Totals) -> ChosenThreshold:
        chosen = accept(parts, by_slice, self.best_offers(parts.threshold, by_slice))
        reach = self._best(parts.threshold.reach, by_slice)
        return chosen._replace(reach=np.where(chosen.exists, np.nan, reach))


class Precision(Bound):
    """Precision is at least the bound."""

    measure = "precision"

    def line(self, bound: Number, scale: Number) -> BoundLine:
        return BoundLine(tp=1 - bound, fp=-bound * scale)


class FalsePositiveRate(Bound):
    """FPR is at most the bound."""

    measure = "fpr"
    is_ceiling = True

    def line(self, bound: Number, scale: Number) -> BoundLine:
        return BoundLine(fp=-1, neg=bound)


class Specificity(FalsePositiveRate):
    """Specificity is at least the bound."""

    measure = "specificity"
    is_ceiling = False

    def __init__(self, bound: Fraction) -> None:
        super().__init__(1 - bound)


class PrecisionFloor(Bound):
    """The lower end of precision's interval is at least the bound, though all are tried."""

    def __init__(self, bound: Fraction, z: float, effects: DesignEffects) -> None:
        super().__init__(bound)
        self.z = z
        self.effects = effects

    def for_slice(self, index: int) -> "PrecisionFloor":
        return PrecisionFloor(self.bound, self.z, row_of(self.effects, index))

    def quantile(self, totals: Totals) -> Number:
        """The larger z at which the bound holds, whichever threshold meets it.

        A running z-score passes z somewhere with a chance of about φ(z) (1 / z + z L / 2), where L
        is the log of the number of rows (after Miller and Siegmund 1982).
        """
        z = self.z
        rows = np.nan_to_num(totals.pos.effective_rows) + np.nan_to_num(totals.neg.effective_rows)
        span = np.log(np.maximum(rows, 1))
        wider: Number = z
        for _ in range(8):
            wider = np.sqrt(z * z + 2 * np.log(np.maximum(z / wider + z * wider * span / 2, 1)))
        return wider

    def values(self, block: SortedBlock) -> Array:
        cuts, segments = block.cuts, block.cuts.segments
        pos = block.flagged(POSITIVE, cuts.pos_end, segments)
        neg = block.flagged(NEGATIVE, cuts.neg_end, segments)
        own = block.totals, self.quantile(block.totals), map_columns(block.own, self.effects)
        totals, z, effects = map_columns(segments.spread, own)
        floors: Array = rate_interval("precision", pos, neg, totals, z, effects).low
        return floors

    def met(self, block: SortedBlock) -> Array:
        return self.values(block) >= float(self.bound)


class Recall(Bound):
    """The first threshold at which recall is at least the bound."""

    flags_fewest = True

    def line(self, bound: Number, scale: Number) -> BoundLine:
        return BoundLine(tp=1, pos=-bound)

    def met(self, block: SortedBlock) -> Array:
        if self.bound < 1:
            return super().met(block)
        # Finding every positive is a matter of rows, however light the last of them is.
        cuts = block.cuts
        found = block.through(POSITIVE, cuts.pos_end, cuts.segments, ROWS)
        has_all: Array = found == cuts.segments.spread(block.totals.pos.rows)
        return has_all

    def choose(self, block: SortedBlock) -> ChosenThreshold:
        return threshold_at(block, block.cuts, block.cuts.segments.find(self.met(block)).first)


class NegativePredictiveValue(Bound):
    """The first threshold that passes some rows, with an NPV of at least the bound."""

    measure = "npv"
    flags_fewest = True

    def line(self, bound: Number, scale: Number) -> BoundLine:
        return BoundLine(tp=bound, fp=(bound - 1) * scale, pos=-bound, neg=(1 - bound) * scale)

    def met(self, block: SortedBlock) -> Array:
        is_met: Array = super().met(block) & ~np.isnan(self.values(block))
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

    def _fits(self, block: SortedBlock, cuts: Cuts) -> tuple[Array, Array]:
        """Whether each cut is within the bound, and how much each segment's first one flags."""
        tp = block.through(POSITIVE, cuts.pos_end, cuts.segments)
        fp = block.through(NEGATIVE, cuts.neg_end, cuts.segments)
        firsts = cuts.segments.firsts
        fewest = tp[firsts] + block.totals.factor * fp[firsts]
        return self.meets(tp, fp, cuts.segments, block.totals), fewest

    def choose(self, block: SortedBlock) -> ChosenThreshold:
        # In most bands of a large slice every threshold fits or none does, as its ends show.
        ends = np.column_stack((block.first_keys, block.last_keys)).ravel()
        cuts = block.cuts_at(ends, Segments.equal(block.count, 2))
        fits, fewest = self._fits(block, cuts)
        if (fits[::2] & ~fits[1::2]).any():
            cuts = block.every_cut()
            fits, _ = self._fits(block, cuts)
        return threshold_at(block, cuts, cuts.segments.find(fits).last)._replace(reach=fewest)

    def best_offers(self, offered: ChosenThreshold, by_slice: Segments) -> Array:
        return by_slice.find(offered.exists).last


class _Meeting(NamedTuple):
    """Where a segment's first or last threshold to meet the bound is; NaN if none does."""

    surely: Array
    possibly: Array
    after_possibly: Array  # the next key in the segment
    first_key: Array


class ThresholdRange(Reducer[_Meeting, tuple[Array, Array]]):
    """The first and the last plausible key. An end that the rows cannot bound is infinite."""

    def __init__(self, point: Point, z: float, effects: DesignEffects) -> None:
        self.measure = point.kind
        self.bound = float(point.numbers[0])
        self.z = z
        self.effects = effects

    def of(self, block: SortedBlock) -> _Meeting:
        cuts = block.every_cut()
        segments = cuts.segments
        pos = block.flagged(POSITIVE, cuts.pos_end, segments)
        neg = block.flagged(NEGATIVE, cuts.neg_end, segments)
        own = block.totals, map_columns(block.own, self.effects)
        totals, effects = map_columns(segments.spread, own)
        _, low, high = rate_interval(self.measure, pos, neg, totals, self.z, effects)
        masks = low >= self.bound, high >= self.bound
        if self.measure == "fpr":
            masks = high <= self.bound, low <= self.bound
        hits_of = map(segments.find, masks)
        surely, possibly = (one.first if self.measure in _RISING else one.last for one in hits_of)
        following = np.where(possibly + 1 < segments.ends, possibly + 1, NOWHERE)
        keys = (np.where(at == NOWHERE, np.nan, cuts.keys[at]) for at in (surely, possibly))
        after = np.where(following == NOWHERE, np.nan, cuts.keys[following])
        return _Meeting._make((*keys, after, block.first_keys))

    def finish(self, parts: _Meeting, by_slice: Segments, totals: Totals) -> tuple[Array, Array]:
        if self.measure in _RISING:
            first, last = by_slice.min(parts.possibly), by_slice.min(parts.surely)
            first = np.where(first == parts.first_key[by_slice.firsts], np.nan, first)
        else:
            first = by_slice.max(parts.surely)
            reached = by_slice.spread(by_slice.max(parts.possibly))
            beyond = np.where(parts.possibly == reached, parts.after_possibly, parts.first_key)
            last = by_slice.min(np.where(beyond > reached, beyond, np.nan))
        return np.where(np.isnan(first), -np.inf, first), np.where(np.isnan(last), np.inf, last)
