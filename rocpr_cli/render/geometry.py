"""A result's thinned curve in the forms that pictures need."""

from typing import NamedTuple

import numpy as np

from rocpr_cli.analysis.result import Result, Results
from rocpr_cli.inputs.rows.slices import SliceNames
from rocpr_cli.request.names import AUC
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.core.sorting import to_keys
from rocpr_cli.stats.measures.formulas import at_point
from rocpr_cli.stats.measures.trace import WHOLE_BELOW, Trace


def trace_of(result: Result) -> Trace:
    """The thinned curve, passing through the result's operating points."""
    assert result.curves is not None
    chosen = [operating.chosen for operating in result.points.values()]
    marks = [(c.key, c.pos.mass, c.neg.mass) for c in chosen if c.pos.rows + c.neg.rows > 0]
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


class Histogram(NamedTuple):
    """How each class's scores are spread."""

    edges: Array  # in scores, rising
    positives: Array  # each bin's share of the class
    negatives: Array
    is_clipped: bool  # the end bins also hold the scores beyond them


def histogram(result: Result) -> Histogram:
    assert result.curves is not None and result.totals is not None
    trace, rows = result.curves.trace, result.totals.pos.rows + result.totals.neg.rows
    shares = trace.tp / trace.tp[-1], trace.fp / trace.fp[-1]
    low, high = _key_span(trace.keys, (shares[0] + shares[1]) / 2)
    edges = np.linspace(low, high, int(np.clip(2 * rows ** (1 / 3), 10, 50)) + 1)
    keys = np.clip(trace.keys, low, high)
    bins = []
    for share in shares:
        if rows <= WHOLE_BELOW or len(keys) < 200:
            bins.append(np.histogram(keys, edges, weights=np.diff(share, prepend=0))[0])
        else:  # between the kept points, rows are taken as evenly spread
            bins.append(np.diff(np.concatenate(([0], np.interp(edges[1:-1], keys, share), [1]))))
    step = 1 if result.provenance.lower_is_positive else -1
    is_clipped = bool(trace.keys[0] < low or trace.keys[-1] > high)
    return Histogram(to_keys(edges, step > 0)[::step], bins[0][::step], bins[1][::step], is_clipped)


def _key_span(keys: Array, reached: Array) -> tuple[float, float]:
    """The range of the keys, unless a few far out would squeeze the rest into one bin."""
    is_drawable = np.abs(keys) < 1e300
    keys, reached = keys[is_drawable], reached[is_drawable]
    if not len(keys):
        return -1.0, 1.0
    low, high = keys[0], keys[-1]
    inner = keys[np.minimum(reached.searchsorted((0.01, 0.99)), len(keys) - 1)]
    if (width := inner[1] - inner[0]) > 0:
        low, high = max(low, inner[0] - width), min(high, inner[1] + width)
    if high - low <= 1e-12 * max(abs(low), abs(high), 1e-280):
        margin = max(abs(low) * 0.05, 0.5)
        return float(low - margin), float(high + margin)
    return float(low), float(high)


def best_and_worst(results: Results, most: int) -> tuple[list[Result], int]:
    """The best models and the worst; or a model with its worst slices and its best. Also how many
    results with a curve to draw are left out."""
    drawable = sum(np.count_nonzero(t.totals.has_both_classes) for t in results.tables if t.totals)
    ranked = sorted(results.with_curves(), key=lambda result: -result.number(AUC))
    models = [result for result in ranked if not result.is_slice]
    slices = [result for result in reversed(ranked) if result.is_slice]

    def with_last(ordered: list[Result], room: int) -> list[Result]:
        if len(ordered) <= room or room < 3:
            return ordered[:room]
        return [*ordered[: room - 1], ordered[-1]]

    chosen = with_last(models, most)
    some = with_last(slices, most - len(chosen))
    if some and isinstance(groups := some[0].table.groups, SliceNames) and groups.are_ordered:
        some.sort(key=lambda result: result.row)
    chosen += some
    return chosen, int(drawable) - len(chosen)
