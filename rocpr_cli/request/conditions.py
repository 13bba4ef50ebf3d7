"""Parsers for the options that select or group rows by a column's values.

These are --where (`age>=65`), --by with ranges or periods (`age:30,50`, `time:month`), and
--positive or --negative with a comparison (`>=0.5`).
"""

import operator
import re
from collections.abc import Callable
from datetime import date, datetime
from itertools import pairwise
from math import isfinite
from typing import Any, NamedTuple

from rocpr_cli.request.points import parse_real
from rocpr_cli.support.errors import UsageError
from rocpr_cli.support.prose import hint, quote

_OPERATOR = re.compile(r"[=!<>]=|[=<>]")
COMPARE: dict[str, Callable[[Any, Any], Any]] = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}

PERIODS = ("day", "week", "month", "quarter", "year")


class Comparison(NamedTuple):
    """An operator and the value to its right."""

    operator: str
    value: str

    def __str__(self) -> str:
        return self.operator + self.value

    @property
    def is_equality(self) -> bool:
        return self.operator in ("=", "==")

    @property
    def is_ordering(self) -> bool:
        """Whether the operator is one of < <= > >=."""
        return self.operator[0] in "<>"

    @property
    def number(self) -> float | None:
        """The value as a number, or None if it is not one."""
        return parse_real(self.value)

    @property
    def time(self) -> date | None:
        """The value as an ISO date (meaning the whole day) or datetime, or None if neither."""
        if not re.match(r"\d{4}-\d\d-\d\d", self.value):
            return None
        try:
            if len(self.value) == len("2026-01-31"):
                return date.fromisoformat(self.value)
            return datetime.fromisoformat(self.value)
        except ValueError:
            return None


class Condition(NamedTuple):
    """A column name, as it was typed, and the comparison that its cells must satisfy."""

    column: str
    comparison: Comparison

    def __str__(self) -> str:
        return f"{self.column}{self.comparison}"


class Where(NamedTuple):
    """One `--where`, as every way of splitting its text into a column and a comparison.

    A column's name may itself contain an operator, so only the file's header can decide.
    """

    splits: tuple[Condition, ...]

    def __str__(self) -> str:
        return str(self.splits[0])


def parse_where(text: str) -> Where:
    """Parse one --where, or raise ValueError if it has no operator after a column name."""
    splits = []
    for position in range(len(text)):
        match = _OPERATOR.match(text, position)
        column = text[:position].strip()
        if match and column:
            value = text[match.end() :].strip()
            splits.append(Condition(column, Comparison(match[0], value)))
    if not splits:
        raise ValueError(
            "expected COL=VALUE, or one of != < <= > >=, in quotes so that the shell leaves it"
            " alone: --where 'age>=65'"
        )
    return Where(tuple(splits))


def comparison_error(comparison: Comparison) -> str | None:
    """Return an error message if the comparison cannot be evaluated, or else None."""
    if not comparison.is_ordering or comparison.number is not None or comparison.time:
        return None
    if str(comparison).startswith("<>"):
        return "write != for not equal"
    return (
        f"{comparison.operator} takes one number or an ISO date such as 2026-01-31,"
        f" not {quote(comparison.value)}"
    )


def parse_comparison(text: str) -> Comparison | None:
    """Parse a comparison with a number, such as `>=0.5`. Return None for anything else."""
    text = text.strip()
    match = _OPERATOR.match(text)
    if match is None or parse_real(text[match.end() :]) is None:
        return None
    return Comparison(match[0], text[match.end() :].strip())


class Bands(NamedTuple):
    """The ranges into which --by cuts a numeric column. An edge belongs to the range above it."""

    edges: tuple[float, ...]
    names: tuple[str, ...]


class Periods(NamedTuple):
    """The calendar periods into which --by groups a column of dates."""

    unit: str  # one of PERIODS
    is_day_first: bool | None = None  # None until some date shows the order of day and month
    may_be_year_first: bool = False  # the first number of each date could be a two-digit year


Grouping = Bands | Periods


def strip_grouping(typed: str) -> str:
    """Return the COL of `COL:SPEC`, or the whole text if it has no such form."""
    return typed.rpartition(":")[0].strip() or typed


def names_periods(typed: str) -> bool:
    """Return whether a value of --by has the form `COL:month`, or that of another period."""
    return typed != strip_grouping(typed) and typed.rpartition(":")[2].strip().lower() in PERIODS


def parse_grouping(typed: str) -> Grouping:
    """Parse the SPEC of `--by COL:SPEC`: a period such as `month`, or edges such as `30,50`."""
    spec = typed.rpartition(":")[2].strip().lower()
    if spec in PERIODS:
        return Periods(spec)
    texts = [text.strip() for text in spec.split(",")]
    edges = [edge for text in texts if (edge := parse_real(text)) is not None and isfinite(edge)]
    if len(edges) < len(texts):
        raise UsageError(
            f"--by {quote(typed)}: after the colon, give the edges of bands, as in age:30,50, or"
            f" one of {', '.join(PERIODS)}.{hint(spec, PERIODS)}"
        )
    if any(low >= high for low, high in pairwise(edges)):
        raise UsageError(f"--by {quote(typed)}: the edges must rise; write decimals with .")
    names = tuple(f"{low}..{high}" for low, high in pairwise(["", *texts, ""]))
    return Bands(tuple(edges), names)
