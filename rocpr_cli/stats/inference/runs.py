"""The uncertainty of a mean over training runs, or over cross-validation folds.

Values are arrays of runs × slices. docs/methods.md has the formulas and their sources.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rocpr_cli.stats.core.rows import RowSet, RowValues
from rocpr_cli.stats.core.segments import Array

_MAX_DEGREES_OF_FREEDOM = 1e9  # as good as normal, for runs that all agree


class RowErrors(NamedTuple):
    """How an estimate depends on the rows: each row's effect on it."""

    effects: RowValues
    rows: RowSet
    variance_of: Callable[[RowValues], Array]  # of each slice, given such effects

    def plus(self, earlier: "Errors") -> "Errors":
        """Return the errors of the sum of two estimates on the same rows."""
        assert isinstance(earlier, RowErrors)
        total = RowValues.of(lambda _, left, right: left + right, self.effects, earlier.effects)
        return self._replace(effects=self.rows.store(total))

    def variance(self) -> Array:
        return self.variance_of(self.effects)


class ResampledErrors(NamedTuple):
    """How an estimate depends on the rows: its value in resamples that all runs share."""

    replicates: Array  # slices × resamples

    def plus(self, earlier: "Errors") -> "Errors":
        """Return the errors of the sum of two estimates on the same rows."""
        assert isinstance(earlier, ResampledErrors)
        return ResampledErrors(self.replicates + earlier.replicates)

    def variance(self) -> Array:
        is_finite = np.isfinite(self.replicates)
        counts, values = is_finite.sum(1), np.where(is_finite, self.replicates, 0)
        deviations = np.where(is_finite, values - (values.sum(1) / counts)[:, None], 0)
        return np.where(counts > 1, (deviations**2).sum(1) / (counts - 1), np.nan)


Errors = RowErrors | ResampledErrors


class Covariance:
    """Finds the mean covariance between two runs' estimates, in time linear in the runs.

    The variance of a sum is the sum of the variances and of all r (r - 1) covariances.
    """

    def __init__(self) -> None:
        self._total: Errors | None = None
        self._variances: list[Array] = []

    def add(self, errors: Errors) -> None:
        self._variances.append(errors.variance())
        self._total = errors if self._total is None else errors.plus(self._total)

    def mean(self) -> Array:
        assert self._total is not None
        runs = len(self._variances)
        mean: Array = (self._total.variance() - sum(self._variances)) / (runs * (runs - 1))
        return mean


class StandardError(NamedTuple):
    """The standard error of a mean, and the degrees of freedom of Student's t for it."""

    se: Array
    degrees_of_freedom: Array


def mean_over_runs(values: Array) -> Array:
    """Return the mean, which is exact where all runs agree and NaN where any run is."""
    mean: Array = np.where((values == values[0]).all(0), values[0], (values / len(values)).sum(0))
    return mean


def spread(values: Array) -> Array:
    """Return the standard deviation over runs, dividing by n - 1."""
    deviations = values - mean_over_runs(values)
    sd: Array = np.sqrt((deviations**2).sum(0) / (len(values) - 1))
    return sd


def error_over_runs(values: Array, covariance: Array) -> StandardError:
    """Return the error of a mean over runs that score the same rows.

    The runs are the readers of Obuchowski and Rockette's (1995) model, and the degrees of freedom
    are Hillis's (2007). Taking just one for two runs is our own caution.
    """
    runs = len(values)
    between = spread(values) ** 2 / runs
    variance = between + np.maximum(covariance, 0)
    degrees_of_freedom = np.fmin((runs - 1) * (variance / between) ** 2, _MAX_DEGREES_OF_FREEDOM)
    return StandardError(
        np.sqrt(variance), degrees_of_freedom if runs > 2 else np.ones_like(between)
    )


def error_over_folds(values: Array, test_share: float) -> StandardError:
    """Return the error of a mean over folds, each of which tests `test_share` of the rows.

    Their training sets overlap, so the variance has Nadeau and Bengio's (2003) correction.
    """
    folds = len(values)
    se = spread(values) * np.sqrt(1 / folds + test_share / (1 - test_share))
    return StandardError(se, np.full(len(se), folds - 1.0))
