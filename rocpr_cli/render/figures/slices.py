"""Draw each slice's AUC and AP with intervals: as dots, or as a line through periods of time."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from rocpr_cli.analysis.result import ResultTable
from rocpr_cli.inputs.rows.slices import MISSING_TITLE, SliceNames
from rocpr_cli.render.common.formatting import shorten, text_width
from rocpr_cli.render.common.geometry import has_ordered_slices
from rocpr_cli.render.document.slices import slice_columns_title, verdict_on_slices
from rocpr_cli.render.figures.page import FigureLayout, Page
from rocpr_cli.render.figures.selection import PlotSelection
from rocpr_cli.render.figures.style import (
    MARKERS,
    LegendEntry,
    faint_colour,
    line_style,
    reference_style,
)
from rocpr_cli.request.conditions import Periods
from rocpr_cli.request.names import AP, AUC, Name
from rocpr_cli.stats.core.segments import Array

_MAX_SLICES = 30
_MAX_MODELS = 4
_MAX_LABEL_WIDTH = 48  # characters
_CHARACTER_WIDTH = 0.07  # inches


class _SliceValues(NamedTuple):
    """One model's measure in each slice that is drawn; NaN where it has none."""

    value: Array
    low: Array
    high: Array
    baseline: Array


def slices(selection: PlotSelection, page: Page) -> None:
    """Draw a panel for AUC and one for AP, with a reference line at each overall value."""
    sliced = selection.sliced[:_MAX_MODELS]
    if not sliced:
        why = (
            "No slice is clearly worse"
            if selection.settings.find_slices
            else "--min-rows left no slice"
        )
        page.axes(FigureLayout("Slices", [LegendEntry(why)]))
        return
    _, first_table, _ = sliced[0]
    is_line = _are_periods(first_table)
    if is_line:
        groups, labels = _all_periods([table for _, table, _ in sliced])
    elif first_table.is_found:
        groups = list(dict.fromkeys(group for _, table, _ in sliced for group in table.groups))
        labels = [shorten(group, _MAX_LABEL_WIDTH) for group in groups]
    else:
        groups, labels = _lowest_and_highest(first_table)
    legend = [
        LegendEntry(shorten(name, 60), line_style(index) | {"marker": MARKERS[index]})
        for index, (name, _, _) in enumerate(sliced)
        if len(sliced) > 1
    ]
    legend += _notes(selection, first_table, len(groups))
    title = "Slices that are clearly worse"
    if not first_table.is_found:
        title = f"Slices by {shorten(slice_columns_title(first_table), 50)}"
    aspect = 0.9 if is_line else max(0.35, 0.06 * len(groups) * max(len(sliced) / 2, 1))
    label_margin = 0 if is_line else _CHARACTER_WIDTH * max(max(map(text_width, labels)) - 7, 0)
    layout = FigureLayout(title, legend, panels=2, aspect=aspect, margin=label_margin / 2)
    all_axes = page.axes(layout)
    for name, axes in zip((AUC, AP), all_axes, strict=True):
        for index, (_, table, overall) in enumerate(sliced):
            values = _slice_values(table, name, groups)
            colour = line_style(index)["color"]
            positions: Array = np.arange(len(groups))
            if is_line:
                _draw_line(axes, values, index)
                baseline_xy = positions, values.baseline
            else:
                positions = positions + _model_offset(index, len(sliced))
                _draw_dots(axes, values, positions, index)
                baseline_xy = values.baseline, positions
            if _has_baseline_model(selection, table):
                axes.plot(*baseline_xy, **_baseline_marker(colour))
            if not overall.pools_models:
                draw_reference = axes.axhline if is_line else axes.axvline
                draw_reference(overall.values[name].item(), **reference_style(colour))
        _label_slices(axes, labels, is_line)
        axes.set_title(name.definition.title)
    all_axes[1].tick_params(labelleft=is_line)  # the slices are named once


def _has_baseline_model(selection: PlotSelection, table: ResultTable) -> bool:
    """Return whether the slices are compared with another model, not with one another."""
    return AUC.with_field("baseline") in table.values and not selection.settings.compares_slices


def _baseline_marker(colour: str) -> dict[str, Any]:
    return {"marker": "o", "markersize": 5, "fillstyle": "none", "linestyle": "", "color": colour}


def _model_offset(index: int, model_count: int) -> float:
    """Return how far to move the `index`th model's dots, so that they do not overlap."""
    return 0.7 * (index - (model_count - 1) / 2) / model_count


def _are_periods(table: ResultTable) -> bool:
    """Return whether the slices are the periods of one date column."""
    groupings = table.groups.slices.groupings if isinstance(table.groups, SliceNames) else ()
    return len(groupings) == 1 and isinstance(groupings[0], Periods)


def _all_periods(tables: list[ResultTable]) -> tuple[list[str], list[str]]:
    """Return the names and labels of all the models' periods, in order, with missing last."""
    distinct = {group for table in tables for group in table.groups}
    groups = sorted(distinct, key=lambda group: (group.endswith("="), group))
    return groups, [group.rpartition("=")[2] or MISSING_TITLE for group in groups]


def _lowest_and_highest(table: ResultTable) -> tuple[list[str], list[str]]:
    """Return the names and labels of the slices to draw: all, or those of lowest and highest AUC.

    The labels hold only the values, as the title names the columns.
    """
    names = table.groups
    assert isinstance(names, SliceNames)
    auc = table.values[AUC]
    rows = auc.argsort(kind="stable")[: max(np.count_nonzero(~np.isnan(auc)), 1)]
    if len(rows) > _MAX_SLICES:
        rows = np.append(rows[: _MAX_SLICES - 5], rows[-5:])
    if has_ordered_slices(table):
        rows = np.sort(rows)
    max_width = _MAX_LABEL_WIDTH // min(len(names.slices.columns), 3)
    labels = [
        ", ".join(shorten(cell or MISSING_TITLE, max_width) for cell in names.cells(row))
        for row in rows
    ]
    return [names[row] for row in rows], labels


def _notes(selection: PlotSelection, table: ResultTable, shown_count: int) -> list[LegendEntry]:
    """Return the legend's entries for the reference marks, and its notes."""
    notes = [] if table.provenance.is_stacked else [LegendEntry("All rows", reference_style())]
    if AUC.with_field("low") in table.values:
        notes.append(LegendEntry(f"With {100 * selection.settings.confidence:g}% intervals"))
    if _has_baseline_model(selection, table):
        notes.append(LegendEntry("The baseline", _baseline_marker(faint_colour())))
    if len(selection.sliced) == 1 and (verdict := verdict_on_slices(table, selection.settings)[0]):
        notes.append(LegendEntry(verdict.removesuffix(".")))
    if len(table) > shown_count:
        notes.append(
            LegendEntry(f"Not shown: {len(table) - shown_count:,} in between or with one class")
        )
    if (left_out := len(selection.sliced) - _MAX_MODELS) > 0:
        notes.append(LegendEntry(f"{left_out:,} more models are left out"))
    return notes


def _slice_values(table: ResultTable, name: Name, groups: list[str]) -> _SliceValues:
    """Look up a measure for the slices named `groups`, which the table need not all have."""
    row_of = {group: row for row, group in enumerate(table.groups)}
    rows = [row_of.get(group, -1) for group in groups]  # -1 picks the NaN appended below
    unknown = np.full(len(table), np.nan)
    fields = ("", "low", "high", "baseline")
    columns = (table.values.get(name.with_field(field), unknown) for field in fields)
    return _SliceValues(*(np.append(column, np.nan)[rows] for column in columns))


def _draw_dots(axes: Axes, values: _SliceValues, positions: Array, index: int) -> None:
    """Draw the `index`th model as a dot and an interval bar for each slice, at y `positions`."""
    colour = line_style(index)["color"]
    axes.hlines(positions, values.low, values.high, color=colour, linewidth=1.2)
    axes.plot(values.value, positions, MARKERS[index], color=colour, markersize=4.5)


def _draw_line(axes: Axes, values: _SliceValues, index: int) -> None:
    """Draw the `index`th model as a line through the periods, with its interval shaded."""
    value, low, high, _ = values
    line = line_style(index)
    axes.fill_between(range(len(value)), low, high, color=line["color"], alpha=0.15, linewidth=0)
    size = 3.5 if len(value) <= 60 else 1.2
    axes.plot(value, marker=MARKERS[index], markersize=size, linewidth=1.2, **line)


def _label_slices(axes: Axes, labels: list[str], is_line: bool) -> None:
    """Label some periods along x, or every slice down y."""
    if is_line:
        ticks = MaxNLocator(8, integer=True).tick_values(0, max(len(labels) - 1, 1))
        positions = [int(tick) for tick in ticks if 0 <= tick < len(labels)]
        axes.set_xticks(
            positions, [labels[position] for position in positions], rotation=45, ha="right"
        )
    else:
        axes.set_yticks(range(len(labels)), labels)
        axes.set_ylim(len(labels) - 0.5, -0.5)
