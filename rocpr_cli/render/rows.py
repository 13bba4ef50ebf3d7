"""One line a result: `--print` and CSV."""

import csv
import io
import re
from collections.abc import Sequence

from rocpr_cli.analysis.outcome import Outcome
from rocpr_cli.spec.errors import printable
from rocpr_cli.spec.names import Name

_NUMBER = re.compile(r"[+-]?\d*\.?\d+(?:[eE][+-]?\d+)?")


def printed(outcome: Outcome, names: Sequence[Name]) -> str:
    return "".join(
        "\t".join(printable(str(result.value(name))) for name in names) + "\n"
        for result in outcome.results
    )


def inert(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    text = printable(text)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@", "＝", "＋", "－", "＠"))
    return f"'{text}" if is_formula and text != "-" and not _NUMBER.fullmatch(text) else text


def as_csv(outcome: Outcome, digits: int) -> str:
    page = io.StringIO()
    writer = csv.writer(page, lineterminator="\n")
    writer.writerow(map(str, outcome.names))
    for result in outcome.results:
        values = (result.value(name) for name in outcome.names)
        writer.writerow(inert(v) if isinstance(v, str) else v if v == v else "" for v in values)
    return page.getvalue()
