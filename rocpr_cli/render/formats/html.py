"""The HTML report, as one file with its style, script and data inside; and the notebook view.

The Jinja templates, style and scripts are in `page/`. `html_curves.py` makes the scripts' data.
"""

import json
from base64 import b64encode
from functools import cache, partial
from hashlib import sha256
from importlib.resources import files
from math import ceil, floor, isnan
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, FunctionLoader, StrictUndefined, Template

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.plan import EXPLORER_CURVES
from rocpr_cli.analysis.result import Result, ResultTable
from rocpr_cli.render.common import formatting, geometry
from rocpr_cli.render.common.formatting import shorten, text_width
from rocpr_cli.render.common.geometry import MAX_MATRIX_CLASSES, ConfusionMatrix, confusion_matrix
from rocpr_cli.render.document import sections
from rocpr_cli.render.document.model import Cell, Link, Section
from rocpr_cli.render.document.slices import (
    choose_slice_rows,
    slice_columns_title,
    verdict_on_slices,
)
from rocpr_cli.render.document.titles import Titles, slice_values
from rocpr_cli.render.document.warning_lines import warning_lines
from rocpr_cli.render.formats.html_curves import MAX_NAME_WIDTH, Explorer
from rocpr_cli.request.names import AUC
from rocpr_cli.support.prose import printable
from rocpr_cli.support.version import VERSION

_MAX_MODELS, _MAX_SLICES = 4, 30
_AUC_FIELDS = ("", "low", "high", "baseline")
_SHADES = 8

_MAX_BYTES = 1_000_000
# Rows in a table, curves, and thresholds over all curves: tried in turn until the page is small.
_SIZE_LIMITS = (
    (200, EXPLORER_CURVES, 18_000),
    (200, EXPLORER_CURVES, 9000),
    (200, 48, 9000),
    (40, 48, 6000),
    (8, 24, 3000),
)
_MAX_LINE_WIDTH = 2000  # letters in a paragraph
_MAX_HEADING_LETTERS = 90  # in a row of class names; with more, the columns are numbered
_SCRIPTS = ("numbers.js", "charts.js", "comparison.js", "explorer.js", "tables.js")
_NOTEBOOK_ROWS = 24


class SliceDot(NamedTuple):
    """One row of a `SliceChart`: a slice's AUC, with its interval and baseline."""

    name: Cell
    has_failed: bool
    value: str
    positions: dict[str, str]  # percentages along the axis, for "value", "low", "high", "baseline"


class SliceChart(NamedTuple):
    """A dot plot of the AUC of each of one model's slices."""

    title: str
    dots: list[SliceDot]
    axis_ends: tuple[str, str]
    overall: str  # the position of the AUC of all rows; empty if those mix several models
    left_out: int  # the number of slices that are not drawn


class HeatMap(NamedTuple):
    """A multi-class confusion matrix: the true class against the predicted one."""

    title: str
    columns: list[str]
    rows: list[tuple[str, list[tuple[str, int]]]]  # each cell has its count and its shade
    class_count: int  # including those that are not shown
    top: str  # "highest-scoring" or "lowest-scoring"


def render(evaluation: Evaluation, digits: int) -> str:
    """Return the page, with shorter tables and thinner curves if needed to keep it small."""
    style = _read_asset("report.css")
    script = "\n".join(('"use strict";', *map(_read_asset, _SCRIPTS)))
    title = evaluation.presentation.title
    template = _template("report.html")
    policy = (
        f"default-src 'none'; style-src {_policy_hash(style)}; script-src {_policy_hash(script)}"
    )
    context = {
        "heading": "rocpr report" if title is None else printable(title),
        "passed": evaluation.passed if evaluation.checks or evaluation.errors else None,
        "settings": evaluation.settings,
        "explanation": sections.explanation(evaluation, digits),
        "slice_charts": _slice_charts(evaluation, digits),
        "heat_maps": _heat_maps(evaluation),
        "style": style,
        "script": script,
        "policy": policy,
        "version": VERSION,
    }
    explorer_of = cache(partial(Explorer, evaluation, digits))
    for max_rows, max_curves, max_thresholds in _SIZE_LIMITS:
        explorer = explorer_of(max_curves)
        results = sections.result_sections(evaluation, digits, max_rows)
        curves = explorer.curves(max_thresholds)
        data = json.dumps(
            {"digits": digits, "curves": curves}, separators=(",", ":"), allow_nan=False
        )
        text = template.render(
            context,
            title=printable(title or "")
            or f"rocpr: {results[0].title if results else 'no results'}",
            before=[
                *sections.error_section(evaluation, max_rows),
                *sections.failure_section(evaluation, digits, max_rows),
                *results[:1],
                *_warning_section(evaluation, max_rows),
            ],
            after=results[1:],
            passes=sections.pass_section(evaluation, digits, max_rows),
            curves=curves,
            anchor=explorer.anchor,
            reading=explorer.initial_reading(),
            left_out=explorer.left_out,
            data=data.replace("<", "\\u003c"),
        )
        if len(text.encode(errors="replace")) < _MAX_BYTES:
            break
    return text + "\n"


def render_for_notebook(evaluation: Evaluation, digits: int) -> str:
    """Return the terminal report's tables, and the warnings, as HTML with no script."""
    return _template("notebook.html").render(
        parts=[
            *sections.title_section(evaluation),
            *sections.result_sections(evaluation, digits, _NOTEBOOK_ROWS),
            *sections.explanation(evaluation, digits),
            *sections.check_section(evaluation, digits, _NOTEBOOK_ROWS),
            *sections.error_section(evaluation, _NOTEBOOK_ROWS),
            *_warning_section(evaluation, _NOTEBOOK_ROWS),
        ],
        anchor=lambda _: "",
    )


def _slice_charts(evaluation: Evaluation, digits: int) -> list[SliceChart]:
    """Return a chart for each of the first few sliced models, those with a failed gate first."""
    sliced = geometry.sliced_tables(evaluation.results)
    sliced.sort(key=lambda pair: not evaluation.checks.failed_rows(pair[0]).any())
    return [
        _slice_chart(table, overall, evaluation, digits)
        for table, overall in sliced[:_MAX_MODELS]
        if not np.isnan(table.values[AUC]).all()
    ]


def _slice_chart(
    table: ResultTable, overall: ResultTable, evaluation: Evaluation, digits: int
) -> SliceChart:
    """Return the chart of the slices in `table`; `overall` is the same model on all rows."""
    has_failed = evaluation.checks.failed_rows(table)
    is_worse = verdict_on_slices(table, evaluation.settings)[1]
    rows = choose_slice_rows(table, has_failed, is_worse, _MAX_SLICES)
    results = [Result(table, row) for row in rows if row is not None]
    names = [AUC.with_field(field) for field in _AUC_FIELDS]
    aucs_by_slice = np.array(
        [[result.values.get(name, np.nan) for name in names] for result in results]
    )
    overall_auc = overall.values[AUC].item()
    all_aucs = np.append(aucs_by_slice, overall_auc).clip(0, 1)
    # The axis covers every value, and ends at multiples of 0.05.
    high = max(ceil(20 * np.nanmax(all_aucs)), 1) / 20
    low = min(floor(20 * np.nanmin(all_aucs)) / 20, high - 0.05)

    def position(auc: float) -> str:
        return f"{100 * np.clip((auc - low) / (high - low), 0, 1):.1f}%"

    dots = [
        SliceDot(
            Cell(printable(slice_values(result)), link=Link(result.identity)),
            has_failed[result.row],
            formatting.value(result, AUC, digits),
            {
                field or "value": position(auc)
                for field, auc in zip(_AUC_FIELDS, aucs, strict=True)
                if not isnan(auc)
            },
        )
        for result, aucs in zip(results, aucs_by_slice.tolist(), strict=True)
    ]
    titles = Titles.of(evaluation)
    subject = "" if titles.is_only_model else f"{titles.model(table.identity)}: "
    kind = "of the slices found" if table.is_found else f"by {slice_columns_title(table)}"
    title = printable(f"{subject}AUC {kind}")
    overall_position = "" if overall.pools_models else position(overall_auc)
    return SliceChart(
        title, dots, (f"{low:g}", f"{high:g}"), overall_position, len(table) - len(dots)
    )


def _heat_maps(evaluation: Evaluation) -> list[HeatMap]:
    """Return the confusion matrix of each of the first few multi-class models."""
    titles, maps = Titles.of(evaluation), []
    for model in evaluation.results.whole_models[:_MAX_MODELS]:
        assert model.table.confusion is not None
        matrix = confusion_matrix(titles.whole_model(model.identity), model, MAX_MATRIX_CLASSES)
        counts = [
            [formatting.count(count) if count else "" for count in row]
            for row in matrix.cells.tolist()
        ]
        shades = np.ceil(matrix.shares * _SHADES).astype(int).tolist()
        names, columns = _class_headings(matrix)
        rows = [
            (name, list(zip(*cells, strict=True)))
            for name, *cells in zip(names, counts, shades, strict=True)
        ]
        class_count = len(model.table.confusion.classes)
        maps.append(
            HeatMap(
                printable(matrix.title),
                columns,
                rows,
                class_count,
                f"{formatting.top(model)}-scoring",
            )
        )
    return maps


def _class_headings(matrix: ConfusionMatrix) -> tuple[list[str], list[str]]:
    """Return the headings of the rows and the columns. Numbers stand for names that are long."""
    names, columns = (
        [shorten(name, MAX_NAME_WIDTH) for name in texts] for texts in (matrix.rows, matrix.columns)
    )
    if sum(map(text_width, names)) <= _MAX_HEADING_LETTERS and len(set(names)) == len(names):
        return names, columns
    numbers = [f"({number})" for number in range(1, len(names) + 1)]
    numbered = [f"{name} {number}" for name, number in zip(names, numbers, strict=True)]
    return numbered, numbers + columns[len(names) :]


def _read_asset(name: str) -> str:
    return (files("rocpr_cli.render.formats") / "page" / name).read_text("utf-8")


def _template(name: str) -> Template:
    environment = Environment(
        loader=FunctionLoader(_read_asset),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=StrictUndefined,
    )
    environment.filters["as_name"] = partial(shorten, max_width=MAX_NAME_WIDTH)
    environment.filters["as_line"] = partial(shorten, max_width=_MAX_LINE_WIDTH)
    return environment.get_template(name)


def _policy_hash(text: str) -> str:
    """Return the hash by which the Content-Security-Policy allows an inline style or script."""
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


def _warning_section(evaluation: Evaluation, max_lines: int) -> list[Section]:
    lines = warning_lines(evaluation)
    footer = (
        f"{len(lines) - max_lines:,} more; -f json lists all." if len(lines) > max_lines else ""
    )
    return [Section("Warnings", lines[:max_lines], [], footer)] if lines else []
