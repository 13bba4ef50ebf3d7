"""One model's sorted rows, swept band by band wherever they are."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rocpr_cli.engines.sorted_runs import STRIDE, SortedRun
from rocpr_cli.stats.core import sorted_blocks
from rocpr_cli.stats.core.reducer import Reducers, finish_all, reduce_block
from rocpr_cli.stats.core.segments import Array, Segments
from rocpr_cli.stats.core.sorted_blocks import (
    SortedBlock,
    SortedRows,
    group_slices,
    split_into_blocks,
)
from rocpr_cli.stats.core.sorting import join_rows, sort_rows
from rocpr_cli.stats.core.sums import ClassRows, ClassSums, Totals, WeightSums
from rocpr_cli.support.threads import ordered_map

Output = TypeVar("Output")
STRETCH_ROWS = 1 << 19  # gathered from spilled runs at a time


class Store:
    """Sorted rows in some number of slices, and each slice's `sums`."""

    sums: ClassSums

    def map_blocks(
        self, work: Callable[[SortedBlock], Output], totals: Totals, only: int | None = None
    ) -> Iterator[Output]:
        """Some work on every band, or on those of one slice. A slice's come in order of key."""
        raise NotImplementedError

    def release(self) -> None:
        """There will be no more sweeps."""

    def sweep(self, reducers: Reducers, totals: Totals) -> list[Any]:
        """Each reducer's column, with a row for each slice."""
        return finish_all(
            reducers, self.map_blocks(partial(reduce_block, reducers), totals), totals
        )


class ModelStores(NamedTuple):
    """One model's rows as a single slice, and, under --by, in their slices."""

    overall: Store
    sliced: Store | None = None

    def of(self, is_sliced: bool) -> Store:
        store = self.sliced if is_sliced else self.overall
        assert store is not None
        return store


class LocalStore(Store):
    """Rows in memory make one run a class; a spill makes several, merged a stretch at a time."""

    def __init__(self, runs: Sequence[Sequence[SortedRun]], count: int, threads: int) -> None:
        self.runs = runs
        self.count = count
        self.threads = threads
        self.sums = _add_sums(runs[0], count), _add_sums(runs[1], count)

    def map_blocks(
        self, work: Callable[[SortedBlock], Output], totals: Totals, only: int | None = None
    ) -> Iterator[Output]:
        first, stop = (0, self.count) if only is None else (only, only + 1)
        above = WeightSums.zeros(self.count), WeightSums.zeros(self.count)
        negatives_per_row = sorted_blocks.NEGATIVES_PER_STEP if only is None else 1
        blocks = (
            block
            for rows, before in self._stretches(first, stop, above)
            for block in split_into_blocks(rows, before, totals, negatives_per_row)
        )
        is_large = (
            sum(sums.rows[first:stop].sum() for sums in self.sums) > sorted_blocks.SORTED_BLOCK_ROWS
        )
        return ordered_map(work, blocks, self.threads) if is_large else map(work, blocks)

    def release(self) -> None:
        self.runs = ()

    def _stretches(
        self, first: int, stop: int, above: ClassSums
    ) -> Iterator[tuple[SortedRows, ClassSums]]:
        if all(len(runs) == 1 and runs[0].is_held for runs in self.runs):
            yield self._whole_slices(first, stop), above
            return
        sizes = sum(np.diff(run.starts_of(first, stop)) for runs in self.runs for run in runs)
        assert isinstance(sizes, np.ndarray)
        for start, end in group_slices(sizes, STRETCH_ROWS):
            if sizes[start] > STRETCH_ROWS:
                yield from self._large_slice(first + start, above)
            else:
                yield self._whole_slices(first + start, first + end), above

    def _whole_slices(self, first: int, stop: int) -> SortedRows:
        (pos, pos_starts), (neg, neg_starts) = (_merge(runs, first, stop) for runs in self.runs)
        return SortedRows((pos, neg), (pos_starts, neg_starts), first)

    def _large_slice(self, index: int, above: ClassSums) -> Iterator[tuple[SortedRows, ClassSums]]:
        def gather(limits: tuple[float | None, float | None]) -> SortedRows:
            pos, neg = (
                sort_rows(join_rows([run.between(index, *limits) for run in runs]))
                for runs in self.runs
            )
            starts = np.array([0, len(pos.keys)]), np.array([0, len(neg.keys)])
            return SortedRows((pos, neg), starts, index)

        marks = np.concatenate([run.marks_within(index)[1] for runs in self.runs for run in runs])
        step = max(STRETCH_ROWS // STRIDE, 1)
        edges = [None, *np.unique(np.sort(marks)[step::step]).tolist(), None]
        for stretch in ordered_map(gather, pairwise(edges), self.threads, 2):
            yield stretch, above
            # Only this slice's entry is read, so its sums may be added to every entry.
            pos, neg = (
                before.plus(rows.sums(Segments(starts)))
                for before, rows, starts in zip(above, stretch.classes, stretch.starts, strict=True)
            )
            above = pos, neg


def pooled(members: Sequence[ModelStores]) -> ModelStores:
    """The rows of several as those of one. Their runs are merged as they are swept."""

    def pool(is_sliced: bool) -> LocalStore:
        stores = [store for one in members if isinstance(store := one.of(is_sliced), LocalStore)]
        runs = [[run for store in stores for run in store.runs[side]] for side in range(2)]
        return LocalStore(runs, stores[0].count, stores[0].threads)

    return ModelStores(pool(False), pool(True) if members[0].sliced else None)


def _merge(runs: Sequence[SortedRun], first: int, stop: int) -> tuple[ClassRows, Array]:
    """Some slices of one class, from all its runs, and where each slice starts."""
    starts = [run.starts_of(first, stop) for run in runs]
    parts = [run.rows.select(slice(own[0], own[-1])) for run, own in zip(runs, starts, strict=True)]
    if len(runs) == 1:
        return parts[0], starts[0] - starts[0][0]
    slices = None
    if stop - first > 1:
        slices = np.concatenate([Segments(own).owners for own in starts])
    return sort_rows(join_rows(parts), slices), np.sum([own - own[0] for own in starts], axis=0)


def _add_sums(runs: Sequence[SortedRun], count: int) -> WeightSums:
    return reduce(WeightSums.plus, (run.sums_of(count) for run in runs))
