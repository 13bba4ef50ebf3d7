"""Stores, which hold one model's sorted rows and feed them to the statistics block by block."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from rocpr_cli.engines.sorted_runs import INDEX_STRIDE, SortedRun
from rocpr_cli.stats.core import sorted_blocks
from rocpr_cli.stats.core.reducer import Reducers, finish_all, reduce_block
from rocpr_cli.stats.core.segments import Array, Segments
from rocpr_cli.stats.core.sorted_blocks import (
    SortedBlock,
    SortedRows,
    group_slices,
    split_into_blocks,
)
from rocpr_cli.stats.core.sorting import concatenate_class_rows, sort_rows
from rocpr_cli.stats.core.sums import ClassRows, ClassSums, Totals, WeightSums
from rocpr_cli.support.partitions import Output
from rocpr_cli.support.threads import ordered_map

MERGE_ROWS = 1 << 19  # about how many rows are merged from several sorted runs at a time


class Store:
    """One model's rows, sorted by slice and then from the most positive score to the least.

    A *sweep* is one pass over them in `SortedBlock`s, so a statistic need not know where they are.
    `LocalStore` has them in sorted runs, in memory or on disk. `RangeStore` has them in
    partitions, which may be on Dask.

    Attributes
    ----------
    sums : tuple of WeightSums
        The totals of the positives and of the negatives, with a value for each slice.
    """

    sums: ClassSums

    def sweep(self, reducers: Reducers, totals: Totals) -> list[Any]:
        """Compute several statistics in one pass over the rows.

        Parameters
        ----------
        reducers : sequence of Reducer
            The statistics.
        totals : Totals
            This store's `sums`, with any rescaling to another prevalence.

        Returns
        -------
        list
            The result of each reducer, which has a value for each slice.
        """
        by_block = self.map_blocks(partial(reduce_block, reducers), totals)
        return finish_all(reducers, by_block, totals)

    def map_blocks(
        self, work: Callable[[SortedBlock], Output], totals: Totals, only: int | None = None
    ) -> Iterator[Output]:
        """Apply a function to each block of sorted rows.

        Parameters
        ----------
        work : callable
            Takes a `SortedBlock`. It may be called on any thread or Dask worker.
        totals : Totals
            As for `sweep`.
        only : int, optional
            The number of the one slice to visit. By default, all are.

        Returns
        -------
        iterator
            What `work` returned for each block, in the order of the rows.
        """
        raise NotImplementedError

    def release(self) -> None:
        """Free the rows. The store cannot be swept afterwards."""


class ModelStores(NamedTuple):
    """One model's rows sorted as a single slice and, under --by, sorted within their slices."""

    overall: Store
    sliced: Store | None = None

    def of(self, is_sliced: bool) -> Store:
        """Return the sliced store, which must exist, or the overall one."""
        store = self.sliced if is_sliced else self.overall
        assert store is not None
        return store


class LocalStore(Store):
    """A store of sorted runs: one for each class, or several, which each sweep merges afresh."""

    def __init__(
        self, sorted_runs_by_class: Sequence[Sequence[SortedRun]], slice_count: int, threads: int
    ) -> None:
        self.sorted_runs_by_class = sorted_runs_by_class
        self.slice_count = slice_count
        self.threads = threads
        pos, neg = sorted_runs_by_class
        self.sums = _total_sums(pos, slice_count), _total_sums(neg, slice_count)

    def map_blocks(
        self, work: Callable[[SortedBlock], Output], totals: Totals, only: int | None = None
    ) -> Iterator[Output]:
        first, stop = (0, self.slice_count) if only is None else (only, only + 1)
        negatives_per_row = sorted_blocks.NEGATIVES_PER_STEP if only is None else 1
        blocks = (
            block
            for rows, sums_before in self._merge_in_steps(first, stop)
            for block in split_into_blocks(rows, sums_before, totals, negatives_per_row)
        )
        row_count = sum(sums.rows[first:stop].sum() for sums in self.sums)
        if row_count > sorted_blocks.SORTED_BLOCK_ROWS:
            return ordered_map(work, blocks, self.threads)
        return map(work, blocks)

    def release(self) -> None:
        self.sorted_runs_by_class = ()

    def _merge_in_steps(self, first: int, stop: int) -> Iterator[tuple[SortedRows, ClassSums]]:
        """Yield the slices in `range(first, stop)` in pieces that fit in memory.

        With each piece come the sums of the earlier rows of its slice, if it starts within one.
        """
        zeros = WeightSums.zeros(self.slice_count), WeightSums.zeros(self.slice_count)
        if all(
            len(sorted_runs) == 1 and sorted_runs[0].is_in_memory
            for sorted_runs in self.sorted_runs_by_class
        ):
            yield self._merge_slices(first, stop), zeros
            return
        sizes = sum(
            np.diff(sorted_run.slice_bounds(first, stop))
            for sorted_run in chain(*self.sorted_runs_by_class)
        )
        assert isinstance(sizes, np.ndarray)
        for start, end in group_slices(sizes, MERGE_ROWS):
            if sizes[start] > MERGE_ROWS:
                yield from self._merge_large_slice(first + start, zeros)
            else:
                yield self._merge_slices(first + start, first + end), zeros

    def _merge_slices(self, first: int, stop: int) -> SortedRows:
        (pos, pos_starts), (neg, neg_starts) = (
            _merge_class(sorted_runs, first, stop) for sorted_runs in self.sorted_runs_by_class
        )
        return SortedRows((pos, neg), (pos_starts, neg_starts), first)

    def _merge_large_slice(
        self, slice_number: int, sums_before: ClassSums
    ) -> Iterator[tuple[SortedRows, ClassSums]]:
        """Yield one slice a range of keys at a time, cutting it where the index says."""

        def merge_range(limits: tuple[float | None, float | None]) -> SortedRows:
            def merge(sorted_runs: Sequence[SortedRun]) -> ClassRows:
                pieces = (
                    sorted_run.read_key_range(slice_number, *limits) for sorted_run in sorted_runs
                )
                return sort_rows(concatenate_class_rows(list(pieces)))

            pos, neg = map(merge, self.sorted_runs_by_class)
            starts = np.array([0, len(pos.keys)]), np.array([0, len(neg.keys)])
            return SortedRows((pos, neg), starts, slice_number)

        index_keys = np.concatenate(
            [
                sorted_run.index_of_slice(slice_number)[1]
                for sorted_run in chain(*self.sorted_runs_by_class)
            ]
        )
        step = max(MERGE_ROWS // INDEX_STRIDE, 1)
        boundaries = [None, *np.unique(np.sort(index_keys)[step::step]).tolist(), None]
        for merged in ordered_map(merge_range, pairwise(boundaries), self.threads, ahead=2):
            yield merged, sums_before
            # Only this slice's sums will be read, so it does no harm to add to every slice's.
            pos, neg = (
                sums.plus(rows.sums(Segments(starts)))
                for sums, rows, starts in zip(
                    sums_before, merged.classes, merged.starts, strict=True
                )
            )
            sums_before = pos, neg


def pool_stores(by_task: Sequence[ModelStores]) -> ModelStores:
    """Return stores that sweep the rows of several tasks as one task's, without copying them."""

    def pool(is_sliced: bool) -> LocalStore:
        stores = [store for pair in by_task if isinstance(store := pair.of(is_sliced), LocalStore)]
        sorted_runs_by_class = [
            [
                sorted_run
                for store in stores
                for sorted_run in store.sorted_runs_by_class[class_index]
            ]
            for class_index in range(2)
        ]
        return LocalStore(sorted_runs_by_class, stores[0].slice_count, stores[0].threads)

    return ModelStores(pool(False), pool(True) if by_task[0].sliced else None)


def _merge_class(
    sorted_runs: Sequence[SortedRun], first: int, stop: int
) -> tuple[ClassRows, Array]:
    """Return one class's rows of the slices in `range(first, stop)`, and where each starts."""
    all_bounds = [sorted_run.slice_bounds(first, stop) for sorted_run in sorted_runs]
    pieces = [
        sorted_run.rows.select(slice(bounds[0], bounds[-1]))
        for sorted_run, bounds in zip(sorted_runs, all_bounds, strict=True)
    ]
    if len(sorted_runs) == 1:
        return pieces[0], all_bounds[0] - all_bounds[0][0]
    slices = None
    if stop - first > 1:
        slices = np.concatenate([Segments(bounds).segment_ids for bounds in all_bounds])
    starts = np.sum([bounds - bounds[0] for bounds in all_bounds], axis=0)
    return sort_rows(concatenate_class_rows(pieces), slices), starts


def _total_sums(sorted_runs: Sequence[SortedRun], slice_count: int) -> WeightSums:
    sums = (sorted_run.padded_sums(slice_count) for sorted_run in sorted_runs)
    return reduce(WeightSums.plus, sums)
