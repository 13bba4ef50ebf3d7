"""One line a result: `--print` and CSV."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.analysis.result import ResultTable
from rocpr_cli.inputs.cells.arrays import Array, from_numpy
from rocpr_cli.request.measures import IDENTITY
from rocpr_cli.request.names import ROWS, Name
from rocpr_cli.request.points import spell_threshold
from rocpr_cli.support.prose import printable

_NUMBER = re.compile(r"[+-]?\d*\.?\d+(?:[eE][+-]?\d+)?")
_WORTH_ARROW = 2000  # rows
_ROWS_AT_ONCE = 1 << 14
_LINES_AT_ONCE = 1000


def printed(evaluation: Evaluation, names: Sequence[Name]) -> str:
    return "\n".join([*map("\t".join, _rows(evaluation, names, printable, "nan")), ""])


def inert(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    text = printable(text)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@", "＝", "＋", "－", "＠"))
    return f"'{text}" if is_formula and text != "-" and not _NUMBER.fullmatch(text) else text


def as_csv(evaluation: Evaluation, digits: int) -> Iterator[str]:
    rows = chain(
        [tuple(map(str, evaluation.names))], _rows(evaluation, evaluation.names, inert, "")
    )
    while lot := list(islice(rows, _LINES_AT_ONCE)):
        page = io.StringIO()
        csv.writer(page, lineterminator="\n").writerows(lot)
        yield page.getvalue()


def _rows(
    evaluation: Evaluation, names: Sequence[Name], escape: Callable[[str], str], undefined: str
) -> Iterator[tuple[str, ...]]:
    def texts(table: ResultTable, name: Name, rows: Array) -> list[str]:
        if name.measure == "group":
            return [escape(table.groups[row]) for row in rows.tolist()]
        if name.measure in IDENTITY:
            return [escape(table.identity[IDENTITY.index(name.measure)])] * len(rows)
        values = table.numbers(name)[rows]
        spelt = number_texts(values, table.is_whole(name), undefined)
        if evaluation.settings.logits and name.measure == "threshold" and not name.field:
            signs = (spell_threshold(value, True)[0] == "+" for value in values.tolist())
            return ["+" * sign + text for sign, text in zip(signs, spelt, strict=True)]
        return spelt

    measures = [name for name in names if name.measure not in IDENTITY]
    for table in evaluation.results.tables:
        listed = np.arange(len(table))
        if measures and measures[0] != ROWS:  # which a full report starts with, and all have
            listed = listed[np.any([table.belongs(name) for name in measures], axis=0)]
        for start in range(0, len(listed), _ROWS_AT_ONCE):
            rows = listed[start : start + _ROWS_AT_ONCE]
            yield from zip(*(texts(table, name, rows) for name in names), strict=True)


def number_texts(values: Array, is_whole: bool, undefined: str) -> list[str]:
    """As Python spells them. Arrow finds the same digits seven times faster."""

    def spell(value: float) -> str:
        if value != value:
            return undefined
        return repr(int(value) if is_whole and value.is_integer() else value)

    if len(values) < _WORTH_ARROW:
        return list(map(spell, values.tolist()))
    texts: list[str] = from_numpy(values).cast(pa.string()).to_pylist()
    # The two differ on exponents, and on the `.0` of a float that is whole.
    is_alike = (
        (abs(values) >= 1e-4) & (abs(values) < 1e9) & (is_whole | (values != np.floor(values)))
    )
    for row in np.flatnonzero(~is_alike).tolist():
        texts[row] = spell(values.item(row))
    return texts
