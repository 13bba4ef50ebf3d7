"""Adds to a result table the curves for figures, and the threshold tables for `--curve`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from rocpr_cli.analysis import gates
from rocpr_cli.analysis.estimates import EXTENT, Estimates, ModelScores
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.reference import Reference, compare_unpaired
from rocpr_cli.analysis.result import Curves, Result, ResultTable
from rocpr_cli.analysis.uncertainty import Uncertainty
from rocpr_cli.inputs.detect.tasks import BinaryTask
from rocpr_cli.request.names import AP, AUC, SIZE_NAMES
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.columns import take
from rocpr_cli.stats.core.rows import Rows, RowSet, SlicedRows
from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.core.sums import ClassSums
from rocpr_cli.stats.inference.variances import rate_design_effects
from rocpr_cli.stats.inference.wilson import DesignEffects, normal_quantile, rate_interval
from rocpr_cli.stats.measures.distribution import Histogram, choose_bars, sums_between, total
from rocpr_cli.stats.measures.probability import BinSums, Reliability, bin_edges
from rocpr_cli.stats.measures.trace import Trace, full_trace, join_thinned, thin_block
from rocpr_cli.support.scratch import ScratchFile

# How many slices of each kind keep their curves. The worst take the rest of `drawn_slices`.
_BEST_SLICES, _FAILED_SLICES = 2, 40


class ThresholdLog:
    """Keeps full threshold tables in a scratch file, since each can be as long as the input."""

    def __init__(self) -> None:
        self._scratch = ScratchFile()

    def record(self, traces: Iterable[Trace]) -> Callable[[], Iterator[Trace]]:
        """Write one result's traces, and return a function that reads them back."""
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
    """Return the table rows whose curves to keep.

    Of many slices, those are the worst and best by AUC, likely gate failures and a baseline slice.
    """
    if plan.drawn_rows is not None:
        return [row for row in plan.drawn_rows[table.key] if not np.isnan(table.values[AUC][row])]
    if table.pools_models or (
        table.is_by_slice and plan.curves == "overall" and not table.provenance.is_stacked
    ):
        return []
    auc = table.values[AUC]
    ranked = auc.argsort(kind="stable")[: np.count_nonzero(~np.isnan(auc))].tolist()
    if plan.curves == "all" or len(ranked) <= plan.drawn_slices:
        return sorted(ranked)
    # Unpaired comparisons come after the scores are freed, so try them on a copy to see what fails.
    compared = replace(table, values=dict(table.values))
    compare_unpaired(compared, plan, reference)
    failed = [row for row in gates.likely_failures(compared, plan) if not np.isnan(auc[row])]
    worst, best = ranked[: plan.drawn_slices - _BEST_SLICES], ranked[-_BEST_SLICES:]
    rows = {*worst, *best, *failed[:_FAILED_SLICES]}
    if compared.is_compared is not None:
        rows.update(np.flatnonzero(~compared.is_compared & ~np.isnan(auc)).tolist())
    return sorted(rows)


def add_curves(
    table: ResultTable,
    uncertainty: Uncertainty,
    order: Array,
    task: BinaryTask,
    plan: EvaluationPlan,
    reference: Reference | None,
) -> None:
    """Store curves on the rows that may be drawn. `order` gives each row's slice number."""
    if plan.curves == "none" or not (rows := _rows_to_draw(table, plan, reference)):
        return
    model, slice_numbers = uncertainty.estimates.model, order[rows].tolist()
    model_curves = _curves_of(uncertainty.estimates, slice_numbers, uncertainty.settings)
    if plan.has_curve_bands:
        from rocpr_cli.analysis.resampling import curve_bands

        model_curves = [
            curves._replace(bands=curve_bands(model, number, uncertainty.engine))
            for curves, number in zip(model_curves, slice_numbers, strict=True)
        ]
    table.curves.update(zip(rows, model_curves, strict=True))
    if uncertainty.baseline is not None and not uncertainty.settings.against_best:
        baseline_curves = _curves_of(uncertainty.baseline, slice_numbers, uncertainty.settings)
        for row, curves in zip(rows, baseline_curves, strict=True):
            baseline = _baseline_result(table, row, task, curves)
            table.curves[row] = table.curves[row]._replace(baseline=baseline)


def _baseline_result(table: ResultTable, row: int, task: BinaryTask, curves: Curves) -> Result:
    """Return the paired baseline of one table row as a result of its own, for drawing."""
    values = {name: table.values[name] for name in SIZE_NAMES}
    values |= {name: table.values[name.with_field("baseline")] for name in (AUC, AP)}
    values, totals = take((values, table.totals), np.array([row]))
    identity = table.identity._replace(score=str(task.baseline))
    provenance = table.provenance._replace(lower_is_positive=task.is_baseline_lower)
    baseline_table = ResultTable(identity, provenance, [table.groups[row]], values, totals)
    baseline_table.curves[0] = curves
    return Result(baseline_table, 0)


def _curves_of(estimates: Estimates, slice_numbers: list[int], settings: Settings) -> list[Curves]:
    """Return the curves of each of these slices."""
    model = estimates.model
    ranges = estimates.extras.get(EXTENT) or model.sweep(EXTENT)
    are_probabilities = ranges.are_probabilities(model.is_lower, settings.logits)
    return [
        _slice_curves(model, number, are_probabilities[number], settings)
        for number in slice_numbers
    ]


def _slice_curves(
    model: ModelScores, index: int, are_probabilities: bool, settings: Settings
) -> Curves:
    """Compute the thinned curve, score histogram and calibration curve of slice `index`."""

    def sums_by_bin(cuts: Array) -> ClassSums:
        return total(list(model.store.map_blocks(partial(sums_between, cuts), model.totals, index)))

    trace, next_keys = join_thinned(list(model.store.map_blocks(thin_block, model.totals, index)))
    class_rows = model.totals.pos.rows[index], model.totals.neg.rows[index]
    bars = choose_bars(trace, class_rows, model.is_lower)
    histogram = Histogram.of(bars, model.is_lower, sums_by_bin(bars.cuts(model.is_lower)))
    bins = _reliability(model, index, trace, settings) if are_probabilities else None
    rows = None
    if settings.reweighted:
        pos, neg = sums_by_bin(trace.keys)
        rows = np.cumsum(pos.rows + neg.rows)
    return Curves(trace, next_keys, histogram, bins, rows)


def _reliability(model: ModelScores, index: int, trace: Trace, settings: Settings) -> Reliability:
    """Return the calibration curve of slice `index`: predicted and observed rates by bin."""
    totals = take(model.totals, index)
    edges, is_top_split = bin_edges(trace, totals)
    sum_bins = partial(BinSums.of, edges, settings.logits)
    pos, neg, expected = BinSums.total(list(model.store.map_blocks(sum_bins, model.totals, index)))
    weight_sum = pos.weight_sum + totals.factor * neg.weight_sum
    low = high = np.full(len(edges), np.nan)
    if settings.interval != "none":
        effect: Number = 1.0
        if model.rows is not None and model.is_clustered:
            effect = _bin_design_effects(
                model.rows, model.is_baseline, index, edges, settings.confidence
            )
        z, effects = normal_quantile(settings.confidence), DesignEffects(effect, effect, effect)
        # A bin's share of positives is the precision of flagging that bin alone.
        _, low, high = rate_interval("precision", pos, neg, totals, z, effects)
    return Reliability(expected / weight_sum, pos.weight_sum / weight_sum, low, high, is_top_split)


def _bin_design_effects(
    rows: RowSet, is_baseline: bool, index: int, edges: Array, confidence: float
) -> Array:
    """Return the design effect of clustering in each calibration bin of slice `index`."""
    is_sliced = rows.count > 1

    def binned(partition_rows: Rows) -> Rows:
        partition_rows = (
            take(partition_rows, partition_rows.slices == index) if is_sliced else partition_rows
        )
        return partition_rows._replace(
            slices=edges.searchsorted(partition_rows.keys_of(is_baseline))
        )

    def outcomes(partition: SlicedRows) -> list[tuple[Array, Array]]:
        return [(partition.rows.positive, ~partition.rows.positive)]

    effects: Array = rate_design_effects(rows.resliced(binned, len(edges)), outcomes, confidence)[0]
    return effects


def add_thresholds(
    table: ResultTable, model: ModelScores, order: Array, threshold_log: ThresholdLog
) -> None:
    """Log each row's full threshold table. `order` gives each row's slice number."""
    for row, index in enumerate(order.tolist()):
        table.thresholds[row] = threshold_log.record(
            model.store.map_blocks(full_trace, model.totals, index)
        )
