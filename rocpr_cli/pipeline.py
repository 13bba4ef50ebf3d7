"""The whole run, for the command and the library alike: open, scan, sort, measure and judge."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial

from rocpr_cli.analysis import against_best, gates, review
from rocpr_cli.analysis.context import RunContext, open_context, same_files
from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.result import Results
from rocpr_cli.analysis.study import DatasetResults, study
from rocpr_cli.engines.fan_out import fan_out, open_engine
from rocpr_cli.engines.loading import Needs, load
from rocpr_cli.engines.local import Engine
from rocpr_cli.inputs.opening import InputSpec
from rocpr_cli.support.budget import BatchMemory
from rocpr_cli.support.diagnostics import raise_stops
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.progress import Progress
from rocpr_cli.support.prose import listing


def run(
    specs: Sequence[InputSpec], plan: EvaluationPlan, progress: Progress, may_spawn: bool
) -> Evaluation:
    """A bad data set is an entry in `errors`, unless it is the only one."""
    with open_engine(plan.settings, progress) as engine:
        if plan.settings.against_best:
            return _against_best(specs, plan, engine, may_spawn)
        return _run(specs, plan, None, engine, may_spawn)


def _against_best(
    specs: Sequence[InputSpec], plan: EvaluationPlan, engine: Engine, may_spawn: bool
) -> Evaluation:
    specs = [spec.with_pipes_copied() for spec in specs]
    found = _run(specs, against_best.ranking_plan(plan), None, engine, may_spawn, may_repeat=True)
    if not found.results:
        return found._replace(plan=plan)
    tried = [against_best.highest(found.results, len(specs), plan.settings)]
    while True:
        settings, best = against_best.as_baseline(tried[-1], specs, plan.settings)
        found = _run(specs, plan.remake(settings), best, engine, may_spawn)
        if (rival := against_best.challenger(found.results, settings, tried)) is None:
            return found
        tried.append(rival)


def _run(
    specs: Sequence[InputSpec],
    plan: EvaluationPlan,
    best: InputSpec | None,
    engine: Engine,
    may_spawn: bool,
    may_repeat: bool = False,
) -> Evaluation:
    settings = plan.settings
    title = listing((spec.title for spec in specs), 3)
    warnings = list(same_files(specs, settings))
    raise_stops(warnings, title)
    context = open_context(plan, engine, best, is_batch=len(specs) > 1)
    plan, engine = context.plan, engine.with_settings(context.plan.settings)
    needs = Needs(plan.retention, plan.needs_both_classes, plan.keeps_mistakes, may_repeat)
    work = context.work(partial(_evaluate, context, needs))
    warnings += context.warnings
    tables, errors, used_options = [], [], context.used_options
    memory = BatchMemory(len(specs), engine.budget)
    with closing(fan_out(work, specs, engine, may_spawn)) as answers:
        for spec, answer in zip(specs, answers, strict=True):
            if isinstance(answer, DatasetResults):
                memory.admit(spec.name, answer.tables, len(answer.warnings))
                tables += answer.tables
                warnings += answer.warnings
                used_options = used_options.plus(answer.used_options)
            elif len(specs) == 1:
                raise answer
            else:
                errors.append(answer.under(spec.name))
    results = Results(tables)
    if results:
        gates.adjust_p_values(results, plan)
        warnings += review.unused_options(used_options, results, settings, is_all_read=not errors)
        warnings += review.review(results, plan)
        raise_stops(warnings, title)
    return Evaluation(plan, results, gates.run_checks(results, plan, warnings), warnings, errors)


def _evaluate(
    context: RunContext, needs: Needs, spec: InputSpec, engine: Engine
) -> DatasetResults | InputError:
    """One data set, in whichever process it was sent to."""
    try:
        dataset = load(spec, engine, context.joined_files, needs)
        return study(dataset, context.plan, engine, context.tunings, context.log, context.reference)
    except InputError as error:
        # A fresh error, since a traceback would keep the rows alive for the rest of the batch.
        return type(error)(error.file, error.cause, error.place)
