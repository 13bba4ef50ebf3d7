"""Confusion matrices: true against highest-scoring class, or two classes at a threshold."""

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from rocpr_cli.render.common import words
from rocpr_cli.render.common.geometry import MOST_CLASSES, Matrix, of_classes
from rocpr_cli.render.figures.page import FigureLayout, Page
from rocpr_cli.render.figures.selection import PlotSelection, PlottedCurve
from rocpr_cli.render.figures.style import MOST_PANELS, LegendEntry, clip, ink, line_style, paper

_MOST_IN_A_PANEL = 10  # beside other panels


def confusion(selection: PlotSelection, page: Page) -> None:
    models = selection.whole_models[:MOST_PANELS]
    if models:
        most = MOST_CLASSES if len(models) == 1 else _MOST_IN_A_PANEL
        matrices = [_clipped(of_classes(name, model, most)) for name, model in models]
        x_label = f"{words.top(models[0][1]).title()}-scoring class"
        notes = _notes_on_classes(selection, most)
    else:
        matrices = [_at_threshold(curve, selection) for curve in selection.curves]
        x_label = "Called"
        notes = selection.notes
    legend = [LegendEntry("Shading is the share of each true class"), *notes]
    longest = max((len(name) for matrix in matrices for name in matrix.rows), default=0)
    margin = 0.065 * max(longest - 3, 0)
    panels = max(len(matrices), 1)
    all_axes = page.axes(
        FigureLayout("Confusion matrix", legend, panels, 1 + margin / 3, margin, None)
    )
    for matrix, axes in zip(matrices, all_axes, strict=False):
        _shade(matrix, axes)
        axes.set(xlabel=x_label, ylabel="True class")
        if len(matrices) > 1:
            axes.set_title(clip(matrix.title, 30))
        elif not models:
            axes.set_xlabel(f"{x_label} at {matrix.title}")
    page.settle()
    for matrix, axes in zip(matrices, all_axes, strict=False):
        _number(matrix, axes)


def _notes_on_classes(selection: PlotSelection, most: int) -> list[LegendEntry]:
    notes = []
    tables = (model.table for _, model in selection.whole_models)
    classes = max(len(table.confusion.classes) for table in tables if table.confusion)
    if classes > most:
        notes.append(LegendEntry(f"The {most} most confused of {classes:,} classes are shown"))
    if (left_out := len(selection.whole_models) - MOST_PANELS) > 0:
        notes.append(LegendEntry(f"{left_out:,} more models are left out"))
    return notes


def _at_threshold(curve: PlottedCurve, selection: PlotSelection) -> Matrix:
    point = selection.settings.at[0]
    cells = curve.at(point, "tp", "fn", "fp", "tn") or (np.nan,) * 4
    title = f"threshold {words.threshold(curve.result, point, selection.digits)}"
    if not selection.is_single:
        title = f"{clip(curve.name, 16)}, {title.removeprefix('threshold ')}"
    elif point.is_chosen:
        title += f" ({point.title})"
    names = ["Positive", "Negative"]
    return Matrix(title, names, names, np.reshape(cells, (2, 2)))


def _clipped(matrix: Matrix) -> Matrix:
    rows, columns = ([clip(name, 14) for name in names] for names in (matrix.rows, matrix.columns))
    return matrix._replace(rows=rows, columns=columns)


def _shade(matrix: Matrix, axes: Axes) -> None:
    colours = LinearSegmentedColormap.from_list("", [paper(), line_style(0)["color"]])
    axes.pcolormesh(matrix.shares, cmap=colours, vmin=0, vmax=1, edgecolors=paper(), linewidth=0.5)
    axes.set_ylim(len(matrix.rows), 0)
    axes.grid(False)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelsize="small" if len(matrix.rows) <= 12 else "x-small")
    is_upright = max(map(len, matrix.columns)) * len(matrix.columns) > 36
    axes.set_xticks(np.arange(len(matrix.columns)) + 0.5, matrix.columns, rotation=90 * is_upright)
    axes.set_yticks(np.arange(len(matrix.rows)) + 0.5, matrix.rows)


def _number(matrix: Matrix, axes: Axes) -> None:
    shares, largest = matrix.shares, rcParams["font.size"]
    texts = {place: words.count(cell) for place, cell in np.ndenumerate(matrix.cells)}
    cell_points = min(axes.bbox.size) / axes.figure.dpi * 72 / len(matrix.columns)
    font = min(largest, cell_points / (0.68 * max(map(len, texts.values()))))
    if font < 4.5:  # too small to read, where a percentage has at most three letters
        texts = {place: words.whole_percent(share) for place, share in np.ndenumerate(shares)}
        font = min(largest, cell_points / 2.3)
        axes.set_title("% of each true class", loc="right", fontsize="small")
    for (row, column), text in texts.items():
        if matrix.cells[row, column] or len(matrix.rows) == 2:
            colour = paper() if shares[row, column] > 0.6 else ink()
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", size=font, c=colour)
