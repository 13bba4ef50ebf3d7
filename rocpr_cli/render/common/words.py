"""Numbers as people read them."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from math import exp, floor, isfinite, isnan, log10

from rocpr_cli.analysis.gates import BLOCKED, NO_RESULT, UNRESOLVED, UNTESTED, Check
from rocpr_cli.analysis.result import Result
from rocpr_cli.request.names import Name
from rocpr_cli.request.points import Point, spell_threshold
from rocpr_cli.stats.thresholds.choice import shortest_threshold

DASH = "-"


def decimal(value: float, digits: int, signed: bool = False) -> str:
    """Never rounds to a 0 or a 1 that the value is not."""
    if not isfinite(value):
        return DASH if isnan(value) else str(value)
    sign = "+" if signed and value else ""
    if abs(value) >= 1e15:
        return f"{value:{sign}.{digits}e}"
    for places in range(digits, digits + 3 if digits else 1):
        text = f"{value:{sign},.{places}f}"
        if not digits or abs(shown := float(text.replace(",", ""))) not in (0, 1) or shown == value:
            return text
    return (
        f"{value:{sign}.0e}"
        if abs(value) < 0.5
        else f"{value:{sign}.{_places_apart(abs(value), 1)}f}"
    )


def _places_apart(value: float, bound: float) -> int:
    return next(
        (places for places in range(1, 17) if round(value, places) != round(bound, places)), 17
    )


def count(value: float, signed: bool = False) -> str:
    if not isfinite(value):
        return DASH if isnan(value) else str(value)
    sign = "+" if signed and value else ""
    if abs(value - round(value)) < 1e-9 * abs(value) or not value or abs(value) >= 1000:
        return f"{value:{sign},.0f}"
    return f"{value:{sign}.1f}" if abs(value) >= 10 else f"{value:{sign}.3g}"


def percent(share: float) -> str:
    if isnan(share):
        return DASH
    if 0.999 < share < 1:
        return f"{100 * share:.{_places_apart(100 * share, 100)}f}%"
    return f"{100 * share:.2g}%" if 0 < share < 0.01 else f"{100 * share:.1f}%"


def whole_percent(share: float) -> str:
    """In at most three letters, with no sign."""
    return "<1" if 0 < share < 0.01 else ">99" if 0.99 < share < 1 else f"{100 * share:.0f}"


def p_value(p: float) -> str:
    return DASH if isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def exact(score: float) -> str:
    return DASH if isnan(score) else repr(score).removesuffix(".0")


def threshold(result: Result, point: Point, digits: int) -> str:
    """As few digits as flag the same rows, here and in the file that chose it."""
    score = result.number(Name("threshold", "", point))
    is_short = not isfinite(score) or len(exact(score)) <= digits + 4
    is_typed = point.kind == "number" and not point.argument.endswith("%")
    if result.table.totals is not None and not is_typed and not is_short:
        operating = result.points[point]
        next_keys = [one.chosen.next_key for one in (operating, operating.tuned) if one]
        score = shortest_threshold(operating.chosen.key, next_keys, operating.is_lower, digits)
    return DASH if isnan(score) else spell_threshold(score, result.provenance.parser.are_logits)


def probability_at(result: Result, point: Point, digits: int) -> str:
    """Of a threshold that is a log-odds."""
    log_odds = result.number(Name("threshold", "", point))
    odds = exp(-abs(log_odds))
    return decimal((1 if log_odds > 0 else odds) / (1 + odds), digits)


def value(result: Result, name: Name, digits: int) -> str:
    if name.measure == "threshold" and name.point and not name.field:
        return threshold(result, name.point, digits)
    follows = name.about.kind == "point" and not name.field and name.point in result.points
    amount = result.number(name) if follows else result.values.get(name, float("nan"))
    return number(amount, name, digits)


def number(amount: float, name: Name, digits: int) -> str:
    is_signed = name.field.startswith("delta")
    if name.field in ("p", "p_holm"):
        return p_value(amount)
    if name.field == "slices":
        return count(amount)
    if name.measure == "threshold" and name.field in ("low", "high"):
        return _outwards(amount, digits, is_low=name.field == "low")
    if name.measure == "threshold":
        return (
            exact(amount)
            if name.field in ("baseline", "min", "max")
            else decimal(amount, digits, is_signed)
        )
    return count(amount, is_signed) if name.about.is_count else decimal(amount, digits, is_signed)


def _outwards(bound: float, digits: int, is_low: bool) -> str:
    """Keeps the given digits of the distance from a whole number, so 0.99987 is not 1."""
    if not isfinite(bound) or bound == round(bound):
        return exact(bound)
    places = max(digits, 1) - 1 - floor(log10(abs(bound - round(bound))))
    rounding = ROUND_FLOOR if is_low else ROUND_CEILING
    return exact(float(Decimal(repr(bound)).quantize(Decimal(1).scaleb(-places), rounding)))


def span(result: Result, name: Name, digits: int, fields: tuple[str, str] = ("low", "high")) -> str:
    low, high = (value(result, name.with_field(field), digits) for field in fields)
    return DASH if low == high == DASH else f"{low} to {high}"


def check_value(check: Check, digits: int) -> str:
    """The value, with enough digits that it falls on its own side of the bound."""
    if check.verdict in (NO_RESULT, BLOCKED):
        return check.verdict
    if isnan(check.value):
        return "undefined"
    if check.requirement is None:
        return _change_and_p(check, digits)
    if (
        check.name.measure == "threshold"
        or not isfinite(check.value)
        or (check.name.about.is_count and check.value.is_integer())
    ):
        return exact(check.value)
    for places in range(digits, 17):
        text = f"{check.value:.{places}f}"
        is_apart = (float(text) == check.bound) == (check.value == check.bound)
        is_true_to_ends = abs(float(text)) not in (0, 1) or float(text) == check.value
        if check.requirement.holds(float(text)) == check.passed and is_apart and is_true_to_ends:
            return text
    return repr(check.value)


def check_outcome(check: Check, digits: int) -> str:
    """Its value, or why it is blocked."""
    return check.reason or check_value(check, digits)


def _change_and_p(check: Check, digits: int) -> str:
    change = number(check.value, check.name.with_field("delta"), digits)
    if isnan(p := check.p):
        return f"{change}, {UNTESTED if check.passed else 'p undefined'}"
    if check.verdict == UNRESOLVED:
        return f"{change}, {UNRESOLVED}"
    texts = (f"{p:.{places}g}" for places in range(2, 18))
    shown = next(text for text in texts if (float(text) < check.bound) == (p < check.bound))
    if check.passed:
        return f"{change}, {check.verdict} (p {shown})"
    return f"{change}, {check.verdict} (p {shown} < {check.bound:g})"


def top(result: Result) -> str:
    """The score that speaks most for a class."""
    return "lowest" if result.provenance.lower_is_positive else "highest"
