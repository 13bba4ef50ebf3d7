"""Thresholds that maximise something. Youden's (1950) and the top left are as in pROC's coords.

Floating point finds the candidates near the top. Exact arithmetic decides among them, in the few
slices that are large enough for two different merits to lie so near. That device is our own.
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from rocpr_cli.stats.core.columns import concatenate, take
from rocpr_cli.stats.core.segments import Array, Number, Segments
from rocpr_cli.stats.core.sorted_blocks import Cuts, SortedBlock
from rocpr_cli.stats.core.sums import NEGATIVE, POSITIVE, Totals, WeightSums
from rocpr_cli.stats.thresholds.choice import (
    EXACT_FLOATS,
    ROUNDING,
    ChosenThreshold,
    Offer,
    Rule,
    accept,
    threshold_at,
)


class Counts(NamedTuple):
    """What a merit depends on: the flagged mass and the whole of each class, and their scale."""

    tp: Number
    fp: Number
    pos: Number
    neg: Number
    scale: Number


class Optimum(Rule):
    """The first threshold with the highest merit."""

    def merit(self, c: Counts) -> Number:
        """Rises and falls with the measure. It must take floats and fractions alike."""
        raise NotImplementedError

    def slack(self, best: Array, totals: Totals) -> Number:
        """How far below the best a merit may be through rounding alone."""
        return ROUNDING * abs(best)

    def may_blur(self, totals: Totals) -> Number:
        """Whether two merits within the slack could differ, given how large their terms can be."""
        return (totals.rows**6 * ROUNDING > 1) | totals.rescaled

    def _winners(self, tp: Array, fp: Array, segments: Segments, totals: Totals) -> Array:
        """Which candidates tie for the best. One whose `tp` is NaN is no candidate."""
        whole = map(segments.spread, (totals.pos.weight_sum, totals.neg.weight_sum, totals.factor))
        merits = self.merit(Counts(tp, fp, *whole))
        best = segments.max(merits)
        is_best: Array = merits >= segments.spread(best - self.slack(best, totals))
        if totals.is_exact and np.count_nonzero(is_best) > np.count_nonzero(best == best):
            is_open = (segments.find(is_best).times > 1) & totals.has_both_classes
            for segment in (is_open & self.may_blur(totals)).nonzero()[0]:
                span = slice(segments.firsts[segment], segments.ends[segment])
                near = is_best[span].nonzero()[0] + span.start
                is_best[near] = self._exactly_best(tp[near], fp[near], totals, segment)
        return is_best

    def _exactly_best(self, tp: Array, fp: Array, totals: Totals, segment: int) -> list[bool]:
        whole = (
            Fraction(totals.pos.weight_sum[segment]),
            Fraction(totals.neg.weight_sum[segment]),
            totals.scale,
        )
        merits = [
            self.merit(Counts(Fraction(own_tp), Fraction(own_fp), *whole))
            for own_tp, own_fp in zip(tp, fp, strict=True)
        ]
        best = max(merits)
        return [merit == best for merit in merits]

    def choose(self, block: SortedBlock) -> ChosenThreshold:
        steps = block.steps
        tp = steps.tp if block.candidates is None else np.where(block.candidates, steps.tp, np.nan)
        return self._best_cut(block, steps.cuts, tp, steps.fp)

    def _best_cut(self, block: SortedBlock, cuts: Cuts, tp: Array, fp: Array) -> ChosenThreshold:
        winners = cuts.segments.find(self._winners(tp, fp, cuts.segments, block.totals))
        return threshold_at(block, cuts, winners.first)._replace(ties=winners.times + 0.0)

    def finish(self, parts: Offer, by_slice: Segments, totals: Totals) -> ChosenThreshold:
        offered = parts.threshold
        if len(offered.key) == by_slice.count:
            return offered
        is_best = self._winners(offered.pos.weight_sum, offered.neg.weight_sum, by_slice, totals)
        ties = by_slice.sum(np.where(is_best, offered.ties, 0))
        return accept(parts, by_slice, by_slice.find(is_best).first)._replace(ties=ties)


class BestF(Optimum):
    """The highest F-beta."""

    def __init__(self, beta: int) -> None:
        self.beta = beta

    def merit(self, c: Counts) -> Number:
        return c.tp / (c.tp + c.scale * c.fp + self.beta**2 * c.pos)

    def may_blur(self, totals: Totals) -> Number:
        largest_product = totals.pos.rows * (1 + self.beta**2) * totals.rows
        return (2 * largest_product * ROUNDING > 1) | totals.rescaled


class BestMcc(Optimum):
    """The highest Matthews correlation, by its signed square, which needs no root."""

    def merit(self, c: Counts) -> Number:
        covariance = c.tp * c.neg - c.fp * c.pos
        flagged = c.tp + c.scale * c.fp
        passed = c.pos - c.tp + c.scale * (c.neg - c.fp)
        return covariance * abs(covariance) / (flagged * passed)


class TopLeft(Optimum):
    """The point of the ROC curve that is closest to (0, 1)."""

    def merit(self, c: Counts) -> Number:
        return -(((c.pos - c.tp) / c.pos) ** 2) - (c.fp / c.neg) ** 2


class Linear(Optimum):
    """A merit of whole multiples of TP and FP, which floats hold exactly while it is small."""

    def is_whole(self, totals: Totals) -> bool:
        return not totals.weighted

    def _span(self, totals: Totals) -> Number:
        pos, neg = totals.pos.weight_sum, totals.neg.weight_sum
        return self.merit(Counts(pos, -neg, pos, neg, totals.factor))

    def may_blur(self, totals: Totals) -> Number:
        return (self._span(totals) >= EXACT_FLOATS) | (not self.is_whole(totals))

    def slack(self, best: Array, totals: Totals) -> Number:
        return np.where(self.may_blur(totals), ROUNDING * self._span(totals), 0)


class Youden(Linear):
    """The highest TPR - FPR."""

    def merit(self, c: Counts) -> Number:
        return c.tp * c.neg - c.fp * c.pos


class EqualErrors(Linear):
    """The smallest distance between FPR and FNR. A threshold at a negative may be the one."""

    def merit(self, c: Counts) -> Number:
        return -abs(c.fp * c.pos - (c.pos - c.tp) * c.neg)

    def _span(self, totals: Totals) -> Number:
        return 2 * totals.pos.weight_sum * totals.neg.weight_sum

    def choose(self, block: SortedBlock) -> ChosenThreshold:
        cuts = block.every_cut()
        tp = block.through(POSITIVE, cuts.pos_end, cuts.segments)
        fp = block.through(NEGATIVE, cuts.neg_end, cuts.segments)
        return self._best_cut(block, cuts, tp, fp)


class LeastCost(Linear):
    """The lowest cost of false positives and false negatives. Flagging nothing competes."""

    def __init__(self, false_positive: Fraction, false_negative: Fraction) -> None:
        self.fp_cost = false_positive.numerator * false_negative.denominator
        self.fn_cost = false_negative.numerator * false_positive.denominator

    def is_whole(self, totals: Totals) -> bool:
        return not totals.weighted and not totals.rescaled

    def merit(self, c: Counts) -> Number:
        kind = Fraction if isinstance(c.tp, Fraction) else float
        return c.tp * kind(self.fn_cost) - c.fp * (kind(self.fp_cost) * c.scale)

    def finish(self, parts: Offer, by_slice: Segments, totals: Totals) -> ChosenThreshold:
        # No key flags nothing if the first is -inf.
        first_keys = parts.first_key[by_slice.firsts]
        keys = np.where(first_keys == -np.inf, np.nan, -np.inf)
        none = WeightSums.zeros(by_slice.count)
        nothing = ChosenThreshold(keys, first_keys, none, none, none.rows + 1, none.rows + np.nan)
        offers = concatenate([Offer(first_keys, nothing), parts])
        order = np.concatenate((np.arange(by_slice.count), by_slice.owners)).argsort(kind="stable")
        return super().finish(take(offers, order), by_slice.one_longer(), totals)
