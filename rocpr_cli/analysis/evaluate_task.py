"""Evaluates a stack of tasks, each a score column against a positive class, and their slices."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rocpr_cli.analysis import advice, plausibility
from rocpr_cli.analysis.advice import undefined_value_warnings
from rocpr_cli.analysis.averages import ClassContribution
from rocpr_cli.analysis.curves import ThresholdLog, add_curves, add_thresholds
from rocpr_cli.analysis.estimates import ModelScores, Points, estimate
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.reference import Reference
from rocpr_cli.analysis.result import Identity, Provenance, ResultTable, RoleColumns, RunDetails
from rocpr_cli.analysis.task_rows import Task, TaskRows
from rocpr_cli.analysis.tuning import Tuning, repeat_for_slices
from rocpr_cli.analysis.uncertainty import Uncertainty
from rocpr_cli.analysis.unpaired import baseline_row, cluster_dependences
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


class TaskResults(NamedTuple):
    """One task's tables, overall and then any by slice, and its warnings."""

    tables: list[ResultTable]
    warnings: list[Diagnostic]


class TaskEvaluator:
    """Builds the result tables of a stack of tasks.

    `run` fills `results`, with an item for each task. For classes of a multiclass model it also
    fills `contributions`, overall and then by slice, from which the averages are computed.
    """

    def __init__(
        self,
        rows: TaskRows,
        plan: EvaluationPlan,
        engine: Engine,
        threshold_log: ThresholdLog | None,
        reference: Reference | None,
    ) -> None:
        self.rows = rows
        self.plan = plan
        self.engine = engine
        self.threshold_log = threshold_log
        self.reference = reference
        self.settings = plan.settings
        self.first = rows.tasks[0]  # the only one under --by or --tune-on
        self.slices = self.first.dataset.collected.slices
        self.results = [TaskResults([], []) for _ in rows.tasks]
        self.contributions: list[ClassContribution] = []

    def run(self, tuning: Tuning | None) -> None:
        """Evaluate the tasks, taking thresholds from `tuning` if it is given."""
        overall = self._sweep(self.rows.overall, tuning.overall if tuning else [], None)
        values = self._columns(overall)
        for index, (task, results) in enumerate(zip(self.rows.tasks, self.results, strict=True)):
            facts = [
                plausibility.ScoreFacts.of(estimates, index)
                for estimates in (overall.estimates, overall.baseline)
                if estimates
            ]
            table = self._empty_table(task, overall, index, tuning, facts[0].score_range)
            results.tables.append(table)
            results.warnings.extend(self._fill(table, task, overall, values, np.array([index])))
            if not task.is_micro:
                doubts = self._check_plausibility(task, facts, tuning)
                results.warnings.extend(map(table.attach, doubts))
        overall.release()
        if self.settings.by:
            self._add_slices(overall, tuning)

    def _add_slices(self, overall: Uncertainty, tuning: Tuning | None) -> None:
        """Evaluate the only task's slices, and add their table to its results."""
        ((tables, warnings),) = self.results
        table = tables[0]
        sliced = self._sweep(self.rows.sliced(), self._slice_thresholds(overall, tuning), overall)
        values = self._columns(sliced)
        if len(order := self.slices.in_order(sliced.reported)):
            by_slice = ResultTable(table.identity, table.provenance, self.slices.names(order), {})
            tables.append(by_slice)
            warnings.extend(self._fill(by_slice, self.first, sliced, values, order))
        sliced.release()
        table.all_slices = self.slices.names(
            self.slices.in_order(self._occurs(sliced.estimates.model))
        )
        if left_out := len(table.all_slices) - len(order):
            slices, min_rows = plural(left_out, "slice"), plural(self.settings.min_rows, "row")
            warnings.append(table.attach(diagnose("small_slices", slices=slices, rows=min_rows)))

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
        reported = np.ones(len(self.rows.tasks), bool)
        if overall is not None:
            min_rows = settings.min_rows * len(self.first.positions)
            rows = self._slice_rows(estimates.model)
            if settings.drop_missing:  # a slice whose scores went missing is not a small one
                rows = np.maximum(rows, self.first.dropped)
            reported = self._occurs(estimates.model) & (rows >= min_rows)
        return Uncertainty(estimates, baseline, reported, overall, self.plan, self.engine)

    def _slice_rows(self, sliced: ModelScores) -> Array:
        """Return the rows of each slice. Every fold gives those of all, so all report the same."""
        sizes = self.first.dataset.collected.sizes
        rows: Array = self.first.sizes.sum(0) if sizes else sliced.totals.rows
        return rows

    def _occurs(self, sliced: ModelScores) -> Array:
        """Return a mask of the slices that occur, since `--where` may remove all rows of one."""
        rows: Array = self._slice_rows(sliced) + self.first.dropped
        return rows > 0

    def _empty_table(
        self,
        member: Task,
        overall: Uncertainty,
        index: int,
        tuning: Tuning | None,
        score_range: list[float],
    ) -> ResultTable:
        """Return the overall table of the stack's task at `index`, with no values yet."""
        dataset, task, settings = member.dataset, member.definition, self.settings
        baseline = None if task.baseline is None else str(task.baseline)
        if baseline is not None and settings.baseline:
            baseline += f" in {settings.baseline}"
        positive = dataset.positive_class(task)
        has_both_scores = baseline is not None and overall.estimates.model.rows is not None
        roles = (getattr(dataset.read_plan, role) for role in RoleColumns._fields)
        provenance = Provenance(
            label=task.label.column,
            positive=positive,
            negative=None if member.is_micro else dataset.negative_classes(task),
            baseline=baseline,
            notes=dataset.notes,
            lower_is_positive=task.is_lower,
            is_baseline_lower=task.is_baseline_lower,
            parser=settings.parser,
            class_set=task.class_set,
            equals_baseline=has_both_scores and bool(overall.is_identical[index]),
            non_score_columns=RoleColumns._make(ref and ref.column for ref in roles),
            tuned_score=str(tuning.task.score) if tuning else None,
            is_stacked=dataset.is_stacked,
            is_average=member.is_micro,
            score_range=score_range,
        )
        class_name = MICRO if member.is_micro else task.label_name or positive
        identity = Identity(dataset.name, str(task.score), OVERALL, class_name)
        return ResultTable(identity, provenance, [OVERALL], {})

    def _columns(self, uncertainty: Uncertainty) -> dict[Name, Array]:
        """Return every computed value by name, and record what classes give to their averages."""
        values = (
            self._size_columns(uncertainty) | uncertainty.estimates.values | uncertainty.fields()
        )
        if self.first.definition.class_set is not None and not self.first.is_micro:
            retained = self.first.dataset.collected.retained
            shares_rows = (
                retained is not None
                and retained.tracks_rows
                and retained.tally.tasks_have_same_rows
            )
            self.contributions.append(
                ClassContribution.of(
                    self._with_skipped(values), uncertainty, len(self.rows.tasks), shares_rows
                )
            )
        return values

    def _with_skipped(self, values: dict[Name, Array]) -> dict[Name, Array]:
        """Add NaN for any intervals and tests that the plan has lost, as for a micro average."""
        undefined = np.full(len(values[AUC]), np.nan)
        return values | {name: undefined for name in self.plan.names if name not in values}

    def _fill(
        self,
        table: ResultTable,
        task: Task,
        uncertainty: Uncertainty,
        values: dict[Name, Array],
        order: Array,
    ) -> Iterator[Diagnostic]:
        """Fill `table`, and yield its warnings. `order` gives the slice number of each row."""
        estimates = uncertainty.estimates
        sizes = uncertainty.sizes if uncertainty.intervals or uncertainty.tests else None
        columns = self._with_skipped(values), uncertainty.totals, estimates.points, estimates.ranges
        (table.values, table.totals, table.points, table.ranges), sizes = take(
            (columns, sizes), order
        )
        if uncertainty.intervals:
            self._prepare_unpaired(table, uncertainty, order)
        if task.dataset.collected.sizes:
            table.run_details = RunDetails(
                order,
                uncertainty.errors() if self.settings.runs_share_rows else {},
                uncertainty.effective_sample
                if "influence" in uncertainty.intervals.values()
                else None,
                uncertainty.optimisms(),
            )
        add_curves(table, uncertainty, order, task.definition, self.plan, self.reference)
        if self.threshold_log is not None:
            add_thresholds(table, estimates.model, order, self.threshold_log)
        is_published = self.settings.interval_style.is_published  # then the reason is given here
        skipped = [name for name in self.plan.names if name not in values and not is_published]
        yield from undefined_value_warnings(table, self.plan, skipped)
        yield from advice.misleading_value_warnings(table, sizes, self.plan)

    def _prepare_unpaired(self, table: ResultTable, uncertainty: Uncertainty, order: Array) -> None:
        """Store what an unpaired comparison will need after the rows have been freed."""
        table.degrees_of_freedom = uncertainty.unpaired_degrees_of_freedom[order]
        baseline_slice = self.settings.baseline_slice
        if baseline_slice and uncertainty.is_clustered and isinstance(table.groups, SliceNames):
            row = (
                None
                if baseline_slice == REST
                else baseline_row(table.groups, baseline_slice, self.first.dataset.name)
            )
            baseline_number = None if row is None else order.item(row)
            table.dependences = take(
                cluster_dependences(uncertainty, baseline_number, self.plan), order
            )

    def _size_columns(self, uncertainty: Uncertainty) -> dict[Name, Array]:
        """Return the columns of row counts and prevalence."""
        totals, dropped = uncertainty.totals, self.first.dropped
        prevalence = totals.pos.weight_sum / totals.weight_sum
        if uncertainty.overall is None:
            dropped = np.array([task.dropped.sum() for task in self.rows.tasks])
            if self.settings.prevalence and totals.has_both_classes.all():
                prevalence = np.full(1, self.settings.prevalence)
        pos, neg = totals.pos.rows, totals.neg.rows
        if self.first.dataset.collected.sizes:  # one run of several, which counts all their rows
            sizes = self.first.sizes
            pos, neg = sizes if uncertainty.overall else sizes.sum(1, keepdims=True)
        columns = pos + neg, pos, neg, dropped, prevalence
        return dict(zip(SIZE_NAMES, columns, strict=True))

    def _check_plausibility(
        self, member: Task, models: list[plausibility.ScoreFacts], tuning: Tuning | None
    ) -> Iterator[Diagnostic]:
        """Yield diagnostics if the scores, the baseline or the tuning file look misread."""
        task, dataset = member.definition, member.dataset
        yield from plausibility.check_scores(models[0], task, dataset, self.plan)
        for baseline in models[1:]:
            yield from plausibility.check_baseline(baseline, models[0], task, dataset, self.plan)
        if tuning is not None and any(name.is_at_chosen_point for name in self.plan.quantities):
            for model, tuning_range in zip(models, tuning.score_ranges, strict=False):
                yield from plausibility.check_tuning_scale(model.score_range, tuning_range)
        if tuning is not None and (tuned_score := str(tuning.task.score)) != str(task.score):
            yield diagnose(
                "tuned_on_other_column", score=quote(str(task.score)), other=quote(tuned_score)
            )
