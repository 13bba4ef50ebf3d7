"""Adding to a result table the curves that figures and `--curve` are made from."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from rocpr_cli.analysis import gates
from rocpr_cli.analysis.estimates import EXTENT, Model
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.reference import Reference, compare_unpaired
from rocpr_cli.analysis.result import Curves, Result, ResultTable
from rocpr_cli.analysis.uncertainty import Uncertainty
from rocpr_cli.inputs.detect.tasks import BinaryTask
from rocpr_cli.request.names import AP, AUC, SIZES
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.columns import take
from rocpr_cli.stats.core.rows import Rows, RowSet, SlicedRows
from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.core.sums import ClassSums
from rocpr_cli.stats.inference.variances import rate_design_effects
from rocpr_cli.stats.inference.wilson import DesignEffects, normal_quantile, rate_interval
from rocpr_cli.stats.measures.distribution import Histogram, choose_bars, sums_between, total
from rocpr_cli.stats.measures.probability import BinSums, Reliability, bin_edges
from rocpr_cli.stats.measures.trace import Trace, join_thinned, thin, whole_trace
from rocpr_cli.support.scratch import ScratchFile

WORST_SLICES, BEST_SLICES, FAILED_SLICES = 8, 2, 40  # whose curves are kept


class CurveLog:
    """A scratch file of traces. `record` gives a function that reads one result's back."""

    def __init__(self) -> None:
        self._scratch = ScratchFile()

    def record(self, traces: Iterable[Trace]) -> Callable[[], Iterator[Trace]]:
        spans = [(self._scratch.append(np.stack(trace)), len(trace.keys)) for trace in traces]

        def replay() -> Iterator[Trace]:
            for start, length in spans:
                columns = np.empty((3, length))
                self._scratch.read_into(columns, start)
                yield Trace(*columns)

        return replay


def _rows_to_draw(
    table: ResultTable, plan: EvaluationPlan, reference: Reference | None
) -> list[int]:
    """The lowest and highest slices, those that may fail a gate, and a baseline slice."""
    if table.pools_models or (
        table.is_slices and plan.curves == "overall" and not table.provenance.is_stacked
    ):
        return []
    auc = table.values[AUC]
    ranked = auc.argsort(kind="stable")[: np.count_nonzero(~np.isnan(auc))].tolist()
    if plan.curves == "all" or len(ranked) <= WORST_SLICES + BEST_SLICES:
        return sorted(ranked)
    # Comparisons with other rows are made once the rows are gone, so this is a rehearsal.
    compared = replace(table, values=dict(table.values))
    compare_unpaired(compared, plan, reference)
    failed = [row for row in gates.likely_failures(compared, plan) if not np.isnan(auc[row])]
    rows = {*ranked[:WORST_SLICES], *ranked[-BEST_SLICES:], *failed[:FAILED_SLICES]}
    if compared.is_compared is not None:
        rows.update(np.flatnonzero(~compared.is_compared & ~np.isnan(auc)).tolist())
    return sorted(rows)


def add_curves(
    table: ResultTable,
    found: Uncertainty,
    order: Array,
    task: BinaryTask,
    plan: EvaluationPlan,
    reference: Reference | None,
) -> None:
    """`order` has the number of the slice in each of the table's rows."""
    if plan.curves == "none" or not (rows := _rows_to_draw(table, plan, reference)):
        return
    model, indexes = found.new.model, order[rows].tolist()
    own = _curves_of(model, indexes, found.settings)
    if plan.has_curve_bands:
        from rocpr_cli.analysis.resampling import curve_bands

        bands = (curve_bands(model, index, found.engine) for index in indexes)
        own = [curves._replace(bands=one) for curves, one in zip(own, bands, strict=True)]
    table.curves.update(zip(rows, own, strict=True))
    if found.old is not None and not found.settings.against_best:
        theirs = _curves_of(found.old.model, indexes, found.settings)
        for row, curves in zip(rows, theirs, strict=True):
            baseline = _baseline_of(table, row, task, curves)
            table.curves[row] = table.curves[row]._replace(baseline=baseline)


def _baseline_of(table: ResultTable, row: int, task: BinaryTask, curves: Curves) -> Result:
    """The baseline on the same rows, as a result of its own."""
    values = {name: table.values[name] for name in SIZES}
    values |= {name: table.values[name.with_field("baseline")] for name in (AUC, AP)}
    values, totals = take((values, table.totals), np.array([row]))
    identity = table.identity._replace(score=str(task.baseline))
    provenance = table.provenance._replace(lower_is_positive=task.is_baseline_lower)
    alone = ResultTable(identity, provenance, [table.groups[row]], values, totals)
    alone.curves[0] = curves
    return Result(alone, 0)


def _curves_of(model: Model, indexes: list[int], settings: Settings) -> list[Curves]:
    are_probabilities = model.sweep(EXTENT).are_probabilities(model.is_lower, settings.logits)
    return [_curves(model, index, are_probabilities[index], settings) for index in indexes]


def _curves(model: Model, index: int, are_probabilities: bool, settings: Settings) -> Curves:
    def between(cuts: Array) -> ClassSums:
        return total(list(model.store.map_blocks(partial(sums_between, cuts), model.totals, index)))

    trace = join_thinned(list(model.store.map_blocks(thin, model.totals, index)))
    class_rows = model.totals.pos.rows[index], model.totals.neg.rows[index]
    bars = choose_bars(trace, class_rows, model.is_lower)
    histogram = Histogram.of(bars, model.is_lower, between(bars.cuts(model.is_lower)))
    bins = _reliability(model, index, trace, settings) if are_probabilities else None
    rows = None
    if settings.reweighted:
        pos, neg = between(trace.keys)
        rows = np.cumsum(pos.rows + neg.rows)
    return Curves(trace, histogram, bins, rows)


def _reliability(model: Model, index: int, trace: Trace, settings: Settings) -> Reliability:
    totals = take(model.totals, index)
    edges, is_top_split = bin_edges(trace, totals)
    work = partial(BinSums.of, edges, settings.logits)
    pos, neg, expected = BinSums.total(list(model.store.map_blocks(work, model.totals, index)))
    weight_sum = pos.weight_sum + totals.factor * neg.weight_sum
    low = high = np.full(len(edges), np.nan)
    if settings.interval != "none":
        effect: Number = 1.0
        if model.rows is not None and model.is_clustered:
            effect = _clustering(model.rows, model.is_baseline, index, edges, settings.confidence)
        z, effects = normal_quantile(settings.confidence), DesignEffects(effect, effect, effect)
        # A bin's share of positives is the precision of flagging that bin alone.
        _, low, high = rate_interval("precision", pos, neg, totals, z, effects)
    return Reliability(expected / weight_sum, pos.weight_sum / weight_sum, low, high, is_top_split)


def _clustering(
    rows: RowSet, is_baseline: bool, index: int, edges: Array, confidence: float
) -> Array:
    """The design effect in each bin of one slice."""
    is_sliced = rows.count > 1

    def binned(own: Rows) -> Rows:
        own = take(own, own.slices == index) if is_sliced else own
        return own._replace(slices=edges.searchsorted(own.keys_of(is_baseline)))

    def outcomes(part: SlicedRows) -> list[tuple[Array, Array]]:
        return [(part.rows.positive, ~part.rows.positive)]

    effects: Array = rate_design_effects(rows.resliced(binned, len(edges)), outcomes, confidence)[0]
    return effects


def add_thresholds(table: ResultTable, model: Model, order: Array, log: CurveLog) -> None:
    for row, index in enumerate(order.tolist()):
        table.thresholds[row] = log.record(model.store.map_blocks(whole_trace, model.totals, index))
