"""Computes the fields of estimates: intervals, paired tests and out-of-bag values.

The plan names a method for each, and this dispatches on it. A row's "effect" is its influence on an
estimate, and the variance is the sum of squared effects (Efron 1982). See docs/methods.md.
"""

from collections.abc import Iterable
from functools import cached_property, partial
from itertools import filterfalse
from typing import TYPE_CHECKING

import numpy as np

from rocpr_cli.analysis.effects import row_effects
from rocpr_cli.analysis.estimates import Estimates
from rocpr_cli.analysis.intervals import (
    EffectiveSample,
    PointIntervals,
    area_interval,
    bounds_around,
    effective_class_sizes,
    widen_to_separated_bound,
)
from rocpr_cli.analysis.methods import Method
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.engines.local import Engine
from rocpr_cli.request.measures import CONFUSION_CELLS
from rocpr_cli.request.names import AUC, ECE, INTERVAL_FIELDS, OE, PAIRED_FIELDS, Name
from rocpr_cli.stats.core.columns import choose, nan_where
from rocpr_cli.stats.core.rows import RowSet, RowValues, SlicedRows
from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.inference import calibration, intervals, standard, variances
from rocpr_cli.stats.inference.influence import INFLUENCES
from rocpr_cli.stats.inference.intervals import Difference, EffectiveSizes, excess_weight
from rocpr_cli.stats.inference.runs import Errors, ResampledErrors, RowErrors
from rocpr_cli.stats.inference.wilson import Interval, normal_quantile
from rocpr_cli.stats.measures.calibration import NormalisedEntropy
from rocpr_cli.stats.measures.formulas import calibration_measure

if TYPE_CHECKING:
    from rocpr_cli.analysis.resampling import BootstrapResults


def interval_fields(name: Name, interval: Interval) -> Iterable[tuple[Name, Array]]:
    """Return the `se`, `low` and `high` fields of `name`, each with its column."""
    return zip(map(name.with_field, INTERVAL_FIELDS), interval, strict=True)


def paired_fields(name: Name, test: Difference) -> Iterable[tuple[Name, Array]]:
    """Return the test fields of `name` with their columns. `p_holm` is not yet adjusted."""
    columns = test.low, test.high, test.p, test.p
    return zip(map(name.with_field, PAIRED_FIELDS), columns, strict=True)


def _width(name: Name) -> float:
    """Return the width of the range of values that the measure can take."""
    minimum, maximum = name.definition.limits
    return maximum - minimum


class Uncertainty:
    """Computes the intervals and paired tests of one task, over all rows or for every slice.

    `baseline` has the estimates of a paired baseline, if any. For slices, `overall` is the instance
    for all rows. `reported` masks the slices that meet `--min-rows`; only those are resampled.
    """

    def __init__(
        self,
        estimates: Estimates,
        baseline: Estimates | None,
        reported: Array,
        overall: "Uncertainty | None",
        plan: EvaluationPlan,
        engine: Engine,
    ) -> None:
        self.estimates = estimates
        self.baseline = baseline
        self.reported = reported
        self.overall = overall
        self.engine = engine
        self.settings = plan.settings
        self.totals = estimates.model.totals
        self.is_clustered = estimates.model.is_clustered
        quantities = plan.quantities.values()
        self.intervals: dict[Name, Method] = {
            quantity.name: method
            for quantity in quantities
            if (method := quantity.interval if overall is None else quantity.slice_interval)
        }
        self.tests: dict[Name, Method] = {
            quantity.name: quantity.test for quantity in quantities if quantity.test
        }
        self.out_of_bag = [quantity.name for quantity in quantities if quantity.out_of_bag]
        self.deltas = {
            quantity.name: self._delta(quantity.name)
            for quantity in quantities
            if quantity.is_paired
        }
        self._effects: dict[tuple[bool, str], RowValues] = {}  # cached by (is_baseline, area)

    def fields(self) -> dict[Name, Array]:
        """Compute and return every field that the plan asks for."""
        values: dict[Name, Array] = {}
        for name, method in self.intervals.items():
            values.update(interval_fields(name, self._interval(name, method)))
        for name, delta in self.deltas.items():
            assert self.baseline is not None
            values[name.with_field("baseline")] = self.baseline.values[name]
            values[name.with_field("delta")] = delta
        for name, method in self.tests.items():
            values.update(paired_fields(name, self._test(name, method)))
        for name in self.out_of_bag:
            values[name.with_field("oob")] = self.resampled.out_of_bag[name]
        return values

    @property
    def rows(self) -> RowSet:
        assert self.estimates.model.rows is not None
        return self.estimates.model.rows

    @cached_property
    def _clusters(self) -> variances.ClassClusters:
        return variances.class_clusters(self.rows)

    @cached_property
    def sizes(self) -> EffectiveSizes:
        """How many independent, equally weighted rows each class is worth (Kish 1965)."""
        if not self.is_clustered:
            return self.totals.pos.effective_rows, self.totals.neg.effective_rows
        pos, neg = self._clusters.effective
        return pos, neg

    @property
    def degrees_of_freedom(self) -> Array | None:
        """For Student's t under clusters, as a variance from few is itself uncertain; else None."""
        return self._rarer_class_degrees_of_freedom if self.is_clustered else None

    @cached_property
    def unpaired_degrees_of_freedom(self) -> Array:
        """Of the analytic variances, for Welch's test against other rows."""
        if self.degrees_of_freedom is not None:
            return self.degrees_of_freedom
        pos, neg = (np.nan_to_num(size) for size in self.sizes)
        degrees_of_freedom: Array = pos + neg - 1
        return degrees_of_freedom

    @property
    def _rarer_class_degrees_of_freedom(self) -> Array:
        pos, neg = (np.where(size > 0, size, np.nan) for size in self.sizes)
        degrees_of_freedom: Array = np.fmax(np.fmin(pos, neg) - 1, 1)
        return degrees_of_freedom

    @property
    def _has_single_row_class(self) -> Array:
        """A mask of the slices in which a class has one row, and so no variance."""
        has_single_row: Array = (self.totals.pos.rows == 1) | (self.totals.neg.rows == 1)
        return has_single_row

    def _is_fixed(self, name: Name) -> bool:
        """Return whether `name` is at a threshold that was not chosen on these rows."""
        return (
            name.operating_point is not None
            and self.estimates.points[name.operating_point].is_fixed
        )

    @cached_property
    def resampled(self) -> "BootstrapResults":
        """The results of the bootstrap, which runs once for all the names that need it."""
        from rocpr_cli.analysis.resampling import BootstrapRequest, resample

        counts = [self.totals.pos.rows, self.totals.neg.rows]
        if self.is_clustered:
            counts = list(self._clusters.counts)
        # One row, or one cluster, of a class shows nothing of how that class varies.
        can_vary = self.reported & (counts[0] != 1) & (counts[1] != 1)

        def wherever_defined(names: Iterable[Name], values: dict[Name, Array]) -> dict[Name, Array]:
            varying = (
                name for name in names if not (name.measure == "threshold" and self._is_fixed(name))
            )
            return {name: can_vary & ~np.isnan(values[name]) for name in varying}

        request = BootstrapRequest(
            wherever_defined(_bootstrapped_names(self.intervals), self.estimates.values),
            wherever_defined(_bootstrapped_names(self.tests), self.deltas),
            wherever_defined(filterfalse(self._is_fixed, self.out_of_bag), self.estimates.values),
        )
        return resample(self.estimates, self.baseline, self.deltas, request, self.engine)

    def _interval(self, name: Name, method: Method) -> Interval:
        """Return the confidence interval of `name` by `method`, with NaN where it has none."""
        confidence = self.settings.confidence
        if method == "wilson":
            interval = PointIntervals(self.estimates, name, confidence).of_rate()
        elif method == "standard":
            interval = self._standard_interval(name)
        elif method == "inversion":
            interval = PointIntervals(self.estimates, name, confidence).of_threshold()
        elif method == "calibration":
            interval = self._calibration_interval(name)
        elif method == "influence":
            interval = self._area_interval(name)
        elif method == "effects":
            se = np.sqrt(variances.pooled_variance(self.effects(name), self.rows))
            half_width = intervals.quantile(confidence, self.degrees_of_freedom) * se
            low, high = bounds_around(name, self.estimates.values[name], half_width, self.settings)
            interval = self._widened_if_error_free(name, Interval(se, low, high))
        else:
            interval = self._with_shared_optimism(name, Interval(*self.resampled.intervals[name]))
            interval = self._widened_if_error_free(name, interval)
        return nan_where(interval, self._has_no_bounds(name))

    def _standard_interval(self, name: Name) -> Interval:
        """Return the textbook's interval of AP, a rate, a ratio, or a coefficient as in R's glm."""
        value, z = self.estimates.values[name], normal_quantile(self.settings.confidence)
        if name.definition.influence:
            return standard.logit_of_ap(value, self.totals.pos.rows, z)
        if name.definition.is_calibration:
            se = self.estimates.fits[name].detail.information ** -0.5
            return Interval(se, value - z * se, value + z * se)
        return PointIntervals(self.estimates, name, self.settings.confidence).standard()

    def _has_no_bounds(self, name: Name) -> Array:
        """Return a mask of slices with no interval. An infinite ratio still has a lower bound."""
        if name.point is None or not name.definition.is_ratio:
            return np.isnan(self.estimates.values[name])
        has_bounds: Array = (
            self.estimates.points[name.point].chosen.exists & self.totals.has_both_classes
        )
        return ~has_bounds

    @cached_property
    def effective_sample(self) -> EffectiveSample:
        is_widened = self.settings.interval_style.bounds == "widened"
        sizes = effective_class_sizes(self.estimates.model) if is_widened else self.sizes
        return EffectiveSample(sizes, excess_weight(self.totals), self.degrees_of_freedom)

    def _area_interval(self, name: Name) -> Interval:
        """Return the analytic interval of AUC, AP or a rescaling of one."""
        estimate, settings = self.estimates.values[name], self.settings
        interval = area_interval(
            name, estimate, self._variance(name), self.effective_sample, settings
        )
        is_separated = (self.estimates.values[AUC] == 0) | (self.estimates.values[AUC] == 1)
        style = settings.interval_style
        if style.bounds == "widened" or style.is_published or not is_separated.any():
            return interval
        widened = widen_to_separated_bound(
            name, interval, self.estimates, self.sizes, settings.confidence
        )
        return choose(is_separated, widened, interval)

    def _calibration_interval(self, name: Name) -> Interval:
        """Return the analytic interval of ECE, O/E, normalised entropy, the slope or intercept."""
        fit, totals = self.estimates.fits[name], self.totals
        measure = calibration_measure(name, self.settings.logits)
        variance = independent = self.estimates.model.sweep(
            calibration.CalibrationVariance(measure, fit)
        )
        if self.is_clustered:
            variance = variances.pooled_variance(self.effects(name), self.rows)
        degrees_of_freedom = self.degrees_of_freedom
        is_loss = isinstance(measure, NormalisedEntropy)
        if is_loss or (totals.rescaled and name != ECE):  # a few rows make most of the variance
            degrees_of_freedom = self._rarer_class_degrees_of_freedom
        z = intervals.quantile(self.settings.confidence, degrees_of_freedom)
        if name == ECE:
            design_effect = np.fmax(variance / independent, 1)
            return calibration.ece_interval(fit, variance, z, totals, design_effect)
        if name == OE:
            return calibration.oe_interval(fit, variance, z, totals)
        variance = nan_where(variance, self._has_single_row_class)
        if is_loss:
            return calibration.loss_interval(fit.value, variance, z)
        return calibration.coefficient_interval(fit, variance, z, totals)

    def _with_shared_optimism(self, name: Name, interval: Interval) -> Interval:
        """Widen a slice's interval by the overall optimism, if it helped choose the threshold."""
        is_shared = self.settings.shared_threshold and self.settings.tune_on is None
        if (
            self.overall is None
            or not is_shared
            or not self._is_fixed(name)
            or name.definition.is_count
        ):
            return interval
        optimism = self.overall.resampled.optimism[name]
        low = np.clip(interval.low - optimism, *name.definition.limits)
        high = np.clip(interval.high - optimism, *name.definition.limits)
        return Interval(interval.se, np.fmin(interval.low, low), np.fmax(interval.high, high))

    def effects(self, name: Name) -> RowValues:
        """Return each row's influence on an estimate that `has_effects`, or on its delta."""
        effects = self._effects_on(self.estimates, name.estimate)
        if self.baseline is not None and name.field == "delta":
            baseline_effects = self._effects_on(self.baseline, name.estimate)
            effects = RowValues.of(
                lambda _, model, baseline: model - baseline, effects, baseline_effects
            )
        if name.definition.influence and (width := _width(name)) != 1:
            effects = RowValues.of(lambda _, effect: width * effect, effects)
        return effects

    def _effects_on(self, estimates: Estimates, name: Name) -> RowValues:
        """Return each row's influence on one model's estimate. Those on areas are cached."""
        key = estimates.model.is_baseline, name.definition.influence
        if key in self._effects:
            return self._effects[key]
        effects = row_effects(estimates, name, self.settings.logits)
        if name.definition.influence:
            self._effects[key] = effects
        return effects

    def errors(self) -> dict[Name, Errors]:
        """Return how each estimate with an interval, and each tested delta, depends on the rows."""
        deltas = {name.with_field("delta"): method for name, method in self.tests.items()}
        errors: dict[Name, Errors] = {}
        for name, method in (self.intervals | deltas).items():
            if method == "bootstrap":
                errors[name] = ResampledErrors(self.resampled.replicates[name])
            elif name.measure != "threshold":
                variance_of = partial(variances.pooled_variance, rows=self.rows)
                if method == "influence" and not self.is_clustered:
                    variance_of = partial(
                        variances.variance_by_class,
                        rows=self.rows,
                        influence=INFLUENCES[name.definition.influence],
                        totals=self.totals,
                    )
                effects = self.effects(name)
                if not name.definition.influence:  # they are computed from this run's scores
                    effects = self.rows.store(effects)
                errors[name] = RowErrors(effects, self.rows, variance_of)
        return errors

    def optimisms(self) -> dict[Name, Array]:
        """Return how much choosing its threshold flatters each bootstrapped estimate."""
        return {name: self.resampled.optimism[name] for name in _bootstrapped_names(self.intervals)}

    def release(self) -> None:
        """Free the per-row data. Call this once every field has been computed."""
        self._effects.clear()
        for estimates in filter(None, (self.estimates, self.baseline)):
            estimates.model.store.release()

    def _variance(self, name: Name) -> Number:
        """Return the variance of an area or its delta. For AUC it is DeLong et al.'s (1988)."""
        influence = INFLUENCES[name.definition.influence]
        if self.is_clustered:
            variance = variances.pooled_variance(self.effects(name), self.rows)
            return nan_where(variance, self._clusters.counts.min(0) < 2)
        if not name.field:
            return self.estimates.extras[influence] * _width(name) ** 2
        return variances.variance_by_class(self.effects(name), self.rows, influence, self.totals)

    def _widened_if_error_free(self, name: Name, interval: Interval) -> Interval:
        """Widen a bootstrap interval where the sample has no errors of some kind.

        Every resample then has none either, so the bootstrap alone would be overconfident.
        """
        point, confidence = name.operating_point, self.settings.confidence
        if point is None and name.definition.kind == "curve":
            return widen_to_separated_bound(
                name, interval, self.estimates, self.effective_sample.sizes, confidence
            )
        if point is None or name.measure == "threshold":
            return interval
        needs_widening = np.any(
            [self.estimates.points[point].value(cell) == 0 for cell in CONFUSION_CELLS], axis=0
        )
        needs_widening |= name.measure == "dor"  # its optimism is larger than resamples show
        needs_widening &= ~np.isnan(interval.low) | name.definition.is_ratio
        if not needs_widening.any():
            return interval
        _, low, high = PointIntervals(self.estimates, name, confidence).at_corners()
        low, high = nan_where((np.maximum(low, name.definition.limits[0]), high), ~needs_widening)
        return Interval(interval.se, np.fmin(low, interval.low), np.fmax(high, interval.high))

    @cached_property
    def is_identical(self) -> Array:
        """A mask of the slices in which the baseline and the model agree on every row's score."""
        differing = RowValues(
            lambda partition: partition.by_slice(partition.rows.keys != partition.rows.baseline)
        )
        return np.logical_not(self.rows.add_up(differing))

    def _delta(self, name: Name) -> Array:
        """Return the model's value minus the baseline's, which may both be infinite."""
        assert self.baseline is not None
        value, baseline_value = self.estimates.values[name], self.baseline.values[name]
        if name.measure == "threshold":
            return np.where(value == baseline_value, 0, value - baseline_value)
        if name in self.tests:  # two infinite losses are equal only if the scores are identical
            return np.where(
                (value == baseline_value) & self.is_identical, 0, value - baseline_value
            )
        return value - baseline_value

    def _test(self, name: Name, method: Method) -> Difference:
        """Return the interval and p-value of the paired difference from the baseline."""
        delta, width, confidence = self.deltas[name], _width(name), self.settings.confidence
        if method == "influence":
            se = np.sqrt(self._variance(name.with_field("delta")))
            degrees_of_freedom = self.degrees_of_freedom
            if degrees_of_freedom is None and name.definition.influence == "ap":
                # The variance of AP comes mostly from the positives.
                degrees_of_freedom = np.fmax(self.sizes[0] - 1, 1)
            test = intervals.normal_difference(delta, se, confidence, degrees_of_freedom)
        elif method in ("calibration", "effects"):
            variance = variances.pooled_variance(self.effects(name.with_field("delta")), self.rows)
            se = nan_where(np.sqrt(variance), self._has_single_row_class)
            test = intervals.normal_difference(
                delta, se, confidence, self._rarer_class_degrees_of_freedom
            )
        elif method == "mcnemar":
            test = self._mcnemar(name)
        else:
            test = Difference(*self.resampled.tests[name])
        if width < np.inf:
            # A difference with no variance would have p = 0, so judge it by the sample size.
            is_unvaried = (test.se < 1e-9 * abs(delta)) & self.totals.has_both_classes
            by_sign = intervals.zero_variance_difference(delta, self.sizes, width, confidence)
            test = test.replaced(is_unvaried, by_sign)
        test = test._replace(
            low=np.maximum(np.minimum(test.low, delta), -width),
            high=np.minimum(np.maximum(test.high, delta), width),
        )
        test = test.replaced(self.is_identical & (delta == 0), Difference(0.0, 0.0, 0.0, 1.0))
        is_infinitely_worse = np.isinf(delta) & (delta * name.definition.better < 0)
        return nan_where(test, np.isnan(delta) | is_infinitely_worse)

    def _mcnemar(self, name: Name) -> Difference:
        """Test a rate by the rows that are a hit for only one of the two models."""
        rate = name.definition.rate
        assert self.baseline is not None and name.point is not None and rate is not None
        keys = [estimates.points[name.point].keys for estimates in (self.estimates, self.baseline)]

        def counts(partition: SlicedRows) -> list[Array]:
            by_model = map(partition.confusion, keys, (False, True))
            new, old = (np.any([cells[cell] for cell in rate.hits], axis=0) for cells in by_model)
            return [
                partition.by_slice(partition.times_weight(mask))
                for mask in (new & ~old, old & ~new)
            ]

        gained, lost = self.rows.add_up(RowValues(counts))
        cells = rate.hits + rate.misses
        rows = self.totals.pos.rows * ("tp" in cells) + self.totals.neg.rows * ("fp" in cells)
        return standard.mcnemar(gained, lost, rows, normal_quantile(self.settings.confidence))


def _bootstrapped_names(methods: dict[Name, Method]) -> list[Name]:
    return [name for name, method in methods.items() if method == "bootstrap"]
