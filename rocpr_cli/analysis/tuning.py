"""Choosing thresholds on the `--tune-on` file, and matching them to another file's results."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rocpr_cli.analysis import plausibility
from rocpr_cli.analysis.estimates import Points, TaskRows, estimate
from rocpr_cli.analysis.plan import EvaluationPlan, plan_evaluation
from rocpr_cli.engines.dataset import SortedDataset
from rocpr_cli.inputs.detect.tasks import BinaryTask, side_of
from rocpr_cli.inputs.rows.slices import Slices
from rocpr_cli.request.measures import MICRO
from rocpr_cli.stats.core.columns import take, take_or_nan
from rocpr_cli.support.diagnostics import Diagnostic
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import listing, quote


class Tuning(NamedTuple):
    """The thresholds that one task of the tuning file chose: the model's, then any baseline's."""

    task: BinaryTask
    overall: list[Points]
    sliced: list[Points]
    score_ranges: list[list[float]]
    slices: Slices
    warnings: list[Diagnostic]

    def for_slices(self, model: int, slices: Slices) -> Points:
        return take_or_nan(self.sliced[model], slices.places_in(self.slices))


def shared(points: Points, slices: Slices) -> Points:
    """The overall thresholds, once for each slice."""
    return take(points, np.zeros(len(slices), np.intp))


def tuning_plan(plan: EvaluationPlan) -> EvaluationPlan:
    """Only the thresholds are wanted. A baseline is tuned only if it is a column of the file."""
    settings = plan.settings
    settings = replace(
        settings.without_comparisons(),
        baseline_score=None if settings.baseline else settings.baseline_score,
        by=() if settings.shared_threshold else settings.by,
    )
    return plan_evaluation(settings, [n for n in plan.quantities if n.is_at_chosen_point])


def tune(dataset: SortedDataset, plan: EvaluationPlan) -> list[Tuning]:
    tunings, names, settings = [], list(plan.quantities), plan.settings
    pooled = dataset.read_plan.class_sets if MICRO in settings.average else ()
    for which in (*pooled, *range(len(dataset.read_plan.tasks))):
        rows = TaskRows(dataset, settings, which)
        task = rows.task
        overall = [estimate(m, names, settings, extras=plausibility.REDUCERS) for m in rows.overall]
        sliced = rows.sliced() if settings.by else []
        tuning = Tuning(
            task,
            [estimates.points for estimates in overall],
            [estimate(model, names, settings).points for model in sliced],
            list(map(plausibility.score_range, overall)),
            dataset.collected.slices,
            list(plausibility.about_scores(overall[0], task, dataset, plan)),
        )
        tunings.append(tuning)
    return tunings


def tuning_for(
    task: BinaryTask, dataset: SortedDataset, tunings: Sequence[Tuning], file: str
) -> Tuning:
    alike = [tuning for tuning in tunings if str(tuning.task.score) == str(task.score)]
    if not alike and len(tunings) == len(dataset.read_plan.tasks) == 1:
        alike = list(tunings)
    if not alike and task.class_set and len({tuning.task.class_set for tuning in tunings}) == 1:
        purpose = task.positive, task.label_name
        alike = [one for one in tunings if (one.task.positive, one.task.label_name) == purpose]
    if not alike:
        scores = listing(str(tuning.task.score) for tuning in tunings)
        raise InputError(file, f"no score {quote(str(task.score))} to tune on; it has {scores}")
    tuned = alike[0].task
    if not all(side_of(key, task) for key in tuned.positive):
        raise InputError(file, f"its positive class is not that of {dataset.title}; set --positive")
    is_baseline_turned = tuned.baseline and tuned.is_baseline_lower != task.is_baseline_lower
    if tuned.is_lower != task.is_lower or is_baseline_turned:
        cause = f"its scores run the other way from those of {dataset.title}"
        raise InputError(file, f"{cause}; give --lower the columns of both files")
    return alike[0]
