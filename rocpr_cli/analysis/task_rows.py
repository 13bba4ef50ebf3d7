"""The sorted rows of a task, or of a stack of small tasks that are measured together.

A task is one score column against one positive class. Most of the time spent on a small one goes
on calling numpy, whatever its rows. So small tasks that are alike, such as a batch's files or a
model's classes, are *stacked*: each becomes a slice of one store, and one sweep measures them all.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from rocpr_cli.analysis.estimates import ModelScores, prices_of
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.engines.dataset import SortedDataset
from rocpr_cli.engines.range_store import RangeStore, SortSpec
from rocpr_cli.engines.retained import PartitionedRows, stack_rows
from rocpr_cli.engines.sorted_runs import INDEX_STRIDE
from rocpr_cli.engines.store import Store
from rocpr_cli.inputs.cells.refs import ColumnRef
from rocpr_cli.inputs.detect.tasks import BinaryTask, ClassSet
from rocpr_cli.request.measures import MICRO
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core import sorted_blocks
from rocpr_cli.stats.core.rows import Rows, RowSet
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.core.sums import ClassSums, Prices, Totals
from rocpr_cli.support.budget import Budget

_MAX_STACK_ROWS = 300_000


class Task(NamedTuple):
    """One task of a data set."""

    dataset: SortedDataset
    source: int | ClassSet  # its position in the read plan, or the classes of a micro average

    @property
    def is_micro(self) -> bool:
        return isinstance(self.source, ClassSet)

    @property
    def positions(self) -> list[int]:
        """The positions in the read plan of the tasks whose rows it has."""
        if isinstance(self.source, ClassSet):
            return self.dataset.read_plan.class_sets[self.source]
        return [self.source]

    @property
    def definition(self) -> BinaryTask:
        """Its columns and classes."""
        first = self.dataset.read_plan.tasks[self.positions[0]]
        if isinstance(self.source, ClassSet):
            score = ColumnRef(self.source.name)
            return first._replace(score=score, positive=frozenset([MICRO]), label_name=None)
        return first

    @property
    def dropped(self) -> Array:
        """The number of rows left out of each slice."""
        first, *others = (self.dataset.collected.dropped[position] for position in self.positions)
        return sum(others, start=first)

    @property
    def sizes(self) -> Array:
        """Under --runs or --folds, the distinct rows over all of them, as classes × slices."""
        sizes: Array = np.sum(
            [self.dataset.collected.sizes[task] for task in self.positions], axis=0
        )
        return sizes

    @property
    def score_kinds(self) -> tuple[tuple[bool, type], ...]:
        """For the model and its baseline: whether lower is positive, and the scores' precision."""
        task = self.dataset.read_plan.tasks[self.positions[0]]
        float_types = self.dataset.collected.scan_stats.float_types
        return (
            (task.is_lower, float_types.get(task.score, float)),
            (task.is_baseline_lower, float_types.get(task.baseline or task.score, float)),
        )


class Stack(NamedTuple):
    """Tasks to measure in one sweep."""

    tasks: Sequence[Task]
    is_small: bool = False  # if not, there is one task, whose rows stay where they are


def can_stack(plan: EvaluationPlan) -> bool:
    """Return whether a task's values are the same to the last digit in a stack as alone."""
    settings = plan.settings
    needs_whole_rows = plan.retention is not None and not plan.retention.only_if_multiclass
    has_own_options = (
        settings.has_slices or settings.tune_on or settings.reweighted or settings.run_columns
    )
    return not (needs_whole_rows or has_own_options or settings.scheduler)


def into_stacks(tasks: Iterable[Task], plan: EvaluationPlan, budget: Budget) -> Iterator[Stack]:
    """Stack neighbouring tasks that are small and alike, and leave each other task alone."""
    max_rows = min(budget.partition_rows, _MAX_STACK_ROWS) if can_stack(plan) else 0

    def row_count(task: Task) -> int:
        retained = task.dataset.collected.retained
        return sum(retained.tally.block_sizes[task.source]) if retained else 0

    def kind(task: Task) -> Hashable:
        if not 0 < (rows := row_count(task)) <= min(max_rows, sorted_blocks.SORTED_BLOCK_ROWS):
            return None
        # In a longer task, whether ties are merged depends on its place in the stack. That moves
        # the last digit of a sum, which other files must not do.
        return task.score_kinds, rows > INDEX_STRIDE and id(task.dataset)

    for small_kind, group in groupby(tasks, kind):
        alike = list(group)
        size = max_rows // max(map(row_count, alike)) if small_kind else 1
        for start in range(0, len(alike), size):
            yield Stack(alike[start : start + size], is_small=bool(small_kind))


class TaskRows:
    """A stack's rows, as the sorted scores of its model and then of any paired baseline.

    In `overall` each task is one slice. `sliced()` has a lone task's rows in the slices of `--by`.
    Retained rows are sorted only here.
    """

    def __init__(self, stack: Stack, settings: Settings) -> None:
        self.tasks = stack.tasks
        self.settings = settings
        first = self.tasks[0]
        self.collected = first.dataset.collected
        self.rows = _unsorted_rows(stack)
        stores = self._stores(len(self.tasks) if len(self.tasks) > 1 else None)
        self.scale = _negative_scale(stores[0].sums, settings.prevalence)
        self.overall = self._models(stores, self.rows)

    def sliced(self) -> list[ModelScores]:
        """Return the scores by slice. Under `--prevalence`, every slice uses the overall scale."""
        count = len(self.collected.slices)
        return self._models(self._stores(count), self.rows and self.rows.in_slices(count))

    def _priced(
        self, slice_count: int | None, is_baseline: bool, totals: Totals, prices: Prices
    ) -> tuple[Store, Totals]:
        """Sort the rows again, with each weighted by the price of misclassifying it."""
        assert self.rows is not None and self.collected.retained is not None
        spec = SortSpec(slice_count, is_baseline, False, self.collected.retained.partition_rows)
        partitions = self.rows.partitions.map(partial(Rows.weighted_by, prices=prices))
        priced = RangeStore(partitions, spec)
        return priced, Totals(*priced.sums, True, totals.rescaled, totals.scale)

    def _stores(self, slice_count: int | None) -> list[Store]:
        """Return the sorted stores, split into `slice_count` slices unless that is None."""
        retained, source = self.collected.retained, self.tasks[0].source
        if self.rows is None or retained is None:
            by_model = (
                self.collected.micro_stores[source]
                if isinstance(source, ClassSet)
                else self.collected.stores[source]
            )
            return [stores.of(slice_count is not None) for stores in by_model]
        return [
            RangeStore(
                self.rows.partitions,
                SortSpec(slice_count, is_baseline, retained.tracks_rows, retained.partition_rows),
            )
            for is_baseline in ((False, True) if self.settings.is_paired else (False,))
        ]

    def _models(self, stores: list[Store], rows: RowSet | None) -> list[ModelScores]:
        """Wrap each store with its class totals and score direction."""
        if self.collected.retained and not self.collected.retained.tracks_rows:
            rows = None
        is_weighted, is_rescaled = self.settings.weight is not None, bool(self.settings.prevalence)
        cost_points = self.settings.cost_points
        prices = prices_of(cost_points[0], self.settings) if len(cost_points) == 1 else Prices()
        models = []
        for store, is_baseline in zip(stores, (False, True), strict=False):
            totals = Totals(*store.sums, is_weighted, is_rescaled, self.scale, prices)
            is_lower, float_type = self.tasks[0].score_kinds[is_baseline]
            priced = None
            if self.settings.price_columns:  # then tasks are never stacked
                slice_count = None if rows is self.rows else len(self.collected.slices)
                priced = partial(self._priced, slice_count, is_baseline, totals)
            models.append(
                ModelScores(store, totals, is_lower, is_baseline, rows, float_type, priced)
            )
        return models


def _unsorted_rows(stack: Stack) -> PartitionedRows | None:
    """Take a stack's retained rows from their data sets. Return None if they are already sorted."""
    dataset, source = first = stack.tasks[0]
    if (retained := dataset.collected.retained) is None:
        return None
    if first.is_micro:
        return retained.pooled(first.positions)
    if not stack.is_small:
        return retained.pop(source)
    blocks_by_task = [
        task.dataset.collected.retained.get_blocks(task.source, True)
        for task in stack.tasks
        if task.dataset.collected.retained
    ]
    return stack_rows(blocks_by_task, retained.tracks_rows)


def _negative_scale(overall: ClassSums, prevalence: float | None) -> Fraction | int:
    """Return the factor on the negatives' weight that gives the wanted prevalence."""
    if prevalence is None:
        return 1
    pos, neg = (sums.weight_sum.item() for sums in overall)
    if not pos or not neg:
        return 1
    wanted = Fraction(repr(prevalence))
    return Fraction(pos) * (1 - wanted) / (wanted * Fraction(neg))
