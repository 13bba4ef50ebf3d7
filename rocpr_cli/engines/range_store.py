"""Rows in parts, sorted by an exchange: each new part holds one range of slices and keys.

Sorting can leave a trail, along which a value for each sorted entry goes back to its row.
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
from rocpr_cli.engines.store import Output, Store
from rocpr_cli.stats.core import sorted_blocks
from rocpr_cli.stats.core.columns import take
from rocpr_cli.stats.core.rows import Rows
from rocpr_cli.stats.core.segments import Array, Segments
from rocpr_cli.stats.core.sorted_blocks import SortedBlock, SortedRows, split_into_blocks
from rocpr_cli.stats.core.sorting import join_rows, paired
from rocpr_cli.stats.core.sums import ClassRows, ClassSums, Totals, WeightSums
from rocpr_cli.stats.inference.influence import BlockSummary, BlockValues, Influence, sweep_block
from rocpr_cli.stats.inference.influence import placements as place_effects
from rocpr_cli.support.partitions import Partitions, ShuffleOutput
from rocpr_cli.support.threads import ordered_map


class SortSpec(NamedTuple):
    """How to sort some parts."""

    slices: int | None  # how many there are; None to take all rows as one
    is_baseline: bool
    is_traced: bool
    range_rows: int


class _Piece(NamedTuple):
    """The sorted entries of one class that one part has in one range."""

    rows: ClassRows
    slices: Array | None


class _RangeSums(NamedTuple):
    """A range's sums, for the slices from its first to its last."""

    first_slice: int
    sums: ClassSums


class _RangePermutation(NamedTuple):
    """Of one class of a range: the way to its pieces, and how long each part's piece is."""

    permutation: SortPermutation
    lengths: list[int]


class RangeStore(Store):
    """One model's sorted rows, wherever their parts are."""

    def __init__(self, parts: Partitions[Rows], layout: SortSpec) -> None:
        count, threads = layout.slices or 1, parts.spare_threads
        by_part, self.permutations, marks = parts.split(3, partial(_sort_part, layout, threads))
        self.range_permutations: Partitions[list[_RangePermutation]] | None = None
        if len(parts) == 1:
            self.ranges, sums = by_part.consume().split(2, partial(_as_range, 0))
        else:
            edges = _edges(marks.values(), layout.range_rows)
            pieces = by_part.consume().map(partial(_deal, edges, layout)).shuffle(len(edges) + 1)
            del by_part
            self.ranges, sums, self.range_permutations = pieces.split(3, partial(_merge, layout))
        self.spans: list[range] = []  # each range's slices
        self.tops: list[Array] = []  # the sums that earlier ranges hold of each one's first slice
        total = np.zeros((2, len(WeightSums._fields), count))
        for first, own in sums.values():
            self.spans.append(range(first, first + len(own[0].rows)))
            self.tops.append(total[..., first].copy())
            total[..., first : self.spans[-1].stop] += own
        self.sums = WeightSums._make(total[0]), WeightSums._make(total[1])
        self.is_large = total[:, 0].sum() > sorted_blocks.SORTED_BLOCK_ROWS

    def map_blocks(
        self, work: Callable[[SortedBlock], Output], totals: Totals, only: int | None = None
    ) -> Iterator[Output]:
        wanted = [at for at, span in enumerate(self.spans) if only is None or only in span]
        ranges = self.ranges.picked(wanted)
        sweep = partial(_sweep, work, totals, only, ranges.spare_threads if self.is_large else 1)
        return chain.from_iterable(ranges.results(sweep, [self.tops[at] for at in wanted]))

    def row_effects(self, influence: Influence, totals: Totals) -> Partitions[Array]:
        """The influence of a unit of each row's weight on its slice's estimate."""
        threads = self.ranges.spare_threads if self.is_large else 1
        summaries, values = self.ranges.split(
            2, partial(_sweep_effects, influence, totals, threads), self.tops
        )
        by_range = summaries.values()
        found = iter(place_effects(influence, list(chain(*by_range)), totals))
        placements = [list(islice(found, len(blocks))) for blocks in by_range]
        if self.range_permutations is None:
            return values.consume().map(_place_whole, placements, self.permutations)
        dealt = values.consume().map(_deal_effects, placements, self.range_permutations)
        del values
        return dealt.shuffle(len(self.permutations)).map(_gather_effects, self.permutations)

    def release(self) -> None:
        self.ranges = self.permutations = self.ranges.picked([])
        self.range_permutations = None


def _sort_part(
    layout: SortSpec, threads: int, rows: Rows
) -> tuple[list[SortedRun], list[SortPermutation], Array]:
    """A run for each class, their trails, and the slice and key of one entry in thousands."""
    by_class, permutations, marks = [], [], []
    for is_member in (rows.positive, ~rows.positive):
        members = is_member.nonzero()[0]
        own = rows.for_sorting(members, layout.is_baseline)
        slices = None if rows.slices is None or layout.slices is None else rows.slices[members]
        if layout.is_traced:
            run, permutation = make_sorted_run_with_permutation(own, slices, threads, members)
            permutations.append(permutation)
        else:
            run = make_sorted_run(own, slices, threads)
        by_class.append(run)
        marked = np.arange(0, len(run.rows.keys), sorted_runs.STRIDE)
        marks.append(paired(run.starts.searchsorted(marked, "right") - 1, run.marks))
    return by_class, permutations, np.concatenate(marks)


def _edges(marks: Sequence[Array], range_rows: int) -> Array:
    """The slice and key at which each range but the first starts."""
    step = max(range_rows // sorted_runs.STRIDE, 1)
    edges: Array = np.unique(np.sort(np.concatenate(marks))[step::step])
    return edges


def _deal(edges: Array, layout: SortSpec, by_class: list[SortedRun]) -> ShuffleOutput:
    def pieces(run: SortedRun) -> Iterator[_Piece]:
        cuts = [0]
        for edge in edges.tolist():
            start, stop = run.starts_of(int(edge.real), int(edge.real) + 1).tolist()
            cuts.append(start + int(run.rows.keys[start:stop].searchsorted(edge.imag)))
        slices = None if layout.slices is None else Segments(run.starts).owners.astype(np.int32)
        whole = _Piece(run.rows, slices)
        return (take(whole, slice(*span)) for span in pairwise([*cuts, len(run.rows.keys)]))

    by_range = zip(*map(pieces, by_class), strict=True)
    return ShuffleOutput(
        pair if any(len(one.rows.keys) for one in pair) else None for pair in by_range
    )


def _merge(
    layout: SortSpec, dealt: list[Any]
) -> tuple[SortedRows, _RangeSums, list[_RangePermutation]]:
    nothing = _Piece(
        ClassRows(np.empty(0)), None if layout.slices is None else np.empty(0, np.int32)
    )
    by_class = list(zip(*(pair or (nothing, nothing) for pair in dealt), strict=True))
    firsts = (
        p.slices[0] for own in by_class for p in own if p.slices is not None and len(p.slices)
    )
    first = int(min(firsts, default=0))
    merged, permutations = [], []
    for pieces in by_class:
        rows, slices = join_rows([piece.rows for piece in pieces]), None
        if layout.slices is not None:
            slices = np.concatenate([piece.slices for piece in pieces]) - first
        if layout.is_traced:
            run, permutation = make_sorted_run_with_permutation(rows, slices)
            permutations.append(
                _RangePermutation(permutation, [len(piece.rows.keys) for piece in pieces])
            )
        else:
            run = make_sorted_run(rows, slices)
        merged.append(run)
    return *_as_range(first, merged), permutations


def _as_range(first: int, by_class: list[SortedRun]) -> tuple[SortedRows, _RangeSums]:
    count = max(len(run.starts) for run in by_class) - 1
    pos, neg = by_class
    rows = SortedRows(
        (pos.rows, neg.rows), (pos.starts_of(0, count), neg.starts_of(0, count)), first
    )
    return rows, _RangeSums(first, (pos.sums_of(count), neg.sums_of(count)))


def _sweep(
    work: Callable[[SortedBlock], Output],
    totals: Totals,
    only: int | None,
    threads: int,
    rows: SortedRows,
    top: Array,
) -> list[Output]:
    above = np.zeros((*top.shape, len(totals.pos.rows)))
    above[..., rows.first_slice] = top
    if only is not None:
        rows = rows.part(only - rows.first_slice, only - rows.first_slice + 1)
    before = WeightSums._make(above[0]), WeightSums._make(above[1])
    negatives_per_row = sorted_blocks.NEGATIVES_PER_STEP if only is None else 1
    return list(
        ordered_map(work, split_into_blocks(rows, before, totals, negatives_per_row), threads)
    )


def _sweep_effects(
    influence: Influence, totals: Totals, threads: int, rows: SortedRows, top: Array
) -> tuple[list[BlockSummary], list[list[BlockValues]]]:
    found = _sweep(partial(sweep_block, influence), totals, None, threads, rows, top)
    return [summary for summary, _ in found], [values for _, values in found]


def _placed(blocks: list[Any], placements: list[Any], side: int) -> Array:
    """The effect of each entry of one class."""
    found = (block[side].placed(own[side]) for block, own in zip(blocks, placements, strict=True))
    return np.concatenate([np.empty(0), *found])


def _deal_effects(
    blocks: list[Any], placements: list[Any], permutations: list[_RangePermutation]
) -> ShuffleOutput:
    by_class = []
    for side, (permutation, lengths) in enumerate(permutations):
        effects = np.empty(sum(lengths))
        permutation.put(_placed(blocks, placements, side), effects)
        by_class.append([effects[a:b] for a, b in pairwise(accumulate(lengths, initial=0))])
    return ShuffleOutput(
        pair if any(map(len, pair)) else None for pair in zip(*by_class, strict=True)
    )


def _gather_effects(dealt: list[Any], permutations: list[SortPermutation]) -> Array:
    effects = np.empty(sum(len(permutation.order) for permutation in permutations))
    for side, permutation in enumerate(permutations):
        permutation.put(
            np.concatenate([np.empty(0), *(pair[side] for pair in dealt if pair)]), effects
        )
    return effects


def _place_whole(
    blocks: list[Any], placements: list[Any], permutations: list[SortPermutation]
) -> Array:
    """Where the one part is the one range."""
    return _gather_effects([[_placed(blocks, placements, side) for side in range(2)]], permutations)
