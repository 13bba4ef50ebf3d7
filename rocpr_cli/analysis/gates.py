"""Checks, and the adjustment for many comparisons that they rely on."""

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

BETTER, WORSE, UNCLEAR, UNDEFINED = "better", "worse", "no clear difference", "undefined"
UNTESTED = "no worse"  # and there is no p
UNRESOLVED = "too few resamples"  # worse in every resample, yet p cannot get low enough
BLOCKED = "blocked"
NO_RESULT = "no such result"  # so the gate fails, and is reported on the run's first

CheckedRows = list[tuple[ResultTable, Array]]


class Check(NamedTuple):
    """One gate on one result. Of `--no-regression`, `value` is the delta; `bound` limits `p`."""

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
    """One gate on some rows of a table."""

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
        result = Result(self.table, self.rows.item(index))
        return Check(*self[:5], result, *(column.item(index) for column in self[7:]))


class Checks:
    """Every gate on every result, by gate."""

    def __init__(self, columns: Sequence[CheckColumn]) -> None:
        self.columns = columns
        self.failures = sum(int(np.count_nonzero(~column.passed)) for column in columns)

        self.reasons = dict.fromkeys(column.reason for column in columns if column.reason)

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


def _adjusted(
    families: Iterable[CheckedRows], name: Name, results: Results, settings: Settings
) -> Iterator[tuple[ResultTable, Array]]:
    """Each table's p-values, after Holm's adjustment among the rows of its family."""
    # The best was chosen on these rows, so every pair of models might have been tested.
    pairs = max(len(models_of(results, settings)) / 2, 1) if settings.against_best else 1
    for family in families:
        # A model set against itself is no test, and must not weaken the others.
        if tested := [(t, rows) for t, rows in family if not t.provenance.is_own_baseline]:
            raw = [table.values[name.with_field("p")][rows] for table, rows in tested]
            adjusted = np.split(holm(np.concatenate(raw), pairs), np.cumsum(list(map(len, raw))))
            for (table, rows), own in zip(tested, adjusted, strict=False):
                p_values = table.values[name.with_field("p")].copy()
                p_values[rows] = own
                yield table, p_values


def adjust_p_values(results: Results, plan: EvaluationPlan) -> None:
    """Fills `p_holm`. The overall results are one family, and the slices another."""
    for name in (*plan.names, *plan.whole_model_names):
        if name.field == "p_holm":
            families = (checked_rows(results, name, scope) for scope in (OVERALL, SLICES))
            for table, p_values in _adjusted(families, name, results, plan.settings):
                table.values[name] = p_values


def verdicts(
    values: Mapping[Name, Number], name: Name, plan: EvaluationPlan, p_holm: Array | None = None
) -> Array:
    """In words, for a table's columns or for one result's values."""
    fields = map(name.with_field, ("delta", "p", "p_holm"))
    delta, p, reported = np.broadcast_arrays(*(values.get(field, np.nan) for field in fields))
    p_holm = reported if p_holm is None else p_holm
    better, settings = name.about.better, plan.settings
    is_clear = (p_holm < significance(settings)) & (delta != 0)
    is_at_floor = (p <= 2 / (settings.resamples + 1)) & (plan.test_of(name) == "bootstrap")
    rules = {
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


def checked_rows(results: Results, name: Name, scope: str) -> CheckedRows:
    tables = (table for table in results.tables if name.is_summary or not table.pools_models)
    masks = ((table, table.belongs(name) & _in_scope(table, scope)) for table in tables)
    return [(table, mask.nonzero()[0]) for table, mask in masks if mask.any()]


def run_checks(results: Results, plan: EvaluationPlan, diagnostics: Sequence[Diagnostic]) -> Checks:
    """Every gate, failed wherever one of the diagnostics blocks it."""
    columns: list[CheckColumn] = []
    for gate in plan.settings.gates if results else ():
        blocks = [one for one in diagnostics if gate in one.gates]
        columns += _check_gate(gate, results, plan, blocks)
    return Checks(columns)


def _check_gate(
    gate: Gate, results: Results, plan: EvaluationPlan, blocks: Sequence[Diagnostic]
) -> Iterator[CheckColumn]:
    """A block is one failed check of the model that it is about, in place of its overall one."""
    if isinstance(gate, Requirement):
        column = partial(CheckColumn, str(gate), gate.bound, gate.name, gate)
    else:
        level = significance(plan.settings)
        column = partial(CheckColumn, f"no regression in {gate}", level, gate.name, None)

    def failure(table: ResultTable, verdict: str, reason: str) -> CheckColumn:
        value = table.numbers(gate.checked)[0] if verdict == BLOCKED else np.nan
        return column(reason, table, *(np.array([x]) for x in (0, False, value, np.nan, verdict)))

    checked = checked_rows(results, gate.checked, gate.scope)
    if not checked:
        yield failure(results.tables[0], NO_RESULT, blocks[-1].message if blocks else "")
        return
    p_values = _gate_p_values(gate, checked, results, plan.settings)
    reasons = {one.about[0] if one.about else None: one.message for one in reversed(blocks)}
    in_scope = dict(checked)
    models = {table.identity for table in in_scope}
    for table in results.tables:
        reason = reasons.get(table.identity) or reasons.get(None)
        is_subject = table.identity in models or (
            gate.name.is_of_whole_model and table.identity in reasons
        )
        if reason and is_subject and not table.is_slices:
            yield failure(table, BLOCKED, reason)
        elif table in in_scope:
            judged = _judged(table, gate, plan, p_values.get(table))
            yield column("", table, in_scope[table], *take(judged, in_scope[table]))


def _gate_p_values(
    gate: Gate, checked: CheckedRows, results: Results, settings: Settings
) -> dict[ResultTable, Array]:
    """Over only what the gate checks. Slices and each kind of average are families apart, so that
    asking for them cannot hide a regression."""
    if isinstance(gate, Requirement) and gate.name.field != "p_holm":
        return {}
    families: dict[object, CheckedRows] = defaultdict(list)
    for table, rows in checked:
        average = table.identity.class_name if table.is_average else None
        families[table.is_slices, average].append((table, rows))
    return dict(_adjusted(families.values(), gate.name, results, settings))


def _judged(
    table: ResultTable, gate: Gate, plan: EvaluationPlan, p_values: Array | None = None
) -> tuple[Array, Array, Array, Array]:
    """Whether each row passes, its value, and any p and verdict."""
    values = table.values[gate.checked]
    if isinstance(gate, RegressionGate):
        p_values = table.values[gate.name.with_field("p")] if p_values is None else p_values
        words = verdicts(table.values, gate.name, plan, p_values)
        return ~np.isin(words, (WORSE, UNDEFINED, UNRESOLVED)), values, p_values, words
    values = values if p_values is None else p_values
    if plan.settings.reweighted or gate.name.is_summary:  # as when a point meets its bound
        values = np.where(np.isclose(values, gate.bound, ROUNDING, 0), gate.bound, values)
    return gate.holds(values), values, np.full(len(values), np.nan), np.full(len(values), "")


def likely_failures(table: ResultTable, plan: EvaluationPlan) -> list[int]:
    """The rows that fail a gate if no p-value is adjusted: each gate's worst, in turn."""
    by_gate = []
    for gate in plan.settings.gates:
        for _, rows in checked_rows(Results([table]), gate.checked, gate.scope):
            passed, values, p_values, _ = take(_judged(table, gate, plan), rows)
            badness = -abs(values - gate.bound) if isinstance(gate, Requirement) else p_values
            order = badness.argsort(kind="stable")
            by_gate.append(rows[order][~passed[order]].tolist())
    in_turn = chain.from_iterable(zip_longest(*by_gate))
    return list(dict.fromkeys(row for row in in_turn if row is not None))
