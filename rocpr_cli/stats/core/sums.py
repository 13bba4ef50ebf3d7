"""The rows of one class, and the sums of their sample weights."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from rocpr_cli.stats.core.segments import Array, Number, Segments

ROWS, WEIGHT_SUM, SQUARED_WEIGHT_SUM = range(3)  # a `quantity`: an index into WeightSums
POSITIVE, NEGATIVE = range(2)  # a `class_index`: an index into anything that is kept by class


class WeightSums(NamedTuple):
    """The number of some rows, and the sums of their sample weights and squared weights.

    Each field is a number, or an array with an element for each slice or threshold. Without
    sample weights the three are equal.

    Attributes
    ----------
    rows : float or array
        The number of rows, with each counted as often as `--count` says.
    weight_sum : float or array
        Σw, which estimates are made from.
    squared_weight_sum : float or array
        Σw², which variances need.
    """

    rows: Number
    weight_sum: Number
    squared_weight_sum: Number

    @classmethod
    def zeros(cls, slice_count: int) -> "WeightSums":
        zeros = np.zeros(slice_count)
        return cls(zeros, zeros, zeros)

    def plus(self, other: "WeightSums") -> "WeightSums":
        return WeightSums(
            self.rows + other.rows,
            self.weight_sum + other.weight_sum,
            self.squared_weight_sum + other.squared_weight_sum,
        )

    def minus(self, subset: "WeightSums") -> "WeightSums":
        """Return the sums without a subset of the rows. Rounding cannot make them negative."""
        return WeightSums._make(
            np.maximum(total - removed, 0) for total, removed in zip(self, subset, strict=True)
        )

    @property
    def effective_rows(self) -> Number:
        """The effective sample size, (Σw)² / Σw² (Kish 1965, as in svyweight's eff_n)."""
        with np.errstate(all="ignore"):
            return np.divide(self.weight_sum * self.weight_sum, self.squared_weight_sum)


ClassSums = tuple[WeightSums, WeightSums]  # of the positives, and of the negatives


class Prices(NamedTuple):
    """What each kind of error costs: a float, or an int that is a column of `Rows.prices`."""

    false_positive: float | int = np.nan
    false_negative: float | int = np.nan

    @property
    def vary_by_row(self) -> bool:
        return any(isinstance(price, int) for price in self)


class Totals(NamedTuple):
    """The sums of all the rows of each slice, by class.

    Attributes
    ----------
    pos, neg : WeightSums
        The sums of the positives and of the negatives, before any rescaling.
    weighted : bool
        Whether the rows have sample weights.
    rescaled : bool
        Whether the negatives are reweighted to give the prevalence set by `--prevalence`.
    scale : number or array
        The factor on the negatives' weights that gives that prevalence, or 1. It is a `Fraction`
        where it is known exactly.
    prices : Prices
        Those of the run's `cost=` point, by which the measure `cost` goes.
    """

    pos: WeightSums
    neg: WeightSums
    weighted: bool = False
    rescaled: bool = False
    scale: Number = 1
    prices: Prices = Prices()

    @property
    def factor(self) -> Number:
        """`scale` in a form that numpy can use: a Fraction becomes a float."""
        return float(self.scale) if type(self.scale) is Fraction else self.scale

    @property
    def rows(self) -> Number:
        return self.pos.rows + self.neg.rows

    @property
    def weight_sum(self) -> Number:
        """The weight sum of both classes, after rescaling the negatives."""
        return self.pos.weight_sum + self.factor * self.neg.weight_sum

    @property
    def unit_weights(self) -> tuple[Number, Number]:
        """The weight of one effective row, Σw² / Σw, for each class, after rescaling."""
        return (
            self.pos.squared_weight_sum / self.pos.weight_sum,
            self.factor * self.neg.squared_weight_sum / self.neg.weight_sum,
        )

    @property
    def has_both_classes(self) -> Number:
        return (self.pos.rows > 0) & (self.neg.rows > 0)

    @property
    def is_exact(self) -> bool:
        """Whether sums are integers and the scale is rational, so ties can be decided exactly."""
        return not self.weighted and not isinstance(self.scale, np.ndarray)

    def of_class(self, class_index: int) -> WeightSums:
        return self.pos if class_index == POSITIVE else self.neg


class ClassRows(NamedTuple):
    """Rows of one class, as columns. An entry may stand for several rows with the same key.

    Keys are scores made to sort with the most positive first; see `sorting.to_keys`. `counts` is
    None if every entry is one row, and the weight columns are None if there are no sample weights.
    """

    keys: Array
    counts: Array | None = None
    weight_sum: Array | None = None
    squared_weight_sum: Array | None = None

    @classmethod
    def of(cls, keys: Array, counts: Array | None, weights: Array | None) -> "ClassRows":
        """Build the columns from each entry's count and the sample weight of each of its rows."""
        if weights is None:
            return cls(keys, counts)
        with np.errstate(over="ignore"):  # such weights are refused once they are added up
            weight_sum = weights if counts is None else weights * counts
            return cls(keys, counts, weight_sum, weight_sum * weights)

    def column(self, quantity: int) -> Array | None:
        """Return the column for ROWS, WEIGHT_SUM or SQUARED_WEIGHT_SUM; None if it is all ones."""
        if quantity == ROWS or self.weight_sum is None:
            return self.counts
        return self.weight_sum if quantity == WEIGHT_SUM else self.squared_weight_sum

    def select(self, index: slice | Array) -> "ClassRows":
        return ClassRows._make(None if column is None else column[index] for column in self)

    def sums(self, segments: Segments) -> WeightSums:
        """Add up the rows of each segment."""
        rows = (segments.sizes if self.counts is None else segments.sum(self.counts)) + 0.0
        if self.weight_sum is None or self.squared_weight_sum is None:
            return WeightSums(rows, rows, rows)
        with np.errstate(over="ignore"):
            return WeightSums(
                rows, segments.sum(self.weight_sum), segments.sum(self.squared_weight_sum)
            )
