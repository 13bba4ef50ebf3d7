"""Connecting to a Dask cluster."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from rocpr_cli.support.errors import RocprError, UsageError
from rocpr_cli.support.version import VERSION

CONNECT_SECONDS, WORKER_SECONDS = 5, 10
_POLL_SECONDS = 2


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
