"""Rules that choose the threshold which maximises an objective, such as Youden's J or F1.

Floating point finds the thresholds near the maximum. Exact arithmetic then decides among them, in
the few slices so large that two different values could lie within rounding of each other. That
method is our own.
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from rocpr_cli.stats.core.columns import concatenate, take
from rocpr_cli.stats.core.segments import Array, Number, Segments
from rocpr_cli.stats.core.sorted_blocks import Cuts, SortedBlock
from rocpr_cli.stats.core.sums import NEGATIVE, POSITIVE, Prices, Totals, WeightSums
from rocpr_cli.stats.thresholds.choice import (
    EXACT_FLOATS,
    ROUNDING,
    Candidate,
    ChosenThreshold,
    Rule,
    pick_candidates,
    threshold_at,
)


class ClassWeights(NamedTuple):
    """An objective's inputs: weighted TP and FP, each class's weight sum, and `Totals.scale`."""

    tp: Number
    fp: Number
    pos: Number
    neg: Number
    scale: Number


class Optimum(Rule):
    """A rule that maximises `objective`. Of equal thresholds, the one that flags fewest wins."""

    def objective(self, sums: ClassWeights) -> Number:
        """Return a value that ranks thresholds as the measure does, for floats or Fractions."""
        raise NotImplementedError

    def tolerance(self, best: Array, totals: Totals) -> Number:
        """Return how far below the best an objective may fall through rounding alone."""
        return ROUNDING * abs(best)

    def needs_exact_comparison(self, totals: Totals) -> Number:
        """Return whether a slice is so large that objectives within the tolerance may differ."""
        return (totals.rows**6 * ROUNDING > 1) | totals.rescaled

    def _find_best(self, tp: Array, fp: Array, segments: Segments, totals: Totals) -> Array:
        """Return which thresholds tie for their segment's best. NaN `tp` never wins."""
        pos = segments.broadcast(totals.pos.weight_sum)
        neg = segments.broadcast(totals.neg.weight_sum)
        scale = segments.broadcast(totals.factor)
        objectives = self.objective(ClassWeights(tp, fp, pos, neg, scale))
        best = segments.max(objectives)
        is_best: Array = objectives >= segments.broadcast(best - self.tolerance(best, totals))
        if totals.is_exact and np.count_nonzero(is_best) > np.count_nonzero(~np.isnan(best)):
            has_near_tie = (segments.find(is_best).counts > 1) & totals.has_both_classes
            for segment in (has_near_tie & self.needs_exact_comparison(totals)).nonzero()[0]:
                span = slice(segments.firsts[segment], segments.ends[segment])
                near = is_best[span].nonzero()[0] + span.start
                is_best[near] = self._find_best_exactly(tp[near], fp[near], totals, segment)
        return is_best

    def _find_best_exactly(self, tp: Array, fp: Array, totals: Totals, segment: int) -> list[bool]:
        """Return which of one segment's nearly tied thresholds are best in exact arithmetic."""
        pos = Fraction(totals.pos.weight_sum[segment])
        neg = Fraction(totals.neg.weight_sum[segment])
        objectives = [
            self.objective(ClassWeights(Fraction(cut_tp), Fraction(cut_fp), pos, neg, totals.scale))
            for cut_tp, cut_fp in zip(tp, fp, strict=True)
        ]
        best = max(objectives)
        return [objective == best for objective in objectives]

    def choose(self, block: SortedBlock) -> ChosenThreshold:
        steps = block.steps
        tp = steps.tp
        if block.is_candidate is not None:
            tp = np.where(block.is_candidate, tp, np.nan)
        return self._best_cut(block, steps.cuts, tp, steps.fp)

    def _best_cut(self, block: SortedBlock, cuts: Cuts, tp: Array, fp: Array) -> ChosenThreshold:
        winners = cuts.segments.find(self._find_best(tp, fp, cuts.segments, block.totals))
        return threshold_at(block, cuts, winners.first)._replace(ties=winners.counts + 0.0)

    def finish(self, candidates: Candidate, by_slice: Segments, totals: Totals) -> ChosenThreshold:
        thresholds = candidates.threshold
        if len(thresholds.key) == by_slice.count:  # every slice was in one block
            return thresholds
        tp, fp = thresholds.pos.weight_sum, thresholds.neg.weight_sum
        is_best = self._find_best(tp, fp, by_slice, totals)
        ties = by_slice.sum(np.where(is_best, thresholds.ties, 0))
        chosen = pick_candidates(candidates, by_slice, by_slice.find(is_best).first)
        return chosen._replace(ties=ties)


class BestF(Optimum):
    """The highest F-beta, which is proportional to TP / (TP + FP + β² × positives)."""

    def __init__(self, beta: int) -> None:
        self.beta = beta

    def objective(self, sums: ClassWeights) -> Number:
        return sums.tp / (sums.tp + sums.scale * sums.fp + self.beta**2 * sums.pos)

    def needs_exact_comparison(self, totals: Totals) -> Number:
        largest_product = totals.pos.rows * (1 + self.beta**2) * totals.rows
        return (2 * largest_product * ROUNDING > 1) | totals.rescaled


class BestMcc(Optimum):
    """The highest correlation of Matthews (1975), compared by its signed square to avoid a root."""

    def objective(self, sums: ClassWeights) -> Number:
        covariance = sums.tp * sums.neg - sums.fp * sums.pos
        flagged = sums.tp + sums.scale * sums.fp
        unflagged = sums.pos - sums.tp + sums.scale * (sums.neg - sums.fp)
        return covariance * abs(covariance) / (flagged * unflagged)


class TopLeft(Optimum):
    """The point of the ROC curve that is closest to (0, 1), as in pROC's coords."""

    def objective(self, sums: ClassWeights) -> Number:
        return -(((sums.pos - sums.tp) / sums.pos) ** 2) - (sums.fp / sums.neg) ** 2


class LinearOptimum(Optimum):
    """An optimum whose objective sums integer multiples of TP and FP, so is exact while small."""

    def has_integer_terms(self, totals: Totals) -> bool:
        return not totals.weighted

    def _magnitude(self, totals: Totals) -> Number:
        """Return a bound on the size of the objective's terms."""
        pos, neg = totals.pos.weight_sum, totals.neg.weight_sum
        return self.objective(ClassWeights(pos, -neg, pos, neg, totals.factor))

    def needs_exact_comparison(self, totals: Totals) -> Number:
        return (self._magnitude(totals) >= EXACT_FLOATS) | (not self.has_integer_terms(totals))

    def tolerance(self, best: Array, totals: Totals) -> Number:
        return np.where(self.needs_exact_comparison(totals), ROUNDING * self._magnitude(totals), 0)


class Youden(LinearOptimum):
    """The highest TPR - FPR (Youden 1950), as in pROC's coords."""

    def objective(self, sums: ClassWeights) -> Number:
        return sums.tp * sums.neg - sums.fp * sums.pos


class EqualErrors(LinearOptimum):
    """The smallest |FPR - FNR|. That may lie at a negative, so every threshold is tried."""

    def objective(self, sums: ClassWeights) -> Number:
        return -abs(sums.fp * sums.pos - (sums.pos - sums.tp) * sums.neg)

    def _magnitude(self, totals: Totals) -> Number:
        return 2 * totals.pos.weight_sum * totals.neg.weight_sum

    def choose(self, block: SortedBlock) -> ChosenThreshold:
        cuts = block.every_cut()
        tp = block.cumulative(POSITIVE, cuts.pos_end, cuts.segments)
        fp = block.cumulative(NEGATIVE, cuts.neg_end, cuts.segments)
        return self._best_cut(block, cuts, tp, fp)


class LeastCost(LinearOptimum):
    """The lowest total cost, given that of a false positive and of a false negative.

    Flagging nothing is a candidate too.
    """

    def __init__(self, false_positive: Fraction, false_negative: Fraction) -> None:
        # Only their ratio matters, so both are scaled up to integers.
        self.fp_cost = false_positive.numerator * false_negative.denominator
        self.fn_cost = false_negative.numerator * false_positive.denominator

    def has_integer_terms(self, totals: Totals) -> bool:
        return not totals.weighted and not totals.rescaled

    def objective(self, sums: ClassWeights) -> Number:
        number_type = Fraction if isinstance(sums.tp, Fraction) else float
        fn_cost, fp_cost = number_type(self.fn_cost), number_type(self.fp_cost)
        return sums.tp * fn_cost - sums.fp * (fp_cost * sums.scale)

    def finish(self, candidates: Candidate, by_slice: Segments, totals: Totals) -> ChosenThreshold:
        # Each slice gets a first candidate that flags nothing. Its key is -inf, or is undefined if
        # a row has that key.
        first_keys = candidates.first_key[by_slice.firsts]
        keys = np.where(first_keys == -np.inf, np.nan, -np.inf)
        zeros = WeightSums.zeros(by_slice.count)
        flag_nothing = ChosenThreshold(
            keys, first_keys, zeros, zeros, ties=zeros.rows + 1, reach=zeros.rows + np.nan
        )
        extended = concatenate([Candidate(first_keys, flag_nothing), candidates])
        order = np.concatenate((np.arange(by_slice.count), by_slice.segment_ids)).argsort(
            kind="stable"
        )
        return super().finish(take(extended, order), by_slice.each_one_longer(), totals)


class LeastRowCost(LeastCost):
    """The lowest total cost if rows have their own prices. It needs rows `weighted_by` those."""

    def __init__(self, prices: Prices) -> None:
        super().__init__(Fraction(1), Fraction(1))
        self.prices = prices
