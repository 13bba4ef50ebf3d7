"""Reads the thresholds of a stored JSON report, for `--tune-on REPORT.json`."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from rocpr_cli.analysis.estimates import OperatingPoint, Points
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.reference import Report, check_switch, reading_report
from rocpr_cli.analysis.tuning import Tuning
from rocpr_cli.inputs.cells.classes import class_key
from rocpr_cli.inputs.cells.refs import ColumnRef
from rocpr_cli.inputs.cells.vocabulary import is_same_name
from rocpr_cli.inputs.detect.tasks import BinaryTask, ClassSet
from rocpr_cli.inputs.tables.sample import matches_pattern
from rocpr_cli.request.measures import CONFUSION_CELLS, MACRO, WEIGHTED
from rocpr_cli.request.points import Point
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.core.sorting import to_keys
from rocpr_cli.stats.core.sums import Totals, WeightSums
from rocpr_cli.stats.thresholds.choice import ChosenThreshold
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import listing, quote

_THRESHOLD_AT = "threshold@"


def has_slices_of(report: Report, settings: Settings) -> bool:
    """Return whether the report has a threshold for each slice of this run's `--by`."""
    stored = report["settings"].get("by", ())
    return len(stored) == len(settings.by) and all(map(is_same_name, settings.by, stored))


def tunings_from_report(report: Report, title: str, plan: EvaluationPlan) -> list[Tuning]:
    """Return a tuning for each model and class of a report, or raise InputError."""
    settings = plan.settings
    names = [name for name in plan.quantities if name.is_at_chosen_point]
    points = list(dict.fromkeys(name.point for name in names if name.point))
    with reading_report(report, title):
        check_switch(report["settings"], "logits", settings, title)
        if len({result["file"] for result in report["results"]}) > 1:
            raise InputError(title, "it has the thresholds of several files; store a report of one")
        is_multiclass = any(
            "input" in result and not result["input"]["negative"] for result in report["results"]
        )
        results = (
            result
            for result in report["results"]
            if result["class"] not in (MACRO, WEIGHTED) or not is_multiclass
        )
        by_model = groupby(results, lambda result: (result["score"], result["class"]))
        tunings = [
            _tuning(list(rows), points, report, title, is_multiclass) for _, rows in by_model
        ]
    if not any(plan.quantities[name].is_paired for name in names):
        return tunings
    # Each model is compared at its own threshold, so the report must have the baseline's too.
    typed = settings.baseline_score or ""
    baselines = {
        tuning.task.positive: tuning
        for tuning in tunings
        if matches_pattern(tuning.task.score.column, typed)
    }
    if not all(tuning.task.positive in baselines for tuning in tunings):
        raise InputError(
            title,
            f"it has no thresholds for the baseline, {quote(typed)}; store it with both scores",
        )
    return [_with_baseline(tuning, baselines[tuning.task.positive]) for tuning in tunings]


def _with_baseline(tuning: Tuning, baseline: Tuning) -> Tuning:
    return tuning._replace(
        task=tuning.task._replace(
            baseline=baseline.task.score, is_baseline_lower=baseline.task.is_lower
        ),
        overall=tuning.overall + baseline.overall,
        sliced=tuning.sliced + baseline.sliced,
        score_ranges=tuning.score_ranges + baseline.score_ranges,
    )


def _tuning(
    results: Sequence[Report],
    points: Sequence[Point],
    report: Report,
    title: str,
    is_multiclass: bool,
) -> Tuning:
    """Return the tuning of one model and class, given its overall result and then any slices."""
    overall, *slices = results
    stored, read_as = report["settings"], overall["input"]
    held = {
        key.removeprefix(_THRESHOLD_AT): value
        for key, value in overall.items()
        if key.startswith(_THRESHOLD_AT)
    }
    for point in points:
        if str(point) not in held:
            cause = f"it has no threshold at {point}, only at {listing(held, 8)}"
            raise InputError(title, f"{cause}; name the one to apply with --at")

    # An earlier release's report has only its settings and thresholds to show these two.
    is_named_lower = any(
        matches_pattern(overall["score"], name) for name in stored.get("lower", ())
    )
    is_lower = read_as.get("lower_is_positive", stored["lower-is-positive"] or is_named_lower)
    ends = np.array(read_as.get("score_range") or list(held.values()), float)
    ends = ends if "score_range" in read_as else np.append(ends[np.isfinite(ends)], 0.5)
    task = BinaryTask(
        ColumnRef(overall["score"]),
        ColumnRef(read_as["label"]),
        frozenset([class_key(read_as["positive"])]),
        class_set=ClassSet("stored", True) if is_multiclass else None,
        label_name=None if overall["class"] == read_as["positive"] else overall["class"],
        is_lower=is_lower,
    )

    def points_of(rows: Sequence[Report]) -> Points:
        return {point: _operating_point(rows, point, is_lower) for point in points}

    groups = [result["group"] for result in slices]
    return Tuning(
        task, [points_of([overall])], [points_of(slices)], [[ends.min(), ends.max()]], groups, []
    )


def _operating_point(results: Sequence[Report], point: Point, is_lower: bool) -> OperatingPoint:
    """Return a point of some stored results, with the counts that it had on their rows."""

    def column(measure: str) -> Array:
        return np.array([result.get(f"{measure}@{point}") for result in results], float)

    tp, fp, fn, tn = (WeightSums(*[column(cell)] * 3) for cell in CONFUSION_CELLS)
    keys = to_keys(column("threshold"), is_lower)
    # The next score is unknown, so the threshold is never shown shortened.
    chosen = ChosenThreshold(
        keys, np.nextafter(keys, np.inf), tp, fp, np.ones(len(keys)), keys * np.nan
    )
    return OperatingPoint(chosen, Totals(tp.plus(fn), fp.plus(tn)), is_lower)
