"""The formats with one line for each result: `--print` and CSV."""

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
from rocpr_cli.request.measures import IDENTITY_FIELDS
from rocpr_cli.request.names import ROWS, Name
from rocpr_cli.request.points import format_threshold
from rocpr_cli.support.prose import printable

_NUMBER = re.compile(r"[+-]?\d*\.?\d+(?:[eE][+-]?\d+)?")
_MIN_ROWS_FOR_ARROW = 2000
_ROWS_PER_BATCH = 1 << 14
_LINES_PER_CHUNK = 1000


def as_printed(evaluation: Evaluation, names: Sequence[Name]) -> str:
    """Return the output of --print: the named values, separated by tabs."""
    return "\n".join([*map("\t".join, _text_rows(evaluation, names, printable, "nan")), ""])


def as_csv(evaluation: Evaluation, digits: int) -> Iterator[str]:
    """Yield the CSV report in chunks. Numbers have full precision, whatever `digits` is."""
    rows = chain(
        [tuple(map(str, evaluation.names))],
        _text_rows(evaluation, evaluation.names, escape_formula, ""),
    )
    while batch := list(islice(rows, _LINES_PER_CHUNK)):
        buffer = io.StringIO()
        csv.writer(buffer, lineterminator="\n").writerows(batch)
        yield buffer.getvalue()


def escape_formula(text: str) -> str:
    """Make text safe for a CSV cell, so that a spreadsheet will not run it as a formula."""
    text = printable(text)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@", "＝", "＋", "－", "＠"))
    return f"'{text}" if is_formula and text != "-" and not _NUMBER.fullmatch(text) else text


def varying_fields(identities: Sequence[Sequence[str]]) -> list[int]:
    """Return the indices in `IDENTITY_FIELDS` of the fields that tell these results apart."""
    return [
        index
        for index in range(len(IDENTITY_FIELDS))
        if len({identity[index] for identity in identities}) > 1
    ]


def _text_rows(
    evaluation: Evaluation, names: Sequence[Name], escape: Callable[[str], str], undefined: str
) -> Iterator[tuple[str, ...]]:
    """Yield the named values as text, for each result that has any of the measures.

    `escape` is applied to text from the input, and `undefined` stands for NaN.
    """

    def column_texts(table: ResultTable, name: Name, rows: Array) -> list[str]:
        if name.measure == "group":
            return [escape(table.groups[row]) for row in rows.tolist()]
        if name.measure in IDENTITY_FIELDS:
            return [escape(table.identity[IDENTITY_FIELDS.index(name.measure)])] * len(rows)
        values = table.numbers(name)[rows]
        formatted = number_texts(values, table.is_whole(name), undefined)
        if evaluation.settings.logits and name.measure == "threshold" and not name.field:
            signs = (format_threshold(value, True)[0] == "+" for value in values.tolist())
            return ["+" * has_sign + text for has_sign, text in zip(signs, formatted, strict=True)]
        return formatted

    measures = [name for name in names if name.measure not in IDENTITY_FIELDS]
    for table in evaluation.results.tables:
        selected = np.arange(len(table))
        if measures and measures[0] != ROWS:  # a full report starts with ROWS, which all have
            selected = selected[np.any([table.applies_mask(name) for name in measures], axis=0)]
        for start in range(0, len(selected), _ROWS_PER_BATCH):
            rows = selected[start : start + _ROWS_PER_BATCH]
            yield from zip(*(column_texts(table, name, rows) for name in names), strict=True)


def number_texts(values: Array, is_whole: bool, undefined: str) -> list[str]:
    """Format floats as `repr` does, with `undefined` for NaN and no `.0` if `is_whole`.

    Long arrays go through Arrow, which finds the same digits seven times faster.
    """

    def spell(value: float) -> str:
        if value != value:  # NaN
            return undefined
        return repr(int(value) if is_whole and value.is_integer() else value)

    if len(values) < _MIN_ROWS_FOR_ARROW:
        return list(map(spell, values.tolist()))
    texts: list[str] = from_numpy(values).cast(pa.string()).to_pylist()
    # Arrow and repr differ on exponents, and on the `.0` of a float that is whole.
    matches_repr = (
        (abs(values) >= 1e-4) & (abs(values) < 1e9) & (is_whole | (values != np.floor(values)))
    )
    for row in np.flatnonzero(~matches_repr).tolist():
        texts[row] = spell(values.item(row))
    return texts
