"""The grammar of operating points: `youden`, `0.5`, `precision=0.9`, `top=1%`, `cost=1:20`."""

import re
from decimal import Decimal
from fractions import Fraction
from math import inf, log
from typing import NamedTuple

from rocpr_cli.request.measures import ALIASES
from rocpr_cli.support.errors import UsageError
from rocpr_cli.support.prose import hint, quote

OPTIMA = {
    "youden": "Youden",
    "max_f1": "Best F1",
    "max_f2": "Best F2",
    "max_mcc": "Best MCC",
    "max_accuracy": "Best accuracy",
    "topleft": "Top left",
    "eer": "Equal errors",
}
RATE_BOUNDS = ("precision", "recall", "fpr", "specificity", "npv")
BOUNDS = (*RATE_BOUNDS, "precision.low")
EXAMPLES = {**dict.fromkeys(BOUNDS, "0.9"), "fpr": "0.01", "top": "100", "cost": "1:20"}
SAMPLE_POINTS = [*OPTIMA, "0.5", *(f"{kind}={value}" for kind, value in EXAMPLES.items())]
_UNSIGNED = re.compile(r"(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?%?", re.ASCII)


class Point(NamedTuple):
    """An operating point, in one spelling, so that equal points compare equal."""

    kind: str
    argument: str = ""

    def __str__(self) -> str:
        if self.kind == "number":
            return self.argument
        return f"{self.kind}={self.argument}" if self.argument else self.kind

    @property
    def is_chosen(self) -> bool:
        """Whether some rows choose it: a tuning file's, or all rows for a shared threshold."""
        return self.kind not in ("number", OWN_YOUDEN.kind)

    @property
    def title(self) -> str:
        return f"At {self}" if self.kind == "number" else OPTIMA.get(self.kind, str(self))

    @property
    def threshold(self) -> float:
        """Of a number. Only among logits is a percentage kept, as that probability's log-odds."""
        if not self.argument.endswith("%"):
            return float(self.argument)
        share = self.numbers[0]
        return log(share / (1 - share)) if 0 < share < 1 else inf if share else -inf

    @property
    def numbers(self) -> tuple[Fraction, ...]:
        """The argument exactly as typed; a percentage as its fraction."""
        return tuple(Fraction(_decimal(part)) for part in self.argument.split(":"))


class ImpliedPoint(Point):
    """The point of a name that was typed with no `@`. It equals the same point spelt out."""


YOUDEN, MAX_F1 = Point("youden"), Point("max_f1")
OWN_YOUDEN = Point("own youden")  # on a result's own rows, whatever else is tuned or shared


def _decimal(text: str) -> Decimal:
    return Decimal(text[:-1]).scaleb(-2) if text.endswith("%") else Decimal(text)


def _plain(number: Decimal) -> str:
    text = f"{number:f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def parse_real(text: str) -> float | None:
    """A signed number, percentage or infinity; None for anything else."""
    text = text.strip().lower().replace("−", "-")
    size = text[1:] if text.startswith(("+", "-")) else text
    if size in ("inf", "infinity") or _UNSIGNED.fullmatch(size):
        return float(_decimal(text)) + 0.0
    return None


def spell_threshold(threshold: float, are_logits: bool) -> str:
    """As it can be typed: a log-odds such as 0.5 needs its sign, or it may be a probability."""
    is_ambiguous = are_logits and 0 < threshold < 1 and round(threshold, 2) == threshold
    return ("+" if is_ambiguous else "") + repr(threshold).removesuffix(".0")


def _threshold_point(text: str, number: float, are_logits: bool) -> Point:
    if are_logits and text.endswith("%"):
        if not 0 <= number <= 1:
            raise UsageError(f"under --logits {quote(text)} is a probability, so 0% to 100%")
        return Point("number", _plain(abs(_decimal(text)).scaleb(2)) + "%")
    spelling = spell_threshold(number, are_logits)
    if spelling.startswith("+") and not text.startswith("+"):
        raise UsageError(
            f"under --logits the threshold {text} may be a probability or a log-odds; write"
            f" {100 * number:g}% for the probability, or {spelling} for the log-odds"
        )
    is_insisted = text.startswith("+") and 1 < number < inf and not are_logits
    return Point("number", f"+{spelling}" if is_insisted else spelling)


def parse_point(typed: str, are_logits: bool = False) -> Point:
    text = typed.strip().lower()
    if "," in text:
        raise UsageError(
            f"cannot read the point {quote(typed)}; repeat --at for each, and write decimals with ."
        )
    if text in OPTIMA:
        return Point(text)
    if (number := parse_real(text)) is not None:
        return _threshold_point(text.replace("−", "-"), number, are_logits)
    kind, _, argument = (part.strip() for part in text.partition("="))
    measure, dot, field = kind.partition(".")
    kind = ALIASES.get(measure, measure) + dot + field
    if kind not in EXAMPLES:
        valid = [*OPTIMA, *(f"{name}={argument or value}" for name, value in EXAMPLES.items())]
        advice = hint(text, valid) or " Try youden, max_f1, a number or precision=0.9."
        raise UsageError(f"unknown point {quote(typed)}.{advice}")
    parts = argument.split(":")
    if len(parts) != (2 if kind == "cost" else 1) or not all(map(_UNSIGNED.fullmatch, parts)):
        raise UsageError(f"cannot read the point {quote(typed)}; write {kind}={EXAMPLES[kind]}")
    numbers = [_decimal(part) for part in parts]
    is_share = kind == "top" and argument.endswith("%")
    if (kind in BOUNDS or is_share) and numbers[0] > 1:
        raise UsageError(f"the bound in {quote(typed)} must be between 0 and 1, or 0% and 100%")
    if kind == "top" and not is_share and 0 < numbers[0] < 1:
        share = _plain(numbers[0].scaleb(2))
        raise UsageError(f"{quote(typed)} is less than one row; for a share write top={share}%")
    if kind in ("top", "cost") and not any(numbers):
        raise UsageError(f"{quote(typed)} needs a number above 0")
    if any(number and abs(number.adjusted()) > 30 for number in numbers):
        raise UsageError(f"the number in {quote(typed)} must be between 1e-30 and 1e30")
    if is_share:
        return Point(kind, _plain(numbers[0].scaleb(2)) + "%")
    return Point(kind, ":".join(map(_plain, numbers)))
