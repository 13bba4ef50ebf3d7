"""The HTML report, as one file with its style, script and data inside."""

import json
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from math import ceil, floor, isnan
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, FunctionLoader, StrictUndefined, Template

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.result import Result, ResultTable
from rocpr_cli.render.common import geometry, words
from rocpr_cli.render.common.geometry import MOST_CLASSES, of_classes
from rocpr_cli.render.document import sections
from rocpr_cli.render.document.model import Cell, Link, Section
from rocpr_cli.render.document.slices import listed_slices, sliced_by, verdict_on_slices
from rocpr_cli.render.document.titles import Titles, slice_values
from rocpr_cli.render.document.warning_lines import warning_lines
from rocpr_cli.render.formats.html_curves import Explorer
from rocpr_cli.request.names import AUC
from rocpr_cli.support.prose import printable
from rocpr_cli.support.version import VERSION

_MOST_MODELS, _MOST_SLICES = 4, 30
_FIELDS = ("", "low", "high", "baseline")
_SHADES = 8

MOST_BYTES = 1_000_000
# The rows of a table and the positions of all curves, less and less until the page is that small.
_SIZES = ((200, 18_000), (200, 9000), (40, 6000), (8, 3000))
_SCRIPTS = ("numbers.js", "charts.js", "comparison.js", "explorer.js", "tables.js")
_NOTEBOOK_ROWS = 24


class SliceDot(NamedTuple):
    """One slice's line in the chart."""

    name: Cell
    has_failed: bool
    value: str
    places: dict[str, str]  # along the axis, for each of the AUC's fields that has a value


class SliceChart(NamedTuple):
    """One model's slices, along one axis of AUC."""

    title: str
    dots: list[SliceDot]
    ends: tuple[str, str]
    overall: str  # the place of the AUC of all rows, unless those are of several models
    left_out: int


class HeatMap(NamedTuple):
    """True against highest-scoring class."""

    title: str
    columns: list[str]
    rows: list[tuple[str, list[tuple[str, int]]]]  # each cell has its count and its shade
    classes: int
    top: str


def slice_charts(evaluation: Evaluation, digits: int) -> list[SliceChart]:
    sliced = geometry.sliced_tables(evaluation.results)
    sliced.sort(key=lambda pair: not evaluation.checks.failed_rows(pair[0]).any())
    return [
        _slice_chart(table, overall, evaluation, digits)
        for table, overall in sliced[:_MOST_MODELS]
        if not np.isnan(table.values[AUC]).all()
    ]


def _slice_chart(
    table: ResultTable, overall: ResultTable, evaluation: Evaluation, digits: int
) -> SliceChart:
    has_failed = evaluation.checks.failed_rows(table)
    is_worse = verdict_on_slices(table, evaluation.settings)[1]
    rows = listed_slices(table, has_failed, is_worse, _MOST_SLICES)
    results = [Result(table, row) for row in rows if row is not None]
    numbers = np.array(
        [[r.values.get(AUC.with_field(f), np.nan) for f in _FIELDS] for r in results]
    )
    whole = overall.values[AUC].item()
    every = np.append(numbers, whole).clip(0, 1)
    high = max(ceil(20 * np.nanmax(every)), 1) / 20
    low = min(floor(20 * np.nanmin(every)) / 20, high - 0.05)

    def place(auc: float) -> str:
        return f"{100 * np.clip((auc - low) / (high - low), 0, 1):.1f}%"

    dots = [
        SliceDot(
            Cell(printable(slice_values(result)), link=Link(result.identity)),
            has_failed[result.row],
            words.value(result, AUC, digits),
            {f or "value": place(n) for f, n in zip(_FIELDS, own, strict=True) if not isnan(n)},
        )
        for result, own in zip(results, numbers.tolist(), strict=True)
    ]
    titles = Titles.of(evaluation)
    subject = "" if titles.is_only_model else f"{titles.model(table.identity)}: "
    title = printable(f"{subject}AUC by {sliced_by(table)}")
    line = "" if overall.pools_models else place(whole)
    return SliceChart(title, dots, (f"{low:g}", f"{high:g}"), line, len(table) - len(dots))


def heat_maps(evaluation: Evaluation) -> list[HeatMap]:
    titles, maps = Titles.of(evaluation), []
    for model in evaluation.results.whole_models[:_MOST_MODELS]:
        assert model.table.confusion is not None
        matrix = of_classes(titles.whole_model(model.identity), model, MOST_CLASSES)
        counts = [[words.count(n) if n else "" for n in row] for row in matrix.cells.tolist()]
        shades = np.ceil(matrix.shares * _SHADES).astype(int).tolist()
        rows = [
            (printable(name), list(zip(*cells, strict=True)))
            for name, *cells in zip(matrix.rows, counts, shades, strict=True)
        ]
        columns = list(map(printable, matrix.columns))
        classes = len(model.table.confusion.classes)
        maps.append(
            HeatMap(printable(matrix.title), columns, rows, classes, f"{words.top(model)}-scoring")
        )
    return maps


def _read(name: str) -> str:
    return (files("rocpr_cli.render.formats") / "page" / name).read_text("utf-8")


def _template(name: str) -> Template:
    return Environment(
        loader=FunctionLoader(_read),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=StrictUndefined,
    ).get_template(name)


def _digest(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


def _warning_section(evaluation: Evaluation, most: int) -> list[Section]:
    lines = warning_lines(evaluation)
    footer = f"{len(lines) - most:,} more; -f json lists all." if len(lines) > most else ""
    return [Section("Warnings", lines[:most], [], footer)] if lines else []


def render(evaluation: Evaluation, digits: int) -> str:
    style = _read("report.css")
    script = "\n".join(('"use strict";', *map(_read, _SCRIPTS)))
    title = evaluation.presentation.title
    explorer = Explorer(evaluation, digits)
    template = _template("report.html")
    fixed = {
        "heading": "rocpr report" if title is None else printable(title),
        "passed": evaluation.passed if evaluation.checks or evaluation.errors else None,
        "anchor": explorer.anchor,
        "reading": explorer.reading(),
        "left_out": explorer.left_out,
        "settings": evaluation.settings,
        "explanation": sections.explanation(evaluation, digits),
        "slice_charts": slice_charts(evaluation, digits),
        "heat_maps": heat_maps(evaluation),
        "style": style,
        "script": script,
        "policy": f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}",
        "version": VERSION,
    }
    for most, positions in _SIZES:
        results = sections.result_sections(evaluation, digits, most)
        curves = explorer.curves(positions)
        data = json.dumps(
            {"digits": digits, "curves": curves}, separators=(",", ":"), allow_nan=False
        )
        text = template.render(
            fixed,
            title=printable(title or "")
            or f"rocpr: {results[0].title if results else 'no results'}",
            before=[
                *sections.error_section(evaluation, most),
                *sections.failure_section(evaluation, digits, most),
                *results[:1],
                *_warning_section(evaluation, most),
            ],
            after=results[1:],
            passes=sections.pass_section(evaluation, digits, most),
            curves=curves,
            data=data.replace("<", "\\u003c"),
        )
        if len(text.encode(errors="replace")) < MOST_BYTES:
            break
    return text + "\n"


def tables(evaluation: Evaluation, digits: int) -> str:
    """What the terminal shows, with the warnings, and with no script."""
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
