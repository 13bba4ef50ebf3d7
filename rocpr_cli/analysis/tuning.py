"""Chooses thresholds on the `--tune-on` file, and matches them to the input's tasks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rocpr_cli.analysis import plausibility
from rocpr_cli.analysis.estimates import Points, estimate
from rocpr_cli.analysis.plan import EvaluationPlan, plan_evaluation
from rocpr_cli.analysis.task_rows import Stack, Task, TaskRows
from rocpr_cli.engines.dataset import SortedDataset
from rocpr_cli.inputs.cells.classes import class_key
from rocpr_cli.inputs.detect.tasks import BinaryTask, is_positive_prediction
from rocpr_cli.inputs.rows.slices import Slices, normal_slice_name
from rocpr_cli.request.measures import MICRO
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.columns import take, take_or_nan
from rocpr_cli.stats.core.segments import NOWHERE
from rocpr_cli.support.diagnostics import Diagnostic
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import listing, plural, quote


class Tuning(NamedTuple):
    """The thresholds chosen on one task of the tuning file.

    `overall`, `sliced` and `score_ranges` each hold the model's entry, then any baseline's.
    """

    task: BinaryTask
    overall: list[Points]
    sliced: list[Points]
    score_ranges: list[list[float]]
    slices: Slices | list[str]  # a stored report has only their names
    warnings: list[Diagnostic]
    run: str = ""  # the run or fold whose rows chose them, if the file has several

    def for_slices(self, model: int, slices: Slices) -> Points:
        """Return the thresholds for the input's `slices`, with NaN where the tuning file has none.

        `model` is 0 for the model and 1 for its baseline.
        """
        if isinstance(self.slices, Slices):
            return take_or_nan(self.sliced[model], slices.numbers_in(self.slices))
        numbers = {normal_slice_name(name): number for number, name in enumerate(self.slices)}
        names = map(normal_slice_name, slices.names(np.arange(len(slices))))
        return take_or_nan(
            self.sliced[model], np.array([numbers.get(name, NOWHERE) for name in names])
        )


def repeat_for_slices(points: Points, slices: Slices) -> Points:
    """Return the overall thresholds, repeated once for each slice."""
    return take(points, np.zeros(len(slices), np.intp))


def tuning_plan(plan: EvaluationPlan) -> EvaluationPlan:
    """Return a plan for only the thresholds. A baseline is tuned only if it is in the same file."""
    settings = plan.settings
    settings = replace(
        settings.without_comparisons(),
        baseline_score=None if settings.baseline else settings.baseline_score,
        by=() if settings.shared_threshold else settings.by,
    )
    return plan_evaluation(settings, [name for name in plan.quantities if name.is_at_chosen_point])


def tune(dataset: SortedDataset, plan: EvaluationPlan) -> list[Tuning]:
    """Choose thresholds for each micro average and each task of the tuning file."""
    if dataset.runs:
        by_run = zip(dataset.runs.names, map(dataset.of_rows, dataset.runs.rows), strict=True)
        return [tuning._replace(run=name) for name, run in by_run for tuning in tune(run, plan)]
    tunings, names, settings = [], list(plan.quantities), plan.settings
    pooled = dataset.read_plan.class_sets if MICRO in settings.average else ()
    for source in (*pooled, *range(len(dataset.read_plan.tasks))):
        rows = TaskRows(Stack([Task(dataset, source)]), settings)
        task = rows.tasks[0].definition
        overall = [
            estimate(model, names, settings, extras=plausibility.REDUCERS) for model in rows.overall
        ]
        sliced = rows.sliced() if settings.by else []
        facts = list(map(plausibility.ScoreFacts.of, overall))
        tuning = Tuning(
            task,
            [estimates.points for estimates in overall],
            [estimate(model, names, settings).points for model in sliced],
            [model.score_range for model in facts],
            dataset.collected.slices,
            list(plausibility.check_scores(facts[0], task, dataset, plan)),
        )
        tunings.append(tuning)
    return tunings


def tunings_by_run(
    tunings: Sequence[Tuning], runs: Sequence[str], settings: Settings
) -> list[list[Tuning]]:
    """Return the tunings for each of the input's runs or folds, or raise InputError."""
    if settings.tune_on is None:
        return [[] for _ in runs]
    from rocpr_cli.inputs.join.runs import matching_names

    tuned_runs = list(dict.fromkeys(tuning.run for tuning in tunings))
    if (names := matching_names(runs, tuned_runs)) is None:
        noun = settings.run_noun
        raise InputError(
            settings.tune_on,
            f"it has thresholds for {plural(len(tuned_runs), noun)}, and the input has"
            f" {len(runs):,}; under --{noun}s, --tune-on needs the scores of each, and not a"
            " report. To use one threshold for all, give it with --at",
        )
    is_by_name = all(
        normal_slice_name(ours) == normal_slice_name(theirs) for ours, theirs in names.items()
    )
    if not (is_by_name or settings.has_run_files):
        cause = f"it has {listing(tuned_runs, 3)}, where the input has {listing(runs, 3)}"
        raise InputError(
            settings.tune_on, f"{cause}; a threshold serves only its own {settings.run_noun}"
        )
    return [[tuning for tuning in tunings if names[tuning.run] == run] for run in runs]


def tuning_for(
    task: BinaryTask, dataset: SortedDataset, tunings: Sequence[Tuning], file: str
) -> Tuning:
    """Return the tuning for `task`, or raise InputError about `file` if none is compatible.

    Tasks match by score column. Failing that, a lone task matches a lone tuning, and the classes of
    one multiclass model match by class.
    """
    matches = [tuning for tuning in tunings if str(tuning.task.score) == str(task.score)]
    if not matches and len(tunings) == len(dataset.read_plan.tasks) == 1:
        matches = list(tunings)
    if not matches and task.class_set and len({tuning.task.class_set for tuning in tunings}) == 1:
        target = task.positive, task.label_name
        matches = [
            tuning for tuning in tunings if (tuning.task.positive, tuning.task.label_name) == target
        ]
    if not matches:
        scores = listing(str(tuning.task.score) for tuning in tunings)
        raise InputError(file, f"no score {quote(str(task.score))} to tune on; it has {scores}")
    tuned = matches[0].task
    is_spelt_alike = tuned.positive == {class_key(dataset.positive_class(task))}
    if not (is_spelt_alike or all(is_positive_prediction(key, task) for key in tuned.positive)):
        raise InputError(file, f"its positive class is not that of {dataset.title}; set --positive")
    is_baseline_reversed = tuned.baseline and tuned.is_baseline_lower != task.is_baseline_lower
    if tuned.is_lower != task.is_lower or is_baseline_reversed:
        cause = f"its scores run the other way from those of {dataset.title}"
        raise InputError(file, f"{cause}; give --lower the columns of both files")
    return matches[0]
