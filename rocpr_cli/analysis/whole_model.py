"""The measures of a multiclass model as a whole: `top1`, `top5` and `cross_entropy`.

Each is a mean over rows, from sums that `engines/whole_model.py` collects during the scan. They are
stored on the tables of the model's first average.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from rocpr_cli.analysis.methods import interval_method
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.result import ClassConfusion, ResultTable
from rocpr_cli.analysis.uncertainty import interval_fields, paired_fields
from rocpr_cli.engines.retained import PartitionedRows
from rocpr_cli.engines.whole_model import WholeModelSums
from rocpr_cli.inputs.rows.slices import SliceNames
from rocpr_cli.request.names import CROSS_ENTROPY, TOP1, WHOLE_MODEL, Name
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.columns import nan_where, take
from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.core.sums import WeightSums
from rocpr_cli.stats.inference import intervals, variances
from rocpr_cli.stats.inference.calibration import loss_interval
from rocpr_cli.stats.inference.intervals import Difference
from rocpr_cli.stats.inference.runs import Errors, RowErrors
from rocpr_cli.stats.inference.standard import plain_wilson
from rocpr_cli.stats.inference.variances import Means
from rocpr_cli.stats.inference.wilson import Interval, wilson
from rocpr_cli.support.diagnostics import Diagnostic, diagnose

# `Means` has a series for each measure of the model, then of its baseline, then their differences.
_BASELINE_START, _DELTA_START = len(WHOLE_MODEL), 2 * len(WHOLE_MODEL)


def add_whole_model(
    tables: Sequence[ResultTable],
    sums: WholeModelSums,
    rows: PartitionedRows | None,
    classes: list[str],
    plan: EvaluationPlan,
) -> Iterator[Diagnostic]:
    """Add the confusion matrix and the whole-model measures to `tables`, and yield warnings.

    `tables` are the first average's: overall, then any by slice. `rows` is given if retained.
    """
    tables[0].confusion = ClassConfusion.of(classes, sums.confusion)
    if not plan.whole_model_names:
        return
    for table in tables:
        groups = table.groups
        table_sums = (
            sums.by_slice(len(groups.slices)) if isinstance(groups, SliceNames) else sums.overall()
        )
        sliced = rows.in_slices(table_sums.shape[1]) if rows and table.is_by_slice else rows
        clustered = sliced if sliced and sliced.is_clustered else None
        means = Means.of(table_sums)
        values = _WholeModelFields(means, clustered, plan.settings).values()
        if sliced and table.run_details and plan.settings.runs_share_rows:
            table.run_details.errors.update(_errors(means, sliced, plan))
        if isinstance(groups, SliceNames):
            values = take(values, groups.numbers)
        unknown = np.full(len(table), np.nan)  # an unpaired comparison fills these in later
        table.values |= {name: values.get(name, unknown) for name in plan.whole_model_names}
        yield from _cross_entropy_warnings(table, values, plan)


def _errors(
    means: Means, rows: PartitionedRows, plan: EvaluationPlan
) -> Iterator[tuple[Name, Errors]]:
    """Yield how each estimate and delta depends on the rows, for a mean over runs."""
    variance_of = partial(variances.pooled_variance, rows=rows)
    for index, name in enumerate(WHOLE_MODEL):
        series = {name: index}
        if plan.settings.is_paired:
            series[name.with_field("delta")] = _DELTA_START + index
        for key in series.keys() & plan.whole_model_names:
            yield key, RowErrors(rows.store(means.effects(series[key])), rows, variance_of)


def _cross_entropy_warnings(
    table: ResultTable, values: dict[Name, Array], plan: EvaluationPlan
) -> Iterator[Diagnostic]:
    """Yield warnings where a requested cross-entropy is undefined or infinite."""
    if CROSS_ENTROPY in plan.asked:
        losses = values[CROSS_ENTROPY]
        reasons = {
            "not_probabilities.classes": np.isnan(losses) & ~np.isnan(values[TOP1]),
            "infinite_logloss.classes": np.isinf(losses),
        }
        if plan.settings.is_paired:
            lacks_baseline = np.isnan(values[CROSS_ENTROPY.with_field("baseline")]) & ~np.isnan(
                losses
            )
            reasons["undefined_baseline.classes"] = lacks_baseline
        for key, mask in reasons.items():
            if mask.any():
                yield table.attach(diagnose(key), mask.nonzero()[0])


class _WholeModelFields:
    """Computes the estimates, intervals and paired tests of the whole-model measures by slice.

    Under `--cluster`, `clustered` has the individual rows and their values.
    """

    def __init__(self, means: Means, clustered: PartitionedRows | None, settings: Settings) -> None:
        self.means = means
        self.settings = settings
        self.variance = means.variance
        self.size = means.weight_sums.effective_rows  # how many independent rows they are worth
        self.degrees_of_freedom = None
        if clustered:
            self.variance = means.clustered_variance(clustered)
            self.size = variances.class_clusters(clustered).effective[0]
            self.degrees_of_freedom = np.maximum(self.size - 1, 1)

    def values(self) -> dict[Name, Array]:
        """Return a column for every whole-model measure and each of its fields."""
        mean = self.means.mean
        values: dict[Name, Array] = {}
        for index, name in enumerate(WHOLE_MODEL):
            values[name] = mean[index]
            values.update(interval_fields(name, self._interval(name, index)))
            if self.settings.is_paired:
                values[name.with_field("baseline")] = mean[_BASELINE_START + index]
                values[name.with_field("delta")] = mean[_DELTA_START + index]
                values.update(paired_fields(name, self._test(name, _DELTA_START + index)))
        return values

    def _interval(self, name: Name, index: int) -> Interval:
        """Return the interval of the measure that is series `index` of the means."""
        means, method = self.means, interval_method(name, self.settings)
        z = intervals.quantile(self.settings.confidence, self.degrees_of_freedom)
        if method == "wilson":
            return self._accuracy_interval(index, z)
        if method == "standard":
            return plain_wilson(means.total[index], means.weight_sums.rows, z)
        interval = loss_interval(means.mean[index], self.variance[index], z)
        return nan_where(interval, np.array(method is None))

    def _accuracy_interval(self, index: int, z: Number) -> Interval:
        """Return the interval of a top-k accuracy (Wilson 1927), allowing for clusters."""
        means = self.means
        design_effect = 1.0
        if self.degrees_of_freedom is not None:
            # With every row right, or none, there is nothing to measure: a cluster is one row.
            independent = means.variance[index]
            at_most = means.weight_sums.effective_rows / self.size
            is_uniform = (means.mean[index] == 0) | (means.mean[index] == 1)
            effect = np.where(is_uniform, at_most, self.variance[index] / independent)
            design_effect = np.maximum(effect, 1)
        hits = WeightSums(np.nan, means.total[index], means.total_by_squared_weight[index])
        return wilson(hits, means.weight_sums, z, design_effect)

    def _test(self, name: Name, index: int) -> Difference:
        """Test the difference from the baseline, which is series `index` of the means."""
        delta, se = self.means.mean[index], np.sqrt(self.variance[index])
        confidence = self.settings.confidence
        normal_test = intervals.normal_difference(delta, se, confidence, self.degrees_of_freedom)
        if name == CROSS_ENTROPY:
            # A baseline's infinite loss may rest on one row, so beating it proves nothing.
            return normal_test.replaced(delta == -np.inf, Difference(np.nan, -np.inf, np.inf, 1.0))
        # The normal test overstates the evidence when few rows differ, so use a sign test. Under
        # weights, rows are counted in units of a typical weight.
        means = self.means
        unit = means.weight_sums.squared_weight_sum / means.weight_sums.weight_sum
        p = intervals.sign_test(means.squares[index] / unit**2, means.total[index] / unit)
        is_same = np.nansum(means.squares[_DELTA_START:], axis=0) == 0
        se = np.sqrt(self.variance[index] + np.where(is_same, 0, 1 / self.size**2))
        widened = intervals.normal_difference(delta, se, confidence, self.degrees_of_freedom)
        if self.degrees_of_freedom is not None or self.settings.weight:
            p = np.maximum(p, normal_test.p)
        return Difference(se, np.maximum(widened.low, -1), np.minimum(widened.high, 1), p)
