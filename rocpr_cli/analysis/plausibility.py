"""Whether the label and the scores, seen whole, are what they were taken for."""

import shlex
from collections.abc import Iterator, Sequence
from math import isfinite, isnan, sqrt

from rocpr_cli.analysis.estimates import EXTENT, Estimates
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.result import ResultTable
from rocpr_cli.engines.dataset import SortedDataset
from rocpr_cli.inputs.cells import vocabulary
from rocpr_cli.inputs.cells.refs import ColumnRef
from rocpr_cli.inputs.detect.guesses import is_label_named, rival_label, threshold_scale
from rocpr_cli.inputs.detect.tasks import BinaryTask
from rocpr_cli.inputs.tables.sample import Sample
from rocpr_cli.inputs.tables.table import SAMPLE_ROWS
from rocpr_cli.request.names import AUC
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.columns import row_of
from rocpr_cli.stats.core.sorting import to_keys
from rocpr_cli.stats.measures.distribution import DistinctKeys
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import quote

_DISTINCT = DistinctKeys()
REDUCERS = (EXTENT, _DISTINCT)  # what the overall sweep must also find for these diagnostics
_FAR_BELOW_CHANCE = 0.25  # however few the rows
_USUAL_CUTS = (0.5, 0.0, 50.0)  # of a probability, of a logit or margin, and of a percentage
_TELLING_ROWS = 20  # with fewer, even a real model may well make no mistake
_MOST_PREDICTED_CLASSES = 10
_FAR_ABOVE_ONE = 5  # scores with no bound may pass 1 in one file, and not in another


def _chance_error(positives: float, negatives: float) -> float:
    """The standard error of an AUC of 0.5, by the null variance of the Mann-Whitney test."""
    return sqrt((positives + negatives + 1) / max(12 * positives * negatives, 1))


def is_clearly_reversed(auc: float, positives: float, negatives: float) -> bool:
    return auc < max(0.5 - 2 * _chance_error(positives, negatives), _FAR_BELOW_CHANCE)


def about_areas(
    overall: Sequence[ResultTable], dataset: SortedDataset, plan: EvaluationPlan
) -> Iterator[Diagnostic]:
    """Labels that were in doubt are borne out by any score that tells their classes apart."""
    areas = [(table.values[AUC].item(), *table.class_sizes[:2]) for table in overall]
    if AUC in plan.shown and all(isnan(auc) for auc, _, _ in areas):
        yield diagnose("no_auc")
    for warning, errors in dataset.read_plan.label_checks:
        if not any(abs(auc - 0.5) > errors * _chance_error(*n) or auc == 1 for auc, *n in areas):
            yield warning


def about_scores(
    estimates: Estimates, task: BinaryTask, dataset: SortedDataset, plan: EvaluationPlan
) -> Iterator[Diagnostic]:
    totals, settings = estimates.model.totals, plan.settings
    yield from _typed_thresholds(estimates, task.score, dataset, plan)
    if not totals.has_both_classes.item():
        return
    yield from _about_the_label(estimates, task, dataset, settings)
    rows = totals.rows.item()
    may_be_ranks = task.is_guessed and not task.is_lower and rows > SAMPLE_ROWS
    if may_be_ranks and score_range(estimates) in ([1, rows], [0, rows - 1]):
        yield diagnose("guessed_score.rank", score=quote(str(task.score)), flag="--score")
    if all(name.about.kind in ("identity", "size") for name in plan.shown):
        return
    if (auc := estimates.values[AUC].item()) < 0.5:
        score = str(task.score)
        guess = f". The score {quote(score)} was a guess; see --score" if task.is_guessed else ""
        sizes = totals.pos.effective_rows.item(), totals.neg.effective_rows.item()
        if is_clearly_reversed(auc, *sizes):
            has_company = task.class_set is None and len(dataset.read_plan.tasks) > 1
            is_alone = not has_company and not settings.is_paired
            turn = _how_to_turn(score, task.is_lower, is_alone, settings)
            yield diagnose("below_chance", auc=auc, turn=turn, guess=guess)
        else:
            yield diagnose("below_chance.noise", auc=auc, guess=guess)
    if estimates.extras[_DISTINCT].item() == 1:
        yield diagnose("constant_score")
    elif _is_hard(estimates):
        yield diagnose("hard_predictions")


def about_baseline(
    old: Estimates, new: Estimates, task: BinaryTask, dataset: SortedDataset, plan: EvaluationPlan
) -> Iterator[Diagnostic]:
    assert task.baseline is not None
    yield from _typed_thresholds(old, task.baseline, dataset, plan)
    if _is_hard(old) and not _is_hard(new):
        settings = plan.settings
        gates = (gate for gate in settings.comparing_gates if gate.name.about.kind != "point")
        yield diagnose("hard_predictions.baseline").blocking(
            () if settings.baseline_score else gates
        )


def score_range(estimates: Estimates) -> list[float]:
    """Return the lowest and the highest score."""
    keys, is_lower = estimates.extras[EXTENT], estimates.model.is_lower
    return sorted(float(to_keys(key.item(), is_lower)) for key in (keys.first, keys.last))


def about_tuned_scale(ours: Sequence[float], theirs: Sequence[float]) -> Iterator[Diagnostic]:
    """Stop if one file has probabilities and the other has, say, logits or percentages."""
    narrow, wide = sorted((ours, theirs), key=lambda ends: ends[1] - ends[0])
    if narrow[0] >= 0 and narrow[1] <= 1 and (wide[0] < -1 or wide[1] > _FAR_ABOVE_ONE):
        ranges = [f"{low:.3g} to {high:.3g}" for low, high in (ours, theirs)]
        yield diagnose("threshold_scale.tuned", ours=ranges[0], theirs=ranges[1])


def _how_to_turn(column: str, is_lower: bool, is_alone: bool, settings: Settings) -> str:
    if settings.lower_is_positive:
        return "drop --lower-is-positive" + ("" if is_alone else ", and use --lower for the others")
    if is_lower or not is_alone:
        return f"{'drop' if is_lower else 'add'} --lower {shlex.quote(column)}"
    return "add --lower-is-positive"


def _is_hard(estimates: Estimates) -> bool:
    ranges = estimates.extras[EXTENT]
    ends = {abs(ranges.first.item()), abs(ranges.last.item())}
    return bool(estimates.extras[_DISTINCT].item() == 2) and ends <= {0, 1}


def _typed_thresholds(
    estimates: Estimates, score: ColumnRef, dataset: SortedDataset, plan: EvaluationPlan
) -> Iterator[Diagnostic]:
    ends = score_range(estimates)
    for point in estimates.points if not plan.settings.logits else ():
        if point.kind == "number" and isfinite(point.threshold):
            table = dataset.tables[score.file_role]
            yield from threshold_scale(f"the threshold {point}", str(point), table, score, ends)


def _about_the_label(
    estimates: Estimates, task: BinaryTask, dataset: SortedDataset, settings: Settings
) -> Iterator[Diagnostic]:
    """A model's own prediction follows from its score, or has a high confidence either way."""
    rows, is_named = estimates.model.totals.rows.item(), is_label_named(settings)
    if rows < (_TELLING_ROWS if is_named else _TELLING_ROWS / 2):
        return
    column, score = task.label.column, quote(str(task.score))
    ends = [to_keys(key, task.is_lower) for key in row_of(estimates.extras[EXTENT], 0)]
    (least, lower_top), (upper_bottom, upper_top) = sorted((sorted(ends[:2]), sorted(ends[2:])))
    most = max(lower_top, upper_top)

    def warning(key: str, is_settled: object, **fields: str) -> Diagnostic:
        rival = rival_label(Sample(dataset.table), task)
        other = f" {shlex.quote(rival)}" if rival else ""
        diagnostic = diagnose(key, label=quote(column), score=score, other=other, **fields)
        return diagnostic.unless_named(is_settled, f"--label {shlex.quote(column)}")

    is_excused = is_named or rows < _TELLING_ROWS
    if task.class_set is not None:
        model, is_exclusive = task.class_set
        is_first = task is dataset.read_plan.tasks[dataset.read_plan.class_sets[task.class_set][0]]
        if is_exclusive and is_first and model not in dataset.collected.scan_stats.mistaken:
            yield warning("predicted_label", is_excused, rule=f"the highest of {quote(model)}")
        return
    for cut in _USUAL_CUTS:
        if least < cut < upper_top and lower_top <= cut <= upper_bottom:
            yield warning("predicted_label", is_excused, rule=f"{score} cut at {cut:g}")
            return
    if is_named or vocabulary.label_rank(column) > 2 or settings.predicted:
        return
    classes = len(dataset.collected.scan_stats.classes[task.label])
    whole = 1 if most <= 1 else 100
    is_high = whole / classes - 0.005 <= least < most <= whole and most > 0.8 * whole
    both_reach_high = min(lower_top, upper_top) > (least + most) / 2
    is_bounded = any(one.comparison.is_order for one in dataset.read_plan.where)
    if is_high and both_reach_high and classes <= _MOST_PREDICTED_CLASSES and not is_bounded:
        yield warning("predicted_label.confidence", settings.score)
    elif lower_top < upper_bottom and not is_excused and rival_label(Sample(dataset.table), task):
        yield warning("predicted_label", False, rule=f"{score} cut at {upper_bottom:g}")
