"""The textbook's intervals and McNemar's test, each as published and with nothing added.

They are for equal, independent rows at a threshold that is taken as fixed. `z` is the normal
quantile for the confidence level, and docs/methods.md has the sources.
"""

from collections.abc import Mapping

import numpy as np

from rocpr_cli.request.measures import MEASURES
from rocpr_cli.stats.core.columns import nan_where
from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.inference.intervals import Difference, logit_bounds, sign_test
from rocpr_cli.stats.inference.wilson import Interval


def plain_wilson(hits: Number, rows: Number, z: Number) -> Interval:
    """Return Wilson's (1927) score interval."""
    rate = hits / rows
    centre = hits + z * z / 2
    half_width = z * np.sqrt(hits * (1 - rate) + z * z / 4)
    low = np.where(rate == 0, 0, (centre - half_width) / (rows + z * z))
    high = np.where(rate == 1, 1, (centre + half_width) / (rows + z * z))
    return Interval(np.sqrt(rate * (1 - rate) / rows), low, high)


def at_threshold(measure: str, value: Array, cells: Mapping[str, Array], z: float) -> Interval:
    """Return a rate's interval, a likelihood ratio's (Simel et al. 1991), or Woolf's (1955)."""
    if rate := MEASURES[measure].rate:
        hits, misses = (sum(cells[cell] for cell in side) for side in (rate.hits, rate.misses))
        return plain_wilson(hits, hits + misses, z)
    used = {"lr_pos": ("tp", "fp"), "lr_neg": ("fn", "tn")}.get(measure, cells)
    variance = sum(1 / cells[cell] for cell in used)
    if measure != "dor":
        variance -= 1 / (cells["tp"] + cells["fn"]) + 1 / (cells["fp"] + cells["tn"])
    log_se = np.sqrt(np.maximum(variance, 0))
    interval = Interval(value * log_se, value * np.exp(-z * log_se), value * np.exp(z * log_se))
    return nan_where(interval, np.isinf(log_se))  # a cell is empty


def logit_of_ap(ap: Array, positives: Array, z: float) -> Interval:
    """Return the logit interval of Boyd, Eng and Page (2013), which an AP of 1 does not have."""
    se = np.sqrt(ap * (1 - ap) / positives)
    return nan_where(Interval(se, *logit_bounds(ap, z * se)), ap == 1)


def mcnemar(gained: Array, lost: Array, rows: Array, z: float) -> Difference:
    """Test the change in a rate, given the rows that became hits and those that stopped being.

    The p is McNemar's (1947) exact one, and the interval is Bonett and Price's (2012).
    """
    centre = (gained - lost) / (rows + 2)
    se = np.sqrt(((gained + lost + 2) / (rows + 2) - centre**2) / (rows + 2))
    return Difference(se, centre - z * se, centre + z * se, sign_test(gained + lost, gained - lost))
