"""Warnings about individual values: why one is undefined, misleading or based on few rows."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import compress, islice

import numpy as np

from rocpr_cli.analysis.estimates import OperatingPoint
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.result import Result, ResultTable
from rocpr_cli.request.names import (
    AUC,
    COMPARISON_FIELDS,
    INTERVAL_FIELDS,
    OE,
    PREVALENCE,
    SLOPE,
    Name,
)
from rocpr_cli.request.points import Point
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.segments import Array, Number, Segments
from rocpr_cli.stats.inference.intervals import EffectiveSizes
from rocpr_cli.stats.measures.distribution import KeyRanges
from rocpr_cli.stats.measures.probability import Probabilities
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import listing, plural

_RARE_PREVALENCE = 0.02
_FEW_PER_CLASS = 20  # rows or clusters
_FEW_AT_BOUND = 10  # rows that decide whether a threshold meets a bound

# Reasons, each with a mask of the table rows that it could explain. A row gets the first that fits.
Reasons = Iterator[tuple[Diagnostic, Number]]

# Confusion-matrix cells whose sum may be a zero denominator, and how to say so.
_ZERO_DENOMINATORS = (
    (("tp", "fp"), "nothing is flagged"),
    (("fn", "tn"), "every row is flagged"),
    (("fp",), "no negative is flagged"),
    (("tn",), "every negative is flagged"),
    (("fn",), "every positive is flagged"),
)
_MAX_REACH_MESSAGES = 50  # how many different "best reachable" values get a message of their own


def _rows_by_value(values: Array, mask: Array) -> Iterator[tuple[float, Array]]:
    """Yield each distinct value under `mask` with its row indexes, in order of first appearance."""
    rows = mask.nonzero()[0]
    if len(rows):
        rows = rows[values[rows].argsort(kind="stable")]
        groups = np.split(rows, Segments.of_equal_values(values[rows]).ends[:-1])
        for group in sorted(groups, key=lambda group: group[0]):
            yield values[group[0]].item(), group


def rows_by_pattern(flags: Array) -> Iterator[tuple[Array, Array]]:
    """Yield each distinct column of `flags` that has a True, with the indexes where it occurs.

    `flags` has shape (conditions, table rows), so this groups the rows by which conditions hold.
    """
    has_any = np.logical_or.reduce(flags)
    if has_any.any():
        packed = np.ascontiguousarray(np.packbits(flags[:, has_any], axis=0).T)
        as_bytes = packed.view(f"V{packed.shape[1]}").ravel()  # one sortable value for each row
        patterns = np.zeros(len(has_any), np.intp)
        patterns[has_any] = np.unique(as_bytes, return_inverse=True)[1]
        for _, rows in _rows_by_value(patterns, has_any):
            yield flags[:, rows[0]], rows


def misleading_value_warnings(
    table: ResultTable, sizes: EffectiveSizes | None, plan: EvaluationPlan
) -> Iterator[Diagnostic]:
    """Yield warnings about values that are defined but may mislead, such as from few rows.

    `sizes` are the classes' effective sizes, or None if there are no intervals or tests.
    """
    assert table.totals is not None
    has_both_classes = table.totals.has_both_classes
    if not table.is_by_slice and has_both_classes.all():
        yield from map(table.attach, _overall_warnings(Result(table, 0), plan.shown))
    for point, operating in table.points.items():
        is_bound = point.definition.choice == "rate"
        if is_bound and any(name.operating_point == point for name in plan.shown):
            yield from _thin_bound_warnings(table, point, operating.tuned or operating)
    if sizes is None:
        return
    pos, neg = sizes
    if not (np.fmin(pos, neg) < _FEW_PER_CLASS).any():
        return
    for kind, size, is_rarer in (("positive", pos, pos <= neg), ("negative", neg, pos > neg)):
        for count, rows in _rows_by_value(
            np.round(size), has_both_classes & is_rarer & (size < _FEW_PER_CLASS)
        ):
            if plan.settings.cluster:
                warning = diagnose(
                    "few_clusters", kind=kind, clusters=plural(count, "equal cluster")
                )
            else:
                weighted = " in effect, given the weights" if table.totals.weighted else ""
                warning = diagnose("few_rows", rows=plural(count, kind) + weighted)
            yield table.attach(warning, rows)


def _overall_warnings(result: Result, shown: Collection[Name]) -> Iterator[Diagnostic]:
    """Yield warnings of rare positives, tied optima, trivial bounds and infinite losses."""
    if (prevalence := result.number(PREVALENCE)) < _RARE_PREVALENCE and AUC in shown:
        yield diagnose("rare_positives", percent=100 * prevalence)
    measures_by_point = defaultdict(set)
    for name in shown:
        measures_by_point[name.point].add(name.measure)
    for point, operating in result.table.points.items():
        ties = (operating.tuned or operating).chosen.ties.item()
        # What a point maximises is the same at every tied threshold.
        is_untuned_youden = point.kind == "youden" and not operating.tuned
        objective = "j" if is_untuned_youden else point.kind.removeprefix("max_")
        if measures_by_point[point] <= {objective}:
            continue
        if ties > 1 and point.definition.choice == "optimum":
            yield diagnose("tied_optimum", ties=int(ties), point=point)
        if point.kind == "npv" and not operating.tuned and 1 - prevalence >= point.numbers[0]:
            yield diagnose("idle_bound", point=point, share=1 - prevalence)
    values = result.table.values
    if losses := [loss for loss in ("logloss", "ne") if np.isinf(values.get(Name(loss), 0))]:
        names = f"{' and '.join(losses)} {'is' if len(losses) == 1 else 'are'}"
        yield diagnose("infinite_logloss", names=names)


def _thin_bound_warnings(
    table: ResultTable, point: Point, chooser: OperatingPoint
) -> Iterator[Diagnostic]:
    """Yield a warning where only a few rows decide whether the threshold meets its bound.

    `chooser` is the operating point on the rows that chose the threshold.
    """
    assert table.totals is not None
    chosen, totals, bound = chooser.chosen, chooser.totals, float(point.numbers[0])
    remedy = "loosen it or add rows"
    if point.kind == "precision":
        remedy = f"try precision.low={point.argument}"
        deciding_rows, noun = chosen.pos.rows + chosen.neg.rows, "flagged row"
        if totals.weighted or totals.rescaled:
            deciding_rows, noun = np.nan_to_num(chosen.neg.effective_rows), "false positive"
    elif point.kind == "npv":
        deciding_rows, noun = totals.pos.rows - chosen.pos.rows, "missed positive"
    elif point.kind == "recall":
        deciding_rows, noun = totals.pos.effective_rows * (1 - bound), "missed positive"
    else:
        deciding_rows, noun = totals.neg.effective_rows * min(bound, 1 - bound), "false positive"
    is_thin = table.totals.has_both_classes & chosen.exists & (deciding_rows < _FEW_AT_BOUND)
    for count, rows in _rows_by_value(np.floor(deciding_rows + 1e-9), is_thin):
        warning = diagnose("thin_bound", point=point, rows=plural(count, noun), remedy=remedy)
        yield table.attach(warning, rows)


def undefined_value_warnings(
    table: ResultTable, plan: EvaluationPlan, skipped: list[Name]
) -> Iterator[Diagnostic]:
    """Yield warnings that say why each shown value is NaN, grouped by reason.

    `skipped` are names that were not computed, for a reason that is reported elsewhere.
    """
    is_undefined = np.isnan([table.values[name] for name in plan.names])
    if not is_undefined.any():
        return
    is_ignored = [name in skipped or name.estimate not in plan.shown for name in plan.names]
    is_undefined[is_ignored] = False
    explained: dict[Diagnostic, dict[Name, Array]] = defaultdict(dict)
    for index in np.flatnonzero(is_undefined.any(1)).tolist():
        name, unexplained = plan.names[index], is_undefined[index]
        if name.field:  # an undefined estimate has its own warning
            unexplained &= ~np.isnan(table.values[name.estimate])
        reasons = _why_no_field if name.field else _why_no_estimate
        for reason, applies in reasons(name, table, plan.settings):
            if (rows := unexplained & applies).any():
                explained[reason][name] = rows | explained[reason].get(name, False)
            if not (unexplained := unexplained & ~rows).any():
                break
    for reason, by_name in explained.items():
        for flags, rows in rows_by_pattern(np.array(list(by_name.values()))):
            names = [str(name) for name in compress(by_name, flags)]
            verb = "is" if len(names) == 1 else "are"
            message = f"{reason.message}, so {listing(names, 3)} {verb} undefined"
            yield table.attach(reason._replace(message=message), rows)


def _why_no_field(name: Name, table: ResultTable, settings: Settings) -> Reasons:
    """Yield the reasons why an interval, test or other field of a defined estimate may be NaN."""
    assert table.totals is not None
    if name.field in COMPARISON_FIELDS:
        yield diagnose("undefined_baseline"), np.isnan(table.values[name.with_field("baseline")])
    if name.measure in ("logloss", "ne"):
        yield diagnose("infinite_logloss.field"), np.isinf(table.values[name.estimate])
    is_fixed = name.operating_point is not None and table.points[name.operating_point].is_fixed
    yield (
        diagnose("fixed_threshold"),
        is_fixed and (name.field == "oob" or name.measure == "threshold"),
    )
    yield (
        diagnose("no_variance.standard"),
        settings.interval_style.is_published and name.field in INTERVAL_FIELDS,
    )
    yield diagnose("no_variance.row"), (table.totals.pos.rows == 1) | (table.totals.neg.rows == 1)
    yield diagnose("no_variance.cluster" if settings.cluster else "no_variance.resamples"), True


def _why_no_estimate(name: Name, table: ResultTable, settings: Settings) -> Reasons:
    """Yield the reasons why an estimate may be NaN, the most basic first."""
    totals, point = table.totals, name.operating_point
    assert totals is not None
    if name.definition.needs_probabilities:
        assert table.ranges is not None
        is_lower = table.provenance.lower_is_positive
        why = "lower is positive" if is_lower else "some lie outside 0 to 1"
        not_probabilities = ~table.ranges.are_probabilities(is_lower, settings.logits)
        yield diagnose("not_probabilities", why=why), not_probabilities & (totals.rows > 0)
    if point and (tuned := table.points[point].tuned):
        source = "the tuning file" if settings.tune_on else "all rows"
        is_untuned = np.isnan(tuned.chosen.key)
        yield diagnose("not_tuned", rows=source), is_untuned & ~tuned.totals.has_both_classes
        for reason, applies in _why_no_threshold(point, tuned):
            yield reason._replace(message=f"on {source}, {reason.message}"), applies
    yield diagnose("one_class", kind="usable"), totals.rows == 0
    yield diagnose("one_class", kind="positive"), totals.pos.rows == 0
    yield diagnose("one_class", kind="negative"), totals.neg.rows == 0
    if name.definition.is_calibration:
        assert table.ranges is not None
        yield from _why_no_fit(name, table.ranges, settings)
    if point:
        operating = table.points[point]
        for reason, applies in _why_no_threshold(point, operating):
            yield reason, applies & (~operating.chosen.exists | (name.measure == "threshold"))
        if name.definition.takes_odds:
            yield diagnose("not_probabilities.threshold", point=point), True
        for cells, empty in _ZERO_DENOMINATORS:
            is_empty = sum(map(operating.value, cells)) == 0
            yield diagnose("zero_denominator", empty=empty, point=point), is_empty
        yield diagnose("zero_denominator", empty="a count is 0", point=point), True


def _why_no_fit(name: Name, ranges: KeyRanges, settings: Settings) -> Reasons:
    """Yield the reasons why a calibration measure may be NaN."""
    if name == OE:
        yield diagnose("zero_denominator.expected"), True
    log_odds = Probabilities(settings.logits).log_odds
    is_certain = np.isinf(log_odds(ranges.first)) | np.isinf(log_odds(ranges.last))
    yield diagnose("no_fit.infinite" if settings.logits else "no_fit.certain"), is_certain
    if name == SLOPE:
        yield diagnose("no_fit.constant"), ranges.first == ranges.last
        yield diagnose("no_fit.separated"), ranges.are_separated
    yield diagnose("no_fit.unsettled"), True


def _why_no_threshold(point: Point, operating: OperatingPoint) -> Reasons:
    """Yield the reasons why an operating point may have no threshold."""
    chosen = operating.chosen
    yield diagnose("no_threshold.argmax"), not point.has_threshold
    yield diagnose("no_threshold.infinite", point=point), chosen.exists & np.isnan(chosen.key)
    yield diagnose("no_threshold.constant", point=point), ~chosen.exists & np.isnan(chosen.reach)
    measure = "flagged" if point.kind == "top" else point.kind
    for reach, _ in islice(
        _rows_by_value(chosen.reach, ~np.isnan(chosen.reach)), _MAX_REACH_MESSAGES
    ):
        reason = diagnose("out_of_reach", point=point, measure=measure, reach=reach)
        yield reason, chosen.reach == reach
    yield diagnose("out_of_reach.many", point=point), ~chosen.exists
