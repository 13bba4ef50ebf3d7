"""Analytic intervals and tests from estimates and their variances, for every slice at once."""

from collections.abc import Callable
from math import erfc, exp, sqrt
from typing import NamedTuple

import numpy as np

from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.core.sums import Totals
from rocpr_cli.stats.inference.wilson import normal_quantile

_MANY = 10_000  # slices
Sizes = tuple[Array, Array]  # how many independent rows the positives and the negatives are worth

Bounds = tuple[Array, Array]

# These were set by simulation.
_AP_VARIANCE_ROWS = 5  # with m positives, AP's variance comes out about 5 / m too low
_UNSEEN_NEGATIVES = 0.25
_FEW_POSITIVES = 10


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


def quantile(confidence: float, degrees_of_freedom: Array | None) -> Number:
    """Student's, or with no degrees of freedom given, the normal."""
    if degrees_of_freedom is None:
        return normal_quantile(confidence)
    from scipy.special import stdtrit

    if np.size(degrees_of_freedom) < _MANY:
        return -stdtrit(degrees_of_freedom, (1 - confidence) / 2)
    # It is slow, and hardly moves within a hundredth of a doubling; rounding down errs wide.
    steps, places = np.unique(np.floor(100 * np.log2(degrees_of_freedom)), return_inverse=True)
    return -stdtrit(2 ** (steps / 100), (1 - confidence) / 2)[places]


def two_sided_p(t: Array, degrees_of_freedom: Array | None) -> Array:
    if degrees_of_freedom is None:  # spares the import of SciPy
        return each(erfc, abs(t) / sqrt(2))
    from scipy.special import stdtr

    p: Array = 2 * stdtr(degrees_of_freedom, -abs(t))
    return p


def unseen_share(size: Array, confidence: float) -> Number:
    """The largest share of a class that so many rows could plausibly all have missed.

    It is Clopper and Pearson's (1934) bound for no events, as in SciPy's binomtest. Carrying it
    over to a perfectly separated sample is our own device.
    """
    return 1 - ((1 - confidence) / 2) ** (1 / size)


def normal_difference(
    delta: Array, se: Array, confidence: float, degrees_of_freedom: Array | None = None
) -> Difference:
    half = quantile(confidence, degrees_of_freedom) * se
    t = np.where((delta == 0) & (se == 0), 0, delta / se)
    return Difference(se, delta - half, delta + half, two_sided_p(t, degrees_of_freedom))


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


def wald_bounds(share: Array, half: Array) -> Bounds:
    """`half` is the standard error times its quantile."""
    return np.maximum(share - half, 0), np.minimum(share + half, 1)


def logit_bounds(share: Array, half: Array) -> Bounds:
    """The same on the logit scale, as in ciAUC of the R package ROCit."""
    rest = 1 - share
    odds_factor = each(exp, -abs(half / (share * rest)))
    lowered, raised = share * odds_factor, rest * odds_factor
    is_inside = (share > 0) & (share < 1) & (half > 0)
    low, high = wald_bounds(share, half)
    return (
        np.where(is_inside, lowered / (lowered + rest), low),
        np.where(is_inside, share / (share + raised), high),
    )


def _cautious_bounds(
    share: Array, half: Array, size: Array, z: Number, confidence: float
) -> Bounds:
    """The logit interval, widened by two devices of our own for errors that went unseen.

    A sample that misses a few hard rows has too high an area and too low a variance together. So,
    as in Wilson's interval, the variance grows towards the bound, here as that of a share of
    2 * `size` rows does. And no sample proves more than a perfect one of its size would.
    """
    growth = z * z / (2 * size)
    lean = growth * (2 * share - 1)
    root = np.sqrt(lean * lean + 4 * (1 + growth) * half * half)
    low, high = logit_bounds(share, half)
    low = np.minimum(low, share - (root + lean) / (2 * (1 + growth)))
    high = np.maximum(high, share + (root - lean) / (2 * (1 + growth)))
    return np.clip(low, 0, 1 - unseen_share(size, confidence)), np.minimum(high, 1)


def auc_bounds(auc: Array, se: Array, sizes: Sizes, z: Number, confidence: float) -> Bounds:
    size = np.minimum(*sizes)
    low, high = _cautious_bounds(auc, z * se, size, z, confidence)
    return low, np.maximum(high, unseen_share(size, confidence))


def ap_bounds(
    ap: Array, se: Array, sizes: Sizes, z: Number, confidence: float, excess: Number
) -> Bounds:
    """`excess` is from `excess_weight`."""
    half = z * se * np.sqrt(1 + _AP_VARIANCE_ROWS / sizes[0])
    low, high = _cautious_bounds(ap, half, sizes[0], z, confidence)
    return _behind_negatives(low, _UNSEEN_NEGATIVES * excess), high


def excess_weight(totals: Totals) -> Number:
    """How much a negative weighs beyond what the variance allows for, over all the positives.

    Where one negative stands for many, or the positives are few, most samples have no negative
    among the top scores, and AP is too high.
    """
    pos, neg = totals.unit_weights
    allowed = pos * np.maximum(1 - (_FEW_POSITIVES / totals.pos.effective_rows) ** 2, 0)
    return np.maximum(neg - allowed, 0) / totals.pos.weight_sum


def _behind_negatives(ap: Number, weight: Number) -> Number:
    """The least that AP can become if negatives of this weight, over the positives', rank first."""
    return np.where(weight > 0, np.maximum(ap - weight * np.log1p(ap / weight), 0), ap)


def separated_auc(sizes: Sizes, confidence: float) -> Number:
    """A lower bound for a sample with no misranked pair: min(sizes) pairs are independent."""
    return 1 - unseen_share(np.minimum(*sizes), confidence)


def separated_recall(sizes: Sizes, max_fpr: float, confidence: float) -> Number:
    """Likewise for the mean recall up to an FPR, where unseen negatives may outrank all."""
    missed, intruding = (unseen_share(size, confidence) for size in sizes)
    return np.maximum(0, 1 - np.maximum(missed, intruding / max_fpr))


def separated_ap(sizes: Sizes, totals: Totals, confidence: float) -> Number:
    """Likewise for AP: the worse of unseen positives ranked last and unseen negatives first."""
    missed, intruding = (unseen_share(size, confidence) for size in sizes)
    false_per_positive = intruding * totals.factor * totals.neg.weight_sum / totals.pos.weight_sum
    return np.minimum(1 - missed, _behind_negatives(1, false_per_positive))
