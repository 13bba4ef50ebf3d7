"""The plan for reading a data set: which columns to read, and what each is used for."""

from collections.abc import Iterable
from itertools import chain
from typing import Literal, NamedTuple

from rocpr_cli.inputs.cells.refs import DATA, ColumnRef
from rocpr_cli.inputs.cells.vocabulary import names_a_score
from rocpr_cli.inputs.detect.guesses import LabelCheck
from rocpr_cli.inputs.detect.stacking import StackCheck
from rocpr_cli.inputs.detect.tasks import BinaryTask, ClassSet
from rocpr_cli.inputs.rows.features import Feature
from rocpr_cli.inputs.rows.grading import Grading
from rocpr_cli.inputs.rows.groupings import Memberships, SliceColumn
from rocpr_cli.inputs.rows.where import Filter
from rocpr_cli.inputs.tables.block import ColumnRequest
from rocpr_cli.request.conditions import Bands
from rocpr_cli.support.diagnostics import Diagnostic


class HardScore(NamedTuple):
    """A column of predicted classes, used as scores: 1 for the positive ones, and otherwise 0."""

    score: ColumnRef
    positive: frozenset[str]
    negative: frozenset[str]


class ReadPlan(NamedTuple):
    """The columns to decode, and what each is used for.

    `Outliner` makes a plan without tasks, called an outline, and `Planner` completes it. The plan
    holds no data, so it can be sent to any thread or worker that decodes a block.

    Attributes
    ----------
    tasks : tuple of BinaryTask
        The binary problems to evaluate, one for each model and class.
    labels : tuple of ColumnRef
        The columns of true classes. Only multi-label and one-hot data have several.
    where : tuple of Filter
        The conditions of `--where`.
    by : tuple of SliceColumn
        The columns of `--by`, and then those of `runs`, since a scan numbers them all alike.
    runs : tuple of ColumnRef
        The columns of `--runs` and `--folds`.
    ids : tuple of ColumnRef
        Under those options, the columns that identify a row, if any do.
    id_use : {"pair", "check", "check order"}
        Whether those ids pair the rows, or were not named and only check a pairing by position.
        Ids that count upwards may number the lines, so only their order is checked.
    features : tuple of Feature
        The columns that `--find-slices` searches. An outline has only those that were named.
    unsearched : tuple of str
        The spare columns that its patterns leave out, for being named like scores.
    prices : tuple of ColumnRef
        The columns of `Settings.price_columns`.
    weight, counts, cluster, predicted : ColumnRef, optional
        The columns of `--weight`, `--count`, `--cluster` and `--predicted`.
    grading : Grading, optional
        How numeric labels become classes, if a class was given as in `-p '>=0.5'`.
    label_names : tuple of str
        For each label column, the text that the `*` of `--label` matched, or its index in a
        matrix of labels. Empty if the labels were found in another way.
    scored_missing_words : frozenset of str
        The words such as `none` that are classes and not missing, as they have a score column.
    is_one_hot : bool
        Whether each row has exactly one of several labels.
    softmax : tuple of tuple of ColumnRef
        For each model, the logit columns to take a softmax over, one for each class.
    hard : tuple of HardScore
        The score columns that hold predicted classes.
    asks_if_correct : bool
        Whether a row counts as positive when `predicted` equals its label.
    keeps_extremes : bool
        Whether the scan records the positions of the rows that `--mistakes` may list.
    notes : tuple of str
        What was inferred, to be shown in the report.
    warnings : tuple of Diagnostic
        The problems found while planning. Some of them stop the run.
    label_checks : tuple of LabelCheck
        The checks on guesses that can only be made once the AUC is known.
    stack_check : StackCheck
        The columns to watch for several models stacked in one file.
    needs_wider_sample : bool
        Whether a sample from all through the file might give another plan.
    """

    tasks: tuple[BinaryTask, ...]
    labels: tuple[ColumnRef, ...]
    where: tuple[Filter, ...] = ()
    by: tuple[SliceColumn, ...] = ()
    runs: tuple[ColumnRef, ...] = ()
    ids: tuple[ColumnRef, ...] = ()
    id_use: Literal["pair", "check", "check order"] = "check"
    features: tuple[Feature, ...] = ()
    unsearched: tuple[str, ...] = ()
    prices: tuple[ColumnRef, ...] = ()
    weight: ColumnRef | None = None
    counts: ColumnRef | None = None
    cluster: ColumnRef | None = None
    predicted: ColumnRef | None = None
    grading: Grading | None = None
    label_names: tuple[str, ...] = ()
    scored_missing_words: frozenset[str] = frozenset()
    is_one_hot: bool = False
    softmax: tuple[tuple[ColumnRef, ...], ...] = ()
    hard: tuple[HardScore, ...] = ()
    asks_if_correct: bool = False
    keeps_extremes: bool = False
    notes: tuple[str, ...] = ()
    warnings: tuple[Diagnostic, ...] = ()
    label_checks: tuple[LabelCheck, ...] = ()
    stack_check: StackCheck = StackCheck()
    needs_wider_sample: bool = False

    def decodes_like(self, other: "ReadPlan") -> bool:
        """Return whether rows decoded under either plan are valid for the other."""
        fields = ("tasks", "softmax", "hard", "stack_check", "features")
        return all(getattr(self, field) == getattr(other, field) for field in fields)

    @property
    def class_sets(self) -> dict[ClassSet, list[int]]:
        """Map each multi-class or multi-label model to the positions of its tasks."""
        positions: dict[ClassSet, list[int]] = {}
        for index, task in enumerate(self.tasks):
            if task.class_set:
                positions.setdefault(task.class_set, []).append(index)
        return positions

    @property
    def numeric_columns(self) -> list[ColumnRef]:
        """Return the columns, besides scores, that give each row a number to carry to the sort."""
        return [ref for ref in (self.weight, self.counts, *self.prices) if ref]

    def request(self, file_role: str = DATA) -> ColumnRequest:
        """Return the columns to read from one file, grouped by the type to read them as."""
        coded = [self.predicted, *(hard.score for hard in self.hard)]
        scores = (ref for task in self.tasks for ref in (task.score, task.baseline))
        numbers = [ref for ref in scores if ref and ref not in coded]
        numbers += [*chain(*self.softmax), *self.numeric_columns]
        if self.grading:
            numbers += self.labels
        else:
            coded += self.labels
        filters, text = list(self.where), [feature.ref for feature in self.features]
        for ref, grouping in self.by:
            if isinstance(grouping, Memberships):
                filters += chain(*grouping.slices)
            else:
                (numbers if isinstance(grouping, Bands) else text).append(ref)
        numbers += [condition.ref for condition in filters if condition.is_numeric]
        coded += [condition.ref for condition in filters if not condition.is_numeric]
        coded += self.stack_check.suspects
        text += *self.stack_check.compared_ids, *self.ids

        def names(refs: Iterable[ColumnRef | None]) -> tuple[str, ...]:
            columns = (ref.column for ref in refs if ref and ref.file_role == file_role)
            return tuple(dict.fromkeys(columns))

        return ColumnRequest(names(numbers), names(coded), names([*text, self.cluster]))

    @property
    def slice_columns(self) -> tuple[SliceColumn, ...]:
        """Return the columns of `--by` alone."""
        return self.by[: len(self.by) - len(self.runs)]

    @property
    def selecting_columns(self) -> list[ColumnRef]:
        """Return the columns of `--by`, `--runs`, `--folds` and `--where`."""
        return [column.ref for column in self.by] + [condition.ref for condition in self.where]

    @property
    def grouping_columns(self) -> set[str]:
        """Return the columns that put rows into groups, and so are unlikely to be scores.

        A column that is only bounded (`--where score>0.1`), or a score that `--by` cuts into bands,
        is not one of them.
        """
        filtered = (condition.ref for condition in self.where if condition.comparison.is_equality)
        sliced = (ref for ref, grouping in self.by if not (grouping and names_a_score(ref.column)))
        searched = (ref for ref, *_ in self.features if not names_a_score(ref.column))
        return {ref.column for ref in (*sliced, *filtered, *searched)}
