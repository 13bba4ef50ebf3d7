"""Each row's influence on AUC and AP, from which every analytic interval follows.

A variance is the sum of squared influences (Efron 1982), as in var.linear of the R package boot.

A class's influence is `(value - centre) * scale`. Values are local to a band; AP's also need what
all later bands carry. Squares are therefore summed about each band's own mean and moved afterwards.

A sweep finds each band's values. Once all bands are known, the values are centred and scaled.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from rocpr_cli.stats.core.columns import concatenate, take
from rocpr_cli.stats.core.reducer import Reducer
from rocpr_cli.stats.core.segments import Array, Number, Segments
from rocpr_cli.stats.core.sorted_blocks import SortedBlock
from rocpr_cli.stats.core.sums import SQUARED_WEIGHT_SUM, Totals
from rocpr_cli.stats.measures import areas


class Stretches(NamedTuple):
    """One class's rows in stretches of equal value, and what each segment adds to earlier ones."""

    values: Array
    ends: Array
    segments: Segments
    carry: Array


class Effects(NamedTuple):
    """A band's stretches by class, and a term that centres them when the prevalence is fixed."""

    classes: tuple[Stretches, Stretches]
    cross: Array


class Moments(NamedTuple):
    """Of one class's values in each segment, weighted by the rows' squared weights."""

    weight: Array
    mean: Array
    squares: Array  # about that mean
    carry: Array


class BlockMoments(NamedTuple):
    """What a band adds to a variance."""

    estimate: Any
    classes: tuple[Moments, ...]
    cross: Array


class Placement(NamedTuple):
    """What turns one class's values into influences."""

    centre: Number
    scale: Number


def _moments(block: SortedBlock, side: int, stretches: Stretches) -> Moments:
    values, ends, segments, carry = stretches
    weights = block.between(side, ends, segments, SQUARED_WEIGHT_SUM)
    weight = segments.sum(weights)
    mean = np.where(weight > 0, segments.sum(values * weights) / weight, 0)
    deviations = values - segments.spread(mean)
    return Moments(weight, mean, segments.sum(deviations * deviations * weights), carry)


def carried_back(carry: Array, by_slice: Segments) -> Number:
    """What the later bands of its slice add to each part's values."""
    if len(carry) == by_slice.count:
        return 0.0
    return by_slice.sums_to_end(np.nan_to_num(carry)) - carry


class Influence(Reducer[BlockMoments, Array]):
    """Reduces to the variance of an estimate when rows are independent."""

    measure: Reducer[Any, Array]

    def effects(self, block: SortedBlock) -> Effects:
        raise NotImplementedError

    def placements(self, estimate: Array, cross: Array, totals: Totals) -> tuple[Placement, ...]:
        raise NotImplementedError

    def correction(self, rows: Array) -> Number:
        """The factor on one class's sum of squares."""
        return 1.0

    def of(self, block: SortedBlock) -> BlockMoments:
        classes, cross = self.effects(block)
        moments = tuple(_moments(block, side, stretches) for side, stretches in enumerate(classes))
        return BlockMoments(self.measure.of(block), moments, cross)

    def finish(self, parts: BlockMoments, by_slice: Segments, totals: Totals) -> Array:
        estimate = self.measure.finish(parts.estimate, by_slice, totals)
        placements = self.placements(estimate, by_slice.sum(parts.cross), totals)
        variance = np.zeros(by_slice.count)
        for side, (centre, scale) in enumerate(placements):
            weight, mean, squares, carry = parts.classes[side]
            mean = mean + carried_back(carry, by_slice)
            total = by_slice.sum(squares + weight * (mean - by_slice.spread(centre)) ** 2)
            variance += total * scale * scale * self.correction(totals.of_class(side).rows)
        return np.where(np.minimum(totals.pos.rows, totals.neg.rows) < 2, np.nan, variance)


class DeLong(Influence):
    """A row's value is how much of the other class outranks it.

    These are the placements of DeLong, DeLong and Clarke-Pearson (1988), as in pROC's delong.R.
    """

    measure = areas.Auc()

    def effects(self, block: SortedBlock) -> Effects:
        cuts, tp, fp, fp_before, gain = block.steps
        steps = cuts.segments
        # The negatives before each step, and then those after a segment's last.
        ends = steps.appended(cuts.neg_start, block.spans[1].ends)
        outranked_by = steps.appended(tp - gain, tp[steps.ends - 1])
        segments = steps.one_longer()
        if cuts.neg_start is not cuts.neg_end:
            tied = (cuts.neg_end > cuts.neg_start).nonzero()[0]
            after = tied + steps.starts.searchsorted(tied, "right")
            ends = np.insert(ends, after, cuts.neg_end[tied])
            outranked_by = np.insert(outranked_by, after, tp[tied] - gain[tied] / 2)
            segments = Segments(segments.starts + tied.searchsorted(steps.starts))
        nothing = np.zeros(block.count)
        pos = Stretches(fp + fp_before, cuts.pos_end, steps, nothing)
        return Effects((pos, Stretches(outranked_by, ends, segments, nothing)), nothing)

    def placements(self, estimate: Array, cross: Array, totals: Totals) -> tuple[Placement, ...]:
        pos, neg = totals.pos.weight_sum, totals.neg.weight_sum
        return (
            Placement(2 * neg * (1 - estimate), -0.5 / (pos * neg)),
            Placement(pos * estimate, 1 / (pos * neg)),
        )

    def correction(self, rows: Array) -> Number:
        return rows / (rows - 1)


class ApInfluence(Influence):
    """A row moves the precision at every step from its own down. The derivation is our own."""

    measure = areas.AveragePrecision()

    def effects(self, block: SortedBlock) -> Effects:
        steps, cuts, segments = block.steps, block.cuts, block.cuts.segments
        flagged = areas.flagged_weight(block)
        precision = steps.tp / flagged
        share = steps.gain / flagged
        lowered = share * precision
        raised = share - lowered
        raised_below = segments.sums_to_end(raised)
        lowered_below = segments.sums_to_end(lowered)
        nothing = np.zeros(block.count)
        pos = Stretches(
            precision + raised_below, cuts.pos_end, segments, raised_below[segments.firsts]
        )
        neg = Stretches(
            segments.appended(lowered_below, nothing),
            segments.appended(cuts.neg_end, block.spans[1].ends),
            segments.one_longer(),
            lowered_below[segments.firsts],
        )
        cross = segments.sum(raised * steps.tp) if block.totals.rescaled else nothing
        return Effects((pos, neg), cross)

    def placements(self, estimate: Array, cross: Array, totals: Totals) -> tuple[Placement, ...]:
        pos, factor = totals.pos.weight_sum, totals.factor
        return (
            Placement(estimate + cross / pos, 1 / pos),
            Placement(cross / (factor * totals.neg.weight_sum), -factor / pos),
        )


INFLUENCES: dict[str, Influence] = {"auc": DeLong(), "ap": ApInfluence()}


class BlockSummary(NamedTuple):
    """What the other bands need to know of one, for one measure. All is by segment."""

    slices: Array
    estimate: Any
    cross: Array
    carries: tuple[Array, ...]  # by class


class BlockValues(NamedTuple):
    """One class's entries in stretches of equal value, and where each segment's stretches start."""

    values: Array
    ends: Array
    starts: Array

    def placed(self, placement: Placement) -> Array:
        """The influence of a unit of each entry's weight."""
        spread = Segments(self.starts).spread
        values: Array = (self.values - spread(placement.centre)) * spread(placement.scale)
        return values.repeat(self.ends - np.concatenate(([0], self.ends[:-1])))


def sweep_block(influence: Influence, block: SortedBlock) -> tuple[BlockSummary, list[BlockValues]]:
    with np.errstate(all="ignore"):
        classes, cross = influence.effects(block)
        carries = tuple(one.carry for one in classes)
        summary = BlockSummary(block.slices, influence.measure.of(block), cross, carries)
    return summary, [BlockValues(one.values, one.ends, one.segments.starts) for one in classes]


def placements(
    influence: Influence, blocks: Sequence[BlockSummary], totals: Totals
) -> list[list[Placement]]:
    """By band and then class, given every band in order."""
    whole = concatenate(blocks)
    by_slice = Segments.of_equal_values(whole.slices)
    if by_slice.count < len(totals.pos.rows):
        totals = take(totals, whole.slices[by_slice.firsts])
    estimate = influence.measure.finish(whole.estimate, by_slice, totals)
    by_class = []
    found = influence.placements(estimate, by_slice.sum(whole.cross), totals)
    for (centre, scale), carry in zip(found, whole.carries, strict=True):
        centre = centre.take(by_slice.owners) - carried_back(carry, by_slice)
        by_class.append((centre, scale.take(by_slice.owners)))
    ends = accumulate(len(block.slices) for block in blocks)
    spans = (slice(end - len(block.slices), end) for block, end in zip(blocks, ends, strict=True))
    return [[Placement(centre[at], scale[at]) for centre, scale in by_class] for at in spans]
