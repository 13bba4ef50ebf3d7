"""The first half of planning: every column but the scores, which depend on the classes."""

from collections.abc import Mapping, Sequence

from rocpr_cli.inputs.cells import vocabulary
from rocpr_cli.inputs.cells.classes import class_key, polarity, typed_keys
from rocpr_cli.inputs.cells.refs import DATA, TRUTH, ColumnRef
from rocpr_cli.inputs.detect.labels import find_label, starred_text
from rocpr_cli.inputs.detect.read_plan import ReadPlan
from rocpr_cli.inputs.detect.score_columns import is_rank
from rocpr_cli.inputs.files.revisions import Assumptions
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
from rocpr_cli.request.conditions import Periods, Where, column_of, fault_of, parse_grouping
from rocpr_cli.request.settings import Settings
from rocpr_cli.request.values import OneOfSeveral
from rocpr_cli.support.errors import InputError, UsageError
from rocpr_cli.support.prose import listing, quote


class Outliner:
    """Finds the columns that the options name, and the label, in the tables' samples."""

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
        )
        refs = {"--weight": outline.weight, "--count": outline.counts, "--cluster": outline.cluster}
        for flag, ref in refs.items():
            if ref and not settings.label and ref.column.casefold() == "label":
                raise self.data.fail(
                    f"{flag} takes the column {quote(ref.column)}; name the label with --label"
                )
        labels, names = self._several_labels(outline) or (self._labels(outline), ())
        if len(labels) == 1 and (parts := self._matrix_labels(labels[0])):
            labels, names = parts, tuple(map(str, range(len(parts))))
        if assumptions.may_grade:
            outline = outline._replace(
                grading=grading_of(self.labelled, labels[0].column, settings)
            )
        is_one_hot = assumptions.may_be_one_hot and self._looks_one_hot(labels)
        return outline._replace(labels=labels, label_names=names, is_one_hot=is_one_hot)

    def _looks_one_hot(self, labels: Sequence[ColumnRef]) -> bool:
        if len(labels) < 2 or self.settings.positive or self.settings.negative:
            return False
        rows = zip(*(self.labelled.table.sample[label.column] for label in labels), strict=True)
        flags = ([polarity(class_key(cell)) for cell in row] for row in rows)
        return all(None in row or row.count(True) == 1 for row in flags)

    def _several_labels(
        self, outline: ReadPlan
    ) -> tuple[tuple[ColumnRef, ...], tuple[str, ...]] | None:
        """The columns that a pattern in --label matches, and the text that its `*` stands for."""
        sample = self.labelled
        pattern = self.settings.label
        if pattern is None or not is_pattern(sample.table, pattern):
            return None
        if pattern.count("*") > 1:
            raise UsageError(f"--label {quote(pattern)}: a pattern of labels takes a single *")
        taken = self.taken(outline, sample.file_role) | outline.grouping_columns
        free = (name for name in sample.table.columns if name not in taken)
        found = {name: text for name in free if (text := starred_text(name, pattern))}
        if not found:
            columns = listing(sample.table.columns, 12)
            raise sample.fail(f"--label {quote(pattern)} matches none of {columns}")
        return tuple(ColumnRef(name, None, sample.file_role) for name in found), tuple(
            found.values()
        )

    def _matrix_labels(self, label: ColumnRef) -> tuple[ColumnRef, ...]:
        children = self.labelled.table.children.get(label.column, ())
        return tuple(label._replace(column=name) for name in children if name.endswith("]"))

    def _find(self, requested: str, flag: str) -> ColumnRef:
        for role in (DATA, TRUTH):
            if role in self.tables and (column := match_column(self.tables[role], requested)):
                return ColumnRef(column, None, role)
        return ColumnRef(find_column(self.tables[DATA], requested, flag))

    def _find_optional(self, requested: str | None, flag: str) -> ColumnRef | None:
        return None if requested is None else self._find(requested, flag)

    def _slice_column(self, typed: str) -> SliceColumn:
        """A column spelt exactly as typed wins, even if its name holds a colon."""
        is_exact = any(typed in sample.table.columns for sample in (self.data, self.labelled))
        if is_exact or column_of(typed) == typed:
            return SliceColumn(self._find(typed, "--by"))
        ref = self._find(column_of(typed), "--by")
        grouping = parse_grouping(typed)
        if isinstance(grouping, Periods):
            grouping = with_date_order(grouping, self.tables[ref.file_role], ref.column)
        return SliceColumn(ref, grouping)

    def _filter(self, where: Where) -> Filter:
        """A column spelt exactly as typed wins, even if its name holds an operator."""
        names = {name for sample in (self.data, self.labelled) for name in sample.table.columns}
        exact = (split for split in where.splits if split.column in names)
        column, comparison = next(exact, where.splits[0])
        if fault := fault_of(comparison):
            raise UsageError(f"--where {quote(str(where))}: {fault}")
        return Filter(self._find(column, "--where"), comparison)

    def taken(self, outline: ReadPlan, file_role: str) -> set[str]:
        """One file's columns that have a part already."""
        refs = (*outline.labels, outline.weight, outline.counts, outline.cluster, outline.predicted)
        ids = (match_column(self.tables[file_role], name) for name in self.settings.id)
        own = (ref.column for ref in refs if ref and ref.file_role == file_role)
        return {*own, *filter(None, ids)}

    def _labels(self, outline: ReadPlan) -> tuple[ColumnRef, ...]:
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
        taken |= {name for name in outline.grouping_columns if vocabulary.label_rank(name) < 2}
        column = find_label(sample, taken, typed_keys(settings.positive))
        return (ColumnRef(column, None, sample.file_role),)

    def shared_labels(self, outline: ReadPlan, taken: set[str]) -> list[str]:
        """The truth file's label columns that the predictions have scores of the same name for."""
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
            and len(truth.classes(column)) <= 3
            and truth.is_classlike(column)
            and data.is_numeric(column)
            and (requested or not (data.is_classlike(column) or is_rank(data, column)))
        ]

    def requested_scores(self, outline: ReadPlan) -> tuple[list[ColumnRef], set[ColumnRef]]:
        """The columns of `--score`, and those of them that were named one by one."""
        table = self.data.table
        refs: list[ColumnRef] = []
        literal: set[ColumnRef] = set()
        for requested in self.settings.score:
            found = requested_scores(self.data, requested, "--score", self.taken(outline, DATA))
            refs += found
            is_matched = isinstance(requested, OneOfSeveral) or is_pattern(table, requested)
            if len(found) == 1 and not is_matched:
                literal.update(found)
        return list(dict.fromkeys(refs)), literal
