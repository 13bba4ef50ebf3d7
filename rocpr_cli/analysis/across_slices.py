"""Statistics over all slices: summaries such as `auc.min`, and whether the slices differ."""

from collections.abc import Iterator

import numpy as np

from rocpr_cli.analysis.plan import EvaluationPlan
from rocpr_cli.analysis.result import ResultTable
from rocpr_cli.request.names import AUC, NEGATIVES, POSITIVES, ROWS, SUMMARY_FIELDS, Name
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.inference.unpaired import Heterogeneity, heterogeneity
from rocpr_cli.support.diagnostics import Diagnostic, diagnose
from rocpr_cli.support.prose import listing, plural

_FEW_SLICES = 20  # up to this many, slices are never reported as nearly one for each row
_MIN_ROW_COVERAGE = 0.9  # the share of rows that slices must hold to be compared with the whole
_NOTABLE_GAP = 0.03  # in AUC; with enough rows, any gap is statistically significant


def add_summaries(
    overall: ResultTable, sliced: ResultTable | None, plan: EvaluationPlan
) -> Iterator[Diagnostic]:
    """Add the slice summaries to `overall`, and yield a warning if they omit undefined slices.

    `sliced` is None if `--min-rows` left no slice.
    """
    by_left_out: dict[tuple[int, int], list[Name]] = {}  # by (omitted, of which with one class)
    for name in plan.summary_names:
        if not overall.has(name.estimate):
            continue
        values = rows = np.empty(0)
        if sliced is not None:
            values, rows = sliced.numbers(name.estimate), sliced.values[ROWS]
        overall.values[name] = np.array([summary_statistics(values, rows)[name.field]])
        if sliced is not None and (is_left_out := np.isnan(values)).any():
            has_one_class = np.isnan(sliced.values[AUC][is_left_out])
            counts = len(has_one_class), int(np.count_nonzero(has_one_class))
            by_left_out.setdefault(counts, []).append(name)
    for (left_out, with_one_class), names in by_left_out.items():
        assert sliced is not None
        why = (
            "one class"
            if with_one_class == left_out
            else f"no value ({with_one_class:,} with one class)"
        )
        slices = f"{left_out:,} of {plural(len(sliced), 'slice')}"
        # A mean may do without some slices, but the worst may be one of them.
        extremes = [name for name in names if name.field in ("min", "max", "gap")]
        gates = [gate for gate in plan.settings.require if gate.name in extremes]
        if gates:
            why += "; leave small ones out with --min-rows, or others with --where"
        warning = diagnose(
            "partial_summary", names=listing(map(str, names), 3), slices=slices, why=why
        )
        yield overall.attach(warning.blocking(gates))


def slice_heterogeneity(sliced: ResultTable) -> Heterogeneity | None:
    """Test whether the slices' AUCs differ.

    Return None if there are no standard errors, or if the slices may hold the same rows.
    """
    values = sliced.values
    may_overlap = sliced.provenance.is_stacked or sliced.is_found
    if (se := values.get(AUC.with_field("se"))) is None or may_overlap:
        return None
    with np.errstate(all="ignore"):
        return heterogeneity(values[AUC], se, values[POSITIVES], values[NEGATIVES])


def slice_warnings(
    overall: ResultTable, sliced: ResultTable, plan: EvaluationPlan, is_first: bool
) -> Iterator[Diagnostic]:
    """Yield warnings if there are too many slices, or if they disagree with the overall AUC.

    `is_first` marks the data set's first table. All have the same slices, so only it counts them.
    """
    rows = int(overall.values[ROWS].item())
    if is_first and len(sliced) > max(_FEW_SLICES, rows / 2):
        yield overall.attach(diagnose("near_unique_slices", slices=len(sliced), rows=rows))
    if AUC in plan.shown and not overall.pools_models:
        yield from _pooled_differs(overall, sliced)


def _pooled_differs(overall: ResultTable, sliced: ResultTable) -> Iterator[Diagnostic]:
    """Yield a warning if the overall AUC is far from the weighted mean of the slices' AUCs.

    This uses the Mann-Whitney variance at an AUC of 0.5, which is about the largest and needs no
    pass over the rows.
    """
    is_defined = ~np.isnan(sliced.values[AUC])
    auc, pos, neg = (sliced.values[name][is_defined] for name in (AUC, POSITIVES, NEGATIVES))
    if len(auc) < 2 or overall.provenance.is_in_class_set != overall.is_average:
        return
    if sliced.values[ROWS].sum() < _MIN_ROW_COVERAGE * overall.values[ROWS].item():
        return  # --min-rows has left too few to stand for the whole
    sizes = pos + neg if sliced.totals is None else sliced.totals.weight_sum[is_defined]
    shares = sizes / sizes.sum()
    within, pooled = float((shares * auc).sum()), overall.values[AUC].item()
    se = np.sqrt((shares**2 * (pos + neg + 1) / (12 * pos * neg)).sum())
    if abs(pooled - within) > max(3 * se, _NOTABLE_GAP):
        yield overall.attach(diagnose("pooled_differs", pooled=pooled, within=within))


def summary_statistics(values: Array, rows: Array) -> dict[str, float]:
    """Return each summary field over the slices that have a value. `rows` are their sizes."""
    is_defined = ~np.isnan(values)
    values, rows = values[is_defined], rows[is_defined]
    if not len(values):
        return dict.fromkeys(SUMMARY_FIELDS, np.nan) | {"slices": 0.0}
    smallest, largest = float(values.min()), float(values.max())
    with np.errstate(all="ignore"):
        # Dividing first keeps huge thresholds from overflowing.
        mean = smallest if smallest == largest else float((values / len(values)).sum())
        weighted = smallest if smallest == largest else float((values * (rows / rows.sum())).sum())
        sd = float(np.sqrt(np.square(values - mean).sum() / (len(values) - 1)))
    return {
        "mean": mean,
        "weighted_mean": weighted,
        "sd": sd,
        "min": smallest,
        "max": largest,
        "gap": largest - smallest if len(values) > 1 else np.nan,  # 0 would pass a gate
        "slices": float(len(values)),
    }
