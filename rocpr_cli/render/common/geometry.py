"""Compute what charts show: curve coordinates, axis limits and confusion matrices.

The figures, the terminal and the HTML report share this. A `Trace` is a curve as three arrays:
each threshold's sort key, and the weight of the true and false positives that it flags.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.result import ClassConfusion, Result, Results, ResultTable
from rocpr_cli.inputs.rows.slices import SliceNames
from rocpr_cli.request.measures import MEASURES
from rocpr_cli.request.names import AUC, PREVALENCE
from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.core.sorting import to_keys
from rocpr_cli.stats.measures.formulas import measure_at_threshold
from rocpr_cli.stats.measures.probability import Probabilities
from rocpr_cli.stats.measures.trace import Trace

RARE_PREVALENCE = 0.05  # a prevalence below which charts use logarithmic axes
_DECADES_BELOW_PREVALENCE = 3  # how far down such an axis may reach
_MAX_MEAN_CORNERS = 4000
MAX_ROWS_TO_FOLLOW = 20  # --explain shows every threshold of a sample this small
_MAX_STRIPS = 20
MAX_MATRIX_CLASSES = 20  # in a confusion matrix


def at_one_threshold(result: Result) -> Result:
    """Return the result whose counts go with its `Trace`: for a mean, all runs' rows together."""
    return (result.curves and result.curves.together) or result


def curve_with_points(result: Result) -> Trace:
    """Return the result's thinned curve, with its operating points added."""
    result = at_one_threshold(result)
    assert result.curves is not None
    thresholds = (operating for point, operating in result.points.items() if point.has_threshold)
    chosen = [operating.chosen for operating in thresholds]
    added_points = [
        (point.key, point.pos.weight_sum, point.neg.weight_sum)
        for point in chosen
        if point.pos.rows + point.neg.rows > 0
    ]
    added_columns: Array = np.reshape(added_points, (-1, 3)).T
    trace = Trace(*np.concatenate((result.curves.trace, added_columns), axis=1))
    trace = trace.select(np.unique(trace.keys, return_index=True)[1])  # sorts by key, too
    adds_rows = (np.diff(trace.tp, prepend=0) > 0) | (np.diff(trace.fp, prepend=0) > 0)
    return trace.select(adds_rows)


def thinned(trace: Trace, max_points: int) -> Trace:
    """Return at most `max_points` points of a curve.

    A third are evenly spaced along the ROC curve, and a third evenly among the given points. The
    rest are the starts of long jumps (tied scores), so that those keep their corners.
    """
    if len(trace.keys) <= max_points:
        return trace
    distance = trace.tp / trace.tp[-1] + trace.fp / trace.fp[-1]  # TPR + FPR, from 0 to 2
    last, third = len(distance) - 1, max_points // 3
    by_distance = np.minimum(distance.searchsorted(np.linspace(0, 2, third)), last)
    by_index = np.linspace(0, last, third).round().astype(int)
    is_jump = np.diff(distance, prepend=0)[by_distance] > 6 / max_points
    jump_starts = np.maximum(by_distance[is_jump] - 1, 0)
    return trace.select(np.unique(np.concatenate((by_distance, by_index, jump_starts))))


def measure_along(result: Result, trace: Trace, measure: str) -> Array:
    """Return a measure, such as precision, at each threshold of a result's curve."""
    assert result.totals is not None
    thresholds = to_keys(trace.keys, result.provenance.lower_is_positive)
    odds: Number = np.nan
    if MEASURES[measure].takes_odds and result.table.ranges is not None:
        is_lower, are_logits = (
            result.provenance.lower_is_positive,
            result.provenance.parser.are_logits,
        )
        if result.table.ranges.are_probabilities(is_lower, are_logits)[result.row]:
            with np.errstate(all="ignore"):
                odds = Probabilities(are_logits).odds(trace.keys)
    values: Array = measure_at_threshold(
        measure, trace.tp, trace.fp, result.totals, thresholds, odds
    )
    return values


def net_benefit(result: Result, tp: Array, fp: Array, probabilities: Array) -> Array:
    """Return the net benefit (Vickers and Elkin, 2006) at each threshold probability."""
    assert result.totals is not None
    odds = probabilities / (1 - probabilities)
    values: Array = measure_at_threshold("net_benefit", tp, fp, result.totals, probabilities, odds)
    return values


def roc_line(result: Result) -> tuple[Array, Array]:
    """Return the ROC curve as (FPR, TPR), starting at the origin."""
    if result.curves and result.curves.runs:
        return over_runs(result, "roc").mean
    trace = curve_with_points(result)
    fpr, tpr = (
        np.append(0, measure_along(result, trace, measure)) for measure in ("fpr", "recall")
    )
    return fpr, tpr


def pr_line(result: Result) -> tuple[Array, Array]:
    """Return the precision-recall curve as (recall, precision), in steps whose area is AP.

    Each rise in recall is drawn at the precision that it ends on.
    """
    if result.curves and result.curves.runs:
        return over_runs(result, "pr").mean
    trace = curve_with_points(result)
    recall, precision = (
        measure_along(result, trace, measure) for measure in ("recall", "precision")
    )
    return np.append(0, recall).repeat(2)[1:-1], precision.repeat(2)


def strip_count(result: Result) -> int:
    """Return how many strips show the area under a ROC curve: one for each negative, if few."""
    assert result.totals is not None
    negatives = int(result.totals.neg.rows)
    is_countable = negatives <= _MAX_STRIPS and not (result.totals.weighted or result.table.runs)
    return negatives if is_countable else _MAX_STRIPS


class ScoredStep(NamedTuple):
    """The middle of a step of a ROC curve, and the score of the rows that make it."""

    fpr: float
    tpr: float
    side: Literal["left", "right", "above", "below", "below right"]  # where the score has room
    score: str


def scored_steps(result: Result, digits: int) -> list[ScoredStep]:
    """Return each step of the ROC curve of a sample that is small enough to follow, or none."""
    assert result.totals is not None and result.curves is not None
    if result.totals.rows > MAX_ROWS_TO_FOLLOW or result.curves.runs:
        return []
    trace = result.curves.trace
    fpr, tpr = (np.append(0, measure_along(result, trace, name)) for name in ("fpr", "recall"))
    scores = to_keys(trace.keys, result.provenance.lower_is_positive).tolist()
    for places in range(max(digits, 1), 18):  # as many digits as tell the scores apart
        if len(set(texts := [f"{score:.{places}g}" for score in scores])) == len(scores):
            break
    steps = []
    for ((left, bottom), (right, top)), text in zip(
        pairwise(zip(fpr, tpr, strict=True)), texts, strict=True
    ):
        step = ScoredStep((left + right) / 2, (bottom + top) / 2, "below", text)
        if left == right:
            step = step._replace(side="left" if left else "right")
        elif bottom != top:  # a tie between the classes
            step = step._replace(side="below right")
        elif not top or (not left and top < 0.9):  # the axis, or the last rise's score, is below
            step = step._replace(side="above")
        steps.append(step)
    return steps


Line = tuple[Array, Array]  # x and y


class MeanLine(NamedTuple):
    """The curves of several runs or folds, their mean, and one standard deviation either side."""

    lines: list[Line]
    mean: Line
    low: Array  # at the mean's x
    high: Array


def over_runs(result: Result, kind: Literal["roc", "pr"]) -> MeanLine:
    """Average a result's ROC curves at equal FPR, or its precision-recall curves at equal recall.

    This is Fawcett's (2006) vertical averaging. Each x is taken from the left and from the right,
    which keeps the steps, so the area under the mean curve is the mean of the areas.
    """
    assert result.curves is not None
    lines = list(map(roc_line if kind == "roc" else pr_line, result.curves.runs))
    corners = np.unique(np.concatenate([x for x, _ in lines]))
    if len(corners) > _MAX_MEAN_CORNERS:
        kept = np.linspace(0, len(corners) - 1, _MAX_MEAN_CORNERS).round().astype(int)
        corners = corners[kept]
    # At a repeated x, interp gives the last y. Mirrored, it gives the first.
    heights = np.array(
        [
            np.stack((np.interp(-corners, -x[::-1], y[::-1]), np.interp(corners, x, y)), 1).ravel()
            for x, y in lines
        ]
    )
    mean, sd = heights.mean(0), heights.std(0, ddof=1)
    return MeanLine(
        lines, (corners.repeat(2), mean), np.maximum(mean - sd, 0), np.minimum(mean + sd, 1)
    )


def smooth_roc(result: Result) -> tuple[Array, Array]:
    """Return `roc_line` with points added along its segments, for log and probit axes.

    Tied scores give a straight segment, which must bend on those axes.
    """
    fpr, tpr = roc_line(result)
    distance = fpr + tpr
    small_fpr = np.geomspace(1e-9, 1, 300)
    near_origin = small_fpr + np.interp(small_fpr, fpr, tpr)
    samples = np.unique(np.concatenate((distance, np.linspace(0, 2, 400), near_origin)))
    return np.interp(samples, distance, fpr), np.interp(samples, distance, tpr)


def calibration_limits(results: Sequence[Result]) -> tuple[float, float] | None:
    """Return the limits of a calibration chart's log axes, or None unless positives are rare."""
    prevalences = [result.values[PREVALENCE] for result in results]
    if not results or max(prevalences) >= RARE_PREVALENCE:
        return None
    all_bins = (result.curves.bins for result in results if result.curves and result.curves.bins)
    values = np.concatenate(
        [column for bins in all_bins for column in (bins.predicted, bins.observed, bins.high)]
    )
    floor = min(prevalences) / 10**_DECADES_BELOW_PREVALENCE
    smallest = max(values[values > 0].min(initial=1), floor)
    low = 10 ** np.floor(np.log10(smallest * 0.9))
    high = 10 ** np.ceil(np.log10(np.nanmax(values)))
    return low, min(high, 1)


def log_fpr_axis_start(results: Sequence[Result]) -> float:
    """Return where a log axis of FPR starts: the power of ten below one false positive."""
    negatives = max(result.totals.neg.rows for result in results if result.totals)
    return float(10 ** np.clip(np.floor(-np.log10(negatives)), -7, -2))


def best_and_worst(evaluation: Evaluation, max_curves: int) -> tuple[list[Result], int]:
    """Choose at most `max_curves` results to draw, and count the drawable ones left out.

    Models come first, best to worst, and slices fill the remaining room, worst to best. If there
    are too many, those that failed a check are kept first, then the best and the worst.
    """
    results, has_failed = evaluation.results, evaluation.checks.has_failed
    drawable = sum(
        np.count_nonzero(table.totals.has_both_classes)
        for table in results.tables
        if table.totals and not table.pools_models
    )
    ranked = sorted(results.with_curves(), key=lambda result: -result.number(AUC))
    models = [result for result in ranked if not result.is_slice]
    slices = [result for result in reversed(ranked) if result.is_slice]

    def is_baseline_slice(result: Result) -> bool:
        is_compared = result.table.is_compared
        return is_compared is not None and not is_compared[result.row]

    def choose(ordered: list[Result], room: int) -> list[Result]:
        extremes = [*ordered[:1], *ordered[-1:]] if room >= 3 else []
        failures = list(filter(has_failed, ordered))
        if len(failures) == len(ordered):  # they would crowd out the extremes
            failures = []
        by_priority = (*filter(is_baseline_slice, ordered), *failures, *extremes, *ordered)
        kept = set(list(dict.fromkeys(by_priority))[:room])
        return [result for result in ordered if result in kept]

    room_for_failed_slices = min(sum(map(has_failed, slices)), max_curves // 2)
    chosen = choose(models, max_curves - room_for_failed_slices)
    chosen_slices = choose(slices, max_curves - len(chosen))
    if chosen_slices and has_ordered_slices(chosen_slices[0].table):
        chosen_slices.sort(key=lambda result: result.row)
    else:
        chosen_slices.sort(key=lambda result: not has_failed(result))
    chosen += chosen_slices
    return chosen, int(drawable) - len(chosen)


def is_drawable(result: Result) -> bool:
    """Return whether a result has rows of its own, of both classes."""
    return bool(result.totals and result.totals.has_both_classes and not result.table.pools_models)


def has_ordered_slices(table: ResultTable) -> bool:
    """Return whether the table's slices have a natural order, as ranges and periods do."""
    return isinstance(table.groups, SliceNames) and table.groups.are_ordered


def sliced_tables(results: Results) -> list[tuple[ResultTable, ResultTable]]:
    """Return (slices, overall) table pairs; of a multiclass model, only its averages'."""
    return [
        (table, overall)
        for overall, table in pairwise(results.tables)
        if table.is_by_slice and table.provenance.is_in_class_set == table.is_average
    ]


def baselines(results: Sequence[Result]) -> dict[Result, Result]:
    """Map each result that has a baseline curve to that baseline.

    A baseline with the same curve as one of `results`, or as an earlier baseline, is replaced by
    that object, so that the curve is drawn only once.
    """
    known, baseline_of = list(results), {}
    for result in results:
        if baseline := result.curves and result.curves.baseline:
            baseline_of[result] = next(filter(partial(_has_same_curve, baseline), known), baseline)
            known.append(baseline_of[result])
    return baseline_of


def _has_same_curve(first: Result, second: Result) -> bool:
    assert first.curves and second.curves
    return all(map(np.array_equal, first.curves.trace, second.curves.trace))


class ConfusionMatrix(NamedTuple):
    """A confusion matrix to draw: a row for each true class, a column for each predicted one.

    An extra last column may sum the classes that are not shown.
    """

    title: str
    rows: list[str]
    columns: list[str]
    cells: Array

    @property
    def shares(self) -> Array:
        """Each cell as a share of its row."""
        totals = self.cells.sum(1, keepdims=True)
        shares: Array = self.cells / np.where(totals > 0, totals, 1)
        return shares


def confusion_matrix(title: str, model: Result, max_classes: int) -> ConfusionMatrix:
    """Return a multiclass model's confusion matrix, cut down to its most confused classes."""
    confusion = model.table.confusion
    assert confusion is not None
    class_count = len(confusion.classes)
    shown = (
        range(class_count) if class_count <= max_classes else _most_confused(confusion, max_classes)
    )
    positions = np.full(class_count, len(shown))  # the classes not shown share the last position
    positions[shown] = np.arange(len(shown))
    cells = np.zeros((len(shown) + 1, len(shown) + 1))
    np.add.at(
        cells, (positions[confusion.truth], positions[confusion.highest]), confusion.weight_sum
    )
    names = [confusion.classes[index] for index in shown]
    columns = names if len(shown) == class_count else [*names, "(others)"]
    return ConfusionMatrix(title, names, columns, cells[:-1, : len(columns)])


def _most_confused(confusion: ClassConfusion, max_classes: int) -> Sequence[int]:
    """Return the indices of the true and predicted classes of the largest mistakes, in order."""
    order = np.lexsort((-confusion.weight_sum, confusion.truth == confusion.highest))
    pairs = np.stack((confusion.truth[order], confusion.highest[order]), axis=1)
    return list(dict.fromkeys(pairs.ravel().tolist()))[:max_classes]
