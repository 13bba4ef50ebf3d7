"""The `macro` and `weighted` averages over the classes or labels of one model.

They are those of scikit-learn's roc_auc_score with multi_class="ovr".
"""

from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from rocpr_cli.analysis.advice import rows_by_pattern
from rocpr_cli.analysis.intervals import Support, area_interval
from rocpr_cli.analysis.result import ResultTable
from rocpr_cli.analysis.uncertainty import Uncertainty, interval_fields, paired_fields
from rocpr_cli.inputs.rows.slices import Slices
from rocpr_cli.request.gates import OVERALL
from rocpr_cli.request.measures import MACRO, WEIGHTED
from rocpr_cli.request.names import AUC, Name
from rocpr_cli.stats.core.columns import take
from rocpr_cli.stats.core.rows import RowValues, SlicedRows
from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.inference.intervals import normal_difference
from rocpr_cli.stats.inference.variances import pooled_variance
from rocpr_cli.stats.inference.wilson import normal_quantile
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import listing

_NO_VARIANCE = 1e-24  # except under auto, a separated sample keeps its classes' bounds


class ClassPart(NamedTuple):
    """What one class brings to the averages, overall or in the slices."""

    values: dict[Name, Array]
    uncertainty: Uncertainty
    effects: dict[Name, RowValues]  # of each row, on an area or its delta

    @classmethod
    def of(cls, values: dict[Name, Array], found: Uncertainty, shares_rows: bool) -> "ClassPart":
        names = [name for name, method in found.intervals.items() if method == "influence"]
        names += [n.with_field("delta") for n, test in found.tests.items() if test == "influence"]
        return cls(values, found, {name: found.effects(name) for name in names if shares_rows})


class Averages:
    """Takes a model's classes in turn, and gives the tables of its averages."""

    def __init__(self, slices: Slices) -> None:
        self.slices = slices
        self.classes: list[ResultTable] = []
        self.overall = _Averager()
        self.sliced = _Averager()

    def add(self, table: ResultTable, parts: list[ClassPart]) -> None:
        self.classes.append(table)
        for averager, part in zip((self.overall, self.sliced), parts, strict=False):
            averager.add(part)

    def finish(
        self, model: str, kinds: Sequence[str]
    ) -> tuple[dict[str, list[ResultTable]], list[Diagnostic]]:
        """Each kind's tables: over all rows, and any by slice."""
        first = self.classes[0]
        class_names = [one.identity.class_name for one in self.classes]
        provenance = first.provenance._replace(
            label=listing(dict.fromkeys(one.provenance.label for one in self.classes)),
            negative=None,
            is_average=True,
            tuned_score=listing(str(one.provenance.tuned_score) for one in self.classes),
            is_own_baseline=all(one.provenance.is_own_baseline for one in self.classes),
        )
        levels = [(self.overall, np.zeros(1, np.intp))]
        if self.sliced.classes and len(order := self.slices.in_order(self.sliced.reported)):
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
                if kind == kinds[0]:
                    warnings += averager.warnings(tables[kind][-1], order, class_names)
        return tables, warnings


class _Averager:
    """The classes share their rows, so their errors are not independent.

    For AUC and AP, each row's effects on all classes are added before they are squared. Otherwise
    the classes' bounds are averaged, as if their errors moved wholly together, which errs wide.
    Both are our own devices. Columns are in the order of the slices' numbers.
    """

    def __init__(self) -> None:
        self.classes: list[dict[Name, Array]] = []
        self.masses: list[Array] = []
        self.reported: Number = True  # --min-rows may leave a slice out for one class only
        self._can_vary: Number = True
        self._freedom: Array | None = None
        self._sharp: list[Name] = []  # the estimates and deltas whose effects are added up
        self._sums = RowValues(lambda _: None)
        self._supports: list[Support] = []

    def add(self, part: ClassPart) -> None:
        values, uncertainty, by_row = part
        totals = uncertainty.totals
        self._last = uncertainty
        self.classes.append(values)
        self.masses.append(totals.pos.weight_sum)
        self.reported = self.reported & uncertainty.reported
        self._can_vary = self._can_vary & (np.minimum(totals.pos.rows, totals.neg.rows) > 1)
        if not by_row:
            return
        self._sharp = list(by_row)
        add = partial(_with_class, {name: values[name] for name in by_row}, totals.pos.weight_sum)
        self._sums = uncertainty.rows.store(RowValues.of(add, self._sums, *by_row.values()))
        if any(not name.field for name in by_row):
            self._supports.append(uncertainty.support)
        if (degrees_of_freedom := uncertainty.degrees_of_freedom) is not None:
            self._freedom = (
                degrees_of_freedom
                if self._freedom is None
                else np.minimum(self._freedom, degrees_of_freedom)
            )

    def average(self, kind: str) -> dict[Name, Array]:
        weights = np.array(self.masses) if kind == "weighted" else np.ones_like(self.masses)
        values = {
            name: _mean(name, np.array([one[name] for one in self.classes]), weights)
            for name in self.classes[0]
        }
        settings = self._last.settings
        for name, method in self._last.tests.items():
            low, high = values[name.with_field("delta_low")], values[name.with_field("delta_high")]
            se = (high - low) / (2 * normal_quantile(settings.confidence))
            p = normal_difference((low + high) / 2, se, settings.confidence).p
            if method == "bootstrap":
                p = np.maximum(p, 2 / (settings.resamples + 1))
            values[name.with_field("p")] = values[name.with_field("p_holm")] = p
        for name in self._sharp:
            self._sharpen(values, name, kind, weights)
        return values

    def _sharpen(self, values: dict[Name, Array], name: Name, kind: str, weights: Array) -> None:
        """Replace averaged bounds by those from the rows' summed effects."""
        on_average = partial(_on_average, name, kind, values[name], weights.sum(0))
        variance = pooled_variance(RowValues.of(on_average, self._sums), self._last.rows)
        settings, is_sharp = self._last.settings, variance > _NO_VARIANCE
        if name.field == "delta":
            se = np.sqrt(variance)
            test = normal_difference(values[name], se, settings.confidence, self._freedom)
            fields = paired_fields(name, test)
        else:
            interval = area_interval(name, values[name], variance, self._support(weights), settings)
            fields = interval_fields(name, interval)
            is_sharp |= (variance >= 0) & (settings.interval == "auto")
        for field, column in fields:
            values[field] = np.where(self._can_vary & is_sharp, column, values[field])

    def _support(self, weights: Array) -> Support:
        """Unseen errors do most harm in the class that has the fewest rows for its weight."""
        shares, rows = weights / weights.sum(0), self._last.rows
        pos, neg = np.array([one.sizes for one in self._supports]).transpose(1, 0, 2)
        excess = (shares * [one.excess_weight for one in self._supports]).sum(0)
        # A row with several labels may be wrong in all at once.
        labels, squares = rows.add_up(RowValues.of(_label_sums, self._sums))
        overlap = squares / labels
        return Support(((pos / shares).min(0) / overlap, neg.min(0)), excess, self._freedom)

    def warnings(self, macro: ResultTable, order: Array, classes: list[str]) -> list[Diagnostic]:
        """`order` has the number of the slice in each of the table's rows."""
        is_empty = np.isnan([one[AUC][order] for one in self.classes])
        found = [
            macro.attach(
                diagnose("undefined_average", classes=listing(compress(classes, flags))), rows
            )
            for flags, rows in rows_by_pattern(is_empty)
        ]
        exact = {name.estimate for name in self._sharp if self._can_vary.all()}
        wide = [str(n) for n in self._last.intervals | self._last.tests if n not in exact]
        if wide and not found and not macro.is_slices:
            found.append(macro.attach(diagnose("wide_average", names=listing(wide, 3))))
        return found


class _RowSums(NamedTuple):
    """Over the classes so far: each row's effects by name and kind of average, and its labels."""

    effects: dict[Name, dict[str, Array]]
    labels: Array


def _with_class(
    values: dict[Name, Array],
    weight_sum: Array,
    part: SlicedRows,
    sums: _RowSums | None,
    *effects: Array,
) -> _RowSums:
    members, added = part.rows.positive.nonzero()[0], {}
    for (name, value), own in zip(values.items(), effects, strict=True):
        weighted = part.per_row(weight_sum) * own
        # A row also moves the weighted average by adding to its class's weight.
        weighted[members] += part.per_row(value, members)
        if sums is not None:
            own = own + sums.effects[name][MACRO]
            weighted += sums.effects[name][WEIGHTED]
        added[name] = {MACRO: own, WEIGHTED: weighted}
    return _RowSums(added, part.rows.positive.astype(np.int32) + (sums.labels if sums else 0))


def _on_average(
    name: Name, kind: str, average: Array, weight: Array, part: SlicedRows, sums: _RowSums
) -> Array:
    effects = sums.effects[name][kind]
    if kind == WEIGHTED:
        effects = effects - part.per_row(average) * sums.labels
    shares: Array = effects / part.per_row(weight)
    return shares


def _label_sums(part: SlicedRows, sums: _RowSums) -> tuple[Array, Array]:
    labels = part.times_weight(sums.labels.astype(float))
    return part.by_slice(labels), part.by_slice(labels * sums.labels)


def _mean(name: Name, parts: Array, weights: Array) -> Array:
    """`parts` and `weights` are classes × slices."""
    mean = np.where(weights > 0, weights * parts, 0).sum(0) / weights.sum(0)
    has_no_mean = np.isnan(parts).any(0) | (name.measure == "threshold")
    if name.measure == "threshold" and name.field in ("low", "high"):
        # Thresholds have no mean, but one interval can span them all.
        spanning: Array = parts.min(0) if name.field == "low" else parts.max(0)
        return spanning
    return np.where((parts == parts[0]).all(0), parts[0], np.where(has_no_mean, np.nan, mean))
