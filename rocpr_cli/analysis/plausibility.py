"""Checks, once all rows are read, that the label and score columns were understood correctly.

These catch mistakes such as reversed scores, a label that is really the model's prediction, or a
threshold on another scale.
"""

import shlex
from collections.abc import Collection, Iterator, Sequence
from math import isfinite, isnan, nan, sqrt
from typing import NamedTuple

import numpy as np

from rocpr_cli.analysis.estimates import EXTENT, Estimates
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.result import ResultTable
from rocpr_cli.engines.dataset import SortedDataset
from rocpr_cli.inputs.cells import vocabulary
from rocpr_cli.inputs.cells.refs import ColumnRef
from rocpr_cli.inputs.detect.guesses import find_rival_label, is_label_named, threshold_scale_stops
from rocpr_cli.inputs.detect.tasks import BinaryTask
from rocpr_cli.inputs.tables.sample import Sample
from rocpr_cli.inputs.tables.table import SAMPLE_ROWS
from rocpr_cli.request.names import AUC
from rocpr_cli.request.points import Point
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.columns import row_of
from rocpr_cli.stats.core.sorting import to_keys
from rocpr_cli.stats.core.sums import Totals
from rocpr_cli.stats.measures.distribution import DistinctKeys
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import quote

_DISTINCT = DistinctKeys()
REDUCERS = (EXTENT, _DISTINCT)  # the overall sweep must run these for the checks below
_FAR_BELOW_CHANCE = 0.25  # an AUC below this counts as reversed, however few the rows
_USUAL_CUTS = (0.5, 0.0, 50.0)  # of a probability, of a logit or margin, and of a percentage
_CONCLUSIVE_ROWS = 20  # with fewer, even a real model may well make no mistake
_MAX_PREDICTED_CLASSES = 10
_FAR_ABOVE_ONE = 5  # scores with no bound may pass 1 in one file, and not in another


class ScoreFacts(NamedTuple):
    """What the checks need to know of one model's scores over all rows, as plain numbers."""

    auc: float
    totals: Totals
    class_ranges: tuple[list[float], list[float]]  # each class's lowest and highest score
    distinct: int  # the number of distinct scores, exact below three
    points: Collection[Point]

    @classmethod
    def of(cls, estimates: Estimates, index: int = 0) -> "ScoreFacts":
        """Pick out the task at `index` of a stack, whose sweep must have run `REDUCERS`."""
        model = estimates.model
        ends = [to_keys(keys.item(index), model.is_lower) for keys in estimates.extras[EXTENT]]
        return cls(
            estimates.values[AUC].item(index),
            row_of(model.totals, index),
            (sorted(ends[:2]), sorted(ends[2:])),
            estimates.extras[_DISTINCT].item(index),
            estimates.points.keys(),
        )

    @property
    def score_range(self) -> list[float]:
        """The lowest and the highest score."""
        ends = [end for ends in self.class_ranges for end in ends if not isnan(end)] or [nan]
        return [min(ends), max(ends)]

    @property
    def are_hard_predictions(self) -> bool:
        """Whether there are just two distinct scores, among -1, 0 and 1."""
        return self.distinct == 2 and set(map(abs, self.score_range)) <= {0, 1}


def _chance_standard_error(positives: float, negatives: float) -> float:
    """Return the standard error of an AUC of 0.5, from the Mann-Whitney null variance."""
    return sqrt((positives + negatives + 1) / max(12 * positives * negatives, 1))


def is_clearly_reversed(auc: float, positives: float, negatives: float) -> bool:
    """Return whether an AUC is too far below 0.5 to be noise."""
    return auc < max(0.5 - 2 * _chance_standard_error(positives, negatives), _FAR_BELOW_CHANCE)


def check_aucs(
    overall: Sequence[ResultTable], dataset: SortedDataset, plan: EvaluationPlan
) -> Iterator[Diagnostic]:
    """Yield diagnostics if no AUC is defined, or if a doubtful label has only chance-level AUCs.

    Any score that separates the classes confirms the label.
    """
    areas = [(table.values[AUC].item(), *table.class_sizes[:2]) for table in overall]
    if AUC in plan.shown and all(isnan(auc) for auc, _, _ in areas):
        runs = overall[0].runs
        if runs and plan.settings.folds and all(areas[0][1:]):
            fold = runs.names[np.isnan(runs.areas[AUC]).argmax()]
            yield diagnose("no_auc.folds", folds=fold)
        yield diagnose("no_auc")
    for warning, standard_errors in dataset.read_plan.label_checks:
        is_confirmed = any(
            abs(auc - 0.5) > standard_errors * _chance_standard_error(positives, negatives)
            or auc == 1
            for auc, positives, negatives in areas
        )
        if not is_confirmed:
            yield warning


def check_scores(
    facts: ScoreFacts, task: BinaryTask, dataset: SortedDataset, plan: EvaluationPlan
) -> Iterator[Diagnostic]:
    """Yield diagnostics if the scores look reversed, constant, like ranks or like classes.

    This also checks numeric thresholds and the label against the scores.
    """
    totals, settings = facts.totals, plan.settings
    yield from _check_threshold_scale(facts, task.score, dataset, plan)
    if not totals.has_both_classes:
        return
    yield from _check_predicted_label(facts, task, dataset, settings)
    rows = totals.rows
    may_be_ranks = task.is_guessed and not task.is_lower and rows > SAMPLE_ROWS
    if may_be_ranks and facts.score_range in ([1, rows], [0, rows - 1]):
        yield diagnose("guessed_score.rank", score=quote(str(task.score)), flag="--score")
    if all(name.definition.kind in ("identity", "size") for name in plan.shown):
        return
    if (auc := facts.auc) < 0.5:
        score = str(task.score)
        guess = f". The score {quote(score)} was a guess; see --score" if task.is_guessed else ""
        sizes = totals.pos.effective_rows, totals.neg.effective_rows
        if is_clearly_reversed(auc, *sizes):
            has_other_scores = task.class_set is None and len(dataset.read_plan.tasks) > 1
            is_alone = not has_other_scores and not settings.is_paired
            remedy = _how_to_reverse(score, task.is_lower, is_alone, settings)
            yield diagnose("below_chance", auc=auc, turn=remedy, guess=guess)
        else:
            yield diagnose("below_chance.noise", auc=auc, guess=guess)
    if facts.distinct == 1:
        yield diagnose("constant_score")
    elif facts.are_hard_predictions:
        yield diagnose("hard_predictions")


def check_baseline(
    baseline: ScoreFacts,
    facts: ScoreFacts,
    task: BinaryTask,
    dataset: SortedDataset,
    plan: EvaluationPlan,
) -> Iterator[Diagnostic]:
    """Yield diagnostics if the baseline is on another scale, or alone has hard predictions."""
    assert task.baseline is not None
    yield from _check_threshold_scale(baseline, task.baseline, dataset, plan)
    if baseline.are_hard_predictions and not facts.are_hard_predictions:
        settings = plan.settings
        gates = (gate for gate in settings.comparing_gates if gate.name.definition.kind != "point")
        yield diagnose("hard_predictions.baseline").blocking(
            () if settings.baseline_score else gates
        )


def check_tuning_scale(
    input_range: Sequence[float], tuning_range: Sequence[float]
) -> Iterator[Diagnostic]:
    """Yield a stop if one file has probabilities and the other has, say, logits or percentages."""
    narrow, wide = sorted((input_range, tuning_range), key=lambda ends: ends[1] - ends[0])
    if narrow[0] >= 0 and narrow[1] <= 1 and _is_far_from_probabilities(wide):
        ranges = [f"{low:.3g} to {high:.3g}" for low, high in (input_range, tuning_range)]
        yield diagnose("threshold_scale.tuned", ours=ranges[0], theirs=ranges[1])


def _is_far_from_probabilities(score_range: Sequence[float]) -> bool:
    return score_range[0] < -1 or score_range[1] > _FAR_ABOVE_ONE


def _how_to_reverse(column: str, is_lower: bool, is_alone: bool, settings: Settings) -> str:
    """Return advice on which option reverses the direction of `column`."""
    if settings.lower_is_positive:
        return "drop --lower-is-positive" + ("" if is_alone else ", and use --lower for the others")
    if is_lower or not is_alone:
        return f"{'drop' if is_lower else 'add'} --lower {shlex.quote(column)}"
    return "add --lower-is-positive"


def _check_threshold_scale(
    facts: ScoreFacts, score: ColumnRef, dataset: SortedDataset, plan: EvaluationPlan
) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each numeric threshold that is not on the scale of the scores."""
    ends = facts.score_range
    typed = (*plan.settings.at, *(name.point for name in plan.requested_names))
    percentages = {point for point in typed if point and point.was_percentage}
    for point in facts.points if not plan.settings.logits else ():
        if point.kind == "number" and isfinite(point.threshold):
            if point in percentages and _is_far_from_probabilities(ends):
                yield diagnose("threshold_scale.percent", low=ends[0], high=ends[1])
            table = dataset.tables[score.file_role]
            yield from threshold_scale_stops(
                f"the threshold {point}", str(point), table, score, ends
            )


def _check_predicted_label(
    facts: ScoreFacts, task: BinaryTask, dataset: SortedDataset, settings: Settings
) -> Iterator[Diagnostic]:
    """Yield a diagnostic if the label column looks like the model's own prediction.

    It does if it follows exactly from the score, or if the score is high in both classes, as the
    confidence in a predicted class is.
    """
    rows, is_named = facts.totals.rows, is_label_named(settings)
    if rows < (_CONCLUSIVE_ROWS if is_named else _CONCLUSIVE_ROWS / 2):
        return
    column, score = task.label.column, quote(str(task.score))
    # The score range of each class. The "lower" class is the one that starts lower.
    (lower_min, lower_max), (upper_min, upper_max) = sorted(facts.class_ranges)
    max_score = max(lower_max, upper_max)

    def warning(key: str, is_settled: object, **fields: str) -> Diagnostic:
        rival = find_rival_label(Sample(dataset.table), task)
        rival_argument = f" {shlex.quote(rival)}" if rival else ""
        diagnostic = diagnose(key, label=quote(column), score=score, other=rival_argument, **fields)
        return diagnostic.unless_named(is_settled, f"--label {shlex.quote(column)}")

    is_excused = is_named or rows < _CONCLUSIVE_ROWS
    if task.class_set is not None:
        model, is_exclusive = task.class_set
        siblings = (other for other in dataset.read_plan.tasks if other.class_set == task.class_set)
        is_first = task is next(siblings)
        if is_exclusive and is_first and model not in dataset.collected.scan_stats.imperfect_models:
            yield warning("predicted_label", is_excused, rule=f"the highest of {quote(model)}")
        return
    for cut in _USUAL_CUTS:
        if lower_min < cut < upper_max and lower_max <= cut <= upper_min:
            yield warning("predicted_label", is_excused, rule=f"{score} cut at {cut:g}")
            return
    if is_named or vocabulary.label_rank(column) > 2 or settings.predicted:
        return
    classes = len(dataset.collected.scan_stats.classes[task.label])
    full_scale = 1 if max_score <= 1 else 100
    is_high = (
        full_scale / classes - 0.005 <= lower_min < max_score <= full_scale
        and max_score > 0.8 * full_scale
    )
    both_reach_high = min(lower_max, upper_max) > (lower_min + max_score) / 2
    has_range_filter = any(
        condition.comparison.is_ordering for condition in dataset.read_plan.where
    )
    if is_high and both_reach_high and classes <= _MAX_PREDICTED_CLASSES and not has_range_filter:
        yield warning("predicted_label.confidence", settings.score)
    elif lower_max < upper_min and not is_excused and find_rival_label(Sample(dataset.table), task):
        yield warning("predicted_label", False, rule=f"{score} cut at {upper_min:g}")
