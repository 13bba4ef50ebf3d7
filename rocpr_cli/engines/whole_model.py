"""Adding up, block by block, the measures of a multi-class model as a whole.

Top-k accuracy, cross-entropy and the confusion matrix need all of a row's scores at once, so they
are computed during the scan, before each class's scores are sorted separately.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from rocpr_cli.stats.core.rows import Rows, SlicedRows
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.inference.variances import mean_sums
from rocpr_cli.stats.measures.whole_model import first_true, highest_class, row_values


class ScoredRows(NamedTuple):
    """The measures of those rows of a block that have a score for every class."""

    rows: Rows  # its `values` are each measure, then any baseline's, then their differences
    sums: Array  # the `mean_sums` of those values, for each of the block's slices
    confusion: dict[int, float]  # as in `WholeModelSums`


def score_rows(by_class: Rows, are_log_odds: bool) -> ScoredRows:
    """Compute the measures of each row, and their sums. Labels and keys are classes × rows."""
    class_count, row_count = by_class.keys.shape
    true_class = first_true(by_class.positive)
    values = row_values(by_class.keys, true_class, are_log_odds)
    if by_class.baseline is not None:
        baseline = row_values(by_class.baseline, true_class, are_log_odds)
        # Two infinite losses differ by 0, and not by NaN.
        change = np.subtract(
            values, baseline, out=np.zeros_like(baseline), where=values != baseline
        )
        values = np.concatenate((values, baseline, change))

    rows = by_class._replace(positive=np.ones(row_count, bool), keys=values[0], baseline=None)
    sliced = SlicedRows(rows, 1 if rows.slices is None else rows.slices.max(initial=-1) + 1)
    predicted_class = highest_class(by_class.keys)
    cells, codes = np.unique(true_class * class_count + predicted_class, return_inverse=True)
    cell_weights = np.bincount(codes, sliced.times_weight(np.ones(row_count)))
    confusion = dict(zip(cells.tolist(), cell_weights.tolist(), strict=True))
    return ScoredRows(rows._replace(values=values.T), mean_sums(values, sliced), confusion)


class WholeModelSums:
    """The running totals of one multi-class model: `mean_sums` by slice, and a confusion matrix.

    `confusion` has the weight of each cell, keyed by `true class × classes + predicted class`.
    """

    def __init__(self) -> None:
        self.confusion: Counter[int] = Counter()
        self._sums: Array | None = None  # sums × slices, with spare columns for slices to come

    def add(self, scored: ScoredRows, slice_numbers: Array) -> None:
        """Add a block. `slice_numbers` has the data set's number for each of the block's slices."""
        self._add_sums(scored.sums, slice_numbers)
        self.confusion.update(scored.confusion)

    def merge(self, other: "WholeModelSums", slice_numbers: Array) -> None:
        """Add another worker's totals. `slice_numbers` is as for `add`."""
        if other._sums is not None:
            self._add_sums(other._sums[:, : len(slice_numbers)], slice_numbers)
            self.confusion.update(other.confusion)

    def _add_sums(self, sums: Array, slice_numbers: Array) -> None:
        slice_numbers = slice_numbers[: sums.shape[1]]
        if self._sums is None:
            self._sums = np.zeros((len(sums), 0))
        if (needed := slice_numbers.max(initial=0) + 1) > self._sums.shape[1]:
            self._sums = np.pad(self._sums, ((0, 0), (0, needed)))
        with np.errstate(all="ignore"):
            for total, addend in zip(self._sums, sums, strict=True):
                np.add.at(total, slice_numbers, addend)

    def regrouped(self, old_numbers: Array, new_numbers: Array, repeats: int) -> "WholeModelSums":
        """Return the sums of some slices under new numbers, and the confusion of one repeat."""
        regrouped = WholeModelSums()
        regrouped._add_sums(self.by_slice(old_numbers.max() + 1)[:, old_numbers], new_numbers)
        regrouped.confusion.update({cell: size / repeats for cell, size in self.confusion.items()})
        return regrouped

    def overall(self) -> Array:
        """Return the sums over all rows, as a single column."""
        assert self._sums is not None
        total: Array = self._sums.sum(1, keepdims=True)
        return total

    def by_slice(self, slice_count: int) -> Array:
        """Return the sums with a column for each slice."""
        assert self._sums is not None
        missing = max(slice_count - self._sums.shape[1], 0)
        return np.pad(self._sums, ((0, 0), (0, missing)))[:, :slice_count]
