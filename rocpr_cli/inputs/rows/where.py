"""Keeping the rows that `--where` asks for."""

import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import compress
from typing import NamedTuple

import numpy as np

from rocpr_cli.inputs.cells import numbers
from rocpr_cli.inputs.cells.arrays import Array
from rocpr_cli.inputs.cells.numbers import WHOLE_DOUBLES
from rocpr_cli.inputs.cells.refs import ColumnRef
from rocpr_cli.inputs.cells.spelling import normal_spelling
from rocpr_cli.inputs.rows.view import JoinedBlock
from rocpr_cli.request.conditions import COMPARE, Comparison
from rocpr_cli.support.prose import quote

# Each `=` or `!=` whose value occurs, with ""; or with a cell that it would match in another case,
# or if it were split at its commas.
Matches = set[tuple[str, str]]


class Filter(NamedTuple):
    """A condition, with the column that it was found to mean."""

    ref: ColumnRef
    comparison: Comparison

    def __str__(self) -> str:
        return f"{self.ref.column}{self.comparison}"

    @property
    def is_numeric(self) -> bool:
        return self.comparison.is_order and self.comparison.number is not None


def describe_filters(filters: Iterable[Filter]) -> str:
    clauses: dict[object, list[str]] = {}
    for one in filters:
        clauses.setdefault(one.ref if one.comparison.is_equality else one, []).append(str(one))
    return " and ".join(
        f"({' or '.join(texts)})" if len(texts) > 1 and len(clauses) > 1 else " or ".join(texts)
        for texts in clauses.values()
    )


def plain_text(text: str) -> str:
    """Text is compared as it is, except that formats disagree on `1.0`, `2,5` and `True`."""
    if text.lower() in ("true", "false"):
        return text.lower()
    if "," in text and re.fullmatch(r"-?(?:0,\d+|\d+,(?:\d\d?|\d{4,}))", text):  # not 1,000
        text = text.replace(",", ".")
    return normal_spelling(text)


def matching(view: JoinedBlock, filters: Sequence[Filter], met: Matches) -> Array | None:
    """Which rows pass; None for all. Adds to `met`."""
    if not filters:
        return None
    kept = np.ones(view.rows, bool)
    textual = [one for one in filters if not one.comparison.is_order]
    for ref in dict.fromkeys(one.ref for one in textual):
        kept &= _by_text(view, ref, [one for one in textual if one.ref == ref], met)
    # A row that its text has ruled out, as by age!=unknown, need not hold a number or a date.
    candidates = kept.copy()
    for one in filters:
        if one.comparison.is_order:
            passes, is_unreadable = (_by_number if one.is_numeric else _by_time)(view, one)
            _refuse_unreadable(view, one, is_unreadable & candidates)
            kept &= passes
    return kept


def _by_text(view: JoinedBlock, ref: ColumnRef, filters: Sequence[Filter], met: Matches) -> Array:
    values, codes = view.coded(ref)
    plain = [plain_text(value) for value in values]
    is_present = np.bincount(codes, minlength=len(values)) > 0
    wanted = np.full(len(values), not any(one.comparison.is_equality for one in filters))
    unwanted = np.zeros(len(values), bool)
    for one in filters:
        if time := one.comparison.time:  # formats write one time in many ways
            is_equal = np.array([_time_like(cell, time) == time for cell in values], bool)
        else:
            typed = {plain_text(one.comparison.value)}
            if one.comparison.number is not None and view.float_type(ref) is not float:
                typed.add(plain_text(repr(view.as_stored(ref, one.comparison.number))))
            is_equal = np.array([cell in typed for cell in plain], bool)
        if (is_equal & is_present).any():
            met.add((str(one), ""))
        else:
            value = one.comparison.value
            loose = {plain_text(text.strip()).casefold() for text in (value, *value.split(","))}
            near = (
                cell for cell in compress(plain, is_present) if cell and cell.casefold() in loose
            )
            met.update((str(one), cell) for cell in near)
        (wanted if one.comparison.is_equality else unwanted)[is_equal] = True
    found: Array = (wanted & ~unwanted)[codes]
    return found


def _by_number(view: JoinedBlock, one: Filter) -> tuple[Array, Array]:
    values, unreadable, _ = view.numbers(one.ref)
    compare = COMPARE[one.comparison.operator]
    bound = one.comparison.number
    passes = view.compare(one.ref, values, one.comparison)
    if numbers.is_whole(one.comparison.value) and abs(int(one.comparison.value)) >= WHOLE_DOUBLES:
        for row in (values == bound).nonzero()[0]:  # long ids and nanoseconds share a double
            if numbers.is_whole(cell := view.cell(one.ref, row)):
                passes[row] = compare(Decimal(cell), Decimal(one.comparison.value))
    return passes, np.zeros(view.rows, bool) if unreadable is None else unreadable


def _by_time(view: JoinedBlock, one: Filter) -> tuple[Array, Array]:
    cells, codes = view.coded(one.ref)
    compare = COMPARE[one.comparison.operator]
    bound = one.comparison.time
    assert bound is not None
    times = [_time_like(cell, bound) for cell in cells]
    passes = [time is not None and compare(time, bound) for time in times]
    is_unreadable = [
        time is None and cell != "NaT" and not numbers.is_missing(cell)
        for time, cell in zip(times, cells, strict=True)
    ]
    return np.array(passes, bool)[codes], np.array(is_unreadable, bool)[codes]


def _time_like(cell: str, bound: date) -> date | None:
    """A cell's time in the bound's terms: its day, its time as written, or its instant."""
    try:
        time = datetime.fromisoformat(cell.replace(" UTC", "Z"))
    except ValueError:
        return None
    if not isinstance(bound, datetime):
        return time.date()
    if bound.tzinfo is None:
        return time.replace(tzinfo=None)
    return time if time.tzinfo else None


def _refuse_unreadable(view: JoinedBlock, one: Filter, is_unreadable: Array) -> None:
    if is_unreadable.any():
        row = int(is_unreadable.argmax())
        has_zone = getattr(one.comparison.time, "tzinfo", None) is not None
        kind = (
            "a number" if one.is_numeric else "an ISO date" + (" with a zone" if has_zone else "")
        )
        cause = f"{quote(view.cell(one.ref, row))} in column {quote(one.ref.column)} is not {kind}"
        raise view.error(one.ref, row, f"{cause}, which --where {quote(str(one))} needs")
