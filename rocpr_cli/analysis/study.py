"""From one sorted data set to its result tables: every task, and then each model's averages."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby, pairwise
from typing import NamedTuple

import numpy as np

from rocpr_cli.analysis import across_slices, plausibility
from rocpr_cli.analysis.averages import Averages
from rocpr_cli.analysis.curves import CurveLog
from rocpr_cli.analysis.estimates import TaskRows
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.reference import Reference, compare_unpaired
from rocpr_cli.analysis.result import Mistakes, ResultTable
from rocpr_cli.analysis.task_study import TaskStudy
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

_MANY_TASKS = 16  # enough that other threads may sort the next ones' rows, at little more memory


class DatasetResults(NamedTuple):
    """What one data set gave."""

    tables: list[ResultTable]
    warnings: list[Diagnostic]
    used_options: UsedOptions


def study(
    dataset: SortedDataset,
    plan: EvaluationPlan,
    engine: Engine,
    tunings: Sequence[Tuning],
    log: CurveLog | None,
    reference: Reference | None,
) -> DatasetResults:
    tasks = dataset.read_plan.tasks
    with np.errstate(all="ignore"), engine.progress.task("Measuring", len(tasks)) as advance:
        one = _Study(dataset, plan, engine, tunings, log, reference, advance)
        for class_set, positions in groupby(range(len(tasks)), lambda at: tasks[at].class_set):
            if class_set is None:
                one.add_tasks(list(positions), None)
            else:
                one.add_class_set(class_set, list(positions))
        warnings = [*one.warnings, *_across(one.tables, plan, reference)]
    overall = [table for table in one.tables if not table.is_slices]
    warnings[:0] = plausibility.about_areas(overall, dataset, plan)
    raise_stops(warnings, dataset.title)
    if plan.keeps_mistakes:
        with engine.progress.task("Fetching mistakes", None):
            add_mistakes(one.tables, dataset, plan.settings.at[0], engine.budget.threads)
    return DatasetResults(one.tables, warnings, dataset.used_options)


def _across(
    tables: list[ResultTable], plan: EvaluationPlan, reference: Reference | None
) -> Iterator[Diagnostic]:
    """What is worked out from finished tables: summaries, and comparisons with other rows."""
    for table, following in pairwise([*tables, None]):
        assert table is not None
        if plan.settings.by and not table.is_slices:
            sliced = following if following is not None and following.is_slices else None
            yield from across_slices.add_summaries(table, sliced, plan)
            if sliced is not None:
                yield from across_slices.warnings(table, sliced, plan, is_first=table is tables[0])
        yield from compare_unpaired(table, plan, reference)


class _Study:
    """Gathers a data set's tables, in the order of a report, and its warnings."""

    def __init__(
        self,
        dataset: SortedDataset,
        plan: EvaluationPlan,
        engine: Engine,
        tunings: Sequence[Tuning],
        log: CurveLog | None,
        reference: Reference | None,
        advance: Callable[[int], None],
    ) -> None:
        self.dataset = dataset
        self.plan = plan
        self.engine = engine
        self.tunings = tunings
        self.log = log
        self.reference = reference
        self.advance = advance
        self.tables: list[ResultTable] = []
        self.warnings = [one._replace(file=dataset.name) for one in dataset.warnings]

    def _run(self, rows: TaskRows, plan: EvaluationPlan) -> TaskStudy:
        tune_on = plan.settings.tune_on
        one = TaskStudy(self.dataset, rows, plan, self.engine, self.log, self.reference)
        one.run(tuning_for(rows.task, self.dataset, self.tunings, tune_on) if tune_on else None)
        self.warnings += one.warnings
        return one

    def add_tasks(self, positions: list[int], averages: Averages | None) -> None:
        threads = self.engine.budget.threads
        retained = self.dataset.collected.retained
        sorts_ahead = retained is not None and retained.are_few and len(positions) >= _MANY_TASKS
        rows_of = partial(TaskRows, self.dataset, self.plan.settings)
        for rows in ordered_map(rows_of, positions, threads if sorts_ahead else 1, ahead=2):
            one = self._run(rows, self.plan)
            self.tables += one.tables
            if averages is not None:
                averages.add(one.tables[0], one.class_parts)
            self.advance(1)

    def add_class_set(self, class_set: ClassSet, positions: list[int]) -> None:
        kinds = self.plan.settings.average
        # The micro average comes first, as each class gives up its rows.
        by_kind = {MICRO: self._micro(class_set)} if MICRO in kinds else {}
        averages = Averages(self.dataset.collected.slices)
        self.add_tasks(positions, averages)
        means, warnings = averages.finish(class_set.name, [kind for kind in kinds if kind != MICRO])
        by_kind |= means
        shared = (table.dependences[ROWS] for table in self.tables if table.dependences)
        # A baseline slice shares clusters with itself, so it takes two.
        if any(np.isnan(dependence.correlation).sum() > 1 for dependence in shared):
            for table in chain(*means.values()):
                table.dependences = {ROWS: Dependence(np.full(len(table), np.nan))}
        self.tables += [table for kind in kinds for table in by_kind[kind]]
        self.warnings += warnings
        if sums := self.dataset.collected.whole_models.get(class_set):
            classes = [table.identity.class_name for table in averages.classes]
            retained = self.dataset.collected.retained
            rows = retained.pop(class_set) if retained and retained.is_clustered else None
            self.warnings += add_whole_model(by_kind[kinds[0]], sums, rows, classes, self.plan)

    def _micro(self, class_set: ClassSet) -> list[ResultTable]:
        """A row's decisions on all classes are not independent, so they are taken as a cluster."""
        plan = self.plan
        rows = TaskRows(self.dataset, plan.settings, class_set)
        is_inferred = any(q.interval or q.test or q.out_of_bag for q in plan.quantities.values())
        has_clusters = rows.overall[0].is_clustered and not (
            plan.settings.count and not plan.settings.cluster  # copies of a row are independent
        )
        tables = self._run(rows, plan if has_clusters else plan.without_uncertainty()).tables
        if is_inferred and not has_clusters:
            self.warnings.append(tables[0].attach(diagnose("no_variance.micro")))
        return tables


def add_mistakes(
    tables: Sequence[ResultTable], dataset: SortedDataset, point: Point, threads: int
) -> None:
    """The threshold is known only now, so the rows that could be wrong were noted in the scan."""
    by_task = [table for table in tables if not table.is_slices and not table.is_average]
    found = [
        extremes.mistakes(table.points[point].chosen.key.item())
        for table, extremes in zip(by_task, dataset.collected.extremes, strict=True)
    ]
    places = np.unique(np.concatenate([own for kinds in found for own in kinds]))
    read_plan = dataset.read_plan
    words = {hard.score for hard in read_plan.hard}
    scores = [
        t.score.column for t in read_plan.tasks if t.score.element is None and t.score not in words
    ]
    rows = fetch_rows(dataset.table, places, scores, threads)
    dataset.table.verify()
    for table, (false_positives, false_negatives) in zip(by_task, found, strict=True):
        table.mistakes = Mistakes(
            rows, places.searchsorted(false_positives), places.searchsorted(false_negatives)
        )
