"""The rows of one class, and their sums."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from rocpr_cli.stats.core.segments import Array, Number, Segments

ROWS, WEIGHT_SUM, SQUARED_WEIGHT_SUM = range(3)
POSITIVE, NEGATIVE = range(2)


class WeightSums(NamedTuple):
    """Some rows of one class: how many, their total weight, and their total squared weight."""

    rows: Number
    weight_sum: Number
    squared_weight_sum: Number

    @classmethod
    def zeros(cls, slices: int) -> "WeightSums":
        nothing = np.zeros(slices)
        return cls(nothing, nothing, nothing)

    def plus(self, other: "WeightSums") -> "WeightSums":
        return WeightSums(
            self.rows + other.rows,
            self.weight_sum + other.weight_sum,
            self.squared_weight_sum + other.squared_weight_sum,
        )

    def minus(self, part: "WeightSums") -> "WeightSums":
        return WeightSums._make(np.maximum(a - b, 0) for a, b in zip(self, part, strict=True))

    @property
    def effective_rows(self) -> Number:
        """How many equally weighted rows they are worth (Kish 1965, as in svyweight's eff_n)."""
        with np.errstate(all="ignore"):
            return np.divide(self.weight_sum * self.weight_sum, self.squared_weight_sum)


ClassSums = tuple[WeightSums, WeightSums]  # of the positives, and of the negatives


class Totals(NamedTuple):
    """All the rows of each slice, by class."""

    pos: WeightSums
    neg: WeightSums
    weighted: bool = False
    rescaled: bool = False
    scale: Number = 1  # the factor on the negatives' weight that gives the wanted prevalence

    @property
    def factor(self) -> Number:
        """The scale, ready for floating-point work."""
        return float(self.scale) if type(self.scale) is Fraction else self.scale

    @property
    def rows(self) -> Number:
        return self.pos.rows + self.neg.rows

    @property
    def weight_sum(self) -> Number:
        return self.pos.weight_sum + self.factor * self.neg.weight_sum

    @property
    def unit_weights(self) -> tuple[Number, Number]:
        """By class, the weight of one of the equal rows that it is worth, on the reported scale."""
        return (
            self.pos.squared_weight_sum / self.pos.weight_sum,
            self.factor * self.neg.squared_weight_sum / self.neg.weight_sum,
        )

    @property
    def has_both_classes(self) -> Number:
        return (self.pos.rows > 0) & (self.neg.rows > 0)

    @property
    def is_exact(self) -> bool:
        """Whether sums are whole numbers and the scale a fraction, so ties can be told exactly."""
        return not self.weighted and not isinstance(self.scale, np.ndarray)

    def of_class(self, side: int) -> WeightSums:
        return self.pos if side == POSITIVE else self.neg


class ClassRows(NamedTuple):
    """Rows of one class. A column that is None would hold only ones, or repeat `counts`."""

    keys: Array
    counts: Array | None = None
    weight_sum: Array | None = None
    squared_weight_sum: Array | None = None

    @classmethod
    def of(cls, keys: Array, counts: Array | None, weights: Array | None) -> "ClassRows":
        if weights is None:
            return cls(keys, counts)
        with np.errstate(over="ignore"):  # such weights are refused once they are added up
            weight_sum = weights if counts is None else weights * counts
            return cls(keys, counts, weight_sum, weight_sum * weights)

    def column(self, which: int) -> Array | None:
        """What each entry adds to ROWS, MASS or SQUARE."""
        if which == ROWS or self.weight_sum is None:
            return self.counts
        return self.weight_sum if which == WEIGHT_SUM else self.squared_weight_sum

    def select(self, index: slice | Array) -> "ClassRows":
        return ClassRows._make(None if column is None else column[index] for column in self)

    def sums(self, segments: Segments) -> WeightSums:
        rows = (segments.sizes if self.counts is None else segments.sum(self.counts)) + 0.0
        if self.weight_sum is None or self.squared_weight_sum is None:
            return WeightSums(rows, rows, rows)
        with np.errstate(over="ignore"):
            return WeightSums(
                rows, segments.sum(self.weight_sum), segments.sum(self.squared_weight_sum)
            )
