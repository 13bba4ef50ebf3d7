"""Sorted runs: one class's rows, ordered by slice and key, in memory or in a temporary file."""

from typing import Any, NamedTuple

import numpy as np

from rocpr_cli.stats.core.segments import Array, Segments, run_ends
from rocpr_cli.stats.core.sorting import argsort_rows, merge_ties, slice_starts, sort_rows
from rocpr_cli.stats.core.sums import ClassRows, WeightSums
from rocpr_cli.support.scratch import ScratchFile

STRIDE = 4096  # every so many keys stay in memory, as an index to the run


class Spilled:
    """An array on disk. It is read, not mapped, since mapped pages count as memory in use."""

    def __init__(self, scratch: ScratchFile, values: Array) -> None:
        self._scratch = scratch
        self._start = scratch.append(values)

    def __getitem__(self, span: slice) -> Array:
        values = np.empty(span.stop - span.start)
        if len(values):
            self._scratch.read_into(values, self._start + values.itemsize * span.start)
        return values


class SortedRun(NamedTuple):
    """Sorted rows. Slices that were first met after it was made are not in `starts` or `sums`."""

    rows: ClassRows
    starts: Array  # of each slice, and the end
    sums: WeightSums
    marks: Array

    @classmethod
    def of(cls, rows: ClassRows, starts: Array) -> "SortedRun":
        return cls(rows, starts, rows.sums(Segments(starts)), rows.keys[::STRIDE].copy())

    @property
    def is_held(self) -> bool:
        return isinstance(self.rows.keys, np.ndarray)

    def starts_of(self, first: int, stop: int) -> Array:
        """Where these slices start, and the last ends."""
        return self.starts.take(np.arange(first, stop + 1), mode="clip")

    def sums_of(self, count: int) -> WeightSums:
        """Of the first so many slices, which are at least those that it knows."""
        if lacking := count - len(self.sums.rows):
            return WeightSums._make(np.pad(own, (0, lacking)) for own in self.sums)
        return self.sums

    def marks_within(self, index: int) -> tuple[int, Array]:
        """The index's keys in a slice, and the number of the first."""
        first, last = (-(-edge // STRIDE) for edge in self.starts_of(index, index + 1).tolist())
        return first, self.marks[first:last]

    def between(self, index: int, low: float | None, high: float | None) -> ClassRows:
        """A slice's rows with low <= key < high. None is no limit."""
        start, stop = self.starts_of(index, index + 1).tolist()
        first, marks = self.marks_within(index)
        if low is not None and (before := int(marks.searchsorted(low))):
            start = (first + before - 1) * STRIDE
        if high is not None and (after := int(marks.searchsorted(high))) < len(marks):
            stop = (first + after) * STRIDE
        rows = self.rows.select(slice(start, max(start, stop)))
        edges = (None if key is None else int(rows.keys.searchsorted(key)) for key in (low, high))
        return rows.select(slice(*edges))

    def spill(self, scratch: ScratchFile) -> "SortedRun":
        columns: list[Any] = [
            None if values is None else Spilled(scratch, values) for values in self.rows
        ]
        return self._replace(rows=ClassRows._make(columns))


class SortPermutation(NamedTuple):
    """The way from a run's entries back to the rows that it was made of."""

    order: Array
    ends: Array | None  # of each entry's rows, if ties were merged

    def put(self, values: Array, into: Array) -> None:
        if self.ends is not None:
            values = values.repeat(np.diff(self.ends, prepend=0))
        into[self.order] = values


def make_sorted_run(rows: ClassRows, slices: Array | None, threads: int = 1) -> SortedRun:
    """With no slices, all rows are one, and bare keys are sorted in place."""
    return _of_sorted(sort_rows(rows, slices, threads), slices)[0]


def make_sorted_run_with_permutation(
    rows: ClassRows, slices: Array | None, threads: int = 1, places: Array | None = None
) -> tuple[SortedRun, SortPermutation]:
    """`places` has the position that each row is to be known by, if that is not its own."""
    order, in_order = argsort_rows(rows, slices, threads)
    run, ends = _of_sorted(in_order, slices)
    order = order if places is None else places.take(order)
    return run, SortPermutation(
        order.astype(np.int32) if order.max(initial=0) < 2**31 else order, ends
    )


def _of_sorted(rows: ClassRows, slices: Array | None) -> tuple[SortedRun, Array | None]:
    starts = np.array([0, len(rows.keys)]) if slices is None else slice_starts(slices, 1)
    marks = rows.keys[::STRIDE]
    if not (marks[1:] == marks[:-1]).any():
        return SortedRun.of(rows, starts), None
    # One score on many rows would make a band too large, so such rows become counts.
    ends = run_ends(rows.keys, starts)
    return SortedRun.of(merge_ties(rows, ends), ends.searchsorted(starts, "right")), ends
