"""Build the sections of --explain, which work one result's numbers out from its own counts."""

from math import isnan

import numpy as np

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.result import Result
from rocpr_cli.render.common import formatting, geometry
from rocpr_cli.render.document.model import Cell, Grid, Section
from rocpr_cli.render.document.rankings import best_first
from rocpr_cli.render.document.summary import flag_rule_text
from rocpr_cli.render.document.titles import Titles
from rocpr_cli.request.measures import CONFUSION_CELLS, MEASURES
from rocpr_cli.request.names import AP, AUC, PREVALENCE, ROWS, Name
from rocpr_cli.request.points import YOUDEN, Point
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.sorting import to_keys

_MAX_AP_TERMS = 4  # AP is written out as a sum if it has no more terms
_MAX_EXACT_PAIRS = 1e14  # beyond it, the AUC's last digit is worth more than half a pair
_LOW_PREVALENCE = 0.2  # below it, FPR hides what false alarms cost

# Each rate's other names, and its formula in words.
_RATES = {
    "recall": ("TPR, sensitivity", "TP / positives"),
    "fpr": ("false alarm rate", "FP / negatives"),
    "specificity": ("TNR, 1 - FPR", "TN / negatives"),
    "precision": ("PPV", "TP / flagged"),
    "fnr": ("miss rate", "FN / positives"),
    "npv": ("", "TN / not flagged"),
    "accuracy": ("", "(TP + TN) / all"),
}
_DEFAULT_RATES = ("recall", "fpr", "specificity", "precision")


def explanation_sections(evaluation: Evaluation, digits: int) -> list[Section]:
    """Explain the best model, or the weakest class, at the first point that has a threshold."""
    settings = evaluation.settings
    results = [result for result in evaluation.results.with_curves() if not result.table.is_average]
    results = [result for result in results if not result.is_slice or result.provenance.is_stacked]
    if not results:
        return []
    ranked = best_first(results)
    is_class = ranked[0].provenance.is_in_class_set
    result = ranked[-1] if is_class else ranked[0]
    runs = result.table.runs
    if runs and result.curves:  # a mean has no counts of its own to work from
        result = result.curves.runs[0]
    thresholds = (point for point in settings.at if point.has_threshold)
    point = next((point for point in thresholds if result.points[point].chosen.exists), YOUDEN)

    lines = []
    if len(results) > 1:
        description = (
            "the weakest class against the rest" if is_class else "the model of highest AUC"
        )
        titles = Titles.of(evaluation)
        name = (titles.full if result.is_slice else titles.model)(result.identity)
        lines.append(f"This is {name}, {description}.")
    if runs:
        lines.append(f"These are the values of one {settings.run_noun}, {runs.names[0]}.")
    if settings.reweighted:
        lines.append("The counts are weighted.")
    threshold = formatting.threshold(result, point, digits)
    title = f"Worked out: {flag_rule_text(result, settings)} {threshold}"
    if point.kind != "number":
        title += f" ({point.title})"
    grids = [_confusion_grid(result, point), _rates_grid(result, point, settings, digits)]
    paragraphs = [
        _auc_paragraph(result, settings, digits),
        _ap_paragraph(result, digits),
        _youden_paragraph(result, settings, digits),
        _which_curve_paragraph(result, point, digits),
    ]
    sections = [Section(title, lines, grids), Section("", paragraphs, [])]
    if result.number(ROWS) <= geometry.MAX_ROWS_TO_FOLLOW:
        sections.append(_every_threshold_section(result, settings, digits))
    return sections


def _confusion_counts(result: Result, point: Point) -> dict[str, float]:
    """Return TP, FP, FN and TN at a point, by their lower-case names."""
    return {cell: result.number(Name(cell, "", point)) for cell in CONFUSION_CELLS}


def _confusion_grid(result: Result, point: Point) -> Grid:
    counts = _confusion_counts(result, point)

    def row(title: str, flagged: str, passed: str) -> list[Cell]:
        cells = (f"{cell.upper()} {formatting.count(counts[cell])}" for cell in (flagged, passed))
        total = formatting.count(counts[flagged] + counts[passed])
        return [Cell(title, "strong"), *map(Cell, cells), Cell(total, "dim")]

    rows = [row("Positive", "tp", "fn"), row("Negative", "fp", "tn")]
    return Grid(["", "Flagged", "Not flagged", "All"], rows)


def _rates_grid(result: Result, point: Point, settings: Settings, digits: int) -> Grid:
    """Build the grid that shows each rate's formula, and the counts that go into it."""
    counts = _confusion_counts(result, point)

    def value_text(measure: str) -> str:
        return formatting.value(result, Name(measure, "", point), digits)

    def row(measure: str, other_names: str, formula: str, working: str) -> list[Cell]:
        names = Cell(MEASURES[measure].title, "strong"), Cell(other_names)
        return [*names, Cell(formula, "dim"), Cell(working), Cell(value_text(measure), "strong")]

    rows = []
    asked = (name.measure for name in settings.measure if name.measure in _RATES)
    for measure in dict.fromkeys((*_DEFAULT_RATES, *asked)):
        rate = MEASURES[measure].rate
        assert rate is not None
        hits, misses = (sum(counts[cell] for cell in cells) for cells in (rate.hits, rate.misses))
        rows.append(row(measure, *_RATES[measure], _fraction(hits, hits + misses)))
    twice_tp = 2 * counts["tp"]
    f1_fraction = _fraction(twice_tp, twice_tp + counts["fp"] + counts["fn"])
    rows.append(row("f1", "F-score", "2TP / (2TP + FP + FN)", f1_fraction))
    rows.append(
        row("j", "Youden's index", "TPR - FPR", f"{value_text('recall')} - {value_text('fpr')}")
    )
    return Grid(
        ["", "Also called", "Formula", "Here", "Value"], rows, text_columns=frozenset((1, 2))
    )


def _fraction(numerator: float, denominator: float) -> str:
    return f"{formatting.count(numerator)} / {formatting.count(denominator)}"


def _auc_paragraph(result: Result, settings: Settings, digits: int) -> str:
    """Explain AUC as the share of positive-negative pairs that the positive wins."""
    assert result.totals is not None
    positives, negatives = result.totals.pos.weight_sum, result.totals.neg.weight_sum
    auc, pairs = result.number(AUC), positives * negatives
    winning_side = "lower" if result.provenance.lower_is_positive else "higher"
    if settings.weight is None and pairs < _MAX_EXACT_PAIRS:
        won = f"{round(2 * auc * pairs) / 2:,.1f}".removesuffix(".0")
    else:
        won = f"about {formatting.count(auc * pairs)}"
    pair_product = f"{formatting.count(positives)} x {formatting.count(negatives)}"
    if settings.weight is not None:
        pair_product += ", by weight"
    return (
        f"AUC {formatting.decimal(auc, digits)}: the positive wins {won} of"
        f" {formatting.count(pairs)} pairs of a positive and a negative ({pair_product})."
        f" The {winning_side} score wins,"
        " and a tie counts half. Guessing wins half."
    )


def _ap_paragraph(result: Result, digits: int) -> str:
    """Explain AP as a mean of precisions, written out if there are few positives."""
    assert result.totals is not None
    totals, trace = result.totals, geometry.curve_with_points(result)
    working = ""
    if totals.pos.rows <= _MAX_AP_TERMS and not (totals.weighted or totals.rescaled):
        new_positives = np.diff(trace.tp, prepend=0).astype(int)
        steps = trace.select(np.arange(len(trace.tp)).repeat(new_positives))  # one per positive
        terms = (f"{tp:.0f}/{tp + fp:.0f}" for tp, fp in zip(steps.tp, steps.fp, strict=True))
        working = f", ({' + '.join(terms)}) / {totals.pos.rows:.0f}"
    prevalence = _fraction(totals.pos.weight_sum, totals.weight_sum)
    mean = "weighted mean" if totals.weighted else "mean"
    return (
        f"AP {formatting.value(result, AP, digits)}: the {mean} of the precision at each positive's"
        f" score{working}. Guessing gets the prevalence, {prevalence}"
        f" = {formatting.value(result, PREVALENCE, digits)}."
    )


def _youden_paragraph(result: Result, settings: Settings, digits: int) -> str:
    """Explain Youden's J as the ROC curve's height above the diagonal."""
    text = (
        "Youden: ROC plots TPR against FPR, and guessing lies on the diagonal, where the two are"
        " equal. So J = TPR - FPR is the height above it"
    )
    threshold = formatting.threshold(result, YOUDEN, digits)
    j = formatting.value(result, Name("j", "", YOUDEN), digits)
    if not result.points[YOUDEN].chosen.exists:
        return f"{text}."
    if settings.tune_on is not None:
        return f"{text}. On the tuning file it is greatest at {threshold}, which here gives {j}."
    return f"{text}. It is greatest, {j}, at the threshold {threshold}."


def _which_curve_paragraph(result: Result, point: Point, digits: int) -> str:
    """Advise whether to trust ROC or precision-recall at this prevalence."""
    assert result.totals is not None
    prevalence = result.number(PREVALENCE)
    start = f"Which curve: at {formatting.percent(prevalence)} prevalence,"
    if prevalence > 1 - _LOW_PREVALENCE:
        return f"{start} trust ROC. Precision and AP are high even for a guess."
    if prevalence >= _LOW_PREVALENCE:
        return (
            f"{start} both serve. ROC and AUC carry over to another prevalence; precision and AP"
            " do not."
        )
    fpr, precision = (result.number(Name(measure, "", point)) for measure in ("fpr", "precision"))
    text = f"{start} trust precision-recall and AP. ROC spreads false alarms over many negatives"
    if not fpr or isnan(precision):
        return f"{text}."
    counts = _confusion_counts(result, point)
    return (
        f"{text}: an FPR of {formatting.decimal(fpr, digits)} is"
        f" {formatting.count(counts['fp'])} of them"
        f" beside {formatting.count(counts['tp'])} positives found."
    )


def _every_threshold_section(result: Result, settings: Settings, digits: int) -> Section:
    """List every threshold of a small sample, from the one that flags the fewest rows."""
    assert result.curves is not None
    trace, is_lower = result.curves.trace, result.provenance.lower_is_positive
    measures = ("tp", "fp", "recall", "fpr", "precision", "j")
    columns = [geometry.measure_along(result, trace, measure).tolist() for measure in measures]
    point_titles: dict[int, list[str]] = {}
    for point in dict.fromkeys((*settings.at, YOUDEN)):
        if point.has_threshold and (chosen := result.points[point].chosen).exists:
            index = int(trace.keys.searchsorted(chosen.key, "right")) - 1
            point_titles.setdefault(index, []).append(point.title)
    adds_positive = np.diff(trace.tp, prepend=0) > 0
    adds_negative = np.diff(trace.fp, prepend=0) > 0
    rows = []
    for index, key in enumerate(trace.keys.tolist()):
        adds = "neg."
        if adds_positive[index]:
            adds = "both" if adds_negative[index] else "pos."
        values = (
            formatting.number(column[index], Name(measure), digits)
            for measure, column in zip(measures, columns, strict=True)
        )
        points_cell = Cell(", ".join(point_titles.get(index, ())), "strong")
        rows.append(
            [
                Cell(formatting.exact(to_keys(key, is_lower))),
                *map(Cell, (adds, *values)),
                points_cell,
            ]
        )
    header = ["Threshold", "Adds", "TP", "FP", "TPR", "FPR", "Precision", "J", ""]
    grid = Grid(header, rows, text_columns=frozenset((1, len(header) - 1)))
    footer = "Each positive moves the ROC curve up, and each negative moves it right."
    return Section(f"{'Up' if is_lower else 'Down'} the sorted scores", [], [grid], footer)
