"""What the joins by id and by position share: the columns to read, and checks on the pairs.

A wrong pairing would give a wrong result with no error. So columns that both files have, such as
an id or the label, are compared on the paired rows.
"""

import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from rocpr_cli.inputs.cells import vocabulary
from rocpr_cli.inputs.cells.arrays import Array, from_numpy, to_numpy
from rocpr_cli.inputs.cells.classes import class_key, is_missing_class, polarity
from rocpr_cli.inputs.cells.keys import checksum
from rocpr_cli.inputs.cells.numbers import is_integer_text
from rocpr_cli.inputs.cells.refs import BASELINE, DATA, TRUTH, ColumnRef
from rocpr_cli.inputs.cells.vocabulary import is_same_name
from rocpr_cli.inputs.decoding.findings import ScanStats
from rocpr_cli.inputs.detect.guesses import is_sorted_by_score
from rocpr_cli.inputs.detect.labels import named_label
from rocpr_cli.inputs.detect.read_plan import ReadPlan
from rocpr_cli.inputs.files.paths import partitions_of
from rocpr_cli.inputs.join.partitioned import JoinInput, Origin, PartitionedFile
from rocpr_cli.inputs.rows.joined_block import ABSENT, JoinedBlock
from rocpr_cli.inputs.rows.where import Filter, FilterMatches, describe_filters
from rocpr_cli.inputs.tables.block import ColumnRequest
from rocpr_cli.inputs.tables.sample import Sample, find_column
from rocpr_cli.inputs.tables.table import Table
from rocpr_cli.request.settings import FILE_COLUMN, Settings
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.partitions import Partitions
from rocpr_cli.support.prose import quote

_MAX_COMPARED_COLUMNS = 3  # of each right file, besides ids and labels

USE_ID_ADVICE = "pair the rows with --id"
OTHER_FOLDS_ADVICE = (
    "if the baseline has other folds, drop --folds to pair the rows, or add --unpaired"
)


class Disagreement(NamedTuple):
    """How the two columns of a `SharedColumn` differ over some rows."""

    rows: int = 0  # how many differ
    first_row: int = 0  # the number, in the input, of the first that differs
    cells: tuple[str, str] = ("", "")  # the left and right values of that row
    checksum_difference: int = 0  # 0 if the columns hold the same values, in whatever order

    def plus(self, later: "Disagreement") -> "Disagreement":
        """Return the total over these rows and some later ones."""
        return (self if self.rows else later)._replace(
            rows=self.rows + later.rows,
            checksum_difference=(self.checksum_difference + later.checksum_difference) % 2**64,
        )


class SharedColumn(NamedTuple):
    """A column of the input and its counterpart in a right file.

    If `kind` is "id" or "label", they must agree on every row. If it is "text" or "number", each
    file may have values of its own, but not the same values in another order.
    """

    left: ColumnRef
    right: ColumnRef
    kind: str

    def compare(self, joined: JoinedBlock, first_row: int) -> Disagreement:
        """Compare the two columns in a block, whose input rows are numbered from `first_row`."""
        import pyarrow.compute as pc

        refs, checksum_difference = (self.left, self.right), 0
        if self.kind == "label":
            code_by_class: dict[object, int] = {}
            left, right = (_class_codes(joined, ref, code_by_class) for ref in refs)
            differs = (left != right) & (left >= 0) & (right >= 0)
        else:
            if self.kind == "number":  # compared by their bits, so that NaN equals NaN
                left, right = (
                    from_numpy(joined.numbers(ref).values.view(np.uint64)) for ref in refs
                )
            else:
                left, right = map(joined.text, refs)
            differs = to_numpy(pc.not_equal(left, right), bool)
            if self.kind != "id" and differs.any():
                checksum_difference = checksum(left) - checksum(right)
        if not differs.any():
            return Disagreement()
        row, left_positions = int(differs.argmax()), joined.sources[DATA].rows
        cells = joined.cell(self.left, row), joined.cell(self.right, row)
        row_number = first_row + (row if left_positions is None else left_positions.item(row))
        return Disagreement(int(np.count_nonzero(differs)), row_number, cells, checksum_difference)

    def describe_fault(self, total: Disagreement, right_title: str) -> str | None:
        """Return an error's text if the `total` over all rows shows a wrong pairing, else None."""
        if not total.rows or total.checksum_difference:
            return None
        left_cell, right_cell = map(quote, total.cells)
        return (
            f"{quote(self.left.column)} is {left_cell} here but {right_cell} in {right_title}"
            f" ({total.rows:,} rows differ)"
        )


class JoinedPartitions(NamedTuple):
    """Joined rows, to be built a partition at a time on whichever worker decodes them.

    `make_block` builds a block from one of `partitions`, and the item at the same index in each of
    `others`.
    """

    make_block: Callable[..., JoinedBlock]
    partitions: Partitions[Any]
    others: tuple[Any, ...] = ()


class Join:
    """Pairs the input's rows with those of its truth and baseline files.

    `IdJoin` and `PositionJoin` say how. An engine reads the columns that `request` names from each
    file, passes the partitions to `joined_partitions`, and decodes the joined blocks.

    Parameters
    ----------
    tables : mapping of str to Table
        The files by role: `DATA`, and `TRUTH`, `BASELINE` or both.
    read_plan : ReadPlan
        The columns to evaluate and the --where conditions.
    settings : Settings
        The run's options.

    Attributes
    ----------
    id_columns : list of str
        The input's --id columns. Empty in a join by position.
    baseline_label : ColumnRef or None
        The baseline's own label column, if it has one and the labels are not from a truth file.
    shared : list of SharedColumn
        The columns that would disagree if rows were paired wrongly.
    scan_stats : ScanStats
        What --where matched and filtered during the join.
    notes : list of str
        How the files were paired, for the report. Filled in during the join.
    warnings : list of Diagnostic
        Reasons to distrust the pairing. Filled in during the join.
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
        self.id_columns = self._id_columns_in(tables[DATA])
        self.baseline_label = self._baseline_label()
        self.shared = self._shared_columns()
        if not self.id_columns and any(len(table.files) > 1 for table in tables.values()):
            self.warnings += self._partition_folder_stops()

    def _partition_folder_stops(self) -> Iterator[Diagnostic]:
        """Stop if a file was split into `name=value` folders, and its partner was not split alike.

        Writing such folders groups the rows by their values, which changes their order.
        """
        runs = {run.column for run in self.read_plan.runs}  # those are compared row by row
        for role, table in self.tables.items():
            shared = [column for column in self.shared if column.right.file_role == role]
            theirs, ours = (_splitting_folders(one, runs) for one in (table, self.tables[DATA]))
            is_alike = theirs == ours or FILE_COLUMN in runs
            if not is_alike and not _ids_prove_order(shared, self.tables[DATA]):
                reason = f"it and {table.title} are not split into the same name=value folders"
                yield diagnose("unchecked_pairing", reason=reason)

    def joined_partitions(
        self, files: Mapping[str, PartitionedFile], partition_bytes: int
    ) -> list[JoinedPartitions]:
        """Join the files, and raise InputError if their rows do not pair up.

        Parameters
        ----------
        files : mapping of str to PartitionedFile
            Each file's rows, by role.
        partition_bytes : int
            The size to aim for in any partitions that the join shuffles rows into.

        Returns
        -------
        list of JoinedPartitions
            The input's rows in their order, and then the right-only rows if there are any.
        """
        raise NotImplementedError

    def _id_columns_in(self, table: Table) -> list[str]:
        return [find_column(table, requested, "--id") for requested in self.settings.id]

    def _baseline_label(self) -> ColumnRef | None:
        label, table = self.read_plan.labels[0], self.tables.get(BASELINE)
        if table is None or label.file_role == TRUTH:
            return None
        scores = {task.baseline.column for task in self.read_plan.tasks if task.baseline}
        has_same_column = label.column in table.columns and label.column not in scores
        column = label.column if has_same_column else named_label(Sample(table), scores)
        return None if column is None else ColumnRef(column, None, BASELINE)

    def _shared_columns(self) -> list[SharedColumn]:
        """Return the columns that would disagree if rows were paired wrongly."""
        scores = (ref for task in self.read_plan.tasks for ref in (task.score, task.baseline))
        used = (*self.read_plan.labels, *scores, self.baseline_label)
        used_columns = {ref._replace(element=None) for ref in used if ref}
        shared = []
        for role in (TRUTH, BASELINE):
            if role in self.tables and not self.id_columns:
                right = Sample(self.tables[role], role)
                shared += _find_order_checks(self.tables[DATA], right, used_columns)
        if self.baseline_label:
            shared.append(SharedColumn(self.read_plan.labels[0], self.baseline_label, "label"))
        for run in self.read_plan.runs:  # a row's partner must be of the same run and fold
            shared += [
                SharedColumn(run, run._replace(file_role=role), "label")
                for role, table in self.tables.items()
                if role != run.file_role and run.column in table.columns
            ]
        return shared

    def request(self, file_role: str) -> ColumnRequest:
        """Return the columns to read from one file: those of the plan, and those of the join."""
        request, table = self.read_plan.request(file_role), self.tables[file_role]
        # Grades, too, are compared with the baseline's as they are written.
        as_text = (pair for pair in self.shared if pair.kind != "label" or self.read_plan.grading)
        text = (*request.text, *self._id_columns_in(table), *_columns_in(file_role, as_text))
        return table.nonempty_request(request._replace(text=text))

    def join_inputs(self, files: Mapping[str, PartitionedFile]) -> dict[str, JoinInput]:
        """Return how each file takes part in the join, by role and with the input first."""
        return {
            role: self._join_input(role, files) for role in (DATA, TRUTH, BASELINE) if role in files
        }

    def _join_input(self, file_role: str, files: Mapping[str, PartitionedFile]) -> JoinInput:
        file = files[file_role]
        columns = [*self.read_plan.request(file_role).columns, *_columns_in(file_role, self.shared)]
        filters = [where for where in self.read_plan.where if where.ref.file_role == file_role]
        if file_role == BASELINE:
            filters = self._baseline_filters(file.rows == files[DATA].rows)
            if predicted := self.read_plan.predicted:
                if predicted.column not in self.tables[BASELINE].columns:
                    # This raises an error unless the baseline has a name that matches loosely.
                    find_column(self.tables[BASELINE], predicted.column, "--predicted")
                if predicted.column in file.origin.request.columns:
                    columns.append(predicted.column)
        ids = self._id_columns_in(self.tables[file_role])
        return JoinInput(
            file_role, file.origin, file.rows, ids, list(dict.fromkeys(columns)), filters
        )

    def _baseline_filters(self, has_as_many_rows: bool) -> list[Filter]:
        """Return the --where conditions that also apply to the baseline's own columns.

        Its scores and ranks differ from the input's, so they must not pick its rows.
        """
        scores = {task.score.column for task in self.read_plan.tasks}
        return [
            where._replace(ref=ColumnRef(where.ref.column, None, BASELINE))
            for where in self.read_plan.where
            if where.ref.column in self.tables[BASELINE].columns
            and where.ref.column not in scores
            and not (where.comparison.is_ordering and has_as_many_rows)
        ]

    def check_filter(self, file: JoinInput, kept_rows: int, matches: FilterMatches) -> None:
        """Record which --where values a file has, and refuse a baseline with no row left."""
        self.scan_stats.conditions |= matches
        if file.file_role == BASELINE and file.filters and not kept_rows:
            cause = (
                f"no row has {describe_filters(file.filters)}, and --where filters a baseline too"
            )
            raise InputError(file.title, cause)

    def check_agreement(self, by_partition: Sequence[Sequence[Disagreement]]) -> None:
        """Raise InputError if a shared column shows that rows are paired wrongly.

        `by_partition` has a list for each partition, with an item for each column of `shared`.
        """
        for column, *disagreements in zip(self.shared, *by_partition, strict=True):
            total = reduce(Disagreement.plus, disagreements, Disagreement())
            if fault := column.describe_fault(total, self.tables[column.right.file_role].title):
                remedy = (
                    "both files must describe the same rows" if self.id_columns else USE_ID_ADVICE
                )
                if self.settings.folds and column.right.file_role == BASELINE:
                    remedy += f"; {OTHER_FOLDS_ADVICE}"
                origin = Origin(self.tables[DATA], self.request(DATA))
                raise origin.error(total.first_row, f"{fault}; {remedy}")

    def check_baseline_order(self, keeps_other_lines: bool) -> None:
        """Stop if the baseline's rows may be in another order, and no id or label can tell.

        The signs are that --where keeps other lines of it, or that just one file is in score order.
        """
        shared = [column for column in self.shared if column.right.file_role == BASELINE]
        if self.baseline_label or _ids_prove_order(shared, self.tables[DATA]):
            return
        if keeps_other_lines:
            reason = "--where keeps other lines of the baseline than of the input"
            self.warnings.append(diagnose("unchecked_pairing", reason=reason))
        if self.settings.baseline_score or not self.read_plan.tasks:
            return
        task = self.read_plan.tasks[0]
        assert task.baseline is not None
        title_by_is_sorted = {}
        for ref in (task.score, task.baseline):
            table = self.tables[ref.file_role]
            title_by_is_sorted[is_sorted_by_score(Sample(table), ref)] = table.title
        if len(title_by_is_sorted) > 1:
            warning = diagnose(
                "unchecked_pairing.ranked",
                ranked=title_by_is_sorted[True],
                other=title_by_is_sorted[False],
            )
            flags = f"--baseline-score {shlex.quote(task.baseline.column)}"
            self.warnings.append(warning.unless_named(False, flags))


def _find_order_checks(
    left: Table, right: Sample, used: Collection[ColumnRef]
) -> list[SharedColumn]:
    """Return the columns that would show that files paired by position are in different orders.

    Ids are best. Without them, a few other columns of the same name are compared. `used` holds the
    label and score columns, which are left out.
    """
    left_names, right_names = (
        [name for name in table.columns if ColumnRef(name, None, role) not in used]
        for table, role in ((left, DATA), (right.table, right.file_role))
    )

    def shared_column(left_name: str, right_name: str, kind: str) -> SharedColumn:
        right_ref = ColumnRef(right_name, None, right.file_role)
        return SharedColumn(ColumnRef(left_name), right_ref, kind)

    right_ids = [name for name in right_names if _is_id_like(right, name)]
    left_sample = Sample(left)
    shared = [
        shared_column(name, right_id, "id")
        for name in (left_names if right_ids else ())
        if _is_id_like(left_sample, name)
        for right_id in right_ids
        if (left.has_header and is_same_name(name, right_id))
        or _share_values(left.sample[name], right.table.sample[right_id])
    ]
    if _ids_prove_order(shared, left) or not (left.has_header and right.table.has_header):
        return shared

    ids = {column.left.column for column in shared}
    files = [file for table in (left, right.table) for file in table.files if file.has_rows]
    candidates = [
        name
        for name in left_names
        if name in right_names and name not in ids and all(name in file.sample for file in files)
        if not vocabulary.is_known_name(name) and "rank" not in vocabulary.words(name)
    ]
    # A reordering shows best in the columns with the most distinct values.
    candidates.sort(key=lambda name: -len(set(left.sample[name])))
    pairs = [(name, name) for name in candidates[:_MAX_COMPARED_COLUMNS]]
    # pandas' unnamed index column is named "index" in a wider file, and otherwise "column 1".
    left_first, right_first = left.columns[0], right.table.columns[0]
    is_pandas_index = {left_first, right_first} == {"index", "column 1"}
    if is_pandas_index and left_first in left_names and right_first in right_names:
        pairs.append((left_first, right_first))
    for left_name, right_name in pairs:
        is_numeric = left_sample.is_numeric(left_name) and right.is_numeric(right_name)
        shared.append(shared_column(left_name, right_name, "number" if is_numeric else "text"))
    return shared


def _ids_prove_order(shared: Sequence[SharedColumn], left: Table) -> bool:
    """Return whether the files share an id that is no row counter, which would always agree."""
    return any(
        column.kind == "id" and not Sample(left).is_counter(column.left.column) for column in shared
    )


def _is_id_like(sample: Sample, column: str) -> bool:
    """Return whether a column is named like an id, or is unique and not a measurement."""
    cells = sample.table.sample[column]
    if sample.table.has_header or not all(map(is_integer_text, cells)):
        if vocabulary.is_id(column):
            return True
        if (
            sample.is_numeric(column)
            or vocabulary.is_bookkeeping(column)
            or vocabulary.is_known_name(column)
        ):
            return False
    return len(set(cells)) == len(cells) > 2


def _share_values(left_cells: Sequence[str], right_cells: Sequence[str]) -> bool:
    """Return whether two columns seem to hold the same ids.

    Counters from 0 and from 1 overlap too, so whole numbers must all be shared.
    """
    shared = set(left_cells).intersection(right_cells)
    if all(map(is_integer_text, left_cells)):
        return len(shared) == len(left_cells) == len(right_cells)
    return len(shared) > 1


def _class_codes(joined: JoinedBlock, label: ColumnRef, code_by_class: dict[object, int]) -> Array:
    """Return a code for each row's class, the same for `yes` and `1`, or -1 for a missing label.

    New classes are added to `code_by_class`, so that two columns can share their codes.
    """
    values, codes = joined.coded(label)
    keys = [class_key(value) for value in values]
    meanings = [
        key if polarity(key) is None or (key == "-1" and "0" in keys) else polarity(key)
        for key in keys
    ]
    return np.array(
        [
            -1
            if key == ABSENT or is_missing_class(key)
            else code_by_class.setdefault(meaning, len(code_by_class))
            for key, meaning in zip(keys, meanings, strict=True)
        ],
        np.int32,
    )[codes]


def _columns_in(file_role: str, shared: Iterable[SharedColumn]) -> list[str]:
    refs = (ref for pair in shared for ref in (pair.left, pair.right))
    return [ref.column for ref in refs if ref.file_role == file_role]


def _splitting_folders(table: Table, ignored: Collection[str]) -> list[frozenset[tuple[str, str]]]:
    """Return a pool's `name=value` folders in order, without those that all its files share."""
    folders = [
        frozenset(pair for pair in partitions_of(file.name).items() if pair[0] not in ignored)
        for file in table.files
    ]
    common = frozenset.intersection(*folders)
    return list(dict.fromkeys(pairs - common for pairs in folders))
