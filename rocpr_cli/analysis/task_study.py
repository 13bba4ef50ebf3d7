"""One task's result tables and warnings: over all rows, and then in its slices."""

from collections.abc import Iterator, Sequence

import numpy as np

from rocpr_cli.analysis import advice, plausibility
from rocpr_cli.analysis.advice import why_undefined
from rocpr_cli.analysis.averages import ClassPart
from rocpr_cli.analysis.curves import CurveLog, add_curves, add_thresholds
from rocpr_cli.analysis.estimates import Model, Points, TaskRows, estimate
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.reference import Reference
from rocpr_cli.analysis.result import Identity, Provenance, ResultTable, RoleColumns
from rocpr_cli.analysis.tuning import Tuning, shared
from rocpr_cli.analysis.uncertainty import Uncertainty
from rocpr_cli.analysis.unpaired import baseline_row, dependences
from rocpr_cli.engines.dataset import SortedDataset
from rocpr_cli.engines.local import Engine
from rocpr_cli.inputs.rows.slices import SliceNames
from rocpr_cli.request.gates import OVERALL
from rocpr_cli.request.measures import MICRO
from rocpr_cli.request.names import AUC, SIZES, Name
from rocpr_cli.request.settings import REST
from rocpr_cli.stats.core.columns import take
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.inference.influence import INFLUENCES
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import plural, quote


class TaskStudy:
    """`run` fills `tables` and `warnings`, and for one class among several, `class_parts`."""

    def __init__(
        self,
        dataset: SortedDataset,
        rows: TaskRows,
        plan: EvaluationPlan,
        engine: Engine,
        log: CurveLog | None,
        reference: Reference | None,
    ) -> None:
        self.dataset = dataset
        self.rows = rows
        self.plan = plan
        self.engine = engine
        self.log = log
        self.reference = reference
        self.settings = plan.settings
        self.task = rows.task
        self.slices = dataset.collected.slices
        self.dropped = rows.dropped
        self.tables: list[ResultTable] = []
        self.warnings: list[Diagnostic] = []
        self.class_parts: list[ClassPart] = []

    def run(self, tuning: Tuning | None) -> None:
        overall = self._sweep(self.rows.overall, tuning.overall if tuning else [], None)
        table = self._empty_table(overall, tuning)
        self._fill(table, overall, np.zeros(1, np.intp))
        if not self.rows.is_micro:
            self.warnings += map(table.attach, self._doubts(overall, tuning))
        if not self.settings.by:
            return

        sliced = self._sweep(self.rows.sliced(), self._slice_thresholds(overall, tuning), overall)
        order = self.slices.in_order(sliced.reported)
        by_slice = ResultTable(table.identity, table.provenance, self.slices.names(order), {})
        self._fill(by_slice, sliced, order)
        table.all_slices = self.slices.names(self.slices.in_order(self._occurs(sliced.new.model)))
        if left_out := len(table.all_slices) - len(order):
            few, least = plural(left_out, "slice"), plural(self.settings.min_rows, "row")
            self.warnings.append(table.attach(diagnose("small_slices", slices=few, rows=least)))

    def _slice_thresholds(self, overall: Uncertainty, tuning: Tuning | None) -> list[Points]:
        """By model, the thresholds that the slices take from elsewhere."""
        if self.settings.shared_threshold:
            own = [found.points for found in (overall.new, overall.old) if found]
            return [shared(points, self.slices) for points in (tuning.overall if tuning else own)]
        if tuning:
            return [tuning.for_slices(model, self.slices) for model in range(len(tuning.sliced))]
        return []

    def _sweep(
        self, models: Sequence[Model], tuned: Sequence[Points], overall: Uncertainty | None
    ) -> Uncertainty:
        """The model and any baseline: over all rows, or given that, over the slices."""
        settings, quantities = self.settings, self.plan.quantities
        checks = plausibility.REDUCERS if overall is None else ()
        variances = [
            INFLUENCES[name.about.influence]
            for name, quantity in quantities.items()
            if quantity.interval == "influence" and not models[0].is_clustered
        ]
        ours = tuned[0] if tuned else None
        new = estimate(models[0], list(quantities), settings, ours, (*variances, *checks))
        old = None
        if compared := [name for name, quantity in quantities.items() if quantity.is_paired]:
            theirs = tuned[1] if len(tuned) > 1 else None
            old = estimate(models[1], [AUC, *compared], settings, theirs, checks)
        reported = np.ones(1, bool)
        if overall is not None:
            least = settings.min_rows * self.rows.copies
            reported = self._occurs(new.model) & (new.model.totals.rows >= least)
        return Uncertainty(new, old, reported, overall, self.plan, self.engine)

    def _occurs(self, sliced: Model) -> Array:
        """A slice may be known only from rows that --where left out."""
        rows: Array = sliced.totals.rows + self.dropped
        return rows > 0

    def _empty_table(self, overall: Uncertainty, tuning: Tuning | None) -> ResultTable:
        dataset, task, settings = self.dataset, self.task, self.settings
        baseline = None if task.baseline is None else str(task.baseline)
        if baseline is not None and settings.baseline:
            baseline += f" in {settings.baseline}"
        positive = dataset.positive_class(task)
        has_both_scores = baseline is not None and overall.new.model.rows is not None
        roles = (getattr(dataset.read_plan, role) for role in RoleColumns._fields)
        provenance = Provenance(
            label=task.label.column,
            positive=positive,
            negative=None if self.rows.is_micro else dataset.negative_classes(task),
            baseline=baseline,
            notes=dataset.notes,
            lower_is_positive=task.is_lower,
            is_baseline_lower=task.is_baseline_lower,
            parser=settings.parser,
            class_set=task.class_set,
            is_own_baseline=has_both_scores and bool(overall.is_identical.all()),
            role_columns=RoleColumns._make(ref and ref.column for ref in roles),
            tuned_score=str(tuning.task.score) if tuning else None,
            is_stacked=dataset.is_stacked,
            is_average=self.rows.is_micro,
        )
        class_name = MICRO if self.rows.is_micro else task.label_name or positive
        identity = Identity(dataset.name, str(task.score), OVERALL, class_name)
        return ResultTable(identity, provenance, [OVERALL], {})

    def _fill(self, table: ResultTable, found: Uncertainty, order: Array) -> None:
        """`order` has the number of the slice for each of the table's rows."""
        values = self._sizes(found) | found.new.values | found.fields()
        # A plan may have been stripped of fields that these rows cannot give.
        lacking = [name for name in self.plan.names if name not in values]
        values |= dict.fromkeys(lacking, np.full(len(found.totals.rows), np.nan))
        if self.task.class_set is not None and not self.rows.is_micro:
            retained = self.dataset.collected.retained
            shares_rows = retained is not None and retained.is_traced and retained.tally.are_shared
            self.class_parts.append(ClassPart.of(values, found, shares_rows))
        if len(order):
            sizes = found.sizes if found.intervals or found.tests else None
            columns = values, found.totals, found.new.points, found.new.ranges, sizes
            if table.is_slices:
                columns = take(columns, order)
            table.values, table.totals, table.points, table.ranges, sizes = columns
            if found.intervals:
                self._add_unpaired(table, found, order)
            add_curves(table, found, order, self.task, self.plan, self.reference)
            if self.log is not None:
                add_thresholds(table, found.new.model, order, self.log)
            self.tables.append(table)
            self.warnings += why_undefined(table, self.plan, lacking)
            self.warnings += advice.cautions(table, sizes, self.plan)
        found.release()

    def _add_unpaired(self, table: ResultTable, found: Uncertainty, order: Array) -> None:
        """What a comparison with other rows will need, once these are gone."""
        pos, neg = (np.nan_to_num(size) for size in found.sizes)
        table.degrees_of_freedom = (
            pos + neg - 1 if found.degrees_of_freedom is None else found.degrees_of_freedom
        )[order]
        typed = self.settings.baseline_slice
        if typed and found.is_clustered and isinstance(table.groups, SliceNames):
            row = None if typed == REST else baseline_row(table.groups, typed, self.dataset.name)
            reference = None if row is None else order.item(row)
            table.dependences = take(dependences(found, reference, self.plan), order)

    def _sizes(self, found: Uncertainty) -> dict[Name, Array]:
        totals, dropped = found.totals, self.dropped
        prevalence = totals.pos.weight_sum / totals.weight_sum
        if found.overall is None:
            dropped = dropped.sum(keepdims=True)
            if self.settings.prevalence and totals.has_both_classes.all():
                prevalence = np.full(1, self.settings.prevalence)
        columns = totals.rows, totals.pos.rows, totals.neg.rows, dropped, prevalence
        return dict(zip(SIZES, columns, strict=True))

    def _doubts(self, overall: Uncertainty, tuning: Tuning | None) -> Iterator[Diagnostic]:
        task = self.task
        yield from plausibility.about_scores(overall.new, task, self.dataset, self.plan)
        if overall.old is not None:
            yield from plausibility.about_baseline(
                overall.old, overall.new, task, self.dataset, self.plan
            )
        if tuning is not None and any(name.is_at_chosen_point for name in self.plan.quantities):
            ranges = (plausibility.score_range(m) for m in (overall.new, overall.old) if m)
            for ours, theirs in zip(ranges, tuning.score_ranges, strict=False):
                yield from plausibility.about_tuned_scale(ours, theirs)
        if tuning is not None and (other := str(tuning.task.score)) != str(task.score):
            yield diagnose(
                "tuned_on_other_column", score=quote(str(task.score)), other=quote(other)
            )
