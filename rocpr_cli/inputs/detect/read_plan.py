"""The plan for reading a data set: which columns play which part."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from rocpr_cli.inputs.cells.refs import DATA, ColumnRef
from rocpr_cli.inputs.cells.vocabulary import names_a_score
from rocpr_cli.inputs.detect.guesses import LabelCheck
from rocpr_cli.inputs.detect.stacking import StackCheck
from rocpr_cli.inputs.detect.tasks import BinaryTask, ClassSet
from rocpr_cli.inputs.rows.grading import Grading
from rocpr_cli.inputs.rows.groupings import SliceColumn
from rocpr_cli.inputs.rows.where import Filter
from rocpr_cli.inputs.tables.block import ColumnRequest
from rocpr_cli.request.conditions import Bands
from rocpr_cli.support.diagnostics import Diagnostic


class HardScore(NamedTuple):
    """A column of predicted classes, and the words in it that are read as 1 and as 0."""

    score: ColumnRef
    ones: frozenset[str]
    zeros: frozenset[str]


class ReadPlan(NamedTuple):
    """The columns to decode, and what each is for. One without tasks is called an outline."""

    tasks: tuple[BinaryTask, ...]
    labels: tuple[ColumnRef, ...]
    where: tuple[Filter, ...] = ()
    by: tuple[SliceColumn, ...] = ()
    weight: ColumnRef | None = None
    counts: ColumnRef | None = None
    cluster: ColumnRef | None = None
    predicted: ColumnRef | None = None
    grading: Grading | None = None
    label_names: tuple[str, ...] = ()  # for labels that a pattern matched, the text of its `*`
    is_one_hot: bool = False  # each row has just one of several labels
    softmax: tuple[tuple[ColumnRef, ...], ...] = ()  # the logits, one for each class, of each model
    hard: tuple[HardScore, ...] = ()
    asks_if_correct: bool = False  # a row is positive if `predicted` is its label
    keeps_extremes: bool = False  # the places of the rows that --mistakes may want
    notes: tuple[str, ...] = ()
    warnings: tuple[Diagnostic, ...] = ()
    label_checks: tuple[LabelCheck, ...] = ()
    stack_check: StackCheck = StackCheck()
    is_doubtful: bool = False  # a wider sample might change it

    def decodes_like(self, other: "ReadPlan") -> bool:
        fields = ("tasks", "softmax", "hard", "stack_check")
        return all(getattr(self, field) == getattr(other, field) for field in fields)

    @property
    def class_sets(self) -> dict[ClassSet, list[int]]:
        """The positions of each set's tasks."""
        found: dict[ClassSet, list[int]] = {}
        for index, task in enumerate(self.tasks):
            if task.class_set:
                found.setdefault(task.class_set, []).append(index)
        return found

    def request(self, file_role: str = DATA) -> ColumnRequest:
        """The columns to read from one of the files."""
        coded = [self.predicted, *(hard.score for hard in self.hard)]
        scores = (ref for task in self.tasks for ref in (task.score, task.baseline))
        numbers = [ref for ref in scores if ref not in coded]
        numbers += [*chain(*self.softmax), self.weight, self.counts]
        if self.grading:
            numbers += self.labels
        else:
            coded += self.labels
        numbers += [one.ref for one in self.where if one.is_numeric]
        coded += [one.ref for one in self.where if not one.is_numeric]

        numbers += [one.ref for one in self.by if isinstance(one.grouping, Bands)]
        text = [one.ref for one in self.by if not isinstance(one.grouping, Bands)]
        coded += self.stack_check.suspects
        text += self.stack_check.compared_ids

        def names(refs: Iterable[ColumnRef | None]) -> tuple[str, ...]:
            own = (ref.column for ref in refs if ref and ref.file_role == file_role)
            return tuple(dict.fromkeys(own))

        return ColumnRequest(names(numbers), names(coded), names([*text, self.cluster]))

    @property
    def selecting_columns(self) -> list[ColumnRef]:
        """Those of --by and --where."""
        return [one.ref for one in self.by] + [one.ref for one in self.where]

    @property
    def grouping_columns(self) -> set[str]:
        """Columns that group the rows. One that is only bounded (score>0.1) may be anything."""
        picked = (one.ref for one in self.where if one.comparison.is_equality)
        sliced = (ref for ref, grouping in self.by if not (grouping and names_a_score(ref.column)))
        return {ref.column for ref in (*sliced, *picked)}
