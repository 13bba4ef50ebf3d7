"""The one vocabulary, `MEASURE[.FIELD][@POINT]`."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from rocpr_cli.request.measures import ALIASES, MEASURES, SHARE, UNBOUNDED, Measure
from rocpr_cli.request.points import OWN_YOUDEN, ImpliedPoint, Point, parse_point
from rocpr_cli.support.errors import UsageError
from rocpr_cli.support.prose import hint, quote

INTERVAL_FIELDS = ("se", "low", "high")
PAIRED_FIELDS = ("delta_low", "delta_high", "p", "p_holm")
COMPARISON_FIELDS = ("baseline", "delta", *PAIRED_FIELDS)
SUMMARY_FIELDS = ("mean", "weighted_mean", "sd", "min", "max", "gap", "slices")
FIELDS = (*INTERVAL_FIELDS, *COMPARISON_FIELDS, "oob", *SUMMARY_FIELDS)
_POINTS_OF_RATES = ("number", "youden", "topleft", "eer", "recall", "fpr", "specificity")
_OTHER_NAMES = {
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
    """A value that a result can have, such as `recall.low@fpr=0.01`."""

    measure: str
    field: str = ""
    point: Point | None = None

    def __str__(self) -> str:
        field = f".{self.field}" if self.field else ""
        return f"{self.measure}{field}{f'@{self.point}' if self.point else ''}"

    @property
    def about(self) -> Measure:
        return MEASURES[self.measure]

    @property
    def estimate(self) -> "Name":
        return Name(self.measure, "", self.point)

    @property
    def operating_point(self) -> Point | None:
        """The point at which it is worked out, if it takes a threshold."""
        if self.about.peak_of:
            return OWN_YOUDEN
        return self.point if self.about.kind == "point" else None

    @property
    def point_measure(self) -> str:
        """The measure whose formula gives it there."""
        return self.about.peak_of or self.measure

    @property
    def is_at_chosen_point(self) -> bool:
        return self.about.kind == "point" and self.point is not None and not _is_number(self.point)

    @property
    def is_of_whole_model(self) -> bool:
        """Such a name belongs only to the first average of a model with a score for each class."""
        return self.about.kind == "whole_model"

    @property
    def is_summary(self) -> bool:
        """Such a name belongs only to an overall result, and is worked out from its slices."""
        return self.field in SUMMARY_FIELDS

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the most that it can be."""
        least, most = self.about.limits
        if self.measure == "pauc_raw" and self.point:
            most = float(self.point.numbers[0])
        if self.field in ("p", "p_holm"):
            return SHARE
        if self.field == "slices":
            return UNBOUNDED
        if self.field in ("se", "sd", "gap"):
            return 0, most - least
        return (least - most, most - least) if self.field.startswith("delta") else (least, most)

    @property
    def depends_on_prevalence(self) -> bool:
        """By its formula, or by the choice of its threshold."""
        if self.point is None or self.about.kind != "point":
            return self.about.kind != "curve" or self.measure == "ap"
        is_by_rates = self.about.ignores_prevalence or self.measure == "threshold"
        return not is_by_rates or self.point.kind not in _POINTS_OF_RATES

    def with_field(self, field: str) -> "Name":
        return Name(self.measure, field, self.point)


AUC, AP, PREVALENCE = Name("auc"), Name("ap"), Name("prevalence")
ECE, OE, SLOPE = Name("ece"), Name("oe"), Name("calibration_slope")
WHOLE_MODEL = TOP1, TOP5, CROSS_ENTROPY = Name("top1"), Name("top5"), Name("cross_entropy")
ROWS, POSITIVES, NEGATIVES, DROPPED = map(Name, ("rows", "positives", "negatives", "dropped"))
SIZES = tuple(Name(name) for name, measure in MEASURES.items() if measure.kind == "size")


class NameParser(NamedTuple):
    """Reads names as one run means them. With no `default_point`, a name must give its own."""

    default_point: Point | None
    are_logits: bool

    def name(self, typed: str) -> Name:
        return _parse_name(typed, *self)

    def names(self, lists: Iterable[str]) -> tuple[Name, ...]:
        """From comma-separated lists."""
        return tuple(self.name(text) for typed in lists for text in typed.split(","))


def _parse_name(typed: str, default_point: Point | None, are_logits: bool) -> Name:
    head, at, point_text = typed.strip().lower().partition("@")
    measure, dot, field = head.strip().partition(".")
    measure = ALIASES.get(measure, measure)
    if measure not in MEASURES:
        advice = _hint_measure(measure) or " rocpr --help lists the measures."
        raise UsageError(f"unknown measure {quote(measure)}.{advice}")
    if dot and field not in FIELDS:
        advice = hint(field, FIELDS) or f" The fields are {', '.join(FIELDS)}."
        raise UsageError(f"unknown field {quote(field)} in {quote(typed)}.{advice}")
    kind = MEASURES[measure].kind
    if field and (kind == "identity" or (kind == "size" and field not in SUMMARY_FIELDS)):
        raise UsageError(f"{quote(typed)}: {measure} has no fields")
    point = parse_point(point_text, are_logits) if at else None
    if MEASURES[measure].takes_fpr_limit:
        if point is None or point.kind != "fpr" or not point.numbers[0]:
            raise UsageError(f"{quote(typed)} needs a limit above 0, as in {measure}@fpr=0.1")
    elif kind == "point" and point is None:
        if default_point is None:
            raise UsageError(
                f"there are several --at, so a gate must say which it means, as in {head}@POINT"
            )
        point = ImpliedPoint(*default_point)
    elif point and kind != "point":
        raise UsageError(f"{quote(typed)}: {measure} does not depend on a threshold; drop the @")
    if field == "oob" and (kind != "point" or measure == "threshold" or _is_number(point)):
        raise UsageError(f"{quote(typed)}: .oob is for a measure at a chosen point, as in j.oob")
    return Name(measure, field, point)


def _hint_measure(typed: str) -> str:
    plain = re.sub(r"[-_ ]?score$|[-_ ]", "", typed)
    fielded = (f"{measure}.{field}" for measure in MEASURES for field in FIELDS)
    meant = (name for name in (*MEASURES, *fielded) if re.sub(r"[._]", "", name) == plain)
    if found := _OTHER_NAMES.get(plain) or next(meant, None):
        return f" Did you mean {quote(found)}?"
    return hint(typed, [*MEASURES, *ALIASES])


def _is_number(point: Point | None) -> bool:
    return point is not None and point.kind == "number"
