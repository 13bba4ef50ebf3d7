"""Render a report in a format given by name, importing only that format's module."""

from collections.abc import Iterable, Iterator
from pkgutil import resolve_name

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.request.outputs import FORMATS


def render_report(evaluation: Evaluation, format_name: str, digits: int) -> str:
    """Return the whole report as text."""
    return "".join(_render_chunks(evaluation, format_name, digits))


def report_bytes(evaluation: Evaluation, format_name: str, digits: int) -> Iterator[bytes]:
    """Yield the report as chunks of UTF-8, so that a large one is never all in memory."""
    for chunk in _render_chunks(evaluation, format_name, digits):
        yield chunk.encode(errors="backslashreplace")  # a file's name need not be valid Unicode


def _render_chunks(evaluation: Evaluation, format_name: str, digits: int) -> Iterable[str]:
    """Call the format's function, which may return one string or an iterator of them."""
    render = resolve_name(f"rocpr_cli.render.formats.{FORMATS[format_name].function}")
    text: str | Iterable[str] = render(evaluation, digits)
    return [text] if isinstance(text, str) else text
