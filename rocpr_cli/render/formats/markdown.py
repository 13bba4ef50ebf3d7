"""The Markdown report, for a pull request or a CI summary: failures first, and short."""

import re

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.render.common import formatting
from rocpr_cli.render.document.model import Cell, Grid, Section
from rocpr_cli.render.document.sections import (
    check_section,
    error_section,
    explanation,
    result_sections,
    title_section,
)
from rocpr_cli.render.document.warning_lines import warning_lines

_MAX_BYTES = 60_000  # a GitHub comment holds 65,536 characters
_MAX_TEXT_LENGTH = 400
# Characters that Markdown would read as formatting. An underscore inside a word is safe.
_MARKUP = re.compile(r"[\\`*\[\]|~$!]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?=\s|-|=|$)")
# A word joiner stops GitHub from making a mention, an issue link, an emoji or a URL of the text.
_AUTOLINK = re.compile(
    r"(?<!\w)@(?=\w)|#(?=\w)|:(?=//|[\w+-]+:)|(?<=www)\.|@(?=[\w-]+\.[a-z]{2,}\b)"
)


def render(evaluation: Evaluation, digits: int) -> str:
    """Return the report, with fewer rows in each table if that is needed to fit in a comment."""
    warnings = warning_lines(evaluation)
    for max_rows in (50, 20, 8, 3):
        sections = [
            *title_section(evaluation),
            *error_section(evaluation, max_rows),
            *check_section(evaluation, digits, max_rows),
            *result_sections(evaluation, digits, max_rows),
            *explanation(evaluation, digits),
        ]
        if warnings:
            sections.append(Section("Warnings", warnings[:max_rows], []))
        text = "\n\n".join(block for section in sections for block in _blocks(section)) + "\n"
        if len(text.encode()) <= _MAX_BYTES:
            return text
    kept = text.encode()[: _MAX_BYTES - 100].rpartition(b"\n")[0].decode()
    return f"{kept}\n\nThe rest is left out for length; `-f json` has everything.\n"


def _blocks(section: Section) -> list[str]:
    """Return a section's heading, list, tables and footer as Markdown, omitting empty ones."""
    blocks = [f"### {_escape(section.title)}" if section.title else ""]
    blocks.append("\n".join(f"- {_escape(line)}" for line in section.lines))
    blocks += *map(_table, section.grids), _escape(section.footer)
    blocks.append("\n".join(f"    {command}" for command in section.commands))
    return list(filter(None, blocks))


def _table(grid: Grid) -> str:
    alignments = [":--" if grid.is_words(column) else "--:" for column in range(len(grid.header))]
    rows = [
        list(map(_escape, grid.header)),
        alignments,
        *(list(map(_cell, row)) for row in grid.rows),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(cell: Cell) -> str:
    text = cell.text if cell.text == formatting.UNDEFINED_TEXT else _escape(cell.text.strip())
    return f"**{text}**" if text and cell.tone in ("strong", "bad") else text


def _escape(text: str) -> str:
    """Return text that GitHub will show literally, cut short if it is very long."""
    if len(text) > _MAX_TEXT_LENGTH:
        text = text[:_MAX_TEXT_LENGTH] + "..."
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = _MARKUP.sub(r"\\\g<0>", text)
    return re.sub(r"^#", r"\\#", _AUTOLINK.sub(r"\g<0>&#8288;", text))
