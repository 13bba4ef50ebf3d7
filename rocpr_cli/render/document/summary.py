"""The sections about one model: what was read, the whole curve, and each operating point."""

from collections.abc import Callable, Sequence

from rocpr_cli.analysis.estimates import OperatingPoint
from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.plan import point_measures
from rocpr_cli.analysis.result import Result
from rocpr_cli.inputs.detect.tasks import CORRECT
from rocpr_cli.render.common import words
from rocpr_cli.render.document.model import Cell, Grid, Section
from rocpr_cli.render.document.titles import Titles
from rocpr_cli.request.measures import CELLS, MEASURES
from rocpr_cli.request.names import AP, AUC, COMPARISON_FIELDS, PREVALENCE, Name
from rocpr_cli.request.points import Point
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.prose import listing, plural

_FIELD_MEANINGS = {
    "oob": "on new rows",
    "se": "standard error",
    "mean": "over the slices",
    "weighted_mean": "over the slices, by rows",
    "sd": "across the slices",
    "min": "of the lowest slice",
    "max": "of the highest slice",
    "gap": "highest slice less lowest",
    "slices": "those with a value",
}


def interval_title(settings: Settings) -> str:
    return f"{100 * settings.confidence:g}% interval"


def name_title(name: Name) -> str:
    return name.about.title if name.point is None and not name.field else str(name)


def has_interval(evaluation: Evaluation, name: Name) -> bool:
    return name.with_field("low") in evaluation.names


def other_names(evaluation: Evaluation) -> list[Name]:
    """What --measure adds, beyond the rows of the point and comparison grids."""
    settings, names = evaluation.settings, []
    for name in settings.measure:
        is_given = name.about.kind in ("identity", "size") and not name.is_summary
        if is_given or name.field in COMPARISON_FIELDS:
            continue
        shown = name if name.field in ("se", "oob") or name.is_summary else name.estimate
        if shown.is_of_whole_model and not shown.field and evaluation.results.whole_models:
            continue
        is_in_point_grid = name.about.kind == "point" and name.point in settings.at
        if shown.field or not (is_in_point_grid or shown in (AUC, AP)):
            names.append(shown)
    return list(dict.fromkeys(names))


def is_one_sample(results: Sequence[Result]) -> bool:
    """Whether they all have the same positives and negatives, to judge by their sums."""
    return len({(result.totals.pos, result.totals.neg) for result in results if result.totals}) == 1


def shown_measures(settings: Settings) -> list[str]:
    """Those of each point. Machine formats have no FPR unless asked, as their columns are fixed."""
    measures = [measure for measure in point_measures(settings) if measure != "fpr"]
    measures.insert(measures.index("recall") + 1, "fpr")
    return measures


def flagging(result: Result, settings: Settings) -> str:
    score = "log-odds" if settings.logits else "score"
    return f"flag a {score} {'<=' if result.provenance.lower_is_positive else '>='}"


def reading_lines(results: Sequence[Result], settings: Settings, titles: Titles) -> list[str]:
    """How the input was read, as far as these results agree on it."""

    def shared(text_of: Callable[[Result], str]) -> str:
        texts = (text_of(result) for result in results if not result.table.is_average)
        return listing(dict.fromkeys(texts), 3)

    def score_of(result: Result) -> str:
        class_set = result.provenance.class_set
        return titles.column(class_set.name if class_set else result.identity.score)

    first = results[0]
    positive = shared(lambda result: result.provenance.positive)
    if all(result.provenance.is_one_of_classes for result in results):
        positive = (
            "each class in turn" if len({r.provenance.label for r in results}) == 1 else positive
        )
    lower = [result for result in results if result.provenance.lower_is_positive]
    direction = "lower" if len(lower) == len(results) else "higher"
    if 0 < len(lower) < len(results):
        direction = f"lower in {listing(titles.model(r.identity) for r in lower)}, else higher,"
    if settings.logits:
        direction = f"log-odds; {direction}"
    if settings.predicted and positive != CORRECT:
        direction = (
            f"confidence in {first.provenance.role_columns.predicted}, turned so that {direction}"
        )
    lines = [
        f"Label: {shared(lambda result: result.provenance.label)} (positive: {positive})."
        f" Score: {shared(score_of)} ({direction} means positive)."
    ]
    if is_one_sample(results):
        lines.append(_sizes(first))
    notes = list(dict.fromkeys(note for result in results for note in result.provenance.notes))
    if notes:
        lines.append(f"Input: {listing(notes, 6)}.")
    return lines + _settings_lines(first, settings)


def _sizes(result: Result) -> str:
    rows, positives, negatives, dropped = (
        result.values[Name(measure)] for measure in ("rows", "positives", "negatives", "dropped")
    )
    lost = f", {words.count(dropped)} dropped" if dropped else ""
    is_weighted = result.totals and (result.totals.weighted or result.totals.rescaled)
    return (
        f"{plural(rows, 'row')}: {words.count(positives)} positive, {words.count(negatives)}"
        f" negative{lost}."
        f" {'Weighted prevalence' if is_weighted else 'Prevalence'}"
        f" {words.percent(result.values[PREVALENCE])}."
    )


def _settings_lines(result: Result, settings: Settings) -> list[str]:
    weight, counts, cluster, _ = result.provenance.role_columns
    said = (
        (weight, f"weighted by {weight}"),
        (counts, f"the column {counts} says how many rows each line stands for"),
        (
            settings.prevalence,
            f"negatives reweighted to {words.percent(settings.prevalence or 0)} prevalence",
        ),
        (settings.tune_on, f"thresholds chosen on {settings.tune_on}"),
        (cluster, f"clustered by {cluster}"),
        (settings.interval == "wald", "Wald intervals"),
        (settings.interval == "logit", "logit intervals"),
        (
            settings.interval == "bootstrap",
            f"{settings.resamples:,} resamples, seed {settings.seed}",
        ),
    )
    text = "; ".join(words_said for is_on, words_said in said if is_on)
    return [f"{text[0].upper()}{text[1:]}."] if text else []


def single(result: Result, evaluation: Evaluation, digits: int) -> Section:
    grids = [_curve_grid(result, evaluation, digits), _point_grid(result, evaluation, digits)]
    titles = Titles.of(evaluation)
    lines = reading_lines([result], evaluation.settings, titles)
    return Section(titles.file(result.identity.file), lines, grids)


def _curve_grid(result: Result, evaluation: Evaluation, digits: int) -> Grid:
    names = [AUC, AP, *other_names(evaluation)]
    chance = {AUC: 0.5, AP: result.values[PREVALENCE]}
    has_intervals = any(has_interval(evaluation, name) for name in names)
    header = ["", "", "Value"]
    if has_intervals:
        header.append(interval_title(evaluation.settings))
    rows = []
    for name in names:
        meaning = _FIELD_MEANINGS.get(name.field, name.about.meaning)
        row = [
            Cell(name_title(name), "strong"),
            Cell(meaning, "dim"),
            Cell(words.value(result, name, digits), "strong"),
        ]
        if has_intervals:
            row.append(Cell("" if name.field else _span(result, evaluation, name, digits)))
        row.append(Cell(words.decimal(chance[name], digits) if name in chance else "", "dim"))
        rows.append(row)
    return Grid([*header, "Chance"], rows, 2)


def _point_grid(result: Result, evaluation: Evaluation, digits: int) -> Grid:
    settings, rows = evaluation.settings, []

    def add(
        title: str, meaning: str, text_at: Callable[[Point], str], is_aside: bool = False
    ) -> None:
        cells = [Cell(text_at(point), "dim" if is_aside else "") for point in settings.at]
        if any(cell.text for cell in cells):
            rows.append([Cell(title, "strong"), Cell(meaning, "dim"), *cells])

    def add_measure(title: str, meaning: str, measure: str) -> None:
        add(title, meaning, lambda point: words.value(result, Name(measure, "", point), digits))
        add_span(f"  {interval_title(settings)}", measure)
        add(
            "", "  on the tuning file", lambda p: _tuned(result.points[p], measure, p, digits), True
        )

    def add_span(meaning: str, measure: str) -> None:
        add("", meaning, lambda p: _span(result, evaluation, Name(measure, "", p), digits), True)

    def add_counts(meaning: str, cells: tuple[str, ...]) -> None:
        def pair(point: Point) -> str:
            return " / ".join(words.value(result, Name(cell, "", point), digits) for cell in cells)

        add(" / ".join(cells).upper(), meaning, pair)
        if settings.reweighted:
            add(
                "", "  in unweighted rows", lambda point: _raw(result.points[point], cells[0]), True
            )
        for cell in cells:
            add_span(f"  {cell.upper()} interval", cell)

    flags = f"{flagging(result, settings)} this"
    for measure in shown_measures(settings):
        add_measure(MEASURES[measure].title, MEASURES[measure].meaning or flags, measure)
        if measure == "threshold" and settings.logits:
            add("", "  as a probability", lambda p: words.probability_at(result, p, digits), True)
    add_counts("positives flagged / missed", CELLS[::2])
    add_counts("negatives flagged / passed", CELLS[1::2])
    return Grid(["", "", *(point.title for point in settings.at)], rows, 2)


def _span(result: Result, evaluation: Evaluation, name: Name, digits: int) -> str:
    return words.span(result, name, digits) if has_interval(evaluation, name) else ""


def tuned_measures(point: Point) -> tuple[str, ...]:
    """What a point aims at, to be set beside what it achieved when it was chosen."""
    aims = {
        "youden": ("j",),
        "eer": ("specificity", "recall"),
        "npv": ("npv", "recall"),
        "fpr": ("specificity", "recall"),
        "specificity": ("specificity", "recall"),
    }
    return aims.get(point.kind, ("f1",) if point.kind == "max_f1" else ("precision", "recall"))


def _tuned(operating: OperatingPoint, measure: str, point: Point, digits: int) -> str:
    is_aim = measure in tuned_measures(point) or point.kind == f"max_{measure}"
    return (
        words.decimal(operating.tuned.value(measure), digits) if operating.tuned and is_aim else ""
    )


def _raw(operating: OperatingPoint, cell: str) -> str:
    chosen, totals = operating.chosen, operating.totals
    if not chosen.exists:
        return words.DASH
    flagged, total = (chosen.pos, totals.pos) if cell == "tp" else (chosen.neg, totals.neg)
    return f"{words.count(flagged.rows)} / {words.count(total.rows - flagged.rows)}"
