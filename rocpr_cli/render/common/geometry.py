"""A result's curves and confusion matrices, in the forms that pictures need."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.result import ClassConfusion, Result, Results, ResultTable
from rocpr_cli.inputs.rows.slices import SliceNames
from rocpr_cli.request.names import AUC, PREVALENCE
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.core.sorting import to_keys
from rocpr_cli.stats.measures.formulas import at_point
from rocpr_cli.stats.measures.trace import Trace

RARE = 0.05  # a prevalence below which pictures use logarithmic axes
_DECADES_BELOW = 3  # how far such an axis may reach below the prevalence

MOST_CLASSES = 20


def trace_of(result: Result) -> Trace:
    """The thinned curve, passing through the result's operating points."""
    assert result.curves is not None
    chosen = [operating.chosen for operating in result.points.values()]
    marks = [
        (c.key, c.pos.weight_sum, c.neg.weight_sum) for c in chosen if c.pos.rows + c.neg.rows > 0
    ]
    trace = Trace(*np.concatenate((result.curves.trace, np.reshape(marks, (-1, 3)).T), axis=1))
    trace = trace.select(np.unique(trace.keys, return_index=True)[1])
    adds_rows = (np.diff(trace.tp, prepend=0) > 0) | (np.diff(trace.fp, prepend=0) > 0)
    return trace.select(adds_rows)


def thinned(trace: Trace, most: int) -> Trace:
    """At most `most` points: half spread along the ROC curve, half evenly among those given."""
    if len(trace.keys) <= most:
        return trace
    travelled = trace.tp / trace.tp[-1] + trace.fp / trace.fp[-1]
    along = np.minimum(travelled.searchsorted(np.linspace(0, 2, most // 3)), len(travelled) - 1)
    among = np.linspace(0, len(travelled) - 1, most // 3).round().astype(int)
    leaps = np.diff(travelled, prepend=0)[along] > 6 / most
    return trace.select(np.unique(np.concatenate((along, among, np.maximum(along[leaps] - 1, 0)))))


def measure_along(result: Result, trace: Trace, measure: str) -> Array:
    assert result.totals is not None
    thresholds = to_keys(trace.keys, result.provenance.lower_is_positive)
    values: Array = at_point(measure, trace.tp, trace.fp, result.totals, thresholds)
    return values


def net_benefit(result: Result, tp: Array, fp: Array, probabilities: Array) -> Array:
    assert result.totals is not None
    odds = probabilities / (1 - probabilities)
    values: Array = at_point("net_benefit", tp, fp, result.totals, probabilities, odds)
    return values


def roc_line(result: Result) -> tuple[Array, Array]:
    trace = trace_of(result)
    fpr, tpr = (
        np.append(0, measure_along(result, trace, measure)) for measure in ("fpr", "recall")
    )
    return fpr, tpr


def pr_line(result: Result) -> tuple[Array, Array]:
    """Steps whose area is AP: each rise in recall is held at the precision that it ends on."""
    trace = trace_of(result)
    recall, precision = (
        measure_along(result, trace, measure) for measure in ("recall", "precision")
    )
    return np.append(0, recall).repeat(2)[1:-1], precision.repeat(2)


def smooth_roc(result: Result) -> tuple[Array, Array]:
    """With points along each tie, whose straight line bends on any other scale."""
    fpr, tpr = roc_line(result)
    small = np.geomspace(1e-9, 1, 300)
    stops = np.concatenate((fpr + tpr, np.linspace(0, 2, 400), small + np.interp(small, fpr, tpr)))
    travelled = np.unique(stops)
    return np.interp(travelled, fpr + tpr, fpr), np.interp(travelled, fpr + tpr, tpr)


def calibration_limits(results: Sequence[Result]) -> tuple[float, float] | None:
    """The ends of logarithmic axes for their bins; None unless the probabilities are small."""
    prevalences = [result.values[PREVALENCE] for result in results]
    if not results or max(prevalences) >= RARE:
        return None
    every = (result.curves.bins for result in results if result.curves and result.curves.bins)
    values = np.concatenate([column for bins in every for column in (*bins[:2], bins.high)])
    least = max(values[values > 0].min(initial=1), min(prevalences) / 10**_DECADES_BELOW)
    return 10 ** np.floor(np.log10(least * 0.9)), min(10 ** np.ceil(np.log10(np.nanmax(values))), 1)


def least_fpr(results: Sequence[Result]) -> float:
    """Where a log axis of FPR starts: at the power of ten below one false alarm."""
    rows = max(result.totals.neg.rows for result in results if result.totals)
    return float(10 ** np.clip(np.floor(-np.log10(rows)), -7, -2))


def best_and_worst(evaluation: Evaluation, most: int) -> tuple[list[Result], int]:
    """The best models and the worst; or a model with its worst slices and its best. Those that
    failed a check get room first. Also how many results with a curve to draw are left out."""
    results, has_failed = evaluation.results, evaluation.checks.has_failed
    drawable = sum(
        np.count_nonzero(t.totals.has_both_classes)
        for t in results.tables
        if t.totals and not t.pools_models
    )
    ranked = sorted(results.with_curves(), key=lambda result: -result.number(AUC))
    models = [result for result in ranked if not result.is_slice]
    slices = [result for result in reversed(ranked) if result.is_slice]

    def is_baseline_slice(result: Result) -> bool:
        return (compared := result.table.is_compared) is not None and not compared[result.row]

    def some_of(ordered: list[Result], room: int) -> list[Result]:
        ends = [*ordered[:1], *ordered[-1:]] if room >= 3 else []
        failures = list(filter(has_failed, ordered))
        if len(failures) == len(ordered):
            failures = []
        wanted = (*filter(is_baseline_slice, ordered), *failures, *ends, *ordered)
        kept = set(list(dict.fromkeys(wanted))[:room])
        return [result for result in ordered if result in kept]

    chosen = some_of(models, most - min(sum(map(has_failed, slices)), most // 2))
    some = some_of(slices, most - len(chosen))
    if some and isinstance(groups := some[0].table.groups, SliceNames) and groups.are_ordered:
        some.sort(key=lambda result: result.row)
    else:
        some.sort(key=lambda result: not has_failed(result))
    chosen += some
    return chosen, int(drawable) - len(chosen)


def sliced_tables(results: Results) -> list[tuple[ResultTable, ResultTable]]:
    """Each table of slices, with its overall table. An average stands for its classes."""
    return [
        (table, overall)
        for overall, table in pairwise(results.tables)
        if table.is_slices and table.provenance.is_one_of_classes == table.is_average
    ]


def baselines(results: Sequence[Result]) -> dict[Result, Result]:
    """Each result's baseline. One that several share, or that is among them, is one object."""
    known, found = list(results), {}
    for result in results:
        if baseline := result.curves and result.curves.baseline:
            found[result] = next(filter(partial(_has_same_curve, baseline), known), baseline)
            known.append(found[result])
    return found


def _has_same_curve(one: Result, other: Result) -> bool:
    assert one.curves and other.curves
    return all(map(np.array_equal, one.curves.trace, other.curves.trace))


class Matrix(NamedTuple):
    """A row for each true class. A last column may gather the classes that are not shown."""

    title: str
    rows: list[str]
    columns: list[str]
    cells: Array

    @property
    def shares(self) -> Array:
        totals = self.cells.sum(1, keepdims=True)
        shares: Array = self.cells / np.where(totals > 0, totals, 1)
        return shares


def of_classes(title: str, model: Result, most: int) -> Matrix:
    found = model.table.confusion
    assert found is not None
    shown = range(len(found.classes)) if len(found.classes) <= most else _most_confused(found, most)
    places = np.full(len(found.classes), len(shown))
    places[shown] = np.arange(len(shown))
    cells = np.zeros((len(shown) + 1, len(shown) + 1))
    np.add.at(cells, (places[found.truth], places[found.highest]), found.weight_sum)
    names = [found.classes[index] for index in shown]
    columns = names if len(shown) == len(found.classes) else [*names, "(others)"]
    return Matrix(title, names, columns, cells[:-1, : len(columns)])


def _most_confused(found: ClassConfusion, most: int) -> Sequence[int]:
    """The two classes of each of the heaviest mistakes, side by side."""
    order = np.lexsort((-found.weight_sum, found.truth == found.highest))
    pairs = np.stack((found.truth[order], found.highest[order]), axis=1)
    return list(dict.fromkeys(pairs.ravel().tolist()))[:most]
