"""Sorted rows, cut into blocks that each carry the sums of all the rows before them.

It holds either part of one slice or many whole ones, each a segment, and the same code measures
both. Rows are ordered by *key*: the score negated, or as it is when lower scores are positive. A
threshold flags the rows whose key is at most its own.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from rocpr_cli.stats.core.columns import take
from rocpr_cli.stats.core.segments import Array, Number, Segments, run_ends, running_sums
from rocpr_cli.stats.core.sorting import paired
from rocpr_cli.stats.core.sums import (
    NEGATIVE,
    POSITIVE,
    ROWS,
    SQUARED_WEIGHT_SUM,
    WEIGHT_SUM,
    ClassRows,
    ClassSums,
    Totals,
    WeightSums,
)

SORTED_BLOCK_ROWS = 1 << 16  # small enough for a band's arrays to stay in cache
NEGATIVES_PER_STEP = 8  # a sweep does most of its work at positives, and only counts negatives


class Cuts(NamedTuple):
    """Thresholds, by segment, each with the position in either class at which it stops flagging."""

    keys: Array
    segments: Segments
    pos_end: Array
    neg_end: Array
    neg_start: Array  # leaves out the negatives tied with the threshold


class Steps(NamedTuple):
    """The curve at the thresholds where recall rises. `fp` is before any rescaling."""

    cuts: Cuts
    tp: Array
    fp: Array
    fp_before: Array
    gain: Array  # the rise in `tp`


class SortedBlock:
    """`slices` says which slice each segment is of; `above` and `totals` are by segment too."""

    def __init__(
        self,
        classes: tuple[ClassRows, ClassRows],
        spans: tuple[Segments, Segments],
        slices: Array,
        above: ClassSums,
        totals: Totals,
    ) -> None:
        self.classes = classes
        self.spans = spans
        self.slices = slices
        self.above = above
        self.totals = totals
        self.count = len(slices)
        self.one_each = Segments.equal(self.count, 1)
        self._running: dict[tuple[int, int], Array] = {}
        self._paired_keys: dict[int, Array] = {}

    def own(self, by_slice: Number) -> Number:
        """This band's part of a value that may differ by slice."""
        return by_slice[self.slices] if isinstance(by_slice, np.ndarray) else by_slice

    def through(self, side: int, ends: Array, segments: Segments, which: int = WEIGHT_SUM) -> Array:
        """A class's rows, mass or square, from the top of the slice to each of `ends`."""
        rows = self.classes[side]
        if which == ROWS or rows.weight_sum is None:
            return self._rows_through(side, ends, segments)
        if (side, which) not in self._running:
            column = rows.column(which)
            assert column is not None
            self._running[side, which] = self.spans[side].running_sums(column)
        within = self._running[side, which][ends + segments.spread(np.arange(self.count))]
        sums = within + segments.spread(self.above[side][which])
        # Sums taken in another order differ in the last digit; the last row must reach the total.
        total = self.totals.of_class(side)
        is_last = self._rows_through(side, ends, segments) == segments.spread(total.rows)
        most = segments.spread(total[which])
        capped: Array = np.where(is_last, most, np.minimum(sums, most))
        return capped

    def _rows_through(self, side: int, ends: Array, segments: Segments) -> Array:
        counts, firsts = self.classes[side].counts, self.spans[side].firsts
        if counts is not None:
            if (side, ROWS) not in self._running:
                self._running[side, ROWS] = np.zeros(len(counts) + 1, counts.dtype)
                counts.cumsum(out=self._running[side, ROWS][1:])
            ends = self._running[side, ROWS][ends]
            firsts = self._running[side, ROWS][firsts]
        rows: Array = ends + segments.spread(self.above[side].rows - firsts)
        return rows

    def between(self, side: int, ends: Array, segments: Segments, which: int = WEIGHT_SUM) -> Array:
        """Likewise from each of `ends` to the next."""
        running = self.through(side, ends, segments, which)
        return segments.increments(running, self.above[side][which])

    def flagged(self, side: int, ends: Array, segments: Segments) -> WeightSums:
        rows = self.through(side, ends, segments, ROWS)
        if self.classes[side].weight_sum is None:
            return WeightSums(rows, rows, rows)
        weight_sum = self.through(side, ends, segments, WEIGHT_SUM)
        return WeightSums(rows, weight_sum, self.through(side, ends, segments, SQUARED_WEIGHT_SUM))

    def key_at(self, side: int, positions: Array) -> Array:
        """Given a position for each segment; NaN where that is outside the segment."""
        keys, span = self.classes[side].keys, self.spans[side]
        if not len(keys):
            return np.full(self.count, np.nan)
        if self.count == 1:  # a small file spends much of its sweep here
            position = positions.item()
            return np.array([keys[position] if 0 <= position < len(keys) else np.nan])
        is_inside = (span.firsts <= positions) & (positions < span.ends)
        return np.where(is_inside, keys.take(positions, mode="clip"), np.nan)

    def next_keys(self, pos_end: Array, neg_end: Array) -> Array:
        keys: Array = np.fmin(self.key_at(POSITIVE, pos_end), self.key_at(NEGATIVE, neg_end))
        return keys

    @cached_property
    def first_keys(self) -> Array:
        return self.next_keys(*(span.firsts for span in self.spans))

    @cached_property
    def last_keys(self) -> Array:
        pos, neg = (self.key_at(side, self.spans[side].ends - 1) for side in (POSITIVE, NEGATIVE))
        keys: Array = np.fmax(pos, neg)
        return keys

    def search(
        self, side: int, keys: Array, segments: Segments, edge: Literal["left", "right"]
    ) -> Array:
        """Where each key falls among one class's rows of its own segment."""
        if self.count == 1:
            return self.classes[side].keys.searchsorted(keys, edge)
        return self._paired(side).searchsorted(paired(segments.owners, keys), edge)

    def _paired(self, side: int) -> Array:
        if side not in self._paired_keys:
            self._paired_keys[side] = paired(self.spans[side].owners, self.classes[side].keys)
        return self._paired_keys[side]

    def cuts_at(self, keys: Array, segments: Segments) -> Cuts:
        pos_end = self.search(POSITIVE, keys, segments, "right")
        neg_end = self.search(NEGATIVE, keys, segments, "right")
        return Cuts(keys, segments, pos_end, neg_end, neg_end)

    def every_cut(self) -> Cuts:
        if self.count == 1:
            keys = np.sort(np.concatenate([rows.keys for rows in self.classes]))
            keys = keys[run_ends(keys) - 1]
            return self.cuts_at(keys, Segments.equal(1, len(keys)))
        pairs = np.concatenate((self._paired(POSITIVE), self._paired(NEGATIVE)))
        pairs.sort(kind="stable")  # one merge of two sorted runs
        pairs = pairs[run_ends(pairs) - 1]
        return self.cuts_at(pairs.imag, Segments.of_equal_values(pairs.real))

    @cached_property
    def cuts(self) -> Cuts:
        """The first threshold and those at positives: any other flags more and finds no more."""
        pos, neg = self.classes
        pos_span, neg_span = self.spans
        pos_end = run_ends(pos.keys, pos_span.starts)
        keys = pos.keys if len(pos_end) == len(pos.keys) else pos.keys[pos_end - 1]
        starts = pos_end.searchsorted(pos_span.starts, "right")
        starts_negative = self.key_at(POSITIVE, pos_span.firsts) != self.first_keys
        if starts_negative.any():
            before = starts[:-1][starts_negative]
            keys = np.insert(keys, before, self.first_keys[starts_negative])
            pos_end = np.insert(pos_end, before, pos_span.firsts[starts_negative])
            starts[1:] += starts_negative.cumsum()
        segments = Segments(starts)
        neg_end = neg_start = self.search(NEGATIVE, keys, segments, "right")
        if len(neg.keys):
            is_tied = (neg.keys[neg_end - 1] == keys) & (neg_end > segments.spread(neg_span.firsts))
            if len(tied := is_tied.nonzero()[0]):
                among = Segments(tied.searchsorted(starts))
                neg_start = neg_end.copy()
                neg_start[tied] = self.search(NEGATIVE, keys[tied], among, "left")
        return Cuts(keys, segments, pos_end, neg_end, neg_start)

    @cached_property
    def steps(self) -> Steps:
        cuts = self.cuts
        tp = self.through(POSITIVE, cuts.pos_end, cuts.segments)
        fp = fp_before = self.through(NEGATIVE, cuts.neg_end, cuts.segments)
        if cuts.neg_start is not cuts.neg_end:
            fp_before = self.through(NEGATIVE, cuts.neg_start, cuts.segments)
        gain = cuts.segments.increments(tp, self.above[POSITIVE].weight_sum)
        return Steps(cuts, tp, fp, fp_before, gain)

    @property
    def candidates(self) -> Array | None:
        """Which steps a rule may choose; None for all."""
        return None


class SortedRows(NamedTuple):
    """The rows of consecutive slices, by class, in order of slice and then of key."""

    classes: tuple[ClassRows, ClassRows]
    starts: tuple[Array, Array]  # by class: where each slice starts, and the last ends
    first_slice: int = 0

    @property
    def sizes(self) -> Array:
        pos, neg = self.starts
        return np.diff(pos + neg)

    def part(self, first: int, stop: int) -> "SortedRows":
        """Some of the slices, counted from this one's first."""
        pos, neg = (
            rows.select(slice(starts[first], starts[stop]))
            for rows, starts in zip(self.classes, self.starts, strict=True)
        )
        pos_starts, neg_starts = (
            starts[first : stop + 1] - starts[first] for starts in self.starts
        )
        return SortedRows((pos, neg), (pos_starts, neg_starts), self.first_slice + first)

    def as_block(self, above: ClassSums, totals: Totals) -> SortedBlock:
        """`above` and `totals` are those of all slices. A slice with no rows gets no segment."""
        filled = self.sizes.nonzero()[0]
        edges = np.concatenate((filled, [-1]))
        spans = Segments(self.starts[0][edges]), Segments(self.starts[1][edges])
        slices = filled + self.first_slice
        if len(slices) < len(totals.pos.rows):
            above, totals = take((above, totals), slices)
        return SortedBlock(self.classes, spans, slices, above, totals)


def group_slices(sizes: Array, most: int) -> list[tuple[int, int]]:
    """Ranges of slices with about `most` rows in all. A larger slice is a range of its own."""
    ends = sizes.cumsum()
    if ends[-1] <= most:
        return [(0, len(sizes))] if ends[-1] else []
    large = (sizes > most).nonzero()[0]
    full = ends.searchsorted(np.arange(most, ends[-1], most), "right")
    edges = np.unique(np.concatenate(([0], full, large, large + 1, [len(sizes)])))
    return [(first, stop) for first, stop in pairwise(edges.tolist()) if sizes[first:stop].any()]


def split_into_blocks(
    rows: SortedRows, above: ClassSums, totals: Totals, negatives_per_row: int = 1
) -> Iterator[SortedBlock]:
    """No band parts equal keys. Work that only counts negatives can take more of them at once."""
    sizes = rows.sizes
    for first, stop in group_slices(sizes, SORTED_BLOCK_ROWS):
        part = rows if stop - first == len(sizes) else rows.part(first, stop)
        if sizes[first] <= SORTED_BLOCK_ROWS:
            yield part.as_block(above, totals)
        else:
            yield from _split_slice(part.as_block(above, totals), negatives_per_row)


def _split_slice(whole: SortedBlock, negatives_per_row: int) -> Iterator[SortedBlock]:
    pos, neg = whole.classes
    stride = max(SORTED_BLOCK_ROWS // 16, 1)
    marks = np.concatenate((pos.keys[::stride], neg.keys[:: stride * negatives_per_row]))
    edges = np.unique(np.sort(marks)[16::16])
    starts = [np.r_[0, rows.keys.searchsorted(edges), len(rows.keys)] for rows in whole.classes]
    above = [
        _sums_before(rows, Segments(own), top)
        for rows, own, top in zip(whole.classes, starts, whole.above, strict=True)
    ]
    parts = SortedRows(whole.classes, (starts[0], starts[1]))
    for index in parts.sizes.nonzero()[0].tolist():
        part = parts.part(index, index + 1)
        spans = Segments(part.starts[0]), Segments(part.starts[1])
        before = take((above[0], above[1]), slice(index, index + 1))
        yield SortedBlock(part.classes, spans, whole.slices, before, whole.totals)


def _sums_before(rows: ClassRows, parts: Segments, top: WeightSums) -> WeightSums:
    sums: Array = np.concatenate((top, rows.sums(parts)), axis=1)
    return WeightSums._make(running_sums(sums)[:, 1:-1])
