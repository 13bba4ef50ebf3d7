"""Adding to a result table the curves that figures and `--curve` are made from."""

from functools import partial

import numpy as np

from rocpr_cli.analysis.estimates import EXTENT
from rocpr_cli.analysis.models import Model
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.result import Curves, ResultTable
from rocpr_cli.engines.curve_log import CurveLog
from rocpr_cli.engines.local import Engine
from rocpr_cli.request.names import AUC
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.columns import take
from rocpr_cli.stats.core.row_set import RowSet
from rocpr_cli.stats.core.rows import Rows, SlicedRows
from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.inference.variances import rate_design_effects
from rocpr_cli.stats.inference.wilson import DesignEffects, normal_quantile, rate_interval
from rocpr_cli.stats.measures.reliability import BinSums, Reliability, bin_edges
from rocpr_cli.stats.measures.trace import Trace, join_thinned, thin, whole_trace

WORST_SLICES, BEST_SLICES = 8, 2  # whose curves are kept for figures


def add_curves(
    table: ResultTable, model: Model, order: Array, plan: EvaluationPlan, engine: Engine
) -> None:
    """`order` has the number of the slice in each of the table's rows."""
    if plan.curves == "none":
        return
    auc = table.values[AUC]
    rows = auc.argsort(kind="stable")[: np.count_nonzero(~np.isnan(auc))].tolist()
    if plan.curves == "best_and_worst" and len(rows) > WORST_SLICES + BEST_SLICES:
        rows = rows[:WORST_SLICES] + rows[-BEST_SLICES:]
    are_probabilities = model.sweep(EXTENT).are_probabilities(model.is_lower, plan.settings.logits)
    for row in sorted(rows):
        index, bands = order.item(row), None
        if plan.has_curve_bands:
            from rocpr_cli.analysis.resampling import curve_bands

            bands = curve_bands(model, index, engine)
        trace = join_thinned(list(model.store.map_bands(thin, model.totals, index)))
        bins = (
            _reliability(model, index, trace, plan.settings) if are_probabilities[index] else None
        )
        table.curves[row] = Curves(trace, bins, bands)


def _reliability(model: Model, index: int, trace: Trace, settings: Settings) -> Reliability:
    totals = take(model.totals, index)
    edges, is_top_split = bin_edges(trace, totals)
    work = partial(BinSums.of, edges, settings.logits)
    pos, neg, expected = BinSums.total(list(model.store.map_bands(work, model.totals, index)))
    mass = pos.mass + totals.factor * neg.mass
    low = high = np.full(len(edges), np.nan)
    if settings.interval != "none":
        effect: Number = 1.0
        if model.rows is not None and model.is_clustered:
            effect = _clustering(model.rows, index, edges, settings.confidence)
        z, effects = normal_quantile(settings.confidence), DesignEffects(effect, effect, effect)
        # A bin's share of positives is the precision of flagging that bin alone.
        _, low, high = rate_interval("precision", pos, neg, totals, z, effects)
    return Reliability(expected / mass, pos.mass / mass, low, high, is_top_split)


def _clustering(rows: RowSet, index: int, edges: Array, confidence: float) -> Array:
    """The design effect in each bin of one slice."""
    is_sliced = rows.count > 1

    def binned(own: Rows) -> Rows:
        own = take(own, own.slices == index) if is_sliced else own
        return own._replace(slices=edges.searchsorted(own.keys))

    def outcomes(part: SlicedRows) -> list[tuple[Array, Array]]:
        return [(part.rows.positive, ~part.rows.positive)]

    effects: Array = rate_design_effects(rows.resliced(binned, len(edges)), outcomes, confidence)[0]
    return effects


def add_thresholds(table: ResultTable, model: Model, order: Array, log: CurveLog) -> None:
    for row, index in enumerate(order.tolist()):
        table.thresholds[row] = log.record(model.store.map_bands(whole_trace, model.totals, index))
