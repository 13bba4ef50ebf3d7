"""Keeping rows side by side, for the work that needs to know which score belongs to which row."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from rocpr_cli.engines.row_parts import RowParts, clustered, unclustered
from rocpr_cli.inputs.rows.decode import concatenate_rows, take_rows
from rocpr_cli.stats.core.banding import group_slices
from rocpr_cli.stats.core.rows import Rows
from rocpr_cli.stats.core.segments import Array, Segments
from rocpr_cli.stats.core.sums import WeightSums
from rocpr_cli.support.parts import Dealt, Parts


class RowRetention(NamedTuple):
    """That rows must be kept side by side."""

    is_for_classes: bool = False  # wanted only if a model has several
    whole_row_bytes: int = 0  # if they must all be in memory at once, what each then costs


def class_sums(rows: Rows) -> Array:
    """Classes × the fields of `WeightSums`."""
    if rows.counts is None and rows.weights is None:
        pos = np.count_nonzero(rows.positive)
        return np.array([[pos] * 3, [len(rows.keys) - pos] * 3], np.float64)
    sums = []
    for is_member in (rows.positive, ~rows.positive):
        members = is_member.nonzero()[0]
        sums.append(rows.for_sorting(members).sums(Segments.equal(1, len(members))))
    return np.array(sums)[..., 0]


class Tally:
    """What is known of the retained rows without reading them. A key is a task's position, or a
    class set for its whole model."""

    def __init__(self) -> None:
        self.sizes: dict[Hashable, list[int]] = {}  # of each batch
        self.sums: dict[Hashable, Array] = {}
        self.are_shared = True  # every task has the same rows

    def add(self, key: Hashable, rows: int, sums: Array) -> None:
        self.sizes.setdefault(key, []).append(rows)
        self.sums[key] = self.sums.get(key, 0) + sums

    def add_as_one_batch(self, other: "Tally") -> None:
        for key, sizes in other.sizes.items():
            self.add(key, sum(sizes), other.sums[key])
        self.are_shared &= other.are_shared


class RetainedRows(NamedTuple):
    """The rows of every task, in the batches that they were read in."""

    batches: Callable[[Hashable, bool], Parts[Rows]]  # of a key, and whether for the last time
    tally: Tally
    part_rows: int
    is_clustered: bool
    is_traced: bool  # they are kept for their own sake, and not only to be sorted

    @property
    def are_few(self) -> bool:
        """Whether a task's rows are one part, so that only several tasks can share out threads."""
        return sum(self.tally.sizes[0]) <= self.part_rows

    def sums(self, task: int) -> tuple[WeightSums, WeightSums]:
        pos, neg = self.tally.sums[task][..., None]
        return WeightSums._make(pos), WeightSums._make(neg)

    def pop(self, key: Hashable) -> RowParts:
        """Gives up one task's rows."""
        return self._in_parts(self.batches(key, True), self.tally.sizes[key])

    def _in_parts(self, batches: Parts[Rows], sizes: Sequence[int]) -> RowParts:
        spans = group_slices(np.array(sizes), self.part_rows) or [(0, len(sizes))]
        groups = batches.grouped([range(*span) for span in spans])
        del batches
        return clustered(groups, self.part_rows) if self.is_clustered else unclustered(groups)

    def pooled(self, tasks: Sequence[int]) -> RowParts:
        """Several tasks' rows as one's. Unless they have clusters, the copies of a row are one."""
        sizes = np.sum([self.tally.sizes[task] for task in tasks], axis=0)
        # Each batch is cut into as many shares as it needs, with all the copies of a row in one.
        shares = np.maximum(-(-sizes // self.part_rows), 1)
        firsts, count = (shares.cumsum() - shares).tolist(), int(shares.sum())
        first, *others = (self.batches(task, False) for task in tasks)
        dealt = first.map(partial(_deal_shares, count), firsts, shares.tolist(), *others)
        pieces = dealt.exchange(count)
        if self.is_clustered or not (self.tally.are_shared and self.is_traced):
            batches = pieces.map(lambda own: concatenate_rows(next(filter(None, own))))
            return self._in_parts(batches.drained(), (sizes // shares + 1).repeat(shares))
        spans = group_slices((sizes // shares + 1).repeat(shares), self.part_rows)
        groups = pieces.grouped([range(*span) for span in spans])
        return RowParts(groups.map(_with_copies_as_clusters), is_clustered=True)


def _deal_shares(count: int, batch: Rows, first: int, shares: int, *others: Rows) -> Dealt:
    dealt = Dealt([None] * count)
    for share in range(shares):
        rows = (np.arange(share, len(one.keys), shares) for one in (batch, *others))
        dealt[first + share] = list(map(take_rows, (batch, *others), rows))
    return dealt


def _with_copies_as_clusters(group: list[list[list[Rows] | None]]) -> Rows:
    shares = [next(filter(None, dealt)) for dealt in group]
    by_task = [concatenate_rows(own) for own in zip(*shares, strict=True)]
    numbers = np.arange(len(by_task[0].keys), dtype=np.int32)
    return concatenate_rows(by_task)._replace(clusters=np.tile(numbers, len(by_task)))
