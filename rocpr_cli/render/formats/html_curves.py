"""The data for the HTML report's interactive curves, which the scripts in `page/` draw.

A curve is a list of real thresholds with their exact TP and FP counts, thinned to keep the page
small. Here a threshold is held as its sort key, which ascends from the most positive score. A
"stop" is an operating point that gets a button, and a "place" is a chart coordinate from 0 to 1.
"""

from bisect import bisect_left
from itertools import islice
from math import isnan
from typing import Any, Literal, NamedTuple

import numpy as np

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.result import Result
from rocpr_cli.render.common import formatting, geometry
from rocpr_cli.render.common.formatting import shorten
from rocpr_cli.render.common.score_axis import ScoreAxis
from rocpr_cli.render.document.model import Link
from rocpr_cli.render.document.titles import Titles
from rocpr_cli.request.names import AP, AUC, PREVALENCE, Name
from rocpr_cli.request.points import (
    MAX_F1,
    YOUDEN,
    Point,
    format_threshold,
)
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.core.sorting import to_keys
from rocpr_cli.stats.measures.trace import MAX_UNTHINNED_ROWS, Trace

_MAX_UNDRAWN_NAMES = 20
MAX_NAME_WIDTH = 160  # letters
_MAX_THRESHOLDS = 4000  # of one curve
_MIN_LINE_POINTS, _MAX_LINE_POINTS = 20, 400  # of a line that is only drawn
_AXIS_CHARACTERS = 38  # the length of the score axis, for spacing its labels
# People compare models at these rates, so thinning keeps their thresholds.
_ROUND_FPRS = np.array([0.0001, 0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2])
_ROUND_RECALLS = np.array([0.5, 0.7, 0.8, 0.9, 0.95, 0.99])


class _Threshold(NamedTuple):
    """A threshold as --at accepts it, and the weight of each class that it flags."""

    text: str
    tp: float
    fp: float


class Explorer:
    """The curves that the reader can select: results with failed gates first, baselines last.

    `left_out` names the results that have no curve on the page, or is empty.
    """

    def __init__(self, evaluation: Evaluation, digits: int, max_curves: int) -> None:
        self._settings = evaluation.settings
        self._digits = digits
        titles = Titles.of(evaluation)
        shown, left_out = geometry.best_and_worst(evaluation, max_curves)
        self._failed = set(filter(evaluation.checks.has_failed, shown))
        shown.sort(key=lambda result: result not in self._failed)
        self._index_of = {result.identity: index for index, result in enumerate(shown)}
        undrawn = (
            shorten(titles.curve(result.identity), MAX_NAME_WIDTH)
            for result in evaluation.results
            if result.identity not in self._index_of and geometry.is_drawable(result)
        )
        names = list(islice(undrawn, min(left_out, _MAX_UNDRAWN_NAMES)))
        self.left_out = "; ".join(names)
        if left_out > len(names):
            self.left_out += f"; and {left_out - len(names):,} more"
        self._baselines = geometry.baselines(shown)
        self._titles = {result: titles.curve(result.identity) for result in shown}
        self._result_of_baseline: dict[Result, Result] = {}
        for result, baseline in self._baselines.items():
            if baseline not in self._titles:
                self._titles[baseline] = titles.baseline_curve(result)
                self._result_of_baseline[baseline] = result
        self._results = list(self._titles)
        self._traces = list(map(geometry.curve_with_points, self._results))
        self._stops = {result: self._numbered_stops(result) for result in self._results}

    def anchor(self, link: Link | None) -> str:
        """Return the URL fragment that selects a link's curve and point, or "" if it has none."""
        if link is None or link.identity not in self._index_of:
            return ""
        index = self._index_of[link.identity]
        stops = self._stops[self._results[index]]
        return f"#curve-{index}" + (f"-{stops[link.point]}" if link.point in stops else "")

    def initial_reading(self) -> tuple[str, float]:
        """Return the rate ("fpr" or "recall") and level at which the legend compares curves."""
        if reading := next(filter(None, map(_reading, self._settings.at)), None):
            return reading
        is_rare = any(
            result.values[PREVALENCE] < geometry.RARE_PREVALENCE for result in self._results
        )
        return "fpr", 0.01 if is_rare else 0.1

    def curves(self, max_thresholds: int) -> list[dict[str, Any]]:
        """Return each curve's data, thinned to about `max_thresholds` thresholds in total.

        Short curves are kept in full, and long ones share what is left.
        """
        per_curve = _MAX_THRESHOLDS
        while (
            per_curve > 30
            and sum(min(len(trace.keys), per_curve) for trace in self._traces) > max_thresholds
        ):
            per_curve = per_curve * 9 // 10
        pairs = zip(self._results, self._traces, strict=True)
        return [self._curve(result, trace, per_curve) for result, trace in pairs]

    def _numbered_stops(self, result: Result) -> dict[Point, int]:
        """Return the position of each point's button: every one that has a threshold."""
        operating = geometry.at_one_threshold(result).points
        points = [
            point
            for point in dict.fromkeys((YOUDEN, MAX_F1, *self._settings.at, *operating))
            if point in operating and point.has_threshold and not isnan(operating[point].chosen.key)
        ]
        if result.table.runs and self._settings.tune_on:  # no one threshold was tuned for all runs
            points = [point for point in points if not point.is_chosen]
        return {point: position for position, point in enumerate(points)}

    def _curve(self, result: Result, full_trace: Trace, max_thresholds: int) -> dict[str, Any]:
        """Return one curve as the object that the scripts read."""
        counted = geometry.at_one_threshold(result)
        assert counted.totals is not None and result.curves is not None
        totals, is_lower = counted.totals, result.provenance.lower_is_positive
        trace = _thinned(full_trace, max_thresholds)
        next_keys = dict(
            zip(result.curves.trace.keys.tolist(), result.curves.next_keys.tolist(), strict=True)
        )

        def text_of(key: float) -> str:
            score = float(to_keys(key, is_lower))
            if key in next_keys:
                score = formatting.short_score(score, key, [next_keys[key]], is_lower, self._digits)
            return format_threshold(score, self._settings.logits)

        thresholds = {
            key: _Threshold(text_of(key), tp, fp)
            for key, tp, fp in zip(*(column.tolist() for column in trace), strict=True)
        }
        stops = {point: counted.points[point].chosen for point in self._stops[result]}
        for point, chosen in stops.items():
            text = formatting.threshold(counted, point, self._digits)
            thresholds[chosen.key] = _Threshold(text, chosen.pos.weight_sum, chosen.neg.weight_sum)
        keys = sorted(thresholds)
        first_stop = stops.get(self._settings.at[0])
        youden = max(
            keys,
            key=lambda key: (
                thresholds[key].tp / full_trace.tp[-1] - thresholds[key].fp / full_trace.fp[-1]
            ),
        )
        baseline = self._baselines.get(result)
        return {
            "title": shorten(self._titles[result], MAX_NAME_WIDTH),
            "failed": result in self._failed,
            "isBaseline": result in self._result_of_baseline,
            "isSlice": self._result_of_baseline.get(result, result).is_slice,
            "isThinned": len(trace.keys) < len(full_trace.keys)
            or bool(totals.rows > MAX_UNTHINNED_ROWS),
            "baseline": None if baseline in (None, result) else self._results.index(baseline),
            "auc": self._value_and_interval(result, AUC),
            "ap": self._value_and_interval(result, AP),
            "lowerIsPositive": is_lower,
            "positives": _int_if_whole(totals.pos.weight_sum),
            "negatives": _int_if_whole(totals.neg.weight_sum * totals.factor),
            "allRows": _int_if_whole(totals.rows),
            "thresholds": [thresholds[key].text for key in keys],
            "tp": [_int_if_whole(thresholds[key].tp) for key in keys],
            "fp": [_int_if_whole(thresholds[key].fp * totals.factor) for key in keys],
            "strips": geometry.strip_count(counted),
            "steps": geometry.scored_steps(result, self._digits),
            "rows": _rows_flagged(counted, keys),
            "runs": self._runs(result, max_thresholds),
            "stops": [
                {
                    "title": point.title,
                    "index": bisect_left(keys, chosen.key),
                    "reading": _reading(point),
                }
                for point, chosen in stops.items()
            ],
            "start": keys.index(first_stop.key if first_stop else youden),
            "leastFpr": geometry.log_fpr_axis_start([result]),
            "scores": _score_chart(result, np.array(keys)),
            "calibration": _calibration_chart(result, self._digits),
        }

    def _runs(self, result: Result, max_points: int) -> dict[str, Any] | None:
        """Return the mean ROC and precision-recall curves of a result's runs, if it has any."""
        if not (result.curves and (count := len(result.curves.runs))):
            return None

        def chart(kind: Literal["roc", "pr"]) -> dict[str, Any]:
            lines, (x, y), low, high = geometry.over_runs(result, kind)
            mean_points, run_points = (
                min(max_points // 6, _MAX_LINE_POINTS),
                min(max_points // count, _MAX_LINE_POINTS),
            )
            return {
                "mean": _polyline(x, y, mean_points),
                "band": _polyline(x, high, mean_points) + _polyline(x, low, mean_points)[::-1],
                "lines": [
                    _polyline(*line, run_points) for line in lines if run_points >= _MIN_LINE_POINTS
                ],
            }

        return {
            "title": f"{count:,} {self._settings.run_noun}s",
            "roc": chart("roc"),
            "pr": chart("pr"),
        }

    def _value_and_interval(self, result: Result, name: Name) -> list[str]:
        interval = formatting.interval_text(result, name, self._digits)
        return [
            formatting.value(result, name, self._digits),
            "" if interval == formatting.UNDEFINED_TEXT else interval,
        ]


def _reading(point: Point) -> tuple[str, float] | None:
    """Return the rate and level of a point at which the legend can compare the curves."""
    return (point.kind, float(point.numbers[0])) if point.kind in ("fpr", "recall") else None


def _polyline(x: Array, y: Array, max_points: int) -> list[list[float]]:
    """Return up to `max_points` points of a line, spaced evenly along its length."""
    distance = np.append(0, (abs(np.diff(x)) + abs(np.diff(y))).cumsum())
    wanted = np.linspace(0, distance[-1], max(max_points, _MIN_LINE_POINTS))
    kept = np.unique(distance.searchsorted(wanted).clip(0, len(x) - 1))
    return [[float(f"{x[index]:.3g}"), round(float(y[index]), 3)] for index in kept]


def _int_if_whole(weight_sum: float) -> float | int:
    """Return a whole number as an int, which is shorter in JSON."""
    return (
        int(weight_sum)
        if float(weight_sum).is_integer() and weight_sum < 2**53
        else float(weight_sum)
    )


def _thinned(trace: Trace, max_thresholds: int) -> Trace:
    """Keep about `max_thresholds` thresholds, and those at the round FPRs and recalls."""
    thinned = geometry.thinned(trace, max_thresholds)
    at_round_fprs = trace.fp.searchsorted(_ROUND_FPRS * trace.fp[-1], "right") - 1
    at_round_recalls = trace.tp.searchsorted(_ROUND_RECALLS * trace.tp[-1])
    kept = np.concatenate(
        (trace.keys.searchsorted(thinned.keys), at_round_fprs.clip(0), at_round_recalls)
    )
    return trace.select(np.unique(kept))


def _rows_flagged(result: Result, keys: list[float]) -> list[float | int] | None:
    """Return the number of rows flagged at each key, or None if TP + FP is that already."""
    assert result.curves is not None
    if result.curves.rows is None:
        return None
    rows = dict(zip(result.curves.trace.keys.tolist(), result.curves.rows.tolist(), strict=True))
    for operating in result.points.values():
        rows[operating.chosen.key] = operating.chosen.pos.rows + operating.chosen.neg.rows
    return [_int_if_whole(rows[key]) for key in keys]


def _score_chart(result: Result, keys: Array) -> dict[str, Any]:
    """Return the histogram of each class's scores, and the place of each key on its axis."""
    assert result.curves is not None
    histogram, is_lower = result.curves.histogram, result.provenance.lower_is_positive
    axis = ScoreAxis(histogram)
    low, high = axis.limits

    def rescaled(places: Any) -> Any:
        return ((np.asarray(places) - low) / (high - low)).round(4).tolist()

    def shares(by_class: Array) -> list[list[float]]:
        return [[float(f"{share:.5g}") for share in pair] for pair in by_class.T.tolist()]

    bar_edges, binned = axis.bars()
    has_rows = binned.any(0)
    ties = histogram.bars.ties
    return {
        "title": axis.title("Score"),
        "ticks": [(rescaled(place), label) for place, label in axis.ticks(_AXIS_CHARACTERS)],
        "breaks": rescaled(axis.breaks()),
        "places": rescaled(axis.places(to_keys(keys, is_lower))),
        "bars": list(zip(rescaled(bar_edges[has_rows]), shares(binned[:, has_rows]), strict=True)),
        # Heavily tied scores, each with the index of the first threshold that flags it.
        "stems": list(
            zip(
                rescaled(axis.places(ties)),
                shares(histogram.tied),
                np.digitize(to_keys(ties, is_lower), keys, right=True).tolist(),
                strict=True,
            )
        ),
    }


def _calibration_chart(result: Result, digits: int) -> dict[str, Any] | None:
    """Return the reliability diagram's bins, or None if the scores are not probabilities."""
    if not result.curves or not (bins := result.curves.bins):
        return None
    log_axis_limits = geometry.calibration_limits([result])
    low, high = (np.where(np.isnan(bound), bins.observed, bound) for bound in (bins.low, bins.high))
    places = np.array([bins.predicted, bins.observed, low, high])
    if log_axis_limits:
        log_min, log_max = np.log10(log_axis_limits)
        places = (np.log10(places.clip(*log_axis_limits)) - log_min) / (log_max - log_min)
    titles = (
        f"Predicted {formatting.decimal(predicted, digits)},"
        f" observed {formatting.decimal(observed, digits)}"
        for predicted, observed in zip(bins.predicted, bins.observed, strict=True)
    )
    return {
        "limits": log_axis_limits and list(map(float, log_axis_limits)),
        "bins": list(zip(places.T.round(4).tolist(), titles, strict=True)),
    }
