"""The interactive report, as one file with its style, script and data inside; and its tables
alone, for a notebook."""

import json
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, FunctionLoader, StrictUndefined, Template

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.render.document import sections
from rocpr_cli.render.document.model import Section
from rocpr_cli.render.document.warning_lines import warning_lines
from rocpr_cli.render.formats.html_curves import Explorer
from rocpr_cli.render.formats.html_views import heat_maps, slice_charts
from rocpr_cli.support.prose import printable
from rocpr_cli.support.version import VERSION

MOST_BYTES = 1_000_000
# The rows of a table and the positions of all curves, less and less until the page is that small.
_SIZES = ((200, 18_000), (200, 9000), (40, 6000), (8, 3000))
_SCRIPTS = ("numbers.js", "charts.js", "comparison.js", "explorer.js", "tables.js")
_NOTEBOOK_ROWS = 24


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
