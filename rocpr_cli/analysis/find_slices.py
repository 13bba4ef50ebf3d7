"""`--find-slices`: search half of the rows, test on the other half, and report on them all.

Each slice is evaluated as a data set of two: its own rows, and all the others.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from rocpr_cli.analysis.conditions import FeatureConditions
from rocpr_cli.analysis.evaluate_task import TaskResults
from rocpr_cli.analysis.gates import significance_level
from rocpr_cli.analysis.plan import EvaluationPlan, plan_evaluation
from rocpr_cli.analysis.reference import compare_unpaired
from rocpr_cli.analysis.result import FoundSlices, ResultTable, SliceSearch
from rocpr_cli.engines.dataset import SortedDataset
from rocpr_cli.engines.search_rows import (
    INSIDE,
    OUTSIDE,
    draw_halves,
    inside_and_outside,
    read_slices,
)
from rocpr_cli.inputs.cells.vocabulary import is_same_name
from rocpr_cli.inputs.decoding.decoder import take_rows
from rocpr_cli.inputs.rows.features import FeatureWords
from rocpr_cli.inputs.rows.where import Filter
from rocpr_cli.request.gates import SLICES
from rocpr_cli.request.names import AUC, ROWS, Name
from rocpr_cli.stats import slice_search
from rocpr_cli.stats.core.columns import concatenate, take
from rocpr_cli.stats.core.rows import Rows
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.inference.intervals import holm
from rocpr_cli.support.budget import Budget
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.limits import FOUND_SLICES
from rocpr_cli.support.prose import quote

_DELTA, _P = AUC.with_field("delta"), AUC.with_field("p")
_NARROW = 0.7  # of the spread of all scores' ranks; with less, a slice's AUC is low by nature

# Evaluates the only task of a data set under a plan.
Evaluate = Callable[[SortedDataset, EvaluationPlan], TaskResults]


class _Candidate(NamedTuple):
    """A slice that the search chose, with its tests on the held-out rows."""

    filters: tuple[Filter, ...]
    is_narrow: bool
    tests: dict[Name, float]  # each `p`, and the change in AUC


class SliceFinder:
    """Finds the slices of one task, whose results over all rows are `overall`."""

    def __init__(
        self,
        dataset: SortedDataset,
        task: int,
        overall: ResultTable,
        plan: EvaluationPlan,
        evaluate: Evaluate,
    ) -> None:
        self.dataset = dataset
        self.task = task
        self.overall = overall
        self.evaluate = evaluate
        self.settings = settings = plan.settings
        in_two = replace(
            settings,
            find_slices=(),
            by=("found",),
            baseline_slice=OUTSIDE if settings.compares_slices else None,
            min_rows=0,
            shared_threshold=settings.shared_threshold or settings.tune_on is not None,
        )
        self.plan = plan._replace(settings=in_two)
        self.p_names = [name for name in plan.names if name.field == "p"]

    def run(self, budget: Budget) -> TaskResults:
        """Return the table of the slices found, if there are any, and the warnings."""
        searched, held_out = draw_halves(self.dataset, self.task, self.settings.seed, budget)
        assert searched.features is not None and searched.counts is not None
        words = self.dataset.collected.scan_stats.feature_words
        columns = [
            FeatureConditions(
                feature,
                words.get(feature.ref, FeatureWords()),
                np.ascontiguousarray(values),
                searched.counts,
            )
            for feature, values in zip(
                self.dataset.read_plan.features, searched.features.T, strict=True
            )
        ]
        searched_rows, searched = int(searched.counts.sum()), searched._replace(features=None)
        looked_at = slice_search.count_slices([column.coded for column in columns])
        if min(map(_rarer_class_rows, (searched, held_out))) < 2 * slice_search.MIN_CLASS_ROWS:
            looked_at = 0
        self.overall.search = search = SliceSearch(
            [column.feature.ref.column for column in columns if column.conditions],
            [column.feature.ref.column for column in columns if not column.conditions],
            self.dataset.read_plan.unsearched,
            looked_at,
            searched_rows,
        )
        if self.settings.compares_slices:
            self.overall.is_compared = np.zeros(1, bool)
        if not looked_at:
            return TaskResults([], [self._blocker(diagnose("nothing_searched"))])
        named = self.settings.searched_columns
        warnings = [
            self._blocker(diagnose("nothing_searched.column", column=quote(column)))
            for column in search.idle_columns
            if any(is_same_name(name, column) for name in named)
        ]

        candidates = list(self._candidates(searched, held_out, columns))
        del searched, held_out, columns
        p_holm = {
            name: holm(np.array([candidate.tests[name] for candidate in candidates]))
            for name in self.p_names
        }
        confirmed = [
            index
            for index in np.argsort(
                [candidate.tests[_P] for candidate in candidates], kind="stable"
            )
            if candidates[index].tests[_DELTA] < 0
            and p_holm[_P][index] < significance_level(self.settings)
        ]
        if not confirmed:
            return TaskResults([], warnings)
        tables, slice_warnings = self._report(
            [candidates[index] for index in confirmed], take(p_holm, np.array(confirmed))
        )
        return TaskResults(tables, warnings + slice_warnings)

    def _blocker(self, diagnostic: Diagnostic) -> Diagnostic:
        """Make a diagnostic block the gates that would pass for want of a slice."""
        comparing = self.settings.comparing_gates
        gates = [
            gate
            for gate in self.settings.gates
            if gate.scope == SLICES or (gate in comparing and not gate.scope)
        ]
        return self.overall.attach(diagnostic.blocking(gates))

    def _candidates(
        self, searched: Rows, held_out: Rows, columns: Sequence[FeatureConditions]
    ) -> Iterator[_Candidate]:
        """Yield the search's slices, each tested without the rows of those before it."""
        plan = plan_evaluation(self.plan.settings, self.p_names)
        min_share = self.settings.min_rows / self.overall.values[ROWS].item()
        ranks = np.sort(searched.keys).searchsorted(searched.keys)
        found = slice_search.search(searched, [column.coded for column in columns], min_share)
        for _, parts in islice(found, FOUND_SLICES):
            assert held_out.features is not None
            is_inside = np.all(
                [
                    columns[column].mask(condition, held_out.features[:, column])
                    for column, condition in parts
                ],
                axis=0,
            )
            tests = dict.fromkeys((_DELTA, *self.p_names), np.nan)
            if is_inside.any() and not is_inside.all():
                (sliced, _) = self._inside(
                    inside_and_outside(self.dataset, self.task, held_out, is_inside), plan
                )
                tests = {name: sliced.values[name][0] for name in tests}
            filters = [
                part for column, condition in parts for part in columns[column].filters(condition)
            ]
            own_ranks = ranks[
                np.all(
                    [columns[column].coded.mask(condition) for column, condition in parts], axis=0
                )
            ]
            yield _Candidate(tuple(filters), own_ranks.std() < _NARROW * ranks.std(), tests)
            held_out = take_rows(held_out, (~is_inside).nonzero()[0])

    def _inside(
        self, dataset: SortedDataset, plan: EvaluationPlan
    ) -> tuple[ResultTable, list[Diagnostic]]:
        """Return the table of a data set's two slices, and the warnings about the first."""
        (_, sliced), warnings = self.evaluate(dataset, plan)
        warnings += compare_unpaired(sliced, plan, None)
        return sliced, [
            warning
            for warning in warnings
            if any(group == INSIDE for _, _, group, _ in warning.about)
        ]

    def _report(self, candidates: Sequence[_Candidate], p_holm: dict[Name, Array]) -> TaskResults:
        """Evaluate slices on all their rows, and keep those that are worse on these too."""
        datasets = read_slices(
            self.dataset, self.task, [candidate.filters for candidate in candidates]
        )
        evaluated = [self._inside(dataset, self.plan) for dataset in datasets]
        kept = [
            index
            for index, (sliced, _) in enumerate(evaluated)
            if sliced.values[_DELTA][0] < 0 and sliced.values[ROWS][0] >= self.settings.min_rows
        ]
        if not kept:
            return TaskResults([], [])
        tables = [evaluated[index][0] for index in kept]
        names = FoundSlices(
            [candidates[index].filters for index in kept],
            [table.values[AUC].item(1) for table in tables],
            [bool(candidates[index].is_narrow) for index in kept],
        )
        found = _first_rows(tables, names)
        for name in self.p_names:
            found.values[name] = np.array([candidates[index].tests[name] for index in kept])
            found.values[name.with_field("p_holm")] = p_holm[name][kept]
        if self.settings.compares_slices:
            found.provenance = found.provenance._replace(baseline="all other rows")
        warnings = [
            found.attach(warning, np.array([row]))
            for row, index in enumerate(kept)
            for warning in evaluated[index][1]
        ]
        return TaskResults([found], warnings)


def _rarer_class_rows(rows: Rows) -> float:
    return float(np.bincount(rows.positive, rows.counts, 2).min())


def _first_rows(tables: Sequence[ResultTable], names: FoundSlices) -> ResultTable:
    """Return a table of the first row of each of `tables`."""
    first = tables[0]
    rows = [take((table.values, table.totals, dict(table.points)), slice(1)) for table in tables]
    values, totals, points = zip(*rows, strict=True)
    return ResultTable(
        first.identity,
        first.provenance,
        names,
        {name: concatenate([row[name] for row in values]) for name in first.values},
        concatenate(totals),
        points={point: concatenate([row[point] for row in points]) for point in first.points},
        curves={row: table.curves[0] for row, table in enumerate(tables) if 0 in table.curves},
        thresholds={
            row: table.thresholds[0] for row, table in enumerate(tables) if table.thresholds
        },
    )
