"""A data set that has been read and sorted."""

from collections.abc import Mapping
from typing import NamedTuple

from rocpr_cli.engines.collect import Collected
from rocpr_cli.inputs.cells.classes import ClassCount, ClassCounts, describe, family_of, shown
from rocpr_cli.inputs.cells.refs import DATA
from rocpr_cli.inputs.decoding import findings
from rocpr_cli.inputs.detect.read_plan import ReadPlan
from rocpr_cli.inputs.detect.tasks import BinaryTask
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.stats.core.columns import row_of
from rocpr_cli.support.diagnostics import Diagnostic
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import listing, quote


class SortedDataset(NamedTuple):
    """The rows, sorted or retained for sorting; their read plan; and what reading has to tell."""

    tables: Mapping[str, Table]  # by file role
    read_plan: ReadPlan
    collected: Collected
    notes: tuple[str, ...]
    warnings: tuple[Diagnostic, ...]
    used_options: findings.UsedOptions
    is_stacked: bool  # --by tells apart several models or runs of the same rows

    @property
    def table(self) -> Table:
        return self.tables[DATA]

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def title(self) -> str:
        return self.table.title

    def positive_class(self, task: BinaryTask) -> str:
        """As the file spells it."""
        class_counts = self.collected.scan_stats.classes[task.label]
        found = sorted(key for key in task.positive if key in class_counts)
        return "/".join(shown(key, class_counts) for key in found or [max(task.positive, key=len)])

    def negative_classes(self, task: BinaryTask) -> "NegativeClasses":
        if self.read_plan.asks_if_correct:
            return NegativeClasses({"wrong": ClassCount("wrong", 0)}, task)
        return NegativeClasses(self.collected.scan_stats.classes[task.label], task)


class NegativeClasses(NamedTuple):
    """A task's negative classes. With a thousand tasks of a thousand, they are listed on demand."""

    class_counts: ClassCounts
    task: BinaryTask

    def spellings(self) -> list[str]:
        keys = self.class_counts.keys() - self.task.positive
        if self.task.negative:
            keys &= self.task.negative
        return [shown(key, self.class_counts) for key in sorted(keys)]


def check_usable(dataset: SortedDataset, needs_both_classes: bool) -> None:
    read_plan, scan_stats = dataset.read_plan, dataset.collected.scan_stats
    for index, task in enumerate(read_plan.tasks):
        class_counts = scan_stats.classes[task.label]
        class_sums = row_of(dataset.collected.class_sums(index), 0)
        strangers = sorted(key for key in scan_stats.predicted if key not in class_counts)
        if read_plan.asks_if_correct and class_sums[0].rows:
            strangers = []
        if strangers and not (family_of(class_counts) and family_of(scan_stats.predicted)):
            cause = (
                f"--predicted names {listing(map(quote, strangers))}, but the classes are"
                f" {describe(class_counts)}"
            )
            raise InputError(dataset.title, cause)
        for sums, kind in zip(class_sums, ("positive", "negative"), strict=True):
            if sums.rows >= 2**53 or (sums.rows and not 1e-60 < sums.weight_sum < 1e60):
                raise InputError(
                    dataset.title, "the weights or counts are too extreme; rescale them"
                )
            may_be_empty = task.class_set or not needs_both_classes
            if sums.rows or (may_be_empty and any(other.rows for other in class_sums)):
                continue
            if read_plan.asks_if_correct:
                cause = f"no prediction is {'right' if kind == 'positive' else 'wrong'}"
            elif scan_stats.weightless and len(class_counts) < 2:
                cause = f"no {kind} rows have a weight or count above 0"
            elif len(class_counts) > 1:
                cause = f"no {kind} rows have a score in column {quote(str(task.score))}"
            else:
                cause = (
                    f"no {kind} rows: column {quote(task.label.column)} holds only"
                    f" {describe(class_counts)}"
                )
            raise InputError(dataset.title, f"{cause}; both positive and negative rows are needed")
