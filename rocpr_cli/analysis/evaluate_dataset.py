"""Evaluates sorted data sets: each task, then each model's averages over its classes.

A task is one score column against one positive class, and `TaskEvaluator` measures it. A class set
is the tasks of one model that has a score for each class or label.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice, pairwise
from typing import NamedTuple

import numpy as np

from rocpr_cli.analysis import across_slices, plausibility
from rocpr_cli.analysis.averages import Averages
from rocpr_cli.analysis.curves import ThresholdLog
from rocpr_cli.analysis.evaluate_task import TaskEvaluator, TaskResults
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.reference import Reference, compare_unpaired
from rocpr_cli.analysis.result import Mistakes, ResultTable
from rocpr_cli.analysis.task_rows import Stack, Task, TaskRows, into_stacks
from rocpr_cli.analysis.tuning import Tuning, tuning_for, tunings_by_run
from rocpr_cli.analysis.whole_model import add_whole_model
from rocpr_cli.engines.dataset import Runs, SortedDataset
from rocpr_cli.engines.local import Engine
from rocpr_cli.inputs.decoding.findings import UsedOptions
from rocpr_cli.inputs.detect.tasks import ClassSet
from rocpr_cli.inputs.tables.rescans import fetch_rows
from rocpr_cli.request.measures import MICRO
from rocpr_cli.request.names import ROWS
from rocpr_cli.request.points import Point
from rocpr_cli.stats.inference.unpaired import Dependence
from rocpr_cli.support.diagnostics import Diagnostic, diagnose, raise_stops, stops_among
from rocpr_cli.support.progress import Advance
from rocpr_cli.support.threads import ordered_map

# With this many tasks, sorting the next few on other threads adds little to peak memory.
_MANY_TASKS = 16


class DatasetResults(NamedTuple):
    """The result tables and warnings of one data set, and the options that reading it used."""

    tables: list[ResultTable]
    warnings: list[Diagnostic]
    used_options: UsedOptions


class DatasetEvaluator(NamedTuple):
    """Computes everything in `plan` for each data set of a run."""

    plan: EvaluationPlan
    engine: Engine
    tunings: Sequence[Tuning]  # the thresholds from --tune-on
    threshold_log: ThresholdLog | None  # receives full threshold tables
    reference: Reference | None  # an unpaired baseline

    def evaluate(self, dataset: SortedDataset) -> DatasetResults:
        """Return the results of one data set, or raise InputError if a check stops it."""
        return self.finish(dataset, self.measure([dataset]))

    def measure(self, datasets: Sequence[SortedDataset]) -> Iterator[TaskResults]:
        """Yield the results of the data sets' tasks in order, leaving out those of class sets."""
        tasks = [
            Task(dataset, position)
            for dataset in datasets
            for position, task in enumerate(dataset.read_plan.tasks)
            if task.class_set is None and dataset.runs is None
        ]
        for evaluator in self._evaluate_stacks(tasks):
            yield from evaluator.results

    def finish(self, dataset: SortedDataset, measured: Iterator[TaskResults]) -> DatasetResults:
        """Do as `evaluate`, taking this data set's share of what `measure` yields."""
        plan, engine = self.plan, self.engine
        tables: list[ResultTable] = []
        warnings = [warning._replace(file=dataset.name) for warning in dataset.warnings]
        task_count = len(dataset.read_plan.tasks) * (len(dataset.runs.names) if dataset.runs else 1)
        with np.errstate(all="ignore"), engine.progress.task("Measuring", task_count) as advance:
            for results in (
                [self._mean_over_runs(dataset, dataset.runs, advance)]
                if dataset.runs
                else self._results_of(dataset, measured, advance)
            ):
                tables += results.tables
                warnings += results.warnings
            warnings += _summarise_and_compare(tables, plan, self.reference)

        overall = [table for table in tables if not table.is_by_slice]
        warnings[:0] = plausibility.check_aucs(overall, dataset, plan)
        raise_stops(warnings, dataset.title)
        if plan.settings.find_slices:
            with np.errstate(all="ignore"), engine.progress.task("Searching for slices", None):
                tables = self._with_found_slices(dataset, overall, warnings)
        if plan.keeps_mistakes:
            with engine.progress.task("Fetching mistakes", None):
                _add_mistakes(tables, dataset, plan.settings.at[0], engine.budget.threads)
        return DatasetResults(tables, warnings, dataset.used_options)

    def _results_of(
        self, dataset: SortedDataset, measured: Iterator[TaskResults], advance: Advance
    ) -> Iterator[TaskResults]:
        """Yield the results of each task, and after a class set those of its averages."""
        tasks = dataset.read_plan.tasks
        for class_set, positions in groupby(
            range(len(tasks)), lambda index: tasks[index].class_set
        ):
            members = [Task(dataset, position) for position in positions]
            for results in (
                islice(measured, len(members))
                if class_set is None
                else self._evaluate_class_set(class_set, members)
            ):
                yield results
                advance(1)

    def _with_found_slices(
        self, dataset: SortedDataset, overall: Sequence[ResultTable], warnings: list[Diagnostic]
    ) -> list[ResultTable]:
        """Return each task's table followed by any of the slices found, and add to `warnings`."""
        from rocpr_cli.analysis.find_slices import SliceFinder

        def evaluate(part: SortedDataset, plan: EvaluationPlan) -> TaskResults:
            log = self.threshold_log if plan.keeps_thresholds else None
            return next(self._replace(plan=plan, threshold_log=log).measure([part]))

        tables: list[ResultTable] = []
        for task, table in enumerate(overall):
            found = SliceFinder(dataset, task, table, self.plan, evaluate).run(self.engine.budget)
            tables += table, *found.tables
            warnings += found.warnings
        return tables

    def _mean_over_runs(self, dataset: SortedDataset, runs: Runs, advance: Advance) -> TaskResults:
        """Evaluate each run or fold as a data set of its own, and return their means."""
        from rocpr_cli.analysis.runs import RunMean, merge_warnings

        plan = self.plan._replace(has_curve_bands=False)
        pooled: dict[object, ResultTable] = {}
        stops = []
        # All rows together give the figures of scores, and show what a small fold cannot.
        if plan.curves != "none" or plan.settings.folds:
            untuned = replace(plan.settings, tune_on=None)
            evaluator = self._replace(plan=plan.without_uncertainty()._replace(settings=untuned))
            together = dataset.of_rows(dataset.collected)
            for tables, warnings in evaluator._results_of(
                together, evaluator.measure([together]), lambda _: None
            ):
                pooled |= {table.key: table for table in tables}
                stops += stops_among(warnings)
            plan = plan._replace(
                drawn_rows={key: list(table.curves) for key, table in pooled.items()}
            )

        means: dict[object, RunMean] = defaultdict(partial(RunMean, runs, plan))
        warnings_by_run: list[list[Diagnostic]] = []
        for rows, tunings in zip(
            runs.rows, tunings_by_run(self.tunings, runs.names, plan.settings), strict=True
        ):
            run, evaluator = dataset.of_rows(rows), self._replace(plan=plan, tunings=tunings)
            warnings_by_run.append([])
            for tables, warnings in evaluator._results_of(run, evaluator.measure([run]), advance):
                warnings_by_run[-1] += warnings
                for table in tables:
                    means[table.key].add(table)
        return TaskResults(
            [mean.finish(pooled.get(key)) for key, mean in means.items()],
            [*stops, *merge_warnings(warnings_by_run, runs.names, plan.settings)],
        )

    def _evaluate_stacks(self, tasks: Sequence[Task]) -> Iterator[TaskEvaluator]:
        """Evaluate the tasks in stacks, and yield the evaluator of each stack in turn."""
        plan, budget = self.plan, self.engine.budget
        stacks = list(into_stacks(tasks, plan, budget))
        if self.threshold_log is None and all(stack.is_small for stack in stacks):
            return ordered_map(self._sort_and_run, stacks, budget.threads, budget.threads)
        retained = tasks[0].dataset.collected.retained if tasks else None
        sorts_ahead = retained and retained.fits_one_partition and len(tasks) >= _MANY_TASKS
        sort = partial(TaskRows, settings=plan.settings)
        return map(self._run, ordered_map(sort, stacks, budget.threads if sorts_ahead else 1, 2))

    def _sort_and_run(self, stack: Stack) -> TaskEvaluator:
        return self._run(TaskRows(stack, self.plan.settings))

    def _run(self, rows: TaskRows) -> TaskEvaluator:
        task, tune_on = rows.tasks[0], self.plan.settings.tune_on
        plan = self.plan.shared_among(len(task.dataset.read_plan.tasks))
        evaluator = TaskEvaluator(rows, plan, self.engine, self.threshold_log, self.reference)
        with np.errstate(all="ignore"):  # each thread has its own setting
            evaluator.run(
                tuning_for(task.definition, task.dataset, self.tunings, tune_on)
                if tune_on
                else None
            )
        return evaluator

    def _evaluate_class_set(
        self, class_set: ClassSet, tasks: Sequence[Task]
    ) -> Iterator[TaskResults]:
        """Yield the results of one model's classes, and then its averages with `top1` and such."""
        dataset, kinds = tasks[0].dataset, self.plan.settings.average
        by_kind = {}
        if MICRO in kinds:  # it must come first, because evaluating a class frees its rows
            by_kind[MICRO], micro_warnings = self._micro_average(Task(dataset, class_set))
            yield TaskResults([], micro_warnings)

        averages = Averages(dataset.collected.slices)
        shares_clusters = False
        for evaluator in self._evaluate_stacks(tasks):
            averages.add([tables[0] for tables, _ in evaluator.results], evaluator.contributions)
            # The baseline slice always shares clusters with itself, so one NaN does not count.
            shares_clusters |= any(
                np.isnan(table.dependences[ROWS].correlation).sum() > 1
                for table in evaluator.results[0].tables
                if table.dependences
            )
            yield from evaluator.results
        means, warnings = averages.finish(class_set.name, [kind for kind in kinds if kind != MICRO])
        by_kind |= means
        if shares_clusters:  # so the slices' averages cannot be tested
            for table in chain(*means.values()):
                table.dependences = {ROWS: Dependence(np.full(len(table), np.nan))}

        if sums := dataset.collected.whole_models.get(class_set):
            classes = [table.identity.class_name for table in averages.classes]
            retained = dataset.collected.retained
            is_kept = retained and class_set in retained.tally.block_sizes
            rows = retained.pop(class_set) if retained and is_kept else None
            warnings += add_whole_model(by_kind[kinds[0]], sums, rows, classes, self.plan)
        yield TaskResults([table for kind in kinds for table in by_kind[kind]], warnings)

    def _micro_average(self, task: Task) -> TaskResults:
        """Return the results of the micro average, which pools every class's decisions.

        A row's decisions on all classes are not independent, so they are treated as one cluster.
        """
        plan = self.plan
        rows = TaskRows(Stack([task]), plan.settings)
        needs_variance = any(
            quantity.interval or quantity.test or quantity.out_of_bag
            for quantity in plan.quantities.values()
        )
        has_clusters = rows.overall[0].is_clustered and not (
            plan.settings.count and not plan.settings.cluster  # copies of a row are independent
        )
        has_method = not plan.settings.interval_style.is_published  # none is published for clusters
        evaluator = (
            self if has_clusters and has_method else self._replace(plan=plan.without_uncertainty())
        )
        (results,) = evaluator._run(rows).results
        if needs_variance and has_method and not has_clusters:
            results.warnings.append(results.tables[0].attach(diagnose("no_variance.micro")))
        return results


def _summarise_and_compare(
    tables: list[ResultTable], plan: EvaluationPlan, reference: Reference | None
) -> Iterator[Diagnostic]:
    """Add slice summaries and unpaired comparisons to finished tables, and yield warnings."""
    for table, following in pairwise([*tables, None]):
        assert table is not None
        if plan.settings.by and not table.is_by_slice:
            sliced = following if following is not None and following.is_by_slice else None
            yield from across_slices.add_summaries(table, sliced, plan)
            if sliced is not None:
                yield from across_slices.slice_warnings(
                    table, sliced, plan, is_first=table is tables[0]
                )
        yield from compare_unpaired(table, plan, reference)


def _add_mistakes(
    tables: Sequence[ResultTable], dataset: SortedDataset, point: Point, threads: int
) -> None:
    """Fetch each task's worst mistakes at `point` from the input, and store them on its table.

    The threshold was unknown during the scan, so the scan only noted the positions of candidates.
    """
    task_tables = [table for table in tables if not table.is_by_slice and not table.is_average]
    mistakes_by_task = [
        extremes.mistakes(table.points[point].chosen.key.item())
        for table, extremes in zip(task_tables, dataset.collected.extremes, strict=True)
    ]
    positions = np.unique(np.concatenate(list(chain.from_iterable(mistakes_by_task))))
    read_plan = dataset.read_plan
    hard_predictions = {hard.score for hard in read_plan.hard}
    score_columns = [
        task.score.column
        for task in read_plan.tasks
        if task.score.element is None and task.score not in hard_predictions
    ]
    rows = fetch_rows(dataset.table, positions, score_columns, threads)
    dataset.table.verify()
    for table, (false_positives, false_negatives) in zip(
        task_tables, mistakes_by_task, strict=True
    ):
        table.mistakes = Mistakes(
            rows, positions.searchsorted(false_positives), positions.searchsorted(false_negatives)
        )
