"""From cells to validated rows. Every format and every join comes through here."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rocpr_cli.inputs.cells.arrays import Array, Arrow, from_numpy, to_numpy
from rocpr_cli.inputs.cells.classes import (
    ClassCount,
    add_counts,
    class_key,
    is_no_class,
    is_unknown_to_weka,
    predicted_key,
    typed_keys,
)
from rocpr_cli.inputs.cells.keys import alike, as_keys
from rocpr_cli.inputs.cells.numbers import WHOLE_DOUBLES
from rocpr_cli.inputs.cells.refs import DATA, ColumnRef
from rocpr_cli.inputs.cells.spelling import comparable
from rocpr_cli.inputs.decoding import row_checks
from rocpr_cli.inputs.decoding.findings import ScanStats
from rocpr_cli.inputs.decoding.scores import ScoreReader
from rocpr_cli.inputs.detect.read_plan import ReadPlan
from rocpr_cli.inputs.detect.tasks import BinaryTask
from rocpr_cli.inputs.files.revisions import NotOneHot, RevisionNeeded
from rocpr_cli.inputs.rows.slices import BlockSlices, slice_codes
from rocpr_cli.inputs.rows.view import ABSENT, JoinedBlock, both
from rocpr_cli.inputs.rows.where import matching
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.columns import concatenate, take
from rocpr_cli.stats.core.rows import Rows
from rocpr_cli.stats.core.sorting import to_keys
from rocpr_cli.support import limits
from rocpr_cli.support.prose import quote

# What a row is to a task. The last two are left out.
_NEGATIVE = 0
_POSITIVE = 1
_MISSING = 2
_OTHER = 3


class DecodedBlock(NamedTuple):
    """The validated rows of one block. Each list has an item for each task of the plan."""

    rows: list[Rows]
    taken: list[Array | None]  # the rows' positions in the view, unless that is all of them
    dropped: list[Array | None]  # how many rows were left out of each of the block's slices
    slices: BlockSlices
    scan_stats: ScanStats
    input_rows: int  # that it was made from
    places: Array | None  # of the view's rows among those, unless they are the same


def take_rows(rows: Rows, index: Array) -> Rows:
    """Return the rows at `index`, in every column, be it numpy's or Arrow's."""
    if rows.cluster_names is not None:
        rows = rows._replace(cluster_names=rows.cluster_names.take(from_numpy(index)))
    return take(rows, index)


def concatenate_rows(pieces: Iterable[Rows | None]) -> Rows:
    """Join the pieces end to end. At least one of them is not None."""
    present = [piece for piece in pieces if piece is not None]
    rows = concatenate(present)
    if len(present) > 1 and rows.cluster_names is not None:
        names = alike([piece.cluster_names for piece in present])
        return rows._replace(cluster_names=pa.concat_arrays(names))
    return rows


class _Labels(NamedTuple):
    """A label column in one block. A code stands for one spelling of a label."""

    codes: Array  # by row
    sizes: Array  # by code, the rows that are kept
    spellings: dict[str, list[int]]  # by class, its codes
    kinds: Array  # by code, _NEGATIVE for a class and _MISSING for none

    def kinds_in(self, task: BinaryTask) -> Array:
        """By code, what such a row is to the task. It looks only at the classes that it names."""
        kinds = self.kinds.copy()
        if task.negative is not None:
            kinds[kinds == _NEGATIVE] = _OTHER
            kinds[self._codes_of(task.negative)] = _NEGATIVE
        kinds[self._codes_of(task.positive)] = _POSITIVE
        return kinds

    def _codes_of(self, classes: frozenset[str]) -> list[int]:
        return [code for key in classes for code in self.spellings.get(key, ())]


class Decoder:
    """Filters the rows of a view, checks every cell that the plan needs, and gives a `DecodedBlock`."""

    def __init__(self, view: JoinedBlock, read_plan: ReadPlan, settings: Settings) -> None:
        self.view = view
        self.read_plan = read_plan
        self.settings = settings
        self.scan_stats = ScanStats()
        self.kept: Array | None = None  # None keeps every row
        if not view.is_filtered:
            self.kept = matching(view, read_plan.where, self.scan_stats.conditions)
        if self.kept is not None:
            self.scan_stats.filtered = view.rows - int(np.count_nonzero(self.kept))
        self.weights = self._amounts(read_plan.weight)
        self.counts = self._amounts(read_plan.counts)
        for amounts in (self.weights, self.counts):
            if amounts is not None and not amounts.all():
                self.scan_stats.weightless += int(np.count_nonzero(both(amounts == 0, self.kept)))
                self.kept = both(amounts != 0, self.kept)
        self.scores = ScoreReader(view, read_plan, settings.drop_missing, self.scan_stats)
        self.labels = {label: self._classes(label) for label in read_plan.labels}

    def _amounts(self, ref: ColumnRef | None) -> Array | None:
        if ref is None:
            return None
        values = self.view.numbers(ref).values
        if (is_absent := self.view.absent(ref)) is not None:
            values = np.where(is_absent, 1.0, values)  # such a row is about to be dropped
        is_valid = (values >= 0) & (values < np.inf)
        rule = "a weight: a finite number, 0 or more"
        if ref == self.read_plan.counts:
            is_valid &= (values == np.floor(values)) & (values < WHOLE_DOUBLES)
            rule = "a count: a whole number, 0 or more (for fractions, use --weight)"
        self.view.refuse(
            ref, both(~is_valid, self.kept), f"{{}} in column {quote(ref.column)} is not {rule}"
        )
        return values

    def _classes(self, label: ColumnRef) -> _Labels:
        if grading := self.read_plan.grading:
            values, codes = grading.coded(self.view, label, self.kept)
        else:
            values, codes = self.view.coded(label)
        counted = codes if self.kept is None else codes[self.kept]
        if len(values) == 2:
            seconds = np.count_nonzero(counted)
            sizes = np.array([len(counted) - seconds, seconds])
        else:
            sizes = np.bincount(counted, minlength=len(values))
        if np.count_nonzero(sizes) > limits.CLASSES:
            cause = (
                f"column {quote(label.column)} has over {limits.CLASSES:,} classes; is --label"
                " right?"
            )
            raise self.view.error(label, 0, cause)
        requested = typed_keys(self.settings.positive, self.settings.negative)
        class_counts = self.scan_stats.classes[label] = {}
        spellings: dict[str, list[int]] = {}
        kinds = np.full(len(values), _MISSING, np.int8)
        for code, (value, size) in enumerate(zip(values, sizes.tolist(), strict=True)):
            if value != ABSENT and size and not is_no_class(key := class_key(value), requested):
                add_counts(class_counts, {key: ClassCount(value, size)})
                spellings.setdefault(key, []).append(code)
                kinds[code] = _NEGATIVE
            elif self.settings.negative is not None and is_unknown_to_weka(class_key(value)):
                kinds[code] = _OTHER
        return _Labels(codes, sizes, spellings, kinds)

    def batch(self) -> DecodedBlock:
        block_slices, slices = slice_codes(self.view, self.read_plan.by, self.kept)
        # The columns that every task shares. Each then has labels and keys of its own.
        shared = Rows(
            positive=np.empty(0, bool),
            keys=np.empty(0),
            weights=self.weights,
            counts=self.counts,
            slices=slices,
            cluster_names=self._cluster_names(),
        )
        cells, places = self.view.sources[DATA]
        batch = DecodedBlock([], [], [], block_slices, self.scan_stats, cells.rows, places)
        tasks = self.read_plan.tasks
        for task in tasks:
            rows, usable = self._rows_of(task, shared)
            taken = None if usable is None else usable.nonzero()[0]
            batch.rows.append(rows if taken is None else take_rows(rows, taken))
            batch.taken.append(taken)
            batch.dropped.append(self._count_dropped(task, rows, usable, len(block_slices)))

        if self.read_plan.is_one_hot and tasks:
            self._check_one_hot()
        self.scan_stats.mistaken = row_checks.mistaken_models(tasks, batch.rows)
        if (check := self.read_plan.stack_check).suspects:
            codes, _, spellings, kinds = self.labels[self.read_plan.labels[0]]
            keys = {code: key for key, own in spellings.items() for code in own}
            classes = [keys.get(code, "") for code in range(len(kinds))]
            self.scan_stats.stack_evidence = check.evidence(self.view, classes, codes, self.kept)
        return batch

    def _cluster_names(self) -> Arrow | None:
        if (cluster := self.read_plan.cluster) is None:
            return None
        import pyarrow.compute as pc

        names = comparable(self.view.text(cluster))
        self.scan_stats.warnings.update(row_checks.missing_clusters(cluster, names, self.kept))
        self._lacks_cluster = to_numpy(pc.binary_length(names), np.int64) == 0
        return as_keys(names)

    def _rows_of(self, task: BinaryTask, shared: Rows) -> tuple[Rows, Array | None]:
        """Return every row of the view, and a mask of the usable ones, or None if all are."""
        labels = self.labels[task.label]
        codes = labels.codes
        kinds = labels.kinds_in(task)
        is_correct = self._is_correct(task.label) if self.read_plan.asks_if_correct else None
        positive = _lookup(kinds == _POSITIVE, codes) if is_correct is None else is_correct
        usable = self.kept
        if labels.sizes[kinds >= _MISSING].any():
            self.scores.refuse_missing(task.label, both(kinds[codes] == _MISSING, usable), "label")
            usable = both(kinds[codes] < _MISSING, usable)
        scores, usable = self.scores.read(task.score, task, usable)
        if task.negative is not None and not self.read_plan.grading:
            self._doubt_strays(task, (kinds == _OTHER) & (labels.sizes == 1), scores)
        rows = shared._replace(positive=positive, keys=to_keys(scores, task.is_lower))

        if task.baseline is not None:
            before = self.view.rows if usable is None else np.count_nonzero(usable)
            baseline, usable = self.scores.read(task.baseline, task, usable)
            rows = rows._replace(baseline=to_keys(baseline, task.is_baseline_lower))
            if usable is not None and task is self.read_plan.tasks[0]:
                self.scan_stats.unpaired = int(before - np.count_nonzero(usable))
        if cluster := self.read_plan.cluster:
            is_blank = both(self._lacks_cluster, usable)
            self.view.refuse(cluster, is_blank, "no value in the --cluster column")
        return rows, usable

    def _count_dropped(
        self, task: BinaryTask, rows: Rows, usable: Array | None, slice_count: int
    ) -> Array | None:
        """Return the rows that each slice lost, and add the totals to `scan_stats`."""
        if usable is None:
            self.scan_stats.used[task.score] = self.view.rows
            return None
        labels = self.labels[task.label]
        lost = both(~usable, self.kept).nonzero()[0]
        of_other_classes = int(labels.sizes[labels.kinds_in(task) == _OTHER].sum())
        self.scan_stats.used[task.score] = int(np.count_nonzero(usable))
        self.scan_stats.missing[task.score] = len(lost) - of_other_classes
        return np.bincount(
            np.zeros_like(lost) if rows.slices is None else rows.slices[lost],
            None if rows.counts is None else rows.counts[lost],
            slice_count,
        )

    def _check_one_hot(self) -> None:
        tasks = {task.label: task for task in self.read_plan.tasks}
        kinds = np.array(
            [own.kinds_in(tasks[label])[own.codes] for label, own in self.labels.items()]
        )
        is_labelled = both(kinds.max(0) < _MISSING, self.kept)
        if (is_labelled & (np.count_nonzero(kinds == _POSITIVE, axis=0) != 1)).any():
            raise RevisionNeeded(NotOneHot())

    def _doubt_strays(self, task: BinaryTask, is_lone: Array, scores: Array) -> None:
        """`is_lone` marks the labels of one row that --negative leaves out."""
        if is_lone.any():
            is_stray = both(is_lone[self.labels[task.label].codes] & np.isnan(scores), self.kept)
            self.scan_stats.warnings.update(row_checks.stray_row(self.view, task.label, is_stray))

    def _is_correct(self, label: ColumnRef) -> Array:
        assert self.read_plan.predicted is not None
        numbers: dict[str, int] = {}
        truth, predicted = (
            np.array([numbers.setdefault(predicted_key(one), len(numbers)) for one in names])[codes]
            for names, codes in map(self.view.coded, (label, self.read_plan.predicted))
        )
        is_correct: Array = truth == predicted
        return is_correct


def _lookup(flags: Array, codes: Array) -> Array:
    chosen = flags.nonzero()[0]
    return codes == int(chosen[0]) if len(chosen) == 1 else flags[codes]
