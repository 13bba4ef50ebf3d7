"""A parallel map over worker processes, each on a pipe of its own, for a batch of files.

`concurrent.futures.ProcessPoolExecutor` does not serve, because its workers share one pipe. If one
is killed halfway through sending a result, by the system or after Ctrl-C, the pool waits for the
rest for ever. Its locks also need a writable /dev/shm.
"""

import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from multiprocessing import get_context, parent_process
from multiprocessing.connection import wait
from threading import Thread
from typing import Any, TypeVar

from rocpr_cli.support.errors import RocprError

Item = TypeVar("Item")
Result = TypeVar("Result")
_MAX_ON_WINDOWS = 61  # it cannot wait on more handles
_NOT_FORK_SAFE = frozenset(("pyarrow.fs", "deltalake", "pyiceberg"))  # they may have I/O threads


def process_map(
    function: Callable[[Item], Result], items: Sequence[Item], processes: int
) -> Generator[Result, None, None]:
    """Yield `function(item)` for each item, in order, using up to `processes` workers.

    Closing the generator kills the workers. If none can be started, this process does the work.
    """
    workers: dict[Any, Any] = {}  # each process, by our end of its pipe
    try:
        with suppress(OSError):  # a limit on files or processes; go on with those that started
            while len(workers) < allowed_processes(processes):
                workers.update([_start_worker()])
        yield from _dispatch(function, items, list(workers)) if workers else map(function, items)
    finally:
        for pipe, process in workers.items():
            process.kill()
            process.join()
            pipe.close()


def allowed_processes(wanted: int) -> int:
    """Return `wanted`, or the platform's limit on workers if that is lower."""
    return min(wanted, _MAX_ON_WINDOWS) if sys.platform == "win32" else wanted


def _start_worker() -> tuple[Any, Any]:
    """Start a worker, and return our end of its pipe and its process."""
    # A fork need not import everything again, which is a third of a batch's time.
    may_fork = sys.platform == "linux" and _NOT_FORK_SAFE.isdisjoint(sys.modules)
    context: Any = get_context("fork" if may_fork else "spawn")
    parent_end, worker_end = context.Pipe()
    with worker_end:
        process = context.Process(target=_serve, args=(worker_end,), daemon=True)
        process.start()
    return parent_end, process


def _dispatch(
    function: Callable[[Item], Result], items: Sequence[Item], idle: list[Any]
) -> Iterator[Result]:
    """Send the next item down each `idle` pipe, and yield the replies in the items' order."""
    busy: dict[Any, int] = {}  # the index of the item that each pipe's worker has
    finished: dict[int, tuple[Result, BaseException | None]] = {}
    sent = 0
    try:
        for pipe in idle:
            pipe.send(function)
        for index in range(len(items)):
            while index not in finished:
                while idle and sent < len(items):
                    busy[pipe := idle.pop()] = sent
                    pipe.send(items[sent])
                    sent += 1
                ready: list[Any] = wait(busy)
                for pipe in ready:
                    finished[busy.pop(pipe)] = pipe.recv()
                    idle.append(pipe)
            result, error = finished.pop(index)
            if error is not None:
                raise error
            yield result
    except (EOFError, OSError):
        raise RocprError(
            "a worker process was killed; try fewer --jobs, or less --memory"
        ) from None


def _serve(pipe: Any) -> None:
    """Be a worker: receive the function, then reply to each item with `(result, error)`."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops its workers
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):  # a fork inherits the parent's handlers
            signal.signal(number, signal.SIG_DFL)
    Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, OSError):  # the parent has gone
        gc.disable()  # the imports that the function brings with it make no garbage
        function = pipe.recv()
        gc.freeze()
        gc.set_threshold(50_000)
        gc.enable()
        while True:
            pipe.send(_call_catching(function, pipe.recv()))


def _call_catching(function: Callable[[Any], Any], item: Any) -> tuple[Any, BaseException | None]:
    try:
        return function(item), None
    except (RocprError, MemoryError) as error:
        return None, error
    except BaseException:  # as text, which keeps the traceback and can always be sent
        return None, RuntimeError(f"in a worker process:\n{traceback.format_exc()}")


def _exit_with_parent() -> None:
    """Wait for the parent to end and then exit, so that a killed parent leaves no workers."""
    if parent := parent_process():
        parent.join()
        os._exit(0)
