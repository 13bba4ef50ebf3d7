"""The influence functions of AUC and AP, from which their analytic variances follow.

A row's influence is how much a unit of its weight moves the estimate. The variance is the sum of
the squared weighted influences (Efron 1982), as in var.linear of the R package boot.

An influence is `(value - centre) * scale`. A block can compute its rows' raw values, but the centre
and scale are known only once all blocks are in. So `Influence` sums squares about each block's own
mean and shifts them afterwards. Paired tests and clusters need every row's influence, which they
get from `sweep_block`, then `block_standardisations`, then `BlockValues.to_influences`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rocpr_cli.stats.core.columns import concatenate, take
from rocpr_cli.stats.core.reducer import Reducer
from rocpr_cli.stats.core.segments import Array, Number, Segments
from rocpr_cli.stats.core.sorted_blocks import SortedBlock
from rocpr_cli.stats.core.sums import NEGATIVE, SQUARED_WEIGHT_SUM, Totals
from rocpr_cli.stats.measures import areas


class Stretches(NamedTuple):
    """The raw values of one class's sorted rows, stored once for each stretch that shares one."""

    values: Array
    ends: Array  # the position just past each stretch, among the class's rows
    segments: Segments  # which stretches belong to each segment of the block
    carry: Array  # what each segment adds to every value in its slice's earlier blocks


class RawInfluences(NamedTuple):
    """A block's raw values by class, and its part of AP's centring term at a fixed prevalence."""

    classes: tuple[Stretches, Stretches]
    centring: Array


class Moments(NamedTuple):
    """The moments of one class's raw values in each segment, weighted by squared sample weight."""

    weight: Array
    mean: Array
    squares: Array  # about that mean
    carry: Array


class BlockMoments(NamedTuple):
    """One block's partial result for a variance."""

    estimate: Any  # the partial result of the measure's own reducer
    classes: tuple[Moments, ...]
    centring: Array


class Standardisation(NamedTuple):
    """The centre and scale that turn one class's raw values into influences."""

    centre: Number
    scale: Number


def _moments(block: SortedBlock, class_index: int, stretches: Stretches) -> Moments:
    values, ends, segments, carry = stretches
    weights = block.stretch_sums(class_index, ends, segments, SQUARED_WEIGHT_SUM)
    total_weight = segments.sum(weights)
    mean = np.where(total_weight > 0, segments.sum(values * weights) / total_weight, 0)
    deviations = values - segments.broadcast(mean)
    return Moments(total_weight, mean, segments.sum(deviations * deviations * weights), carry)


def _later_carries(carry: Array, by_slice: Segments) -> Number:
    """Return, for each block's segment, the sum of `carry` over the later blocks of its slice."""
    if len(carry) == by_slice.count:
        return 0.0
    return by_slice.sums_to_end(np.nan_to_num(carry)) - carry


class Influence(Reducer[BlockMoments, Array]):
    """A reducer that gives the variance of a measure when rows are independent.

    A subclass defines the measure's influence function, in `raw_influences` and
    `standardisations`. The variance is NaN for a slice with fewer than two rows of either class.

    Attributes
    ----------
    measure : Reducer
        The reducer of the estimate itself, which the centring needs.
    """

    measure: Reducer[Any, Array]

    def raw_influences(self, block: SortedBlock) -> RawInfluences:
        """Return the raw values of a block's rows, before centring and scaling."""
        raise NotImplementedError

    def standardisations(
        self, estimate: Array, centring: Array, totals: Totals
    ) -> tuple[Standardisation, ...]:
        """Return each class's centre and scale, with an element for each slice."""
        raise NotImplementedError

    def sample_correction(self, rows: Array) -> Number:
        """Return the small-sample factor on the sum of squares of a class with so many rows."""
        return 1.0

    def per_block(self, block: SortedBlock) -> BlockMoments:
        classes, centring = self.raw_influences(block)
        moments = tuple(
            _moments(block, class_index, stretches) for class_index, stretches in enumerate(classes)
        )
        return BlockMoments(self.measure.per_block(block), moments, centring)

    def finish(self, partials: BlockMoments, by_slice: Segments, totals: Totals) -> Array:
        estimate = self.measure.finish(partials.estimate, by_slice, totals)
        standardisations = self.standardisations(estimate, by_slice.sum(partials.centring), totals)
        variance = np.zeros(by_slice.count)
        for class_index, (centre, scale) in enumerate(standardisations):
            weight, mean, squares, carry = partials.classes[class_index]
            mean = mean + _later_carries(carry, by_slice)
            total = by_slice.sum(squares + weight * (mean - by_slice.broadcast(centre)) ** 2)
            correction = self.sample_correction(totals.of_class(class_index).rows)
            variance += total * scale * scale * correction
        return np.where(np.minimum(totals.pos.rows, totals.neg.rows) < 2, np.nan, variance)


class DeLong(Influence):
    """The variance of AUC, by DeLong, DeLong and Clarke-Pearson (1988), as in pROC's delong.R.

    A row's raw value is its placement value before normalising: the weight of the other class that
    outranks it, with ties counting half. The positives' are doubled, to stay integers.
    """

    measure = areas.Auc()

    def raw_influences(self, block: SortedBlock) -> RawInfluences:
        cuts, tp, fp, fp_before, gain = block.steps
        step_segments = cuts.segments
        # The negatives before each step, and then those after a segment's last.
        ends = step_segments.append_to_each(cuts.neg_start, block.class_segments[NEGATIVE].ends)
        outranked_by = step_segments.append_to_each(tp - gain, tp[step_segments.ends - 1])
        segments = step_segments.each_one_longer()
        if cuts.neg_start is not cuts.neg_end:  # negatives tied with a step get their own stretch
            tied = (cuts.neg_end > cuts.neg_start).nonzero()[0]
            after = tied + step_segments.starts.searchsorted(tied, "right")
            ends = np.insert(ends, after, cuts.neg_end[tied])
            outranked_by = np.insert(outranked_by, after, tp[tied] - gain[tied] / 2)
            segments = Segments(segments.starts + tied.searchsorted(step_segments.starts))
        zeros = np.zeros(block.count)
        pos = Stretches(fp + fp_before, cuts.pos_end, step_segments, zeros)
        return RawInfluences((pos, Stretches(outranked_by, ends, segments, zeros)), zeros)

    def standardisations(
        self, estimate: Array, centring: Array, totals: Totals
    ) -> tuple[Standardisation, ...]:
        pos, neg = totals.pos.weight_sum, totals.neg.weight_sum
        return (
            Standardisation(2 * neg * (1 - estimate), -0.5 / (pos * neg)),
            Standardisation(pos * estimate, 1 / (pos * neg)),
        )

    def sample_correction(self, rows: Array) -> Number:
        return rows / (rows - 1)


class ApInfluence(Influence):
    """The variance of average precision. The derivation of its influence function is our own.

    A row moves the precision at its own step and at every later one, so its raw value is a sum to
    the end of the slice. The part of that sum in later blocks is their `carry`.
    """

    measure = areas.AveragePrecision()

    def raw_influences(self, block: SortedBlock) -> RawInfluences:
        steps, cuts, segments = block.steps, block.cuts, block.cuts.segments
        flagged = areas.flagged_weight(block)
        precision = steps.tp / flagged
        share = steps.gain / flagged
        # A unit of negative weight lowers a step's term of AP, and a positive one raises it.
        lowered = share * precision
        raised = share - lowered
        raised_to_end = segments.sums_to_end(raised)
        lowered_to_end = segments.sums_to_end(lowered)
        zeros = np.zeros(block.count)
        pos = Stretches(
            precision + raised_to_end, cuts.pos_end, segments, raised_to_end[segments.firsts]
        )
        neg = Stretches(
            segments.append_to_each(lowered_to_end, zeros),
            segments.append_to_each(cuts.neg_end, block.class_segments[NEGATIVE].ends),
            segments.each_one_longer(),
            lowered_to_end[segments.firsts],
        )
        centring = segments.sum(raised * steps.tp) if block.totals.rescaled else zeros
        return RawInfluences((pos, neg), centring)

    def standardisations(
        self, estimate: Array, centring: Array, totals: Totals
    ) -> tuple[Standardisation, ...]:
        pos, factor = totals.pos.weight_sum, totals.factor
        return (
            Standardisation(estimate + centring / pos, 1 / pos),
            Standardisation(centring / (factor * totals.neg.weight_sum), -factor / pos),
        )


INFLUENCES: dict[str, Influence] = {"auc": DeLong(), "ap": ApInfluence()}


class BlockSummary(NamedTuple):
    """What `block_standardisations` needs to know of one block, for each of its segments."""

    slices: Array
    estimate: Any  # the partial result of the measure's own reducer
    centring: Array
    carries: tuple[Array, ...]  # by class


class BlockValues(NamedTuple):
    """The `Stretches` of one class in one block, in a form that can be stored until the end."""

    values: Array
    ends: Array
    starts: Array  # of `Stretches.segments`

    def to_influences(self, standardisation: Standardisation) -> Array:
        """Return the influence of a unit of each sorted entry's weight."""
        centre, scale = map(Segments(self.starts).broadcast, standardisation)
        values: Array = (self.values - centre) * scale
        return values.repeat(self.ends - np.concatenate(([0], self.ends[:-1])))


def sweep_block(influence: Influence, block: SortedBlock) -> tuple[BlockSummary, list[BlockValues]]:
    """Return a block's summary, and the raw values of each class's rows."""
    with np.errstate(all="ignore"):
        classes, centring = influence.raw_influences(block)
        carries = tuple(stretches.carry for stretches in classes)
        summary = BlockSummary(block.slices, influence.measure.per_block(block), centring, carries)
    return summary, [
        BlockValues(values, ends, segments.starts) for values, ends, segments, _ in classes
    ]


def block_standardisations(
    influence: Influence, blocks: Sequence[BlockSummary], totals: Totals
) -> list[list[Standardisation]]:
    """Return the centre and scale by block and then class, given every block's summary in order.

    Each centre also takes in what later blocks add to that block's raw values.
    """
    summaries = concatenate(blocks)
    by_slice = Segments.of_equal_values(summaries.slices)
    if by_slice.count < len(totals.pos.rows):
        totals = take(totals, summaries.slices[by_slice.firsts])
    estimate = influence.measure.finish(summaries.estimate, by_slice, totals)
    by_class = []
    standardisations = influence.standardisations(
        estimate, by_slice.sum(summaries.centring), totals
    )
    for (centre, scale), carry in zip(standardisations, summaries.carries, strict=True):
        centre = centre.take(by_slice.segment_ids) - _later_carries(carry, by_slice)
        by_class.append((centre, scale.take(by_slice.segment_ids)))
    by_block = []
    start = 0
    for block in blocks:
        span = slice(start, start + len(block.slices))
        by_block.append([Standardisation(centre[span], scale[span]) for centre, scale in by_class])
        start = span.stop
    return by_block
