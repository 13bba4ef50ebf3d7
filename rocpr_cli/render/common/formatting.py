"""Format numbers for people to read.

`digits` is always the value of --digits, and an undefined value (NaN) is shown as `UNDEFINED_TEXT`.
"""

import unicodedata
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from math import exp, floor, isfinite, isnan, log10

from rocpr_cli.analysis.gates import BLOCKED, NO_RESULT, NONE_FOUND, UNRESOLVED, UNTESTED, Check
from rocpr_cli.analysis.result import Result
from rocpr_cli.request.names import Name
from rocpr_cli.request.points import Point, format_threshold
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.thresholds.choice import shortest_threshold
from rocpr_cli.support.prose import printable

UNDEFINED_TEXT = "-"


def decimal(value: float, digits: int, signed: bool = False) -> str:
    """Format with `digits` decimals, or more where that would round to 0 or 1: "0.9996".

    `signed` puts a + before a positive value.
    """
    if not isfinite(value):
        return UNDEFINED_TEXT if isnan(value) else str(value)
    sign = "+" if signed and value else ""
    if abs(value) >= 1e15:
        return f"{value:{sign}.{digits}e}"
    if not digits:
        return f"{value:{sign},.0f}"
    for places in range(digits, digits + 3):
        text = f"{value:{sign},.{places}f}"
        rounded = float(text.replace(",", ""))
        if abs(rounded) not in (0, 1) or rounded == value:
            return text
    if abs(value) < 0.5:
        return f"{value:{sign}.0e}"
    return f"{value:{sign}.{_decimals_to_distinguish(abs(value), 1)}f}"


def _decimals_to_distinguish(value: float, bound: float) -> int:
    """Return the fewest decimals at which `value` and `bound` round differently."""
    return next(
        (places for places in range(1, 17) if round(value, places) != round(bound, places)), 17
    )


def count(value: float, signed: bool = False) -> str:
    """Format a count, which weights may have made fractional: "1,234", "12.5", "0.125"."""
    if not isfinite(value):
        return UNDEFINED_TEXT if isnan(value) else str(value)
    sign = "+" if signed and value else ""
    if abs(value - round(value)) < 1e-9 * abs(value) or not value or abs(value) >= 1000:
        return f"{value:{sign},.0f}"
    return f"{value:{sign}.1f}" if abs(value) >= 10 else f"{value:{sign}.3g}"


def percent(share: float) -> str:
    """Format a share, never rounding to 0% or 100%: "37.3%", "0.012%", "99.99%"."""
    if isnan(share):
        return UNDEFINED_TEXT
    if 0.999 < share < 1:
        return f"{100 * share:.{_decimals_to_distinguish(100 * share, 100)}f}%"
    return f"{100 * share:.2g}%" if 0 < share < 0.01 else f"{100 * share:.1f}%"


def short_percent(share: float) -> str:
    """Format a share as a percentage of at most three characters: "37", "<1", ">99"."""
    return "<1" if 0 < share < 0.01 else ">99" if 0.99 < share < 1 else f"{100 * share:.0f}"


def p_value(p: float) -> str:
    """Format a p-value: "0.042", "<0.001"."""
    return UNDEFINED_TEXT if isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def exact(score: float) -> str:
    """Format a score without losing any digit: "0.707761", "3"."""
    return UNDEFINED_TEXT if isnan(score) else repr(score).removesuffix(".0")


def threshold(result: Result, point: Point, digits: int) -> str:
    """Format the threshold at `point`, shortened as far as it still flags the same rows.

    That holds in the tuning file too, if there is one. A threshold that the user typed is kept.
    """
    score = result.number(Name("threshold", "", point))
    is_typed = point.kind == "number" and not point.argument.endswith("%")
    if result.table.runs and not is_typed:  # a mean, which flags no rows itself
        score = float(f"{score:.{max(digits, 1)}g}")
    elif result.table.totals is not None and not is_typed:
        operating = result.points[point]
        next_keys = [operating.chosen.next_key]
        if operating.tuned:
            next_keys.append(operating.tuned.chosen.next_key)
        score = short_score(score, operating.chosen.key, next_keys, operating.is_lower, digits)
    return (
        UNDEFINED_TEXT
        if isnan(score)
        else format_threshold(score, result.provenance.parser.are_logits)
    )


def short_score(
    score: float, key: float, next_keys: Sequence[float], is_lower: bool, digits: int
) -> float:
    """Return a threshold as it is if it is short, and else the shortest that flags its rows."""
    if not isfinite(score) or len(exact(score)) <= digits + 4:
        return score
    return shortest_threshold(key, next_keys, is_lower, digits)


def run_count(results: Sequence[Result], settings: Settings) -> str:
    """Return what the results are means of: "5 runs", "3 to 5 folds", or "" if they are not."""
    counts = sorted({len(result.table.runs.names) for result in results if result.table.runs})
    if not counts:
        return ""
    return f"{f'{counts[0]} to ' if len(counts) > 1 else ''}{counts[-1]:,} {settings.run_noun}s"


def probability_at(result: Result, point: Point, digits: int) -> str:
    """Format the threshold at `point`, which is a log-odds, as a probability."""
    log_odds = result.number(Name("threshold", "", point))
    odds = exp(-abs(log_odds))  # cannot overflow
    return decimal((1 if log_odds > 0 else odds) / (1 + odds), digits)


def value(result: Result, name: Name, digits: int) -> str:
    """Format a result's value of `name`, or return `UNDEFINED_TEXT` if it has none."""
    if name.measure == "threshold" and name.point and not name.field:
        return threshold(result, name.point, digits)
    is_point_measure = (
        name.definition.kind == "point" and not name.field and name.point in result.points
    )
    amount = result.number(name) if is_point_measure else result.values.get(name, float("nan"))
    return number(amount, name, digits)


def number(amount: float, name: Name, digits: int) -> str:
    """Format `amount` as suits `name`: as a p-value, a count, a threshold or a decimal."""
    is_signed = name.field.startswith("delta")
    if name.field in ("p", "p_holm"):
        return p_value(amount)
    if name.field == "slices":
        return count(amount)
    if name.measure == "threshold" and name.field in ("low", "high"):
        return _round_outwards(amount, digits, is_low=name.field == "low")
    if name.measure == "threshold":
        return (
            exact(amount)
            if name.field in ("baseline", "min", "max")
            else decimal(amount, digits, is_signed)
        )
    return (
        count(amount, is_signed) if name.definition.is_count else decimal(amount, digits, is_signed)
    )


def _round_outwards(bound: float, digits: int, is_low: bool) -> str:
    """Format one end of a threshold's interval, rounded so that the interval only widens.

    `digits` counts from the nearest whole number, so that 0.99987 does not become 1.
    """
    if not isfinite(bound) or bound == round(bound):
        return exact(bound)
    places = max(digits, 1) - 1 - floor(log10(abs(bound - round(bound))))
    rounding = ROUND_FLOOR if is_low else ROUND_CEILING
    return exact(float(Decimal(repr(bound)).quantize(Decimal(1).scaleb(-places), rounding)))


def interval_text(
    result: Result, name: Name, digits: int, fields: tuple[str, str] = ("low", "high")
) -> str:
    """Format the interval of `name`, whose two ends are its `fields`: "0.93 to 0.97"."""
    low, high = (value(result, name.with_field(field), digits) for field in fields)
    return UNDEFINED_TEXT if low == high == UNDEFINED_TEXT else f"{low} to {high}"


def check_value(check: Check, digits: int) -> str:
    """Format a check's value, with enough decimals to show which side of the bound it is on.

    An AUC of 0.89996 fails `auc>=0.9`, so it is shown as "0.89996" and not as "0.900".
    """
    if check.verdict in (NO_RESULT, BLOCKED, NONE_FOUND):
        return check.verdict
    if isnan(check.value):
        return "undefined"
    if check.requirement is None:
        return _change_and_p(check, digits)
    if (
        check.name.measure == "threshold"
        or not isfinite(check.value)
        or (check.name.definition.is_count and check.value.is_integer())
    ):
        return exact(check.value)
    for places in range(digits, 17):
        text = f"{check.value:.{places}f}"
        rounded = float(text)
        keeps_verdict = check.requirement.holds(rounded) == check.passed
        keeps_equality = (rounded == check.bound) == (check.value == check.bound)
        rounds_to_0_or_1 = abs(rounded) in (0, 1) and rounded != check.value
        if keeps_verdict and keeps_equality and not rounds_to_0_or_1:
            return text
    return repr(check.value)


def check_outcome(check: Check, digits: int) -> str:
    """Return the reason why a check is blocked, or else its formatted value."""
    return check.reason or check_value(check, digits)


def _change_and_p(check: Check, digits: int) -> str:
    """Format a --no-regression check: "-0.021, worse (p 0.003 < 0.05)"."""
    change = number(check.value, check.name.with_field("delta"), digits)
    if isnan(p := check.p):
        return f"{change}, {UNTESTED if check.passed else 'p undefined'}"
    if check.verdict == UNRESOLVED:
        return f"{change}, {UNRESOLVED}"
    # Enough digits that p is seen to be on its own side of the significance level.
    texts = (f"{p:.{places}g}" for places in range(2, 18))
    p_text = next(text for text in texts if (float(text) < check.bound) == (p < check.bound))
    if check.passed:
        return f"{change}, {check.verdict} (p {p_text})"
    return f"{change}, {check.verdict} (p {p_text} < {check.bound:g})"


def top(result: Result) -> str:
    """Return "highest" or "lowest": which of a row's class scores gives its predicted class."""
    return "lowest" if result.provenance.lower_is_positive else "highest"


def shorten(text: str, max_width: int) -> str:
    """Cut a text down to about `max_width` letters: "gradient…tuned_v2".

    The middle goes, since names tend to differ at their ends.
    """
    text = printable(text)
    width = text_width(text)
    if width <= max_width:
        return text
    half = max(int(len(text) * max_width / width - 1) // 2, 1)
    return f"{text[:half]}…{text[-half:]}"


def text_width(text: str) -> float:
    """Estimate a text's width, in lower-case letters."""
    return sum(map(_character_width, text))


def _character_width(character: str) -> float:
    if unicodedata.east_asian_width(character) in ("W", "F") or character in "WMmw@%":
        return 1.8
    return 1.25 if character.isupper() else 1
