"""Choosing where each data set is evaluated: in this process, in worker processes or on Dask."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from rocpr_cli.engines.local import Engine
from rocpr_cli.engines.retained import RowRetention
from rocpr_cli.inputs.opening import InputSpec
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.budget import MB, MIN_BUDGET, Budget, OverBudget
from rocpr_cli.support.errors import UsageError
from rocpr_cli.support.progress import Progress

Outcomes = Generator[Any, None, None]  # the results or the error of each data set, in order
Evaluate = Callable[[Sequence[InputSpec], Engine], Outcomes]

FILES_PER_GROUP = 32  # at most so many are sent to a worker, or measured, at a time

_FILES_PER_PROCESS = 50  # fewer do not repay starting one; threads share the work within a file
_FILE_COST = 1 * MB  # opening and planning a file takes as long as reading this much of it
_RETAINED_COST = 20  # how many times as long a file takes if its rows are retained
_RESULT_BYTES = 12_000  # the results of an ordinary file


class DatasetJob(NamedTuple):
    """The function to apply to the data sets, and the facts that limit where it can be called."""

    evaluate: Evaluate
    is_picklable: bool  # it can be sent to another process
    retains_rows: bool  # it keeps the rows unsorted, which is far slower
    needs_one_machine: bool  # a data set cannot be spread over Dask's workers
    writes_local_scratch: bool  # it leaves threshold tables in a scratch file of this process


@contextmanager
def open_engine(settings: Settings, progress: Progress) -> Iterator[Engine]:
    """Yield a local engine or, with --scheduler, one that is connected to Dask for the duration."""
    budget = Budget.of(settings.memory, settings.jobs)
    if settings.scheduler is None:
        yield Engine(settings, budget, progress)
        return
    from rocpr_cli.engines.dask_cluster import connect
    from rocpr_cli.engines.dask_engine import DaskEngine

    with connect(settings.scheduler) as client:
        yield DaskEngine(client, settings, budget, progress)


def engine_for(spec: InputSpec, retention: RowRetention | None, engine: Engine) -> Engine:
    """Return the engine for a tuning file or an unpaired baseline: a local one, if Dask cannot."""
    suits_dask = spec.is_reopenable and not (retention and retention.bootstrap_row_bytes)
    if suits_dask or engine.settings.scheduler is None:
        return engine
    return Engine(engine.settings, engine.budget, engine.progress)


def fan_out(
    job: DatasetJob, specs: Sequence[InputSpec], engine: Engine, may_spawn: bool
) -> Outcomes:
    """Yield `job.evaluate` of each data set, in order. Closing this stops any worker processes."""
    if engine.settings.scheduler is not None:
        outcomes = _on_dask(job, specs, engine)
    elif may_spawn and (processes := _processes_worth_starting(job, specs, engine.budget)) > 1:
        outcomes = _in_processes(job, specs, engine, processes)
    else:
        outcomes = job.evaluate(specs, engine)
    progress = engine.progress if len(specs) > 1 else Progress()
    with closing(outcomes), progress.task("Files", len(specs)) as advance:
        for outcome in outcomes:
            yield outcome
            advance(1)


def _processes_worth_starting(job: DatasetJob, specs: Sequence[InputSpec], budget: Budget) -> int:
    """Return how many worker processes the batch would repay. Below 2, none is started."""
    limit = min(budget.cores, len(specs), _memory_to_share(budget, specs) // MIN_BUDGET - 1)
    if limit < 2 or not job.is_picklable or job.writes_local_scratch:
        return 1
    if not all(spec.is_reopenable for spec in specs):
        return 1
    cost_in_files = sum(map(_cost, specs)) // _FILE_COST
    if job.retains_rows:
        cost_in_files *= _RETAINED_COST
    return min(limit, cost_in_files // _FILES_PER_PROCESS)


def _cost(spec: InputSpec) -> int:
    """Estimate the work on a data set, in bytes. It is capped, as threads share a large file."""
    return _FILE_COST + int(min(spec.size, 4 * _FILE_COST))


def _memory_to_share(budget: Budget, specs: Sequence[InputSpec]) -> int:
    """Return the bytes to divide equally among the workers and this process.

    If the results will outgrow this process's share, the excess is set aside first.
    """
    return budget.memory - max(_RESULT_BYTES * len(specs) - MIN_BUDGET // 2, 0)


def _in_processes(
    job: DatasetJob, specs: Sequence[InputSpec], engine: Engine, processes: int
) -> Outcomes:
    from rocpr_cli.support.processes import process_map

    worker_budget = Budget(
        memory=_memory_to_share(engine.budget, specs) // (processes + 1),
        cores=engine.budget.cores // processes,
    )
    evaluate = partial(_evaluate_group, job.evaluate, engine.settings, worker_budget)
    with closing(process_map(evaluate, _split_into_groups(specs, processes), processes)) as groups:
        for spec, outcome in zip(specs, chain.from_iterable(groups), strict=True):
            # What did not fit in a worker's budget may fit in the whole budget.
            yield from (
                job.evaluate([spec], engine) if isinstance(outcome, OverBudget) else [outcome]
            )


def _on_dask(job: DatasetJob, specs: Sequence[InputSpec], engine: Engine) -> Outcomes:
    """Spread each data set over the whole cluster in turn, or else give each to one worker."""
    from dask.delayed import delayed

    from rocpr_cli.engines.dask_cluster import result_of
    from rocpr_cli.engines.dask_engine import DaskEngine

    assert isinstance(engine, DaskEngine)
    if not job.is_picklable or not all(spec.is_reopenable for spec in specs):
        raise UsageError(
            "--scheduler cannot be used with a pipe or data in memory: the workers read files"
        )
    if job.writes_local_scratch and job.needs_one_machine:
        raise UsageError(
            "--scheduler cannot be used with both --curve and the bootstrap or --mistakes"
        )
    if job.writes_local_scratch or (len(specs) == 1 and not job.needs_one_machine):
        yield from job.evaluate(specs, engine)
        return
    # The arguments are tasks too, so that they are not lost with a worker.
    as_task = partial(delayed, traverse=False)
    job_task, settings_task = as_task(job), as_task(engine.settings)
    tasks = [
        delayed(_evaluate_on_dask_worker)(job_task, settings_task, as_task(group), os.getcwd())
        for group in _split_into_groups(specs, engine.worker_threads)
    ]
    for future in engine.client.compute(tasks):
        yield from result_of(future)


def _split_into_groups(specs: Sequence[InputSpec], workers: int) -> list[Sequence[InputSpec]]:
    """Split a batch into groups to send to the workers: several for each, to balance the load."""
    size = max(1, min(FILES_PER_GROUP, len(specs) // (4 * workers)))
    return [specs[start : start + size] for start in range(0, len(specs), size)]


def _evaluate_group(
    evaluate: Evaluate, settings: Settings, budget: Budget, specs: Sequence[InputSpec]
) -> list[Any]:
    return list(evaluate(specs, Engine(settings, budget, Progress())))


def _evaluate_on_dask_worker(
    job: DatasetJob, settings: Settings, specs: Sequence[InputSpec], client_folder: str
) -> list[Any]:
    """Evaluate a group of data sets, whose paths are relative to the client's working folder."""
    from distributed import get_worker

    budget = Budget.of(settings.memory or get_worker().memory_manager.memory_limit, 1)
    located = [spec._replace(folder=client_folder) for spec in specs]
    return _evaluate_group(job.evaluate, settings, budget, located)
