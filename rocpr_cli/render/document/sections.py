"""The whole report for people, as a list of sections."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from rocpr_cli.analysis import gates
from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.plan import compared
from rocpr_cli.analysis.result import Result
from rocpr_cli.render.common import words
from rocpr_cli.render.document import summary
from rocpr_cli.render.document.classes import class_section, is_telling
from rocpr_cli.render.document.model import Cell, Grid, Link, Section, Tone
from rocpr_cli.render.document.rankings import ALL_LISTED, FAIL, Lister, grid_of
from rocpr_cli.render.document.slices import slice_section
from rocpr_cli.render.document.titles import Titles
from rocpr_cli.render.document.warning_lines import error_lines
from rocpr_cli.request.names import AUC, TOP1, Name
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.support.prose import listing, plural

_TONES: dict[str, Tone] = {
    gates.BETTER: "good",
    gates.WORSE: "bad",
    gates.UNDEFINED: "bad",
    gates.UNRESOLVED: "bad",
}
_SLICED_MODELS = 8
_MOST_REASONS = 3
_FLATTERING_ROWS = 200  # of the rarer class; at that size, J is about 0.02 too high


def title_section(evaluation: Evaluation) -> list[Section]:
    title = evaluation.presentation.title
    return [Section(title, [], []).safe()] if title else []


def explanation(evaluation: Evaluation, digits: int) -> list[Section]:
    if not evaluation.presentation.explain:
        return []
    from rocpr_cli.render.document.explanation import explanation_sections

    return [section.safe() for section in explanation_sections(evaluation, digits)]


def result_sections(evaluation: Evaluation, digits: int, most: int) -> list[Section]:
    """`most` limits the rows of any one grid."""
    overall = evaluation.results.overall
    if not overall:
        return []
    lister = Lister(evaluation, digits, most)
    if all(result.table.pools_models for result in overall):
        sections = [_stack_section(lister)]
    elif len(overall) == 1:
        sections = [summary.single(overall[0], evaluation, digits)]
    elif any(result.provenance.is_one_of_classes for result in overall):
        sections = [class_section(lister)]
    else:
        sections = [lister.leaderboard(overall)]
    if evaluation.presentation.title == "":
        sections[0] = sections[0]._replace(title="")
    sliced = [table for table in evaluation.results.tables if table.is_slices]
    sliced.sort(key=lambda t: (not t.is_average, not evaluation.checks.failed_rows(t).any()))
    shown = sliced[: min(_SLICED_MODELS, most)]
    sections += [slice_section(lister, table) for table in shown]
    if unshown := len(sliced) - len(shown):
        line = f"The slices of {unshown:,} more are not shown; {ALL_LISTED}."
        sections.append(Section("", [line], []))
    if _flatters(evaluation):
        line = "A threshold chosen on few rows flatters them; use --tune-on, or see -m j.oob."
        sections.append(Section("", [], [], line))
    if evaluation.settings.compares:
        sections.append(_comparison(evaluation, digits, most))
    return [section.safe() for section in sections]


def _stack_section(lister: Lister) -> Section:
    """In place of overall results that pool several models. Summaries of the slices still hold."""
    overall = lister.evaluation.results.overall
    lines = summary.reading_lines(overall, lister.settings, lister.titles)
    lines.append("The slices score the same rows, so there is no value over all rows.")
    names = [name for name in summary.other_names(lister.evaluation) if name.is_summary]
    columns = [column for name in names for column in lister.columns(name)]
    grid = grid_of(
        "Model", overall[: lister.most], lambda one: lister.titles.model(one.identity), columns
    )
    return Section(lister.heading, lines, [grid] if names else [])


def _flatters(evaluation: Evaluation) -> bool:
    """Whether some threshold was chosen on few rows, and is reported on the same."""
    settings = evaluation.settings
    if settings.tune_on or all(point.kind in ("number", "top") for point in settings.at):
        return False
    return any(
        (np.minimum(totals.pos.effective_rows, totals.neg.effective_rows) < _FLATTERING_ROWS).any()
        for table in evaluation.results.tables
        if (totals := table.totals) and not (table.is_slices and settings.shared_threshold)
    )


def _comparison(evaluation: Evaluation, digits: int, most: int) -> Section:
    settings, results = evaluation.settings, evaluation.results
    is_tested = settings.interval != "none"
    header = ["Baseline", "Change"]
    if is_tested:
        header += summary.interval_title(settings), "p", ""
    worded = frozenset([len(header)] if is_tested else [])

    def row(title: Cell, result: Result, name: Name) -> list[Cell]:
        def field(which: str) -> Cell:
            return Cell(words.value(result, name.with_field(which), digits))

        cells = [title, field("baseline"), field("delta")]
        if is_tested:
            span = words.span(result, name, digits, ("delta_low", "delta_high"))
            verdict = gates.verdicts(result.values, name, evaluation.plan).item()
            cells += Cell(span, "dim"), field("p_holm"), Cell(verdict, _TONES.get(verdict, ""))
        return cells

    titles = Titles.of(evaluation)
    title = _comparison_title(evaluation, titles)
    names = [name for name in compared(settings) if results.having(name)]
    if len(results) == 1:
        rows = [row(Cell(summary.name_title(name)), results[0], name) for name in names]
        return Section(title, [], [Grid(["", *header], rows, 1, worded)])
    grids = []
    if len(results.having(TOP1)) == 1 and not settings.baseline_slice:
        (model,) = results.whole_models
        of_model = [name for name in names if name.is_of_whole_model and is_telling(name, model)]
        rows = [row(Cell(summary.name_title(name)), model, name) for name in of_model]
        grids.append(Grid(["Whole model", *header], rows, 1, worded))
        names = [name for name in names if not name.is_of_whole_model]
    has_failed = np.concatenate(list(map(evaluation.checks.failed_rows, results.tables)))
    is_hidden = results.mask(
        lambda table: (
            table.pools_models or (settings.against_best and table.provenance.is_own_baseline)
        )
    )
    for name in sorted(names, key=lambda name: not name.is_of_whole_model):
        places = results.places_of(name.with_field("delta"))
        places = places[~is_hidden[places]]
        if not len(places):
            continue
        if len(places) > most:
            places = _worst(name, places, evaluation)[:most]
        places = places[np.argsort(~has_failed[places], kind="stable")]
        shown = map(results.__getitem__, places.tolist())
        rows = [row(_subject(result, titles, name), result, name) for result in shown]
        grids.append(Grid([summary.name_title(name), *header], rows, 1, worded))
    notes = []
    if is_tested:
        notes.append("p is Holm-adjusted over each measure's comparisons; the intervals are not.")
    if settings.against_best and is_tested:
        slices = " in every slice" if settings.by else ""
        notes[-1] = f"p allows for every pair of models{slices}; the intervals do not."
    if (count := len(results.places_of(AUC.with_field("delta")))) > most:
        notes.append(f"The {most} worst of {count:,} are shown; {ALL_LISTED}.")
    return Section(title, [], grids, " ".join(notes))


def _subject(result: Result, titles: Titles, name: Name) -> Cell:
    link = Link(result.identity, name.operating_point)
    return Cell(titles.full(result.identity), "", titles.short(result), link)


def _comparison_title(evaluation: Evaluation, titles: Titles) -> str:
    settings, results = evaluation.settings, evaluation.results
    baselines = (titles.baseline(table) for table in results.tables if not table.is_average)
    named = listing(dict.fromkeys(baselines), 1 if results.whole_models else 2)
    if settings.baseline_slice:
        return f"Against {named}"
    return f"Against the {'best' if settings.against_best else 'baseline'}: {named}"


def _worst(name: Name, places: Array, evaluation: Evaluation) -> Array:
    """Those that are clearly worse come first, models before slices, and then by their loss."""
    results = evaluation.results
    gains = results.numbers(name.with_field("delta")) * (name.about.better or 1)
    is_slice = results.mask(lambda table: table.is_slices)
    is_worse = np.zeros(len(results), bool)
    if evaluation.settings.interval != "none":
        p_holm = results.numbers(name.with_field("p_holm"))
        is_worse = (gains < 0) & (p_holm < gates.significance(evaluation.settings))
    worst: Array = places[np.lexsort((gains[places], is_slice[places], ~is_worse[places]))]
    return worst


def check_section(evaluation: Evaluation, digits: int, most: int) -> list[Section]:
    """Every check, with the failures first."""
    checks = chain(*map(evaluation.checks.those_that, (False, True)))
    return _checks(evaluation, checks, len(evaluation.checks), digits, most)


def failure_section(evaluation: Evaluation, digits: int, most: int) -> list[Section]:
    checks = evaluation.checks
    return _checks(evaluation, checks.those_that(passed=False), checks.failures, digits, most)


def pass_section(evaluation: Evaluation, digits: int, most: int) -> list[Section]:
    checks = evaluation.checks
    count = len(checks) - checks.failures
    sections = _checks(evaluation, checks.those_that(passed=True), count, digits, most)
    return [section._replace(title=f"{plural(count, 'check')} passed") for section in sections]


def _checks(
    evaluation: Evaluation, listed: Iterator[gates.Check], count: int, digits: int, most: int
) -> list[Section]:
    if not count:
        return []
    titles, has_subjects = Titles.of(evaluation), len(evaluation.results) > 1
    header = ["", "Check", "Result"] if has_subjects else ["", "Check"]
    rows, reasons = [], []
    for check in islice(listed, most):
        reasons += [f"Blocked: {check.reason}."] if check.reason else []
        is_matched = check.verdict != gates.NO_RESULT
        subject = _subject(check.result, titles, check.name) if is_matched else Cell("")
        row = [Cell("pass", "good") if check.passed else Cell(FAIL, "bad")]
        row += (
            [Cell(check.gate), subject] if has_subjects else [Cell(check.gate, link=subject.link)]
        )
        rows.append([*row, Cell(words.check_value(check, digits), "" if check.passed else "bad")])
    failures, counted = evaluation.checks.failures, plural(len(evaluation.checks), "check")
    title = f"{failures:,} of {counted} failed" if failures else f"{counted} passed"
    notes = list(dict.fromkeys(reasons))[:_MOST_REASONS]
    if count > most:
        notes.append(f"{count - most:,} more are not shown; -f json and -f junit list all.")
    grid = Grid([*header, "Value"], rows, len(header), frozenset([len(header)]))
    return [Section(title, [], [grid], " ".join(notes)).safe()]


def error_section(evaluation: Evaluation, most: int) -> list[Section]:
    if not evaluation.errors:
        return []
    lines = error_lines(evaluation)
    footer = f"{len(lines) - most:,} more; -f json lists all." if len(lines) > most else ""
    title = f"{plural(len(evaluation.errors), 'file')} could not be scored"
    return [Section(title, lines[:most], [], footer).safe()]
