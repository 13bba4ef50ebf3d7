"""Splitting a data set's retained rows into its runs or folds.

A scan numbers each combination of slice and run as one *cell*. Here a shuffle gives every run its
own partitions, and every row its slice. Runs that score the same rows are then put in the same
order, so that a row's effects on them can be added up. Folds have other rows, which are counted.
"""

from collections.abc import Hashable, Sequence
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rocpr_cli.engines.collect import CollectedRows
from rocpr_cli.engines.dataset import Runs
from rocpr_cli.engines.retained import Tally, sum_by_class
from rocpr_cli.inputs.cells.arrays import Arrow, texts_of, to_numpy
from rocpr_cli.inputs.cells.keys import (
    as_texts,
    buckets_of,
    checksum,
    in_same_form,
    rows_by_partition,
)
from rocpr_cli.inputs.decoding.decoder import concatenate_rows, take_rows
from rocpr_cli.inputs.detect.read_plan import ReadPlan
from rocpr_cli.inputs.join.match import KeyedRows, find_duplicates, match
from rocpr_cli.inputs.rows.slices import ID_SEPARATOR
from rocpr_cli.request.settings import FILE_COLUMN, Settings
from rocpr_cli.stats.core.rows import Rows
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.support import limits
from rocpr_cli.support.budget import Budget
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.partitions import Partitions, ShuffleOutput
from rocpr_cli.support.prose import plural, quote

_WHOLE_RUN_ROWS = 1 << 21  # a run this short is quickest as one partition, if memory allows
_WHOLE_RUN_ROW_BYTES = 250
_SAME_ROWS = "--runs needs the same rows in every run; for cross-validation, use --folds"
_DROPPED_ROWS = (
    "--drop-missing took other rows from each run, or from each of the baseline's; leave them out"
    " of all with --where"
)
_FIELD_NOUNS = {
    "positive": "label",
    "weights": "weight",
    "counts": "count",
    "slices": "slice",
    "cluster_names": "cluster",
}


class _Report(NamedTuple):
    """What the client learns of one partition of one run."""

    rows: int
    sums: Array  # as `sum_by_class` gives them
    sizes: Array  # the rows of each class in each slice
    fault: str = ""  # how it differs from the first run, with {run} and {first} for their names
    ids_differ: bool = False  # under a pairing by position
    id_checksum: int = 0


def split_runs(
    title: str, collected: CollectedRows, read_plan: ReadPlan, settings: Settings, budget: Budget
) -> tuple[CollectedRows, Runs]:
    """Return a scan's rows by slice alone, and those of each run or fold.

    Raises InputError if there is only one, or if runs do not have the same rows.
    """
    return _Splitter(title, collected, read_plan, settings, budget).split()


class _Splitter:
    """Splits the rows of each task in turn. "Run" here means a fold as well."""

    def __init__(
        self,
        title: str,
        collected: CollectedRows,
        read_plan: ReadPlan,
        settings: Settings,
        budget: Budget,
    ) -> None:
        assert collected.retained is not None
        self.title = title
        self.collected = collected
        self.retained = collected.retained
        self.read_plan = read_plan
        self.settings = settings
        self.budget = budget

        cells, first = collected.slices, len(read_plan.slice_columns)
        self.slices, self.slice_of_cell = cells.of_columns(read_plan.by, slice(first))
        runs, run_of_cell = cells.of_columns(read_plan.by, slice(first, None))
        # A run does not occur if --where left it no row.
        blocks = self.retained.get_blocks(0, False)
        cell_rows = sum(blocks.results(partial(_count_by, np.arange(len(cells)), len(cells))))
        order = runs.in_order(np.bincount(run_of_cell, cell_rows + collected.dropped[0]) > 0)
        ranks = np.full(len(runs), -1, np.int32)
        ranks[order] = np.arange(len(order))
        self.run_of_cell = ranks[run_of_cell]
        self.names = [name.replace(f"{FILE_COLUMN}=", "") for name in runs.names(order)]
        # A repeat is a pass over all the rows: a run, or a round of cross-validation.
        repeats = [runs.cells[0][number] if settings.runs else "" for number in order.tolist()]
        self.repeat_of_run = np.unique(repeats, return_inverse=True)[1]
        self.repeats = len(set(repeats))
        self._check_count(self.retained.sums(0)[0].rows + self.retained.sums(0)[1].rows)

    def _check_count(self, rows: Array) -> None:
        noun, count = self.settings.run_noun, len(self.names)
        if self.settings.folds and rows.item() <= count:
            cause = "each fold has one row, as in leave-one-out; drop --folds to pool the rows"
        elif count > limits.RUNS:
            cause = f"{count:,} {noun}s, but the limit is {limits.RUNS:,}; drop --{noun}s"
        elif count < 2 or (self.settings.folds and count == self.repeats):
            cause = f"only one {noun} ({self.names[0]}), which has no spread; drop --{noun}s"
            cause += (
                "" if self.settings.has_run_files else ", or add --pool if other files have more"
            )
        elif self.settings.folds and self.settings.baseline and self.collected.scan_stats.unpaired:
            cause = (
                f"{self.settings.baseline} has no score in the same fold for some rows; if it was"
                " split in another way, add --unpaired"
            )
        else:
            return
        raise InputError(self.title, cause)

    def split(self) -> tuple[CollectedRows, Runs]:
        collected, count = self.collected, len(self.names)
        partitions, reports, sizes = {}, {}, []
        for key in self.retained.tally.block_sizes:
            partitions[key], reports[key] = self._split_task(key)
            if isinstance(key, int):
                sizes.append(self._distinct_sizes(partitions[key], reports[key]))

        def rows_of(runs: range, cells: Array) -> CollectedRows:
            """Return the rows of these runs. `cells` are the numbers of their cells."""
            tally, selected = Tally(), {}
            tally.tasks_have_same_rows = self.retained.tally.tasks_have_same_rows
            for key, key_reports in reports.items():
                per_run = len(key_reports) // count
                positions = range(runs.start * per_run, runs.stop * per_run)
                selected[key] = partitions[key].select(positions)
                for position in positions:
                    tally.add(key, key_reports[position].rows, key_reports[position].sums)
            whole_models = {
                class_set: sums.regrouped(cells, self.slice_of_cell[cells], self.repeats)
                for class_set, sums in collected.whole_models.items()
            }
            retained = self.retained._replace(
                get_blocks=partial(_get_blocks, selected, len(runs) == 1),
                tally=tally,
                partition_rows=self._partition_rows(max(map(sum, tally.block_sizes.values()))),
            )
            return collected._replace(
                slices=self.slices,
                dropped=dropped,
                whole_models=whole_models,
                retained=retained,
                sizes=sizes,
            )

        dropped = [
            np.round(np.bincount(self.slice_of_cell, counts, len(self.slices)) / self.repeats)
            for counts in collected.dropped
        ]
        by_run = [
            rows_of(range(run, run + 1), np.flatnonzero(self.run_of_cell == run))
            for run in range(count)
        ]
        fold_rows = sum(report.sizes.sum() for report in reports[0]) / count
        if self.settings.folds and fold_rows >= sizes[0].sum():
            raise InputError(self.title, "every fold has the same rows; for those, use --runs")
        runs = Runs(self.names, by_run, self.repeats, fold_rows / sizes[0].sum())
        return rows_of(range(count), np.flatnonzero(self.run_of_cell >= 0)), runs

    def _partition_rows(self, rows: int) -> int:
        """Return the rows to aim for in a partition: all of these, if they are few enough."""
        fits = rows <= _WHOLE_RUN_ROWS and rows * _WHOLE_RUN_ROW_BYTES <= self.budget.for_rows
        is_whole = fits and self.settings.scheduler is None
        return max(self.retained.partition_rows, rows if is_whole else 1)

    def _split_task(self, key: Hashable) -> tuple[Partitions[Rows], list[_Report]]:
        """Return one task's rows as equally many partitions for each run, and a report on each."""
        count, share_rows = len(self.names), self.settings.runs_share_rows
        count_by_run = partial(_count_by, self.run_of_cell, count)
        block_sizes = np.array(list(self.retained.get_blocks(key, False).results(count_by_run)))
        run_sizes, is_by_id = block_sizes.sum(0), self.read_plan.id_use == "pair"
        if not run_sizes.all():
            raise InputError(
                self.title, f"every row of {self.names[run_sizes.argmin()]} is dropped"
            )
        if not is_by_id:
            self._check_sizes(run_sizes)

        # To count their distinct ids, the same partition of every fold is read at once.
        is_hashed = is_by_id or bool(self.read_plan.ids and not share_rows)
        rows = int(run_sizes.sum() if is_hashed and not share_rows else run_sizes.max())
        per_run = max(ceil(rows / self._partition_rows(rows)), 1)
        route = _Route(
            self.run_of_cell,
            self.slice_of_cell if self.read_plan.slice_columns else None,
            count,
            per_run,
            None if is_hashed else max(ceil(rows / per_run), 1),
        )
        offsets = list(block_sizes.cumsum(0) - block_sizes)
        is_first = [index == 0 for index in range(len(offsets))]
        outputs = self.retained.get_blocks(key, True).map(route.split, offsets, is_first)
        unaligned = outputs.shuffle(count * per_run).map(concatenate_rows)
        del outputs

        first_run = [*range(per_run)] * count
        firsts = unaligned.select(first_run) if share_rows else [None] * len(unaligned)
        must_check_ids = [
            is_by_id and (not share_rows or index < per_run) for index in range(len(unaligned))
        ]
        check = partial(_check_partition, is_by_id, len(self.slices), keeps_ids=not share_rows)
        partitions, report_partitions = unaligned.split(2, check, firsts, must_check_ids)
        reports = report_partitions.values()
        self._raise_faults(reports, per_run)
        return partitions, reports

    def _check_sizes(self, run_sizes: Array) -> None:
        """Refuse repeats that differ in size, since without ids nothing shows what each lacks."""
        sizes = np.bincount(self.repeat_of_run, run_sizes)[self.repeat_of_run]
        if (sizes == sizes[0]).all():
            return
        run = int((sizes != sizes[0]).argmax())
        names, advice = [self.names[run], self.names[0]], _SAME_ROWS
        if self.settings.folds:
            names = [name.partition(",")[0] for name in names]
            advice = "add --id, so that the distinct rows can be counted"
        sizes_text = (
            f"{names[0]} has {plural(sizes[run], 'row')} but {names[1]} has {sizes[0]:,.0f}"
        )
        raise self._error(f"{sizes_text}; {advice}")

    def _error(self, cause: str) -> InputError:
        """Return the error for runs whose rows differ, which may be because some were dropped."""
        if any(self.collected.scan_stats.missing.values()):
            cause = cause.replace(_SAME_ROWS, _DROPPED_ROWS)
        return InputError(self.title, cause)

    def _raise_faults(self, reports: Sequence[_Report], per_run: int) -> None:
        """Raise InputError for the first run whose rows are not those of the first."""
        by_run = [reports[start : start + per_run] for start in range(0, len(reports), per_run)]
        checksums = [sum(report.id_checksum for report in run) % 2**64 for run in by_run]
        for name, run, id_checksum in zip(self.names, by_run, checksums, strict=True):
            faults = [report.fault for report in run if report.fault]
            if any(report.ids_differ for report in run):
                column = self.read_plan.ids[0].column
                if id_checksum == checksums[0]:
                    faults = [f"{{run}} is in another order than {{first}}; add --id {column}"]
                elif self.read_plan.id_use == "check":
                    faults = [f"{{run}} and {{first}} differ in {quote(column)}; {_SAME_ROWS}"]
            for fault in faults[:1]:
                raise self._error(
                    fault.replace("{first}", self.names[0], 1).replace("{run}", name, 1)
                )

    def _distinct_sizes(self, partitions: Partitions[Rows], reports: Sequence[_Report]) -> Array:
        """Return the rows of each class in each slice, counting a row that recurs once."""
        sizes: Array = np.sum([report.sizes for report in reports], axis=0) / self.repeats
        if self.settings.runs_share_rows or not self.read_plan.ids:
            return sizes
        per_run = len(reports) // len(self.names)
        groups = partitions.grouped(
            [range(index, len(reports), per_run) for index in range(per_run)]
        )
        by_group = list(groups.results(partial(_count_distinct, len(self.slices))))
        distinct = _Distinct._make(np.sum(column, axis=0) for column in zip(*by_group, strict=True))
        ids_recur = (
            distinct.recurrences > (self.repeats - 1) * distinct.ids and not distinct.clashes
        )
        column = self.read_plan.ids[0].column
        if self.read_plan.id_use == "pair" or (ids_recur and self.settings.cluster):
            return distinct.sizes
        if ids_recur:
            raise InputError(
                self.title,
                f"the values of {quote(column)} recur in several folds, as in repeated"
                f" cross-validation; add --id {column}, so that each counts once",
            )
        return sizes


def _get_blocks(
    partitions: dict[Hashable, Partitions[Rows]], may_free: bool, key: Hashable, is_last_read: bool
) -> Partitions[Rows]:
    return partitions[key].consume() if is_last_read and may_free else partitions[key]


def _count_by(number_of_cell: Array, count: int, rows: Rows) -> Array:
    assert rows.slices is not None
    return np.bincount(number_of_cell.take(rows.slices), minlength=count)


class _Route(NamedTuple):
    """Sends each row to a partition of its run: by its id, or else by its position in the run."""

    run_of_cell: Array
    slice_of_cell: Array | None
    runs: int
    per_run: int  # partitions
    step: int | None  # the rows in each, or None to go by id

    def split(self, rows: Rows, offsets: Array, is_first: bool) -> ShuffleOutput:
        """Split a block, given the rows of each run before it. The first sends empty pieces too."""
        assert rows.slices is not None
        runs = self.run_of_cell.take(rows.slices)
        destinations = runs * self.per_run
        if self.per_run > 1 and self.step is None:
            destinations += buckets_of(rows.ids) % self.per_run
        elif self.per_run > 1:
            for offset, positions in zip(offsets, rows_by_partition(runs, self.runs), strict=True):
                destinations[positions] += (offset + np.arange(len(positions))) // self.step
        slices = None if self.slice_of_cell is None else self.slice_of_cell.take(rows.slices)
        rows = rows._replace(slices=slices)
        return ShuffleOutput(
            rows
            if len(positions) == len(runs) > 0
            else take_rows(rows, positions)
            if len(positions) or is_first
            else None
            for positions in rows_by_partition(destinations, self.runs * self.per_run)
        )


def _check_partition(
    is_by_id: bool,
    slice_count: int,
    rows: Rows,
    first: Rows | None,
    must_check_ids: bool,
    keeps_ids: bool,
) -> tuple[Rows, _Report]:
    """Put a run's rows in the order of the `first` run's, if that is given, and report on them."""
    fault, ids_differ, id_checksum = "", False, 0
    if must_check_ids and (duplicates := find_duplicates(_keyed(rows))).total:
        fault = f"{{run}} has ids on several rows ({duplicates}); add another --id column, or --by"
    elif first is not None:
        ids_differ = rows.ids is not None and not _are_equal(rows.ids, first.ids)
        if is_by_id and ids_differ:
            rows, fault = _in_order_of(first, rows)
        elif rows.ids is not None and not is_by_id:
            id_checksum = checksum(rows.ids)
        fault = fault or _first_difference(rows, first, is_by_id)
    sizes = _class_sizes(rows, slice_count)
    report = _Report(
        len(rows.keys), sum_by_class(rows), sizes, fault, ids_differ and not is_by_id, id_checksum
    )
    return rows if keeps_ids else rows._replace(ids=None), report


def _keyed(rows: Rows) -> KeyedRows:
    return KeyedRows([rows.ids], np.arange(len(rows.keys)), np.ones(len(rows.keys), bool))


def _are_equal(left: Arrow, right: Arrow) -> bool:
    left, right = in_same_form([left, right])
    return bool(left.equals(right))


def _in_order_of(first: Rows, rows: Rows) -> tuple[Rows, str]:
    """Return the rows in the order of the first run's ids, or else why they cannot be."""
    pairs, stats = match(_keyed(first), _keyed(rows))
    if stats.right_duplicates.total:
        return rows, f"{{run}} has ids on several rows ({stats.right_duplicates})"
    for ids, lacks in (
        (stats.left_only, "{run} lacks rows that {first} has"),
        (stats.right_only, "{first} lacks rows that {run} has"),
    ):
        if ids.total:
            return rows, f"{lacks} ({ids}); {_SAME_ROWS}"
    return take_rows(rows, pairs.partners), ""


def _first_difference(rows: Rows, first: Rows, is_by_id: bool) -> str:
    """Describe how paired rows differ in anything but their scores, or return ""."""
    for field, noun in _FIELD_NOUNS.items():
        ours, theirs = getattr(rows, field), getattr(first, field)
        if isinstance(ours, pa.Array):
            differs = to_numpy(pc.not_equal(*in_same_form([ours, theirs])), bool)
        else:
            differs = np.asarray(ours != theirs)
        if differs.any() and is_by_id:
            (key,) = texts_of(as_texts(rows.ids.slice(int(differs.argmax()), 1)))
            row_id = quote(key.replace(ID_SEPARATOR, "/"))
            return f"{row_id} has another {noun} in {{run}} than in {{first}}; {_SAME_ROWS}"
        if differs.any():
            return (
                f"row by row, {{run}} and {{first}} differ in their {noun}s; if only their order"
                f" differs, add --id. Otherwise, {_SAME_ROWS}"
            )
    return ""


def _class_sizes(rows: Rows, slice_count: int) -> Array:
    """Return the positives and the negatives of each slice, as a 2 × slices array."""
    if rows.slices is None:
        return sum_by_class(rows._replace(weights=None))[:, :1]
    codes = np.where(rows.positive, 0, slice_count) + rows.slices
    return np.bincount(codes, rows.counts, 2 * slice_count).reshape(2, -1)


class _Distinct(NamedTuple):
    """The ids of all folds together."""

    sizes: Array  # as `_class_sizes` gives them, with each id once
    ids: int
    recurrences: int
    clashes: int  # signs that the ids name no row: one recurs within a fold, or with another label


def _count_distinct(slice_count: int, by_fold: list[Rows]) -> _Distinct:
    rows = concatenate_rows(by_fold)
    codes = to_numpy(rows.ids.dictionary_encode().indices, np.int32)
    firsts = np.unique(codes, return_index=True)[1]
    clashes = sum(len(fold.ids) - len(fold.ids.unique()) for fold in by_fold)
    clashes += int(np.count_nonzero(rows.positive != rows.positive[firsts][codes]))
    sizes = _class_sizes(take_rows(rows, firsts), slice_count)
    return _Distinct(sizes, len(firsts), len(codes) - len(firsts), clashes)
