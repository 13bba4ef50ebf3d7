"""The analytic intervals at an operating point: of its rates and ratios, and of its threshold."""

import numpy as np

from rocpr_cli.analysis.estimates import Estimates
from rocpr_cli.request.names import Name
from rocpr_cli.stats.core.sorting import to_keys
from rocpr_cli.stats.inference import wilson
from rocpr_cli.stats.inference.wilson import DesignEffects, Interval
from rocpr_cli.stats.thresholds.bounds import PrecisionFloor
from rocpr_cli.stats.thresholds.ranges import ThresholdRange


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
