"""Build the sections of the report, for the terminal, Markdown and HTML to arrange and draw.

Each public function returns a list, which is empty if there is nothing to say. `digits` is the
value of --digits, and `max_rows` limits the rows of any one grid.
"""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from rocpr_cli.analysis import gates
from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.plan import compared
from rocpr_cli.analysis.result import Result, ResultTable
from rocpr_cli.render.common import formatting
from rocpr_cli.render.document import summary
from rocpr_cli.render.document.classes import class_section, is_informative
from rocpr_cli.render.document.found_slices import found_section
from rocpr_cli.render.document.methods import methods_section
from rocpr_cli.render.document.model import Cell, Grid, Link, Section, Tone
from rocpr_cli.render.document.rankings import FAIL, WHERE_TO_SEE_ALL, TableBuilder, results_grid
from rocpr_cli.render.document.runs import run_sections
from rocpr_cli.render.document.slices import slice_section
from rocpr_cli.render.document.titles import Titles
from rocpr_cli.render.document.warning_lines import error_lines
from rocpr_cli.request.names import AUC, TOP1, Name
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.core.sums import Totals
from rocpr_cli.support.prose import listing, plural

_VERDICT_TONES: dict[str, Tone] = {
    gates.BETTER: "good",
    gates.WORSE: "bad",
    gates.UNDEFINED: "bad",
    gates.UNRESOLVED: "bad",
}
_MAX_SLICE_SECTIONS = 8
_MAX_BLOCKED_REASONS = 3
_FEW_ROWS = 200  # of the rarer class; at that size, J is about 0.02 too high


def title_section(evaluation: Evaluation) -> list[Section]:
    """Build a section that holds only the --title."""
    title = evaluation.presentation.title
    return [Section(title, [], []).safe()] if title else []


def explanation(evaluation: Evaluation, digits: int) -> list[Section]:
    """Build the sections of --explain."""
    if not evaluation.presentation.explain:
        return []
    from rocpr_cli.render.document.explanation import explanation_sections

    return [section.safe() for section in explanation_sections(evaluation, digits)]


def result_sections(evaluation: Evaluation, digits: int, max_rows: int) -> list[Section]:
    """Build the sections on the overall results, their slices, and any comparison."""
    overall = evaluation.results.overall
    if not overall:
        return []
    builder = TableBuilder(evaluation, digits, max_rows)
    if all(result.table.pools_models for result in overall):
        sections = [_stacked_section(builder)]
    elif len(overall) == 1:
        sections = [summary.single_result_section(overall[0], evaluation, digits)]
    elif any(result.provenance.is_in_class_set for result in overall):
        sections = [class_section(builder)]
    else:
        sections = [builder.leaderboard(overall)]
    if evaluation.presentation.title == "":
        sections[0] = sections[0]._replace(title="")
    if evaluation.settings.run_columns:
        sections += run_sections(evaluation, digits)

    if evaluation.settings.find_slices:
        sections += _found_sections(builder)

    sliced = [
        table for table in evaluation.results.tables if table.is_by_slice and not table.is_found
    ]
    failed_rows = evaluation.checks.failed_rows
    sliced.sort(key=lambda table: (not table.is_average, not failed_rows(table).any()))
    shown = sliced[: min(_MAX_SLICE_SECTIONS, max_rows)]
    sections += [slice_section(builder, table) for table in shown]
    if unshown := len(sliced) - len(shown):
        line = f"The slices of {unshown:,} more are not shown; {WHERE_TO_SEE_ALL}."
        sections.append(Section("", [line], []))
    if not builder.shows_argmax_instead and _has_optimistic_threshold(evaluation):
        line = "A threshold chosen on few rows flatters the model; use --tune-on, or -m j.oob."
        sections.append(Section("", [], [], line))
    if evaluation.settings.compares and not (
        evaluation.settings.find_slices and evaluation.settings.compares_slices
    ):
        sections.append(_comparison_section(evaluation, digits, max_rows))
    return [section.safe() for section in (*sections, *methods_section(evaluation))]


def _found_sections(builder: TableBuilder) -> list[Section]:
    """Build a section on each model's search for slices, those that found some first."""
    results = builder.evaluation.results
    found = {table.identity: table for table in results.tables if table.is_found}
    searched = sorted(results.overall, key=lambda result: result.identity not in found)
    sections = [
        found_section(builder, result.table, found.get(result.identity))
        for result in searched[:_MAX_SLICE_SECTIONS]
    ]
    if unshown := len(searched) - len(sections):
        sections.append(
            Section("", [f"The slices of {unshown:,} more are not shown; {WHERE_TO_SEE_ALL}."], [])
        )
    return sections


def _stacked_section(builder: TableBuilder) -> Section:
    """Build the first section for when --by tells apart several models of the same rows.

    A value over all rows would mix the models, so only summaries of the slices are shown.
    """
    overall = builder.evaluation.results.overall
    lines = summary.input_lines(overall, builder.settings, builder.titles)
    lines.append("The slices score the same rows, so there is no value over all rows.")
    names = [name for name in summary.extra_names(builder.evaluation) if name.is_summary]
    columns = [column for name in names for column in builder.columns(name)]
    grid = results_grid("Model", overall[: builder.max_rows], builder.model_title, columns)
    return Section(builder.heading, lines, [grid] if names else [])


def _has_optimistic_threshold(evaluation: Evaluation) -> bool:
    """Return whether a threshold was chosen on few rows and is reported on those same rows."""
    settings = evaluation.settings
    if settings.tune_on or all(point.definition.choice in ("", "count") for point in settings.at):
        return False
    return any(
        (np.minimum(totals.pos.effective_rows, totals.neg.effective_rows) < _FEW_ROWS).any()
        for table in evaluation.results.tables
        if (totals := _choosing_totals(table))
        and not (table.is_found or (table.is_by_slice and settings.shared_threshold))
    )


def _choosing_totals(table: ResultTable) -> Totals | None:
    """Return the sums of the rows that chose a threshold, which for folds are those of one."""
    points = table.points.values() if table.runs else ()
    return next((operating.totals for operating in points), table.totals)


def _comparison_section(evaluation: Evaluation, digits: int, max_rows: int) -> Section:
    """Build the section that compares each result with its baseline."""
    settings, results = evaluation.settings, evaluation.results
    is_tested = settings.interval != "none"
    header = ["Baseline", "Change"]
    if is_tested:
        header += summary.interval_title(settings), "p", ""
    text_columns = frozenset([len(header)] if is_tested else [])

    def build_grid(corner: str, rows: list[list[Cell]]) -> Grid:
        # On a narrow terminal, a long name takes a line of its own before a verdict is cut off.
        attached = frozenset(range(2, len(header) + 1))
        return Grid([corner, *header], rows, text_columns=text_columns, attached=attached)

    def build_row(title: Cell, result: Result, name: Name) -> list[Cell]:
        def field_cell(field_name: str) -> Cell:
            return Cell(formatting.value(result, name.with_field(field_name), digits))

        cells = [title, field_cell("baseline"), field_cell("delta")]
        if is_tested:
            interval_text = formatting.interval_text(
                result, name, digits, ("delta_low", "delta_high")
            )
            verdict = gates.verdicts(result.values, name, evaluation.plan).item()
            tone = _VERDICT_TONES.get(verdict, "")
            cells += Cell(interval_text, "dim"), field_cell("p_holm"), Cell(verdict, tone)
        return cells

    titles = Titles.of(evaluation)
    title = _comparison_title(evaluation, titles)
    names = [name for name in compared(settings) if results.restricted_to(name)]
    if len(results) == 1:
        rows = [
            build_row(Cell(summary.name_title(name, settings)), results[0], name) for name in names
        ]
        return Section(title, [], [build_grid("", rows)])
    grids = []
    # The whole-model measures of a single multiclass model share one grid.
    if len(results.restricted_to(TOP1)) == 1 and not settings.baseline_slice:
        (model,) = results.whole_models
        whole_model_names = [
            name for name in names if name.is_of_whole_model and is_informative(name, model)
        ]
        rows = [
            build_row(Cell(summary.name_title(name, settings)), model, name)
            for name in whole_model_names
        ]
        grids.append(build_grid("Whole model", rows))
        names = [name for name in names if not name.is_of_whole_model]
    # A grid for each measure, with a row for each result.
    has_failed = np.concatenate(list(map(evaluation.checks.failed_rows, results.tables)))
    is_hidden = results.mask(
        lambda table: (
            table.pools_models or (settings.against_best and table.provenance.equals_baseline)
        )
    )
    for name in sorted(names, key=lambda name: not name.is_of_whole_model):
        indices = results.indexes_with(name.with_field("delta"))
        indices = indices[~is_hidden[indices]]
        if not len(indices):
            continue
        if len(indices) > max_rows:
            indices = _worst_first(name, indices, evaluation)[:max_rows]
        indices = indices[np.argsort(~has_failed[indices], kind="stable")]
        shown = (results[index] for index in indices.tolist())
        rows = [build_row(_result_cell(result, titles, name), result, name) for result in shown]
        grids.append(build_grid(summary.name_title(name, settings), rows))
    notes = []
    if is_tested:
        notes.append("p is Holm-adjusted over each measure's comparisons; the intervals are not.")
    if settings.against_best and is_tested:
        slices = " in every slice" if settings.by else ""
        notes[-1] = f"p allows for every pair of models{slices}; the intervals do not."
    if (count := len(results.indexes_with(AUC.with_field("delta")))) > max_rows:
        notes.append(f"The {max_rows} worst of {count:,} are shown; {WHERE_TO_SEE_ALL}.")
    return Section(title, [], grids, " ".join(notes))


def _result_cell(result: Result, titles: Titles, name: Name) -> Cell:
    """Return a cell that names a result, and links to its curve at the point of `name`."""
    link = Link(result.identity, name.operating_point)
    return Cell(titles.full(result.identity), short=titles.short(result), link=link)


def _comparison_title(evaluation: Evaluation, titles: Titles) -> str:
    """Return a title like "Against the baseline: score in old.csv"."""
    settings, results = evaluation.settings, evaluation.results
    baselines = (titles.baseline(table) for table in results.tables if not table.is_average)
    named = listing(dict.fromkeys(baselines), 1 if results.whole_models else 2)
    if settings.baseline_slice:
        return f"Against {named}"
    return f"Against the {'best' if settings.against_best else 'baseline'}: {named}"


def _worst_first(name: Name, indices: Array, evaluation: Evaluation) -> Array:
    """Sort indices of results: the clearly worse first, models before slices, then by change."""
    results = evaluation.results
    gains = results.numbers(name.with_field("delta")) * (name.definition.better or 1)
    is_slice = results.mask(lambda table: table.is_by_slice)
    is_worse = np.zeros(len(results), bool)
    if evaluation.settings.interval != "none":
        p_holm = results.numbers(name.with_field("p_holm"))
        is_worse = (gains < 0) & (p_holm < gates.significance_level(evaluation.settings))
    worst: Array = indices[np.lexsort((gains[indices], is_slice[indices], ~is_worse[indices]))]
    return worst


def check_section(evaluation: Evaluation, digits: int, max_rows: int) -> list[Section]:
    """Build the section that lists every check, failures first."""
    checks = evaluation.checks
    failed_first = chain(checks.with_outcome(passed=False), checks.with_outcome(passed=True))
    return _checks_section(evaluation, failed_first, len(checks), digits, max_rows)


def failure_section(evaluation: Evaluation, digits: int, max_rows: int) -> list[Section]:
    """Build the section that lists the failed checks."""
    checks = evaluation.checks
    failed = checks.with_outcome(passed=False)
    return _checks_section(evaluation, failed, checks.failures, digits, max_rows)


def pass_section(evaluation: Evaluation, digits: int, max_rows: int) -> list[Section]:
    """Build the section that lists the passed checks."""
    checks = evaluation.checks
    count = len(checks) - checks.failures
    sections = _checks_section(
        evaluation, checks.with_outcome(passed=True), count, digits, max_rows
    )
    return [section._replace(title=f"{plural(count, 'check')} passed") for section in sections]


def _checks_section(
    evaluation: Evaluation, checks: Iterator[gates.Check], count: int, digits: int, max_rows: int
) -> list[Section]:
    """Build a section from the first `max_rows` of `checks`, which has `count` in all."""
    if not count:
        return []
    titles, has_result_column = Titles.of(evaluation), len(evaluation.results) > 1
    header = ["", "Check", "Result"] if has_result_column else ["", "Check"]
    rows, reasons = [], []
    for check in islice(checks, max_rows):
        if check.reason:
            reasons.append(f"Blocked: {check.reason}.")
        is_matched = check.verdict != gates.NO_RESULT
        subject = _result_cell(check.result, titles, check.name) if is_matched else Cell("")
        row = [Cell("pass", "good") if check.passed else Cell(FAIL, "bad")]
        if has_result_column:
            row += Cell(check.gate), subject
        else:
            row.append(Cell(check.gate, link=subject.link))
        rows.append(
            [*row, Cell(formatting.check_value(check, digits), "" if check.passed else "bad")]
        )
    failures, total_text = evaluation.checks.failures, plural(len(evaluation.checks), "check")
    title = f"{failures:,} of {total_text} failed" if failures else f"{total_text} passed"
    notes = list(dict.fromkeys(reasons))[:_MAX_BLOCKED_REASONS]
    if count > max_rows:
        notes.append(f"{count - max_rows:,} more are not shown; -f json and -f junit list all.")
    grid = Grid([*header, "Value"], rows, len(header), text_columns=frozenset([len(header)]))
    return [Section(title, [], [grid], " ".join(notes)).safe()]


def error_section(evaluation: Evaluation, max_rows: int) -> list[Section]:
    """Build the section on the files of a batch that could not be scored."""
    if not evaluation.errors:
        return []
    lines = error_lines(evaluation)
    footer = f"{len(lines) - max_rows:,} more; -f json lists all." if len(lines) > max_rows else ""
    title = f"{plural(len(evaluation.errors), 'file')} could not be scored"
    return [Section(title, lines[:max_rows], [], footer).safe()]
