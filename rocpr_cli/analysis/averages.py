"""The `macro` and `weighted` averages over the classes or labels of one model.

They are those of scikit-learn's roc_auc_score with multi_class="ovr". A row's "effect" is its
influence on an estimate, and the variance is the sum of squared effects (Efron 1982).
"""

from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from rocpr_cli.analysis.advice import rows_by_pattern
from rocpr_cli.analysis.intervals import EffectiveSample, area_interval, bounds_around
from rocpr_cli.analysis.methods import adds_up_over_classes
from rocpr_cli.analysis.result import ResultTable, RunDetails
from rocpr_cli.analysis.uncertainty import Uncertainty, interval_fields, paired_fields
from rocpr_cli.inputs.rows.slices import Slices
from rocpr_cli.request.gates import OVERALL
from rocpr_cli.request.measures import MACRO, WEIGHTED
from rocpr_cli.request.names import AUC, INTERVAL_FIELDS, Name
from rocpr_cli.stats.core.columns import concatenate, map_columns, take
from rocpr_cli.stats.core.rows import Rows, RowSet, RowValues, SlicedRows
from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.inference.intervals import normal_difference, quantile
from rocpr_cli.stats.inference.runs import Errors, RowErrors
from rocpr_cli.stats.inference.variances import pooled_variance
from rocpr_cli.stats.inference.wilson import Interval, normal_quantile
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import listing

# Below this the classes are perfectly separated, and keep their averaged bounds except under auto.
_NO_VARIANCE = 1e-24


class ClassContribution(NamedTuple):
    """What a stack of classes contributes to the averages, either overall or by slice."""

    values: dict[Name, Array]
    uncertainty: Uncertainty
    class_count: int
    effects: RowValues | None  # a `_RowSums` over these classes, if all have the same rows
    names_with_effects: list[Name]  # areas such as AUC, measures at argmax, and their deltas

    @classmethod
    def of(
        cls,
        values: dict[Name, Array],
        uncertainty: Uncertainty,
        class_count: int,
        shares_rows: bool,
    ) -> "ClassContribution":
        """Build a contribution, with row effects only if all classes have the same rows."""
        deltas = {name.with_field("delta"): test for name, test in uncertainty.tests.items()}
        names = [
            name
            for name, method in (uncertainty.intervals | deltas).items()
            if adds_up_over_classes(name, method)
        ]
        if not (names and shares_rows):
            return cls(values, uncertainty, class_count, None, [])
        estimates, weight_sum = (
            {name: values[name] for name in names},
            uncertainty.totals.pos.weight_sum,
        )
        add_up = partial(_sum_class_effects, estimates, weight_sum, class_count)
        effects = uncertainty.rows.store(RowValues.of(add_up, *map(uncertainty.effects, names)))
        return cls(values, uncertainty, class_count, effects, names)

    def by_class(self, values: Array) -> Array:
        """Lay out a column as classes × slices."""
        return values.reshape(self.class_count, -1)

    @property
    def rows(self) -> RowSet:
        """The rows that the classes share, once each."""
        rows = self.uncertainty.rows
        if self.class_count == 1:
            return rows
        return rows.resliced(partial(_first_class, self.class_count), 1)


class Averages:
    """Accumulates a model's classes a stack at a time, and then builds its averages' tables."""

    def __init__(self, slices: Slices) -> None:
        self.slices = slices
        self.classes: list[ResultTable] = []
        self.overall = _Averager()
        self.sliced = _Averager()

    def add(self, tables: list[ResultTable], contributions: list[ClassContribution]) -> None:
        """Add a stack of classes: their overall tables, and contributions overall and by slice."""
        self.classes += tables
        for averager, contribution in zip((self.overall, self.sliced), contributions, strict=False):
            averager.add(contribution)

    def finish(
        self, model: str, kinds: Sequence[str]
    ) -> tuple[dict[str, list[ResultTable]], list[Diagnostic]]:
        """Return each kind of average's tables (overall, then any by slice), and the warnings."""
        first = self.classes[0]
        class_names = [table.identity.class_name for table in self.classes]
        provenance = first.provenance._replace(
            label=listing(dict.fromkeys(table.provenance.label for table in self.classes)),
            negative=None,
            is_average=True,
            tuned_score=listing(str(table.provenance.tuned_score) for table in self.classes),
            equals_baseline=all(table.provenance.equals_baseline for table in self.classes),
        )
        levels = [(self.overall, np.zeros(1, np.intp))]
        if self.sliced.stacks and len(order := self.slices.in_order(self.sliced.reported)):
            levels.append((self.sliced, order))
        tables: dict[str, list[ResultTable]] = {kind: [] for kind in kinds}
        warnings = []
        for kind in kinds:
            identity = first.identity._replace(score=model, class_name=kind)
            for averager, order in levels:
                groups = [OVERALL] if averager is self.overall else self.slices.names(order)
                values = take(averager.average(kind), order)
                tables[kind].append(
                    ResultTable(identity, provenance._replace(positive=kind), groups, values)
                )
                tables[kind][0].all_slices = first.all_slices
                if first.run_details:
                    tables[kind][-1].run_details = averager.run_details(order)
                if kind == kinds[0]:
                    warnings += averager.warnings(tables[kind][-1], order, class_names)
        return tables, warnings


class _Averager:
    """Averages the classes' columns at one level: overall, or in order of slice number.

    The classes share their rows, so their errors are not independent. For AUC, AP and argmax, each
    row's effects on all classes are added before they are squared. For other measures the classes'
    bounds are averaged, as if their errors were perfectly correlated, which errs wide. Neither
    method has a published source.
    """

    def __init__(self) -> None:
        self.stacks: list[dict[Name, Array]] = []  # each array is classes × slices
        self.positive_weights: list[Array] = []
        self.reported: Number = True  # --min-rows may leave a slice out for one class only
        self._can_vary: Number = True
        self._degrees_of_freedom: Array | None = None
        self._names_with_effects: list[Name] = []  # estimates and deltas
        self._sums = RowValues(lambda _: None)  # a `_RowSums` for each partition of the rows
        self._samples: list[EffectiveSample] = []
        # Of the latest average, for a mean over runs.
        self._errors: dict[Name, Errors] = {}
        self._sample: EffectiveSample | None = None

    def add(self, contribution: ClassContribution) -> None:
        """Record a stack's columns, and add its row effects to the running sums."""
        uncertainty, by_class = contribution.uncertainty, contribution.by_class
        totals = uncertainty.totals
        self._last_uncertainty = uncertainty
        self.stacks.append(map_columns(by_class, contribution.values))
        self.positive_weights.append(by_class(totals.pos.weight_sum))
        self.reported = self.reported & by_class(uncertainty.reported).all(0)
        rarer_class = by_class(np.minimum(totals.pos.rows, totals.neg.rows)).min(0)
        self._can_vary = self._can_vary & (rarer_class > 1)
        if contribution.effects is None:
            return

        self._names_with_effects = contribution.names_with_effects
        self._rows = contribution.rows
        self._sums = self._rows.store(RowValues.of(_add_sums, self._sums, contribution.effects))
        if any(name.definition.influence and not name.field for name in self._names_with_effects):
            self._samples.append(map_columns(by_class, uncertainty.effective_sample))
        if (degrees_of_freedom := uncertainty.degrees_of_freedom) is not None:
            if self._degrees_of_freedom is not None:
                degrees_of_freedom = np.minimum(self._degrees_of_freedom, degrees_of_freedom)
            self._degrees_of_freedom = degrees_of_freedom

    def _column(self, name: Name) -> Array:
        """Return every class's values, as classes × slices."""
        return np.concatenate([columns[name] for columns in self.stacks])

    def average(self, kind: str) -> dict[Name, Array]:
        """Return every column of the `macro` or `weighted` average."""
        weights = np.concatenate(self.positive_weights)
        if kind != WEIGHTED:
            weights = np.ones_like(weights)
        values = {
            name: _mean_over_classes(name, self._column(name), weights) for name in self.stacks[0]
        }

        settings = self._last_uncertainty.settings
        # The classes' p-values cannot be averaged, so derive p from the averaged bounds.
        for name, method in self._last_uncertainty.tests.items():
            low, high = values[name.with_field("delta_low")], values[name.with_field("delta_high")]
            se = (high - low) / (2 * normal_quantile(settings.confidence))
            p = normal_difference((low + high) / 2, se, settings.confidence).p
            if method == "bootstrap":
                p = np.maximum(p, 2 / (settings.resamples + 1))
            values[name.with_field("p")] = values[name.with_field("p_holm")] = p
        for name in self._names_with_effects:
            self._use_summed_effects(values, name, kind, weights)
        # No interval of an average over classes has been published.
        if settings.interval_style.is_published and not settings.run_columns:
            values |= {
                name: values[name] * np.nan for name in values if name.field in INTERVAL_FIELDS
            }
        return values

    def _use_summed_effects(
        self, values: dict[Name, Array], name: Name, kind: str, weights: Array
    ) -> None:
        """Replace the averaged bounds in `values` by those from the rows' summed effects."""
        row_influences = partial(_effects_on_average, name, kind, values[name], weights.sum(0))
        variance_of = partial(pooled_variance, rows=self._rows)
        errors = RowErrors(RowValues.of(row_influences, self._sums), self._rows, variance_of)
        self._errors[name], variance = errors, errors.variance()
        settings, is_usable = self._last_uncertainty.settings, variance > _NO_VARIANCE
        if name.field == "delta":
            se = np.sqrt(variance)
            test = normal_difference(
                values[name], se, settings.confidence, self._degrees_of_freedom
            )
            fields = paired_fields(name, test)
        elif not name.definition.influence:
            se = np.sqrt(variance)
            half_width = quantile(settings.confidence, self._degrees_of_freedom) * se
            fields = interval_fields(
                name, Interval(se, *bounds_around(name, values[name], half_width, settings))
            )
        else:
            self._sample = self._effective_sample(weights)
            interval = area_interval(name, values[name], variance, self._sample, settings)
            fields = interval_fields(name, interval)
            is_usable |= (variance >= 0) & (settings.interval_style.bounds == "widened")
        for field, column in fields:
            values[field] = np.where(self._can_vary & is_usable, column, values[field])

    def run_details(self, order: Array) -> RunDetails:
        """Return what a mean over runs needs of the average that was computed last."""
        shares_rows = self._last_uncertainty.settings.runs_share_rows
        return RunDetails(order, dict(self._errors) if shares_rows else {}, self._sample)

    def _effective_sample(self, weights: Array) -> EffectiveSample:
        """Return the effective sample of the average.

        Unseen errors do most harm in the class that has the fewest rows for its weight, so that
        class sets the size.
        """
        shares, rows = weights / weights.sum(0), self._rows
        (pos, neg), excess_weights, _ = concatenate(self._samples)
        excess = (shares * excess_weights).sum(0)
        # A row with several labels may be wrong in all at once.
        labels, squares = rows.add_up(RowValues.of(_label_sums, self._sums))
        overlap = squares / labels
        return EffectiveSample(
            ((pos / shares).min(0) / overlap, neg.min(0)), excess, self._degrees_of_freedom
        )

    def warnings(self, table: ResultTable, order: Array, classes: list[str]) -> list[Diagnostic]:
        """Return warnings where a class has no AUC, or where intervals are only averaged bounds.

        `order` gives the slice number of each of the table's rows.
        """
        is_empty = np.isnan(self._column(AUC)[:, order])
        warnings = [
            table.attach(
                diagnose("undefined_average", classes=listing(compress(classes, flags))), rows
            )
            for flags, rows in rows_by_pattern(is_empty)
        ]
        exact = {name.estimate for name in self._names_with_effects if self._can_vary.all()}
        wide = [
            str(name)
            for name in self._last_uncertainty.intervals | self._last_uncertainty.tests
            if name not in exact
        ]
        has_intervals = not self._last_uncertainty.settings.interval_style.is_published
        if wide and has_intervals and not (warnings or table.is_by_slice):
            warnings.append(table.attach(diagnose("wide_average", names=listing(wide, 3))))
        return warnings


class _RowSums(NamedTuple):
    """Running sums for each row, over the classes added so far."""

    effects: dict[Name, dict[str, Array]]  # by name, then by kind of average
    labels: Array  # the number of classes in which the row is positive


def _sum_class_effects(
    values: dict[Name, Array],
    weight_sum: Array,
    class_count: int,
    partition: SlicedRows,
    *effects: Array,
) -> _RowSums:
    """Return the sums over a stack's classes, for one partition. `effects` follow `values`."""

    def over_classes(by_row: Array) -> Array:
        sums: Array = by_row.reshape(class_count, -1).sum(0)
        return sums

    positives, sums = partition.rows.positive.nonzero()[0], {}
    class_weights = partition.per_row(weight_sum)
    for (name, value), effect in zip(values.items(), effects, strict=True):
        weighted = class_weights * effect
        # A row also moves the weighted average by adding to its class's weight.
        weighted[positives] += partition.per_row(value, positives)
        sums[name] = {MACRO: over_classes(effect), WEIGHTED: over_classes(weighted)}
    return _RowSums(sums, over_classes(partition.rows.positive))


def _add_sums(_: SlicedRows, total: _RowSums | None, sums: _RowSums) -> _RowSums:
    if total is None:
        return sums
    effects = {
        name: {kind: effect + total.effects[name][kind] for kind, effect in by_kind.items()}
        for name, by_kind in sums.effects.items()
    }
    return _RowSums(effects, total.labels + sums.labels)


def _first_class(class_count: int, rows: Rows) -> Rows:
    """Return the rows of the first of several stacked classes."""
    return take(rows._replace(slices=None), slice(len(rows.keys) // class_count))


def _effects_on_average(
    name: Name, kind: str, average: Array, weight: Array, partition: SlicedRows, sums: _RowSums
) -> Array:
    """Return each row's effect on the average. `weight` is the sum of the classes' weights."""
    effects = sums.effects[name][kind]
    if kind == WEIGHTED:
        effects = effects - partition.per_row(average) * sums.labels
    shares: Array = effects / partition.per_row(weight)
    return shares


def _label_sums(partition: SlicedRows, sums: _RowSums) -> tuple[Array, Array]:
    """Return, by slice, the weighted sums of the rows' label counts and of their squares."""
    labels = partition.times_weight(sums.labels.astype(float))
    return partition.by_slice(labels), partition.by_slice(labels * sums.labels)


def _mean_over_classes(name: Name, by_class: Array, weights: Array) -> Array:
    """Return the weighted mean over classes. Both arrays have shape (classes, slices)."""
    mean = np.where(weights > 0, weights * by_class, 0).sum(0) / weights.sum(0)
    has_no_mean = np.isnan(by_class).any(0) | (name.measure == "threshold")
    if name.measure == "threshold" and name.field in ("low", "high"):
        # Thresholds have no mean, but one interval can span them all.
        spanning: Array = by_class.min(0) if name.field == "low" else by_class.max(0)
        return spanning
    return np.where(
        (by_class == by_class[0]).all(0), by_class[0], np.where(has_no_mean, np.nan, mean)
    )
