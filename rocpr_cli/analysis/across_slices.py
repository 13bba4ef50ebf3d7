"""What the slices say together: summaries, and whether they differ from each other."""

from collections.abc import Iterator

import numpy as np

from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.result import ResultTable
from rocpr_cli.request.names import AUC, NEGATIVES, POSITIVES, ROWS, Name
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.inference.unpaired import Heterogeneity, heterogeneity
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import listing, plural

_FEW_SLICES = 20
_MOST_ROWS = 0.9
_NOTABLE_GAP = 0.03  # in AUC; with enough rows, any gap is beyond chance


def add_summaries(
    overall: ResultTable, sliced: ResultTable | None, plan: EvaluationPlan
) -> Iterator[Diagnostic]:
    """`sliced` is None if --min-rows left no slice."""
    by_left_out: dict[tuple[int, int], list[Name]] = {}
    for name in plan.summary_names:
        if not overall.has(name.estimate):
            continue
        values = rows = np.empty(0)
        if sliced is not None:
            values, rows = sliced.numbers(name.estimate), sliced.values[ROWS]
        overall.values[name] = np.array([summaries(values, rows)[name.field]])
        if sliced is not None and (is_left_out := np.isnan(values)).any():
            has_one_class = np.isnan(sliced.values[AUC][is_left_out])
            counts = len(has_one_class), int(np.count_nonzero(has_one_class))
            by_left_out.setdefault(counts, []).append(name)
    for (left_out, one_class), names in by_left_out.items():
        assert sliced is not None
        why = "one class" if one_class == left_out else f"no value ({one_class:,} with one class)"
        slices = f"{left_out:,} of {plural(len(sliced), 'slice')}"
        # A mean may do without some slices, but the worst may be one of them.
        extremes = [name for name in names if name.field in ("min", "max", "gap")]
        gates = [gate for gate in plan.settings.require if gate.name in extremes]
        if gates:
            why += "; leave small ones out with --min-rows, or others with --where"
        partial = diagnose(
            "partial_summary", names=listing(map(str, names), 3), slices=slices, why=why
        )
        yield overall.attach(partial.blocking(gates))


def slices_differ(sliced: ResultTable) -> Heterogeneity | None:
    """None if there are no standard errors to tell by, or the slices hold the same rows."""
    values = sliced.values
    if (se := values.get(AUC.with_field("se"))) is None or sliced.provenance.is_stacked:
        return None
    with np.errstate(all="ignore"):
        return heterogeneity(values[AUC], se, values[POSITIVES], values[NEGATIVES])


def warnings(
    overall: ResultTable, sliced: ResultTable, plan: EvaluationPlan, is_first: bool
) -> Iterator[Diagnostic]:
    """`is_first` among the data set's results, which all have the same slices."""
    rows = int(overall.values[ROWS].item())
    if is_first and len(sliced) > max(_FEW_SLICES, rows / 2):
        yield overall.attach(diagnose("near_unique_slices", slices=len(sliced), rows=rows))
    if AUC in plan.shown and not overall.pools_models:
        yield from _pooled_differs(overall, sliced)


def _pooled_differs(overall: ResultTable, sliced: ResultTable) -> Iterator[Diagnostic]:
    """By the variance of an AUC of 0.5, which is about the largest, and costs nothing."""
    is_defined = ~np.isnan(sliced.values[AUC])
    auc, m, n = (sliced.values[name][is_defined] for name in (AUC, POSITIVES, NEGATIVES))
    if len(auc) < 2 or overall.provenance.is_one_of_classes != overall.is_average:
        return
    if sliced.values[ROWS].sum() < _MOST_ROWS * overall.values[ROWS].item():
        return  # --min-rows has left too few to stand for the whole
    sizes = m + n if sliced.totals is None else sliced.totals.weight_sum[is_defined]
    shares = sizes / sizes.sum()
    within, pooled = float((shares * auc).sum()), overall.values[AUC].item()
    se = np.sqrt((shares**2 * (m + n + 1) / (12 * m * n)).sum())
    if abs(pooled - within) > max(3 * se, _NOTABLE_GAP):
        yield overall.attach(diagnose("pooled_differs", pooled=pooled, within=within))


def summaries(values: Array, rows: Array) -> dict[str, float]:
    """By field, over the slices that have a value."""
    is_defined = ~np.isnan(values)
    values, rows = values[is_defined], rows[is_defined]
    if not len(values):
        return dict.fromkeys(("mean", "weighted_mean", "sd", "min", "max", "gap"), np.nan) | {
            "slices": 0.0
        }
    least, most = float(values.min()), float(values.max())
    with np.errstate(all="ignore"):
        # Dividing first keeps huge thresholds from overflowing.
        mean = least if least == most else float((values / len(values)).sum())
        weighted = least if least == most else float((values * (rows / rows.sum())).sum())
        sd = float(np.sqrt(np.square(values - mean).sum() / (len(values) - 1)))
    return {
        "mean": mean,
        "weighted_mean": weighted,
        "sd": sd,
        "min": least,
        "max": most,
        "gap": most - least if len(values) > 1 else np.nan,  # or a gate on it would pass
        "slices": float(len(values)),
    }
