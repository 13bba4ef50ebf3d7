"""What the joins by id and by position share: the columns to read, and checks on the pairs."""

import shlex
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from rocpr_cli.inputs.cells import vocabulary
from rocpr_cli.inputs.cells.arrays import Array, from_numpy, to_numpy
from rocpr_cli.inputs.cells.classes import class_key, is_no_class, polarity
from rocpr_cli.inputs.cells.keys import checksum
from rocpr_cli.inputs.cells.numbers import is_whole
from rocpr_cli.inputs.cells.refs import BASELINE, DATA, TRUTH, ColumnRef
from rocpr_cli.inputs.cells.vocabulary import is_same_name
from rocpr_cli.inputs.decoding.findings import ScanStats
from rocpr_cli.inputs.detect.guesses import is_ranked
from rocpr_cli.inputs.detect.labels import named_label
from rocpr_cli.inputs.detect.read_plan import ReadPlan
from rocpr_cli.inputs.join.partitioned import JoinInput, Origin, PartitionedFile
from rocpr_cli.inputs.rows.view import ABSENT, JoinedBlock
from rocpr_cli.inputs.rows.where import Filter, Matches, describe_filters
from rocpr_cli.inputs.tables.block import ColumnRequest
from rocpr_cli.inputs.tables.sample import Sample, find_column
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.partitions import Partitions
from rocpr_cli.support.prose import quote

_MOST_WITNESSES = 3  # a reordering shows best in the columns with the most values

USE_ID = "pair the rows with --id"


class Disagreement(NamedTuple):
    """How two columns differ in some rows."""

    rows: int = 0
    first: int = 0  # the number in the input of the first that differs
    cells: tuple[str, str] = ("", "")  # of that row
    imbalance: int = 0  # 0 if the columns hold the same values, in whatever order

    def plus(self, later: "Disagreement") -> "Disagreement":
        return (self if self.rows else later)._replace(
            rows=self.rows + later.rows, imbalance=(self.imbalance + later.imbalance) % 2**64
        )


class SharedColumn(NamedTuple):
    """A column of the input and its counterpart in another file.

    An `id` or a `label` must agree on every row. A `text` or a `number` may differ, as each file's
    own, but must not hold the same values in another order.
    """

    ours: ColumnRef
    theirs: ColumnRef
    kind: str

    def compare(self, view: JoinedBlock, first: int) -> Disagreement:
        """`first` is the number in the input of the view's first row."""
        import pyarrow.compute as pc

        refs, imbalance = (self.ours, self.theirs), 0
        if self.kind == "label":
            numbers: dict[object, int] = {}
            ours, theirs = (_class_numbers(view, ref, numbers) for ref in refs)
            differs = (ours != theirs) & (ours >= 0) & (theirs >= 0)
        else:
            if self.kind == "number":
                ours, theirs = (
                    from_numpy(view.numbers(ref).values.view(np.uint64)) for ref in refs
                )
            else:
                ours, theirs = map(view.text, refs)
            differs = to_numpy(pc.not_equal(ours, theirs), bool)
            if self.kind != "id" and differs.any():
                imbalance = checksum(ours) - checksum(theirs)
        if not differs.any():
            return Disagreement()
        row, places = int(differs.argmax()), view.sources[DATA].rows
        cells = view.cell(self.ours, row), view.cell(self.theirs, row)
        number = first + (row if places is None else places.item(row))
        return Disagreement(int(np.count_nonzero(differs)), number, cells, imbalance)

    def fault(self, total: Disagreement, other_file: str) -> str | None:
        if not total.rows or total.imbalance:
            return None
        ours, theirs = map(quote, total.cells)
        return (
            f"{quote(self.ours.column)} is {ours} here but {theirs} in {other_file}"
            f" ({total.rows:,} rows differ)"
        )


def shared_columns(data: Table, other: Sample, used: Collection[ColumnRef]) -> list[SharedColumn]:
    """Those that would show a reordering of files that are paired by position."""
    ours, theirs = (
        [name for name in table.columns if ColumnRef(name, None, role) not in used]
        for table, role in ((data, DATA), (other.table, other.file_role))
    )
    their_ids = [name for name in theirs if _is_id_like(other, name)]
    sample = Sample(data)
    shared = [
        SharedColumn(ColumnRef(name), ColumnRef(match, None, other.file_role), "id")
        for name in (ours if their_ids else ())
        if _is_id_like(sample, name)
        for match in their_ids
        if (data.has_header and is_same_name(name, match))
        or _share_values(data.sample[name], other.table.sample[match])
    ]
    if vouch_for_order(shared, data) or not (data.has_header and other.table.has_header):
        return shared
    ids = {one.ours.column for one in shared}
    files = [file for table in (data, other.table) for file in table.files if file.has_rows]
    witnesses = [
        name
        for name in ours
        if name in theirs and name not in ids and all(name in file.sample for file in files)
        if not vocabulary.is_known(name) and "rank" not in vocabulary.words(name)
    ]
    witnesses.sort(key=lambda name: -len(set(data.sample[name])))
    pairs = [(name, name) for name in witnesses[:_MOST_WITNESSES]]
    firsts = data.columns[0], other.table.columns[0]
    if set(firsts) == {"index", "column 1"} and firsts[0] in ours and firsts[1] in theirs:
        pairs.append(firsts)  # pandas' unnamed index, which is called that only in a wider file
    for name, match in pairs:
        kind = "number" if sample.is_numeric(name) and other.is_numeric(match) else "text"
        shared.append(SharedColumn(ColumnRef(name), ColumnRef(match, None, other.file_role), kind))
    return shared


def vouch_for_order(shared: Sequence[SharedColumn], data: Table) -> bool:
    """A row counter agrees in any two files, so it vouches for nothing."""
    return any(one.kind == "id" and not Sample(data).is_counter(one.ours.column) for one in shared)


def _is_id_like(sample: Sample, column: str) -> bool:
    """Named like an id, or different on every row and no measurement."""
    cells = sample.table.sample[column]
    if sample.table.has_header or not all(map(is_whole, cells)):
        if vocabulary.is_id(column):
            return True
        if (
            sample.is_numeric(column)
            or vocabulary.is_bookkeeping(column)
            or vocabulary.is_known(column)
        ):
            return False
    return len(set(cells)) == len(cells) > 2


def _share_values(ours: Sequence[str], theirs: Sequence[str]) -> bool:
    """Counters from 0 and from 1 overlap too, so whole numbers must all be shared."""
    shared = set(ours).intersection(theirs)
    if all(map(is_whole, ours)):
        return len(shared) == len(ours) == len(theirs)
    return len(shared) > 1


def _class_numbers(view: JoinedBlock, label: ColumnRef, numbers: dict[object, int]) -> Array:
    """A number for each row's class, the same for `yes` and `1`; -1 where there is no label."""
    values, codes = view.coded(label)
    keys = [class_key(value) for value in values]
    meanings = [
        key if polarity(key) is None or (key == "-1" and "0" in keys) else polarity(key)
        for key in keys
    ]
    return np.array(
        [
            -1 if key == ABSENT or is_no_class(key) else numbers.setdefault(meaning, len(numbers))
            for key, meaning in zip(keys, meanings, strict=True)
        ],
        np.int32,
    )[codes]


class JoinedPartitions(NamedTuple):
    """Joined rows, yet to be built: call `make` on each of `parts` and its match in `others`."""

    make: Callable[..., JoinedBlock]
    parts: Partitions[Any]
    others: tuple[Any, ...] = ()


class Join:
    """Pairs the input's rows with those of its truth and baseline files. Subclasses say how.

    Afterwards, `scan_stats`, `notes` and `warnings` hold what the report should know of the join.
    """

    def __init__(
        self, tables: Mapping[str, Table], read_plan: ReadPlan, settings: Settings
    ) -> None:
        self.tables = tables
        self.read_plan = read_plan
        self.settings = settings
        self.scan_stats = ScanStats()
        self.notes: list[str] = []
        self.warnings: list[Diagnostic] = []
        self.ids = self._ids_in(tables[DATA])
        self.baseline_label = self._baseline_label()
        self.shared = self._shared_columns()

    def views(
        self, files: Mapping[str, PartitionedFile], partition_bytes: int
    ) -> list[JoinedPartitions]:
        """Return the input's rows in their order, and then any that only another file has."""
        raise NotImplementedError

    def _ids_in(self, table: Table) -> list[str]:
        return [find_column(table, requested, "--id") for requested in self.settings.id]

    def _baseline_label(self) -> ColumnRef | None:
        label, table = self.read_plan.labels[0], self.tables.get(BASELINE)
        if table is None or label.file_role == TRUTH:
            return None
        scores = {task.baseline.column for task in self.read_plan.tasks if task.baseline}
        has_same = label.column in table.columns and label.column not in scores
        column = label.column if has_same else named_label(Sample(table), scores)
        return None if column is None else ColumnRef(column, None, BASELINE)

    def _shared_columns(self) -> list[SharedColumn]:
        """Return the columns that would disagree if rows were paired wrongly."""
        scores = (ref for task in self.read_plan.tasks for ref in (task.score, task.baseline))
        used = (*self.read_plan.labels, *scores, self.baseline_label)
        used_columns = {ref._replace(element=None) for ref in used if ref}
        shared = []
        for role in (TRUTH, BASELINE):
            if role in self.tables and not self.ids:
                other = Sample(self.tables[role], role)
                shared += shared_columns(self.tables[DATA], other, used_columns)
        if self.baseline_label:
            shared.append(SharedColumn(self.read_plan.labels[0], self.baseline_label, "label"))
        return shared

    def request(self, file_role: str) -> ColumnRequest:
        """Return the columns to read from one file: those of the plan, and those of the join."""
        request, table = self.read_plan.request(file_role), self.tables[file_role]
        # Grades, too, are compared with the baseline's as they are written.
        as_text = (pair for pair in self.shared if pair.kind != "label" or self.read_plan.grading)
        text = (*request.text, *self._ids_in(table), *_columns_in(file_role, as_text))
        return table.at_least_one(request._replace(text=text))

    def sides(self, files: Mapping[str, PartitionedFile]) -> dict[str, JoinInput]:
        """Describe each file by its role, with the input first."""
        return {role: self._side(role, files) for role in (DATA, TRUTH, BASELINE) if role in files}

    def _side(self, file_role: str, files: Mapping[str, PartitionedFile]) -> JoinInput:
        file = files[file_role]
        columns = [*self.read_plan.request(file_role).columns, *_columns_in(file_role, self.shared)]
        filters = [where for where in self.read_plan.where if where.ref.file_role == file_role]
        if file_role == BASELINE:
            filters = self._baseline_filters(file.rows == files[DATA].rows)
            if predicted := self.read_plan.predicted:
                if predicted.column not in self.tables[BASELINE].columns:
                    find_column(self.tables[BASELINE], predicted.column, "--predicted")
                if predicted.column in file.origin.request.columns:
                    columns.append(predicted.column)
        ids = self._ids_in(self.tables[file_role])
        return JoinInput(
            file_role, file.origin, file.rows, ids, list(dict.fromkeys(columns)), filters
        )

    def _baseline_filters(self, has_as_many_rows: bool) -> list[Filter]:
        """The conditions on columns that it shares. Its own scores or ranks must not pick rows."""
        scores = {task.score.column for task in self.read_plan.tasks}
        return [
            where._replace(ref=ColumnRef(where.ref.column, None, BASELINE))
            for where in self.read_plan.where
            if where.ref.column in self.tables[BASELINE].columns
            and where.ref.column not in scores
            and not (where.comparison.is_order and has_as_many_rows)
        ]

    def check_filter(self, side: JoinInput, kept_rows: int, matches: Matches) -> None:
        """Record which --where values a file has, and refuse a baseline with no row left."""
        self.scan_stats.conditions |= matches
        if side.file_role == BASELINE and side.filters and not kept_rows:
            cause = (
                f"no row has {describe_filters(side.filters)}, and --where filters a baseline too"
            )
            raise InputError(side.title, cause)

    def check_agreement(self, by_partition: Sequence[Sequence[Disagreement]]) -> None:
        """Refuse pairs that disagree. Each partition has an item for each of `shared`."""
        for column, *disagreements in zip(self.shared, *by_partition, strict=True):
            total = reduce(Disagreement.plus, disagreements, Disagreement())
            if fault := column.fault(total, self.tables[column.theirs.file_role].title):
                remedy = "both files must describe the same rows" if self.ids else USE_ID
                origin = Origin(self.tables[DATA], self.request(DATA))
                raise origin.error(total.first, f"{fault}; {remedy}")

    def check_baseline_order(self, has_other_lines: bool) -> None:
        """Stop if nothing vouches for the baseline's order, and something speaks against it."""
        shared = [column for column in self.shared if column.theirs.file_role == BASELINE]
        if self.baseline_label or vouch_for_order(shared, self.tables[DATA]):
            return
        if has_other_lines:
            reason = "--where keeps other lines of the baseline than of the input"
            self.warnings.append(diagnose("unchecked_pairing", reason=reason))
        if self.settings.baseline_score or not self.read_plan.tasks:
            return
        task = self.read_plan.tasks[0]
        assert task.baseline is not None
        titles = {
            is_ranked(Sample(self.tables[ref.file_role]), ref): self.tables[ref.file_role].title
            for ref in (task.score, task.baseline)
        }
        if len(titles) > 1:
            ranked = diagnose("unchecked_pairing.ranked", ranked=titles[True], other=titles[False])
            flags = f"--baseline-score {shlex.quote(task.baseline.column)}"
            self.warnings.append(ranked.unless_named(False, flags))


def _columns_in(file_role: str, shared: Iterable[SharedColumn]) -> list[str]:
    refs = (ref for pair in shared for ref in (pair.ours, pair.theirs))
    return [ref.column for ref in refs if ref.file_role == file_role]
