"""Data split into partitions of bounded size, which are processed separately and can be shuffled.

Joins, paired tests and clusters are written against `Partitions`, so the same code serves memory
and disk (`LocalPartitions`, below) and Dask (`DaskPartitions`, in `engines/dask_cluster.py`).
"""

import pickle
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from rocpr_cli.support.scratch import ScratchFile
from rocpr_cli.support.threads import ordered_map

Item = TypeVar("Item")
Output = TypeVar("Output")
Getter = Callable[..., Any]  # fetches one partition, with the arguments of `CacheEntry.get`

# Spills go to a series of files, as a file's space is freed only when nothing in it is needed.
_MIN_FILE_BYTES = 256 << 20
_FILE_SHARE = 64  # a file may grow to 1/64 of all that was spilled, so that few are open


class ShuffleOutput(list[Any]):
    """What one partition sends in a shuffle: a piece for each new partition, or None for none."""


class Partitions(Generic[Item]):
    """A sequence of immutable values, each small enough to work on in memory.

    The methods that take a function, `work`, call it once for each partition, as
    ``work(partition, *items)``. The items are those at the same position in each of the `aligned`
    arguments, which are either `Partitions` of the same length or lists of small values. `work`
    may be called on any thread or Dask worker, and more than once, so it must not change them.

    Examples
    --------
    >>> cache = SpillCache(free_bytes=1000, threads=1)
    >>> arrays = [np.array([1, 2, 3]), np.array([4, 5])]
    >>> numbers = LocalPartitions(cache, [cache.put(array).get for array in arrays])
    >>> [array.tolist() for array in numbers.map(np.multiply, [10, 100]).values()]
    [[10, 20, 30], [400, 500]]

    Shuffle the even numbers into one partition, and the odd ones into another:

    >>> def by_parity(array):
    ...     return ShuffleOutput([array[array % 2 == 0], array[array % 2 == 1]])
    >>> shuffled = numbers.map(by_parity).shuffle(2)
    >>> list(shuffled.results(lambda pieces: np.concatenate(pieces).tolist()))
    [[2, 4], [1, 3, 5]]
    """

    def __len__(self) -> int:
        """Return the number of partitions."""
        raise NotImplementedError

    @property
    def threads_per_partition(self) -> int:
        """The number of threads that the work on one partition may use."""
        return 1

    def map(self, work: Callable[..., Output], *aligned: Any) -> "Partitions[Output]":
        """Apply a function to each partition, and keep what it returns as new partitions.

        Parameters
        ----------
        work : callable
            Takes a partition, and then its item from each of `aligned`.
        *aligned : Partitions or list
            Further arguments for `work`, with an item for each partition.

        Returns
        -------
        Partitions
            As many as these, in the same order.
        """
        return self.split(1, partial(_call_into_tuple, work), *aligned)[0]

    def split(
        self, outputs: int, work: Callable[..., Sequence[Any]], *aligned: Any
    ) -> "list[Partitions[Any]]":
        """Apply a function that returns several values, and keep each as partitions of its own.

        Parameters
        ----------
        outputs : int
            The number of values that `work` returns.
        work, *aligned
            As for `map`.

        Returns
        -------
        list of Partitions
            The first values of all the calls, then the second values, and so on.
        """
        raise NotImplementedError

    def results(self, work: Callable[..., Output], *aligned: Any) -> Iterator[Output]:
        """Apply a function to each partition, and bring what it returns to the caller.

        Parameters
        ----------
        work, *aligned
            As for `map`. The results cannot spill, so they should be small.

        Returns
        -------
        iterator
            The results, in order. They are computed only a little ahead of being read.
        """
        raise NotImplementedError

    def values(self) -> list[Item]:
        """Return all the partitions in a list. Together they must fit in the caller's memory."""
        raise NotImplementedError

    def shuffle(self, count: int) -> "Partitions[list[Any]]":
        """Send the pieces of each partition, which must be a `ShuffleOutput`, to new partitions.

        Parameters
        ----------
        count : int
            The number of new partitions, which is the length of each `ShuffleOutput`.

        Returns
        -------
        Partitions of list
            The i-th lists the i-th piece of every old partition, in order, None included. Each
            can be read only once.
        """
        raise NotImplementedError

    def grouped(self, groups: Sequence[Sequence[int]]) -> "Partitions[list[Item]]":
        """Gather partitions into larger ones.

        Parameters
        ----------
        groups : sequence of sequence of int
            For each new partition, the positions of the old ones that go into it.

        Returns
        -------
        Partitions of list
            Each lists the old partitions of one group.
        """
        raise NotImplementedError

    def select(self, positions: Sequence[int]) -> "Partitions[Item]":
        """Return only the partitions at `positions`, in that order and without copying them."""
        raise NotImplementedError

    def consume(self) -> "Partitions[Item]":
        """Return these partitions for one final pass, freeing each after it is read."""
        return self


def _call_into_tuple(work: Callable[..., Any], *arguments: Any) -> tuple[Any]:
    return (work(*arguments),)


class LocalPartitions(Partitions[Item]):
    """Partitions in a `SpillCache`, worked on by this process's threads."""

    def __init__(
        self, cache: "SpillCache", getters: list[Getter], is_last_read: bool = False
    ) -> None:
        self.cache = cache
        self.getters = getters
        self.is_last_read = is_last_read

    @classmethod
    def of(cls, value: Item) -> "LocalPartitions[Item]":
        """Return a small value as one partition. It, and all that is made from it, never spill."""
        cache = SpillCache(free_bytes=sys.maxsize, threads=1)
        return cls(cache, [cache.put(value).get])

    def __len__(self) -> int:
        return len(self.getters)

    def __getitem__(self, index: int) -> Item:
        partition: Item = self.getters[index](self.is_last_read)
        return partition

    @property
    def threads_per_partition(self) -> int:
        return self.cache.threads if len(self) == 1 else 1

    def split(self, outputs: int, work: Callable[..., Sequence[Any]], *aligned: Any) -> list[Any]:
        def work_and_cache(*arguments: Any) -> list[Getter]:
            return [self.cache.put(value).get for value in work(*arguments)]

        by_partition = list(self.results(work_and_cache, *aligned))
        return [
            LocalPartitions(self.cache, [getters[output] for getters in by_partition])
            for output in range(outputs)
        ]

    def results(self, work: Callable[..., Output], *aligned: Any) -> Iterator[Output]:
        def work_on(index: int) -> Output:
            with np.errstate(all="ignore"):
                return work(self[index], *(items[index] for items in aligned))

        return ordered_map(work_on, range(len(self)), self.cache.threads, ahead=self.cache.threads)

    def values(self) -> list[Item]:
        return [get(self.is_last_read) for get in self.getters]

    def shuffle(self, count: int) -> Partitions[list[Any]]:
        def get_pieces(destination: int, _is_last_read: bool) -> list[Any]:
            return [get(True, destination) for get in self.getters]

        return LocalPartitions(self.cache, [partial(get_pieces, index) for index in range(count)])

    def grouped(self, groups: Sequence[Sequence[int]]) -> Partitions[list[Item]]:
        def get_group(group: Sequence[int], is_last_read: bool) -> list[Item]:
            return [self.getters[index](is_last_read) for index in group]

        getters: list[Getter] = [partial(get_group, group) for group in groups]
        return LocalPartitions(self.cache, getters, self.is_last_read)

    def select(self, positions: Sequence[int]) -> Partitions[Item]:
        getters = [self.getters[index] for index in positions]
        return LocalPartitions(self.cache, getters, self.is_last_read)

    def consume(self) -> Partitions[Item]:
        return LocalPartitions(self.cache, self.getters, is_last_read=True)


class SpillCache:
    """Holds values in memory while there is room, and in temporary files when there is not.

    A value stays where it was first put. Its memory is free again once it has been read for the
    last time, or nothing refers to its entry. Several threads may share a cache.

    Parameters
    ----------
    free_bytes : int
        The memory that the values may take, as `size_of` counts it.
    threads : int
        The number of threads that work on the `LocalPartitions` in this cache.

    Attributes
    ----------
    free_bytes : int
        The memory that is still free.
    spilled_bytes : int
        The size of all the values that have gone to disk.

    Examples
    --------
    >>> cache = SpillCache(free_bytes=100, threads=1)
    >>> small, large = cache.put(np.ones(10)), cache.put(np.ones(1000))
    >>> cache.free_bytes, cache.spilled_bytes
    (20, 8000)
    >>> len(large.get(is_last_read=False)), len(small.get(is_last_read=True))
    (1000, 10)
    >>> cache.free_bytes
    100
    """

    def __init__(self, free_bytes: int, threads: int) -> None:
        self.free_bytes = free_bytes
        self.threads = threads
        self.spilled_bytes = 0
        # Reentrant, as the garbage collector may release an entry while this thread has the lock.
        self._lock = threading.RLock()
        self._scratch: ScratchFile | None = None

    def put(self, value: Any) -> "CacheEntry":
        """Store a value, and return the entry from which to read it back.

        Parameters
        ----------
        value : object
            Anything that can be pickled. The pieces of a `ShuffleOutput` are read back singly.

        Returns
        -------
        CacheEntry
        """
        values = list(value) if isinstance(value, ShuffleOutput) else [value]
        size = size_of(values)
        with self._lock:
            if size <= self.free_bytes:
                self.free_bytes -= size
                return _InMemory(self, values, size)
            self.spilled_bytes += size
            max_file_bytes = max(_MIN_FILE_BYTES, self.spilled_bytes // _FILE_SHARE)
            if self._scratch is None or self._scratch.size > max_file_bytes:
                self._scratch = ScratchFile()
            scratch = self._scratch
        return _OnDisk(scratch, values)

    def release(self, size: int) -> None:
        """Count `size` bytes as free again. Entries call this themselves."""
        with self._lock:
            self.free_bytes += size


class CacheEntry:
    """A handle on one value in a `SpillCache`, or on the pieces of one `ShuffleOutput`."""

    def get(self, is_last_read: bool, index: int = 0) -> Any:
        """Return the value, or the piece at `index`. The last read may free it."""
        raise NotImplementedError


class _InMemory(CacheEntry):
    """An entry that holds its values until their last read, or until nothing refers to it."""

    def __init__(self, cache: SpillCache, values: list[Any], size: int) -> None:
        self.cache = cache
        self.values = values
        self.size = size
        self.mean_size = size // max(len(values), 1)

    def get(self, is_last_read: bool, index: int = 0) -> Any:
        value = self.values[index]
        if is_last_read:
            self.values[index] = None
            self.size -= self.mean_size
            self.cache.release(self.mean_size)
        return value

    def __del__(self) -> None:
        self.cache.release(self.size)


class _OnDisk(CacheEntry):
    """An entry whose values are pickled in a scratch file."""

    def __init__(self, scratch: ScratchFile, values: list[Any]) -> None:
        self.scratch = scratch
        self.spans = np.zeros((len(values), 2), np.int64)  # each value's offset and size
        for span, value in zip(self.spans, values, strict=True):
            if value is not None:
                data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
                span[:] = scratch.append(data), len(data)

    def get(self, is_last_read: bool, index: int = 0) -> Any:
        offset, size = self.spans[index].tolist()
        if not size:
            return None
        data = np.empty(size, np.uint8)
        self.scratch.read_into(data, offset)
        return pickle.loads(data.data)  # safe: the file has no name, so only we can write to it


def size_of(value: Any) -> int:
    """Return the bytes in a numpy or Arrow array, or in those within lists, tuples and dicts."""
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, (list, tuple)):
        return sum([size_of(item) for item in value if item is not None])
    if isinstance(value, dict):
        return size_of(list(value.values()))
    return int(value.get_total_buffer_size()) if hasattr(value, "get_total_buffer_size") else 0
