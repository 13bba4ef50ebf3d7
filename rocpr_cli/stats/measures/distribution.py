"""How the scores are distributed: their range, their medians and their histogram.

For a histogram, `choose_bars` picks the axis from the thinned curve, and a sweep with
`sums_between` then gives each bar its exact weight. A *key* is the score negated, so that the most
positive row sorts first; where lower is positive (`is_lower`), it is the score itself.
"""

from functools import reduce
from typing import Literal, NamedTuple

import numpy as np

from rocpr_cli.stats.core.reducer import Reducer
from rocpr_cli.stats.core.segments import Array, Number, Segments
from rocpr_cli.stats.core.sorted_blocks import SortedBlock
from rocpr_cli.stats.core.sorting import to_keys
from rocpr_cli.stats.core.sums import (
    NEGATIVE,
    POSITIVE,
    ROWS,
    ClassRows,
    ClassSums,
    Totals,
    WeightSums,
)
from rocpr_cli.stats.measures.trace import Trace

_FEW_SCORES = 20  # with no more distinct scores than this, each is drawn as a stem
_FEW_REPEATED_SCORES = 120  # likewise, if they have several rows each
_LARGE_TIE = 0.04  # a score gets a stem if it holds this share of a class, in enough rows
_LARGE_TIE_ROWS = 8
_MOST_BINS = 50
_CROWDED = 0.6  # with more of a class than this in one bin, a nonlinear axis is tried
_TINY = 1e-6  # of the highest score drawn
_TINY_SHARE = 0.1  # if this much of a class has tiny scores, the axis is nonlinear
_LARGEST = 1e300  # beyond it, the width of an axis may overflow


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
        """Whether one class ranks wholly before the other, apart from at most one shared key."""
        return (self.pos_last <= self.neg_first) | (self.neg_last <= self.pos_first)

    def are_probabilities(self, is_lower: bool, are_logits: bool) -> Number:
        """Return whether each slice's scores can be read as probabilities of the positive class."""
        if are_logits:
            return ~np.isnan(self.first)
        return (self.first >= -1) & (self.last <= 0) & (not is_lower)


class KeyRangeReducer(Reducer[KeyRanges, KeyRanges]):
    """The range of each class's keys."""

    def per_block(self, block: SortedBlock) -> KeyRanges:
        pos, neg = block.class_segments
        return KeyRanges(
            block.key_at(POSITIVE, pos.firsts),
            block.key_at(POSITIVE, pos.ends - 1),
            block.key_at(NEGATIVE, neg.firsts),
            block.key_at(NEGATIVE, neg.ends - 1),
        )

    def finish(self, partials: KeyRanges, by_slice: Segments, totals: Totals) -> KeyRanges:
        return KeyRanges(
            by_slice.min(partials.pos_first),
            by_slice.max(partials.pos_last),
            by_slice.min(partials.neg_first),
            by_slice.max(partials.neg_last),
        )


class Medians(Reducer[tuple[Array, ...], tuple[Array, ...]]):
    """The median key of each class, by rows and not by weight. Of two middle rows, the first."""

    def per_block(self, block: SortedBlock) -> tuple[Array, ...]:
        def median(class_index: int) -> Array:
            segments = block.class_segments[class_index]
            rows = segments.broadcast(block.totals.of_class(class_index).rows)
            row_ends = np.arange(1, segments.starts[-1] + 1)
            rows_so_far = block.cumulative(class_index, row_ends, segments, ROWS)
            return block.key_at(class_index, segments.find(2 * rows_so_far >= rows).first)

        return median(POSITIVE), median(NEGATIVE)

    def finish(
        self, partials: tuple[Array, ...], by_slice: Segments, totals: Totals
    ) -> tuple[Array, ...]:
        return tuple(map(by_slice.min, partials))


class DistinctKeys(Reducer[Array, Array]):
    """The number of distinct keys, exact below three, which tells hard predictions from scores."""

    def per_block(self, block: SortedBlock) -> Array:
        first = block.cuts_at(block.first_keys, block.one_per_segment)
        second = block.next_keys(first.pos_end, first.neg_end)
        return np.where(np.isnan(second), 1, np.where(second == block.last_keys, 2, 3))

    def finish(self, partials: Array, by_slice: Segments, totals: Totals) -> Array:
        return by_slice.sum(partials)


class Scale(NamedTuple):
    """The scale of a score axis. `asinh` is linear within `unit` of 0, and logarithmic beyond."""

    kind: Literal["linear", "log", "logit", "asinh"] = "linear"
    unit: float = 1.0

    def forward(self, scores: Array) -> Array:
        """Map scores to positions along the axis."""
        with np.errstate(all="ignore"):
            if self.kind == "asinh":
                scores = np.arcsinh(scores / self.unit)
            elif self.kind == "logit":
                scores = np.log(scores.clip(0, 1)) - np.log1p(-scores.clip(0, 1))
            elif self.kind == "log":
                scores = np.log(np.maximum(scores, 0))
        return scores

    def inverse(self, values: Array) -> Array:
        """Map positions along the axis back to scores."""
        with np.errstate(all="ignore"):
            if self.kind == "asinh":
                values = self.unit * np.sinh(values)
            elif self.kind == "logit":
                values = np.exp(-np.logaddexp(0, -values))
            elif self.kind == "log":
                values = np.exp(values)
        return values


class Bars(NamedTuple):
    """The layout of a histogram. All three arrays hold scores, in ascending order."""

    scale: Scale
    edges: Array
    ties: Array  # the scores that get a stem, and are left out of their bin
    extremes: Array  # the lowest score and the highest

    def cuts(self, is_lower: bool) -> Array:
        """Return the keys at which to cut the rows: at each edge, and around ties and extremes."""
        scores = np.concatenate((self.ties, self.extremes, self.edges[[0, -1]]))
        isolated = to_keys(scores, is_lower)
        with np.errstate(over="ignore"):
            before = np.nextafter(isolated, -np.inf)
        return np.unique(np.concatenate((before, isolated, to_keys(self.edges, is_lower))))


class Histogram(NamedTuple):
    """Each bar's share of its class, in a row for the positives and one for the negatives."""

    bars: Bars
    binned: Array  # the first and last columns are of the scores below and above the edges
    tied: Array  # a column for each of `bars.ties`
    is_only_extreme_beyond: tuple[bool, bool]  # whether only the extreme score lies below, or above

    @classmethod
    def of(cls, bars: Bars, is_lower: bool, sums: ClassSums) -> "Histogram":
        """Build the histogram from the `sums_between` the keys of `bars.cuts`."""
        scores, edges = to_keys(bars.cuts(is_lower), is_lower), bars.edges
        weight_sums = np.array([by_class.weight_sum for by_class in sums])
        shares = weight_sums / weight_sums.sum(1, keepdims=True)
        # A threshold at an edge flags a bin whole or not at all. The outer edges are inside.
        columns = np.digitize(scores, edges[1:-1], right=is_lower) + 1
        columns[scores < edges[0]] = 0
        columns[scores > edges[-1]] = len(edges)
        is_tie = np.isin(scores, bars.ties)
        binned = [
            np.bincount(columns[~is_tie], by_class[~is_tie], len(edges) + 1) for by_class in shares
        ]
        is_not_extreme = (shares.sum(0) > 0) & ~np.isin(scores, bars.extremes)
        below, above = (not is_not_extreme[columns == end].any() for end in (0, len(edges)))
        tied = shares[:, is_tie][:, scores[is_tie].argsort()]
        return cls(bars, np.array(binned), tied, (below, above))


def sums_between(cuts: Array, block: SortedBlock) -> ClassSums:
    """Sum each class's rows between consecutive keys in `cuts`, in a block of one slice.

    Each interval includes its upper key, and the first has no lower limit.
    """

    def class_sums(rows: ClassRows) -> WeightSums:
        ends = rows.keys.searchsorted(cuts, "right")
        return rows.select(slice(ends[-1])).sums(Segments(np.append(0, ends)))

    pos, neg = map(class_sums, block.classes)
    return pos, neg


def total(by_block: list[ClassSums]) -> ClassSums:
    """Add up the `sums_between` of several blocks."""
    pos, neg = (reduce(WeightSums.plus, class_sums) for class_sums in zip(*by_block, strict=True))
    return pos, neg


def choose_bars(trace: Trace, class_rows: tuple[float, float], is_lower: bool) -> Bars:
    """Choose a histogram's scale, its bin edges and the tied scores to draw as stems.

    `class_rows` is the number of positives and of negatives. The rules are our own.
    """
    direction = 1 if is_lower else -1
    scores = to_keys(trace.keys, is_lower)[::direction]
    cumulative = np.array([trace.tp, trace.fp])
    shares = np.diff(cumulative, prepend=0)[:, ::direction] / cumulative[:, -1:]
    rows = sum(class_rows)
    if len(scores) <= max(_FEW_SCORES, min(_FEW_REPEATED_SCORES, rows / 5)):
        is_tie = np.ones(len(scores), bool)
        shares = binned_shares = np.full((1, len(scores)), 1 / max(len(scores), _FEW_SCORES / 4))
    else:
        has_many_rows = shares * np.array(class_rows)[:, None] >= _LARGE_TIE_ROWS
        is_tie = ((shares >= _LARGE_TIE) & has_many_rows).any(0)
        binned_shares = np.where(is_tie, 0, shares)
    scale = _choose_scale(scores, shares, binned_shares)
    low, high = _axis_limits(scale, scores, shares)
    bin_count = int(np.clip(2 * rows ** (1 / 3), 10, _MOST_BINS))
    first, last = scale.forward(np.array([low, high]))
    inner = scale.inverse(np.linspace(first, last, bin_count + 1)[1:-1])
    edges = np.concatenate(([low], inner.clip(low, high), [high]))
    is_inside = (low <= scores) & (scores <= high)
    return Bars(scale, edges, scores[is_tie & is_inside], scores[[0, -1]])


def _choose_scale(scores: Array, shares: Array, binned_shares: Array) -> Scale:
    """Return a linear scale, unless most of a class falls in one bin that another scale opens up.

    Scores that span many decades, as p-values may, are never drawn on a linear one.
    `shares` is classes × scores, and `binned_shares` is the same without the large ties.
    """

    def binned(scale: Scale) -> Array:
        low, high = scale.forward(np.array(_axis_limits(scale, scores, shares)))
        values = scale.forward(scores)
        is_inside = (low <= values) & (values <= high)
        positions = (values[is_inside] - low) / (high - low) * _MOST_BINS
        bins = positions.astype(int).clip(0, _MOST_BINS - 1)
        return np.array([np.bincount(bins, row[is_inside], _MOST_BINS) for row in binned_shares])

    linear = binned(Scale())
    finite = scores[np.abs(scores) < _LARGEST]
    is_tiny = (scores > 0) & (scores < _TINY * _axis_limits(Scale(), scores, shares)[1])
    spans_decades = scores[0] >= 0 and binned_shares[:, is_tiny].sum(1).max() >= _TINY_SHARE
    if linear.max() <= _CROWDED and not spans_decades:
        return Scale()
    magnitudes = np.abs(finite[finite != 0])
    if len(magnitudes) < 3:
        return Scale()
    if finite[0] < 0:
        nonlinear = Scale("asinh", float(10 ** np.round(np.log10(np.quantile(magnitudes, 0.1)))))
    elif finite[-1] <= 1 and linear[:, -1].max() > _CROWDED / 2:
        nonlinear = Scale("logit")
    else:
        nonlinear = Scale("log")
    values = nonlinear.forward(finite)
    values = values[np.isfinite(values)]
    if len(values) < 3 or values[-1] - values[0] < np.log(100):
        return Scale()
    crowded_class = linear.max(1).argmax()
    opens_up = binned(nonlinear)[crowded_class].max() < 0.7 * linear.max()
    return nonlinear if opens_up or spans_decades else Scale()


def _axis_limits(scale: Scale, scores: Array, shares: Array) -> tuple[float, float]:
    """Return the lowest and highest score to draw, leaving out outliers that squeeze the rest."""
    values = scale.forward(scores)
    is_drawable = np.abs(values) < _LARGEST
    if not is_drawable.any():
        return -1.0, 1.0
    scores, values = scores[is_drawable], values[is_drawable]
    cumulative = shares.sum(0)[is_drawable].cumsum()
    tail = 0.05 if scale.kind == "log" else 0.01  # a few p-values may be hundreds of decades off
    first, last = values[cumulative.searchsorted(cumulative[-1] * np.array([tail, 1 - tail]))]
    if (width := last - first) > 0:
        scores = scores[(first - width <= values) & (values <= last + width)]
    low, high = float(scores[0]), float(scores[-1])
    if low < high:
        return low, high
    if scale.kind == "linear":
        margin = max(abs(low) * 0.05, 0.5)
        return low - margin, high + margin
    low, high = scale.inverse(values[0] + np.array([-1, 1])).tolist()
    return low, high
