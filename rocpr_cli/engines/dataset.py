"""A data set that has been read and sorted, and the check that it can be measured."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from rocpr_cli.engines.collect import CollectedRows
from rocpr_cli.inputs.cells.classes import (
    ClassCount,
    ClassCounts,
    describe_classes,
    known_class_pair,
    shown,
)
from rocpr_cli.inputs.cells.refs import DATA
from rocpr_cli.inputs.decoding import findings
from rocpr_cli.inputs.detect.read_plan import ReadPlan
from rocpr_cli.inputs.detect.tasks import BinaryTask
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.stats.core.columns import row_of
from rocpr_cli.support.diagnostics import Diagnostic
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import listing, quote


class Runs(NamedTuple):
    """The training runs, or the cross-validation folds, of a data set."""

    names: list[str]  # such as `seed=1`, in natural order
    rows: list[CollectedRows]
    repeats: int  # the passes over all the rows: each run is one, and so is a round of folds
    share: float  # of the distinct rows that one of them has, on average


class SortedDataset(NamedTuple):
    """A data set's rows, sorted or retained for sorting, with how they were read and any notes."""

    tables: Mapping[str, Table]  # by file role
    read_plan: ReadPlan
    collected: CollectedRows
    notes: tuple[str, ...]
    warnings: tuple[Diagnostic, ...]
    used_options: findings.UsedOptions
    is_stacked: bool  # --by tells apart several models or training runs on the same rows
    scan: Callable[[ReadPlan], CollectedRows]  # reads the rows again, under another plan
    runs: Runs | None = None  # if there are any, `collected` has the rows of them all

    def of_rows(self, collected: CollectedRows) -> "SortedDataset":
        """Return the data set of one run's rows, or of all runs' as if they were one."""
        return self._replace(collected=collected, runs=None, warnings=())

    @property
    def table(self) -> Table:
        """The input itself, as opposed to its truth or baseline file."""
        return self.tables[DATA]

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def title(self) -> str:
        return self.table.title

    def positive_class(self, task: BinaryTask) -> str:
        """Return the task's positive class as the file spells it. Several are joined by "/"."""
        class_counts = self.collected.scan_stats.classes[task.label]
        present = sorted(key for key in task.positive if key in class_counts)
        keys = present or [max(task.positive, key=len)]
        return "/".join(shown(key, class_counts) for key in keys)

    def negative_classes(self, task: BinaryTask) -> "NegativeClasses":
        """Return the classes that the task counts as negative."""
        if self.read_plan.asks_if_correct:
            return NegativeClasses({"wrong": ClassCount("wrong", 0)}, task)
        return NegativeClasses(self.collected.scan_stats.classes[task.label], task)


class NegativeClasses(NamedTuple):
    """A task's negative classes, listed only on demand: 1,000 tasks may each have 999."""

    class_counts: ClassCounts
    task: BinaryTask

    def spellings(self) -> list[str]:
        """Return the classes as the file spells them."""
        keys = self.class_counts.keys() - self.task.positive
        if self.task.negative:
            keys &= self.task.negative
        return [shown(key, self.class_counts) for key in sorted(keys)]


def check_usable(dataset: SortedDataset, needs_both_classes: bool) -> None:
    """Raise `InputError` if a task lacks a class, or has unknown predictions or extreme weights."""
    read_plan, scan_stats = dataset.read_plan, dataset.collected.scan_stats
    for index, task in enumerate(read_plan.tasks):
        class_counts = scan_stats.classes[task.label]
        pos, neg = row_of(dataset.collected.class_sums(index), 0)

        unknown = sorted(key for key in scan_stats.predicted if key not in class_counts)
        if read_plan.asks_if_correct and pos.rows:
            unknown = []  # some predictions match their labels, so the rest are just wrong
        if unknown and not (
            known_class_pair(class_counts) and known_class_pair(scan_stats.predicted)
        ):
            cause = (
                f"--predicted names {listing(map(quote, unknown))}, but the classes are"
                f" {describe_classes(class_counts)}"
            )
            raise InputError(dataset.title, cause)

        may_lack_class = (task.class_set or not needs_both_classes) and (pos.rows or neg.rows)
        for sums, kind in ((pos, "positive"), (neg, "negative")):
            if sums.rows >= 2**53 or (sums.rows and not 1e-60 < sums.weight_sum < 1e60):
                raise InputError(
                    dataset.title, "the weights or counts are too extreme; rescale them"
                )
            if not sums.rows and not may_lack_class:
                cause = _why_class_is_empty(dataset, task, kind)
                raise InputError(
                    dataset.title, f"{cause}; both positive and negative rows are needed"
                )


def check_has_highest(dataset: SortedDataset) -> None:
    """Raise `InputError` unless every row has a highest-scoring class, as `argmax` needs."""
    if not all(task.class_set and task.class_set.is_exclusive for task in dataset.read_plan.tasks):
        cause = (
            "argmax needs one label a row, a score for each of three or more classes, and no"
            " --positive; for two classes, use --at 0.5"
        )
        raise InputError(dataset.title, cause)
    if dataset.collected.retained and not dataset.collected.retained.tally.tasks_have_same_rows:
        cause = "argmax needs every class's score, and some rows have only some; leave those out"
        raise InputError(dataset.title, f"{cause} with --where")


def _why_class_is_empty(dataset: SortedDataset, task: BinaryTask, kind: str) -> str:
    """Explain why a task has no rows of one `kind`, which is "positive" or "negative"."""
    scan_stats = dataset.collected.scan_stats
    class_counts = scan_stats.classes[task.label]
    if dataset.read_plan.asks_if_correct:
        return f"no prediction is {'right' if kind == 'positive' else 'wrong'}"
    if scan_stats.zero_weight_rows and len(class_counts) < 2:
        return f"no {kind} rows have a weight or count above 0"
    if len(class_counts) > 1:
        return f"no {kind} rows have a score in column {quote(str(task.score))}"
    classes = describe_classes(class_counts)
    return f"no {kind} rows: column {quote(task.label.column)} holds only {classes}"
