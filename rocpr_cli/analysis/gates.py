"""Checks, and the adjustment for many comparisons that they rely on."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain, zip_longest
from math import log
from typing import NamedTuple

import numpy as np

from rocpr_cli.analysis.against_best import models_of
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.result import Result, Results, ResultTable
from rocpr_cli.inputs.cells.classes import class_key
from rocpr_cli.inputs.rows.slices import SliceNames
from rocpr_cli.request.gates import OVERALL, SLICES, RegressionGate, Requirement
from rocpr_cli.request.names import WHOLE_MODEL, Name
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.columns import take
from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.inference.intervals import holm
from rocpr_cli.stats.thresholds.choice import ROUNDING
from rocpr_cli.support.diagnostics import Diagnostic, warning
from rocpr_cli.support.prose import listing, plural, quote

_WHOLE_MODEL_OF = {"accuracy": "top1", "logloss": "cross_entropy"}
BETTER, WORSE, UNCLEAR, UNDEFINED = "better", "worse", "no clear difference", "undefined"
NO_RESULT = "no such result"  # so the gate fails, and is reported on the run's first
UNRESOLVED = "too few resamples"  # worse in every resample, yet p cannot get low enough


class Check(NamedTuple):
    """One gate on one result. For `--no-regression`, `value` is the delta and `bound` limits p."""

    gate: str
    passed: bool
    value: float
    bound: float
    result: Result
    name: Name
    requirement: Requirement | None
    verdict: str  # of a comparison, or NO_RESULT


class CheckColumn(NamedTuple):
    """One gate on some rows of a table."""

    gate: str
    bound: float
    name: Name
    requirement: Requirement | None
    table: ResultTable
    rows: Array
    passed: Array
    values: Array
    verdicts: Array

    def check(self, index: int) -> Check:
        return Check(
            self.gate,
            self.passed.item(index),
            self.values.item(index),
            self.bound,
            Result(self.table, self.rows.item(index)),
            self.name,
            self.requirement,
            self.verdicts.item(index),
        )


class Checks:
    """Every gate on every result, by gate."""

    def __init__(self, columns: Sequence[CheckColumn]) -> None:
        self.columns = columns
        self.failures = sum(int(np.count_nonzero(~column.passed)) for column in columns)

    def __len__(self) -> int:
        return sum(len(column.passed) for column in self.columns)

    def __iter__(self) -> Iterator[Check]:
        return (column.check(row) for column in self.columns for row in range(len(column.passed)))

    def those_that(self, passed: bool) -> Iterator[Check]:
        for column in self.columns:
            yield from map(column.check, (column.passed == passed).nonzero()[0].tolist())

    def failed_rows(self, table: ResultTable) -> Array:
        """A mask of the table's results that failed any check."""
        return self._failed.get(table, np.zeros(len(table), bool))

    def has_failed(self, result: Result) -> bool:
        return result.table in self._failed and bool(self._failed[result.table][result.row])

    @cached_property
    def _failed(self) -> dict[ResultTable, Array]:
        failed: dict[ResultTable, Array] = {}
        for column in self.columns:
            if not column.passed.all() and column.verdicts.item(0) != NO_RESULT:
                mask = failed.setdefault(column.table, np.zeros(len(column.table), bool))
                mask[column.rows[~column.passed]] = True
        return failed


def significance(settings: Settings) -> float:
    return round(1 - settings.confidence, 15)


def _comparisons(results: Results) -> Results:
    """A model set against itself is no test, and must not weaken the others."""
    return Results([table for table in results.tables if not table.provenance.is_own_baseline])


def adjust_p_values(results: Results, plan: EvaluationPlan) -> None:
    # The best was chosen on these rows, so every pair of models might have been tested.
    family = len(models_of(results, plan.settings)) / 2 if plan.settings.against_best else 1
    for name in (*plan.names, *plan.whole_model_names):
        if name.field == "p_holm" and (tested := _comparisons(results).having(name)):
            tested.set_numbers(name, holm(tested.numbers(name.with_field("p")), max(family, 1)))


def verdicts(values: Mapping[Name, Number], name: Name, plan: EvaluationPlan) -> Array:
    """In words, for a table's columns or for one result's values."""
    fields = map(name.with_field, ("delta", "p", "p_holm"))
    delta, p, p_holm = np.broadcast_arrays(*(values.get(field, np.nan) for field in fields))
    better, settings = name.about.better, plan.settings
    is_clear = (p_holm < significance(settings)) & (delta != 0)
    is_at_floor = (p <= 2 / (settings.resamples + 1)) & (plan.test_of(name) == "bootstrap")
    rules = {
        UNDEFINED: np.isnan(delta) | np.isnan(p_holm),
        BETTER: is_clear & (np.sign(delta) == better),
        WORSE: is_clear & (np.sign(delta) == -better),
        "higher": is_clear & (delta > 0),
        "lower": is_clear,
        UNRESOLVED: is_at_floor & (np.sign(delta) * better < 0),
    }
    return np.select(list(rules.values()), list(rules), UNCLEAR)


def _in_scope(table: ResultTable, scope: str) -> Array:
    if "=" not in scope:
        kinds = {OVERALL: not table.is_slices, SLICES: table.is_slices, "": True}
        is_average = table.is_average and table.identity.class_name == scope
        return np.full(len(table), kinds.get(scope, is_average))
    word, _, name = scope.partition("=")
    is_class = word.strip().lower() == "class" and not table.is_average
    mask = np.full(len(table), is_class and class_key(name) == class_key(table.identity.class_name))
    if isinstance(table.groups, SliceNames):
        mask[table.groups.matching(scope)] = True
    return mask


def _checked(results: Results, name: Name, scope: str) -> list[tuple[ResultTable, Array]]:
    masks = ((table, table.belongs(name) & _in_scope(table, scope)) for table in results.tables)
    return [(table, mask.nonzero()[0]) for table, mask in masks if mask.any()]


def _gates(settings: Settings) -> tuple[Requirement | RegressionGate, ...]:
    return *settings.require, *settings.no_regression


def _name_checked(gate: Requirement | RegressionGate) -> Name:
    return gate.name if isinstance(gate, Requirement) else gate.name.with_field("delta")


def run_checks(results: Results, plan: EvaluationPlan) -> Checks:
    settings = plan.settings
    columns: list[CheckColumn] = []
    for gate in _gates(settings) if results else ():
        if isinstance(gate, Requirement):
            column = partial(CheckColumn, str(gate), gate.bound, gate.name, gate)
        else:
            column = partial(
                CheckColumn, f"no regression in {gate}", significance(settings), gate.name, None
            )
        checked = _checked(results, _name_checked(gate), gate.scope)
        for table, rows in checked:
            columns.append(column(table, rows, *take(_judged(table, gate, plan), rows)))
        if not checked:
            nothing = np.array([0]), np.array([False]), np.array([np.nan]), np.array([NO_RESULT])
            columns.append(column(results.tables[0], *nothing))
    return Checks(columns)


def _judged(
    table: ResultTable, gate: Requirement | RegressionGate, plan: EvaluationPlan
) -> tuple[Array, Array, Array]:
    """Whether each row passes, its value, and any verdict."""
    if isinstance(gate, RegressionGate):
        found = verdicts(table.values, gate.name, plan)
        passed = ~np.isin(found, (WORSE, UNDEFINED, UNRESOLVED))
        return passed, table.values[gate.name.with_field("delta")], found
    values = table.values[gate.name]
    if plan.settings.reweighted or gate.name.is_summary:  # as when a point meets its bound
        values = np.where(np.isclose(values, gate.bound, ROUNDING, 0), gate.bound, values)
    return gate.holds(values), values, np.full(len(values), "")


def likely_failures(table: ResultTable, plan: EvaluationPlan) -> list[int]:
    """The rows that fail a gate if no p-value is adjusted: each gate's worst, in turn."""
    by_gate = []
    for gate in _gates(plan.settings):
        for _, rows in _checked(Results([table]), _name_checked(gate), gate.scope):
            passed, values, _ = take(_judged(table, gate, plan), rows)
            if isinstance(gate, Requirement):
                order = np.argsort(-abs(values - gate.bound), kind="stable")
            else:
                order = table.values[gate.name.with_field("p")][rows].argsort(kind="stable")
            by_gate.append(rows[order][~passed[order]].tolist())
    in_turn = chain.from_iterable(zip_longest(*by_gate))
    return list(dict.fromkeys(row for row in in_turn if row is not None))


def doubts(results: Results, plan: EvaluationPlan) -> Iterator[Diagnostic]:
    """Tests and gates that cannot do what they seem to."""
    settings, comparisons = plan.settings, len(_comparisons(results))
    # A bootstrap p has a floor, which Holm's adjustment can lift above the level of the test.
    needed = int(2 * comparisons / significance(settings)) + 1
    for name, quantity in plan.quantities.items():
        if quantity.test == "bootstrap" and settings.resamples < needed:
            yield warning(
                "too_few_resamples",
                resamples=settings.resamples,
                comparisons=plural(comparisons, "comparison"),
                name=name,
                needed=needed,
            )
    for gate in settings.require:
        low, high = gate.name.about.limits
        if gate.name.field in ("", "low", "high") and not low <= gate.bound <= high:
            measure = gate.name.measure
            yield warning("bound_out_of_range", gate=gate, measure=measure, low=low, high=high)
    asked = (*(gate.name for gate in settings.require), *(() if plan.columns else plan.names))
    has_averages = any(table.totals is None for table in results.tables)
    if has_averages and any(name.measure == "threshold" for name in asked):
        yield warning("undefined_average.threshold")
    if settings.against_best and settings.tune_on:
        scores = [model.identity.score for model in models_of(results, settings)]
        if len(set(scores)) < len(scores):
            yield warning("shared_tuning.models", file=settings.tune_on)
    yield from _unmatched_scopes(results, settings)
    yield from _misleading_names(results, plan)


def _unmatched_scopes(results: Results, settings: Settings) -> Iterator[Diagnostic]:
    for gate in _gates(settings) if results else ():
        if not gate.scope or _checked(results, _name_checked(gate), gate.scope):
            continue
        groups = next((table.groups for table in results.tables if table.is_slices), ())
        advice = ""
        if gate.name.is_summary:
            advice = "; a summary of the slices needs no scope"
        elif groups and "=" in gate.scope:
            advice = f"; a slice is named in full, as in {quote(groups[0])}"
        yield warning("unmatched_scope", gate=gate, name=gate.name, advice=advice)


def _misleading_names(results: Results, plan: EvaluationPlan) -> Iterator[Diagnostic]:
    measures = {name.measure for name in plan.asked}
    for measure, whole in _WHOLE_MODEL_OF.items():
        if measure in measures and results.whole_models:
            yield warning("one_against_rest", measure=measure, whole=whole)
    asked = [str(name) for name in WHOLE_MODEL if name in plan.asked]
    if asked and plan.settings.interval == "bootstrap":
        reason = "their intervals and tests are always analytic"
        yield warning("unused_option", option=f"for {listing(asked)}, the bootstrap", reason=reason)
    if plan.settings.logits:
        for point in dict.fromkeys((*plan.settings.at, *(name.point for name in plan.names))):
            if point and point.kind == "number" and 0 < (share := point.numbers[0]) < 1:
                yield warning("logit_threshold", point=point, log_odds=log(share / (1 - share)))
