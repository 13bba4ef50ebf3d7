"""From the name of a format to the report in that format."""

from collections.abc import Iterable, Iterator
from pkgutil import resolve_name

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.request.outputs import FORMATS


def _pieces(evaluation: Evaluation, format_name: str, digits: int) -> Iterable[str]:
    render = resolve_name(f"rocpr_cli.render.formats.{FORMATS[format_name].function}")
    text: str | Iterable[str] = render(evaluation, digits)
    return [text] if isinstance(text, str) else text


def render_report(evaluation: Evaluation, format_name: str, digits: int) -> str:
    return "".join(_pieces(evaluation, format_name, digits))


def report_bytes(evaluation: Evaluation, format_name: str, digits: int) -> Iterator[bytes]:
    for piece in _pieces(evaluation, format_name, digits):
        yield piece.encode(errors="backslashreplace")  # a file's name need not be valid Unicode
