"""Analytic confidence intervals for areas such as AUC and AP, and for operating points.

This picks the formula and gathers its inputs. The formulas are in `stats/inference/`, and
docs/methods.md explains them.
"""

from typing import NamedTuple

import numpy as np

from rocpr_cli.analysis.estimates import Estimates, ModelScores
from rocpr_cli.request.names import AUC, Name
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.columns import nan_where
from rocpr_cli.stats.core.rows import SlicedRows
from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.core.sorting import to_keys
from rocpr_cli.stats.inference import intervals as bounds
from rocpr_cli.stats.inference import standard, wilson
from rocpr_cli.stats.inference.intervals import EffectiveSizes, quantile
from rocpr_cli.stats.inference.variances import rate_design_effects
from rocpr_cli.stats.inference.wilson import DesignEffects, Interval
from rocpr_cli.stats.measures.areas import PartialAuc
from rocpr_cli.stats.measures.distribution import Medians
from rocpr_cli.stats.measures.formulas import curve_reducer
from rocpr_cli.stats.thresholds.bounds import PrecisionFloor, ThresholdRange


class EffectiveSample(NamedTuple):
    """What the interval of an area needs to know about the sample, besides the variance."""

    sizes: EffectiveSizes  # the effective numbers of positives and negatives
    excess_weight: Number  # of one negative, which lowers AP's bound; see `excess_weight`
    degrees_of_freedom: Array | None  # for Student's t; None for the normal quantile


def effective_class_sizes(model: ModelScores) -> EffectiveSizes:
    """Return how many independent rows each class is worth (Kish 1965).

    Under clusters this is divided by the design effect of lying above the class's median, which a
    misranked pair cannot change.
    """
    pos, neg = model.totals.pos.effective_rows, model.totals.neg.effective_rows
    if model.rows is None or not model.is_clustered:
        return pos, neg
    medians = model.sweep(Medians())

    def outcomes(partition: SlicedRows) -> list[tuple[Array, Array]]:
        at_pos_median, at_neg_median = map(partition.confusion, medians)
        return [
            (at_pos_median["tp"], at_pos_median["fn"]),
            (at_neg_median["fp"], at_neg_median["tn"]),
        ]

    effects = rate_design_effects(model.rows, outcomes, None)
    return pos / effects[0], neg / effects[1]


def area_interval(
    name: Name, estimate: Array, variance: Array, sample: EffectiveSample, settings: Settings
) -> Interval:
    """Return the interval of AUC, AP or a rescaling such as Gini, by the `--interval` method."""
    minimum, maximum = name.definition.limits
    se, confidence = np.sqrt(variance), settings.confidence
    share, share_se = (estimate - minimum) / (maximum - minimum), se / (maximum - minimum)
    z = quantile(confidence, sample.degrees_of_freedom)
    if settings.interval_style.bounds == "wald":
        ends = bounds.wald_bounds(share, z * share_se)
    elif settings.interval_style.bounds == "logit":
        ends = bounds.logit_bounds(share, z * share_se)
    elif name.definition.influence == "ap":
        excess = sample.excess_weight
        ends = bounds.ap_bounds(share, share_se, sample.sizes, z, confidence, excess)
    else:
        ends = bounds.auc_bounds(share, share_se, sample.sizes, z, confidence)
    return Interval(se, *(minimum + (maximum - minimum) * end for end in ends))


def bounds_around(
    name: Name, value: Array, half_width: Array, settings: Settings
) -> tuple[Array, Array]:
    """Return value ± half_width, also taken on the logit or log scale if the measure has limits."""
    minimum, maximum = name.limits
    low, high = np.maximum(value - half_width, minimum), np.minimum(value + half_width, maximum)
    if settings.interval_style.bounds == "wald":
        return low, high
    if name.definition.is_ratio:
        factor = np.exp(half_width / value)
        return value / factor, value * factor
    if np.isfinite(width := maximum - minimum):
        ends = bounds.logit_bounds((value - minimum) / width, half_width / width)
        return np.minimum(low, minimum + width * ends[0]), np.maximum(
            high, minimum + width * ends[1]
        )
    return low, high


def widen_to_separated_bound(
    name: Name, interval: Interval, estimates: Estimates, sizes: EffectiveSizes, confidence: float
) -> Interval:
    """Widen a curve measure's interval to the bound that a perfectly separated sample proves.

    Such a sample has no variance, so the bound comes from its size (Clopper and Pearson 1934).
    """
    is_reversed = estimates.values[AUC] < 0.5
    if isinstance(area := curve_reducer(name), PartialAuc):
        recall = bounds.separated_recall(sizes, area.max_fpr, confidence)
        bound = nan_where(area.from_mean_recall(recall), is_reversed)
    elif name.definition.influence == "ap":
        bound = nan_where(
            bounds.separated_ap(sizes, estimates.model.totals, confidence), is_reversed
        )
    else:  # the others run from their worst to their best as AUC does
        minimum, maximum = name.definition.limits
        auc = bounds.separated_auc(sizes, confidence)
        share = np.where(is_reversed == (name.definition.better > 0), 1 - auc, auc)
        bound = minimum + (maximum - minimum) * share
    bound = np.where(np.isnan(interval.low), np.nan, bound)
    is_floor = is_reversed != (name.definition.better > 0)
    low = np.where(is_floor, np.fmin(bound, interval.low), interval.low)
    high = np.where(is_floor, interval.high, np.fmax(bound, interval.high))
    return Interval(interval.se, low, high)


class PointIntervals:
    """The analytic intervals of one measure at an operating point, for every slice."""

    def __init__(self, estimates: Estimates, name: Name, confidence: float) -> None:
        assert name.operating_point is not None
        self.model = estimates.model
        self.point = name.operating_point
        self.measure = name.point_measure
        self.operating = estimates.points[self.point]
        self.rule = estimates.rules.get(self.point)
        self.confidence = confidence
        self.z = wilson.normal_quantile(confidence)

    def _design_effects(self, measure: str) -> DesignEffects:
        return self.model.design_effects(self.operating.keys, measure, self.confidence)

    def of_rate(self) -> Interval:
        """Return the interval of a rate (Wilson 1927) or a ratio of rates (Donner and Zou 2012)."""
        chosen, totals, z = self.operating.chosen, self.model.totals, self.z
        if isinstance(self.rule, PrecisionFloor) and self.measure == "precision":
            z = self.rule.quantile(totals)
        effects = self._design_effects(self.measure)
        return wilson.rate_interval(self.measure, chosen.pos, chosen.neg, totals, z, effects)

    def standard(self) -> Interval:
        """Return the textbook's interval of a rate or a ratio of rates."""
        chosen, totals = self.operating.chosen, self.model.totals
        tp, fp = chosen.pos.rows, chosen.neg.rows
        cells = {"tp": tp, "fp": fp, "fn": totals.pos.rows - tp, "tn": totals.neg.rows - fp}
        return standard.at_threshold(
            self.measure, self.operating.value(self.measure), cells, self.z
        )

    def at_corners(self) -> Interval:
        """Return the measure's range over the corners of the TPR and FPR intervals."""
        chosen, effects = self.operating.chosen, self._design_effects(self.measure)
        totals, odds = self.model.totals, self.operating.odds
        corners = wilson.Corners(
            self.measure, chosen.pos, chosen.neg, totals, self.z, effects, odds
        )
        return corners.interval()

    def of_threshold(self) -> Interval:
        """Return the interval of a threshold that meets a bound on a rate (Woodruff 1952).

        Its standard error is the width over 2z.
        """
        reducer = ThresholdRange(self.point, self.z, self._design_effects(self.point.kind))
        first, last = self.model.sweep(reducer)
        key = self.operating.chosen.key
        ends = np.minimum(first, key), np.maximum(last, key)
        scores = [to_keys(end, self.model.is_lower) for end in ends]
        low, high = np.minimum(*scores), np.maximum(*scores)
        return Interval(np.where(low == high, 0, (high - low) / (2 * self.z)), low, high)
