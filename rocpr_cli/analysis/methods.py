"""Choose the method of each interval and test, from the measure, its point and --interval.

`analysis/uncertainty.py` applies the methods, and docs/methods.md explains them.
"""

from typing import Literal, NamedTuple

from rocpr_cli.request.measures import CONFUSION_CELLS
from rocpr_cli.request.names import CROSS_ENTROPY, ECE, FIELDS, INTERVAL_FIELDS, PAIRED_FIELDS, Name
from rocpr_cli.request.settings import Settings

LOSSES = frozenset((Name("logloss"), Name("brier")))  # defined even with only one class

# How an interval or a test is computed:
#   influence    from each row's influence on an area, such as DeLong's variance of AUC
#   calibration  from each row's influence on a calibration measure
#   effects      from each row's effect on a mean loss, or at a point that is not chosen
#   standard     the textbook's interval of a rate, a ratio of rates, AP, the slope or the intercept
#   mcnemar      McNemar's exact test of a rate whose rows are the same for both models
#   wilson       Wilson's interval, for a rate or a ratio of rates at a fixed threshold
#   inversion    for a threshold that meets a bound on a rate, by inverting the rate's interval
#   bootstrap    by resampling
Method = Literal[
    "influence", "calibration", "effects", "standard", "mcnemar", "wilson", "inversion", "bootstrap"
]


class Quantity(NamedTuple):
    """One estimate, and how to compute its fields. A method is None if they are not needed."""

    name: Name
    interval: Method | None
    slice_interval: Method | None  # differs if the slices share the overall threshold
    is_paired: bool  # it is also estimated for a baseline on the same rows
    test: Method | None  # of the difference from that baseline
    out_of_bag: bool  # its `.oob` field is needed


def choose_methods(name: Name, needed: frozenset[Name], settings: Settings) -> Quantity:
    """Choose the methods for those fields of the estimate `name` that are in `needed`."""
    fields = {field for field in FIELDS if name.with_field(field) in needed}
    interval = slice_interval = test = None
    if not fields.isdisjoint(INTERVAL_FIELDS):
        is_shared = settings.shared_threshold and name.definition.kind == "point"
        interval = slice_interval = interval_method(name, settings)
        if is_shared and not settings.interval_style.is_published:
            slice_interval = _general_method(name, settings, may_use_wilson=True)
    if settings.is_paired and not fields.isdisjoint(PAIRED_FIELDS):
        test = _test_method(name, settings)
    is_paired = settings.is_paired and "delta" in fields
    return Quantity(name, interval, slice_interval, is_paired, test, "oob" in fields)


def interval_method(name: Name, settings: Settings) -> Method | None:
    """Return the method for the interval of the estimate `name` over all rows, if it has one."""
    if settings.interval_style.is_published:
        return _published_method(name, settings)
    if name.is_of_whole_model:
        return "effects" if name == CROSS_ENTROPY else "wilson"
    # Never bootstrap these two: resampled ECE is biased upward, and a threshold that meets a bound
    # lies in a tail with too few rows.
    if name == ECE:
        return "calibration"
    is_bounded = name.point is not None and name.point.definition.choice == "rate"
    if name.measure == "threshold" and is_bounded and not settings.tune_on:
        return "inversion"
    # A precision.low= point guarantees a Wilson bound, so the same bound must be reported.
    is_promised = name.point is not None and name.point.kind == f"{name.measure}.low"
    return _general_method(name, settings, is_promised or _has_fixed_threshold(name, settings))


def shows_interval(name: Name, settings: Settings) -> bool:
    """Return whether a report has this interval: cheap ones by default, others on request."""
    if settings.interval == "none":
        return False
    if name.is_of_whole_model:
        return True
    method = interval_method(name, settings)
    if method not in ("bootstrap", "effects", "inversion"):
        return method is not None
    if name.lacks_threshold:
        return not name.definition.is_count
    is_given = name.measure == "threshold" and _has_fixed_threshold(name, settings)
    is_uncertain = name.measure not in CONFUSION_CELLS and not is_given
    return settings.interval_style.resamples_all and is_uncertain


def adds_up_over_classes(name: Name, method: Method) -> bool:
    """Return whether an average's variance comes from each row's effects on all its classes."""
    return method == "influence" or name.lacks_threshold


def _has_fixed_threshold(name: Name, settings: Settings) -> bool:
    """Return whether `name` avoids choosing a threshold on the rows being evaluated."""
    return not name.is_at_chosen_point or settings.tune_on is not None


def _general_method(name: Name, settings: Settings, may_use_wilson: bool) -> Method:
    """Return the analytic method for `name` if one applies, or else the bootstrap."""
    measure, prefers_formulas = name.definition, not settings.interval_style.resamples_all
    if (measure.rate or measure.is_ratio) and may_use_wilson:
        return "wilson"
    if name.lacks_threshold:  # the bootstrap resamples one class's scores, which do not show it
        return "effects"
    if measure.influence and prefers_formulas:
        return "influence"
    if measure.is_calibration and prefers_formulas and name != ECE:
        return "calibration"
    is_at_fixed_point = measure.kind == "point" and _has_fixed_threshold(name, settings)
    has_effects = name in LOSSES or (is_at_fixed_point and name.measure != "threshold")
    return "effects" if has_effects and settings.run_columns and prefers_formulas else "bootstrap"


def _published_method(name: Name, settings: Settings) -> Method | None:
    """Return the published method for the interval of `name`, or None if there is none."""
    measure = name.definition
    if name.is_of_whole_model:
        return None if name == CROSS_ENTROPY else "standard"
    if settings.prevalence and not (measure.ignores_prevalence or measure.influence == "auc"):
        return None
    if measure.influence == "auc" or (measure.influence and settings.run_columns):
        return "influence"
    is_coefficient = name.measure in ("calibration_slope", "calibration_intercept")
    has_method = measure.rate or measure.is_ratio or measure.influence or is_coefficient
    return "standard" if has_method else None


def _test_method(name: Name, settings: Settings) -> Method:
    """Return the method of the paired test of `name`."""
    rate = name.definition.rate
    has_same_rows = rate and (
        not rate.mixes_classes or (name.measure == "accuracy" and not settings.prevalence)
    )
    is_fixed = _has_fixed_threshold(name, settings) or settings.interval_style.is_published
    are_rows_independent = not (settings.weight or settings.cluster or settings.run_columns)
    if has_same_rows and is_fixed and are_rows_independent:
        return "mcnemar"
    return _general_method(name, settings, may_use_wilson=False)
