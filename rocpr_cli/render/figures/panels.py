"""Draw the figures that have the score on the x axis, with a panel for each result."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from rocpr_cli.render.common import formatting, geometry
from rocpr_cli.render.common.formatting import shorten
from rocpr_cli.render.common.score_axis import ScoreAxis
from rocpr_cli.render.document.summary import flag_rule_text
from rocpr_cli.render.figures.page import FigureLayout, Page
from rocpr_cli.render.figures.selection import PlotSelection, PlottedCurve
from rocpr_cli.render.figures.style import LegendEntry, faint_colour, line_style, text_colour
from rocpr_cli.request.measures import MEASURES

_THRESHOLD_DASHES: tuple[Any, ...] = (
    "-",
    (0, (4, 2)),
    (0, (1, 1.5)),
    (0, (5, 1.5, 1, 1.5)),
    (0, (12, 3)),
    (0, (6, 2, 1, 2, 1, 2)),
)
_MEASURES = ("precision", "recall", "specificity", "f1")
_CHARACTER_WIDTH = 0.56  # in a tick label, as a share of the font size


def scores(selection: PlotSelection, page: Page) -> None:
    """Draw the scores' histogram, positives up and negatives down, with stems for ties."""
    colours = line_style(1)["color"], line_style(0)["color"]
    swatch = {"linewidth": 7, "alpha": 0.6, "solid_capstyle": "butt"}
    legend = [
        LegendEntry("Positives, upwards", swatch | {"color": colours[0]}),
        LegendEntry("Negatives, downwards", swatch | {"color": colours[1]}),
    ]
    if any(_score_axis(curve).histogram.tied.size for curve in selection.curves):
        stem = {"color": faint_colour(), "marker": "o", "markersize": 4, "linestyle": "none"}
        legend.append(LegendEntry("A stem is the rows that have one score", stem))
    for _, axes, axis in _create_panels(selection, page, "Scores by class", legend, "Score"):
        bar_edges, binned = axis.bars()
        stems = axis.places(axis.histogram.bars.ties)
        classes = zip((1, -1), colours, binned, axis.histogram.tied, strict=True)
        for sign, colour, shares, tied in classes:
            left, right = bar_edges[shares > 0].T
            heights = sign * shares[shares > 0]
            axes.bar(
                left, heights, right - left, align="edge", color=colour, alpha=0.6, linewidth=0
            )
            axes.vlines(stems[tied > 0], 0, sign * tied[tied > 0], colour)
            axes.plot(stems[tied > 0], sign * tied[tied > 0], "o", color=colour, markersize=4)
        axes.axhline(0, color=faint_colour(), linewidth=0.6)
        axes.use_sticky_edges = False
        axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * abs(share):g}"))
        axes.set_ylabel("Share of the class (%)")


def threshold(selection: PlotSelection, page: Page) -> None:
    """Draw precision, recall, specificity and F1 against the threshold."""
    styles = {measure: line_style(index) for index, measure in enumerate(_MEASURES)}
    legend = [LegendEntry(MEASURES[measure].title, style) for measure, style in styles.items()]
    panels = _create_panels(selection, page, "Measures by threshold", legend, "Threshold")
    for curve, axes, axis in panels:
        trace = geometry.curve_with_points(curve.result)
        x = axis.places(geometry.measure_along(curve.result, trace, "threshold"))
        for measure, style in styles.items():
            y = geometry.measure_along(curve.result, trace, measure)
            marker = "o" if len(x) < 3 else ""
            axes.plot(x, y, drawstyle="steps-post", linewidth=1.4, marker=marker, **style)
        axes.set_ylim(-0.02, 1.02)


def _create_panels(
    selection: PlotSelection, page: Page, title: str, legend: list[LegendEntry], noun: str
) -> list[tuple[PlottedCurve, Axes, ScoreAxis]]:
    """Create a panel for each result, with its score axis and a line at each threshold.

    `noun` labels the x axis. The thresholds' entries are appended to `legend`.
    """
    settings = selection.settings
    for point, dashes in zip(settings.at, cycle(_THRESHOLD_DASHES)):
        text = point.title
        if selection.is_single:
            result = selection.curves[0].result
            threshold_text = formatting.threshold(result, point, selection.digits)
            text += f": {flag_rule_text(result, settings)} {threshold_text}"
        legend.append(LegendEntry(text, _threshold_line_style(dashes)))
    layout = FigureLayout(
        title, legend + selection.notes, max(len(selection.curves), 1), aspect=0.72
    )
    all_axes = page.axes(layout)
    panels = [
        (curve, axes, _score_axis(curve))
        for curve, axes in zip(selection.curves, all_axes, strict=False)
    ]
    for curve, axes, axis in panels:
        axes.set_xlim(*axis.limits)
        is_named = selection.is_single and curve.name != "score"
        axes.set_xlabel(axis.title(noun, shorten(curve.name, 40) if is_named else ""))
        if not selection.is_single:
            axes.set_title(shorten(curve.name, 36))
        for point, dashes in zip(settings.at, cycle(_THRESHOLD_DASHES)):
            if score := curve.values_at(point, "threshold"):
                axes.axvline(axis.places(np.array(score)).item(), **_threshold_line_style(dashes))
        for gap in axis.breaks():
            transform = axes.get_xaxis_transform()
            axes.text(
                gap, 0, "//", transform=transform, ha="center", va="center", color=faint_colour()
            )
    page.apply_layout()
    for _, axes, axis in panels:
        usable_points = 0.85 * axes.bbox.width / axes.figure.dpi * 72
        ticks = axis.ticks(usable_points / (_CHARACTER_WIDTH * rcParams["font.size"]))
        axes.set_xticks([tick.position for tick in ticks], [tick.label for tick in ticks])
    return panels


def _score_axis(curve: PlottedCurve) -> ScoreAxis:
    assert curve.result.curves is not None
    return ScoreAxis(curve.result.curves.histogram)


def _threshold_line_style(dashes: Any) -> dict[str, Any]:
    return {"color": text_colour(), "linewidth": 0.9, "linestyle": dashes, "zorder": 1.9}
