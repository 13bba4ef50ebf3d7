"""Compares results with a baseline of other rows: a slice, another file or a stored report.

Each side is reduced to an `Estimate`, and `stats/inference/unpaired.py` tests the difference. "The
rest" is `--baseline-slice rest`, which compares each slice with the mean of all the others.
"""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np

from rocpr_cli.analysis.effects import has_effects
from rocpr_cli.analysis.estimates import OperatingPoint, Points
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.result import ResultTable
from rocpr_cli.analysis.uncertainty import Uncertainty, paired_fields
from rocpr_cli.inputs.rows.slices import SliceNames
from rocpr_cli.request.names import AP, NEGATIVES, POSITIVES, ROWS, Name
from rocpr_cli.request.settings import REST, Settings
from rocpr_cli.stats.core.columns import take
from rocpr_cli.stats.core.rows import RowValues
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.core.sums import WeightSums
from rocpr_cli.stats.inference import unpaired
from rocpr_cli.stats.inference.intervals import Difference
from rocpr_cli.stats.inference.unpaired import Dependence, Estimate, dependence
from rocpr_cli.stats.inference.wilson import INDEPENDENT, normal_quantile, rate_interval, wilson
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.errors import InputError
from rocpr_cli.support.prose import hint, listing, quote

_UNIT_EFFECTS = RowValues(lambda partition: np.ones(len(partition.rows.keys)))


class Baseline(NamedTuple):
    """For one name, the estimate that each row of a table is compared with."""

    estimate: Estimate
    dependence: Dependence = Dependence()


def estimate_of(
    values: Mapping[Name, Array], name: Name, degrees_of_freedom: Array | None, confidence: float
) -> Estimate:
    """Gather the value and interval of `name` from `values`, with NaN for a missing field.

    Without `degrees_of_freedom`, every row counts as independent.
    """
    undefined = np.full(len(values[ROWS]), np.nan)
    value, se, low, high = (
        values.get(name.with_field(field), undefined) for field in ("", "se", "low", "high")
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
    """Fill the table's comparison fields, and yield warnings for those that are undefined."""
    # By name, masks of the rows that have each problem.
    no_value: dict[str, Array] = {}
    no_test: dict[str, Array] = {}
    shares_clusters: dict[str, Array] = {}
    for name, (baseline, cluster_dependence) in baselines.items():
        current = estimate_of(
            table.values, name, table.degrees_of_freedom, plan.settings.confidence
        )
        delta = np.where(current.value == baseline.value, 0, current.value - baseline.value)
        fields = {name.with_field("baseline"): baseline.value, name.with_field("delta"): delta}
        is_expected = table.applies_mask(name.with_field("delta")) & ~np.isnan(current.value)
        no_value[str(name)] = is_expected & np.isnan(baseline.value)
        if name.with_field("p") in table.values:
            test = _test(name, current, baseline, cluster_dependence, table, plan.settings)
            fields.update(paired_fields(name, test))
            is_untested = is_expected & ~np.isnan(delta) & np.isnan(test.p)
            shares_clusters[str(name)] = is_untested & np.isnan(cluster_dependence.correlation)
            no_test[str(name)] = is_untested & ~shares_clusters[str(name)]
        for field, column in fields.items():
            table.values[field] = np.where(table.applies_mask(field), column, np.nan)
    for key, by_name in (
        ("undefined_baseline.unpaired", no_value),
        ("no_variance.unpaired", no_test),
        ("no_variance.shared_clusters", shares_clusters),
    ):
        if names := [name for name, mask in by_name.items() if mask.any()]:
            rows = np.any(list(by_name.values()), axis=0).nonzero()[0]
            yield table.attach(diagnose(key, names=listing(names, 3)), rows)


def _test(
    name: Name,
    current: Estimate,
    baseline: Estimate,
    dependence: Dependence,
    table: ResultTable,
    settings: Settings,
) -> Difference:
    """Test a difference: by Welch's t for AUC, or else from the two intervals (Newcombe 1998)."""
    baseline = baseline.widened(np.sqrt(dependence.inflation))
    is_delong = name.definition.influence == "auc" and table.degrees_of_freedom is not None
    if is_delong:
        current, baseline = (
            _with_nonzero_se(estimate, settings.confidence) for estimate in (current, baseline)
        )
    method = unpaired.welch if is_delong else unpaired.square_and_add
    test = method(current, baseline, dependence.correlation, settings.confidence)
    minimum, maximum = name.definition.limits
    return test._replace(
        low=np.maximum(test.low, minimum - maximum), high=np.minimum(test.high, maximum - minimum)
    )


def _with_nonzero_se(estimate: Estimate, confidence: float) -> Estimate:
    """Replace a standard error of 0, as in a separated sample, by what the interval implies."""
    implied_se = np.fmax(estimate.below, estimate.above) / normal_quantile(confidence)
    return estimate._replace(se=np.where(estimate.se == 0, np.fmax(implied_se, 0), estimate.se))


def compare_slices(table: ResultTable, plan: EvaluationPlan) -> Iterator[Diagnostic]:
    """Compare each slice with the `--baseline-slice`, and yield warnings.

    The overall result and the baseline slice itself are not compared.
    """
    baseline_slice = plan.settings.baseline_slice
    assert baseline_slice is not None
    table.provenance = table.provenance._replace(
        baseline="the other slices' mean, weighted by rows"
        if baseline_slice == REST
        else baseline_slice
    )
    table.is_compared = np.full(len(table), table.is_by_slice)
    if not isinstance(table.groups, SliceNames):
        return
    baseline_index = (
        None
        if baseline_slice == REST
        else baseline_row(table.groups, baseline_slice, table.identity.file)
    )
    if baseline_index is not None:
        table.is_compared[baseline_index] = False
    smaller_class = np.minimum(table.values[POSITIVES], table.values[NEGATIVES])
    if baseline_index is None and len(table) > 2 and table.degrees_of_freedom is not None:
        # Among many slices, some have a variance that rests on a few rows of one class.
        table.degrees_of_freedom = np.minimum(table.degrees_of_freedom, smaller_class - 1)
    baselines, default = {}, table.dependences.get(ROWS, Dependence())
    for name in filter(table.has, plan.compared):
        estimate = estimate_of(
            table.values, name, table.degrees_of_freedom, plan.settings.confidence
        )
        if baseline_index is None:
            baseline = _estimate_of_rest(name, estimate, table, smaller_class, plan.settings)
        else:
            baseline = take(estimate, np.full(len(table), baseline_index))
        baselines[name] = Baseline(baseline, table.dependences.get(name, default))
    yield from compare(table, baselines, plan)


def _fixed_rate_point(name: Name, points: Points) -> OperatingPoint | None:
    """Return the operating point if `name` is a rate at a threshold that no slice chose itself."""
    is_rate = name.definition.rate and name.point in points
    return points[name.point] if name.point and is_rate and points[name.point].is_fixed else None


def _weights_in_rest(name: Name, points: Points, rows: Array) -> Array:
    """Return each slice's weight in the mean of the rest.

    That is its number of rows or, for a rate at a fixed threshold, the rate's denominator.
    """
    if not (operating := _fixed_rate_point(name, points)) or not (rate := name.definition.rate):
        return rows
    denominator: Array = np.nan_to_num(np.sum(operating.values(rate.hits + rate.misses), axis=0))
    return denominator


def _estimate_of_rest(
    name: Name, estimate: Estimate, table: ResultTable, smaller_class: Array, settings: Settings
) -> Estimate:
    """Return, for each slice, the estimate of all the other slices together."""
    weights = _weights_in_rest(name, table.points, table.values[ROWS])
    rest = unpaired.mean_of_others(
        _with_nonzero_se(estimate, settings.confidence), weights, smaller_class
    )
    if (
        settings.cluster
        or settings.run_columns
        or not (operating := _fixed_rate_point(name, table.points))
    ):
        return rest
    # Without clusters the other slices pool into one sample, which has its own Wilson interval.
    chosen, totals = operating.chosen, operating.totals

    def of_others(sums: WeightSums) -> WeightSums:
        columns = (np.where(chosen.exists, column, 0) for column in sums)
        return WeightSums._make(map(unpaired.sum_of_others, columns))

    flagged_pos, flagged_neg = of_others(chosen.pos), of_others(chosen.neg)
    totals = totals._replace(pos=of_others(totals.pos), neg=of_others(totals.neg))
    z = normal_quantile(settings.confidence)
    se, low, high = rate_interval(name.measure, flagged_pos, flagged_neg, totals, z, INDEPENDENT)
    return rest._replace(se=se, below=rest.value - low, above=high - rest.value)


def baseline_row(groups: SliceNames, baseline_slice: str, file: str) -> int:
    """Return the row of the slice that `--baseline-slice` names, or raise InputError."""
    if len(rows := groups.matching(baseline_slice)):
        return int(rows[0])
    candidates = list(islice(groups, 1000))
    cause = (
        f"no slice {quote(baseline_slice)} for --baseline-slice.{hint(baseline_slice, candidates)}"
    )
    raise InputError(file, f"{cause} The slices are {listing(candidates, 6)}")


def cluster_dependences(
    uncertainty: Uncertainty, baseline_number: int | None, plan: EvaluationPlan
) -> dict[Name, Dependence]:
    """Return, by name, how clusters that span slices correlate each slice with its baseline.

    Arrays are in order of slice number, and `baseline_number` is None for the rest. The entry for
    `ROWS` is the default for other names: it allows no test where slices share a cluster.
    """
    by_name = {}
    for name in (ROWS, *(name for name in plan.compared if name in uncertainty.intervals)):
        weights = _weights_in_rest(name, uncertainty.estimates.points, uncertainty.totals.rows)
        weights = np.where(
            uncertainty.reported & ~np.isnan(uncertainty.estimates.values.get(name, 0)), weights, 0
        )
        if baseline_number is not None:
            weights = np.where(np.arange(len(weights)) == baseline_number, 1.0, 0.0)
        effects = uncertainty.effects(name) if has_effects(name) else None
        by_name[name] = dependence(
            effects or _UNIT_EFFECTS, uncertainty.rows, weights, baseline_number is None
        )
        if effects is None:  # then slices that share a cluster have no test
            by_name[name] = Dependence(np.where(by_name[name].correlation > 1e-9, np.nan, 0))
    return by_name
