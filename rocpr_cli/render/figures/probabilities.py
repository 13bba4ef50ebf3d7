"""Figures that read the scores as probabilities: calibration, and the decision curve."""

from math import isnan, nan
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from rocpr_cli.render.common import geometry, words
from rocpr_cli.render.figures.page import FigureLayout, Page
from rocpr_cli.render.figures.selection import PlotSelection, PlottedCurve
from rocpr_cli.render.figures.style import LegendEntry, chance, faint, ink, logarithmic, unit_square
from rocpr_cli.request.names import OE, PREVALENCE, SLOPE
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.measures.probability import Probabilities, Reliability

_STRIP_BINS = 40
_WORTHWHILE = 0.01  # of the prevalence, which is the most net benefit that there can be


def _of_probabilities(selection: PlotSelection) -> list[tuple[PlottedCurve, Reliability]]:
    """The results, and a lone baseline: more would hide the bins."""
    baselines = selection.baselines if len(selection.baselines) == 1 else []
    return [
        (curve, bins)
        for curve in (*selection.curves, *baselines)
        if curve.result.curves and (bins := curve.result.curves.bins)
    ]


def _notes(selection: PlotSelection) -> list[LegendEntry]:
    others = sum(not (c.result.curves and c.result.curves.bins) for c in selection.lines)
    notes = [f"{others} not drawn: the scores are not probabilities"] if others else []
    if len(selection.baselines) > 1:
        notes.append(f"The {len(selection.baselines)} baselines are not drawn")
    return [*map(LegendEntry, notes), *selection.notes]


def _probabilities(curve: PlottedCurve, selection: PlotSelection) -> Array:
    """At each point of the thinned curve, falling."""
    with np.errstate(over="ignore"):
        keys = geometry.trace_of(curve.result).keys
        return Probabilities(selection.settings.logits).probability(keys)


def calibration(selection: PlotSelection, page: Page) -> None:
    binned = _of_probabilities(selection)
    limits = geometry.calibration_limits([curve.result for curve, _ in binned])
    legend = _calibration_legend(selection, binned, limits)
    (axes,) = page.axes(FigureLayout("Calibration", legend, aspect=1.18, legend_place="upper left"))
    strip = page.strip_below(axes)
    unit_square(axes, "", "Share that are positive")
    axes.tick_params(labelbottom=False)
    if limits:
        logarithmic(axes, "x", limits)
        logarithmic(axes, "y", limits)
    least, most = limits or (0, 1)
    axes.plot((least, most), (least, most), **chance())
    size = rcParams["lines.markersize"] ** 2 / 2
    for curve, bins in reversed(binned):
        x, y, low, high = np.clip(bins[:4], least, most)
        is_on = np.minimum(bins.predicted, bins.observed) >= least
        axes.vlines(x, low, high, curve.colour, linewidth=0.9, alpha=1 if len(binned) < 3 else 0.5)
        axes.plot(x[is_on], y[is_on], **curve.line | {"linewidth": 1.1})
        for where, marker in ((is_on, "o"), (~is_on, "v")):
            axes.scatter(
                x[where], y[where], size, curve.colour, marker=marker, zorder=4, clip_on=False
            )
    edges = (np.geomspace if limits else np.linspace)(least, most, _STRIP_BINS + 1)
    _draw_distribution(strip, [curve for curve, _ in binned], edges, selection)


def _calibration_legend(
    selection: PlotSelection,
    binned: list[tuple[PlottedCurve, Reliability]],
    limits: tuple[float, float] | None,
) -> list[LegendEntry]:
    legend = []
    for curve, _ in binned:
        legend.append(selection.entry(curve))
        if figures := _slope_and_ratio(curve):
            legend.append(LegendEntry(figures, {"linestyle": "none"}))
    legend.append(LegendEntry("Perfect calibration: slope 1, O/E 1", chance()))
    every = [bins for _, bins in binned]
    if every:
        halved = ", the top one halved further" if any(b.is_top_split for b in every) else ""
        has_bars = any(np.isfinite(bins.low).any() for bins in every)
        bars = f"; {100 * selection.settings.confidence:g}% intervals" if has_bars else ""
        equal = "weight" if selection.settings.reweighted else "counts"
        if any(c.result.curves and c.result.curves.histogram.tied.size for c, _ in binned):
            equal += " where ties allow"
        legend.append(LegendEntry(f"Bins of equal {equal}{halved}{bars}"))
    if limits and any(np.min(bins[:2]) < limits[0] for bins in every):
        legend.append(LegendEntry("A triangle is a bin below the axes, as with no positives"))
    return legend + _notes(selection)


def _slope_and_ratio(curve: PlottedCurve) -> str:
    result, parts = curve.result, []
    for name in filter(result.values.__contains__, (SLOPE, OE)):
        text = "undefined" if isnan(result.values[name]) else words.value(result, name, 2)
        if not isnan(result.values.get(name.with_field("low"), nan)):
            text += f" ({words.span(result, name, 2)})"
        parts.append(f"{name.about.title} {text}")
    return ", ".join(parts)


def _draw_distribution(
    strip: Axes, curves: list[PlottedCurve], edges: Array, selection: PlotSelection
) -> None:
    """Each class's share of rows in each bin: the positives upwards, and the negatives down."""
    tallest = 1e-9
    for curve in reversed(curves):
        trace = geometry.trace_of(curve.result)
        scores = _probabilities(curve, selection)
        for sign, flagged in ((1, trace.tp), (-1, trace.fp)):
            shares = (
                np.histogram(scores, edges, weights=np.diff(flagged, prepend=0))[0] / flagged[-1]
            )
            tallest = max(tallest, shares.max())
            if len(curves) == 1:
                alpha = 0.75 if sign > 0 else 0.35
                strip.stairs(sign * shares, edges, fill=True, color=curve.colour, alpha=alpha)
            else:
                strip.stairs(sign * shares, edges, **curve.line | {"linewidth": 0.8})
    strip.axhline(0, color=faint(), linewidth=0.6)
    strip.set(xlabel="Predicted probability", ylim=(-1.05 * tallest, 1.05 * tallest))
    strip.set_yticks((-tallest / 2, tallest / 2), ("Negatives", "Positives"), fontsize="x-small")
    strip.tick_params("y", length=0)
    strip.grid(False, axis="y")


def decision(selection: PlotSelection, page: Page) -> None:
    """Vickers and Elkin's (2006) net benefit, at every threshold of probability."""
    curves = [curve for curve, _ in _of_probabilities(selection)]
    levels = {curve.result.values[PREVALENCE]: curve.colour for curve in curves} or {0.5: ink()}
    everyone = "Flag all" if len(levels) == 1 else "Flag all, at each one's prevalence"
    nobody: dict[str, Any] = {"color": ink(), "linewidth": 0.9, "zorder": 1}
    legend = [
        *map(selection.entry, curves),
        LegendEntry(everyone, chance()),
        LegendEntry("Flag none", nobody),
        LegendEntry("A model helps at the thresholds where it is above both"),
    ]
    (axes,) = page.axes(FigureLayout("Decision curve", legend + _notes(selection), aspect=0.8))
    is_log = max(levels) < geometry.RARE
    thresholds = _thresholds_that_matter(curves, selection, is_log, min(levels), max(levels))
    for level, colour in levels.items():
        line = chance(colour if len(levels) > 1 else None)
        axes.plot(thresholds, _flagging_all(level, thresholds), **line)
    axes.axhline(0, **nobody)
    for curve in reversed(curves):
        axes.plot(thresholds, _net_benefit(curve, selection, thresholds), **curve.line)
    # Rare positives are counted in a round number of rows, which keeps the tick labels short.
    rows = 10 ** int(np.ceil(-np.log10(max(levels))) + 1) if is_log else 1
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{rows * value:g}"))
    axes.set(
        xlim=(thresholds[0], thresholds[-1]),
        ylim=(-0.15 * max(levels), 1.05 * max(levels)),
        xlabel="Threshold probability: the risk at which acting is worth it",
        ylabel=f"Net benefit (true positives per {f'{rows:,} rows' if is_log else 'row'})",
    )
    if is_log:
        logarithmic(axes, "x", (thresholds[0], thresholds[-1]))


def _flagging_all(prevalence: float, thresholds: Array) -> Array:
    benefit: Array = prevalence - (1 - prevalence) * thresholds / (1 - thresholds)
    return benefit


def _net_benefit(curve: PlottedCurve, selection: PlotSelection, thresholds: Array) -> Array:
    trace = geometry.trace_of(curve.result)
    reached = (-_probabilities(curve, selection)).searchsorted(-thresholds, "right")
    tp, fp = (np.append(0, column)[reached] for column in (trace.tp, trace.fp))
    return geometry.net_benefit(curve.result, tp, fp, thresholds)


def _thresholds_that_matter(
    curves: list[PlottedCurve], selection: PlotSelection, is_log: bool, least: float, most: float
) -> Array:
    """Those around the prevalences, and on to a little past the last at which a model helps."""
    spaced = np.geomspace if is_log else np.linspace
    first = least / 20 if is_log else 0
    candidates = spaced(first, 0.99, 400)
    last = 2 * most
    for curve in curves:
        benefit = _net_benefit(curve, selection, candidates)
        helps = benefit > _WORTHWHILE * curve.result.values[PREVALENCE]
        last = max(last, candidates[helps].max(initial=0))
    thresholds: Array = spaced(first, min(last * (2 if is_log else 1.15), 0.99), 400)
    return thresholds
