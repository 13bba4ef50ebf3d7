"""Connecting to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rocpr_cli.support.errors import RocprError, UsageError
from rocpr_cli.support.version import VERSION

CONNECT_SECONDS, WORKER_SECONDS = 5, 10


def _installed_version() -> str:
    from rocpr_cli.support.version import VERSION as installed

    return installed


@contextmanager
def connect(address: str) -> Iterator[Any]:
    try:
        import dask.dataframe  # noqa: F401
        from distributed import Client, KilledWorker
        from distributed.client import FutureCancelledError
    except ImportError:
        raise UsageError(
            "--scheduler needs Dask: install rocpr with its dask extra, as in pip install '.[dask]'"
        ) from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RocprError(
            f"cannot reach a Dask scheduler at {address} (--scheduler): {error}"
        ) from None
    with client, client.as_current():
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise RocprError(f"the scheduler at {address} has no workers") from None
        try:
            versions = set(client.run(_installed_version).values())
        except Exception:  # whatever stops a worker from importing it
            versions = set()
        if versions != {VERSION}:
            raise RocprError(f"every worker of {address} needs rocpr {VERSION} installed")
        try:
            yield client
        except (KilledWorker, FutureCancelledError) as error:
            raise RocprError(f"the cluster at {address} lost the work: {error}") from None


def worker_memory(client: Any) -> int | None:
    """The least that any worker's thread has, if they have limits."""
    shares = client.run(_memory_for_each_thread).values()
    return min(filter(None, shares), default=None)


def _memory_for_each_thread(dask_worker: Any) -> int:
    return int((dask_worker.memory_manager.memory_limit or 0) // dask_worker.state.nthreads)


def worker_count(client: Any) -> int:
    return max(sum(client.nthreads().values()), 1)
