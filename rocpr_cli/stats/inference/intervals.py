"""Analytic confidence intervals and tests, from estimates and their standard errors.

Every array has an element for each slice. `z` is the quantile for the confidence level, normal or
Student's. docs/methods.md has the formulas in full.
"""

from collections.abc import Callable
from math import erfc, exp, sqrt
from typing import NamedTuple

import numpy as np

from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.core.sums import Totals
from rocpr_cli.stats.inference.wilson import normal_quantile

EffectiveSizes = tuple[
    Array, Array
]  # the effective sample sizes of the positives and the negatives
Bounds = tuple[Array, Array]  # lower and upper

_MANY_SLICES = 10_000  # from this many, t quantiles are computed on a grid

# These were set by simulation.
_AP_VARIANCE_ROWS = 5  # with m positives, AP's variance comes out about 5 / m too low
_UNSEEN_NEGATIVES = 0.25  # how many negatives AP's lower bound allows to rank first, unseen
_FEW_POSITIVES = 10  # with no more than this, `excess_weight` counts all of a negative's weight


class Difference(NamedTuple):
    """The standard error, the interval and the two-sided p of a difference, for each slice."""

    se: Number
    low: Number
    high: Number
    p: Number

    def replaced(self, mask: Array, replacement: "Difference") -> "Difference":
        """Return a copy that takes its values from `replacement` where `mask` is true."""
        fields = zip(replacement, self, strict=True)
        return Difference._make(np.where(mask, new, old) for new, old in fields)


def apply_scalar(function: Callable[[float], float], values: Array) -> Array:
    """Map a `math` function that numpy lacks, or whose last digit there varies by processor."""
    return np.fromiter(map(function, values.tolist()), np.float64, len(values))


def quantile(confidence: float, degrees_of_freedom: Array | None) -> Number:
    """Return the two-sided quantile of Student's t, or the normal one if given None."""
    if degrees_of_freedom is None:
        return normal_quantile(confidence)
    from scipy.special import stdtrit

    if np.size(degrees_of_freedom) < _MANY_SLICES:
        return -stdtrit(degrees_of_freedom, (1 - confidence) / 2)
    # stdtrit is slow, and hardly moves within a hundredth of a doubling; rounding down errs wide.
    steps, step_index = np.unique(np.floor(100 * np.log2(degrees_of_freedom)), return_inverse=True)
    return -stdtrit(2 ** (steps / 100), (1 - confidence) / 2)[step_index]


def two_sided_p(t: Array, degrees_of_freedom: Array | None) -> Array:
    """Return the two-sided p of `t` under Student's distribution, or the normal if given None."""
    if degrees_of_freedom is None:  # spares the import of SciPy
        return apply_scalar(erfc, abs(t) / sqrt(2))
    from scipy.special import stdtr

    p: Array = 2 * stdtr(degrees_of_freedom, -abs(t))
    return p


def unseen_share(size: Array, confidence: float) -> Number:
    """Return the largest share of a class that `size` rows could plausibly all have missed.

    It is 1 - (α / 2)^(1 / size): Clopper and Pearson's (1934) bound for no events, as in SciPy's
    binomtest. Applying it to a perfectly separated sample is our own method.
    """
    return 1 - ((1 - confidence) / 2) ** (1 / size)


def normal_difference(
    delta: Array, se: Array, confidence: float, degrees_of_freedom: Array | None = None
) -> Difference:
    """Return Wald's interval and test for a difference, using t if given degrees of freedom."""
    half_width = quantile(confidence, degrees_of_freedom) * se
    t = np.where((delta == 0) & (se == 0), 0, delta / se)
    return Difference(
        se, delta - half_width, delta + half_width, two_sided_p(t, degrees_of_freedom)
    )


def zero_variance_difference(
    delta: Array, sizes: EffectiveSizes, width: float, confidence: float
) -> Difference:
    """Test a difference with no variance, as between a perfect model and a constant one.

    `width` is the width of the measure's range. The p is that of a sign test in which all signs
    agree, as in statsmodels' sign_test. The interval, ± width × `unseen_share`, is our own.
    """
    size = np.minimum(*sizes)
    half_width = width * unseen_share(size, confidence)
    return Difference(
        0.0, delta - half_width, delta + half_width, np.clip(2 ** (1 - size), 1e-300, 1)
    )


def sign_test(changed: Array, net: Array) -> Array:
    """Return McNemar's (1947) exact two-sided p, as in statsmodels' mcnemar.

    `changed` is the number of discordant rows, and `net` is how many more of them went one way than
    the other. The incomplete beta function extends the test to fractions of a row.
    """
    from scipy.special import betainc

    fewer = np.maximum(changed - abs(net), 0) / 2
    tail = betainc(changed - fewer, fewer + 1, 0.5)
    return np.where(net == 0, 1, np.clip(2 * tail, 1e-300, 1))


def holm(p_values: Array, family: float = 1) -> Array:
    """Return p-values adjusted by Holm's (1979) step-down method, as in R's p.adjust.

    A NaN stays NaN, and does not count as a test. If these tests were picked from more, `family`
    says how many times as many there were.
    """
    order = p_values.argsort()
    tests = np.count_nonzero(~np.isnan(p_values)) * family
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(
        np.minimum(1, p_values[order] * (tests - np.arange(len(order))))
    )
    return adjusted


def wald_bounds(estimate: Array, half_width: Array) -> Bounds:
    """Return estimate ± half_width, within [0, 1]. `half_width` is z × the standard error."""
    return np.maximum(estimate - half_width, 0), np.minimum(estimate + half_width, 1)


def logit_bounds(estimate: Array, half_width: Array) -> Bounds:
    """Return Wald's bounds computed on the logit scale, as in ciAUC of the R package ROCit."""
    complement = 1 - estimate
    odds_factor = apply_scalar(exp, -abs(half_width / (estimate * complement)))
    lowered, raised = estimate * odds_factor, complement * odds_factor
    is_inside = (estimate > 0) & (estimate < 1) & (half_width > 0)
    low, high = wald_bounds(estimate, half_width)
    return (
        np.where(is_inside, lowered / (lowered + complement), low),
        np.where(is_inside, estimate / (estimate + raised), high),
    )


def _cautious_bounds(
    estimate: Array, half_width: Array, size: Array, z: Number, confidence: float
) -> Bounds:
    """Return the logit bounds, widened in two ways of our own for errors that the sample missed.

    A sample that lacks a few hard rows has both too high an area and too low a variance. So, as in
    Wilson's interval, the variance grows towards the bound, here like that of a proportion of 2 ×
    `size` rows. And the lower bound is no higher than a perfect sample of this size would give.
    """
    growth = z * z / (2 * size)
    shift = growth * (2 * estimate - 1)
    root = np.sqrt(shift * shift + 4 * (1 + growth) * half_width * half_width)
    low, high = logit_bounds(estimate, half_width)
    low = np.minimum(low, estimate - (root + shift) / (2 * (1 + growth)))
    high = np.maximum(high, estimate + (root - shift) / (2 * (1 + growth)))
    return np.clip(low, 0, 1 - unseen_share(size, confidence)), np.minimum(high, 1)


def auc_bounds(
    auc: Array, se: Array, sizes: EffectiveSizes, z: Number, confidence: float
) -> Bounds:
    """Return the default bounds of AUC: `_cautious_bounds` for the rarer class, at both ends."""
    size = np.minimum(*sizes)
    low, high = _cautious_bounds(auc, z * se, size, z, confidence)
    return low, np.maximum(high, unseen_share(size, confidence))


def ap_bounds(
    ap: Array, se: Array, sizes: EffectiveSizes, z: Number, confidence: float, excess: Number
) -> Bounds:
    """Return the default bounds of AP: `_cautious_bounds`, with two more terms of our own.

    The variance is raised for few positives, and the lower bound allows for unseen negatives at the
    top. `excess` comes from `excess_weight`.
    """
    half_width = z * se * np.sqrt(1 + _AP_VARIANCE_ROWS / sizes[0])
    low, high = _cautious_bounds(ap, half_width, sizes[0], z, confidence)
    return _ap_behind_negatives(low, _UNSEEN_NEGATIVES * excess), high


def excess_weight(totals: Totals) -> Number:
    """Return a negative's weight beyond what AP's variance allows for, over the positives' sum.

    Where one negative stands for many, or the positives are few, most samples have no negative
    among the top scores, and AP is too high. The allowance is our own.
    """
    pos_unit, neg_unit = totals.unit_weights
    allowed = pos_unit * np.maximum(1 - (_FEW_POSITIVES / totals.pos.effective_rows) ** 2, 0)
    return np.maximum(neg_unit - allowed, 0) / totals.pos.weight_sum


def _ap_behind_negatives(ap: Number, weight: Number) -> Number:
    """Return the lowest AP possible if negatives of `weight` × the positives' sum rank first."""
    return np.where(weight > 0, np.maximum(ap - weight * np.log1p(ap / weight), 0), ap)


def separated_auc(sizes: EffectiveSizes, confidence: float) -> Number:
    """Return AUC's lower bound when no pair is misranked. min(sizes) pairs are independent."""
    return 1 - unseen_share(np.minimum(*sizes), confidence)


def separated_recall(sizes: EffectiveSizes, max_fpr: float, confidence: float) -> Number:
    """Return the lower bound of the mean recall up to `max_fpr` when no pair is misranked.

    Unseen positives may rank last, or unseen negatives first, and the worse case counts.
    """
    missed, intruding = (unseen_share(size, confidence) for size in sizes)
    return np.maximum(0, 1 - np.maximum(missed, intruding / max_fpr))


def separated_ap(sizes: EffectiveSizes, totals: Totals, confidence: float) -> Number:
    """Return AP's lower bound when no pair is misranked, from the same two cases."""
    missed, intruding = (unseen_share(size, confidence) for size in sizes)
    false_per_positive = intruding * totals.factor * totals.neg.weight_sum / totals.pos.weight_sum
    return np.minimum(1 - missed, _ap_behind_negatives(1, false_per_positive))
