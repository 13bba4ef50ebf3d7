"""`top1`, `top5` and `cross_entropy`, with their fields, for a model's first average."""

from collections.abc import Iterator, Sequence

import numpy as np

from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.result import ClassConfusion, ResultTable
from rocpr_cli.analysis.uncertainty import interval_fields, paired_fields
from rocpr_cli.engines.retained import PartitionedRows
from rocpr_cli.engines.whole_model import WholeModelSums
from rocpr_cli.inputs.rows.slices import SliceNames
from rocpr_cli.request.names import CROSS_ENTROPY, WHOLE_MODEL, Name
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.columns import take
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.core.sums import WeightSums
from rocpr_cli.stats.inference import intervals, variances
from rocpr_cli.stats.inference.calibration import loss_interval
from rocpr_cli.stats.inference.intervals import Difference
from rocpr_cli.stats.inference.variances import Means
from rocpr_cli.stats.inference.wilson import Interval, wilson
from rocpr_cli.support.diagnostics import Diagnostic, diagnose

_SERIES = len(WHOLE_MODEL)


def add_whole_model(
    tables: Sequence[ResultTable],
    sums: WholeModelSums,
    rows: PartitionedRows | None,
    classes: list[str],
    plan: EvaluationPlan,
) -> Iterator[Diagnostic]:
    """`tables` are the average's: over all rows, and any by slice. `rows` are for clusters."""
    tables[0].confusion = ClassConfusion.of(classes, sums.confusion)
    if not plan.whole_model_names:
        return
    for table in tables:
        groups = table.groups
        own = (
            sums.by_slice(len(groups.slices)) if isinstance(groups, SliceNames) else sums.overall()
        )
        clustered = rows.in_slices(own.shape[1]) if rows and table.is_slices else rows
        values = _Fields(Means.of(own), clustered, plan.settings).values()
        if isinstance(groups, SliceNames):
            values = take(values, groups.numbers)
        unknown = np.full(len(table), np.nan)  # an unpaired comparison fills these in later
        table.values |= {name: values.get(name, unknown) for name in plan.whole_model_names}
        yield from _doubts(table, values, plan)


def _doubts(
    table: ResultTable, values: dict[Name, Array], plan: EvaluationPlan
) -> Iterator[Diagnostic]:
    if CROSS_ENTROPY in plan.asked:
        losses = values[CROSS_ENTROPY]
        reasons = {
            "not_probabilities.classes": np.isnan(losses) & ~np.isnan(values[WHOLE_MODEL[0]]),
            "infinite_logloss.classes": np.isinf(losses),
        }
        if plan.settings.is_paired:
            is_unpaired = np.isnan(values[CROSS_ENTROPY.with_field("baseline")]) & ~np.isnan(losses)
            reasons["undefined_baseline.classes"] = is_unpaired
        for key, mask in reasons.items():
            if mask.any():
                yield table.attach(diagnose(key), mask.nonzero()[0])


class _Fields:
    """Every field, for each slice. Under --cluster, `clustered` has the rows and their values."""

    def __init__(self, means: Means, clustered: PartitionedRows | None, settings: Settings) -> None:
        self.means = means
        self.settings = settings
        self.variance = means.variance
        self.size = means.among.effective_rows  # how many independent rows they are worth
        self.degrees_of_freedom = None
        if clustered:
            self.variance = means.clustered_variance(clustered)
            self.size = variances.class_clusters(clustered).effective[0]
            self.degrees_of_freedom = np.maximum(self.size - 1, 1)

    def values(self) -> dict[Name, Array]:
        mean = self.means.mean
        values: dict[Name, Array] = {}
        for index, name in enumerate(WHOLE_MODEL):
            values[name] = mean[index]
            interval = self._loss_interval(index) if name == CROSS_ENTROPY else self._wilson(index)
            values.update(interval_fields(name, interval))
            if self.settings.is_paired:
                values[name.with_field("baseline")] = mean[_SERIES + index]
                values[name.with_field("delta")] = mean[2 * _SERIES + index]
                values.update(paired_fields(name, self._test(name, 2 * _SERIES + index)))
        return values

    def _wilson(self, index: int) -> Interval:
        means = self.means
        design_effect = 1.0
        if self.degrees_of_freedom is not None:
            # With every row right, or none, there is nothing to measure: a cluster is one row.
            independent = means.variance[index]
            at_most = means.among.effective_rows / self.size
            is_uniform = (means.mean[index] == 0) | (means.mean[index] == 1)
            effect = np.where(is_uniform, at_most, self.variance[index] / independent)
            design_effect = np.maximum(effect, 1)
        hits = WeightSums(np.nan, means.total[index], means.by_square[index])
        z = intervals.quantile(self.settings.confidence, self.degrees_of_freedom)
        return wilson(hits, means.among, z, design_effect)

    def _loss_interval(self, index: int) -> Interval:
        z = intervals.quantile(self.settings.confidence, self.degrees_of_freedom)
        return loss_interval(self.means.mean[index], self.variance[index], z)

    def _test(self, name: Name, index: int) -> Difference:
        delta, se = self.means.mean[index], np.sqrt(self.variance[index])
        confidence = self.settings.confidence
        found = intervals.normal_difference(delta, se, confidence, self.degrees_of_freedom)
        if name == CROSS_ENTROPY:
            # A baseline's infinite loss may rest on one row, so beating it proves nothing.
            return found.replaced(delta == -np.inf, Difference(np.nan, -np.inf, np.inf, 1.0))
        # Few rows may differ, which the normal test makes too much of. Under weights, the rows
        # are counted in units of a typical weight.
        means = self.means
        unit = means.among.squared_weight_sum / means.among.weight_sum
        p = intervals.sign_test(means.squares[index] / unit**2, means.total[index] / unit)
        is_same = np.nansum(means.squares[2 * _SERIES :], axis=0) == 0
        se = np.sqrt(self.variance[index] + np.where(is_same, 0, 1 / self.size**2))
        _, low, high, _ = intervals.normal_difference(
            delta, se, confidence, self.degrees_of_freedom
        )
        if self.degrees_of_freedom is not None or self.settings.weight:
            p = np.maximum(p, found.p)
        return Difference(se, np.maximum(low, -1), np.minimum(high, 1), p)
