"""The base of the rules that choose a threshold, the fixed threshold, and rounding for display.

Thresholds are *keys*: the scores negated, so that the most positive row sorts first. A threshold
flags the rows whose key is at most its own.
"""

from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from math import isfinite
from typing import NamedTuple

import numpy as np

from rocpr_cli.stats.core.columns import nan_where, take
from rocpr_cli.stats.core.reducer import Reducer
from rocpr_cli.stats.core.segments import NOWHERE, Array, Number, Segments
from rocpr_cli.stats.core.sorted_blocks import Cuts, SortedBlock
from rocpr_cli.stats.core.sorting import to_keys
from rocpr_cli.stats.core.sums import NEGATIVE, POSITIVE, Totals, WeightSums

# Weighted sums that agree this closely are equal but for the order in which they were added.
ROUNDING = 2e-14
EXACT_FLOATS = 2**53  # a float holds every integer below this exactly


class ChosenThreshold(NamedTuple):
    """Each slice's threshold and what it flags. With no threshold, all but `reach` is NaN."""

    key: Number
    next_key: Number  # the first key that it leaves unflagged, if any
    pos: WeightSums  # of the flagged positives
    neg: WeightSums  # of the flagged negatives
    ties: Number  # how many thresholds are equally good, counting this one
    reach: Number  # if no threshold meets a bound, the best value that any attains

    @property
    def exists(self) -> Number:
        return ~np.isnan(self.pos.rows)


class Candidate(NamedTuple):
    """The best threshold within each segment of one block."""

    first_key: Array  # the segment's; it is the `next_key` of a threshold that ends the one before
    threshold: ChosenThreshold


class Rule(Reducer[Candidate, ChosenThreshold]):
    """A reducer that chooses a threshold for each slice, such as Youden's or `precision=0.9`.

    A subclass defines `choose`, which finds the best threshold within one block, and `finish`,
    which picks the best of those candidates with `pick_candidates`.

    Attributes
    ----------
    needs_both_classes : bool
        Whether the rule has no threshold in a slice that lacks a class.
    """

    needs_both_classes = True

    def choose(self, block: SortedBlock) -> ChosenThreshold:
        """Return the best threshold within each segment of a block."""
        raise NotImplementedError

    def per_block(self, block: SortedBlock) -> Candidate:
        return Candidate(block.first_keys, self.choose(block))

    def for_slice(self, index: int) -> "Rule":
        """Return the rule with one slice's parameters, to apply to that slice's resamples."""
        return self


def threshold_at(block: SortedBlock, cuts: Cuts, index: Array) -> ChosenThreshold:
    """Return the cut at `index` as each segment's threshold, or NaN where that is NOWHERE."""
    is_missing = index == NOWHERE
    index = np.where(is_missing, cuts.segments.firsts, index)
    pos_end, neg_end = cuts.pos_end[index], cuts.neg_end[index]
    chosen = ChosenThreshold(
        cuts.keys[index],
        block.next_keys(pos_end, neg_end),
        block.flagged_sums(POSITIVE, pos_end, block.one_per_segment),
        block.flagged_sums(NEGATIVE, neg_end, block.one_per_segment),
        np.ones(block.count),
        np.full(block.count, np.nan),
    )
    return nan_where(chosen, is_missing)


def pick_candidates(candidates: Candidate, by_slice: Segments, index: Array) -> ChosenThreshold:
    """Return the candidate at `index` as each slice's threshold, or NaN where that is NOWHERE."""
    chosen = take(candidates.threshold, index)
    following = candidates.first_key.take(index + 1, mode="clip")
    ends_its_block = np.isnan(chosen.next_key) & (index + 1 < by_slice.ends)
    chosen = chosen._replace(next_key=np.where(ends_its_block, following, chosen.next_key))
    return nan_where(chosen, index == NOWHERE)


class FixedThreshold(Rule):
    """A threshold given in advance: one key for all slices, or one for each, with NaN for none."""

    needs_both_classes = False

    def __init__(self, key: Number) -> None:
        self.key = key

    def for_slice(self, index: int) -> "FixedThreshold":
        return FixedThreshold(self.key[index]) if isinstance(self.key, np.ndarray) else self

    def choose(self, block: SortedBlock) -> ChosenThreshold:
        keys = np.full(block.count, block.for_segments(self.key))
        cuts = block.cuts_at(np.fmax(keys, -np.inf), block.one_per_segment)
        return threshold_at(
            block, cuts, np.where(np.isnan(keys), NOWHERE, block.one_per_segment.firsts)
        )

    def finish(self, candidates: Candidate, by_slice: Segments, totals: Totals) -> ChosenThreshold:
        # The threshold lies in the last block that starts at or before it, or else in the first.
        last_reached = by_slice.find(candidates.first_key <= candidates.threshold.key).last
        return pick_candidates(candidates, by_slice, np.maximum(last_reached, by_slice.firsts))


def shortest_threshold(
    key: float, next_keys: Sequence[float], is_lower: bool, least_digits: int
) -> float:
    """Return the score of fewest digits that flags `key` and none of `next_keys`.

    The score is never rounded to fewer than `least_digits` significant digits. It is also safe for
    32-bit and 16-bit scores, to whose precision a typed threshold is rounded.
    """
    score = float(to_keys(key, is_lower))
    outwards = ROUND_CEILING if is_lower else ROUND_FLOOR
    for digits in range(max(least_digits, 1), 17):
        for rounding in (ROUND_HALF_EVEN, outwards):
            rounded = float(Context(digits, rounding).plus(Decimal(repr(score))))
            rounded_key = to_keys(rounded, is_lower)
            with np.errstate(over="ignore"):
                narrowed = float(np.float32(rounded_key)), float(np.float16(rounded_key))
            flags_more = any(rounded_key >= other or other in narrowed for other in next_keys)
            if isfinite(rounded) and rounded_key >= key and not flags_more:
                return rounded
    return score
