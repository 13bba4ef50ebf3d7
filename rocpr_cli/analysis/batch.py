"""Spreading data sets over processes or a cluster. Findings come back in the order given."""

import os
import signal
from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING, Any

from rocpr_cli.analysis.job import Job
from rocpr_cli.analysis.study import Findings
from rocpr_cli.engines.budget import MB, SMALLEST, Budget, OverBudget
from rocpr_cli.engines.local import Engine
from rocpr_cli.engines.opening import Given
from rocpr_cli.spec.errors import InputError, RocprError, UsageError
from rocpr_cli.spec.progress import Progress

if TYPE_CHECKING:
    from rocpr_cli.analysis.curve_log import CurveLog

Answer = Findings | InputError
Answers = Generator[Answer, None, None]
FILES_PER_PROCESS = 50  # fewer do not repay starting one; threads share the work within a file
_FILE_COST = 1 * MB

_worker: tuple[Job, Engine]


def _start_worker(job: Job, budget: Budget) -> None:
    global _worker
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops its workers
    _worker = job, Engine(job.settings, budget, Progress())
    _exit_with_parent()


def _exit_with_parent() -> None:
    from multiprocessing import parent_process
    from threading import Thread

    def watch() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    Thread(target=watch, daemon=True).start()


def _evaluate_in_worker(givens: Sequence[Given]) -> list[Answer]:
    job, engine = _worker
    return [job.evaluate(given, engine) for given in givens]


def _weight(given: Given) -> int:
    sizes = (os.path.getsize(path) for path in given.paths if os.path.isfile(path))
    return _FILE_COST + min(sum(sizes), 4 * _FILE_COST)


def locally(
    job: Job, givens: Sequence[Given], engine: Engine, log: "CurveLog | None", may_spawn: bool
) -> Answers:
    budget = engine.budget
    processes = min(budget.cores, len(givens), budget.memory // SMALLEST - 1)
    if processes > 1 and may_spawn and job.can_travel and log is None:
        work = sum(map(_weight, givens)) // _FILE_COST * (20 if job.keeps_rows else 1)
        processes = min(processes, work // FILES_PER_PROCESS)
        if processes > 1 and all(given.is_plain_file for given in givens):
            yield from _in_processes(job, givens, engine, processes)
            return
    for given in givens:
        yield job.evaluate(given, engine, log)


def _in_processes(job: Job, givens: Sequence[Given], engine: Engine, processes: int) -> Answers:
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import active_children, get_context

    share = Budget(engine.budget.memory // (processes + 1), engine.budget.cores // processes)
    size = max(1, min(16, len(givens) // (4 * processes)))
    lots = [givens[start : start + size] for start in range(0, len(givens), size)]
    others = set(active_children())
    pool = ProcessPoolExecutor(processes, get_context("spawn"), _start_worker, (job, share))
    try:
        answers = (answer for lot in pool.map(_evaluate_in_worker, lots) for answer in lot)
        for given, answer in zip(givens, answers, strict=True):
            # What did not fit in a share of the budget may fit in the whole of it.
            yield job.evaluate(given, engine) if isinstance(answer, OverBudget) else answer
    except BaseException as error:
        for child in set(active_children()) - others:
            child.terminate()
        if isinstance(error, BrokenProcessPool):
            raise RocprError(
                "a worker process was killed; try fewer --jobs, or less --memory"
            ) from None
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _evaluate_on_cluster(job: Job, givens: Sequence[Given], folder: str) -> list[Answer]:
    from distributed import get_worker

    limit = get_worker().memory_manager.memory_limit
    budget = Budget(job.settings.memory or limit or Budget.of(job.settings).memory, 1)
    engine = Engine(job.settings, budget, Progress())
    return [job.evaluate(given._replace(folder=folder), engine) for given in givens]


def on_cluster(
    job: Job, givens: Sequence[Given], engine: Engine, log: "CurveLog | None"
) -> Answers:
    from rocpr_cli.engines.cluster import ClusterEngine, connect

    assert job.settings.scheduler is not None
    if not job.can_travel or not all(given.is_plain_file for given in givens):
        raise UsageError(
            "--scheduler cannot be used with a pipe or data in memory: the workers read files"
        )
    needs_one_machine = job.keeps_rows or bool(job.companions)
    if log is not None and needs_one_machine:
        raise UsageError(
            "--scheduler cannot be used with --curve when rows are joined, paired or resampled"
        )
    with connect(job.settings.scheduler) as client:
        spread = ClusterEngine(client, job.settings, engine.budget, engine.progress)
        if log is not None or (len(givens) == 1 and not needs_one_machine):
            for given in givens:
                yield job.evaluate(given, spread, log)
            return
        from dask.delayed import delayed

        shared: Any = delayed(job, traverse=False)  # a task, so that a lost worker does not lose it
        size = max(1, min(16, len(givens) // (4 * spread.workers)))
        lots = [
            delayed(givens[start : start + size], traverse=False)
            for start in range(0, len(givens), size)
        ]
        for future in client.compute(
            [delayed(_evaluate_on_cluster)(shared, lot, os.getcwd()) for lot in lots]
        ):
            yield from future.result()
