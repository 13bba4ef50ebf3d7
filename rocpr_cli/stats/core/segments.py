"""Arrays cut into consecutive segments, with sums and searches within each segment.

A segment most often holds one slice (one group of `--by`), so that thousands of slices are measured
by the same few numpy calls as one.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Number = Any  # a float, an exact int or Fraction, or an array of them
NOWHERE = -1  # a position that stands for "not found"
LONG_SEGMENT = 512  # segments this long on average are sorted or searched quickest one at a time


class Hits(NamedTuple):
    """For each segment, where a mask is first and last true (or NOWHERE), and how often."""

    first: Array
    last: Array
    counts: Array


class Segments:
    """A division of an array into consecutive segments, like the row pointers of a CSR matrix.

    It holds only the boundaries. The methods take the values, and work like a group-by.

    Parameters
    ----------
    starts : array of int
        Each segment's first position, followed by the length of the array.

    Attributes
    ----------
    firsts, ends : array of int
        Each segment's first position, and the position just past its last.
    count : int
        The number of segments. Some may be empty.
    """

    def __init__(self, starts: Array) -> None:
        self.starts = starts
        self.firsts = starts[:-1]
        self.ends = starts[1:]
        self.count = len(starts) - 1

    @classmethod
    def equal(cls, count: int, size: int) -> "Segments":
        """Return `count` segments of `size` positions each."""
        return cls(np.arange(count + 1) * size)

    @classmethod
    def of_equal_values(cls, values: Array) -> "Segments":
        """Return a segment for each run of equal values."""
        return cls(np.concatenate(([0], run_ends(values))))

    @cached_property
    def sizes(self) -> Array:
        sizes: Array = self.ends - self.firsts
        return sizes

    @cached_property
    def segment_ids(self) -> Array:
        """The index of the segment that each position lies in."""
        return np.repeat(np.arange(self.count), self.sizes)

    def broadcast(self, values: Number) -> Number:
        """Repeat each segment's value over its positions. A single value is left to numpy."""
        if self.count == 1 or not isinstance(values, np.ndarray):
            return values
        return values.take(self.segment_ids)

    def sum(self, values: Array) -> Array:
        """Return the sum of each segment, which is 0 for an empty one."""
        if len(values) and (self.count == 1 or self.sizes.all()):
            return np.add.reduceat(values, self.firsts)
        sums = np.zeros(self.count)
        if len(values):
            is_filled = self.sizes > 0
            sums[is_filled] = np.add.reduceat(values, self.firsts[is_filled])
        return sums

    def max(self, values: Array) -> Array:
        """Return the maximum of each segment, ignoring NaN. No segment may be empty."""
        return np.fmax.reduceat(values, self.firsts)

    def min(self, values: Array) -> Array:
        """Return the minimum of each segment, ignoring NaN. No segment may be empty."""
        return np.fmin.reduceat(values, self.firsts)

    def find(self, mask: Array) -> Hits:
        """Locate the true elements of `mask` in each segment, as positions in the whole array."""
        hits = mask.nonzero()[0]
        hits_before = hits.searchsorted(self.starts)
        counts = hits_before[1:] - hits_before[:-1]
        hits = np.concatenate((hits, [NOWHERE]))
        first = np.where(counts, hits[hits_before[:-1]], NOWHERE)
        return Hits(first, np.where(counts, hits[hits_before[1:] - 1], NOWHERE), counts)

    def increments(self, running: Array, before: Array) -> Array:
        """Difference a running sum. `before` has its value just before each segment starts."""
        differences = np.empty(len(running))
        np.subtract(running[1:], running[:-1], out=differences[1:])
        differences[self.firsts] = running[self.firsts] - before
        return differences

    def sums_to_end(self, values: Array) -> Array:
        """Sum from each position to the end of its segment, inclusive. No segment may be empty."""
        if self.count == 1:
            return values[::-1].cumsum()[::-1]
        reversed_segments = Segments(len(values) - self.starts[::-1])
        return reversed_segments._along_each(values[::-1], partial(np.cumsum, axis=1))[::-1]

    def append_to_each(self, values: Array, extra: Array) -> Array:
        """Return `values` with one element of `extra` inserted at the end of each segment."""
        if self.count == 1:
            return np.concatenate((values, extra))
        return np.insert(values, self.ends, extra)

    def each_one_longer(self) -> "Segments":
        """Return the segments of an array that has one more position in every segment."""
        return Segments(self.starts + np.arange(self.count + 1))

    def running_sums(self, values: Array) -> Array:
        """Return each segment's cumulative sums after a 0, laid out by `each_one_longer`."""
        if self.sizes.min() == self.sizes.max():
            return running_sums(values.reshape(self.count, int(self.sizes[0]))).ravel()
        sums = self._along_each(values, lambda matrix: running_sums(matrix)[:, 1:])
        return np.insert(sums, self.firsts, 0)

    def _along_each(self, values: Array, accumulate: Callable[[Array], Array]) -> Array:
        """Apply `accumulate`, which works along the rows of a matrix, to each segment alone.

        One sum over all would let a segment's rounding depend on its neighbours, so segments of
        about the same size become the rows of a matrix.
        """
        results = np.empty(len(values))
        size_classes = np.frexp(self.sizes)[1]
        for size_class in np.flatnonzero(np.bincount(size_classes)[1:]) + 1:
            members = (size_classes == size_class).nonzero()[0]
            sizes = self.sizes[members, None]
            offsets = np.arange(sizes.max())
            positions = self.firsts[members, None] + offsets
            is_inside = offsets < sizes
            results[positions[is_inside]] = accumulate(values.take(positions, mode="clip"))[
                is_inside
            ]
        return results


def running_sums(values: Array) -> Array:
    """Return compensated cumulative sums along the last axis, after a leading 0.

    Knuth's two-sum, as in the Rust crate `accurate`, recovers what each addition rounded off, so
    the sums are right to the last digit on any machine.
    """
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    before = sums[..., :-1]
    after = sums[..., 1:]
    values.cumsum(-1, out=after)
    added = after - before
    after += ((before - (after - added)) + (values - added)).cumsum(-1)
    return sums


def run_ends(values: Array, breaks: Array | None = None) -> Array:
    """Return the position just past each run of equal values. Runs also end at `breaks`."""
    is_end = np.empty(len(values) + 1, bool)
    np.not_equal(values[1:], values[:-1], out=is_end[1:-1])
    is_end[-1] = True
    if breaks is not None:
        is_end[breaks] = True
    is_end[0] = False
    return is_end.nonzero()[0]
