"""What `--explain` adds to the ROC and precision-recall figures."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from rocpr_cli.render.common import formatting, geometry
from rocpr_cli.render.figures.selection import PlotSelection, PlottedCurve
from rocpr_cli.render.figures.style import LegendEntry, background_colour, faint_colour, text_colour
from rocpr_cli.request.names import PREVALENCE

_ROC_CORNERS = {
    (0, 1): "perfect",
    (0, 0): "flag nothing",
    (1, 1): "flag everything",
    (1, 0): "always wrong",
}
_STEP_SIDES = {
    "left": ((-3, 0), {"ha": "right"}),
    "right": ((3, 0), {"ha": "left"}),
    "above": ((0, 4), {"va": "bottom"}),
    "below": ((0, -4), {"va": "top"}),
    "below right": ((3, -3), {"ha": "left", "va": "top"}),
}
_AREA_ALPHA = 0.16
_MARGIN = 0.075  # above and below the unit square, for the corners' names
_MAX_WIDE_STRIPS = 10  # with more, a step is too narrow for its score, which is turned sideways


def roc_legend(selection: PlotSelection) -> list[LegendEntry]:
    """Return the lines of the legend that say what the strips and the numbers are."""
    curve = selection.curves[0]
    assert curve.result.totals is not None
    strips = geometry.strip_count(curve.result)
    if strips == curve.result.totals.neg.rows:
        meaning = "A strip is one negative, as tall as the share of positives that outrank it"
    else:
        share = f"{1 / strips:.0%}"
        meaning = (
            f"A strip is {share} of negatives, as tall as the share of positives that outrank them"
        )
    entries = [_area_entry(selection, "AUC, the strips' mean height"), LegendEntry(meaning)]
    if geometry.scored_steps(curve.result, selection.digits):
        entries.append(
            LegendEntry("A step has its score: positives go up, negatives right, ties slant")
        )
    return entries


def pr_legend(selection: PlotSelection) -> list[LegendEntry]:
    return [_area_entry(selection, "AP, the mean precision")]


def _area_entry(selection: PlotSelection, meaning: str) -> LegendEntry:
    curve = selection.curves[0]
    whose = "" if selection.is_single else f" of {formatting.shorten(curve.name, 24)}"
    patch = {"color": curve.colour, "alpha": _AREA_ALPHA, "linewidth": 7, "solid_capstyle": "butt"}
    return LegendEntry(f"Shaded area{whose}: {meaning}", patch)


def explain_roc(axes: Axes, selection: PlotSelection) -> None:
    """Name the corners and the diagonal, and cut the area under the first curve into strips."""
    curve = selection.curves[0]
    _shade(axes, curve, geometry.roc_line(curve.result))
    strips = geometry.strip_count(curve.result)
    axes.vlines(np.arange(1, strips) / strips, 0, 1, background_colour(), linewidth=1, zorder=0.9)
    for corner, name in _ROC_CORNERS.items():
        _name_point(axes, name, corner, is_above=corner[1] == 1)
    _write(axes, "guessing", (0.62, 0.62), (6, -6), rotation=45, color=faint_colour())
    for x, y, side, score in geometry.scored_steps(curve.result, selection.digits):
        offset, alignment = _STEP_SIDES[side]
        is_turned = side in ("above", "below") and strips > _MAX_WIDE_STRIPS
        style = {"color": curve.colour, "fontsize": "x-small", "rotation": 90 * is_turned}
        _write(axes, score, (x, y), offset, **alignment, **style)


def explain_pr(axes: Axes, selection: PlotSelection) -> None:
    """Name the perfect corner and the level of chance, and shade the first curve's area."""
    curve = selection.curves[0]
    _shade(axes, curve, geometry.pr_line(curve.result))
    prevalence = curve.result.values[PREVALENCE]
    _name_point(axes, "perfect", (1, 1), is_above=True)
    _name_point(axes, "flag everything", (1, prevalence), is_above=False)
    chance = f"chance: {formatting.percent(prevalence)} are positive"
    _write(axes, chance, (0, prevalence), (3, -4), ha="left", va="top", color=faint_colour())


def _shade(axes: Axes, curve: PlottedCurve, line: geometry.Line) -> None:
    axes.fill_between(*line, color=curve.colour, alpha=_AREA_ALPHA, linewidth=0, zorder=0.8)
    axes.set_ylim(-_MARGIN, 1 + _MARGIN)
    axes.grid(False)


def _name_point(axes: Axes, name: str, point: tuple[float, float], is_above: bool) -> None:
    """Ring a point at the left or right edge, and write its name above or below it."""
    axes.plot(*point, "o", color=text_colour(), fillstyle="none", markersize=6, clip_on=False)
    offset = -4 if point[0] else 4, 5 if is_above else -5
    _write(
        axes,
        name,
        point,
        offset,
        ha="right" if point[0] else "left",
        va="bottom" if is_above else "top",
    )


def _write(
    axes: Axes, text: str, point: tuple[float, float], offset: tuple[float, float], **style: Any
) -> None:
    """Write a text `offset` points away from a point of the data."""
    defaults: dict[str, Any] = {
        "ha": "center",
        "va": "center",
        "fontsize": "small",
        "color": text_colour(),
    }
    axes.annotate(
        text, point, offset, textcoords="offset points", **defaults | style
    ).set_in_layout(False)
