"""The evaluation plan: every value that a run must compute, and by which method.

It is built once, from the settings and the traits in the table of measures.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Literal, NamedTuple

from rocpr_cli.engines.retained import RowRetention
from rocpr_cli.request.measures import CELLS, IDENTITY
from rocpr_cli.request.names import (
    AP,
    AUC,
    COMPARISON_FIELDS,
    ECE,
    INTERVAL_FIELDS,
    PAIRED_FIELDS,
    SIZES,
    WHOLE_MODEL,
    Name,
)
from rocpr_cli.request.points import MAX_F1, RATE_BOUNDS, YOUDEN
from rocpr_cli.request.settings import Settings

AT_EACH_POINT = ("threshold", "f1", "precision", "recall", "specificity", "j")
EXPLORER_NAMES: tuple[Name, ...] = Name("threshold", "", YOUDEN), Name("threshold", "", MAX_F1)

SLICE_FIGURE_NAMES = tuple(name.with_field(f) for name in (AUC, AP) for f in INTERVAL_FIELDS)

_LOSSES = frozenset((Name("logloss"), Name("brier")))  # these are defined for one class alone

Method = Literal["influence", "calibration", "wilson", "inversion", "bootstrap"]
CurveChoice = Literal["none", "overall", "best_and_worst", "all"]


class Quantity(NamedTuple):
    """An estimate, and which of its fields are wanted. A method is None if its field is not."""

    name: Name
    interval: Method | None
    slice_interval: Method | None  # a slice may share a threshold that all rows chose
    is_paired: bool
    test: Method | None
    out_of_bag: bool


class EvaluationPlan(NamedTuple):
    """What to compute for every data set."""

    settings: Settings
    columns: tuple[Name, ...]  # those of a full report; empty if none was asked for
    names: tuple[Name, ...]  # those, any others asked for, and all that they are worked out from
    # The same two, for the names that only a model with a score for each class has.
    whole_model_columns: tuple[Name, ...]
    whole_model_names: tuple[Name, ...]
    summary_names: tuple[Name, ...]
    compared: tuple[Name, ...]  # the estimates that are set against a baseline
    asked: frozenset[Name]  # the estimates that the user named, with any field or none
    requested: tuple[Name, ...]  # the same as they were typed, with their fields
    shown: frozenset[Name]  # the estimates that are printed or gated; advice is only about these
    needs_both_classes: bool
    quantities: dict[Name, Quantity]  # by estimate
    retention: RowRetention | None
    curves: CurveChoice  # whose thinned curves to keep for drawing
    keeps_thresholds: bool
    has_curve_bands: bool
    keeps_mistakes: bool
    remake: Callable[
        [Settings], "EvaluationPlan"
    ]  # the plan of the same outputs, for other settings

    def test_of(self, name: Name) -> Method | None:
        return "influence" if name.is_of_whole_model else self.quantities[name.estimate].test

    def without_uncertainty(self) -> "EvaluationPlan":
        quantities = {
            name: Quantity(name, None, None, quantity.is_paired, None, False)
            for name, quantity in self.quantities.items()
        }
        return self._replace(quantities=quantities, has_curve_bands=False)


def plan_evaluation(
    settings: Settings,
    names: Sequence[Name] = (),
    *,
    drawn: Sequence[Name] = (),
    is_full_report: bool = False,
    curves: CurveChoice = "none",
    keeps_thresholds: bool = False,
    draws_bands: bool = False,
    keeps_mistakes: bool = False,
    legend: Sequence[Name] = (),
) -> EvaluationPlan:
    columns, whole_model_columns = _apart(report_columns(settings) if is_full_report else ())
    gated = [gate.name for gate in settings.require]
    gated += [gate.name.with_field("p_holm") for gate in settings.no_regression]
    requested = (*names, *gated, *(settings.measure if is_full_report else ()))
    shown = (*columns, *whole_model_columns, *names, *gated)

    # Figures and checks need some values that nothing prints.
    fields = ("",) if settings.interval == "none" else ("low", "high")
    unprinted = [*drawn, *(name.with_field(field) for name in legend for field in fields)]
    if curves != "none":
        unprinted += AP, *(Name("threshold", "", point) for point in settings.at)
    if keeps_mistakes:
        unprinted.append(Name("threshold", "", settings.at[0]))
    if is_full_report:
        unprinted += [Name("fpr", "", point) for point in settings.at]
    if settings.is_paired or settings.unpaired:
        if curves != "none":
            unprinted += AUC.with_field("baseline"), AP.with_field("baseline")
        if any(name.field in COMPARISON_FIELDS for name in shown):
            unprinted.append(AUC.with_field("baseline"))
    if settings.against_best:  # which shows whether the best is so on the rows it shares
        unprinted.append(AUC.with_field("delta"))
    wanted = (*shown, *unprinted)
    needed = _with_dependencies((*SIZES, AUC, *wanted), settings)
    every, whole_model_names = _apart(needed)
    quantities = {
        name: _quantity(name, {other.field for other in every if other.estimate == name}, settings)
        for name in every
        if not name.field and name not in SIZES
    }
    has_bands = draws_bands and settings.interval == "bootstrap"
    retention = _retention(list(quantities.values()), has_bands, settings)
    is_inferred = any(n.field in (*INTERVAL_FIELDS, *PAIRED_FIELDS) for n in whole_model_names)
    if settings.cluster and is_inferred and (retention is None or retention.is_for_classes):
        retention = RowRetention()
    measured = {name for name in wanted if name.measure not in IDENTITY}
    return EvaluationPlan(
        settings=settings,
        columns=columns,
        names=every,
        whole_model_columns=whole_model_columns,
        whole_model_names=whole_model_names,
        summary_names=tuple(dict.fromkeys(name for name in wanted if name.is_summary)),
        compared=tuple(name.estimate for name in needed if name.field == "delta"),
        asked=frozenset(name.estimate for name in requested),
        requested=requested,
        shown=frozenset(name.estimate for name in shown),
        needs_both_classes=(
            not (measured and measured <= _LOSSES) or keeps_thresholds or bool(settings.prevalence)
        ),
        quantities=quantities,
        retention=retention,
        curves=curves,
        keeps_thresholds=keeps_thresholds,
        has_curve_bands=has_bands,
        keeps_mistakes=keeps_mistakes,
        remake=partial(
            plan_evaluation,
            names=names,
            drawn=drawn,
            is_full_report=is_full_report,
            curves=curves,
            keeps_thresholds=keeps_thresholds,
            draws_bands=draws_bands,
            keeps_mistakes=keeps_mistakes,
            legend=legend,
        ),
    )


def _apart(names: Sequence[Name]) -> tuple[tuple[Name, ...], tuple[Name, ...]]:
    """Those that every result has, and those of a whole model."""
    of_whole_model = tuple(name for name in names if name.is_of_whole_model)
    return tuple(name for name in names if not name.is_of_whole_model), of_whole_model


def _with_dependencies(names: Iterable[Name], settings: Settings) -> tuple[Name, ...]:
    found: dict[Name, None] = {}
    for name in names:
        fields = [""] if name.is_summary else ["", name.field]
        if name.field in PAIRED_FIELDS and not settings.is_paired:
            fields += INTERVAL_FIELDS
        if name.field in COMPARISON_FIELDS:
            fields += COMPARISON_FIELDS if name.field in PAIRED_FIELDS else ("baseline", "delta")
        if name.measure not in IDENTITY:
            found |= dict.fromkeys(map(name.with_field, fields))
    return tuple(found)


def _has_fixed_threshold(name: Name, settings: Settings) -> bool:
    return not name.is_at_chosen_point or settings.tune_on is not None


def _method(name: Name, settings: Settings, may_use_wilson: bool) -> Method:
    about = name.about
    if about.influence and settings.interval != "bootstrap":
        return "influence"
    if about.is_calibration and settings.interval != "bootstrap" and name != ECE:
        return "calibration"
    return "wilson" if (about.rate or about.is_ratio) and may_use_wilson else "bootstrap"


def _interval_method(name: Name, settings: Settings) -> Method:
    # Resamples misjudge these two: ECE is always too high, and a tail has too few rows.
    if name == ECE:
        return "calibration"
    is_bounded = name.point is not None and name.point.kind in RATE_BOUNDS
    if name.measure == "threshold" and is_bounded and not settings.tune_on:
        return "inversion"
    # The precision.low= point promises that very bound.
    is_promised = name.point is not None and name.point.kind == f"{name.measure}.low"
    return _method(name, settings, is_promised or _has_fixed_threshold(name, settings))


def _quantity(name: Name, fields: set[str], settings: Settings) -> Quantity:
    interval = slice_interval = test = None
    if not fields.isdisjoint(INTERVAL_FIELDS):
        interval = _interval_method(name, settings)
        is_shared = settings.shared_threshold and name.about.kind == "point"
        slice_interval = _method(name, settings, True) if is_shared else interval
    if settings.is_paired and not fields.isdisjoint(PAIRED_FIELDS):
        test = _method(name, settings, may_use_wilson=False)
    is_paired = settings.is_paired and "delta" in fields
    return Quantity(name, interval, slice_interval, is_paired, test, "oob" in fields)


def _retention(
    quantities: Sequence[Quantity], has_bands: bool, settings: Settings
) -> RowRetention | None:
    if has_bands or any(q.out_of_bag or "bootstrap" in (q.interval, q.test) for q in quantities):
        return RowRetention(whole_row_bytes=330 if settings.is_paired else 240)
    if any(q.test for q in quantities):
        return RowRetention()
    has_intervals = any(q.interval for q in quantities)
    has_floor = any(q.name.point and q.name.point.kind == "precision.low" for q in quantities)
    if settings.cluster and (has_intervals or has_floor):
        return RowRetention()
    return RowRetention(is_for_classes=True) if has_intervals else None


def compared(settings: Settings) -> list[Name]:
    """The measures that a report sets against the baseline."""
    if not settings.compares:
        return []
    asked = (*settings.measure, *(gate.name for gate in settings.no_regression))
    gated = (gate.name for gate in settings.require if gate.name.field in COMPARISON_FIELDS)
    others = (
        name.estimate
        for name in asked
        if name.field in COMPARISON_FIELDS
        or (_is_worth_comparing(name) and settings.can_compare(name))
    )
    defaults = (AUC, AP, *_usual_whole_model(settings))
    return list(dict.fromkeys((*defaults, *others, *(name.estimate for name in gated))))


def _is_worth_comparing(name: Name) -> bool:
    return not name.field and (bool(name.about.better) or name.about.is_calibration)


def _usual_whole_model(settings: Settings) -> tuple[Name, ...]:
    return () if settings.prevalence else WHOLE_MODEL


def point_measures(settings: Settings) -> list[str]:
    """A measure asked for at one of the report's points is shown at them all."""
    at_points = (n for n in settings.measure if n.about.kind == "point" and n.point in settings.at)
    extra = (name.measure for name in at_points if name.measure not in CELLS)
    return list(dict.fromkeys((*AT_EACH_POINT, *extra)))


def _shows_interval(name: Name, settings: Settings) -> bool:
    """A report has the intervals that cost nothing, and the others under --interval bootstrap."""
    if settings.interval == "none":
        return False
    if name.is_of_whole_model or _interval_method(name, settings) not in ("bootstrap", "inversion"):
        return True
    is_given = name.measure == "threshold" and _has_fixed_threshold(name, settings)
    return settings.interval == "bootstrap" and name.measure not in CELLS and not is_given


def report_columns(settings: Settings) -> tuple[Name, ...]:
    """The columns of a full report, in order."""
    estimates = [AUC, AP, *_usual_whole_model(settings)]
    for point in settings.at:
        estimates += [Name(measure, "", point) for measure in (*point_measures(settings), *CELLS)]
    estimates += [n.estimate for n in settings.measure if n.about.kind not in ("identity", "size")]
    names = [*map(Name, IDENTITY), *SIZES]
    comparisons = compared(settings)
    for name in dict.fromkeys((*estimates, *comparisons)):
        names.append(name)
        if _shows_interval(name, settings):
            names += map(name.with_field, ("low", "high"))
        if name in comparisons:
            fields = ("baseline", "delta") if settings.interval == "none" else COMPARISON_FIELDS
            names += map(name.with_field, fields)
    for name in settings.measure:
        names += map(name.with_field, ("low", "high")) if name.field in ("low", "high") else [name]
    names += [gate.name for gate in settings.require]
    if settings.interval != "none":  # so that the report can be a later run's baseline
        names += AUC.with_field("se"), AP.with_field("se")
    return tuple(dict.fromkeys(names))
