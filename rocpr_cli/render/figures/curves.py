"""Figures with one line for each result: ROC, precision-recall, DET and gain."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from rocpr_cli.render.common import geometry, words
from rocpr_cli.render.document.summary import interval_title
from rocpr_cli.render.figures.labels import Labeller
from rocpr_cli.render.figures.page import FigureLayout, Page
from rocpr_cli.render.figures.selection import PlotSelection, PlottedCurve
from rocpr_cli.render.figures.style import (
    MARKERS,
    LegendEntry,
    chance,
    clip,
    faint,
    ink,
    logarithmic,
    paper,
    unit_square,
)
from rocpr_cli.request.names import AP, AUC, PREVALENCE, Name
from rocpr_cli.request.points import MAX_F1, YOUDEN, Point
from rocpr_cli.request.settings import DEFAULT_POINTS
from rocpr_cli.stats.bootstrap import FPR_GRID, RECALL_GRID
from rocpr_cli.stats.core.segments import Array

_DET_TICKS = (1e-4, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95)
_MOST_YOUDEN_LINES = 2
_INSET = (0.55, 0.12, 0.42, 0.35)  # under the diagonal, where no good curve goes


def _marker(index: int, colour: str) -> dict[str, Any]:
    return {
        "marker": MARKERS[index],
        "markerfacecolor": colour,
        "markeredgecolor": paper(),
        "markeredgewidth": 0.8,
        "linestyle": "none",
        "zorder": 5,
        "clip_on": False,
    }


def _points(selection: PlotSelection, default: Sequence[Point]) -> Sequence[Point]:
    points = default if selection.settings.at == DEFAULT_POINTS else selection.settings.at
    return points[: len(MARKERS) if selection.is_single else 1]


def _legend(
    selection: PlotSelection, name: Name, points: Sequence[Point], guessing: str
) -> list[LegendEntry]:
    entries = selection.entries(name)
    if not selection.is_single:
        text = clip(points[0].title, 30)
        if name == AUC and points[0] == YOUDEN:
            text += " (J is its height above the diagonal)"
        entries.append(LegendEntry(text, _marker(0, ink())))
    entries.append(LegendEntry(f"Chance: {guessing}", chance()))
    if any(
        curve.result.curves and curve.result.curves.bands is not None for curve in selection.curves
    ):
        band = {"color": faint(), "alpha": 0.25, "linewidth": 7, "solid_capstyle": "butt"}
        entries.append(
            LegendEntry(f"Pointwise {100 * selection.settings.confidence:g}% bootstrap band", band)
        )
    if not selection.is_single and any(selection.has_interval(c, name) for c in selection.curves):
        entries.append(LegendEntry(f"In brackets: the {interval_title(selection.settings)}"))
    return entries + selection.notes


def _shade(
    axes: Axes, curve: PlottedCurve, grid: Array, columns: slice, selection: PlotSelection
) -> None:
    if curve.result.curves and (bands := curve.result.curves.bands) is not None:
        alpha = 0.18 if len(selection.curves) < 4 else 0.08
        axes.fill_between(grid, *bands[:, columns], color=curve.colour, alpha=alpha, linewidth=0)


def _mark(
    page: Page,
    axes: Axes,
    selection: PlotSelection,
    points: Sequence[Point],
    measures: tuple[str, str],
) -> None:
    """Marks the points; on a single curve, also labels them."""
    labels: dict[tuple[float, ...], list[Point]] = {}
    is_crowded = len(selection.curves) + page.curves_before > _MOST_YOUDEN_LINES
    for curve in selection.curves:
        for index, point in enumerate(points):
            if (place := curve.at(point, *measures)) is None:
                continue
            if point == YOUDEN and measures[0] == "fpr" and not is_crowded:
                axes.plot(
                    (place[0], place[0]),
                    place,
                    color=curve.colour,
                    linewidth=1 if selection.is_single else 0.6,
                )
            if not selection.is_single or place not in labels:
                axes.plot(*place, **_marker(index, ink() if selection.is_single else curve.colour))
            labels.setdefault(place, []).append(point)
    if selection.is_single and not page.curves_before:
        page.settle()
        _label(axes, selection, labels, measures)


def _label(
    axes: Axes,
    selection: PlotSelection,
    labels: dict[tuple[float, ...], list[Point]],
    measures: tuple[str, str],
) -> None:
    """One label for each place, naming all the points that fall there."""
    labeller = Labeller(axes)
    curve = selection.curves[0]
    shown = [*measures, "f1"] if measures[0] == "recall" else list(measures)
    for (x, y), points in labels.items():
        threshold = words.threshold(curve.result, points[0], selection.digits)
        names = [Name(measure, "", points[0]) for measure in shown]
        figures = ", ".join(
            f"{name.about.title} {words.decimal(curve.result.number(name), 2)}" for name in names
        )
        titles = clip(", ".join(point.title for point in points), 30)
        labeller.label(f"{titles}: threshold {threshold}\n{figures}", (x, y), ink())
        if YOUDEN in points and measures[0] == "fpr":
            height = words.decimal(y - x, selection.digits)
            labeller.label(f"J = {height}", (x, (x + y) / 2), curve.colour)


def roc(selection: PlotSelection, page: Page) -> None:
    points = _points(selection, [YOUDEN])
    is_rare = any(curve.result.values[PREVALENCE] < geometry.RARE for curve in selection.curves)
    legend = _legend(selection, AUC, points, "AUC 0.5")
    place = (0.3, 0.55) if is_rare else "lower right"
    (axes,) = page.axes(FigureLayout("ROC curve", legend, legend_place=place))
    unit_square(axes, "False positive rate (1 − specificity)", "True positive rate (recall)")
    axes.plot((0, 1), (0, 1), **chance())
    for curve in selection.lines:
        _shade(axes, curve, FPR_GRID, slice(len(FPR_GRID)), selection)
        axes.plot(*geometry.roc_line(curve.result), **curve.line)
    if is_rare:
        _low_fpr(axes, selection, points)
    _mark(page, axes, selection, points, ("fpr", "recall"))


def _low_fpr(axes: Axes, selection: PlotSelection, points: Sequence[Point]) -> None:
    """The same curves on a log axis: among rare positives, a small FPR is many false alarms."""
    least = geometry.least_fpr([curve.result for curve in selection.curves])
    earlier = (child for child in axes.child_axes if isinstance(child, Axes))
    inset = next(earlier, None) or axes.inset_axes(_INSET)
    inset.set(ylim=(-0.03, 1.03), yticks=(0, 0.5, 1))
    logarithmic(inset, "x", (least, 1))
    inset.set_xlabel("FPR on a log scale", fontsize="x-small", labelpad=1)
    inset.tick_params(labelsize="x-small", pad=1.5, length=2)
    inset.minorticks_off()
    inset.locator_params("x", numticks=4)
    rates = np.geomspace(least, 1)
    inset.plot(rates, rates, **chance())
    for curve in selection.lines:
        fpr, tpr = geometry.smooth_roc(curve.result)
        (line,) = inset.plot(np.maximum(fpr, least / 10), tpr, **curve.line)
        line.set_linewidth(0.7 * line.get_linewidth())
    for curve in selection.curves:
        for index, point in enumerate(points):
            if (place := curve.at(point, "fpr", "recall")) and place[0] >= least:
                colour = ink() if selection.is_single else curve.colour
                (dot,) = inset.plot(*place, **_marker(index, colour))
                dot.set_markersize(0.7 * dot.get_markersize())


def pr(selection: PlotSelection, page: Page) -> None:
    points = _points(selection, [MAX_F1, YOUDEN])
    levels = {curve.result.values[PREVALENCE]: curve.colour for curve in selection.lines}
    guessing = "each one's prevalence"
    if len(levels) == 1:
        guessing = f"the prevalence, {words.decimal(min(levels), selection.digits)}"
    (axes,) = page.axes(
        FigureLayout("Precision–recall curve", _legend(selection, AP, points, guessing))
    )
    unit_square(
        axes,
        "Recall (share of positives flagged)",
        "Precision (share of flagged that are positive)",
    )
    for level, colour in levels.items():
        axes.plot((0, 1), (level, level), **chance(colour if len(levels) > 1 else None))
    for curve in selection.lines:
        _shade(axes, curve, RECALL_GRID, slice(len(FPR_GRID), None), selection)
        axes.plot(*geometry.pr_line(curve.result), **curve.line)
    _mark(page, axes, selection, points, ("recall", "precision"))


def _probit(rates: Any) -> Array:
    deviates: Array = np.vectorize(NormalDist().inv_cdf)(np.clip(rates, 1e-12, 1 - 1e-12))
    return deviates


def _plain_legend(selection: PlotSelection) -> list[LegendEntry]:
    marker = LegendEntry(selection.settings.at[0].title, _marker(0, ink()))
    return [*selection.entries(), marker, LegendEntry("Chance", chance())]


def det(selection: PlotSelection, page: Page) -> None:
    legend = _plain_legend(selection) + selection.notes
    (axes,) = page.axes(FigureLayout("Detection error trade-off", legend))
    lines = [geometry.roc_line(curve.result) for curve in selection.curves]
    rates = np.concatenate([np.empty(0), *(axis for fpr, tpr in lines for axis in (fpr, 1 - tpr))])
    smallest = rates[rates > 1e-12].min(initial=0.01)
    ticks = [tick for tick in _DET_TICKS if tick >= min(smallest / 3, 0.01)]
    limits = tuple(_probit([ticks[0] * 0.7, 0.97]))
    axes.plot(limits, (-limits[0], -limits[1]), **chance())
    for curve in selection.lines:
        fpr, tpr = geometry.smooth_roc(curve.result)
        axes.plot(*(np.maximum(_probit(a), limits[0] + 0.02) for a in (fpr, 1 - tpr)), **curve.line)
    for curve in selection.curves:
        if place := curve.at(selection.settings.at[0], "fpr", "fnr"):
            axes.plot(
                *np.clip(_probit(place), limits[0] + 0.02, limits[1]), **_marker(0, curve.colour)
            )
    axes.set(
        xlim=limits, ylim=limits, xlabel="False positive rate (%)", ylabel="False negative rate (%)"
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(_probit(ticks), [f"{100 * tick:g}" for tick in ticks])


def gain(selection: PlotSelection, page: Page) -> None:
    perfect: dict[str, Any] = {"color": faint(), "linewidth": 0.9, "linestyle": ":"}
    levels = {curve.result.values[PREVALENCE] for curve in selection.curves}
    legend = _plain_legend(selection)
    if len(levels) == 1:
        legend.append(LegendEntry("Perfect", perfect))
    (axes,) = page.axes(FigureLayout("Cumulative gain", legend + selection.notes))
    unit_square(axes, "Share of rows flagged", "Share of positives found (recall)")
    axes.plot((0, 1), (0, 1), **chance())
    if len(levels) == 1:
        axes.plot((0, min(levels), 1), (0, 1, 1), **perfect)

    def flagged(curve: PlottedCurve, fpr: Any, tpr: Any) -> tuple[Any, Any]:
        share = curve.result.values[PREVALENCE]
        return share * tpr + (1 - share) * fpr, tpr

    for curve in selection.lines:
        axes.plot(*flagged(curve, *geometry.roc_line(curve.result)), **curve.line)
    for curve in selection.curves:
        if place := curve.at(selection.settings.at[0], "fpr", "recall"):
            axes.plot(*flagged(curve, *place), **_marker(0, curve.colour))
