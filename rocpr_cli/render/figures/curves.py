"""Figures with one line for each result: ROC, precision-recall, DET and gain."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rocpr_cli.render import geometry
from rocpr_cli.render.document import words
from rocpr_cli.render.figures.labels import Labeller
from rocpr_cli.render.figures.selection import PlotSelection, PlottedCurve
from rocpr_cli.render.figures.style import (
    CHANCE,
    FAINT,
    INK,
    MARKERS,
    LegendEntry,
    clip,
    page,
    unit_square,
)
from rocpr_cli.request.names import AP, AUC, PREVALENCE, Name
from rocpr_cli.request.points import MAX_F1, YOUDEN, Point
from rocpr_cli.request.settings import DEFAULT_POINTS
from rocpr_cli.stats.bootstrap.replicates import FPR_GRID, RECALL_GRID
from rocpr_cli.stats.core.segments import Array

_DET_TICKS = (1e-4, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95)


def _marker(index: int, colour: str) -> dict[str, Any]:
    return {
        "marker": MARKERS[index],
        "markersize": 6.5,
        "markerfacecolor": colour,
        "markeredgecolor": "white",
        "markeredgewidth": 0.8,
        "linestyle": "none",
        "zorder": 5,
        "clip_on": False,
    }


def _points(selection: PlotSelection, default: Sequence[Point]) -> Sequence[Point]:
    points = default if selection.settings.at == DEFAULT_POINTS else selection.settings.at
    return points[: len(MARKERS) if selection.is_single else 1]


def _legend(
    selection: PlotSelection, name: Name, points: Sequence[Point], chance: str
) -> list[LegendEntry]:
    entries = [
        selection.entry(curve, selection.measured(curve, name)) for curve in selection.curves
    ]
    if not selection.is_single:
        text = clip(points[0].title, 30)
        if name == AUC and points[0] == YOUDEN:
            text += " (J is its height above the diagonal)"
        entries.append(LegendEntry(text, _marker(0, INK)))
    entries.append(LegendEntry(chance, CHANCE))
    if any(
        curve.result.curves and curve.result.curves.bands is not None for curve in selection.curves
    ):
        band = {"color": FAINT, "alpha": 0.25, "linewidth": 7, "solid_capstyle": "butt"}
        entries.append(
            LegendEntry(f"Pointwise {100 * selection.settings.confidence:g}% bootstrap band", band)
        )
    return entries + selection.notes


def _shade(
    axes: Axes, curve: PlottedCurve, grid: Array, columns: slice, selection: PlotSelection
) -> None:
    if curve.result.curves and (bands := curve.result.curves.bands) is not None:
        alpha = 0.18 if len(selection.curves) < 4 else 0.08
        axes.fill_between(grid, *bands[:, columns], color=curve.colour, alpha=alpha, linewidth=0)


def _mark(
    axes: Axes, selection: PlotSelection, points: Sequence[Point], measures: tuple[str, str]
) -> None:
    """Marks the points; on a single curve, also labels them."""
    labels: dict[tuple[float, ...], list[Point]] = {}
    for curve in selection.curves:
        for index, point in enumerate(points):
            if (place := curve.at(point, *measures)) is None:
                continue
            if point == YOUDEN and measures[0] == "fpr":
                axes.plot(
                    (place[0], place[0]),
                    place,
                    color=curve.colour,
                    linewidth=1 if selection.is_single else 0.6,
                )
            if not selection.is_single or place not in labels:
                axes.plot(*place, **_marker(index, INK if selection.is_single else curve.colour))
            labels.setdefault(place, []).append(point)
    if selection.is_single:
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
        labeller.label(f"{titles}: threshold {threshold}\n{figures}", (x, y), INK)
        if YOUDEN in points and measures[0] == "fpr":
            height = words.decimal(y - x, selection.digits)
            labeller.label(f"J = {height}", (x, (x + y) / 2), curve.colour)


def roc(selection: PlotSelection) -> Figure:
    points = _points(selection, [YOUDEN])
    figure, (axes,) = page("ROC curve", _legend(selection, AUC, points, "Chance: AUC 0.5"))
    unit_square(axes, "False positive rate (1 − specificity)", "True positive rate (recall)")
    axes.plot((0, 1), (0, 1), **CHANCE)
    for curve in reversed(selection.curves):
        _shade(axes, curve, FPR_GRID, slice(len(FPR_GRID)), selection)
        axes.plot(*geometry.roc_line(curve.result), **curve.line)
    _mark(axes, selection, points, ("fpr", "recall"))
    return figure


def pr(selection: PlotSelection) -> Figure:
    points = _points(selection, [MAX_F1, YOUDEN])
    levels = {curve.result.values[PREVALENCE]: curve.colour for curve in selection.curves}
    chance = (
        f"the prevalence, {words.decimal(min(levels), selection.digits)}"
        if len(levels) == 1
        else "each one's prevalence"
    )
    figure, (axes,) = page(
        "Precision–recall curve", _legend(selection, AP, points, f"Chance: {chance}")
    )
    unit_square(
        axes,
        "Recall (share of positives flagged)",
        "Precision (share of flagged that are positive)",
    )
    for level, colour in levels.items():
        own: dict[str, Any] = {"color": colour, "linewidth": 0.7} if len(levels) > 1 else {}
        axes.plot((0, 1), (level, level), **CHANCE | own)
    for curve in reversed(selection.curves):
        _shade(axes, curve, RECALL_GRID, slice(len(FPR_GRID), None), selection)
        axes.plot(*geometry.pr_line(curve.result), **curve.line)
    _mark(axes, selection, points, ("recall", "precision"))
    return figure


def _probit(rates: Any) -> Array:
    deviates: Array = np.vectorize(NormalDist().inv_cdf)(np.clip(rates, 1e-12, 1 - 1e-12))
    return deviates


def det(selection: PlotSelection) -> Figure:
    point = selection.settings.at[0]
    legend = [
        *map(selection.entry, selection.curves),
        LegendEntry(point.title, _marker(0, INK)),
        LegendEntry("Chance", CHANCE),
    ]
    figure, (axes,) = page("Detection error trade-off", legend + selection.notes)
    lines = [geometry.roc_line(curve.result) for curve in selection.curves]
    rates = np.concatenate([np.empty(0), *(axis for fpr, tpr in lines for axis in (fpr, 1 - tpr))])
    smallest = rates[rates > 1e-12].min(initial=0.01)
    ticks = [tick for tick in _DET_TICKS if tick >= min(smallest / 3, 0.01)]
    limits = tuple(_probit([ticks[0] * 0.7, 0.97]))
    axes.plot(limits, (-limits[0], -limits[1]), **CHANCE)
    for curve, (fpr, tpr) in reversed(list(zip(selection.curves, lines, strict=True))):
        # A tie is a straight line on the ROC curve, and so a bent one here.
        travelled = np.union1d(fpr + tpr, np.linspace(0, 2, 400))
        x = np.interp(travelled, fpr + tpr, fpr)
        y = 1 - np.interp(travelled, fpr + tpr, tpr)
        axes.plot(*(np.maximum(_probit(axis), limits[0] + 0.02) for axis in (x, y)), **curve.line)
        if place := curve.at(point, "fpr", "fnr"):
            axes.plot(
                *np.clip(_probit(place), limits[0] + 0.02, limits[1]), **_marker(0, curve.colour)
            )
    axes.set(
        xlim=limits, ylim=limits, xlabel="False positive rate (%)", ylabel="False negative rate (%)"
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(_probit(ticks), [f"{100 * tick:g}" for tick in ticks])
    return figure


def gain(selection: PlotSelection) -> Figure:
    point = selection.settings.at[0]
    perfect: dict[str, Any] = {"color": FAINT, "linewidth": 0.9, "linestyle": ":"}
    levels = {curve.result.values[PREVALENCE] for curve in selection.curves}
    legend = [
        *map(selection.entry, selection.curves),
        LegendEntry(point.title, _marker(0, INK)),
        LegendEntry("Chance", CHANCE),
    ]
    if len(levels) == 1:
        legend.append(LegendEntry("Perfect", perfect))
    figure, (axes,) = page("Cumulative gain", legend + selection.notes)
    unit_square(axes, "Share of rows flagged", "Share of positives found (recall)")
    axes.plot((0, 1), (0, 1), **CHANCE)
    if len(levels) == 1:
        axes.plot((0, min(levels), 1), (0, 1, 1), **perfect)
    for curve in reversed(selection.curves):
        fpr, tpr = geometry.roc_line(curve.result)
        share = curve.result.values[PREVALENCE]
        axes.plot(share * tpr + (1 - share) * fpr, tpr, **curve.line)
        if place := curve.at(point, "fpr", "recall"):
            axes.plot(
                share * place[1] + (1 - share) * place[0], place[1], **_marker(0, curve.colour)
            )
    return figure
