"""Why a value is undefined."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import compress, islice

import numpy as np

from rocpr_cli.analysis.advice import rows_by_pattern, rows_by_value
from rocpr_cli.analysis.estimates import OperatingPoint
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.result import ResultTable
from rocpr_cli.request.names import COMPARISON_FIELDS, OE, SLOPE, Name
from rocpr_cli.request.points import Point
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.measures.extent import KeyRanges
from rocpr_cli.stats.measures.probability import Probabilities
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import listing

# Reasons, each with the rows that it could explain. A row gets the first that does.
Reasons = Iterator[tuple[Diagnostic, Number]]

_EMPTY = (
    (("tp", "fp"), "nothing is flagged"),
    (("fn", "tn"), "every row is flagged"),
    (("fp",), "no negative is flagged"),
    (("tn",), "every negative is flagged"),
    (("fn",), "every positive is flagged"),
)
_MOST_REACHES = 50  # distinct values of "the best within reach" that get a message of their own


def why_undefined(
    table: ResultTable, plan: EvaluationPlan, lacking: list[Name]
) -> Iterator[Diagnostic]:
    """`lacking` are names that were not worked out, for a reason that is given elsewhere."""
    is_undefined = np.isnan([table.values[name] for name in plan.names])
    is_undefined[[name in lacking or name.estimate not in plan.shown for name in plan.names]] = (
        False
    )
    explained: dict[Diagnostic, dict[Name, Array]] = defaultdict(dict)
    for index in np.flatnonzero(is_undefined.any(1)).tolist():
        name, left = plan.names[index], is_undefined[index]
        if name.field:
            left &= ~np.isnan(table.values[name.estimate])
        reasons = _why_no_field if name.field else _why_no_estimate
        for reason, applies in reasons(name, table, plan.settings):
            if (rows := left & applies).any():
                explained[reason][name] = rows | explained[reason].get(name, False)
            if not (left := left & ~rows).any():
                break
    for reason, by_name in explained.items():
        for flags, rows in rows_by_pattern(np.array(list(by_name.values()))):
            names = [str(name) for name in compress(by_name, flags)]
            verb = "is" if len(names) == 1 else "are"
            message = f"{reason.message}, so {listing(names, 3)} {verb} undefined"
            yield table.attach(reason._replace(message=message), rows)


def _why_no_field(name: Name, table: ResultTable, settings: Settings) -> Reasons:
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
    yield diagnose("no_variance.row"), (table.totals.pos.rows == 1) | (table.totals.neg.rows == 1)
    yield diagnose("no_variance.cluster" if settings.cluster else "no_variance.resamples"), True


def _why_no_estimate(name: Name, table: ResultTable, settings: Settings) -> Reasons:
    totals, point = table.totals, name.operating_point
    assert totals is not None
    if name.about.needs_probabilities:
        assert table.ranges is not None
        is_lower = table.provenance.lower_is_positive
        why = "lower is positive" if is_lower else "some lie outside 0 to 1"
        are_others = ~table.ranges.are_probabilities(is_lower, settings.logits)
        yield diagnose("not_probabilities", why=why), are_others & (totals.rows > 0)
    if point and (tuned := table.points[point].tuned):
        source = "the tuning file" if settings.tune_on else "all rows"
        is_untuned = np.isnan(tuned.chosen.key)
        yield diagnose("not_tuned", rows=source), is_untuned & ~tuned.totals.has_both_classes
        for reason, applies in _why_no_threshold(point, tuned):
            yield reason._replace(message=f"on {source}, {reason.message}"), applies
    yield diagnose("one_class", kind="usable"), totals.rows == 0
    yield diagnose("one_class", kind="positive"), totals.pos.rows == 0
    yield diagnose("one_class", kind="negative"), totals.neg.rows == 0
    if name.about.is_calibration:
        assert table.ranges is not None
        yield from _why_no_fit(name, table.ranges, settings)
    if point:
        operating = table.points[point]
        for reason, applies in _why_no_threshold(point, operating):
            yield reason, applies & (~operating.chosen.exists | (name.measure == "threshold"))
        if name.about.takes_odds:
            yield diagnose("not_probabilities.threshold", point=point), True
        for cells, empty in _EMPTY:
            is_empty = sum(map(operating.value, cells)) == 0
            yield diagnose("zero_denominator", empty=empty, point=point), is_empty
        yield diagnose("zero_denominator", empty="a count is 0", point=point), True


def _why_no_fit(name: Name, ranges: KeyRanges, settings: Settings) -> Reasons:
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
    chosen = operating.chosen
    yield diagnose("no_threshold.infinite", point=point), chosen.exists & np.isnan(chosen.key)
    yield diagnose("no_threshold.constant", point=point), ~chosen.exists & np.isnan(chosen.reach)
    measure = "flagged" if point.kind == "top" else point.kind
    for reach, _ in islice(rows_by_value(chosen.reach, ~np.isnan(chosen.reach)), _MOST_REACHES):
        reason = diagnose("out_of_reach", point=point, measure=measure, reach=reach)
        yield reason, chosen.reach == reach
    yield diagnose("out_of_reach.many", point=point), ~chosen.exists
