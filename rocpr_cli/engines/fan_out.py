"""Spreading data sets over processes or a Dask cluster. Answers come back in the order given."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, NamedTuple

from rocpr_cli.engines.local import Engine
from rocpr_cli.engines.retained import RowRetention
from rocpr_cli.inputs.opening import InputSpec
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.budget import MB, SMALLEST, Budget, OverBudget
from rocpr_cli.support.errors import UsageError
from rocpr_cli.support.progress import Progress

Evaluate = Callable[[InputSpec, Engine], Any]
Answers = Generator[Any, None, None]
FILES_PER_PROCESS = 50  # fewer do not repay starting one; threads share the work within a file
_FILE_COST = 1 * MB
_RESULT_BYTES = 12_000  # of an ordinary file
_RETAINED_COST = 20  # times that of a plain file


class Work(NamedTuple):
    """What to do with each data set, and what that asks of the place where it is done."""

    evaluate: Evaluate
    is_picklable: bool  # another process can be given all that it needs
    retains_rows: bool
    needs_one_machine: bool
    writes_here: bool  # it leaves threshold tables in a scratch file of this process


@contextmanager
def open_engine(settings: Settings, progress: Progress) -> Iterator[Engine]:
    budget = Budget.of(settings.memory, settings.jobs)
    if settings.scheduler is None:
        yield Engine(settings, budget, progress)
        return
    from rocpr_cli.engines.dask_cluster import connect
    from rocpr_cli.engines.dask_engine import DaskEngine

    with connect(settings.scheduler) as client:
        yield DaskEngine(client, settings, budget, progress)


def engine_for(spec: InputSpec, retention: RowRetention | None, engine: Engine) -> Engine:
    """For a tuning file or an unpaired baseline, which the client takes if a cluster cannot."""
    is_spreadable = spec.is_plain_file and not (retention and retention.whole_row_bytes)
    if is_spreadable or engine.settings.scheduler is None:
        return engine
    return Engine(engine.settings, engine.budget, engine.progress)


def fan_out(work: Work, specs: Sequence[InputSpec], engine: Engine, may_spawn: bool) -> Answers:
    progress = engine.progress if len(specs) > 1 else Progress()
    answers = _answers(work, specs, engine, may_spawn)
    with closing(answers), progress.task("Files", len(specs)) as advance:
        for answer in answers:
            yield answer
            advance(1)


def _answers(work: Work, specs: Sequence[InputSpec], engine: Engine, may_spawn: bool) -> Answers:
    if engine.settings.scheduler is not None:
        yield from _on_dask(work, specs, engine)
    elif may_spawn and (processes := _processes_worth_starting(work, specs, engine.budget)) > 1:
        yield from _in_processes(work, specs, engine, processes)
    else:
        for spec in specs:
            yield work.evaluate(spec, engine)


def _to_share(budget: Budget, specs: Sequence[InputSpec]) -> int:
    """This process has a share like a worker's, and more if the results will outgrow that."""
    return budget.memory - max(_RESULT_BYTES * len(specs) - SMALLEST // 2, 0)


def _processes_worth_starting(work: Work, specs: Sequence[InputSpec], budget: Budget) -> int:
    most = min(budget.cores, len(specs), _to_share(budget, specs) // SMALLEST - 1)
    if most < 2 or not work.is_picklable or work.writes_here:
        return 1
    if not all(spec.is_plain_file for spec in specs):
        return 1
    files = sum(map(_cost, specs)) // _FILE_COST * (_RETAINED_COST if work.retains_rows else 1)
    return min(most, files // FILES_PER_PROCESS)


def _cost(spec: InputSpec) -> int:
    sizes = (os.path.getsize(path) for path in spec.paths if os.path.isfile(path))
    return _FILE_COST + min(sum(sizes), 4 * _FILE_COST)


def _lots(specs: Sequence[InputSpec], workers: int) -> list[Sequence[InputSpec]]:
    size = max(1, min(16, len(specs) // (4 * workers)))
    return [specs[start : start + size] for start in range(0, len(specs), size)]


def _evaluate_lot(
    evaluate: Evaluate, settings: Settings, budget: Budget, lot: Sequence[InputSpec]
) -> list[Any]:
    engine = Engine(settings, budget, Progress())
    return [evaluate(spec, engine) for spec in lot]


def _in_processes(work: Work, specs: Sequence[InputSpec], engine: Engine, count: int) -> Answers:
    from rocpr_cli.support.processes import process_map

    share = Budget(_to_share(engine.budget, specs) // (count + 1), engine.budget.cores // count)
    evaluate = partial(_evaluate_lot, work.evaluate, engine.settings, share)
    with closing(process_map(evaluate, _lots(specs, count), count)) as done:
        answers = (answer for lot in done for answer in lot)
        for spec, answer in zip(specs, answers, strict=True):
            # What did not fit in a share of the budget may fit in the whole of it.
            yield work.evaluate(spec, engine) if isinstance(answer, OverBudget) else answer


def _evaluate_on_dask_worker(
    work: Work, settings: Settings, lot: Sequence[InputSpec], folder: str
) -> list[Any]:
    from distributed import get_worker

    budget = Budget.of(settings.memory or get_worker().memory_manager.memory_limit, 1)
    located = [spec._replace(folder=folder) for spec in lot]
    return _evaluate_lot(work.evaluate, settings, budget, located)


def _on_dask(work: Work, specs: Sequence[InputSpec], engine: Engine) -> Answers:
    from dask.delayed import delayed

    from rocpr_cli.engines.dask_cluster import result_of
    from rocpr_cli.engines.dask_engine import DaskEngine

    assert isinstance(engine, DaskEngine)
    if not work.is_picklable or not all(spec.is_plain_file for spec in specs):
        raise UsageError(
            "--scheduler cannot be used with a pipe or data in memory: the workers read files"
        )
    if work.writes_here and work.needs_one_machine:
        raise UsageError(
            "--scheduler cannot be used with both --curve and the bootstrap or --mistakes"
        )
    if work.writes_here or (len(specs) == 1 and not work.needs_one_machine):
        for spec in specs:
            yield work.evaluate(spec, engine)
        return
    # As tasks, so that a lost worker does not lose them.
    shared = delayed(work, traverse=False), delayed(engine.settings, traverse=False)
    lots = [delayed(lot, traverse=False) for lot in _lots(specs, engine.workers)]
    tasks = [delayed(_evaluate_on_dask_worker)(*shared, lot, os.getcwd()) for lot in lots]
    for future in engine.client.compute(tasks):
        yield from result_of(future)
