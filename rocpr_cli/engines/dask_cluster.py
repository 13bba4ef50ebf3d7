"""Connecting to a Dask cluster, and `Partitions` that live on its workers."""

import itertools
import logging
import pickle
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from operator import itemgetter
from typing import Any
from uuid import uuid4

import numpy as np
import pyarrow as pa

from rocpr_cli.support.errors import RocprError, UsageError
from rocpr_cli.support.partitions import Item, Output, Partitions, ShuffleOutput, size_of
from rocpr_cli.support.version import VERSION

CONNECT_SECONDS = 5
_WORKER_SECONDS = 10  # to wait for a worker when there is none
_POLL_SECONDS = 2
_TASKS_PER_THREAD = 8  # submitted ahead of the result that is being read
# Dask spills once partitions fill 60% of a worker, and knows nothing of the libraries, the current
# task or the shuffle's buffers. Counting each partition this many times leaves room for those.
_SIZE_FACTOR = 4
# Each step outranks those before it, so that a partition is used before it has to be spilled.
_PRIORITIES = itertools.count()


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """Yield a client of the scheduler at `address`. Failures of the cluster become our errors."""
    try:
        import dask.dataframe  # noqa: F401
        from distributed import Client, KilledWorker
        from distributed.client import ClosedClientError
    except ImportError:
        raise UsageError(
            "--scheduler needs Dask: install rocpr with its dask extra, as in pip install '.[dask]'"
        ) from None
    with _silence_dask_logs():
        try:
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise RocprError(
                f"cannot reach a Dask scheduler at {address} (--scheduler): {error}"
            ) from None
        try:
            with client.as_current():
                _check_workers(client, address)
                yield client
        except KilledWorker:
            cause = "workers died again and again on one task; give them more memory"
            raise RocprError(f"the cluster at {address} lost the work: {cause}") from None
        except (CancelledError, ClosedClientError, OSError) as error:
            if isinstance(error, OSError) and _is_reachable(client):
                raise
            raise RocprError(f"the scheduler at {address} stopped, or gave up the work") from None
        finally:
            with suppress(OSError):
                client.close(CONNECT_SECONDS)


@contextmanager
def _silence_dask_logs() -> Iterator[None]:
    """Silence Dask, so that a lost connection shows as one error and not pages of tracebacks."""
    logs = [logging.getLogger(f"distributed.{name}") for name in ("client", "batched", "core")]
    for log in logs:
        log.addFilter(_reject_record)
    try:
        yield
    finally:
        for log in logs:
            log.removeFilter(_reject_record)


def _reject_record(_: logging.LogRecord) -> bool:
    return False


def _is_reachable(client: Any) -> bool:
    try:
        return bool(client.status == "running" and client.nthreads() is not None)
    except OSError:
        return False


def _check_workers(client: Any, address: str) -> None:
    """Raise unless the cluster has workers, and all of them have this version of rocpr."""
    _await_worker(client, f"the scheduler at {address} has no workers")
    try:
        versions = set(client.run(_installed_version).values())
    except Exception:  # whatever stops a worker from importing it
        versions = set()
    if versions != {VERSION}:
        raise RocprError(f"every worker of {address} needs rocpr {VERSION} installed")


def _installed_version() -> str:
    """Return the version of rocpr on the worker that calls this."""
    from rocpr_cli.support.version import VERSION as installed

    return installed


def _await_worker(client: Any, error_message: str) -> None:
    try:
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except TimeoutError:
        raise RocprError(error_message) from None


def _wait_for(future: Any) -> None:
    """Wait until a future is done. Raise if no worker is left, where Dask would wait for ever."""
    while not future.done():
        with suppress(TimeoutError):
            future.exception(timeout=_POLL_SECONDS)
        if not future.done() and future.client.status == "running":
            _await_worker(future.client, "no worker is left on the Dask cluster")


def result_of(future: Any) -> Any:
    """Wait for a future, for as long as the cluster has workers, and return its result."""
    _wait_for(future)
    return future.result()


def worker_memory(client: Any) -> int | None:
    """Return the lowest memory limit per thread among the workers, or None if none has a limit."""
    limits = client.run(_memory_per_thread).values()
    return min(filter(None, limits), default=None)


def _memory_per_thread(dask_worker: Any) -> int:
    return int((dask_worker.memory_manager.memory_limit or 0) // dask_worker.state.nthreads)


def worker_threads(client: Any) -> int:
    """Return the number of threads on all the workers together."""
    return max(sum(client.nthreads().values()), 1)


class DaskPartitions(Partitions[Item]):
    """Partitions held as Dask futures. If a worker is lost, Dask computes its partitions again."""

    def __init__(self, client: Any, futures: list[Any]) -> None:
        self.client = client
        self.futures = futures  # each of a `_Sized`

    @classmethod
    def of(
        cls, client: Any, name: str, work: Callable[..., Item], items: Sequence[Any]
    ) -> "DaskPartitions[Item]":
        """Return a partition, `work(item)`, for each item. `name` labels the tasks in Dask."""
        tasks = (_Task(work, {0: item}, makes_partition=True) for item in items)
        priority = next(_PRIORITIES)
        return cls(client, [_submit(client, name, priority, task) for task in tasks])

    def __len__(self) -> int:
        return len(self.futures)

    def map(self, work: Callable[..., Output], *aligned: Any) -> Partitions[Output]:
        futures = self._submit_each(work, aligned, makes_partition=True)
        return DaskPartitions(self.client, list(futures))

    def split(self, outputs: int, work: Callable[..., Sequence[Any]], *aligned: Any) -> list[Any]:
        combined = self.map(work, *aligned)
        return [combined.map(itemgetter(output)) for output in range(outputs)]

    def results(self, work: Callable[..., Output], *aligned: Any) -> Iterator[Output]:
        max_pending = _TASKS_PER_THREAD
        if len(self) > max_pending:  # only then is it worth asking the scheduler
            max_pending *= worker_threads(self.client)
        pending: deque[Any] = deque()
        for future in self._submit_each(work, aligned, makes_partition=False):
            pending.append(future)
            if len(pending) > max_pending:
                yield result_of(pending.popleft())
        while pending:
            yield result_of(pending.popleft())

    def values(self) -> list[Item]:
        return [result_of(future).value for future in self.futures]

    def shuffle(self, count: int) -> Partitions[list[Any]]:
        """Use Dask's shuffle of data frames, with each piece pickled into one row of a frame."""
        import dask
        import dask.dataframe as dd

        if count == 1:
            return self.map(itemgetter(0)).grouped([range(len(self))])
        with dask.config.set({"dataframe.convert-string": False}):
            # Dask fuses these steps with its own, where delayed calls would each be a task.
            unchecked = {"meta": _as_frame(_Sized(ShuffleOutput()), 0), "enforce_metadata": False}
            pieces = dd.from_map(_as_frame, self.futures, range(len(self)), **unchecked)
            divisions = list(range(count + 1))
            shuffled = pieces.set_index("to", divisions=divisions, shuffle_method="p2p")
            received = shuffled.map_partitions(_from_frame, len(self), **unchecked).to_delayed()
        futures = self.client.compute(received, priority=next(_PRIORITIES))
        for future in futures:  # each shuffle has buffers of its own, so allow one at a time
            _wait_for(future)
        return DaskPartitions(self.client, futures)

    def grouped(self, groups: Sequence[Sequence[int]]) -> Partitions[list[Item]]:
        task = _Task(_as_list, {}, makes_partition=True)
        priority = next(_PRIORITIES)
        futures = [
            _submit(self.client, "group", priority, task, *(self.futures[index] for index in group))
            for group in groups
        ]
        return DaskPartitions(self.client, futures)

    def select(self, positions: Sequence[int]) -> Partitions[Item]:
        return DaskPartitions(self.client, [self.futures[index] for index in positions])

    def _submit_each(
        self, work: Callable[..., Any], aligned: Sequence[Any], makes_partition: bool
    ) -> Iterator[Any]:
        """Submit `work` on one partition after another, and yield the futures."""
        priority = next(_PRIORITIES)
        for index in range(len(self)):
            futures, plain_arguments = [], {}
            for position, items in enumerate((self, *aligned)):
                if isinstance(items, DaskPartitions):
                    futures.append(items.futures[index])
                else:
                    plain_arguments[position] = items[index]
            task = _Task(work, plain_arguments, makes_partition)
            yield _submit(self.client, _task_name(work), priority, task, *futures)


class _Sized:
    """Wraps a partition to tell Dask its size. `sys.getsizeof` alone would miss its arrays."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __sizeof__(self) -> int:
        return _SIZE_FACTOR * size_of(self.value)


class _Task:
    """A call of `work` that hides its plain arguments, so that Dask does not search them."""

    def __init__(
        self, work: Callable[..., Any], plain_arguments: dict[int, Any], makes_partition: bool
    ) -> None:
        self.work = work
        self.plain_arguments = plain_arguments  # by position; partitions fill the other positions
        self.makes_partition = makes_partition  # the result stays on the worker

    def __call__(self, *partitions: _Sized) -> Any:
        arguments = [partition.value for partition in partitions]
        for position, value in self.plain_arguments.items():
            arguments.insert(position, value)
        with np.errstate(all="ignore"):
            result = self.work(*arguments)
        pa.default_memory_pool().release_unused()  # or Dask would take it for memory in use
        return _Sized(result) if self.makes_partition else result


def _submit(client: Any, name: str, priority: int, task: _Task, *futures: Any) -> Any:
    return client.submit(task, *futures, key=f"{name}-{uuid4().hex}", priority=priority)


def _task_name(work: Any) -> str:
    """Return the function's name, by which Dask labels tasks and estimates their duration."""
    while hasattr(work, "func"):
        work = work.func
    return str(getattr(work, "__name__", type(work).__name__)).strip("_<>")


def _as_list(*values: Any) -> list[Any]:
    return list(values)


def _as_frame(output: _Sized, source: int) -> Any:
    """Return a data frame with a row for each piece in the `ShuffleOutput` of one partition."""
    import pandas as pd

    destinations = [index for index, piece in enumerate(output.value) if piece is not None]
    pieces = [pickle.dumps(output.value[index], pickle.HIGHEST_PROTOCOL) for index in destinations]
    return pd.DataFrame(
        {
            "to": np.array(destinations, np.int64),
            "source": np.full(len(destinations), source),
            "piece": pd.Series(pieces, dtype=object),
        }
    )


def _from_frame(frame: Any, source_count: int) -> _Sized:
    """Return the pieces that a new partition received, with None where a source sent nothing."""
    pieces = [None] * source_count
    for source, piece in zip(frame["source"], frame["piece"], strict=True):
        pieces[source] = pickle.loads(piece)
    return _Sized(pieces)
