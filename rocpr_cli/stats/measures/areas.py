"""Measures of the whole curve: AUC, Gini, average precision, equal error rate and partial AUC.

Each is a sum over the *steps* of the curve, the thresholds at which recall rises.
"""

import numpy as np

from rocpr_cli.stats.core.reducer import Reducer
from rocpr_cli.stats.core.segments import Array, Number, Segments
from rocpr_cli.stats.core.sorted_blocks import SortedBlock
from rocpr_cli.stats.core.sums import Totals

_TINY = 1e-300  # keeps a denominator above zero


class Auc(Reducer[Array, Number]):
    """The area under the ROC curve: P(a positive outranks a negative), with ties counting half.

    That is Mann and Whitney's (1947) statistic, and equals scikit-learn's roc_auc_score. It counts
    whole pairs and divides once, so an unweighted AUC is correctly rounded.
    """

    def per_block(self, block: SortedBlock) -> Array:
        """Return twice the weight of the misranked pairs, so that a tie counts as an integer."""
        steps = block.steps
        return steps.cuts.segments.sum(steps.gain * (steps.fp + steps.fp_before))

    def finish(self, partials: Array, by_slice: Segments, totals: Totals) -> Number:
        twice_pairs = 2 * totals.pos.weight_sum * totals.neg.weight_sum
        return np.maximum(twice_pairs - by_slice.sum(partials), 0) / twice_pairs


class Gini(Auc):
    """The Gini coefficient, 2 AUC - 1, also computed with a single division."""

    def finish(self, partials: Array, by_slice: Segments, totals: Totals) -> Number:
        pairs = totals.pos.weight_sum * totals.neg.weight_sum
        return np.maximum(pairs - by_slice.sum(partials), -pairs) / pairs


def flagged_weight(block: SortedBlock) -> Array:
    """Return TP + FP at each step, kept above zero at the steps that a resample leaves empty."""
    steps, fp = block.steps, block.steps.fp
    if block.totals.rescaled:
        fp = fp * steps.cuts.segments.broadcast(block.totals.factor)
    flagged: Array = steps.tp + fp
    return flagged if block.is_candidate is None else np.maximum(flagged, _TINY)


class AveragePrecision(Reducer[tuple[Array, Array], Number]):
    """Average precision, Σ precision × rise in recall, as in scikit-learn."""

    def per_block(self, block: SortedBlock) -> tuple[Array, Array]:
        steps, segments = block.steps, block.cuts.segments
        precision = steps.tp / flagged_weight(block)
        return segments.sum(steps.gain * precision), segments.sum(steps.gain)

    def finish(self, partials: tuple[Array, Array], by_slice: Segments, totals: Totals) -> Number:
        area, gain = partials
        return by_slice.sum(area) / by_slice.sum(gain)


class EqualErrorRate(Reducer[Array, Number]):
    """The rate at which FPR = FNR on the straight-line ROC curve.

    The definition is that of facenet's validate_on_lfw.py. Computing it as the share of positives
    beyond the line TPR + FPR = 1 is our own method.
    """

    def per_block(self, block: SortedBlock) -> Array:
        steps, segments = block.steps, block.cuts.segments
        pos = segments.broadcast(block.totals.pos.weight_sum)
        neg = segments.broadcast(block.totals.neg.weight_sum)
        # How far each step ends beyond the line, and its length, both times pos * neg.
        beyond = steps.tp * neg + steps.fp * pos - pos * neg
        length = steps.gain * neg + (steps.fp - steps.fp_before) * pos
        return segments.sum(steps.gain * np.clip(beyond / np.maximum(length, _TINY), 0, 1))

    def finish(self, partials: Array, by_slice: Segments, totals: Totals) -> Number:
        return np.minimum(by_slice.sum(partials) / totals.pos.weight_sum, 1)


class PartialAuc(Reducer[Array, Number]):
    """The area under the ROC curve from an FPR of 0 up to `max_fpr`."""

    def __init__(self, max_fpr: float) -> None:
        self.max_fpr = max_fpr

    def per_block(self, block: SortedBlock) -> Array:
        steps, segments = block.steps, block.cuts.segments
        limit = segments.broadcast(self.max_fpr * block.totals.neg.weight_sum)
        # A positive's area is the stretch of FPR left before the limit. A tie is a sloping step.
        room = np.maximum(limit - steps.fp_before, 0)
        tied = steps.fp - steps.fp_before
        width = np.where(room >= tied, room - tied / 2, room * room / (2 * tied))
        return segments.sum(steps.gain * (width / limit))

    def finish(self, partials: Array, by_slice: Segments, totals: Totals) -> Number:
        return self.from_mean_recall(np.minimum(by_slice.sum(partials) / totals.pos.weight_sum, 1))

    def from_mean_recall(self, recall: Number) -> Number:
        """Convert the mean recall over that range of FPR into this measure."""
        return recall * self.max_fpr


class StandardisedPartialAuc(PartialAuc):
    """The partial AUC, rescaled so that chance is 0.5 and a perfect model is 1.

    The scale is McClish's (1989), as in scikit-learn's roc_auc_score with max_fpr.
    """

    def from_mean_recall(self, recall: Number) -> Number:
        chance = self.max_fpr / 2
        return (1 + (recall - chance) / (1 - chance)) / 2
