"""Checks results against the `--require` and `--no-regression` gates.

A check is one gate on one result. A diagnostic can block a gate, which fails it whatever the value.
P-values are adjusted for multiple comparisons here, by Holm's (1979) method.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from rocpr_cli.analysis.against_best import models_of
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.result import Result, Results, ResultTable
from rocpr_cli.inputs.cells.classes import class_key
from rocpr_cli.inputs.rows.slices import SliceNames
from rocpr_cli.request.gates import OVERALL, SLICES, Gate, RegressionGate, Requirement
from rocpr_cli.request.names import Name
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.columns import take
from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.inference.intervals import holm
from rocpr_cli.stats.thresholds.choice import ROUNDING
from rocpr_cli.support.diagnostics import Diagnostic

# The verdicts of a check.
BETTER, WORSE, UNCLEAR, UNDEFINED = "better", "worse", "no clear difference", "undefined"
UNTESTED = "no worse"  # the value is at least as good, but there is no p-value
UNRESOLVED = "too few resamples"  # worse in every resample, yet p cannot get low enough
BLOCKED = "blocked"
NONE_FOUND = "no slice found"  # the gate passes, and is reported on the model's overall result
NO_RESULT = "no such result"  # the gate fails, and is reported on the run's first result

CheckedRows = list[tuple[ResultTable, Array]]  # tables, each with indexes of its rows


class Check(NamedTuple):
    """The outcome of one gate on one result.

    For `--no-regression`, `requirement` is None, `value` is the difference from the baseline, and
    `bound` is the significance level for `p`.
    """

    gate: str
    bound: float
    name: Name
    requirement: Requirement | None
    reason: str  # why it is blocked, if it is
    result: Result
    passed: bool
    value: float
    p: float
    verdict: str  # of a comparison, or BLOCKED or NO_RESULT


class CheckColumn(NamedTuple):
    """The outcomes of one gate on some rows of a table: `Check`, with an array entry per row."""

    gate: str
    bound: float
    name: Name
    requirement: Requirement | None
    reason: str
    table: ResultTable
    rows: Array
    passed: Array
    values: Array
    p_values: Array
    verdicts: Array

    def check(self, index: int) -> Check:
        """Return entry `index` as a `Check`."""
        return Check(
            self.gate,
            self.bound,
            self.name,
            self.requirement,
            self.reason,
            Result(self.table, self.rows.item(index)),
            self.passed.item(index),
            self.values.item(index),
            self.p_values.item(index),
            self.verdicts.item(index),
        )


class Checks:
    """All the checks of a run, in gate order.

    `failures` counts the failed ones, and `reasons` has the messages that blocked any gate.
    """

    def __init__(self, columns: Sequence[CheckColumn]) -> None:
        self.columns = columns
        self.failures = sum(int(np.count_nonzero(~column.passed)) for column in columns)
        self.reasons = dict.fromkeys(column.reason for column in columns if column.reason)

    def __len__(self) -> int:
        return sum(len(column.passed) for column in self.columns)

    def __iter__(self) -> Iterator[Check]:
        return (column.check(row) for column in self.columns for row in range(len(column.passed)))

    def with_outcome(self, passed: bool) -> Iterator[Check]:
        """Yield only the checks that passed, or only those that failed."""
        for column in self.columns:
            yield from map(column.check, (column.passed == passed).nonzero()[0].tolist())

    def failed_rows(self, table: ResultTable) -> Array:
        """Return a mask of the table's rows that failed any check."""
        return self._failed.get(table, np.zeros(len(table), bool))

    def has_failed(self, result: Result) -> bool:
        return result.table in self._failed and bool(self._failed[result.table][result.row])

    @cached_property
    def _failed(self) -> dict[ResultTable, Array]:
        """A mask of the failed rows, for each table that has any."""
        failed: dict[ResultTable, Array] = {}
        for column in self.columns:
            if not column.passed.all() and column.verdicts.item(0) != NO_RESULT:
                mask = failed.setdefault(column.table, np.zeros(len(column.table), bool))
                mask[column.rows[~column.passed]] = True
        return failed


def significance_level(settings: Settings) -> float:
    """Return the significance level, rounded so that a confidence of 0.95 gives exactly 0.05."""
    return round(1 - settings.confidence, 15)


def _holm_adjusted(
    families: Iterable[CheckedRows], name: Name, results: Results, settings: Settings
) -> Iterator[tuple[ResultTable, Array]]:
    """Yield each table's p-values after Holm's (1979) adjustment within its family of tests."""
    # The best was chosen on these rows, so every pair of models might have been tested.
    pairs = max(len(models_of(results, settings)) / 2, 1) if settings.against_best else 1
    for family in families:
        # A model set against itself is no test, and must not weaken the others.
        tested = [
            (table, rows)
            for table, rows in family
            if not (table.provenance.equals_baseline or table.is_found)
        ]
        yield from (
            (table, table.values[name.with_field("p_holm")])
            for table, _ in family
            if table.is_found
        )
        if tested:
            raw = [table.values[name.with_field("p")][rows] for table, rows in tested]
            adjusted = np.split(holm(np.concatenate(raw), pairs), np.cumsum(list(map(len, raw))))
            for (table, rows), adjusted_rows in zip(tested, adjusted, strict=False):
                p_values = table.values[name.with_field("p")].copy()
                p_values[rows] = adjusted_rows
                yield table, p_values


def adjust_p_values(results: Results, plan: EvaluationPlan) -> None:
    """Fill the `p_holm` columns. The overall results are one family, and the slices another."""
    for name in (*plan.names, *plan.whole_model_names):
        if name.field == "p_holm":
            families = (checked_rows(results, name, scope) for scope in (OVERALL, SLICES))
            for table, p_values in _holm_adjusted(families, name, results, plan.settings):
                table.values[name] = p_values


def verdicts(
    values: Mapping[Name, Number], name: Name, plan: EvaluationPlan, p_holm: Array | None = None
) -> Array:
    """Return the verdict of each comparison with the baseline, such as BETTER or UNCLEAR.

    `values` are a table's columns or one result's values. `p_holm` overrides the one in them.
    """
    fields = map(name.with_field, ("delta", "p", "p_holm"))
    delta, p, reported = np.broadcast_arrays(*(values.get(field, np.nan) for field in fields))
    p_holm = reported if p_holm is None else p_holm
    better, settings = name.definition.better, plan.settings
    is_clear = (p_holm < significance_level(settings)) & (delta != 0)
    is_at_floor = (p <= 2 / (settings.resamples + 1)) & (plan.test_of(name) == "bootstrap")
    rules = {  # the first that holds gives the verdict
        UNTESTED: np.isnan(p_holm) & (np.sign(delta) * better >= 0) & bool(better),
        UNDEFINED: np.isnan(delta) | np.isnan(p_holm),
        BETTER: is_clear & (np.sign(delta) == better),
        WORSE: is_clear & (np.sign(delta) == -better),
        "higher": is_clear & (delta > 0),
        "lower": is_clear,
        UNRESOLVED: is_at_floor & (np.sign(delta) * better < 0),
    }
    return np.select(list(rules.values()), list(rules), UNCLEAR)


def _in_scope(table: ResultTable, scope: str) -> Array:
    """Return a mask of the rows that a scope such as `slices`, `macro` or `site=eu` covers."""
    if "=" not in scope:
        kinds = {OVERALL: not table.is_by_slice, SLICES: table.is_by_slice, "": True}
        is_average = table.is_average and table.identity.class_name == scope
        return np.full(len(table), kinds.get(scope, is_average))
    word, _, name = scope.partition("=")
    is_class = word.strip().lower() == "class" and not table.is_average
    mask = np.full(len(table), is_class and class_key(name) == class_key(table.identity.class_name))
    if isinstance(table.groups, SliceNames):
        mask[table.groups.matching(scope)] = True
    elif table.is_found:
        mask |= np.array(table.groups) == scope
    return mask


def is_about_slices(gate: Gate, overall: ResultTable) -> bool:
    """Return whether a gate checks any slices that a search finds, and not the result itself."""
    is_own = overall.has(gate.checked) and gate.scope != SLICES
    return overall.search is not None and gate.scope in ("", SLICES) and not is_own


def checked_rows(results: Results, name: Name, scope: str) -> CheckedRows:
    """Return the rows that a gate on `name` with this scope checks."""
    tables = (table for table in results.tables if name.is_summary or not table.pools_models)
    masks = ((table, table.applies_mask(name) & _in_scope(table, scope)) for table in tables)
    return [(table, mask.nonzero()[0]) for table, mask in masks if mask.any()]


def run_checks(results: Results, plan: EvaluationPlan, diagnostics: Sequence[Diagnostic]) -> Checks:
    """Check every gate on the results. A gate fails wherever one of `diagnostics` blocks it."""
    columns: list[CheckColumn] = []
    for gate in plan.settings.gates if results else ():
        blockers = [diagnostic for diagnostic in diagnostics if gate in diagnostic.gates]
        columns += _check_gate(gate, results, plan, blockers)
    return Checks(columns)


def _check_gate(
    gate: Gate, results: Results, plan: EvaluationPlan, blockers: Sequence[Diagnostic]
) -> Iterator[CheckColumn]:
    """Yield one gate's outcomes, table by table.

    Each of `blockers` replaces the overall check of the model that it concerns with a failure.
    """
    if isinstance(gate, Requirement):
        column = partial(CheckColumn, str(gate), gate.bound, gate.name, gate)
    else:
        level = significance_level(plan.settings)
        column = partial(CheckColumn, f"no regression in {gate}", level, gate.name, None)

    def outcome(table: ResultTable, verdict: str, reason: str) -> CheckColumn:
        value = table.numbers(gate.checked)[0] if verdict == BLOCKED else np.nan
        return column(
            reason,
            table,
            rows=np.array([0]),
            passed=np.array([verdict == NONE_FOUND]),
            values=np.array([value]),
            p_values=np.array([np.nan]),
            verdicts=np.array([verdict]),
        )

    checked = checked_rows(results, gate.checked, gate.scope)
    searched = {table.identity for table in results.tables if is_about_slices(gate, table)}
    if not (checked or searched):
        yield outcome(results.tables[0], NO_RESULT, blockers[-1].message if blockers else "")
        return
    p_values = _gate_p_values(gate, checked, results, plan.settings)
    # The first blocker's message for each result. The key None stands for every result.
    reasons = {
        blocker.about[0] if blocker.about else None: blocker.message
        for blocker in reversed(blockers)
    }
    in_scope = dict(checked)
    models = {table.identity for table in in_scope}
    subjects, without_slices = models | searched, searched - models
    for table in results.tables:
        reason = reasons.get(table.identity) or reasons.get(None)
        is_subject = table.identity in subjects or (
            gate.name.is_of_whole_model and table.identity in reasons
        )
        if reason and is_subject and not table.is_by_slice:
            yield outcome(table, BLOCKED, reason)
        elif table.identity in without_slices:
            yield outcome(table, NONE_FOUND, "")
        elif table in in_scope:
            judged = _judge_rows(table, gate, plan, p_values.get(table))
            yield column("", table, in_scope[table], *take(judged, in_scope[table]))


def _gate_p_values(
    gate: Gate, checked: CheckedRows, results: Results, settings: Settings
) -> dict[ResultTable, Array]:
    """Return p-values by table, adjusted over only the rows that this gate checks.

    Slices and each kind of average are separate families, so that asking for them cannot hide a
    regression.
    """
    if isinstance(gate, Requirement) and gate.name.field != "p_holm":
        return {}
    families: dict[object, CheckedRows] = defaultdict(list)
    for table, rows in checked:
        average = table.identity.class_name if table.is_average else None
        families[table.is_by_slice, average].append((table, rows))
    return dict(_holm_adjusted(families.values(), gate.name, results, settings))


def _judge_rows(
    table: ResultTable, gate: Gate, plan: EvaluationPlan, p_values: Array | None = None
) -> tuple[Array, Array, Array, Array]:
    """Return, for every row: whether it passes, its value, its p-value and its verdict."""
    values = table.values[gate.checked]
    if isinstance(gate, RegressionGate):
        p_values = table.values[gate.name.with_field("p")] if p_values is None else p_values
        row_verdicts = verdicts(table.values, gate.name, plan, p_values)
        return (
            ~np.isin(row_verdicts, (WORSE, UNDEFINED, UNRESOLVED)),
            values,
            p_values,
            row_verdicts,
        )
    values = values if p_values is None else p_values
    if plan.settings.reweighted or gate.name.is_summary:
        # These carry rounding error, which must not decide a value that equals the bound.
        values = np.where(np.isclose(values, gate.bound, ROUNDING, 0), gate.bound, values)
    return gate.holds(values), values, np.full(len(values), np.nan), np.full(len(values), "")


def likely_failures(table: ResultTable, plan: EvaluationPlan) -> list[int]:
    """Return the rows that fail a gate on unadjusted p-values, each gate's worst first."""
    by_gate = []
    for gate in plan.settings.gates:
        for _, rows in checked_rows(Results([table]), gate.checked, gate.scope):
            passed, values, p_values, _ = take(_judge_rows(table, gate, plan), rows)
            sort_key = -abs(values - gate.bound) if isinstance(gate, Requirement) else p_values
            order = sort_key.argsort(kind="stable")
            by_gate.append(rows[order][~passed[order]].tolist())
    interleaved = chain.from_iterable(zip_longest(*by_gate))
    return list(dict.fromkeys(row for row in interleaved if row is not None))
