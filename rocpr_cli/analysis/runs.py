"""Means over training runs or cross-validation folds.

Each run is evaluated as a data set of its own, and all give the same tables. A `RunMean` gathers
one of those tables from every run, and builds the table of their means.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from rocpr_cli.analysis.estimates import OperatingPoint
from rocpr_cli.analysis.intervals import EffectiveSample, area_interval, bounds_around
from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.result import Curves, Result, ResultTable, RunValues
from rocpr_cli.analysis.uncertainty import interval_fields, paired_fields
from rocpr_cli.engines.dataset import Runs
from rocpr_cli.request.names import AP, AUC, PREVALENCE, RUNS, Name
from rocpr_cli.request.settings import Settings
from rocpr_cli.stats.core.columns import Columns, choose, map_columns, nan_where, stack, take
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.core.sums import Totals
from rocpr_cli.stats.inference import intervals
from rocpr_cli.stats.inference.intervals import Difference
from rocpr_cli.stats.inference.runs import (
    Covariance,
    StandardError,
    error_over_folds,
    error_over_runs,
    mean_over_runs,
    spread,
)
from rocpr_cli.stats.inference.unpaired import Dependence
from rocpr_cli.stats.inference.wilson import Interval, normal_quantile
from rocpr_cli.support.diagnostics import Diagnostic

_NO_ERROR = 1e-12  # a standard error below this shows nothing, so the runs' own bounds are used
# The mean over folds does not use their own intervals, so doubts about those do not concern it.
_INTERVAL_CODES = ("few_rows", "few_clusters", "no_variance", "wide_average")


class RunMean:
    """Gathers one table from each run or fold in turn."""

    def __init__(self, runs: Runs, plan: EvaluationPlan) -> None:
        self.runs = runs
        self.plan = plan
        self.settings = plan.settings
        self.tables: list[ResultTable] = []
        self._covariances: dict[Name, Covariance] = defaultdict(Covariance)
        self._optimisms: dict[Name, list[Array]] = defaultdict(list)
        self._samples: list[EffectiveSample] = []
        self._variance_shares: dict[Name, Array] = {}

    def add(self, table: ResultTable) -> None:
        """Take the next run's table, and add up its rows' effects so that they can be freed."""
        assert table.run_details is not None
        self._order, errors, sample, optimisms = table.run_details
        self.tables.append(replace(table, run_details=None))
        for name, run_errors in errors.items():
            self._covariances[name].add(run_errors)
        errors.clear()
        for name, optimism in optimisms.items():
            self._optimisms[name].append(optimism[self._order])
        if sample is not None:
            self._samples.append(take(sample._replace(degrees_of_freedom=None), self._order))

    def finish(self, pooled: ResultTable | None) -> ResultTable:
        """Return the table of means. `pooled` is that of all runs' rows, if it was evaluated."""
        first, count = self.tables[0], len(self.tables)
        by_run = {
            name: np.array([table.values[name] for table in self.tables]) for name in first.values
        }
        values = {name: mean_over_runs(columns) for name, columns in by_run.items()}
        values[RUNS] = np.full(len(first), float(count))
        degrees_of_freedom = None
        for name, columns in by_run.items():
            if name.field == "run_sd":
                values[name] = spread(by_run[name.estimate])
            elif name.field == "se":
                error = self._error(name.estimate, by_run[name.estimate], columns)
                values.update(interval_fields(name, self._interval(name.estimate, values, error)))
                degrees_of_freedom = (
                    error.degrees_of_freedom if name.estimate == AUC else degrees_of_freedom
                )
            elif name.field == "p" and self.settings.is_paired:
                values.update(paired_fields(name, self._test(name.estimate, by_run, values)))

        listed = AUC, AP, AUC.with_field("baseline")
        areas = {name: by_run[name] for name in listed if name in by_run}
        is_baseline = all(table.provenance.equals_baseline for table in self.tables)
        mean = replace(
            first,
            provenance=first.provenance._replace(equals_baseline=is_baseline),
            values=values,
            totals=first.totals and self._totals(),
            degrees_of_freedom=degrees_of_freedom,
            dependences={name: self._dependence(name) for name in first.dependences},
            points={
                point: _mean_point([table.points[point] for table in self.tables])
                for point in first.points
            },
            ranges=None,
            curves={},
            runs=RunValues(self.runs.names, areas, self._variance_shares),
        )
        if mean.totals is not None and not self.settings.prevalence:
            values[PREVALENCE] = mean.totals.pos.weight_sum / mean.totals.weight_sum
        for row in pooled.curves if pooled else ():
            if pooled and not np.isnan(values[AUC][row]):
                by_run_results = [Result(table, row).alone() for table in self.tables]
                mean.curves[row] = self._curves(
                    Result(pooled, row), by_run_results, Result(mean, row)
                )
        return mean

    def _totals(self) -> Totals:
        """Return the sums of one pass over the rows: one run, or one round of folds."""
        passes = len(self.tables) / self.runs.repeats
        totals = stack([table.totals for table in self.tables if table.totals])
        return map_columns(lambda sums: mean_over_runs(sums) * passes, totals)

    def _error(self, name: Name, values: Array, own_se: Array) -> StandardError:
        """Return the standard error of the mean of an estimate or a delta."""
        if self.settings.folds:
            return error_over_folds(values, self.runs.share)
        covariance = (own_se**2).mean(0)  # the most that it can be, for lack of the rows' effects
        if name in self._covariances:
            exact = self._covariances[name].mean()[self._order]
            covariance = nan_where(exact, np.isnan(covariance))
        error = error_over_runs(values, covariance)
        if name.estimate == AUC:
            self._variance_shares[name] = (spread(values) / error.se) ** 2 / len(values)
        return error

    def _interval(self, name: Name, values: Mapping[Name, Array], error: StandardError) -> Interval:
        """Return the interval of a mean. `values` still has the means of the runs' own bounds."""
        mean, (se, degrees_of_freedom), settings = values[name], error, self.settings
        style = settings.interval_style
        if name.definition.influence and self._samples and not style.resamples_all:
            sample = self._sample()._replace(degrees_of_freedom=degrees_of_freedom)
            interval = area_interval(name, mean, se**2, sample, settings)
            if style.bounds == "widened":
                return nan_where(interval, np.isnan(se))
        else:
            half_width = intervals.quantile(settings.confidence, degrees_of_freedom) * se
            interval = Interval(se, *bounds_around(name, mean, half_width, settings))
        if name in self._optimisms:
            optimism = np.nan_to_num(np.mean(self._optimisms[name], axis=0))
            low, high = (np.clip(end - optimism, *name.limits) for end in interval[1:])
            interval = Interval(se, np.minimum(interval.low, low), np.maximum(interval.high, high))
        own = Interval(se, values[name.with_field("low")], values[name.with_field("high")])
        return choose(se < _NO_ERROR, own, interval)

    def _sample(self) -> EffectiveSample:
        """Return the effective sample of one pass over the rows."""
        passes = len(self.tables) / self.runs.repeats
        (pos, neg), excess, _ = map_columns(lambda values: values.mean(0), stack(self._samples))
        return EffectiveSample((pos * passes, neg * passes), excess / passes, None)

    def _test(
        self, name: Name, by_run: Mapping[Name, Array], values: Mapping[Name, Array]
    ) -> Difference:
        """Test the mean of the runs' differences from the baseline."""
        delta, low, high, p = map(name.with_field, ("delta", "delta_low", "delta_high", "p"))
        confidence = self.settings.confidence
        own_se = (by_run[high] - by_run[low]) / (2 * normal_quantile(confidence))
        se, degrees_of_freedom = self._error(delta, by_run[delta], own_se)
        test = intervals.normal_difference(values[delta], se, confidence, degrees_of_freedom)
        test = test._replace(
            low=np.maximum(test.low, delta.limits[0]), high=np.minimum(test.high, delta.limits[1])
        )
        return test.replaced(
            se < _NO_ERROR, Difference(se, values[low], values[high], by_run[p].max(0))
        )

    def _dependence(self, name: Name) -> Dependence:
        """Return the dependence between slices, without any part that would narrow a test.

        It is known for the rows alone, and not for the spread over runs.
        """
        by_run = [table.dependences[name] for table in self.tables]
        correlation = np.minimum(np.mean([run.correlation for run in by_run], axis=0), 0)
        return Dependence(correlation, np.max([run.inflation for run in by_run], axis=0))

    def _curves(self, pooled: Result, by_run: Sequence[Result], mean: Result) -> Curves:
        """Return the curves of one result, given it for all rows together and for each run."""
        together = _scaled_down(pooled.alone(), self.runs.repeats)
        assert together.curves is not None
        curves = together.curves._replace(runs=tuple(by_run), together=together)
        if curves.baseline is None:
            return curves
        baselines = [run.curves.baseline for run in by_run if run.curves and run.curves.baseline]
        baseline = _scaled_down(curves.baseline.alone(), self.runs.repeats).table
        baseline.values |= {
            name: np.array([mean.values[name.with_field("baseline")]]) for name in (AUC, AP)
        }
        baseline.curves[0] = self._curves(curves.baseline, baselines, mean)
        return curves._replace(baseline=Result(baseline, 0))


def _scaled_down(pooled: Result, repeats: int) -> Result:
    """Divide the counts of a result that is `alone` by the passes over the rows, in place."""
    table, curves = pooled.table, pooled.curves
    assert curves is not None

    def per_pass(sums: Columns) -> Columns:
        return map_columns(lambda values: values / repeats, sums)

    table.totals = per_pass(table.totals)
    table.points = {
        point: operating._replace(
            chosen=operating.chosen._replace(
                pos=per_pass(operating.chosen.pos), neg=per_pass(operating.chosen.neg)
            ),
            totals=per_pass(operating.totals),
        )
        for point, operating in table.points.items()
    }
    trace, bins = curves.trace, curves.bins
    if bins is not None and repeats > 1:  # the intervals would count each row many times
        bins = bins._replace(low=bins.low * np.nan, high=bins.high * np.nan)
    trace = trace._replace(tp=per_pass(trace.tp), fp=per_pass(trace.fp))
    table.curves[0] = curves._replace(trace=trace, rows=per_pass(curves.rows), bins=bins)
    return Result(table, 0)


def _mean_point(by_run: Sequence[OperatingPoint]) -> OperatingPoint:
    """Return a point whose counts and measures are the means of the runs' own."""
    first = by_run[0]
    chosen, totals = map_columns(
        mean_over_runs, stack([(run.chosen, run.totals) for run in by_run])
    )
    tuned = first.tuned and _mean_point([run.tuned for run in by_run if run.tuned])
    return first._replace(chosen=chosen, totals=totals, tuned=tuned, runs=tuple(by_run))


def merge_warnings(
    by_run: Sequence[Sequence[Diagnostic]], names: Sequence[str], settings: Settings
) -> Iterator[Diagnostic]:
    """Yield each kind of warning about each result once, naming its runs unless all have it."""
    kinds: dict[Any, dict[str, Diagnostic]] = defaultdict(dict)
    for name, warnings in zip(names, by_run, strict=True):
        for warning in warnings:
            if not (settings.folds and warning.code in _INTERVAL_CODES):
                wording = re.sub(r"[\d.,]+", "", warning.message)
                kinds[warning.code, wording, tuple(islice(warning.about, 1))].setdefault(
                    name, warning
                )
    for by_name in kinds.values():
        name, warning = next(iter(by_name.items()))
        is_in_all = len(by_name) == len(names)
        if warning.code == "predicted_label" and not is_in_all:
            continue  # one run may well make no mistake
        if not (is_in_all and all(other.message == warning.message for other in by_name.values())):
            others = f" (and {len(by_name) - 1:,} more like it)" if len(by_name) > 1 else ""
            warning = warning._replace(message=f"in {name}{others}, {warning.message}")
        yield warning
