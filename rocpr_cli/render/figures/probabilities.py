"""Figures that read the scores as probabilities: calibration, and the decision curve."""

from math import isnan, nan
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from rocpr_cli.render import geometry
from rocpr_cli.render.document import words
from rocpr_cli.render.figures.selection import PlotSelection, PlottedCurve
from rocpr_cli.render.figures.style import CHANCE, FAINT, INK, LegendEntry, page, unit_square
from rocpr_cli.request.names import OE, PREVALENCE, SLOPE
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.measures.probability import Probabilities
from rocpr_cli.stats.measures.reliability import Reliability

_SMALL = 0.05  # a prevalence below which the axes are logarithmic
_DECADES_BELOW = 3  # how far such an axis may reach below the prevalence
_STRIP, _STRIP_GAP = 0.75, 0.12  # inches
_STRIP_BINS = 40
_WORTHWHILE = 0.01  # of the prevalence, which is the most net benefit that there can be
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_FLAG_NONE: dict[str, Any] = {"color": INK, "linewidth": 0.9, "zorder": 1}


def _of_probabilities(selection: PlotSelection) -> list[tuple[PlottedCurve, Reliability]]:
    return [
        (curve, bins)
        for curve in selection.curves
        if curve.result.curves and (bins := curve.result.curves.bins)
    ]


def _notes(selection: PlotSelection, drawn: int) -> list[LegendEntry]:
    others = len(selection.curves) - drawn
    note = LegendEntry(f"{others} not drawn: the scores are not probabilities")
    return [note, *selection.notes] if others else selection.notes


def _probabilities(curve: PlottedCurve, selection: PlotSelection) -> Array:
    """At each point of the thinned curve, falling."""
    with np.errstate(over="ignore"):
        keys = geometry.trace_of(curve.result).keys
        return Probabilities(selection.settings.logits).probability(keys)


def _power_of_ten(value: float, _: object) -> str:
    power = round(np.log10(value))
    return f"{value:g}" if power > -4 else f"10{str(power).translate(_SUPERSCRIPTS)}"


def _logarithmic(axes: Axes, axis: str, limits: tuple[float, float]) -> None:
    axes.set(**{f"{axis}scale": "log", f"{axis}lim": limits})
    own = getattr(axes, f"{axis}axis")
    own.set_major_formatter(FuncFormatter(_power_of_ten))
    own.set_minor_formatter(NullFormatter())


def calibration(selection: PlotSelection) -> Figure:
    binned = _of_probabilities(selection)
    limits = _log_limits(binned)
    legend = _calibration_legend(selection, binned, limits)
    figure, (axes,) = page("Calibration", legend, below=_STRIP + _STRIP_GAP)
    box, inch = axes.get_position(), 1 / figure.get_figheight()
    bounds = box.x0, box.y0 - (_STRIP + _STRIP_GAP) * inch, box.width, _STRIP * inch
    strip = figure.add_axes(bounds, sharex=axes)
    unit_square(axes, "", "Share that are positive")
    axes.tick_params(labelbottom=False)
    if limits:
        _logarithmic(axes, "x", limits)
        _logarithmic(axes, "y", limits)
    least, most = limits or (0, 1)
    axes.plot((least, most), (least, most), **CHANCE)
    for curve, bins in reversed(binned):
        x, y, low, high = np.clip(bins[:4], least, most)
        is_on = np.minimum(bins.predicted, bins.observed) >= least
        axes.vlines(x, low, high, curve.colour, linewidth=0.9, alpha=1 if len(binned) < 3 else 0.5)
        axes.plot(x[is_on], y[is_on], **curve.line, linewidth=1.1)
        for where, marker in ((is_on, "o"), (~is_on, "v")):
            axes.scatter(
                x[where], y[where], 22, curve.colour, marker=marker, zorder=4, clip_on=False
            )
    edges = (np.geomspace if limits else np.linspace)(least, most, _STRIP_BINS + 1)
    _draw_distribution(strip, [curve for curve, _ in binned], edges, selection)
    return figure


def _log_limits(binned: list[tuple[PlottedCurve, Reliability]]) -> tuple[float, float] | None:
    """None unless the probabilities are small."""
    prevalences = [curve.result.values[PREVALENCE] for curve, _ in binned]
    if not binned or max(prevalences) >= _SMALL:
        return None
    values = np.concatenate([column for _, bins in binned for column in (*bins[:2], bins.high)])
    least = max(values[values > 0].min(), min(prevalences) / 10**_DECADES_BELOW)
    return 10 ** np.floor(np.log10(least * 0.9)), min(10 ** np.ceil(np.log10(np.nanmax(values))), 1)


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
    legend.append(LegendEntry("Perfect calibration: slope 1, O/E 1", CHANCE))
    every = [bins for _, bins in binned]
    if every:
        halved = ", the top one halved further" if any(b.is_top_split for b in every) else ""
        has_bars = any(np.isfinite(bins.low).any() for bins in every)
        bars = f"; {100 * selection.settings.confidence:g}% intervals" if has_bars else ""
        legend.append(LegendEntry(f"Bins of equal counts{halved}{bars}"))
    if limits and any(np.min(bins[:2]) < limits[0] for bins in every):
        legend.append(LegendEntry("A triangle is a bin below the axes, as with no positives"))
    return legend + _notes(selection, len(binned))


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
                strip.stairs(sign * shares, edges, **curve.line, linewidth=0.8)
    strip.axhline(0, color=FAINT, linewidth=0.6)
    strip.set(xlabel="Predicted probability", ylim=(-1.05 * tallest, 1.05 * tallest))
    strip.set_yticks((-tallest / 2, tallest / 2), ("Negatives", "Positives"), fontsize=7.5)
    strip.tick_params("y", length=0)
    strip.grid(False, axis="y")


def decision(selection: PlotSelection) -> Figure:
    """Vickers and Elkin's (2006) net benefit, at every threshold of probability."""
    curves = [curve for curve, _ in _of_probabilities(selection)]
    levels = {curve.result.values[PREVALENCE]: curve.colour for curve in curves} or {0.5: INK}
    everyone = "Flag all" if len(levels) == 1 else "Flag all, at each one's prevalence"
    legend = [
        *map(selection.entry, curves),
        LegendEntry(everyone, CHANCE),
        LegendEntry("Flag none", _FLAG_NONE),
        LegendEntry("A model helps at the thresholds where it is above both"),
    ]
    figure, (axes,) = page("Decision curve", legend + _notes(selection, len(curves)), aspect=0.8)
    is_log = max(levels) < _SMALL
    thresholds = _thresholds_that_matter(curves, selection, is_log, min(levels), max(levels))
    for level, colour in levels.items():
        own: dict[str, Any] = {"color": colour, "linewidth": 0.7} if len(levels) > 1 else {}
        axes.plot(thresholds, _flagging_all(level, thresholds), **CHANCE | own)
    axes.axhline(0, **_FLAG_NONE)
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
        _logarithmic(axes, "x", (thresholds[0], thresholds[-1]))
    return figure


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
