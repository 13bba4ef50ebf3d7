"""From a measure's name to its computation."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from rocpr_cli.request.measures import MEASURES, Confusion
from rocpr_cli.request.names import Name
from rocpr_cli.stats.core.reducer import Reducer
from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.core.sums import Totals
from rocpr_cli.stats.measures import areas, calibration, probability

_OVER_CURVE: dict[str, Callable[..., Reducer[Any, Array]]] = {
    "auc": areas.Auc,
    "gini": areas.Gini,
    "ap": areas.AveragePrecision,
    "eer": areas.EqualErrorRate,
    "pauc": areas.StandardisedPartialAuc,
    "pauc_raw": areas.PartialAuc,
    "brier": probability.Brier,
    "logloss": probability.LogLoss,
}
_CALIBRATION: dict[str, type[calibration.CalibrationMeasure[Any]]] = {
    "ece": calibration.CalibrationError,
    "oe": calibration.ObservedOverExpected,
    "calibration_slope": calibration.Slope,
    "calibration_intercept": calibration.Intercept,
    "ne": calibration.NormalisedEntropy,
}


def calibration_measure(name: Name, are_logits: bool) -> calibration.CalibrationMeasure[Any]:
    return _CALIBRATION[name.measure](are_logits)


@cache
def over_curve(name: Name, are_logits: bool = False) -> Reducer[Any, Array]:
    """The reducer of a measure that takes no threshold, and one sweep."""
    if name.about.kind == "probability":
        return _OVER_CURVE[name.measure](are_logits)
    limits = map(float, name.point.numbers) if name.point else ()
    return _OVER_CURVE[name.measure](*limits)


def at_point(
    measure: str, tp: Number, fp: Number, totals: Totals, threshold: Number, odds: Number = np.nan
) -> Number:
    """A measure on the reported scale, from the flagged mass of each class."""
    return all_at_point([measure], tp, fp, totals, threshold, odds)[0]


def all_at_point(
    measures: Sequence[str], tp: Number, fp: Number, totals: Totals, threshold: Number, odds: Number
) -> list[Number]:
    tp, fp = np.asarray(tp)[()], np.asarray(fp)[()]  # numpy's numbers may be divided by zero
    fn, tn = totals.pos.weight_sum - tp, totals.neg.weight_sum - fp
    plain = rescaled = Confusion(tp, fp, fn, tn, threshold, odds)
    if totals.rescaled:
        rescaled = plain._replace(fp=fp * totals.factor, tn=plain.tn * totals.factor)
    values = []
    with np.errstate(all="ignore"):
        for about in map(MEASURES.__getitem__, measures):
            assert about.formula is not None
            values.append(about.formula(plain if about.ignores_prevalence else rescaled))
    return values
