"""From one slice's bootstrap replicates to intervals and tests.

Percentile intervals are as in SciPy's bootstrap, and a p counts the sample itself as its
permutation_test does. Optimism is as in predab.resample of the R package rms (Efron 1983), and
out-of-bag values as in cutpointr. How optimism enters an interval or a test is our own device.
"""

import numpy as np

from rocpr_cli.request.measures import MEASURES
from rocpr_cli.request.names import Name
from rocpr_cli.stats.bootstrap.replicates import Replicates
from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.inference.intervals import Difference
from rocpr_cli.stats.inference.wilson import Interval


def _tails(values: Array, confidence: float) -> tuple[float, float]:
    """The outer percentiles, with any undefined replicate counted against both."""
    defined = np.sort(values[~np.isnan(values)])
    beyond = max(int((len(values) + 1) * (1 - confidence) / 2 + 1e-9) - 1, 0)
    beyond -= len(values) - len(defined)
    if beyond < 0:
        return np.nan, np.nan
    return float(defined[beyond]), float(defined[-1 - beyond])


def _deviation(values: Array) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.std(ddof=1)) if len(defined) > 1 else np.nan


def finite_mean(values: Array) -> float:
    finite = values[np.isfinite(values)]
    return float(finite.mean()) if len(finite) else np.nan


def optimism(replicates: Replicates) -> float:
    """How much choosing the threshold on some rows flatters a measure on them."""
    inside, original, _ = replicates
    return np.nan if original is None else finite_mean(inside - original)


def out_of_bag(replicates: Replicates) -> float:
    return np.nan if replicates.outside is None else finite_mean(replicates.outside)


class _Scale:
    """A scale on which a measure's noise hardly depends on its value: the arcsine, if bounded."""

    def __init__(self, name: Name) -> None:
        self.low, self.high = MEASURES[name.point_measure].limits
        self.is_odds = name.about.is_ratio

    def forth(self, value: Number) -> Number:
        if self.is_odds:
            return np.arctan(np.sqrt(value))
        if np.isinf(self.low):
            return value
        if np.isinf(self.high):
            return np.sqrt(value)
        return np.arcsin(np.sqrt(np.clip((value - self.low) / (self.high - self.low), 0, 1)))

    def back(self, value: float) -> float:
        if self.is_odds:
            return np.inf if value >= np.pi / 2 else float(np.tan(np.maximum(value, 0)) ** 2)
        if np.isinf(self.low):
            return min(value, self.high)
        if np.isinf(self.high):
            return float(np.maximum(value, 0) ** 2)
        return float(self.low + (self.high - self.low) * np.sin(np.clip(value, 0, np.pi / 2)) ** 2)


def bootstrap_interval(
    name: Name, estimate: float, replicates: Replicates, confidence: float
) -> Interval:
    inside, original, _ = replicates
    with np.errstate(all="ignore"):
        if original is None:
            low, high = _tails(inside, confidence)
        else:
            # A resample flatters its own threshold, against all rows, as the sample does against
            # the truth. The interval spans that error, and the spread from choosing again.
            scale = _Scale(name)
            centre, chosen = scale.forth(estimate), scale.forth(inside)
            flattery = chosen - scale.forth(original)
            at_threshold = _tails(centre - flattery, confidence)
            shift = centre - finite_mean(flattery) - finite_mean(chosen)
            at_rule = _tails(chosen + shift, confidence)
            low = scale.back(np.minimum(at_threshold[0], at_rule[0]))
            high = scale.back(np.maximum(at_threshold[1], at_rule[1]))
            low = max(low, name.about.limits[0])
        if np.isnan(low) or np.isnan(high):
            return Interval(np.nan, np.nan, np.nan)
        return Interval(_deviation(inside), min(low, estimate), max(high, estimate))


def bootstrap_difference(
    delta: float, new: Replicates, old: Replicates, confidence: float
) -> Difference:
    with np.errstate(all="ignore"):
        deltas = np.where(new.inside == old.inside, 0, new.inside - old.inside)
        views = [deltas]
        if new.original is not None and old.original is not None:
            # One model's threshold may flatter it more than the other's does. That correction is
            # itself noisy, so a difference must show both with it and without.
            flattery = finite_mean(deltas - (new.original - old.original))
            views.append(deltas + (delta - flattery - finite_mean(deltas)))
        tails = np.array([_tails(view, confidence) for view in views])
        if np.isnan(tails).any():
            return Difference(np.nan, np.nan, np.nan, np.nan)
        doubting = min(
            max(np.count_nonzero(~(sign * view > 0)) for view in views) for sign in (1, -1)
        )
        # Counting the sample itself among the resamples keeps p above zero.
        p = min(1.0, 2 * (doubting + 1) / (len(deltas) + 1))
        return Difference(_deviation(deltas), float(tails.min()), float(tails.max()), float(p))
