"""The curves of the HTML report, as data for its script.

A position on a curve is a real threshold with exact counts. A place on a chart runs from 0 to 1.
"""

from math import isnan
from typing import Any

import numpy as np

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.result import Result
from rocpr_cli.render.common import geometry, words
from rocpr_cli.render.common.score_axis import ScoreAxis
from rocpr_cli.render.document.model import Link
from rocpr_cli.render.document.titles import Titles
from rocpr_cli.request.names import AP, AUC, PREVALENCE, Name
from rocpr_cli.request.points import MAX_F1, YOUDEN, Point, spell_threshold
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.core.sorting import to_keys
from rocpr_cli.stats.measures.trace import WHOLE_BELOW, Trace
from rocpr_cli.support.prose import printable

MOST_CURVES = 48
_MOST_POSITIONS = 4000  # of one curve
_AXIS_LETTERS = 38
# Where people compare models, so thinning keeps the thresholds there.
_ROUND_FPRS = np.array([0.0001, 0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2])
_ROUND_RECALLS = np.array([0.5, 0.7, 0.8, 0.9, 0.95, 0.99])


class Explorer:
    """The results that the reader can select, failures first, and then their baselines."""

    def __init__(self, evaluation: Evaluation, digits: int) -> None:
        self._settings = evaluation.settings
        self._digits = digits
        titles = Titles.of(evaluation)
        shown, self.left_out = geometry.best_and_worst(evaluation, MOST_CURVES)
        self._failed = set(filter(evaluation.checks.has_failed, shown))
        shown.sort(key=lambda result: result not in self._failed)
        self._places = {result.identity: index for index, result in enumerate(shown)}
        self._baselines = geometry.baselines(shown)
        self._titles = {result: titles.curve(result.identity) for result in shown}
        self._owners: dict[Result, Result] = {}
        for result, baseline in self._baselines.items():
            if baseline not in self._titles:
                self._titles[baseline] = titles.baseline_curve(result)
                self._owners[baseline] = result
        self._results = list(self._titles)
        self._traces = list(map(geometry.trace_of, self._results))

    def anchor(self, link: Link | None) -> str:
        """Where in the page the link leads, if its result has a curve here."""
        if link is None or link.identity not in self._places:
            return ""
        index = self._places[link.identity]
        stops = self._stops(self._results[index])
        return f"#curve-{index}" + (f"-{stops.index(link.point)}" if link.point in stops else "")

    def reading(self) -> tuple[str, float]:
        """The rate at which all curves are read at first."""
        for point in self._settings.at:
            if point.kind in ("fpr", "recall"):
                return point.kind, float(point.numbers[0])
        is_rare = any(result.values[PREVALENCE] < geometry.RARE for result in self._results)
        return "fpr", 0.01 if is_rare else 0.1

    def curves(self, positions: int) -> list[dict[str, Any]]:
        """Long curves share the positions that short ones leave."""
        most = _MOST_POSITIONS
        while most > 30 and sum(min(len(t.keys), most) for t in self._traces) > positions:
            most = most * 9 // 10
        pairs = zip(self._results, self._traces, strict=True)
        return [self._curve(result, trace, most) for result, trace in pairs]

    def _stops(self, result: Result) -> list[Point]:
        points = dict.fromkeys((YOUDEN, MAX_F1, *self._settings.at))
        return [p for p in points if p in result.points and not isnan(result.points[p].chosen.key)]

    def _curve(self, result: Result, whole: Trace, most: int) -> dict[str, Any]:
        assert result.totals is not None and result.curves is not None
        totals, is_lower = result.totals, result.provenance.lower_is_positive
        trace = _thinned(whole, most)
        positions = {
            key: (spell_threshold(float(to_keys(key, is_lower)), self._settings.logits), tp, fp)
            for key, tp, fp in zip(*(column.tolist() for column in trace), strict=True)
        }
        stops = {point: result.points[point].chosen for point in self._stops(result)}
        for point, chosen in stops.items():
            text = words.threshold(result, point, self._digits)
            positions[chosen.key] = text, chosen.pos.weight_sum, chosen.neg.weight_sum
        keys = sorted(positions)
        first = stops.get(self._settings.at[0])
        youden = max(
            keys, key=lambda k: positions[k][1] / whole.tp[-1] - positions[k][2] / whole.fp[-1]
        )
        baseline = self._baselines.get(result)
        return {
            "title": printable(self._titles[result]),
            "failed": result in self._failed,
            "isBaseline": result in self._owners,
            "isSlice": self._owners.get(result, result).is_slice,
            "isThinned": len(trace.keys) < len(whole.keys) or bool(totals.rows > WHOLE_BELOW),
            "baseline": None if baseline in (None, result) else self._results.index(baseline),
            "auc": self._measured(result, AUC),
            "ap": self._measured(result, AP),
            "lowerIsPositive": is_lower,
            "positives": _compact(totals.pos.weight_sum),
            "negatives": _compact(totals.neg.weight_sum * totals.factor),
            "allRows": _compact(totals.rows),
            "thresholds": [positions[key][0] for key in keys],
            "tp": [_compact(positions[key][1]) for key in keys],
            "fp": [_compact(positions[key][2] * totals.factor) for key in keys],
            "rows": _rows_flagged(result, keys),
            "stops": [{"title": p.title, "index": keys.index(c.key)} for p, c in stops.items()],
            "start": keys.index(first.key if first else youden),
            "leastFpr": geometry.least_fpr([result]),
            "scores": _score_chart(result, np.array(keys)),
            "calibration": _calibration_chart(result, self._digits),
        }

    def _measured(self, result: Result, name: Name) -> list[str]:
        span = words.span(result, name, self._digits)
        return [words.value(result, name, self._digits), "" if span == words.DASH else span]


def _compact(weight_sum: float) -> float | int:
    return (
        int(weight_sum)
        if float(weight_sum).is_integer() and weight_sum < 2**53
        else float(weight_sum)
    )


def _thinned(trace: Trace, most: int) -> Trace:
    few = geometry.thinned(trace, most)
    within = trace.fp.searchsorted(_ROUND_FPRS * trace.fp[-1], "right") - 1
    reaching = trace.tp.searchsorted(_ROUND_RECALLS * trace.tp[-1])
    kept = np.concatenate((trace.keys.searchsorted(few.keys), within.clip(0), reaching))
    return trace.select(np.unique(kept))


def _rows_flagged(result: Result, keys: list[float]) -> list[float | int] | None:
    """None if the counts are of rows already."""
    assert result.curves is not None
    if result.curves.rows is None:
        return None
    rows = dict(zip(result.curves.trace.keys.tolist(), result.curves.rows.tolist(), strict=True))
    for operating in result.points.values():
        rows[operating.chosen.key] = operating.chosen.pos.rows + operating.chosen.neg.rows
    return [_compact(rows[key]) for key in keys]


def _score_chart(result: Result, keys: Array) -> dict[str, Any]:
    assert result.curves is not None
    histogram, is_lower = result.curves.histogram, result.provenance.lower_is_positive
    axis = ScoreAxis(histogram)
    low, high = axis.limits

    def placed(places: Any) -> Any:
        return ((np.asarray(places) - low) / (high - low)).round(4).tolist()

    def shares(classes: Array) -> list[list[float]]:
        return [[float(f"{share:.5g}") for share in pair] for pair in classes.T.tolist()]

    sides, binned = axis.bars()
    is_held = binned.any(0)
    ties = histogram.bars.ties
    return {
        "title": axis.title("Score"),
        "ticks": [(placed(place), label) for place, label in axis.ticks(_AXIS_LETTERS)],
        "breaks": placed(axis.breaks()),
        "places": placed(axis.places(to_keys(keys, is_lower))),
        "bars": list(zip(placed(sides[is_held]), shares(binned[:, is_held]), strict=True)),
        # With the first position that flags each.
        "stems": list(
            zip(
                placed(axis.places(ties)),
                shares(histogram.tied),
                np.digitize(to_keys(ties, is_lower), keys, right=True).tolist(),
                strict=True,
            )
        ),
    }


def _calibration_chart(result: Result, digits: int) -> dict[str, Any] | None:
    if not result.curves or not (bins := result.curves.bins):
        return None
    limits = geometry.calibration_limits([result])
    low, high = (np.where(np.isnan(bound), bins.observed, bound) for bound in bins[2:4])
    places = np.array([bins.predicted, bins.observed, low, high])
    if limits:
        first, last = np.log10(limits)
        places = (np.log10(places.clip(*limits)) - first) / (last - first)
    titles = (
        f"Predicted {words.decimal(predicted, digits)}, observed {words.decimal(observed, digits)}"
        for predicted, observed in zip(*bins[:2], strict=True)
    )
    return {
        "limits": limits and list(map(float, limits)),
        "bins": list(zip(places.T.round(4).tolist(), titles, strict=True)),
    }
