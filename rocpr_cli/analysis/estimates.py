"""Computes one model's point estimates and operating points, for every slice at once.

A sweep is one pass over the sorted scores, in which each `Reducer` computes one statistic. A key is
a score in the form that is sorted, with the most positive first; `to_keys` converts both ways.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rocpr_cli.engines.range_store import RangeStore
from rocpr_cli.engines.store import Store
from rocpr_cli.inputs.cells.numbers import rounded_to
from rocpr_cli.request.measures import MEASURES
from rocpr_cli.request.names import Name
from rocpr_cli.request.points import ARGMAX, EVERYTHING, Point
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.columns import nan_where
from rocpr_cli.stats.core.reducer import Reducer, Statistic
from rocpr_cli.stats.core.rows import RowSet, RowValues, SlicedRows
from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.core.sorting import to_keys
from rocpr_cli.stats.core.sums import Prices, Totals, WeightSums
from rocpr_cli.stats.inference.influence import Influence
from rocpr_cli.stats.inference.runs import mean_over_runs
from rocpr_cli.stats.inference.variances import design_effects
from rocpr_cli.stats.inference.wilson import INDEPENDENT, DesignEffects, normal_quantile
from rocpr_cli.stats.measures.calibration import Fit
from rocpr_cli.stats.measures.distribution import KeyRangeReducer, KeyRanges
from rocpr_cli.stats.measures.formulas import (
    calibration_measure,
    curve_reducer,
    measures_at_threshold,
)
from rocpr_cli.stats.measures.probability import Probabilities
from rocpr_cli.stats.thresholds.bounds import PrecisionFloor
from rocpr_cli.stats.thresholds.choice import ChosenThreshold, FixedThreshold, Rule
from rocpr_cli.stats.thresholds.optima import LeastRowCost
from rocpr_cli.stats.thresholds.rules import rule_for

EXTENT = KeyRangeReducer()


class ModelScores(NamedTuple):
    """One score column, sorted and ready to sweep, over all rows or by slice."""

    store: Store
    totals: Totals
    is_lower: bool  # a lower score means positive
    is_baseline: bool
    rows: RowSet | None  # the individual rows, if they were retained
    float_type: type = float  # the precision in which the file stores the scores
    # If the rows have prices, this sorts them again, `weighted_by` those.
    priced: Callable[[Prices], tuple[Store, Totals]] | None = None

    @property
    def is_clustered(self) -> bool:
        return self.rows is not None and self.rows.is_clustered

    def sweep(self, reducer: Reducer[Any, Statistic]) -> Statistic:
        """Run one reducer over the sorted scores, and return its result."""
        result: Statistic = self.store.sweep([reducer], self.totals)[0]
        return result

    def design_effects(self, keys: Array | None, measure: str, confidence: float) -> DesignEffects:
        """Return how much clustering inflates the variance of `measure` at thresholds `keys`."""
        if self.rows is None or not self.is_clustered:
            return INDEPENDENT
        return design_effects(self.rows, keys, self.is_baseline, measure, confidence)

    def row_influences(self, influence: Influence) -> RowValues:
        """Return each row's influence on an area such as AUC. The rows must have been retained."""
        assert isinstance(self.store, RangeStore)
        return RowValues.stored(self.store.row_influences(influence, self.totals))


class OperatingPoint(NamedTuple):
    """A threshold and the rows that it flags, from which measures such as recall follow."""

    chosen: ChosenThreshold
    totals: Totals
    is_lower: bool
    is_fixed: bool = False  # the threshold was not chosen on these rows
    tuned: "OperatingPoint | None" = None  # the same threshold on the rows that chose it
    odds: Number = np.nan  # of the threshold as a probability, if a measure takes them
    typed: Number | None = None  # the threshold as it was given or tuned; its key may be rounded
    runs: tuple[Any, ...] = ()  # the point in each run or fold, if this is their mean
    is_argmax: bool = False

    @property
    def keys(self) -> Array | None:
        """Each slice's threshold as `SlicedRows.confusion` takes it: None for `argmax`."""
        return None if self.is_argmax else self.chosen.key

    def value(self, measure: str) -> Number:
        return self.values([measure])[0]

    def values(self, measures: Sequence[str]) -> list[Number]:
        """Return each measure at this threshold. An infinite ratio is returned as NaN."""
        if self.runs:
            by_run = np.array([run.values(measures) for run in self.runs])
            return [value[()] for value in np.asarray(mean_over_runs(by_run))]
        chosen = self.chosen
        threshold = to_keys(chosen.key, self.is_lower)
        if self.typed is not None:
            threshold = np.where(np.isnan(threshold), np.nan, self.typed)[()]
        flagged = chosen.pos.weight_sum, chosen.neg.weight_sum
        values = measures_at_threshold(measures, *flagged, self.totals, threshold, self.odds)
        return [
            np.where(np.isinf(value), np.nan, value)[()] if MEASURES[measure].is_ratio else value
            for measure, value in zip(measures, values, strict=True)
        ]


Points = Mapping[Point, OperatingPoint]


class Estimates(NamedTuple):
    """The point estimates of one model, and what their intervals will need."""

    model: ModelScores
    values: dict[Name, Array]
    points: dict[Point, OperatingPoint]
    rules: dict[Point, Rule]  # how each threshold was chosen
    extras: dict[Reducer[Any, Any], Any]  # the results of the caller's extra reducers
    fits: dict[Name, Fit[Any]]  # of the measures of calibration
    ranges: KeyRanges | None  # if any measure needs probabilities


def estimate(
    model: ModelScores,
    names: Sequence[Name],
    settings: Settings,
    tuned: Points | None = None,
    extras: Sequence[Reducer[Any, Any]] = (),
) -> Estimates:
    """Compute the estimates `names` in one sweep, plus those that calibration fits need.

    With `tuned`, thresholds are taken from there and not chosen on these rows. `extras` are further
    reducers to run in the same sweep.
    """
    by_point: dict[Point | None, list[Name]] = defaultdict(list)
    for name in names:
        by_point[name.operating_point].append(name)
    rules = {
        point: _rule(point, model, settings, tuned)
        for point in by_point
        if point and point.has_threshold
    }
    curve_names = by_point.pop(None, [])
    curve_reducers = {
        name: curve_reducer(name, settings.logits)
        for name in curve_names
        if not name.definition.is_calibration
    }
    unpriced = (rule for rule in rules.values() if not isinstance(rule, LeastRowCost))
    reducers: list[Reducer[Any, Any]] = [*unpriced, *curve_reducers.values(), *extras]
    if needs_probabilities := any(name.definition.needs_probabilities for name in names):
        reducers.append(EXTENT)
    reducers = list(dict.fromkeys(reducers))
    swept = dict(zip(reducers, model.store.sweep(reducers, model.totals), strict=True))

    ranges = swept[EXTENT] if needs_probabilities else None
    lacks_a_class = ~model.totals.has_both_classes
    points = {
        point: OperatingPoint(
            _flagged_without_threshold(point, model),
            model.totals,
            model.is_lower,
            is_fixed=True,
            is_argmax=point == ARGMAX,
        )
        for point in by_point
        if point and point not in rules
    }
    for point, rule in rules.items():
        chosen = _choose_by_price(model, rule) if isinstance(rule, LeastRowCost) else swept[rule]
        if isinstance(rule, PrecisionFloor) and model.is_clustered:
            rules[point], chosen = _choose_under_clustering(
                model, rule, chosen, settings.confidence
            )
        if rule.needs_both_classes:
            chosen = nan_where(chosen, lacks_a_class)
        source = tuned[point] if tuned is not None and point.is_chosen else None
        is_fixed = isinstance(rule, FixedThreshold)
        operating = OperatingPoint(chosen, model.totals, model.is_lower, is_fixed, source)
        if point.kind == "number":
            operating = operating._replace(typed=point.threshold)
        elif source is not None:
            operating = operating._replace(typed=to_keys(source.chosen.key, model.is_lower))
        if ranges:
            key = to_keys(operating.value("threshold"), model.is_lower)
            operating = operating._replace(odds=Probabilities(settings.logits).odds(key))
        points[point] = operating

    values = {
        name: swept[reducer]
        if name.definition.needs_probabilities
        else nan_where(swept[reducer], lacks_a_class)
        for name, reducer in curve_reducers.items()
    }
    fits = {
        name: calibration_measure(name, settings.logits).fit(model.sweep, model.totals)
        for name in curve_names
        if name.definition.is_calibration
    }
    values |= {name: fit.value for name, fit in fits.items()}
    for point, operating in points.items():
        measures = [name.point_measure for name in by_point[point]]
        values.update(zip(by_point[point], operating.values(measures), strict=True))
        if "cost" in measures and model.totals.prices.vary_by_row:
            values[Name("cost", "", point)] = _total_cost(model, operating)
    if ranges:
        not_probabilities = ~ranges.are_probabilities(model.is_lower, settings.logits)
        of_probabilities = {
            name: values[name] for name in values if name.definition.needs_probabilities
        }
        values |= nan_where(of_probabilities, not_probabilities)
    extra_results = {extra: swept[extra] for extra in extras}
    return Estimates(model, values, points, rules, extra_results, fits, ranges)


def _rule(point: Point, model: ModelScores, settings: Settings, tuned: Points | None) -> Rule:
    """Return the reducer that finds the threshold of `point`."""
    if tuned is not None and point.is_chosen:
        return FixedThreshold(_in_own_precision(tuned[point].chosen.key, model))
    if point.kind == "number":
        # The 32-bit float that prints as 0.41 is a little less, and 0.41 must flag it.
        candidates = point.threshold, rounded_to(model.float_type, point.threshold)
        return FixedThreshold(max(to_keys(threshold, model.is_lower) for threshold in candidates))
    if point.price_columns:
        return LeastRowCost(prices_of(point, settings))
    return rule_for(point, normal_quantile(settings.confidence))


def _in_own_precision(keys: Number, model: ModelScores) -> Number:
    """Return tuned thresholds that also flag the scores which print as they do.

    A text file's 0.41 is not the 32-bit 0.41, and either may be the one that was tuned on.
    """

    def same_when_printed(key: float) -> float:
        if model.float_type is not float:
            return rounded_to(model.float_type, key)
        return float(str(np.float32(key))) if float(np.float32(key)) == key else key

    with np.errstate(over="ignore"):
        converted = np.vectorize(same_when_printed, otypes=[float])(keys)
    flags_more = np.isfinite(converted) & (converted > keys)
    return np.asarray(np.where(flags_more, converted, keys))[()]


def prices_of(point: Point, settings: Settings) -> Prices:
    """Return the prices of a `cost=` point, with each column as its position in `Rows.prices`."""
    columns = settings.price_columns
    return Prices(
        *(
            columns.index(price) if isinstance(price, str) else float(price)
            for price in point.prices
        )
    )


def _choose_by_price(model: ModelScores, rule: LeastRowCost) -> ChosenThreshold:
    """Choose the threshold on rows weighted by their prices, and count the plain rows at it."""
    assert model.priced is not None
    store, totals = model.priced(rule.prices)
    (cheapest,) = store.sweep([rule], totals)
    store.release()
    return model.sweep(FixedThreshold(cheapest.key))._replace(ties=cheapest.ties)


def row_costs(
    prices: Prices, keys: Array | None, is_baseline: bool, partition: SlicedRows
) -> Array:
    """Return what each row costs at the thresholds `keys`: its price if it is wrong, or else 0."""
    cells = partition.confusion(keys, is_baseline)
    return np.where(cells["fp"] | cells["fn"], partition.rows.price_of_error(prices), 0)


def _total_cost(model: ModelScores, operating: OperatingPoint) -> Array:
    """Return the sum of the prices of the rows that a point misclassifies."""
    assert model.rows is not None
    costs = RowValues(partial(row_costs, model.totals.prices, operating.keys, model.is_baseline))
    by_class = RowValues.of(
        lambda part, cost: part.by_class_and_slice(part.times_weight(cost)), costs
    )
    of_positives, of_negatives = model.rows.add_up(by_class)
    total: Array = of_positives + model.totals.factor * of_negatives
    return nan_where(total, ~operating.chosen.exists)


def _flagged_without_threshold(point: Point, model: ModelScores) -> ChosenThreshold:
    """Return what is flagged at `argmax`, or by flagging nothing or everything."""
    totals, is_baseline = model.totals, model.is_baseline
    undefined = np.full(len(totals.rows), np.nan)
    pos = neg = WeightSums.zeros(len(undefined))
    if point == EVERYTHING:
        return ChosenThreshold(
            np.full_like(undefined, np.inf), undefined, totals.pos, totals.neg, undefined, undefined
        )
    if point == ARGMAX:
        assert model.rows is not None

        def flagged_sums(partition: SlicedRows) -> list[tuple[Array, Array]]:
            cells, counts = partition.confusion(None, is_baseline), partition.rows.counts
            flagged = cells["tp"] | cells["fp"]
            rows = flagged if counts is None else flagged * counts
            sums = rows, partition.times_weight(flagged), partition.times_squared_weight(flagged)
            return list(map(partition.by_class_and_slice, sums))

        pos, neg = map(WeightSums._make, model.rows.add_up(RowValues(flagged_sums)).swapaxes(0, 1))
    return ChosenThreshold(undefined, undefined, pos, neg, undefined, undefined)


def _choose_under_clustering(
    model: ModelScores, rule: PrecisionFloor, chosen: ChosenThreshold, confidence: float
) -> tuple[Rule, ChosenThreshold]:
    """Choose a `precision.low=` threshold again, allowing for clustering.

    The design effect depends on the threshold, so the two are updated in turn until it stops
    growing.
    """
    while True:
        at_threshold = model.design_effects(chosen.key, "precision", confidence)
        effects = DesignEffects._make(
            np.where(chosen.exists, np.maximum(previous, current), previous)
            for previous, current in zip(rule.effects, at_threshold, strict=True)
        )
        if all(
            np.all(current == previous)
            for current, previous in zip(effects, rule.effects, strict=True)
        ):
            return rule, chosen
        rule = PrecisionFloor(rule.bound, rule.z, effects)
        chosen = model.sweep(rule)
