"""The report for a pull request or a step summary: failures first, and small enough to post."""

import re

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.render.common import words
from rocpr_cli.render.document.model import Cell, Grid, Section
from rocpr_cli.render.document.sections import (
    check_section,
    error_section,
    explanation,
    result_sections,
    title_section,
)
from rocpr_cli.render.document.warning_lines import warning_lines

MOST_BYTES = 60_000  # a GitHub comment holds 65,536 characters
_LONGEST_TEXT = 400
_MARKUP = re.compile(r"[\\`*\[\]|~$!]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?=\s|-|=|$)")
# A word joiner stops GitHub from making a mention, an issue link, an emoji or a URL of the text.
_LINKING = re.compile(
    r"(?<!\w)@(?=\w)|#(?=\w)|:(?=//|[\w+-]+:)|(?<=www)\.|@(?=[\w-]+\.[a-z]{2,}\b)"
)


def escape(text: str) -> str:
    if len(text) > _LONGEST_TEXT:
        text = text[:_LONGEST_TEXT] + "..."
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = _MARKUP.sub(r"\\\g<0>", text)
    return re.sub(r"^#", r"\\#", _LINKING.sub(r"\g<0>&#8288;", text))


def _cell(cell: Cell) -> str:
    text = cell.text if cell.text == words.DASH else escape(cell.text.strip())
    return f"**{text}**" if text and cell.tone in ("strong", "bad") else text


def _table(grid: Grid) -> str:
    rules = [":--" if grid.is_words(c) else "--:" for c in range(len(grid.header))]
    rows = [list(map(escape, grid.header)), rules, *(list(map(_cell, row)) for row in grid.rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _blocks(section: Section) -> list[str]:
    blocks = [f"### {escape(section.title)}" if section.title else ""]
    blocks.append("\n".join(f"- {escape(line)}" for line in section.lines))
    return list(filter(None, (*blocks, *map(_table, section.grids), escape(section.footer))))


def render(evaluation: Evaluation, digits: int) -> str:
    """Shows fewer and fewer rows of each table until the report is small enough."""
    warnings = warning_lines(evaluation)
    for most in (50, 20, 8, 3):
        sections = [
            *title_section(evaluation),
            *error_section(evaluation, most),
            *check_section(evaluation, digits, most),
            *result_sections(evaluation, digits, most),
            *explanation(evaluation, digits),
        ]
        if warnings:
            sections.append(Section("Warnings", warnings[:most], []))
        text = "\n\n".join(block for section in sections for block in _blocks(section)) + "\n"
        if len(text.encode()) <= MOST_BYTES:
            return text
    kept = text.encode()[: MOST_BYTES - 100].rpartition(b"\n")[0].decode()
    return f"{kept}\n\nThe rest is left out for length; `-f json` has everything.\n"
