"""The table of report formats. It names the rendering functions, so each loads only when used."""

from typing import NamedTuple


class ReportFormat(NamedTuple):
    """One `--format`: what renders it, and the file names that ask for it."""

    function: str  # `module:function` in render/formats, giving text, whole or in pieces
    extensions: tuple[str, ...]
    has_explorer: bool = False  # embeds curves on which the reader moves the threshold
    is_for_people: bool = False  # so it takes --explain, --title and --name


FORMATS = {
    "table": ReportFormat("terminal:as_text", (".txt",), is_for_people=True),
    "json": ReportFormat("json_report:render", (".json",)),
    "csv": ReportFormat("rows:as_csv", (".csv",)),
    "markdown": ReportFormat("markdown:render", (".md", ".markdown"), is_for_people=True),
    "junit": ReportFormat("junit:render", (".xml",)),
    "html": ReportFormat("html:render", (".html", ".htm"), has_explorer=True, is_for_people=True),
}
FORMAT_BY_EXTENSION = {
    extension: name for name, declared in FORMATS.items() for extension in declared.extensions
}
