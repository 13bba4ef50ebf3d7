"""Warnings: why a value is undefined, and when a defined one misleads."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import isinf, isnan

from rocpr_cli.analysis.model import FEW_KEYS, Measured, point_of
from rocpr_cli.analysis.needs import AUC
from rocpr_cli.analysis.result import Operating, Result
from rocpr_cli.analysis.uncertainty import Uncertainty
from rocpr_cli.inputs.series import Remark
from rocpr_cli.spec.errors import listing, plural
from rocpr_cli.spec.names import COMPARISON_FIELDS, Name
from rocpr_cli.spec.points import BOUNDS, OPTIMA, Point
from rocpr_cli.spec.settings import Settings
from rocpr_cli.stats.wilson import effective_rows

RARE = 0.02
FEW_ROWS = 20
FEW_CLUSTERS = 20
HANDFUL = 10


def why_undefined(
    result: Result, old: Measured | None, names: Sequence[Name], settings: Settings
) -> Iterator[Remark]:
    by_reason = defaultdict(list)
    for name in names:
        if isnan(result.values[name]) and not (name.field and isnan(result.values[name.estimate])):
            by_reason[_reason(name, result, old, settings)].append(str(name))
    for (code, reason), undefined in by_reason.items():
        verb = "is" if len(undefined) == 1 else "are"
        yield Remark(code, f"{reason}, so {listing(undefined, 3)} {verb} undefined")


def _reason(
    name: Name, result: Result, old: Measured | None, settings: Settings
) -> tuple[str, str]:
    totals, point = result.totals, point_of(name)
    assert totals is not None
    operating = result.points[point] if point else None
    if old and name.field in COMPARISON_FIELDS and isnan(old.estimates[name.estimate]):
        return "undefined_baseline", "the baseline has no such value"
    if name.field and name.measure == "logloss" and isinf(result.values[name.estimate]):
        return "infinite_logloss", "the loss is infinite"
    if name.field:
        if (
            operating
            and operating.is_fixed
            and (name.field == "oob" or name.measure == "threshold")
        ):
            return "fixed_threshold", "the threshold was given, tuned or shared, not chosen here"
        if 1 in (totals.pos.rows, totals.neg.rows):
            return "no_variance", "a class with one row shows no variance"
        unit = "a class lies in one cluster, or " if settings.cluster else ""
        return "no_variance", f"{unit}the value is undefined in too many resamples"
    if name.about.kind == "probability" and (totals.pos.rows or totals.neg.rows):
        why = "lower is positive" if settings.lower_is_positive else "some lie outside 0 to 1"
        return (
            "not_probabilities",
            f"the scores are not probabilities of the positive class ({why})",
        )
    if (
        point
        and operating
        and operating.is_fixed
        and point.kind != "number"
        and operating.choice.pos is None
    ):
        where = "the tuning file" if settings.tune_on else "all rows"
        if operating.tuned is None or not operating.tuned.totals.has_both_classes:
            return "not_tuned", f"this slice is missing from {where}, or has one class there"
        code, reason = _why_no_threshold(point, operating.tuned)
        return code, f"on {where}, {reason}"
    if not totals.has_both_classes:
        absent = "negative" if totals.pos.rows else "positive" if totals.neg.rows else "usable"
        return "one_class", f"there are no {absent} rows"
    if point and operating and (operating.choice.pos is None or name.measure == "threshold"):
        return _why_no_threshold(point, operating)
    assert operating is not None
    empty = next(
        (text for cells, text in _EMPTY if not sum(map(operating.value, cells))), "a count is 0"
    )
    return "zero_denominator", f"{empty} at {point}"


_EMPTY = (
    (("tp", "fp"), "nothing is flagged"),
    (("fn", "tn"), "every row is flagged"),
    (("fp",), "no negative is flagged"),
    (("tn",), "every negative is flagged"),
)


def _why_no_threshold(point: Point, operating: Operating) -> tuple[str, str]:
    choice = operating.choice
    if choice.pos is not None:
        return (
            "no_threshold",
            f"{point} flags nothing, which no threshold does when a score is infinite",
        )
    if isnan(choice.reach):
        return "no_threshold", f"{point} has no threshold, as all scores are equal"
    measure = "flagged" if point.kind == "top" else point.kind
    return (
        "out_of_reach",
        f"no threshold meets {point}; the best within reach is {measure} {choice.reach:.6g}",
    )


def cautions(
    result: Result, measured: Measured, uncertainty: Uncertainty, settings: Settings
) -> Iterator[Remark]:
    totals = measured.totals
    if not totals.has_both_classes:
        return
    if not result.is_slice:
        yield from _about_the_model(result, measured, settings)
    for point, operating in result.points.items():
        if point.kind in BOUNDS:
            yield from _thin_bound(point, operating.tuned or operating)
    if uncertainty.fields.intervals or uncertainty.fields.paired:
        sizes = uncertainty.sizes
        kind = "positive" if sizes[0] <= sizes[1] else "negative"
        if settings.cluster and min(sizes) < FEW_CLUSTERS:
            message = f"the {kind}s are worth only {plural(min(sizes), 'equal cluster')}"
            yield Remark("few_clusters", f"{message}, so intervals and p-values may be too hopeful")
        elif min(sizes) < FEW_ROWS:
            message = (
                "only"
                f" {plural(min(sizes), kind)}{' in effect, given the weights' * totals.weighted}"
            )
            yield Remark("few_rows", f"{message}, so intervals and p-values are rough")


def _about_the_model(result: Result, measured: Measured, settings: Settings) -> Iterator[Remark]:
    auc, prevalence = result.values[AUC], result.values[Name("prevalence")]
    if auc < 0.5:
        change = "drop" if settings.lower_is_positive else "add"
        yield Remark(
            "below_chance",
            f"AUC {auc:.3f} is below chance. If the scores run the other way, {change}"
            " --lower-is-positive; if the other class is positive, set --positive",
        )
    if len(keys := measured.found[FEW_KEYS]) == 1:
        yield Remark(
            "constant_score", "every score is the same, so nothing is ranked; check --score"
        )
    elif len(keys) == 2 and {abs(key) for key in keys} <= {0, 1}:
        yield Remark(
            "hard_predictions",
            "the scores are hard predictions with two values, so each curve has one point and"
            " AUC is"
            " just balanced accuracy; pass probabilities or margins with --score",
        )
    if prevalence < RARE:
        yield Remark(
            "rare_positives",
            f"positives are rare ({100 * prevalence:.2g}%), where ROC and AUC flatter;"
            " read AP and precision",
        )
    for point, operating in result.points.items():
        choice = (operating.tuned or operating).choice
        if choice.ties > 1 and (point.kind in OPTIMA or point.kind == "cost"):
            yield Remark(
                "tied_optimum",
                f"{choice.ties:,} thresholds tie for {point}; the one that flags fewest rows"
                " is shown"
                " (--curve lists all)",
            )
    if isinf(result.values.get(Name("logloss"), 0)):
        yield Remark(
            "infinite_logloss", "logloss is infinite: a row has probability 0 for its true class"
        )


def _thin_bound(point: Point, operating: Operating) -> Iterator[Remark]:
    choice, totals = operating.choice, operating.totals
    if choice.pos is None or choice.neg is None or point.kind == "precision.low":
        return
    bound = float(point.numbers[0])
    if point.kind == "precision" and (totals.weighted or totals.rescaled):
        rows, what = effective_rows(choice.neg) if choice.neg.rows else 0, "false positive"
    elif point.kind == "precision":
        rows, what = choice.pos.rows + choice.neg.rows, "flagged row"
    elif point.kind == "recall":
        rows, what = effective_rows(totals.pos) * (1 - bound), "missed positive"
    else:
        rows, what = effective_rows(totals.neg) * min(bound, 1 - bound), "false positive"
    if rows < HANDFUL:
        remedy = (
            f"try precision.low={point.argument}"
            if point.kind == "precision"
            else "loosen it or add rows"
        )
        yield Remark(
            "thin_bound",
            f"{point} rests on {plural(int(rows + 1e-9), what)} in the data, and may not hold"
            f" on new rows; {remedy}",
        )
