"""Turn the cells of a block into validated rows, following a `ReadPlan`.

Every format and every join comes through here: a `JoinedBlock` goes in, and a `DecodedBlock` comes
out for an engine to collect and sort.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rocpr_cli.inputs.cells.arrays import Array, Arrow, from_numpy, to_numpy
from rocpr_cli.inputs.cells.classes import (
    ClassCount,
    add_counts,
    class_key,
    is_missing_class,
    is_unknown_to_weka,
    predicted_key,
    requested_class_keys,
)
from rocpr_cli.inputs.cells.keys import as_keys, in_same_form
from rocpr_cli.inputs.cells.numbers import MAX_EXACT_INTEGER, is_missing
from rocpr_cli.inputs.cells.refs import DATA, ColumnRef
from rocpr_cli.inputs.cells.spelling import comparable_texts
from rocpr_cli.inputs.decoding import row_checks
from rocpr_cli.inputs.decoding.findings import ScanStats
from rocpr_cli.inputs.decoding.scores import ScoreReader
from rocpr_cli.inputs.detect.read_plan import ReadPlan
from rocpr_cli.inputs.detect.tasks import BinaryTask
from rocpr_cli.inputs.files.revisions import NotOneHot, RevisionNeeded
from rocpr_cli.inputs.rows.features import read_features
from rocpr_cli.inputs.rows.joined_block import ABSENT, JoinedBlock, intersect_masks
from rocpr_cli.inputs.rows.slices import BlockSlices, row_keys, slice_codes
from rocpr_cli.inputs.rows.where import passing_rows
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.columns import concatenate, map_columns, take
from rocpr_cli.stats.core.rows import Rows
from rocpr_cli.support import limits
from rocpr_cli.support.prose import quote

# The kind of a row's label, for one task. Rows from _MISSING up are left out.
_NEGATIVE = 0
_POSITIVE = 1
_MISSING = 2
_OTHER = 3  # a class that neither --positive nor --negative names


class DecodedBlock(NamedTuple):
    """The validated rows of one block. Each list has an item for each task of the plan.

    Attributes
    ----------
    all_rows : Rows
        Every row of the `JoinedBlock`, usable or not. Here `positive`, `keys` and `baseline` are
        matrices of tasks × rows. Keys stay 32-bit if all the scores are stored so.
    rows : list of Rows
        The rows that the task can use.
    taken : list of (array of int or None)
        The positions of those rows in the `JoinedBlock`, or None if every row is usable.
    dropped : list of (array or None)
        How many rows each of `slices` lost to a missing value or to being of neither class, with
        `--count` applied. None if every row is usable.
    slices : BlockSlices
        The block's own slices, which `Rows.slices` indexes. `SliceNumbering` gives them numbers
        that hold across blocks.
    scan_stats : ScanStats
        The counts and warnings from this block.
    input_rows : int
        The number of input rows that the block was made from, before a join dropped any.
    places : array of int or None
        The position of each row of the `JoinedBlock` among those input rows, or None if they are
        the same rows.
    """

    all_rows: Rows
    rows: list[Rows]
    taken: list[Array | None]
    dropped: list[Array | None]
    slices: BlockSlices
    scan_stats: ScanStats
    input_rows: int
    places: Array | None

    def class_scores(self, tasks: Sequence[int]) -> Rows:
        """Return the rows that a model's adjacent `tasks` can all use, laid out as `all_rows`."""
        span, all_rows = slice(tasks[0], tasks[-1] + 1), self.all_rows
        matrices = take((all_rows.positive, all_rows.keys, all_rows.baseline), span)
        shared = all_rows._replace(positive=None, keys=None, baseline=None)  # type: ignore[arg-type]
        if subsets := [taken for taken in self.taken[span] if taken is not None]:
            common = reduce(_intersection, subsets)
            matrices = map_columns(lambda matrix: matrix[:, common], matrices)
            shared = take_rows(shared, common)
        return shared._replace(positive=matrices[0], keys=matrices[1], baseline=matrices[2])


def _intersection(left: Array, right: Array) -> Array:
    return left if np.array_equal(left, right) else np.intersect1d(left, right)


def take_rows(rows: Rows, index: Array) -> Rows:
    """Return the rows at `index`, in both the numpy and the Arrow columns."""
    taken = {field: keys.take(from_numpy(index)) for field, keys in _arrow_columns(rows).items()}
    return take(rows, index)._replace(**taken)


def _arrow_columns(rows: Rows) -> dict[str, Arrow]:
    columns = {"cluster_names": rows.cluster_names, "ids": rows.ids}
    return {field: keys for field, keys in columns.items() if keys is not None}


def concatenate_rows(pieces: Iterable[Rows | None]) -> Rows:
    """Join the pieces end to end, with 64-bit keys. Any None is skipped, but not all may be."""
    present = [piece for piece in pieces if piece is not None]
    rows = concatenate(present).with_wide_keys()
    for field in _arrow_columns(rows) if len(present) > 1 else ():
        keys = in_same_form([getattr(piece, field) for piece in present])
        rows = rows._replace(**{field: pa.concat_arrays(keys)})
    return rows


class _TaskCells(NamedTuple):
    """What one task reads from a block, for every row."""

    positive: Array
    scores: Array
    baseline: Array | None
    usable: Array | None  # a mask, or None if every row is


class _Labels(NamedTuple):
    """A label column in one block. Each distinct text, such as `1` or `1.0`, has a code."""

    codes: Array  # by row
    sizes: Array  # by code, the number of kept rows
    spellings: dict[str, list[int]]  # by class key, the codes of its spellings
    kinds: Array  # by code, before a task is applied: any class is _NEGATIVE
    are_all_classes: bool  # no kept row lacks a label

    def is_positive(self, task: BinaryTask) -> Array:
        """Return a mask of the task's positive rows."""
        wanted = self._codes_of(task.positive)
        return self.codes == wanted[0] if len(wanted) == 1 else np.isin(self.codes, wanted)

    def kinds_in(self, task: BinaryTask) -> Array:
        """Return each code's kind for the task, visiting only the classes that it names."""
        kinds = self.kinds.copy()
        if task.negative is not None:
            kinds[kinds == _NEGATIVE] = _OTHER
            kinds[self._codes_of(task.negative)] = _NEGATIVE
        kinds[self._codes_of(task.positive)] = _POSITIVE
        return kinds

    def _codes_of(self, classes: frozenset[str]) -> list[int]:
        return [code for key in classes for code in self.spellings.get(key, ())]


class Decoder:
    """Filters the rows of one block, and checks and converts every cell that the plan needs.

    Construction applies `--where` and reads the weights and labels, which all tasks share. `decode`
    then reads the scores. Rows that are filtered out, or have a weight of 0, need not be valid.

    Parameters
    ----------
    block : JoinedBlock
        The cells to decode.
    read_plan : ReadPlan
        The columns and tasks. With an outline, which has no tasks, the classes are only counted.
    settings : Settings
        The run's options, for `--positive`, `--negative` and `--drop-missing`.

    Attributes
    ----------
    kept : array of bool or None
        The rows that pass the filters and have a weight and count above 0. None means all.
    scan_stats : ScanStats
        The counts and warnings so far.

    Raises
    ------
    InputError
        At an invalid cell, with its file and line.
    RevisionNeeded
        If a row contradicts what the plan assumed, so that the file must be planned again.
    """

    def __init__(self, block: JoinedBlock, read_plan: ReadPlan, settings: Settings) -> None:
        self.block = block
        self.read_plan = read_plan
        self.settings = settings
        self.scan_stats = ScanStats()
        self.kept: Array | None = None
        if not block.is_filtered:
            self.kept = passing_rows(block, read_plan.where, self.scan_stats.conditions)
        if self.kept is not None:
            self.scan_stats.filtered = block.rows - int(np.count_nonzero(self.kept))
        self.weights = self._read_weights(read_plan.weight)
        self.counts = self._read_weights(read_plan.counts)
        for amounts in (self.weights, self.counts):
            if amounts is not None and not amounts.all():
                self.scan_stats.zero_weight_rows += int(
                    np.count_nonzero(intersect_masks(amounts == 0, self.kept))
                )
                self.kept = intersect_masks(amounts != 0, self.kept)
        self.scores = ScoreReader(block, read_plan, settings.drop_missing, self.scan_stats)
        self.labels = {label: self._read_labels(label) for label in read_plan.labels}

    def _read_weights(self, ref: ColumnRef | None) -> Array | None:
        """Return the checked column of weights or counts, or None if the run has none."""
        if ref is None:
            return None
        values = self.block.numbers(ref).values
        if (is_absent := self.block.absent(ref)) is not None:
            values = np.where(is_absent, 1.0, values)  # such a row is about to be dropped
        is_valid = (values >= 0) & (values < np.inf)
        rule = "a weight: a finite number, 0 or more"
        if ref == self.read_plan.counts:
            is_valid &= (values == np.floor(values)) & (values < MAX_EXACT_INTEGER)
            rule = "a count: a whole number, 0 or more (for fractions, use --weight)"
        self.block.refuse(
            ref,
            intersect_masks(~is_valid, self.kept),
            f"{{}} in column {quote(ref.column)} is not {rule}",
        )
        return values

    def _read_labels(self, label: ColumnRef) -> _Labels:
        """Read a label column, and count its classes in `scan_stats`."""
        if grading := self.read_plan.grading:
            values, codes = grading.coded(self.block, label, self.kept)
        else:
            values, codes = self.block.coded(label)
        kept_codes = codes if self.kept is None else codes[self.kept]
        if len(values) == 2:  # the usual case, and quicker than bincount
            second_size = np.count_nonzero(kept_codes)
            sizes = np.array([len(kept_codes) - second_size, second_size])
        else:
            sizes = np.bincount(kept_codes, minlength=len(values))
        if np.count_nonzero(sizes) > limits.CLASSES:
            cause = (
                f"column {quote(label.column)} has over {limits.CLASSES:,} classes; is --label"
                " right?"
            )
            raise self.block.error(label, 0, cause)
        requested = requested_class_keys(self.settings.positive, self.settings.negative)
        requested |= self.read_plan.scored_missing_words
        class_counts = self.scan_stats.classes[label] = {}
        spellings: dict[str, list[int]] = {}
        kinds = np.full(len(values), _MISSING, np.int8)
        for code, (value, size) in enumerate(zip(values, sizes.tolist(), strict=True)):
            if (
                value != ABSENT
                and size
                and not is_missing_class(key := class_key(value), requested)
            ):
                add_counts(class_counts, {key: ClassCount(value, size)})
                spellings.setdefault(key, []).append(code)
                kinds[code] = _NEGATIVE
            elif self.settings.negative is not None and is_unknown_to_weka(class_key(value)):
                kinds[code] = _OTHER
        return _Labels(codes, sizes, spellings, kinds, not sizes[kinds >= _MISSING].any())

    def decode(self) -> DecodedBlock:
        """Decode the block for every task."""
        block_slices, slices = slice_codes(self.block, self.read_plan.by, self.kept)
        tasks = self.read_plan.tasks
        cluster_names, lacks_cluster = self._read_clusters()
        by_task = [self._read_task(task, lacks_cluster) for task in tasks]
        positive = np.array([cells.positive for cells in by_task])
        keys = _key_matrix([cells.scores for cells in by_task], [task.is_lower for task in tasks])
        baseline = None
        if baselines := [cells.baseline for cells in by_task if cells.baseline is not None]:
            baseline = _key_matrix(baselines, [task.is_baseline_lower for task in tasks])
        ids, features = self._read_runs(), self._read_features()
        prices = self._read_prices(by_task)
        shared = self.weights, self.counts, slices, cluster_names, ids, features, prices

        source, places = self.block.sources[DATA]
        all_rows = Rows(positive, keys, baseline, *shared)
        decoded = DecodedBlock(
            all_rows, [], [], [], block_slices, self.scan_stats, source.rows, places
        )
        for index, (task, cells) in enumerate(zip(tasks, by_task, strict=True)):
            rows = Rows(
                positive[index], keys[index], None if baseline is None else baseline[index], *shared
            )
            taken = None if cells.usable is None else cells.usable.nonzero()[0]
            decoded.rows.append(rows if taken is None else take_rows(rows, taken))
            decoded.taken.append(taken)
            decoded.dropped.append(self._count_dropped(task, rows, cells.usable, len(block_slices)))

        if self.read_plan.is_one_hot and tasks:
            self._check_one_hot()
        if (check := self.read_plan.stack_check).suspects:
            labels = self.labels[self.read_plan.labels[0]]
            key_by_code = {code: key for key, codes in labels.spellings.items() for code in codes}
            classes = [key_by_code.get(code, "") for code in range(len(labels.kinds))]
            evidence = check.evidence(self.block, classes, labels.codes, self.kept)
            self.scan_stats.stack_evidence = evidence
        return decoded

    def _read_clusters(self) -> tuple[Arrow | None, Array | None]:
        """Return each row's cluster and a mask of the blank ones, or None without `--cluster`."""
        if (cluster := self.read_plan.cluster) is None:
            return None, None
        import pyarrow.compute as pc

        names = comparable_texts(self.block.text(cluster))
        self.scan_stats.warnings.update(
            row_checks.missing_cluster_warnings(cluster, names, self.kept)
        )
        return as_keys(names), to_numpy(pc.binary_length(names), np.int64) == 0

    def _read_runs(self) -> Arrow | None:
        """Refuse a row with no run or fold. Return any keys that identify the rows."""
        read_plan, block = self.read_plan, self.block
        for flag, ref in zip(self.settings.run_columns, read_plan.runs, strict=False):
            values, codes = block.coded(ref)
            if any(is_blank := list(map(is_missing, values))):
                cause = f"no value in column {quote(ref.column)}, which {flag} needs in every row"
                block.refuse(ref, intersect_masks(np.array(is_blank)[codes], self.kept), cause)
        if not read_plan.ids:
            return None
        keys, lacks_id = row_keys(block, read_plan.ids, read_plan.slice_columns, self.kept)
        if read_plan.id_use == "pair" and not block.is_filtered:  # a join has checked its own
            cause = f"no id in column {quote(read_plan.ids[0].column)}"
            block.refuse(read_plan.ids[0], intersect_masks(lacks_id, self.kept), cause)
        return keys

    def _read_features(self) -> Array | None:
        if not self.read_plan.features:
            return None
        sizes = np.ones(self.block.rows) if self.counts is None else self.counts
        sizes = sizes if self.kept is None else np.where(self.kept, sizes, 0)
        features, self.scan_stats.feature_words = read_features(
            self.block, self.read_plan.features, sizes
        )
        return features

    def _read_prices(self, by_task: Sequence[_TaskCells]) -> Array | None:
        """Return rows × price columns. A price must be valid only in the class that it is for."""
        columns = []
        for name, ref in zip(self.settings.price_columns, self.read_plan.prices, strict=True):
            values = self.block.numbers(ref).values
            is_valid = (values >= 0) & (values < np.inf)
            points = self.settings.cost_points
            of_negatives, of_positives = (
                any(point.prices[side] == name for point in points) for side in range(2)
            )
            cause = f"{{}} in column {quote(ref.column)} is not a price: a bare number, 0 or more"
            for cells in () if is_valid.all() else by_task:
                is_wrong = ~is_valid & np.where(cells.positive, of_positives, of_negatives)
                self.block.refuse(ref, intersect_masks(is_wrong, cells.usable), cause)
            columns.append(np.where(is_valid, values, 0))
        return np.stack(columns, axis=1) if columns else None

    def _read_task(self, task: BinaryTask, lacks_cluster: Array | None) -> _TaskCells:
        """Read and check the labels and scores of one task."""
        labels, usable = self.labels[task.label], self.kept
        if self.read_plan.asks_if_correct:
            positive = self._is_correct(task.label)
        else:
            positive = labels.is_positive(task)
        if task.negative is not None or not labels.are_all_classes:
            kinds = labels.kinds_in(task)
            if labels.sizes[kinds >= _MISSING].any():
                lacks_label = intersect_masks(kinds[labels.codes] == _MISSING, usable)
                self.scores.refuse_missing(task.label, lacks_label, "label")
                usable = intersect_masks(kinds[labels.codes] < _MISSING, usable)

        scores, usable = self.scores.read(task.score, task, usable)
        if task.negative is not None and not self.read_plan.grading:
            self._check_stray_rows(task, (kinds == _OTHER) & (labels.sizes == 1), scores)

        baseline = None
        if task.baseline is not None:
            usable_before = self.block.rows if usable is None else np.count_nonzero(usable)
            baseline, usable = self.scores.read(task.baseline, task, usable)
            if usable is not None and task is self.read_plan.tasks[0]:
                self.scan_stats.unpaired = int(usable_before - np.count_nonzero(usable))
        if self.read_plan.cluster and lacks_cluster is not None:
            is_blank = intersect_masks(lacks_cluster, usable)
            self.block.refuse(self.read_plan.cluster, is_blank, "no value in the --cluster column")
        return _TaskCells(positive, scores, baseline, usable)

    def _count_dropped(
        self, task: BinaryTask, rows: Rows, usable: Array | None, slice_count: int
    ) -> Array | None:
        """Return how many rows each slice lost, and add the totals to `scan_stats`."""
        if usable is None:
            self.scan_stats.used[task.score] = self.block.rows
            return None
        labels = self.labels[task.label]
        lost = intersect_masks(~usable, self.kept).nonzero()[0]
        of_other_classes = int(labels.sizes[labels.kinds_in(task) == _OTHER].sum())
        self.scan_stats.used[task.score] = int(np.count_nonzero(usable))
        self.scan_stats.missing[task.score] = len(lost) - of_other_classes
        return np.bincount(
            np.zeros_like(lost) if rows.slices is None else rows.slices[lost],
            None if rows.counts is None else rows.counts[lost],
            slice_count,
        )

    def _check_one_hot(self) -> None:
        """Raise `RevisionNeeded` if a fully labelled row has several positive labels, or none."""
        tasks = {task.label: task for task in self.read_plan.tasks}
        kinds = np.array(
            [labels.kinds_in(tasks[label])[labels.codes] for label, labels in self.labels.items()]
        )
        is_labelled = intersect_masks(kinds.max(0) < _MISSING, self.kept)
        if (is_labelled & (np.count_nonzero(kinds == _POSITIVE, axis=0) != 1)).any():
            raise RevisionNeeded(NotOneHot())

    def _check_stray_rows(self, task: BinaryTask, is_lone: Array, scores: Array) -> None:
        """Add a stop for a row that may be the title of another table.

        `is_lone` marks the label codes that have one row, and that `--negative` leaves out.
        """
        if is_lone.any():
            is_stray = intersect_masks(
                is_lone[self.labels[task.label].codes] & np.isnan(scores), self.kept
            )
            self.scan_stats.warnings.update(
                row_checks.stray_row_stops(self.block, task.label, is_stray)
            )

    def _is_correct(self, label: ColumnRef) -> Array:
        """Return a mask of the rows whose predicted class is their label."""
        assert self.read_plan.predicted is not None
        number_by_key: dict[str, int] = {}  # shared, so that the two columns can be compared

        def class_numbers(ref: ColumnRef) -> Array:
            names, codes = self.block.coded(ref)
            keys = map(predicted_key, names)
            numbers = [number_by_key.setdefault(key, len(number_by_key)) for key in keys]
            by_row: Array = np.array(numbers)[codes]
            return by_row

        is_correct: Array = class_numbers(label) == class_numbers(self.read_plan.predicted)
        return is_correct


def _key_matrix(by_task: Sequence[Array], are_lower: Sequence[bool]) -> Array:
    """Return each task's scores as sort keys, in a matrix of tasks × rows."""
    is_narrow = all(scores.dtype == np.float32 for scores in by_task)
    keys = np.empty(
        (len(by_task), len(by_task[0]) if by_task else 0), np.float32 if is_narrow else float
    )
    with np.errstate(invalid="ignore"):  # a signalling NaN is as missing as any other
        for row, scores, is_lower in zip(keys, by_task, are_lower, strict=True):
            (np.add if is_lower else np.subtract)(
                0.0, scores, out=row
            )  # as `to_keys`, with no copy
    return keys
