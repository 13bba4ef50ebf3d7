"""Measures of the whole curve. Each is a sum over the steps where recall rises."""

import numpy as np

from rocpr_cli.stats.core.reducer import Reducer
from rocpr_cli.stats.core.segments import Array, Number, Segments
from rocpr_cli.stats.core.sorted_blocks import SortedBlock
from rocpr_cli.stats.core.sums import Totals

_TINY = 1e-300


class Auc(Reducer[Array, Number]):
    """The share of pairs that a positive wins, with ties counting half.

    That is Mann and Whitney's statistic, and equals scikit-learn's roc_auc_score. It counts whole
    pairs and divides once, so an unweighted AUC is correctly rounded.
    """

    def of(self, block: SortedBlock) -> Array:
        steps = block.steps
        return steps.cuts.segments.sum(steps.gain * (steps.fp + steps.fp_before))

    def finish(self, parts: Array, by_slice: Segments, totals: Totals) -> Number:
        pairs = 2 * totals.pos.weight_sum * totals.neg.weight_sum
        return np.maximum(pairs - by_slice.sum(parts), 0) / pairs


class Gini(Auc):
    """2 AUC - 1, also with one division."""

    def finish(self, parts: Array, by_slice: Segments, totals: Totals) -> Number:
        pairs = totals.pos.weight_sum * totals.neg.weight_sum
        return np.maximum(pairs - by_slice.sum(parts), -pairs) / pairs


def flagged_weight(block: SortedBlock) -> Array:
    """TP + FP at each step, kept above zero for the steps that a resample leaves empty."""
    steps, fp = block.steps, block.steps.fp
    if block.totals.rescaled:
        fp = fp * steps.cuts.segments.spread(block.totals.factor)
    flagged: Array = steps.tp + fp
    return flagged if block.candidates is None else np.maximum(flagged, _TINY)


class AveragePrecision(Reducer[tuple[Array, Array], Number]):
    """Precision summed over the rises in recall, as scikit-learn's average_precision_score does."""

    def of(self, block: SortedBlock) -> tuple[Array, Array]:
        steps, segments = block.steps, block.cuts.segments
        return segments.sum(steps.gain * (steps.tp / flagged_weight(block))), segments.sum(
            steps.gain
        )

    def finish(self, parts: tuple[Array, Array], by_slice: Segments, totals: Totals) -> Number:
        area, gain = parts
        return by_slice.sum(area) / by_slice.sum(gain)


class EqualErrorRate(Reducer[Array, Number]):
    """Where FPR = FNR on the straight-line ROC curve, as in facenet's validate_on_lfw.py.

    Finding it as the share of positives beyond the line TPR + FPR = 1 is our own device.
    """

    def of(self, block: SortedBlock) -> Array:
        steps, segments = block.steps, block.cuts.segments
        pos = segments.spread(block.totals.pos.weight_sum)
        neg = segments.spread(block.totals.neg.weight_sum)
        beyond = steps.tp * neg + steps.fp * pos - pos * neg
        length = steps.gain * neg + (steps.fp - steps.fp_before) * pos
        return segments.sum(steps.gain * np.clip(beyond / np.maximum(length, _TINY), 0, 1))

    def finish(self, parts: Array, by_slice: Segments, totals: Totals) -> Number:
        return np.minimum(by_slice.sum(parts) / totals.pos.weight_sum, 1)


class PartialAuc(Reducer[Array, Number]):
    """The area under the ROC curve up to a false positive rate."""

    def __init__(self, max_fpr: float) -> None:
        self.max_fpr = max_fpr

    def of(self, block: SortedBlock) -> Array:
        steps, segments = block.steps, block.cuts.segments
        limit = segments.spread(self.max_fpr * block.totals.neg.weight_sum)
        room = np.maximum(limit - steps.fp_before, 0)
        tied = steps.fp - steps.fp_before
        width = np.where(room >= tied, room - tied / 2, room * room / (2 * tied))
        return segments.sum(steps.gain * (width / limit))

    def finish(self, parts: Array, by_slice: Segments, totals: Totals) -> Number:
        return self.from_mean_recall(np.minimum(by_slice.sum(parts) / totals.pos.weight_sum, 1))

    def from_mean_recall(self, recall: Number) -> Number:
        return recall * self.max_fpr


class StandardisedPartialAuc(PartialAuc):
    """The same, stretched so that chance is 0.5 and perfect is 1.

    The scale is McClish's (1989), as in scikit-learn's roc_auc_score with max_fpr.
    """

    def from_mean_recall(self, recall: Number) -> Number:
        chance = self.max_fpr / 2
        return (1 + (recall - chance) / (1 - chance)) / 2
