"""Each row's top-1 hit, top-5 hit and cross-entropy, for a model with a score for every class.

The measures are the means of these, as in scikit-learn's top_k_accuracy_score and log_loss, except
that a tie goes to the earlier column and that no probability is clipped.
"""

import numpy as np

from rocpr_cli.stats.core.segments import Array

_ROUNDING = 0.0051  # of a probability written with two decimals
_MAX_SUM_ERROR = 0.05


def first_true(by_class: Array) -> Array:
    """Return each row's first class that is true in a mask of classes × rows, or else 0.

    This is `argmax(0)`, which would first transpose the whole mask.
    """
    classes, rows = np.divmod(np.flatnonzero(by_class), max(by_class.shape[1], 1))
    first = np.full(by_class.shape[1], len(by_class))
    np.minimum.at(first, rows, classes)
    return np.where(first < len(by_class), first, 0)


def highest_class(keys: Array) -> Array:
    """Return the class with each row's highest score. A tie goes to the earlier one."""
    return first_true(keys == keys.min(0))


def row_values(keys: Array, true_class: Array, are_log_odds: bool) -> Array:
    """Return an array of 3 × rows: `top1`, `top5` and `cross_entropy`.

    `keys` is classes × rows, and holds the scores negated, so that the likeliest class is lowest.
    `true_class` is the index of each row's class.
    """
    true_keys = np.take_along_axis(keys, true_class[None], 0)[0]
    classes_ahead = (keys < true_keys).sum(0, np.uint16)
    tied = np.flatnonzero((keys == true_keys).sum(0, np.uint16) > 1)
    is_earlier = np.arange(len(keys))[:, None] < true_class[tied]
    classes_ahead[tied] += ((keys[:, tied] == true_keys[tied]) & is_earlier).sum(0, np.uint16)
    with np.errstate(all="ignore"):
        if are_log_odds:
            loss = np.logaddexp(0, true_keys, dtype=float)
        else:
            loss = np.where(_are_probabilities(keys), 0.0 - np.log(-true_keys, dtype=float), np.nan)
    return np.stack((classes_ahead < 1, classes_ahead < 5, loss))


def _are_probabilities(keys: Array) -> Array:
    """Return whether each row's scores lie in [0, 1] and add up to 1, to within rounding."""
    tolerance = min(_ROUNDING * len(keys), _MAX_SUM_ERROR)
    is_distribution: Array = (
        (keys.max(0) <= 0) & (keys.min(0) >= -1) & (abs(keys.sum(0) + 1) <= tolerance)
    )
    return is_distribution
