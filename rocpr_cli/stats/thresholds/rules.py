"""Look up the threshold rule for an operating point, such as `youden` or `precision=0.9`."""

from collections.abc import Callable
from fractions import Fraction

from rocpr_cli.request.points import OWN_YOUDEN, Point
from rocpr_cli.stats.inference.wilson import INDEPENDENT
from rocpr_cli.stats.thresholds import bounds, optima
from rocpr_cli.stats.thresholds.choice import Rule

_RULES: dict[str, Callable[[Point], Rule]] = {
    "youden": lambda _: optima.Youden(),
    OWN_YOUDEN.kind: lambda _: optima.Youden(),
    "max_f1": lambda _: optima.BestF(1),
    "max_f2": lambda _: optima.BestF(2),
    "max_mcc": lambda _: optima.BestMcc(),
    "max_accuracy": lambda _: optima.LeastCost(Fraction(1), Fraction(1)),
    "topleft": lambda _: optima.TopLeft(),
    "eer": lambda _: optima.EqualErrors(),
    "cost": lambda point: optima.LeastCost(*point.numbers),
    "precision": lambda point: bounds.Precision(*point.numbers),
    "fpr": lambda point: bounds.FalsePositiveRate(*point.numbers),
    "specificity": lambda point: bounds.Specificity(*point.numbers),
    "recall": lambda point: bounds.Recall(*point.numbers),
    "npv": lambda point: bounds.NegativePredictiveValue(*point.numbers),
    "top": lambda point: bounds.TopRows(point.numbers[0], point.argument.endswith("%")),
}


def rule_for(point: Point, z: float) -> Rule:
    """Return the rule of a point chosen from the rows. Only `precision.low` uses the quantile z."""
    if point.kind == "precision.low":
        return bounds.PrecisionFloor(point.numbers[0], z, INDEPENDENT)
    return _RULES[point.kind](point)
