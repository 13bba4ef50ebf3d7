"""The first half of planning: find every column except the scores.

The result is an outline, a `ReadPlan` without tasks. Which columns are scores depends on the
label's classes, and an outline is enough for a scan that counts those.
"""

from collections.abc import Iterator, Mapping, Sequence
from string import ascii_lowercase

from rocpr_cli.inputs.cells import vocabulary
from rocpr_cli.inputs.cells.classes import class_key, polarity, requested_class_keys
from rocpr_cli.inputs.cells.numbers import MISSING
from rocpr_cli.inputs.cells.refs import DATA, TRUTH, ColumnRef
from rocpr_cli.inputs.detect.features import feature_of
from rocpr_cli.inputs.detect.labels import find_label, wildcard_text
from rocpr_cli.inputs.detect.read_plan import ReadPlan
from rocpr_cli.inputs.detect.score_columns import is_rank
from rocpr_cli.inputs.files.revisions import Assumptions
from rocpr_cli.inputs.rows.features import Feature
from rocpr_cli.inputs.rows.grading import grading_of
from rocpr_cli.inputs.rows.groupings import SliceColumn, with_date_order
from rocpr_cli.inputs.rows.where import Filter
from rocpr_cli.inputs.tables.sample import (
    Sample,
    find_column,
    is_pattern,
    match_column,
    requested_scores,
)
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.request.conditions import (
    Periods,
    Where,
    comparison_error,
    parse_grouping,
    strip_grouping,
)
from rocpr_cli.request.settings import Settings
from rocpr_cli.request.values import CandidateScoreColumn
from rocpr_cli.support.errors import InputError, UsageError
from rocpr_cli.support.prose import listing, quote


class Outliner:
    """Finds the label, and the columns that the options name, in a sample of each table.

    `tables` and `samples` are keyed by file role. `data` is the sample of the input, and `labelled`
    is that of the file with the labels: the truth file if there is one.
    """

    def __init__(self, tables: Mapping[str, Table], settings: Settings) -> None:
        self.tables = tables
        self.settings = settings
        self.samples = {
            role: Sample(table, role, settings.logits) for role, table in tables.items()
        }
        self.data = self.samples[DATA]
        self.labelled = self.samples.get(TRUTH, self.data)
        for table in tables.values():
            if not table.columns or not table.has_rows:
                raise InputError(table.title, "no rows of data")

    def outline(self, assumptions: Assumptions) -> ReadPlan:
        """Return a plan with everything but the tasks."""
        settings = self.settings
        outline = ReadPlan(
            tasks=(),
            labels=(),
            where=tuple(dict.fromkeys(map(self._filter, settings.where))),
            weight=self._find_optional(settings.weight, "--weight"),
            counts=self._find_optional(settings.count, "--count"),
            cluster=self._find_optional(settings.cluster, "--cluster"),
            predicted=self._find_optional(settings.predicted, "--predicted"),
            by=tuple(dict.fromkeys(map(self._slice_column, settings.by))),
            features=tuple(self._named_features()),
            prices=tuple(self._find(name, "cost=") for name in settings.price_columns),
        )
        if settings.run_columns:
            outline = self._with_runs(outline)
        refs = {"--weight": outline.weight, "--count": outline.counts, "--cluster": outline.cluster}
        for flag, ref in refs.items():
            if ref and not settings.label and ref.column.casefold() == "label":
                raise self.data.fail(
                    f"{flag} takes the column {quote(ref.column)}; name the label with --label"
                )
        labels, names = self._labels_by_pattern(outline) or (self._labels(outline), ())
        if len(labels) == 1 and (matrix_columns := self._matrix_labels(labels[0])):
            labels, names = matrix_columns, tuple(map(str, range(len(matrix_columns))))
        if assumptions.may_grade:
            outline = outline._replace(
                grading=grading_of(self.labelled, labels[0].column, settings)
            )
        is_one_hot = assumptions.may_be_one_hot and self._looks_one_hot(labels)
        return outline._replace(
            labels=labels,
            label_names=names,
            scored_missing_words=frozenset(self._scored_missing_words(labels[0])),
            is_one_hot=is_one_hot,
        )

    def _scored_missing_words(self, label: ColumnRef) -> Iterator[str]:
        """Yield `none`, say, if a column `p_None` stands beside one for a class, like `p_Mild`."""
        columns = {name.casefold() for name in self.data.table.columns}
        for name in columns:
            prefix = name.rstrip(ascii_lowercase)
            word = name.removeprefix(prefix)
            if word and word in MISSING and (not prefix or vocabulary.names_a_score(name)):
                classes = self.labelled.classes(label.column)
                if any(prefix + key in columns for key in classes):
                    yield word

    def _named_features(self) -> Iterator[Feature]:
        for name in self.settings.searched_columns:
            if not is_pattern(self.data.table, name):
                ref = self._find(name, "--find-slices")
                yield feature_of(ref, self.tables[ref.file_role])

    def _with_runs(self, outline: ReadPlan) -> ReadPlan:
        """Add the columns of `--runs` and `--folds`, and any that identify a row across them."""
        runs: list[ColumnRef] = []
        for flag, requested in self.settings.run_columns.items():
            ref = self._find(requested, flag)
            if ref in runs or SliceColumn(ref) in outline.by:
                other = "--runs" if ref in runs else "--by"
                raise UsageError(f"{flag} and {other} cannot both take {quote(ref.column)}")
            runs.append(ref)
        outline = outline._replace(by=(*outline.by, *map(SliceColumn, runs)), runs=tuple(runs))

        named = (self._find(requested, "--id") for requested in self.settings.id)
        ids = tuple(ref for ref in named if ref not in runs)
        if ids and ids != (outline.cluster,):
            return outline._replace(ids=ids, id_use="pair")
        files = [file for file in self.data.table.files if file.has_rows]
        for name in self.data.table.columns:
            is_free = ColumnRef(name) not in outline.selecting_columns
            is_id = vocabulary.is_id(name) and not vocabulary.names_a_run(name)
            if is_id and is_free and all(name in file.columns for file in files):
                is_counter = self.data.is_counter(name) or vocabulary.is_line_index_name(name)
                return outline._replace(
                    ids=(ColumnRef(name),), id_use="check order" if is_counter else "check"
                )
        return outline

    def _looks_one_hot(self, labels: Sequence[ColumnRef]) -> bool:
        """Return whether every fully labelled row in the sample has exactly one positive label."""
        if len(labels) < 2 or self.settings.positive or self.settings.negative:
            return False
        rows = zip(*(self.labelled.table.sample[label.column] for label in labels), strict=True)
        flags = ([polarity(class_key(cell)) for cell in row] for row in rows)
        return all(None in row or row.count(True) == 1 for row in flags)

    def _labels_by_pattern(
        self, outline: ReadPlan
    ) -> tuple[tuple[ColumnRef, ...], tuple[str, ...]] | None:
        """Return the columns that a `--label` pattern matches, and what `*` matched in each."""
        sample = self.labelled
        pattern = self.settings.label
        if pattern is None or not is_pattern(sample.table, pattern):
            return None
        if pattern.count("*") > 1:
            raise UsageError(f"--label {quote(pattern)}: a pattern of labels takes a single *")
        taken = self.taken(outline, sample.file_role) | outline.grouping_columns
        free = (name for name in sample.table.columns if name not in taken)
        matches = {name: text for name in free if (text := wildcard_text(name, pattern))}
        if not matches:
            columns = listing(sample.table.columns, 12)
            raise sample.fail(f"--label {quote(pattern)} matches none of {columns}")
        labels = tuple(ColumnRef(name, None, sample.file_role) for name in matches)
        return labels, tuple(matches.values())

    def _matrix_labels(self, label: ColumnRef) -> tuple[ColumnRef, ...]:
        """Return the item columns (`y[0]`, `y[1]`, ...) of a label column that holds lists."""
        children = self.labelled.table.children.get(label.column, ())
        return tuple(label._replace(column=name) for name in children if name.endswith("]"))

    def _find(self, requested: str, flag: str) -> ColumnRef:
        """Find the column that an option names, in the input or else in the truth file."""
        for role in (DATA, TRUTH):
            if role in self.tables and (column := match_column(self.tables[role], requested)):
                return ColumnRef(column, None, role)
        return ColumnRef(find_column(self.tables[DATA], requested, flag))

    def _find_optional(self, requested: str | None, flag: str) -> ColumnRef | None:
        return None if requested is None else self._find(requested, flag)

    def _slice_column(self, typed: str) -> SliceColumn:
        """Resolve one `--by`. An exact column name wins, even if it holds a colon."""
        is_exact = any(typed in sample.table.columns for sample in (self.data, self.labelled))
        if is_exact or strip_grouping(typed) == typed:
            return SliceColumn(self._find(typed, "--by"))
        ref = self._find(strip_grouping(typed), "--by")
        grouping = parse_grouping(typed)
        if isinstance(grouping, Periods):
            grouping = with_date_order(grouping, self.tables[ref.file_role], ref.column)
        return SliceColumn(ref, grouping)

    def _filter(self, where: Where) -> Filter:
        """Resolve one `--where`. An exact column name wins, even if it holds an operator."""
        names = {name for sample in (self.data, self.labelled) for name in sample.table.columns}
        exact = (split for split in where.splits if split.column in names)
        column, comparison = next(exact, where.splits[0])
        if fault := comparison_error(comparison):
            raise UsageError(f"--where {quote(str(where))}: {fault}")
        ref = self._find(column, "--where")
        if comparison.time is None:
            return Filter(ref, comparison)
        days = with_date_order(Periods("day"), self.tables[ref.file_role], ref.column)
        return Filter(ref, comparison, days)

    def taken(self, outline: ReadPlan, file_role: str) -> set[str]:
        """Return the columns of one file that the outline or `--id` already uses."""
        refs = (*outline.labels, *outline.numeric_columns, outline.cluster, outline.predicted)
        ids = (match_column(self.tables[file_role], name) for name in self.settings.id)
        columns = (ref.column for ref in refs if ref and ref.file_role == file_role)
        return {*columns, *filter(None, ids)}

    def _labels(self, outline: ReadPlan) -> tuple[ColumnRef, ...]:
        """Return the label column that was named or guessed, or several from a truth file."""
        settings = self.settings
        sample = self.labelled
        if settings.positive_scores is not None:
            return (ColumnRef("label"),)  # the column that says which list a score is from
        if settings.label is not None:
            column = find_column(sample.table, settings.label, "--label")
            return (ColumnRef(column, None, sample.file_role),)
        taken = self.taken(outline, sample.file_role)
        if sample.file_role == TRUTH:
            if shared := self.shared_labels(outline, taken):
                return tuple(ColumnRef(column, None, TRUTH) for column in shared)
        else:
            scores = filter(None, (*settings.score, settings.baseline_score))
            taken.update(filter(None, (match_column(sample.table, name) for name in scores)))
        # A column of --by or --where is the label only with a plain name, like `label` (rank 2).
        taken |= {name for name in outline.grouping_columns if vocabulary.label_rank(name) < 2}
        column = find_label(sample, taken, requested_class_keys(settings.positive))
        return (ColumnRef(column, None, sample.file_role),)

    def shared_labels(self, outline: ReadPlan, taken: set[str]) -> list[str]:
        """Return the truth file's label columns whose names the input uses for its scores.

        A Kaggle solution and submission are like this: `toxic` holds labels in one and
        probabilities in the other.
        """
        truth = self.labelled
        data = self.data
        requested, _ = self.requested_scores(outline)
        taken = taken | outline.grouping_columns
        is_nameless = not (truth.table.has_header and data.table.has_header)
        if is_nameless and not self.settings.id and truth.table.columns != data.table.columns:
            return []  # `column 1` of a matrix has nothing to do with that of a list of labels
        return [
            column
            for column in dict.fromkeys([ref.column for ref in requested] or data.table.columns)
            if column in truth.table.columns
            and column not in taken
            and not vocabulary.is_bookkeeping(column)
            and len(truth.classes(column)) <= 3  # two classes, and perhaps a code for unknown
            and truth.is_classlike(column)
            and data.is_numeric(column)
            and (requested or not (data.is_classlike(column) or is_rank(data, column)))
        ]

    def requested_scores(self, outline: ReadPlan) -> tuple[list[ColumnRef], set[ColumnRef]]:
        """Return the columns of `--score`, and the subset named exactly and not by a pattern."""
        table = self.data.table
        refs: list[ColumnRef] = []
        explicit: set[ColumnRef] = set()
        for requested in self.settings.score:
            matches = requested_scores(self.data, requested, "--score", self.taken(outline, DATA))
            refs += matches
            is_matched = isinstance(requested, CandidateScoreColumn) or is_pattern(table, requested)
            if len(matches) == 1 and not is_matched:
                explicit.update(matches)
        return list(dict.fromkeys(refs)), explicit
