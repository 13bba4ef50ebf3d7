"""The grammar of `--where` conditions, of `--by` bands and periods, and of graded classes."""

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
    def is_order(self) -> bool:
        return self.operator[0] in "<>"

    @property
    def number(self) -> float | None:
        return parse_real(self.value)

    @property
    def time(self) -> date | None:
        """An ISO date, which stands for the whole day, or a date with a time."""
        if not re.match(r"\d{4}-\d\d-\d\d", self.value):
            return None
        try:
            if len(self.value) == len("2026-01-31"):
                return date.fromisoformat(self.value)
            return datetime.fromisoformat(self.value)
        except ValueError:
            return None


class Condition(NamedTuple):
    """A column, as it was typed, and what its cells must meet."""

    column: str
    comparison: Comparison

    def __str__(self) -> str:
        return f"{self.column}{self.comparison}"


class Where(NamedTuple):
    """One `--where`. A column's name may hold an operator, so the text may split several ways."""

    splits: tuple[Condition, ...]

    def __str__(self) -> str:
        return str(self.splits[0])


def parse_where(text: str) -> Where:
    splits = []
    for position in range(len(text)):
        found = _OPERATOR.match(text, position)
        column = text[:position].strip()
        if found and column:
            value = text[found.end() :].strip()
            splits.append(Condition(column, Comparison(found[0], value)))
    if not splits:
        raise ValueError(
            "expected COL=VALUE, or one of != < <= > >=, in quotes so that the shell leaves it"
            " alone: --where 'age>=65'"
        )
    return Where(tuple(splits))


def fault_of(comparison: Comparison) -> str | None:
    """What is wrong with a comparison that cannot be made."""
    if not comparison.is_order or comparison.number is not None or comparison.time:
        return None
    if str(comparison).startswith("<>"):
        return "write != for not equal"
    return (
        f"{comparison.operator} takes one number or an ISO date such as 2026-01-31,"
        f" not {quote(comparison.value)}"
    )


def parse_comparison(text: str) -> Comparison | None:
    """A comparison with a number, such as `>=0.5`; None for anything else."""
    text = text.strip()
    found = _OPERATOR.match(text)
    if found is None or parse_real(text[found.end() :]) is None:
        return None
    return Comparison(found[0], text[found.end() :].strip())


class Bands(NamedTuple):
    """Ranges of a number. An edge belongs to the band above it."""

    edges: tuple[float, ...]
    names: tuple[str, ...]


class Periods(NamedTuple):
    """Days, weeks and so on. `is_day_first` is None until some date shows it."""

    unit: str
    is_day_first: bool | None = None
    may_be_year_first: bool = False  # of two digits


Grouping = Bands | Periods


def column_of(typed: str) -> str:
    """The column, if this is `COL:SPEC` and not a column's whole name."""
    return typed.rpartition(":")[0].strip() or typed


def parse_grouping(typed: str) -> Grouping:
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
    return Bands(tuple(edges), tuple(f"{low}..{high}" for low, high in pairwise(["", *texts, ""])))
