"""The names of values, `MEASURE[.FIELD][@POINT]`, and their parser.

The same names are used by --print, --measure, gates, CSV headers, JSON keys and the library.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from rocpr_cli.request.measures import ALIASES, MEASURES, NON_NEGATIVE, UNIT, Measure
from rocpr_cli.request.points import (
    EVERYTHING,
    NOTHING,
    OWN_YOUDEN,
    ImpliedPoint,
    Point,
    parse_point,
)
from rocpr_cli.support.errors import UsageError
from rocpr_cli.support.prose import hint, quote

INTERVAL_FIELDS = ("se", "low", "high")
PAIRED_FIELDS = ("delta_low", "delta_high", "p", "p_holm")
COMPARISON_FIELDS = ("baseline", "delta", *PAIRED_FIELDS)
SUMMARY_FIELDS = ("mean", "weighted_mean", "sd", "min", "max", "gap", "slices")
FIELDS = (*INTERVAL_FIELDS, *COMPARISON_FIELDS, "oob", "run_sd", *SUMMARY_FIELDS)
# What other tools call our measures. These are not accepted, only used for "did you mean".
_SUGGESTIONS = {
    **dict.fromkeys(("prauc", "aucpr", "aupr", "averageprecision", "map"), "ap"),
    **dict.fromkeys(("rocauc", "aucroc", "roc", "cstatistic", "cindex"), "auc"),
    **dict.fromkeys(("f", "fmeasure", "dice"), "f1"),
    **dict.fromkeys(("n", "count", "support"), "rows"),
    **dict.fromkeys(("top1accuracy", "top1acc", "acc1"), "top1"),
    **dict.fromkeys(("top5accuracy", "top5acc", "acc5"), "top5"),
    **dict.fromkeys(("crossentropy", "ce", "nll", "mlogloss"), "cross_entropy"),
    **dict.fromkeys(("o/e", "oeratio", "observedexpected"), "oe"),
    **dict.fromkeys(("citl", "intercept"), "calibration_intercept"),
    **dict.fromkeys(("normalisedentropy", "normalizedentropy"), "ne"),
    **dict.fromkeys(("oddsratio", "diagnosticoddsratio"), "dor"),
    **dict.fromkeys(("lr+", "plr"), "lr_pos"),
    "slope": "calibration_slope",
    "nb": "net_benefit",
    "acc": "accuracy",
    "mse": "brier",
    "cutoff": "threshold",
    "youden": "j",
}


class Name(NamedTuple):
    """The name of a value that a result can have, such as `recall.low@fpr=0.01`.

    Names are hashable, and are the keys under which results store their values. `str(name)` gives
    the text that users type, and `NameParser` reads it.

    Attributes
    ----------
    measure : str
        A key of `MEASURES`, such as "recall". Never an alias.
    field : str
        Empty for the estimate itself. Otherwise one of `FIELDS`: part of its confidence interval
        ("low"), of a comparison with a baseline ("delta"), of a summary over slices ("max"), its
        out-of-bag estimate ("oob"), or its spread over runs or folds ("run_sd").
    point : Point or None
        The operating point of a measure that needs a threshold, or the FPR limit of a partial AUC.
    """

    measure: str
    field: str = ""
    point: Point | None = None

    def __str__(self) -> str:
        field = f".{self.field}" if self.field else ""
        return f"{self.measure}{field}{f'@{self.point}' if self.point else ''}"

    @property
    def definition(self) -> Measure:
        """The measure's entry in `MEASURES`."""
        return MEASURES[self.measure]

    @property
    def estimate(self) -> "Name":
        """The name of the estimate itself: `auc` for `auc.low`."""
        return Name(self.measure, "", self.point)

    @property
    def operating_point(self) -> Point | None:
        """The point at which the value is computed, or None if it needs no threshold."""
        if self.definition.peak_of:
            return OWN_YOUDEN
        return self.point if self.definition.kind == "point" else None

    @property
    def point_measure(self) -> str:
        """The measure whose formula gives the value at `operating_point`: "j" for `ks`."""
        return self.definition.peak_of or self.measure

    @property
    def is_at_chosen_point(self) -> bool:
        """Whether its threshold is chosen from data, as by `youden`, and not given as a number."""
        return self.definition.kind == "point" and self.point is not None and self.point.is_chosen

    @property
    def is_of_whole_model(self) -> bool:
        """Whether it needs the scores of all classes together, as `top1` does.

        Such a value is stored only with the first of a model's averages over classes.
        """
        return self.definition.kind == "whole_model"

    @property
    def is_summary(self) -> bool:
        """Whether it summarises slices, as `auc.min` does. Only an overall result has one."""
        return self.field in SUMMARY_FIELDS

    @property
    def limits(self) -> tuple[float, float]:
        """The minimum and maximum that the value can take."""
        minimum, maximum = self.definition.limits
        if self.measure == "pauc_raw" and self.point:
            maximum = float(self.point.numbers[0])
        if self.field in ("p", "p_holm"):
            return UNIT
        if self.field == "slices":
            return NON_NEGATIVE
        if self.field in ("se", "sd", "run_sd", "gap"):
            return 0, maximum - minimum
        return (
            (minimum - maximum, maximum - minimum)
            if self.field.startswith("delta")
            else (minimum, maximum)
        )

    @property
    def depends_on_prevalence(self) -> bool:
        """Whether the class balance affects it, by its formula or by the choice of threshold."""
        if self.point is None or self.definition.kind != "point":
            return self.definition.kind != "curve" or self.measure == "ap"
        formula_ignores_it = self.definition.ignores_prevalence or self.measure == "threshold"
        return not (formula_ignores_it and self.point.definition.ignores_prevalence)

    @property
    def lacks_threshold(self) -> bool:
        """Whether it is measured at a point that has no threshold, such as `argmax`."""
        return self.point is not None and not self.point.has_threshold

    def with_field(self, field: str) -> "Name":
        return Name(self.measure, field, self.point)


AUC, AP, PREVALENCE = Name("auc"), Name("ap"), Name("prevalence")
ECE, OE, SLOPE = Name("ece"), Name("oe"), Name("calibration_slope")
WHOLE_MODEL = TOP1, TOP5, CROSS_ENTROPY = Name("top1"), Name("top5"), Name("cross_entropy")
ROWS, POSITIVES, NEGATIVES, DROPPED = map(Name, ("rows", "positives", "negatives", "dropped"))
SIZE_NAMES = ROWS, POSITIVES, NEGATIVES, DROPPED, PREVALENCE  # every result has these
RUNS = Name("runs")
EXTREME_COSTS = Name("cost", "", NOTHING), Name("cost", "", EVERYTHING)


class NameParser(NamedTuple):
    """A parser of names, under the settings of one run.

    A measure typed without `@POINT` is taken at `default_point`, or refused if that is None.
    `are_logits` is --logits, which changes how a threshold is read.
    """

    default_point: Point | None
    are_logits: bool

    def name(self, typed: str) -> Name:
        """Parse one name, or raise `UsageError`."""
        head, at_sign, point_text = typed.strip().partition("@")
        measure, dot, field = head.strip().lower().partition(".")
        measure = ALIASES.get(measure, measure)
        if measure not in MEASURES:
            advice = _measure_hint(measure) or " rocpr --help lists the measures."
            raise UsageError(f"unknown measure {quote(measure)}.{advice}")
        if dot and field not in FIELDS:
            advice = hint(field, FIELDS) or f" The fields are {', '.join(FIELDS)}."
            raise UsageError(f"unknown field {quote(field)} in {quote(typed)}.{advice}")
        kind = MEASURES[measure].kind
        if field and (kind == "identity" or (kind == "size" and field not in SUMMARY_FIELDS)):
            raise UsageError(f"{quote(typed)}: {measure} has no fields")
        point = parse_point(point_text, self.are_logits) if at_sign else None
        if MEASURES[measure].takes_fpr_limit:
            if point is None or point.kind != "fpr" or not point.numbers[0]:
                raise UsageError(f"{quote(typed)} needs a limit above 0, as in {measure}@fpr=0.1")
        elif kind == "point" and point is None:
            if self.default_point is None:
                raise UsageError(
                    f"there are several --at, so a gate must say which it means, as in {head}@POINT"
                )
            point = ImpliedPoint(*self.default_point)
        elif point and kind != "point":
            raise UsageError(
                f"{quote(typed)}: {measure} does not depend on a threshold; drop the @"
            )
        if at_sign and point and measure == "threshold" and not point.has_threshold:
            raise UsageError(f"{quote(typed)}: {point} has no threshold")
        if field == "oob" and (
            kind != "point" or measure == "threshold" or not (point and point.is_chosen)
        ):
            raise UsageError(
                f"{quote(typed)}: .oob is for a measure at a chosen point, as in j.oob"
            )
        return Name(measure, field, point)

    def names(self, lists: Iterable[str]) -> tuple[Name, ...]:
        """Parse comma-separated lists of names into one tuple."""
        return tuple(self.name(text) for typed in lists for text in typed.split(","))


def _measure_hint(typed: str) -> str:
    """Return a "Did you mean" sentence for an unknown measure, or "" if nothing is close."""
    squashed = re.sub(r"[-_ ]?score$|[-_ ]", "", typed)
    with_fields = (f"{measure}.{field}" for measure in MEASURES for field in FIELDS)
    matches = (name for name in (*MEASURES, *with_fields) if re.sub(r"[._]", "", name) == squashed)
    if suggestion := _SUGGESTIONS.get(squashed) or next(matches, None):
        return f" Did you mean {quote(suggestion)}?"
    return hint(typed, [*MEASURES, *ALIASES])
