"""Analytic intervals and tests, for every slice at once."""

from collections.abc import Callable
from math import erfc, sqrt
from typing import NamedTuple

import numpy as np

from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.inference.wilson import normal_quantile

_MANY = 10_000  # slices
Sizes = tuple[Array, Array]  # how many independent rows the positives and the negatives are worth


class Difference(NamedTuple):
    """The standard error, the interval and the two-sided p of a difference, for each slice."""

    se: Number
    low: Number
    high: Number
    p: Number

    def replaced(self, mask: Array, other: "Difference") -> "Difference":
        return Difference._make(np.where(mask, a, b) for a, b in zip(other, self, strict=True))


def each(function: Callable[[float], float], values: Array) -> Array:
    """For a function that numpy lacks, or whose last digit there depends on the processor."""
    return np.fromiter(map(function, values.tolist()), np.float64, len(values))


def quantile(confidence: float, freedom: Array | None) -> Number:
    """Student's, or with no degrees of freedom given, the normal."""
    if freedom is None:
        return normal_quantile(confidence)
    from scipy.special import stdtrit

    if np.size(freedom) < _MANY:
        return -stdtrit(freedom, (1 - confidence) / 2)
    # It is slow, and hardly moves within a hundredth of a doubling; rounding down errs wide.
    steps, places = np.unique(np.floor(100 * np.log2(freedom)), return_inverse=True)
    return -stdtrit(2 ** (steps / 100), (1 - confidence) / 2)[places]


def two_sided_p(t: Array, freedom: Array | None) -> Array:
    if freedom is None:  # spares the import of SciPy
        return each(erfc, abs(t) / sqrt(2))
    from scipy.special import stdtr

    p: Array = 2 * stdtr(freedom, -abs(t))
    return p


def unseen_share(size: Array, confidence: float) -> Number:
    """The largest share of a class that so many rows could plausibly all have missed.

    It is Clopper and Pearson's (1934) bound for no events, as in SciPy's binomtest. Carrying it
    over to a perfectly separated sample is our own device.
    """
    return 1 - ((1 - confidence) / 2) ** (1 / size)


def normal_difference(
    delta: Array, se: Array, confidence: float, freedom: Array | None = None
) -> Difference:
    half = quantile(confidence, freedom) * se
    t = np.where((delta == 0) & (se == 0), 0, delta / se)
    return Difference(se, delta - half, delta + half, two_sided_p(t, freedom))


def unvaried_difference(delta: Array, sizes: Sizes, width: float, confidence: float) -> Difference:
    """For models that differ alike on every row, such as perfect and constant.

    The p is that of a sign test with every sign the same, as in statsmodels' sign_test.
    """
    size = np.minimum(*sizes)
    half = width * unseen_share(size, confidence)
    return Difference(0.0, delta - half, delta + half, np.clip(2 ** (1 - size), 1e-300, 1))


def sign_test(changed: Array, net: Array) -> Array:
    """McNemar's exact two-sided p, as in statsmodels' mcnemar: so many rows changed, so many more
    one way than the other. The incomplete beta function extends it to fractions of a row."""
    from scipy.special import betainc

    fewer = np.maximum(changed - abs(net), 0) / 2
    tail = betainc(changed - fewer, fewer + 1, 0.5)
    return np.where(net == 0, 1, np.clip(2 * tail, 1e-300, 1))


def holm(p_values: Array, family: float = 1) -> Array:
    """Holm's step-down adjustment (Holm 1979, as in R's p.adjust).

    An undefined p stays so, and is not one of the tests. These may have been picked from `family`
    times as many.
    """
    order = p_values.argsort()
    tests = np.count_nonzero(~np.isnan(p_values)) * family
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(
        np.minimum(1, p_values[order] * (tests - np.arange(len(order))))
    )
    return adjusted
