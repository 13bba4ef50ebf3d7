"""Parsing dates as people write them, to slice rows by day, week, month, quarter or year.

Times of day and time zones are dropped, so a date is taken as written.
"""

import re
from collections.abc import Collection
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa

from rocpr_cli.inputs.cells.arrays import Arrow
from rocpr_cli.inputs.cells.numbers import is_missing
from rocpr_cli.request.conditions import Periods

_ISO_DAY = r"^\d{4}-\d\d-\d\d(?:[T ]\d|$)"
_TIME = (
    r"[T ]*\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[AaPp][Mm])? ?(?:Z|[A-Z]{3,4})?(?:[+-][\d:]+)?"
)
_SERIAL = re.compile(r"([1-7]\d{4})(?:[.,]\d+)?")  # a spreadsheet's count of days, up to 2119
_SERIAL_ZERO = date(1899, 12, 30)
_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/. ]) ?(\d\d?)\2 ?\d\d(?:\d\d)?\.?")
_THREE_PAIRS = re.compile(r"(\d\d)([-/.])(?:0\d|1[0-2])\2([0-2]\d|3[01])")  # fits YY-MM-DD
_UNIX_TIME = r"^(1[0-8]\d{8})(?:\d{3}){0,3}(?:\.\d+)?$"  # s to ns; 19… and 20… may be YYYYMMDDHH
_COMPACT = re.compile(r"((?:19|20)\d\d)(0\d|1[0-2])(?:(\d\d)(?:\d\d){0,3})?(?:\.0)?")
_COMPACT_WITH_TIME = r"((?:19|20)\d\d(?:0\d|1[0-2])\d\d)(?:\d\d){1,3}(?:\.0)?"
_ASIAN_MARKS = str.maketrans("年月년월", "----", "日일")
# The parser fills in what a text lacks from a default, which shows when two defaults are tried.
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 3)


class Day(NamedTuple):
    """A date, and how much of it the text gave."""

    date: date
    precision: int  # 1 for a year alone, 2 with its month, 3 with its day too


def without_times(texts: Arrow) -> Arrow:
    """Strip the time of day from each text, which leaves far fewer distinct texts to parse.

    A Unix timestamp becomes its date in UTC.
    """
    import pyarrow.compute as pc

    if pc.all(pc.match_substring_regex(texts, _ISO_DAY)).as_py():
        return pc.utf8_slice_codeunits(texts, 0, len("2026-01-31"))
    if pc.any(is_unix := pc.match_substring_regex(texts, _UNIX_TIME)).as_py():
        seconds = pc.utf8_slice_codeunits(pc.if_else(is_unix, texts, None), 0, 10).cast(pa.int64())
        days = seconds.cast(pa.timestamp("s")).cast(pa.date32(), safe=False)
        texts = pc.if_else(is_unix, days.cast(texts.type), texts)
    texts = pc.replace_substring_regex(texts, _TIME, " ")
    return pc.replace_substring_regex(
        texts, f"^(?:{_SERIAL.pattern}|{_COMPACT_WITH_TIME})$", r"\1\2"
    )


def is_missing_date(text: str) -> bool:
    """Return whether a date cell is missing."""
    return is_missing(text) or text == "NaT"


def day_first_options(text: str) -> set[bool]:
    """Return the possible orders of a date like 03/04/2026: True is day first, False month first.

    The set is empty if the order cannot matter.
    """
    match = _DAY_AND_MONTH.fullmatch(text.strip(" ,"))
    if match is None or (first := int(match[1])) == (second := int(match[3])):
        return set()
    return {is_day_first for is_day_first, month in ((True, second), (False, first)) if month <= 12}


def distinct_year_counts(texts: Collection[str]) -> tuple[int, int] | None:
    """Count the distinct years if the texts are read as YY-MM-DD, and if the year comes last.

    Returns None unless every date could be YY-MM-DD.
    """
    matches = [
        _THREE_PAIRS.fullmatch(text.strip(" ,")) for text in texts if not is_missing_date(text)
    ]
    if not matches or not all(matches):
        return None
    first_fields = {match[1] for match in matches if match}
    last_fields = {match[3] for match in matches if match}
    return len(first_fields), len(last_fields)


@lru_cache(maxsize=1 << 17)  # every day of 350 years, as each block of rows asks for them again
def parse_day(text: str, is_day_first: bool) -> Day | None:
    """Parse a date, or return None if the text is no date or gives no year."""
    from dateutil.parser import parse

    text = text.translate(_ASIAN_MARKS).strip(" ,-")
    if serial := _SERIAL.fullmatch(text):
        return Day(_SERIAL_ZERO + timedelta(int(serial[1])), 3)
    if compact := _COMPACT.fullmatch(text):
        text = "-".join(filter(None, compact.groups()))
    elif re.fullmatch(r"[\d.]+", text) and text.count(".") < 2 and not re.fullmatch(r"\d{4}", text):
        return None  # the parser would find a date in any run of digits
    is_day_first &= _DAY_AND_MONTH.fullmatch(text) is not None
    try:
        if re.fullmatch(r"[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}", text):  # far quicker than the parser
            return Day(date.fromisoformat(text), 3)
        first, second = (
            parse(text, default=default, dayfirst=is_day_first, ignoretz=True)
            for default in _DEFAULTS
        )
    except (ValueError, OverflowError):
        return None
    if first.year != second.year:
        return None
    if first.month != second.month:
        return Day(first.date(), 1)
    return Day(first.date(), 3 if first.day == second.day else 2)


def _period_of(day: Day, unit: str) -> str | None:
    """Name the period that holds a date, such as `2026-Q1`. None if the date is too vague."""
    if day.precision < {"year": 1, "quarter": 2, "month": 2}.get(unit, 3):
        return None
    if unit == "week":
        year, week, _ = day.date.isocalendar()
        return f"{year}-W{week:02}"
    if unit == "quarter":
        return f"{day.date.year}-Q{(day.date.month + 2) // 3}"
    return day.date.isoformat()[: {"year": 4, "month": 7, "day": 10}[unit]]


def read_period(text: str, periods: Periods) -> tuple[str, str | None]:
    """Return the name of a date's period and None, or an empty name and what is wrong."""
    if is_missing_date(text):
        return "", None
    if periods.may_be_year_first:
        return "", "may have the year first or last; write YYYY-MM-DD"
    orders = day_first_options(text)
    is_day_first = periods.is_day_first
    if is_day_first is None and len(orders) > 1 and periods.unit != "year":
        return "", "may have the day or the month first, and no other date tells; write YYYY-MM-DD"
    if orders and is_day_first is not None and is_day_first not in orders:
        return "", f"does not have the {'day' if is_day_first else 'month'} first, as others do"
    if (day := parse_day(text, bool(is_day_first))) is None:
        return "", "is not a date; write YYYY-MM-DD"
    name = _period_of(day, periods.unit)
    return name or "", None if name else f"does not give the {periods.unit}"


def read_day(text: str, days: Periods) -> date | None:
    """Return the day of a text that `without_times` gave, or None if it names no single day."""
    name, _ = read_period(text, days)
    return date.fromisoformat(name) if name else None
