"""What every rule for choosing a threshold shares, the fixed threshold, and rounding one."""

from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from math import isfinite
from typing import NamedTuple

import numpy as np

from rocpr_cli.stats.core.columns import blank, take
from rocpr_cli.stats.core.reducer import Reducer
from rocpr_cli.stats.core.segments import NOWHERE, Array, Number, Segments
from rocpr_cli.stats.core.sorted_blocks import Cuts, SortedBlock
from rocpr_cli.stats.core.sorting import to_keys
from rocpr_cli.stats.core.sums import NEGATIVE, POSITIVE, Totals, WeightSums

# Weighted sums that agree this closely are equal but for the order in which they were added.
ROUNDING = 2e-14
EXACT_FLOATS = 2**53


class ChosenThreshold(NamedTuple):
    """Each slice's threshold and what it flags. All but `reach` is NaN where none would do."""

    key: Number
    next_key: Number  # the first key that it leaves unflagged, if any
    pos: WeightSums
    neg: WeightSums
    ties: Number  # how many thresholds are as good
    reach: Number  # the best that a missed bound could have been

    @property
    def exists(self) -> Number:
        return ~np.isnan(self.pos.rows)


class Offer(NamedTuple):
    """A segment's candidate, and its first key, for the candidate of the segment before."""

    first_key: Array
    threshold: ChosenThreshold


class Rule(Reducer[Offer, ChosenThreshold]):
    """A way of choosing: each band offers its best, and the best of the offers is accepted."""

    needs_both_classes = True

    def choose(self, block: SortedBlock) -> ChosenThreshold:
        raise NotImplementedError

    def of(self, block: SortedBlock) -> Offer:
        return Offer(block.first_keys, self.choose(block))

    def for_slice(self, index: int) -> "Rule":
        """The rule as it applies to one slice, and so to each of its resamples."""
        return self


def threshold_at(block: SortedBlock, cuts: Cuts, index: Array) -> ChosenThreshold:
    """One of the cuts for each segment, or NOWHERE."""
    is_missing = index == NOWHERE
    index = np.where(is_missing, cuts.segments.firsts, index)
    pos_end, neg_end = cuts.pos_end[index], cuts.neg_end[index]
    chosen = ChosenThreshold(
        cuts.keys[index],
        block.next_keys(pos_end, neg_end),
        block.flagged(POSITIVE, pos_end, block.one_each),
        block.flagged(NEGATIVE, neg_end, block.one_each),
        np.ones(block.count),
        np.full(block.count, np.nan),
    )
    return blank(chosen, is_missing)


def accept(offers: Offer, by_slice: Segments, index: Array) -> ChosenThreshold:
    """One of the offers for each slice, or NOWHERE."""
    chosen = take(offers.threshold, index)
    following = offers.first_key.take(index + 1, mode="clip")
    ends_its_block = np.isnan(chosen.next_key) & (index + 1 < by_slice.ends)
    chosen = chosen._replace(next_key=np.where(ends_its_block, following, chosen.next_key))
    return blank(chosen, index == NOWHERE)


class Fixed(Rule):
    """A key that was given: one for all slices, or one for each, with NaN for none."""

    needs_both_classes = False

    def __init__(self, key: Number) -> None:
        self.key = key

    def for_slice(self, index: int) -> "Fixed":
        return Fixed(self.key[index]) if isinstance(self.key, np.ndarray) else self

    def choose(self, block: SortedBlock) -> ChosenThreshold:
        keys = np.full(block.count, block.own(self.key))
        cuts = block.cuts_at(np.fmax(keys, -np.inf), block.one_each)
        return threshold_at(block, cuts, np.where(np.isnan(keys), NOWHERE, block.one_each.firsts))

    def finish(self, parts: Offer, by_slice: Segments, totals: Totals) -> ChosenThreshold:
        reached = by_slice.find(parts.first_key <= parts.threshold.key).last
        return accept(parts, by_slice, np.maximum(reached, by_slice.firsts))


def shortest_threshold(
    key: float, next_keys: Sequence[float], is_lower: bool, least_digits: int
) -> float:
    """The score of fewest digits that flags `key` and none of `next_keys`."""
    score = float(to_keys(key, is_lower))
    outwards = ROUND_CEILING if is_lower else ROUND_FLOOR
    for digits in range(max(least_digits, 1), 17):
        for rounding in (ROUND_HALF_EVEN, outwards):
            short = float(Context(digits, rounding).plus(Decimal(repr(score))))
            short_key = to_keys(short, is_lower)
            flags_more = any(short_key >= other for other in next_keys)
            if isfinite(short) and short_key >= key and not flags_more:
                return short
    return score
