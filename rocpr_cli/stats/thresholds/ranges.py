"""The interval of a threshold that a bound on a rate picks.

It runs from where the rate's interval surely meets the bound to where it possibly does. For recall
and FPR, that is Woodruff's (1952) interval for a quantile, with Wilson's bounds.
"""

from typing import NamedTuple

import numpy as np

from rocpr_cli.request.points import Point
from rocpr_cli.stats.core.band import Band
from rocpr_cli.stats.core.columns import map_columns
from rocpr_cli.stats.core.reduce import Reducer
from rocpr_cli.stats.core.segments import NOWHERE, Array, Segments
from rocpr_cli.stats.core.sums import NEGATIVE, POSITIVE, Totals
from rocpr_cli.stats.inference.wilson import DesignEffects, rate_interval

# These pick the first threshold that meets the bound, and the others the last.
_RISING = ("recall", "npv")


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

    def of(self, band: Band) -> _Meeting:
        cuts = band.every_cut()
        segments = cuts.segments
        pos = band.flagged(POSITIVE, cuts.pos_end, segments)
        neg = band.flagged(NEGATIVE, cuts.neg_end, segments)
        own = band.totals, map_columns(band.own, self.effects)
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
        return _Meeting._make((*keys, after, band.first_keys))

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
