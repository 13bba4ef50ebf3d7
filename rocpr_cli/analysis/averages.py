"""The `macro` and `weighted` averages over the classes or labels of one model."""

from collections.abc import Sequence
from math import fsum, isnan, nan

from rocpr_cli.analysis.result import Notice, Result
from rocpr_cli.spec.errors import listing
from rocpr_cli.spec.names import Name
from rocpr_cli.stats.intervals import normal_difference
from rocpr_cli.stats.wilson import normal_quantile

AVERAGES = ("macro", "weighted")


def average(kind: str, model: str, classes: Sequence[Result], confidence: float) -> Result:
    """The classes share their rows, so their errors may move together.

    Averaging their bounds is right if they move wholly together, and errs on the wide side if not.
    """
    weights = [1.0 if kind == "macro" or not one.totals else one.totals.pos.mass for one in classes]
    values = {}
    for name in classes[0].values:
        parts = [one.values[name] for one in classes]
        if all(part == parts[0] for part in parts):
            values[name] = parts[0]
        elif name.measure == "threshold" or any(map(isnan, parts)) or not any(weights):
            values[name] = nan
        else:
            values[name] = fsum(
                w * part for w, part in zip(weights, parts, strict=True) if w
            ) / fsum(weights)
    for name in [name for name in values if name.field == "p"]:
        low, high = values[name.with_field("delta_low")], values[name.with_field("delta_high")]
        se = (high - low) / (2 * normal_quantile(confidence))
        p = normal_difference((low + high) / 2, se, confidence).p
        values[name] = values[name.with_field("p_holm")] = p if isnan(p) else max(p, 1e-300)
    identity = classes[0].identity._replace(score=model, class_name=kind)
    labels = listing(dict.fromkeys(one.origin.label for one in classes))
    return Result(
        identity, classes[0].origin._replace(label=labels, positive=kind, negative=()), values
    )


def why_undefined(result: Result, classes: Sequence[Result]) -> list[Notice]:
    empty = [one.identity.class_name for one in classes if isnan(one.values[Name("auc")])]
    if not empty:
        return []
    message = (
        f"the averages over classes are undefined, because these classes are: {listing(empty)}"
    )
    return [Notice("undefined_average", message, result.identity.file, result.identity)]
