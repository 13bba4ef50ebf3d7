"""How the scores are distributed: their range, their medians and their histogram.

The thinned curve suggests the axis and the ties. A sweep then gives each bar its exact weight.
"""

from functools import reduce
from typing import Literal, NamedTuple

import numpy as np

from rocpr_cli.stats.core.reducer import Reducer
from rocpr_cli.stats.core.segments import Array, Number, Segments
from rocpr_cli.stats.core.sorted_blocks import SortedBlock
from rocpr_cli.stats.core.sorting import to_keys
from rocpr_cli.stats.core.sums import NEGATIVE, POSITIVE, ROWS, ClassSums, Totals, WeightSums
from rocpr_cli.stats.measures.trace import Trace

_FEW_SCORES = 20  # each gets a stem of its own
_FEW_REPEATED_SCORES = 120  # likewise, if they have several rows each
_LARGE_TIE = 0.04  # of a class
_LARGE_TIE_ROWS = 8
_MOST_BINS = 50
_CROWDED = 0.6  # the share of a class in one of that many bins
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
        """Whether the classes overlap in one key at the most."""
        return (self.pos_last <= self.neg_first) | (self.neg_last <= self.pos_first)

    def are_probabilities(self, is_lower: bool, are_logits: bool) -> Number:
        """Or stand for them."""
        if are_logits:
            return ~np.isnan(self.first)
        return (self.first >= -1) & (self.last <= 0) & (not is_lower)


class Extent(Reducer[KeyRanges, KeyRanges]):
    """The range of each class's keys."""

    def of(self, block: SortedBlock) -> KeyRanges:
        pos, neg = block.spans
        return KeyRanges(
            block.key_at(POSITIVE, pos.firsts),
            block.key_at(POSITIVE, pos.ends - 1),
            block.key_at(NEGATIVE, neg.firsts),
            block.key_at(NEGATIVE, neg.ends - 1),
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

    def of(self, block: SortedBlock) -> tuple[Array, ...]:
        def median(side: int) -> Array:
            span, rows = block.spans[side], block.totals.of_class(side).rows
            passed = block.through(side, np.arange(1, span.starts[-1] + 1), span, ROWS)
            return block.key_at(side, span.find(2 * passed >= span.spread(rows)).first)

        return median(POSITIVE), median(NEGATIVE)

    def finish(
        self, parts: tuple[Array, ...], by_slice: Segments, totals: Totals
    ) -> tuple[Array, ...]:
        return tuple(map(by_slice.min, parts))


class DistinctKeys(Reducer[Array, Array]):
    """How many keys there are, exactly up to three: enough to tell hard predictions from scores."""

    def of(self, block: SortedBlock) -> Array:
        first = block.cuts_at(block.first_keys, block.one_each)
        second = block.next_keys(first.pos_end, first.neg_end)
        return np.where(np.isnan(second), 1, np.where(second == block.last_keys, 2, 3))

    def finish(self, parts: Array, by_slice: Segments, totals: Totals) -> Array:
        return by_slice.sum(parts)


class Scale(NamedTuple):
    """A way to space scores. `asinh` is linear within `unit` of zero, and logarithmic beyond."""

    kind: Literal["linear", "log", "logit", "asinh"] = "linear"
    unit: float = 1.0

    def forward(self, scores: Array) -> Array:
        with np.errstate(all="ignore"):
            if self.kind == "asinh":
                scores = np.arcsinh(scores / self.unit)
            elif self.kind == "logit":
                scores = np.log(scores.clip(0, 1)) - np.log1p(-scores.clip(0, 1))
            elif self.kind == "log":
                scores = np.log(np.maximum(scores, 0))
        return scores

    def inverse(self, values: Array) -> Array:
        with np.errstate(all="ignore"):
            if self.kind == "asinh":
                values = self.unit * np.sinh(values)
            elif self.kind == "logit":
                values = np.exp(-np.logaddexp(0, -values))
            elif self.kind == "log":
                values = np.exp(values)
        return values


class Bars(NamedTuple):
    """Where the bars stand. All three arrays are of scores, rising."""

    scale: Scale
    edges: Array
    ties: Array  # the scores that get a stem, and are left out of their bin
    extremes: Array  # the lowest score and the highest

    def cuts(self, is_lower: bool) -> Array:
        """The keys at which to part the rows: around each tie and extreme, and at each edge."""
        alone = to_keys(np.concatenate((self.ties, self.extremes, self.edges[[0, -1]])), is_lower)
        with np.errstate(over="ignore"):
            before = np.nextafter(alone, -np.inf)
        return np.unique(np.concatenate((before, alone, to_keys(self.edges, is_lower))))


class Histogram(NamedTuple):
    """Each bar's share of its class, in a row for the positives and one for the negatives."""

    bars: Bars
    binned: Array  # the first and last columns are of the scores below and above the edges
    tied: Array
    is_one_beyond: tuple[bool, bool]  # whether all that lies below, or above, is the extreme

    @classmethod
    def of(cls, bars: Bars, is_lower: bool, sums: ClassSums) -> "Histogram":
        """`sums` are of the rows up to each of the bars' cuts, from the cut before."""
        scores, edges = to_keys(bars.cuts(is_lower), is_lower), bars.edges
        masses = np.array([own.weight_sum for own in sums])
        shares = masses / masses.sum(1, keepdims=True)
        # A threshold at an edge flags a bin whole or not at all. The outer edges are inside.
        columns = np.digitize(scores, edges[1:-1], right=is_lower) + 1
        columns[scores < edges[0]] = 0
        columns[scores > edges[-1]] = len(edges)
        is_tie = np.isin(scores, bars.ties)
        binned = [np.bincount(columns[~is_tie], own[~is_tie], len(edges) + 1) for own in shares]
        is_other = (shares.sum(0) > 0) & ~np.isin(scores, bars.extremes)
        below, above = (not is_other[columns == end].any() for end in (0, len(edges)))
        tied = shares[:, is_tie][:, scores[is_tie].argsort()]
        return cls(bars, np.array(binned), tied, (below, above))


def sums_between(cuts: Array, block: SortedBlock) -> ClassSums:
    """Of each class's rows up to each of some keys, from the key before."""
    pos, neg = (
        rows.select(slice(ends[-1])).sums(Segments(np.append(0, ends)))
        for rows in block.classes
        for ends in [rows.keys.searchsorted(cuts, "right")]
    )
    return pos, neg


def total(parts: list[ClassSums]) -> ClassSums:
    pos, neg = (reduce(WeightSums.plus, own) for own in zip(*parts, strict=True))
    return pos, neg


def choose_bars(trace: Trace, class_rows: tuple[float, float], is_lower: bool) -> Bars:
    step = 1 if is_lower else -1
    scores = to_keys(trace.keys, is_lower)[::step]
    shares = np.array([np.diff(own, prepend=0)[::step] / own[-1] for own in trace[1:]])
    rows = sum(class_rows)
    if len(scores) <= max(_FEW_SCORES, min(_FEW_REPEATED_SCORES, rows / 5)):
        is_tie = np.ones(len(scores), bool)
        shares = spread = np.full((1, len(scores)), 1 / max(len(scores), _FEW_SCORES / 4))
    else:
        is_many = shares * np.array(class_rows)[:, None] >= _LARGE_TIE_ROWS
        is_tie = ((shares >= _LARGE_TIE) & is_many).any(0)
        spread = np.where(is_tie, 0, shares)
    scale = _scale_for(scores, shares, spread)
    low, high = _span(scale, scores, shares)
    count = int(np.clip(2 * rows ** (1 / 3), 10, _MOST_BINS))
    first, last = scale.forward(np.array([low, high]))
    inner = scale.inverse(np.linspace(first, last, count + 1)[1:-1])
    edges = np.concatenate(([low], inner.clip(low, high), [high]))
    is_inside = (low <= scores) & (scores <= high)
    return Bars(scale, edges, scores[is_tie & is_inside], scores[[0, -1]])


def _scale_for(scores: Array, shares: Array, spread: Array) -> Scale:
    """Linear, unless most of a class would fall in one bin, which another scale opens up."""

    def binned(scale: Scale) -> Array:
        low, high = scale.forward(np.array(_span(scale, scores, shares)))
        values = scale.forward(scores)
        is_inside = (low <= values) & (values <= high)
        places = (values[is_inside] - low) / (high - low) * _MOST_BINS
        bins = places.astype(int).clip(0, _MOST_BINS - 1)
        return np.array([np.bincount(bins, own[is_inside], _MOST_BINS) for own in spread])

    linear = binned(Scale())
    if linear.max() <= _CROWDED:
        return Scale()
    finite = scores[np.abs(scores) < _LARGEST]
    sizes = np.abs(finite[finite != 0])
    if len(sizes) < 3:
        return Scale()
    if finite[0] < 0:
        other = Scale("asinh", float(10 ** np.round(np.log10(np.quantile(sizes, 0.1)))))
    elif finite[-1] <= 1 and linear[:, -1].max() > _CROWDED / 2:
        other = Scale("logit")
    else:
        other = Scale("log")
    values = other.forward(finite)
    values = values[np.isfinite(values)]
    if len(values) < 3 or values[-1] - values[0] < np.log(100):
        return Scale()
    crowded = linear.max(1).argmax()
    return other if binned(other)[crowded].max() < 0.7 * linear.max() else Scale()


def _span(scale: Scale, scores: Array, shares: Array) -> tuple[float, float]:
    """The lowest score and the highest, unless a few far out would squeeze the rest together."""
    values = scale.forward(scores)
    is_drawable = np.abs(values) < _LARGEST
    if not is_drawable.any():
        return -1.0, 1.0
    scores, values = scores[is_drawable], values[is_drawable]
    reached = shares.sum(0)[is_drawable].cumsum()
    first, last = values[reached.searchsorted(reached[-1] * np.array([0.01, 0.99]))]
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
