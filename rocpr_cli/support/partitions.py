"""Data split into partitions of bounded size, which are processed apart and can be shuffled.

Joins, paired tests and clusters are written against `Partitions`, and so cannot tell memory from disk
(`support/cache.py`) or from Dask (`engines/dask_parts.py`).
"""

import pickle
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from rocpr_cli.support.scratch import ScratchFile
from rocpr_cli.support.threads import ordered_map

Item = TypeVar("Item")
Output = TypeVar("Output")

_FILE_BYTES = 256 << 20  # a file's space is freed once nothing in it is wanted
_FILES = 64  # about as many are opened each time that the bytes written grow e-fold


class ShuffleOutput(list[Any]):
    """A piece for each part of an exchange, or None where there is nothing to send."""


class Partitions(Generic[Item]):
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

    def results(self, work: Callable[..., Output], *others: Any) -> Iterator[Output]:
        """In order. They come to the caller, so they should be small."""
        raise NotImplementedError

    def split(
        self, outputs: int, work: Callable[..., Sequence[Any]], *others: Any
    ) -> "list[Partitions[Any]]":
        """New parts for each of the values that `work` returns."""
        raise NotImplementedError

    def shuffle(self, count: int) -> "Partitions[list[Any]]":
        """Each part is `ShuffleOutput`. A new part lists what it was dealt, in order, and is read once."""
        raise NotImplementedError

    def grouped(self, groups: Sequence[Sequence[int]]) -> "Partitions[list[Item]]":
        """A part for each group of positions, which lists the parts there."""
        raise NotImplementedError

    def picked(self, positions: Sequence[int]) -> "Partitions[Item]":
        raise NotImplementedError

    def consume(self) -> "Partitions[Item]":
        """The same for the last time, so that each part can be let go of as it is read."""
        return self

    def map(self, work: Callable[..., Output], *others: Any) -> "Partitions[Output]":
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


class SpillCache:
    """Keeps values, up to `room` bytes of them in memory."""

    def __init__(self, room: int, threads: int) -> None:
        self.room = room
        self.threads = threads
        self.spilled_bytes = 0
        self._lock = threading.RLock()  # a value may be collected while it is held
        self._scratch: ScratchFile | None = None

    def keep(self, value: Any) -> "CacheEntry":
        values = list(value) if isinstance(value, ShuffleOutput) else [value]
        size = size_of(values)
        with self._lock:
            if size <= self.room:
                self.room -= size
                return _InMemory(self, values, size)
            self.spilled_bytes += size
            most = max(_FILE_BYTES, self.spilled_bytes // _FILES)
            if self._scratch is None or self._scratch.size > most:
                self._scratch = ScratchFile()
            scratch = self._scratch
        return _OnDisk(scratch, values)

    def give_back(self, size: int) -> None:
        with self._lock:
            self.room += size

    def parts(self, values: Iterable[Item]) -> "LocalPartitions[Item]":
        return LocalPartitions(self, [self.keep(value).get for value in values])


class CacheEntry:
    """A value on the shelf, or the pieces of a `ShuffleOutput`."""

    def get(self, is_last: bool, index: int = 0) -> Any:
        raise NotImplementedError


class _InMemory(CacheEntry):
    """In memory, until it has been read for the last time or nothing refers to it."""

    def __init__(self, cache: SpillCache, values: list[Any], size: int) -> None:
        self.cache = cache
        self.values = values
        self.size = size
        self.share = size // max(len(values), 1)

    def get(self, is_last: bool, index: int = 0) -> Any:
        value = self.values[index]
        if is_last:
            self.values[index] = None
            self.size -= self.share
            self.cache.give_back(self.share)
        return value

    def __del__(self) -> None:
        self.cache.give_back(self.size)


class _OnDisk(CacheEntry):
    """The file is private and has no name, so nothing else can have written these pickles."""

    def __init__(self, scratch: ScratchFile, values: list[Any]) -> None:
        self.scratch = scratch
        self.spans = np.zeros((len(values), 2), np.int64)
        for span, value in zip(self.spans, values, strict=True):
            if value is not None:
                data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
                span[:] = scratch.append(data), len(data)

    def get(self, is_last: bool, index: int = 0) -> Any:
        start, size = self.spans[index].tolist()
        if not size:
            return None
        data = np.empty(size, np.uint8)
        self.scratch.read_into(data, start)
        return pickle.loads(data.data)


Getter = Callable[..., Any]  # `CacheEntry.get`, or the like of it


class LocalPartitions(Partitions[Item]):
    """Parts on a shelf, worked on by its threads."""

    def __init__(self, cache: SpillCache, getters: list[Getter], is_last: bool = False) -> None:
        self.cache = cache
        self.getters = getters
        self.is_last = is_last

    def __len__(self) -> int:
        return len(self.getters)

    def __getitem__(self, index: int) -> Item:
        value: Item = self.getters[index](self.is_last)
        return value

    @property
    def spare_threads(self) -> int:
        return self.cache.threads if len(self) == 1 else 1

    def results(self, work: Callable[..., Output], *others: Any) -> Iterator[Output]:
        def one(index: int) -> Output:
            with np.errstate(all="ignore"):
                return work(self[index], *(other[index] for other in others))

        return ordered_map(one, range(len(self)), self.cache.threads, self.cache.threads)

    def split(self, outputs: int, work: Callable[..., Sequence[Any]], *others: Any) -> list[Any]:
        def kept(*arguments: Any) -> list[Getter]:
            return [self.cache.keep(value).get for value in work(*arguments)]

        found = list(self.results(kept, *others))
        return [LocalPartitions(self.cache, [one[at] for one in found]) for at in range(outputs)]

    def shuffle(self, count: int) -> Partitions[list[Any]]:
        def received(index: int, _: bool) -> list[Any]:
            return [get(True, index) for get in self.getters]

        return LocalPartitions(self.cache, [partial(received, index) for index in range(count)])

    def grouped(self, groups: Sequence[Sequence[int]]) -> Partitions[list[Item]]:
        def listed(group: Sequence[int], is_last: bool) -> list[Item]:
            return [self.getters[index](is_last) for index in group]

        return LocalPartitions(
            self.cache, [partial(listed, group) for group in groups], self.is_last
        )

    def picked(self, positions: Sequence[int]) -> Partitions[Item]:
        return LocalPartitions(
            self.cache, [self.getters[index] for index in positions], self.is_last
        )

    def consume(self) -> Partitions[Item]:
        return LocalPartitions(self.cache, self.getters, is_last=True)
