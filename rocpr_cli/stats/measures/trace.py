"""One slice's curve as points: whole, or thinned for drawing in a way of our own."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rocpr_cli.stats.core.columns import concatenate, take
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.core.sorted_blocks import Cuts, SortedBlock
from rocpr_cli.stats.core.sums import NEGATIVE, POSITIVE, ROWS

WHOLE_BELOW = 4000  # rows; a shorter curve keeps every threshold
EVEN_STEPS = 1000


class Trace(NamedTuple):
    """Real thresholds, in order of key, with the exact mass that each flags in each class."""

    keys: Array
    tp: Array
    fp: Array

    def select(self, index: Array) -> "Trace":
        return take(self, index)


def _trace_at(block: SortedBlock, cuts: Cuts) -> Trace:
    tp = block.through(POSITIVE, cuts.pos_end, cuts.segments)
    return Trace(cuts.keys, tp, block.through(NEGATIVE, cuts.neg_end, cuts.segments))


def whole_trace(block: SortedBlock) -> Trace:
    return _trace_at(block, block.every_cut())


class Thinned(NamedTuple):
    """The points that one band keeps, followed by its last, which the next band may call for."""

    trace: Trace
    is_kept: Array
    keeps_previous: bool


def thin(block: SortedBlock) -> Thinned:
    """Keeps the threshold at which a class passes each level, and the one before a tie's leap.

    The levels depend only on the totals, so the trace does not depend on how bands are cut.
    """
    if block.totals.rows.item() <= WHOLE_BELOW:
        trace = whole_trace(block)
        return Thinned(trace, np.ones(len(trace.keys), bool), False)
    stops = np.unique(np.concatenate([_stops(block, side) for side in (POSITIVE, NEGATIVE)]))
    tied_rows = np.zeros(len(stops))
    before = np.full(len(stops), np.nan)
    for side, rows in enumerate(block.classes):
        if len(rows.keys):
            start, end = rows.keys.searchsorted(stops), rows.keys.searchsorted(stops, "right")
            tied_rows += block.through(side, end, block.one_each, ROWS)
            tied_rows -= block.through(side, start, block.one_each, ROWS)
            before = np.fmax(before, np.where(start > 0, rows.keys[start - 1], np.nan))
    before = before[tied_rows > 1]
    kept = np.union1d(stops, before[~np.isnan(before)])
    keys = np.union1d(kept, block.last_keys)
    trace = _trace_at(block, block.cuts_at(keys, block.one_each))
    return Thinned(trace, np.isin(keys, kept), bool(np.isnan(before).any()))


def join_thinned(parts: Sequence[Thinned]) -> Trace:
    for part, following in pairwise(parts):
        part.is_kept[-1] |= following.keeps_previous
    return concatenate([part.trace.select(part.is_kept) for part in parts])


@lru_cache(maxsize=8)
def _levels(rows: float, weight_sum: float) -> Array:
    """Masses to stop at: even steps, and finer ones at both ends, where precision and DET move."""
    first = min(weight_sum / rows, weight_sum / EVEN_STEPS) / 2
    span = np.log(weight_sum / 5 / first)
    head = np.geomspace(first, weight_sum / 5, int(span * 200))
    tail = weight_sum - np.geomspace(first, weight_sum / 50, int(span * 20))
    even = np.arange(1, EVEN_STEPS + 1) / EVEN_STEPS * weight_sum
    # Off the round numbers, so that rounding in weighted sums cannot move a stop.
    levels: Array = np.unique(np.concatenate((head, tail, even))) * (1 - 1e-11)
    return levels


def _stops(block: SortedBlock, side: int) -> Array:
    keys, total = block.classes[side].keys, block.totals.of_class(side)
    if not len(keys):
        return keys
    running = block.through(side, np.arange(len(keys) + 1), block.one_each)
    levels = _levels(total.rows.item(), total.weight_sum.item())
    first, last = levels.searchsorted((running[0], running[-1]), "right")
    stops = [keys[running.searchsorted(levels[first:last]) - 1]]
    if not block.above[side].rows.item():
        stops.append(keys[:1])
    if block.through(side, block.spans[side].ends, block.one_each, ROWS) == total.rows:
        stops.append(keys[-1:])
    return np.concatenate(stops)
