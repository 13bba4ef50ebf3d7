"""Loads what every data set of a run shares: the truth, baseline and tuning files.

A paired baseline scores the same rows, and is joined to each data set. An unpaired one has other
rows, so it is evaluated here once and kept as a `Reference`.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rocpr_cli.analysis.curves import ThresholdLog
from rocpr_cli.analysis.evaluate_dataset import DatasetEvaluator
from rocpr_cli.analysis.plan import EvaluationPlan, plan_evaluation
from rocpr_cli.analysis.reference import Reference, read_report, reference_from_report
from rocpr_cli.analysis.stored_thresholds import has_slices_of, tunings_from_report
from rocpr_cli.analysis.tuning import Tuning, tune, tuning_plan
from rocpr_cli.engines.fan_out import DatasetJob, Evaluate, engine_for
from rocpr_cli.engines.loading import LoadRequirements, load_extra_dataset, load_joined_files
from rocpr_cli.engines.local import Engine
from rocpr_cli.inputs.decoding.findings import UsedOptions
from rocpr_cli.inputs.files.paths import expand, file_identity
from rocpr_cli.inputs.join.partitioned import JoinedFile
from rocpr_cli.inputs.opening import InputSpec, extra_file_spec
from rocpr_cli.request.names import INTERVAL_FIELDS
from rocpr_cli.request.settings import Settings, check_pairing
from rocpr_cli.support.diagnostics import Diagnostic, diagnose, raise_stops

# Warning codes that are not passed on from the evaluation of an unpaired baseline.
_INPUT_ONLY_WARNINGS = ("rare_positives", "tied_optimum", "pooled_differs", "below_chance")


class RunContext(NamedTuple):
    """The plan, and the truth, baseline and tuning files, each read once for the whole run."""

    plan: EvaluationPlan
    joined_files: dict[str, JoinedFile]
    threshold_log: ThresholdLog | None  # if full threshold tables are kept
    is_batch: bool
    tunings: tuple[Tuning, ...] = ()  # thresholds chosen on the --tune-on file
    reference: Reference | None = None  # an unpaired baseline
    warnings: tuple[Diagnostic, ...] = ()
    used_options: UsedOptions = UsedOptions()

    def job(self, evaluate: Evaluate) -> DatasetJob:
        """Wrap `evaluate` with what the scheduler must know to decide where it can run."""
        retention = self.plan.retention
        return DatasetJob(
            evaluate,
            is_picklable=all(joined.table.is_picklable for joined in self.joined_files.values()),
            retains_rows=retention is not None and not retention.only_if_multiclass,
            needs_one_machine=bool(retention and retention.bootstrap_row_bytes)
            or self.plan.keeps_mistakes,
            writes_local_scratch=self.threshold_log is not None,
        )


def same_file_diagnostics(specs: Sequence[InputSpec], settings: Settings) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each input that is also the baseline or the tuning file.

    It stops the run if that is the only input, and is just a warning in a batch.
    """
    # One file may hold both models, in two columns.
    baseline_must_differ = (
        not (settings.baseline_score or settings.against_best) and len(specs) == 1
    )
    for flag, path, effect in (
        ("--baseline", baseline_must_differ and settings.baseline, "nothing can differ"),
        ("--tune-on", settings.tune_on, "its thresholds flatter these rows"),
    ):
        identities = set(map(file_identity, expand([path]))) if path else set()
        for spec in specs if identities else ():
            if not identities.isdisjoint(map(file_identity, spec.paths)):
                diagnostic = diagnose("same_file", flag=flag, effect=effect).at(spec.name)
                yield diagnostic.as_advice() if len(specs) > 1 else diagnostic


def open_context(
    plan: EvaluationPlan, engine: Engine, baseline: InputSpec | None, is_batch: bool
) -> RunContext:
    """Read the truth, baseline and tuning files, and return the run's context.

    `baseline` is given if the baseline file is one of the inputs. If the baseline turns out to be a
    stored report, the context's plan is changed to an unpaired one.
    """
    report = None
    if (path := plan.settings.baseline) is not None:
        baseline = baseline or extra_file_spec(path).with_pipes_copied()
        report = read_report(baseline.source(0)) if baseline.is_one_file else None
    if report is not None:
        plan = plan.remake(replace(plan.settings, unpaired=True))
    tuning_spec, tuning_report = None, None
    if (path := plan.settings.tune_on) is not None:
        tuning_spec = extra_file_spec(path).with_pipes_copied()
        tuning_report = read_report(tuning_spec.source(0)) if tuning_spec.is_one_file else None
    if tuning_report and plan.settings.by and not has_slices_of(tuning_report, plan.settings):
        plan = plan.remake(replace(plan.settings, shared_threshold=True))
    settings = plan.settings
    check_pairing((*plan.names, *plan.whole_model_names), settings)
    engine = engine.with_settings(settings)
    is_reused = is_batch or settings.tune_on is not None or settings.unpaired
    context = RunContext(
        plan,
        load_joined_files(engine, baseline if settings.is_paired else None, is_reused),
        ThresholdLog() if plan.keeps_thresholds else None,
        is_batch,
    )
    if tuning_spec and tuning_report:
        context = context._replace(
            tunings=tuple(tunings_from_report(tuning_report, tuning_spec.name, plan))
        )
    elif tuning_spec:
        context = _with_tunings(context, tuning_spec, engine)
    if baseline is None or settings.is_paired:
        return context
    if report is not None:
        reference = reference_from_report(report, baseline.name, plan)
    else:
        reference = _evaluate_baseline(context, baseline, engine)
    return context._replace(reference=reference, warnings=context.warnings + reference.warnings)


def _with_tunings(context: RunContext, spec: InputSpec, engine: Engine) -> RunContext:
    """Return `context` with the thresholds chosen on the tuning file `spec`."""
    plan = tuning_plan(context.plan)
    engine = engine.with_settings(plan.settings)
    engine = engine_for(spec, plan.retention, engine)
    # If tuning ignores --by, rows that differ only in their slice look like repeats.
    needs = LoadRequirements(
        plan.retention, may_repeat=plan.settings.by != context.plan.settings.by
    )
    dataset = load_extra_dataset(spec, engine, context.joined_files, needs)
    with np.errstate(all="ignore"):
        tunings = tune(dataset, plan)
    diagnostics = (
        *dataset.warnings,
        *(warning for tuning in tunings for warning in tuning.warnings),
    )
    raise_stops(diagnostics, dataset.title)
    warnings = _prefixed_with("the tuning file", diagnostics)
    return context._replace(
        tunings=tuple(tunings), warnings=warnings, used_options=dataset.used_options
    )


def _evaluate_baseline(context: RunContext, spec: InputSpec, engine: Engine) -> Reference:
    """Evaluate an `--unpaired` baseline file with the run's options and any tuned thresholds."""
    run_plan = context.plan
    settings = run_plan.settings.without_comparisons()
    if run_plan.settings.baseline_score is not None:
        settings = replace(settings, score=(run_plan.settings.baseline_score,))
    wanted = (*run_plan.names, *run_plan.whole_model_names)
    names = [
        name
        for name in wanted
        if name.estimate in run_plan.compared and name.field in ("", *INTERVAL_FIELDS)
    ]
    plan = plan_evaluation(
        settings, names, curves="none" if run_plan.curves == "none" else "overall"
    )
    engine = engine_for(spec, plan.retention, engine.with_settings(settings))
    dataset = load_extra_dataset(
        spec, engine, context.joined_files, LoadRequirements(plan.retention)
    )
    evaluator = DatasetEvaluator(plan, engine, context.tunings, threshold_log=None, reference=None)
    evaluated = evaluator.evaluate(dataset)
    diagnostics = (
        warning for warning in evaluated.warnings if warning.code not in _INPUT_ONLY_WARNINGS
    )
    reference = Reference.of(spec.name, evaluated.tables, run_plan)
    warnings = _prefixed_with("the baseline", diagnostics)
    if settings.tune_on and any(name.is_at_chosen_point for name in run_plan.compared):
        gates = (gate for gate in run_plan.settings.comparing_gates if gate.name.is_at_chosen_point)
        warnings += (diagnose("shared_tuning.baseline", file=settings.tune_on).blocking(gates),)
    return reference._replace(warnings=warnings)


def _prefixed_with(file: str, diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    """Return the distinct diagnostics, each reworded to say that it concerns `file`."""
    prefixed = (
        Diagnostic(diagnostic.code, f"in {file}, {diagnostic.message}", diagnostic.consequence)
        for diagnostic in diagnostics
    )
    return tuple(dict.fromkeys(prefixed))
