"""Losses that read the scores as probabilities, and the bins for ECE and reliability diagrams.

The code works on *keys*: the scores negated, so that the most positive row sorts first. A
probability p has the key -p, so `1 + keys` is 1 - p.
"""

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
_BIN_ROWS = 40  # a reliability diagram has a bin for every so many rows, within those limits
_FEWEST_TOP_POSITIVES = 20  # a top bin with fewer is not halved


class Probabilities:
    """Converts keys to probabilities, odds or log-odds. The scores are logits if `are_logits`."""

    def __init__(self, are_logits: bool) -> None:
        self.are_logits = are_logits

    def probability(self, keys: Array) -> Array:
        probability: Array = 1 / (1 + np.exp(keys)) if self.are_logits else -keys
        return probability

    def log_odds(self, keys: Array) -> Array:
        log_odds: Array = -keys if self.are_logits else np.log(-keys / (1 + keys))
        return log_odds

    def odds(self, keys: Array) -> Array:
        """Return p / (1 - p), or NaN if p is 1 or is not a probability."""
        odds = np.exp(-keys) if self.are_logits else -keys / (1 + keys)
        return np.where((odds >= 0) & (odds < np.inf), odds, np.nan)


class MeanLoss(Probabilities, Reducer[Array, Number]):
    """The weighted mean of a loss on each row."""

    def loss(self, keys: Array, class_index: int) -> Number:
        """Return the loss of each row of one class."""
        raise NotImplementedError

    def per_block(self, block: SortedBlock) -> Array:
        def total(class_index: int) -> Number:
            rows = block.classes[class_index]
            loss, weight_sum = self.loss(rows.keys, class_index), rows.column(WEIGHT_SUM)
            if weight_sum is not None:
                loss = np.where(weight_sum > 0, weight_sum * loss, 0)
            return block.class_segments[class_index].sum(loss)

        losses: Array = total(POSITIVE) + block.totals.factor * total(NEGATIVE)
        return losses

    def finish(self, partials: Array, by_slice: Segments, totals: Totals) -> Number:
        return by_slice.sum(partials) / totals.weight_sum


class MeanProbability(MeanLoss):
    """The mean predicted probability: the prevalence that the scores expect."""

    def loss(self, keys: Array, class_index: int) -> Number:
        return self.probability(keys)


class Brier(MeanLoss):
    """Brier's (1950) score, the mean of (label - p)², as in scikit-learn's brier_score_loss."""

    def loss(self, keys: Array, class_index: int) -> Number:
        if class_index == NEGATIVE:
            return np.square(self.probability(keys))
        return np.square(self.probability(-keys) if self.are_logits else 1 + keys)


class LogLoss(MeanLoss):
    """The mean of -ln(the true class's probability): scikit-learn's log_loss, unclipped."""

    def loss(self, keys: Array, class_index: int) -> Number:
        if self.are_logits:
            return np.logaddexp(0, keys if class_index == POSITIVE else -keys)
        return 0.0 - (np.log(-keys) if class_index == POSITIVE else np.log1p(keys))


class Bins(NamedTuple):
    """For each of ten bins, lowest score first: Σw, the positives' Σw, and the expected Σwp."""

    weight_sum: Array
    observed: Array
    expected: Array


class TenBins(Probabilities, Reducer[Bins, Bins]):
    """The sums in the ten probability bins of equal width on which ECE is defined."""

    @property
    def _edges(self) -> Array:
        return _LOGIT_EDGE_KEYS if self.are_logits else _BIN_EDGE_KEYS

    def bin_of(self, keys: Array) -> Array:
        """Return each key's bin, from 0 for the lowest probabilities to 9."""
        return _BINS - self._edges.searchsorted(keys, "right")

    def _class_bin_sums(self, block: SortedBlock, class_index: int) -> tuple[Array, Array]:
        """Return one class's Σw and Σwp, each as segments × bins."""
        rows = block.classes[class_index]
        edges = np.tile(self._edges, block.count)
        firsts = block.search(class_index, edges, Segments.equal(block.count, _BINS), "left")
        bins = Segments(np.append(firsts, len(rows.keys)))
        weights, probability = rows.column(WEIGHT_SUM), self.probability(rows.keys)
        weight_sum = bins.sizes if weights is None else bins.sum(weights)
        expected = bins.sum(probability if weights is None else weights * probability)
        return weight_sum.reshape(-1, _BINS)[:, ::-1], expected.reshape(-1, _BINS)[:, ::-1]

    def per_block(self, block: SortedBlock) -> Bins:
        pos_weight, pos_expected = self._class_bin_sums(block, POSITIVE)
        neg_weight, neg_expected = self._class_bin_sums(block, NEGATIVE)
        factor = np.reshape(block.totals.factor, (-1, 1))
        return Bins(
            pos_weight + factor * neg_weight, pos_weight + 0.0, pos_expected + factor * neg_expected
        )

    def finish(self, partials: Bins, by_slice: Segments, totals: Totals) -> Bins:
        return Bins._make(by_slice.sum(column) for column in partials)


class BinEdges(NamedTuple):
    """The last key in each bin of a reliability diagram, and whether the top bin was split."""

    keys: Array
    is_top_split: bool


def bin_edges(trace: Trace, totals: Totals) -> BinEdges:
    """Choose the bins of a reliability diagram: of about equal weight, and never splitting a tie.

    Where the top bin would hold most of the positives, as it does when they are rare, it is halved
    until it holds few. That rule is our own.
    """
    bin_count = int(np.clip(totals.rows // _BIN_ROWS, _FEWEST_BINS, _MOST_BINS))
    flagged_weight = trace.tp + totals.factor * trace.fp
    step_weights = np.diff(flagged_weight, prepend=0)
    # A tie fills one bin however large it is, and the rest share the others.
    for _ in range(bin_count):
        step_weights = np.minimum(step_weights, step_weights.sum() / bin_count)
    cumulative = step_weights.cumsum()
    levels = cumulative[-1] * np.arange(1, bin_count + 1) / bin_count
    ends = np.unique(abs(cumulative - levels[:, None]).argmin(1)[:-1]).tolist()
    recall = trace.tp / totals.pos.weight_sum
    extra_ends = []
    if ends and recall[top_end := ends[0]] > 0.5:
        max_recall = max(0.2, _FEWEST_TOP_POSITIVES / totals.pos.effective_rows)
        while top_end and recall[top_end] > max_recall:
            top_end = int(abs(flagged_weight[:top_end] - flagged_weight[top_end] / 2).argmin())
            extra_ends.append(top_end)
    all_ends = np.unique([*extra_ends, *ends, len(flagged_weight) - 1])
    return BinEdges(trace.keys[all_ends], is_top_split=bool(extra_ends))


class BinSums(NamedTuple):
    """For each bin of a reliability diagram, the sums of each class and the expected Σwp."""

    pos: WeightSums
    neg: WeightSums
    expected: Array

    @classmethod
    def of(cls, edges: Array, are_logits: bool, block: SortedBlock) -> "BinSums":
        """Sum a block of one slice into the bins whose last keys are `edges`."""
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
    def total(cls, by_block: list["BinSums"]) -> "BinSums":
        pos, neg, expected = zip(*by_block, strict=True)
        return cls(
            reduce(WeightSums.plus, pos), reduce(WeightSums.plus, neg), reduce(np.add, expected)
        )


class Reliability(NamedTuple):
    """Each bin's mean probability, and its share of positives with confidence bounds, if any."""

    predicted: Array
    observed: Array
    low: Array
    high: Array
    is_top_split: bool
