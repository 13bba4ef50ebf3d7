"""Where the keys lie, which shows what kind of scores they are."""

from typing import NamedTuple

import numpy as np

from rocpr_cli.stats.core.band import Band
from rocpr_cli.stats.core.reduce import Reducer
from rocpr_cli.stats.core.segments import Array, Number, Segments
from rocpr_cli.stats.core.sums import NEGATIVE, POSITIVE, ROWS, Totals


class KeyRanges(NamedTuple):
    """The first and the last key of each class; NaN if it has no rows."""

    pos_first: Number
    pos_last: Number
    neg_first: Number
    neg_last: Number

    @property
    def first(self) -> Number:
        return np.fmin(self.pos_first, self.neg_first)

    @property
    def last(self) -> Number:
        return np.fmax(self.pos_last, self.neg_last)

    @property
    def are_separated(self) -> Number:
        """Whether the classes overlap in one key at the most."""
        return (self.pos_last <= self.neg_first) | (self.neg_last <= self.pos_first)

    def are_probabilities(self, is_lower: bool, are_logits: bool) -> Number:
        """Or stand for them."""
        if are_logits:
            return ~np.isnan(self.first)
        return (self.first >= -1) & (self.last <= 0) & (not is_lower)


class Extent(Reducer[KeyRanges, KeyRanges]):
    """The range of each class's keys."""

    def of(self, band: Band) -> KeyRanges:
        pos, neg = band.spans
        return KeyRanges(
            band.key_at(POSITIVE, pos.firsts),
            band.key_at(POSITIVE, pos.ends - 1),
            band.key_at(NEGATIVE, neg.firsts),
            band.key_at(NEGATIVE, neg.ends - 1),
        )

    def finish(self, parts: KeyRanges, by_slice: Segments, totals: Totals) -> KeyRanges:
        return KeyRanges(
            by_slice.min(parts.pos_first),
            by_slice.max(parts.pos_last),
            by_slice.min(parts.neg_first),
            by_slice.max(parts.neg_last),
        )


class Medians(Reducer[tuple[Array, ...], tuple[Array, ...]]):
    """The key of each class's middle row."""

    def of(self, band: Band) -> tuple[Array, ...]:
        def median(side: int) -> Array:
            span, rows = band.spans[side], band.totals.of_class(side).rows
            passed = band.through(side, np.arange(1, span.starts[-1] + 1), span, ROWS)
            return band.key_at(side, span.find(2 * passed >= span.spread(rows)).first)

        return median(POSITIVE), median(NEGATIVE)

    def finish(
        self, parts: tuple[Array, ...], by_slice: Segments, totals: Totals
    ) -> tuple[Array, ...]:
        return tuple(map(by_slice.min, parts))


class DistinctKeys(Reducer[Array, Array]):
    """How many keys there are, exactly up to three: enough to tell hard predictions from scores."""

    def of(self, band: Band) -> Array:
        first = band.cuts_at(band.first_keys, band.one_each)
        second = band.next_keys(first.pos_end, first.neg_end)
        return np.where(np.isnan(second), 1, np.where(second == band.last_keys, 2, 3))

    def finish(self, parts: Array, by_slice: Segments, totals: Totals) -> Array:
        return by_slice.sum(parts)
