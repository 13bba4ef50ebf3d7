"""Reducers: statistics that add up over bands, and so cannot tell memory from disk or a cluster."""

from collections.abc import Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from rocpr_cli.stats.core.columns import concatenate, take, take_or_nan
from rocpr_cli.stats.core.segments import NOWHERE, Array, Segments
from rocpr_cli.stats.core.sorted_blocks import SortedBlock
from rocpr_cli.stats.core.sums import Totals

Part = TypeVar("Part")
Whole = TypeVar("Whole")


class Reducer(Generic[Part, Whole]):
    """A statistic of every slice at once. Parts and wholes are arrays, or tuples of them."""

    def of(self, block: SortedBlock) -> Part:
        """What each of a band's segments adds. Bands may be taken in any order, on any thread."""
        raise NotImplementedError

    def finish(self, parts: Part, by_slice: Segments, totals: Totals) -> Whole:
        """The statistic of each slice, from its parts in order of key."""
        raise NotImplementedError

    def whole(self, block: SortedBlock) -> Whole:
        """The statistic of each segment of a band that holds whole slices."""
        with np.errstate(all="ignore"):
            return self.finish(self.of(block), block.one_each, block.totals)


Reducers = Sequence[Reducer[Any, Any]]


class BlockResults(NamedTuple):
    """What one band adds to each reducer."""

    slices: Array
    parts: tuple[Any, ...]


def reduce_block(reducers: Reducers, block: SortedBlock) -> BlockResults:
    with np.errstate(all="ignore"):
        return BlockResults(block.slices, tuple(reducer.of(block) for reducer in reducers))


def finish_all(reducers: Reducers, by_block: Iterable[BlockResults], totals: Totals) -> list[Any]:
    """Each reducer's column over all slices. A slice with no rows is undefined."""
    found = concatenate(list(by_block))
    by_slice = Segments.of_equal_values(found.slices)
    filled = found.slices[by_slice.firsts]
    count = len(totals.pos.rows)
    if len(filled) < count:
        totals = take(totals, filled)
    with np.errstate(all="ignore"):
        columns = [
            reducer.finish(parts, by_slice, totals)
            for reducer, parts in zip(reducers, found.parts, strict=True)
        ]
    if len(filled) == count:
        return columns
    places = np.full(count, NOWHERE)
    places[filled] = np.arange(len(filled))
    return [take_or_nan(column, places) for column in columns]
