"""One sweep of one model's sorted scores: its estimates and operating points in every slice."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from rocpr_cli.engines.dataset import SortedDataset
from rocpr_cli.engines.range_store import RangeStore, SortSpec
from rocpr_cli.engines.store import Store
from rocpr_cli.inputs.cells.numbers import rounded_to
from rocpr_cli.inputs.cells.refs import ColumnRef
from rocpr_cli.inputs.detect.tasks import ClassSet
from rocpr_cli.request.measures import MEASURES, MICRO
from rocpr_cli.request.names import Name
from rocpr_cli.request.points import Point
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.columns import blank
from rocpr_cli.stats.core.reducer import Reducer, Whole
from rocpr_cli.stats.core.rows import RowSet, RowValues
from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.core.sorting import to_keys
from rocpr_cli.stats.core.sums import ClassSums, Totals
from rocpr_cli.stats.inference.influence import Influence
from rocpr_cli.stats.inference.variances import design_effects
from rocpr_cli.stats.inference.wilson import INDEPENDENT, DesignEffects, normal_quantile
from rocpr_cli.stats.measures.calibration import Fit
from rocpr_cli.stats.measures.distribution import Extent, KeyRanges
from rocpr_cli.stats.measures.formulas import all_at_point, calibration_measure, over_curve
from rocpr_cli.stats.measures.probability import Probabilities
from rocpr_cli.stats.thresholds.bounds import PrecisionFloor
from rocpr_cli.stats.thresholds.choice import ChosenThreshold, Fixed, Rule
from rocpr_cli.stats.thresholds.rules import rule_for

EXTENT = Extent()


class Model(NamedTuple):
    """One column of scores, sorted and ready to sweep."""

    store: Store
    totals: Totals
    is_lower: bool
    is_baseline: bool
    rows: RowSet | None  # if they were retained
    float_type: type = float  # in which the file holds the scores

    @property
    def is_clustered(self) -> bool:
        return self.rows is not None and self.rows.is_clustered

    def sweep(self, reducer: Reducer[Any, Whole]) -> Whole:
        found: Whole = self.store.sweep([reducer], self.totals)[0]
        return found

    def design_effects(self, keys: Array, measure: str, confidence: float) -> DesignEffects:
        """At each slice's threshold."""
        if self.rows is None or not self.is_clustered:
            return INDEPENDENT
        return design_effects(self.rows, keys, self.is_baseline, measure, confidence)

    def row_effects(self, influence: Influence) -> RowValues:
        assert isinstance(self.store, RangeStore)
        return RowValues.stored(self.store.row_effects(influence, self.totals))


class TaskRows:
    """Gives a task's model and then any baseline. Retained rows are sorted only now."""

    def __init__(self, dataset: SortedDataset, settings: Settings, which: int | ClassSet) -> None:
        """`which` is a task's position, or a set whose classes are pooled for the micro average."""
        self.collected = collected = dataset.collected
        self.settings = settings
        self.is_micro = isinstance(which, ClassSet)
        members = dataset.read_plan.class_sets[which] if isinstance(which, ClassSet) else [which]
        self.copies = len(members)  # of each of the file's rows
        self.task = dataset.read_plan.tasks[members[0]]
        self.scores = self.task.score, self.task.baseline or self.task.score
        self.float_types = collected.scan_stats.float_types
        self.dropped = sum(
            (collected.dropped[one] for one in members[1:]), collected.dropped[members[0]]
        )
        if isinstance(which, ClassSet):
            self.task = self.task._replace(
                score=ColumnRef(which.name), positive=frozenset([MICRO]), label_name=None
            )
            self.rows = collected.retained.pooled(members) if collected.retained else None
            self.stores = collected.micro_stores.get(which, [])
        else:
            self.rows = collected.retained.pop(which) if collected.retained else None
            self.stores = collected.stores[which] if collected.stores else []
        stores = self._stores(None)
        self.scale = _scale(stores[0].sums, self.settings.prevalence)
        self.overall = self._models(stores, self.rows)

    def sliced(self) -> list[Model]:
        """The scale that gives all rows the wanted prevalence serves every slice."""
        count = len(self.collected.slices)
        return self._models(self._stores(count), self.rows and self.rows.in_slices(count))

    def _stores(self, slices: int | None) -> list[Store]:
        retained = self.collected.retained
        if self.rows is None or retained is None:
            return [stores.of(slices is not None) for stores in self.stores]
        return [
            RangeStore(
                self.rows.parts,
                SortSpec(slices, is_baseline, retained.is_traced, retained.partition_rows),
            )
            for is_baseline in ((False, True) if self.settings.is_paired else (False,))
        ]

    def _models(self, stores: list[Store], rows: RowSet | None) -> list[Model]:
        if self.collected.retained and not self.collected.retained.is_traced:
            rows = None
        is_weighted, is_rescaled = self.settings.weight is not None, bool(self.settings.prevalence)
        models = []
        for store, is_baseline in zip(stores, (False, True), strict=False):
            totals = Totals(*store.sums, is_weighted, is_rescaled, self.scale)
            is_lower = self.task.is_baseline_lower if is_baseline else self.task.is_lower
            float_type = self.float_types.get(self.scores[is_baseline], float)
            models.append(Model(store, totals, is_lower, is_baseline, rows, float_type))
        return models


def _scale(overall: ClassSums, prevalence: float | None) -> Fraction | int:
    """The factor on the negatives' weight that gives the wanted prevalence."""
    pos, neg = (sums.weight_sum.item() for sums in overall)
    if prevalence is None or not pos or not neg:
        return 1
    wanted = Fraction(repr(prevalence))
    return Fraction(pos) * (1 - wanted) / (wanted * Fraction(neg))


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
        flagged = chosen.pos.weight_sum, chosen.neg.weight_sum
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
