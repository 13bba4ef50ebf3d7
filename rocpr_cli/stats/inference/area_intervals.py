"""Intervals for AUC and AP from their variances, and what a sample with no errors can prove."""

from math import exp

import numpy as np

from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.core.sums import Totals
from rocpr_cli.stats.inference.intervals import Sizes, each, unseen_share

Bounds = tuple[Array, Array]

# These were set by simulation.
_AP_VARIANCE_ROWS = 5  # with m positives, AP's variance comes out about 5 / m too low
_UNSEEN_NEGATIVES = 0.25
_FEW_POSITIVES = 10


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
    return np.maximum(neg - allowed, 0) / totals.pos.mass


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
    false_per_positive = intruding * totals.factor * totals.neg.mass / totals.pos.mass
    return np.minimum(1 - missed, _behind_negatives(1, false_per_positive))
