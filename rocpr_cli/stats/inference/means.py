"""Weighted means of a value on each row, with variances, from sums that add up over blocks.

The variance is the usual linearised one of a ratio: each row's weighted deviation, squared.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from rocpr_cli.stats.core.row_set import RowSet, RowValues
from rocpr_cli.stats.core.rows import SlicedRows
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.core.sums import WeightSums
from rocpr_cli.stats.inference.variances import pooled_variance

_OF_WEIGHTS = len(WeightSums._fields)


def mean_sums(values: Array, rows: SlicedRows) -> Array:
    """Sums × slices, for `values` that are series × rows. Those of more rows can be added."""
    ones = np.ones(values.shape[1])
    mass, square = rows.times_mass(ones), rows.times_square(ones)
    counts = ones if rows.rows.counts is None else rows.rows.counts
    with np.errstate(all="ignore"):
        terms = (counts, mass, square, *(mass * values), *(square * values), *(square * values**2))
        return np.stack([rows.by_slice(term) for term in terms])


class Means(NamedTuple):
    """Each field but `among` is series × slices."""

    among: WeightSums
    total: Array  # of weight × value
    by_square: Array  # of weight² × value
    squares: Array  # of weight² × value²

    @classmethod
    def of(cls, sums: Array) -> "Means":
        return cls(WeightSums(*sums[:_OF_WEIGHTS]), *np.split(sums[_OF_WEIGHTS:], 3))

    @property
    def mean(self) -> Array:
        mean: Array = self.total / self.among.mass
        return mean

    @property
    def variance(self) -> Array:
        rows, mass, square = self.among
        deviations = self.squares - self.mean * (2 * self.by_square - self.mean * square)
        return np.where(rows > 1, np.maximum(deviations, 0) / mass**2 * rows / (rows - 1), np.nan)

    def clustered_variance(self, rows: RowSet) -> Array:
        """The rows hold their values."""
        mean, mass = self.mean, self.among.mass

        def effects(series: int, part: SlicedRows) -> Array:
            assert part.rows.values is not None
            deviations = part.rows.values[:, series] - part.per_row(mean[series])
            shares: Array = deviations / part.per_row(mass)
            return shares

        by_series = (RowValues(partial(effects, series)) for series in range(len(mean)))
        return np.stack([pooled_variance(own, rows) for own in by_series])
