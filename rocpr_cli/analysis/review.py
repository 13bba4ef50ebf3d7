"""Diagnostics that need the whole run's results: unused options, and reasons to block a gate.

A blocked gate fails whatever its value, because passing it would prove nothing.
"""

import shlex
from collections.abc import Iterator
from math import inf, log, sqrt

import numpy as np

from rocpr_cli.analysis.against_best import models_of
from rocpr_cli.analysis.gates import checked_rows, is_about_slices, significance_level
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.plausibility import is_clearly_reversed
from rocpr_cli.analysis.result import ClassSizes, Results, ResultTable
from rocpr_cli.inputs.decoding.findings import UsedOptions
from rocpr_cli.inputs.tables.table import FORMAT_OPTIONS
from rocpr_cli.request.gates import OVERALL, SLICES
from rocpr_cli.request.names import AUC, COMPARISON_FIELDS, ROWS, WHOLE_MODEL
from rocpr_cli.request.options import OPTIONS
from rocpr_cli.request.points import ARGMAX, ImpliedPoint
from rocpr_cli.request.settings import DEFAULT_AVERAGES, Settings
from rocpr_cli.stats.inference.wilson import normal_quantile
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.errors import UsageError
from rocpr_cli.support.prose import listing, plural, quote

# For a per-class measure, the multiclass one that the user may have meant.
_WHOLE_MODEL_OF = {"accuracy": "top1", "logloss": "cross_entropy"}
_WHOLE_MODEL_AT_ARGMAX = {"accuracy": "top1", "balanced_accuracy": "the macro recall@argmax"}
_MIN_ROWS_TO_TEST = 10  # rows of each class; with fewer, a test can hardly ever fail
_NOTABLE_ODDS_RATIO = 1.25  # of two prevalences; with enough rows, any is significant
_ROUNDING_RATIO = 1 + 1e-6  # of two sums of the same weights or prices, even in 32 bits


def review(results: Results, plan: EvaluationPlan) -> Iterator[Diagnostic]:
    """Yield the diagnostics on requested names, gates and baselines."""
    yield from _misleading_names(results, plan)
    yield from _unmatched_gates(results, plan.settings)
    yield from _too_few_resamples(results, plan)
    yield from _underpowered_gates(results, plan.settings)
    if plan.settings.is_paired or plan.settings.unpaired:
        yield from _reversed_baselines(results, plan.settings)
        yield from _prevalence_shifts(results, plan)
    yield from _totals_of_other_sizes(results, plan)


def unused_option_warnings(
    used_options: UsedOptions, results: Results, settings: Settings, is_all_read: bool
) -> Iterator[Diagnostic]:
    """Yield a warning for each option that had no effect.

    A `--lower` that matches no column is a UsageError, unless it may be in a file that was not
    read.
    """
    if settings.average != DEFAULT_AVERAGES and not any(
        table.is_average for table in results.tables
    ):
        reason = "no model has a score for each of several classes or labels"
        yield diagnose("unused_option", option="--average", reason=reason)
    for name, reason in FORMAT_OPTIONS.items():
        if getattr(settings, name) is not None and name not in used_options.formats:
            yield diagnose("unused_option", option=OPTIONS[name].flag, reason=reason)
    for name in settings.lower:
        if name not in used_options.columns and is_all_read:
            raise UsageError(f"no column of scores matches --lower {quote(name)}")
        if name not in used_options.lower:
            reason = "that column is not being scored; add it with --score"
            yield diagnose("unused_option", option=f"--lower {quote(name)}", reason=reason)


def _misleading_names(results: Results, plan: EvaluationPlan) -> Iterator[Diagnostic]:
    """Yield diagnostics for requests that have no result, or may not mean what the user expects."""
    settings = plan.settings
    confusions = (model.table.confusion for model in results.whole_models)
    has_many_classes = any(confusion and len(confusion.classes) > 2 for confusion in confusions)
    for name in plan.requested_names:
        may_be_absent = settings.find_slices and name.field in COMPARISON_FIELDS
        if not (results.restricted_to(name) or may_be_absent):
            why = ", as no slice is left to compare"
            if name.is_of_whole_model:
                why = ", which needs one label a row, and a score for each of three or more classes"
                why += "; for two, see accuracy and logloss"
            yield diagnose("unknown_name", name=name, why=why)
        is_bare = name.point is None or isinstance(name.point, ImpliedPoint)
        if name.point == ARGMAX and name.measure in _WHOLE_MODEL_AT_ARGMAX:
            whole = _WHOLE_MODEL_AT_ARGMAX[name.measure]
            yield diagnose("one_against_rest.argmax", name=name, whole=whole)
        elif (
            has_many_classes
            and is_bare
            and (whole_model_measure := _WHOLE_MODEL_OF.get(name.measure))
        ):
            point = f"; for each, write {name.measure}@POINT" if name.point else ""
            yield diagnose(
                "one_against_rest", measure=name.measure, whole=whole_model_measure, point=point
            )
    has_averages = any(table.totals is None for table in results.tables)
    printed = [gate.name for gate in settings.require] if plan.columns else plan.requested_names
    if has_averages and any(name.measure == "threshold" for name in printed):
        yield diagnose("undefined_average.threshold")
    asked = [str(name) for name in WHOLE_MODEL if name in plan.asked]
    if asked and settings.interval_style.resamples_all:
        reason = "their intervals and tests are always analytic"
        yield diagnose(
            "unused_option", option=f"for {listing(asked)}, the bootstrap", reason=reason
        )
    if settings.against_best and settings.tune_on:
        models = models_of(results, settings)
        if len({model.provenance.tuned_score for model in models}) < len(models):
            yield diagnose("shared_tuning")


def _unmatched_gates(results: Results, settings: Settings) -> Iterator[Diagnostic]:
    """Block each gate that has no result to check, in the run or in one of its files."""
    multiclass_files = {model.identity.file for model in results.whole_models}
    for gate in settings.gates:
        if gate.name.is_of_whole_model:
            for table in _overall_tables(results):
                if (file := table.identity.file) not in multiclass_files:
                    missing = diagnose("no_whole_model", name=gate.name, file=file)
                    yield table.attach(missing.blocking([gate]))
        is_searched = any(is_about_slices(gate, table) for table in results.tables)
        if not (is_searched or checked_rows(results, gate.checked, gate.scope)):
            groups = next((table.groups for table in results.tables if table.is_by_slice), ())
            advice = ""
            if gate.name.is_summary:
                advice = "; a summary of the slices needs no scope"
            elif groups and "=" in gate.scope:
                advice = f"; a slice is named in full, as in {quote(groups[0])}"
            elif any(table.pools_models for table in results.tables):
                advice = "; all would pool the models that --by tells apart"
            unmatched = diagnose("unmatched_scope", name=gate.name, advice=advice)
            yield unmatched.blocking([gate])


def _overall_tables(results: Results) -> list[ResultTable]:
    return [result.table for result in results.overall]


def _too_few_resamples(results: Results, plan: EvaluationPlan) -> Iterator[Diagnostic]:
    """Yield a warning where there are too few resamples for any test to reach significance."""
    settings = plan.settings
    for name in plan.quantities:
        if plan.test_of(name) != "bootstrap":
            continue
        # A bootstrap p has a floor, which Holm's adjustment can lift above the level of the test.
        families = (
            checked_rows(results, name.with_field("p"), scope) for scope in (OVERALL, SLICES)
        )
        comparisons = max(
            sum(len(rows) for table, rows in family if not table.provenance.equals_baseline)
            for family in families
        )
        if settings.resamples < (needed := int(2 * comparisons / significance_level(settings)) + 1):
            yield diagnose(
                "too_few_resamples",
                resamples=settings.resamples,
                comparisons=plural(comparisons, "comparison"),
                name=name,
                needed=needed,
            )


def _underpowered_gates(results: Results, settings: Settings) -> Iterator[Diagnostic]:
    """Block a `--no-regression` gate whose value fell, if too few rows exist to test the fall.

    An average is judged by its model's rarest class, of those that have any rows.
    """
    rarest: dict[object, float] = {}
    for table in _overall_tables(results) if settings.no_regression else ():
        if not table.is_average and table.class_sizes.positives:
            model = _model_key(table)
            rarest[model] = min(rarest.get(model, inf), _fewest_rows(table))
    for gate in settings.no_regression:
        for table, _ in checked_rows(results, gate.checked, gate.scope):
            if (
                not table.is_by_slice
                and table.values[gate.checked][0] * gate.name.definition.better < 0
            ):
                fewest = _fewest_rows(table)
                if table.is_average:
                    fewest = rarest.get(_model_key(table), fewest)
                if fewest < _MIN_ROWS_TO_TEST:
                    rows = f"{plural(fewest, 'row')} of a class"
                    weak = diagnose("few_rows.regression", name=gate.name, rows=rows)
                    yield table.attach(weak.blocking([gate]))


def _fewest_rows(table: ResultTable) -> float:
    """Return the size of the smallest class, in the input or in an unpaired baseline."""
    samples = filter(None, (table.class_sizes, table.baseline_sizes))
    return min(rows for sizes in samples for rows in (sizes.positives, sizes.negatives))


def _model_key(table: ResultTable) -> object:
    """Return a key that the classes of one classifier and their averages share."""
    return table.identity.file, table.provenance.class_set


def _reversed_baselines(results: Results, settings: Settings) -> Iterator[Diagnostic]:
    """Block the comparing gates if the baseline's scores look reversed, as anything beats that."""
    for table in _overall_tables(results):
        if (auc := table.values.get(AUC.with_field("baseline"))) is None:
            continue
        positives, negatives, *_ = table.baseline_sizes or table.class_sizes
        if is_clearly_reversed(auc.item(), positives, negatives):
            column = shlex.quote((table.provenance.baseline or "").partition(" in ")[0])
            verb = "drop" if table.provenance.is_baseline_lower else "add"
            remedy = "evaluate it with --lower" if settings.unpaired else f"{verb} --lower {column}"
            reversal = diagnose("baseline_below_chance", auc=auc.item(), turn=remedy)
            yield table.attach(reversal.blocking(settings.comparing_gates))


def _prevalence_shifts(results: Results, plan: EvaluationPlan) -> Iterator[Diagnostic]:
    """Block gates on prevalence-dependent measures if an unpaired baseline's prevalence differs.

    One class at another prevalence moves its model's averages too.
    """
    names = [
        str(name) for name in plan.compared if name.depends_on_prevalence and name in plan.shown
    ]
    gates = [gate for gate in plan.settings.comparing_gates if gate.name.depends_on_prevalence]
    tables = [table for table in _overall_tables(results) if names and table.baseline_sizes]
    classes = len({table.identity.class_name for table in tables if not table.is_average})
    shifts: dict[object, Diagnostic] = {}
    for table in tables:
        assert table.baseline_sizes is not None
        model = _model_key(table)
        if table.is_average:
            if model in shifts and gates:
                yield table.attach(shifts[model])
        elif _differ_in_prevalence(table.class_sizes, table.baseline_sizes, classes):
            shifts[model] = diagnose(
                "other_prevalence",
                baseline=plan.settings.baseline,
                theirs=table.baseline_sizes.prevalence,
                ours=table.class_sizes.prevalence,
                names=listing(names, 3),
            ).blocking(gates)
            yield table.attach(shifts[model])


def _totals_of_other_sizes(results: Results, plan: EvaluationPlan) -> Iterator[Diagnostic]:
    """Block gates that compare a total, such as `fp` or `cost`, with one on another scale."""
    totals = [name for name in plan.compared if name.definition.is_count and name in plan.shown]
    if not totals:
        return
    costs = [name for name in totals if name.measure == "cost"]
    sliced = {table.identity: table for table in results.tables if table.is_by_slice}
    for table in _overall_tables(results):
        if plan.settings.baseline_slice and (slices := sliced.get(table.identity)):
            rows, (weights, prices) = slices.values[ROWS], slices.weights_and_prices
        elif table.baseline_sizes:
            sizes = np.transpose([table.class_sizes, table.baseline_sizes])
            positives, negatives, _, weights, prices = sizes
            rows = positives + negatives
        else:
            continue
        for what, is_other, names in (
            ("number of rows", rows.max() > rows.min(), totals),
            ("total weight", weights.max() > _ROUNDING_RATIO * weights.min(), totals),
            ("total of prices", prices.max() > _ROUNDING_RATIO * prices.min(), costs),
        ):
            if is_other and names:
                mismatch = diagnose("other_size", what=what, names=listing(map(str, names), 3))
                gates = plan.settings.comparing_gates
                yield table.attach(
                    mismatch.blocking(gate for gate in gates if gate.name.estimate in names)
                )
                break


def _differ_in_prevalence(current: ClassSizes, baseline: ClassSizes, classes: int) -> bool:
    """Return whether two prevalences differ both significantly and notably.

    This uses Woolf's standard error of the log odds ratio, and a Bonferroni correction for
    `classes` tests.
    """
    if not (0 < current.prevalence < 1 and 0 < baseline.prevalence < 1):
        return False
    log_odds, baseline_log_odds = (
        log(sizes.prevalence / (1 - sizes.prevalence)) for sizes in (current, baseline)
    )
    counts = current.positives, current.negatives, baseline.positives, baseline.negatives
    se = sqrt(sum(1 / count for count in counts))
    noise = normal_quantile(1 - 0.05 / classes) * se
    return abs(log_odds - baseline_log_odds) > max(noise, log(_NOTABLE_ODDS_RATIO))
