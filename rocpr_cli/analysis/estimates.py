"""One sweep of one model: its estimates and operating points, as columns over the slices."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rocpr_cli.analysis.models import Model
from rocpr_cli.inputs.cells.convert import rounded_to
from rocpr_cli.request.measures import MEASURES
from rocpr_cli.request.names import Name
from rocpr_cli.request.points import Point
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.columns import blank
from rocpr_cli.stats.core.reduce import Reducer
from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.core.sorting import to_keys
from rocpr_cli.stats.core.sums import Totals
from rocpr_cli.stats.inference.wilson import DesignEffects, normal_quantile
from rocpr_cli.stats.measures.calibration import Fit
from rocpr_cli.stats.measures.extent import Extent, KeyRanges
from rocpr_cli.stats.measures.formulas import all_at_point, calibration_measure, over_curve
from rocpr_cli.stats.measures.probability import Probabilities
from rocpr_cli.stats.thresholds.bounds import PrecisionFloor
from rocpr_cli.stats.thresholds.choice import ChosenThreshold, Fixed, Rule
from rocpr_cli.stats.thresholds.rules import rule_for

EXTENT = Extent()


class OperatingPoint(NamedTuple):
    """A threshold as applied to some rows."""

    chosen: ChosenThreshold
    totals: Totals
    is_lower: bool
    is_fixed: bool = False  # it was not chosen on these rows
    tuned: "OperatingPoint | None" = None  # the same threshold on the rows that chose it
    odds: Number = np.nan  # of the threshold as a probability, if a measure takes them
    typed: float | None = None  # the threshold, of which the key may be a 32-bit float

    def value(self, measure: str) -> Number:
        return self.values([measure])[0]

    def values(self, measures: Sequence[str]) -> list[Number]:
        chosen = self.chosen
        threshold = to_keys(chosen.key, self.is_lower)
        if self.typed is not None:
            threshold = np.where(np.isnan(threshold), np.nan, self.typed)[()]
        flagged = chosen.pos.mass, chosen.neg.mass
        values = all_at_point(measures, *flagged, self.totals, threshold, self.odds)
        return [
            np.where(np.isinf(value), np.nan, value)[()] if MEASURES[measure].is_ratio else value
            for measure, value in zip(measures, values, strict=True)
        ]


Points = Mapping[Point, OperatingPoint]


class Estimates(NamedTuple):
    """What a sweep found. `extras` has the columns of any other reducers that went along."""

    model: Model
    values: dict[Name, Array]
    points: dict[Point, OperatingPoint]
    rules: dict[Point, Rule]
    extras: dict[Reducer[Any, Any], Any]
    fits: dict[Name, Fit[Any]]  # of the measures of calibration
    ranges: KeyRanges | None  # if any measure needs probabilities


def estimate(
    model: Model,
    names: Sequence[Name],
    settings: Settings,
    tuned: Points | None = None,
    extras: Sequence[Reducer[Any, Any]] = (),
) -> Estimates:
    """With `tuned`, each slice takes its thresholds from there, and chooses none."""
    by_point: dict[Point | None, list[Name]] = defaultdict(list)
    for name in names:
        by_point[name.operating_point].append(name)
    rules = {point: _rule(point, model, settings, tuned) for point in filter(None, by_point)}
    of_curve = by_point.pop(None, [])
    curves = {n: over_curve(n, settings.logits) for n in of_curve if not n.about.is_calibration}
    reducers: list[Reducer[Any, Any]] = [*rules.values(), *curves.values(), *extras]
    if needs_probabilities := any(name.about.needs_probabilities for name in names):
        reducers.append(EXTENT)
    reducers = list(dict.fromkeys(reducers))
    found = dict(zip(reducers, model.store.sweep(reducers, model.totals), strict=True))

    ranges = found[EXTENT] if needs_probabilities else None
    lacks_a_class = ~model.totals.has_both_classes
    points = {}
    for point, rule in rules.items():
        chosen = found[rule]
        if isinstance(rule, PrecisionFloor) and model.is_clustered:
            rules[point], chosen = _clustered_floor(model, rule, chosen, settings.confidence)
        if rule.needs_both_classes:
            chosen = blank(chosen, lacks_a_class)
        source = tuned[point] if tuned is not None and point.is_chosen else None
        is_fixed = isinstance(rule, Fixed)
        operating = OperatingPoint(chosen, model.totals, model.is_lower, is_fixed, source)
        if point.kind == "number":
            operating = operating._replace(typed=point.threshold)
        if ranges:
            key = to_keys(operating.value("threshold"), model.is_lower)
            operating = operating._replace(odds=Probabilities(settings.logits).odds(key))
        points[point] = operating

    values = {
        name: found[reducer]
        if name.about.needs_probabilities
        else blank(found[reducer], lacks_a_class)
        for name, reducer in curves.items()
    }
    fits = {
        name: calibration_measure(name, settings.logits).fit(model.sweep, model.totals)
        for name in of_curve
        if name.about.is_calibration
    }
    values |= {name: fit.value for name, fit in fits.items()}
    for point, operating in points.items():
        own = by_point[point]
        values.update(zip(own, operating.values([n.point_measure for n in own]), strict=True))
    if ranges:
        are_others = ~ranges.are_probabilities(model.is_lower, settings.logits)
        values |= blank({n: values[n] for n in values if n.about.needs_probabilities}, are_others)
    others = {extra: found[extra] for extra in extras}
    return Estimates(model, values, points, rules, others, fits, ranges)


def _rule(point: Point, model: Model, settings: Settings, tuned: Points | None) -> Rule:
    if tuned is not None and point.is_chosen:
        return Fixed(tuned[point].chosen.key)
    if point.kind == "number":
        # The 32-bit float that prints as 0.41 is a little less, and 0.41 must flag it.
        spellings = point.threshold, rounded_to(model.float_type, point.threshold)
        return Fixed(max(to_keys(one, model.is_lower) for one in spellings))
    return rule_for(point, normal_quantile(settings.confidence))


def _clustered_floor(
    model: Model, rule: PrecisionFloor, chosen: ChosenThreshold, confidence: float
) -> tuple[Rule, ChosenThreshold]:
    """Widen the bound by the clustering at the chosen threshold, until every choice stays put."""
    while True:
        found = model.design_effects(chosen.key, "precision", confidence)
        effects = DesignEffects._make(
            np.where(chosen.exists, np.maximum(known, new), known)
            for known, new in zip(rule.effects, found, strict=True)
        )
        if all(np.all(new == known) for new, known in zip(effects, rule.effects, strict=True)):
            return rule, chosen
        rule = PrecisionFloor(rule.bound, rule.z, effects)
        chosen = model.sweep(rule)
