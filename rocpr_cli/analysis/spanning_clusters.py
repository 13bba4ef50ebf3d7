"""How clusters that span slices tie one slice's error to another's, under --baseline-slice."""

from functools import partial

import numpy as np

from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.uncertainty import Uncertainty
from rocpr_cli.analysis.unpaired import weights_in_rest
from rocpr_cli.request.measures import CELLS, Confusion
from rocpr_cli.request.names import ROWS, Name
from rocpr_cli.stats.core.row_set import RowValues
from rocpr_cli.stats.core.rows import SlicedRows
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.inference.unpaired import Dependence, dependence
from rocpr_cli.stats.measures.formulas import over_curve
from rocpr_cli.stats.measures.probability import MeanLoss

_PRESENCE = RowValues(lambda part: np.ones(len(part.rows.keys)))
_NUDGE = 1e-6  # of a slice's weight


def dependences(
    found: Uncertainty, reference: int | None, plan: EvaluationPlan
) -> dict[Name, Dependence]:
    """By the slices' numbers. `reference` is the baseline slice's, or None for the rest.

    The entry for `ROWS` serves any other name: it allows no test where slices share a cluster.
    """
    by_name = {}
    for name in (ROWS, *filter(found.intervals.__contains__, plan.compared)):
        weights = weights_in_rest(name, found.new.points, found.totals.rows)
        weights = np.where(found.reported & ~np.isnan(found.new.values.get(name, 0)), weights, 0)
        if reference is not None:
            weights = np.where(np.arange(len(weights)) == reference, 1.0, 0.0)
        effects = None if name == ROWS else _effects(found, name, plan)
        by_name[name] = dependence(effects or _PRESENCE, found.rows, weights, reference is None)
        if effects is None:  # then slices that share a cluster have no test
            by_name[name] = Dependence(np.where(by_name[name].correlation > 1e-9, np.nan, 0))
    return by_name


def _effects(found: Uncertainty, name: Name, plan: EvaluationPlan) -> RowValues | None:
    """Of a unit of each row's weight on its slice's estimate; None if we have no formula."""
    if name.about.influence or name.about.is_calibration:
        return found.effects(name)
    factor, mass = found.totals.factor, found.totals.mass
    if (point := name.operating_point) is not None:
        operating = found.new.points[point]
        slopes = _slopes(name, operating.values(CELLS), operating.odds)
        effects = partial(_at_point, operating.chosen.key, slopes)
    elif isinstance(loss := over_curve(name, plan.settings.logits), MeanLoss):
        effects = partial(_of_loss, loss, found.new.values[name], mass)
    else:
        return None
    return RowValues(lambda part: effects(part) * np.where(part.rows.positive, 1, factor))


def _at_point(keys: Array, slopes: list[Array], part: SlicedRows) -> Array:
    cells = part.confusion(keys)
    return np.select([cells[cell] for cell in CELLS], list(map(part.per_row, slopes)))


def _of_loss(loss: MeanLoss, mean: Array, mass: Array, part: SlicedRows) -> Array:
    losses = np.where(part.rows.positive, *(loss.loss(part.rows.keys, side) for side in range(2)))
    shares: Array = (losses - part.per_row(mean)) / part.per_row(mass)
    return shares


def _slopes(name: Name, cells: list[Array], odds: Array) -> list[Array]:
    """How the measure moves with each cell of the confusion matrix, its threshold held still."""
    formula = Name(name.point_measure).about.formula
    assert formula is not None
    step = _NUDGE * sum(cells)
    matrix = Confusion._make([*cells, np.zeros_like(step), odds])
    nudged = (matrix._replace(**{cell: getattr(matrix, cell) + step}) for cell in CELLS)
    return [(formula(one) - formula(matrix)) / step for one in nudged]
