"""Sorted rows, cut into blocks that each carry the sums of all the rows before them.

Rows are ordered by *key*: the score negated, so that the most positive row sorts first (or the
score itself, where lower is positive). A threshold flags the rows whose key is at most its own. The
engines sort the rows, `split_into_blocks` cuts them up, and reducers measure the blocks.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from rocpr_cli.stats.core.columns import take
from rocpr_cli.stats.core.segments import (
    LONG_SEGMENT,
    Array,
    Number,
    Segments,
    run_ends,
    running_sums,
)
from rocpr_cli.stats.core.sorting import slice_key_pairs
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

SORTED_BLOCK_ROWS = 1 << 16  # small enough for a block's arrays to stay in cache
NEGATIVES_PER_STEP = 8  # a sweep does most of its work at positives, and only counts negatives


class Cuts(NamedTuple):
    """Thresholds, each with the position at which it cuts either class's sorted rows."""

    keys: Array
    segments: Segments  # which thresholds belong to each segment of the block
    pos_end: Array  # the position just past the last positive flagged
    neg_end: Array
    neg_start: Array  # like `neg_end`, but before the negatives tied with the threshold


class Steps(NamedTuple):
    """The weighted true and false positives at each of `cuts`, before any rescaling."""

    cuts: Cuts
    tp: Array
    fp: Array
    fp_before: Array  # `fp` without the negatives tied with the threshold
    gain: Array  # the rise in `tp` since the previous step


class SortedBlock:
    """A stretch of sorted rows, with all that is needed to compute its part of the ROC curve.

    It holds either part of one slice or many whole slices. The rows of each slice are a *segment*,
    and the same code measures both cases. Rows with equal keys are never split between blocks.

    Parameters
    ----------
    classes : (ClassRows, ClassRows)
        The positives and the negatives, each in order of slice and then of key.
    class_segments : (Segments, Segments)
        Where each segment lies among the positives, and among the negatives.
    slices : array of int
        The slice that each segment belongs to.
    sums_before : (WeightSums, WeightSums)
        For each class and segment, the sums of the slice's rows in earlier blocks.
    totals : Totals
        For each segment, the sums of all the rows of its slice.

    Attributes
    ----------
    count : int
        The number of segments.
    one_per_segment : Segments
        The layout of an array that has one element for each segment.

    Examples
    --------
    A key is the score negated. Here is one slice, whose positives score 0.9 and 0.5, and
    whose negatives score 0.7 and 0.2:

    >>> classes = ClassRows(keys=-np.array([0.9, 0.5])), ClassRows(keys=-np.array([0.7, 0.2]))
    >>> segments = Segments(np.array([0, 2]))
    >>> zeros, two_rows = WeightSums.zeros(1), WeightSums(*np.full((3, 1), 2.0))
    >>> block = SortedBlock(
    ...     classes, (segments, segments), np.array([0]), (zeros, zeros), Totals(two_rows, two_rows)
    ... )
    >>> (-block.cuts.keys).tolist()
    [0.9, 0.5]
    >>> block.steps.tp.tolist(), block.steps.fp.tolist()
    ([1.0, 2.0], [0.0, 1.0])
    """

    def __init__(
        self,
        classes: tuple[ClassRows, ClassRows],
        class_segments: tuple[Segments, Segments],
        slices: Array,
        sums_before: ClassSums,
        totals: Totals,
    ) -> None:
        self.classes = classes
        self.class_segments = class_segments
        self.slices = slices
        self.sums_before = sums_before
        self.totals = totals
        self.count = len(slices)
        self.one_per_segment = Segments.equal(self.count, 1)
        self._running: dict[tuple[int, int], Array] = {}
        self._paired_keys: dict[int, Array] = {}

    def for_segments(self, by_slice: Number) -> Number:
        """Select this block's slices from an array over all slices. A scalar is kept as it is."""
        return by_slice[self.slices] if isinstance(by_slice, np.ndarray) else by_slice

    def cumulative(
        self, class_index: int, ends: Array, segments: Segments, quantity: int = WEIGHT_SUM
    ) -> Array:
        """Sum a quantity of one class from the start of the slice up to each position in `ends`.

        Earlier blocks are included. `segments` says which of `ends` belong to each segment.
        """
        rows = self.classes[class_index]
        if quantity == ROWS or rows.weight_sum is None:
            return self._cumulative_rows(class_index, ends, segments)
        cache_key = class_index, quantity
        if cache_key not in self._running:
            column = rows.column(quantity)
            assert column is not None
            self._running[cache_key] = self.class_segments[class_index].running_sums(column)
        # The running sums have a leading 0 for each segment, which shifts the positions.
        within = self._running[cache_key][ends + segments.broadcast(np.arange(self.count))]
        sums = within + segments.broadcast(self.sums_before[class_index][quantity])
        # Sums taken in another order differ in the last digit; the last row must reach the total.
        total = self.totals.of_class(class_index)
        row_counts = self._cumulative_rows(class_index, ends, segments)
        is_last = row_counts == segments.broadcast(total.rows)
        slice_total = segments.broadcast(total[quantity])
        capped: Array = np.where(is_last, slice_total, np.minimum(sums, slice_total))
        return capped

    def _cumulative_rows(self, class_index: int, ends: Array, segments: Segments) -> Array:
        counts, firsts = self.classes[class_index].counts, self.class_segments[class_index].firsts
        if counts is not None:
            if (class_index, ROWS) not in self._running:
                self._running[class_index, ROWS] = np.zeros(len(counts) + 1, counts.dtype)
                counts.cumsum(out=self._running[class_index, ROWS][1:])
            ends = self._running[class_index, ROWS][ends]
            firsts = self._running[class_index, ROWS][firsts]
        rows: Array = ends + segments.broadcast(self.sums_before[class_index].rows - firsts)
        return rows

    def stretch_sums(
        self, class_index: int, ends: Array, segments: Segments, quantity: int = WEIGHT_SUM
    ) -> Array:
        """Sum a quantity of one class over each stretch of rows, given where the stretches end."""
        running = self.cumulative(class_index, ends, segments, quantity)
        return segments.increments(running, self.sums_before[class_index][quantity])

    def flagged_sums(self, class_index: int, ends: Array, segments: Segments) -> WeightSums:
        """Return all three `cumulative` sums: those of the rows that each threshold flags."""
        rows = self.cumulative(class_index, ends, segments, ROWS)
        if self.classes[class_index].weight_sum is None:
            return WeightSums(rows, rows, rows)
        weight_sum = self.cumulative(class_index, ends, segments, WEIGHT_SUM)
        squared_weight_sum = self.cumulative(class_index, ends, segments, SQUARED_WEIGHT_SUM)
        return WeightSums(rows, weight_sum, squared_weight_sum)

    def key_at(self, class_index: int, positions: Array) -> Array:
        """Return one class's key at a position for each segment, or NaN if it is outside it."""
        keys, segments = self.classes[class_index].keys, self.class_segments[class_index]
        if not len(keys):
            return np.full(self.count, np.nan)
        if self.count == 1:  # a small file spends much of its sweep here
            position = positions.item()
            return np.array([keys[position] if 0 <= position < len(keys) else np.nan])
        is_inside = (segments.firsts <= positions) & (positions < segments.ends)
        return np.where(is_inside, keys.take(positions, mode="clip"), np.nan)

    def next_keys(self, pos_end: Array, neg_end: Array) -> Array:
        """Return each segment's first key not flagged by a cut at these positions, or NaN."""
        keys: Array = np.fmin(self.key_at(POSITIVE, pos_end), self.key_at(NEGATIVE, neg_end))
        return keys

    @cached_property
    def first_keys(self) -> Array:
        """Each segment's lowest key in either class."""
        return self.next_keys(*(segments.firsts for segments in self.class_segments))

    @cached_property
    def last_keys(self) -> Array:
        """Each segment's highest key in either class."""
        pos = self.key_at(POSITIVE, self.class_segments[POSITIVE].ends - 1)
        neg = self.key_at(NEGATIVE, self.class_segments[NEGATIVE].ends - 1)
        keys: Array = np.fmax(pos, neg)
        return keys

    def search(
        self, class_index: int, keys: Array, segments: Segments, edge: Literal["left", "right"]
    ) -> Array:
        """Run `searchsorted` for each key within its segment of one class's rows."""
        sorted_keys, class_segments = (
            self.classes[class_index].keys,
            self.class_segments[class_index],
        )
        if self.count == 1:
            return sorted_keys.searchsorted(keys, edge)
        if len(sorted_keys) >= LONG_SEGMENT * self.count:
            spans = zip(pairwise(class_segments.starts), pairwise(segments.starts), strict=True)
            return np.concatenate(
                [
                    start + sorted_keys[start:stop].searchsorted(keys[slice(*wanted)], edge)
                    for (start, stop), wanted in spans
                ]
            )
        return self._slice_key_pairs(class_index).searchsorted(
            slice_key_pairs(segments.segment_ids, keys), edge
        )

    def _slice_key_pairs(self, class_index: int) -> Array:
        if class_index not in self._paired_keys:
            self._paired_keys[class_index] = slice_key_pairs(
                self.class_segments[class_index].segment_ids, self.classes[class_index].keys
            )
        return self._paired_keys[class_index]

    def cuts_at(self, keys: Array, segments: Segments) -> Cuts:
        """Locate the given thresholds. Ties are not looked for, so `neg_start` is `neg_end`."""
        pos_end = self.search(POSITIVE, keys, segments, "right")
        neg_end = self.search(NEGATIVE, keys, segments, "right")
        return Cuts(keys, segments, pos_end, neg_end, neg_end)

    def every_cut(self) -> Cuts:
        """Return a threshold at every distinct key of either class."""
        if self.count == 1:
            keys = np.sort(np.concatenate([rows.keys for rows in self.classes]))
            keys = keys[run_ends(keys) - 1]
            return self.cuts_at(keys, Segments.equal(1, len(keys)))
        pairs = np.concatenate((self._slice_key_pairs(POSITIVE), self._slice_key_pairs(NEGATIVE)))
        pairs.sort(kind="stable")  # one merge of two sorted runs
        pairs = pairs[run_ends(pairs) - 1]
        return self.cuts_at(pairs.imag, Segments.of_equal_values(pairs.real))

    @cached_property
    def cuts(self) -> Cuts:
        """Each segment's first threshold, and those at its positives.

        Most measures need no more, since any other threshold only adds false positives.
        """
        pos, neg = self.classes
        pos_segments, neg_segments = self.class_segments
        pos_end = run_ends(pos.keys, pos_segments.starts)
        keys = pos.keys if len(pos_end) == len(pos.keys) else pos.keys[pos_end - 1]
        starts = pos_end.searchsorted(pos_segments.starts, "right")
        starts_negative = self.key_at(POSITIVE, pos_segments.firsts) != self.first_keys
        if starts_negative.any():  # such a segment's first threshold is not at a positive
            insert_before = starts[:-1][starts_negative]
            keys = np.insert(keys, insert_before, self.first_keys[starts_negative])
            pos_end = np.insert(pos_end, insert_before, pos_segments.firsts[starts_negative])
            starts[1:] += starts_negative.cumsum()
        segments = Segments(starts)
        neg_end = neg_start = self.search(NEGATIVE, keys, segments, "right")
        if len(neg.keys):
            has_negatives = neg_end > segments.broadcast(neg_segments.firsts)
            is_tied = (neg.keys[neg_end - 1] == keys) & has_negatives
            if len(tied := is_tied.nonzero()[0]):
                tied_segments = Segments(tied.searchsorted(starts))
                neg_start = neg_end.copy()
                neg_start[tied] = self.search(NEGATIVE, keys[tied], tied_segments, "left")
        return Cuts(keys, segments, pos_end, neg_end, neg_start)

    @cached_property
    def steps(self) -> Steps:
        """The points of the ROC curve at `cuts`, as weight sums."""
        cuts = self.cuts
        tp = self.cumulative(POSITIVE, cuts.pos_end, cuts.segments)
        fp = fp_before = self.cumulative(NEGATIVE, cuts.neg_end, cuts.segments)
        if cuts.neg_start is not cuts.neg_end:
            fp_before = self.cumulative(NEGATIVE, cuts.neg_start, cuts.segments)
        gain = cuts.segments.increments(tp, self.sums_before[POSITIVE].weight_sum)
        return Steps(cuts, tp, fp, fp_before, gain)

    @property
    def is_candidate(self) -> Array | None:
        """A mask of the steps that a rule may choose as its threshold, or None for all."""
        return None


class SortedRows(NamedTuple):
    """The rows of consecutive slices, by class, in order of slice and then of key."""

    classes: tuple[ClassRows, ClassRows]
    starts: tuple[Array, Array]  # by class: where each slice starts, and the last ends
    first_slice: int = 0

    @property
    def sizes(self) -> Array:
        """The number of entries in each slice."""
        pos, neg = self.starts
        return np.diff(pos + neg)

    def part(self, first: int, stop: int) -> "SortedRows":
        """Return the slices from `first` up to `stop`, counted from `first_slice`."""
        pos, neg = (
            rows.select(slice(starts[first], starts[stop]))
            for rows, starts in zip(self.classes, self.starts, strict=True)
        )
        pos_starts, neg_starts = (
            starts[first : stop + 1] - starts[first] for starts in self.starts
        )
        return SortedRows((pos, neg), (pos_starts, neg_starts), self.first_slice + first)

    def as_block(self, sums_before: ClassSums, totals: Totals) -> SortedBlock:
        """Return these rows as one block, with a segment for each slice that has any.

        `sums_before` and `totals` cover all slices, not only these.
        """
        nonempty = self.sizes.nonzero()[0]
        edges = np.concatenate((nonempty, [-1]))
        class_segments = Segments(self.starts[0][edges]), Segments(self.starts[1][edges])
        slices = nonempty + self.first_slice
        if len(slices) < len(totals.pos.rows):
            sums_before, totals = take((sums_before, totals), slices)
        return SortedBlock(self.classes, class_segments, slices, sums_before, totals)


def group_slices(sizes: Array, max_rows: int) -> list[tuple[int, int]]:
    """Group slices into (first, stop) ranges of about `max_rows` rows. A larger one is alone."""
    ends = sizes.cumsum()
    if ends[-1] <= max_rows:
        return [(0, len(sizes))] if ends[-1] else []
    large = (sizes > max_rows).nonzero()[0]
    full = ends.searchsorted(np.arange(max_rows, ends[-1], max_rows), "right")
    edges = np.unique(np.concatenate(([0], full, large, large + 1, [len(sizes)])))
    return [(first, stop) for first, stop in pairwise(edges.tolist()) if sizes[first:stop].any()]


def split_into_blocks(
    rows: SortedRows, sums_before: ClassSums, totals: Totals, negatives_per_row: int = 1
) -> Iterator[SortedBlock]:
    """Yield blocks of about SORTED_BLOCK_ROWS rows, grouping small slices and splitting large ones.

    In a long slice, `negatives_per_row` negatives count as one row, so work that only counts the
    negatives can take larger blocks.
    """
    pos, neg = (starts[1:] - starts[:-1] for starts in rows.starts)
    sizes = pos + np.where(neg < LONG_SEGMENT, neg, neg // negatives_per_row)
    for first, stop in group_slices(sizes, SORTED_BLOCK_ROWS):
        part = rows if stop - first == len(sizes) else rows.part(first, stop)
        if sizes[first] <= SORTED_BLOCK_ROWS:
            yield part.as_block(sums_before, totals)
        else:
            yield from _split_slice(part.as_block(sums_before, totals), negatives_per_row)


def _split_slice(block: SortedBlock, negatives_per_row: int) -> Iterator[SortedBlock]:
    """Cut a block of one large slice into smaller ones, keeping equal keys together."""
    pos, neg = block.classes
    # Cut at every 16th key of a sample, which gives blocks of about the wanted size.
    stride = max(SORTED_BLOCK_ROWS // 16, 1)
    sampled_keys = np.concatenate((pos.keys[::stride], neg.keys[:: stride * negatives_per_row]))
    edges = np.unique(np.sort(sampled_keys)[16::16])
    starts = [np.r_[0, rows.keys.searchsorted(edges), len(rows.keys)] for rows in block.classes]
    sums_before = [
        _cumulative_sums(rows, Segments(class_starts), earlier)
        for rows, class_starts, earlier in zip(
            block.classes, starts, block.sums_before, strict=True
        )
    ]
    parts = SortedRows(block.classes, (starts[0], starts[1]))
    for index in parts.sizes.nonzero()[0].tolist():
        part = parts.part(index, index + 1)
        class_segments = Segments(part.starts[0]), Segments(part.starts[1])
        before = take((sums_before[0], sums_before[1]), slice(index, index + 1))
        yield SortedBlock(part.classes, class_segments, block.slices, before, block.totals)


def _cumulative_sums(rows: ClassRows, parts: Segments, earlier: WeightSums) -> WeightSums:
    """Return the sums of the rows before each part, starting from the `earlier` sums."""
    sums: Array = np.concatenate((earlier, rows.sums(parts)), axis=1)
    return WeightSums._make(running_sums(sums)[:, 1:-1])
