"""What every data set of a run shares."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rocpr_cli.analysis.curves import CurveLog
from rocpr_cli.analysis.plan import EvaluationPlan, plan_evaluation
from rocpr_cli.analysis.reference import Reference, read_report, reference_of
from rocpr_cli.analysis.study import study
from rocpr_cli.analysis.tuning import Tuning, tune, tuning_plan
from rocpr_cli.engines.fan_out import Evaluate, Work, engine_for
from rocpr_cli.engines.loading import Needs, load_joined_files, load_other_rows
from rocpr_cli.engines.local import Engine
from rocpr_cli.inputs.decoding.findings import UsedOptions
from rocpr_cli.inputs.files.paths import expand, file_identity
from rocpr_cli.inputs.join.partitioned import JoinedFile
from rocpr_cli.inputs.opening import InputSpec, extra_file
from rocpr_cli.request.names import INTERVAL_FIELDS
from rocpr_cli.request.settings import Settings, check_pairing
from rocpr_cli.support.diagnostics import Diagnostic, diagnose, raise_stops

_SAID_OF_THE_INPUT = ("rare_positives", "tied_optimum", "pooled_differs", "below_chance")


class RunContext(NamedTuple):
    """The plan, and the truth, baseline and tuning files, each read once for the whole run."""

    plan: EvaluationPlan
    joined_files: dict[str, JoinedFile]
    log: CurveLog | None  # of full threshold tables
    tunings: tuple[Tuning, ...] = ()
    reference: Reference | None = None  # an unpaired baseline
    warnings: tuple[Diagnostic, ...] = ()
    used_options: UsedOptions = UsedOptions()

    def work(self, evaluate: Evaluate) -> Work:
        retention = self.plan.retention
        return Work(
            evaluate,
            is_picklable=all(joined.table.is_picklable for joined in self.joined_files.values()),
            retains_rows=retention is not None and not retention.is_for_classes,
            needs_one_machine=bool(retention and retention.whole_row_bytes)
            or self.plan.keeps_mistakes,
            writes_here=self.log is not None,
        )


def same_files(specs: Sequence[InputSpec], settings: Settings) -> Iterator[Diagnostic]:
    """One file of a batch may be the baseline or the tuning file, but the only input may not."""
    # One file may hold both models, in two columns.
    is_whole_file = not (settings.baseline_score or settings.against_best) and len(specs) == 1
    for flag, path, effect in (
        ("--baseline", is_whole_file and settings.baseline, "nothing can differ"),
        ("--tune-on", settings.tune_on, "its thresholds flatter these rows"),
    ):
        identities = set(map(file_identity, expand([path]))) if path else set()
        for spec in specs if identities else ():
            if not identities.isdisjoint(map(file_identity, spec.paths)):
                same = diagnose("same_file", flag=flag, effect=effect).at(spec.name)
                yield same.as_advice() if len(specs) > 1 else same


def open_context(
    plan: EvaluationPlan, engine: Engine, baseline: InputSpec | None, is_batch: bool
) -> RunContext:
    """`baseline` is the baseline file, if it is one of the inputs."""
    report = None
    if (path := plan.settings.baseline) is not None:
        baseline = baseline or extra_file(path).with_pipes_copied()
        report = read_report(baseline.source(0)) if baseline.is_one_file else None
    if report is not None:
        plan = plan.remake(replace(plan.settings, unpaired=True))
    settings = plan.settings
    check_pairing((*plan.names, *plan.whole_model_names), settings)
    engine = engine.with_settings(settings)
    is_reused = is_batch or settings.tune_on is not None or settings.unpaired
    context = RunContext(
        plan,
        load_joined_files(engine, baseline if settings.is_paired else None, is_reused),
        CurveLog() if plan.keeps_thresholds else None,
    )
    if settings.tune_on is not None:
        context = _with_tunings(context, extra_file(settings.tune_on), engine)
    if baseline is None or settings.is_paired:
        return context
    if report is not None:
        reference = reference_of(report, baseline.name, plan)
    else:
        reference = _evaluate_baseline(context, baseline, engine)
    return context._replace(reference=reference, warnings=context.warnings + reference.warnings)


def _with_tunings(context: RunContext, spec: InputSpec, engine: Engine) -> RunContext:
    plan = tuning_plan(context.plan)
    engine = engine.with_settings(plan.settings)
    engine = engine_for(spec, plan.retention, engine)
    # Without the slices, nothing tells apart the rows that they let repeat.
    needs = Needs(plan.retention, may_repeat=plan.settings.by != context.plan.settings.by)
    dataset = load_other_rows(spec, engine, context.joined_files, needs)
    with np.errstate(all="ignore"):
        tunings = tune(dataset, plan)
    diagnostics = (
        *dataset.warnings,
        *(warning for tuning in tunings for warning in tuning.warnings),
    )
    raise_stops(diagnostics, dataset.title)
    warnings = _said_of("the tuning file", diagnostics)
    return context._replace(
        tunings=tuple(tunings), warnings=warnings, used_options=dataset.used_options
    )


def _evaluate_baseline(context: RunContext, spec: InputSpec, engine: Engine) -> Reference:
    """Under --unpaired, with the run's own options and any tuned thresholds."""
    ours = context.plan
    settings = ours.settings.without_comparisons()
    if ours.settings.baseline_score is not None:
        settings = replace(settings, score=(ours.settings.baseline_score,))
    wanted = (*ours.names, *ours.whole_model_names)
    names = [n for n in wanted if n.estimate in ours.compared and n.field in ("", *INTERVAL_FIELDS)]
    plan = plan_evaluation(settings, names, curves="none" if ours.curves == "none" else "overall")
    engine = engine_for(spec, plan.retention, engine.with_settings(settings))
    dataset = load_other_rows(spec, engine, context.joined_files, Needs(plan.retention))
    found = study(dataset, plan, engine, context.tunings, None, None)
    diagnostics = (one for one in found.warnings if one.code not in _SAID_OF_THE_INPUT)
    reference = Reference.of(spec.name, found.tables, ours)
    warnings = _said_of("the baseline", diagnostics)
    if settings.tune_on and any(name.is_at_chosen_point for name in ours.compared):
        gates = (g for g in ours.settings.comparing_gates if g.name.is_at_chosen_point)
        warnings += (diagnose("shared_tuning.baseline", file=settings.tune_on).blocking(gates),)
    return reference._replace(warnings=warnings)


def _said_of(file: str, diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    said = (
        Diagnostic(one.code, f"in {file}, {one.message}", one.consequence) for one in diagnostics
    )
    return tuple(dict.fromkeys(said))
