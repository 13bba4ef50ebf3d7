"""Sorting partitioned rows with a shuffle, so that each new partition holds one *range* of them.

Each partition is sorted, cut at boundaries that a sample of all the keys gives, and shuffled; each
range then merges its pieces. The sort can record its permutations, so that a value computed for
each sorted row can be sent back to where the row came from, as paired and clustered tests need.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, chain, islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from rocpr_cli.engines import sorted_runs
from rocpr_cli.engines.sorted_runs import (
    SortedRun,
    SortPermutation,
    make_sorted_run,
    make_sorted_run_with_permutation,
)
from rocpr_cli.engines.store import Store
from rocpr_cli.stats.core import sorted_blocks
from rocpr_cli.stats.core.columns import concatenate, take
from rocpr_cli.stats.core.rows import Rows
from rocpr_cli.stats.core.segments import Array, Segments
from rocpr_cli.stats.core.sorted_blocks import SortedBlock, SortedRows, split_into_blocks
from rocpr_cli.stats.core.sorting import concatenate_class_rows, slice_key_pairs
from rocpr_cli.stats.core.sums import ClassRows, ClassSums, Totals, WeightSums
from rocpr_cli.stats.inference.influence import (
    BlockSummary,
    BlockValues,
    Influence,
    block_standardisations,
    sweep_block,
)
from rocpr_cli.support.partitions import Output, Partitions, ShuffleOutput
from rocpr_cli.support.threads import ordered_map

_NEARLY_ALL = 0.99


class SortSpec(NamedTuple):
    """How a `RangeStore` is to sort its rows."""

    slice_count: int | None  # None takes all rows as one slice
    is_baseline: bool  # sort by the baseline's scores, and not by the model's
    tracks_rows: bool  # record the permutations, which `row_influences` needs
    range_rows: int  # the number of rows to aim for in a range


class _Piece(NamedTuple):
    """The sorted rows of one class that one partition sends to one range."""

    rows: ClassRows
    slices: Array | None


class _RangeSums(NamedTuple):
    """A range's totals, for each slice from its first to its last."""

    first_slice: int
    sums: ClassSums


class _RangePermutation(NamedTuple):
    """Maps one class of a range back to the pieces that it was merged from."""

    permutation: SortPermutation
    piece_lengths: list[int]  # one for each original partition


class RangeStore(Store):
    """A store whose sorted rows are partitions, in memory, on disk or on Dask."""

    def __init__(self, partitions: Partitions[Rows], spec: SortSpec) -> None:
        sort = partial(_sort_partition, spec, partitions.threads_per_partition)
        sorted_partitions, self.permutations, key_samples = partitions.split(3, sort)
        self.range_permutations: Partitions[list[_RangePermutation]] | None = None
        if len(partitions) == 1:
            self.ranges, range_sums = sorted_partitions.consume().split(2, partial(_as_range, 0))
        else:
            boundaries = _range_boundaries(key_samples.values(), spec.range_rows)
            cut = partial(_cut_into_ranges, boundaries, spec)
            pieces = sorted_partitions.consume().map(cut).shuffle(len(boundaries) + 1)
            del sorted_partitions
            self.ranges, range_sums, self.range_permutations = pieces.split(
                3, partial(_merge_pieces, spec)
            )

        # For each range: the slices in it, and what earlier ranges hold of the first of those.
        self.slice_spans: list[range] = []
        self.sums_before: list[Array] = []
        total = np.zeros((2, len(WeightSums._fields), spec.slice_count or 1))  # class, sum, slice
        for first_slice, sums in range_sums.values():
            stop_slice = first_slice + len(sums[0].rows)
            self.slice_spans.append(range(first_slice, stop_slice))
            self.sums_before.append(total[..., first_slice].copy())
            total[..., first_slice:stop_slice] += sums
        self.sums = WeightSums._make(total[0]), WeightSums._make(total[1])
        row_count = total[:, 0].sum()
        self.is_worth_threads = row_count > sorted_blocks.SORTED_BLOCK_ROWS

    def map_blocks(
        self, work: Callable[[SortedBlock], Output], totals: Totals, only: int | None = None
    ) -> Iterator[Output]:
        wanted = [
            index for index, span in enumerate(self.slice_spans) if only is None or only in span
        ]
        ranges = self.ranges.select(wanted)
        threads = ranges.threads_per_partition if self.is_worth_threads else 1
        sweep = partial(_sweep_range, work, totals, only, threads)
        sums_before = [self.sums_before[index] for index in wanted]
        return chain.from_iterable(ranges.results(sweep, sums_before))

    def row_influences(self, influence: Influence, totals: Totals) -> Partitions[Array]:
        """Return how much a unit of each row's weight moves the estimate of its slice.

        The arrays line up with the unsorted partitions from which the store was made.
        """
        threads = self.ranges.threads_per_partition if self.is_worth_threads else 1
        sweep = partial(_sweep_influences, influence, totals, threads)
        summaries, raw_influences = self.ranges.split(2, sweep, self.sums_before)

        # A block's influences are centred and scaled by amounts that depend on all the blocks.
        summaries_by_range = summaries.values()
        by_block = iter(block_standardisations(influence, list(chain(*summaries_by_range)), totals))
        standardisations = [list(islice(by_block, len(blocks))) for blocks in summaries_by_range]

        if self.range_permutations is None:
            return raw_influences.consume().map(
                _unsort_only_range, standardisations, self.permutations
            )
        pieces = raw_influences.consume().map(
            _unmerge_influences, standardisations, self.range_permutations
        )
        del raw_influences
        return pieces.shuffle(len(self.permutations)).map(_unsort_influences, self.permutations)

    def release(self) -> None:
        self.ranges = self.permutations = self.ranges.select([])
        self.range_permutations = None


def _sort_partition(
    spec: SortSpec, threads: int, rows: Rows
) -> tuple[list[SortedRun], list[SortPermutation], Array]:
    """Return a sorted run for each class, any permutations, and a sample of the keys.

    The sample is of complex numbers, with the slice as the real part and the key as the imaginary.
    """
    by_class, permutations, key_samples = [], [], []
    for is_in_class in (rows.positive, ~rows.positive):
        # A mask that is nearly all true copies long stretches, and is quicker than an index.
        is_nearly_all = np.count_nonzero(is_in_class) > _NEARLY_ALL * len(is_in_class)
        selection = is_in_class if is_nearly_all else is_in_class.nonzero()[0]
        class_rows = rows.for_sorting(selection, spec.is_baseline)
        slices = None if rows.slices is None or spec.slice_count is None else rows.slices[selection]
        if spec.tracks_rows:
            positions = is_in_class.nonzero()[0] if is_nearly_all else selection
            sorted_run, permutation = make_sorted_run_with_permutation(
                class_rows, slices, threads, positions
            )
            permutations.append(permutation)
        else:
            sorted_run = make_sorted_run(class_rows, slices, threads)
        by_class.append(sorted_run)
        indexed = np.arange(0, len(sorted_run.rows.keys), sorted_runs.INDEX_STRIDE)
        indexed_slices = sorted_run.starts.searchsorted(indexed, "right") - 1
        key_samples.append(slice_key_pairs(indexed_slices, sorted_run.index_keys))
    return by_class, permutations, np.concatenate(key_samples)


def _range_boundaries(key_samples: Sequence[Array], range_rows: int) -> Array:
    """Return the slice and key, as a complex number, at which each range but the first starts."""
    step = max(range_rows // sorted_runs.INDEX_STRIDE, 1)
    boundaries: Array = np.unique(np.sort(np.concatenate(key_samples))[step::step])
    return boundaries


def _cut_into_ranges(boundaries: Array, spec: SortSpec, by_class: list[SortedRun]) -> ShuffleOutput:
    """Cut a sorted partition into a pair of pieces, positives and negatives, for each range."""

    def cut(sorted_run: SortedRun) -> Iterator[_Piece]:
        keys = sorted_run.rows.keys
        offsets = [0]
        for boundary in boundaries.tolist():
            slice_number, key = int(boundary.real), boundary.imag
            start, stop = sorted_run.slice_bounds(slice_number, slice_number + 1).tolist()
            offsets.append(start + int(keys[start:stop].searchsorted(key)))
        offsets.append(len(keys))
        slices = None
        if spec.slice_count is not None:
            slices = Segments(sorted_run.starts).segment_ids.astype(np.int32)
        uncut = _Piece(sorted_run.rows, slices)
        return (take(uncut, slice(*span)) for span in pairwise(offsets))

    by_range = zip(*map(cut, by_class), strict=True)
    return ShuffleOutput(
        pair if any(len(piece.rows.keys) for piece in pair) else None for pair in by_range
    )


def _merge_pieces(
    spec: SortSpec, received: list[Any]
) -> tuple[SortedRows, _RangeSums, list[_RangePermutation]]:
    """Merge the pairs of pieces that a range received. Return its rows, sums and permutations."""
    no_slices = None if spec.slice_count is None else np.empty(0, np.int32)
    empty = _Piece(ClassRows(np.empty(0)), no_slices)
    by_class = list(zip(*(pair or (empty, empty) for pair in received), strict=True))
    first_slices = [
        piece.slices[0]
        for piece in chain(*by_class)
        if piece.slices is not None and len(piece.slices)
    ]
    first_slice = int(min(first_slices, default=0))
    merged, permutations = [], []
    for pieces in by_class:
        rows = concatenate_class_rows([piece.rows for piece in pieces])
        slices = None
        if spec.slice_count is not None:
            slices = np.concatenate([piece.slices for piece in pieces]) - first_slice
        if spec.tracks_rows:
            sorted_run, permutation = make_sorted_run_with_permutation(rows, slices)
            piece_lengths = [len(piece.rows.keys) for piece in pieces]
            permutations.append(_RangePermutation(permutation, piece_lengths))
        else:
            sorted_run = make_sorted_run(rows, slices)
        merged.append(sorted_run)
    return *_as_range(first_slice, merged), permutations


def _as_range(first_slice: int, by_class: list[SortedRun]) -> tuple[SortedRows, _RangeSums]:
    """Pair up the sorted runs of the two classes, whose slices count from `first_slice`."""
    pos, neg = by_class
    slice_count = max(len(pos.starts), len(neg.starts)) - 1
    starts = pos.slice_bounds(0, slice_count), neg.slice_bounds(0, slice_count)
    sums = pos.padded_sums(slice_count), neg.padded_sums(slice_count)
    return SortedRows((pos.rows, neg.rows), starts, first_slice), _RangeSums(first_slice, sums)


def _sweep_range(
    work: Callable[[SortedBlock], Output],
    totals: Totals,
    only: int | None,
    threads: int,
    rows: SortedRows,
    sums_before: Array,
) -> list[Output]:
    """Apply `work` to each block of one range, or `only` to those of one slice."""
    by_slice = np.zeros((*sums_before.shape, len(totals.pos.rows)))
    by_slice[..., rows.first_slice] = sums_before
    if only is not None:
        rows = rows.part(only - rows.first_slice, only - rows.first_slice + 1)
    class_sums = WeightSums._make(by_slice[0]), WeightSums._make(by_slice[1])
    negatives_per_row = sorted_blocks.NEGATIVES_PER_STEP if only is None else 1
    blocks = split_into_blocks(rows, class_sums, totals, negatives_per_row)
    return list(ordered_map(work, blocks, threads))


def _sweep_influences(
    influence: Influence, totals: Totals, threads: int, rows: SortedRows, sums_before: Array
) -> tuple[list[BlockSummary], list[list[BlockValues]]]:
    """Return the summary of each block of a range, and its influences before standardising."""
    work = partial(sweep_block, influence)
    by_block = _sweep_range(work, totals, None, threads, rows, sums_before)
    return [summary for summary, _ in by_block], [influences for _, influences in by_block]


def _class_influences(
    raw_influences: list[Any], standardisations: list[Any], class_index: int
) -> Array:
    """Return the final influences of one class in a range. The lists are by block, then class."""
    by_block = (
        influences[class_index].to_influences(standardisation[class_index])
        for influences, standardisation in zip(raw_influences, standardisations, strict=True)
    )
    return concatenate(list(by_block) or [np.empty(0)])


def _unmerge_influences(
    raw_influences: list[Any], standardisations: list[Any], permutations: list[_RangePermutation]
) -> ShuffleOutput:
    """Undo `_merge_pieces`: split a range's influences by the partition that sent their rows."""
    by_class = []
    for class_index, (permutation, piece_lengths) in enumerate(permutations):
        influences = np.empty(sum(piece_lengths))
        permutation.unsort(
            _class_influences(raw_influences, standardisations, class_index), influences
        )
        offsets = accumulate(piece_lengths, initial=0)
        by_class.append([influences[start:stop] for start, stop in pairwise(offsets)])
    return ShuffleOutput(
        pair if any(map(len, pair)) else None for pair in zip(*by_class, strict=True)
    )


def _unsort_influences(received: list[Any], permutations: list[SortPermutation]) -> Array:
    """Undo `_sort_partition`: put the influences from every range in the partition's row order."""
    influences = np.empty(sum(len(permutation.order) for permutation in permutations))
    for class_index, permutation in enumerate(permutations):
        pieces = [pair[class_index] for pair in received if pair]
        permutation.unsort(concatenate(pieces or [np.empty(0)]), influences)
    return influences


def _unsort_only_range(
    raw_influences: list[Any], standardisations: list[Any], permutations: list[SortPermutation]
) -> Array:
    """Put the influences in row order when there was one partition, and so no shuffle."""
    pair = [
        _class_influences(raw_influences, standardisations, class_index) for class_index in range(2)
    ]
    return _unsort_influences([pair], permutations)
