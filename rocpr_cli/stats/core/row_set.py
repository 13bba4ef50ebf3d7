"""Rows that are too many to take at once, as statistics see them: sums over parts."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from rocpr_cli.stats.core.rows import ClusterSums, Rows, SlicedRows
from rocpr_cli.stats.core.segments import Array


class RowValues(NamedTuple):
    """Something of each row, worked out a part at a time from its rows and from stored parts."""

    compute: Callable[..., Any]
    inputs: tuple[Any, ...] = ()

    @classmethod
    def stored(cls, parts: Any) -> "RowValues":
        return cls(_stored, (parts,))

    @classmethod
    def of(cls, combine: Callable[..., Any], *sources: "RowValues") -> "RowValues":
        """`combine` takes a part's rows, and then what each source gives for it."""
        steps = [(source.compute, len(source.inputs)) for source in sources]
        inputs = tuple(one for source in sources for one in source.inputs)
        return cls(partial(_combined, combine, steps), inputs)


def _stored(rows: SlicedRows, values: Any) -> Any:
    return values


def _combined(
    combine: Callable[..., Any], steps: list[tuple[Any, int]], rows: SlicedRows, *inputs: Any
) -> Any:
    values = []
    for compute, count in steps:
        values.append(compute(rows, *inputs[:count]))
        inputs = inputs[count:]
    return combine(rows, *values)


class RowSet:
    """One task's rows, in `count` slices. The functions given to it may run on another machine."""

    count: int
    is_clustered: bool

    def add_up(self, terms: RowValues) -> Array:
        """The sum over the parts of an array that each gives."""
        raise NotImplementedError

    def over_clusters(self, columns: RowValues, terms: Callable[[ClusterSums], Any]) -> Array:
        """Sums each of some columns by cluster, and adds up the `terms` of whole clusters."""
        raise NotImplementedError

    def store(self, values: RowValues) -> RowValues:
        """Works them out once, so that what they came from can be let go of."""
        raise NotImplementedError

    def resliced(self, change: Callable[[Rows], Rows], count: int) -> "RowSet":
        """Some of the rows, in other slices."""
        raise NotImplementedError

    def one_slice(self, index: int) -> Rows:
        """Only if the rows were kept in one part, as they are for the bootstrap."""
        raise NotImplementedError
