"""The fields of some estimates: intervals, comparisons with the baseline, and out-of-bag values."""

from collections.abc import Iterable
from functools import cached_property
from itertools import filterfalse
from typing import TYPE_CHECKING

import numpy as np

from rocpr_cli.analysis.estimates import Estimates
from rocpr_cli.analysis.intervals import (
    PointIntervals,
    Support,
    area_interval,
    independent_rows,
    within_separated,
)
from rocpr_cli.analysis.plan import EvaluationPlan, Method
from rocpr_cli.engines.local import Engine
from rocpr_cli.request.measures import CELLS
from rocpr_cli.request.names import AUC, ECE, INTERVAL_FIELDS, OE, PAIRED_FIELDS, Name
from rocpr_cli.stats.core.columns import blank, choose
from rocpr_cli.stats.core.rows import RowSet, RowValues
from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.inference import calibration, intervals, variances
from rocpr_cli.stats.inference.influence import INFLUENCES
from rocpr_cli.stats.inference.intervals import Difference, Sizes, excess_weight
from rocpr_cli.stats.inference.wilson import Interval
from rocpr_cli.stats.measures.calibration import NormalisedEntropy
from rocpr_cli.stats.measures.formulas import calibration_measure

if TYPE_CHECKING:
    from rocpr_cli.analysis.resampling import Resampled


def interval_fields(name: Name, interval: Interval) -> Iterable[tuple[Name, Array]]:
    return zip(map(name.with_field, INTERVAL_FIELDS), interval, strict=True)


def paired_fields(name: Name, test: Difference) -> Iterable[tuple[Name, Array]]:
    """Holm's adjustment comes later, over the whole run."""
    columns = test.low, test.high, test.p, test.p
    return zip(map(name.with_field, PAIRED_FIELDS), columns, strict=True)


def _width(name: Name) -> float:
    least, most = name.about.limits
    return most - least


class Uncertainty:
    """For the overall result, or for every slice at once, in which case `overall` is given.

    Only the slices that are `reported` are resampled.
    """

    def __init__(
        self,
        new: Estimates,
        old: Estimates | None,
        reported: Array,
        overall: "Uncertainty | None",
        plan: EvaluationPlan,
        engine: Engine,
    ) -> None:
        self.new = new
        self.old = old
        self.reported = reported
        self.overall = overall
        self.engine = engine
        self.settings = plan.settings
        self.totals = new.model.totals
        self.is_clustered = new.model.is_clustered
        quantities = plan.quantities.values()
        self.intervals: dict[Name, Method] = {
            q.name: method
            for q in quantities
            if (method := q.interval if overall is None else q.slice_interval)
        }
        self.tests: dict[Name, Method] = {q.name: q.test for q in quantities if q.test}
        self.out_of_bag = [q.name for q in quantities if q.out_of_bag]
        self.deltas = {q.name: self._delta(q.name) for q in quantities if q.is_paired}
        self._effects: dict[tuple[bool, str], RowValues] = {}  # by model and area

    def fields(self) -> dict[Name, Array]:
        values: dict[Name, Array] = {}
        for name, method in self.intervals.items():
            values.update(interval_fields(name, self._interval(name, method)))
        for name, delta in self.deltas.items():
            assert self.old is not None
            values[name.with_field("baseline")] = self.old.values[name]
            values[name.with_field("delta")] = delta
        for name, method in self.tests.items():
            values.update(paired_fields(name, self._test(name, method)))
        for name in self.out_of_bag:
            values[name.with_field("oob")] = self.resampled.out_of_bag[name]
        return values

    @property
    def rows(self) -> RowSet:
        assert self.new.model.rows is not None
        return self.new.model.rows

    @cached_property
    def _clusters(self) -> variances.ClassClusters:
        return variances.class_clusters(self.rows)

    @cached_property
    def sizes(self) -> Sizes:
        """How many independent, equally weighted rows each class is worth."""
        if not self.is_clustered:
            return self.totals.pos.effective_rows, self.totals.neg.effective_rows
        pos, neg = self._clusters.effective
        return pos, neg

    @property
    def degrees_of_freedom(self) -> Array | None:
        """A variance from few clusters is itself uncertain, which Student's t allows for."""
        return self._rarer_class_freedom if self.is_clustered else None

    @property
    def _rarer_class_freedom(self) -> Array:
        pos, neg = (np.where(size > 0, size, np.nan) for size in self.sizes)
        degrees_of_freedom: Array = np.fmax(np.fmin(pos, neg) - 1, 1)
        return degrees_of_freedom

    @property
    def _has_lone_row(self) -> Array:
        has_one: Array = (self.totals.pos.rows == 1) | (self.totals.neg.rows == 1)
        return has_one

    def _is_fixed(self, name: Name) -> bool:
        return name.operating_point is not None and self.new.points[name.operating_point].is_fixed

    @cached_property
    def resampled(self) -> "Resampled":
        from rocpr_cli.analysis.resampling import Wanted, resample

        counts = [self.totals.pos.rows, self.totals.neg.rows]
        if self.is_clustered:
            counts = list(self._clusters.counts)
        # One row, or one cluster, of a class shows nothing of how that class varies.
        can_vary = self.reported & (counts[0] != 1) & (counts[1] != 1)

        def wherever_defined(names: Iterable[Name], values: dict[Name, Array]) -> dict[Name, Array]:
            chosen = (n for n in names if not (n.measure == "threshold" and self._is_fixed(n)))
            return {name: can_vary & ~np.isnan(values[name]) for name in chosen}

        wanted = Wanted(
            wherever_defined(_by_bootstrap(self.intervals), self.new.values),
            wherever_defined(_by_bootstrap(self.tests), self.deltas),
            wherever_defined(filterfalse(self._is_fixed, self.out_of_bag), self.new.values),
        )
        return resample(self.new, self.old, self.deltas, wanted, self.engine)

    def _interval(self, name: Name, method: Method) -> Interval:
        confidence = self.settings.confidence
        if method == "wilson":
            interval = PointIntervals(self.new, name, confidence).of_rate()
        elif method == "inversion":
            interval = PointIntervals(self.new, name, confidence).of_threshold()
        elif method == "calibration":
            interval = self._calibration_interval(name)
        elif method == "influence":
            interval = self._area_interval(name)
        else:
            interval = self._with_shared_optimism(name, Interval(*self.resampled.intervals[name]))
            interval = self._widened_if_certain(name, interval)
        return blank(interval, self._has_no_bounds(name))

    def _has_no_bounds(self, name: Name) -> Array:
        """A ratio that is undefined for being infinite has a lower bound all the same."""
        if name.point is None or not name.about.is_ratio:
            return np.isnan(self.new.values[name])
        has_bounds: Array = self.new.points[name.point].chosen.exists & self.totals.has_both_classes
        return ~has_bounds

    @cached_property
    def support(self) -> Support:
        is_fixed = self.settings.interval in ("logit", "wald")
        sizes = self.sizes if is_fixed else independent_rows(self.new.model)
        return Support(sizes, excess_weight(self.totals), self.degrees_of_freedom)

    def _area_interval(self, name: Name) -> Interval:
        estimate, settings = self.new.values[name], self.settings
        interval = area_interval(name, estimate, self._variance(name), self.support, settings)
        is_separated = (self.new.values[AUC] == 0) | (self.new.values[AUC] == 1)
        if settings.interval == "auto" or not is_separated.any():
            return interval
        widened = within_separated(name, interval, self.new, self.sizes, settings.confidence)
        return choose(is_separated, widened, interval)

    def _calibration_interval(self, name: Name) -> Interval:
        fit, totals = self.new.fits[name], self.totals
        measure = calibration_measure(name, self.settings.logits)
        variance = independent = self.new.model.sweep(calibration.EffectVariance(measure, fit))
        if self.is_clustered:
            variance = variances.pooled_variance(self.effects(name), self.rows)
        degrees_of_freedom, is_loss = (
            self.degrees_of_freedom,
            isinstance(measure, NormalisedEntropy),
        )
        if is_loss or (totals.rescaled and name != ECE):  # a few rows make most of the variance
            degrees_of_freedom = self._rarer_class_freedom
        z = intervals.quantile(self.settings.confidence, degrees_of_freedom)
        if name == ECE:
            design_effect = np.fmax(variance / independent, 1)
            return calibration.error_interval(fit, variance, z, totals, design_effect)
        if name == OE:
            return calibration.ratio_interval(fit, variance, z, totals)
        variance = blank(variance, self._has_lone_row)
        if is_loss:
            return calibration.loss_interval(fit.value, variance, z)
        return calibration.coefficient_interval(fit, variance, z, totals)

    def _with_shared_optimism(self, name: Name, interval: Interval) -> Interval:
        """A slice helped to choose the shared threshold, and has its part in the flattery."""
        is_shared = self.settings.shared_threshold and self.settings.tune_on is None
        if self.overall is None or not is_shared or not self._is_fixed(name) or name.about.is_count:
            return interval
        optimism = self.overall.resampled.optimism[name]
        low = np.clip(interval.low - optimism, *name.about.limits)
        high = np.clip(interval.high - optimism, *name.about.limits)
        return Interval(interval.se, np.fmin(interval.low, low), np.fmax(interval.high, high))

    def effects(self, name: Name) -> RowValues:
        """Each row's influence on an area or a measure of calibration, or on its delta."""
        effects = self._effects_on(self.new, name.estimate)
        if self.old is not None and name.field == "delta":
            theirs = self._effects_on(self.old, name.estimate)
            effects = RowValues.of(lambda _, new, old: new - old, effects, theirs)
        if name.about.influence and (width := _width(name)) != 1:
            effects = RowValues.of(lambda _, own: width * own, effects)
        return effects

    def _effects_on(self, found: Estimates, name: Name) -> RowValues:
        model, area = found.model, name.about.influence
        if not area:
            measure, fit = calibration_measure(name, self.settings.logits), found.fits[name]
            return calibration.row_effects(measure, fit, self.rows, model.is_baseline, self.totals)
        if (model.is_baseline, area) not in self._effects:
            self._effects[model.is_baseline, area] = model.row_effects(INFLUENCES[area])
        return self._effects[model.is_baseline, area]

    def release(self) -> None:
        """Lets go of what is as large as the rows, once every field has been worked out."""
        self._effects.clear()
        for found in filter(None, (self.new, self.old)):
            found.model.store.release()

    def _variance(self, name: Name) -> Number:
        influence = INFLUENCES[name.about.influence]
        if self.is_clustered:
            variance = variances.pooled_variance(self.effects(name), self.rows)
            return blank(variance, self._clusters.counts.min(0) < 2)
        if not name.field:
            return self.new.extras[influence] * _width(name) ** 2
        return variances.variance_by_class(self.effects(name), self.rows, influence, self.totals)

    def _widened_if_certain(self, name: Name, interval: Interval) -> Interval:
        """A sample with no errors of some kind repeats that in every resample, and proves less."""
        point, confidence = name.operating_point, self.settings.confidence
        if point is None and name.about.kind == "curve":
            return within_separated(name, interval, self.new, self.support.sizes, confidence)
        if point is None or name.measure == "threshold":
            return interval
        is_certain = np.any([self.new.points[point].value(cell) == 0 for cell in CELLS], axis=0)
        is_certain |= name.measure == "dor"  # choosing flatters it by more than resamples show
        is_certain &= ~np.isnan(interval.low) | name.about.is_ratio
        if not is_certain.any():
            return interval
        _, low, high = PointIntervals(self.new, name, confidence).at_corners()
        low, high = blank((np.maximum(low, name.about.limits[0]), high), ~is_certain)
        return Interval(interval.se, np.fmin(low, interval.low), np.fmax(high, interval.high))

    @cached_property
    def is_identical(self) -> Array:
        """The slices in which the baseline has the model's own score on every row."""
        differing = RowValues(lambda part: part.by_slice(part.rows.keys != part.rows.baseline))
        return np.logical_not(self.rows.add_up(differing))

    def _delta(self, name: Name) -> Array:
        assert self.old is not None
        new, old = self.new.values[name], self.old.values[name]
        if name.measure == "threshold":
            return np.where(new == old, 0, new - old)
        if name in self.tests:  # two infinite losses say nothing else of which is the larger
            return np.where((new == old) & self.is_identical, 0, new - old)
        return new - old

    def _test(self, name: Name, method: Method) -> Difference:
        delta, width, confidence = self.deltas[name], _width(name), self.settings.confidence
        if method == "influence":
            se = np.sqrt(self._variance(name.with_field("delta")))
            degrees_of_freedom = self.degrees_of_freedom
            if (
                degrees_of_freedom is None and name.about.influence == "ap"
            ):  # its variance is the positives'
                degrees_of_freedom = np.fmax(self.sizes[0] - 1, 1)
            found = intervals.normal_difference(delta, se, confidence, degrees_of_freedom)
        elif method == "calibration":
            variance = variances.pooled_variance(self.effects(name.with_field("delta")), self.rows)
            se = blank(np.sqrt(variance), self._has_lone_row)
            found = intervals.normal_difference(delta, se, confidence, self._rarer_class_freedom)
        else:
            found = Difference(*self.resampled.tests[name])
        if width < np.inf:
            is_unvaried = (found.se < 1e-9 * abs(delta)) & self.totals.has_both_classes
            by_sign = intervals.unvaried_difference(delta, self.sizes, width, confidence)
            found = found.replaced(is_unvaried, by_sign)
        found = found._replace(
            low=np.maximum(np.minimum(found.low, delta), -width),
            high=np.minimum(np.maximum(found.high, delta), width),
        )
        found = found.replaced(self.is_identical & (delta == 0), Difference(0.0, 0.0, 0.0, 1.0))
        is_infinitely_worse = np.isinf(delta) & (delta * name.about.better < 0)
        return blank(found, np.isnan(delta) | is_infinitely_worse)


def _by_bootstrap(methods: dict[Name, Method]) -> list[Name]:
    return [name for name, method in methods.items() if method == "bootstrap"]
