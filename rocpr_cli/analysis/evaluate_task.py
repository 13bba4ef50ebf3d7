"""Evaluates one task, a score column against a positive class: overall, and then by slice."""

from collections.abc import Iterator, Sequence

import numpy as np

from rocpr_cli.analysis import advice, plausibility
from rocpr_cli.analysis.advice import undefined_value_warnings
from rocpr_cli.analysis.averages import ClassContribution
from rocpr_cli.analysis.curves import ThresholdLog, add_curves, add_thresholds
from rocpr_cli.analysis.estimates import ModelScores, Points, TaskRows, estimate
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.reference import Reference
from rocpr_cli.analysis.result import Identity, Provenance, ResultTable, RoleColumns
from rocpr_cli.analysis.tuning import Tuning, repeat_for_slices
from rocpr_cli.analysis.uncertainty import Uncertainty
from rocpr_cli.analysis.unpaired import baseline_row, cluster_dependences
from rocpr_cli.engines.dataset import SortedDataset
from rocpr_cli.engines.local import Engine
from rocpr_cli.inputs.rows.slices import SliceNames
from rocpr_cli.request.gates import OVERALL
from rocpr_cli.request.measures import MICRO
from rocpr_cli.request.names import AUC, SIZE_NAMES, Name
from rocpr_cli.request.settings import REST
from rocpr_cli.stats.core.columns import take
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.inference.influence import INFLUENCES
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import plural, quote


class TaskEvaluator:
    """Builds one task's result tables.

    `run` fills `tables` and `warnings`. For one class of a multiclass model it also fills
    `contributions`, from which the averages are computed.
    """

    def __init__(
        self,
        dataset: SortedDataset,
        rows: TaskRows,
        plan: EvaluationPlan,
        engine: Engine,
        threshold_log: ThresholdLog | None,
        reference: Reference | None,
    ) -> None:
        self.dataset = dataset
        self.rows = rows
        self.plan = plan
        self.engine = engine
        self.threshold_log = threshold_log
        self.reference = reference
        self.settings = plan.settings
        self.task = rows.task
        self.slices = dataset.collected.slices
        self.dropped = rows.dropped
        self.tables: list[ResultTable] = []
        self.warnings: list[Diagnostic] = []
        self.contributions: list[ClassContribution] = []

    def run(self, tuning: Tuning | None) -> None:
        """Evaluate the task, taking thresholds from `tuning` if it is given."""
        overall = self._sweep(self.rows.overall, tuning.overall if tuning else [], None)
        table = self._empty_table(overall, tuning)
        self._fill(table, overall, np.zeros(1, np.intp))
        if not self.rows.is_micro:
            self.warnings += map(table.attach, self._check_plausibility(overall, tuning))
        if not self.settings.by:
            return

        sliced = self._sweep(self.rows.sliced(), self._slice_thresholds(overall, tuning), overall)
        order = self.slices.in_order(sliced.reported)
        by_slice = ResultTable(table.identity, table.provenance, self.slices.names(order), {})
        self._fill(by_slice, sliced, order)
        table.all_slices = self.slices.names(
            self.slices.in_order(self._occurs(sliced.estimates.model))
        )
        if left_out := len(table.all_slices) - len(order):
            slices, min_rows = plural(left_out, "slice"), plural(self.settings.min_rows, "row")
            self.warnings.append(
                table.attach(diagnose("small_slices", slices=slices, rows=min_rows))
            )

    def _slice_thresholds(self, overall: Uncertainty, tuning: Tuning | None) -> list[Points]:
        """Return the thresholds imposed on the slices: the model's, then any baseline's.

        The list is empty if each slice chooses its own.
        """
        if self.settings.shared_threshold:
            untuned = [
                estimates.points for estimates in (overall.estimates, overall.baseline) if estimates
            ]
            by_model = tuning.overall if tuning else untuned
            return [repeat_for_slices(points, self.slices) for points in by_model]
        if tuning:
            return [tuning.for_slices(model, self.slices) for model in range(len(tuning.sliced))]
        return []

    def _sweep(
        self, models: Sequence[ModelScores], tuned: Sequence[Points], overall: Uncertainty | None
    ) -> Uncertainty:
        """Compute the estimates of the model and any baseline, in one pass over each.

        `overall` is None for the pass over all rows, and is that pass's result for the slices.
        """
        settings, quantities = self.settings, self.plan.quantities
        checks = plausibility.REDUCERS if overall is None else ()
        variances = [
            INFLUENCES[name.definition.influence]
            for name, quantity in quantities.items()
            if quantity.interval == "influence" and not models[0].is_clustered
        ]
        model_points = tuned[0] if tuned else None
        estimates = estimate(
            models[0], list(quantities), settings, model_points, (*variances, *checks)
        )
        baseline = None
        if compared := [name for name, quantity in quantities.items() if quantity.is_paired]:
            baseline_points = tuned[1] if len(tuned) > 1 else None
            baseline = estimate(models[1], [AUC, *compared], settings, baseline_points, checks)
        reported = np.ones(1, bool)
        if overall is not None:
            min_rows = settings.min_rows * self.rows.copies
            reported = self._occurs(estimates.model) & (estimates.model.totals.rows >= min_rows)
        return Uncertainty(estimates, baseline, reported, overall, self.plan, self.engine)

    def _occurs(self, sliced: ModelScores) -> Array:
        """Return a mask of the slices that occur, since `--where` may remove all rows of one."""
        rows: Array = sliced.totals.rows + self.dropped
        return rows > 0

    def _empty_table(self, overall: Uncertainty, tuning: Tuning | None) -> ResultTable:
        """Return the overall table with its identity and provenance, but no values yet."""
        dataset, task, settings = self.dataset, self.task, self.settings
        baseline = None if task.baseline is None else str(task.baseline)
        if baseline is not None and settings.baseline:
            baseline += f" in {settings.baseline}"
        positive = dataset.positive_class(task)
        has_both_scores = baseline is not None and overall.estimates.model.rows is not None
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
            equals_baseline=has_both_scores and bool(overall.is_identical.all()),
            non_score_columns=RoleColumns._make(ref and ref.column for ref in roles),
            tuned_score=str(tuning.task.score) if tuning else None,
            is_stacked=dataset.is_stacked,
            is_average=self.rows.is_micro,
        )
        class_name = MICRO if self.rows.is_micro else task.label_name or positive
        identity = Identity(dataset.name, str(task.score), OVERALL, class_name)
        return ResultTable(identity, provenance, [OVERALL], {})

    def _fill(self, table: ResultTable, uncertainty: Uncertainty, order: Array) -> None:
        """Fill `table` and add it to `tables`. `order` gives the slice number of each row."""
        values = (
            self._size_columns(uncertainty) | uncertainty.estimates.values | uncertainty.fields()
        )
        # The plan may have had its intervals and tests removed, as for some micro averages.
        skipped = [name for name in self.plan.names if name not in values]
        values |= dict.fromkeys(skipped, np.full(len(uncertainty.totals.rows), np.nan))
        if self.task.class_set is not None and not self.rows.is_micro:
            retained = self.dataset.collected.retained
            shares_rows = (
                retained is not None
                and retained.tracks_rows
                and retained.tally.tasks_have_same_rows
            )
            self.contributions.append(ClassContribution.of(values, uncertainty, shares_rows))
        if len(order):
            sizes = uncertainty.sizes if uncertainty.intervals or uncertainty.tests else None
            columns = (
                values,
                uncertainty.totals,
                uncertainty.estimates.points,
                uncertainty.estimates.ranges,
                sizes,
            )
            if table.is_by_slice:
                columns = take(columns, order)
            table.values, table.totals, table.points, table.ranges, sizes = columns
            if uncertainty.intervals:
                self._prepare_unpaired(table, uncertainty, order)
            add_curves(table, uncertainty, order, self.task, self.plan, self.reference)
            if self.threshold_log is not None:
                add_thresholds(table, uncertainty.estimates.model, order, self.threshold_log)
            self.tables.append(table)
            self.warnings += undefined_value_warnings(table, self.plan, skipped)
            self.warnings += advice.misleading_value_warnings(table, sizes, self.plan)
        uncertainty.release()

    def _prepare_unpaired(self, table: ResultTable, uncertainty: Uncertainty, order: Array) -> None:
        """Store what an unpaired comparison will need after the rows have been freed."""
        pos, neg = (np.nan_to_num(size) for size in uncertainty.sizes)
        table.degrees_of_freedom = (
            pos + neg - 1
            if uncertainty.degrees_of_freedom is None
            else uncertainty.degrees_of_freedom
        )[order]
        baseline_slice = self.settings.baseline_slice
        if baseline_slice and uncertainty.is_clustered and isinstance(table.groups, SliceNames):
            row = (
                None
                if baseline_slice == REST
                else baseline_row(table.groups, baseline_slice, self.dataset.name)
            )
            baseline_number = None if row is None else order.item(row)
            table.dependences = take(
                cluster_dependences(uncertainty, baseline_number, self.plan), order
            )

    def _size_columns(self, uncertainty: Uncertainty) -> dict[Name, Array]:
        """Return the columns of row counts and prevalence."""
        totals, dropped = uncertainty.totals, self.dropped
        prevalence = totals.pos.weight_sum / totals.weight_sum
        if uncertainty.overall is None:
            dropped = dropped.sum(keepdims=True)
            if self.settings.prevalence and totals.has_both_classes.all():
                prevalence = np.full(1, self.settings.prevalence)
        columns = totals.rows, totals.pos.rows, totals.neg.rows, dropped, prevalence
        return dict(zip(SIZE_NAMES, columns, strict=True))

    def _check_plausibility(
        self, overall: Uncertainty, tuning: Tuning | None
    ) -> Iterator[Diagnostic]:
        """Yield diagnostics if the scores, the baseline or the tuning file look misread."""
        task = self.task
        yield from plausibility.check_scores(overall.estimates, task, self.dataset, self.plan)
        if overall.baseline is not None:
            yield from plausibility.check_baseline(
                overall.baseline, overall.estimates, task, self.dataset, self.plan
            )
        if tuning is not None and any(name.is_at_chosen_point for name in self.plan.quantities):
            ranges = (
                plausibility.score_range(estimates)
                for estimates in (overall.estimates, overall.baseline)
                if estimates
            )
            for input_range, tuning_range in zip(ranges, tuning.score_ranges, strict=False):
                yield from plausibility.check_tuning_scale(input_range, tuning_range)
        if tuning is not None and (tuned_score := str(tuning.task.score)) != str(task.score):
            yield diagnose(
                "tuned_on_other_column", score=quote(str(task.score)), other=quote(tuned_score)
            )
