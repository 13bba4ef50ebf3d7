"""Draw the figures that read the scores as probabilities: calibration and the decision curve."""

from math import isnan, nan
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from rocpr_cli.render.common import formatting, geometry
from rocpr_cli.render.figures.page import FigureLayout, Page
from rocpr_cli.render.figures.selection import PlotSelection, PlottedCurve
from rocpr_cli.render.figures.style import (
    LegendEntry,
    faint_colour,
    reference_style,
    set_log_scale,
    set_unit_limits,
    text_colour,
)
from rocpr_cli.request.names import OE, PREVALENCE, SLOPE
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.stats.measures.probability import Probabilities, Reliability

_STRIP_BINS = 40
_MIN_USEFUL_BENEFIT = 0.01  # as a share of the prevalence, the highest possible net benefit


def calibration(selection: PlotSelection, page: Page) -> None:
    """Draw each bin's share of positives against its mean probability, over a histogram."""
    binned = _probability_curves(selection)
    limits = geometry.calibration_limits([curve.result for curve, _ in binned])
    legend = _calibration_legend(selection, binned, limits)
    layout = FigureLayout("Calibration", legend, aspect=1.18, legend_location="upper left")
    (axes,) = page.axes(layout)
    strip = page.strip_below(axes)
    set_unit_limits(axes, "", "Share that are positive")
    axes.tick_params(labelbottom=False)
    if limits:
        set_log_scale(axes, "x", limits)
        set_log_scale(axes, "y", limits)
    axis_min, axis_max = limits or (0, 1)
    axes.plot((axis_min, axis_max), (axis_min, axis_max), **reference_style())
    marker_area = rcParams["lines.markersize"] ** 2 / 2
    for curve, bins in reversed(binned):
        x, y, low, high = np.clip(
            (bins.predicted, bins.observed, bins.low, bins.high), axis_min, axis_max
        )
        is_in_view = np.minimum(bins.predicted, bins.observed) >= axis_min
        axes.vlines(x, low, high, curve.colour, linewidth=0.9, alpha=1 if len(binned) < 3 else 0.5)
        axes.plot(x[is_in_view], y[is_in_view], **curve.line | {"linewidth": 1.1})
        for mask, marker in ((is_in_view, "o"), (~is_in_view, "v")):
            axes.scatter(
                x[mask], y[mask], marker_area, curve.colour, marker=marker, zorder=4, clip_on=False
            )
    edges = (np.geomspace if limits else np.linspace)(axis_min, axis_max, _STRIP_BINS + 1)
    _draw_distribution(strip, [curve for curve, _ in binned], edges, selection)


def _calibration_legend(
    selection: PlotSelection,
    binned: list[tuple[PlottedCurve, Reliability]],
    limits: tuple[float, float] | None,
) -> list[LegendEntry]:
    """Return an entry for each curve, with its slope and O/E, and notes on the bins."""
    legend = []
    for curve, _ in binned:
        legend.append(selection.entry(curve))
        if summary := _slope_and_ratio(curve):
            legend.append(LegendEntry(summary, {"linestyle": "none"}))
    legend.append(LegendEntry("Perfect calibration: slope 1, O/E 1", reference_style()))
    all_bins = [bins for _, bins in binned]
    if all_bins:
        is_split = any(bins.is_top_split for bins in all_bins)
        split_note = ", the top one halved further" if is_split else ""
        has_bars = any(np.isfinite(bins.low).any() for bins in all_bins)
        interval_note = f"; {100 * selection.settings.confidence:g}% intervals" if has_bars else ""
        quantity = "weight" if selection.settings.reweighted else "counts"
        if any(
            curve.result.curves and curve.result.curves.histogram.tied.size for curve, _ in binned
        ):
            quantity += " where ties allow"
        legend.append(LegendEntry(f"Bins of equal {quantity}{split_note}{interval_note}"))
    if limits and any(np.min((bins.predicted, bins.observed)) < limits[0] for bins in all_bins):
        legend.append(LegendEntry("A triangle is a bin below the axes, as with no positives"))
    return legend + _notes(selection)


def _slope_and_ratio(curve: PlottedCurve) -> str:
    """Format the calibration slope and the observed/expected ratio, each with its interval."""
    result, parts = curve.result, []
    for name in (SLOPE, OE):
        if name not in result.values:
            continue
        text = "undefined" if isnan(result.values[name]) else formatting.value(result, name, 2)
        if not isnan(result.values.get(name.with_field("low"), nan)):
            text += f" ({formatting.interval_text(result, name, 2)})"
        parts.append(f"{name.definition.title} {text}")
    return ", ".join(parts)


def _draw_distribution(
    strip: Axes, curves: list[PlottedCurve], edges: Array, selection: PlotSelection
) -> None:
    """Draw each class's histogram in the strip: positives up, and negatives down."""
    tallest = 1e-9
    for curve in reversed(curves):
        trace = geometry.curve_with_points(curve.result)
        scores = _probabilities(curve, selection)
        for sign, flagged in ((1, trace.tp), (-1, trace.fp)):
            weight_sums, _ = np.histogram(scores, edges, weights=np.diff(flagged, prepend=0))
            shares = weight_sums / flagged[-1]
            tallest = max(tallest, shares.max())
            if len(curves) == 1:
                alpha = 0.75 if sign > 0 else 0.35
                strip.stairs(sign * shares, edges, fill=True, color=curve.colour, alpha=alpha)
            else:
                strip.stairs(sign * shares, edges, **curve.line | {"linewidth": 0.8})
    strip.axhline(0, color=faint_colour(), linewidth=0.6)
    strip.set(xlabel="Predicted probability", ylim=(-1.05 * tallest, 1.05 * tallest))
    strip.set_yticks((-tallest / 2, tallest / 2), ("Negatives", "Positives"), fontsize="x-small")
    strip.tick_params("y", length=0)
    strip.grid(False, axis="y")


def decision(selection: PlotSelection, page: Page) -> None:
    """Draw the decision curve: net benefit by threshold probability (Vickers and Elkin, 2006)."""
    curves = [curve for curve, _ in _probability_curves(selection)]
    # Each distinct prevalence, with the colour of a curve that has it.
    prevalences = {curve.result.values[PREVALENCE]: curve.colour for curve in curves}
    prevalences = prevalences or {0.5: text_colour()}
    flag_all_text = "Flag all" if len(prevalences) == 1 else "Flag all, at each one's prevalence"
    flag_none_style: dict[str, Any] = {"color": text_colour(), "linewidth": 0.9, "zorder": 1}
    legend = [
        *map(selection.entry, curves),
        LegendEntry(flag_all_text, reference_style()),
        LegendEntry("Flag none", flag_none_style),
        LegendEntry("A model helps at the thresholds where it is above both"),
    ]
    (axes,) = page.axes(FigureLayout("Decision curve", legend + _notes(selection), aspect=0.8))
    is_log = max(prevalences) < geometry.RARE_PREVALENCE
    thresholds = _threshold_grid(curves, selection, is_log, min(prevalences), max(prevalences))
    for prevalence, colour in prevalences.items():
        line = reference_style(colour if len(prevalences) > 1 else None)
        axes.plot(thresholds, _flag_all_benefit(prevalence, thresholds), **line)
    axes.axhline(0, **flag_none_style)
    for curve in reversed(curves):
        axes.plot(thresholds, _net_benefit(curve, selection, thresholds), **curve.line)
    # Rare positives are counted in a round number of rows, which keeps the tick labels short.
    rows = 10 ** int(np.ceil(-np.log10(max(prevalences))) + 1) if is_log else 1
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{rows * value:g}"))
    axes.set(
        xlim=(thresholds[0], thresholds[-1]),
        ylim=(-0.15 * max(prevalences), 1.05 * max(prevalences)),
        xlabel="Threshold probability: the risk at which acting is worth it",
        ylabel=f"Net benefit (true positives per {f'{rows:,} rows' if is_log else 'row'})",
    )
    if is_log:
        set_log_scale(axes, "x", (thresholds[0], thresholds[-1]))


def _flag_all_benefit(prevalence: float, thresholds: Array) -> Array:
    """Return the net benefit of flagging every row."""
    benefit: Array = prevalence - (1 - prevalence) * thresholds / (1 - thresholds)
    return benefit


def _net_benefit(curve: PlottedCurve, selection: PlotSelection, thresholds: Array) -> Array:
    """Return a curve's net benefit at each of the threshold probabilities."""
    trace = geometry.curve_with_points(curve.result)
    points_flagged = (-_probabilities(curve, selection)).searchsorted(-thresholds, "right")
    tp, fp = (np.append(0, column)[points_flagged] for column in (trace.tp, trace.fp))
    return geometry.net_benefit(curve.result, tp, fp, thresholds)


def _threshold_grid(
    curves: list[PlottedCurve],
    selection: PlotSelection,
    is_log: bool,
    min_prevalence: float,
    max_prevalence: float,
) -> Array:
    """Return thresholds from below the prevalences to just past the last where a model helps."""
    spaced = np.geomspace if is_log else np.linspace
    first = min_prevalence / 20 if is_log else 0
    candidates = spaced(first, 0.99, 400)
    last = 2 * max_prevalence
    for curve in curves:
        benefit = _net_benefit(curve, selection, candidates)
        helps = benefit > _MIN_USEFUL_BENEFIT * curve.result.values[PREVALENCE]
        last = max(last, candidates[helps].max(initial=0))
    thresholds: Array = spaced(first, min(last * (2 if is_log else 1.15), 0.99), 400)
    return thresholds


def _probability_curves(selection: PlotSelection) -> list[tuple[PlottedCurve, Reliability]]:
    """Return the curves whose scores are probabilities, each with its calibration bins.

    A baseline is included only if it is the only one, as more would hide the bins.
    """
    baselines = selection.baselines if len(selection.baselines) == 1 else []
    return [
        (curve, bins)
        for curve in (*selection.curves, *baselines)
        if curve.result.curves and (bins := curve.result.curves.bins)
    ]


def _probabilities(curve: PlottedCurve, selection: PlotSelection) -> Array:
    """Return each threshold of the thinned curve as a probability, in falling order."""
    with np.errstate(over="ignore"):
        keys = geometry.curve_with_points(curve.result).keys
        return Probabilities(selection.settings.logits).probability(keys)


def _notes(selection: PlotSelection) -> list[LegendEntry]:
    """Return legend notes on the curves that are not drawn."""
    skipped = sum(
        not (curve.result.curves and curve.result.curves.bins) for curve in selection.lines
    )
    notes = [f"{skipped} not drawn: the scores are not probabilities"] if skipped else []
    if len(selection.baselines) > 1:
        notes.append(f"The {len(selection.baselines)} baselines are not drawn")
    return [*map(LegendEntry, notes), *selection.notes]
