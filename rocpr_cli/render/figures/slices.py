"""Each slice's AUC and AP with intervals: a dot for each, or a line through periods."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from rocpr_cli.analysis.result import ResultTable
from rocpr_cli.inputs.rows.slices import SliceNames
from rocpr_cli.render.document.slices import are_ordered, sliced_by, verdict_on_slices
from rocpr_cli.render.figures.page import FigureLayout, Page
from rocpr_cli.render.figures.selection import PlotSelection
from rocpr_cli.render.figures.style import (
    MARKERS,
    LegendEntry,
    chance,
    clip,
    faint,
    line_style,
    width_of,
)
from rocpr_cli.request.conditions import Periods
from rocpr_cli.request.names import AP, AUC, Name
from rocpr_cli.stats.core.segments import Array

_FIELDS = ("", "low", "high", "baseline")
_MOST_SLICES = 30
_MOST_MODELS = 4
_LABEL_LETTERS = 48
_LETTER = 0.07  # inches


def slices(selection: PlotSelection, page: Page) -> None:
    sliced = selection.sliced[:_MOST_MODELS]
    if not sliced:
        page.axes(FigureLayout("Slices", [LegendEntry("--min-rows left no slice")]))
        return
    first = sliced[0][1]
    is_line = _are_periods(first)
    groups, labels = _periods([table for _, table, _ in sliced]) if is_line else _extremes(first)
    legend = [
        LegendEntry(clip(name, 60), line_style(index) | {"marker": MARKERS[index]})
        for index, (name, _, _) in enumerate(sliced)
        if len(sliced) > 1
    ]
    legend += _notes(selection, first, len(groups))
    title = f"Slices by {clip(sliced_by(first), 50)}"
    aspect = 0.9 if is_line else max(0.35, 0.06 * len(groups) * max(len(sliced) / 2, 1))
    left = 0 if is_line else _LETTER * max(max(map(width_of, labels)) - 7, 0)
    all_axes = page.axes(FigureLayout(title, legend, 2, aspect, left / 2))
    for name, axes in zip((AUC, AP), all_axes, strict=True):
        for index, (_, table, overall) in enumerate(sliced):
            columns = _columns(table, name, groups)
            if is_line:
                _line(axes, columns, index)
            else:
                _dots(axes, columns, index, len(sliced))
            if _has_other_model(selection, table):
                places = np.arange(len(groups)) + (0 if is_line else _shift(index, len(sliced)))
                ends = (places, columns[3]) if is_line else (columns[3], places)
                axes.plot(*ends, **_ring(line_style(index)["color"]))
            rule = axes.axhline if is_line else axes.axvline
            if not overall.pools_models:
                rule(overall.values[name].item(), **chance(line_style(index)["color"]))
        _label(axes, labels, is_line)
        axes.set_title(name.about.title)
    all_axes[1].tick_params(labelleft=is_line)  # the slices are named once


def _has_other_model(selection: PlotSelection, table: ResultTable) -> bool:
    """Whether each slice has a baseline of its own, which a baseline slice is not."""
    return AUC.with_field("baseline") in table.values and not selection.settings.baseline_slice


def _ring(colour: str) -> dict[str, Any]:
    return {"marker": "o", "markersize": 5, "fillstyle": "none", "linestyle": "", "color": colour}


def _shift(index: int, models: int) -> float:
    return 0.7 * (index - (models - 1) / 2) / models


def _are_periods(table: ResultTable) -> bool:
    groupings = table.groups.slices.groupings if isinstance(table.groups, SliceNames) else ()
    return len(groupings) == 1 and isinstance(groupings[0], Periods)


def _periods(tables: list[ResultTable]) -> tuple[list[str], list[str]]:
    """Every model's periods, and their labels."""
    every = {group for table in tables for group in table.groups}
    groups = sorted(every, key=lambda group: (group.endswith("="), group))
    return groups, [group.rpartition("=")[2] or "(missing)" for group in groups]


def _extremes(table: ResultTable) -> tuple[list[str], list[str]]:
    """The lowest and highest slices, and labels of values alone, as the title names the columns."""
    names = table.groups
    assert isinstance(names, SliceNames)
    auc = table.values[AUC]
    rows = auc.argsort(kind="stable")[: max(np.count_nonzero(~np.isnan(auc)), 1)]
    if len(rows) > _MOST_SLICES:
        rows = np.append(rows[: _MOST_SLICES - 5], rows[-5:])
    if are_ordered(table):
        rows = np.sort(rows)
    room = _LABEL_LETTERS // min(len(names.slices.columns), 3)
    labels = [
        ", ".join(clip(cell or "(missing)", room) for cell in names.cells(row)) for row in rows
    ]
    return [names[row] for row in rows], labels


def _notes(selection: PlotSelection, first: ResultTable, shown: int) -> list[LegendEntry]:
    notes = [] if first.provenance.is_stacked else [LegendEntry("All rows", chance())]
    if AUC.with_field("low") in first.values:
        notes.append(LegendEntry(f"With {100 * selection.settings.confidence:g}% intervals"))
    if _has_other_model(selection, first):
        notes.append(LegendEntry("The baseline", _ring(faint())))
    if len(selection.sliced) == 1 and (line := verdict_on_slices(first, selection.settings)[0]):
        notes.append(LegendEntry(line.removesuffix(".")))
    if len(first) > shown:
        notes.append(LegendEntry(f"Not shown: {len(first) - shown:,} in between or with one class"))
    if (left_out := len(selection.sliced) - _MOST_MODELS) > 0:
        notes.append(LegendEntry(f"{left_out:,} more models are left out"))
    return notes


def _columns(table: ResultTable, name: Name, groups: list[str]) -> Array:
    """The value, its two bounds and its baseline × groups."""
    places = {group: row for row, group in enumerate(table.groups)}
    rows = [places.get(group, -1) for group in groups]
    unknown = np.full(len(table), np.nan)
    fields = (table.values.get(name.with_field(field), unknown) for field in _FIELDS)
    return np.array([np.append(column, np.nan)[rows] for column in fields])


def _dots(axes: Axes, columns: Array, index: int, models: int) -> None:
    value, low, high, _ = columns
    places = np.arange(len(value)) + _shift(index, models)
    colour = line_style(index)["color"]
    axes.hlines(places, low, high, color=colour, linewidth=1.2)
    axes.plot(value, places, MARKERS[index], color=colour, markersize=4.5)


def _line(axes: Axes, columns: Array, index: int) -> None:
    value, low, high, _ = columns
    line = line_style(index)
    axes.fill_between(range(len(value)), low, high, color=line["color"], alpha=0.15, linewidth=0)
    size = 3.5 if len(value) <= 60 else 1.2
    axes.plot(value, marker=MARKERS[index], markersize=size, linewidth=1.2, **line)


def _label(axes: Axes, labels: list[str], is_line: bool) -> None:
    if is_line:
        ticks = MaxNLocator(8, integer=True).tick_values(0, max(len(labels) - 1, 1))
        places = [int(tick) for tick in ticks if 0 <= tick < len(labels)]
        axes.set_xticks(places, [labels[at] for at in places], rotation=45, ha="right")
    else:
        axes.set_yticks(range(len(labels)), labels)
        axes.set_ylim(len(labels) - 0.5, -0.5)
