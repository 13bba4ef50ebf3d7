"""Build the section for a single result: how the input was read, AUC and AP, and each threshold.

The sections on several results reuse its headings and its lines about the input.
"""

from collections.abc import Callable, Sequence

from rocpr_cli.analysis.estimates import OperatingPoint
from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.plan import point_measures, shows_cost
from rocpr_cli.analysis.result import Result
from rocpr_cli.inputs.detect.tasks import CORRECT
from rocpr_cli.render.common import formatting
from rocpr_cli.render.document.model import Cell, Grid, Section
from rocpr_cli.render.document.titles import Titles
from rocpr_cli.request.measures import MEASURES, alias_title
from rocpr_cli.request.names import AP, AUC, COMPARISON_FIELDS, PREVALENCE, Name
from rocpr_cli.request.points import EVERYTHING, NOTHING, Point
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.prose import listing, plural

_FIELD_MEANINGS = {
    "oob": "on new rows",
    "se": "standard error",
    "run_sd": "standard deviation",
    "mean": "over the slices",
    "weighted_mean": "over the slices, by rows",
    "sd": "across the slices",
    "min": "of the lowest slice",
    "max": "of the highest slice",
    "gap": "highest slice less lowest",
    "slices": "those with a value",
}


def single_result_section(result: Result, evaluation: Evaluation, digits: int) -> Section:
    """Build the section for a report that has one overall result."""
    grids = [_curve_grid(result, evaluation, digits), _point_grid(result, evaluation, digits)]
    titles = Titles.of(evaluation)
    lines = input_lines([result], evaluation.settings, titles)
    return Section(titles.file(result.identity.file), lines, grids)


def _curve_grid(result: Result, evaluation: Evaluation, digits: int) -> Grid:
    """Build the grid of AUC, AP and the extra measures, beside their chance levels."""
    names = [AUC, AP, *extra_names(evaluation)]
    chance = {AUC: 0.5, AP: result.values[PREVALENCE]}
    has_intervals = any(has_interval(evaluation, name) for name in names)
    header = ["", "", "Value"]
    if has_intervals:
        header.append(interval_title(evaluation.settings))
    if result.table.runs:
        header[2] = "Mean"
        header.append("SD")
    rows = []
    for name in names:
        meaning = _FIELD_MEANINGS.get(name.field, name.definition.meaning)
        row = [
            Cell(name_title(name, evaluation.settings), "strong"),
            Cell(meaning, "dim"),
            Cell(formatting.value(result, name, digits), "strong"),
        ]
        if has_intervals:
            row.append(Cell("" if name.field else _interval_text(result, evaluation, name, digits)))
        if result.table.runs:
            sd = name.with_field("run_sd")
            row.append(
                Cell(
                    formatting.value(result, sd, digits)
                    if sd in result.values and not name.field
                    else ""
                )
            )
        row.append(Cell(formatting.decimal(chance[name], digits) if name in chance else "", "dim"))
        rows.append(row)
    return Grid([*header, "Chance"], rows, keys=2)


def _point_grid(result: Result, evaluation: Evaluation, digits: int) -> Grid:
    """Build the grid with a column for each operating point and a row for each measure."""
    settings = evaluation.settings
    points, rows = settings.at, []

    def add_row(title: str, meaning: str, texts: list[str]) -> None:
        """Add a row unless it is empty. One with no title is a dim remark on the row above."""
        if any(texts):
            cells = (Cell(text, "" if title else "dim") for text in texts)
            rows.append([Cell(title, "strong"), Cell(meaning, "dim"), *cells])

    def values(measure: str) -> list[str]:
        return [formatting.value(result, Name(measure, "", point), digits) for point in points]

    def intervals(measure: str) -> list[str]:
        names = (Name(measure, "", point) for point in points)
        return [_interval_text(result, evaluation, name, digits) for name in names]

    for measure in shown_measures(settings):
        meaning = MEASURES[measure].meaning or f"{flag_rule_text(result, settings)} this"
        if (
            measure == "threshold"
            and result.table.runs
            and any(point.is_chosen for point in points)
        ):
            meaning = f"mean of each {settings.run_noun}'s own"
        add_row(measure_title(measure, settings), meaning, values(measure))
        for extreme in (NOTHING, EVERYTHING) if measure == "cost" and shows_cost(settings) else ():
            cost = formatting.value(result, Name("cost", "", extreme), digits)
            add_row("", f"  of flagging {extreme}", [cost] * len(points))
        add_row("", f"  {interval_title(settings)}", intervals(measure))
        tuned = [_tuning_text(result.points[point], measure, point, digits) for point in points]
        add_row("", "  on the tuning file", tuned)
        if measure == "threshold" and settings.logits:
            probabilities = [formatting.probability_at(result, point, digits) for point in points]
            add_row("", "  as a probability", probabilities)
    for meaning, flagged, unflagged in (
        ("positives flagged / missed", "tp", "fn"),
        ("negatives flagged / passed", "fp", "tn"),
    ):
        pairs = zip(values(flagged), values(unflagged), strict=True)
        add_row(f"{flagged} / {unflagged}".upper(), meaning, [" / ".join(pair) for pair in pairs])
        if settings.reweighted:
            unweighted = [_unweighted_counts(result.points[point], flagged) for point in points]
            add_row("", "  in unweighted rows", unweighted)
        for cell in (flagged, unflagged):
            add_row("", f"  {cell.upper()} interval", intervals(cell))
    return Grid(["", "", *(point.title for point in points)], rows, keys=2)


def interval_title(settings: Settings) -> str:
    """Return the heading of a column of intervals: "95% interval"."""
    return f"{100 * settings.confidence:g}% interval"


def measure_title(measure: str, settings: Settings) -> str:
    """Return the heading for a measure, in the user's own word if they gave one: "PPV"."""
    word = settings.word_for(measure)
    return MEASURES[measure].title if word == measure else alias_title(word)


def name_title(name: Name, settings: Settings) -> str:
    """Return the heading for a name: "AUC", or with a field or point, as typed: "auc.se"."""
    if name.point is None and not name.field:
        return measure_title(name.measure, settings)
    return str(name._replace(measure=settings.word_for(name.measure)))


def has_interval(evaluation: Evaluation, name: Name) -> bool:
    """Return whether a confidence interval was computed for `name`."""
    return name.estimate in evaluation.plan.reported_intervals


def extra_names(evaluation: Evaluation) -> list[Name]:
    """Return the names from --measure that no standard grid of the report already shows."""
    settings, names = evaluation.settings, []
    for name in settings.measure:
        is_always_shown = name.definition.kind in ("identity", "size") and not name.is_summary
        if is_always_shown or name.field in COMPARISON_FIELDS:
            continue
        shown = (
            name
            if name.field in ("se", "oob")
            or name.is_summary
            or (name.field == "run_sd" and name.point in settings.at)
            else name.estimate
        )
        if shown.is_of_whole_model and not shown.field and evaluation.results.whole_models:
            continue
        is_in_point_grid = name.definition.kind == "point" and name.point in settings.at
        if shown.field or not (is_in_point_grid or shown in (AUC, AP)):
            names.append(shown)
    return list(dict.fromkeys(names))


def have_same_rows(results: Sequence[Result]) -> bool:
    """Return whether the results have the same rows, to judge by each class's sums."""
    return len({(result.totals.pos, result.totals.neg) for result in results if result.totals}) == 1


def shown_measures(settings: Settings) -> list[str]:
    """Return the measures to show at each operating point, with FPR after recall.

    FPR and any cost are added only here, as the columns of CSV and JSON are fixed.
    """
    measures = [measure for measure in point_measures(settings) if measure != "fpr"]
    measures.insert(measures.index("recall") + 1, "fpr")
    return list(dict.fromkeys([*measures, "cost"])) if shows_cost(settings) else measures


def flag_rule_text(result: Result, settings: Settings) -> str:
    """Return the words that go before a threshold: "flag a score >="."""
    score = "log-odds" if settings.logits else "score"
    return f"flag a {score} {'<=' if result.provenance.lower_is_positive else '>='}"


def input_lines(results: Sequence[Result], settings: Settings, titles: Titles) -> list[str]:
    """Describe how the input was read: the columns, the class sizes and the options in force.

    The first line is like "Label: y (positive: 1). Score: risk (higher means positive)."
    """

    def list_distinct(text_of: Callable[[Result], str]) -> str:
        texts = (text_of(result) for result in results if not result.table.is_average)
        return listing(dict.fromkeys(texts), 3)

    def score_of(result: Result) -> str:
        class_set = result.provenance.class_set
        return titles.column(class_set.name if class_set else result.identity.score)

    first = results[0]
    positive = list_distinct(lambda result: result.provenance.positive)
    has_one_label = len({result.provenance.label for result in results}) == 1
    if has_one_label and all(result.provenance.is_in_class_set for result in results):
        positive = "each class in turn"
    negatives = first.provenance.negative if len(results) == 1 else None
    if negatives and len(spellings := negatives.spellings()) > 1:
        positive += f"; negative: {listing(spellings, 4)}"
    lower_is_positive = [result for result in results if result.provenance.lower_is_positive]
    direction = "lower" if len(lower_is_positive) == len(results) else "higher"
    if 0 < len(lower_is_positive) < len(results):
        models = listing(titles.model(result.identity) for result in lower_is_positive)
        direction = f"lower in {models}, else higher,"
    if settings.logits:
        direction = f"log-odds; {direction}"
    if settings.predicted and positive != CORRECT:
        predicted = first.provenance.non_score_columns.predicted
        direction = f"confidence in {predicted}, turned so that {direction}"
    label = list_distinct(lambda result: result.provenance.label)
    lines = [
        f"Label: {label} (positive: {positive})."
        f" Score: {list_distinct(score_of)} ({direction} means positive)."
    ]
    if have_same_rows(results):
        lines.append(_sizes_line(first))
    if runs := formatting.run_count(results, settings):
        remark = ", so TP and the like are per fold" if settings.folds else " of the same rows"
        lines.append(f"Each value is the mean over {runs}{remark}.")
    notes = list(dict.fromkeys(note for result in results for note in result.provenance.notes))
    if notes:
        lines.append(f"Input: {listing(notes, 6)}.")
    return lines + _settings_lines(first, settings)


def _sizes_line(result: Result) -> str:
    """Return a line like "569 rows: 212 positive, 357 negative. Prevalence 37.3%"."""
    rows, positives, negatives, dropped = (
        result.values[Name(measure)] for measure in ("rows", "positives", "negatives", "dropped")
    )
    dropped_note = f", {formatting.count(dropped)} dropped" if dropped else ""
    is_weighted = result.totals and (result.totals.weighted or result.totals.rescaled)
    return (
        f"{plural(rows, 'row')}: {formatting.count(positives)} positive,"
        f" {formatting.count(negatives)} negative{dropped_note}."
        f" {'Weighted prevalence' if is_weighted else 'Prevalence'}"
        f" {formatting.percent(result.values[PREVALENCE])}."
    )


def _settings_lines(result: Result, settings: Settings) -> list[str]:
    """Return a line on the weights, tuning and interval method, or none if all are the defaults."""
    weight, counts, cluster, _ = result.provenance.non_score_columns
    phrases = (
        (weight, f"weighted by {weight}"),
        (counts, f"the column {counts} says how many rows each line stands for"),
        (
            settings.prevalence,
            f"negatives reweighted to {formatting.percent(settings.prevalence or 0)} prevalence",
        ),
        (settings.tune_on, f"thresholds chosen on {settings.tune_on}"),
        (cluster, f"clustered by {cluster}"),
        (
            settings.interval_style.resamples_all,
            f"{settings.resamples:,} resamples, seed {settings.seed}",
        ),
    )
    text = "; ".join(phrase for applies, phrase in phrases if applies)
    return [f"{text[0].upper()}{text[1:]}."] if text else []


def _interval_text(result: Result, evaluation: Evaluation, name: Name, digits: int) -> str:
    return formatting.interval_text(result, name, digits) if has_interval(evaluation, name) else ""


def _tuning_text(operating: OperatingPoint, measure: str, point: Point, digits: int) -> str:
    """Format a measure on the tuning file, or return "" if the point does not aim at it."""
    is_aim = measure in point.definition.aims or point.kind == f"max_{measure}"
    if not (operating.tuned and is_aim):
        return ""
    return formatting.decimal(operating.tuned.value(measure), digits)


def _unweighted_counts(operating: OperatingPoint, cell: str) -> str:
    """Format the rows flagged and not flagged, "203 / 9": positives if `cell` is "tp"."""
    chosen, totals = operating.chosen, operating.totals
    if not chosen.exists:
        return formatting.UNDEFINED_TEXT
    flagged, total = (chosen.pos, totals.pos) if cell == "tp" else (chosen.neg, totals.neg)
    return f"{formatting.count(flagged.rows)} / {formatting.count(total.rows - flagged.rows)}"
