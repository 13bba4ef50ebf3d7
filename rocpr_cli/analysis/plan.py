"""The evaluation plan: every value that a run must compute, and by which method.

It is built before any data is read, from the settings and the table of measures in
`request/measures.py`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

from rocpr_cli.analysis.methods import LOSSES, Method, Quantity, choose_methods, shows_interval
from rocpr_cli.engines.retained import RowRetention
from rocpr_cli.request.measures import CONFUSION_CELLS, IDENTITY_FIELDS
from rocpr_cli.request.names import (
    AP,
    AUC,
    COMPARISON_FIELDS,
    EXTREME_COSTS,
    INTERVAL_FIELDS,
    PAIRED_FIELDS,
    RUNS,
    SIZE_NAMES,
    WHOLE_MODEL,
    Name,
)
from rocpr_cli.request.points import ARGMAX, MAX_F1, YOUDEN
from rocpr_cli.request.settings import Settings
from rocpr_cli.support.errors import UsageError

DEFAULT_POINT_MEASURES = ("threshold", "f1", "precision", "recall", "specificity", "j")
FIGURE_SLICES = 10  # how many slices keep a curve, for a figure to choose from
EXPLORER_CURVES = 100  # the most curves in the HTML report
# What the HTML threshold explorer and the figure of slices need, even if nothing prints it.
EXPLORER_NAMES: tuple[Name, ...] = Name("threshold", "", YOUDEN), Name("threshold", "", MAX_F1)
SLICE_FIGURE_NAMES = tuple(
    name.with_field(field) for name in (AUC, AP) for field in INTERVAL_FIELDS
)

CurveChoice = Literal["none", "overall", "best_and_worst", "all"]


class EvaluationPlan(NamedTuple):
    """What to compute for every data set of a run. Build one with `plan_evaluation`.

    Attributes
    ----------
    settings : Settings
        The options of the run.
    columns : tuple of Name
        The columns of a full report, or empty if none was requested.
    names : tuple of Name
        Everything to compute: the columns, other requested names, and what they depend on.
    whole_model_columns, whole_model_names : tuple of Name
        The same two for multiclass measures such as `top1`, which the two above leave out.
    summary_names : tuple of Name
        Summaries over the slices, such as `auc.min`.
    compared : tuple of Name
        The estimates that are compared with a baseline.
    requested_names : tuple of Name
        The names that the user gave, with their fields.
    asked : frozenset of Name
        The same without their fields: the estimates that the user asked for.
    shown : frozenset of Name
        The estimates that are printed or gated. Warnings about values concern only these.
    reported_intervals : frozenset of Name
        The estimates whose interval is among the columns of a full report.
    needs_both_classes : bool
        Whether input with only one class is an error.
    quantities : dict of Name to Quantity
        For each estimate, how to compute its interval and test.
    retention : RowRetention or None
        Which individual rows the engine must keep. None if the sorted scores are enough.
    curves : {"none", "overall", "best_and_worst", "all"}
        Whose curves to keep for drawing.
    keeps_thresholds, has_curve_bands, keeps_mistakes : bool
        Whether to produce full threshold tables, bootstrap bands, and the worst mistakes.
    remake : callable
        Takes other settings, and returns the plan for the same outputs under them. Keywords
        replace those that `plan_evaluation` was given.
    drawn_slices : int
        How many of a table's slices keep their curves under "best_and_worst", besides failures.
    drawn_rows : mapping, optional
        For one run of several: the rows whose curves to keep, by `ResultTable.key`.

    Examples
    --------
    >>> from rocpr_cli.request.settings import build_settings
    >>> plan = plan_evaluation(build_settings({}), [AP.with_field("low")])
    >>> [str(name) for name in plan.quantities]
    ['auc', 'ap']
    >>> plan.quantities[AP].interval
    'influence'
    """

    settings: Settings
    columns: tuple[Name, ...]
    names: tuple[Name, ...]
    whole_model_columns: tuple[Name, ...]
    whole_model_names: tuple[Name, ...]
    summary_names: tuple[Name, ...]
    compared: tuple[Name, ...]
    requested_names: tuple[Name, ...]
    asked: frozenset[Name]
    shown: frozenset[Name]
    reported_intervals: frozenset[Name]
    needs_both_classes: bool
    quantities: dict[Name, Quantity]
    retention: RowRetention | None
    curves: CurveChoice
    keeps_thresholds: bool
    has_curve_bands: bool
    keeps_mistakes: bool
    remake: Callable[..., "EvaluationPlan"]
    drawn_slices: int = FIGURE_SLICES
    drawn_rows: Mapping[object, Sequence[int]] | None = None

    def shared_among(self, count: int) -> "EvaluationPlan":
        """Return the plan for one of `count` files or tasks, whose curves share one page."""
        return self._replace(drawn_slices=max(self.drawn_slices // count, FIGURE_SLICES))

    def test_of(self, name: Name) -> Method | None:
        """Return the method of the paired test for `name`, or None if there is no such test."""
        if name.is_of_whole_model or self.settings.run_columns:  # a mean over runs has Student's t
            return "influence"
        return self.quantities[name.estimate].test

    def without_uncertainty(self) -> "EvaluationPlan":
        """Return a copy with no intervals, tests, out-of-bag values or curve bands."""
        quantities = {
            name: Quantity(name, None, None, quantity.is_paired, None, out_of_bag=False)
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
    drawn_slices: int = FIGURE_SLICES,
    keeps_thresholds: bool = False,
    draws_bands: bool = False,
    keeps_mistakes: bool = False,
    legend: Sequence[Name] = (),
) -> EvaluationPlan:
    """Return the plan that computes `names`, the gates' values and what the outputs need.

    `drawn` are further names that figures use, and `legend` are those that a legend shows with
    their intervals. `draws_bands` takes effect only under `--interval bootstrap`. `EvaluationPlan`
    explains the other keywords.
    """
    columns, whole_model_columns = _split_whole_model(
        report_columns(settings) if is_full_report else ()
    )
    gated = [gate.name for gate in settings.require]
    gated += [gate.name.with_field("p_holm") for gate in settings.no_regression]
    requested = (*names, *gated, *(settings.measure if is_full_report else ()))
    shown = (*columns, *whole_model_columns, *names, *gated)

    # Figures and checks need some values that nothing prints.
    fields = ("",) if settings.interval == "none" else ("low", "high")
    unprinted = [*drawn, *(name.with_field(field) for name in legend for field in fields)]
    if curves != "none":
        unprinted += AP, *(Name("threshold", "", point) for point in settings.at)
    if keeps_thresholds:  # so that it is known whether thresholds are probabilities
        unprinted += [name.estimate for name in settings.measure if name.definition.takes_odds]
    if keeps_mistakes:
        unprinted.append(Name("threshold", "", settings.at[0]))
    if is_full_report:
        unprinted += [Name("fpr", "", point) for point in settings.at]
    points = (*settings.at, *(name.point for name in (*requested, *settings.measure)))
    cost_points = (point for point in points if point and point.kind == "cost")
    settings = replace(settings, cost_points=tuple(dict.fromkeys(cost_points)))
    _check_outputs(settings, requested, keeps_mistakes, keeps_thresholds, curves)
    if is_full_report and shows_cost(settings):
        unprinted += [Name("cost", "", point) for point in settings.at]
    if any(name.measure == "cost" for name in (*requested, *unprinted)):
        unprinted += EXTREME_COSTS
    if settings.is_paired or settings.unpaired:
        if curves != "none":
            unprinted += AUC.with_field("baseline"), AP.with_field("baseline")
        if any(name.field in COMPARISON_FIELDS for name in shown):
            unprinted.append(AUC.with_field("baseline"))
    if settings.find_slices:
        unprinted.append(AUC.with_field("p_holm"))
    if settings.against_best:  # to check that the best model still wins on the shared rows
        unprinted.append(AUC.with_field("delta"))
    wanted = (*shown, *unprinted)
    needed = _with_dependencies((*SIZE_NAMES, AUC, *wanted), settings)
    per_result_names, whole_model_names = _split_whole_model(needed)
    needed_set = frozenset(per_result_names)
    quantities = {
        estimate: choose_methods(estimate, needed_set, settings)
        for estimate in per_result_names
        if not estimate.field and estimate.definition.kind != "size"
    }
    has_bands = draws_bands and settings.interval_style.resamples_all
    retention = _retention(list(quantities.values()), has_bands, settings)
    needs_variance = any(
        name.field in (*INTERVAL_FIELDS, *PAIRED_FIELDS) for name in whole_model_names
    )
    needs_whole_rows = settings.cluster or settings.run_columns
    if needs_whole_rows and needs_variance and (retention is None or retention.only_if_multiclass):
        retention = RowRetention()
    if any(name.point == ARGMAX for name in quantities):
        retention = (retention or RowRetention())._replace(
            only_if_multiclass=False, marks_highest=True
        )
    if settings.price_columns and (retention is None or retention.only_if_multiclass):
        retention = RowRetention()
    measured = {name for name in wanted if name.measure not in IDENTITY_FIELDS}
    return EvaluationPlan(
        settings=settings,
        columns=columns,
        names=per_result_names,
        whole_model_columns=whole_model_columns,
        whole_model_names=whole_model_names,
        summary_names=tuple(dict.fromkeys(name for name in wanted if name.is_summary)),
        compared=tuple(name.estimate for name in needed if name.field == "delta"),
        requested_names=requested,
        asked=frozenset(name.estimate for name in requested),
        shown=frozenset(name.estimate for name in shown),
        reported_intervals=frozenset(
            name.estimate for name in columns + whole_model_columns if name.field == "low"
        ),
        needs_both_classes=(
            not (measured and measured <= LOSSES) or keeps_thresholds or bool(settings.prevalence)
        ),
        quantities=quantities,
        retention=retention,
        curves=curves,
        keeps_thresholds=keeps_thresholds,
        has_curve_bands=has_bands,
        keeps_mistakes=keeps_mistakes,
        drawn_slices=drawn_slices,
        remake=partial(
            plan_evaluation,
            names=names,
            drawn=drawn,
            is_full_report=is_full_report,
            curves=curves,
            drawn_slices=drawn_slices,
            keeps_thresholds=keeps_thresholds,
            draws_bands=draws_bands,
            keeps_mistakes=keeps_mistakes,
            legend=legend,
        ),
    )


def _check_outputs(
    settings: Settings,
    requested: Sequence[Name],
    keeps_mistakes: bool,
    keeps_thresholds: bool,
    curves: CurveChoice,
) -> None:
    """Raise UsageError for a name or an output that cannot be had under these settings."""
    for flag in settings.run_columns:
        if keeps_mistakes or keeps_thresholds or curves == "all":
            raise UsageError(
                f"{'--mistakes' if keeps_mistakes else '--curve'} cannot be used with {flag}: each"
                " has thresholds of its own, so evaluate one alone, or use --by"
            )
    if keeps_mistakes and not settings.at[0].has_threshold:
        raise UsageError(f"--mistakes needs a threshold, which --at {settings.at[0]} does not have")
    if any(name.measure == "cost" for name in requested):
        if len(settings.cost_points) != 1:
            raise UsageError(
                "the measure cost needs one cost= point for its prices, as in --at cost=1:20"
            )
        if (
            keeps_thresholds
            and settings.price_columns
            and any(name.measure == "cost" for name in settings.measure)
        ):
            raise UsageError("--curve cannot be used with -m cost when the prices are a column")


def shows_cost(settings: Settings) -> bool:
    """Return whether a report for people gives the total cost at each of its points."""
    return len(settings.cost_points) == 1 and settings.cost_points[0] in settings.at


def _split_whole_model(names: Sequence[Name]) -> tuple[tuple[Name, ...], tuple[Name, ...]]:
    """Split names into those that every result has, and the whole-model ones such as `top1`."""
    of_whole_model = tuple(name for name in names if name.is_of_whole_model)
    return tuple(name for name in names if not name.is_of_whole_model), of_whole_model


def _with_dependencies(names: Iterable[Name], settings: Settings) -> tuple[Name, ...]:
    """Return the numeric `names` with the estimates and fields that they are computed from."""
    needed: dict[Name, None] = {}
    for name in names:
        fields = [""] if name.is_summary else ["", name.field]
        is_unpaired_test = name.field in PAIRED_FIELDS and not settings.is_paired
        if is_unpaired_test or (name.field in INTERVAL_FIELDS and settings.run_columns):
            fields += INTERVAL_FIELDS
        if name.field in COMPARISON_FIELDS:
            fields += COMPARISON_FIELDS if name.field in PAIRED_FIELDS else ("baseline", "delta")
        if name.measure not in IDENTITY_FIELDS:
            needed |= dict.fromkeys(map(name.with_field, fields))
    return tuple(needed)


def _retention(
    quantities: Sequence[Quantity], has_bands: bool, settings: Settings
) -> RowRetention | None:
    """Return which individual rows the methods need, or None if the sorted scores are enough."""
    if has_bands or any(
        quantity.out_of_bag or "bootstrap" in (quantity.interval, quantity.test)
        for quantity in quantities
    ):
        # The bootstrap holds all rows in memory at once.
        return RowRetention(bootstrap_row_bytes=330 if settings.is_paired else 240)
    if any(quantity.test for quantity in quantities):
        return RowRetention()
    has_intervals = any(quantity.interval for quantity in quantities)
    has_precision_floor = any(
        quantity.name.point and quantity.name.point.kind == "precision.low"
        for quantity in quantities
    )
    if (settings.cluster and has_precision_floor) or (
        (settings.cluster or settings.run_columns) and has_intervals
    ):
        return RowRetention()
    return RowRetention(only_if_multiclass=True) if has_intervals else None


def compared(settings: Settings) -> list[Name]:
    """Return the estimates that a full report compares with the baseline."""
    if not settings.compares:
        return []
    asked = (*settings.measure, *(gate.name for gate in settings.no_regression))
    gated = (gate.name for gate in settings.require if gate.name.field in COMPARISON_FIELDS)
    comparable = (
        name.estimate
        for name in asked
        if name.field in COMPARISON_FIELDS
        or (_is_worth_comparing(name) and settings.can_compare(name))
    )
    defaults = (AUC, AP, *_default_whole_model_names(settings))
    return list(dict.fromkeys((*defaults, *comparable, *(name.estimate for name in gated))))


def _is_worth_comparing(name: Name) -> bool:
    """Return whether `name` is an estimate that has a better direction or measures calibration."""
    return not name.field and (bool(name.definition.better) or name.definition.is_calibration)


def _default_whole_model_names(settings: Settings) -> tuple[Name, ...]:
    """Return the whole-model measures that a report includes by default."""
    return () if settings.prevalence else WHOLE_MODEL


def point_measures(settings: Settings) -> list[str]:
    """Return the measures to show at each `--at` point. One requested at any is shown at all."""
    requested = (
        name.measure
        for name in settings.measure
        if name.definition.kind == "point"
        and name.point in settings.at
        and name.measure not in CONFUSION_CELLS
    )
    return list(dict.fromkeys((*DEFAULT_POINT_MEASURES, *requested)))


def report_columns(settings: Settings) -> tuple[Name, ...]:
    """Return the columns of a full report, in order."""
    estimates = [AUC, AP, *_default_whole_model_names(settings)]
    measures = (*point_measures(settings), *CONFUSION_CELLS)
    estimates += [
        Name(measure, "", point)
        for point in settings.at
        for measure in measures
        if point.has_threshold or measure != "threshold"
    ]
    estimates += [
        name.estimate
        for name in settings.measure
        if name.definition.kind not in ("identity", "size")
    ]
    names = [*map(Name, IDENTITY_FIELDS), *SIZE_NAMES, *([RUNS] if settings.run_columns else [])]
    comparisons = compared(settings)
    for name in dict.fromkeys((*estimates, *comparisons)):
        names.append(name)
        if shows_interval(name, settings):
            names += map(name.with_field, ("low", "high"))
        if settings.run_columns and name.definition.kind != "point":
            names.append(name.with_field("run_sd"))
        if name in comparisons:
            fields = ("baseline", "delta") if settings.interval == "none" else COMPARISON_FIELDS
            names += map(name.with_field, fields)
    for name in settings.measure:
        names += map(name.with_field, ("low", "high")) if name.field in ("low", "high") else [name]
    names += [gate.name for gate in settings.require]
    if settings.interval != "none":  # so that the report can be a later run's baseline
        names += AUC.with_field("se"), AP.with_field("se")
    return tuple(dict.fromkeys(names))
