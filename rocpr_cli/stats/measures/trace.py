"""The points of one slice's curve: all of them, or a subset that is enough for drawing.

Thresholds are given as *keys*: the scores negated, so that the most positive row sorts first.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rocpr_cli.stats.core.columns import concatenate, take
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.core.sorted_blocks import Cuts, SortedBlock
from rocpr_cli.stats.core.sums import NEGATIVE, POSITIVE, ROWS

MAX_UNTHINNED_ROWS = 4000  # rows; a shorter curve keeps every threshold
_EVEN_STEPS = 1000


class Trace(NamedTuple):
    """Thresholds in order of key, with the exact weight of true and false positives at each."""

    keys: Array
    tp: Array
    fp: Array

    def select(self, index: Array) -> "Trace":
        return take(self, index)


def _trace_at(block: SortedBlock, cuts: Cuts) -> Trace:
    tp = block.cumulative(POSITIVE, cuts.pos_end, cuts.segments)
    return Trace(cuts.keys, tp, block.cumulative(NEGATIVE, cuts.neg_end, cuts.segments))


def full_trace(block: SortedBlock) -> Trace:
    """Return a point for every distinct key in a block."""
    return _trace_at(block, block.every_cut())


class ThinnedBlock(NamedTuple):
    """The points kept from one block, followed by its last, which the next block may need."""

    trace: Trace
    is_kept: Array
    next_keys: Array  # for each point, the first key that it does not flag; NaN if not in the block
    first_key: float
    keeps_previous: bool  # whether the previous block's last point is needed


def thin_block(block: SortedBlock) -> ThinnedBlock:
    """Select the points of a block that are needed to draw the curve, by a method of our own.

    It keeps the threshold at which either class passes each of `_levels`, and the one before it if
    tied rows make the curve jump there. The levels depend only on the totals, so the result does
    not depend on where blocks are cut.
    """

    def thinned(cuts: Cuts, is_kept: Array, keeps_previous: bool) -> ThinnedBlock:
        (pos, neg), ends = block.classes, (cuts.pos_end, cuts.neg_end)
        next_keys = np.fmin(*map(_key_or_nan, (pos.keys, neg.keys), ends))
        trace = _trace_at(block, cuts)
        return ThinnedBlock(trace, is_kept, next_keys, block.first_keys.item(), keeps_previous)

    if block.totals.rows.item() <= MAX_UNTHINNED_ROWS:
        cuts = block.every_cut()
        return thinned(cuts, np.ones(len(cuts.keys), bool), False)
    level_keys = np.union1d(_keys_at_levels(block, POSITIVE), _keys_at_levels(block, NEGATIVE))
    tied_rows = np.zeros(len(level_keys))
    previous_keys = np.full(len(level_keys), np.nan)
    for class_index, rows in enumerate(block.classes):
        if len(rows.keys):
            start = rows.keys.searchsorted(level_keys)
            end = rows.keys.searchsorted(level_keys, "right")
            tied_rows += block.cumulative(class_index, end, block.one_per_segment, ROWS)
            tied_rows -= block.cumulative(class_index, start, block.one_per_segment, ROWS)
            previous_in_class = np.where(start > 0, rows.keys[start - 1], np.nan)
            previous_keys = np.fmax(previous_keys, previous_in_class)
    previous_keys = previous_keys[tied_rows > 1]
    kept = np.union1d(level_keys, previous_keys[~np.isnan(previous_keys)])
    keys = np.union1d(kept, block.last_keys)
    cuts = block.cuts_at(keys, block.one_per_segment)
    return thinned(cuts, np.isin(keys, kept), bool(np.isnan(previous_keys).any()))


def _key_or_nan(keys: Array, positions: Array) -> Array:
    if not len(keys):
        return np.full(len(positions), np.nan)
    return np.where(positions < len(keys), keys.take(positions, mode="clip"), np.nan)


def join_thinned(blocks: Sequence[ThinnedBlock]) -> tuple[Trace, Array]:
    """Join the thinned blocks of one slice, given in order, into its curve and its next keys."""
    for block, following in pairwise(blocks):
        block.is_kept[-1] |= following.keeps_previous
        block.next_keys[-1] = following.first_key
    return concatenate([take((block.trace, block.next_keys), block.is_kept) for block in blocks])


@lru_cache(maxsize=8)
def _levels(rows: float, weight_sum: float) -> Array:
    """Return the cumulative weights of a class at which to keep a point.

    They are evenly spaced, with finer ones at both ends, where precision and the DET curve move.
    """
    first = min(weight_sum / rows, weight_sum / _EVEN_STEPS) / 2
    log_range = np.log(weight_sum / 5 / first)
    head = np.geomspace(first, weight_sum / 5, int(log_range * 200))
    tail = weight_sum - np.geomspace(first, weight_sum / 50, int(log_range * 20))
    even = np.arange(1, _EVEN_STEPS + 1) / _EVEN_STEPS * weight_sum
    # Off the round numbers, so that rounding in weighted sums cannot move a point.
    levels: Array = np.unique(np.concatenate((head, tail, even))) * (1 - 1e-11)
    return levels


def _keys_at_levels(block: SortedBlock, class_index: int) -> Array:
    """Return the keys at which one class passes a level, with the slice's first and last."""
    keys, total = block.classes[class_index].keys, block.totals.of_class(class_index)
    if not len(keys):
        return keys
    running = block.cumulative(class_index, np.arange(len(keys) + 1), block.one_per_segment)
    levels = _levels(total.rows.item(), total.weight_sum.item())
    first, last = levels.searchsorted((running[0], running[-1]), "right")
    selected = [keys[running.searchsorted(levels[first:last]) - 1]]
    if not block.sums_before[class_index].rows.item():
        selected.append(keys[:1])
    block_end = block.class_segments[class_index].ends
    if block.cumulative(class_index, block_end, block.one_per_segment, ROWS) == total.rows:
        selected.append(keys[-1:])
    return np.concatenate(selected)
