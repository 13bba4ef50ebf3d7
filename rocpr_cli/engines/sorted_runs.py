"""Sorted runs: the rows of one class in order of slice and key, in memory or on disk.

A row's *key* is its score as a sort key, lowest for the most positive. An *entry* of a sorted run
is one row, or several tied rows that were merged and counted.
"""

from typing import Any, NamedTuple

import numpy as np

from rocpr_cli.stats.core.segments import Array, Segments, run_ends
from rocpr_cli.stats.core.sorting import argsort_rows, merge_ties, slice_starts, sort_rows
from rocpr_cli.stats.core.sums import ClassRows, WeightSums
from rocpr_cli.support.scratch import ScratchFile

INDEX_STRIDE = 4096  # one key in this many stays in memory, as an index to a sorted run
_SHORT_ORDER = 1 << 19  # a longer permutation is kept in 32 bits, which is slower to apply


class SortedRun(NamedTuple):
    """Rows of one class, sorted by slice and then key.

    Slices that the scan met only later are missing from `starts` and `sums`. The methods treat
    them as empty.
    """

    rows: ClassRows
    starts: Array  # where each slice starts, and the last one ends
    sums: WeightSums  # of each slice
    index_keys: Array  # the key of every `INDEX_STRIDE`-th entry

    @classmethod
    def of(cls, rows: ClassRows, starts: Array) -> "SortedRun":
        """Sum and index rows that are already sorted."""
        return cls(rows, starts, rows.sums(Segments(starts)), rows.keys[::INDEX_STRIDE].copy())

    @property
    def is_in_memory(self) -> bool:
        return isinstance(self.rows.keys, np.ndarray)

    def slice_bounds(self, first: int, stop: int) -> Array:
        """Return where each slice in `range(first, stop)` starts, and the last one ends."""
        return self.starts.take(np.arange(first, stop + 1), mode="clip")

    def padded_sums(self, slice_count: int) -> WeightSums:
        """Return `sums`, extended with zeros to `slice_count` slices."""
        if missing := slice_count - len(self.sums.rows):
            return WeightSums._make(np.pad(column, (0, missing)) for column in self.sums)
        return self.sums

    def index_of_slice(self, slice_number: int) -> tuple[int, Array]:
        """Return where a slice starts in `index_keys`, and those of them that lie in it."""
        bounds = self.slice_bounds(slice_number, slice_number + 1).tolist()
        first, stop = (-(-bound // INDEX_STRIDE) for bound in bounds)  # rounded up
        return first, self.index_keys[first:stop]

    def read_key_range(self, slice_number: int, low: float | None, high: float | None) -> ClassRows:
        """Return a slice's rows with `low <= key < high`, where None is no limit."""
        start, stop = self.slice_bounds(slice_number, slice_number + 1).tolist()
        # The index narrows what must be read from disk, and a search of that finds the exact ends.
        first, index_keys = self.index_of_slice(slice_number)
        if low is not None and (below_low := int(index_keys.searchsorted(low))):
            start = (first + below_low - 1) * INDEX_STRIDE
        if high is not None:
            below_high = int(index_keys.searchsorted(high))
            if below_high < len(index_keys):
                stop = (first + below_high) * INDEX_STRIDE
        rows = self.rows.select(slice(start, max(start, stop)))
        ends = (None if key is None else int(rows.keys.searchsorted(key)) for key in (low, high))
        return rows.select(slice(*ends))

    def spill(self, scratch: ScratchFile) -> "SortedRun":
        """Write the rows to `scratch`, and return a sorted run that reads them from there."""
        columns: list[Any] = [
            None if values is None else _SpilledArray(scratch, values) for values in self.rows
        ]
        return self._replace(rows=ClassRows._make(columns))


class _SpilledArray:
    """An array of floats on disk. It is read, not mapped, as mapped pages count as memory used."""

    def __init__(self, scratch: ScratchFile, values: Array) -> None:
        self._scratch = scratch
        self._offset = scratch.append(values)

    def __getitem__(self, span: slice) -> Array:
        values = np.empty(span.stop - span.start)
        if len(values):
            self._scratch.read_into(values, self._offset + values.itemsize * span.start)
        return values


class SortPermutation(NamedTuple):
    """Maps the entries of a sorted run back to the rows that it was made from."""

    order: Array  # the original position of each row, in sorted order
    tie_ends: Array | None  # where each entry's rows end in `order`, if ties were merged

    def unsort(self, values: Array, out: Array) -> None:
        """Write each entry's value into `out`, at the original positions of its rows."""
        if self.tie_ends is not None:
            values = values.repeat(np.diff(self.tie_ends, prepend=0))
        out[self.order] = values


def make_sorted_run(rows: ClassRows, slices: Array | None, threads: int = 1) -> SortedRun:
    """Sort rows by `slices`, the slice number of each, and then by key.

    With None, all rows form one slice, and keys with no weights or counts are sorted in place.
    """
    return _from_sorted_rows(sort_rows(rows, slices, threads), slices)[0]


def make_sorted_run_with_permutation(
    rows: ClassRows, slices: Array | None, threads: int = 1, positions: Array | None = None
) -> tuple[SortedRun, SortPermutation]:
    """Sort as `make_sorted_run` does, and also return the permutation that undoes the sort.

    If the rows were picked from a larger array, `positions` says where each was in it.
    """
    order, sorted_rows = argsort_rows(rows, slices, threads)
    sorted_run, tie_ends = _from_sorted_rows(sorted_rows, slices)
    if positions is not None:
        order = positions.take(order)
    if len(order) > _SHORT_ORDER and order.max() < 2**31:
        order = order.astype(np.int32)
    return sorted_run, SortPermutation(order, tie_ends)


def _from_sorted_rows(rows: ClassRows, slices: Array | None) -> tuple[SortedRun, Array | None]:
    """Return the sorted run and, if its ties had to be merged, where each group of them ends."""
    starts = np.array([0, len(rows.keys)]) if slices is None else slice_starts(slices, 1)
    index_keys = rows.keys[::INDEX_STRIDE]
    tied = INDEX_STRIDE * (index_keys[1:] == index_keys[:-1]).nonzero()[0]
    is_one_slice = starts.searchsorted(tied, "right") == starts.searchsorted(
        tied + INDEX_STRIDE, "right"
    )
    if not is_one_slice.any():
        return SortedRun.of(rows, starts), None
    # Tied rows cannot be split between sorted blocks, so a score this common becomes a count.
    tie_ends = run_ends(rows.keys, starts)
    merged_starts = tie_ends.searchsorted(starts, "right")
    return SortedRun.of(merge_ties(rows, tie_ends), merged_starts), tie_ends
