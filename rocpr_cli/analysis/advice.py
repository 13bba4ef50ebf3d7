"""Warnings for a value that is defined, but misleads or rests on little. Each is a mask of rows."""

from collections.abc import Collection, Iterator

import numpy as np

from rocpr_cli.analysis.estimates import OperatingPoint
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.result import Result, ResultTable
from rocpr_cli.request.names import AUC, PREVALENCE, Name
from rocpr_cli.request.points import OPTIMA, RATE_BOUNDS, Point
from rocpr_cli.stats.core.segments import Array, Segments
from rocpr_cli.stats.inference.intervals import Sizes
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import plural

RARE = 0.02
FEW = 20  # rows or clusters of a class
HANDFUL = 10


def rows_by_value(values: Array, mask: Array) -> Iterator[tuple[float, Array]]:
    """The masked rows, grouped by their value, in the order in which the values first come."""
    rows = mask.nonzero()[0]
    if len(rows):
        rows = rows[values[rows].argsort(kind="stable")]
        groups = np.split(rows, Segments.of_equal_values(values[rows]).ends[:-1])
        for group in sorted(groups, key=lambda group: group[0]):
            yield values[group[0]].item(), group


def rows_by_pattern(flags: Array) -> Iterator[tuple[Array, Array]]:
    """Likewise for the rows in which any of some masks is true, grouped by which are."""
    has_any = np.logical_or.reduce(flags)
    if has_any.any():
        packed = np.ascontiguousarray(np.packbits(flags[:, has_any], axis=0).T)
        patterns = np.zeros(len(has_any), np.intp)
        patterns[has_any] = np.unique(
            packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True
        )[1]
        for _, rows in rows_by_value(patterns, has_any):
            yield flags[:, rows[0]], rows


def cautions(table: ResultTable, sizes: Sizes | None, plan: EvaluationPlan) -> Iterator[Diagnostic]:
    """`sizes` are the classes' effective sizes, if there are intervals or tests."""
    assert table.totals is not None
    is_measured = table.totals.has_both_classes
    shown_points = {name.operating_point for name in plan.shown}
    if not table.is_slices and is_measured.all():
        yield from map(table.attach, _about_the_model(Result(table, 0), plan.shown))
    for point, operating in table.points.items():
        if point.kind in RATE_BOUNDS and point in shown_points:
            yield from _thin_bounds(table, point, operating.tuned or operating)
    if sizes is None:
        return
    pos, neg = sizes
    for kind, size, is_least in (("positive", pos, pos <= neg), ("negative", neg, pos > neg)):
        for count, rows in rows_by_value(np.round(size), is_measured & is_least & (size < FEW)):
            if plan.settings.cluster:
                doubt = diagnose("few_clusters", kind=kind, clusters=plural(count, "equal cluster"))
            else:
                weighted = " in effect, given the weights" if table.totals.weighted else ""
                doubt = diagnose("few_rows", rows=plural(count, kind) + weighted)
            yield table.attach(doubt, rows)


def _about_the_model(result: Result, shown: Collection[Name]) -> Iterator[Diagnostic]:
    if (prevalence := result.number(PREVALENCE)) < RARE and AUC in shown:
        yield diagnose("rare_positives", percent=100 * prevalence)
    for point, operating in result.table.points.items():
        ties = (operating.tuned or operating).chosen.ties.item()
        # What a point maximises is the same at every tied threshold.
        aim = (
            "j"
            if point.kind == "youden" and not operating.tuned
            else point.kind.removeprefix("max_")
        )
        if not any(name.point == point and name.measure != aim for name in shown):
            continue
        if ties > 1 and (point.kind in OPTIMA or point.kind == "cost"):
            yield diagnose("tied_optimum", ties=int(ties), point=point)
        if point.kind == "npv" and not operating.tuned and 1 - prevalence >= point.numbers[0]:
            yield diagnose("idle_bound", point=point, share=1 - prevalence)
    if losses := [n for n in ("logloss", "ne") if np.isinf(result.table.values.get(Name(n), 0))]:
        names = f"{' and '.join(losses)} {'is' if len(losses) == 1 else 'are'}"
        yield diagnose("infinite_logloss", names=names)


def _thin_bounds(table: ResultTable, point: Point, chooser: OperatingPoint) -> Iterator[Diagnostic]:
    assert table.totals is not None
    chosen, totals, bound = chooser.chosen, chooser.totals, float(point.numbers[0])
    remedy = "loosen it or add rows"
    if point.kind == "precision":
        remedy = f"try precision.low={point.argument}"
        support, what = chosen.pos.rows + chosen.neg.rows, "flagged row"
        if totals.weighted or totals.rescaled:
            support, what = np.nan_to_num(chosen.neg.effective_rows), "false positive"
    elif point.kind == "npv":
        support, what = totals.pos.rows - chosen.pos.rows, "missed positive"
    elif point.kind == "recall":
        support, what = totals.pos.effective_rows * (1 - bound), "missed positive"
    else:
        support, what = totals.neg.effective_rows * min(bound, 1 - bound), "false positive"
    is_thin = table.totals.has_both_classes & chosen.exists & (support < HANDFUL)
    for count, rows in rows_by_value(np.floor(support + 1e-9), is_thin):
        doubt = diagnose("thin_bound", point=point, rows=plural(count, what), remedy=remedy)
        yield table.attach(doubt, rows)
