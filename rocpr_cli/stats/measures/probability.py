"""Measures that read the scores as probabilities, and the bins of a reliability diagram."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from rocpr_cli.stats.core.reducer import Reducer
from rocpr_cli.stats.core.segments import Array, Number, Segments
from rocpr_cli.stats.core.sorted_blocks import SortedBlock
from rocpr_cli.stats.core.sums import NEGATIVE, POSITIVE, WEIGHT_SUM, Totals, WeightSums
from rocpr_cli.stats.measures.trace import Trace

# Bins are closed on the right, (0.1, 0.2], as in scikit-learn; keys run from the top bin down.
_BIN_EDGE_KEYS = np.append(-np.inf, -np.arange(9, 0, -1) / 10)
_LOGIT_EDGE_KEYS = np.append(-np.inf, np.log(np.arange(1, 10) / np.arange(9, 0, -1)))
_BINS = len(_BIN_EDGE_KEYS)

_FEWEST_BINS, _MOST_BINS = 3, 10
_BIN_ROWS = 40
_TOP_POSITIVES = 20  # a top bin with fewer is not halved


class Probabilities:
    """Reads keys as probabilities, or as the logits that stand for them."""

    def __init__(self, are_logits: bool) -> None:
        self.are_logits = are_logits

    def probability(self, keys: Array) -> Array:
        probability: Array = 1 / (1 + np.exp(keys)) if self.are_logits else -keys
        return probability

    def log_odds(self, keys: Array) -> Array:
        log_odds: Array = -keys if self.are_logits else np.log(-keys / (1 + keys))
        return log_odds

    def odds(self, keys: Array) -> Array:
        """Undefined for a probability of 1, and for what is none."""
        odds = np.exp(-keys) if self.are_logits else -keys / (1 + keys)
        return np.where((odds >= 0) & (odds < np.inf), odds, np.nan)


class MeanLoss(Probabilities, Reducer[Array, Number]):
    """The weighted mean of a loss on each row."""

    def loss(self, keys: Array, side: int) -> Number:
        raise NotImplementedError

    def of(self, block: SortedBlock) -> Array:
        def total(side: int) -> Number:
            rows = block.classes[side]
            loss, weight_sum = self.loss(rows.keys, side), rows.column(WEIGHT_SUM)
            if weight_sum is not None:
                loss = np.where(weight_sum > 0, weight_sum * loss, 0)
            return block.spans[side].sum(loss)

        losses: Array = total(POSITIVE) + block.totals.factor * total(NEGATIVE)
        return losses

    def finish(self, parts: Array, by_slice: Segments, totals: Totals) -> Number:
        return by_slice.sum(parts) / totals.weight_sum


class MeanProbability(MeanLoss):
    """The share of rows that the scores expect to be positive."""

    def loss(self, keys: Array, side: int) -> Number:
        return self.probability(keys)


class Brier(MeanLoss):
    """The squared error, as in scikit-learn's brier_score_loss."""

    def loss(self, keys: Array, side: int) -> Number:
        if side == NEGATIVE:
            return np.square(self.probability(keys))
        return np.square(self.probability(-keys) if self.are_logits else 1 + keys)


class LogLoss(MeanLoss):
    """The negative log of the true class's probability: scikit-learn's log_loss, unclipped."""

    def loss(self, keys: Array, side: int) -> Number:
        if self.are_logits:
            return np.logaddexp(0, keys if side == POSITIVE else -keys)
        return 0.0 - (np.log(-keys) if side == POSITIVE else np.log1p(keys))


class Bins(NamedTuple):
    """Ten bins of score, lowest first: their weight, that of their positives, and the expected."""

    weight_sum: Array
    observed: Array
    expected: Array


class TenBins(Probabilities, Reducer[Bins, Bins]):
    """The bins of equal width that ECE is defined on."""

    @property
    def _edges(self) -> Array:
        return _LOGIT_EDGE_KEYS if self.are_logits else _BIN_EDGE_KEYS

    def bin_of(self, keys: Array) -> Array:
        return _BINS - self._edges.searchsorted(keys, "right")

    def _binned(self, block: SortedBlock, side: int) -> tuple[Array, Array]:
        """One class's weight and summed probability, as segments × bins."""
        rows = block.classes[side]
        edges = np.tile(self._edges, block.count)
        firsts = block.search(side, edges, Segments.equal(block.count, _BINS), "left")
        bins = Segments(np.append(firsts, len(rows.keys)))
        weights, probability = rows.column(WEIGHT_SUM), self.probability(rows.keys)
        weight_sum = bins.sizes if weights is None else bins.sum(weights)
        expected = bins.sum(probability if weights is None else weights * probability)
        return weight_sum.reshape(-1, _BINS)[:, ::-1], expected.reshape(-1, _BINS)[:, ::-1]

    def of(self, block: SortedBlock) -> Bins:
        pos_mass, pos_expected = self._binned(block, POSITIVE)
        neg_mass, neg_expected = self._binned(block, NEGATIVE)
        factor = np.reshape(block.totals.factor, (-1, 1))
        return Bins(
            pos_mass + factor * neg_mass, pos_mass + 0.0, pos_expected + factor * neg_expected
        )

    def finish(self, parts: Bins, by_slice: Segments, totals: Totals) -> Bins:
        return Bins._make(by_slice.sum(column) for column in parts)


class Edges(NamedTuple):
    """The last key of each bin."""

    keys: Array
    is_top_split: bool


def bin_edges(trace: Trace, totals: Totals) -> Edges:
    """No bin parts equal scores. Where the top bin would hold most of the positives, as it does
    when they are rare, it is halved until it holds few."""
    count = int(np.clip(totals.rows // _BIN_ROWS, _FEWEST_BINS, _MOST_BINS))
    reached = trace.tp + totals.factor * trace.fp
    steps = np.diff(reached, prepend=0)
    for _ in range(count):  # a tie fills one bin however large it is, and the rest share the others
        steps = np.minimum(steps, steps.sum() / count)
    filled = steps.cumsum()
    levels = filled[-1] * np.arange(1, count + 1) / count
    ends = np.unique(abs(filled - levels[:, None]).argmin(1)[:-1]).tolist()
    found, halves = trace.tp / totals.pos.weight_sum, []
    if ends and found[top := ends[0]] > 0.5:
        while top and found[top] > max(0.2, _TOP_POSITIVES / totals.pos.effective_rows):
            top = int(abs(reached[:top] - reached[top] / 2).argmin())
            halves.append(top)
    return Edges(trace.keys[np.unique([*halves, *ends, len(reached) - 1])], bool(halves))


class BinSums(NamedTuple):
    """Each bin's rows by class, and the positives that its probabilities expect."""

    pos: WeightSums
    neg: WeightSums
    expected: Array

    @classmethod
    def of(cls, edges: Array, are_logits: bool, block: SortedBlock) -> "BinSums":
        sums, expected = [], []
        for rows in block.classes:
            bins = Segments(np.append(0, rows.keys.searchsorted(edges, "right")))
            with np.errstate(over="ignore"):
                probability = Probabilities(are_logits).probability(rows.keys)
            weight_sum = rows.column(WEIGHT_SUM)
            sums.append(rows.sums(bins))
            expected.append(
                bins.sum(probability if weight_sum is None else weight_sum * probability)
            )
        return cls(sums[0], sums[1], expected[0] + block.totals.factor * expected[1])

    @classmethod
    def total(cls, parts: list["BinSums"]) -> "BinSums":
        pos, neg, expected = zip(*parts, strict=True)
        return cls(
            reduce(WeightSums.plus, pos), reduce(WeightSums.plus, neg), reduce(np.add, expected)
        )


class Reliability(NamedTuple):
    """Each bin's mean probability, and its share of positives with an interval, if any."""

    predicted: Array
    observed: Array
    low: Array
    high: Array
    is_top_split: bool
