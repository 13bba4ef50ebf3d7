"""Reducers: statistics that are computed block by block and then combined, as in map-reduce.

A *sweep* is one pass of some reducers over all the sorted blocks. A reducer sees only blocks, so
the same code serves rows in memory, on disk and on Dask.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from rocpr_cli.stats.core.columns import concatenate, take, take_or_nan
from rocpr_cli.stats.core.segments import NOWHERE, Array, Segments
from rocpr_cli.stats.core.sorted_blocks import SortedBlock
from rocpr_cli.stats.core.sums import Totals

Partial = TypeVar("Partial")
Statistic = TypeVar("Statistic")


class Reducer(Generic[Partial, Statistic]):
    """The base of every statistic of sorted rows. It computes all slices at once.

    A subclass defines `per_block`, which summarises one `SortedBlock`, and `finish`, which combines
    the summaries. Its two type parameters are what those return: arrays, or nested tuples of
    arrays, whose first axis is the block's segments and the slices respectively.

    A slice may be split over many blocks, and a block may hold many slices, so a reducer must not
    depend on where blocks are cut. numpy's warnings are off while it runs.

    Examples
    --------
    The mean score of the positives. A key is the score negated, so that the most positive row sorts
    first. For brevity this ignores sample weights and counts.

    >>> from rocpr_cli.stats.core.rows import Rows, sort_as_one_slice
    >>> from rocpr_cli.stats.core.sums import POSITIVE, WeightSums
    >>> class MeanPositiveScore(Reducer[Array, Array]):
    ...     def per_block(self, block):
    ...         scores = -block.classes[POSITIVE].keys
    ...         return block.class_segments[POSITIVE].sum(scores)
    ...
    ...     def finish(self, partials, by_slice, totals):
    ...         return by_slice.sum(partials) / totals.pos.rows
    >>> rows = Rows(np.array([True, False, True, False]), keys=-np.array([1.0, 0.7, 0.5, 0.2]))
    >>> two_rows = WeightSums(*np.full((3, 1), 2.0))
    >>> totals = Totals(pos=two_rows, neg=two_rows)
    >>> block = sort_as_one_slice(rows, is_baseline=False).as_block(totals)
    >>> reducers = [MeanPositiveScore()]
    >>> finish_all(reducers, [reduce_block(reducers, block)], totals)
    [array([0.75])]
    """

    def per_block(self, block: SortedBlock) -> Partial:
        """Return a partial result for each segment of a block, that is, for each slice in it.

        Blocks may be taken in any order, on any thread or machine.
        """
        raise NotImplementedError

    def finish(self, partials: Partial, by_slice: Segments, totals: Totals) -> Statistic:
        """Combine the partial results into the statistic of each slice.

        Parameters
        ----------
        partials : array or tuple of arrays
            The results of `per_block`, concatenated in order of slice and then of key.
        by_slice : Segments
            Which of the partial results belong to each slice.
        totals : Totals
            The sums of all the rows of each slice.

        Returns
        -------
        array or tuple of arrays
            The statistic, with an element for each segment of `by_slice`.
        """
        raise NotImplementedError

    def on_whole_slices(self, block: SortedBlock) -> Statistic:
        """Compute the statistic from one block in which every segment is a complete slice."""
        with np.errstate(all="ignore"):
            return self.finish(self.per_block(block), block.one_per_segment, block.totals)


Reducers = Sequence[Reducer[Any, Any]]


class BlockResults(NamedTuple):
    """The partial results of one block, and the slice that each of its segments belongs to."""

    slices: Array
    partials: tuple[Any, ...]  # by reducer


def reduce_block(reducers: Reducers, block: SortedBlock) -> BlockResults:
    """Run each reducer's `per_block` on one block."""
    with np.errstate(all="ignore"):
        return BlockResults(block.slices, tuple(reducer.per_block(block) for reducer in reducers))


def finish_all(reducers: Reducers, by_block: Iterable[BlockResults], totals: Totals) -> list[Any]:
    """Return each reducer's statistic for all slices, given every block's results in order.

    A slice with no rows gets NaN.
    """
    results = concatenate(list(by_block))
    by_slice = Segments.of_equal_values(results.slices)
    nonempty = results.slices[by_slice.firsts]
    slice_count = len(totals.pos.rows)
    if len(nonempty) < slice_count:
        totals = take(totals, nonempty)
    with np.errstate(all="ignore"):
        columns = [
            reducer.finish(partials, by_slice, totals)
            for reducer, partials in zip(reducers, results.partials, strict=True)
        ]
    if len(nonempty) == slice_count:
        return columns
    positions = np.full(slice_count, NOWHERE)
    positions[nonempty] = np.arange(len(nonempty))
    return [take_or_nan(column, positions) for column in columns]
