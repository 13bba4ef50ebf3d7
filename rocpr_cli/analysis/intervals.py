"""Choosing the interval of AUC, of AP, and of each value at an operating point."""

from typing import NamedTuple

import numpy as np

from rocpr_cli.analysis.estimates import Estimates, Model
from rocpr_cli.request.names import AUC, Name
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.columns import blank
from rocpr_cli.stats.core.rows import SlicedRows
from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.core.sorting import to_keys
from rocpr_cli.stats.inference import intervals as bounds
from rocpr_cli.stats.inference import wilson
from rocpr_cli.stats.inference.intervals import Sizes, quantile
from rocpr_cli.stats.inference.variances import rate_design_effects
from rocpr_cli.stats.inference.wilson import DesignEffects, Interval
from rocpr_cli.stats.measures.areas import PartialAuc
from rocpr_cli.stats.measures.distribution import Medians
from rocpr_cli.stats.measures.formulas import over_curve
from rocpr_cli.stats.thresholds.bounds import PrecisionFloor, ThresholdRange


class Support(NamedTuple):
    """What an area rests on, besides its variance."""

    sizes: Sizes
    excess_weight: Number
    degrees_of_freedom: Array | None


def independent_rows(model: Model) -> Sizes:
    """How many independent rows each class is worth, in a way that no misranked pair can change.

    Under clusters it goes by how much they share being above or below their class's median.
    """
    pos, neg = model.totals.pos.effective_rows, model.totals.neg.effective_rows
    if model.rows is None or not model.is_clustered:
        return pos, neg
    medians = model.sweep(Medians())

    def outcomes(part: SlicedRows) -> list[tuple[Array, Array]]:
        of_pos, of_neg = map(part.confusion, medians)
        return [(of_pos["tp"], of_pos["fn"]), (of_neg["fp"], of_neg["tn"])]

    effects = rate_design_effects(model.rows, outcomes, None)
    return pos / effects[0], neg / effects[1]


def area_interval(
    name: Name, estimate: Array, variance: Array, support: Support, settings: Settings
) -> Interval:
    least, most = name.about.limits
    se, confidence = np.sqrt(variance), settings.confidence
    share, share_se = (estimate - least) / (most - least), se / (most - least)
    z = quantile(confidence, support.degrees_of_freedom)
    if settings.interval == "wald":
        ends = bounds.wald_bounds(share, z * share_se)
    elif settings.interval == "logit":
        ends = bounds.logit_bounds(share, z * share_se)
    elif name.about.influence == "ap":
        excess = support.excess_weight
        ends = bounds.ap_bounds(share, share_se, support.sizes, z, confidence, excess)
    else:
        ends = bounds.auc_bounds(share, share_se, support.sizes, z, confidence)
    return Interval(se, *(least + (most - least) * end for end in ends))


def within_separated(
    name: Name, interval: Interval, found: Estimates, sizes: Sizes, confidence: float
) -> Interval:
    """Widens the interval of a measure of the curve to the bound that a perfect sample has."""
    is_reversed = found.values[AUC] < 0.5
    if isinstance(area := over_curve(name), PartialAuc):
        recall = bounds.separated_recall(sizes, area.max_fpr, confidence)
        bound = blank(area.from_mean_recall(recall), is_reversed)
    elif name.about.influence == "ap":
        bound = blank(bounds.separated_ap(sizes, found.model.totals, confidence), is_reversed)
    else:  # the others run from their worst to their best as AUC does
        least, most = name.about.limits
        auc = bounds.separated_auc(sizes, confidence)
        bound = least + (most - least) * np.where(
            is_reversed == (name.about.better > 0), 1 - auc, auc
        )
    bound = np.where(np.isnan(interval.low), np.nan, bound)
    is_floor = is_reversed != (name.about.better > 0)
    low = np.where(is_floor, np.fmin(bound, interval.low), interval.low)
    return Interval(
        interval.se, low, np.where(is_floor, interval.high, np.fmax(bound, interval.high))
    )


class PointIntervals:
    """For a name that is at a point, in every slice."""

    def __init__(self, found: Estimates, name: Name, confidence: float) -> None:
        assert name.operating_point is not None
        self.model = found.model
        self.point = name.operating_point
        self.measure = name.point_measure
        self.operating = found.points[self.point]
        self.rule = found.rules[self.point]
        self.confidence = confidence
        self.z = wilson.normal_quantile(confidence)

    def _effects(self, measure: str) -> DesignEffects:
        return self.model.design_effects(self.operating.chosen.key, measure, self.confidence)

    def of_rate(self) -> Interval:
        """Or of a ratio of rates."""
        chosen, totals, z = self.operating.chosen, self.model.totals, self.z
        if isinstance(self.rule, PrecisionFloor) and self.measure == "precision":
            z = self.rule.quantile(totals)
        effects = self._effects(self.measure)
        return wilson.rate_interval(self.measure, chosen.pos, chosen.neg, totals, z, effects)

    def at_corners(self) -> Interval:
        chosen, effects = self.operating.chosen, self._effects(self.measure)
        flagged, odds = (chosen.pos, chosen.neg, self.model.totals), self.operating.odds
        return wilson.Corners(self.measure, *flagged, self.z, effects, odds).interval()

    def of_threshold(self) -> Interval:
        """Its standard error is the width over 2z, as Woodruff has it."""
        reducer = ThresholdRange(self.point, self.z, self._effects(self.point.kind))
        first, last = self.model.sweep(reducer)
        key = self.operating.chosen.key
        ends = np.minimum(first, key), np.maximum(last, key)
        scores = [to_keys(end, self.model.is_lower) for end in ends]
        low, high = np.minimum(*scores), np.maximum(*scores)
        return Interval(np.where(low == high, 0, (high - low) / (2 * self.z)), low, high)
