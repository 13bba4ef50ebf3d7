"""Select the rows that `--where` asks for."""

import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import compress
from typing import NamedTuple

import numpy as np

from rocpr_cli.inputs.cells import dates, numbers
from rocpr_cli.inputs.cells.arrays import Array, coded, from_texts
from rocpr_cli.inputs.cells.numbers import MAX_EXACT_INTEGER
from rocpr_cli.inputs.cells.refs import ColumnRef
from rocpr_cli.inputs.cells.spelling import normal_spelling
from rocpr_cli.inputs.rows.joined_block import JoinedBlock
from rocpr_cli.request.conditions import COMPARE, Comparison, Periods
from rocpr_cli.support.prose import quote

# What the `=` and `!=` conditions have matched, kept to explain a filter that matches nothing.
# (condition, "") means that its value occurs. (condition, cell) is a near miss: the cell differs
# only in case, or equals one of the value's comma-separated parts.
FilterMatches = set[tuple[str, str]]


class Filter(NamedTuple):
    """One `--where` condition, with its column resolved."""

    ref: ColumnRef
    comparison: Comparison
    days: Periods = Periods("day")  # how the column writes dates, if it is compared with one

    def __str__(self) -> str:
        return f"{self.ref.column}{self.comparison}"

    @property
    def is_numeric(self) -> bool:
        """Return whether this bounds a number, as `age>30` does. `age=30` compares text."""
        return self.comparison.is_ordering and self.comparison.number is not None


def describe_filters(filters: Iterable[Filter]) -> str:
    """Return the filters as one expression, such as `(site=a or site=b) and age>30`."""
    clauses: dict[object, list[str]] = {}
    for condition in filters:
        clauses.setdefault(
            condition.ref if condition.comparison.is_equality else condition, []
        ).append(str(condition))
    return " and ".join(
        f"({' or '.join(texts)})" if len(texts) > 1 and len(clauses) > 1 else " or ".join(texts)
        for texts in clauses.values()
    )


def _comparable_text(text: str) -> str:
    """Return text as it is compared. Formats disagree on how to write `1.0`, `2,5` and `True`."""
    if text.lower() in ("true", "false"):
        return text.lower()
    if "," in text and re.fullmatch(r"-?(?:0,\d+|\d+,(?:\d\d?|\d{4,}))", text):  # not 1,000
        text = text.replace(",", ".")
    return normal_spelling(text)


def passing_rows(
    block: JoinedBlock, filters: Sequence[Filter], matches: FilterMatches
) -> Array | None:
    """Return a mask of the rows that pass the filters, or None if there are no filters.

    Several `=` on one column are alternatives, and all else must hold together. What the values
    matched is added to `matches`.
    """
    if not filters:
        return None
    kept = np.ones(block.rows, bool)
    textual = [condition for condition in filters if not condition.comparison.is_ordering]
    for ref in dict.fromkeys(condition.ref for condition in textual):
        kept &= _passes_text(
            block, ref, [condition for condition in textual if condition.ref == ref], matches
        )
    # A row that its text has ruled out, as by age!=unknown, need not hold a number or a date.
    candidates = kept.copy()
    for condition in filters:
        if condition.comparison.is_ordering:
            passes, is_unreadable = (_passes_number if condition.is_numeric else _passes_time)(
                block, condition
            )
            _refuse_unreadable(block, condition, is_unreadable & candidates)
            kept &= passes
    return kept


def _passes_text(
    block: JoinedBlock, ref: ColumnRef, filters: Sequence[Filter], matches: FilterMatches
) -> Array:
    """Return a mask of the rows that pass the `=` and `!=` filters on one column."""
    values, codes = block.coded(ref)
    plain = [_comparable_text(value) for value in values]
    is_present = np.bincount(codes, minlength=len(values)) > 0
    wanted = np.full(
        len(values), not any(condition.comparison.is_equality for condition in filters)
    )
    unwanted = np.zeros(len(values), bool)
    for condition in filters:
        if time := condition.comparison.time:  # formats write one time in many ways
            is_equal = np.array([cell == time for cell in _parse_times(values, condition)], bool)
        else:
            typed = {_comparable_text(condition.comparison.value)}
            if condition.comparison.number is not None and block.float_type(ref) is not float:
                typed.add(_comparable_text(repr(block.as_stored(ref, condition.comparison.number))))
            is_equal = np.array([cell in typed for cell in plain], bool)
        if (is_equal & is_present).any():
            matches.add((str(condition), ""))
        else:
            value = condition.comparison.value
            loose_values = {
                _comparable_text(text.strip()).casefold() for text in (value, *value.split(","))
            }
            near_misses = (
                cell
                for cell in compress(plain, is_present)
                if cell and cell.casefold() in loose_values
            )
            matches.update((str(condition), cell) for cell in near_misses)
        (wanted if condition.comparison.is_equality else unwanted)[is_equal] = True
    passes: Array = (wanted & ~unwanted)[codes]
    return passes


def _passes_number(block: JoinedBlock, condition: Filter) -> tuple[Array, Array]:
    """Return masks of the rows that meet a numeric bound, and of those that hold no number."""
    values, unreadable, _ = block.numbers(condition.ref)
    compare = COMPARE[condition.comparison.operator]
    bound = condition.comparison.number
    passes = block.compare(condition.ref, values, condition.comparison)
    if (
        numbers.is_integer_text(condition.comparison.value)
        and abs(int(condition.comparison.value)) >= MAX_EXACT_INTEGER
    ):
        for row in (values == bound).nonzero()[0]:  # long ids and nanoseconds share a double
            if numbers.is_integer_text(cell := block.cell(condition.ref, row)):
                passes[row] = compare(Decimal(cell), Decimal(condition.comparison.value))
    return passes, np.zeros(block.rows, bool) if unreadable is None else unreadable


def _passes_time(block: JoinedBlock, condition: Filter) -> tuple[Array, Array]:
    """Return masks of the rows that meet a bound on time, and of those that hold no date."""
    cells, codes = block.coded(condition.ref)
    compare = COMPARE[condition.comparison.operator]
    bound = condition.comparison.time
    assert bound is not None
    times = _parse_times(cells, condition)
    passes = [time is not None and compare(time, bound) for time in times]
    is_unreadable = [
        time is None and not dates.is_missing_date(cell)
        for time, cell in zip(times, cells, strict=True)
    ]
    return np.array(passes, bool)[codes], np.array(is_unreadable, bool)[codes]


def _parse_times(cells: Sequence[str], condition: Filter) -> Sequence[date | None]:
    """Parse cells to compare with a day, a local time or an instant. None stands for a failure."""
    if isinstance(bound := condition.comparison.time, datetime):
        return [_parse_time(cell, bound) for cell in cells]
    texts, codes = coded(dates.without_times(from_texts(cells)))
    days = [dates.read_day(text, condition.days) for text in texts]
    return [days[code] for code in codes.tolist()]


def _parse_time(cell: str, bound: datetime) -> datetime | None:
    try:
        time = datetime.fromisoformat(cell.replace(" UTC", "Z"))
    except ValueError:
        return None
    if bound.tzinfo is None:
        return time.replace(tzinfo=None)
    return time if time.tzinfo else None


def _refuse_unreadable(block: JoinedBlock, condition: Filter, is_unreadable: Array) -> None:
    if is_unreadable.any():
        row = int(is_unreadable.argmax())
        if condition.is_numeric:
            kind = "a number"
        elif isinstance(time := condition.comparison.time, datetime):
            kind = "an ISO time with a zone" if time.tzinfo else "an ISO time"
        else:
            kind = "a date with a clear day, month and year"
        cell = block.cell(condition.ref, row)
        cause = f"{quote(cell)} in column {quote(condition.ref.column)} is not {kind}"
        raise block.error(
            condition.ref, row, f"{cause}, which --where {quote(str(condition))} needs"
        )
