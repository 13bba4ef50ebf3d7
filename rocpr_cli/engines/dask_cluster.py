"""Connecting to a Dask cluster, and keeping partitions on its workers."""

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

CONNECT_SECONDS, WORKER_SECONDS = 5, 10
_POLL_SECONDS = 2

_AHEAD = 8  # results that are asked for at once, for each of the workers' threads
# Dask spills once the parts fill 60% of a worker, and knows nothing of the libraries, the task in
# hand or the shuffle's buffers. Counting each part this many times leaves room for those.
_OVERHEAD = 4


def _installed_version() -> str:
    from rocpr_cli.support.version import VERSION as installed

    return installed


@contextmanager
def connect(address: str) -> Iterator[Any]:
    try:
        import dask.dataframe  # noqa: F401
        from distributed import Client, KilledWorker
        from distributed.client import ClosedClientError
    except ImportError:
        raise UsageError(
            "--scheduler needs Dask: install rocpr with its dask extra, as in pip install '.[dask]'"
        ) from None
    with _without_dasks_log():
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
def _without_dasks_log() -> Iterator[None]:
    """A lost connection is one error of ours, and not pages of tracebacks."""
    logs = [logging.getLogger(f"distributed.{name}") for name in ("client", "batched", "core")]
    for log in logs:
        log.addFilter(_nothing)
    try:
        yield
    finally:
        for log in logs:
            log.removeFilter(_nothing)


def _nothing(_: logging.LogRecord) -> bool:
    return False


def _is_reachable(client: Any) -> bool:
    try:
        return bool(client.status == "running" and client.nthreads() is not None)
    except OSError:
        return False


def _check_workers(client: Any, address: str) -> None:
    _await_worker(client, f"the scheduler at {address} has no workers")
    try:
        versions = set(client.run(_installed_version).values())
    except Exception:  # whatever stops a worker from importing it
        versions = set()
    if versions != {VERSION}:
        raise RocprError(f"every worker of {address} needs rocpr {VERSION} installed")


def _await_worker(client: Any, otherwise: str) -> None:
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError:
        raise RocprError(otherwise) from None


def wait_for(future: Any) -> None:
    """Dask would wait for ever for a worker to come back."""
    while not future.done():
        with suppress(TimeoutError):
            future.exception(timeout=_POLL_SECONDS)
        if not future.done() and future.client.status == "running":
            _await_worker(future.client, "no worker is left on the Dask cluster")


def result_of(future: Any) -> Any:
    wait_for(future)
    return future.result()


def worker_memory(client: Any) -> int | None:
    """The least that any worker's thread has, if they have limits."""
    shares = client.run(_memory_for_each_thread).values()
    return min(filter(None, shares), default=None)


def _memory_for_each_thread(dask_worker: Any) -> int:
    return int((dask_worker.memory_manager.memory_limit or 0) // dask_worker.state.nthreads)


def worker_count(client: Any) -> int:
    return max(sum(client.nthreads().values()), 1)


class _Sized:
    """A part as Dask holds it. Dask spills by `sys.getsizeof`, which knows nothing of arrays."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __sizeof__(self) -> int:
        return _OVERHEAD * size_of(self.value)


class _Task:
    """An opaque call, so that Dask does not search its small arguments for futures."""

    def __init__(self, work: Callable[..., Any], small: dict[int, Any], keeps: bool) -> None:
        self.work = work
        self.small = small
        self.keeps = keeps

    def __call__(self, *held: _Sized) -> Any:
        arguments = [part.value for part in held]
        for position, value in self.small.items():
            arguments.insert(position, value)
        with np.errstate(all="ignore"):
            found = self.work(*arguments)
        pa.default_memory_pool().release_unused()  # or Dask would take it for memory in use
        return _Sized(found) if self.keeps else found


class DaskPartitions(Partitions[Item]):
    """Futures. Dask works a lost one out again from those that it came from."""

    def __init__(self, client: Any, futures: list[Any]) -> None:
        self.client = client
        self.futures = futures

    @classmethod
    def of(
        cls, client: Any, name: str, work: Callable[..., Item], items: Sequence[Any]
    ) -> "DaskPartitions[Item]":
        tasks = (_Task(work, {0: item}, keeps=True) for item in items)
        return cls(client, [_submit(client, name, task) for task in tasks])

    def __len__(self) -> int:
        return len(self.futures)

    def _submit(
        self, work: Callable[..., Any], others: Sequence[Any], keeps: bool
    ) -> Iterator[Any]:
        for index, future in enumerate(self.futures):
            held = [other.futures[index] for other in others if isinstance(other, DaskPartitions)]
            small = {
                at: o[index] for at, o in enumerate(others, 1) if not isinstance(o, DaskPartitions)
            }
            yield _submit(self.client, _name_of(work), _Task(work, small, keeps), future, *held)

    def results(self, work: Callable[..., Output], *others: Any) -> Iterator[Output]:
        most = _AHEAD * worker_count(self.client) if len(self) > _AHEAD else _AHEAD
        pending: deque[Any] = deque()
        for future in self._submit(work, others, keeps=False):
            pending.append(future)
            if len(pending) > most:
                yield result_of(pending.popleft())
        while pending:
            yield result_of(pending.popleft())

    def values(self) -> list[Item]:
        return [result_of(future).value for future in self.futures]

    def map(self, work: Callable[..., Output], *others: Any) -> Partitions[Output]:
        return DaskPartitions(self.client, list(self._submit(work, others, keeps=True)))

    def split(self, outputs: int, work: Callable[..., Sequence[Any]], *others: Any) -> list[Any]:
        whole = self.map(work, *others)
        return [whole.map(itemgetter(position)) for position in range(outputs)]

    def grouped(self, groups: Sequence[Sequence[int]]) -> Partitions[list[Item]]:
        task = _Task(_listed, {}, keeps=True)
        by_group = ([self.futures[index] for index in group] for group in groups)
        return DaskPartitions(
            self.client, [_submit(self.client, "group", task, *own) for own in by_group]
        )

    def picked(self, positions: Sequence[int]) -> Partitions[Item]:
        return DaskPartitions(self.client, [self.futures[index] for index in positions])

    def shuffle(self, count: int) -> Partitions[list[Any]]:
        """Each piece is one row of a data frame, which spares pandas the rows within it."""
        import dask
        import dask.dataframe as dd
        from dask.delayed import delayed

        if count == 1:
            return self.map(itemgetter(0)).grouped([range(len(self))])
        frames = [delayed(_as_frame)(part, index) for index, part in enumerate(self.futures)]
        with dask.config.set({"dataframe.convert-string": False}):
            rows = dd.from_delayed(
                frames, meta=_as_frame(_Sized(ShuffleOutput()), 0), verify_meta=False
            )
            shuffled = rows.set_index("to", divisions=list(range(count + 1)), shuffle_method="p2p")
            received = [delayed(_from_frame)(one, len(self)) for one in shuffled.to_delayed()]
        futures = self.client.compute(received)
        for future in futures:  # each shuffle has buffers of its own, so one runs at a time
            wait_for(future)
        return DaskPartitions(self.client, futures)


def _submit(client: Any, name: str, task: _Task, *held: Any) -> Any:
    return client.submit(task, *held, key=f"{name}-{uuid4().hex}")


def _name_of(work: Any) -> str:
    """For Dask's dashboard, and its estimate of how long such tasks take."""
    while hasattr(work, "func"):
        work = work.func
    return str(getattr(work, "__name__", type(work).__name__)).strip("_<>")


def _listed(*values: Any) -> list[Any]:
    return list(values)


def _as_frame(dealt: _Sized, source: int) -> Any:
    import pandas as pd

    to = [index for index, piece in enumerate(dealt.value) if piece is not None]
    pieces = [pickle.dumps(dealt.value[index], pickle.HIGHEST_PROTOCOL) for index in to]
    numbers = {"to": np.array(to, np.int64), "source": np.full(len(to), source)}
    return pd.DataFrame({**numbers, "piece": pd.Series(pieces, dtype=object)})


def _from_frame(frame: Any, sources: int) -> _Sized:
    pieces = [None] * sources
    for source, piece in zip(frame["source"], frame["piece"], strict=True):
        pieces[source] = pickle.loads(piece)
    return _Sized(pieces)
