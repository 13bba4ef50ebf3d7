"""`--explain`: one result's numbers, worked out from its own counts."""

from math import isnan

import numpy as np

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.result import Result
from rocpr_cli.render.common import geometry, words
from rocpr_cli.render.document.model import Cell, Grid, Section
from rocpr_cli.render.document.rankings import best_first
from rocpr_cli.render.document.summary import flagging
from rocpr_cli.render.document.titles import Titles
from rocpr_cli.request.measures import CELLS, MEASURES
from rocpr_cli.request.names import AP, AUC, PREVALENCE, ROWS, Name
from rocpr_cli.request.points import YOUDEN, Point
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.sorting import to_keys

_WALKED_ROWS = 20
_SUMMED_STEPS = 4  # AP is written out as a sum if it has no more terms
_EXACT_PAIRS = 1e14  # beyond it, the AUC's last digit is worth more than half a pair
_UNCOMMON = 0.2  # a prevalence below which FPR hides what false alarms cost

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
_ALWAYS = ("recall", "fpr", "specificity", "precision")


def explanation_sections(evaluation: Evaluation, digits: int) -> list[Section]:
    """Of the best model, or of the weakest class, at the first point that has a threshold."""
    settings = evaluation.settings
    results = [r for r in evaluation.results.with_curves() if not r.table.is_average]
    results = [r for r in results if not r.is_slice or r.provenance.is_stacked]
    if not results:
        return []
    ranked = best_first(results)
    is_class = ranked[0].provenance.is_one_of_classes
    result = ranked[-1] if is_class else ranked[0]
    point = next((p for p in settings.at if result.points[p].chosen.exists), YOUDEN)

    lines = []
    if len(results) > 1:
        which = "the weakest class against the rest" if is_class else "the model of highest AUC"
        titles = Titles.of(evaluation)
        name = (titles.full if result.is_slice else titles.model)(result.identity)
        lines.append(f"This is {name}, {which}.")
    if settings.reweighted:
        lines.append("The counts are weighted.")
    threshold = words.threshold(result, point, digits)
    title = f"Worked out: {flagging(result, settings)} {threshold}"
    if point.kind != "number":
        title += f" ({point.title})"
    grids = [_matrix(result, point), _rates(result, point, settings, digits)]
    paragraphs = [
        _auc(result, settings, digits),
        _ap(result, digits),
        _youden(result, settings, digits),
        _which_curve(result, point, digits),
    ]
    sections = [Section(title, lines, grids), Section("", paragraphs, [])]
    if result.number(ROWS) <= _WALKED_ROWS:
        sections.append(_walk(result, settings, digits))
    return sections


def _counts(result: Result, point: Point) -> dict[str, float]:
    return {cell: result.number(Name(cell, "", point)) for cell in CELLS}


def _matrix(result: Result, point: Point) -> Grid:
    counts = _counts(result, point)

    def row(title: str, flagged: str, passed: str) -> list[Cell]:
        cells = (f"{cell.upper()} {words.count(counts[cell])}" for cell in (flagged, passed))
        both = words.count(counts[flagged] + counts[passed])
        return [Cell(title, "strong"), *map(Cell, cells), Cell(both, "dim")]

    rows = [row("Positive", "tp", "fn"), row("Negative", "fp", "tn")]
    return Grid(["", "Flagged", "Not flagged", "All"], rows)


def _rates(result: Result, point: Point, settings: Settings, digits: int) -> Grid:
    counts = _counts(result, point)

    def shown(measure: str) -> str:
        return words.value(result, Name(measure, "", point), digits)

    def row(measure: str, other_names: str, formula: str, working: str) -> list[Cell]:
        names = Cell(MEASURES[measure].title, "strong"), Cell(other_names)
        return [*names, Cell(formula, "dim"), Cell(working), Cell(shown(measure), "strong")]

    rows = []
    asked = (name.measure for name in settings.measure if name.measure in _RATES)
    for measure in dict.fromkeys((*_ALWAYS, *asked)):
        rate = MEASURES[measure].rate
        assert rate is not None
        hits, misses = (sum(counts[cell] for cell in cells) for cells in (rate.hits, rate.misses))
        rows.append(row(measure, *_RATES[measure], _fraction(hits, hits + misses)))
    twice = 2 * counts["tp"]
    blend = _fraction(twice, twice + counts["fp"] + counts["fn"])
    rows.append(row("f1", "F-score", "2TP / (2TP + FP + FN)", blend))
    rows.append(row("j", "Youden's index", "TPR - FPR", f"{shown('recall')} - {shown('fpr')}"))
    return Grid(["", "Also called", "Formula", "Here", "Value"], rows, 1, frozenset((1, 2)))


def _fraction(part: float, whole: float) -> str:
    return f"{words.count(part)} / {words.count(whole)}"


def _auc(result: Result, settings: Settings, digits: int) -> str:
    assert result.totals is not None
    positives, negatives = result.totals.pos.weight_sum, result.totals.neg.weight_sum
    auc, pairs = result.number(AUC), positives * negatives
    wins = "lower" if result.provenance.lower_is_positive else "higher"
    if settings.weight is None and pairs < _EXACT_PAIRS:
        won = f"{round(2 * auc * pairs) / 2:,.1f}".removesuffix(".0")
    else:
        won = f"about {words.count(auc * pairs)}"
    among = f"{words.count(positives)} x {words.count(negatives)}"
    if settings.weight is not None:
        among += ", by weight"
    return (
        f"AUC {words.decimal(auc, digits)}: the positive wins {won} of {words.count(pairs)} pairs"
        f" of a positive and a negative ({among}). The {wins} score wins, and a tie counts half."
        " Guessing wins half."
    )


def _ap(result: Result, digits: int) -> str:
    assert result.totals is not None
    totals, trace = result.totals, geometry.trace_of(result)
    working = ""
    if totals.pos.rows <= _SUMMED_STEPS and not (totals.weighted or totals.rescaled):
        steps = trace.select(
            np.arange(len(trace.tp)).repeat(np.diff(trace.tp, prepend=0).astype(int))
        )
        terms = (f"{tp:.0f}/{tp + fp:.0f}" for tp, fp in zip(steps.tp, steps.fp, strict=True))
        working = f", ({' + '.join(terms)}) / {totals.pos.rows:.0f}"
    mean = "weighted mean" if totals.weighted else "mean"
    return (
        f"AP {words.value(result, AP, digits)}: the {mean} of the precision at each positive's"
        f" score{working}. Guessing gets the prevalence, {_fraction(totals.pos.weight_sum, totals.weight_sum)}"
        f" = {words.value(result, PREVALENCE, digits)}."
    )


def _youden(result: Result, settings: Settings, digits: int) -> str:
    text = (
        "Youden: ROC plots TPR against FPR, and guessing lies on the diagonal, where the two are"
        " equal. So J = TPR - FPR is the height above it"
    )
    threshold = words.threshold(result, YOUDEN, digits)
    j = words.value(result, Name("j", "", YOUDEN), digits)
    if not result.points[YOUDEN].chosen.exists:
        return f"{text}."
    if settings.tune_on is not None:
        return f"{text}. On the tuning file it is greatest at {threshold}, which here gives {j}."
    return f"{text}. It is greatest, {j}, at the threshold {threshold}."


def _which_curve(result: Result, point: Point, digits: int) -> str:
    assert result.totals is not None
    prevalence = result.number(PREVALENCE)
    start = f"Which curve: at {words.percent(prevalence)} prevalence,"
    if prevalence > 1 - _UNCOMMON:
        return f"{start} trust ROC. Precision and AP are high even for a guess."
    if prevalence >= _UNCOMMON:
        return (
            f"{start} both serve. ROC and AUC carry over to another prevalence; precision and AP"
            " do not."
        )
    fpr, precision = (result.number(Name(measure, "", point)) for measure in ("fpr", "precision"))
    text = f"{start} trust precision-recall and AP. ROC spreads false alarms over many negatives"
    if not fpr or isnan(precision):
        return f"{text}."
    counts = _counts(result, point)
    return (
        f"{text}: an FPR of {words.decimal(fpr, digits)} is {words.count(counts['fp'])} of them"
        f" beside {words.count(counts['tp'])} positives found."
    )


def _walk(result: Result, settings: Settings, digits: int) -> Section:
    """Every threshold of a small sample, from the one that flags fewest rows."""
    assert result.curves is not None
    trace, is_lower = result.curves.trace, result.provenance.lower_is_positive
    measures = ("tp", "fp", "recall", "fpr", "precision", "j")
    columns = [geometry.measure_along(result, trace, measure).tolist() for measure in measures]
    marks: dict[int, list[str]] = {}
    for point in dict.fromkeys((*settings.at, YOUDEN)):
        if (chosen := result.points[point].chosen).exists:
            line = int(trace.keys.searchsorted(chosen.key, "right")) - 1
            marks.setdefault(line, []).append(point.title)
    gains = np.diff(trace.tp, prepend=0) > 0, np.diff(trace.fp, prepend=0) > 0
    rows = []
    for line, key in enumerate(trace.keys.tolist()):
        adds = "both" if gains[0][line] and gains[1][line] else "pos." if gains[0][line] else "neg."
        values = (
            words.number(column[line], Name(measure), digits)
            for measure, column in zip(measures, columns, strict=True)
        )
        mark = Cell(", ".join(marks.get(line, ())), "strong")
        rows.append([Cell(words.exact(to_keys(key, is_lower))), *map(Cell, (adds, *values)), mark])
    header = ["Threshold", "Adds", "TP", "FP", "TPR", "FPR", "Precision", "J", ""]
    grid = Grid(header, rows, 1, frozenset((1, len(header) - 1)))
    footer = "Each positive moves the ROC curve up, and each negative moves it right."
    return Section(f"{'Up' if is_lower else 'Down'} the sorted scores", [], [grid], footer)
