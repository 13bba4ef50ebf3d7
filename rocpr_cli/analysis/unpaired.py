"""Comparisons with a baseline of other rows: another slice, another file or a stored report."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from rocpr_cli.analysis.estimates import OperatingPoint, Points
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.result import ResultTable
from rocpr_cli.analysis.uncertainty import Uncertainty, paired_fields
from rocpr_cli.inputs.rows.slices import SliceNames
from rocpr_cli.request.measures import CELLS, Confusion
from rocpr_cli.request.names import AP, NEGATIVES, POSITIVES, ROWS, Name
from rocpr_cli.request.settings import REST, Settings
from rocpr_cli.stats.core.columns import take
from rocpr_cli.stats.core.rows import RowValues, SlicedRows
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.core.sums import WeightSums
from rocpr_cli.stats.inference import unpaired
from rocpr_cli.stats.inference.intervals import Difference
from rocpr_cli.stats.inference.unpaired import Dependence, Estimate, dependence
from rocpr_cli.stats.inference.wilson import INDEPENDENT, normal_quantile, rate_interval, wilson
from rocpr_cli.stats.measures.formulas import over_curve
from rocpr_cli.stats.measures.probability import MeanLoss
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import hint, listing, quote

_PRESENCE = RowValues(lambda part: np.ones(len(part.rows.keys)))
_NUDGE = 1e-6  # of a slice's weight


class Baseline(NamedTuple):
    """What each row of a table is set against, for one name."""

    estimate: Estimate
    dependence: Dependence = Dependence()


def estimate_of(
    values: Mapping[Name, Array], name: Name, degrees_of_freedom: Array | None, confidence: float
) -> Estimate:
    """A field that is not there is undefined. By default, every row counts as independent."""
    nothing = np.full(len(values[ROWS]), np.nan)
    value, se, low, high = (
        values.get(name.with_field(f), nothing) for f in ("", "se", "low", "high")
    )
    if name == AP:
        # A sample that happens to have a low AP also has too low a variance, so the interval is at
        # least Wilson's for a share of the positives.
        count = values[POSITIVES]
        hits, among = (WeightSums(size, size, size) for size in (value * count, count))
        with np.errstate(all="ignore"):
            floor = wilson(hits, among, normal_quantile(confidence), 1)
        low, high = np.minimum(low, floor.low), np.maximum(high, floor.high)
    degrees_of_freedom = values[ROWS] - 1 if degrees_of_freedom is None else degrees_of_freedom
    return Estimate(value, se, value - low, high - value, degrees_of_freedom)


def compare(
    table: ResultTable, baselines: Mapping[Name, Baseline], plan: EvaluationPlan
) -> Iterator[Diagnostic]:
    """Fills the table's comparison fields."""
    no_value: dict[str, Array] = {}
    no_test: dict[str, Array] = {}
    entangled: dict[str, Array] = {}
    for name, (old, link) in baselines.items():
        new = estimate_of(table.values, name, table.degrees_of_freedom, plan.settings.confidence)
        delta = np.where(new.value == old.value, 0, new.value - old.value)
        fields = {name.with_field("baseline"): old.value, name.with_field("delta"): delta}
        is_due = table.belongs(name.with_field("delta")) & ~np.isnan(new.value)
        no_value[str(name)] = is_due & np.isnan(old.value)
        if name.with_field("p") in table.values:
            test = _test(name, new, old, link, table, plan.settings)
            fields.update(paired_fields(name, test))
            is_untested = is_due & ~np.isnan(delta) & np.isnan(test.p)
            entangled[str(name)] = is_untested & np.isnan(link.correlation)
            no_test[str(name)] = is_untested & ~entangled[str(name)]
        for field, column in fields.items():
            table.values[field] = np.where(table.belongs(field), column, np.nan)
    for key, by_name in (
        ("undefined_baseline.unpaired", no_value),
        ("no_variance.unpaired", no_test),
        ("no_variance.shared_clusters", entangled),
    ):
        if names := [name for name, mask in by_name.items() if mask.any()]:
            rows = np.any(list(by_name.values()), axis=0).nonzero()[0]
            yield table.attach(diagnose(key, names=listing(names, 3)), rows)


def _test(
    name: Name,
    new: Estimate,
    old: Estimate,
    dependence: Dependence,
    table: ResultTable,
    settings: Settings,
) -> Difference:
    old = old.widened(np.sqrt(dependence.inflation))
    is_delong = name.about.influence == "auc" and table.degrees_of_freedom is not None
    if is_delong:
        new, old = (_with_doubt(one, settings.confidence) for one in (new, old))
    method = unpaired.welch if is_delong else unpaired.square_and_add
    test = method(new, old, dependence.correlation, settings.confidence)
    least, most = name.about.limits
    return test._replace(
        low=np.maximum(test.low, least - most), high=np.minimum(test.high, most - least)
    )


def _with_doubt(estimate: Estimate, confidence: float) -> Estimate:
    """A separated sample has no variance, but its interval says how little it proves."""
    reach = np.fmax(estimate.below, estimate.above) / normal_quantile(confidence)
    return estimate._replace(se=np.where(estimate.se == 0, np.fmax(reach, 0), estimate.se))


def compare_slices(table: ResultTable, plan: EvaluationPlan) -> Iterator[Diagnostic]:
    """Under --baseline-slice. The overall result and the baseline slice itself are not compared."""
    typed = plan.settings.baseline_slice
    assert typed is not None
    table.provenance = table.provenance._replace(
        baseline="the other slices' mean, weighted by rows" if typed == REST else typed
    )
    table.is_compared = np.full(len(table), table.is_slices)
    if not isinstance(table.groups, SliceNames):
        return
    reference = None if typed == REST else baseline_row(table.groups, typed, table.identity.file)
    if reference is not None:
        table.is_compared[reference] = False
    smaller = np.minimum(table.values[POSITIVES], table.values[NEGATIVES])
    if reference is None and len(table) > 2 and table.degrees_of_freedom is not None:
        # Among many slices, some have a variance that rests on a few rows of one class.
        table.degrees_of_freedom = np.minimum(table.degrees_of_freedom, smaller - 1)
    baselines, default = {}, table.dependences.get(ROWS, Dependence())
    for name in filter(table.has, plan.compared):
        own = estimate_of(table.values, name, table.degrees_of_freedom, plan.settings.confidence)
        if reference is None:
            old = _of_the_rest(name, own, table, smaller, plan.settings)
        else:
            old = take(own, np.full(len(table), reference))
        baselines[name] = Baseline(old, table.dependences.get(name, default))
    yield from compare(table, baselines, plan)


def rate_at_one_threshold(name: Name, points: Points) -> OperatingPoint | None:
    """The point, if the name is a rate there and no slice chose its own threshold."""
    is_rate = name.about.rate and name.point in points
    return points[name.point] if name.point and is_rate and points[name.point].is_fixed else None


def weights_in_rest(name: Name, points: Points, rows: Array) -> Array:
    """A slice weighs by its rows; in a rate at one threshold, by those that the rate is out of."""
    if not (operating := rate_at_one_threshold(name, points)) or not (rate := name.about.rate):
        return rows
    among: Array = np.nan_to_num(np.sum(operating.values(rate.hits + rate.misses), axis=0))
    return among


def _of_the_rest(
    name: Name, own: Estimate, table: ResultTable, smaller_class: Array, settings: Settings
) -> Estimate:
    weights = weights_in_rest(name, table.points, table.values[ROWS])
    rest = unpaired.mean_of_others(_with_doubt(own, settings.confidence), weights, smaller_class)
    if settings.cluster or not (operating := rate_at_one_threshold(name, table.points)):
        return rest
    # Independent rows are one sample together, with an interval of its own.
    chosen, totals = operating.chosen, operating.totals
    flagged_pos, flagged_neg, pos, neg = (
        WeightSums._make(unpaired.sum_of_others(np.where(chosen.exists, one, 0)) for one in sums)
        for sums in (chosen.pos, chosen.neg, totals.pos, totals.neg)
    )
    z, totals = normal_quantile(settings.confidence), totals._replace(pos=pos, neg=neg)
    se, low, high = rate_interval(name.measure, flagged_pos, flagged_neg, totals, z, INDEPENDENT)
    return rest._replace(se=se, below=rest.value - low, above=high - rest.value)


def baseline_row(groups: SliceNames, typed: str, file: str) -> int:
    if len(rows := groups.matching(typed)):
        return int(rows[0])
    some = list(islice(groups, 1000))
    cause = f"no slice {quote(typed)} for --baseline-slice.{hint(typed, some)}"
    raise InputError(file, f"{cause} The slices are {listing(some, 6)}")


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
    factor, weight_sum = found.totals.factor, found.totals.weight_sum
    if (point := name.operating_point) is not None:
        operating = found.new.points[point]
        slopes = _slopes(name, operating.values(CELLS), operating.odds)
        effects = partial(_at_point, operating.chosen.key, slopes)
    elif isinstance(loss := over_curve(name, plan.settings.logits), MeanLoss):
        effects = partial(_of_loss, loss, found.new.values[name], weight_sum)
    else:
        return None
    return RowValues(lambda part: effects(part) * np.where(part.rows.positive, 1, factor))


def _at_point(keys: Array, slopes: list[Array], part: SlicedRows) -> Array:
    cells = part.confusion(keys)
    return np.select([cells[cell] for cell in CELLS], list(map(part.per_row, slopes)))


def _of_loss(loss: MeanLoss, mean: Array, weight_sum: Array, part: SlicedRows) -> Array:
    losses = np.where(part.rows.positive, *(loss.loss(part.rows.keys, side) for side in range(2)))
    shares: Array = (losses - part.per_row(mean)) / part.per_row(weight_sum)
    return shares


def _slopes(name: Name, cells: list[Array], odds: Array) -> list[Array]:
    """How the measure moves with each cell of the confusion matrix, its threshold held still."""
    formula = Name(name.point_measure).about.formula
    assert formula is not None
    step = _NUDGE * sum(cells)
    matrix = Confusion._make([*cells, np.zeros_like(step), odds])
    nudged = (matrix._replace(**{cell: getattr(matrix, cell) + step}) for cell in CELLS)
    return [(formula(one) - formula(matrix)) / step for one in nudged]
