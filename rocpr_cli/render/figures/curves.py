"""Draw the figures that have one line for each result: ROC, precision-recall, DET and gain."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from rocpr_cli.render.common import formatting, geometry
from rocpr_cli.render.common.formatting import shorten
from rocpr_cli.render.document.summary import interval_title
from rocpr_cli.render.figures import teaching
from rocpr_cli.render.figures.labels import Labeller
from rocpr_cli.render.figures.page import FigureLayout, Page
from rocpr_cli.render.figures.selection import PlotSelection, PlottedCurve
from rocpr_cli.render.figures.style import (
    MARKERS,
    LegendEntry,
    background_colour,
    faint_colour,
    reference_style,
    set_log_scale,
    set_unit_limits,
    text_colour,
)
from rocpr_cli.request.names import AP, AUC, PREVALENCE, Name
from rocpr_cli.request.points import MAX_F1, YOUDEN, Point
from rocpr_cli.request.settings import DEFAULT_POINTS
from rocpr_cli.stats.bootstrap import FPR_GRID, RECALL_GRID
from rocpr_cli.stats.core.segments import Array

_DET_TICKS = (1e-4, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95)
_MAX_YOUDEN_LINES = 2  # with more curves, no line is drawn down to the diagonal
_MAX_CURVES_WITH_RUNS = 4  # with more, only the band shows their spread
_INSET_BOUNDS = (0.55, 0.12, 0.42, 0.35)  # under the diagonal, where no good curve goes


def roc(selection: PlotSelection, page: Page) -> None:
    """Draw the ROC curves, with an inset of low FPRs if positives are rare."""
    points = _points_to_mark(selection, [YOUDEN])
    is_rare = any(
        curve.result.values[PREVALENCE] < geometry.RARE_PREVALENCE for curve in selection.curves
    )
    legend = _full_legend(selection, AUC, points, "AUC 0.5")
    if selection.is_explained:
        legend += teaching.roc_legend(selection)
    legend_location = (0.3, 0.55) if is_rare else "lower right"
    (axes,) = page.axes(FigureLayout("ROC curve", legend, legend_location=legend_location))
    set_unit_limits(axes, "False positive rate (1 − specificity)", "True positive rate (recall)")
    axes.plot((0, 1), (0, 1), **reference_style())
    for curve in selection.lines:
        _draw_band(axes, curve, FPR_GRID, slice(len(FPR_GRID)), selection)
        _draw_runs(axes, curve, "roc", selection)
        axes.plot(*geometry.roc_line(curve.result), **curve.line)
    if selection.is_explained:
        teaching.explain_roc(axes, selection)
    if is_rare:
        _draw_low_fpr_inset(axes, selection, points)
    _mark_points(page, axes, selection, points, ("fpr", "recall"))


def pr(selection: PlotSelection, page: Page) -> None:
    """Draw the precision-recall curves, with chance at each prevalence."""
    points = _points_to_mark(selection, [MAX_F1, YOUDEN])
    prevalences = {curve.result.values[PREVALENCE]: curve.colour for curve in selection.lines}
    chance_text = "each one's prevalence"
    if len(prevalences) == 1:
        chance_text = f"the prevalence, {formatting.decimal(min(prevalences), selection.digits)}"
    legend = _full_legend(selection, AP, points, chance_text)
    if selection.is_explained:
        legend += teaching.pr_legend(selection)
    (axes,) = page.axes(FigureLayout("Precision–recall curve", legend))
    set_unit_limits(
        axes,
        "Recall (share of positives flagged)",
        "Precision (share of flagged that are positive)",
    )
    for prevalence, colour in prevalences.items():
        style = reference_style(colour if len(prevalences) > 1 else None)
        axes.plot((0, 1), (prevalence, prevalence), **style)
    for curve in selection.lines:
        _draw_band(axes, curve, RECALL_GRID, slice(len(FPR_GRID), None), selection)
        _draw_runs(axes, curve, "pr", selection)
        axes.plot(*geometry.pr_line(curve.result), **curve.line)
    if selection.is_explained:
        teaching.explain_pr(axes, selection)
    _mark_points(page, axes, selection, points, ("recall", "precision"))


def det(selection: PlotSelection, page: Page) -> None:
    """Draw the detection error trade-off: FNR against FPR, both on probit axes."""
    legend = _plain_legend(selection) + selection.notes
    (axes,) = page.axes(FigureLayout("Detection error trade-off", legend))
    lines = [geometry.roc_line(curve.result) for curve in selection.curves]
    error_rates = (column for fpr, tpr in lines for column in (fpr, 1 - tpr))
    rates = np.concatenate([np.empty(0), *error_rates])
    smallest = rates[rates > 1e-12].min(initial=0.01)
    ticks = [tick for tick in _DET_TICKS if tick >= min(smallest / 3, 0.01)]
    limits = tuple(_probit([ticks[0] * 0.7, 0.97]))
    axes.plot(limits, (-limits[0], -limits[1]), **reference_style())
    lowest = limits[0] + 0.02  # a rate of 0 is drawn just inside the axes
    for curve in selection.lines:
        fpr, tpr = geometry.smooth_roc(curve.result)
        x, y = np.maximum(_probit(fpr), lowest), np.maximum(_probit(1 - tpr), lowest)
        axes.plot(x, y, **curve.line)
    for curve in selection.curves:
        if position := curve.values_at(selection.settings.at[0], "fpr", "fnr"):
            x, y = np.clip(_probit(position), lowest, limits[1])
            axes.plot(x, y, **_marker_style(0, curve.colour))
    axes.set(
        xlim=limits, ylim=limits, xlabel="False positive rate (%)", ylabel="False negative rate (%)"
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(_probit(ticks), [f"{100 * tick:g}" for tick in ticks])


def gain(selection: PlotSelection, page: Page) -> None:
    """Draw the cumulative gain: recall against the share of all rows that are flagged."""
    perfect: dict[str, Any] = {"color": faint_colour(), "linewidth": 0.9, "linestyle": ":"}
    prevalences = {curve.result.values[PREVALENCE] for curve in selection.curves}
    legend = _plain_legend(selection)
    if len(prevalences) == 1:
        legend.append(LegendEntry("Perfect", perfect))
    (axes,) = page.axes(FigureLayout("Cumulative gain", legend + selection.notes))
    set_unit_limits(axes, "Share of rows flagged", "Share of positives found (recall)")
    axes.plot((0, 1), (0, 1), **reference_style())
    if len(prevalences) == 1:
        axes.plot((0, min(prevalences), 1), (0, 1, 1), **perfect)

    def roc_to_gain(curve: PlottedCurve, fpr: Any, tpr: Any) -> tuple[Any, Any]:
        prevalence = curve.result.values[PREVALENCE]
        return prevalence * tpr + (1 - prevalence) * fpr, tpr

    for curve in selection.lines:
        axes.plot(*roc_to_gain(curve, *geometry.roc_line(curve.result)), **curve.line)
    for curve in selection.curves:
        if position := curve.values_at(selection.settings.at[0], "fpr", "recall"):
            axes.plot(*roc_to_gain(curve, *position), **_marker_style(0, curve.colour))


def _points_to_mark(selection: PlotSelection, default: Sequence[Point]) -> Sequence[Point]:
    """Return the points of --at, or else `default`; only the first if there are several curves."""
    points = default if selection.settings.at == DEFAULT_POINTS else selection.settings.at
    return points[: len(MARKERS) if selection.is_single else 1]


def _full_legend(
    selection: PlotSelection, name: Name, points: Sequence[Point], chance_text: str
) -> list[LegendEntry]:
    """Return the legend for ROC or precision-recall, with each curve's value of `name`."""
    entries = selection.entries(name)
    if not selection.is_single:
        text = shorten(points[0].title, 30)
        if name == AUC and points[0] == YOUDEN:
            text += " (J is its height above the diagonal)"
        entries.append(LegendEntry(text, _marker_style(0, text_colour())))
    entries.append(LegendEntry(f"Chance: {chance_text}", reference_style()))
    band_colour = selection.curves[0].colour if selection.is_single else faint_colour()
    band = {"color": band_colour, "alpha": 0.25, "linewidth": 7, "solid_capstyle": "butt"}
    if runs := formatting.run_count(
        [curve.result for curve in selection.curves], selection.settings
    ):
        each = "; thin lines: each" if len(selection.lines) <= _MAX_CURVES_WITH_RUNS else ""
        entries.append(LegendEntry(f"Mean of {runs}, ± 1 SD{each}", band))
    if any(
        curve.result.curves and curve.result.curves.bands is not None for curve in selection.curves
    ):
        entries.append(
            LegendEntry(f"Pointwise {100 * selection.settings.confidence:g}% bootstrap band", band)
        )
    if not selection.is_single and any(
        selection.has_interval(curve, name) for curve in selection.curves
    ):
        entries.append(LegendEntry(f"In brackets: the {interval_title(selection.settings)}"))
    return entries + selection.notes


def _plain_legend(selection: PlotSelection) -> list[LegendEntry]:
    """Return a legend without values, for DET and gain."""
    marker = LegendEntry(selection.settings.at[0].title, _marker_style(0, text_colour()))
    runs = formatting.run_count([curve.result for curve in selection.curves], selection.settings)
    means = [LegendEntry(f"Mean of {runs}")] if runs else []
    return [*selection.entries(), *means, marker, LegendEntry("Chance", reference_style())]


def _marker_style(index: int, colour: str) -> dict[str, Any]:
    """Return the style of the `index`th operating point's marker."""
    return {
        "marker": MARKERS[index],
        "markerfacecolor": colour,
        "markeredgecolor": background_colour(),
        "markeredgewidth": 0.8,
        "linestyle": "none",
        "zorder": 5,
        "clip_on": False,
    }


def _draw_band(
    axes: Axes, curve: PlottedCurve, grid: Array, columns: slice, selection: PlotSelection
) -> None:
    """Shade a curve's bootstrap band, if it has one.

    `Curves.bands` holds the ROC band and then the precision-recall band. `columns` picks the one
    whose x values are `grid`.
    """
    if curve.result.curves and (bands := curve.result.curves.bands) is not None:
        alpha = 0.18 if len(selection.curves) < 4 else 0.08
        axes.fill_between(grid, *bands[:, columns], color=curve.colour, alpha=alpha, linewidth=0)


def _draw_runs(
    axes: Axes, curve: PlottedCurve, kind: Literal["roc", "pr"], selection: PlotSelection
) -> None:
    """Shade the spread of a mean curve's runs or folds, and draw each if there is room."""
    if not (curve.result.curves and curve.result.curves.runs):
        return
    lines, (x, _), low, high = geometry.over_runs(curve.result, kind)
    alpha = 0.15 if len(selection.lines) < 4 else 0.07
    axes.fill_between(x, low, high, color=curve.colour, alpha=alpha, linewidth=0)
    if len(selection.lines) <= _MAX_CURVES_WITH_RUNS:
        alpha = min(0.4, 0.9 / len(lines) ** 0.5)
        faint = [np.transpose(line) for line in lines]
        axes.add_collection(
            LineCollection(faint, colors=curve.colour, alpha=alpha, linewidths=0.5, zorder=1.5)
        )


def _mark_points(
    page: Page,
    axes: Axes,
    selection: PlotSelection,
    points: Sequence[Point],
    measures: tuple[str, str],
) -> None:
    """Mark the operating points on each curve, and label them if there is only one curve.

    `measures` names the x and y axes.
    """
    points_by_position: dict[tuple[float, ...], list[Point]] = {}
    is_crowded = len(selection.curves) + page.curves_before > _MAX_YOUDEN_LINES
    for curve in selection.curves:
        for index, point in enumerate(points):
            if (position := curve.values_at(point, *measures)) is None:
                continue
            if point == YOUDEN and measures[0] == "fpr" and not is_crowded:
                fpr, tpr = position  # J is the line from the diagonal up to the point
                width = 1 if selection.is_single else 0.6
                axes.plot((fpr, fpr), (fpr, tpr), color=curve.colour, linewidth=width)
            if not selection.is_single or position not in points_by_position:
                colour = text_colour() if selection.is_single else curve.colour
                axes.plot(*position, **_marker_style(index, colour))
            points_by_position.setdefault(position, []).append(point)
    if selection.is_single and not page.curves_before:
        page.apply_layout()
        _label_points(axes, selection, points_by_position, measures)


def _label_points(
    axes: Axes,
    selection: PlotSelection,
    points_by_position: dict[tuple[float, ...], list[Point]],
    measures: tuple[str, str],
) -> None:
    """Write one label for each position, naming all the operating points that fall there."""
    labeller = Labeller(axes)
    curve = selection.curves[0]
    labelled_measures = [*measures, "f1"] if measures[0] == "recall" else list(measures)
    # From the top, where the curve hugs the frame and there is least room.
    for (x, y), points in sorted(points_by_position.items(), key=lambda item: -item[0][1]):
        threshold = formatting.threshold(curve.result, points[0], selection.digits)
        names = [Name(measure, "", points[0]) for measure in labelled_measures]
        values = ", ".join(
            f"{name.definition.title} {formatting.decimal(curve.result.number(name), 2)}"
            for name in names
        )
        titles = shorten(", ".join(point.title for point in points), 30)
        mean = "mean " if curve.result.table.runs and points[0].is_chosen else ""
        heading = f"{titles}: {mean}threshold {threshold}" if points[0].has_threshold else titles
        labeller.label(f"{heading}\n{values}", (x, y), text_colour())
        if YOUDEN in points and measures[0] == "fpr":
            height = formatting.decimal(y - x, selection.digits)
            labeller.label(f"J = {height}", (x, (x + y) / 2), curve.colour)


def _draw_low_fpr_inset(axes: Axes, selection: PlotSelection, points: Sequence[Point]) -> None:
    """Repeat the curves on a log axis: with rare positives, a small FPR is many false alarms."""
    min_fpr = geometry.log_fpr_axis_start([curve.result for curve in selection.curves])
    earlier_insets = (child for child in axes.child_axes if isinstance(child, Axes))
    inset = next(earlier_insets, None) or axes.inset_axes(_INSET_BOUNDS)
    inset.set(ylim=(-0.03, 1.03), yticks=(0, 0.5, 1))
    set_log_scale(inset, "x", (min_fpr, 1))
    inset.set_xlabel("FPR on a log scale", fontsize="x-small", labelpad=1)
    inset.tick_params(labelsize="x-small", pad=1.5, length=2)
    inset.minorticks_off()
    inset.locator_params("x", numticks=4)
    rates = np.geomspace(min_fpr, 1)
    inset.plot(rates, rates, **reference_style())
    for curve in selection.lines:
        fpr, tpr = geometry.smooth_roc(curve.result)
        (line,) = inset.plot(np.maximum(fpr, min_fpr / 10), tpr, **curve.line)
        line.set_linewidth(0.7 * line.get_linewidth())
    for curve in selection.curves:
        for index, point in enumerate(points):
            if (position := curve.values_at(point, "fpr", "recall")) and position[0] >= min_fpr:
                colour = text_colour() if selection.is_single else curve.colour
                (dot,) = inset.plot(*position, **_marker_style(index, colour))
                dot.set_markersize(0.7 * dot.get_markersize())


def _probit(rates: Any) -> Array:
    """Return the standard normal quantile of each rate, kept finite at 0 and 1."""
    deviates: Array = np.vectorize(NormalDist().inv_cdf)(np.clip(rates, 1e-12, 1 - 1e-12))
    return deviates
