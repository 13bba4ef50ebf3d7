"""Look up how a measure is computed from its name."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from rocpr_cli.request.measures import MEASURES, Confusion
from rocpr_cli.request.names import Name
from rocpr_cli.stats.core.reducer import Reducer
from rocpr_cli.stats.core.segments import Array, Number
from rocpr_cli.stats.core.sums import Prices, Totals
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
    """Return the object that fits a measure of calibration, which may take several sweeps."""
    return _CALIBRATION[name.measure](are_logits)


@cache
def curve_reducer(name: Name, are_logits: bool = False) -> Reducer[Any, Array]:
    """Return the reducer of a measure that needs no threshold and only one sweep."""
    if name.definition.kind == "probability":
        return _OVER_CURVE[name.measure](are_logits)
    limits = map(float, name.point.numbers) if name.point else ()
    return _OVER_CURVE[name.measure](*limits)


def measure_at_threshold(
    measure: str, tp: Number, fp: Number, totals: Totals, threshold: Number, odds: Number = np.nan
) -> Number:
    """Compute a measure from the weighted TP and FP at a threshold, applying any `--prevalence`.

    `threshold` is a score, and `odds` is the same as p / (1 - p), which only net benefit uses.
    """
    return measures_at_threshold([measure], tp, fp, totals, threshold, odds)[0]


def measures_at_threshold(
    measures: Sequence[str], tp: Number, fp: Number, totals: Totals, threshold: Number, odds: Number
) -> list[Number]:
    """Compute several measures from one confusion matrix. See `measure_at_threshold`."""
    tp, fp = np.asarray(tp)[()], np.asarray(fp)[()]  # numpy's numbers may be divided by zero
    fn, tn = totals.pos.weight_sum - tp, totals.neg.weight_sum - fp
    prices = Prices() if totals.prices.vary_by_row else totals.prices
    plain = rescaled = Confusion(tp, fp, fn, tn, threshold, prices, odds)
    if totals.rescaled:
        rescaled = plain._replace(fp=fp * totals.factor, tn=plain.tn * totals.factor)
    values = []
    with np.errstate(all="ignore"):
        for measure in measures:
            definition = MEASURES[measure]
            assert definition.formula is not None
            values.append(definition.formula(plain if definition.ignores_prevalence else rescaled))
    return values
