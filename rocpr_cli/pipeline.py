"""The whole evaluation, for the command and the library alike: read, measure, check the gates.

A *data set* is what is scored as one: a file, a pool of shards, or data in memory. Several of them
are a *batch*. `engines/` reads and sorts each data set, `analysis/` turns it into tables of
results, and the caller hands the finished `Evaluation` to `render/`.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from rocpr_cli.analysis import against_best, gates, review
from rocpr_cli.analysis.context import RunContext, open_context, same_file_diagnostics
from rocpr_cli.analysis.evaluate_dataset import DatasetEvaluator, DatasetResults
from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.result import Results
from rocpr_cli.analysis.task_rows import can_stack
from rocpr_cli.engines.dataset import SortedDataset
from rocpr_cli.engines.fan_out import FILES_PER_GROUP, fan_out, open_engine
from rocpr_cli.engines.loading import LoadRequirements, load_dataset
from rocpr_cli.engines.local import Engine
from rocpr_cli.inputs.opening import InputSpec
from rocpr_cli.support.budget import BatchMemory
from rocpr_cli.support.diagnostics import raise_stops
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.partitions import Output
from rocpr_cli.support.progress import Progress
from rocpr_cli.support.prose import listing

_SMALL_FILE_BYTES = 1 << 18


def run(
    specs: Sequence[InputSpec], plan: EvaluationPlan, progress: Progress, may_spawn: bool
) -> Evaluation:
    """Evaluate every data set, and check the gates on the results.

    Parameters
    ----------
    specs : sequence of InputSpec
        The data sets, not yet opened.
    plan : EvaluationPlan
        What to compute, with the user's options in `plan.settings`.
    progress : Progress
        Receives updates on long steps. A plain `Progress()` shows nothing.
    may_spawn : bool
        Whether a large batch may be spread over worker processes.

    Returns
    -------
    Evaluation
        The results in the order of `specs`, the outcome of each gate, and the warnings. In a
        batch, a data set that cannot be evaluated is listed in `errors`, and the rest go on.

    Raises
    ------
    InputError
        If the only data set, or a truth, baseline or tuning file, cannot be evaluated; or if
        a problem concerns the batch as a whole.
    UsageError
        If the options do not fit together.
    """
    with open_engine(plan.settings, progress) as engine:
        if plan.settings.against_best:
            return _evaluate_against_best(specs, plan, engine, may_spawn)
        return _evaluate_all(specs, plan, engine, may_spawn)


def _evaluate_all(
    specs: Sequence[InputSpec],
    plan: EvaluationPlan,
    engine: Engine,
    may_spawn: bool,
    baseline: InputSpec | None = None,
    may_repeat: bool = False,
) -> Evaluation:
    """Evaluate each data set once, and then judge all their results together.

    `baseline` is the baseline, if it is one of `specs`. `may_repeat` accepts repeated rows.
    """
    settings = plan.settings
    title = listing((spec.title for spec in specs), 3)
    warnings = list(same_file_diagnostics(specs, settings))
    raise_stops(warnings, title)  # the gravest diagnostics are errors

    # Read what all the data sets share: any truth, baseline and tuning files.
    context = open_context(plan, engine, baseline, is_batch=len(specs) > 1)
    warnings += context.warnings
    plan = context.plan  # it differs if the baseline turned out to be a stored report
    engine = engine.with_settings(plan.settings)

    # Evaluate each data set: here, in a worker process or on Dask.
    needs = LoadRequirements(
        plan.retention, plan.needs_both_classes, plan.keeps_mistakes, may_repeat
    )
    job = context.job(partial(_load_and_evaluate, context, needs, len(specs)))
    tables, errors = [], []
    used_options = context.used_options
    memory = BatchMemory(len(specs), engine.budget)
    with closing(fan_out(job, specs, engine, may_spawn)) as outcomes:
        for spec, outcome in zip(specs, outcomes, strict=True):
            if isinstance(outcome, DatasetResults):
                memory.add(spec.name, outcome.tables, len(outcome.warnings))
                tables += outcome.tables
                warnings += outcome.warnings
                used_options = used_options.plus(outcome.used_options)
            elif len(specs) == 1:
                raise outcome
            else:
                errors.append(outcome.for_dataset(spec.name))

    # The rest needs every result at once: p-values, for example, are adjusted for their number.
    results = Results(tables)
    if results:
        gates.adjust_p_values(results, plan)
        warnings += review.unused_option_warnings(
            used_options, results, settings, is_all_read=not errors
        )
        warnings += review.review(results, plan)
        raise_stops(warnings, title)
    checks = gates.run_checks(results, plan, warnings)
    return Evaluation(plan, results, checks, warnings, errors)


def _load_and_evaluate(
    context: RunContext,
    needs: LoadRequirements,
    batch_size: int,
    specs: Sequence[InputSpec],
    engine: Engine,
) -> Generator[DatasetResults | InputError, None, None]:
    """Read, sort and measure data sets. An error is yielded, so that a batch can go on.

    Small files wait for each other, so that their tasks can be stacked and measured at once.
    """
    plan = context.plan.shared_among(batch_size)
    evaluator = DatasetEvaluator(
        plan, engine, context.tunings, context.threshold_log, context.reference
    )
    may_stack = context.is_batch and can_stack(plan)
    waiting: list[SortedDataset | InputError] = []
    for index, spec in enumerate(specs, 1):
        is_small = may_stack and spec.size <= _SMALL_FILE_BYTES
        loader = engine.retaining_rows() if is_small else engine
        waiting.append(_or_error(load_dataset, spec, loader, context.joined_files, needs))
        if not (is_small and len(waiting) < FILES_PER_GROUP and index < len(specs)):
            yield from _evaluate_together(waiting, evaluator)
            waiting.clear()


def _evaluate_together(
    loaded: Sequence[SortedDataset | InputError], evaluator: DatasetEvaluator
) -> Iterator[DatasetResults | InputError]:
    measured = evaluator.measure([item for item in loaded if isinstance(item, SortedDataset)])
    for item in loaded:
        yield item if isinstance(item, InputError) else _or_error(evaluator.finish, item, measured)


def _or_error(work: Callable[..., Output], *arguments: Any) -> Output | InputError:
    """Return `work(*arguments)`, or the InputError that it raises."""
    try:
        return work(*arguments)
    except InputError as error:
        # A fresh error, since a traceback would keep the rows alive for the rest of the batch.
        return type(error)(error.file, error.cause, error.place)


def _evaluate_against_best(
    specs: Sequence[InputSpec], plan: EvaluationPlan, engine: Engine, may_spawn: bool
) -> Evaluation:
    """Find the model with the highest AUC, and evaluate again with it as the baseline.

    If models lack scores for some rows, another may beat it on the rows that both have. That one
    then becomes the baseline, and so on until none does.
    """
    specs = [spec.with_pipes_copied() for spec in specs]  # each is read more than once
    # The ranking ignores --by, so rows that only their slice tells apart will look repeated.
    ranking_plan = against_best.ranking_plan(plan)
    evaluation = _evaluate_all(specs, ranking_plan, engine, may_spawn, may_repeat=True)
    if not evaluation.results:
        return evaluation._replace(plan=plan)

    tried = [against_best.best_model(evaluation.results, len(specs), plan.settings)]
    while True:
        settings, baseline = against_best.baseline_settings(tried[-1], specs, plan.settings)
        evaluation = _evaluate_all(specs, plan.remake(settings), engine, may_spawn, baseline)
        better_model = against_best.challenger(evaluation.results, settings, tried)
        if better_model is None:
            return evaluation
        tried.append(better_model)
