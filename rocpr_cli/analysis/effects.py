"""Each row's effect on an estimate: how much a unit of its weight moves that of its slice."""

from functools import partial

import numpy as np

from rocpr_cli.analysis.estimates import Estimates, row_costs
from rocpr_cli.request.measures import CONFUSION_CELLS, Confusion
from rocpr_cli.request.names import Name
from rocpr_cli.stats.core.rows import RowValues, SlicedRows
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.core.sums import Prices
from rocpr_cli.stats.inference import calibration
from rocpr_cli.stats.inference.influence import INFLUENCES
from rocpr_cli.stats.measures.formulas import calibration_measure, curve_reducer
from rocpr_cli.stats.measures.probability import MeanLoss

_DERIVATIVE_STEP = 1e-6  # as a share of a slice's weight


def has_effects(name: Name) -> bool:
    """Return whether `row_effects` has a formula for this estimate."""
    measure = name.definition
    return bool(measure.influence or measure.kind == "probability" or name.operating_point)


def row_effects(estimates: Estimates, name: Name, are_logits: bool) -> RowValues:
    """Return each row's effect on one model's estimate. A threshold is taken as fixed.

    For a rescaled area, such as Gini, it is the effect on the area itself.
    """
    model, totals = estimates.model, estimates.model.totals
    assert model.rows is not None
    if area := name.definition.influence:
        return model.row_influences(INFLUENCES[area])
    if name.definition.is_calibration:
        measure, fit = calibration_measure(name, are_logits), estimates.fits[name]
        return calibration.row_influences(measure, fit, model.rows, model.is_baseline, totals)
    if (point := name.operating_point) is not None:
        operating = estimates.points[point]
        effects = partial(row_costs, totals.prices, operating.keys, model.is_baseline)
        if name.measure != "cost":
            slopes = _slopes(name, operating.values(CONFUSION_CELLS), operating.odds)
            effects = partial(_effects_at_point, operating.keys, slopes, model.is_baseline)
    else:
        loss = curve_reducer(name, are_logits)
        assert isinstance(loss, MeanLoss)
        mean = estimates.values[name]
        effects = partial(_effects_on_loss, loss, mean, totals.weight_sum, model.is_baseline)
    factor = totals.factor
    return RowValues(
        lambda partition: effects(partition) * np.where(partition.rows.positive, 1, factor)
    )


def _effects_at_point(
    keys: Array | None, slopes: list[Array], is_baseline: bool, partition: SlicedRows
) -> Array:
    """Return each row's influence at a threshold: the slope for its confusion-matrix cell."""
    cells = partition.confusion(keys, is_baseline)
    return np.select(
        [cells[cell] for cell in CONFUSION_CELLS], list(map(partition.per_row, slopes))
    )


def _effects_on_loss(
    loss: MeanLoss, mean: Array, weight_sum: Array, is_baseline: bool, partition: SlicedRows
) -> Array:
    """Return each row's influence on a mean loss."""
    losses = np.where(
        partition.rows.positive,
        *(loss.loss(partition.rows.keys_of(is_baseline), class_index) for class_index in range(2)),
    )
    shares: Array = (losses - partition.per_row(mean)) / partition.per_row(weight_sum)
    return shares


def _slopes(name: Name, cells: list[Array], odds: Array) -> list[Array]:
    """Return the measure's numerical derivative by each confusion cell, at a fixed threshold."""
    formula = Name(name.point_measure).definition.formula
    assert formula is not None
    step = _DERIVATIVE_STEP * sum(cells)
    matrix = Confusion._make([*cells, np.zeros_like(step), Prices(), odds])
    nudged = (matrix._replace(**{cell: getattr(matrix, cell) + step}) for cell in CONFUSION_CELLS)
    return [(formula(nudged_matrix) - formula(matrix)) / step for nudged_matrix in nudged]
