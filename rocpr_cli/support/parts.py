"""Data too large to take at once, as parts that are worked on apart and can trade pieces.

Joins, paired tests and clusters are written against `Parts`, and so cannot tell memory from disk
(`support/shelf.py`) or from Dask (`engines/dask_parts.py`).
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Found = TypeVar("Found")


class Dealt(list[Any]):
    """A piece for each part of an exchange, or None where there is nothing to send."""


class Parts(Generic[Item]):
    """A sequence of values, none of which is ever changed.

    `work` is given a part and then its match in each of `others`, which are as many parts or a
    list of small values. It may run on any thread or worker, and more than once.
    """

    def __len__(self) -> int:
        raise NotImplementedError

    @property
    def spare_threads(self) -> int:
        """How many threads the work on one part may use."""
        return 1

    def results(self, work: Callable[..., Found], *others: Any) -> Iterator[Found]:
        """In order. They come to the caller, so they should be small."""
        raise NotImplementedError

    def split(
        self, outputs: int, work: Callable[..., Sequence[Any]], *others: Any
    ) -> "list[Parts[Any]]":
        """New parts for each of the values that `work` returns."""
        raise NotImplementedError

    def exchange(self, count: int) -> "Parts[list[Any]]":
        """Each part is `Dealt`. A new part lists what it was dealt, in order, and is read once."""
        raise NotImplementedError

    def grouped(self, groups: Sequence[Sequence[int]]) -> "Parts[list[Item]]":
        """A part for each group of positions, which lists the parts there."""
        raise NotImplementedError

    def picked(self, positions: Sequence[int]) -> "Parts[Item]":
        raise NotImplementedError

    def drained(self) -> "Parts[Item]":
        """The same for the last time, so that each part can be let go of as it is read."""
        return self

    def map(self, work: Callable[..., Found], *others: Any) -> "Parts[Found]":
        return self.split(1, partial(_alone, work), *others)[0]

    def values(self) -> list[Item]:
        return list(self.results(_itself))


def _alone(work: Callable[..., Any], *arguments: Any) -> tuple[Any]:
    return (work(*arguments),)


def _itself(value: Item) -> Item:
    return value


def size_of(value: Any) -> int:
    """The bytes in its arrays, whether numpy's or Arrow's."""
    if hasattr(value, "get_total_buffer_size"):
        return int(value.get_total_buffer_size())
    if hasattr(value, "nbytes"):
        return int(value.nbytes)
    if isinstance(value, dict):
        value = list(value.values())
    return sum(map(size_of, value)) if isinstance(value, list | tuple) else 0
