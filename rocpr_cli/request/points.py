"""Operating points and their parser: `youden`, `0.5`, `precision=0.9`, `top=1%`, `cost=1:20`.

An operating point is a threshold, or a rule for choosing one. `stats/thresholds/` applies them.
"""

import re
from decimal import Decimal
from fractions import Fraction
from math import inf, log
from typing import Literal, NamedTuple

from rocpr_cli.request.measures import ALIASES
from rocpr_cli.support.errors import UsageError
from rocpr_cli.support.prose import hint, quote


class PointKind(NamedTuple):
    """What is known of every operating point of one kind.

    Attributes
    ----------
    choice : {"optimum", "rate", "interval", "count", ""}
        How the data choose its threshold: as the best by some measure, or to meet a bound on a
        rate, on a rate's interval or on the rows flagged. Empty if they do not.
    title : str
        Its heading in reports, if that is not its spelling.
    example : str
        An argument to show in help and errors. Empty if it takes none.
    aims : tuple of str
        The measures that show how well it met its aim on the rows that chose it.
    ignores_prevalence : bool
        Whether the class balance has no effect on which scores it flags.
    has_threshold : bool
        Whether the rows that it flags are those past some score.
    """

    choice: Literal["optimum", "rate", "interval", "count", ""] = ""
    title: str = ""
    example: str = ""
    aims: tuple[str, ...] = ("precision", "recall")
    ignores_prevalence: bool = False
    has_threshold: bool = True


_CLASS_RATES = ("specificity", "recall")
# The kinds that can be typed by name, in the order of --help.
_NAMED_KINDS = {
    "youden": PointKind("optimum", "Youden", aims=("j",), ignores_prevalence=True),
    "max_f1": PointKind("optimum", "Best F1", aims=("f1",)),
    "max_f2": PointKind("optimum", "Best F2"),
    "max_mcc": PointKind("optimum", "Best MCC"),
    "max_accuracy": PointKind("optimum", "Best accuracy"),
    "topleft": PointKind("optimum", "Top left", ignores_prevalence=True),
    "eer": PointKind("optimum", "Equal errors", aims=_CLASS_RATES, ignores_prevalence=True),
    "argmax": PointKind(title="At argmax", ignores_prevalence=True, has_threshold=False),
    "precision": PointKind("rate", example="0.9"),
    "recall": PointKind("rate", example="0.9", ignores_prevalence=True),
    "fpr": PointKind("rate", example="0.01", aims=_CLASS_RATES, ignores_prevalence=True),
    "specificity": PointKind("rate", example="0.9", aims=_CLASS_RATES, ignores_prevalence=True),
    "npv": PointKind("rate", example="0.9", aims=("npv", "recall")),
    "precision.low": PointKind("interval", example="0.9"),
    "top": PointKind("count", example="100"),
    "cost": PointKind("optimum", example="1:20"),
}
_KINDS = _NAMED_KINDS | {
    "number": PointKind(ignores_prevalence=True),
    "own youden": PointKind(),
    "nothing": PointKind(has_threshold=False),
    "everything": PointKind(has_threshold=False),
}
_KINDS_WITHOUT_ARGUMENT = [name for name, kind in _NAMED_KINDS.items() if not kind.example]
_EXAMPLE_ARGUMENTS = {name: kind.example for name, kind in _NAMED_KINDS.items() if kind.example}
SAMPLE_POINTS = [
    *_KINDS_WITHOUT_ARGUMENT,
    "0.5",
    *(f"{name}={example}" for name, example in _EXAMPLE_ARGUMENTS.items()),
    "cost=5:COL",
]
_UNSIGNED_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?%?", re.ASCII)


class _FromPercentage(str):
    """The spelling of a threshold that was typed with %, such as "0.5" for `50%`."""


class Point(NamedTuple):
    """An operating point: a fixed threshold, or a rule that chooses one from the data.

    `parse_point` normalises the spelling, so `tpr=90%` and `recall=0.9` compare equal.
    `str(point)` gives text that --at accepts.

    Attributes
    ----------
    kind : str
        "number" for a fixed threshold; an optimum, such as "youden" or "max_f1"; a rate to bound,
        such as "recall" or "fpr"; "top"; "cost"; or "argmax", which has no threshold.
    argument : str
        The threshold, or the text after `=`, such as "0.9", "1%" or "1:20". Empty for an optimum.
        It stays text so that no digit is lost; `threshold` and `numbers` convert it.
    """

    kind: str
    argument: str = ""

    def __str__(self) -> str:
        if self.kind == "number":
            return self.argument
        return f"{self.kind}={self.argument}" if self.argument else self.kind

    @property
    def definition(self) -> PointKind:
        """What is known of every point of its kind."""
        return _KINDS[self.kind]

    @property
    def is_chosen(self) -> bool:
        """Whether the threshold depends on data, and so follows --tune-on or --shared-threshold."""
        return bool(self.definition.choice)

    @property
    def has_threshold(self) -> bool:
        """Whether it flags the rows past some score, as `argmax` does not."""
        return self.definition.has_threshold

    @property
    def title(self) -> str:
        """Its heading in reports."""
        return f"At {self}" if self.kind == "number" else self.definition.title or str(self)

    @property
    def was_percentage(self) -> bool:
        """Whether it is a threshold that was typed with %, which `str(point)` no longer shows."""
        return isinstance(self.argument, _FromPercentage)

    @property
    def threshold(self) -> float:
        """The threshold of a "number" point.

        The argument is a percentage only under --logits. It is then a probability, and is converted
        to log-odds.
        """
        if not self.argument.endswith("%"):
            return float(self.argument)
        probability = self.numbers[0]
        if 0 < probability < 1:
            return log(probability / (1 - probability))
        return inf if probability else -inf

    @property
    def numbers(self) -> tuple[Fraction, ...]:
        """The numbers in the argument, as exact fractions: `1:20` has two, and `1%` is 1/100."""
        return tuple(Fraction(_parse_decimal(part)) for part in self.argument.split(":"))

    @property
    def prices(self) -> tuple[Fraction | str, ...]:
        """A "cost" point's prices of a false positive and a false negative: numbers or columns."""
        parts = self.argument.split(":")
        return tuple(part if _is_column(part) else Fraction(_parse_decimal(part)) for part in parts)

    @property
    def price_columns(self) -> list[str]:
        """The columns that give each row's own price, if this is a "cost" point."""
        return list(filter(_is_column, self.argument.split(":"))) if self.kind == "cost" else []


class ImpliedPoint(Point):
    """The default point, given to a name typed without `@`. It equals the same `Point`."""


YOUDEN, MAX_F1 = Point("youden"), Point("max_f1")
# Youden's point on a result's own rows, even under --tune-on or --shared-threshold. KS needs it.
OWN_YOUDEN = Point("own youden")
ARGMAX = Point("argmax")  # each row is flagged for its highest-scoring class
# What a report sets a total cost beside.
NOTHING, EVERYTHING = Point("nothing"), Point("everything")


def parse_point(typed: str, are_logits: bool = False) -> Point:
    """Parse the value of --at, or the text after `@` in a name, or raise `UsageError`."""
    text = typed.strip().lower()
    if "," in text:
        raise UsageError(
            f"cannot read the point {quote(typed)}; repeat --at for each, and write decimals with ."
        )
    if text in _KINDS_WITHOUT_ARGUMENT:
        return Point(text)
    if (number := parse_real(text)) is not None:
        return _threshold_point(text.replace("−", "-"), number, are_logits)
    kind, _, argument = (part.strip() for part in text.partition("="))
    measure, dot, field = kind.partition(".")
    kind = ALIASES.get(measure, measure) + dot + field
    if kind not in _EXAMPLE_ARGUMENTS:
        valid = [
            *_KINDS_WITHOUT_ARGUMENT,
            *(f"{name}={argument or value}" for name, value in _EXAMPLE_ARGUMENTS.items()),
        ]
        advice = hint(text, valid) or " Try youden, max_f1, a number or precision=0.9."
        raise UsageError(f"unknown point {quote(typed)}.{advice}")
    parts = [part.strip() for part in typed.partition("=")[2].split(":")]
    columns = list(filter(_is_column, parts)) if kind == "cost" else []
    number_texts = [part.lower() for part in parts if part not in columns]
    if len(parts) != (2 if kind == "cost" else 1) or not all(
        map(_UNSIGNED_NUMBER.fullmatch, number_texts)
    ):
        raise UsageError(
            f"cannot read the point {quote(typed)}; write {kind}={_EXAMPLE_ARGUMENTS[kind]}"
        )
    numbers = list(map(_parse_decimal, number_texts))
    is_percentage = kind == "top" and argument.endswith("%")
    is_bound = _KINDS[kind].choice in ("rate", "interval")
    if (is_bound or is_percentage) and numbers[0] > 1:
        raise UsageError(f"the bound in {quote(typed)} must be between 0 and 1, or 0% and 100%")
    if kind == "top" and not is_percentage and 0 < numbers[0] < 1:
        percent = _format_decimal(numbers[0].scaleb(2))
        raise UsageError(f"{quote(typed)} is less than one row; for a share write top={percent}%")
    if kind in ("top", "cost") and not any((*numbers, *columns)):
        raise UsageError(f"{quote(typed)} needs a number above 0")
    if any(number and abs(number.adjusted()) > 30 for number in numbers):
        raise UsageError(f"the number in {quote(typed)} must be between 1e-30 and 1e30")
    if is_percentage:
        return Point(kind, _format_decimal(numbers[0].scaleb(2)) + "%")
    spellings = (
        part if part in columns else _format_decimal(_parse_decimal(part)) for part in parts
    )
    return Point(kind, ":".join(spellings))


def _is_column(price: str) -> bool:
    return any(map(str.isalpha, price)) and parse_real(price) is None


def parse_real(text: str) -> float | None:
    """Parse a signed number, a percentage or an infinity. Return None for anything else."""
    text = text.strip().lower().replace("−", "-")
    unsigned = text[1:] if text.startswith(("+", "-")) else text
    if unsigned in ("inf", "infinity") or _UNSIGNED_NUMBER.fullmatch(unsigned):
        return float(_parse_decimal(text)) + 0.0  # adding zero turns -0.0 into 0.0
    return None


def format_threshold(threshold: float, are_logits: bool) -> str:
    """Format a threshold so that --at reads it back unchanged.

    Under --logits a short number such as 0.5 gets a plus sign, to mark it as log-odds and not a
    probability.
    """
    is_ambiguous = are_logits and 0 < threshold < 1 and round(threshold, 2) == threshold
    return ("+" if is_ambiguous else "") + repr(threshold).removesuffix(".0")


def _threshold_point(text: str, number: float, are_logits: bool) -> Point:
    """Return the point for a fixed threshold, which was typed as `text` and equals `number`."""
    if are_logits and text.endswith("%"):
        if not 0 <= number <= 1:
            raise UsageError(f"under --logits {quote(text)} is a probability, so 0% to 100%")
        return Point("number", _format_decimal(abs(_parse_decimal(text)).scaleb(2)) + "%")
    spelling = format_threshold(number, are_logits)
    if spelling.startswith("+") and not text.startswith("+"):
        raise UsageError(
            f"under --logits the threshold {text} may be a probability or a log-odds; write"
            f" {100 * number:g}% for the probability, or {spelling} for the log-odds"
        )
    # With a plus sign, the user confirms that a threshold above 1 is not a mistyped percentage.
    keeps_sign = text.startswith("+") and 1 < number < inf and not are_logits
    spelling = f"+{spelling}" if keeps_sign else spelling
    return Point("number", _FromPercentage(spelling) if text.endswith("%") else spelling)


def _parse_decimal(text: str) -> Decimal:
    return Decimal(text[:-1]).scaleb(-2) if text.endswith("%") else Decimal(text)


def _format_decimal(number: Decimal) -> str:
    """Format a number with no exponent and no trailing zeros after the decimal point."""
    text = f"{number:f}"
    return text.rstrip("0").rstrip(".") if "." in text else text
