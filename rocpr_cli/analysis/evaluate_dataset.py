"""Evaluates one sorted data set: each task, then each model's averages over its classes.

A task is one score column against one positive class, and `TaskEvaluator` measures it. A class set
is the tasks of one model that has a score for each class or label.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby, pairwise
from typing import NamedTuple

import numpy as np

from rocpr_cli.analysis import across_slices, plausibility
from rocpr_cli.analysis.averages import Averages
from rocpr_cli.analysis.curves import ThresholdLog
from rocpr_cli.analysis.estimates import TaskRows
from rocpr_cli.analysis.evaluate_task import TaskEvaluator
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.reference import Reference, compare_unpaired
from rocpr_cli.analysis.result import Mistakes, ResultTable
from rocpr_cli.analysis.tuning import Tuning, tuning_for
from rocpr_cli.analysis.whole_model import add_whole_model
from rocpr_cli.engines.dataset import SortedDataset
from rocpr_cli.engines.local import Engine
from rocpr_cli.inputs.decoding.findings import UsedOptions
from rocpr_cli.inputs.detect.tasks import ClassSet
from rocpr_cli.inputs.tables.rescans import fetch_rows
from rocpr_cli.request.measures import MICRO
from rocpr_cli.request.names import ROWS
from rocpr_cli.request.points import Point
from rocpr_cli.stats.inference.unpaired import Dependence
from rocpr_cli.support.diagnostics import Diagnostic, diagnose, raise_stops
from rocpr_cli.support.threads import ordered_map

# With this many tasks, sorting the next few on other threads adds little to peak memory.
_MANY_TASKS = 16


class DatasetResults(NamedTuple):
    """The result tables and warnings of one data set, and the options that reading it used."""

    tables: list[ResultTable]
    warnings: list[Diagnostic]
    used_options: UsedOptions


def evaluate_dataset(
    dataset: SortedDataset,
    plan: EvaluationPlan,
    engine: Engine,
    tunings: Sequence[Tuning],
    threshold_log: ThresholdLog | None,
    reference: Reference | None,
) -> DatasetResults:
    """Compute everything in `plan` for one data set, or raise InputError if a check stops it.

    `tunings` are thresholds from `--tune-on`, `threshold_log` receives full threshold tables, and
    `reference` is an unpaired baseline.
    """
    tasks = dataset.read_plan.tasks
    with np.errstate(all="ignore"), engine.progress.task("Measuring", len(tasks)) as advance:
        evaluator = _DatasetEvaluator(
            dataset, plan, engine, tunings, threshold_log, reference, advance
        )
        by_class_set = groupby(range(len(tasks)), lambda position: tasks[position].class_set)
        for class_set, positions in by_class_set:
            if class_set is None:
                evaluator.add_tasks(list(positions), averages=None)
            else:
                evaluator.add_class_set(class_set, list(positions))
        warnings = [*evaluator.warnings, *_summarise_and_compare(evaluator.tables, plan, reference)]
    overall = [table for table in evaluator.tables if not table.is_by_slice]
    warnings[:0] = plausibility.check_aucs(overall, dataset, plan)
    raise_stops(warnings, dataset.title)
    if plan.keeps_mistakes:
        with engine.progress.task("Fetching mistakes", None):
            _add_mistakes(evaluator.tables, dataset, plan.settings.at[0], engine.budget.threads)
    return DatasetResults(evaluator.tables, warnings, dataset.used_options)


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


class _DatasetEvaluator:
    """Collects a data set's result tables, in report order, and its warnings."""

    def __init__(
        self,
        dataset: SortedDataset,
        plan: EvaluationPlan,
        engine: Engine,
        tunings: Sequence[Tuning],
        threshold_log: ThresholdLog | None,
        reference: Reference | None,
        advance: Callable[[int], None],
    ) -> None:
        self.dataset = dataset
        self.plan = plan
        self.engine = engine
        self.tunings = tunings
        self.threshold_log = threshold_log
        self.reference = reference
        self.advance = advance
        self.tables: list[ResultTable] = []
        self.warnings = [warning._replace(file=dataset.name) for warning in dataset.warnings]

    def _evaluate_task(self, rows: TaskRows, plan: EvaluationPlan) -> TaskEvaluator:
        tune_on = plan.settings.tune_on
        evaluator = TaskEvaluator(
            self.dataset, rows, plan, self.engine, self.threshold_log, self.reference
        )
        evaluator.run(
            tuning_for(rows.task, self.dataset, self.tunings, tune_on) if tune_on else None
        )
        self.warnings += evaluator.warnings
        return evaluator

    def add_tasks(self, positions: list[int], averages: Averages | None) -> None:
        """Evaluate the tasks at these positions in the read plan, adding each to any `averages`."""
        threads = self.engine.budget.threads
        retained = self.dataset.collected.retained
        sorts_ahead = (
            retained is not None and retained.fits_one_partition and len(positions) >= _MANY_TASKS
        )
        rows_of = partial(TaskRows, self.dataset, self.plan.settings)
        for rows in ordered_map(rows_of, positions, threads if sorts_ahead else 1, ahead=2):
            evaluator = self._evaluate_task(rows, self.plan)
            self.tables += evaluator.tables
            if averages is not None:
                averages.add(evaluator.tables[0], evaluator.contributions)
            self.advance(1)

    def add_class_set(self, class_set: ClassSet, positions: list[int]) -> None:
        """Evaluate one model's classes, then their averages and the whole-model measures."""
        kinds = self.plan.settings.average
        # The micro average must come first, because evaluating a class frees its rows.
        by_kind = {MICRO: self._micro_average(class_set)} if MICRO in kinds else {}
        averages = Averages(self.dataset.collected.slices)
        self.add_tasks(positions, averages)
        means, warnings = averages.finish(class_set.name, [kind for kind in kinds if kind != MICRO])
        by_kind |= means
        dependences = (table.dependences[ROWS] for table in self.tables if table.dependences)
        # If slices share clusters, their averages cannot be tested. The baseline slice always
        # shares them with itself, so one NaN does not count.
        if any(np.isnan(dependence.correlation).sum() > 1 for dependence in dependences):
            for table in chain(*means.values()):
                table.dependences = {ROWS: Dependence(np.full(len(table), np.nan))}
        self.tables += [table for kind in kinds for table in by_kind[kind]]
        self.warnings += warnings
        if sums := self.dataset.collected.whole_models.get(class_set):
            classes = [table.identity.class_name for table in averages.classes]
            retained = self.dataset.collected.retained
            rows = retained.pop(class_set) if retained and retained.is_clustered else None
            self.warnings += add_whole_model(by_kind[kinds[0]], sums, rows, classes, self.plan)

    def _micro_average(self, class_set: ClassSet) -> list[ResultTable]:
        """Return the tables of the micro average, which pools every class's decisions.

        A row's decisions on all classes are not independent, so they are treated as one cluster.
        """
        plan = self.plan
        rows = TaskRows(self.dataset, plan.settings, class_set)
        needs_variance = any(
            quantity.interval or quantity.test or quantity.out_of_bag
            for quantity in plan.quantities.values()
        )
        has_clusters = rows.overall[0].is_clustered and not (
            plan.settings.count and not plan.settings.cluster  # copies of a row are independent
        )
        tables = self._evaluate_task(
            rows, plan if has_clusters else plan.without_uncertainty()
        ).tables
        if needs_variance and not has_clusters:
            self.warnings.append(tables[0].attach(diagnose("no_variance.micro")))
        return tables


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
